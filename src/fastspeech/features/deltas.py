"""Deltas of frames that were made elsewhere. An extractor's own come from the same kernel."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from fastspeech._native.frontend import Plan
from fastspeech.errors import InputError
from fastspeech.features.running import Frames, compute
from fastspeech.features.settings import delta_settings


def add_deltas(frames: ArrayLike, order: int = 2, window: int = 2) -> Frames:
    """One clip's (frames, values) with `order` rounds of slopes appended: (frames, (1 + order) * values).

    A slope is the least-squares one through `window` frames on either side; the first and last frames repeat.
    """
    values = np.asarray(frames)
    if values.ndim != 2 or not values.shape[1] or values.dtype.kind not in "fiu":
        raise InputError(f"The frames are {values.dtype} of shape {values.shape}. Give real (frames, values).")
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float32)
    return compute(_plan(values.shape[1], order, window), None, values, len(values))


@lru_cache(maxsize=16)
def _plan(width: int, order: int, window: int) -> Plan:
    return Plan(bands=width, **delta_settings(order, window))
