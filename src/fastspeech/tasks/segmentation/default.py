"""The default recipe: the best path through the network's evidence, under the learned order and durations."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.audio import Audio
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, WindowedViterbi
from fastspeech.tasks.segmentation.blocks import Block, Segments
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT, PhoneEvidence, place_boundaries
from fastspeech.tasks.segmentation.examples import Example
from fastspeech.tasks.segmentation.lessons import PHASES, PLACES
from fastspeech.tasks.segmentation.order import Chain, LabelOrder

PRIOR_WEIGHT = 0.4
BOUNDARY_WEIGHT = 2.0
ENTRY_BONUS = 2.5
LONGEST_CHAIN = 8
_LAG_FRAMES = 300


class _Search(NamedTuple):
    graph: Graph
    labels: NDArray[np.intp]  # of each state


class NetworkRecipe(Estimator):
    frame_shift = FRAME_SHIFT

    def __init__(self, max_frames: int | None = None, random_state: Any = None, n_jobs: int | None = None) -> None:
        self.max_frames = max_frames
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, given: Sequence[Example]) -> Self:
        self.evidence_ = PhoneEvidence(self.max_frames, self.random_state, self.n_jobs).learn(given)
        self.order_ = LabelOrder().fit([example.tier for example in given], self.labels)
        return self

    @property
    def labels(self) -> list[str]:
        return self.evidence_.labels_

    def segment(self, audio: Audio) -> Segments:
        self.evidence_.n_jobs = self.n_jobs
        return self.decode(self.evidence_.blocks(audio))

    def decode(self, blocks: Iterator[Block]) -> Segments:
        first = next(blocks)
        graph, state_labels = self._searches[self.order_.repeats_in(first.seconds)]
        if len(first.rows) < graph.shortest_path:
            shares = np.exp(first.rows[:, :-PLACES]).mean(axis=0).reshape(-1, PHASES).sum(axis=1)
            return Segments(np.array([0, first.seconds]), shares.argmax(keepdims=True), shares.max(keepdims=True))
        search, tracer = WindowedViterbi(graph, _LAG_FRAMES), _Tracer(first.rows.shape[1])
        for block in chain([first], blocks):
            tracer.add(block.rows, state_labels[search.push(self._scores(block.rows))])
        tracer.add(first.rows[:0], state_labels[search.finish()])
        return tracer.segments(block.seconds)

    def _scores(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """A column for each phase of each label, and then one for each label's first frame."""
        classes = rows.shape[1] - PLACES
        scores = np.empty((len(rows), classes + classes // PHASES), np.float32)
        np.subtract(rows[:, :classes], self._log_priors, out=scores[:, :classes])
        np.add(scores[:, self._openings], BOUNDARY_WEIGHT * rows[:, classes, None], out=scores[:, classes:])
        return scores

    @cached_property
    def _log_priors(self) -> NDArray[np.float32]:
        counts = self.evidence_.counts_.ravel() + 50.0
        return (PRIOR_WEIGHT * np.log(counts / counts.sum())).astype(np.float32)

    @cached_property
    def _openings(self) -> NDArray[np.intp]:
        return self.evidence_.phase_columns()[:, 0]

    @cached_property
    def _searches(self) -> list[_Search]:
        """For one utterance and, where the corpus has a shape, for a recording that repeats it."""
        order, chains = self.order_, []
        for label, (opening, middle, closing) in enumerate(self.evidence_.phase_columns()):
            # One state a frame of the label's shortest duration. Its first frame answers for the boundary.
            count = int(np.clip(0.7 * order.shortest_[label] / FRAME_SHIFT, 3, LONGEST_CHAIN))
            columns = [
                self.evidence_.counts_.size + label,
                *[opening] * min(count - 3, 1),
                *[middle] * max(count - 3, 1),
                closing,
            ]
            spare = max(order.typical_[label] / FRAME_SHIFT - count, 1) / (count - 1)
            stay, leave = np.log([spare / (1 + spare), 1 / (1 + spare)])
            chains.append(Chain(columns, [-np.inf] + [stay] * (count - 1), [0] + [leave] * (count - 1)))
        labels = order.units_.repeat([len(chains[unit].columns) for unit in order.units_])
        return [
            _Search(order.graph(chains, 1.0, ENTRY_BONUS, repeating), labels)
            for repeating in (False, True)[: 1 + order.shaped_]
        ]

    def _check_loaded(self) -> None:
        if not (isinstance(self.evidence_, PhoneEvidence) and isinstance(self.order_, LabelOrder)):
            raise ValueError("the segmenter has parts of the wrong kind")
        if len(self.order_.kinds_) != len(self.labels) or min(each.graph.shortest_path for each in self._searches) < 0:
            raise ValueError("the label order does not fit the labels")


class _Tracer:
    """Turns frames' labels into segments as they are settled, and holds only the rows that it still needs."""

    _KEPT = 2  # frames before a boundary that have a say in its place

    def __init__(self, width: int) -> None:
        self.rows = np.empty((0, width), np.float32)
        self.origin = self.settled = 0  # the frame of the first row held; the frames labelled so far
        self.label, self.total = -1, 0.0
        self.found: list[tuple[NDArray[Any], ...]] = []

    def add(self, rows: NDArray[np.float32], labels: NDArray[np.intp]) -> None:
        self.rows = np.concatenate([self.rows, rows]) if len(self.rows) else rows
        if not len(labels):
            return
        frames = np.arange(len(labels)) + (self.settled - self.origin)
        shares = np.exp(self.rows[frames[:, None], labels[:, None] * PHASES + np.arange(PHASES)]).sum(axis=1)
        totals = np.concatenate([[self.total], shares]).cumsum()
        starts = (labels != np.concatenate([[self.label], labels[:-1]])).nonzero()[0]
        times = place_boundaries(self.rows, frames[starts]) + self.origin * FRAME_SHIFT
        self.found.append((times, labels[starts], starts + self.settled, totals[starts]))
        self.label, self.total, self.settled = int(labels[-1]), totals[-1], self.settled + len(labels)
        dropped = max(self.settled - self._KEPT - self.origin, 0)
        self.rows, self.origin = self.rows[dropped:], self.origin + dropped

    def segments(self, seconds: float) -> Segments:
        self.found.append(
            (np.array([seconds]), np.array([], np.intp), np.array([self.settled]), np.array([self.total]))
        )
        edges, labels, frames, totals = map(np.concatenate, zip(*self.found, strict=True))
        edges[0] = 0
        edges[-2] = min(edges[-2], (edges[max(len(edges) - 3, 0)] + 9 * seconds) / 10)
        return Segments(edges, labels, np.minimum((totals[1:] - totals[:-1]) / (frames[1:] - frames[:-1]), 1))
