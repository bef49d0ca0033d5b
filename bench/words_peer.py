"""A word recogniser made of librosa and hmmlearn, tuned as far as those go.

`python bench/words_peer.py TRAIN.csv TEST.csv` trains on one manifest and prints the words in the other.
"""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

import librosa
import numpy as np
from hmmlearn.hmm import GaussianHMM

RATE, STATES = 16000, 15


def features(samples: np.ndarray) -> np.ndarray:
    """Thirteen cepstra and two orders of deltas, of the clip without its silence, less half of their mean."""
    samples = librosa.effects.trim(samples, top_db=35, frame_length=400, hop_length=160)[0]
    powers = librosa.feature.melspectrogram(
        y=librosa.effects.preemphasis(samples), sr=RATE, n_fft=512, win_length=400, hop_length=160, n_mels=26
    )
    cepstra = librosa.feature.mfcc(S=librosa.power_to_db(powers, ref=np.max, top_db=50), n_mfcc=13)
    cepstra -= cepstra.mean(axis=1, keepdims=True) / 2
    frames = np.vstack([cepstra, *(librosa.feature.delta(cepstra, width=7, order=n, mode="nearest") for n in (1, 2))]).T
    return frames.repeat(-(-STATES // len(frames)), axis=0).astype(float)


def train(clips: Sequence[np.ndarray], labels: Sequence[str]) -> dict[str, GaussianHMM]:
    """Left-to-right models from a flat start, whose variances are drawn toward those of all frames."""
    sequences = [features(clip) for clip in clips]
    overall, models = np.vstack(sequences).var(axis=0), {}
    for label in sorted(set(labels)):
        own = [frames for frames, other in zip(sequences, labels, strict=True) if other == label]
        parts = [np.vstack(part) for part in zip(*(np.array_split(frames, STATES) for frames in own), strict=True)]
        model = GaussianHMM(
            STATES,
            n_iter=10,
            init_params="",
            params="mc",
            covars_prior=10 * overall,
            covars_weight=21,
            means_weight=1e-3,
        )
        model.startprob_ = np.eye(STATES)[0]
        model.transmat_ = 0.7 * np.eye(STATES) + 0.3 * np.eye(STATES, k=1)
        model.transmat_[-1, -1] = 1
        model.means_, model.covars_ = np.array([part.mean(axis=0) for part in parts]), np.tile(overall / 2, (STATES, 1))
        models[label] = model.fit(np.vstack(own), [len(frames) for frames in own])
    return models


def recognize(models: dict[str, GaussianHMM], clip: np.ndarray) -> str:
    """The word whose model best explains the clip and ends in its last state."""
    frames = features(clip)

    def score(label: str) -> float:
        total, posteriors = models[label].score_samples(frames)
        return total + np.log(posteriors[-1, -1] + 1e-300)

    return max(models, key=score)


def _read(manifest: str) -> list[tuple[dict[str, str], np.ndarray]]:
    with open(manifest, encoding="utf-8") as file:
        return [(row, librosa.load(Path(manifest).parent / row["path"], sr=RATE)[0]) for row in csv.DictReader(file)]


if __name__ == "__main__":
    rows, clips = zip(*_read(sys.argv[1]), strict=True)
    models = train(clips, [row["label"] for row in rows])
    print("path\tlabel")
    for row, clip in _read(sys.argv[2]):
        print(row["path"], recognize(models, clip), sep="\t")
