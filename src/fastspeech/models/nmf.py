"""Non-negative matrix factorisation, with scikit-learn's interface."""

import math
import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.nmf import Basis, Fit
from fastspeech._native.threads import map_chunks, spans, stop_if_abandoned, thread_count
from fastspeech.errors import InputError
from fastspeech.models import checks
from fastspeech.models.estimator import Estimator
from fastspeech.models.nmf_start import Factors, random_start, svd_start
from fastspeech.progress import report

MOST_COMPONENTS = 4096
_LOSSES = {"frobenius": "frobenius", 2: "frobenius", "kullback-leibler": "kullback-leibler", 1: "kullback-leibler"}
_CHUNK_PRODUCTS = 2**25  # multiplications that are worth handing to a thread


class NMF(Estimator):
    """X (rows, columns) = W (rows, n_components) @ `components_`, all non-negative.

    `solver` is "mu" for multiplicative updates or "cd" for coordinate descent; "auto" is "cd" for the Frobenius loss
    and "mu" for the Kullback-Leibler one. `loss_history_` holds the loss at the start, after every tenth iteration and
    at the end; `reconstruction_err_` is the square root of twice the last.
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None) -> Self:
        """Learn `components_`. With init="custom", start from W and H, which are not changed."""
        self._fit(X, W, H)
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, W: ArrayLike | None = None, H: ArrayLike | None = None
    ) -> NDArray[Any]:
        """`fit`, then `transform`; but a given W is returned as the fit leaves it."""
        fit, scale = self._fit(X, W, H)
        if W is None:
            return self.transform(X)
        return fit.activations().astype(self.components_.dtype) / scale**0.5

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's activations, from a flat start. `tol` stops each row alone, so the others never affect it."""
        self._require_fitted()
        solver = self._checked_solver()
        data = checks.as_matrix(X, self, finite=False, fitted=True)
        rank, bands = self.components_.shape
        basis = Basis(np.ascontiguousarray(self.components_, np.float32), solver)
        out = np.empty((len(data), rank), np.float32)
        cost = rank * (bands + self.max_iter * (2 * bands if solver == "kullback-leibler" else rank))
        chunks = spans(len(data), 32 * max(1, _CHUNK_PRODUCTS // (32 * cost)))

        def solve(rows: slice) -> bool:
            report("Finding activations", rows.start, len(data))
            return basis.transform(data[rows], self.max_iter, out[rows], self.tol)

        if not all(map_chunks(solve, chunks, self.n_jobs)):
            _peak_of(data, "X")
            raise InputError("X or its activations are too large for float32. Scale it down.")
        report("Finding activations", len(data), len(data))
        return out.astype(data.dtype, copy=False)

    def inverse_transform(self, X: ArrayLike) -> NDArray[Any]:
        """The data that these activations stand for."""
        self._require_fitted()
        activations = checks.as_matrix(X, self)
        checks.require_shape("X", activations, (None, self.n_components_))
        return activations @ self.components_

    def get_feature_names_out(self, input_features: object = None) -> NDArray[Any]:
        self._require_fitted()
        return np.array([f"nmf{index}" for index in range(self.n_components_)], dtype=object)

    def _fit(self, X: ArrayLike, W: ArrayLike | None, H: ArrayLike | None) -> tuple[Fit, float]:
        solver = self._checked_solver()
        data = checks.as_matrix(X, self, finite=False)
        # An even power of two, so that the data and both factors are scaled exactly.
        scale = 4.0 ** -max(-60, math.ceil(math.frexp(_peak_of(data, "X"))[1] / 2))
        activations, components = self._start(data, scale, W, H)
        fit = Fit(np.ascontiguousarray(components, np.float32), solver, len(data), self.max_iter, self.tol)
        units = 1 if W is None else scale**0.5
        map_chunks(lambda chunk: fit.load(chunk, data, scale, activations, units), range(fit.chunks), self.n_jobs)
        activations = activations[:0].copy()  # The fit has its own copy now.

        def work(own_chunk: int) -> None:
            while not fit.finished:
                report("Factorising", fit.iterations, self.max_iter)
                if not fit.advance(own_chunk):
                    time.sleep(1e-5)
                stop_if_abandoned()

        threads = min(fit.chunks, thread_count(self.n_jobs))
        map_chunks(work, [fit.chunks * thread // threads for thread in range(threads)], self.n_jobs)
        report("Factorising", self.max_iter, self.max_iter)
        if not np.isfinite(learned := fit.components()).all():
            raise InputError("The factors overflowed float32. Start from a W and an H whose product is nearer to X.")

        self.components_ = learned.astype(data.dtype) / scale**0.5
        self.n_components_, self.n_features_in_ = learned.shape
        self.n_iter_ = fit.iterations
        self.loss_history_ = fit.losses() / (scale if solver == "kullback-leibler" else scale**2)
        self.reconstruction_err_ = math.sqrt(2 * self.loss_history_[-1])
        return fit, scale

    def _start(self, data: NDArray[Any], scale: float, W: ArrayLike | None, H: ArrayLike | None) -> Factors:
        """Factors of data * scale; but a given W is not copied, so it still needs the root of the scale."""
        given = [checks.as_matrix(factor, self, finite=False) for factor in (W, H) if factor is not None]
        if len(given) != (2 if self.init == "custom" else 0):
            raise InputError('Pass both W and H with init="custom", or neither with another init.')
        rank: Any = self.n_components
        if rank is None or (isinstance(rank, str) and rank == "auto"):
            rank = len(given[1]) if given else data.shape[1]
        checks.require_count("n_components", rank, 1, MOST_COMPONENTS)
        rank = int(rank)
        if given:
            for name, factor, shape in zip("WH", given, [(len(data), rank), (rank, data.shape[1])], strict=True):
                if _peak_of(factor, name) == 0:
                    raise InputError(f"{name} is all zeros, which no update can change. Start from positive values.")
                checks.require_shape(name, factor, shape)
            return given[0], given[1] * scale**0.5
        generator = checks.random_generator(self.random_state)
        if self.init == "random" or (self.init is None and rank > min(data.shape)):
            return random_start(data, scale, rank, generator)
        if rank > min(data.shape):
            raise InputError(
                f"init = '{self.init}' can only be used when n_components <= min(n_samples, n_features). "
                'Use init="random", or fewer components.'
            )
        return svd_start(data, scale, rank, generator, self.init or "nndsvda", self.n_jobs)

    def _checked_solver(self) -> str:
        """The kernels' name for the loss and the solver together."""
        checks.require_choice("init", self.init, (None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"))
        checks.require_choice("solver", self.solver, ("auto", "mu", "cd"))
        checks.require_choice("beta_loss", self.beta_loss, _LOSSES)
        checks.require_number("tol", self.tol)
        checks.require_count("max_iter", self.max_iter, 1, 10**7)
        if _LOSSES[self.beta_loss] == "frobenius":
            return "mu" if self.solver == "mu" else "cd"
        if self.solver == "cd":
            raise InputError(f"solver 'cd' does not handle beta_loss = {self.beta_loss!r}. Use solver='mu'.")
        return "kullback-leibler"

    def _check_loaded(self) -> None:
        self._checked_solver()
        checks.require_count("n_components_", self.n_components_, 1, MOST_COMPONENTS)
        checks.require_count("n_features_in_", self.n_features_in_)
        checks.require_shape("components_", self.components_, (self.n_components_, self.n_features_in_))
        _peak_of(self.components_, "components_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        tags.input_tags.positive_only = True
        return tags


def _peak_of(values: NDArray[Any], name: str) -> float:
    """The largest value, once all are known to be usable."""
    least, peak = float(values.min()), float(values.max())
    if not (least >= 0 and peak < 1e37):
        checks.require_finite(values, name)
        if least < 0:
            raise InputError(f"Negative values in data passed to NMF (input {name}). Use magnitudes, not logarithms.")
        raise InputError(f"{name} has values up to {peak:.3g}, too large for float32. Scale it down.")
    return peak
