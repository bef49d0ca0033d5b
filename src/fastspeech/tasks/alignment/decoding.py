"""Aligns one short utterance, and judges whether its transcript fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.audio import Samples
from fastspeech.io.lexicons import Word
from fastspeech.models.checks import require_number
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, forward_backward, viterbi
from fastspeech.tasks.alignment.acoustics import SAMPLE_RATE, Frames, frames_of, is_steady
from fastspeech.tasks.alignment.graphs import STATES, Units, chain_of
from fastspeech.tasks.alignment.phone_models import PhoneModels
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT, PhoneEvidence, place_boundaries
from fastspeech.tasks.segmentation.lessons import PHASES, PLACES

STRAY_COST = 3.0  # A pause can hold any sound, at this price a frame.

_BEAM = 400.0
_PRIOR_WEIGHT = 0.5
_BOUNDARY_WEIGHT = 2.0
_UNHEARD_COST = 3.0  # under the network's best label, for a phone that it has not learned
_TRUSTED_FRAMES = 1000  # With so many for each label, the network counts as much as the phone HMMs.

_WORST_MISFIT = 4.0
_PHONE_FRAMES = 8, 30  # A squeezed phone counts as a whole one, and a drawn-out one as no more than a long one.
_STRAY_MISFIT, _STRAY_FRAMES = 2.0, 20


class Path(NamedTuple):
    """An utterance's phones and pauses. A frame's misfit is how far its phone's score is under the best phone's."""

    edges: NDArray[np.float64]  # seconds, one more than there are segments
    labels: list[str]
    owners: list[int]  # each one's word, or PAUSE
    confidences: NDArray[np.float64]
    misfits: NDArray[np.float64]  # the mean of each segment's frames
    strays: NDArray[np.intp]  # each segment's frames that plainly are another sound
    is_steady: bool

    @property
    def spoken(self) -> NDArray[np.intp]:
        return np.flatnonzero([bool(label) for label in self.labels])


class Decoder(Estimator):
    """`usual_misfit` is that of the phones in training, which grows with the number of phones that sound alike."""

    def __init__(self, models: PhoneModels, evidence: PhoneEvidence | None = None, usual_misfit: float = 0.0) -> None:
        self.models, self.evidence, self.usual_misfit = models, evidence, usual_misfit

    def decode(self, samples: Samples, words: Sequence[Word]) -> Path:
        """The utterance must have at least `fewest_frames(words)`."""
        rows = None if self.evidence is None else self.evidence(samples).rows
        path = self.decode_frames(frames_of([samples]), words, rows)
        path.edges[-1] = len(samples) / SAMPLE_RATE
        return path

    def decode_frames(self, frames: Frames, words: Sequence[Word], rows: Frames | None = None) -> Path:
        """`rows` are the network's, if it is to have a say."""
        units = Units(words)
        numbers = {label: number for number, label in enumerate(dict.fromkeys(["", *units.labels]))}
        scores = self.models.score(frames)
        scores -= scores.max(axis=1, keepdims=True)
        states = scores[:, [self.models.columns(label) for label in numbers]]  # frames, labels, STATES
        heard = states.copy()
        np.maximum(states[:, 0, 1], -STRAY_COST, out=states[:, 0, 1])
        if rows is not None:
            rows = rows.take(np.arange(len(frames)), axis=0, mode="clip")
            states, network_shares = self._with_evidence(states, rows, list(numbers))

        width, table = states.shape[2], states.reshape(len(frames), -1)
        graph = units.graph(lambda label: range(width * numbers[label], width * (numbers[label] + 1)))
        path = viterbi(graph, table, beam=_BEAM)[1]
        starts = np.flatnonzero(np.diff(path // width, prepend=-1))
        chosen, lengths = path[starts] // width, np.diff(starts, append=len(path))
        inner = _expected_starts(graph, chosen, width, table) if rows is None else place_boundaries(rows, starts[1:])

        aligned = np.arange(len(path)), graph.emits[path] // width
        own = heard[aligned]
        shares = np.exp(own).sum(axis=1) / np.exp(scores).sum(axis=1)
        if rows is not None:
            shares += self._trust * (network_shares[aligned] - shares)
        misfits = -own.max(axis=1)
        return Path(
            np.concatenate([[0], inner, [len(frames) * FRAME_SHIFT]]),
            [units.labels[unit] for unit in chosen.tolist()],
            [units.owners[unit] for unit in chosen.tolist()],
            np.clip(np.add.reduceat(shares, starts) / lengths, 0, 1),
            np.add.reduceat(misfits, starts) / lengths,
            np.add.reduceat(misfits > _STRAY_MISFIT, starts),
            is_steady(frames),
        )

    def doubts(self, path: Path) -> Iterator[tuple[float, float, str]]:
        """Where the sound and the words disagree: from when to when, and how."""
        edges, spoken = path.edges.tolist(), path.spoken
        if path.is_steady and len(spoken):
            yield 0.0, edges[-1], "no speech"
            return
        found = [
            (edges[at], edges[at + 1], "sound without words" if label == "" else f"{label!r} was not in training")
            for at, label in enumerate(path.labels)
            if (path.strays[at] >= _STRAY_FRAMES if label == "" else not self.models.knows(label))
        ]
        # The run of phones that is the most beyond the usual. The limits suit corpora of 5 to 400 phones.
        excess = np.minimum(path.misfits[spoken], _WORST_MISFIT) - (0.1 + 2 * self.usual_misfit)
        totals = np.cumsum([0, *excess * np.clip(np.diff(path.edges)[spoken] / FRAME_SHIFT, *_PHONE_FRAMES)])
        rises = totals - np.minimum.accumulate(totals)
        if rises[stop := rises.argmax()] > 15 + 130 * self.usual_misfit:
            found.append((edges[spoken[totals[:stop].argmin()]], edges[spoken[stop - 1] + 1], "other sounds"))
        yield from sorted(found)

    @property
    def _trust(self) -> float:
        assert self.evidence is not None
        return min(float(self.evidence.counts_.sum(axis=1).mean()) / _TRUSTED_FRAMES, 1)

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
        np.maximum(phases[:, 0], best[:, 0] - 3 * STRAY_COST, out=phases[:, 0])
        scores = (states + self._trust * phases)[:, :, [0, *range(STATES)]]
        scores[:, :, 0] += self._trust * _BOUNDARY_WEIGHT * rows[:, -PLACES, None]
        return scores, np.exp(rows[:, PHASES * known[:, None] + np.arange(PHASES)]).sum(axis=2) * (known >= 0)

    def _check_loaded(self) -> None:
        if not (isinstance(self.models, PhoneModels) and isinstance(self.evidence, PhoneEvidence | None)):
            raise ValueError("the aligner has parts of the wrong kind")
        require_number("usual_misfit", self.usual_misfit, 0, _WORST_MISFIT)


def _expected_starts(graph: Graph, units: NDArray[np.int32], width: int, scores: Frames) -> NDArray[np.float64]:
    """Seconds, for all units but the first: the mean over every path through them, which falls between frames."""
    states = (units[:, None] * width + np.arange(width)).ravel()
    stays = forward_backward(chain_of(graph, states), scores, beam=_BEAM).arc_counts[: len(states)]
    return (stays + 1).cumsum()[width - 1 : -1 : width] * FRAME_SHIFT
