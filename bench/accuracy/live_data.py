"""Strings of words joined from one speaker's clips."""

from typing import NamedTuple

import numpy as np

from bench.accuracy.words_data import Clips, Samples, loud_part
from bench.data import RATE

PAUSES = ("the clips' own", "digital silence", "faint noise")


class String(NamedTuple):
    samples: Samples
    words: list[str]
    ends: list[float]  # seconds


def strings(clips: Clips, count: int, pauses: str, seed: int = 0) -> list[String]:
    """Three to seven words each. Half of the joins have no pause, and the others one of up to a second."""
    random = np.random.default_rng(seed)
    speakers = np.unique(clips.speakers)
    return [_string(clips.where(clips.speakers == speakers[n % len(speakers)]), pauses, random) for n in range(count)]


def _string(clips: Clips, pauses: str, random: np.random.Generator) -> String:
    chosen = random.integers(len(clips.labels), size=random.integers(3, 8))
    paused = [True, *(random.random(len(chosen) - 1) < 0.5), True]
    pieces, ends = [], []
    for at, before, after in zip(chosen, paused, paused[1:], strict=False):
        clip = clips.samples[at]
        word = loud_part(clip)
        lead, trail = (random.integers(RATE // 20, RATE // 2) * wanted for wanted in (before, after))
        if pauses == PAUSES[0]:
            first, last = clip[: word.start][::-1][:lead][::-1], clip[word.stop :][:trail]
        else:
            level = 3e-3 * clip[word].std() * (pauses == PAUSES[2])
            first, last = (level * random.standard_normal(count) for count in (lead, trail))
        pieces += [first, clip[word]]
        ends.append(sum(map(len, pieces)) / RATE)
        pieces.append(last)
    return String(np.concatenate(pieces).astype(np.float32), clips.labels[chosen].tolist(), ends)
