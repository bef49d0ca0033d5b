"""Named settings, as far as the mel bands. Each extractor adds its own steps to them."""

import logging
from collections.abc import Callable
from typing import Any

from fastspeech.features.settings import MOST_SAMPLES, power_of_two
from fastspeech.io.audio import checked_rate
from fastspeech.models.checks import require_count

type Preset = dict[str, Any]

logger = logging.getLogger(__name__)

_INT16_SCALE = 32768.0


def _paper_words(overrides: Preset) -> Preset:
    return {"frame_length_ms": 20.0, "n_mels": 20}


def _paper_phones(overrides: Preset) -> Preset:
    # Audio at 14 kHz or less has nothing above 7 kHz.
    cut = 7000.0 if checked_rate(overrides.get("sample_rate", 16000)) > 14000 else None
    return {"frame_length_ms": 16.0, "frame_shift_ms": 3.75, "low_pass": cut, "fmax": cut, "n_mels": 24}


def _kaldi(overrides: Preset) -> Preset:
    frames = {"gain": _INT16_SCALE, "remove_dc": True, "window": "povey"}
    return frames | {"n_mels": 23, "fmin": 20.0, "filters": "kaldi", "floor": 2.0**-23}


def _librosa(overrides: Preset) -> Preset:
    size = overrides.get("n_fft") or 2048
    frames = {"sample_rate": 22050, "win_length": size, "hop_length": 512, "n_fft": size, "edges": "center"}
    return frames | {"preemphasis": 0.0, "window": "hann", "n_mels": 128, "filters": "slaney"}


def _python_speech_features(overrides: Preset) -> Preset:
    rate = checked_rate(overrides.get("sample_rate", 16000))
    length, shift = (int(seconds * rate + 0.5) for seconds in (0.025, 0.01))
    size = overrides.get("n_fft", 512) or power_of_two(length)
    require_count("n_fft", size, 2, MOST_SAMPLES)
    if crop := size < length and not overrides.keys() & {"n_fft", "win_length", "frame_length_ms"}:
        logger.warning("Like its namesake, this preset crops frames of %d samples to 512; n_fft=None does not.", length)
    frames = {"win_length": length, "hop_length": shift, "n_fft": size, "crop_frames": crop, "edges": "pad"}
    return frames | {"gain": _INT16_SCALE / size**0.5, "window": "rectangular", "filters": "rounded", "floor": 2.0**-52}


_PRESETS: dict[str, Callable[[Preset], Preset]] = {
    "default": lambda overrides: {},
    "paper-words": _paper_words,
    "paper-phones": _paper_phones,
    "kaldi": _kaldi,
    "librosa": _librosa,
    "python_speech_features": _python_speech_features,
}


def band_settings(name: str, overrides: Preset) -> Preset:
    """Some settings follow from the rate or the FFT size, so a preset needs to see the user's overrides."""
    settings = _PRESETS[name](overrides)
    for in_ms, in_samples in [("frame_length_ms", "win_length"), ("frame_shift_ms", "hop_length")]:
        if in_ms in overrides:
            settings.pop(in_samples, None)
    return settings
