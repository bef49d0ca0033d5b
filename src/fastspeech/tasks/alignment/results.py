"""Joins the paths of a recording's utterances into tiers, and says where they are doubtful."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from fastspeech.io.tiers import Annotation, Interval, IntervalTier, Tier
from fastspeech.tasks.alignment.decoding import Decoder, Path
from fastspeech.tasks.alignment.graphs import PAUSE
from fastspeech.tasks.alignment.transcripts import Script
from fastspeech.tasks.alignment.utterances import Span
from fastspeech.tasks.scoring import ROUNDING


class Alignment(Annotation):
    """Tiers whose words and phones carry a confidence from 0 to 1.

    `confidence` is the mean of the phones'. `doubts` are the stretches where the sound and the transcript seem to
    disagree, each with the reason as its label.
    """

    def __init__(self, tiers: Iterable[Tier], confidence: float, doubts: list[Interval]) -> None:
        super().__init__(tiers)
        self.confidence, self.doubts = confidence, doubts

    def warning(self) -> str:
        """The doubts in words; empty if there are none."""
        if not self.doubts:
            return ""
        places = [f"{start:.2f} to {end:.2f} s ({reason})" for start, end, reason, _ in self.doubts[:5]]
        more = f", and in {len(self.doubts) - 5:,} more places" * (len(self.doubts) > 5)
        return f"the transcript does not fit the sound from {', '.join(places)}{more}. Check it."


def assembled(
    script: Script,
    spans: Sequence[Span],
    paths: Sequence[Path],
    decoder: Decoder,
    names: Sequence[str],
    silence: str,
) -> Alignment:
    """`names` are those of the tiers to make: of words, if there are two, and of phones."""
    with_words = len(names) > 1
    phones: list[Interval] = []
    words: list[Interval] = []
    doubts: list[Interval] = []
    for span, path in zip(spans, paths, strict=True):
        edges = (path.edges + span.start).round(9).tolist()
        edges[0], edges[-1] = span.start, span.end
        own = list(map(Interval, edges[:-1], edges[1:], path.labels, path.confidences.tolist(), strict=True))
        phones += own
        if with_words:
            words += _words(own, path.owners, span)
        for start, end, reason in decoder.doubts(path):
            start, end = span.start + start, min(span.start + end, span.end)
            if doubts and doubts[-1].label == reason and start <= doubts[-1].end + ROUNDING:
                start = doubts.pop().start
            doubts.append(Interval(start, end, reason))
    confidences = [item.confidence or 0 for item in phones if item.label]
    made = [IntervalTier(names[0], _covering(words, script.seconds, ""))] * with_words
    made.append(IntervalTier(names[-1], _covering(phones, script.seconds, silence)))
    tiers = [*(_renamed(each, made) for each in script.kept), *made]
    return Alignment(tiers, sum(confidences) / max(len(confidences), 1), doubts)


def _words(phones: list[Interval], owners: list[int], span: Span) -> Iterator[Interval]:
    for owner, group in groupby(zip(owners, phones, strict=True), itemgetter(0)):
        own = [item for _, item in group]
        confidence = sum(item.confidence or 0 for item in own) / len(own)
        yield Interval(own[0].start, own[-1].end, "" if owner == PAUSE else span.words[owner].label, confidence)


def _covering(items: list[Interval], seconds: float, silence: str) -> Iterator[Interval]:
    """One interval of silence for each run of pauses and untranscribed stretches."""
    reached, confidence = 0.0, None
    for item in [*items, Interval(seconds, seconds, "end")]:
        if not item.label:
            confidence = item.confidence if confidence is None else min(confidence, item.confidence or 0)
            continue
        if item.start > reached:
            yield Interval(reached, item.start, silence, confidence)
        if item.end > item.start:
            yield item
        reached, confidence = item.end, None


def _renamed(tier: Tier, made: list[IntervalTier]) -> Tier:
    if all(tier.name != each.name for each in made):
        return tier
    return type(tier)(f"{tier.name} (given)", tier.items, tier.start, tier.end)  # type: ignore[arg-type]
