"""One small HMM for each phone: the model, its statistics and its update."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastspeech.models.checks import require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.mixtures import DiagonalMixtures, MixtureStats
from fastspeech.tasks.alignment.acoustics import N_CEPSTRA, N_DIMS, Frames
from fastspeech.tasks.alignment.graphs import STATES
from fastspeech.tasks.scoring import SILENCES

# Neighbouring frames overlap and share deltas, so their likelihoods count for less than independent ones would.
ACOUSTIC_SCALE = 0.2
PAUSE_COLUMN = 1  # the middle state of silence

_MEAN_PRIOR_FRAMES = 10
_VARIANCE_PRIOR_FRAMES = 30
_DURATION_PRIOR_VISITS = 3
_FRAMES_A_GAUSSIAN = 50
# The outer states of silence take the fading of speech, which would otherwise lengthen the phones beside them.
_SILENCE_STAY = 0.3, 0.9, 0.3


@dataclass
class PhoneStats:
    frames: MixtureStats
    stays: NDArray[np.float64]  # columns: the expected frames that followed one of the same state

    def __iadd__(self, other: PhoneStats) -> Self:
        self.frames += other.frames
        self.stays += other.stays
        return self


class PhoneModels(Estimator):
    """A mixture and a probability of staying for each state. These are the columns of the scores.

    The first STATES columns are silence, and each of `phones` has as many. The last are for any phone that training
    did not meet, and have the mean of all speech.
    """

    def __init__(self, phones: list[str], mixtures: DiagonalMixtures, stay: NDArray[np.float64]) -> None:
        self.phones, self.mixtures, self.stay = phones, mixtures, stay

    @classmethod
    def flat(cls, phones: list[str], stay: float) -> Self:
        n_columns = STATES * (len(phones) + 2)
        mixtures = DiagonalMixtures.flat(n_columns, np.zeros(N_DIMS), np.ones(N_DIMS))
        return cls(phones, mixtures, np.full(n_columns, stay))

    @cached_property
    def _columns(self) -> dict[str, Sequence[int]]:
        phones = {phone: range(STATES * at, STATES * (at + 1)) for at, phone in enumerate(self.phones, 1)}
        return {**dict.fromkeys(SILENCES, range(STATES)), **phones}

    def columns(self, phone: str) -> Sequence[int]:
        return self._columns.get(phone) or range(len(self.stay) - STATES, len(self.stay))

    def knows(self, phone: str) -> bool:
        return phone in self._columns

    def score(self, frames: Frames) -> Frames:
        """(frames, columns) of scaled log-likelihoods, with the cost of staying for a frame."""
        return weighed(self.mixtures.score(frames, n_jobs=1), ACOUSTIC_SCALE, self.stay)

    def empty_stats(self) -> PhoneStats:
        return PhoneStats(self.mixtures.empty_stats(), np.zeros(len(self.stay)))

    def updated(self, stats: PhoneStats, pooled_share: float, steady: bool) -> Self:
        """One maximisation step, in which what has few frames leans on what is above it: a Gaussian on its state, a
        state on its phone, a phone on all speech. `pooled_share` of every variance is that of all states together.

        A `steady` phone has one mean for all its states. It cannot learn a transition into its neighbour, so its edges
        go where the sound changes most.
        """
        bank = self.mixtures
        counts = np.maximum(stats.frames.counts, 0)[:, None]
        seen, spread = bank.moments(stats.frames)
        state_sums, state_counts = bank.per_pdf(counts * seen), bank.per_pdf(counts)
        speech = _leaning(state_sums[STATES:].sum(axis=0), state_counts[STATES:].sum(), np.zeros(N_DIMS), 1e-3)
        means = _leaning(_over_phones(state_sums), _over_phones(state_counts), speech, _MEAN_PRIOR_FRAMES)
        means[:STATES] = _leaning(state_sums[:STATES].sum(axis=0), state_counts[:STATES].sum(), bank.means[0], 1e-3)
        if steady:
            means[:, 2 * N_CEPSTRA :] = 0  # Curvature only marks transitions.
        else:
            means = _leaning(state_sums, state_counts, means, _MEAN_PRIOR_FRAMES)
        means = means.repeat(bank.sizes, axis=0)
        means = np.where(bank.weights[:, None] < 1, _leaning(counts * seen, counts, means, _MEAN_PRIOR_FRAMES), means)
        scatter = counts * (spread + (seen - means) ** 2)
        pooled = np.maximum(scatter.sum(axis=0) / counts.sum(), 1e-4)
        own = _leaning(scatter, counts, pooled, _VARIANCE_PRIOR_FRAMES)
        variances = pooled_share * pooled + (1 - pooled_share) * own
        mixtures = DiagonalMixtures(bank.new_weights(stats.frames), means, variances, bank.sizes)
        return type(self)(self.phones, mixtures, self._stay(state_counts[:, 0], stats.stays, steady))

    def grown(self, frames: NDArray[np.float64], most: int) -> Self:
        """With up to `most` Gaussians in each state, as far as its number of `frames` allows."""
        sizes = np.clip(frames // _FRAMES_A_GAUSSIAN, 1, most).astype(int)
        return type(self)(self.phones, self.mixtures.split(sizes), self.stay)

    def _stay(self, counts: NDArray[np.float64], stays: NDArray[np.float64], steady: bool) -> NDArray[np.float64]:
        if steady:
            return np.r_[_SILENCE_STAY, self.stay[STATES:]]
        visits = np.maximum(counts - stays, 0)
        lengths = _leaning(
            counts, visits, counts[STATES:].sum() / max(visits[STATES:].sum(), 1), _DURATION_PRIOR_VISITS
        )
        return np.r_[_SILENCE_STAY, np.clip(1 - 1 / np.maximum(lengths[STATES:], 1), 0.1, 0.95)]

    def _check_loaded(self) -> None:
        if not (isinstance(self.phones, list) and all(isinstance(phone, str) for phone in self.phones)):
            raise ValueError("the phones are not text")
        n_columns = STATES * (len(self.phones) + 2)
        require_shape("means", self.mixtures.means, (None, N_DIMS))
        require_shape("stay", self.stay, (n_columns,))
        if self.mixtures.n_pdfs != n_columns or not 0 < self.stay.min() <= self.stay.max() < 1:
            raise ValueError("the phones' states are inconsistent")


def weighed(log_likelihoods: Frames, scale: float, stay: NDArray[np.float64]) -> Frames:
    log_likelihoods *= np.float32(scale)
    log_likelihoods += np.log(stay, dtype=np.float32)
    return log_likelihoods


def _over_phones(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each state's row replaced by the sum over its phone."""
    return values.reshape(-1, STATES, values.shape[1]).sum(axis=1).repeat(STATES, axis=0)


def _leaning(
    sums: NDArray[np.float64], counts: NDArray[np.float64], prior: NDArray[np.float64] | float, weight: float
) -> NDArray[np.float64]:
    return (sums + weight * prior) / (counts + weight)
