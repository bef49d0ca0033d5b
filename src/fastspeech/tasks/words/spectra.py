"""From audio to the mel powers that word models start from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.io.audio import Audio, Samples, audio_blocks, is_path

Floats = NDArray[np.float32]
Counts = NDArray[np.int64]

SAMPLE_RATE = 16000
FRAME_SECONDS = 0.01
LOW_HZ, HIGH_HZ = 60.0, 7600.0
PREEMPHASIS = 0.97
BANDS = 32
NARROW_BANDS = 24  # those under 4 kHz
LONGEST_CLIP_SECONDS = 120

_PADDING = 3  # quiet frames at each end, so that a tightly cut word has the edges of any other
_UNCUT = 110  # frames; a clip this short is not worth searching for its word
_MARGIN = 30  # frames kept on each side of the word
_LONGEST_GAP = 60  # frames of quiet inside a word


# A Hann window leaks little, which lets `is_narrow` see an empty band. Clips are spread over threads by the caller.
FILTER_BANK = MelFilterBank(
    SAMPLE_RATE,
    n_mels=BANDS,
    fmin=LOW_HZ,
    fmax=HIGH_HZ,
    window="hann",
    preemphasis=PREEMPHASIS,
    remove_dc=True,
    n_jobs=1,
)


class Clips(NamedTuple):
    """The mel powers of several clips, end to end."""

    powers: Floats
    lengths: Counts

    @classmethod
    def padded(cls, clips: Sequence[Floats], shortest: int = 1) -> Clips:
        """Clips with fewer than `shortest` frames are stretched to that many."""
        pieces, lengths = [], []
        for clip in clips:
            if not len(clip):
                clip = np.zeros((1, BANDS), np.float32)
            if len(clip) < shortest:
                clip = clip[np.arange(shortest) * len(clip) // shortest]
            pieces += [*[quiet := clip.min(axis=0, keepdims=True)] * _PADDING, clip, *[quiet] * _PADDING]
            lengths.append(len(clip) + 2 * _PADDING)
        return cls(np.concatenate(pieces), np.array(lengths, np.int64))

    @property
    def starts(self) -> Counts:
        return self.lengths.cumsum() - self.lengths

    @property
    def spans(self) -> Counts:
        ends = self.lengths.cumsum()
        return np.array([ends - self.lengths, ends] * 2).T.copy()

    def each_frame(self, values: NDArray[np.generic]) -> Floats:
        """Repeat each clip's row of `values` for its frames."""
        return np.repeat(values.astype(np.float32), self.lengths, axis=0)


def name_of(audio: Audio, otherwise: str) -> str:
    return os.fspath(audio) if is_path(audio) else otherwise  # type: ignore[arg-type]


def with_rate(audio: Audio, sample_rate: int) -> Audio:
    """A bare array becomes a pair."""
    is_pair = isinstance(audio, tuple | list) and len(audio) == 2 and any(np.ndim(part) for part in audio)
    return audio if sample_rate == SAMPLE_RATE or is_pair or is_path(audio) else (audio, sample_rate)  # type: ignore[return-value]


def read_clip(audio: Audio, sample_rate: int, name: str = "The audio") -> Samples:
    """The samples of one word, at SAMPLE_RATE. A bare array is at `sample_rate`."""
    blocks, count = [], 0
    for block in audio_blocks(with_rate(audio, sample_rate), SAMPLE_RATE):
        blocks.append(block)
        if (count := count + len(block)) > LONGEST_CLIP_SECONDS * SAMPLE_RATE:
            raise InputError(
                f"{name_of(audio, name)}: it is over {LONGEST_CLIP_SECONDS} s long, too long for one word. Cut it into "
                "words to train on it; to find the words in it, use --continuous, or `transcribe` in Python."
            )
    if not count:
        raise InputError(f"{name_of(audio, name)}: it has no samples. Record it again, or leave it out.")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def around_word(powers: Floats) -> Floats:
    """Drop digital silence at the ends and, from a long clip, all that is far from its main sound."""
    if len(powers) and min(powers[0, 8], powers[-1, 8]) <= 1e-9 * powers.max():
        levels = powers.sum(axis=1)
        sounding = np.flatnonzero(levels > 1e-9 * levels.max())
        powers = powers[sounding[0] : sounding[-1] + 1] if len(sounding) else powers[:0]
    if len(powers) <= _UNCUT:
        return powers
    excess = loudness(powers)
    excess -= 0.65 * np.sort(excess)[len(excess) // 5] + 0.35 * excess.max()
    if not len(loud := np.flatnonzero(excess > 0)):
        return powers[:_UNCUT]
    edges = np.flatnonzero(np.diff(loud, prepend=-_LONGEST_GAP - 1, append=len(powers) + _LONGEST_GAP) > _LONGEST_GAP)
    main = np.add.reduceat(excess[loud], edges[:-1]).argmax()
    return powers[max(0, loud[edges[main]] - _MARGIN) : loud[edges[main + 1] - 1] + 1 + _MARGIN]


def loudness(powers: Floats) -> Floats:
    """Each frame's mean log power. Unlike the total power, it rises as soon as some bands clear the noise."""
    return np.log(powers + (1e-7 * powers.max() + 1e-30)).mean(axis=1)


def is_narrow(clips: Clips) -> NDArray[np.bool_]:
    """Which clips stop at 4 kHz, as those recorded at 8 kHz do, whatever rate they have now."""
    peaks = np.maximum.reduceat(clips.powers, clips.starts)
    return peaks[:, NARROW_BANDS + 3 :].max(axis=1) < 1e-3 * peaks[:, NARROW_BANDS - 6 : NARROW_BANDS].max(axis=1)
