"""Finds the words in long recordings and live audio.

A search over a loop of words places them. It sees each frame in the light of the audio around it, as far as that is
known. Each word that it finds is then named as a clip would be, by the same models.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech.errors import InputError
from fastspeech.io.audio import Audio, Samples, audio_blocks, chunk_samples
from fastspeech.io.resampler import Resampler
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.models.graph import WindowedViterbi, viterbi
from fastspeech.progress import report
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.features import LEAST_CONTRAST
from fastspeech.tasks.words.spectra import (
    BANDS,
    FILTER_BANK,
    FRAME_SECONDS,
    SAMPLE_RATE,
    Clips,
    Floats,
    around_word,
    is_narrow,
    with_rate,
)

if TYPE_CHECKING:
    from fastspeech.tasks.words.recognizer import WordRecognizer


class Pace(NamedTuple):
    """How a search trades delay for accuracy. All are in frames."""

    hop: int  # between decisions
    past: int  # before a frame, that help to find its noise, level and mean
    ahead: int  # the same, after it
    wait: int  # searched after a word's end before the word is final


LIVE = Pace(hop=4, past=150, ahead=5, wait=9)
RECORDED = Pace(hop=20, past=60, ahead=40, wait=80)

_FIRST_EDGE = 0.0075  # seconds: where the first frame's 10 ms begin, in the middle of its window
_MARGIN = 15  # frames of pause that go with a word when it is named
_UNDECIDED = 50  # frames of pause that may yet turn out to start a word
_LONGEST_WORD = 600  # frames; a longer one is some other sound


class WordStream:
    """Takes audio in chunks of any size, and gives each word once. The words do not depend on the chunks' sizes.

    A stream keeps a few seconds of frames, however long it runs. Use it from one thread at a time.
    """

    def __init__(self, recognizer: WordRecognizer, sample_rate: int, pace: Pace) -> None:
        self._recognizer, self._models, self._pace = recognizer, recognizer.models_, pace
        self._resampler, self._bank = Resampler(sample_rate, SAMPLE_RATE), FILTER_BANK.stream()
        widest = self._models[0]
        self._silence = int(widest.sizes.sum())
        self._graph = chains.loop(widest.sizes, widest.loop_skip_cost, widest.word_cost)
        self._samples: list[Samples] = []  # that are not frames yet
        self._heard, self._rate = 0, sample_rate  # samples, and so many a second
        self._powers = np.empty((0, BANDS), np.float32)
        self._scores = np.empty((0, self._silence + 2), np.float32)
        # Frames since the stream began: the first of _powers, the first of _scores, and the one after the last word.
        self._kept = self._decided = self._word_end = 0
        self._finished = False

    def push(self, chunk: ArrayLike) -> list[Interval]:
        """Add mono samples. Returns the words that ended, with times in seconds since the stream began."""
        self._require_open()
        self._samples.append(chunk_samples(chunk).copy())
        self._heard += len(self._samples[-1])
        due = (self._scored + self._pace.hop + self._pace.ahead + 1.5) * FRAME_SECONDS + self._resampler.delay
        return self._advance(self._resampled()) if self._heard >= due * self._rate - 0.5 else []

    def finish(self) -> list[Interval]:
        """End the audio, and return the remaining words."""
        self._require_open()
        self._finished = True
        words = self._advance(np.concatenate([self._resampled(), self._resampler.finish()]))
        if (known := self._kept + len(self._powers)) > self._decided:
            self._scores = np.concatenate([self._scores, self._score(self._scored, known, known)])
            words += self._decide(self._spans(viterbi(self._graph, self._scores)[1]), known, known)
        return words

    @property
    def _scored(self) -> int:
        return self._decided + len(self._scores)

    def _require_open(self) -> None:
        if self._finished:
            raise InputError("This stream is finished. Call stream() for a new one.")

    def _resampled(self) -> Samples:
        waiting, self._samples = self._samples, []
        return self._resampler.push(np.concatenate(waiting) if waiting else np.empty(0, np.float32))

    def _advance(self, samples: Samples) -> list[Interval]:
        hop, past, ahead, wait = self._pace
        needed = max(self._kept, self._decided - past)
        powers = self._bank.push(samples)
        self._powers, self._kept = np.concatenate([self._powers[needed - self._kept :], powers]), needed
        words = []
        while (last := self._scored + hop) + ahead <= self._kept + len(self._powers):
            self._scores = np.concatenate([self._scores, self._score(last - hop, last, last + ahead)])
            words += self._decide(self._search(), last - wait, last + ahead)
        return words

    def _score(self, first: int, last: int, known: int) -> Floats:
        """Scores of the frames from first to last for the loop's states, given the frames up to `known`."""
        start = max(0, first - self._pace.past)
        powers = self._powers[start - self._kept : known - self._kept]
        span = np.array([[0, known - start, first - start, last - start]])
        model = self._models[-1 if len(self._models) == 1 or is_narrow(Clips(powers, span[0, 1:2]))[0] else 0]
        values, _, contrast = model.features(powers, span)
        scores = np.empty((len(values), self._silence + 2), np.float32)
        if contrast[0] < LEAST_CONTRAST:
            scores[:], scores[:, -2] = -10, 0
        else:
            scores[:, :-1] = model.pdfs.score(values, n_jobs=1)
            scores[:, -1] = scores[:, :-1].max(axis=1)
        return scores

    def _search(self) -> list[tuple[int, int]]:
        search = WindowedViterbi(self._graph, lag=len(self._scores))
        search.push(self._scores)
        return self._spans(search.peek())

    def _spans(self, path: NDArray[np.int32]) -> list[tuple[int, int]]:
        spoken = np.zeros(len(path) + 2, bool)
        spoken[1:-1] = path < self._silence
        edges = (self._decided + (spoken[1:] != spoken[:-1]).nonzero()[0]).tolist()
        return list(zip(edges[::2], edges[1::2], strict=True))

    def _decide(self, spans: list[tuple[int, int]], limit: int, known: int) -> list[Interval]:
        """Name the words that end by frame `limit`, and forget their scores."""
        words, decided = [], self._decided
        for (start, stop), (following, _) in pairwise([*spans, (known, known)]):
            if stop > limit:
                break
            words += self._name(start, stop, following)
            decided = stop
        if not spans or self._scored - decided > _LONGEST_WORD:
            decided = max(decided, self._scored - _UNDECIDED)
        self._scores, self._decided = self._scores[decided - self._decided :], decided
        return words

    def _name(self, start: int, stop: int, following: int) -> list[Interval]:
        first, last = max(self._word_end, start - _MARGIN), min(following, stop + _MARGIN)
        powers = self._powers[first - self._kept : last - self._kept]
        self._word_end = stop
        evidence = self._recognizer._weigh_powers([around_word(powers)])
        guesses = self._recognizer._guesses(evidence, 1)[0]
        begins, ends = (round(frame * FRAME_SECONDS + _FIRST_EDGE, 4) for frame in (start, stop))
        return [Interval(begins, ends, str(label), confidence) for label, confidence in guesses]


def transcribe(recognizer: WordRecognizer, audio: Audio) -> IntervalTier:
    stream, words, heard = WordStream(recognizer, SAMPLE_RATE, RECORDED), [], 0
    durations: list[float] = []
    for block in audio_blocks(with_rate(audio, recognizer.sample_rate), SAMPLE_RATE, durations.append):
        for start in range(0, len(block), SAMPLE_RATE):
            report("Recognising seconds", (heard + start) // SAMPLE_RATE, round(durations[0]))
            words += stream.push(block[start : start + SAMPLE_RATE])
        heard += len(block)
    return IntervalTier("words", words + stream.finish(), 0.0, heard / SAMPLE_RATE)
