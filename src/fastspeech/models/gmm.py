"""A Gaussian mixture with scikit-learn's interface."""

import logging
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech import progress
from fastspeech._native.threads import thread_count
from fastspeech.errors import InputError
from fastspeech.models import checks, kmeans
from fastspeech.models.estimator import Estimator
from fastspeech.models.mixtures import DiagonalMixtures, FullMixtures, Mixtures, MixtureStats

_log = logging.getLogger(__name__)

_BANKS: dict[str, type[Mixtures]] = {
    "full": FullMixtures,
    "tied": FullMixtures,
    "diag": DiagonalMixtures,
    "spherical": DiagonalMixtures,
}


class _Run(NamedTuple):
    bank: Mixtures
    lower_bounds: list[float]
    converged: bool


class GaussianMixture(Estimator):
    """A Gaussian mixture fitted by EM. Parameters, methods and attributes are scikit-learn's.

    `random_state=None` is a fixed seed, and `n_jobs` sets the threads, which never change the result.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._check_settings()
        resume = self.warm_start and self.__sklearn_is_fitted__()
        X = checks.as_matrix(X, self, finite=False, fitted=resume)
        if len(X) < max(2, self.n_components):
            raise InputError(f"X has {len(X)} sample(s), too few for {self.n_components} component(s). Give more rows.")
        generator = checks.random_generator(self.random_state)
        starts = [self._bank()] if resume else (self._start(X, generator) for _ in range(self.n_init))
        best = max((self._improve(X, start) for start in starts), key=lambda run: run.lower_bounds[-1:])
        if self.tol and self.max_iter and not best.converged:
            _log.info("EM had not converged after %d iterations", self.max_iter)
        self.weights_, self.means_ = best.bank.weights, best.bank.means
        self.covariances_ = self._compact(best.bank.variances)
        self.converged_, self.n_iter_, self.n_features_in_ = best.converged, len(best.lower_bounds), X.shape[1]
        self.lower_bounds_, self.lower_bound_ = best.lower_bounds, [-np.inf, *best.lower_bounds][-1]
        return self

    def fit_predict(self, X: ArrayLike, y: object = None) -> NDArray[np.intp]:
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        return self._bank().best_components(self._frames(X), self.n_jobs).astype(np.intp)

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float32]:
        return self._bank().component_posteriors(self._frames(X), self.n_jobs)

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._bank().score(self._frames(X), self.n_jobs)[:, 0].astype(float)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood of a row."""
        return float(self.score_samples(X).mean())

    def bic(self, X: ArrayLike) -> float:
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + self._n_parameters() * np.log(len(scores)))

    def aic(self, X: ArrayLike) -> float:
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Rows drawn from the mixture, and the component of each."""
        bank, generator = self._bank(), checks.random_generator(self.random_state)
        checks.require_count("n_samples", n_samples)
        counts = generator.multinomial(n_samples, bank.weights / bank.weights.sum())
        components = np.repeat(np.arange(len(counts)), counts)
        return bank.sample(components, generator), components

    @property
    def precisions_cholesky_(self) -> NDArray[np.float64]:
        return self._compact(self._bank().whiteners())

    @property
    def precisions_(self) -> NDArray[np.float64]:
        self._require_fitted()
        return self._inverse(self.covariances_)

    def _start(self, X: NDArray[Any], generator: np.random.Generator) -> Mixtures:
        count, n_dims = self.n_components, X.shape[1]
        weights, means, precisions = (
            None if given is None else np.array(given, float)
            for given in (self.weights_init, self.means_init, self.precisions_init)
        )
        if weights is not None:
            checks.require_probabilities("weights_init", weights, (count,))
        if means is not None:
            checks.require_shape("means_init", means, (count, n_dims))
        if precisions is not None:
            checks.require_shape("precisions_init", precisions, self._covariance_shape(count, n_dims))
            if not (np.linalg.eigvalsh(precisions) if self._is_full else precisions).min() > 0:
                raise InputError("precisions_init must be positive definite.")
        if weights is None or means is None or precisions is None:
            guess = self._guess(X, means, generator)
            weights, means = guess.weights if weights is None else weights, guess.means if means is None else means
            if precisions is None:
                return type(guess)(weights, means, guess.variances, [count])
        return _mixture(self.covariance_type, weights, means, self._inverse(precisions))

    def _guess(self, X: NDArray[Any], centres: NDArray[np.float64] | None, generator: np.random.Generator) -> Mixtures:
        """Each component starts as the rows nearest to a centre."""
        if centres is None and self.init_params == "kmeans":
            centres = kmeans.cluster(X, self.n_components, generator, self.n_jobs)
        elif centres is None and self.init_params == "k-means++":
            centres = kmeans.seed(X, self.n_components, generator)
        elif centres is None:
            centres = X[generator.choice(len(X), self.n_components, replace=False)].astype(float)
            checks.require_finite(X)
        clusters = _BANKS[self.covariance_type].flat(self.n_components, centres, self.reg_covar or 1.0)
        nearest = kmeans.nearest(centres).best_components(X, self.n_jobs)
        return self._maximise(clusters, clusters.accumulate(X, nearest, self.n_jobs))

    def _improve(self, X: NDArray[Any], bank: Mixtures) -> _Run:
        bounds: list[float] = []
        while len(bounds) < self.max_iter:
            stats = bank.accumulate(X, n_jobs=self.n_jobs)
            bank = self._maximise(bank, stats)
            bounds.append(stats.log_likelihood / len(X))
            progress.report("Fitting the mixture", len(bounds), self.max_iter)
            if len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < self.tol:
                return _Run(bank, bounds, converged=True)
        return _Run(bank, bounds, converged=False)

    def _maximise(self, bank: Mixtures, stats: MixtureStats) -> Mixtures:
        means, variances = bank.moments(stats)
        weights = (stats.counts + 1e-12) / (stats.counts + 1e-12).sum()
        if self.covariance_type == "tied":
            variances = np.tensordot(weights, variances, 1)
        elif self.covariance_type == "spherical":
            variances = variances.mean(axis=1)
        variances += self.reg_covar * np.eye(means.shape[1]) if self._is_full else self.reg_covar
        return _mixture(self.covariance_type, weights, means, variances)

    @property
    def _is_full(self) -> bool:
        return _BANKS[self.covariance_type] is FullMixtures

    def _inverse(self, covariances: NDArray[Any]) -> NDArray[np.float64]:
        return np.linalg.inv(covariances) if self._is_full else 1 / covariances

    def _compact(self, variances: NDArray[np.float64]) -> NDArray[np.float64]:
        """From a bank's shape to scikit-learn's."""
        return {"tied": variances[0], "spherical": variances[:, 0]}.get(self.covariance_type, variances).copy()

    def _covariance_shape(self, count: int, n_dims: int) -> tuple[int, ...]:
        shapes = {"full": (count, n_dims, n_dims), "tied": (n_dims, n_dims), "diag": (count, n_dims)}
        return shapes.get(self.covariance_type, (count,))

    def _n_parameters(self) -> int:
        count, n_dims = self.means_.shape
        sharers = {"tied": count, "spherical": n_dims}.get(self.covariance_type, 1)
        return self._bank().n_free_variances // sharers + count * n_dims + count - 1

    def _bank(self) -> Mixtures:
        self._require_fitted()
        arrays = (np.asarray(values, float) for values in (self.weights_, self.means_, self.covariances_))
        return self._derived(self._checked_bank, self.covariance_type, *arrays)

    def _checked_bank(
        self, kind: str, weights: NDArray[Any], means: NDArray[Any], covariances: NDArray[Any]
    ) -> Mixtures:
        checks.require_choice("covariance_type", kind, _BANKS)
        checks.require_shape("means_", means, (None, None))
        checks.require_probabilities("weights_", weights, means.shape[:1])
        checks.require_shape("covariances_", covariances, self._covariance_shape(*means.shape))
        return _mixture(kind, weights, means, covariances)

    def _frames(self, X: ArrayLike) -> NDArray[Any]:
        return checks.as_matrix(X, self, finite=False, width=np.shape(self.means_)[1])

    def _check_settings(self) -> None:
        checks.require_count("n_components", self.n_components)
        checks.require_choice("covariance_type", self.covariance_type, _BANKS)
        checks.require_number("tol", self.tol)
        checks.require_number("reg_covar", self.reg_covar)
        checks.require_count("max_iter", self.max_iter, 0)
        checks.require_count("n_init", self.n_init)
        thread_count(self.n_jobs)
        checks.require_choice("init_params", self.init_params, ("kmeans", "k-means++", "random_from_data"))

    def _check_loaded(self) -> None:
        self._check_settings()
        checks.require_shape("means_", self.means_, (self.n_components, self.n_features_in_))
        self._bank().whiteners()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags


def _mixture(kind: str, weights: NDArray[Any], means: NDArray[Any], covariances: NDArray[Any]) -> Mixtures:
    if kind == "tied":
        covariances = np.tile(covariances, (len(means), 1, 1))
    elif kind == "spherical":
        covariances = np.tile(covariances[:, None], means.shape[1])
    return _BANKS[kind](weights, means, covariances, [len(means)])
