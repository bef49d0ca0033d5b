"""Copies of training clips as other voices, microphones and rooms would give them, made from their mel powers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastspeech.tasks.words.spectra import BANDS, HIGH_HZ, LOW_HZ, PREEMPHASIS, SAMPLE_RATE, Clips, Floats
from fastspeech.tasks.words.tune import T

_TALKERS = 5
_NOISE_FRAMES = 2048

_LOG_HZ = np.linspace(np.log(700 + LOW_HZ), np.log(700 + HIGH_HZ), BANDS + 2)[1:-1]
_HZ = np.exp(_LOG_HZ) - 700
# The mel powers of white noise: pre-emphasis, times the width of each band.
_WHITE = np.abs(1 - PREEMPHASIS * np.exp(-2j * np.pi * _HZ / SAMPLE_RATE)) ** 2 * (700 + _HZ)
_TO_POWER = ((700 + _HZ) / _WHITE).astype(np.float32)


def cosines(count: int, bands: int) -> NDArray[np.float64]:
    """(count, bands): ever faster ripples across the bands."""
    return np.cos(np.pi * np.arange(count)[:, None] * (np.arange(bands) + 0.5) / bands)


class Augmenter:
    """Makes copies of the first `bands` mel powers of clips. Every copy keeps its original's frames.

    Babble is made of the `speech` clips, played backwards so that it holds no words.
    """

    def __init__(self, speech: Clips, bands: int) -> None:
        random, self.bands = np.random.default_rng(T.seed), bands
        levelled = speech.powers / speech.each_frame(_mean_power(speech))[:, None]
        frames = random.integers(len(levelled), size=(_TALKERS, 1)) - np.arange(_NOISE_FRAMES)
        self._babble = levelled[frames % len(levelled), :bands].sum(axis=0)
        # A wider band averages more bins, so it flutters less.
        flutter = random.standard_normal((_NOISE_FRAMES, bands)) * np.linspace(0.8, 0.3, BANDS)[:bands]
        self._flutter = np.exp(flutter).astype(np.float32)

    def copies(self, clips: Clips, warps: Sequence[float], noisy: int, random: np.random.Generator) -> Clips:
        """The clips, then a copy at each warp, then `noisy` copies in noise."""
        powers = clips.powers[:, : self.bands]
        made = [powers, *(self._revoiced(clips, warp, random) for warp in warps)]
        for _ in range(noisy):
            voiced = Clips(self._revoiced(clips, random.uniform(1 - T.nwarp, 1 + T.nwarp), random), clips.lengths)
            made.append(self._with_noise(voiced, random))
        return Clips(np.concatenate(made), np.tile(clips.lengths, len(made)))

    def _revoiced(self, clips: Clips, warp: float, random: np.random.Generator) -> Floats:
        """Another vocal tract length, and another microphone for each clip."""
        places = np.interp(np.log(700 + warp * _HZ[: self.bands]), _LOG_HZ[: self.bands], np.arange(self.bands))
        stretch = np.maximum(0, 1 - np.abs(places - np.arange(self.bands)[:, None])).astype(np.float32)
        ripples = random.normal(0, T.tilt / np.sqrt(np.arange(1, 7)), (len(clips.lengths), 6))
        return clips.powers[:, : self.bands] @ stretch * clips.each_frame(np.exp(ripples @ cosines(7, self.bands)[1:]))

    def _with_noise(self, clips: Clips, random: np.random.Generator) -> Floats:
        count, frames = len(clips.lengths), random.integers(_NOISE_FRAMES) + np.arange(len(clips.powers))
        colours = np.exp(random.normal(0, [1, 0.6, 0.4, 0.3], (count, 4)) @ cosines(5, self.bands)[1:])
        colours *= _WHITE[: self.bands] * (200 + _HZ[: self.bands]) ** -random.uniform(0, 2, (count, 1))
        noise = self._flutter.take(frames, axis=0, mode="wrap") * clips.each_frame(colours)
        babbling = np.repeat(random.random(count) < T.bab, clips.lengths)
        noise[babbling] = self._babble.take(frames[babbling], axis=0, mode="wrap")
        ratios = 10 ** (random.uniform(*T.snr, count) / 10)
        noise *= clips.each_frame(_mean_power(clips) / _mean_power(Clips(noise, clips.lengths)) / ratios)[:, None]
        return noise + clips.powers


def _mean_power(clips: Clips) -> NDArray[np.float64]:
    """Each clip's power before pre-emphasis."""
    powers = (clips.powers @ _TO_POWER[: clips.powers.shape[1]]).astype(np.float64)
    return np.add.reduceat(powers, clips.starts) / clips.lengths + 1e-30
