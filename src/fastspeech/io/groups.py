"""Group files: a label and its group on each line."""

import os

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.tables import DELIMITERS, heading, split_line
from fastspeech.io.text import read_text

_LABEL_HEADINGS = ("label", "labels", "phone", "phones", "phoneme", "phonemes", "symbol", "segment")
_GROUP_HEADINGS = ("group", "groups", "class", "classes", "category", "manner")
_SEPARATORS = DELIMITERS + " "


def read_groups(path: StrPath) -> dict[str, str]:
    """Each label's group, in the file's order. With a header, there may be a title above it and other columns."""
    name, lines = os.fspath(path), read_text(path).split("\n")
    start, separator, columns = _layout(lines[:100])
    groups: dict[str, str] = {}
    for number, line in enumerate(lines[start:], start + 1):
        if not any(cells := _cells(line, separator)):
            continue
        pair = [cell for cell in ([cells[at] for at in columns if at < len(cells)] if columns else cells) if cell]
        if len(pair) != 2:
            if line.lstrip().startswith("#"):
                continue
            raise InputError(
                f"{name}, line {number}: {line[:80]!r} is not a label and a group. "
                "Write both on each line, with the same separator, under the header: label,group"
            )
        label, group = pair
        if groups.setdefault(label, group) != group:
            raise InputError(
                f"{name}, line {number}: {label!r} is in both {groups[label]!r} and {group!r}. "
                "Give each label one group. For Korean initials and finals, use the groups `hangul`."
            )
    if not groups:
        raise InputError(f"{name}: the file has no groups. Write a label and its group on each line.")
    return groups


def _layout(lines: list[str]) -> tuple[int, str, list[int]]:
    """Where the rows start, their separator and, if there is a header, the columns of the label and the group."""
    filled = [sum(len(list(filter(None, _cells(line, mark)))) == 2 for line in lines) for mark in _SEPARATORS]
    likeliest = _SEPARATORS[filled.index(max(filled))]
    for separator in DELIMITERS + likeliest:
        for number, line in enumerate(lines):
            headings = [heading(cell) for cell in _cells(line, separator)]
            found = [
                [headings.index(n) for n in names if n in headings] for names in (_LABEL_HEADINGS, _GROUP_HEADINGS)
            ]
            if all(found) and (separator != " " or len(headings) == 2):
                return number + 1, separator, [columns[0] for columns in found]
    first = next((at for at, line in enumerate(lines) if len(list(filter(None, _cells(line, likeliest)))) == 2), 0)
    return first, likeliest, []


def _cells(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else split_line(line, separator)
