"""The states that an utterance may pass through: its words in order, their variants, and optional pauses.

How long a state lasts is part of its score (see `PhoneModels`), so one graph serves through all of training.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.lexicons import Word
from fastspeech.models.graph import Graph

STATES = 3  # of a phone, and so its fewest frames
PAUSE = -1
SURPLUS = 1.5  # An utterance with an open side is given so many times the words that it should hold.

type OpenSide = Literal["start", "end"] | None

_PAUSE_WEIGHT = math.log(1e-5)  # Small, or the closures of stops would turn into pauses.
_ADVANCE_WEIGHT = math.log(0.5)
_EDGE = -1  # where a link from the start comes from


def fewest_frames(words: Sequence[Word]) -> int:
    return STATES * sum(min((len(each.phones) for each in word.pronunciations), default=0) for word in words)


class Units:
    """Every phone and pause that may occur, with its `labels` (empty for a pause) and its word's place in `owners`."""

    def __init__(self, words: Sequence[Word]) -> None:
        self.labels: list[str] = []
        self.owners: list[int] = []
        self._links: list[tuple[int, int, float]] = []
        exits = [_EDGE]
        for position, word in enumerate(words):
            entries, exits = [*exits, self._add("", PAUSE, exits, _PAUSE_WEIGHT if position else 0)], []
            for phones, probability in word.pronunciations:
                last = self._add(phones[0], position, entries, math.log(probability))
                for phone in phones[1:]:
                    last = self._add(phone, position, [last], 0)
                exits.append(last)
        self._exits = [*exits, self._add("", PAUSE, exits, 0)]

    def _add(self, label: str, owner: int, after: list[int], weight: float) -> int:
        unit = len(self.labels)
        self._links += [(source, unit, weight) for source in after]
        self.labels.append(label)
        self.owners.append(owner)
        return unit

    def graph(self, columns_of: Callable[[str], Sequence[int]]) -> Graph:
        """Each unit becomes a run of states, one for each of its label's columns. Arc s is the loop of state s.

        If there is a column more than STATES, the first is for the unit's first frame alone, and the second may be
        skipped.
        """
        columns = {label: columns_of(label) for label in set(self.labels)}
        emits = np.array([columns[label] for label in self.labels])
        states = np.arange(emits.size).reshape(emits.shape)
        loops = np.zeros(emits.shape)
        steps = [(states[:, :-1].ravel(), states[:, 1:].ravel(), _ADVANCE_WEIGHT)]
        if emits.shape[1] > STATES:
            loops[:, 0] = -np.inf
            steps = [(*steps[0][:2], _ADVANCE_WEIGHT / 2), (states[:, 0], states[:, 2], _ADVANCE_WEIGHT)]

        links = np.array(self._links)
        opening, inner = links[links[:, 0] == _EDGE], links[links[:, 0] != _EDGE]
        start, final = np.full((2, emits.size), -np.inf)
        start[states[opening[:, 1].astype(int), 0]] = opening[:, 2]
        final[states[self._exits, -1]] = 0
        arcs = [
            (states.ravel(), states.ravel(), loops.ravel()),
            *((sources, targets, np.full(len(sources), weight)) for sources, targets, weight in steps),
            (states[inner[:, 0].astype(int), -1], states[inner[:, 1].astype(int), 0], inner[:, 2] + _ADVANCE_WEIGHT),
        ]
        sources, targets, weights = map(np.concatenate, zip(*arcs, strict=True))
        return Graph(emits.ravel(), sources, targets, weights, start, final)


def opened(graph: Graph, side: OpenSide, stay: float) -> Graph:
    """A graph from `Units` that may start, or end, in any state. The first STATES columns are a pause's."""
    # Paths now differ in their number of steps, so each must cost what it is worth.
    steps = np.cumsum(graph.emits >= STATES) * (math.log(1 - stay) - _ADVANCE_WEIGHT)
    start, final = (graph.start, steps) if side == "end" else (steps[-1] - steps, graph.final)
    return Graph(graph.emits, graph.sources, graph.targets, graph.log_weights, start, final)


def chain_of(graph: Graph, states: NDArray[np.intp]) -> Graph:
    """These states of a graph from `Units`, one after another. Here too, arc s is the loop of state s."""
    places = np.arange(len(states))
    start, final = np.full((2, len(states)), -np.inf)
    start[0] = final[-1] = 0
    sources, targets = np.concatenate([places, places[:-1]]), np.concatenate([places, places[1:]])
    weights = np.concatenate([graph.log_weights[states], np.zeros(len(states) - 1)])
    return Graph(graph.emits[states], sources, targets, weights, start, final)
