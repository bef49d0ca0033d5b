"""The frames that the phone HMMs hear: cepstra with the level, the noise floor and the channel taken out."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fastspeech.features.deltas import add_deltas
from fastspeech.features.mfcc import MFCC
from fastspeech.io.audio import Samples
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT

SAMPLE_RATE = 16000
HOP = round(FRAME_SHIFT * SAMPLE_RATE)
N_CEPSTRA = 13
N_DIMS = 3 * N_CEPSTRA

type Frames = NDArray[np.float32]

_FLOOR = 1e-6  # of the loudest frame, so that digital silence looks like a quiet room
_DEAD = 1e-10  # of the loudest frame: no microphone is so quiet
_OVERLAP = 2  # frames that share samples with a frame, on each side
_ROOM_FRAMES, _STEADY_RATIO = 8, 4
_RANGE_POWER = 0.7  # 1 would give every recording the same distance from its noise to its speech
_LEAST_RANGE = 6  # of cepstrum 0, about 5 dB
_PAUSE_FRAMES = 15
_QUIET_SHARE = 0.25  # of the way from a recording's noise to its speech

_CEPSTRA = MFCC(SAMPLE_RATE, win_length=2 * HOP, remove_dc=True, fmin=50, fmax=7600, deltas=0, n_jobs=1)
_BANK = _CEPSTRA.filter_bank()


def frames_of(blocks: Iterable[Samples]) -> Frames:
    """(frames, N_DIMS) for one utterance, given in pieces. Frame i is centred on hop i, and column 0 is loudness."""
    bands = _bands(blocks)
    totals = bands.sum(axis=1)
    loudest = max(float(totals.max()), 1e-30)
    if (dead := totals < _DEAD * loudest).any():
        _fill_with_room(bands, totals, dead)
    bands *= np.float32(bands.shape[1] / loudest)
    bands += np.float32(_FLOOR)
    cepstra = _CEPSTRA.from_bands(bands)
    quiet, loud = _extremes(cepstra[:, 0])
    centre = cepstra.mean(axis=0, dtype=np.float64).astype(np.float32)
    centre[0] = loud
    cepstra -= centre
    cepstra[:, 0] /= max(loud - quiet, _LEAST_RANGE) ** _RANGE_POWER
    return add_deltas(cepstra)


def sounding(frames: Frames) -> NDArray[np.bool_]:
    """A first guess at which frames are speech."""
    quiet, loud = _extremes(frames[:, 0])
    return frames[:, 0] > quiet + _QUIET_SHARE * (loud - quiet)


def inner_pauses(frames: Frames) -> NDArray[np.bool_]:
    """The frames of quiet stretches between sounds that are too long for the closure of a stop."""
    quiet = ~sounding(frames)
    runs = np.cumsum(np.diff(quiet, prepend=quiet[:1]))
    return quiet & (np.bincount(runs)[runs] >= _PAUSE_FRAMES) & (runs > 0) & (runs < runs[-1])


def is_steady(frames: Frames) -> bool:
    """Whether the level changes too little for speech."""
    quiet, loud = _extremes(frames[:, 0])
    return bool(loud - quiet < _LEAST_RANGE ** (1 - _RANGE_POWER))


def _extremes(levels: Frames) -> tuple[float, float]:
    ranked = np.sort(levels)
    return ranked[len(ranked) // 20], ranked[-1 - min(len(ranked) // 50, 20)]


def _fill_with_room(bands: Frames, totals: Frames, dead: NDArray[np.bool_]) -> None:
    """Digital silence takes the sound of a steady room beside it, which would otherwise pass for speech."""
    touched, near = (np.convolve(dead, np.ones(2 * n + 1))[n:-n] > 0 for n in (_OVERLAP, _OVERLAP + _ROOM_FRAMES))
    if len(beside := np.flatnonzero(near & ~touched)):
        ranked = beside[totals[beside].argsort(kind="stable")]
        quieter = ranked[: len(ranked) // 2 + 1]
        steady = totals[quieter[-1]] < _STEADY_RATIO * totals[quieter[len(quieter) // 4]]
        if steady and totals[quieter[-1]] < totals.mean():
            bands[touched] = np.maximum(bands[touched], bands[quieter].mean(axis=0))


def _bands(blocks: Iterable[Samples]) -> Frames:
    """Mel powers. The sound is mirrored at its ends, where a jump to zero would be heard as a burst."""
    stream, last = _BANK.stream(), np.empty(0, np.float32)
    bands: list[Frames] = []
    for block in blocks:
        if not bands:
            bands.append(stream.push(np.resize(block[: HOP // 2], HOP // 2)[::-1]))
        bands.append(stream.push(block))
        last = np.concatenate([last, block[-HOP:]])[-HOP:]
    return np.concatenate([*bands, stream.push(np.resize(last[::-1], HOP)), stream.finish()])
