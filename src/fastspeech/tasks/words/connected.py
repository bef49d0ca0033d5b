"""Finds the words in long recordings and live audio.

A search over a loop of words places them. It sees each frame in the light of the audio around it, as far as that is
known. Each word that it finds is then named as a clip would be, by the same models.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastspeech.errors import InputError
from fastspeech.io.audio import Audio, Resampler, Samples, audio_blocks, audio_info, is_path
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.models.graph import WindowedViterbi
from fastspeech.progress import report
from fastspeech.tasks.words import chains
from fastspeech.tasks.words.features import LEAST_CONTRAST
from fastspeech.tasks.words.spectra import (
    BANDS,
    FRAME_SECONDS,
    SAMPLE_RATE,
    Clips,
    around_word,
    FILTER_BANK,
    is_narrow,
    with_rate,
)
from fastspeech.tasks.words.tune import T

if TYPE_CHECKING:
    from fastspeech.tasks.words.recognizer import WordRecognizer


class Pace(NamedTuple):
    """How a search trades delay for accuracy. All are in frames."""

    hop: int  # between decisions
    past: int  # before a frame, that help to find its noise, level and mean
    ahead: int  # the same, after it
    wait: int  # searched after a word's end before the word is final


LIVE = Pace(hop=4, past=100, ahead=6, wait=12)
RECORDED = Pace(hop=20, past=60, ahead=40, wait=80)

_SHIFT = round(FRAME_SECONDS * SAMPLE_RATE)
_FIRST_EDGE = 0.0075  # seconds: where the first frame's 10 ms begin, in the middle of its window
_MARGIN = 30  # frames of pause that go with a word when it is named
_UNDECIDED = 50  # frames of pause that may yet turn out to start a word
_LONGEST_WORD = 600  # frames; a longer one is some other sound


class WordStream:
    """Takes audio in chunks of any size, and gives each word once. The words do not depend on the chunks' sizes.

    A stream keeps a few seconds of frames, however long it runs. Use it from one thread at a time.
    """

    def __init__(self, recognizer: WordRecognizer, sample_rate: int, pace: Pace) -> None:
        self._recognizer, self._pace = recognizer, pace
        self._resampler, self._bank = Resampler(sample_rate, SAMPLE_RATE), FILTER_BANK.stream()
        sizes = recognizer.models_[0].sizes
        self._silence = int(sizes.sum())
        self._search = WindowedViterbi(chains.loop(sizes, T.cost), lag=1, window=2 * _LONGEST_WORD)
        self._samples: list[Samples] = []
        self._lacking = 0  # samples to collect before it is worth making frames
        self._powers = np.empty((0, BANDS), np.float32)
        # Frames since the start: those dropped from _powers, those searched, and the end of the last word.
        self._dropped = self._searched = self._word_end = 0
        self._heard = 0
        self._loudest = 0.0
        self._finished = False

    def push(self, chunk: ArrayLike) -> list[Interval]:
        """Add mono samples. Returns the words that ended, with times in seconds since the stream began."""
        self._require_open()
        samples = self._resampler.push(chunk)
        self._heard += len(samples)
        if self._heard < (self._searched + self._pace.hop + self._pace.ahead + 1.5) * _SHIFT:
            self._samples.append(samples.copy())
            return []
        self._add(samples)
        return self._advance()

    def finish(self) -> list[Interval]:
        """End the audio, and return the remaining words."""
        self._require_open()
        self._finished = True
        self._add(self._resampler.finish())
        words = self._advance()
        if (known := self._dropped + len(self._powers)) > self._searched:
            self._search_to(known, known)
        return words + self._decide(known, final=True)

    def _require_open(self) -> None:
        if self._finished:
            raise InputError("This stream is finished. Call stream() for a new one.")

    def _add(self, samples: Samples) -> None:
        powers = self._bank.push(np.concatenate([*self._samples, samples]))
        self._samples.clear()
        needed = max(self._dropped, self._searched - max(self._pace.past, self._search.n_waiting + _MARGIN))
        self._powers = np.concatenate([self._powers[needed - self._dropped :], powers])
        self._dropped = needed

    def _advance(self) -> list[Interval]:
        words, (hop, _, ahead, _) = [], self._pace
        while (known := self._searched + hop + ahead) <= self._dropped + len(self._powers):
            self._search_to(self._searched + hop, known)
            words += self._decide(known)
            if self._searched % 1000 < hop:
                report("", 0, 0)
        return words

    def _search_to(self, last: int, known: int) -> None:
        start = max(0, self._searched - self._pace.past)
        powers = self._powers[start - self._dropped : known - self._dropped]
        span = np.array([[start, known, self._searched, last]]) - start
        models = self._recognizer.models_
        model = models[-1] if len(models) == 1 or is_narrow(Clips(powers, span[0, 1:2]))[0] else models[0]
        values, levels, contrast = model.features(powers, span)
        scores = np.empty((len(values), self._silence + 2), np.float32)
        if contrast[0] < T.lc:
            scores[:], scores[:, -2] = -10, 0
        else:
            scores[:, :-1] = model.pdfs.score(values, n_jobs=1)
            scores[:, -2] += T.sbonus
            scores[:, -1] = scores[:, :-1].max(axis=1)
            if T.clip:
                np.maximum(scores, scores[:, -1:] - T.clip, out=scores)
        self._search.push(scores)
        self._searched = last

    def _decide(self, known: int, final: bool = False) -> list[Interval]:
        """Name the words on the best path that ended long enough ago, and forget their frames."""
        origin = self._searched - self._search.n_waiting
        path = self._search.peek()
        spoken = np.zeros(len(path) + 2, bool)
        spoken[1:-1] = path < self._silence
        edges = np.flatnonzero(spoken[1:] != spoken[:-1]).tolist()
        words, settled = [], 0 if edges else max(0, len(path) - _UNDECIDED)
        for start, stop, following in zip(edges[::2], edges[1::2], [*edges[2::2], known - origin], strict=False):
            if stop > len(path) - self._pace.wait and not final:
                break
            words += self._name(origin + start, origin + stop, origin + following)
            settled = stop
        if len(path) - settled > _LONGEST_WORD:
            self._search.settle(np.full(len(path), self._silence, np.int32))
        else:
            self._search.settle(path[:settled])
        return words

    def _name(self, start: int, stop: int, following: int) -> list[Interval]:
        first, last = max(self._word_end, start - _MARGIN), min(following, stop + _MARGIN)
        powers = self._powers[first - self._dropped : last - self._dropped]
        self._word_end = stop
        evidence = self._recognizer._weigh_powers([around_word(powers)])
        guesses = self._recognizer._guesses(evidence, 1)[0]
        if T.log is not None:
            T.log.append((start, stop, evidence, powers[start - first : stop - first].sum(1).max()))
        times = (round(frame * FRAME_SECONDS + _FIRST_EDGE, 4) for frame in (start, stop))
        return [Interval(*times, str(label), confidence) for label, confidence in guesses]


def transcribe(recognizer: WordRecognizer, audio: Audio) -> IntervalTier:
    stream, words, heard = WordStream(recognizer, SAMPLE_RATE, RECORDED), [], 0
    total = round(audio_info(audio)[0]) if is_path(audio) else 0  # type: ignore[arg-type]
    for block in audio_blocks(with_rate(audio, recognizer.sample_rate), SAMPLE_RATE):
        report("Recognising seconds", heard // SAMPLE_RATE, total)
        words += stream.push(block)
        heard += len(block)
    return IntervalTier("words", words + stream.finish(), 0.0, heard / SAMPLE_RATE)
