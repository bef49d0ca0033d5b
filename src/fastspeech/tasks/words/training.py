"""Trains the word models of the default recipes.

Clips are aligned to their word's states once. Their copies share that alignment, so each costs one pass.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.threads import map_chunks, stop_if_abandoned
from fastspeech.models.graph import viterbi
from fastspeech.models.mixtures import DiagonalMixtures, FullMixtures
from fastspeech.models.nmf import NMF
from fastspeech.progress import listening, report
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.augment import Augmenter, Copies, Word, cosines
from fastspeech.tasks.words.features import WordFeatures
from fastspeech.tasks.words.models import WordModels
from fastspeech.tasks.words.spectra import BANDS, NARROW_BANDS, Clips, Counts, Floats, is_narrow, loudness

_FOR_ALIGNING = Copies((0.92, 1.08))
_FOR_CHOOSING = Copies((0.88, 1.12), noisy=1, overdriven=1)
_FOR_PDFS = Copies((0.84, 0.92, 1.08, 1.17), noisy=4, overdriven=1, reverberant=1, cut=3)

_RANK = 13
_CEPSTRA, _ACTIVATION_CEPSTRA = 12, 7
_DIMENSIONS = 27
_FRAMES_A_STATE, _FEWEST_STATES, _MOST_STATES = 2.4, 14, 48
_ALIGNMENT_ROUNDS = 6
_CLIPS_A_COMPONENT, _MOST_COMPONENTS, _SILENCE_COMPONENTS = 30, 4, 4
_MOST_TRUST = 0.85  # in a state's own covariance; it takes three clips to earn half of this

_SAMPLE_CLIPS = 200  # enough to learn bases and to make babble
_SILENCE_FRAMES = 20_000
_WORDS_A_REPORT = 16

# A frame, its slope, and how the frames 40 to 60 ms later and earlier differ from it.
_TAPS = np.array(
    [
        [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, -0.2, -0.1, 0, 0.1, 0.2, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 1 / 3, 1 / 3, 1 / 3],
        [1 / 3, 1 / 3, 1 / 3, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0],
    ],
    np.float32,
)


def train(examples: Sequence[Sequence[Floats]], use_nmf: bool, n_jobs: int | None) -> list[WordModels]:
    """Models for the whole band if most clips have it, and for up to 4 kHz. Each example is from `training_powers`."""
    words = [_first_guess(number, clips) for number, clips in enumerate(examples)]
    everything = [plain for clips in examples for plain, _ in clips]
    sample = Clips.padded(everything[:: -(-len(everything) // _SAMPLE_CLIPS)])
    widths = (NARROW_BANDS,) if is_narrow(sample).mean() > 0.5 else (BANDS, NARROW_BANDS)
    trainers = [_Trainer(words, sample, bands, use_nmf, n_jobs) for bands in widths]
    trainers[0].align()
    return [trainer.models() for trainer in trainers]


def _first_guess(number: int, examples: Sequence[Floats]) -> Word:
    """Spread the states evenly over the loud part of each clip."""
    plain, overdriven = zip(*examples, strict=True)
    lengths = sorted(last - first for first, last in map(_loud_part, plain))
    size = int(np.clip(round(lengths[len(lengths) // 2] / _FRAMES_A_STATE), _FEWEST_STATES, _MOST_STATES))
    clips = Clips.padded(plain, size)
    path = np.full(len(clips.powers), size)
    for start, stop, *_ in clips.spans:
        first, last = _loud_part(clips.powers[start:stop])
        path[start + first : start + last] = np.arange(last - first) * size // (last - first)
    return Word(number, clips, Clips.padded(overdriven, size).powers, size, path)


def _loud_part(powers: Floats) -> tuple[int, int]:
    levels = loudness(powers)
    least, most = np.sort(levels)[[len(levels) // 20, -1]]
    loud = np.flatnonzero(levels >= most - 0.75 * (most - least))
    return loud[0], loud[-1] + 1


class _Trainer:
    def __init__(self, words: list[Word], sample: Clips, bands: int, use_nmf: bool, n_jobs: int | None) -> None:
        self.words, self.n_jobs = words, n_jobs
        self.clips_a_word = sum(len(word.clips.lengths) for word in words) / len(words)
        self.augmenter = Augmenter(sample, bands)
        bases = _speech_bases(sample, bands) if use_nmf else np.empty((0, bands), np.float32)
        mixing = np.zeros((_CEPSTRA + _ACTIVATION_CEPSTRA * use_nmf, bands + len(bases)), np.float32)
        mixing[:_CEPSTRA, :bands] = cosines(_CEPSTRA, bands) / bands
        if use_nmf:
            mixing[_CEPSTRA:, bands:] = cosines(_ACTIVATION_CEPSTRA, _RANK) / _RANK
        self.features = WordFeatures(bases, mixing, _TAPS)

    def align(self) -> None:
        """Improves each word's path, in place."""
        self._each("Aligning", partial(self._align, self._discriminant()))

    def models(self) -> WordModels:
        features = self._discriminant()
        banks, pauses = zip(*self._each("Training", partial(self._word_pdfs, features)), strict=True)
        quiet = np.concatenate(pauses)
        silence = _fitted(quiet, np.zeros(len(quiet), np.int64), 1, _SILENCE_COMPONENTS, trust=0.6)
        sizes = np.array([word.size for word in self.words])
        # Fewer examples leave a model less right to be sure.
        sharpness = 0.15 * self.clips_a_word / (self.clips_a_word + 0.5)
        return WordModels.of(features, FullMixtures.join([*banks, silence]), sizes, sharpness=sharpness)

    def _each[Result](self, stage: str, work: Callable[[Word], Result]) -> list[Result]:
        results: list[Result] = []
        for start in range(0, len(self.words), _WORDS_A_REPORT):
            report(stage, start, len(self.words))
            results += map_chunks(work, self.words[start : start + _WORDS_A_REPORT], self.n_jobs)
        return results

    def _frames(self, word: Word, features: WordFeatures, wanted: Copies) -> tuple[Floats, Counts]:
        """The features of a word's clips and then of their copies, and the state of each frame."""
        values, paths = [], []
        for clips, path in self.augmenter.copies(word, wanted):
            stop_if_abandoned()
            values.append(features(clips.powers, clips.spans).values)
            paths.append(path)
        return np.concatenate(values), np.concatenate(paths)

    def _discriminant(self) -> WordFeatures:
        """The features, projected on the directions in which states differ most for their spread, and whitened."""
        # Here too, BLAS would wake threads that spin beside ours: so our own kernel, and einsum.
        pooled = FullMixtures.flat(1, np.zeros(len(_TAPS) * len(self.features.mixing)), 1)
        means, scatters, counts = zip(*self._each("Choosing features", partial(self._spread, pooled)), strict=True)
        within = np.sum(scatters, axis=0) / sum(counts)
        # Few speakers understate the spread in most directions.
        within += np.diag((0.1 + 2.5 / self.clips_a_word) * within.diagonal() + 1e-4)
        whitener = FullMixtures([1], pooled.means, within[None]).whiteners()[0].T
        centres = np.einsum("ik,jk->ij", np.concatenate(means), whitener)
        centres -= centres.mean(axis=0)
        directions = np.linalg.eigh(np.einsum("ki,kj->ij", centres, centres))[1][:, ::-1][:, :_DIMENSIONS]
        return self.features.projected(directions.T @ whitener)

    def _spread(self, pooled: FullMixtures, word: Word) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
        """The means of the word's states, the upper triangle of its frames' scatter about them, and their number."""
        values, path = self._frames(word, self.features, _FOR_CHOOSING)
        values, path = values[path < word.size], path[path < word.size]
        flat = DiagonalMixtures.flat(word.size, values.mean(axis=0), 1)
        means = flat.moments(stats := flat.accumulate(values, path, 1))[0]
        values -= means.astype(np.float32)[path]
        scatter = pooled.accumulate(values, np.zeros(len(values), np.int32), 1).second[0]
        return means[stats.counts > 0], scatter, len(values)

    def _align(self, features: WordFeatures, word: Word) -> None:
        values, _ = self._frames(word, features, _FOR_ALIGNING)
        graph, count = chains.isolated(np.array([word.size])), len(word.path)
        pdfs = DiagonalMixtures.flat(word.size + 1, values.mean(axis=0), 1)
        for _ in range(_ALIGNMENT_ROUNDS):
            means, variances = pdfs.moments(pdfs.accumulate(values, np.resize(word.path, len(values)), 1))
            pdfs = DiagonalMixtures(pdfs.weights, means, (1 + variances) / 2)
            word.path[:] = graph.emits[viterbi(graph, pdfs.score(values[:count], 1), word.clips.lengths)[1]]

    def _word_pdfs(self, features: WordFeatures, word: Word) -> tuple[FullMixtures, Floats]:
        """The word's pdfs, and some of its frames of silence."""
        values, path = self._frames(word, features, _FOR_PDFS)
        spoken, count = path < word.size, len(word.clips.lengths)
        components = int(np.clip(count // _CLIPS_A_COMPONENT, 1, _MOST_COMPONENTS))
        trust = _MOST_TRUST * count / (count + 3 * components)
        pdfs = _fitted(values, np.where(spoken, path, -1), word.size, components, trust)
        quiet = np.flatnonzero(~spoken) if not spoken.all() else np.zeros(1, np.int64)
        return pdfs, values[quiet[:: -(-len(quiet) * len(self.words) // _SILENCE_FRAMES)]]


def _fitted(values: Floats, path: Counts, count: int, components: int, trust: float) -> FullMixtures:
    """`count` pdfs. A covariance is `trust` of its own, and for the rest the pooled one, which is the identity."""
    pdfs, identity = FullMixtures.flat(count, values.mean(axis=0), 1), np.eye(values.shape[1])
    while True:
        for _ in range(2 if pdfs.sizes[0] > 1 else 1):
            stats = pdfs.accumulate(values, path, 1)
            means, variances = pdfs.moments(stats)
            pdfs = FullMixtures(pdfs.new_weights(stats), means, trust * variances + (1 - trust) * identity, pdfs.sizes)
        if 2 * pdfs.sizes[0] > components:
            return pdfs
        spreads, axes = np.linalg.eigh(pdfs.variances)
        step = 0.7 * np.sqrt(spreads[:, -1:]) * axes[:, :, -1]
        means = np.stack([pdfs.means - step, pdfs.means + step], axis=1).reshape(-1, len(identity))
        pdfs = FullMixtures(pdfs.weights.repeat(2) / 2, means, pdfs.variances.repeat(2, axis=0), 2 * pdfs.sizes)


def _speech_bases(sample: Clips, bands: int) -> Floats:
    powers = sample.powers[:, :bands]
    levels = powers.mean(axis=1)
    peaks = sample.each_frame(np.maximum.reduceat(levels, sample.starts))
    loud = np.flatnonzero(levels > 1e-3 * peaks)[::2]
    V = np.sqrt(powers[loud] / peaks[loud, None] + np.float32(5e-5))
    # Starting from bumps across the bands keeps the bases local and in order.
    places = (np.arange(bands) - np.linspace(0, bands - 1, _RANK)[:, None]) * _RANK / bands
    W, H = np.ones((len(V), _RANK), np.float32), np.exp(-0.5 * places**2) + 0.05
    with listening(None):
        nmf = NMF(_RANK, init="custom", beta_loss="kullback-leibler", max_iter=40, tol=0, n_jobs=1).fit(V, W=W, H=H)
    return (nmf.components_ / (nmf.components_.sum(axis=1, keepdims=True) + 1e-30)).astype(np.float32)
