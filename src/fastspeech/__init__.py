"""Recognise spoken words and place phone boundaries from a few recordings, fast, on a CPU."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for what it runs. __init__.pyi lists them for type checkers.
_EXPORTS = {
    "errors": ["FastspeechError", "InputError", "ModelFileError", "NotFittedError", "SequenceTooShortError"],
    "io.audio": ["read_audio"],
    "io.tiers": ["Annotation", "Interval", "IntervalTier", "Point", "PointTier"],
    "io.annotations": ["read_annotation"],
    "models.nmf": ["NMF"],
    "models.gmm": ["GaussianMixture"],
    "models.hmm": ["GMMHMM"],
    "models.svm": ["SVC"],
    "models.mode_filter": ["mode_filter"],
    "features.filter_bank": ["MelFilterBank"],
    "features.mfcc": ["MFCC"],
    "features.nmf": ["NMFFeatures"],
    "tasks.words.recognizer": ["WordRecognizer"],
    "tasks.segmentation.segmenter": ["PhoneSegmenter"],
    "tasks.alignment.aligner": ["Aligner"],
    "loading": ["load"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastspeech' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastspeech.{_HOMES[name]}"), name)
    return value
