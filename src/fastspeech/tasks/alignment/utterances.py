"""Cuts a recording into utterances that are short enough to search whole, each with its words."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import SequenceTooShortError
from fastspeech.io.audio import Audio, Samples, audio_blocks
from fastspeech.io.lexicons import Word
from fastspeech.io.tiers import IntervalTier
from fastspeech.models.graph import WindowedViterbi
from fastspeech.progress import report
from fastspeech.tasks.alignment.acoustics import HOP, SAMPLE_RATE, Frames, frames_of, is_steady, sounding
from fastspeech.tasks.alignment.decoding import STRAY_COST
from fastspeech.tasks.alignment.graphs import PAUSE, STATES, SURPLUS, OpenSide, Units, fewest_frames
from fastspeech.tasks.alignment.phone_models import PAUSE_COLUMN, PhoneModels
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT

LONGEST_SECONDS = 40.0

_PIECE_FRAMES = 800, 2500  # the least and the most that a long recording's pieces aim for
_MARGIN_FRAMES = 50  # of a long pause, kept with the speech on each side
_WINDOW_FRAMES = 2000
_LAG_FRAMES = 3000
_BEAM = 1500.0  # wide, to find the place again after words that are missing or were not spoken


class Span(NamedTuple):
    """Part of a recording, in seconds. `phones` are boundaries to learn from, in seconds from `start`."""

    start: float
    end: float
    words: Sequence[Word]
    phones: IntervalTier | None = None
    open_side: OpenSide = None  # where `words` go on past the sound

    @property
    def is_long(self) -> bool:
        return self.end - self.start > LONGEST_SECONDS

    @property
    def n_frames(self) -> int:
        return (_sample_at(self.end) - _sample_at(self.start)) // HOP

    def require_room(self, name: str) -> None:
        if (needed := fewest_frames(self.words)) > self.n_frames:
            raise SequenceTooShortError(
                f"{name}: the transcript does not fit: its {needed // STATES:,} phones need {needed * FRAME_SHIFT:.2f} "
                f"s or more, but the audio from {self.start:g} to {self.end:g} s is shorter. Check that the two belong "
                "together."
            )


class Track(NamedTuple):
    """The frame at which each word starts and stops. The score is on frames that are the same for any models."""

    starts: NDArray[np.intp]
    stops: NDArray[np.intp]
    score: float


def _sample_at(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


class Reader:
    """Reads spans of a recording in order of time, holding no more than a block or two."""

    def __init__(self, audio: Audio) -> None:
        self._blocks = audio_blocks(audio, SAMPLE_RATE)
        self._held, self._origin = np.empty(0, np.float32), 0

    def blocks(self, span: Span) -> Iterator[Samples]:
        position, stop = _sample_at(span.start), _sample_at(span.end)
        while position < stop:
            if position >= self._origin + len(self._held):
                self._origin += len(self._held)
                # Resampling and lossy coding can leave a few samples fewer than the header says.
                self._held = next(self._blocks, np.zeros(HOP, np.float32))
            elif len(part := self._held[position - self._origin : stop - self._origin]):
                position += len(part)
                yield part

    def samples(self, span: Span) -> Samples:
        return np.concatenate(list(self.blocks(span)))


def shortened(audio: Audio, spans: Iterable[Span], models: PhoneModels) -> list[Span]:
    """The spans, with each long one divided between its words. The middle of a long pause gets a span without words."""
    reader = Reader(audio)
    return [piece for span in spans for piece in (_divided(reader, span, models) if span.is_long else [span])]


def _divided(reader: Reader, span: Span, models: PhoneModels) -> Iterator[Span]:
    starts, stops, _ = followed(reader, span, models)
    pauses = np.r_[starts[1:], span.n_frames] - stops  # after each word
    cuts: deque[tuple[int, int]] = deque([(0, 0)])  # a frame, and the first word after it
    if starts[0] > 2 * _MARGIN_FRAMES:
        cuts.append((starts[0] - _MARGIN_FRAMES, 0))
    while (first := cuts[-1][1]) < len(starts):
        least, most = stops.searchsorted(cuts[-1][0] + np.array(_PIECE_FRAMES))
        weights = pauses[first : max(most, first + 1)].astype(float)
        # The first long pause ends a piece. Without one, the end does, or the longest pause that is not too early.
        long = np.flatnonzero(weights > 4 * _MARGIN_FRAMES)
        weights[: min(least - first, len(weights) - 1)] = -1
        last = first + (long[0] if len(long) else len(weights) - 1 if most == len(starts) else weights.argmax())
        if len(long):
            cuts.append((stops[last] + _MARGIN_FRAMES, last + 1))
            cuts.append((stops[last] + pauses[last] - _MARGIN_FRAMES, last + 1))
        else:
            cuts.append((stops[last] + pauses[last] // 2, last + 1))
    times = [span.start + int(frame) * FRAME_SHIFT for frame, _ in cuts]
    times[-1] = span.end
    firsts = [first for _, first in cuts]
    for start, end, first, stop in zip(times, times[1:], firsts, firsts[1:], strict=False):
        yield Span(start, end, span.words[first:stop])


def followed(reader: Reader, span: Span, models: PhoneModels) -> Track:
    """Follows a long span's words by a search in constant memory."""
    units = Units(span.words)
    graph = units.graph(models.columns)
    search = WindowedViterbi(graph, _LAG_FRAMES, 4 * _LAG_FRAMES, beam=_BEAM, n_frames=span.n_frames)
    states, waiting, total = [], np.empty((0, len(models.stay)), np.float32), 0.0
    for frames in chain(_windows(reader, span), [None]):
        if frames is None:
            settled = search.finish()
        else:
            scores = models.score(frames)
            cost = 0 if is_steady(frames) else STRAY_COST
            np.maximum(scores[:, PAUSE_COLUMN], scores.max(axis=1) - cost, out=scores[:, PAUSE_COLUMN])
            settled, waiting = search.push(scores), np.concatenate([waiting, scores])
        total += float(waiting[np.arange(len(settled)), graph.emits[settled]].sum(dtype=float))
        waiting = waiting[len(settled) :]
        states.append(settled)
    owners = np.array(units.owners)[np.concatenate(states) // STATES]
    spoken, words = np.flatnonzero(owners != PAUSE), np.arange(len(span.words))
    starts, stops = owners[spoken].searchsorted(words), owners[spoken].searchsorted(words, "right")
    return Track(spoken[starts], spoken[stops - 1] + 1, total)


def _windows(reader: Reader, span: Span) -> Iterator[Frames]:
    """A long span's frames in even parts. Each has its own level and channel, since speakers and rooms change."""
    total = span.n_frames
    for first, stop in pairwise(np.linspace(0, total, total // _WINDOW_FRAMES + 2, dtype=int).tolist()):
        report("Following the transcript", first, total)
        start = _sample_at(span.start) / SAMPLE_RATE
        yield frames_of(reader.blocks(Span(start + first * FRAME_SHIFT, start + stop * FRAME_SHIFT, ())))


def rough_ends(audio: Audio, spans: Iterable[Span], seconds: float, is_open: bool) -> list[Span]:
    """The first and last `seconds` of each long span, with about the words that their amount of sound should hold.

    They are anchored at one end only, but that is enough to start from when there is nothing shorter.
    """
    reader, ends, surplus = Reader(audio), [], SURPLUS if is_open else 1
    for span in spans:
        parts = [sounding(frames) & (not is_steady(frames)) for frames in _windows(reader, span)]
        sound = np.cumsum(np.concatenate(parts)) + 1.0
        phones = np.cumsum([len(word.pronunciations[0].phones) for word in span.words])
        reach = min(math.floor(seconds / FRAME_SHIFT) - 1, len(sound) // 2)
        shares = np.array([surplus * sound[reach], sound[-1] - surplus * (sound[-1] - sound[-reach])]) / sound[-1]
        head, tail = phones.searchsorted(shares * phones[-1])
        first = Span(span.start, span.start + reach * FRAME_SHIFT, span.words[:head])
        last = Span(span.end - reach * FRAME_SHIFT, span.end, span.words[tail:])
        ends += [first._replace(open_side="end"), last._replace(open_side="start")] if is_open else [first, last]
    return [span for span in ends if span.words and fewest_frames(span.words) <= surplus * span.n_frames]
