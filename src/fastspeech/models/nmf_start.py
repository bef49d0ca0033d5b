"""Starting points for NMF. Both give (activations, components) for X * scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.nmf import Directions
from fastspeech._native.threads import map_chunks, spans, sum_chunks

type Factors = tuple[NDArray[Any], NDArray[Any]]

_SMALLEST = 1e-6  # scikit-learn's threshold for a zero, here on data whose peak is 1
_EXTRA_DIRECTIONS = 10
_POWER_STEPS = 3
_CHUNK_PRODUCTS = 2**23


def random_start(X: NDArray[Any], scale: float, rank: int, generator: np.random.Generator) -> Factors:
    """Uniform values, whose product has the data's mean."""
    components = generator.random((rank, X.shape[1]), np.float32) + np.float32(_SMALLEST)
    activations = generator.random((rank, len(X)), np.float32)
    size = np.sqrt(4 * _mean(X) * scale / rank, dtype=np.float32)
    activations *= size
    return activations.T, size * components


def svd_start(
    X: NDArray[Any], scale: float, rank: int, generator: np.random.Generator, init: str, n_jobs: int | None
) -> Factors:
    """Boutsidis and Gallopoulos's NNDSVD: the heavier sign of each singular pair.

    The passes over X are our own, because BLAS's threads go on spinning after a call and would slow the fit.
    """
    chunks = spans(len(X), 512 * max(1, _CHUNK_PRODUCTS // (512 * X.shape[1] * (rank + _EXTRA_DIRECTIONS))))
    right = _leading_directions(X, scale, rank, generator, chunks, n_jobs)
    directions, left = Directions(right), np.empty((rank, len(X)), np.float32)  # times the singular values
    left_squares = sum_chunks(lambda rows: directions.project(X[rows], scale, left[:, rows]), chunks, n_jobs)
    right_squares = np.square([np.maximum(right, 0), np.minimum(right, 0)], dtype=np.float64).sum(axis=2)
    heavier = np.argmax(left_squares * right_squares, axis=0), np.arange(rank)
    signs, balance = 1 - 2 * heavier[0], ((right_squares[heavier] + 1e-30) / (left_squares[heavier] + 1e-30)) ** 0.25
    # Zeros become the mean of X, as in scikit-learn, unless its units would make that overflow.
    filling = np.float32(0 if init == "nndsvd" else min(_mean(X) * scale**0.5, 1e4))

    def rectify(factor: NDArray[Any], by: NDArray[Any]) -> None:
        factor *= by.astype(np.float32)[:, None]
        zeros = (factor < _SMALLEST) * filling
        if init == "nndsvdar":
            zeros *= np.abs(generator.standard_normal(factor.shape, np.float32)) / 100
        np.maximum(factor, zeros, out=factor)

    rectify(right, signs / balance)
    map_chunks(lambda rows: rectify(left[:, rows], signs * balance), chunks, 1 if init == "nndsvdar" else n_jobs)
    return left.T, right


def _mean(X: NDArray[Any]) -> float:
    with np.errstate(over="ignore"):
        mean = float(X.mean())
    return mean if mean < np.inf else float(X.mean(dtype=np.float64))


def _leading_directions(
    X: NDArray[Any], scale: float, rank: int, generator: np.random.Generator, chunks: list[slice], n_jobs: int | None
) -> NDArray[np.float32]:
    """The first right singular vectors, as rows: exact for narrow data, else by subspace iteration."""

    def correlate(space: NDArray[Any]) -> NDArray[Any]:
        directions = Directions(np.ascontiguousarray(space.T, np.float32))
        return sum_chunks(lambda rows: directions.correlate(X[rows], scale), chunks, n_jobs)

    if X.shape[1] <= 3 * (rank + _EXTRA_DIRECTIONS):
        vectors = np.linalg.eigh(correlate(np.eye(X.shape[1])))[1]
    else:
        space = generator.standard_normal((X.shape[1], rank + _EXTRA_DIRECTIONS))
        for _ in range(_POWER_STEPS):
            space = np.linalg.qr(correlate(space))[0]
        vectors = space @ np.linalg.eigh(space.T @ correlate(space))[1]
    return np.ascontiguousarray(vectors[:, : -rank - 1 : -1].T, np.float32)
