"""One HMM for each word, over the features of one bandwidth."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.models.checks import require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, best_endings, viterbi
from fastspeech.models.mixtures import FullMixtures
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.features import LEAST_CONTRAST, WordFeatures
from fastspeech.tasks.words.spectra import Clips, Counts
from fastspeech.tasks.words.tune import T

_SPEAKER_PRIOR = 100.0  # frames; with this many, half of a speaker's common offset is believed
_STATE_PRIOR = 5.0  # the same for one state's own offset


class Evidence(NamedTuple):
    """What clips say about words."""

    scores: NDArray[np.float64]  # clips x words: log-likelihoods, scaled to be comparable between clips
    misfits: NDArray[np.float64]  # clips: how much better than the best word any string of states fits, for each frame
    sounding: NDArray[np.bool_]  # clips: more than silence or steady noise

    def familiarity(self) -> NDArray[np.float64]:
        """The chance that each clip holds a known word, if known and unknown words are equally common."""
        return 0.5 + 0.5 * np.tanh(2 - self.misfits)


class WordModels(Estimator):
    """`pdfs` holds the `sizes[w]` states of each word in turn, and then silence."""

    def __init__(self, features: WordFeatures, pdfs: FullMixtures, sizes: Counts) -> None:
        self.features, self.pdfs, self.sizes = features, pdfs, sizes

    @property
    def components_(self) -> NDArray[np.float32]:
        """The NMF bases."""
        if not len(self.features.bases):
            raise AttributeError("These word models have no NMF bases.")
        return self.features.bases

    @cached_property
    def _graph(self) -> Graph:
        return chains.isolated(self.sizes)

    def weigh(self, clips: Clips) -> Evidence:
        values, levels, contrasts = self.features(clips.powers, clips.spans)
        scores = self.pdfs.score(values, n_jobs=1)
        # Faint frames hold more of the room than of the word, so they count less.
        weights = levels / (levels + np.float32(T.sb))
        scores *= weights[:, None]
        ends = (self.sizes + 2).cumsum()
        endings = best_endings(self._graph, scores, clips.lengths)
        totals = np.maximum(endings[:, ends - 1], endings[:, ends - 2])
        frames, free = np.add.reduceat([weights, scores.max(axis=1)], clips.starts, axis=1, dtype=np.float64)
        frames += 1
        return Evidence(
            totals / np.sqrt(frames)[:, None], (free - totals.max(axis=1)) / frames, contrasts >= LEAST_CONTRAST
        )

    def adapted(self, examples: dict[int, Clips]) -> WordModels:
        """Models whose means have moved toward one speaker's clips of some of the words."""
        stats, firsts = self.pdfs.empty_stats(), self.sizes.cumsum() - self.sizes
        for word, clips in examples.items():
            own = np.append(firsts[word] + np.arange(self.sizes[word]), self.sizes.sum())
            values, graph = self.features(clips.powers, clips.spans).values, chains.isolated(self.sizes[[word]])
            path = graph.emits[viterbi(graph, self.pdfs.select(own).score(values, 1), clips.lengths)[1]]
            self.pdfs.accumulate(values, np.where(path < self.sizes[word], own[path], -1), into=stats)
        common = stats.first.sum(axis=0) / (stats.counts.sum() + _SPEAKER_PRIOR)
        counts = stats.counts[:, None]
        shifts = common + (stats.first - counts * common) / (counts + _STATE_PRIOR)
        shifts[-self.pdfs.sizes[-1] :] = 0
        pdfs = FullMixtures(self.pdfs.weights, self.pdfs.means + shifts, self.pdfs.variances, self.pdfs.sizes)
        return WordModels(self.features, pdfs, self.sizes)

    def _check_loaded(self) -> None:
        require_shape("sizes", self.sizes, (None,), "i")
        if not (isinstance(self.features, WordFeatures) and isinstance(self.pdfs, FullMixtures)):
            raise InputError("The word models lack their features or their pdfs.")
        if not 2 <= self.sizes.min() <= self.sizes.max() < self.pdfs.n_pdfs == self.sizes.sum() + 1:
            raise InputError("The words' states do not add up to the pdfs.")
        require_shape("projection", self.features.projection, (self.pdfs.means.shape[1], None))
