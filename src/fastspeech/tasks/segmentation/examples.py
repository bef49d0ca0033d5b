"""Labelled recordings, checked and thinned before any training."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastspeech.errors import InputError
from fastspeech.io.annotations import choose_tier, read_annotation, tidied
from fastspeech.io.audio import Audio, is_path
from fastspeech.io.text import nfc
from fastspeech.io.tiers import Annotation, Interval, IntervalTier, PointTier
from fastspeech.tasks.scoring import merged

MAX_LABELS = 1000

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    audio: Audio
    tier: IntervalTier  # without gaps; neighbours have different labels
    source: str  # names it in messages


def as_tier(given: Any, name: str | None, source: str) -> IntervalTier:
    """The tier in an annotation or its file; or a tier, or (start, end, label) triples. Gaps become silence."""
    if is_path(given):
        given, source = read_annotation(given), str(given)
    if isinstance(given, Annotation):
        given = choose_tier(given, name, source)
    try:
        items = [Interval(float(start), float(end), nfc(label).strip()) for start, end, label, *_ in given]
    except TypeError, ValueError:
        kind = "a tier of points" if isinstance(given, PointTier) else f"a {type(given).__name__}"
        raise InputError(
            f"{source}: its tier is {kind}. Give an interval tier, an annotation, its path, or (start, end, label) "
            "triples with text labels."
        ) from None
    tier = IntervalTier(getattr(given, "name", name or "phones"), items, getattr(given, "start", None))
    return tidied(tier, tier.start, getattr(given, "end", tier.end), source)


def examples(clips: Iterable[Audio], tiers: Iterable[Any], name: str | None = None) -> list[Example]:
    if is_path(clips) or is_path(tiers) or isinstance(tiers, IntervalTier | Annotation):
        raise InputError("Give a list of clips and a list of their tiers, also for one recording: fit([clip], [tier]).")
    clips, tiers = list(clips), list(tiers)
    if len(clips) != len(tiers) or not clips:
        raise InputError(
            f"There are {len(clips)} clips and {len(tiers)} tiers. Give at least one, and a tier for each."
        )
    sources = [str(clip) if is_path(clip) else f"Clip {index}" for index, clip in enumerate(clips)]
    return [
        Example(clip, as_tier(tier, name, source), source)
        for clip, tier, source in zip(clips, tiers, sources, strict=True)
    ]


def relabelled(example: Example, labels: Sequence[str]) -> Example:
    items = merged(item._replace(label=label) for item, label in zip(example.tier, labels, strict=True))
    return example._replace(tier=IntervalTier(example.tier.name, items))


def annotated(given: Sequence[Example]) -> list[Example]:
    """Leave out tiers that nobody has filled in yet: they would teach that speech is silence."""
    kept = [example for example in given if any(item.label and item.end > 0 for item in example.tier)]
    if not kept:
        raise InputError(f"Every interval of tier {given[0].tier.name!r} is empty. Label some, or choose another tier.")
    if len(kept) < len(given):
        first = next(example for example in given if all(example is not other for other in kept))
        logger.warning(
            "Tiers without a label are left out: %d, the first for %s.", len(given) - len(kept), first.source
        )
    return kept


def inventory(given: Sequence[Example]) -> list[str]:
    labels = sorted({item.label for example in given for item in example.tier})
    if len(labels) < 2:
        raise InputError(
            f"Tier {given[0].tier.name!r} has only one label, {labels[0]!r}, so there is no boundary to learn. "
            "Give tiers with at least two labels; an empty interval counts as silence."
        )
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"Tier {given[0].tier.name!r} has {len(labels):,} different labels, and the limit is {MAX_LABELS:,}. "
            "Choose a tier of phones, not of words."
        )
    return labels


def within_budget(given: Sequence[Example], seconds: float, random: np.random.Generator) -> list[Example]:
    """Random recordings up to about this duration, and then any that bring a new label. Their order is kept."""
    chosen, seen, total = [], set[str](), 0.0
    for index in random.permutation(len(given)):
        tier = given[index].tier
        if total < seconds or not seen.issuperset(tier.labels):
            chosen.append(index)
            seen.update(tier.labels)
            total += tier.end - tier.start
    return [given[index] for index in sorted(chosen)]


def edges_of(tier: IntervalTier) -> np.ndarray[Any, np.dtype[np.float64]]:
    """Every segment's start, and the last one's end. The tier's own ends are no boundaries, so they are infinite."""
    return np.array([-math.inf, *(item.start for item in tier.items[1:]), math.inf])
