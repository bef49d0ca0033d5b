"""k-means, as a start for EM. It runs on the Gaussian scorer, and on a sample of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.gaussian import seed_centres
from fastspeech.models.checks import require_finite
from fastspeech.models.mixtures import DiagonalMixtures

_LLOYD_STEPS = 10


def some_rows(X: NDArray[Any], count: int, generator: np.random.Generator) -> NDArray[Any]:
    """At most `count` rows: one at random from each equal stretch."""
    if len(X) <= count:
        return X
    rows = ((np.arange(count) + generator.random(count)) * (len(X) / count)).astype(np.intp)
    return X[np.minimum(rows, len(X) - 1)]


def mean_and_variance(X: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of each column, without a copy of X."""
    require_finite(X[:1])
    bank = DiagonalMixtures.flat(1, X[0], 1.0)
    means, variances = bank.moments(bank.accumulate(X))
    return means[0], variances[0]


def nearest(centres: NDArray[np.float64]) -> DiagonalMixtures:
    """A mixture so narrow that each frame belongs to its nearest centre alone."""
    variance = max(1e-8 * np.square(centres - centres[0]).mean(), 1e-50) if len(centres) > 1 else 1.0
    count = len(centres)
    return DiagonalMixtures(np.full(count, 1 / count), centres, np.full(centres.shape, variance), [count])


def seed(X: NDArray[Any], n_centres: int, generator: np.random.Generator) -> NDArray[np.float64]:
    """Greedy k-means++."""
    sample = some_rows(X, 2000 + 8 * n_centres, generator)
    if not np.isfinite(sample).all():
        require_finite(X)
    centred = sample - sample[0]
    return sample[seed_centres(centred / (abs(centred).max() or 1), n_centres, generator)].astype(float)


def cluster(
    X: NDArray[Any], n_centres: int, generator: np.random.Generator, n_jobs: int | None = None
) -> NDArray[np.float64]:
    """Centres from k-means++ and a few of Lloyd's steps."""
    centres, sample = seed(X, n_centres, generator), some_rows(X, 2000 + 40 * n_centres, generator)
    for _ in range(_LLOYD_STEPS):
        bank = nearest(centres)
        centres, _ = bank.moments(bank.accumulate(sample, n_jobs=n_jobs))
        if np.square(centres - bank.means).mean() <= 1e4 * bank.variances[0, 0]:
            break
    return centres
