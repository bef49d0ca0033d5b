"""Finds the slope that turns an SVC's decision values into probabilities, from rows that it was not trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech.models.svm_machines import Floats, Solver

FOLDS = 5
ENOUGH_HELD_OUT = 1000
SLOPES = np.geomspace(0.02, 50, 36)


def fit_slope(
    solver: Solver, X: NDArray[Any], codes: NDArray[np.intp], costs: Floats, rng: np.random.Generator
) -> float:
    """One slope for all machines and no offset, so that the probabilities rank the classes as the machines do."""
    used = rng.permutation(np.flatnonzero(costs))
    used = used[np.argsort(codes[used], kind="stable")]
    # Each class's first row always trains, so every fold knows every class.
    eligible = used[1:][codes[used[1:]] == codes[used[:-1]]]
    rough = replace(solver, tolerance=max(solver.tolerance, 0.05))
    losses, held_out = np.zeros(len(SLOPES)), 0
    for fold in range(min(FOLDS, len(eligible))):
        held, fold_costs = eligible[fold::FOLDS], costs.copy()
        fold_costs[held] = 0
        predictor = rough.train(X, codes, fold_costs)[0].pack(solver.kernel)
        held = rng.permutation(held)[: 2 * ENOUGH_HELD_OUT]
        result = predictor.predict(X[held], solver.n_jobs, slopes=SLOPES)
        assert result is not None
        log_probabilities = result[1]
        # As in Platt's method, the targets stop short of 0 and 1, so that clean data does not make the slope endless.
        doubt = 2 / (min(len(eligible), 2 * ENOUGH_HELD_OUT) + 4)
        right = log_probabilities[np.arange(len(held)), :, codes[held]]
        losses -= (costs[held, None] * ((1 - doubt) * right + doubt * log_probabilities.mean(axis=2))).sum(axis=0)
        if (held_out := held_out + len(held)) >= ENOUGH_HELD_OUT:
            break
    if not held_out:
        return 1.0
    best = int(np.clip(losses.argmin(), 1, len(SLOPES) - 2))
    before, at, after = losses[best - 1 : best + 2]
    vertex = np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-300), -1, 1)
    return float(SLOPES[best] * (SLOPES[1] / SLOPES[0]) ** vertex)
