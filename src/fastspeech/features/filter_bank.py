"""Mel filter bank outputs."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastspeech.features.extractor import Extractor
from fastspeech.features.presets import Preset
from fastspeech.models.checks import require_choice


@dataclass(eq=False, repr=False, kw_only=True)
class MelFilterBank(Extractor):
    """The power in each mel band or, with `log`, its natural logarithm."""

    log: bool = False

    _PRESETS: ClassVar[dict[str, Preset]] = {
        "default": {},
        "paper-words": {},
        "paper-phones": {},
        "kaldi": {"log": True},
        "librosa": {},
        "python_speech_features": {},
    }

    def _kernel_settings(self) -> dict[str, Any]:
        require_choice("log", self.log, (False, True))
        return super()._kernel_settings() | {"features": "bands", "log": self.log}
