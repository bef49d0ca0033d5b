"""`train segmenter`, `segment`, `reproduce segmentation`, and `evaluate` for segmenters."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fastspeech.cli import console
from fastspeech.cli.batch import Batch, model_output, takes_batch
from fastspeech.errors import InputError
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Annotation, IntervalTier
from fastspeech.tasks.scoring import SILENCES, TOLERANCES_MS
from fastspeech.tasks.segmentation.segmenter import RECIPES, PhoneSegmenter, doubt

if TYPE_CHECKING:
    from fastspeech.experiments.segmentation import Reproduction

_tier_option = click.option(
    "--tier", metavar="NAME", help="The tier to learn from.  [default: phones, or the only one]"
)
_groups_option = click.option(
    "--groups", metavar="FILE|hangul", help="Each label's group: a file of two columns, or Korean syllable places."
)
_max_frames_option = click.option(
    "--max-frames", metavar="N", type=click.IntRange(min=100), help="The most frames that training draws."
)


@click.command()
@model_output
@_tier_option
@click.option("--recipe", type=click.Choice(RECIPES), default="default", show_default=True)
@_groups_option
@_max_frames_option
@click.option("--labeller", type=click.Choice(["hmm", "votes"]), help="Paper recipes: what names each segment.")
@takes_batch(sidecars=True)
def train(batch: Batch, output: str, tier: str | None, **settings: Any) -> None:
    """Learn to place phone boundaries from annotated recordings."""
    clips, tiers = _read_tiers(batch, tier)
    segmenter = PhoneSegmenter(tier=tier, n_jobs=batch.n_jobs, **settings).fit(clips, tiers)
    segmenter.save(output)
    minutes = sum(each.end - each.start for each in tiers) / 60
    console.note(
        f"Learned {len(segmenter.labels_)} labels of tier {segmenter.tier_!r} from {len(clips):,} recordings "
        f"({minutes:.1f} min). Wrote {output}"
    )


@click.command()
@click.argument("model")
@click.option("--table", metavar="FILE", help="Also write every segment and its duration to one .csv or .tsv file.")
@click.option(
    "--check", metavar="N", type=click.IntRange(min=0), default=10, show_default=True, help="Doubtful files to list."
)
@takes_batch(output_dir=True, cluster=True)
def segment(model: str, batch: Batch, table: str | None, check: int) -> None:
    """Write a TextGrid of phones for each recording.

    Prints the files most worth checking by eye, each with its least certain segment.
    """
    jobs = batch.plan(".TextGrid")
    if table:
        claim_table(table, batch)
    segmenter = batch.load(model, PhoneSegmenter)
    written = batch.write(partial(_write, segmenter, bool(table)), jobs, "Segmenting")
    if table:
        _write_table(table, batch, {recording.name: rows for recording, (_, rows) in written}, segmenter)
    if check and written:
        console.note("Most worth checking by eye:")
        console.echo_row(["path", "confidence", "weakest_label", "weakest_start"])
        for recording, ((confidence, weakest), _) in sorted(written, key=lambda pair: pair[1][0][0])[:check]:
            console.echo_row([recording.path, f"{confidence:.3f}", weakest.label, f"{weakest.start:.3f}"])


def evaluate(model: PhoneSegmenter, batch: Batch, by: str | None, as_json: bool, tier: str | None = None) -> None:
    from fastspeech.tasks.segmentation.evaluation import Evaluation, compare

    whole, speakers = Evaluation(), dict[str, Evaluation]()
    for recording, comparison in batch.map(partial(compare, model, tier), "Segmenting"):
        whole.add(comparison)
        if by:
            speakers.setdefault(recording.speaker or "", Evaluation()).add(comparison)
    if not whole.by_labeller:
        raise InputError("No recording could be scored.")
    if unknown := sorted(whole.labels.difference(model.labels_, SILENCES)):
        console.note(f"Warning: the model was not trained on these labels: {', '.join(map(repr, unknown[:20]))}.")
    summary = whole.summary(model.frame_shift)
    if by:
        summary["speakers"] = {name: each.summary(model.frame_shift) for name, each in sorted(speakers.items())}
    (console.echo_json if as_json else print_scores)(summary)


@click.command()
@_tier_option
@_groups_option
@_max_frames_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
@takes_batch(sidecars=True, required=False)
def reproduce(batch: Batch, tier: str | None, groups: str | None, max_frames: int | None, as_json: bool) -> None:
    """Run the SVM paper's experiment, and print its tables beside the published ones.

    Without INPUT it runs on the synthetic Korean syllables. Recordings are split by take, or else by speaker, or else
    by file: three fifths train.
    """
    from fastspeech.experiments import segmentation as experiment

    parts: list[Any]
    if batch.recordings:
        clips, tiers = _read_tiers(batch, tier)
        training, split = experiment.split(clips)
        pairs = list(zip(clips, tiers, training, strict=True))
        parts = [[(clip, each) for clip, each, trains in pairs if trains == wanted] for wanted in (True, False)]
        corpus = f"split by {split}"
    else:
        parts, corpus, groups = list(experiment.synthetic_parts()), "synthetic speech", groups or "hangul"
    result = experiment.reproduce(parts[0], parts[1], groups, max_frames, batch.n_jobs)
    if as_json:
        console.echo_json({"corpus": corpus, **result.summary()})
    else:
        print_reproduction(result, corpus)


def print_reproduction(result: Reproduction, corpus: str) -> None:
    console.echo(f"Segmentation by SVM: {result.trained:,} clips train and {result.tested:,} test ({corpus}).\n")
    for title, header, rows in result.tables():
        console.echo_table(header, rows, title)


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


def _read_tiers(batch: Batch, name: str | None) -> tuple[list[Recording], list[IntervalTier]]:
    read = list(batch.map(partial(Recording.read_tier, name=name), "Reading annotations"))
    if not read:
        raise InputError("No recording has a tier to learn from.")
    return [recording for recording, _ in read], [tier for _, tier in read]


def _write(segmenter: PhoneSegmenter, keep: bool, recording: Recording, path: str) -> tuple[Any, Annotation | None]:
    annotation = segmenter.annotate(recording)
    annotation.save(path)
    return doubt(annotation[0]), annotation if keep else None


def claim_table(path: str, batch: Batch) -> None:
    if not path.lower().endswith((".csv", ".tsv")) or os.path.isdir(path):
        raise InputError(f"{path}: give --table a file name that ends in .csv or .tsv.")
    batch.claim([path])
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if b"duration_ms" not in file.readline(200):
                raise InputError(f"{path}: this is not a table of segments, so it is not replaced. Give another name.")


def _write_table(path: str, batch: Batch, fresh: dict[str, Annotation | None], segmenter: PhoneSegmenter) -> None:
    from fastspeech.io.tables import write_table

    def rows() -> Iterator[Sequence[object]]:
        for recording in batch.recordings:
            # A file that --resume kept is read back, with any corrections; a TextGrid holds no confidences.
            kept = os.path.join(batch.output, recording.name + ".TextGrid")
            if annotation := fresh.get(recording.name):
                yield from _rows(recording, annotation[0], segmenter)
            elif batch.resume and os.path.isfile(kept):
                try:
                    tier = Recording(recording.path, annotation=kept).read_tier(segmenter.tier_)
                except InputError as error:
                    batch.fail(error)
                else:
                    yield from _rows(recording, tier, segmenter)

    write_table(path, ["path", "speaker", "label", "group", "start", "end", "duration_ms", "confidence"], rows())


def _rows(recording: Recording, tier: IntervalTier, segmenter: PhoneSegmenter) -> Iterable[Sequence[object]]:
    for (start, end, label, confidence), group in zip(tier, segmenter.groups_of(tier.labels), strict=True):
        times = round(start, 6), round(end, 6), round(1000 * (end - start), 3)
        yield recording.path, recording.speaker, label, group, *times, confidence and round(confidence, 3)
