"""The corpora with boundaries, and their measures."""

from collections.abc import Iterable, Sequence

import numpy as np

from bench.data import corpus
from fastspeech.io.manifests import collect
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.tasks.scoring import TierScores

RATE = 16000
TIERS = {"hillenbrand": "phones", "voxangeles": "manner", "russian-sentences": "phones"}
_AROUND_VOWEL = ("h", "d", "")


def read_part(name: str, part: str, grouped: bool = False) -> tuple[list[Recording], list[IntervalTier]]:
    """`grouped` gives hillenbrand's vowels one label, which is the least work for a segmenter."""
    recordings = collect([corpus(name) / f"{part}.csv"])
    tiers = [recording.read_tier(TIERS[name]) for recording in recordings]
    for tier in tiers if grouped and name == "hillenbrand" else ():
        tier.items = [item if item.label in _AROUND_VOWEL else item._replace(label="vowel") for item in tier]
    return recordings, tiers


def scores(reference: Sequence[IntervalTier], found: Sequence[IntervalTier]) -> TierScores:
    totals = TierScores()
    for pair in zip(reference, found, strict=True):
        totals.add(*pair)
    return totals


def vowel_edges(tier: Iterable[Interval]) -> tuple[float, float]:
    """The stretch in which vowel outweighs /h/ and /d/ the most, so that stray runs do no harm."""
    items = list(tier)
    balance = np.cumsum([0, *(item.duration * (-1 if item.label in _AROUND_VOWEL else 1) for item in items)])
    stop = max(int((balance - np.minimum.accumulate(balance)).argmax()), 1)
    return items[balance[:stop].argmin()].start, items[stop - 1].end


def cells(name: str, reference: Sequence[IntervalTier], found: Sequence[IntervalTier]) -> dict[str, str]:
    """One corpus's columns of a table."""
    if name != "hillenbrand":
        return {f"{name}, F1": f"{scores(reference, found).detection()['f1']:.3f}"}
    errors = 1000 * abs(np.array(list(map(vowel_edges, found))) - list(map(vowel_edges, reference)))
    start, end = errors.mean(axis=0)
    return {
        "hillenbrand: vowel start, end (ms)": f"{start:.1f}, {end:.1f}",
        "within 20 ms": f"{np.mean(errors <= 20):.1%}",
    }
