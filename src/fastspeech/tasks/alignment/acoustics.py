"""The frames that the phone HMMs hear: cepstra with the level, the noise floor and the channel taken out."""

from __future__ import annotations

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

Frames = NDArray[np.float32]

_FLOOR = 1e-6  # of the loudest frame, so that digital silence looks like a quiet room
_RANGE_POWER = 0.7  # 1 would give every recording the same distance from its noise to its speech

_CEPSTRA = MFCC(SAMPLE_RATE, win_length=2 * HOP, remove_dc=True, fmin=50, fmax=7600, deltas=0, n_jobs=1)
_BANK = _CEPSTRA.filter_bank()


def frames_of(blocks: Iterable[Samples]) -> Frames:
    """(frames, N_DIMS) for one utterance, given in pieces. Frame i is centred on hop i, and column 0 is loudness."""
    bands = _bands(blocks)
    bands *= np.float32(bands.shape[1] / max(float(bands.sum(axis=1).max()), 1e-30))
    bands += np.float32(_FLOOR)
    cepstra = _CEPSTRA.from_bands(bands)
    levels = np.sort(cepstra[:, 0])
    quiet, loud = levels[len(levels) // 20], levels[-1 - len(levels) // 50]
    centre = cepstra.mean(axis=0, dtype=np.float64).astype(np.float32)
    centre[0] = loud
    cepstra -= centre
    cepstra[:, 0] /= max(loud - quiet, 5) ** _RANGE_POWER
    return add_deltas(cepstra)


def _bands(blocks: Iterable[Samples]) -> Frames:
    """Mel powers. The sound is mirrored at its ends, where a jump to zero would be heard as a burst."""
    stream, bands, last = _BANK.stream(), [], np.empty(0, np.float32)
    for block in blocks:
        if not bands:
            bands.append(stream.push(np.resize(block[: HOP // 2], HOP // 2)[::-1]))
        bands.append(stream.push(block))
        last = np.concatenate([last, block[-HOP:]])[-HOP:]
    return np.concatenate([*bands, stream.push(np.resize(last[::-1], HOP)), stream.finish()])
