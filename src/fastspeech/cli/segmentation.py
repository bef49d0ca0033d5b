"""`train segmenter`, `segment`, `reproduce segmentation`, and `evaluate` for segmenters."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fastspeech.cli import console
from fastspeech.cli.batch import Batch, model_output, takes_batch
from fastspeech.cli.segments import check_option, claim_table, print_scores, table_option, write_segments
from fastspeech.errors import InputError
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import IntervalTier
from fastspeech.tasks.scoring import SILENCES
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
@table_option
@check_option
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
        fresh = {recording.name: tiers for recording, (_, tiers) in written}
        write_segments(table, batch, fresh, [segmenter.tier_], segmenter.groups_of)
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


def _read_tiers(batch: Batch, name: str | None) -> tuple[list[Recording], list[IntervalTier]]:
    read = list(batch.map(partial(Recording.read_tier, name=name), "Reading annotations"))
    if not read:
        raise InputError("No recording has a tier to learn from.")
    return [recording for recording, _ in read], [tier for _, tier in read]


def _write(segmenter: PhoneSegmenter, keep: bool, recording: Recording, path: str) -> tuple[Any, list[Any]]:
    annotation = segmenter.annotate(recording)
    annotation.save(path)
    return doubt(annotation[0]), [annotation[0]] if keep else []
