"""The order and the durations of labels, learned from tiers, as a graph to search."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.tiers import IntervalTier
from fastspeech.models.checks import require_number, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph
from fastspeech.tasks.scoring import SILENCES

# A corpus has a shape if nearly all its tiers have one small number of phones, or one of a few very small numbers.
SHAPED_SHARE = 0.95
LEAST_TIERS_OF_A_SHAPE = 4
LONGEST_ONLY_SHAPE = 6
LONGEST_OF_SEVERAL_SHAPES = 3
# A recording this much longer than any in training may hold the shape many times.
REPEATING_LENGTH = 1.25
REPEAT_PROBABILITY = 1e-15  # Neighbouring frames say much the same, so a real repeat earns far more.
NO_SPEECH_PROBABILITY = 1e-6
MAX_UNITS = 8000


class Chain(NamedTuple):
    """The states that one label passes through, left to right."""

    columns: Sequence[int]
    stays: Sequence[float]  # each state's log-weight for staying; -inf for exactly one frame
    leaves: Sequence[float]


class LabelOrder(Estimator):
    """Which unit may follow which. A unit is a label or, in a corpus with a shape, a label at one place in the shape.

    `transitions_` holds probabilities; its last row and column stand for a recording's start and end. `kinds_` gives
    one number to labels that share a place. `shortest_` and `typical_` are each label's durations in seconds.
    """

    def __init__(self) -> None:
        pass

    def fit(self, tiers: Sequence[IntervalTier], labels: Sequence[str]) -> Self:
        number = {label: index for index, label in enumerate(labels)}
        sequences = [[number[label] for label in tier.labels] for tier in tiers]
        silences = [index for index, label in enumerate(labels) if label in SILENCES]
        cores = [_without_edges(sequence, silences) for sequence in sequences]
        lengths = _shape_lengths(cores)
        self.shaped_ = bool(lengths)
        if self.shaped_:
            self._fit_shapes(sequences, [core for core in cores if len(core) in lengths], silences, len(labels))
        else:
            self._fit_bigram(sequences, len(labels))
        durations: list[list[float]] = [[] for _ in labels]
        for tier in tiers:
            for item in tier:
                durations[number[item.label]].append(item.duration)
        # The shortest of a few examples is far above the shortest that there can be.
        self.shortest_ = np.array([sorted(each)[len(each) // 50] * len(each) / (len(each) + 5) for each in durations])
        self.typical_ = np.array([np.median(each) for each in durations])
        self.longest_ = float(max(tier.end - tier.start for tier in tiers))
        return self

    def _fit_bigram(self, sequences: Sequence[list[int]], count: int) -> None:
        pairs = np.array([pair for sequence in sequences for pair in pairwise([count, *sequence, count])])
        counts = np.zeros((count + 1, count + 1))
        np.add.at(counts, tuple(pairs.T), 1)
        # Witten-Bell: a label that has had many different successors is likely to have new ones.
        counts += np.maximum((counts > 0).sum(axis=1, keepdims=True), 1) * counts.sum(axis=0) / counts.sum()
        np.fill_diagonal(counts, 0)
        self.units_, self.kinds_ = np.arange(count), np.arange(count)
        self.transitions_ = counts / counts.sum(axis=1, keepdims=True)

    def _fit_shapes(self, sequences: list[list[int]], cores: list[list[int]], silences: list[int], count: int) -> None:
        seen: dict[tuple[int, int], Counter[int]] = {}
        for core in cores:
            for place, label in enumerate(core):
                seen.setdefault((len(core), place), Counter())[label] += 1
        self.kinds_ = np.arange(count)
        for labels in seen.values():
            self.kinds_[np.isin(self.kinds_, self.kinds_[list(labels)])] = self.kinds_[min(labels)]
        units: list[int] = []

        def add_place(labels: Sequence[int], counts: Counter[int]) -> tuple[list[int], NDArray[np.float64]]:
            units.extend(labels)
            return list(range(len(units) - len(labels), len(units))), np.array(
                [counts[label] + 0.5 for label in labels]
            )

        opening, closing = (add_place(silences, Counter(each[end] for each in sequences)) for end in (0, -1))
        places = {
            key: add_place(np.flatnonzero(self.kinds_ == self.kinds_[min(counts)]).tolist(), counts)
            for key, counts in sorted(seen.items())
        }
        self.units_, edge = np.array(units), [len(units)]
        weights = np.zeros((len(units) + 1, len(units) + 1))
        weights[np.ix_(edge, opening[0])] = opening[1]
        weights[np.ix_(closing[0], edge)] = 1
        weights[np.ix_(opening[0], edge)] = NO_SPEECH_PROBABILITY * len(cores)
        bare_start, bare_end = (sum(each[end] not in silences for each in sequences) + 0.5 for end in (0, -1))
        for (length, place), (own, counts) in places.items():
            weights[np.ix_(places[length, place - 1][0] if place else opening[0], own)] = counts
            if place == 0:
                weights[np.ix_(edge, own)] = counts * bare_start / len(cores)
            if place == length - 1:
                weights[np.ix_(own, closing[0] + edge)] = np.append(closing[1], bare_end)
        weights[:-1, :-1][self.units_[:, None] == self.units_] = 0
        self.transitions_ = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)

    def repeats_in(self, seconds: float) -> bool:
        return self.shaped_ and seconds > REPEATING_LENGTH * self.longest_

    def graph(self, chains: Sequence[Chain], weight: float, bonus: float = 0.0, repeating: bool = False) -> Graph:
        """Each unit as its label's chain. Entering one earns `bonus` plus `weight` times the order's log-probability.

        A recording may start and end in the middle of a chain.
        """
        transitions = self.transitions_.copy()
        if repeating:
            again = (
                REPEAT_PROBABILITY * np.outer(transitions[:-1, -1], transitions[-1, :-1] / transitions[-1].max()) ** 0.1
            )
            transitions[:-1, :-1] += again * (self.units_[:, None] != self.units_)
        with np.errstate(divide="ignore"):
            logs = weight * np.log(transitions)
        own = [chains[unit] for unit in self.units_.tolist()]
        columns, stays, leaves = map(np.concatenate, zip(*own, strict=True))
        sizes = np.array([len(chain.columns) for chain in own])
        lasts = np.cumsum(sizes) - 1
        looping, inner = np.flatnonzero(stays > -np.inf), np.setdiff1d(np.arange(len(columns)), lasts, True)
        before, after = np.nonzero(transitions[:-1, :-1])
        return Graph(
            columns,
            np.concatenate([looping, inner, lasts[before]]),
            np.concatenate([looping, inner + 1, (lasts - sizes + 1)[after]]),
            np.concatenate([stays[looping], leaves[inner], leaves[lasts[before]] + logs[before, after] + bonus]),
            logs[-1, :-1].repeat(sizes),
            logs[:-1, -1].repeat(sizes),
        )

    def _check_loaded(self) -> None:
        require_shape("kinds_", self.kinds_, (None,), "i")
        require_shape("units_", self.units_, (None,), "i")
        require_shape("transitions_", self.transitions_, (len(self.units_) + 1,) * 2)
        require_shape("shortest_", self.shortest_, self.kinds_.shape)
        require_shape("typical_", self.typical_, self.kinds_.shape)
        require_number("longest_", self.longest_)
        if not (0 < len(self.units_) <= MAX_UNITS and 0 <= self.units_.min() <= self.units_.max() < len(self.kinds_)):
            raise ValueError("a unit has no label")
        if self.transitions_.min() < 0 or not self.transitions_[-1].any() or not isinstance(self.shaped_, bool):
            raise ValueError("the label order is not one of probabilities")


def _without_edges(sequence: list[int], silences: list[int]) -> list[int]:
    return sequence[sequence[0] in silences : len(sequence) - (sequence[-1] in silences)]


def _shape_lengths(cores: Sequence[list[int]]) -> set[int]:
    """The numbers of phones that the corpus's shapes have; none for free speech."""
    counts = Counter(map(len, cores))
    common = {length: count for length, count in counts.items() if length and count >= LEAST_TIERS_OF_A_SHAPE}
    only = {length for length, _ in counts.most_common(1) if length in common and length <= LONGEST_ONLY_SHAPE}
    several = {length for length in common if length <= LONGEST_OF_SEVERAL_SHAPES}
    for lengths in (several, only):
        kept = [core for core in cores if len(core) in lengths]
        if len(kept) >= SHAPED_SHARE * len(cores):
            return lengths
    return set()
