"""A small model of each kind, trained on synthetic speech, and one use of each that gives numbers.

`python tests/zoo.py FOLDER` saves the models with their answers; `python tests/zoo.py --check FOLDER` holds this
machine to them, both by loading those models and by training its own.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

import fastspeech as fs
from fastspeech.experiments import synthetic

WORDS = synthetic.DIGITS[1:4]


@cache
def material():
    words = [clip for clip in synthetic.digits(speakers=4, takes=1) if clip.label in WORDS]
    syllables = synthetic.syllables(speakers=2, takes=4, labels=["간", "톰", "빌"])
    frames = np.vstack([fs.MFCC.preset("paper-words")(clip.samples) for clip in words])
    return words, syllables, (frames - frames.mean(axis=0)) / frames.std(axis=0)


def probes():
    """What the models are tried on. It is saved with them, so that a change to the synthesiser changes nothing."""
    words, syllables, frames = material()
    return {"word": words[0].samples.copy(), "syllable": syllables[0].samples.copy(), "frames": frames[::8].copy()}


def train(kind):
    words, syllables, frames = material()
    family, _, variant = kind.partition(" ")
    word_audio, syllable_audio = ([clip.samples for clip in clips] for clips in (words, syllables))
    match family:
        case "MFCC" | "MelFilterBank":
            return getattr(fs, family)(n_mels=20, frame_length_ms=22.5, n_fft=360)
        case "NMFFeatures":
            return fs.NMFFeatures().fit(word_audio)
        case "NMF":
            return fs.NMF(4, beta_loss=variant, max_iter=20, tol=0).fit(abs(frames))
        case "GaussianMixture":
            return fs.GaussianMixture(3, covariance_type=variant, max_iter=5).fit(frames)
        case "GMMHMM":
            return fs.GMMHMM(13, 2, n_iter=3, topology=variant).fit(frames)
        case "SVC":
            classes = np.array(["low", "middle", "high"])[np.digitize(frames[::4, 0], [-0.5, 0.5])]
            return fs.SVC(multiclass=variant, probability=True).fit(frames[::4], classes)
        case "WordRecognizer":
            return fs.WordRecognizer(variant).fit(word_audio, [clip.label for clip in words])
        case "PhoneSegmenter":
            segmenter = fs.PhoneSegmenter(variant, groups="hangul", max_frames=30_000 if variant == "default" else 800)
            return segmenter.fit(syllable_audio, [clip.phones for clip in syllables])
        case "Aligner":
            tiers = [clip.phones for clip in syllables] if variant == "supervised" else None
            return fs.Aligner(lexicon="hangul").fit(syllable_audio, [clip.label for clip in syllables], tiers)


def use(model, probe):
    match type(model).__name__:
        case "MFCC" | "MelFilterBank" | "NMFFeatures":
            return model(probe["word"])[::5]
        case "NMF":
            return model.transform(abs(probe["frames"]))
        case "GaussianMixture" | "GMMHMM" | "SVC":
            return model.predict_proba(probe["frames"])
        case "WordRecognizer":
            return model.predict_proba([probe["word"]])
        case "PhoneSegmenter":
            return np.array([item.end for item in model.segment(probe["syllable"])])
        case "Aligner":
            return np.array([item.end for item in model.align(probe["syllable"], "간")["phones"]])


KINDS = [
    "MFCC", "MelFilterBank", "NMFFeatures", "NMF frobenius", "NMF kullback-leibler",
    "GaussianMixture diag", "GaussianMixture full", "GMMHMM ergodic", "GMMHMM left-right", "SVC ovo", "SVC ovr",
    "WordRecognizer default", "WordRecognizer mfcc", "WordRecognizer paper-nmf", "WordRecognizer paper-mfcc",
    "PhoneSegmenter default", "PhoneSegmenter paper-svm", "PhoneSegmenter paper-gmm", "Aligner", "Aligner supervised",
]  # fmt: skip

trained = cache(train)


def path_in(folder, kind):
    return Path(folder, kind.replace(" ", "-") + ".model")


def assert_same_answer(found, expected, kind, tolerance=1e-3):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=kind)


def save_all(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        trained(kind).save(path_in(folder, kind))
    answers = {kind: use(trained(kind), probes()) for kind in KINDS}
    np.savez_compressed(Path(folder, "answers.npz"), **probes(), **answers)


def check_all(folder):
    with np.load(Path(folder, "answers.npz")) as saved:
        for kind in KINDS:
            assert_same_answer(use(fs.load(path_in(folder, kind)), saved), saved[kind], kind)
            # Training amplifies rounding, and the SVM stops anywhere within its tolerance.
            assert_same_answer(use(trained(kind), saved), saved[kind], kind, tolerance=0.02)
            print(f"{kind}: the same answers")


if __name__ == "__main__":
    (check_all if sys.argv[1] == "--check" else save_all)(sys.argv[-1])
