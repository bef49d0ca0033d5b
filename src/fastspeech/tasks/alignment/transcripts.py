"""Reads what is said in a recording, and when, from each form that users have it in."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from fastspeech.errors import InputError
from fastspeech.io import hangul
from fastspeech.io.annotations import DEFAULT_TIER, choose_tier, read_annotation, require_within, tidied
from fastspeech.io.audio import Audio, as_samples, audio_info, is_path, own_rate
from fastspeech.io.lexicons import Lexicon, Pronunciation, Word
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Annotation, IntervalTier, MissingTierError, Tier
from fastspeech.tasks.alignment.acoustics import SAMPLE_RATE
from fastspeech.tasks.alignment.utterances import Span
from fastspeech.tasks.scoring import ROUNDING, SILENCES
from fastspeech.tasks.segmentation.examples import as_tier

type Transcript = str | Sequence[str] | IntervalTier | Annotation | os.PathLike[str] | None
"""Text, its tokens, a tier whose labels are utterances, an annotation that has such a tier, or the path of either."""

WORDS_TIER = "words"
_UTTERANCE_NAMES = ("utt", "transcript", "text", "sentence", "ortho", "phrase")
_RIVAL_SHARE = 0.2  # A tier with this share of the fullest one's words may be another speaker's.


class Script(NamedTuple):
    """What is known of a recording before its sound is heard."""

    name: str  # in messages
    seconds: float
    spans: list[Span]
    phones: IntervalTier | None = None  # boundaries to learn from, without gaps
    kept: Sequence[Tier] = ()  # the user's tiers that the output keeps
    has_foreign_phones: bool = False  # a tier of phones whose symbols are not the transcript's

    @property
    def words(self) -> Iterable[Word]:
        return (word for span in self.spans for word in span.words)

    def require_spans(self, knows: Callable[[str], bool]) -> None:
        if not self.spans:
            raise _no_transcript(self.name)
        phones = {phone for word in self.words for phone in word.pronunciations[0].phones}
        if not any(map(knows, phones - SILENCES)) and phones - SILENCES:
            raise InputError(
                f"{self.name}: the model knows none of the transcript's phones ({' '.join(sorted(phones)[:10])}). "
                "Use the lexicon and the symbols that it was trained with, or train another."
            )


def script_of(
    audio: Audio, transcript: Transcript, lexicon: Lexicon, phones: Any = None, tier: str | None = None, name: str = ""
) -> Script:
    """`phones` are boundaries in any form that `as_tier` takes, and `tier` picks them from an annotation."""
    if isinstance(transcript, os.PathLike):
        path = os.fspath(transcript)
        is_text = path.lower().endswith((".txt", ".lab"))
        text = Recording("", transcript_file=path).read_transcript() if is_text else None
        transcript = read_annotation(path) if text is None else text
    marked = None if phones is None else as_tier(phones, tier, name)
    if not isinstance(transcript, Annotation):
        return _script(audio, transcript, marked, lexicon, name)
    script = _from_annotation(audio, None, transcript, lexicon, tier, (), name, name)
    return script._replace(phones=_marked(marked, script.seconds, lexicon, name)) if marked else script


def read_script(recording: Recording, lexicon: Lexicon, tier: str | None, utterances: Sequence[str] = ()) -> Script:
    """From a recording's transcript and annotation. `tier` names its phones, and `utterances` its tiers of text."""
    text, annotation = recording.read_transcript(), recording.read_annotation() or Annotation()
    source = recording.annotation or recording.path
    return _from_annotation(recording, text, annotation, lexicon, tier, utterances, recording.path, source)


def _from_annotation(
    audio: Audio,
    text: str | None,
    annotation: Annotation,
    lexicon: Lexicon,
    tier: str | None,
    utterances: Sequence[str],
    name: str,
    source: str,
) -> Script:
    try:
        named = choose_tier(annotation, tier, source)
    except MissingTierError:
        named = None
    turns = [choose_tier(annotation, each, source) for each in utterances if annotation.tiers]
    is_stated = named is not None and (bool(tier) or _is_named(named, DEFAULT_TIER))
    phones = named if named and named not in turns and _may_be_phones(named, is_stated, text, lexicon) else None
    others = [each for each in _intervals(annotation) if each is not phones]
    # The words of an earlier alignment are text, but their times are not utterances'.
    earlier = next((each for each in others if phones and _is_named(each, WORDS_TIER) and not _is_prose(each)), None)
    others = [each for each in others if each is not earlier]
    if not turns and tier and named and not phones:
        turns = [named] if _tokens(named, lexicon) else []
    if not turns and text is not None:
        said = [word.label for word in lexicon.words(text)] if others else []
        turns = [each for each in others if _is_prose(each) and _tokens(each, lexicon) == said][:1]
    elif not turns:
        turns = _utterance_tiers([each for each in others if not phones or _is_text(each)], lexicon)
    if text is None and earlier and lexicon.has_words:
        text = " ".join(earlier.labels)
    marked = phones and as_tier(phones, None, source)
    script = _script(audio, _interleaved(turns, source) if turns else text, marked, lexicon, name)
    if script.phones and script.spans and not _shares_symbols(script.phones, script.words):
        script, phones = script._replace(phones=None, has_foreign_phones=is_stated), None
    replaced = [phones, earlier if phones and lexicon.has_words else None]
    blank = [each for each in others if _is_named(each, DEFAULT_TIER, WORDS_TIER) and not "".join(each.labels).strip()]
    return script._replace(kept=[each for each in annotation if all(each is not old for old in replaced + blank)])


def _script(audio: Audio, transcript: Any, phones: IntervalTier | None, lexicon: Lexicon, name: str) -> Script:
    seconds = _duration_of(audio)
    marked = _marked(phones, seconds, lexicon, name) if phones else None
    if transcript is not None:
        return Script(name, seconds, _spans(transcript, seconds, lexicon, name), marked)
    if marked is None:
        raise _no_transcript(name)
    said = [label for label in marked.labels if label not in SILENCES]
    return Script(name, seconds, [] if lexicon.has_words else _spans(said, seconds, lexicon, name), marked)


def require_known(scripts: Sequence[Script]) -> None:
    """Lists every word that the lexicon lacks, each with the first recording that has it."""
    unknown: dict[str, str] = {}
    for script in scripts:
        for word in script.words:
            if not word.pronunciations:
                unknown.setdefault(word.label, script.name)
    if not unknown:
        return
    count = f"{len(unknown):,} word{'s' * (len(unknown) > 1)}"
    problem = f"he lexicon lacks {count}. Add each with its phones, or correct the transcript:"
    if len(scripts) == 1:
        raise InputError(f"{scripts[0].name}: t{problem} {', '.join(sorted(unknown))}")
    raise InputError("\n  ".join([f"T{problem}", *(f"{word} (in {unknown[word]})" for word in sorted(unknown))]))


def _duration_of(audio: Any) -> float:
    if is_path(audio):
        return audio_info(audio)[0]
    return (
        len(as_samples(audio, SAMPLE_RATE)) / SAMPLE_RATE if (rate := own_rate(audio)) is None else len(audio[0]) / rate
    )


def _spans(transcript: Any, seconds: float, lexicon: Lexicon, name: str) -> list[Span]:
    if isinstance(transcript, IntervalTier):
        require_within(transcript, seconds, name)
        texts = [(max(a, 0), min(b, seconds), text) for a, b, text, _ in tidied(transcript, 0, 0, name)]
    else:
        try:
            texts = [(0.0, seconds, transcript if isinstance(transcript, str) else " ".join(transcript))]
        except TypeError:
            kinds = "Give its text, a list of its tokens, or a tier of utterances."
            raise InputError(f"{name}: the transcript is a {type(transcript).__name__}. {kinds}") from None
    spans = [
        Span(a, b, words) for a, b, text in texts if text.strip() not in SILENCES and (words := lexicon.words(text))
    ]
    if not spans:
        raise InputError(f"{name}: the transcript is empty. Write what is said in the recording.")
    for span in spans:
        span.require_room(name)
    return spans


def _no_transcript(name: str) -> InputError:
    return InputError(
        f"{name}: it has no transcript. Put a .txt file or a TextGrid of utterances with the same stem beside it, or "
        "fill in the manifest's `transcript` column."
    )


def _marked(tier: IntervalTier, seconds: float, lexicon: Lexicon, name: str) -> IntervalTier | None:
    """The tier in the lexicon's own symbols, or None if nobody has filled it in."""
    require_within(tier, seconds, name)
    if SILENCES.issuperset(labels := tier.labels):
        return None
    if lexicon.is_hangul:
        labels = list(map(hangul.as_conjoining, labels, hangul.groups_of(labels), strict=True))
    return IntervalTier(tier.name, [item._replace(label=label) for item, label in zip(tier, labels, strict=True)])


def _may_be_phones(tier: IntervalTier, is_stated: bool, text: str | None, lexicon: Lexicon) -> bool:
    """A tier that was picked for being the only one may as well hold words."""
    if SILENCES.issuperset(map(str.strip, tier.labels)) or _is_prose(tier):
        return False
    if lexicon.has_words and not _is_named(tier, DEFAULT_TIER) and text is None:
        return is_stated and 2 * _known_words(tier, lexicon) <= len(_tokens(tier, lexicon))
    return is_stated or not _is_named_as_text(tier)


def _shares_symbols(tier: IntervalTier, words: Iterable[Word]) -> bool:
    labels = set(tier.labels) - SILENCES
    return 2 * len(labels & {phone for word in set(words) for phone in word.phones()}) >= len(labels)


def _utterance_tiers(tiers: Sequence[IntervalTier], lexicon: Lexicon) -> list[IntervalTier]:
    """Those whose names say so, or else those with the most words that the lexicon has."""
    counted = [(tier, count) for tier in tiers if (count := _known_words(tier, lexicon))]
    if not counted:  # Then all its words are unknown, and will be listed.
        counted = [(tier, count) for tier in tiers if (count := len(_tokens(tier, lexicon)))]
    for is_likely in (_is_named_as_text, _is_prose):
        counted = [pair for pair in counted if is_likely(pair[0])] or counted
    most = max((count for _, count in counted), default=0)
    return [tier for tier, count in counted if count >= _RIVAL_SHARE * most]


def _interleaved(tiers: list[IntervalTier], source: str) -> IntervalTier:
    """Several speakers' turns as one tier."""
    if len(tiers) == 1:
        return tiers[0]
    turns = sorted((item for tier in tiers for item in tier if item.label.strip()), key=lambda item: item[:2])
    for earlier, later in pairwise(turns):
        if later.start < earlier.end - ROUNDING:
            raise InputError(
                f"{source}: tiers {' and '.join(repr(tier.name) for tier in tiers)} have text at the same time, at "
                f"{later.start:g} s. Name the one to align with --utterances, or in Python pass that tier alone."
            )
    return IntervalTier("utterances", turns)


def _intervals(tiers: Iterable[Tier]) -> list[IntervalTier]:
    return [tier for tier in tiers if isinstance(tier, IntervalTier)]


def _is_named(tier: Tier, *names: str) -> bool:
    return tier.name.strip().casefold() in names


def _is_text(tier: Tier) -> bool:
    return _is_named_as_text(tier) or _is_prose(tier)


def _is_prose(tier: Tier) -> bool:
    lengths = [len(label.split()) for label in tier.labels if label.strip()]
    return 4 * sum(length > 1 for length in lengths) > len(lengths)


def _is_named_as_text(tier: Tier) -> bool:
    return tier.name.strip().casefold().startswith(_UTTERANCE_NAMES)


def _tokens(tier: IntervalTier, lexicon: Lexicon) -> list[str]:
    return [word.label for word in lexicon.words(" ".join(tier.labels))]


def _known_words(tier: IntervalTier, lexicon: Lexicon) -> int:
    return sum(bool(word.pronunciations) for word in lexicon.words(" ".join(tier.labels)))


def as_words(phones: Iterable[str]) -> list[Word]:
    return [Word(label, (Pronunciation((label,)),)) for label in phones if label not in SILENCES]
