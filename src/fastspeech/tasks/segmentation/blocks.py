"""A recording as blocks of frames, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.features.extractor import Extractor
from fastspeech.io.audio import Audio, audio_blocks, is_path
from fastspeech.progress import report

BLOCK_SECONDS = 30


class Block(NamedTuple):
    rows: NDArray[Any]
    seconds: float  # of audio read so far; in the last block, the recording's duration


class Segments(NamedTuple):
    """Neighbouring stretches that cover a recording."""

    edges: NDArray[np.float64]  # (segments + 1,) seconds
    labels: NDArray[np.intp]
    confidences: NDArray[np.floating[Any]]


def feature_blocks(extractor: Extractor, audio: Audio, n_jobs: int | None) -> Iterator[Block]:
    """At least one block, of at least one frame. All but the last have one even size; the last may be half as long
    again, so that it is never a scrap."""
    if extractor.n_jobs != n_jobs:
        extractor.n_jobs = n_jobs
    rate, size = extractor.sample_rate, 2 * round(BLOCK_SECONDS / extractor.frame_shift / 2)
    stream, waiting, samples = extractor.stream(), np.empty((0, extractor.width), np.float32), 0
    claimed: list[float] = []
    for piece in audio_blocks(audio, rate, claimed.append):
        samples += len(piece)
        waiting = np.concatenate([waiting, stream.push(piece)])
        while len(waiting) >= 1.5 * size:
            yield Block(waiting[:size], samples / rate)
            waiting = waiting[size:]
            report("Segmenting, seconds", int(samples / rate), int(claimed[0]))
    if not samples:
        raise InputError(f"{audio if is_path(audio) else 'The audio'}: it has no samples. Give a recording with sound.")
    waiting = np.concatenate([waiting, stream.finish()])
    if not len(waiting):
        waiting = extractor(np.zeros(rate // 10, np.float32))[:1]
    # Resampling rounds the duration.
    yield Block(waiting, claimed[0] if abs(claimed[0] * rate - samples) <= 2 else samples / rate)


def with_context(blocks: Iterable[Block], margin: int) -> Iterator[tuple[Block, slice]]:
    """Each block with up to `margin` of its neighbours' rows on each side, and the place of its own rows."""
    blocks = iter(blocks)
    block = next(blocks)
    if (second := next(blocks, None)) is None:
        yield block, slice(0, len(block.rows))
        return
    before = block.rows[:0]
    for after in chain([second], blocks, [Block(before, 0)]):
        rows = np.concatenate([before, block.rows, after.rows[:margin]])
        yield block._replace(rows=rows), slice(len(before), len(before) + len(block.rows))
        before, block = block.rows[max(len(block.rows) - margin, 0) :], after


def run_starts(values: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal values starts."""
    return np.concatenate([[True], values[1:] != values[:-1]]).nonzero()[0]
