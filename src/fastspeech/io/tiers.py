"""Labels in time. Times are seconds, and an empty label is silence."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fastspeech.errors import InputError


class MissingTierError(InputError, KeyError):
    """An annotation has no tier of that name."""

    __str__ = Exception.__str__  # KeyError would quote the message.


class Interval(NamedTuple):
    start: float
    end: float
    label: str
    confidence: float | None = None

    @property
    def duration(self) -> float:
        return self.end - self.start


class Point(NamedTuple):
    time: float
    label: str


class _Tier[Item: (Interval, Point)]:
    """A named sequence of items. Unless given, `start` is 0 and `end` is where the last item ends."""

    def __init__(self, name: str, items: Iterable[Item] = (), start: float | None = None, end: float | None = None):
        self.name = name
        self.items: list[Item] = list(items)
        first, last = self._extent() if self.items else (0.0, 0.0)
        self.start = min(0.0, first) if start is None else start
        self.end = last if end is None else end

    def _extent(self) -> tuple[float, float]:
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        return [item.label for item in self.items]

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {len(self)} items, {self.start:g} to {self.end:g} s>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an annotation that has this tier alone."""
        Annotation([self]).save(path)  # type: ignore[list-item]


class IntervalTier(_Tier[Interval]):
    """Intervals in order of time."""

    def _extent(self) -> tuple[float, float]:
        return self.items[0].start, self.items[-1].end


class PointTier(_Tier[Point]):
    """Points in order of time."""

    def _extent(self) -> tuple[float, float]:
        return self.items[0].time, self.items[-1].time


type Tier = IntervalTier | PointTier


class Annotation:
    """The tiers of one recording. `annotation[name]` is the first tier of that name; a number is a position."""

    def __init__(self, tiers: Iterable[Tier] = (), start: float | None = None, end: float | None = None) -> None:
        self.tiers = list(tiers)
        self.start = min((tier.start for tier in self.tiers), default=0.0) if start is None else start
        self.end = max((tier.end for tier in self.tiers), default=0.0) if end is None else end

    @property
    def names(self) -> list[str]:
        return [tier.name for tier in self.tiers]

    def __getitem__(self, key: str | int) -> Any:
        if not isinstance(key, str):
            return self.tiers[key]
        if key not in self:
            raise MissingTierError(f"There is no tier {key!r}. The tiers are: {', '.join(map(repr, self.names))}.")
        return self.tiers[self._position(key)]

    def _position(self, name: str) -> int:
        wanted = unicodedata.normalize("NFC", name)
        return next((at for at, found in enumerate(self.names) if unicodedata.normalize("NFC", found) == wanted), -1)

    def __contains__(self, name: str) -> bool:
        return self._position(name) >= 0

    def __iter__(self) -> Iterator[Tier]:
        return iter(self.tiers)

    def __len__(self) -> int:
        return len(self.tiers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Annotation) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<Annotation {self.names}, {self.start:g} to {self.end:g} s>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a TextGrid or, if `path` ends in .lab, an HTK label file. Gaps become empty intervals."""
        from fastspeech.io.annotations import write_annotation

        write_annotation(path, self)
