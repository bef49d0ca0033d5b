"""Checks on arrays and settings. Some phrases are the ones that scikit-learn's estimator checks look for."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech.errors import InputError


def as_matrix(
    values: ArrayLike, owner: object, *, finite: bool = True, fitted: bool = False, width: int | None = None
) -> NDArray[Any]:
    """A (rows, columns) array of float32 or float64, not copied if it is one already, so maybe strided.

    Pass `finite=False` if the kernel's result reveals NaN anyway, and call `require_finite` when it does.
    It must have `width` columns, if given; `fitted` takes that from `owner.n_features_in_`.
    """
    name = type(owner).__name__
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} does not take sparse input. Convert it with X.toarray().")
    try:
        matrix = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of X differ in shape. Give {name} one 2D array, as np.vstack makes.") from None
    if matrix.dtype.kind == "c":
        raise InputError(f"Complex data not supported by {name}. Pass magnitudes or real parts.")
    if matrix.dtype not in (np.float32, np.float64) or not matrix.flags.aligned:
        matrix = matrix.astype(np.float64)
    if matrix.ndim != 2:
        raise InputError(
            f"{name} expects a 2D array of (rows, columns), not shape {matrix.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    if matrix.size == 0:
        lacking = "feature(s)" if len(matrix) else "sample(s)"
        raise InputError(f"X has 0 {lacking} (shape={matrix.shape}) while a minimum of 1 is required by {name}.")
    if fitted:
        width = owner.n_features_in_  # type: ignore[attr-defined]
    if width not in (None, matrix.shape[1]):
        raise InputError(f"X has {matrix.shape[1]} features, but {name} is expecting {width} features as input.")
    if finite:
        require_finite(matrix)
    return matrix


def require_finite(values: NDArray[Any], name: str = "X") -> None:
    # The extremes reveal NaN and infinity without a temporary array.
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        row = np.argwhere(~np.isfinite(values))[0][0]
        raise InputError(f"{name} contains NaN or infinity, first in row {row}. Remove or replace those values.")


def require_count(name: str, value: Any, least: int = 1, most: float = np.inf) -> None:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} is {value!r}. Give a whole number {limits}.")


def require_number(name: str, value: Any, least: float = 0.0, most: float = np.inf, *, above: bool = False) -> None:
    """A finite number in [least, most], or in (least, most] with `above`."""
    number = float(value) if isinstance(value, numbers.Real) else np.nan
    if not (np.isfinite(number) and least <= number <= most) or (above and number == least):
        limits = f"{'above' if above else 'of at least'} {least:g}" + (f" and at most {most:g}" * (most < np.inf))
        raise InputError(f"{name} is {value!r}. Give a number {limits}.")


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if isinstance(value, np.ndarray | list | dict) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from: {', '.join(map(repr, choices))}.")


def require_shape(name: str, values: Any, shape: tuple[int | None, ...], kinds: str = "f") -> None:
    """A finite array of this shape (None is any length) whose dtype is one of NumPy's `kinds`."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in kinds:
        raise InputError(f"{name} is not an array of the right type.")
    if values.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, values.shape, strict=True)):
        raise InputError(f"{name} has shape {values.shape}, but {shape} is needed.")
    if values.dtype.kind == "f":
        require_finite(values, name)


def require_probabilities(name: str, values: Any, shape: tuple[int | None, ...]) -> None:
    """Rows that sum to 1."""
    require_shape(name, values, shape)
    if not values.size or values.min() < 0 or abs(values.sum(axis=-1) - 1).max() > 1e-4:
        raise InputError(f"{name} must not be negative, and must sum to 1{' in each row' * (len(shape) > 1)}.")


def random_generator(random_state: Any) -> np.random.Generator:
    """None is seed 0: fitting is deterministic unless the caller brings a generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(0 if random_state is None else random_state)
    except TypeError, ValueError:
        raise InputError(f"random_state is {random_state!r}. Give a whole number from 0, or a generator.") from None
