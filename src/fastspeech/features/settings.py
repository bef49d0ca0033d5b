"""The settings that all extractors share, their checks, and their translation for the kernels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastspeech._native.frontend import EDGES, ENERGIES, FILTERS, WINDOWS
from fastspeech.errors import InputError
from fastspeech.io.audio import checked_rate
from fastspeech.models.checks import require_choice, require_count, require_number

MOST_SAMPLES = 65536  # in a frame, a shift or an FFT
MOST_BANDS = 1024
MOST_WARPS = 64


@dataclass(eq=False, repr=False)
class Settings:
    """docs/features.md describes each one."""

    sample_rate: int = 16000
    _: KW_ONLY
    frame_length_ms: float = 25.0
    frame_shift_ms: float = 10.0
    win_length: int | None = None
    hop_length: int | None = None
    n_fft: int | None = None
    crop_frames: bool = False
    edges: str = "snip"
    gain: float = 1.0
    low_pass: float | None = None
    remove_dc: bool = False
    preemphasis: float = 0.97
    window: str = "hamming"
    power: float = 2
    n_mels: int = 26
    fmin: float = 0.0
    fmax: float | None = None
    filters: str = "htk"
    warp: float = 1.0
    energy: str | None = None
    floor: float = 1e-10
    deltas: int = 0
    delta_window: int = 2
    n_jobs: int | None = None

    def _kernel_settings(self) -> dict[str, Any]:
        """The arguments of a `Plan`, checked."""
        rate = checked_rate(self.sample_rate)
        length = self._samples("win_length", "frame_length_ms", 2)
        for name, choices in [("edges", EDGES), ("window", WINDOWS), ("filters", FILTERS), ("energy", ENERGIES)]:
            require_choice(name, getattr(self, name), choices)
        require_choice("power", self.power, (1, 2))
        require_choice("remove_dc", self.remove_dc, (False, True))
        require_number("gain", self.gain, 0, 2**24, above=True)
        require_number("preemphasis", self.preemphasis, 0, 1)
        if self.low_pass is not None:
            require_number("low_pass", self.low_pass, 0, rate / 2, above=True)
        require_count("n_mels", self.n_mels, 1, MOST_BANDS)
        require_number("fmin", self.fmin, 0, rate / 2 - 1)
        top = rate / 2 if self.fmax is None else self.fmax
        require_number("fmax", top, self.fmin, rate / 2, above=True)
        require_number("warp", self.warp, 0.5, 2)
        require_number("floor", self.floor, 0, 1e20)
        return {
            "sample_rate": rate,
            "frame_length": length,
            "frame_shift": self._samples("hop_length", "frame_shift_ms", 1),
            "fft_size": self._fft_size(length),
            "edges": self.edges,
            "gain": self.gain,
            "low_pass_hz": self.low_pass or 0,
            "remove_dc": self.remove_dc,
            "preemphasis": self.preemphasis,
            "window": self.window,
            "magnitude": self.power == 1,
            "bands": int(self.n_mels),
            "low_hz": self.fmin,
            "high_hz": top,
            "filters": self.filters,
            "warp": self.warp,
            "energy": self.energy,
            "floor": self.floor,
            **delta_settings(self.deltas, self.delta_window),
        }

    def _samples(self, name: str, name_ms: str, least: int) -> int:
        """A length that is given in samples or else in milliseconds, which round down."""
        if (samples := getattr(self, name)) is not None:
            require_count(name, samples, least, MOST_SAMPLES)
            return int(samples)
        per_ms = self.sample_rate / 1000
        require_number(name_ms, getattr(self, name_ms), least / per_ms, MOST_SAMPLES / per_ms)
        return int(float(getattr(self, name_ms)) * per_ms + 1e-6)

    def _fft_size(self, length: int) -> int:
        if self.n_fft is None:
            return power_of_two(length)
        require_count("n_fft", self.n_fft, 2, MOST_SAMPLES)
        size = int(self.n_fft)
        if not _is_smooth(size):
            below = next(filter(_is_smooth, range(size, 0, -1)))
            above = next(filter(_is_smooth, range(size, 2 * size)))
            raise InputError(
                f"n_fft is {size}, but its only prime factors may be 2, 3 and 5. The nearest are {below} and {above}."
            )
        if size < length and not self.crop_frames:
            raise InputError(
                f"n_fft is {size}, which would crop frames of {length} samples. "
                f"Use n_fft={power_of_two(length)}, leave it at None, or shorten the frames."
            )
        return size


def delta_settings(order: int, window: int) -> dict[str, int]:
    require_count("deltas", order, 0, 4)
    require_count("delta_window", window, 1, 32)
    return {"delta_order": int(order), "delta_window": int(window)}


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _is_smooth(size: int) -> bool:
    return 30**17 % size == 0
