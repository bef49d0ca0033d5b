"""Best paths and path sums through a graph of emitting states: words, loops, label orders and alignments alike.

`scores` is (frames, columns) of log-likelihoods, and `lengths` cuts it into sequences. A sequence that no path fits
gets the score -inf. These functions stay on the calling thread and release the GIL.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.hmm import Plan, search
from fastspeech.errors import SequenceTooShortError

_UNKNOWN = 2**31 - 1


class Graph:
    """State s reads column `emits[s]`; arc a goes from `sources[a]` to `targets[a]` in one frame.

    `log_weights`, `start` and `final` are natural logarithms, with -inf to forbid. Searches run fastest when most arcs
    join states with neighbouring numbers. A graph never changes: build another to change a weight.
    """

    def __init__(
        self,
        emits: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        log_weights: ArrayLike,
        start: ArrayLike,
        final: ArrayLike,
    ) -> None:
        self.emits = np.ascontiguousarray(emits, np.int32)
        self.sources = np.ascontiguousarray(sources, np.int32)
        self.targets = np.ascontiguousarray(targets, np.int32)
        self.log_weights = np.ascontiguousarray(log_weights, np.float32)
        self.start = np.ascontiguousarray(start, np.float32)
        self.final = np.ascontiguousarray(final, np.float32)
        self.plan = Plan(self.emits, self.sources, self.targets, self.log_weights, self.start, self.final)

    @classmethod
    def from_matrix(cls, transitions: ArrayLike, start: ArrayLike, final: ArrayLike) -> Graph:
        """From probabilities, not logarithms. State s reads column s."""
        matrix = np.asarray(transitions)
        sources, targets = matrix.nonzero()
        with np.errstate(divide="ignore"):
            weights = np.log(matrix[sources, targets]), np.log(start), np.log(final)
        return cls(np.arange(len(weights[1])), sources, targets, *weights)

    @property
    def shortest_path(self) -> int:
        """The fewest frames that any path has, or -1 if there is no path."""
        return self.plan.shortest_path

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.emits, self.sources, self.targets, self.log_weights, self.start, self.final)


class Occupancy(NamedTuple):
    log_likelihoods: NDArray[np.float64]  # sequences
    posteriors: NDArray[np.float32]  # frames x columns
    arc_counts: NDArray[np.float64]  # arcs, summed over the sequences
    start_counts: NDArray[np.float64]  # states, summed over the sequences


def _prepare(
    scores: ArrayLike, lengths: ArrayLike | None
) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.float64]]:
    matrix = np.ascontiguousarray(scores, np.float32)
    counts = np.ascontiguousarray(len(matrix) if lengths is None else lengths, np.int64)
    return matrix, counts, np.empty(len(counts))


def viterbi(
    graph: Graph, scores: ArrayLike, lengths: ArrayLike | None = None, *, beam: float = np.inf
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Each sequence's best score, and each frame's state on the best path (-1 where there is none).

    With a `beam`, time and memory follow the run of states between the first and the last that are within it.
    """
    matrix, counts, totals = _prepare(scores, lengths)
    path = np.empty(len(matrix), np.int32)
    search(graph.plan, matrix, counts, totals, sums=False, beam=beam, path=path)
    return totals, path


def best_endings(
    graph: Graph, scores: ArrayLike, lengths: ArrayLike | None = None, *, beam: float = np.inf
) -> NDArray[np.float64]:
    """(sequences, states): the score of the best path that ends in each final state, and -inf for the others."""
    matrix, counts, totals = _prepare(scores, lengths)
    endings = np.full((len(counts), len(graph.emits)), -np.inf)
    search(graph.plan, matrix, counts, totals, sums=False, beam=beam, endings=endings)
    return endings


def forward(graph: Graph, scores: ArrayLike, lengths: ArrayLike | None = None) -> NDArray[np.float64]:
    """Each sequence's log-likelihood over all paths."""
    matrix, counts, totals = _prepare(scores, lengths)
    search(graph.plan, matrix, counts, totals, sums=True)
    return totals


def forward_backward(
    graph: Graph, scores: ArrayLike, lengths: ArrayLike | None = None, *, beam: float = np.inf
) -> Occupancy:
    """The expected use of each column, arc and starting state. A sequence without a path adds nothing."""
    matrix, counts, totals = _prepare(scores, lengths)
    posteriors, slots, starts = np.empty_like(matrix), np.zeros(graph.plan.n_slots), np.zeros(len(graph.emits))
    search(
        graph.plan, matrix, counts, totals, sums=True, beam=beam,
        posteriors=posteriors, slot_counts=slots, start_counts=starts,
    )  # fmt: skip
    return Occupancy(totals, posteriors, slots[graph.plan.slots], starts)


class WindowedViterbi:
    """Viterbi for input of any length in constant memory.

    Once `window` frames are waiting, the best path through them is found and all but its last `lag` frames are
    settled. The search goes on from the last settled state, so the pieces always join into a valid path. Give
    `n_frames`, if the total is known, so that no state is settled from which the end is out of reach.
    """

    def __init__(
        self, graph: Graph, lag: int, window: int | None = None, *, beam: float = np.inf, n_frames: int | None = None
    ) -> None:
        self.graph, self.lag, self.beam = graph, lag, beam
        self.window = max(window or 8 * lag, lag + 1)
        self.state = -1  # of the last settled frame; -1 starts the graph afresh
        self._frames_to_come = n_frames
        self._waiting: list[NDArray[np.float32]] = []
        self.n_waiting = 0

    def push(self, scores: ArrayLike) -> NDArray[np.int32]:
        """Add frames, and return the states of those that became settled."""
        matrix = np.asarray(scores, np.float32)
        settled = [np.empty(0, np.int32)]
        while len(matrix):
            # The same windows however the input is cut, so the same path too.
            taken, matrix = matrix[: self.window - self.n_waiting], matrix[self.window - self.n_waiting :]
            self._waiting.append(taken.copy())
            self.n_waiting += len(taken)
            if self._frames_to_come is not None:
                self._frames_to_come = max(0, self._frames_to_come - len(taken))
            if self.n_waiting == self.window:
                settled.append(self.settle(self.peek()[: self.window - self.lag]))
        return settled[-1] if len(settled) <= 2 else np.concatenate(settled)

    def peek(self, endings: NDArray[np.float64] | None = None) -> NDArray[np.int32]:
        """The best path so far through the waiting frames. `endings`, one for each state, receives their scores."""
        return self._search(_UNKNOWN if self._frames_to_come is None else self._frames_to_come, endings)

    def settle(self, states: NDArray[np.int32]) -> NDArray[np.int32]:
        """Accept the first part of a path from `peek`, and forget its frames."""
        if len(states):
            self._waiting = [self.waiting_scores()[len(states) :]]
            self.n_waiting -= len(states)
            self.state = int(states[-1])
        return states

    def finish(self) -> NDArray[np.int32]:
        """The states of the remaining frames, ending in a final state."""
        return self.settle(self._search(0, None))

    def waiting_scores(self) -> NDArray[np.float32]:
        if len(self._waiting) > 1:
            self._waiting = [np.concatenate(self._waiting)]
        return self._waiting[0]

    def _search(self, frames_after: int, endings: NDArray[np.float64] | None) -> NDArray[np.int32]:
        path = np.empty(self.n_waiting, np.int32)
        if endings is not None:
            endings.fill(-np.inf)
        if self.n_waiting:
            search(
                self.graph.plan, *_prepare(self.waiting_scores(), None), sums=False, beam=self.beam, path=path,
                previous=self.state, frames_after=frames_after, endings=None if endings is None else endings[None],
            )  # fmt: skip
            if path[0] < 0:
                raise SequenceTooShortError("No path through the model fits these frames.")
        return path
