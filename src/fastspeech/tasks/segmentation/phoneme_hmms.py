"""One HMM for each phoneme, to recognise segments that have been cut out."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.threads import map_chunks
from fastspeech.models.checks import require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, best_endings
from fastspeech.models.hmm import GMMHMM
from fastspeech.models.mixtures import DiagonalMixtures
from fastspeech.progress import listening

STATES = 3
MOST_COMPONENTS = 4
MOST_SEGMENTS = 500  # of one phoneme, in training
_FRAMES_PER_COMPONENT = 300


class PhonemeHMMs(Estimator):
    """Left-to-right models in one bank, so that one search scores them all. Features have unit variance."""

    def __init__(self) -> None:
        pass

    def fit(
        self,
        frames: NDArray[np.float32],
        lengths: NDArray[np.intp],
        classes: NDArray[np.intp],
        n_classes: int,
        random: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """`lengths` cuts the frames into segments, and `classes` names each."""
        starts, shuffled = lengths.cumsum() - lengths, random.permutation(len(classes))

        def fit_one(label: int) -> GMMHMM:
            own = shuffled[classes[shuffled] == label][:MOST_SEGMENTS]
            rows, counts = _stretched(starts[own], lengths[own])
            size = int(np.clip(len(rows) // _FRAMES_PER_COMPONENT, 1, MOST_COMPONENTS))
            with listening(None):
                return GMMHMM(STATES, size, 0.02, n_iter=8, tol=0, topology="left-right", n_jobs=1).fit(
                    frames[rows], counts
                )

        hmms, width = map_chunks(fit_one, range(n_classes), n_jobs), frames.shape[1]
        self.stays_ = np.array([hmm.transmat_.diagonal()[:-1] for hmm in hmms]).clip(0.01, 0.99)
        self.bank_ = DiagonalMixtures(
            np.concatenate([hmm.weights_.ravel() for hmm in hmms]),
            np.concatenate([hmm.means_.reshape(-1, width) for hmm in hmms]),
            np.concatenate([hmm.covars_.reshape(-1, width) for hmm in hmms]),
            np.repeat([hmm.n_mix for hmm in hmms], STATES),
        )
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """Phonemes, and values in a frame."""
        return len(self.stays_), self.bank_.means.shape[1]

    def score(self, frames: NDArray[np.float32], lengths: NDArray[np.intp], n_jobs: int | None) -> NDArray[np.float64]:
        """(segments, phonemes): the log-likelihood of each model's best path."""
        rows, counts = _stretched(lengths.cumsum() - lengths, lengths)
        return best_endings(self._graph, self.bank_.score(frames[rows], n_jobs), counts)[:, STATES - 1 :: STATES]

    @cached_property
    def _graph(self) -> Graph:
        states = np.arange(len(self.stays_) * STATES)
        stays = np.pad(self.stays_, ((0, 0), (0, 1)), constant_values=1).ravel()
        inner = states[states % STATES < STATES - 1]
        start, final = (np.where(states % STATES == place, 0, -np.inf) for place in (0, STATES - 1))
        weights = np.log(np.concatenate([stays, 1 - stays[inner]]))
        return Graph(
            states, np.concatenate([states, inner]), np.concatenate([states, inner + 1]), weights, start, final
        )

    def _check_loaded(self) -> None:
        require_shape("stays_", self.stays_, (None, STATES - 1))
        if not isinstance(self.bank_, DiagonalMixtures) or self.bank_.n_pdfs != STATES * len(self.stays_):
            raise ValueError("the phoneme models do not fit their states")
        if not 0 < self.stays_.min() <= self.stays_.max() < 1:
            raise ValueError("a transition is no probability")


def _stretched(starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The segments' rows and lengths, with frames repeated in any segment that has fewer than a model has states."""
    counts = np.maximum(lengths, STATES)
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return starts.repeat(counts) + within * lengths.repeat(counts) // counts.repeat(counts), counts
