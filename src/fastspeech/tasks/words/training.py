"""Trains the word models of the default recipes.

Clips are aligned to their word's states once. Their copies share that alignment, so each costs one pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.threads import map_chunks, stop_if_abandoned
from fastspeech.models.graph import viterbi
from fastspeech.models.mixtures import DiagonalMixtures, FullMixtures
from fastspeech.models.nmf import NMF
from fastspeech.progress import listening, report
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.augment import Augmenter, cosines
from fastspeech.tasks.words.features import WordFeatures
from fastspeech.tasks.words.models import WordModels
from fastspeech.tasks.words.spectra import BANDS, NARROW_BANDS, Clips, Floats, is_narrow, loudness
from fastspeech.tasks.words.tune import T

Result = TypeVar("Result")

_SAMPLE_CLIPS = 200  # enough to learn bases and to make babble
_SILENCE_FRAMES = 20_000
_WORDS_A_REPORT = 16


@dataclass
class _Word:
    """One word's clips. `path` is each frame's state, and `size` itself for silence."""

    number: int
    clips: Clips
    size: int
    path: NDArray[np.int64]


def train(examples: Sequence[Sequence[Floats]], use_nmf: bool, n_jobs: int | None) -> list[WordModels]:
    """Models from the mel powers of each word's clips: for the whole band if most clips have it, and up to 4 kHz."""
    words = [_first_guess(number, clips) for number, clips in enumerate(examples)]
    everything = [clip for clips in examples for clip in clips]
    sample = Clips.padded(everything[:: -(-len(everything) // _SAMPLE_CLIPS)])
    models: list[WordModels] = []
    for bands in (NARROW_BANDS,) if is_narrow(sample).mean() > 0.5 else (BANDS, NARROW_BANDS):
        trainer = _Trainer(words, sample, bands, use_nmf, n_jobs)
        if not models:
            trainer.align()
        models.append(trainer.models())
        if getattr(T, "one", 0):
            break
    return models


def _first_guess(number: int, clips: Sequence[Floats]) -> _Word:
    """Spread the states evenly over the loud part of each clip."""
    size = int(np.clip(round(np.median([np.ptp(_loud_part(clip)) for clip in clips]) / T.fps), T.lo, T.hi))
    padded = Clips.padded(clips, size)
    path = np.full(len(padded.powers), size)
    for start, stop, *_ in padded.spans:
        first, last = _loud_part(padded.powers[start:stop])
        path[start + first : start + last] = np.arange(last - first) * size // (last - first)
    return _Word(number, padded, size, path)


def _loud_part(powers: Floats) -> tuple[int, int]:
    levels = loudness(powers)
    least, most = np.sort(levels)[[len(levels) // 20, -1]]
    loud = np.flatnonzero(levels >= most - (1 - T.thr) * (most - least))
    return loud[0], loud[-1] + 1


class _Trainer:
    def __init__(self, words: list[_Word], sample: Clips, bands: int, use_nmf: bool, n_jobs: int | None) -> None:
        self.words, self.n_jobs = words, n_jobs
        self.augmenter = Augmenter(sample, bands)
        bases = _speech_bases(sample, bands) if use_nmf else np.empty((0, bands), np.float32)
        mixing = np.zeros((T.nc + T.na * use_nmf, bands + len(bases)), np.float32)
        mixing[: T.nc, :bands] = cosines(T.nc, bands) / bands
        if use_nmf:
            mixing[T.nc :, bands:] = cosines(T.na, len(bases)) / len(bases)
        self.features = WordFeatures(
            bases, mixing, _context_taps(), None, T.updates, T.os, T.gmin, 10 ** (T.floor / 10), T.cmn
        )

    def align(self) -> None:
        features = self._discriminant()
        self._each("Aligning", partial(self._align, features))

    def models(self) -> WordModels:
        features = self._discriminant()
        banks, pauses = zip(*self._each("Training", partial(self._word_pdfs, features)), strict=True)
        quiet = np.concatenate(pauses)
        silence = _fitted(quiet, np.zeros(len(quiet), np.int64), 1, T.sil, T.full)
        return WordModels(features, FullMixtures.join([*banks, silence]), np.array([w.size for w in self.words]))

    def _each(self, stage: str, work: Callable[[_Word], Result]) -> list[Result]:
        results: list[Result] = []
        for start in range(0, len(self.words), _WORDS_A_REPORT):
            report(stage, start, len(self.words))
            results += map_chunks(work, self.words[start : start + _WORDS_A_REPORT], self.n_jobs)
        return results

    def _frames(
        self, word: _Word, features: WordFeatures, warps: Sequence[float], noisy: int
    ) -> tuple[Floats, NDArray[np.int64]]:
        """The features of a word's clips and their copies, and the state of each frame."""
        random = np.random.default_rng([word.number, noisy, T.seed])
        copies = self.augmenter.copies(word.clips, warps, noisy, random)
        stop_if_abandoned()
        return features(copies.powers, copies.spans).values, np.tile(word.path, 1 + len(warps) + noisy)

    def _discriminant(self) -> WordFeatures:
        """The features, projected on the directions in which states differ most for their spread, and whitened."""
        means, scatters, counts = zip(*self._each("Choosing features", self._spread), strict=True)
        within = sum(scatters) / sum(counts)
        # Few speakers understate the spread in most directions.
        within += np.diag(T.reg * within.diagonal() + 1e-4)
        whitener = np.linalg.inv(np.linalg.cholesky(within))
        centres = np.concatenate(means) @ whitener.T
        centres -= centres.mean(axis=0)
        directions = np.linalg.eigh(centres.T @ centres)[1][:, ::-1][:, : T.dims]
        return self.features.projected(directions.T @ whitener)

    def _spread(self, word: _Word) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
        values, path = self._frames(word, self.features, T.lw, T.ln)
        values, path = values[path < word.size], path[path < word.size]
        members = (path == np.unique(path)[:, None]).astype(np.float32)
        means = members @ values / members.sum(axis=1, keepdims=True)
        values -= members.T @ means
        return means.astype(np.float64), (values.T @ values).astype(np.float64), len(values)

    def _align(self, features: WordFeatures, word: _Word) -> None:
        values, _ = self._frames(word, features, (0.92, 1.08), 0)
        graph, count = chains.isolated(np.array([word.size])), len(word.path)
        pdfs = DiagonalMixtures.flat(word.size + 1, values.mean(axis=0), np.ones(values.shape[1]))
        for _ in range(T.it):
            means, variances = pdfs.moments(pdfs.accumulate(values, np.tile(word.path, 3), 1))
            pdfs = DiagonalMixtures(pdfs.weights, means, (1 + variances) / 2)
            word.path = graph.emits[viterbi(graph, pdfs.score(values[:count], 1), word.clips.lengths)[1]]

    def _word_pdfs(self, features: WordFeatures, word: _Word) -> tuple[FullMixtures, Floats]:
        """The word's pdfs, and some of its frames of silence."""
        values, path = self._frames(word, features, T.warps, T.noisy)
        n = len(word.clips.lengths)
        spoken, components = path < word.size, int(np.clip(n // T.per, 1, T.maxk))
        quiet = values[~spoken] if not spoken.all() else values[:1]
        pdfs = _fitted(
            values,
            np.where(spoken, path, -1),
            word.size,
            components,
            T.full if not T.prior else 1 - (1 - T.full) * (T.prior + 10) / (T.prior + n / components),
        )
        return pdfs, quiet[:: -(-len(quiet) * len(self.words) // _SILENCE_FRAMES)].copy()


def _fitted(values: Floats, path: NDArray[np.int64], count: int, components: int, trust: float) -> FullMixtures:
    """`count` pdfs. A covariance is `trust` of its own, and for the rest the pooled one, which is the identity."""
    identity = np.eye(values.shape[1])
    pdfs = FullMixtures(np.ones(count), np.tile(values.mean(axis=0), (count, 1)), np.tile(identity, (count, 1, 1)))
    while True:
        for _ in range(T.em if pdfs.sizes[0] > 1 else 1):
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
    places = (np.arange(bands) - np.linspace(0, bands - 1, T.rank)[:, None]) * T.rank / bands
    start = {"W": np.ones((len(V), T.rank), np.float32), "H": np.exp(-0.5 * places**2) + 0.05}
    with listening(None):
        nmf = NMF(T.rank, init="custom", beta_loss="kullback-leibler", max_iter=T.nit, tol=0, n_jobs=1).fit(V, **start)
    return (nmf.components_ / (nmf.components_.sum(axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def _context_taps() -> Floats:
    R = 6

    def at(**k):
        pass

    e = lambda k: np.eye(2 * R + 1)[R + k]
    d = sum(k * e(k) for k in range(-3, 4)) / 28
    dd = np.convolve(d[3:-3], d[3:-3])
    return np.array(
        dict(
            c5=[e(0), d, e(5) - e(0), e(-5) - e(0)],
            dd=[e(0), d, dd],
            c4=[e(0), d, e(4) - e(0), e(-4) - e(0)],
            s=[(e(-1) + e(0) + e(1)) / 3, d, dd],
            m=[
                e(0),
                (e(1) + 2 * e(2) - e(-1) - 2 * e(-2)) / 10,
                (e(4) + e(5) + e(6)) / 3 - e(0),
                (e(-4) + e(-5) + e(-6)) / 3 - e(0),
            ],
            m3=[e(0), (e(2) + e(3) + e(4) + e(5)) / 4 - e(0), (e(-2) + e(-3) + e(-4) + e(-5)) / 4 - e(0)],
        )[T.taps],
        np.float32,
    )
