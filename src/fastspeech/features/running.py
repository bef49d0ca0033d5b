"""Runs a plan over arrays: a long one on threads, many short ones in batches, or one that comes in chunks."""

from collections.abc import Iterable
from functools import partial
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.frontend import Feed, Plan
from fastspeech._native.threads import map_chunks, spans
from fastspeech.errors import InputError
from fastspeech.io.audio import as_samples

type Frames = NDArray[np.float32]

_SAMPLE_TYPES = frozenset(map(np.dtype, ["float32", "float64", "int16"]))


def is_samples(audio: object) -> bool:
    """Whether the kernels read this as it is, at any stride."""
    return isinstance(audio, np.ndarray) and audio.ndim == 1 and audio.dtype in _SAMPLE_TYPES


def bad_values(what: str = "The audio") -> InputError:
    return InputError(f"{what} has values that are NaN, infinite or far too large. Repair or rescale them.")


def compute(
    plan: Plan, n_jobs: int | None, values: NDArray[Any], frames: int, first: int = 0, count: int = -1, origin: int = 0
) -> Frames:
    """`count` frames, or all, of audio that starts at sample `origin`, or of rows of bands."""
    count = frames if count < 0 else count
    out = plan.new_output(count)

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
        plan.check_end(samples)
    except FloatingPointError:
        raise bad_values() from None
    return compute(plan, n_jobs, samples, frames)


def joined(blocks: Iterable[Frames], plan: Plan) -> Frames:
    """Blocks of frames end to end. A bytearray grows in place, so the frames are not held twice."""
    if (none := plan.new_output(0)).ndim == 3:
        return np.concatenate([none, *blocks], axis=1)
    held = bytearray()
    for block in blocks:
        held += block.data
    return np.frombuffer(held, np.float32).reshape(-1, plan.width)


class Stream:
    """Features of audio that comes in chunks: bit for bit those of one call, in constant memory.

    Calls on one stream take turns; an extractor gives any number of streams.
    """

    __slots__ = ("_feed", "_finished", "_sample_rate", "_turn")

    def __init__(self, plan: Plan, sample_rate: int, n_jobs: int | None) -> None:
        self._feed, self._sample_rate = Feed(plan, partial(compute, plan, n_jobs)), sample_rate
        self._finished, self._turn = False, RLock()  # Reentrant, since Ctrl-C can leave it held.

    def push(self, chunk: ArrayLike) -> Frames:
        """Take the next samples, and return the frames that they complete. A refused chunk changes nothing."""
        audio: Any = chunk if is_samples(chunk) else self._converted(chunk)
        with self._turn:
            if self._finished:
                raise InputError("This stream has finished. Call stream() for a new one.")
            try:
                return self._feed.push(audio)
            except FloatingPointError:
                raise bad_values() from None

    def finish(self) -> Frames:
        """The frames that were waiting for more audio."""
        with self._turn:
            self._finished = True
            try:
                return self._feed.finish()
            except FloatingPointError:
                raise bad_values() from None

    def _converted(self, chunk: Any) -> NDArray[np.float32]:
        if isinstance(chunk, tuple) and len(chunk) == 2 and np.ndim(chunk[0]) and chunk[1] != self._sample_rate:
            raise InputError(
                f"This stream takes samples at {self._sample_rate} Hz, not {chunk[1]}. Chunks that are resampled one "
                "by one do not join up: pass them through one fastspeech.io.resampler.Resampler."
            )
        return as_samples(chunk, self._sample_rate)
