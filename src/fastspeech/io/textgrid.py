"""Praat's TextGrid as text: long, short and chronological.

Praat takes only the numbers, strings and <flags> that stand free, and skips every other word and ! comments. So do we.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from fastspeech.errors import InputError
from fastspeech.io.tiers import Annotation, Interval, IntervalTier, Point, PointTier, Tier

MAX_ITEMS = 10_000_000

_SKIPPED = r'[^"<0-9+!-]*+(?:(?:(?<=\S)\S++|![^\n]*+|\+(?!\S))[^"<0-9+!-]*+)*+'
_QUOTED = r'"([^"]*+(?:""[^"]*+)*+)"(?!\S)'
_DECIMAL = r"([-+]?+[0-9]{1,20}+(?:\.[0-9]*+)?+(?:[eE][-+]?+[0-9]{1,2}+)?+)(?!\S)"
_TOKEN = re.compile(rf"{_SKIPPED}({_QUOTED}|\S*+)")
_USUAL_INTERVAL = re.compile(_SKIPPED + _DECIMAL + _SKIPPED + _DECIMAL + _SKIPPED + _QUOTED)
_KINDS: dict[str, Any] = {"IntervalTier": IntervalTier, "TextTier": PointTier}


def is_textgrid(text: str) -> bool:
    return any(mark in text.lstrip()[:200].partition("\n")[0] for mark in ("ooTextFile", "chronological TextGrid"))


def parse_textgrid(text: str, name: str) -> Annotation:
    tokens = _Tokens(text, name)
    if "chronological" in tokens.string():
        annotation = _chronological(tokens)
    else:
        if (kind := tokens.string()).partition(" ")[0] != "TextGrid":
            raise InputError(f"{name}: this Praat file holds a {kind[:40]}, not a TextGrid. Save the TextGrid instead.")
        start, end = tokens.number(), tokens.number()
        tiers = [_tier(tokens) for _ in range(tokens.count() if tokens.exists() else 0)]
        annotation = Annotation(tiers, start, end)
    for tier in annotation.tiers:
        tier.items = _as_praat_keeps(tier.items)
        if isinstance(tier, IntervalTier) and not tier.items:
            tier.items = [Interval(tier.start, tier.end, "")]
    return annotation


def format_textgrid(annotation: Annotation) -> str:
    """The long form. The tiers must be tidy already: in order, and without gaps or overlaps."""
    lines = [
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = {_time(annotation.start)} \n'
        f"xmax = {_time(annotation.end)} \ntiers? <exists> \nsize = {len(annotation)} \nitem []: \n"
    ]
    for number, tier in enumerate(annotation, 1):
        kind, items = ("IntervalTier", "intervals") if isinstance(tier, IntervalTier) else ("TextTier", "points")
        lines.append(
            f'    item [{number}]:\n        class = "{kind}" \n        name = {_string(tier.name)} \n'
            f"        xmin = {_time(tier.start)} \n        xmax = {_time(tier.end)} \n"
            f"        {items}: size = {len(tier)} \n"
        )
        lines.extend(_formatted_items(tier))
    return "".join(lines)


def _formatted_items(tier: Tier) -> Iterator[str]:
    if isinstance(tier, IntervalTier):
        end = _time(tier.start)
        for number, interval in enumerate(tier, 1):
            start, end = end, _time(interval.end)
            yield (
                f"        intervals [{number}]:\n            xmin = {start} \n            xmax = {end} \n"
                f"            text = {_string(interval.label)} \n"
            )
    else:
        for number, point in enumerate(tier, 1):
            yield (
                f"        points [{number}]:\n            number = {_time(point.time)} \n"
                f"            mark = {_string(point.label)} \n"
            )


def _time(seconds: float) -> str:
    return repr(float(seconds)).removesuffix(".0")


def _string(label: str) -> str:
    return '"' + str(label).replace('"', '""') + '"'


class _Tokens:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self.start = self.end = 0  # of the last token

    def take(self) -> str:
        """The next token, or "" at the end."""
        match = _TOKEN.match(self.text, self.end)
        assert match
        self.start, self.end = match.span(1)
        return match[1]

    def interval(self) -> Interval:
        # One match serves nearly every interval. Token by token, the others are understood or their fault is named.
        if (match := _USUAL_INTERVAL.match(self.text, self.end)) and (start := float(match[1])) <= (
            end := float(match[2])
        ):
            self.end = match.end()
            return Interval(start, end, match[3].replace('""', '"'))
        start, end = self.number(), self.number()
        if end < start:
            raise self.fault(f"an interval ends at {end:g} s, before its start at {start:g} s")
        return Interval(start, end, self.string())

    def point(self) -> Point:
        return Point(self.number(), self.string())

    def fault(self, cause: str) -> InputError:
        line = self.text.count("\n", 0, self.start) + 1
        return InputError(f"{self.name}, line {line}: {cause}. Copy the file again, or repair it in a text editor.")

    def unexpected(self, token: str, wanted: str) -> InputError:
        if not token:
            return self.fault(f"the TextGrid is cut off where {wanted} should follow")
        return self.fault(f"found {token[:40]!r} where the TextGrid needs {wanted}")

    def string(self) -> str:
        token = self.take()
        if not re.fullmatch(_QUOTED, token):
            raise self.unexpected(token, "text in double quotes (any quote inside it doubled)")
        return token[1:-1].replace('""', '"')

    def number(self, token: str | None = None) -> float:
        token = token or self.take()
        try:
            above, slash, below = token.partition("/")
            value = float(above) / float(below) if slash else float(token)
        except ValueError, ZeroDivisionError:
            value = math.nan
        if not math.isfinite(value):
            raise self.unexpected(token, "a number (with a point, if it has decimals)")
        return value

    def count(self) -> int:
        value = self.number()
        if not 0 <= value <= MAX_ITEMS or value % 1:
            raise self.fault(f"it claims {value:,.12g} items, but a count is whole and at most {MAX_ITEMS:,}")
        return int(value)

    def exists(self) -> bool:
        if (token := self.take()) not in ("<exists>", "<absent>"):
            raise self.unexpected(token, "<exists>")
        return token == "<exists>"


def _empty_tier(tokens: _Tokens) -> Tier:
    if (kind := tokens.string().partition(" ")[0]) not in _KINDS:
        raise tokens.unexpected(f'"{kind}"', '"IntervalTier" or "TextTier"')
    return _KINDS[kind](tokens.string(), (), tokens.number(), tokens.number())


def _item_reader(tier: Tier, tokens: _Tokens) -> Callable[[], Any]:
    return tokens.point if isinstance(tier, PointTier) else tokens.interval


def _tier(tokens: _Tokens) -> Tier:
    tier = _empty_tier(tokens)
    read = _item_reader(tier, tokens)
    tier.items = [read() for _ in range(tokens.count())]
    return tier


def _chronological(tokens: _Tokens) -> Annotation:
    start, end = tokens.number(), tokens.number()
    tiers = [_empty_tier(tokens) for _ in range(tokens.count())]
    while token := tokens.take():
        if (number := tokens.number(token)) % 1 or not 1 <= number <= len(tiers):
            raise tokens.unexpected(token, f"a tier's number, from 1 to {len(tiers)}")
        tier = tiers[int(number) - 1]
        tier.items.append(_item_reader(tier, tokens)())
    return Annotation(tiers, start, end)


def _as_praat_keeps(items: list[Any]) -> list[Any]:
    """Praat sorts a tier by time, and keeps the first of several items that start together."""
    by_time = {item[0]: item for item in reversed(items)}
    return [by_time[time] for time in sorted(by_time)]
