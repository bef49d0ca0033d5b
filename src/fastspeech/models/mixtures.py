"""Banks of Gaussian mixtures: the model, its statistics and its update. Every Gaussian score comes from here."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.gaussian import Scorer, whiten
from fastspeech._native.threads import map_chunks, spans, sum_chunks
from fastspeech.errors import InputError
from fastspeech.models.checks import require_finite, require_shape
from fastspeech.models.estimator import Estimator

_TILE = 64
_CHUNK_WORK = 10_000_000  # multiply-adds: some tenths of a millisecond, enough to pay for a thread's wake-up
_MOST_CHUNK_WORK = 2_000_000_000  # keeps Ctrl-C prompt
_UNSEEN = 1e-6  # a component with less weight than this keeps its mean and variance


class MixtureStats:
    """Weighted sums of frames about the means of the mixtures that gathered them. Those of one bank add."""

    def __init__(self, means_shape: tuple[int, ...], variances_shape: tuple[int, ...]) -> None:
        self.shapes = means_shape, variances_shape
        n_components, n_dims = means_shape
        self._second_at = 1 + n_components * (1 + n_dims)
        self.sums = np.zeros(self._second_at + n_components * n_dims ** (len(variances_shape) - 1))

    @property
    def log_likelihood(self) -> float:
        """Of the frames that were accumulated without a membership."""
        return float(self.sums[0])

    @property
    def counts(self) -> NDArray[np.float64]:
        return self.sums[1 : 1 + self.shapes[0][0]]

    @property
    def first(self) -> NDArray[np.float64]:
        return self.sums[1 + self.shapes[0][0] : self._second_at].reshape(self.shapes[0])

    @property
    def second(self) -> NDArray[np.float64]:
        return self.sums[self._second_at :].reshape(self.shapes[1])

    def __iadd__(self, other: MixtureStats) -> Self:
        self.sums += other.sums
        return self

    def __add__(self, other: MixtureStats) -> MixtureStats:
        total = MixtureStats(*self.shapes)
        np.add(self.sums, other.sums, out=total.sums)
        return total


class Mixtures(Estimator):
    """Pdfs, each a mixture of `sizes[p]` neighbouring components; without `sizes`, one component each.

    `weights` is (components,), summing to 1 in each pdf, and `means` is (components, dims). A bank never changes:
    updates return a new one.
    """

    _FULL: ClassVar[bool]

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike, sizes: ArrayLike | None = None
    ) -> None:
        self.weights = np.ascontiguousarray(weights, float)
        self.means = np.ascontiguousarray(means, float)
        self.variances = np.ascontiguousarray(variances, float)
        self.sizes = np.ones(len(self.weights), np.int64) if sizes is None else np.asarray(sizes, np.int64)

    @classmethod
    def flat(cls, n_pdfs: int, mean: ArrayLike, variance: ArrayLike) -> Self:
        """Single Gaussians with one diagonal variance, and one mean or a mean each."""
        means = np.broadcast_to(mean, (n_pdfs, np.shape(mean)[-1]))
        variances = np.broadcast_to(variance, means.shape)
        return cls(
            np.ones(n_pdfs),
            means.copy(),
            variances[:, None] * np.eye(means.shape[1]) if cls._FULL else variances.copy(),
        )

    @property
    def n_pdfs(self) -> int:
        return len(self.sizes)

    @property
    def n_free_variances(self) -> int:
        return (self.variances.size + self.means.size) // 2  # A covariance is symmetric.

    @cached_property
    def _offsets(self) -> NDArray[np.int32]:
        offsets = np.zeros(len(self.sizes) + 1, np.int32)
        offsets[1:] = self.sizes.cumsum()
        return offsets

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._offsets, self.weights, self.means, self.whiteners().ravel(), self._FULL)

    def whiteners(self) -> NDArray[np.float64]:
        """What turns a deviation from a component's mean into one of unit variance."""
        raise NotImplementedError

    def _spread(self, second: NDArray[np.float64], shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        """Variances from second moments about the old means, and the means' shifts."""
        raise NotImplementedError

    @staticmethod
    def floored(variances: NDArray[np.float64], floor: ArrayLike) -> NDArray[np.float64]:
        raise NotImplementedError

    def diagonals(self) -> NDArray[np.float64]:
        return self.variances.diagonal(axis1=1, axis2=2) if self._FULL else self.variances

    def per_pdf(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum values of components over each pdf."""
        return np.add.reduceat(values, self._offsets[:-1], axis=0)

    def chunks(self, n_frames: int, extra_work: int = 0) -> list[slice]:
        """Pieces of work for threads, given the caller's own multiply-adds for each frame."""
        work = self.variances.size * (1 if self._FULL else 2) + 16 * len(self.weights) + 200 + extra_work
        if n_frames * work <= _CHUNK_WORK:
            return [slice(0, n_frames)]
        # Larger chunks for larger jobs and models: each chunk has statistics of its own to clear and add.
        wanted = max(_CHUNK_WORK // work, min(n_frames // 8, 8 * _CHUNK_WORK // work), min(n_frames // 2, 1024))
        n_pairs = math.ceil(n_frames / max(1, min(wanted, _MOST_CHUNK_WORK // work)) / 2)
        return spans(n_frames, math.ceil(n_frames / (2 * n_pairs * _TILE)) * _TILE)

    def _run(self, X: NDArray[Any], kernel: Callable[[NDArray[Any], slice], bool], n_jobs: int | None) -> bool:
        return all(map_chunks(lambda rows: kernel(_contiguous(X[rows]), rows), self.chunks(len(X)), n_jobs))

    def score(self, X: NDArray[Any], n_jobs: int | None = None, part: slice = slice(None)) -> NDArray[np.float32]:
        """(frames, pdfs) of log-likelihoods, for `X[part]`. An error names the row of X."""
        scorer, wanted = self._scorer, X[part]
        scores = np.empty((len(wanted), len(self.sizes)), np.float32)
        if not self._run(wanted, lambda frames, rows: scorer.score(frames, scores[rows]), n_jobs):
            _refuse(X)
        return scores

    def component_posteriors(self, X: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.float32]:
        """(frames, components) of the first pdf."""
        scorer, posteriors = self._scorer, np.empty((len(X), self.sizes[0]), np.float32)
        if not self._run(X, lambda frames, rows: scorer.classify(frames, posteriors[rows], None), n_jobs):
            _refuse(X)
        return posteriors

    def best_components(self, X: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.int32]:
        """Each frame's likeliest component of the first pdf."""
        scorer, best = self._scorer, np.empty(len(X), np.int32)
        if not self._run(X, lambda frames, rows: scorer.classify(frames, None, best[rows]), n_jobs):
            _refuse(X)
        return best

    def empty_stats(self) -> MixtureStats:
        return MixtureStats(self.means.shape, self.variances.shape)

    def accumulate(
        self,
        X: NDArray[Any],
        membership: NDArray[Any] | None = None,
        n_jobs: int | None = None,
        *,
        into: MixtureStats | None = None,
    ) -> MixtureStats:
        """Statistics of frames that belong to pdfs by (frames, pdfs) of weights, by one pdf index each (negative for
        none), or, without `membership`, wholly to every pdf. With `into`, adds to those, on the calling thread.
        """
        scorer = self._scorer
        if membership is not None and len(membership) != len(X):
            raise InputError(f"There are {len(X)} frames, but memberships for {len(membership)}.")

        def gather(rows: slice) -> MixtureStats:
            stats, posteriors, assignments = into or self.empty_stats(), None, None
            if membership is not None and membership.ndim == 2:
                posteriors = np.ascontiguousarray(membership[rows], np.float32)
            elif membership is not None:
                assignments = np.ascontiguousarray(membership[rows], np.int32)
            if not scorer.accumulate(_contiguous(X[rows]), posteriors, assignments, stats.sums):
                _refuse(X)
            return stats

        chunks = self.chunks(len(X))
        return [gather(rows) for rows in chunks][-1] if into else sum_chunks(gather, chunks, n_jobs)

    def moments(self, stats: MixtureStats, recentre: bool = True) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The means and variances that the statistics show, with no floor; the present ones for unseen components.

        Without `recentre`, the variances are about the present means.
        """
        if not math.isfinite(stats.sums.sum()):
            raise InputError("The values are too far apart for float32 arithmetic. Rescale them.")
        counts = stats.counts[:, None]
        unseen = counts <= _UNSEEN
        if any_unseen := np.count_nonzero(unseen):
            counts = np.where(unseen, np.inf, counts)
        shifts = stats.first / counts
        second = stats.second / (counts[:, None] if self._FULL else counts)
        if any_unseen:
            second[unseen[:, 0]] = self.variances[unseen[:, 0]]
        variances = self._spread(second, shifts if recentre else np.zeros_like(shifts))
        return self.means + shifts, variances

    def new_weights(self, stats: MixtureStats) -> NDArray[np.float64]:
        """The components' shares of their pdfs; the present ones in an unseen pdf."""
        if len(self.weights) == len(self.sizes):
            return self.weights
        counts = np.maximum(stats.counts, 0) + 1e-12 * self.weights
        return counts / self.per_pdf(counts).repeat(self.sizes)

    def sample(self, components: NDArray[Any], generator: np.random.Generator) -> NDArray[np.float64]:
        """One frame from each of these components."""
        noise = generator.standard_normal((len(components), self.means.shape[1]))
        if not self._FULL:
            return self.means[components] + noise * np.sqrt(self.variances)[components]
        for component, root in enumerate(np.linalg.cholesky(self.variances)):
            noise[components == component] @= root.T
        return self.means[components] + noise

    def updated(self, stats: MixtureStats, floor: ArrayLike) -> Self:
        """One maximisation step. `floor` is the least variance: one number, or one for each dimension."""
        means, variances = self.moments(stats)
        return type(self)(self.new_weights(stats), means, self.floored(variances, floor), self.sizes)

    def split(self, sizes: ArrayLike) -> Self:
        """Grow pdfs to these sizes by halving their heaviest components, whose means move 0.2 deviations apart each."""
        bank, wanted = self, np.broadcast_to(sizes, self.sizes.shape)
        while (growth := np.clip(wanted - bank.sizes, 0, bank.sizes)).any():
            pdfs = np.repeat(np.arange(bank.n_pdfs), bank.sizes)
            ranks = np.lexsort((-bank.weights, pdfs)).argsort() - bank._offsets[pdfs]
            copies = 1 + (ranks < growth[pdfs])
            parents = np.repeat(np.arange(len(pdfs)), copies)
            sides = (copies[parents] - 1) * np.where(np.diff(parents, prepend=-1), -0.2, 0.2)
            # Signs that differ from round to round, or repeated splits would all lie on one line.
            doublings = np.repeat(bank.sizes // self.sizes, bank.sizes + growth)[:, None]
            signs = np.where(np.arange(bank.means.shape[1]) & doublings // 2, -1, 1)
            means = bank.means[parents] + sides[:, None] * signs * np.sqrt(bank.diagonals()[parents])
            bank = type(self)((bank.weights / copies)[parents], means, bank.variances[parents], bank.sizes + growth)
        return bank

    def select(self, pdfs: ArrayLike) -> Self:
        """A bank of these pdfs alone, in this order."""
        pdfs = np.asarray(pdfs)
        kept = self.components_of(pdfs)
        return type(self)(self.weights[kept], self.means[kept], self.variances[kept], self.sizes[pdfs])

    def components_of(self, pdfs: NDArray[Any]) -> NDArray[np.int64]:
        sizes = self.sizes[pdfs]
        return np.arange(sizes.sum()) + np.repeat(self._offsets[pdfs] - (sizes.cumsum() - sizes), sizes)

    @classmethod
    def join(cls, banks: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(bank, name) for bank in banks]) for name in cls._setting_names()))

    def _check_loaded(self) -> None:
        require_shape("means", self.means, (None, None))
        n_components, n_dims = self.means.shape
        require_shape("weights", self.weights, (n_components,))
        require_shape("variances", self.variances, (n_components, n_dims, n_dims)[: 2 + self._FULL])
        require_shape("sizes", self.sizes, (None,), "i")
        if not (self.means.size and self.sizes.size and 0 < self.sizes.min() <= self.sizes.max() <= n_components):
            raise InputError("A mixture has no components.")
        if self.sizes.sum() != n_components:
            raise InputError("The mixtures' sizes do not add up to their components.")
        if self.weights.min() < 0 or not np.allclose(self.per_pdf(self.weights), 1, atol=1e-4):
            raise InputError("Each mixture's weights must be positive and sum to 1.")
        self.whiteners()


class DiagonalMixtures(Mixtures):
    """`variances` is (components, dims)."""

    _FULL = False

    def whiteners(self) -> NDArray[np.float64]:
        if not self.variances.min() > 1e-60:
            raise InputError("A variance is not positive. Raise the variance floor, or use fewer components.")
        return 1 / np.sqrt(self.variances)

    def _spread(self, second: NDArray[np.float64], shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(second - shifts * shifts, 0)

    @staticmethod
    def floored(variances: NDArray[np.float64], floor: ArrayLike) -> NDArray[np.float64]:
        return np.maximum(variances, floor)


class FullMixtures(Mixtures):
    """`variances` is (components, dims, dims)."""

    _FULL = True

    def whiteners(self) -> NDArray[np.float64]:
        whiteners, singular = whiten(self.variances)
        if singular:
            raise InputError(
                "A covariance is not positive definite, as happens when a component shrinks onto a few rows. "
                "Raise reg_covar, use fewer components, or scale the data."
            )
        return whiteners

    def _spread(self, second: NDArray[np.float64], shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        upper, dims = second - shifts[:, :, None] * shifts[:, None, :], np.arange(shifts.shape[1])
        covariances = np.ascontiguousarray(np.where(dims[:, None] <= dims, upper, upper.transpose(0, 2, 1)))
        if singular := whiten(covariances)[1]:
            # Where the frames do not span every direction, float32 rounding can leave less than no variance.
            floor = 1e-6 * second.diagonal(axis1=1, axis2=2)[singular] + 1e-30
            covariances[singular] = self.floored(covariances[singular], floor)
        return covariances

    @staticmethod
    def floored(variances: NDArray[np.float64], floor: ArrayLike) -> NDArray[np.float64]:
        """The floor holds in every direction."""
        deviations = np.sqrt(np.broadcast_to(floor, variances.shape[:2]))
        units = deviations[:, :, None] * deviations[:, None, :]
        scaled, raised = np.ascontiguousarray(variances / units), variances.copy()
        if low := whiten(scaled - np.eye(scaled.shape[1]))[1]:
            values, vectors = np.linalg.eigh(scaled[low])
            raised[low] += (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.transpose(0, 2, 1) * units[low]
        return raised


def _contiguous(X: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)


def _refuse(X: NDArray[Any]) -> None:
    require_finite(X)
    raise InputError("X holds values too large for float32 arithmetic. Rescale it.")
