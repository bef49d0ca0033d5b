"""Mel-frequency cepstral coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.frontend import Plan
from fastspeech.errors import InputError
from fastspeech.features.extractor import Extractor, Warps
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.features.presets import Preset
from fastspeech.features.running import Frames, Stream
from fastspeech.io.audio import Audio
from fastspeech.models.checks import require_choice, require_count, require_number

_MOST_HELD_BANDS = 2**23  # For `top_db`, a recording with more values than this is read twice instead.


@dataclass(eq=False, repr=False, kw_only=True)
class MFCC(Extractor):
    """The orthonormal DCT-II of the logarithms of the mel bands. By default 13 cepstra with two orders of deltas."""

    n_mfcc: int = 13
    first_coefficient: int = 0
    lifter: float = 0.0
    lifter_offset: int = 0
    decibels: bool = False
    top_db: float | None = None
    deltas: int = 2

    _PRESETS: ClassVar[dict[str, Preset]] = {
        "default": {},
        "paper-words": {"n_mfcc": 10, "first_coefficient": 1, "deltas": 1},
        "paper-phones": {"n_mfcc": 14, "deltas": 0},
        "kaldi": {"lifter": 22.0, "energy": "raw", "deltas": 0},
        "librosa": {"n_mfcc": 20, "lifter_offset": 1, "decibels": True, "top_db": 80.0, "deltas": 0},
        "python_speech_features": {"lifter": 22.0, "energy": "spectrum", "deltas": 0},
    }

    def __call__(self, audio: Audio, warps: Warps = None) -> Frames:
        if self.top_db is not None and warps is None and (samples := self._samples_in(audio)) is not None:
            plan = self._plan()
            if plan.count_frames(len(samples)) * plan.band_columns <= _MOST_HELD_BANDS:
                return self.from_bands(self._bank()(samples))
            return self._floored(max(float(bands.max(initial=0)) for bands in self._bank().blocks(samples)))(samples)
        return super().__call__(audio, warps)

    def blocks(self, audio: Audio, warps: Warps = None) -> Iterator[Frames]:
        if self.top_db is None:
            yield from super().blocks(audio, warps)
            return
        self._plan(warps)
        held, size, peak = list[NDArray[np.float32]](), 0, 0.0
        for bands in self._bank().blocks(audio):
            size, peak = size + bands.size, max(peak, float(bands.max(initial=0)))
            held = [*held, bands] if size <= _MOST_HELD_BANDS else []
        yield from [self.from_bands(np.concatenate(held))] if held else self._floored(peak).blocks(audio)

    def stream(self, warps: Warps = None) -> Stream:
        if self.top_db is not None:
            raise InputError("top_db needs the loudest frame of the whole clip, so it cannot stream. Set it to None.")
        return super().stream(warps)

    def from_bands(self, bands: ArrayLike) -> Frames:
        values = np.asarray(bands)
        if self.top_db is not None and values.ndim == 2 and values.dtype.kind in "fiu":
            self._plan()
            values = np.maximum(values, self._floor_under(values.max(initial=0)))
        return super().from_bands(values)

    def _plan(self, warps: Warps = None) -> Plan:
        if warps is not None and self.top_db is not None:
            raise InputError("top_db works on one warp at a time. Set it to None, or use the setting `warp`.")
        return super()._plan(warps)

    def _extract_all(self, plan: Plan, arrays: list[NDArray[Any]]) -> list[Frames]:
        if self.top_db is None:
            return plan.extract(arrays)
        return [self.from_bands(bands) for bands in self._bank()._plan().extract(arrays)]

    def _bank(self) -> MelFilterBank:
        return self._cached("bank", self.filter_bank)

    def _floor_under(self, peak: float) -> float:
        return float(peak) * 10 ** (-(self.top_db or 0) / 10)

    def _floored(self, peak: float) -> MFCC:
        """The causal extractor that equals this one on a recording whose loudest band is `peak`."""
        return replace(self, top_db=None, floor=max(self.floor, self._floor_under(peak)))

    def _kernel_settings(self) -> dict[str, Any]:
        settings = super()._kernel_settings()
        require_count("first_coefficient", self.first_coefficient, 0, self.n_mels - 1)
        require_count(f"With {self.n_mels} mel bands, n_mfcc", self.n_mfcc, 1, self.n_mels - self.first_coefficient)
        require_number("lifter", self.lifter, 0, 1000)
        require_count("lifter_offset", self.lifter_offset, 0, 1)
        require_choice("decibels", self.decibels, (False, True))
        if self.top_db is not None:
            require_number("top_db", self.top_db)
        return settings | {
            "features": "cepstra",
            "first_cepstrum": self.first_coefficient,
            "cepstra": int(self.n_mfcc),
            "lifter": self.lifter,
            "lifter_offset": self.lifter_offset,
            "log": True,
            "decibels": self.decibels,
        }
