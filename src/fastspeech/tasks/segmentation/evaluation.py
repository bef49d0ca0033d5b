"""Scores a segmenter against annotated recordings."""

from typing import Any, NamedTuple

from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Annotation, Interval, IntervalTier, MissingTierError
from fastspeech.tasks.scoring import TierScores
from fastspeech.tasks.segmentation.segmenter import PhoneSegmenter


class Comparison(NamedTuple):
    reference: IntervalTier
    reference_groups: list[Interval] | None
    found: dict[str, Annotation]  # by labeller, the chosen one first


def compare(segmenter: PhoneSegmenter, tier: str | None, recording: Recording) -> Comparison:
    try:
        reference = recording.read_tier(tier or segmenter.tier_)
    except MissingTierError:
        # A label file has one tier, and no name for it.
        if tier or len(recording.read_annotation() or ()) > 1:
            raise
        reference = recording.read_tier()
    places = zip(reference, segmenter.groups_of(reference.labels), strict=True)
    groups = [item._replace(label=group) for item, group in places] if segmenter.groups_ else None
    found = sorted(segmenter.alternatives(recording).items(), key=lambda pair: pair[0] != segmenter.chosen_labeller)
    return Comparison(reference, groups, {name: segmenter.as_annotation(segments) for name, segments in found})


class Evaluation:
    """Totals over recordings, for each labeller."""

    def __init__(self) -> None:
        self.by_labeller: dict[str, TierScores] = {}
        self.labels: set[str] = set()

    def add(self, comparison: Comparison) -> None:
        reference, groups, found = comparison
        self.labels.update(reference.labels)
        for name, annotation in found.items():
            scores = self.by_labeller.setdefault(name, TierScores())
            scores.add(reference, annotation[0], (groups, annotation[1]) if groups else None)

    def summary(self, frame_shift: float) -> dict[str, Any]:
        chosen, *others = self.by_labeller.values()
        errors = {name: scores.phoneme_error for name, scores in self.by_labeller.items()}
        return chosen.summary(frame_shift) | ({"phoneme_error_by_labeller": errors} if others else {})
