"""From a corpus to a decoder: draws the recordings, divides long ones, and adds what marked boundaries teach."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import FastspeechError, InputError
from fastspeech.io.audio import Audio
from fastspeech.io.lexicons import Lexicon
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.tasks.alignment.acoustics import frames_of
from fastspeech.tasks.alignment.baum_welch import Example, train_phone_models
from fastspeech.tasks.alignment.decoding import Decoder
from fastspeech.tasks.alignment.graphs import fewest_frames
from fastspeech.tasks.alignment.phone_models import PhoneModels
from fastspeech.tasks.alignment.transcripts import Script, as_words
from fastspeech.tasks.alignment.utterances import LONGEST_SECONDS, Reader, Span, Track, followed, rough_ends, shortened
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import SILENCES
from fastspeech.tasks.segmentation import examples as labelled
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT, PhoneEvidence

type Corpus = Sequence[tuple[Audio, Script]]
type Long = tuple[Audio, list[Span]]
type Trained = tuple[PhoneModels, list[Example]]
type OnError = Callable[[Audio, FastspeechError], None] | None

_STARTS = (40.0, False), (22.0, False), (40.0, True), (15.0, True)  # seconds at each end; with an open side or not
_NEAR_SECONDS, _NEAR_SHARE = 0.25, 0.75
_ANCHORED_FRAMES = 30_000  # With so many in short utterances, any start will do.
_MISFIT_RANGE = 0.04, 0.6  # what corpora with right transcripts show


def train(corpus: Corpus, lexicon: Lexicon, max_frames: int, n_jobs: int | None, on_error: OnError) -> Decoder:
    corpus = _drawn(corpus, max_frames * FRAME_SHIFT)
    short, good = [], []
    results = map_files(_short_examples, corpus, n_jobs, "Computing features", keep_going=on_error is not None)
    for item, result in zip(corpus, results, strict=True):
        if on_error and isinstance(result, FastspeechError):
            on_error(item[0], result)
        else:
            short += result
            good.append(item)
    if not good:
        raise InputError("There is no recording to learn from. Give at least one, with its transcript.")
    long = [(audio, spans) for audio, script in good if (spans := [s for s in _lessons(script) if s.is_long])]
    if long:
        models, examples = _from_long(short, long, max(good, key=lambda item: item[1].seconds)[1].name, n_jobs)
    else:
        models, examples = train_phone_models(short, n_jobs), short
    return Decoder(models, _evidence(good, n_jobs), _usual_misfit(models, examples))


def _from_long(short: list[Example], long: Sequence[Long], name: str, n_jobs: int | None) -> Trained:
    """Learns from the long recordings' ends, then divides them and learns again, a few times.

    Models that start a word out of step stay so, and no one start suits all speech. So several are tried. Starts that
    go wrong do so each in its own way, so one that another confirms goes on.
    """

    def learn(work: Callable[[Long], list[Example]]) -> Trained:
        found = map_files(work, long, n_jobs, "Dividing long recordings")
        examples = short + [example for each in found for example in each]
        return train_phone_models(examples, n_jobs), examples

    def improved(models: PhoneModels) -> Trained:
        return learn(partial(_divided_examples, models))

    tried = (improved(learn(partial(_end_examples, *start))[0])[0] for start in _STARTS)
    is_anchored = sum(len(each.frames) for each in short) >= _ANCHORED_FRAMES
    if (models := next(tried) if is_anchored else _confirmed(tried, long, n_jobs)) is None:
        raise InputError(
            f"{name}: the transcript cannot be followed through a recording this long, with so little else to learn "
            "from. Check that the two belong together. Then give it a TextGrid with a tier of utterances, or add some "
            f"transcribed recordings of under {LONGEST_SECONDS:g} s. For a list of words, a lexicon may be enough."
        )
    return improved(improved(models)[0])


def _confirmed(tried: Iterable[PhoneModels], long: Sequence[Long], n_jobs: int | None) -> PhoneModels | None:
    """The likelier of the first two that put most words in the same place."""
    earlier: list[tuple[PhoneModels, float, NDArray[np.float64]]] = []
    for models in tried:
        tracks = list(chain.from_iterable(map_files(partial(_tracks, models), long, n_jobs, "Comparing starts")))
        score = sum(track.score for track in tracks)
        middles = np.concatenate([track.starts + track.stops for track in tracks]) * FRAME_SHIFT / 2
        for other, other_score, other_middles in earlier:
            if np.mean(abs(middles - other_middles) < _NEAR_SECONDS) > _NEAR_SHARE:
                return models if score > other_score else other
        earlier.append((models, score, middles))
    return None


def _usual_misfit(models: PhoneModels, examples: Sequence[Example]) -> float:
    """The median over a sample, so that some wrong transcripts in training do not pass for the rule."""
    sample = [each for each in examples[:: -(-len(examples) // 40)] if fewest_frames(each.words) <= len(each.frames)]
    paths = [Decoder(models).decode_frames(each.frames, each.words) for each in sample]
    misfits = [float(path.misfits[path.spoken].mean()) for path in paths] or [0.0]
    return round(float(np.clip(np.median(misfits), *_MISFIT_RANGE)), 3)


def _drawn(corpus: Corpus, seconds: float) -> Corpus:
    """Those with boundaries, then random ones, up to about this duration; then any that bring a new phone."""
    order = sorted(np.random.default_rng(0).permutation(len(corpus)), key=lambda at: not corpus[at][1].phones)
    chosen, seen, total = [], set[str](), 0.0
    for index in order:
        script = corpus[index][1]
        phones = {phone for word in set(script.words) for phone in word.phones()}
        if total < seconds or not seen.issuperset(phones):
            chosen.append(index)
            seen |= phones
            total += script.seconds
    return [corpus[index] for index in sorted(chosen)]


def _lessons(script: Script) -> list[Span]:
    """The spans to learn from: with marked boundaries where there are any, and with the transcript elsewhere."""
    if script.phones is None:
        return script.spans
    return [piece for span in script.spans or [Span(0, script.seconds, ())] for piece in _marked(script.phones, span)]


def _marked(tier: IntervalTier, span: Span) -> list[Span]:
    items = [item for item in tier if item.end > span.start and item.start < span.end]
    if SILENCES.issuperset(item.label for item in items):
        return [span]
    groups: list[list[Interval]] = []
    for start, end, label, _ in items:
        if not groups or end - groups[-1][0].start > LONGEST_SECONDS / 2:
            groups.append([])
        groups[-1].append(Interval(max(start, span.start), min(end, span.end), "" if label in SILENCES else label))
    pieces = []
    for group in groups:
        origin = group[0].start
        phones = IntervalTier(tier.name, [Interval(a - origin, b - origin, label) for a, b, label, _ in group])
        pieces.append(Span(origin, group[-1].end, as_words(phones.labels), phones))
    return [piece for piece in pieces if piece.words and not piece.is_long and piece.end - piece.start > FRAME_SHIFT]


def _examples(audio: Audio, spans: Sequence[Span]) -> list[Example]:
    reader = Reader(audio)
    return [
        Example(frames_of(reader.blocks(span)), span.words, span.phones, span.open_side) for span in spans if span.words
    ]


def _short_examples(item: tuple[Audio, Script]) -> list[Example]:
    return _examples(item[0], [span for span in _lessons(item[1]) if not span.is_long])


def _end_examples(seconds: float, is_open: bool, item: Long) -> list[Example]:
    return _examples(item[0], rough_ends(*item, seconds, is_open))


def _divided_examples(models: PhoneModels, item: Long) -> list[Example]:
    return _examples(item[0], [span for span in shortened(*item, models) if not span.is_long])


def _tracks(models: PhoneModels, item: Long) -> list[Track]:
    reader = Reader(item[0])
    return [followed(reader, span, models) for span in item[1]]


def _evidence(corpus: Corpus, n_jobs: int | None) -> PhoneEvidence | None:
    given = [
        labelled.relabelled(
            labelled.Example(audio, tier, script.name), ["" if x in SILENCES else x for x in tier.labels]
        )
        for audio, script in corpus
        if (tier := script.phones)
    ]
    if len({label for example in given for label in example.tier.labels}) < 2:
        return None
    return PhoneEvidence(n_jobs=n_jobs).learn(given)
