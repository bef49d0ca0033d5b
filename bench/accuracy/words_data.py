"""What the word benchmarks share: the folds, noises, and the models trained on them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

import fastspeech as fs
from bench.data import RATE, corpus, speech
from fastspeech.io.manifests import collect

Samples = NDArray[np.float32]

CORPORA = ("arabic-digits", "english-digits")
FOLDS = range(3)
NOISES = ("white", "low-pass", "babble")


class Clips(NamedTuple):
    samples: list[Samples]  # at RATE
    labels: NDArray[np.str_]
    speakers: NDArray[np.str_]
    takes: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_]) -> Clips:
        return Clips([self.samples[at] for at in np.flatnonzero(chosen)], *(column[chosen] for column in self[1:]))


@cache
def _samples(path: str) -> Samples:
    return fs.read_audio(path, RATE)[0]


@cache
def clips(name: str, manifest: str) -> Clips:
    rows = collect([corpus(name) / f"{manifest}.csv"], sidecars=False)
    columns = zip(*((row.label or row.transcript, row.speaker, int(row.take or 1)) for row in rows), strict=True)
    return Clips([_samples(row.path) for row in rows], *map(np.array, columns))


def training(name: str, fold: int) -> Clips:
    return clips(name, f"fold{fold}-train")


def unseen(name: str, fold: int) -> Clips:
    return clips(name, f"fold{fold}-unseen")


@cache
def trained(name: str, fold: int, recipe: str = "default") -> fs.WordRecognizer:
    return fs.WordRecognizer(recipe).fit(*training(name, fold)[:2])


def noise(kind: str, count: int, random: np.random.Generator) -> Samples:
    """Of unit power. Babble is six stretches of Russian sentences at once; training uses none of these signals."""
    if kind == "babble":
        sentences = speech(300)
        values = sum(sentences[at : at + count] for at in random.integers(len(sentences) - count, size=6))
    else:
        values = lfilter([1], [1, -0.95 * (kind == "low-pass")], random.standard_normal(count))
    return (values / values.std()).astype(np.float32)


def in_noise(samples: Sequence[Samples], kind: str, snr_db: float = 10) -> list[Samples]:
    """The ratio is taken over the whole clip."""
    random = np.random.default_rng(0)
    return [clip + noise(kind, len(clip), random) * clip.std() * 10 ** (-snr_db / 20) for clip in samples]


def loud_part(clip: Samples, depth_db: float = 30) -> slice:
    """From the first to the last 20 ms that are within `depth_db` of the loudest."""
    sums = np.cumsum(np.pad(clip, 160).astype(float) ** 2)
    powers = sums[320:] - sums[:-320]
    first, last = np.flatnonzero(powers > powers.max() * 10 ** (-depth_db / 10))[[0, -1]]
    return slice(first, last + 1)


def percent(shares: Sequence[float]) -> str:
    return f"{100 * np.mean(shares):.1f}"
