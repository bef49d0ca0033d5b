"""The experiment of Park, Kim and Hur: NMF features against MFCC in word recognition."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastspeech.errors import InputError
from fastspeech.io.audio import Samples
from fastspeech.tasks.words.recognizer import WordRecognizer
from fastspeech.tasks.words.spectra import SAMPLE_RATE

# Percent correct for training speakers, other speakers and all, on the paper's own Korean digits.
PUBLISHED = {"paper-mfcc": (99.25, 93.25, 96.25), "paper-nmf": (99.75, 95.25, 97.50)}

_TIMED_SECONDS = 120


class Utterance(NamedTuple):
    samples: Samples  # at 16 kHz
    label: str
    speaker: str
    take: str


@dataclass(frozen=True)
class Outcome:
    recognizer: WordRecognizer
    correct: tuple[float, float, float]  # as in PUBLISHED
    real_time_factor: float  # seconds to extract the features of a second of audio, clip by clip


def training_set(utterances: Sequence[Utterance]) -> list[Utterance]:
    """The first take of each word from the first half of the speakers, in the order of their names."""
    speakers = sorted({utterance.speaker for utterance in utterances}, key=_natural)
    if len(speakers) < 2:
        raise InputError("The experiment tests on speakers that it did not train on. Give at least two speakers.")
    chosen, firsts = set(speakers[: (len(speakers) + 1) // 2]), dict[tuple[str, str], Utterance]()
    for utterance in sorted(utterances, key=lambda utterance: _natural(utterance.take)):
        if utterance.speaker in chosen:
            firsts.setdefault((utterance.speaker, utterance.label), utterance)
    return list(firsts.values())


def reproduce(utterances: Sequence[Utterance], n_jobs: int | None = None) -> dict[str, Outcome]:
    """Train the paper's two recipes and the default on `training_set` and, as the paper does, test on everything."""
    training = training_set(utterances)
    clips, labels = [u.samples for u in utterances], np.array([u.label for u in utterances])
    seen = np.isin([u.speaker for u in utterances], [u.speaker for u in training])
    outcomes = {}
    for recipe in (*PUBLISHED, "default"):
        recognizer = WordRecognizer(recipe, n_jobs=n_jobs).fit(
            [u.samples for u in training], [u.label for u in training]
        )
        right = 100.0 * (recognizer.predict(clips) == labels)
        correct = float(right[seen].mean()), float(right[~seen].mean()), float(right.mean())
        outcomes[recipe] = Outcome(recognizer, correct, _real_time_factor(recognizer, clips))
    return outcomes


def _real_time_factor(recognizer: WordRecognizer, clips: Sequence[Samples]) -> float:
    enough = int(np.searchsorted(np.cumsum([len(clip) for clip in clips]), _TIMED_SECONDS * SAMPLE_RATE)) + 1
    timed, times = clips[:enough], []
    for _ in range(2):
        start = time.perf_counter()
        for clip in timed:
            recognizer.transform(clip)
        times.append(time.perf_counter() - start)
    return min(times) * SAMPLE_RATE / sum(map(len, timed))


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts 2 before 10."""
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part)
        for at, part in enumerate(re.split(r"(\d+)", name))
    ]
