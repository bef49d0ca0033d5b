"""Aligns one short utterance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.audio import Samples
from fastspeech.io.lexicons import Word
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import viterbi
from fastspeech.tasks.alignment.acoustics import SAMPLE_RATE, Frames, frames_of
from fastspeech.tasks.alignment.graphs import STATES, Units
from fastspeech.tasks.alignment.phone_models import PhoneModels
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT, PhoneEvidence, place_boundaries
from fastspeech.tasks.segmentation.lessons import PHASES, PLACES

_BEAM = 400.0
_PRIOR_WEIGHT = 0.5
_UNHEARD_COST = 3.0  # under the network's best label, for a phone that it has not learned
STRAY_COST = 3.0


class Weights(NamedTuple):
    """How much the phone HMMs and the network's boundary odds count, beside the network's labels."""

    phones: float
    boundaries: float


class Path(NamedTuple):
    """An utterance's phones and pauses."""

    edges: NDArray[np.float64]  # seconds, one more than there are segments
    labels: list[str]
    owners: list[int]  # each one's word, or PAUSE
    confidences: NDArray[np.float64]
    misfits: NDArray[np.float32]  # frames: how far the aligned phone's score is under the best one's


class Decoder(Estimator):
    weights = Weights(1.0, 2.0)

    def __init__(self, models: PhoneModels, evidence: PhoneEvidence | None = None) -> None:
        self.models, self.evidence = models, evidence

    def doubts(self, path: Path) -> list[tuple[float, float, str]]:
        return [(0.0, path.edges[-1], "other sounds")] if path.misfits.mean() > 2 else []

    def _check_loaded(self) -> None:
        if not (isinstance(self.models, PhoneModels) and isinstance(self.evidence, PhoneEvidence | None)):
            raise ValueError("the aligner has parts of the wrong kind")

    def decode(self, samples: Samples, words: Sequence[Word], frames: Frames | None = None) -> Path:
        """The utterance must have at least `fewest_frames(words)`."""
        units = Units(words)
        numbers = {label: number for number, label in enumerate(dict.fromkeys(units.labels))}
        scores = self.models.score(frames_of([samples]) if frames is None else frames)
        scores -= scores.max(axis=1, keepdims=True)
        states = scores[:, [self.models.columns(label) for label in numbers]]  # frames, labels, STATES
        misfits = -states.max(axis=2)
        np.maximum(states[:, 0], -STRAY_COST, out=states[:, 0])  # A pause can hold any sound, at a price.
        shares = np.exp(states - np.log(np.exp(scores).sum(axis=1))[:, None, None]).sum(axis=2)
        shares[:, 0] /= STATES
        rows = None
        if self.evidence is not None:
            rows = self.evidence(samples).rows.take(np.arange(len(scores)), axis=0, mode="clip")
            states, shares = self._with_evidence(states, rows, list(numbers))

        width = states.shape[2]
        graph = units.graph(lambda label: range(width * numbers[label], width * (numbers[label] + 1)))
        path = viterbi(graph, states.reshape(len(states), -1), beam=_BEAM)[1]
        starts = np.flatnonzero(np.diff(path // width, prepend=-1))
        chosen = (path[starts] // width).tolist()
        aligned = np.arange(len(path)), graph.emits[path] // width
        inner = starts[1:] * FRAME_SHIFT if rows is None else place_boundaries(rows, starts[1:])
        return Path(
            np.concatenate([[0], inner, [len(samples) / SAMPLE_RATE]]),
            [units.labels[unit] for unit in chosen],
            [units.owners[unit] for unit in chosen],
            np.minimum(np.add.reduceat(shares[aligned], starts) / np.diff(starts, append=len(path)), 1),
            misfits[aligned],
        )

    def _with_evidence(self, states: Frames, rows: Frames, labels: list[str]) -> tuple[Frames, Frames]:
        """Scores with one more state in front, which earns the odds of a boundary; and each label's probability."""
        assert self.evidence is not None
        counts, columns = self.evidence.counts_.ravel() + 50.0, self.evidence.phase_columns()
        numbers = {label: number for number, label in enumerate(self.evidence.labels_)}
        known = np.array([numbers.get(label, -1) for label in labels])
        heard = rows[:, :-PLACES] - (_PRIOR_WEIGHT * np.log(counts / counts.sum())).astype(np.float32)
        phases = heard[:, columns[known]]
        phases[:, 0] = phases[:, 0].max(axis=1, keepdims=True)
        best = heard.max(axis=1)[:, None, None]
        phases[:, known < 0] = best - _UNHEARD_COST
        np.maximum(phases[:, 0], best[:, 0] - STRAY_COST * 3, out=phases[:, 0])
        scores = (self.weights.phones * states + phases)[:, :, [0, *range(STATES)]]
        scores[:, :, 0] += self.weights.boundaries * rows[:, -PLACES, None]
        shares = np.exp(rows[:, PHASES * known[:, None] + np.arange(PHASES)]).sum(axis=2) * (known >= 0)
        return scores, shares
