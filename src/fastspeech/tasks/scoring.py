"""How far found boundaries and labels are from a reference. Times are seconds unless a name says otherwise."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastspeech.io.tiers import Interval

TOLERANCES_MS = (10, 20, 50)
# What corpora call silence. These labels have boundaries, but are not phonemes.
SILENCES = frozenset({"", "sil", "SIL", "<sil>", "sp", "pau", "h#"})
# Less than a sample at any rate: what rounding leaves between two times that are meant to be equal.
ROUNDING = 1e-6
# A reference segment is missed if nothing of its group comes this near.
PARTNER_REACH = 0.1


def merged(tier: Iterable[Interval]) -> list[Interval]:
    """The intervals with gaps as silence, empty spans dropped, and neighbours that have one label joined."""
    joined: list[Interval] = []
    for start, end, label, *_ in tier:
        pieces = [(joined[-1].end, start, "")] if joined else []
        for begins, ends, name in [*pieces, (start, end, label.strip())]:
            begins = joined[-1].end if joined else begins
            if ends - begins <= ROUNDING:
                continue
            if joined and joined[-1].label == name:
                begins = joined.pop().start
            joined.append(Interval(begins, ends, name))
    return joined


def paired_count(reference: Sequence[float], found: Sequence[float], tolerance: float) -> int:
    """The most pairs within `tolerance` that use each time at most once. Both lists are in order."""
    pairs = left = right = 0
    while left < len(reference) and right < len(found):
        gap = found[right] - reference[left]
        near = abs(gap) <= tolerance + ROUNDING
        pairs += near
        left += near or gap > 0
        right += near or gap < 0
    return pairs


def edit_distance(reference: Sequence[Hashable], found: Sequence[Hashable]) -> int:
    """Substitutions, insertions and deletions. A column of the table is two whole numbers, after Myers (1999)."""
    places: dict[Hashable, int] = {}
    for place, label in enumerate(reference):
        places[label] = places.get(label, 0) | 1 << place
    column = (1 << len(reference)) - 1
    rises, falls = column, 0
    for label in found:
        same = places.get(label, 0) | falls
        level = (((same & rises) + rises) ^ rises) | same
        grew = (falls | ~(level | rises)) << 1 | 1
        shrank = (level & rises) << 1
        rises, falls = (shrank | ~(level | grew)) & column, grew & level & column
    return len(found) + rises.bit_count() - falls.bit_count()


def partners(reference: Sequence[Interval], found: Sequence[Interval]) -> list[Interval | None]:
    """For each reference interval, the found one with its label that overlaps it most, or else is nearest."""
    starts, ends = [item.start for item in found], [item.end for item in found]
    chosen = []
    for start, end, label, _ in reference:
        near = found[bisect_left(ends, start - PARTNER_REACH) : bisect_right(starts, end + PARTNER_REACH)]
        overlaps = [(min(end, item.end) - max(start, item.start), item) for item in near if item.label == label]
        chosen.append(max(overlaps, key=lambda pair: pair[0])[1] if overlaps else None)
    return chosen


def deviation(errors: ArrayLike, frame_shift: float | None = None) -> dict[str, Any]:
    """The mean and standard deviation of the errors' sizes, and the share within each tolerance; None for no errors."""
    sizes = np.abs(np.asarray(errors, np.float64))
    summary: dict[str, Any] = {"count": len(sizes)}
    for unit, seconds in {"ms": 0.001, "frames": frame_shift}.items():
        if seconds:
            summary[f"mean_{unit}"] = float(sizes.mean() / seconds) if len(sizes) else None
            summary[f"sd_{unit}"] = float(sizes.std() / seconds) if len(sizes) else None
    for ms in TOLERANCES_MS:
        summary[f"within_{ms}_ms"] = _share(int((sizes <= ms / 1000 + ROUNDING).sum()), len(sizes))
    return summary


def detection(pairs: int, reference: int, found: int) -> dict[str, float | None]:
    """Precision, recall, F1, and the R-value of Räsänen, Laine and Altosaar (2009), which punishes surplus cuts."""
    r_value = None
    if reference:
        missed, surplus = 1 - pairs / reference, found / reference - 1
        r_value = 1 - (math.hypot(missed, surplus) + abs(missed + surplus) / math.sqrt(2)) / 2
    return {
        "precision": _share(pairs, found),
        "recall": _share(pairs, reference),
        "f1": _share(2 * pairs, reference + found),
        "r_value": r_value,
    }


@dataclass
class GroupErrors:
    """Found minus reference at each edge of one group's segments. A recording's own ends do not count."""

    segments: int = 0
    missed: int = 0
    starts: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)


@dataclass
class TierScores:
    """Totals over recordings: `add` each, then read `summary`."""

    files: int = 0
    reference_boundaries: int = 0
    found_boundaries: int = 0
    pairs: dict[int, int] = field(default_factory=lambda: dict.fromkeys(TOLERANCES_MS, 0))
    nearest: list[float] = field(default_factory=list)
    phonemes: int = 0
    edits: int = 0
    groups: dict[str, GroupErrors] = field(default_factory=dict)

    def add(
        self,
        reference: Iterable[Interval],
        found: Iterable[Interval],
        groups: tuple[Iterable[Interval], Iterable[Interval]] | None = None,
    ) -> None:
        """`groups` is the reference and found tiers of groups. Without it, each label is a group."""
        truth, guess = merged(reference), merged(found)
        self.files += 1
        self._add_boundaries([item.start for item in truth[1:]], [item.start for item in guess[1:]], guess)
        said, heard = ([item.label for item in tier if item.label not in SILENCES] for tier in (truth, guess))
        self.phonemes += len(said)
        self.edits += edit_distance(said, heard)
        self._add_groups(*((merged(groups[0]), merged(groups[1])) if groups else (truth, guess)))

    def _add_boundaries(self, truth: list[float], guess: list[float], found: list[Interval]) -> None:
        self.reference_boundaries += len(truth)
        self.found_boundaries += len(guess)
        for ms in TOLERANCES_MS:
            self.pairs[ms] += paired_count(truth, guess, ms / 1000)
        # With no boundary found, the recording's ends are the nearest edges.
        edges = guess or [edge for item in found for edge in item[:2]]
        for time in truth if edges else ():
            after = bisect_left(edges, time)
            self.nearest.append(min((edge - time for edge in edges[max(after - 1, 0) : after + 1]), key=abs))

    def _add_groups(self, truth: list[Interval], guess: list[Interval]) -> None:
        for item, partner in zip(truth, partners(truth, guess), strict=True):
            if item.label in SILENCES:
                continue
            errors = self.groups.setdefault(item.label, GroupErrors())
            errors.segments += 1
            errors.missed += partner is None
            if partner and item is not truth[0]:
                errors.starts.append(partner.start - item.start)
            if partner and item is not truth[-1]:
                errors.ends.append(partner.end - item.end)

    @property
    def phoneme_error(self) -> float | None:
        return _share(self.edits, self.phonemes)

    def detection(self, tolerance_ms: int = 20) -> dict[str, float | None]:
        return detection(self.pairs[tolerance_ms], self.reference_boundaries, self.found_boundaries)

    def summary(self, frame_shift: float | None = None) -> dict[str, Any]:
        """Every score as plain values, ready for JSON. With `frame_shift`, deviations are in frames too."""
        return {
            "files": self.files,
            "reference_boundaries": self.reference_boundaries,
            "found_boundaries": self.found_boundaries,
            **self.detection(20),
            "tolerances_ms": {str(ms): self.detection(ms) for ms in TOLERANCES_MS},
            "deviation": deviation(self.nearest, frame_shift),
            "phonemes": self.phonemes,
            "phoneme_error": self.phoneme_error,
            "groups": {
                name: {
                    "segments": errors.segments,
                    "missed": errors.missed,
                    "start": deviation(errors.starts, frame_shift),
                    "end": deviation(errors.ends, frame_shift),
                }
                for name, errors in self.groups.items()
            },
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
