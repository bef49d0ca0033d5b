"""GaussianMixture against scikit-learn and pomegranate."""

from functools import partial

import numpy as np

import fastspeech as fs
from bench.data import features
from bench.race import Cell, Race


def _start(X, count, kind):
    """One start for every side, so that they do the same iterations and the answers can be compared."""
    rows = np.random.default_rng(0).choice(len(X), count, replace=False)
    precisions = np.ones((count, X.shape[1])) if kind == "diag" else np.tile(np.eye(X.shape[1]), (count, 1, 1))
    start = {"weights_init": np.full(count, 1 / count), "means_init": X[rows], "precisions_init": precisions}
    return {name: values.astype(np.float32) for name, values in start.items()}  # or scikit-learn works in float64


def _multiply_adds(kind, n_frames, n_dims, count):
    return n_frames * count * (2 * n_dims if kind == "diag" else n_dims * (n_dims + 3) // 2)


def _pomegranate_fit(X, kind, iterations, start):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    pairs = zip(start["means_init"], start["precisions_init"], strict=True)
    parts = [Normal(mean.copy(), unit.copy(), covariance_type=kind) for mean, unit in pairs]
    model = GeneralMixtureModel(parts, max_iter=iterations, check_data=False)
    model.tol = -np.inf
    return model.fit(X)


def fit(kind, n_frames, n_dims, count, iterations, threads, own_start=False, pomegranate=False):
    from sklearn.mixture import GaussianMixture

    X = features(n_frames, n_dims)
    settings = {"covariance_type": kind, "max_iter": iterations, "tol": 0, "reg_covar": 1e-3, "random_state": 0}
    start = {} if own_start else _start(X, count, kind)
    peers = {"scikit-learn": lambda: GaussianMixture(count, **settings, **start).fit(X)}
    if pomegranate:
        peers["pomegranate"] = partial(_pomegranate_fit, X, kind, iterations, start)

    def agree(ours, theirs, name):
        if name == "pomegranate":
            assert abs(ours.score(X) - float(theirs.log_probability(X).mean())) < 0.02
        else:
            assert ours.n_iter_ == theirs.n_iter_ == iterations
            assert abs(ours.lower_bound_ - theirs.lower_bound_) < (0.1 if own_start else 0.002)

    flops = 2 * iterations * _multiply_adds(kind, n_frames, n_dims, count)  # of scoring alone
    return Race(
        lambda: fs.GaussianMixture(count, **settings, **start, n_jobs=threads).fit(X), peers, agree, flops=flops
    )


def apply(method, kind, n_frames, n_dims, count, threads):
    from sklearn.mixture import GaussianMixture

    X = features(max(n_frames, 5000), n_dims)
    ours = fs.GaussianMixture(count, covariance_type=kind, max_iter=2, reg_covar=1e-2, n_jobs=threads).fit(X)
    theirs = GaussianMixture(count, covariance_type=kind)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(theirs, name, getattr(ours, name).astype(np.float32))
    X = X[:n_frames]
    return Race(
        partial(getattr(ours, method), X),
        {"scikit-learn": partial(getattr(theirs, method), X)},
        lambda ours, theirs, _: np.testing.assert_allclose(ours, theirs, atol=5e-3, rtol=1e-4),
        flops=2 * _multiply_adds(kind, n_frames, n_dims, count),
    )


def _fit_cell(kind, n_frames, n_dims, count, iterations, threads=2, suite="grid", target=2.0, **more):
    name = f"GMM fit, {kind}, {n_frames:,} x {n_dims}, {count:,} components, {iterations} iterations"
    name += ", own start" * more.get("own_start", False)
    return Cell(name, partial(fit, kind, n_frames, n_dims, count, iterations, **more), suite, target, threads)


def _apply_cell(method, kind, n_frames, n_dims, count, threads=2):
    name = f"GMM {method}, {kind}, {n_frames:,} x {n_dims}, {count:,} components"
    return Cell(name, partial(apply, method, kind, n_frames, n_dims, count), threads=threads)


CELLS = [
    _fit_cell("diag", 60_000, 20, 32, 20, suite="headline", target=15, pomegranate=True),
    _fit_cell("diag", 60_000, 20, 32, 20, suite="headline", target=15, own_start=True),
    _fit_cell("full", 60_000, 20, 16, 20, suite="headline", target=20),
    _fit_cell("diag", 500, 2, 2, 20),
    _fit_cell("full", 500, 2, 2, 20, own_start=True),
    _fit_cell("diag", 100_000, 2, 2, 10),
    _fit_cell("diag", 20_000, 2, 256, 5),
    _fit_cell("diag", 50_000, 120, 2, 5),
    _fit_cell("diag", 30_000, 39, 64, 10, threads=1),
    _fit_cell("diag", 20_000, 39, 1024, 3),
    _fit_cell("diag", 20_000, 120, 1024, 3),
    _fit_cell("diag", 20_000, 120, 256, 3, threads=1),
    _fit_cell("full", 50_000, 2, 8, 10),
    _fit_cell("full", 20_000, 39, 32, 3, threads=1),
    _fit_cell("full", 20_000, 120, 2, 5),
    _fit_cell("full", 10_000, 120, 16, 3),
    _fit_cell("full", 10_000, 6, 512, 2),
    _apply_cell("score_samples", "diag", 1, 39, 64),
    _apply_cell("score_samples", "diag", 60_000, 39, 64, threads=1),
    _apply_cell("score_samples", "diag", 10_000, 120, 1024),
    _apply_cell("score_samples", "full", 20_000, 39, 16, threads=1),
    _apply_cell("predict_proba", "diag", 60_000, 13, 128),
]
