"""Data for the SVM's tests, and its definitions in plain double precision."""

import numpy as np
from scipy.spatial.distance import cdist


def blobs(rows, dimensions=5, classes=2, apart=2.0, seed=0):
    """The classes lie in the same places for every seed."""
    centres = np.random.default_rng(1000).normal(size=(classes, dimensions)) * apart / dimensions**0.5
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return centres[y] + rng.normal(size=(rows, dimensions)), y


def kernel(X, Z, gamma):
    return np.float64(X) @ Z.T if gamma is None else np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


def decisions(model, X, gamma):
    """Of two-class or one-against-the-rest machines."""
    return kernel(X, model.support_vectors_, gamma) @ model.dual_coef_.T + model.intercept_


def objective_and_gap(model, X, y, costs, gamma):
    """The dual objective of a two-class model, and the largest violation of its optimality conditions."""
    signs, beta = np.where(y == model.classes_[1], 1.0, -1.0), np.zeros(len(X))
    beta[model.support_] = model.dual_coef_[0]
    highest = np.where(signs > 0, costs, 0)
    assert (highest - costs <= beta).all() and (beta <= highest).all()
    assert abs(beta.sum()) <= 1e-9 * abs(beta).sum()
    centred = X - np.float64(X).mean(axis=0)
    sums = kernel(centred, centred[model.support_], gamma) @ model.dual_coef_[0]
    residuals = signs - sums
    return signs @ beta - beta @ sums / 2, residuals[beta < highest].max() - residuals[beta > highest - costs].min()
