"""The commands for words."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from fastspeech.cli import console
from fastspeech.cli.batch import Batch, model_output, takes_batch
from fastspeech.errors import InputError
from fastspeech.io.recordings import Recording
from fastspeech.tasks.words.recognizer import RECIPES, Guess, WordRecognizer
from fastspeech.tasks.words.spectra import SAMPLE_RATE, Floats, read_clip

if TYPE_CHECKING:
    from fastspeech.experiments.words import Outcome
    from fastspeech.io.tiers import Interval

_SHOWN_CONFUSIONS = 15
_CONTAINERS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM", b"NIST", b".snd")
_TIMES_HEADER = ["start", "end", "label", "confidence"]


def _rejection(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option(
        "--reject-below",
        type=click.FloatRange(0, 1),
        metavar="P",
        help="As --reject, which is 0.5: higher refuses more.",
    )(command)
    return click.option("--reject", is_flag=True, help="Give no word for speech unlike every known word.")(command)


@click.command()
@model_output
@click.option("--recipe", type=click.Choice(RECIPES), help="The method.  [default: default]")
@click.option("--adapt", metavar="MODEL", help="Tune this model to the speaker of INPUT instead of starting afresh.")
@takes_batch()
def train(output: str, recipe: str | None, adapt: str | None, batch: Batch) -> None:
    """Learn words from clips of one word each.

    A clip's word is the name of its folder, or the manifest's `label`.
    """
    if adapt and recipe:
        raise click.UsageError("An adapted model keeps its recipe. Give either --adapt or --recipe.")
    model = batch.load(adapt, WordRecognizer) if adapt else WordRecognizer(recipe or "default", n_jobs=batch.n_jobs)
    read = list(batch.map(partial(_labelled_clip, model), "Reading"))
    clips, labels = [clip for _, clip in read], [recording.require_label() for recording, _ in read]
    if not read:
        raise InputError("There is no usable clip, so no model is written.")
    if not adapt and len(set(labels)) == 1:
        raise InputError(
            f"Every clip has the label {labels[0]!r}. Put each word's clips in a subfolder named after the word, or "
            "give a manifest with a `label` column."
        )
    (model.adapt_prepared if adapt else model.fit_prepared)(clips, labels).save(output)
    console.note(
        f"Wrote {output}: {len(model.classes_):,} words, {'adapted' if adapt else 'trained'} on {len(clips):,} clips."
    )


def _labelled_clip(model: WordRecognizer, recording: Recording) -> Floats:
    recording.require_label()
    return model.prepare(recording)


@click.command()
@click.argument("model")
@click.option("--continuous", is_flag=True, help="Find any number of words in each recording.")
@click.option("--times", is_flag=True, help="As --continuous, with a line for each word, and its times.")
@click.option("--n-best", type=click.IntRange(1), default=1, metavar="N", help="Print N lines a clip, best first.")
@_rejection
@takes_batch(cluster=True)
def recognize(
    model: str, continuous: bool, times: bool, n_best: int, reject: bool, reject_below: float | None, batch: Batch
) -> None:
    """Print the word in each clip, as TSV.

    The label is empty where there is no word.
    """
    if n_best > 1 and (continuous or times):
        raise click.UsageError("--n-best is for clips of one word.")
    recognizer = _configured(batch.load(model, WordRecognizer), reject, reject_below, continuous or times)
    if times:
        console.echo_row(["path", *_TIMES_HEADER])
        for recording, words in batch.map(recognizer.transcribe, "Recognising"):
            for word in words:
                console.echo_row([recording.path, *_timed(word)])
        return
    console.echo_row(["path", "label", "confidence"])
    for recording, guesses in _answers(recognizer, batch, continuous, n_best):
        for label, confidence in guesses or [Guess("", 0.0)]:
            console.echo_row([recording.path, label, f"{confidence:.4f}"])


def _configured(recognizer: WordRecognizer, reject: bool, below: float | None, connected: bool) -> WordRecognizer:
    """Refuses what the recipe cannot do once, not for each file."""
    recognizer.reject = (reject or recognizer.reject) if below is None else below
    recognizer._check_settings()
    if connected:
        recognizer.stream()
    return recognizer


def _answers(
    recognizer: WordRecognizer, batch: Batch, continuous: bool, n_best: int = 1
) -> Iterator[tuple[Recording, list[Guess]]]:
    if continuous:
        return batch.map(partial(_string_of_words, recognizer), "Recognising")
    return batch.map_batches(partial(recognizer.recognize_batch, n_best=n_best), "Recognising")


def _string_of_words(recognizer: WordRecognizer, recording: Recording) -> list[Guess]:
    words = recognizer.transcribe(recording)
    return [Guess(" ".join(words.labels), math.prod(word.confidence or 0 for word in words))] if len(words) else []


def _timed(word: Interval) -> list[str]:
    return [f"{word.start:.3f}", f"{word.end:.3f}", word.label, f"{word.confidence:.4f}"]


@click.command()
@click.argument("model")
@click.option(
    "--rate",
    "--sample-rate",
    type=int,
    default=SAMPLE_RATE,
    metavar="HZ",
    show_default=True,
    help="The input's sample rate.",
)
@_rejection
def listen(model: str, rate: int, reject: bool, reject_below: float | None) -> None:
    """Print each word of live audio as it ends.

    Reads raw 16-bit little-endian mono samples from standard input. A line is the word's start and end in seconds, its
    label and its confidence, with tabs between.

    \b
    arecord -q -t raw -f S16_LE -r 16000 | fastspeech listen words.model
    """
    recognizer = _configured(Batch([], 1).load(model, WordRecognizer), reject, reject_below, True)
    if sys.stdin.isatty():
        raise click.UsageError("This reads audio from a pipe. `fastspeech listen --help` has an example.")
    stream, data = recognizer.stream(rate), sys.stdin.buffer.read(4)
    if data in _CONTAINERS:
        raise InputError(
            "Standard input is an audio file, not raw samples. Add `-t raw` to arecord or sox, or use "
            "`fastspeech recognize --continuous` on the file."
        )
    while more := sys.stdin.buffer.read1(1 << 16):  # type: ignore[union-attr]
        data += more
        _announce(stream.push(np.frombuffer(data, "<i2", len(data) // 2)))
        data = data[len(data) // 2 * 2 :]
    _announce(stream.finish())


def _announce(words: Iterable[Interval]) -> None:
    for word in words:
        console.echo_row(_timed(word))
        sys.stdout.flush()


def evaluate(
    model: WordRecognizer, batch: Batch, by: str | None, as_json: bool, reject: bool, continuous: bool
) -> None:
    from fastspeech.tasks.words.evaluation import score_clips, score_strings

    _configured(model, reject, None, continuous)
    known = set(map(str, model.classes_.tolist()))
    rows: dict[str, list[tuple[str, str]]] = {}
    unknown: set[str] = set()
    for recording, guesses in _answers(model, batch, continuous):
        try:
            label = recording.label or (continuous and recording.read_transcript()) or recording.require_label()
        except InputError as error:
            batch.fail(error)
            continue
        if label not in known:
            unknown |= set(label.split()).difference(*map(str.split, known)) if continuous else {label}
            label = "" if reject and not continuous else label
        rows.setdefault(recording.speaker or "", []).append((label, str(guesses[0].label) if guesses else ""))
    if not rows:
        raise InputError("There is no usable recording to score.")
    if unknown:
        counted = "Refusing them counts as right." if reject and not continuous else "They count as errors."
        listed = ", ".join(map(repr, sorted(unknown)[:10])) + ", ..." * (len(unknown) > 10)
        console.note(f"Warning: the model does not know {listed}. {counted}")
    score = score_strings if continuous else score_clips
    summary = score(*zip(*(row for held in rows.values() for row in held), strict=True))
    if by:
        summary["speakers"] = {speaker: score(*zip(*rows[speaker], strict=True)) for speaker in sorted(rows)}
    if as_json:
        console.echo_json(summary)
    else:
        _print_scores(summary)


def _print_scores(summary: dict[str, Any]) -> None:
    def cells(scores: dict[str, Any]) -> list[str]:
        if "word_error" in scores:
            return [f"{scores['word_error']:.2%}", f"{scores['errors']:,} in {scores['words']:,} words"]
        return [f"{scores['accuracy']:.2%}", f"{scores['correct']:,} of {scores['total']:,}"]

    share, counts = cells(summary)
    if "word_error" in summary:
        console.echo(
            f"Word error: {share} ({counts}; {summary['correct']:,} of {summary['total']:,} recordings right)\n"
        )
    else:
        console.echo("Accuracy: {} ({}; 95% interval {:.1%} to {:.1%})\n".format(share, counts, *summary["interval"]))
    if confusions := summary.get("confusions"):
        rows = [[c["label"] or "(unknown)", c["recognized"] or "(no word)", c["count"]] for c in confusions]
        title = "Confusions" + f", the commonest {_SHOWN_CONFUSIONS} of {len(rows):,}" * (len(rows) > _SHOWN_CONFUSIONS)
        console.echo_table(["Spoken", "Recognised", "Clips"], rows[:_SHOWN_CONFUSIONS], title)
    if speakers := summary.get("speakers"):
        header = ["Speaker", "Word error", "Errors"] if "word_error" in summary else ["Speaker", "Accuracy", "Clips"]
        console.echo_table(header, [[name or "(none)", *cells(held)] for name, held in speakers.items()], "By speaker")


@click.command()
@takes_batch(required=False)
def reproduce(batch: Batch) -> None:
    """Run the NMF paper's experiment: NMF features against MFCC.

    INPUT is a manifest with the columns path, label, speaker and take. Without it, synthetic Korean digits are used.
    """
    from fastspeech.experiments import words as experiment

    if batch.recordings:
        if lacking := next((r for r in batch.recordings if not (r.label and r.speaker)), None):
            raise InputError(
                f"{lacking.path}: it has no label or no speaker. "
                "Give a manifest with the columns path, label, speaker and take."
            )
        read = batch.map(partial(read_clip, sample_rate=SAMPLE_RATE), "Reading")
        utterances = [experiment.Utterance(clip, str(r.label), str(r.speaker), r.take or "") for r, clip in read]
    else:
        from fastspeech.experiments.synthetic import digits

        utterances = [experiment.Utterance(clip.samples, clip.label, clip.speaker, str(clip.take)) for clip in digits()]
    print_outcomes(experiment.reproduce(utterances, batch.n_jobs), len(utterances), synthetic=not batch.recordings)


def print_outcomes(outcomes: dict[str, Outcome], clips: int, synthetic: bool) -> None:
    from fastspeech.experiments.words import PUBLISHED

    names = {"paper-mfcc": "MFCC, the paper's", "paper-nmf": "NMF, the paper's", "default": "Our default"}
    rows: list[Sequence[str]] = [
        [names[recipe], *(f"{share:.2f}" for share in outcome.correct), f"{3600 * outcome.real_time_factor:.2f} s"]
        for recipe, outcome in outcomes.items()
    ]
    for recipe, shares in PUBLISHED.items():
        rows.append([names[recipe].replace("the paper's", "as published"), *(f"{share:.2f}" for share in shares), ""])
    title = f"Words correct, %, of {clips:,} {'synthetic ' * synthetic}clips; the paper published its own corpus's"
    console.echo_table(["Features", "Training speakers", "Other speakers", "All", "Extracting an hour"], rows, title)
