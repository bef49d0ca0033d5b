"""Resampling for live audio. soxr works in blocks, and would hold a word back by up to 115 ms."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from fastspeech.io.audio import Samples, checked_rate, chunk_samples

_CROSSINGS = 32  # of the sinc, on each side
_CUT_OFF = 0.96  # of half the lower rate, as soxr's
_MOST_PHASES = 1024
_BLOCK = 2048  # outputs at once, to stay in cache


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
        self._dropped = self._made = 0

    def push(self, chunk: ArrayLike) -> Samples:
        """Add samples. Returns those that became ready."""
        samples = chunk_samples(chunk)
        if not self._reach:
            return samples
        held = np.concatenate([self._held, samples])
        complete = max(self._dropped + len(held) - 2 * self._reach, 0)
        out = np.empty(-(-complete * self._to // self._from) - self._made, np.float32)
        for start in range(0, len(out), _BLOCK):
            block = out[start : start + _BLOCK]
            places, rests = np.divmod((self._made + start + np.arange(len(block))) * self._from, self._to)
            windows = sliding_window_view(held, self._taps.shape[1])[places - self._dropped]
            np.einsum("ij,ij->i", windows, self._taps[rests * len(self._taps) // self._to], out=block)
        self._held, self._dropped, self._made = held[complete - self._dropped :].copy(), complete, self._made + len(out)
        return out

    def finish(self) -> Samples:
        return self.push(np.zeros(self._reach, np.float32))
