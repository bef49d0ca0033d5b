"""One HMM for each word, over the features of one bandwidth."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.models.checks import require_count, require_number, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.graph import Graph, best_endings, viterbi
from fastspeech.models.mixtures import FullMixtures
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.features import LEAST_CONTRAST, WordFeatures
from fastspeech.tasks.words.spectra import Clips, Counts, Floats

_SPEAKER_PRIOR = 100.0  # frames; with this many, half of a speaker's common offset is believed
_STATE_PRIOR = 5.0  # the same for one state's own offset
_FAINT = 1e-3  # a frame at this share of the loudest one's power counts half
_PAUSE, _PAUSE_KEPT = 2e-4, 6  # frames under this share are a pause, and so many are scored at each end of a clip
_WORST_MARGIN = 30.0  # for each frame; it also serves a word that is too long to fit


class Evidence(NamedTuple):
    """What clips say about words."""

    chances: NDArray[np.float64]  # clips x words, supposing that each clip holds one of them
    familiarity: NDArray[np.float64]  # clips: the chance that the word is a known one
    sounding: NDArray[np.bool_]  # clips: more than silence or steady noise


def chances(margins: NDArray[np.float64], sharpness: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """From how far each word's log-likelihood is behind the best. The tail is heavy, since a clip can be far from its
    own word for reasons that no model has seen."""
    odds = (1 + sharpness / 7 * margins) ** -7
    return odds / odds.sum(axis=1, keepdims=True)


class WordModels(Estimator):
    """The pdfs are the `sizes[w]` states of each word in turn, and then silence. Pdf p has `components[p]` Gaussians.

    roots: for each Gaussian, the lower triangle of its covariance's Cholesky factor.
    sharpness: turns log-likelihoods into confidences.
    step: a clip is scored at every so many frames. Neighbours share most of their context, so little is lost.
    skip_cost: of passing over a state in a clip.
    loop_skip_cost, word_cost: the same in connected speech, where every frame is scored; of starting a word there.
    """

    def __init__(
        self,
        features: WordFeatures,
        weights: Floats,
        means: Floats,
        roots: Floats,
        components: Counts,
        sizes: Counts,
        sharpness: float,
        step: int = 2,
        skip_cost: float = chains.SKIP_COST,
        loop_skip_cost: float = 12.0,
        word_cost: float = 75.0,
    ) -> None:
        self.features, self.weights, self.means, self.roots = features, weights, means, roots
        self.components, self.sizes, self.sharpness = components, sizes, sharpness
        self.step, self.skip_cost, self.loop_skip_cost, self.word_cost = step, skip_cost, loop_skip_cost, word_cost

    @classmethod
    def of(cls, features: WordFeatures, pdfs: FullMixtures, sizes: Counts, sharpness: float) -> WordModels:
        roots = np.linalg.cholesky(pdfs.variances)[:, np.tri(pdfs.means.shape[1], dtype=bool)]
        weights, means, roots = (np.ascontiguousarray(held, np.float32) for held in (pdfs.weights, pdfs.means, roots))
        return cls(features, weights, means, roots, pdfs.sizes, sizes, sharpness)

    @property
    def components_(self) -> Floats:
        """The NMF bases."""
        if not len(self.features.bases):
            raise AttributeError("These word models have no NMF bases.")
        return self.features.bases

    @property
    def pdfs(self) -> FullMixtures:
        return self._pdfs

    @cached_property
    def _pdfs(self) -> FullMixtures:
        count, dims = self.means.shape
        lower = np.zeros((count, dims, dims))
        lower[:, np.tri(dims, dtype=bool)] = self.roots
        return FullMixtures(self.weights, self.means, lower @ lower.transpose(0, 2, 1), self.components)

    @cached_property
    def _graph(self) -> Graph:
        return chains.isolated(self.sizes, self.skip_cost)

    def weigh(self, clips: Clips) -> Evidence:
        values, levels, contrasts = self.features(clips.powers, clips.spans)
        frames, lengths = self._worth_scoring(clips, levels)
        scores, levels = self.pdfs.score(values.take(frames, axis=0), n_jobs=1), levels[frames]
        # Faint frames hold more of the room than of the word, so they count less.
        weights = levels / (levels + np.float32(_FAINT))
        scores *= weights[:, None]
        ends, endings = (self.sizes + 2).cumsum(), best_endings(self._graph, scores, lengths)
        totals = np.maximum(endings[:, ends - 1], endings[:, ends - 2])
        counts, free = np.add.reduceat([weights, scores.max(axis=1)], lengths.cumsum() - lengths, 1, np.float64)
        counts += 1
        margins = np.minimum(totals.max(axis=1, keepdims=True) - totals, _WORST_MARGIN * counts[:, None])
        # For each frame: how much better than the best word any string of states fits, and that word's lead.
        misfits = np.maximum(free - totals.max(axis=1), 0) / counts
        leads = np.sort(margins)[:, 1] / counts if len(self.sizes) > 1 else 2.0
        # These forms and their numbers were fitted to unseen speakers of three corpora, at 1 to 30 clips a word.
        strangeness = 0.35 * (misfits + 0.3) ** 1.35 / (leads + 0.5) ** 0.57
        sure = chances(margins, self.sharpness / np.sqrt(1 + misfits[:, None]))
        return Evidence(sure, 1 / (1 + strangeness), contrasts >= LEAST_CONTRAST)

    def _worth_scoring(self, clips: Clips, levels: Floats) -> tuple[Counts, Counts]:
        """The frames, and how many each clip has: always enough for the shortest word."""
        firsts, lasts = clips.bounds(levels > _PAUSE)
        least = int(self.sizes.min()) * self.step // 2 + 2 * self.step
        firsts = np.clip(firsts - _PAUSE_KEPT, 0, np.maximum(clips.lengths - least, 0))
        stops = np.minimum(np.maximum(lasts + 1 + _PAUSE_KEPT, firsts + least), clips.lengths)
        lengths = (stops - firsts + self.step - 1) // self.step
        origins = clips.starts + firsts - self.step * (lengths.cumsum() - lengths)
        return origins.repeat(lengths) + self.step * np.arange(lengths.sum()), lengths

    def adapted(self, examples: Sequence[tuple[int, Floats]]) -> WordModels:
        """Models whose means have moved toward one speaker's clips, each given with its word's number."""
        pdfs, firsts = self.pdfs, self.sizes.cumsum() - self.sizes
        stats = pdfs.empty_stats()
        for word, powers in examples:
            clips = Clips.padded([powers], self.sizes[word])
            own = np.append(firsts[word] + np.arange(self.sizes[word]), self.sizes.sum())
            values, graph = self.features(clips.powers, clips.spans).values, chains.isolated(self.sizes[[word]])
            path = graph.emits[viterbi(graph, pdfs.select(own).score(values, 1), clips.lengths)[1]]
            pdfs.accumulate(values, np.where(path < self.sizes[word], own[path], -1), into=stats)
        common = stats.first.sum(axis=0) / (stats.counts.sum() + _SPEAKER_PRIOR)
        counts = stats.counts[:, None]
        shifts = common + (stats.first - counts * common) / (counts + _STATE_PRIOR)
        shifts[-self.components[-1] :] = 0
        return WordModels(**self.get_params(deep=False)).set_params(means=(self.means + shifts).astype(np.float32))

    def _check_loaded(self) -> None:
        if not isinstance(self.features, WordFeatures):
            raise InputError("The word models lack their features.")
        require_shape("weights", self.weights, (None,))
        require_shape("sizes", self.sizes, (None,), "i")
        require_shape("components", self.components, (None,), "i")
        count, dims = len(self.weights), len(self.features.projection)  # type: ignore[arg-type]
        require_shape("means", self.means, (count, dims))
        require_shape("roots", self.roots, (count, dims * (dims + 1) // 2))
        if not 2 <= self.sizes.min() <= self.sizes.max() < len(self.components) == self.sizes.sum() + 1:
            raise InputError("The words' states do not add up to the pdfs.")
        if not 0 < self.components.min() <= self.components.max() <= count == self.components.sum():
            raise InputError("The pdfs' sizes do not add up to their components.")
        diagonals = self.roots[:, np.arange(1, dims + 1).cumsum() - 1]
        if self.weights.min() < 0 or diagonals.min() < 0.01 or np.abs(self.roots).max() > 1e4:
            raise InputError("A weight or a covariance is out of range.")
        require_count("step", self.step, 1, 2)
        for name in ("sharpness", "skip_cost", "loop_skip_cost", "word_cost"):
            require_number(name, getattr(self, name), 0, 1e4)
