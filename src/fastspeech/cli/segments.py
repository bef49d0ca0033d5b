"""What the segmenter's and the aligner's commands share: the table of segments, and the scores."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import click

from fastspeech.cli import console
from fastspeech.cli.batch import Batch
from fastspeech.errors import InputError
from fastspeech.io.annotations import choose_tier, read_annotation
from fastspeech.io.tables import write_table
from fastspeech.io.tiers import IntervalTier
from fastspeech.tasks.scoring import TOLERANCES_MS

table_option = click.option(
    "--table", metavar="FILE", help="Also write every segment, its duration and its score to one .csv or .tsv file."
)
check_option = click.option(
    "--check", metavar="N", type=click.IntRange(min=0), default=10, show_default=True, help="Doubtful files to list."
)


def claim_table(path: str, batch: Batch) -> None:
    if not path.lower().endswith((".csv", ".tsv")) or os.path.isdir(path):
        raise InputError(f"{path}: give --table a file name that ends in .csv or .tsv.")
    batch.claim([path])
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if b"duration_ms" not in file.readline(200):
                raise InputError(f"{path}: this is not a table of segments, so it is not replaced. Give another name.")


def write_segments(
    path: str,
    batch: Batch,
    fresh: Mapping[str, Sequence[IntervalTier]],
    names: Sequence[str],
    groups_of: Callable[[Sequence[str]], Sequence[str]] | None = None,
) -> None:
    """A row for each segment of the tiers `names`. `fresh` has those that this run made, by recording."""

    def rows() -> Iterator[Sequence[object]]:
        for recording, output in zip(batch.recordings, batch.outputs(".TextGrid"), strict=True):
            tiers = fresh.get(recording.name, ())
            if not tiers and batch.resume and os.path.isfile(output):
                try:  # A file that --resume kept is read back, with any corrections; a TextGrid holds no scores.
                    annotation = read_annotation(output)
                    tiers = [choose_tier(annotation, name, output) for name in names]
                except InputError as error:
                    batch.fail(error)
            for tier in tiers:
                groups = groups_of(tier.labels) if groups_of else [""] * len(tier)
                for (start, end, label, confidence), group in zip(tier, groups, strict=True):
                    times = round(start, 6), round(end, 6), round(1000 * (end - start), 3)
                    score = confidence and round(confidence, 3)
                    yield recording.path, recording.speaker, tier.name, label, group, *times, score

    write_table(
        path, ["path", "speaker", "tier", "label", "group", "start", "end", "duration_ms", "confidence"], rows()
    )


def print_scores(summary: dict[str, Any]) -> None:
    """The tables for `TierScores.summary`."""
    console.echo(
        f"{summary['files']:,} files, {summary['reference_boundaries']:,} reference boundaries, "
        f"{summary['found_boundaries']:,} found.\n"
    )
    measures = ("precision", "recall", "f1", "r_value")
    console.echo_table(
        ["Within", "Precision", "Recall", "F1", "R-value"],
        [
            [f"{ms} ms", *(_shown(each[name], ".3f") for name in measures)]
            for ms, each in summary["tolerances_ms"].items()
        ],
        "Boundaries, each paired at most once",
    )
    rows = [["Any boundary, to the nearest", *_deviation_cells(summary["deviation"]), ""]]
    for name, group in summary["groups"].items():
        edges = [edge for edge in ("start", "end") if group[edge]["count"]] or ["start"]
        rows += [[f"{name} {edge}", *_deviation_cells(group[edge]), group["missed"]] for edge in edges]
    within = [f"≤ {ms} ms" for ms in TOLERANCES_MS]
    console.echo_table(["Edge", "Count", "ms", "Frames", *within, "Missed"], rows, "Deviation: mean (SD)")
    console.echo(f"Phoneme error: {_shown(summary['phoneme_error'], '.1%')} of {summary['phonemes']:,}")
    for labeller, error in summary.get("phoneme_error_by_labeller", {}).items():
        console.echo(f"  named by {labeller}: {_shown(error, '.1%')}")
    if speakers := summary.get("speakers"):
        console.echo()
        console.echo_table(
            ["Speaker", "Files", "F1 at 20 ms", "Deviation, ms", "Phoneme error"],
            [
                [name, each["files"], _shown(each["f1"], ".3f"), _deviation_cells(each["deviation"])[1], error]
                for name, each in speakers.items()
                for error in [_shown(each["phoneme_error"], ".1%")]
            ],
        )


def _deviation_cells(deviation: dict[str, Any]) -> list[str]:
    spreads = [(deviation.get(f"mean_{unit}"), deviation.get(f"sd_{unit}")) for unit in ("ms", "frames")]
    return [
        f"{deviation['count']:,}",
        *("-" if mean is None else f"{mean:.2f} ({sd:.2f})" for mean, sd in spreads),
        *(_shown(deviation[f"within_{ms}_ms"], ".1%") for ms in TOLERANCES_MS),
    ]


def _shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
