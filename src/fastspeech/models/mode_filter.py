"""Smooths a sequence of labels by majority."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.mode_filter import filter_integers
from fastspeech.errors import InputError
from fastspeech.models.checks import require_count


def mode_filter(labels: ArrayLike, window: int) -> NDArray[Any]:
    """Give each frame the most frequent label among the `window` frames centred on it.

    The first and last labels repeat past the ends. A tie goes to the frame's own label if that is in the tie, else to
    the label that sorts first, or that occurs first if the labels cannot be sorted.
    """
    require_count("window", window, most=1_000_000_001)
    if window % 2 == 0:
        raise InputError(f"window is {window}, which has no centre frame. Give an odd number, such as {window + 1}.")
    values = np.asarray(labels)
    if values.dtype.kind in "US" and isinstance(labels, list | tuple) and len(set(map(type, labels))) > 1:
        values = np.asarray(labels, dtype=object)  # NumPy would turn the numbers among them into text
    if values.ndim != 1:
        raise InputError(f"labels has shape {values.shape}. Give one label for each frame.")
    if not len(values):
        return values.copy()
    if (filtered := filter_integers(values, window // 2)) is not None:
        return filtered
    run_starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    kinds, run_codes = _number(values[run_starts])
    codes = np.repeat(run_codes.astype(np.int32), np.diff(run_starts, append=len(values)))
    return kinds.take(mode_filter(codes, window))


def _number(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    try:
        return np.unique(values, return_inverse=True)
    except TypeError:
        first_places: dict[Any, int] = {}
        return values, np.array([first_places.setdefault(value, at) for at, value in enumerate(values)])
