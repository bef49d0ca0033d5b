"""The NMF paper's recogniser: its features, and one continuous-density HMM for each word."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastspeech._native.threads import map_chunks
from fastspeech.errors import InputError
from fastspeech.features.mfcc import MFCC
from fastspeech.features.nmf import NMFFeatures
from fastspeech.io.audio import Samples
from fastspeech.models.checks import require_number
from fastspeech.models.estimator import Estimator
from fastspeech.models.hmm import GMMHMM
from fastspeech.progress import listening, report
from fastspeech.tasks.words.features import has_sound
from fastspeech.tasks.words.models import Evidence, chances
from fastspeech.tasks.words.spectra import FILTER_BANK, Clips, Floats, around_word

# The paper leaves these open.
_STATES, _COMPONENTS, _ITERATIONS = 12, 1, 10
_SHARPNESS = {False: 0.3, True: 0.1}  # for MFCC and for NMF, fitted to unseen speakers


class PaperModels(Estimator):
    def __init__(self, extractor: MFCC | NMFFeatures, hmms: list[GMMHMM], sharpness: float) -> None:
        self.extractor, self.hmms, self.sharpness = extractor, hmms, sharpness

    @classmethod
    def train(cls, examples: Sequence[Sequence[Samples]], use_nmf: bool, n_jobs: int | None) -> PaperModels:
        extractor: Any = (NMFFeatures if use_nmf else MFCC).preset("paper-words", n_jobs=n_jobs)
        if use_nmf:
            extractor.fit([clip for clips in examples for clip in clips])

        def train_word(word: int) -> GMMHMM:
            report("Training", word, len(examples))
            hmm = GMMHMM(_STATES, n_mix=_COMPONENTS, n_iter=_ITERATIONS, topology="left-right", n_jobs=1)
            with listening(None):
                return hmm.fit(*_frames(extractor, examples[word]))

        return cls(extractor, map_chunks(train_word, range(len(examples)), n_jobs), _SHARPNESS[use_nmf])

    def weigh(self, clips: Sequence[Samples]) -> Evidence:
        frames, lengths = _frames(self.extractor, clips)
        scores = np.stack([hmm.score_sequences(frames, lengths) for hmm in self.hmms], axis=1)
        spectra = Clips.padded([around_word(FILTER_BANK(clip)) for clip in clips])
        margins = np.minimum(scores.max(axis=1, keepdims=True) - scores, 1e9)
        sure = chances(margins / np.sqrt(lengths)[:, None], self.sharpness)
        return Evidence(sure, np.ones(len(clips)), has_sound(spectra.powers, spectra.spans))

    def _check_loaded(self) -> None:
        if not isinstance(self.extractor, MFCC | NMFFeatures) or not all(isinstance(h, GMMHMM) for h in self.hmms):
            raise InputError("The word models lack their features or their HMMs.")
        require_number("sharpness", self.sharpness, 0, 1e4)


def _frames(extractor: MFCC | NMFFeatures, clips: Sequence[Samples]) -> tuple[Floats, list[int]]:
    """Clips that have too few frames to reach the last state are stretched."""
    sequences = []
    for clip in clips:
        frames = extractor(clip if len(clip) >= 512 else np.resize(clip, 512))
        sequences.append(frames if len(frames) >= _STATES else frames[np.arange(_STATES) * len(frames) // _STATES])
    return np.concatenate(sequences), [len(frames) for frames in sequences]
