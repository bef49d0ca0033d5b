"""Scores an aligner against annotated recordings."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any

from fastspeech.io import hangul
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.tasks.alignment.aligner import Aligner
from fastspeech.tasks.alignment.transcripts import read_script
from fastspeech.tasks.scoring import SILENCES, TierScores, deviation
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT


def compare(aligner: Aligner, tier: str | None, recording: Recording) -> tuple[IntervalTier, IntervalTier, bool]:
    """The reference, the aligned phones, and whether the transcript seems not to fit."""
    reference = recording.read_tier(tier)
    found = aligner.align_script(recording, read_script(recording, aligner.fitted_lexicon, tier))
    return reference, found[-1], bool(found.doubts)


def paired_phones(reference: Iterable[Interval], found: Iterable[Interval]) -> Iterator[tuple[Interval, Interval]]:
    """The phones that the two have in the same order, pauses aside."""
    truth, guess = ([item for item in _plain(tier) if item.label] for tier in (reference, found))
    said, aligned = ([item.label for item in tier] for tier in (truth, guess))
    if said == aligned:
        return zip(truth, guess, strict=True)
    # Taking common labels for junk keeps a long recording's time from growing with its square.
    blocks = SequenceMatcher(None, said, aligned, autojunk=len(said) > 2000).get_matching_blocks()
    return ((truth[left + at], guess[right + at]) for left, right, size in blocks for at in range(size))


class AlignmentScores:
    """Totals over recordings: the segmenter's measures, and the error at the end of each phone."""

    def __init__(self) -> None:
        self.tiers = TierScores()
        self.ends: list[float] = []
        self.doubtful = 0

    def add(self, reference: IntervalTier, found: IntervalTier, is_doubtful: bool = False) -> None:
        self.tiers.add(_plain(reference), _plain(found))
        pairs = paired_phones(reference, found)
        self.ends += [guess.end - truth.end for truth, guess in pairs if truth.end < reference[-1].end]
        self.doubtful += is_doubtful

    def summary(self) -> dict[str, Any]:
        ends = deviation(self.ends, FRAME_SHIFT)
        return self.tiers.summary(FRAME_SHIFT) | {"phone_ends": ends, "doubtful_files": self.doubtful}


def _plain(tier: Iterable[Interval]) -> list[Interval]:
    """With one label for silence, and one for a Korean letter however it is encoded."""
    return [item._replace(label="" if item.label in SILENCES else hangul.as_letter(item.label)) for item in tier]
