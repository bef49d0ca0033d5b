"""Runs a plan over arrays: a long one on threads, many short ones in batches, or one that comes in chunks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.frontend import Plan
from fastspeech._native.threads import map_chunks, spans
from fastspeech.errors import InputError
from fastspeech.io.audio import as_samples

Frames = NDArray[np.float32]

_SAMPLE_TYPES = frozenset(map(np.dtype, ["float32", "float64", "int16"]))
_NO_SAMPLES = np.empty(0, np.float32)
_ENDLESS = 2**62


def is_samples(audio: object) -> bool:
    """Whether the kernels read this as it is, at any stride."""
    return isinstance(audio, np.ndarray) and audio.ndim == 1 and audio.dtype in _SAMPLE_TYPES


def bad_values(what: str = "The audio") -> InputError:
    return InputError(f"{what} has values that are NaN, infinite or far too large. Repair or rescale them.")


def compute(
    plan: Plan, values: NDArray[Any], frames: int, n_jobs: int | None, first: int = 0, count: int = -1, origin: int = 0
) -> Frames:
    """`count` frames, or all, of audio that starts at sample `origin`, or of rows of bands."""
    count = frames if count < 0 else count
    out = plan.empty(count)

    def fill(rows: slice) -> None:
        plan.fill(values, origin, frames, first + rows.start, out, rows.start, rows.stop - rows.start)

    try:
        if count > plan.chunk_frames:
            map_chunks(fill, spans(count, plan.chunk_frames), n_jobs)
        elif count:
            plan.fill(values, origin, frames, first, out, 0, count)
    except FloatingPointError:
        raise bad_values("The audio" if values.ndim == 1 else "The input") from None
    return out


def compute_clip(plan: Plan, samples: NDArray[Any], n_jobs: int | None) -> Frames:
    frames = plan.count_frames(len(samples))
    try:
        if frames <= plan.chunk_frames:
            return plan.extract([samples])[0]
        plan.join(_NO_SAMPLES, 0, samples[-plan.frame_shift :])  # No frame reads the last samples, so check them.
    except FloatingPointError:
        raise bad_values() from None
    return compute(plan, samples, frames, n_jobs)


def joined(blocks: Iterable[Frames], plan: Plan) -> Frames:
    """Blocks of frames end to end. A bytearray grows in place, so the frames are not held twice."""
    if (none := plan.empty(0)).ndim == 3:
        return np.concatenate([none, *blocks], axis=1)
    held = bytearray()
    for block in blocks:
        held += block.data
    return np.frombuffer(held, np.float32).reshape(-1, plan.width)


class Stream:
    """Features of audio that comes in chunks: bit for bit those of one call. It keeps only the last few frames' samples.

    One thread at a time may use a stream; an extractor gives any number of them.
    """

    __slots__ = ("_finished", "_given", "_n_jobs", "_origin", "_plan", "_sample_rate", "_samples")

    def __init__(self, plan: Plan, sample_rate: int, n_jobs: int | None) -> None:
        self._plan, self._sample_rate, self._n_jobs = plan, sample_rate, n_jobs
        self._samples: NDArray[np.float32] = _NO_SAMPLES
        self._origin = self._given = 0
        self._finished = False

    def push(self, chunk: ArrayLike) -> Frames:
        """Take the next samples, and return the frames that they complete. A refused chunk changes nothing."""
        if self._finished:
            raise InputError("This stream has finished. Call stream() for a new one.")
        plan = self._plan
        audio: Any = chunk if is_samples(chunk) else self._converted(chunk)
        dropped = min(plan.first_needed(self._given) - self._origin, len(self._samples))
        try:
            samples = plan.join(self._samples, dropped, audio)
        except FloatingPointError:
            raise bad_values() from None
        origin = self._origin + dropped
        ready = plan.count_ready(origin + len(samples))
        frames = compute(plan, samples, _ENDLESS, self._n_jobs, self._given, ready - self._given, origin)
        self._samples, self._origin, self._given = samples, origin, ready
        return frames

    def finish(self) -> Frames:
        """The frames that were waiting for more audio."""
        total = self._plan.count_frames(self._origin + len(self._samples))
        frames = compute(self._plan, self._samples, total, self._n_jobs, self._given, total - self._given, self._origin)
        self._given, self._finished = total, True
        return frames

    def _converted(self, chunk: Any) -> NDArray[np.float32]:
        if isinstance(chunk, tuple) and len(chunk) == 2 and np.ndim(chunk[0]) and chunk[1] != self._sample_rate:
            raise InputError(
                f"This stream takes samples at {self._sample_rate} Hz, not {chunk[1]}. Chunks that are resampled one "
                "by one do not join up: pass them through one fastspeech.io.audio.Resampler."
            )
        return as_samples(chunk, self._sample_rate)
