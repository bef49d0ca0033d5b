"""A hidden Markov model with Gaussian-mixture states and hmmlearn's interface."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech import progress
from fastspeech._native.threads import map_chunks, sum_chunks, thread_count
from fastspeech.errors import InputError, NotFittedError, SequenceTooShortError
from fastspeech.models import checks, kmeans
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, forward, forward_backward, viterbi
from fastspeech.models.mixtures import DiagonalMixtures, FullMixtures, Mixtures, MixtureStats

MOST_STATES = 4096
MOST_MIX = 4096

_BANKS: dict[str, type[Mixtures]] = {"diag": DiagonalMixtures, "full": FullMixtures}
_LETTERS = {"s": "startprob_", "t": "transmat_", "w": "weights_", "m": "means_", "c": "covars_"}
_LEAST_COUNT = 1e-20
_ROUNDING = 1e-6  # of a float32 log-likelihood


class Monitor(NamedTuple):
    history: list[float]
    iter: int
    converged: bool


class _Batch(NamedTuple):
    """Whole sequences that make one piece of work for a thread."""

    rows: slice
    lengths: NDArray[np.int64]


@dataclass
class _Stats:
    log_likelihood: float
    starts: NDArray[np.float64]
    arcs: NDArray[np.float64]
    mixtures: MixtureStats

    def __iadd__(self, other: _Stats) -> Self:
        self.log_likelihood += other.log_likelihood
        self.starts += other.starts
        self.arcs += other.arcs
        self.mixtures += other.mixtures
        return self


class GMMHMM(Estimator):
    """A GMM-HMM trained by Baum-Welch. Parameters, methods and attributes are hmmlearn's, with these besides:

    `topology` is "ergodic", "left-right", or a (states, states) mask of the allowed transitions. A model that cannot
    go back starts in its first state, and is initialised by cutting each sequence into equal parts.
    `end` is "last", the default for such models, or "any". `min_covar`, one number or one for each column, is a floor
    after every iteration. X is the sequences' frames one after another, and `lengths` counts the frames of each.
    """

    startprob_: NDArray[np.float64]  # states
    transmat_: NDArray[np.float64]  # states x states
    weights_: NDArray[np.float64]  # states x mix
    means_: NDArray[np.float64]  # states x mix x dims
    covars_: NDArray[np.float64]  # states x mix x dims, and x dims again if full

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: ArrayLike = 1e-3,
        *,
        covariance_type: str = "diag",
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        params: str = "stmcw",
        init_params: str = "stmcw",
        topology: str | ArrayLike = "ergodic",
        end: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.min_covar = min_covar
        self.covariance_type = covariance_type
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.params = params
        self.init_params = init_params
        self.topology = topology
        self.end = end
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        self._check_settings()
        X = checks.as_matrix(X, self, finite=False)
        counts = _checked_lengths(lengths, len(X))
        if np.shape(self.min_covar) not in ((), X.shape[1:]):
            raise InputError(f"min_covar must be one number, or one for each of the {X.shape[1]} columns.")
        arrays = self._start(X, counts)
        graph = self._graph(arrays["startprob_"], arrays["transmat_"], self._ends_last())
        bank = self._bank(self.covariance_type, arrays["weights_"], arrays["means_"], arrays["covars_"])
        checks.as_matrix(X, self, finite=False, width=bank.means.shape[1])
        batches, history, converged = _batches(graph, bank, counts), list[float](), False
        start, sources = arrays["startprob_"], graph.sources.astype(np.intp)
        entries, moves = np.flatnonzero(start), arrays["transmat_"][sources, graph.targets]
        while len(history) < self.n_iter and not converged:
            stats = self._expect(X, batches, graph, bank)
            log_start = graph.start.copy()
            if "s" in self.params:
                start[entries] = (stats.starts[entries] + _LEAST_COUNT) / len(counts)
                log_start[entries] = np.log(start[entries])
            if "t" in self.params:
                # An unvisited row stays as it was, and nothing that was allowed becomes impossible.
                moves = stats.arcs + 1e-10 * moves + _LEAST_COUNT
                moves /= np.bincount(sources, moves)[sources]
            graph = Graph(graph.emits, graph.sources, graph.targets, np.log(moves), log_start, graph.final)
            bank = self._maximise(bank, stats.mixtures)
            history.append(stats.log_likelihood)
            converged = len(history) > 1 and self._has_settled(*history[-2:])
            progress.report("Training the HMM", len(history), self.n_iter)
        arrays["transmat_"][sources, graph.targets] = moves
        vars(self).update(arrays | self._arrays_of(bank), startprob_=start / start.sum())
        self.history_, self.n_iter_, self.converged_, self.n_features_in_ = history, len(history), converged, X.shape[1]
        return self

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of all the sequences."""
        return float(self.score_sequences(X, lengths).sum())

    def score_sequences(self, X: ArrayLike, lengths: ArrayLike | None = None) -> NDArray[np.float64]:
        """The log-likelihood of each sequence."""
        return self._search(X, lengths, lambda *arguments: (forward(*arguments),))[0]

    def score_samples(self, X: ArrayLike, lengths: ArrayLike | None = None) -> tuple[float, NDArray[np.float32]]:
        """The log-likelihood, and (frames, states) of posteriors."""
        scores, posteriors = self._search(X, lengths, lambda *arguments: forward_backward(*arguments)[:2])
        return float(scores.sum()), posteriors

    def decode(
        self, X: ArrayLike, lengths: ArrayLike | None = None, algorithm: str | None = None
    ) -> tuple[float, NDArray[np.intp]]:
        """The best path's log-probability and states; for "map", each frame's best posterior, summed, and state."""
        checks.require_choice("algorithm", algorithm or self.algorithm, ("viterbi", "map"))
        if (algorithm or self.algorithm) == "map":
            posteriors = self.predict_proba(X, lengths)
            return float(posteriors.max(axis=1).sum(dtype=float)), posteriors.argmax(axis=1)
        scores, states = self._search(X, lengths, viterbi)
        return float(scores.sum()), states.astype(np.intp)

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> NDArray[np.intp]:
        return self.decode(X, lengths)[1]

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> NDArray[np.float32]:
        return self.score_samples(X, lengths)[1]

    def bic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        return -2 * self.score(X, lengths) + self._n_parameters() * float(np.log(np.shape(X)[0]))

    def aic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        return -2 * self.score(X, lengths) + 2 * self._n_parameters()

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """One sequence of frames, and its states. It ends wherever it happens to be."""
        _, bank = self._parts()
        checks.require_count("n_samples", n_samples)
        generator = checks.random_generator(self.random_state if random_state is None else random_state)
        rows = np.vstack([self.transmat_, self.startprob_]).cumsum(axis=1)
        ladders, (moves, picks) = (rows / rows[:, -1:]).tolist(), generator.random((2, n_samples))
        if currstate is not None:
            checks.require_count("currstate", currstate, 0, self.n_components - 1)
        states = [bisect(ladders[-1], moves[0]) if currstate is None else currstate]
        for move in moves[1:].tolist():
            states.append(bisect(ladders[states[-1]], move))
        mixes = (bank.weights.reshape(-1, self.n_mix).cumsum(axis=1)[states, :-1] <= picks[:, None]).sum(axis=1)
        return bank.sample(np.multiply(states, self.n_mix) + mixes, generator), np.array(states, np.intp)

    def split(self, n_mix: int) -> Self:
        """Grow each state to `n_mix` Gaussians by splitting its heaviest. The next `fit` goes on from here."""
        checks.require_count("n_mix", n_mix, self.n_mix, MOST_MIX)
        bank = self._parts()[1].split(n_mix)
        self.n_mix, self.init_params = n_mix, ""
        vars(self).update(self._arrays_of(bank))
        return self

    @property
    def monitor_(self) -> Monitor:
        self._require_fitted()
        return Monitor(self.history_, self.n_iter_, self.converged_)

    def _n_parameters(self) -> int:
        """The free ones among `params`. A transition that the topology forbids is not free."""
        graph, bank = self._parts()
        free = {"s": int(np.count_nonzero(self.startprob_)) - 1, "t": len(graph.sources) - self.n_components}
        free |= {"w": len(bank.weights) - bank.n_pdfs, "m": bank.means.size, "c": bank.n_free_variances}
        return int(sum(free[letter] for letter in set(self.params)))

    def _start(self, X: NDArray[Any], lengths: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
        given = self._given()
        kept = [name for letter, name in _LETTERS.items() if letter not in self.init_params and name in given]
        allowed, onward = self._allowed(), self._is_left_right()
        arrays = {"transmat_": allowed / allowed.sum(axis=1, keepdims=True)}
        arrays["startprob_"] = np.eye(1, len(allowed))[0] if onward else np.full(len(allowed), 1 / len(allowed))
        if not {"weights_", "means_", "covars_"}.issubset(kept):
            arrays |= self._arrays_of(self._first_bank(X, lengths, onward))
        return arrays | {name: given[name].copy() for name in kept}

    def _first_bank(self, X: NDArray[Any], lengths: NDArray[np.int64], onward: bool) -> Mixtures:
        """Give each frame a state, then grow each state's mixture on its own frames."""
        n_states, generator = self.n_components, checks.random_generator(self.random_state)
        rows = kmeans.some_rows(np.arange(len(X)), 4000 + 100 * n_states * self.n_mix, generator)
        centre, variance = kmeans.mean_and_variance(X)
        X = X[rows]
        if onward:
            ends = lengths.cumsum()
            sequences = ends.searchsorted(rows, side="right")
            states = (2 * (rows - (ends - lengths)[sequences]) + 1) * n_states // (2 * lengths[sequences])
        else:
            centre = kmeans.cluster(X, n_states, generator, self.n_jobs)
            states = kmeans.nearest(centre).best_components(X, self.n_jobs)
        bank = _BANKS[self.covariance_type].flat(n_states, centre, np.maximum(variance, self.min_covar))
        bank = bank.updated(bank.accumulate(X, states, self.n_jobs), self.min_covar)
        while bank.sizes[0] < self.n_mix:
            bank = bank.split(min(2 * bank.sizes[0], self.n_mix))
            for _ in range(3):
                bank = bank.updated(bank.accumulate(X, states, self.n_jobs), self.min_covar)
        return bank

    def _expect(self, X: NDArray[Any], batches: list[_Batch], graph: Graph, bank: Mixtures) -> _Stats:
        def gather(batch: _Batch) -> _Stats:
            found = forward_backward(graph, bank.score(X, self.n_jobs, batch.rows), batch.lengths)
            stats = bank.accumulate(X[batch.rows], found.posteriors, self.n_jobs)
            return _Stats(_total(found.log_likelihoods, batch), found.start_counts, found.arc_counts, stats)

        return sum_chunks(gather, batches, self.n_jobs)

    def _maximise(self, bank: Mixtures, stats: MixtureStats) -> Mixtures:
        # As in hmmlearn, a mixture's variances are taken about the means that it had, and a single Gaussian's about
        # its new mean. Both raise the likelihood, and they settle at the same point.
        means, variances = bank.moments(stats, recentre="m" in self.params and self.n_mix == 1)
        return type(bank)(
            bank.new_weights(stats) if "w" in self.params else bank.weights,
            means if "m" in self.params else bank.means,
            bank.floored(variances, self.min_covar) if "c" in self.params else bank.variances,
            bank.sizes,
        )

    def _has_settled(self, before: float, after: float) -> bool:
        return self.tol > 0 and -_ROUNDING * abs(after) <= after - before < self.tol

    def _search(self, X: ArrayLike, lengths: ArrayLike | None, search: Any) -> list[NDArray[Any]]:
        graph, bank = self._parts()
        frames = checks.as_matrix(X, self, finite=False, width=bank.means.shape[1])

        def run(batch: _Batch) -> tuple[NDArray[Any], ...]:
            results = search(graph, bank.score(frames, self.n_jobs, batch.rows), batch.lengths)
            _total(results[0], batch)
            return results

        results = map_chunks(run, _batches(graph, bank, _checked_lengths(lengths, len(frames))), self.n_jobs)
        return [np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*results, strict=True)]

    def _given(self) -> dict[str, NDArray[np.float64]]:
        """The attributes as they are now: users set them by hand, for one Gaussian also in GaussianHMM's shapes."""
        given = {name: np.asarray(vars(self)[name], float) for name in _LETTERS.values() if name in vars(self)}
        if self.n_mix == 1:
            if "weights_" not in given:
                given["weights_"] = np.ones((self.n_components, 1))
            for name, n_axes in (("means_", 2), ("covars_", 2 + (self.covariance_type == "full"))):
                if name in given and given[name].ndim == n_axes:
                    given[name] = given[name][:, None]
        return given

    def _parts(self) -> tuple[Graph, Mixtures]:
        given = self._given()
        if missing := [name for name in _LETTERS.values() if name not in given]:
            raise NotFittedError(f"This GMMHMM has no {', '.join(missing)}. Call fit first, or set them.")
        start, transitions, *mixtures = map(given.__getitem__, _LETTERS.values())
        graph = self._derived(self._graph, start, transitions, self._ends_last())
        return graph, self._derived(self._bank, self.covariance_type, *mixtures)

    def _graph(self, start: NDArray[Any], transitions: NDArray[Any], ends_last: bool) -> Graph:
        n_states = self.n_components
        checks.require_probabilities("startprob_", start, (n_states,))
        checks.require_probabilities("transmat_", transitions, (n_states, n_states))
        graph = Graph.from_matrix(
            transitions, start, np.eye(1, n_states, n_states - 1)[0] if ends_last else np.ones(n_states)
        )
        if graph.shortest_path < 0:
            raise InputError('No path reaches the last state. Allow a transition to it, or use end="any".')
        return graph

    def _bank(self, kind: str, weights: NDArray[Any], means: NDArray[Any], covars: NDArray[Any]) -> Mixtures:
        checks.require_choice("covariance_type", kind, _BANKS)
        checks.require_probabilities("weights_", weights, (self.n_components, self.n_mix))
        checks.require_shape("means_", means, (self.n_components, self.n_mix, None))
        checks.require_shape("covars_", covars, means.shape + means.shape[2:] * (kind == "full"))
        flat = (array.reshape(weights.size, *array.shape[2:]) for array in (weights, means, covars))
        return _BANKS[kind](next(flat), next(flat), next(flat), np.full(self.n_components, self.n_mix))

    def _arrays_of(self, bank: Mixtures) -> dict[str, NDArray[np.float64]]:
        arrays = {"weights_": bank.weights, "means_": bank.means, "covars_": bank.variances}
        return {name: array.reshape(self.n_components, self.n_mix, *array.shape[1:]) for name, array in arrays.items()}

    def _allowed(self) -> NDArray[np.bool_]:
        count = self.n_components
        if isinstance(self.topology, str):
            checks.require_choice("topology", self.topology, ("ergodic", "left-right"))
            return np.eye(count, dtype=bool) | np.eye(count, k=1, dtype=bool) | (self.topology == "ergodic")
        mask = np.asarray(self.topology, bool)
        if mask.shape != (count, count) or not mask.any(axis=1).all():
            raise InputError(f"A topology mask must be {count} x {count}, and allow a transition from every state.")
        return mask

    def _is_left_right(self) -> bool:
        if isinstance(self.topology, str):
            return self.topology == "left-right"
        return not np.tril(self._allowed(), -1).any()

    def _ends_last(self) -> bool:
        checks.require_choice("end", self.end, (None, "last", "any"))
        return self._is_left_right() if self.end is None else self.end == "last"

    def _check_settings(self) -> None:
        checks.require_count("n_components", self.n_components, 1, MOST_STATES)
        checks.require_count("n_mix", self.n_mix, 1, MOST_MIX)
        checks.require_count("n_iter", self.n_iter, 0)
        checks.require_choice("covariance_type", self.covariance_type, _BANKS)
        thread_count(self.n_jobs)
        if self.tol != -np.inf:  # hmmlearn's way to run every iteration
            checks.require_number("tol", self.tol, -np.inf)
        for floor in np.ravel(self.min_covar).tolist():
            checks.require_number("min_covar", floor)
        for name in ("params", "init_params"):
            if not isinstance(letters := getattr(self, name), str) or set(letters) - set(_LETTERS):
                raise InputError(f"{name} is {letters!r}. Use letters from 'stmcw'.")

    def _check_loaded(self) -> None:
        self._check_settings()
        self._parts()[1].whiteners()


def _checked_lengths(lengths: ArrayLike | None, n_frames: int) -> NDArray[np.int64]:
    if lengths is None:
        return np.array([n_frames], np.int64)
    counts = np.asarray(lengths)
    if counts.ndim != 1 or counts.dtype.kind not in "iu" or not counts.size or counts.min() < 1:
        raise InputError("lengths must list each sequence's number of frames, and each needs at least one.")
    if counts.max() > n_frames or counts.sum() != n_frames:
        raise InputError(f"lengths add up to {counts.sum()} frames, but X has {n_frames}.")
    return counts.astype(np.int64, copy=False)


def _batches(graph: Graph, bank: Mixtures, lengths: NDArray[np.int64]) -> list[_Batch]:
    if lengths[shortest := lengths.argmin()] < graph.shortest_path:
        raise SequenceTooShortError(
            f"Sequence {shortest} has {lengths[shortest]} frames, but the last state is {graph.shortest_path} away. "
            'Use fewer states, a topology with skips, or end="any".'
        )
    ends = lengths.cumsum()
    chunks = bank.chunks(int(ends[-1]), extra_work=600 + 8 * len(graph.sources))
    lasts = sorted({*ends.searchsorted([chunk.stop for chunk in chunks]).tolist()})
    return [
        _Batch(slice(int(ends[first] - lengths[first]), int(ends[last])), lengths[first : last + 1])
        for first, last in zip([0, *(last + 1 for last in lasts)], lasts, strict=False)
    ]


def _total(scores: NDArray[np.float64], batch: _Batch) -> float:
    if (total := float(scores.sum())) == -np.inf:
        raise InputError(
            f"No path of {batch.lengths[scores.argmin()]} frames ends in the last state. "
            'Allow more transitions, or use end="any".'
        )
    return total
