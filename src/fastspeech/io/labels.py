"""Label files with a segment a line: HTK .lab and .mlf, Festival/xlabel .lab, and TIMIT .phn and .wrd."""

import re
from collections.abc import Iterator

from fastspeech.errors import InputError
from fastspeech.io.decoding import MAX_HOURS
from fastspeech.io.text import nfc
from fastspeech.io.tiers import Interval, IntervalTier

HTK_TICKS = 10_000_000  # in a second

_NUMBER = r"[-+]?+(?:[0-9]++[.,]?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,2})?+"
_SPAN = re.compile(rf"({_NUMBER})\s++({_NUMBER})(?:\s++(.*))?")
_HTK_NAME = re.compile(r""""((?:[^"\\]|\\.)*+)"(?!\S)|'((?:[^'\\]|\\.)*+)'(?!\S)|(\S*)""")
_HTK_EXTRAS = re.compile(rf"{_NUMBER}(?:\s.*)?")

type Lines = list[tuple[int, str]]


def has_times(text: str) -> bool:
    """Tells a label file from a transcript, even from one that starts with numbers."""
    if _xlabel_header_size(lines := _lines(text)):
        return True
    spans = [_SPAN.fullmatch(line) for _, line in lines if line[0] != "#"]
    if not spans or not spans[0]:
        return False
    return any(not span[2].isdecimal() or float(span[2]) >= HTK_TICKS / 1000 for span in spans if span)


def parse_labels(text: str, name: str, tier: str, sample_rate: int | None = None) -> IntervalTier:
    """Whole-number times are samples at `sample_rate` or, without it, HTK's units of 100 ns. Decimals are seconds."""
    lines = _lines(text)
    if body := _xlabel_header_size(lines):
        return IntervalTier(tier, _checked(name, list(_xlabel(lines[body:], name))))
    return IntervalTier(tier, _spans(lines, name, sample_rate))


def parse_mlf(text: str, name: str) -> list[IntervalTier]:
    """A tier for each entry of a master label file, named by the stem of its pattern."""
    tiers, entry = [], None
    lines: Lines = []
    for number, line in _lines(text):
        if entry is None:
            if line.startswith("#"):
                continue
            if not re.fullmatch(r'"[^"]+"', line):
                raise InputError(f'{name}, line {number}: found {line[:60]!r} where a name like "*/a.lab" should be.')
            entry, lines = re.split(r"[/\\]", line[1:-1])[-1].rsplit(".", 1)[0], []
        elif line == ".":
            tiers.append(IntervalTier(entry, _spans(lines, name, None)))
            entry = None
        else:
            lines.append((number, line))
    if entry is not None or not tiers:
        raise InputError(f"{name}: the file is cut off: an entry must end with a line '.'. Copy it again.")
    return tiers


def format_htk(tier: IntervalTier) -> str:
    """HTK has no empty label, so unlabelled stretches are left out."""
    return "".join(
        f"{round(item.start * HTK_TICKS)} {round(item.end * HTK_TICKS)} {_htk_quoted(str(item.label))}\n"
        for item in tier
        if item.label != ""
    )


def _lines(text: str) -> Lines:
    return [(number, line) for number, raw in enumerate(text.split("\n"), 1) if (line := raw.strip())]


def _xlabel_header_size(lines: Lines) -> int:
    """Its last line is a lone #. Zero if there is none."""
    return next((size for size, (_, line) in enumerate(lines[:50], 1) if line == "#"), 0)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _spans(lines: Lines, name: str, sample_rate: int | None) -> list[Interval]:
    rows = []
    for number, line in lines:
        if line == "///":  # Alternative transcriptions follow.
            break
        if span := _SPAN.fullmatch(line):
            rows.append((number, span[1], span[2], span[3] or ""))
        elif line[0] != "#":
            raise InputError(
                f"{name}, line {number}: {line[:60]!r} is not a start time, an end time and a label. "
                "A file without times is a transcript: `fastspeech align` finds its boundaries."
            )
    last = max((_number(end) for _, _, end, _ in rows), default=0.0)
    if last <= MAX_HOURS * 3600 and not all((start + end).isdecimal() for _, start, end, _ in rows):
        per_second = 1
    elif (per_second := sample_rate or HTK_TICKS) > 1000 * last > 0:
        raise InputError(
            f"{name}: whole-number times count {per_second:,} to the second, so these labels would end within a "
            "millisecond. If the times are seconds, write them with a decimal point."
        )
    intervals = [
        (number, Interval(_number(start) / per_second, _number(end) / per_second, _label(rest, per_second)))
        for number, start, end, rest in rows
    ]
    return _checked(name, intervals)


def _label(rest: str, per_second: int) -> str:
    """HTK quotes or escapes a name, and may put a score and higher levels after it."""
    found = _HTK_NAME.match(rest)
    assert found and found.lastindex
    after = rest[found.end() :].strip()
    if after and per_second != HTK_TICKS and not _HTK_EXTRAS.fullmatch(after):
        return rest
    name = found[found.lastindex]
    if "\\" not in name:
        return name
    # Other backslashes stay, since X-SAMPA uses them.
    escape = rb"\\(?!000)([0-3][0-7][0-7])|\\([\\'\"])"
    data = re.sub(escape, lambda code: code[2] or bytes([int(code[1], 8)]), name.encode())
    return nfc(data.decode(errors="backslashreplace"))


def _htk_quoted(label: str) -> str:
    escaped = re.sub(r'[\\"]', r"\\\g<0>", label)
    escaped = re.sub(r"[\x00-\x1f]", lambda control: f"\\{ord(control[0]):03o}", escaped)
    return f'"{escaped}"' if re.search(r"\s|^'", label) else escaped


def _xlabel(lines: Lines, name: str) -> Iterator[tuple[int, Interval]]:
    start = 0.0
    for number, line in lines:
        if not (found := _SPAN.fullmatch(line)):
            raise InputError(f"{name}, line {number}: {line[:60]!r} is not an end time, a colour and a label. Fix it.")
        end = _number(found[1])
        yield number, Interval(start, end, (found[3] or "").partition(" ;")[0].strip())
        start = end


def _checked(name: str, rows: list[tuple[int, Interval]]) -> list[Interval]:
    if not rows:
        raise InputError(f"{name}: the file has no labels. Copy it again.")
    for number, item in rows:
        if not -MAX_HOURS * 3600 <= item.start <= item.end <= MAX_HOURS * 3600:
            raise InputError(
                f"{name}, line {number}: a label runs from {item.start:g} to {item.end:g} s, which is backwards or "
                f"past {MAX_HOURS} hours. Correct the times, or copy the file again if it is cut off."
            )
    return sorted((item for _, item in rows), key=lambda item: item.start)
