"""Resampling for live audio. soxr works in blocks, and would hold a word back by up to 115 ms."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastspeech._native.frontend import resample
from fastspeech.io.audio import Samples, checked_rate, chunk_samples

_CROSSINGS = 32  # of the sinc, on each side
_CUT_OFF = 0.96  # of half the lower rate, as soxr's
_MOST_PHASES = 1024


class Resampler:
    """A windowed sinc. Each sample comes out `delay` seconds after its time, whatever the chunks."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from, self._to = from_rate, to_rate = checked_rate(from_rate), checked_rate(to_rate)
        band = min(1, to_rate / from_rate)
        self._reach = 0 if from_rate == to_rate else math.ceil(_CROSSINGS / band)
        self.delay = self._reach / from_rate
        phases = min(to_rate // math.gcd(from_rate, to_rate), _MOST_PHASES)
        offsets = np.arange(-self._reach, self._reach + 1) - np.arange(phases)[:, None] / phases
        taps = np.sinc(_CUT_OFF * band * offsets) * np.i0(8 * np.sqrt(1 - (offsets / (self._reach + 1)) ** 2))
        self._taps = (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)
        self._held = np.zeros(self._reach, np.float32)
        self._rest = 0  # how far the next output lies past the first held sample, in 1 / to_rate of a sample

    def push(self, chunk: ArrayLike) -> Samples:
        """Add samples. Returns those that became ready."""
        samples = chunk_samples(chunk)
        if not self._reach:
            return samples
        held = np.concatenate([self._held, samples])
        out = resample(self._taps, self._from, self._to, held, self._rest)
        passed, self._rest = divmod(self._rest + len(out) * self._from, self._to)
        self._held = held[passed:].copy()
        return out

    def finish(self) -> Samples:
        return self.push(np.zeros(self._reach, np.float32))
