"""From audio to the mel powers that word models start from."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.io.audio import Audio, Samples, audio_blocks, is_path

type Floats = NDArray[np.float32]
type Counts = NDArray[np.int64]

SAMPLE_RATE = 16000
FRAME_SECONDS = 0.01
LOW_HZ, HIGH_HZ = 60.0, 7600.0
PREEMPHASIS = 0.97
BANDS = 32
NARROW_BANDS = 24  # those under 4 kHz
LONGEST_CLIP_SECONDS = 120

PADDING = 3  # quiet frames at each end, so that a tightly cut word has the edges of any other
_UNCUT = 110  # frames; a clip this short is not worth searching for its word
_MARGIN = 30  # frames kept on each side of the word
_LONGEST_GAP = 60  # frames of quiet inside a word
_OVERDRIVE = 6  # the gain that takes a clip whose peak is at full scale into clipping
_UNSET = np.full((PADDING, BANDS), np.inf, np.float32)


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
        filled = [_stretched(clip, shortest) for clip in clips]
        pieces = [piece for clip in filled for piece in (_UNSET, clip, _UNSET)]
        made = cls(np.concatenate(pieces), np.array([len(clip) + 2 * PADDING for clip in filled], np.int64))
        starts, steps = made.starts[:, None], np.arange(PADDING)
        edges = np.hstack([starts + steps, starts + made.lengths[:, None] - 1 - steps])
        made.powers[edges] = np.minimum.reduceat(made.powers, made.starts)[:, None]
        return made

    @property
    def starts(self) -> Counts:
        return self.lengths.cumsum() - self.lengths

    @property
    def spans(self) -> Counts:
        ends = self.lengths.cumsum()
        return np.array([ends - self.lengths, ends] * 2).T.copy()

    @property
    def places(self) -> Counts:
        """Each frame's number within its clip."""
        return np.arange(len(self.powers)) - self.starts.repeat(self.lengths)

    def bounds(self, marked: NDArray[np.bool_]) -> tuple[Counts, Counts]:
        """The places of each clip's first and last marked frames. With none, they are past its end, and 0."""
        places, starts = self.places, self.starts
        firsts = np.minimum.reduceat(np.where(marked, places, len(places)), starts)
        return firsts, np.maximum.reduceat(places * marked, starts)

    def each_frame(self, values: NDArray[np.generic]) -> Floats:
        """Repeat each clip's row of `values` for its frames."""
        return np.repeat(values.astype(np.float32), self.lengths, axis=0)


def _stretched(clip: Floats, shortest: int) -> Floats:
    if not len(clip):
        return np.zeros((shortest, BANDS), np.float32)
    return clip if len(clip) >= shortest else clip[np.arange(shortest) * len(clip) // shortest]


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


def training_powers(samples: Samples) -> Floats:
    """(2, frames, bands): the word's mel powers, and those of its samples clipped, which the first cannot predict."""
    centred = samples - samples.mean()
    limit = np.abs(centred).max() / _OVERDRIVE
    powers = FILTER_BANK(samples)
    frames = _word_frames(powers)
    return np.stack([powers[frames], FILTER_BANK(centred.clip(-limit, limit))[frames]])


def around_word(powers: Floats) -> Floats:
    """Drop digital silence at the ends and, from a long clip, all that is far from its main sound."""
    return powers[_word_frames(powers)]


def _word_frames(powers: Floats) -> slice:
    start, stop, band = 0, len(powers), powers[:, 8]
    if stop and min(band[0], band[-1]) <= 1e-8 * band.max():
        levels = powers.sum(axis=1)
        sounding = np.flatnonzero(levels > 1e-9 * levels.max())
        start, stop = (sounding[0], sounding[-1] + 1) if len(sounding) else (0, 0)
    if stop - start <= _UNCUT:
        return slice(start, stop)
    excess = loudness(powers[start:stop])
    excess -= 0.65 * np.sort(excess)[len(excess) // 5] + 0.35 * excess.max()
    if not len(loud := np.flatnonzero(excess > 0)):
        return slice(start, start + _UNCUT)
    edges = np.flatnonzero(np.diff(loud, prepend=-_LONGEST_GAP - 1, append=len(excess) + _LONGEST_GAP) > _LONGEST_GAP)
    main = np.add.reduceat(excess[loud], edges[:-1]).argmax()
    first, last = start + loud[edges[main]], start + loud[edges[main + 1] - 1]
    return slice(max(start, first - _MARGIN), min(stop, last + 1 + _MARGIN))


def loudness(powers: Floats) -> Floats:
    """Each frame's mean log power. Unlike the total power, it rises as soon as some bands clear the noise."""
    return np.log(powers + (1e-7 * powers.max() + 1e-30)).mean(axis=1, dtype=np.float32)


def is_narrow(clips: Clips) -> NDArray[np.bool_]:
    """Which clips stop at 4 kHz, as those recorded at 8 kHz do, whatever rate they have now."""
    peaks = np.maximum.reduceat(clips.powers, clips.starts)
    return peaks[:, NARROW_BANDS + 3 :].max(axis=1) < 1e-3 * peaks[:, NARROW_BANDS - 6 : NARROW_BANDS].max(axis=1)
