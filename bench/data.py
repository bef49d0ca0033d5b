"""Recorded speech for the benchmarks, from the folder that FASTSPEECH_DATA names."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

RATE = 16000


class NoDataError(Exception):
    pass


def corpus(name: str) -> Path:
    if not os.environ.get("FASTSPEECH_DATA"):
        raise NoDataError("FASTSPEECH_DATA does not name the folder that holds corpora/")
    return Path(os.environ["FASTSPEECH_DATA"], "corpora", name)


@cache
def _sentences() -> NDArray[np.float32]:
    paths = sorted((corpus("russian-sentences") / "audio").glob("*.flac"))
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])


def speech(seconds: float, rate: int = RATE) -> NDArray[np.float32]:
    """Read sentences, from where the first one's speech starts; repeated beyond about 20 minutes."""
    samples = _sentences()[RATE // 2 :][: int(seconds * RATE) + RATE]
    return np.resize(samples if rate == RATE else soxr.resample(samples, RATE, rate), round(seconds * rate))


@cache
def _cepstra() -> NDArray[np.float32]:
    import fastspeech as fs

    return fs.MFCC.preset("paper-words")(_sentences())


def features(n_frames: int, n_dims: int) -> NDArray[np.float32]:
    """Standardised frames at 10 ms: ten cepstra and their deltas, then those of later frames for more dimensions."""
    cepstra = _cepstra()
    columns = [np.roll(cepstra, -5 * lag, axis=0) for lag in range(-(-n_dims // cepstra.shape[1]))]
    frames = np.resize(np.hstack(columns)[:, :n_dims], (n_frames, n_dims))
    return np.ascontiguousarray((frames - frames.mean(axis=0)) / frames.std(axis=0), np.float32)
