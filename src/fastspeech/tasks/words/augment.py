"""Copies of training clips as other voices, microphones and rooms would give them, made from their mel powers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fastspeech._native.threads import spans
from fastspeech.tasks.words.spectra import (
    BANDS,
    HIGH_HZ,
    LOW_HZ,
    PADDING,
    PREEMPHASIS,
    SAMPLE_RATE,
    Clips,
    Counts,
    Floats,
)

_TALKERS = 5
_NOISE_FRAMES = 2048
_BABBLE_SHARE = 0.33
_NOISE_DB = 5, 25  # under the clip
_CUT_DB = 12, 32  # under the loudest frame
_REVERBERATION_FRAMES = 20, 70  # to fade by 60 dB
_MICROPHONE_SPREADS = 0.7 / np.sqrt(np.arange(1, 7))  # of each ripple in log power

_LOG_HZ = np.linspace(np.log(700 + LOW_HZ), np.log(700 + HIGH_HZ), BANDS + 2)[1:-1]
_HZ = np.exp(_LOG_HZ) - 700
# The mel powers of white noise: pre-emphasis, times the width of each band.
_WHITE = np.abs(1 - PREEMPHASIS * np.exp(-2j * np.pi * _HZ / SAMPLE_RATE)) ** 2 * (700 + _HZ)
_TO_POWER = ((700 + _HZ) / _WHITE).astype(np.float32)


class Copies(NamedTuple):
    """Which copies to make of each clip. All have another voice and microphone; after `warps`, these are counts."""

    warps: tuple[float, ...] = ()
    noisy: int = 0
    overdriven: int = 0
    reverberant: int = 0
    cut: int = 0


class Word(NamedTuple):
    """One word's clips. `path` is each frame's state, and `size` itself for silence."""

    number: int
    clips: Clips
    overdriven: Floats  # the same frames, of samples that were clipped
    size: int
    path: Counts


def cosines(count: int, bands: int) -> NDArray[np.float64]:
    """(count, bands): ever faster ripples across the bands."""
    return np.cos(np.pi * np.arange(count)[:, None] * (np.arange(bands) + 0.5) / bands)


class Augmenter:
    """Makes copies of the first `bands` mel powers of clips.

    Babble is made of the `speech` clips, played backwards so that it holds no words.
    """

    def __init__(self, speech: Clips, bands: int) -> None:
        random, self.bands = np.random.default_rng(0), bands
        levelled = speech.powers / speech.each_frame(_mean_power(speech))[:, None]
        frames = random.integers(len(levelled), size=(_TALKERS, 1)) - np.arange(_NOISE_FRAMES)
        self._babble = levelled[frames % len(levelled), :bands].sum(axis=0)
        # A wider band averages more bins, so it flutters less.
        flutter = random.standard_normal((_NOISE_FRAMES, bands)) * np.linspace(0.8, 0.3, BANDS)[:bands]
        self._flutter = np.exp(flutter).astype(np.float32)
        self._ripples = cosines(7, bands)[1:]

    def copies(self, word: Word, wanted: Copies) -> Iterator[tuple[Clips, Counts]]:
        """The word's clips and then each round of copies, with the state of each frame."""
        random = np.random.default_rng([word.number, wanted.noisy])
        clips, path = word.clips, word.path

        def revoiced(clips: Clips) -> Clips:
            return self._revoiced(clips, random.uniform(0.9, 1.1), random)

        yield clips, path
        for warp in wanted.warps:
            yield self._revoiced(clips, warp, random), path
        for _ in range(wanted.noisy):
            yield self._in_noise(revoiced(clips), random), path
        for _ in range(wanted.overdriven):
            yield revoiced(Clips(word.overdriven, clips.lengths)), path
        for _ in range(wanted.reverberant):
            yield _reverberant(revoiced(clips), random), path
        for number in range(wanted.cut):
            cut, states = _cut(word, random)
            yield revoiced(cut) if number else cut, states

    def _revoiced(self, clips: Clips, warp: float, random: Generator) -> Clips:
        """Another vocal tract length, and another microphone for each clip."""
        bands = np.arange(self.bands)
        places = np.interp(np.log(700 + warp * _HZ[: self.bands]), _LOG_HZ[: self.bands], bands)
        weights = np.maximum(0, 1 - np.abs(places - bands[:, None]), dtype=np.float32)
        powers = _product(clips.powers[:, : self.bands], weights)
        ripples = _MICROPHONE_SPREADS * random.standard_normal((len(clips.lengths), len(self._ripples)))
        powers *= clips.each_frame(np.exp(ripples @ self._ripples))
        return Clips(powers, clips.lengths)

    def _in_noise(self, clips: Clips, random: Generator) -> Clips:
        count, frames = len(clips.lengths), random.integers(_NOISE_FRAMES) + np.arange(len(clips.powers))
        colours = np.exp(random.normal(0, [1, 0.6, 0.4, 0.3], (count, 4)) @ self._ripples[:4])
        colours *= _WHITE[: self.bands] * (200 + _HZ[: self.bands]) ** -random.uniform(0, 2, (count, 1))
        noise = self._flutter.take(frames, axis=0, mode="wrap") * clips.each_frame(colours)
        babbling = np.repeat(random.random(count) < _BABBLE_SHARE, clips.lengths)
        noise[babbling] = self._babble.take(frames[babbling], axis=0, mode="wrap")
        ratios = 10 ** (random.uniform(*_NOISE_DB, count) / 10)
        noise *= clips.each_frame(_mean_power(clips) / _mean_power(Clips(noise, clips.lengths)) / ratios)[:, None]
        return Clips(noise + clips.powers, clips.lengths)


def _reverberant(clips: Clips, random: Generator) -> Clips:
    """Each frame gains a fading sum of those before it, whose reach doubles in each round."""
    count, places = len(clips.lengths), clips.places[:, None]
    fading = clips.each_frame(10 ** (-6 / random.uniform(*_REVERBERATION_FRAMES, (count, 1))))
    echo = np.roll(clips.powers, 1, axis=0) * ((1 - fading) * (places > 0))
    for reach in (1, 2, 4, 8, 16):
        echo[reach:] += echo[:-reach] * (fading**reach * (places >= reach))[reach:]
    echo *= clips.each_frame(10 ** random.uniform(-0.8, 0.2, (count, 1)))
    return Clips(clips.powers + echo, clips.lengths)


def _cut(word: Word, random: Generator) -> tuple[Clips, Counts]:
    """The word's clips cut tightly, at times into their faint edges, as editors and fast speech cut them."""
    clips, levels = word.clips, _product(word.clips.powers, _TO_POWER)
    least = np.maximum.reduceat(levels, clips.starts) * 10 ** (-random.uniform(*_CUT_DB, len(clips.lengths)) / 10)
    firsts, lasts = clips.bounds(levels >= clips.each_frame(least))
    kept = list(map(slice, clips.starts + firsts, clips.starts + lasts + 1, strict=True))
    pause = np.full(PADDING, word.size)
    states = np.concatenate([piece for frames in kept for piece in (pause, word.path[frames], pause)])
    return Clips.padded([clips.powers[frames] for frames in kept]), states


def _product(powers: Floats, weights: Floats) -> Floats:
    """powers @ weights, in pieces too small for BLAS to wake its threads, which would spin beside ours."""
    out = np.empty((len(powers), *weights.shape[1:]), np.float32)
    for rows in spans(len(powers), 240):
        np.matmul(powers[rows], weights, out=out[rows])
    return out


def _mean_power(clips: Clips) -> NDArray[np.float64]:
    """Each clip's power before pre-emphasis."""
    powers = _product(clips.powers, _TO_POWER[: clips.powers.shape[1]]).astype(np.float64)
    return np.add.reduceat(powers, clips.starts) / clips.lengths + 1e-30
