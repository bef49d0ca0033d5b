"""`train aligner`, `align`, and `evaluate` for aligners."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import click

from fastspeech.cli import console
from fastspeech.cli.batch import Batch, Command, model_output, takes_batch
from fastspeech.cli.segments import check_option, claim_table, print_scores, table_option, write_segments
from fastspeech.errors import FastspeechError, InputError
from fastspeech.io.lexicons import as_lexicon
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.tasks.alignment.aligner import DEFAULT_MAX_FRAMES, Aligner
from fastspeech.tasks.alignment.transcripts import Script, read_script
from fastspeech.tasks.scoring import TOLERANCES_MS


class _Outcome(NamedTuple):
    confidence: float
    weakest: Interval
    warning: str
    tiers: Sequence[IntervalTier]  # for --table


def _corpus_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        click.option(
            "--lexicon", metavar="FILE|hangul", help="Words' phones. Without one, the transcripts' tokens are phones."
        ),
        click.option(
            "--tier", metavar="NAME", help="The tier of phones to learn from.  [default: phones, or the only one]"
        ),
        click.option(
            "--utterances",
            metavar="NAME",
            multiple=True,
            help="A tier of transcribed utterances; repeat it for several speakers.  [default: found by its content]",
        ),
        click.option(
            "--max-frames",
            metavar="N",
            type=click.IntRange(min=100),
            default=DEFAULT_MAX_FRAMES,
            show_default=True,
            help="The most frames of 10 ms that training draws.",
        ),
    ]
    for add in reversed(options):
        command = add(command)
    return command


@click.command()
@model_output
@_corpus_options
@takes_batch(sidecars=True, cluster=True)
def train(batch: Batch, output: str, utterances: Sequence[str], **settings: Any) -> None:
    """Learn to align from recordings and their transcripts."""
    _trained(batch, utterances, settings)[0].save(output)
    console.note(f"Wrote {output}")


@click.command()
@click.option("--model", metavar="MODEL", help="An aligner from `train aligner`.  [default: train on INPUT first]")
@_corpus_options
@table_option
@check_option
@takes_batch(sidecars=True, output_dir=True, cluster=True)
def align(
    batch: Batch, model: str | None, table: str | None, check: int, utterances: Sequence[str], **settings: Any
) -> None:
    """Write a TextGrid of words and phones for each recording and its transcript.

    Prints every file whose transcript does not seem to fit, and then those most worth checking by eye.
    """
    jobs = batch.plan(".TextGrid")
    if table:
        claim_table(table, batch)
    if not (jobs or table):
        return
    if model:
        aligner = batch.load(model, Aligner)
        aligner = aligner.with_lexicon(settings["lexicon"]) if settings["lexicon"] else aligner
    else:
        aligner, failed = _trained(batch, utterances, settings)
        jobs = [job for job in jobs if job[0].name not in failed]
    work = partial(_write, aligner, settings["tier"] or _named_tier(aligner), utterances, bool(table))
    written = batch.write(work, jobs, "Aligning")
    if table:
        fresh = {recording.name: outcome.tiers for recording, outcome in written}
        write_segments(table, batch, fresh, aligner.tier_names)
    _list_doubtful(written, check)


def evaluate(model: Aligner, batch: Batch, by: str | None, as_json: bool, tier: str | None = None) -> None:
    from fastspeech.tasks.alignment.evaluation import AlignmentScores, compare

    whole, speakers = AlignmentScores(), dict[str, AlignmentScores]()
    for recording, pair in batch.map(partial(compare, model, tier or _named_tier(model)), "Aligning"):
        whole.add(*pair)
        if by:
            speakers.setdefault(recording.speaker or "", AlignmentScores()).add(*pair)
    if not whole.tiers.files:
        raise InputError("No recording could be scored.")
    summary = whole.summary()
    if by:
        summary["speakers"] = {name: each.summary() for name, each in sorted(speakers.items())}
    if as_json:
        return console.echo_json(summary)
    print_scores(summary)
    if (ends := summary["phone_ends"])["count"]:
        shares = ", ".join(f"{ends[f'within_{ms}_ms']:.1%} within {ms} ms" for ms in TOLERANCES_MS)
        console.echo(f"Ends of {ends['count']:,} phones: mean error {ends['mean_ms']:.1f} ms, {shares}")
    return console.echo(f"Files whose transcript does not seem to fit: {summary['doubtful_files']:,}")


def _named_tier(aligner: Aligner) -> str | None:
    return aligner.tier and aligner.tier_


def _trained(batch: Batch, utterances: Sequence[str], settings: dict[str, Any]) -> tuple[Aligner, set[str]]:
    """The aligner, and the names of the recordings that it has reported as bad."""
    lexicon = as_lexicon(settings["lexicon"])
    read = partial(read_script, lexicon=lexicon, tier=settings["tier"], utterances=utterances)
    corpus: dict[str, tuple[Recording, Script]] = {
        pair[0].name: pair for pair in batch.map(read, "Reading transcripts")
    }
    marked = sum(bool(script.phones) for _, script in corpus.values())
    if marked:
        console.note(f"Learning from the phone boundaries of {marked:,} of {len(corpus):,} recordings too.")
    elif settings["tier"] and not any(tier.name == settings["tier"] for _, s in corpus.values() for tier in s.kept):
        raise InputError(f"--tier: no recording has a tier {settings['tier']!r} to learn from. Check the name.")
    if foreign := [script.name for _, script in corpus.values() if script.has_foreign_phones]:
        console.note(
            f"Warning: {len(foreign):,} tiers of phones are not learned from, because their symbols are not those of "
            f"the transcripts or the lexicon. The first is for {foreign[0]}."
        )

    def leave_out(recording: Any, error: FastspeechError) -> None:
        batch.fail(error)
        del corpus[recording.name]

    aligner = Aligner(n_jobs=batch.n_jobs, **settings).learn(list(corpus.values()), lexicon, leave_out)
    minutes = sum(script.seconds for _, script in corpus.values()) / 60
    console.note(f"Learned {len(aligner.phones_):,} phones from {len(corpus):,} recordings ({minutes:.1f} min).")
    return aligner, {recording.name for recording in batch.recordings}.difference(corpus)


def _write(
    aligner: Aligner, tier: str | None, utterances: Sequence[str], keep: bool, recording: Recording, path: str
) -> _Outcome:
    found = aligner.align_script(recording, read_script(recording, aligner.fitted_lexicon, tier, utterances))
    found.save(path)
    weakest = min(found[-1], key=lambda item: 2 if item.confidence is None else item.confidence)
    return _Outcome(found.confidence, weakest, found.warning(), [found[name] for name in aligner.tier_names if keep])


def _list_doubtful(written: list[tuple[Recording, _Outcome]], least: int) -> None:
    ranked = sorted(written, key=lambda pair: (not pair[1].warning, pair[1].confidence))
    doubtful = [(recording, outcome) for recording, outcome in written if outcome.warning]
    for recording, outcome in doubtful:
        console.note(f"Warning: {recording.path}: {outcome.warning}")
    if listed := ranked[: max(least, len(doubtful))]:
        console.note("Most worth checking by eye:")
        console.echo_row(["path", "fits", "confidence", "weakest_label", "weakest_start"])
    for recording, (confidence, weakest, warning, _) in listed:
        fits = "no" if warning else "yes"
        console.echo_row([recording.path, fits, f"{confidence:.3f}", weakest.label, f"{weakest.start:.3f}"])
