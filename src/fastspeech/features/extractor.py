"""What every feature extractor can do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.frontend import Plan
from fastspeech._native.threads import map_chunks
from fastspeech.errors import InputError
from fastspeech.features.presets import Preset, band_settings
from fastspeech.features.running import Frames, Stream, compute, compute_clip, is_samples, joined
from fastspeech.features.settings import MOST_WARPS, Settings
from fastspeech.io.audio import Audio, audio_blocks, is_path
from fastspeech.models.checks import require_choice, require_count, require_number
from fastspeech.models.estimator import Estimator
from fastspeech.progress import report

if TYPE_CHECKING:
    from fastspeech.features.filter_bank import MelFilterBank

type Warps = Sequence[float] | NDArray[Any] | None

_FILES_IN_A_BATCH = 8


class Extractor(Settings, Estimator):
    """Turns audio into float32 (frames, values). With `warps`, results are (warps, frames, values), from one FFT."""

    _PRESETS: ClassVar[dict[str, Preset]]

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> Self:
        """An extractor with named settings, any of which may be overridden."""
        require_choice("preset", name, cls._PRESETS)
        extractor = cls(**band_settings(name, overrides) | cls._PRESETS[name])
        return extractor.set_params(**overrides)

    def __call__(self, audio: Audio, warps: Warps = None) -> Frames:
        plan = self._plan(warps)
        if (samples := self._samples_in(audio)) is not None:
            return compute_clip(plan, samples, self.n_jobs)
        blocks = self.blocks(audio, warps)
        first = next(blocks)
        return first if (second := next(blocks, None)) is None else joined(chain([first, second], blocks), plan)

    def blocks(self, audio: Audio, warps: Warps = None) -> Iterator[Frames]:
        """The same frames as a call, in one or more pieces, so that memory does not grow with the recording."""
        plan = self._plan(warps)
        pieces = audio_blocks(audio, self.sample_rate)
        first = next(pieces, np.empty(0, np.float32))
        if (second := next(pieces, None)) is None:
            yield compute_clip(plan, first, self.n_jobs)
            return
        stream = self.stream(warps)
        yield from map(stream.push, chain([first, second], pieces))
        yield stream.finish()

    def stream(self, warps: Warps = None) -> Stream:
        """For audio that comes in chunks: `push` each, then `finish`."""
        return Stream(self._plan(warps), self.sample_rate, self.n_jobs)

    def fit(self, clips: Iterable[Audio], y: object = None) -> Self:
        """Only checks the settings, unless the extractor has something to learn."""
        self._plan()
        return self

    def fit_transform(self, clips: Iterable[Audio], y: object = None) -> list[Frames]:
        clips = as_clips(clips)
        return self.fit(clips).transform(clips)

    def transform(self, clips: Iterable[Audio], warps: Warps = None) -> list[Frames]:
        """The features of many clips, on threads."""
        clips = as_clips(clips)
        return self._transform(clips, slice(0, len(clips)), warps)

    def _transform(self, clips: list[Audio], part: slice, warps: Warps = None) -> list[Frames]:
        plan, indices = self._plan(warps), range(part.start, part.stop)
        arrays = [self._samples_in(clip) for clip in clips[part]]
        budget = plan.chunk_frames * plan.frame_shift

        def extract(batch: slice) -> list[Frames]:
            report("Computing features", indices[batch.start], len(clips))
            if all(array is not None and len(array) <= budget for array in arrays[batch]):
                try:
                    return self._extract_all(plan, arrays[batch])
                except FloatingPointError:
                    pass  # One by one, the bad clip is found and named.
            return [self._named_call(clips[index], index, warps) for index in indices[batch]]

        sizes = (budget // _FILES_IN_A_BATCH if array is None else len(array) for array in arrays)
        features = list(chain.from_iterable(map_chunks(extract, _batches(sizes, budget), self.n_jobs)))
        report("Computing features", part.stop, len(clips))
        return features

    def filter_bank(self) -> MelFilterBank:
        """The first half of this extractor: it gives what `from_bands` takes."""
        from fastspeech.features.filter_bank import MelFilterBank

        return MelFilterBank(**{name: getattr(self, name) for name in Settings.__dataclass_fields__}).set_params(
            deltas=0
        )

    def from_bands(self, bands: ArrayLike) -> Frames:
        """The second half: features from one clip's (frames, bands) mel powers, which the caller may have changed."""
        plan, values = self._plan(), np.asarray(bands)
        if values.ndim == 3 and len(values):
            return np.stack([self.from_bands(warped) for warped in values])
        if values.ndim != 2 or values.shape[1] != plan.band_columns or values.dtype.kind not in "fiu":
            raise InputError(
                f"The bands are {values.dtype} of shape {values.shape}. "
                f"Give real (frames, {plan.band_columns}), as filter_bank() does."
            )
        if values.dtype not in (np.float32, np.float64):
            values = values.astype(np.float32)
        return compute(plan, self.n_jobs, values, len(values))

    @property
    def width(self) -> int:
        """Values in a frame, deltas included."""
        return self._plan().width

    @property
    def frame_shift(self) -> float:
        """Seconds from one frame to the next: a whole number of samples."""
        return self._framing().frame_shift / self.sample_rate

    def count_frames(self, samples: int) -> int:
        require_count("samples", samples, 0, 2**60)
        return self._framing().count_frames(samples)

    def frame_centres(self, frames: int | ArrayLike) -> NDArray[np.float64]:
        """The middle, in seconds, of each of the first `frames` frames, or of the frames with these indices."""
        plan = self._framing()
        indices = np.arange(frames) if isinstance(frames, int | np.integer) else np.asarray(frames, np.float64)
        return (indices * plan.frame_shift + (plan.offset + plan.frame_length / 2)) / self.sample_rate

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        state[name] = value
        state.pop("_cache", None)

    def _cached[Kept](self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """Keeps the last few things built, until a setting changes. The dictionary is replaced, for threads' sake."""
        cache = self.__dict__.get("_cache", {})
        if key not in cache:
            cache = self.__dict__["_cache"] = dict([*list(cache.items())[-7:], (key, build())])
        return cache[key]

    def _plan(self, warps: Warps = None) -> Plan:
        key = None if warps is None else _checked_warps(warps)
        return self._cached(key, lambda: self._build_plan(self._kernel_settings(), key))

    def _framing(self) -> Plan:
        """A plan that knows the frames' places even before `fit`."""
        return self._cached("framing", lambda: self._build_plan(Settings._kernel_settings(self)))

    def _build_plan(self, settings: dict[str, Any], warps: Warps = None) -> Plan:
        try:
            return Plan(**settings, warps=warps)
        except ValueError:
            raise InputError(
                f"Some of the {self.n_mels} mel filters fall between the bins of a {settings['fft_size']}-point FFT at "
                f"{self.sample_rate} Hz, and would be empty. Lower n_mels, or raise n_fft or fmin."
            ) from None

    def _samples_in(self, audio: Any) -> Any:
        """The array in `audio`, if the kernels can read it as it is; else None."""
        if type(audio) is tuple and len(audio) == 2 and type(audio[1]) is int and audio[1] == self.sample_rate:
            audio = audio[0]
        return audio if is_samples(audio) else None

    def _extract_all(self, plan: Plan, arrays: list[NDArray[Any]]) -> list[Frames]:
        return plan.extract(arrays)

    def _named_call(self, audio: Audio, index: int, warps: Warps) -> Frames:
        try:
            return self(audio, warps)
        except InputError as error:
            if is_path(audio):
                raise
            raise InputError(f"Clip {index}: {error}") from None

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _check_loaded(self) -> None:
        self._plan()


def as_clips(clips: Any) -> list[Audio]:
    """Refuses one clip where several are expected."""
    pair = isinstance(clips, tuple) and len(clips) == 2 and isinstance(clips[1], int | np.integer)
    flat = isinstance(clips, np.ndarray) and clips.ndim == 1 and clips.dtype.kind in "fiu"
    if pair or flat or is_path(clips):
        raise InputError("This takes a list of clips, but got one. Put it in a list, or call the extractor on it.")
    return list(clips)


def _checked_warps(warps: Any) -> tuple[float, ...]:
    if not hasattr(warps, "__len__") or not 1 <= len(warps) <= MOST_WARPS:
        raise InputError(f"warps is {warps!r}. Give a list of 1 to {MOST_WARPS} factors, such as [0.9, 1.0, 1.1].")
    for warp in warps:
        if type(warp) is not float or not 0.5 <= warp <= 2:
            require_number("A warp", warp, 0.5, 2)
    return tuple(map(float, warps))


def _batches(sizes: Iterable[int], budget: int) -> list[slice]:
    """Runs of neighbours whose sizes add up to about the budget."""
    batches, start, total, stop = [], 0, 0, 0
    for stop, size in enumerate(sizes, 1):
        if (total := total + size) >= budget:
            batches.append(slice(start, stop))
            start, total = stop, 0
    return [*batches, slice(start, stop)] if stop > start else batches
