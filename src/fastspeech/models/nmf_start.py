"""Starting points for NMF. Both give (activations, components) for X * scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Factors = tuple[NDArray[Any], NDArray[Any]]

_SMALLEST = 1e-6  # scikit-learn's threshold for a zero, here on data whose peak is 1
_EXTRA_DIRECTIONS = 10
_POWER_STEPS = 4


def random_start(X: NDArray[Any], scale: float, rank: int, generator: np.random.Generator) -> Factors:
    size = np.sqrt(X.mean(dtype=np.float64) * scale / rank, dtype=np.float32)
    components = generator.standard_normal((rank, X.shape[1]), np.float32)
    activations = generator.standard_normal((len(X), rank), np.float32)
    return size * np.abs(activations), size * np.abs(components)


def svd_start(X: NDArray[Any], scale: float, rank: int, generator: np.random.Generator, init: str) -> Factors:
    """Boutsidis and Gallopoulos's NNDSVD: the heavier sign of each singular pair."""
    scaled = np.multiply(X, scale, out=np.empty(X.shape, np.float32), casting="same_kind")
    right = _leading_directions(scaled, rank, generator)
    left = right @ scaled.T  # each row is a left singular vector times its singular value
    weights = [_norms(np.maximum(sign * left, 0)) * _norms(np.maximum(sign * right, 0)) for sign in (1, -1)]
    signs = np.where(weights[0] > weights[1], np.float32(1), np.float32(-1))
    left, right = np.maximum(left * signs, 0), np.maximum(right * signs, 0)
    balance = np.sqrt((_norms(right) + 1e-20) / (_norms(left) + 1e-20))
    left *= balance
    right /= balance

    # Zeros become the mean of X, as in scikit-learn, unless its units would make that overflow.
    filling = min(float(scaled.mean()) / scale**0.5, 1e4)
    for factor in (left, right):
        zeros = factor < _SMALLEST
        if init == "nndsvdar":
            factor[zeros] = filling / 100 * np.abs(generator.standard_normal(np.count_nonzero(zeros)))
        else:
            np.copyto(factor, filling if init == "nndsvda" else 0, where=zeros)
    return left.T, right


def _norms(rows: NDArray[Any]) -> NDArray[Any]:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _leading_directions(X: NDArray[Any], rank: int, generator: np.random.Generator) -> NDArray[Any]:
    """The first right singular vectors, as rows."""
    space = np.eye(X.shape[1], dtype=np.float32)
    projected = X
    if X.shape[1] > 4 * (rank + _EXTRA_DIRECTIONS):
        space = generator.standard_normal((X.shape[1], rank + _EXTRA_DIRECTIONS), np.float32)
        for _ in range(_POWER_STEPS):
            space = np.linalg.qr(X.T @ (X @ space))[0]
        projected = X @ space
    vectors = np.linalg.eigh((projected.T @ projected).astype(np.float64))[1]
    return (space @ vectors[:, : -rank - 1 : -1].astype(np.float32)).T
