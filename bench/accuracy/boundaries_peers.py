"""Segmenters built from librosa and scikit-learn. fastspeech only reads and writes their annotations.

`python -m bench.accuracy.boundaries_peers CORPUS DIR` trains the paper's recipe and writes the test files' TextGrids.
"""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import librosa
import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfilt
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.accuracy.boundaries_data import RATE, read_part
from fastspeech.io.tiers import Interval, IntervalTier

try:
    from sklearnex.svm import SVC
except ImportError:
    from sklearn.svm import SVC

_LOW_PASS = butter(8, 7000, fs=RATE, output="sos").astype(np.float32)


class _Peer:
    hop: int

    def features(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        raise NotImplementedError

    def labelled_frames(
        self, clips: Sequence[Any], tiers: Sequence[IntervalTier]
    ) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        self.labels = sorted({label for tier in tiers for label in tier.labels})
        frames, classes = [self.features(_samples(clip)) for clip in clips], []
        for own, tier in zip(frames, tiers, strict=True):
            places = np.searchsorted([item.end for item in tier[:-1]], np.arange(len(own)) * self.hop / RATE)
            classes.append(np.searchsorted(self.labels, tier.labels)[places])
        return np.vstack(frames), classes

    def tier(self, classes: NDArray[np.intp], samples: int) -> IntervalTier:
        starts = np.flatnonzero(np.diff(classes, prepend=-1))
        edges = [0.0, *((starts[1:] - 0.5) * self.hop / RATE).tolist(), samples / RATE]
        return IntervalTier(
            "phones", map(Interval, edges[:-1], edges[1:], [self.labels[at] for at in classes[starts]], strict=True)
        )


class PaperPeer(_Peer):
    """14 MFCCs, RBF SVMs of one class against the rest on 15,000 frames, and a mode filter of 17."""

    hop = 60

    def features(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        filtered = sosfilt(_LOW_PASS, librosa.effects.preemphasis(samples))
        return librosa.feature.mfcc(
            y=filtered, sr=RATE, n_mfcc=14, n_fft=256, hop_length=self.hop, n_mels=24, fmax=7000
        ).T

    def fit(self, clips: Sequence[Any], tiers: Sequence[IntervalTier]) -> Self:
        frames, classes = self.labelled_frames(clips, tiers)
        drawn = np.random.default_rng(0).permutation(len(frames))[:15_000]
        self.model = make_pipeline(StandardScaler(), OneVsRestClassifier(SVC(C=10, gamma=1 / 14)))
        self.model.fit(frames[drawn], np.concatenate(classes)[drawn])
        return self

    def predict(self, clips: Sequence[Any]) -> list[IntervalTier]:
        audio = list(map(_samples, clips))
        frames = list(map(self.features, audio))
        votes = np.split(self.model.predict(np.vstack(frames)), np.cumsum([len(own) for own in frames])[:-1])
        counts = (uniform_filter1d(np.eye(len(self.labels))[own], 17, axis=0, mode="nearest") for own in votes)
        return [self.tier(own.argmax(axis=1), len(samples)) for own, samples in zip(counts, audio, strict=True)]


class TunedPeer(_Peer):
    """Normalised MFCCs with context, scikit-learn's network on all the frames, and Viterbi with label bigrams."""

    hop = 80

    def features(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        cepstra = librosa.feature.mfcc(y=samples, sr=RATE, n_mfcc=13, n_fft=256, hop_length=self.hop, n_mels=24).T
        cepstra -= cepstra.mean(axis=0)
        frame = np.arange(len(cepstra))
        others = [cepstra.take(frame + lag, axis=0, mode="clip") - cepstra for lag in (-12, -6, -2, 2, 6, 12)]
        return np.hstack([cepstra, *others])

    def fit(self, clips: Sequence[Any], tiers: Sequence[IntervalTier]) -> Self:
        from sklearn.neural_network import MLPClassifier

        frames, classes = self.labelled_frames(clips, tiers)
        self.model = make_pipeline(StandardScaler(), MLPClassifier((256,), alpha=0.01, max_iter=10, random_state=0))
        with warnings.catch_warnings(action="ignore"):  # It stops early on purpose.
            self.model.fit(frames, np.concatenate(classes))
        counts = np.full((len(self.labels),) * 2, 1e-9)
        for own in classes:
            np.add.at(counts, (own[:-1], own[1:]), 1)
        # Neighbouring frames say much the same, so the transitions count double.
        self.transitions = (counts / counts.sum(axis=1, keepdims=True)) ** 2
        self.transitions /= self.transitions.sum(axis=1, keepdims=True)
        return self

    def predict(self, clips: Sequence[Any]) -> list[IntervalTier]:
        tiers = []
        for samples in map(_samples, clips):
            shares = self.model.predict_proba(self.features(samples)).T.astype(float)
            tiers.append(self.tier(librosa.sequence.viterbi(shares, self.transitions).astype(np.intp), len(samples)))
        return tiers


def _samples(clip: Any) -> NDArray[np.float32]:
    return clip if isinstance(clip, np.ndarray) else soundfile.read(clip.path, dtype="float32")[0]


if __name__ == "__main__":
    from bench.data import corpus
    from fastspeech.io.manifests import collect

    tested = collect([corpus(sys.argv[1]) / "test.csv"], sidecars=False)
    found = PaperPeer().fit(*read_part(sys.argv[1], "train", grouped=True)).predict(tested)
    for recording, phones in zip(tested, found, strict=True):
        phones.save(Path(sys.argv[2], f"{recording.name}.TextGrid"))
