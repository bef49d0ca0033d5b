"""The tables of docs/words.md: means of the three folds, on unseen speakers.

`python -m bench.accuracy.words NAME...` prints only the tables of those functions.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np
import soxr

import fastspeech as fs
from bench.accuracy.words_data import (
    CORPORA,
    FOLDS,
    NOISES,
    Clips,
    Samples,
    clips,
    in_noise,
    loud_part,
    noise,
    percent,
    trained,
    training,
    unseen,
)
from bench.data import RATE
from bench.report import markdown
from fastspeech.experiments import words as experiment
from fastspeech.tasks.words import models
from fastspeech.tasks.words import training as trainer

Rows = Iterator[dict[str, str]]
Predictor = Callable[[Sequence[Samples]], Any]

ARABIC, ENGLISH = CORPORA
RECIPES = ("default", "mfcc", "paper-mfcc", "paper-nmf")


def _with_silence(clip: Samples, level: float) -> Samples:
    padded = np.pad(clip, 3 * RATE)
    return padded + level * clip.std() * noise("low-pass", len(padded), np.random.default_rng(len(clip)))


CHANGES: dict[str, Callable[[Samples], Any]] = {
    "None": lambda clip: clip,
    "40 dB quieter, in 16 bits": lambda clip: np.rint(clip / abs(clip).max() * 327.67).astype(np.int16),
    "Clipped: 6 dB over full scale": lambda clip: np.clip(2 * clip / abs(clip).max(), -1, 1),
    "Clipped: 18 dB over full scale": lambda clip: np.clip(8 * clip / abs(clip).max(), -1, 1),
    "DC offset of 0.2": lambda clip: clip + 0.2,
    "3 s of digital silence at each end": partial(_with_silence, level=0),
    "3 s of faint noise at each end": partial(_with_silence, level=0.01),
    "No silence": lambda clip: clip[loud_part(clip)],
    "Sampled at 8 kHz": lambda clip: (soxr.resample(clip, RATE, 8000), 8000),
}


@cache
def heard(name: str, fold: int, condition: str) -> list[Any]:
    samples = unseen(name, fold).samples
    return in_noise(samples, condition) if condition in NOISES else list(map(CHANGES[condition], samples))


def accuracy(make: Callable[[str, int], Predictor], name: str, condition: str = "None") -> str:
    return percent([np.mean(make(name, n)(heard(name, n, condition)) == unseen(name, n).labels) for n in FOLDS])


def recipe(chosen: str) -> Callable[[str, int], Predictor]:
    return lambda name, fold: trained(name, fold, chosen).predict


@cache
def peer(name: str, fold: int) -> Predictor:
    from bench import words_peer

    hmms = words_peer.train(*training(name, fold)[:2])
    return lambda samples: np.array([words_peer.recognize(hmms, clip) for clip in samples])


def columns(make: Callable[[str, int], Predictor]) -> dict[str, str]:
    clean = {name: accuracy(make, name) for name in CORPORA}
    return clean | {f"{kind} noise": accuracy(make, ARABIC, kind) for kind in NOISES}


def recipes() -> Rows:
    return ({"Correct, %": f"`{chosen}`"} | columns(recipe(chosen)) for chosen in RECIPES)


def baseline() -> Rows:
    yield {"Correct, %": "librosa + hmmlearn, tuned"} | columns(peer)


def changes() -> Rows:
    return ({"Change": change, "Correct, %": accuracy(recipe("default"), ARABIC, change)} for change in CHANGES)


def ingredients() -> Rows:
    def without(**copies: Any) -> AbstractContextManager[Any]:
        kept = {name: getattr(trainer, name)._replace(**copies) for name in ("_FOR_CHOOSING", "_FOR_PDFS")}
        return mock.patch.multiple(trainer, **kept)

    for title, change in {
        "Nothing": nullcontext(),
        "Copies in noise": without(noisy=0),
        "Clipped copies": without(overdriven=0),
        "All copies": without(warps=(), noisy=0, overdriven=0, reverberant=0, cut=0),
        "Each state's own covariance": mock.patch.object(trainer, "_MOST_TRUST", 0),
        "Context beyond the slope": mock.patch.object(trainer, "_TAPS", trainer._TAPS[:2]),
        "Less weight for faint frames": mock.patch.multiple(models, _FAINT=1e-20, _PAUSE=0),
    }.items():
        with change:
            make = cache(lambda name, fold: fs.WordRecognizer().fit(*training(name, fold)[:2]).predict)
            clipped = accuracy(make, ARABIC, "Clipped: 18 dB over full scale")
            yield {"Left out": title} | columns(make) | {"clipped": clipped}


def _vowels() -> Clips:
    return clips("hillenbrand", "transcripts")


def examples() -> Rows:
    """Two thirds of the speakers may train, and the others test."""
    for title, count, takes in [("1", 1, 1), ("3", 3, 1), ("10", 10, 1), ("All", 1000, 1000)]:
        row = {"Clips a word": title}
        for name, everything in ({name: clips(name, "all") for name in CORPORA} | {"hillenbrand": _vowels()}).items():
            speakers, shares = np.unique(everything.speakers), []
            for fold in FOLDS:
                others = np.random.default_rng(fold).permutation(np.setdiff1d(speakers, speakers[fold::3]))
                taught = everything.where(np.isin(everything.speakers, others[:count]) & (everything.takes <= takes))
                tested = everything.where(np.isin(everything.speakers, speakers[fold::3]))
                shares.append(fs.WordRecognizer().fit(*taught[:2]).score(*tested[:2]))
            row[name] = "-" if len(others) < count < 1000 else percent(shares)
            row[name] += f" ({len(taught.labels) // len(set(taught.labels))} clips)" * (title == "All")
        yield row


def calibration() -> Rows:
    speakers = np.unique(_vowels().speakers)
    parts = {name: [(trained(name, n), unseen(name, n)) for n in FOLDS] for name in CORPORA}
    taught = [np.isin(_vowels().speakers, speakers[fold::11]) for fold in FOLDS]
    parts["hillenbrand"] = [
        (fs.WordRecognizer().fit(*_vowels().where(own)[:2]), _vowels().where(~own)) for own in taught
    ]
    for name, folds in parts.items():
        chances = [model.predict_proba(tested.samples) for model, tested in folds]
        right = np.concatenate([m.classes_[p.argmax(1)] == t.labels for (m, t), p in zip(folds, chances, strict=True)])
        sure = np.concatenate(chances).max(axis=1)
        row = {"Right, % (mean confidence)": name}
        for low, high in [(0, 0.6), (0.6, 0.9), (0.9, 0.99), (0.99, 1), (0, 1)]:
            own = (low < sure) & (sure <= high)
            row[f"{low} to {high}"] = f"{percent(right[own])} ({percent(sure[own])})" if own.any() else "-"
        yield row


def rejection() -> Rows:
    """Each fold leaves three other digits out of training."""
    partly = {}
    for name in CORPORA:
        for fold in FOLDS:
            everything = training(name, fold)
            taught = everything.where(~np.isin(everything.labels, np.unique(everything.labels)[fold:9:3]))
            partly[name, fold] = fs.WordRecognizer().fit(*taught[:2])
    for threshold in (0.0, 0.2, 0.35, 0.5, 0.65):
        row = {"Threshold": f"{threshold:g}"}
        for name in CORPORA:
            kept, refused = [], []
            for fold in FOLDS:
                model, tested = partly[name, fold].set_params(reject=threshold), unseen(name, fold)
                found, known = model.predict(tested.samples), np.isin(tested.labels, model.classes_)
                kept.append(np.mean((found == tested.labels)[known]))
                refused.append(np.mean(found[~known] == ""))
            row |= {f"{name}: known, right": percent(kept), f"{name}: unknown, refused": percent(refused)}
        yield row


def adaptation() -> Rows:
    """Each unseen speaker gives clips from the last two takes, which are not tested."""
    for count in (0, 5, 10, 20):
        row = {"Clips from the speaker": str(count)}
        for name in CORPORA:
            everything, shares = clips(name, "all"), []
            for fold in FOLDS:
                for speaker in np.unique(unseen(name, fold).speakers):
                    own = everything.where(
                        (everything.speakers == speaker) & (everything.takes > everything.takes.max() - 2)
                    )
                    given = own.where(np.argsort(np.argsort(own.takes, kind="stable")) < count)
                    model = copy.copy(trained(name, fold))
                    tested = unseen(name, fold).where(unseen(name, fold).speakers == speaker)
                    shares.append(1 - (model.adapt(*given[:2]) if count else model).score(*tested[:2]))
            row[f"{name}: errors, %"] = percent(shares)
        yield row


def paper() -> Rows:
    """As `fastspeech reproduce words` prints it."""
    header = ("Training speakers", "Other speakers", "All")
    for chosen, shares in experiment.PUBLISHED.items():
        yield {"Corpus": "as published", "Recipe": f"`{chosen}`"} | dict(zip(header, map(str, shares), strict=True))
    for name in CORPORA:
        utterances = [
            experiment.Utterance(clip, *map(str, rest)) for clip, *rest in zip(*clips(name, "all"), strict=True)
        ]
        for chosen, outcome in experiment.reproduce(utterances).items():
            shares = (f"{share:.2f}" for share in outcome.correct)
            yield {"Corpus": name, "Recipe": f"`{chosen}`"} | dict(zip(header, shares, strict=True))


def main(names: Sequence[str] = ()) -> None:
    for table in (recipes, baseline, changes, ingredients, examples, calibration, rejection, adaptation, paper):
        if table.__name__ in names or not names:
            print(f"### Words: {table.__name__}\n\n{markdown(list(table()))}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
