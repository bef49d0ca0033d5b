"""Group files: a label and its group on each line."""

from __future__ import annotations

import os

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.tables import DELIMITERS, heading, split_line
from fastspeech.io.text import read_text

_LABEL_HEADINGS = {"label", "phone", "phoneme", "symbol", "segment"}
_GROUP_HEADINGS = {"group", "class", "category"}


def read_groups(path: StrPath) -> dict[str, str]:
    """Each label's group, in the file's order. A header, and a title above it, are optional."""
    name, lines = os.fspath(path), read_text(path).split("\n")
    delimiter = max([*DELIMITERS, " "], key=lambda mark: sum(len(_cells(line, mark)) == 2 for line in lines[:200]))
    rows = [(number, cells) for number, line in enumerate(lines, 1) if (cells := _cells(line, delimiter))]
    start = next((at for at, (_, cells) in enumerate(rows) if len(cells) == 2), 0)
    label_first = True
    for at, (_, cells) in enumerate(rows[:100]):
        headings = [heading(cell).removesuffix("s") for cell in cells]
        if len(cells) == 2 and _LABEL_HEADINGS & {*headings} and _GROUP_HEADINGS & {*headings, *map(heading, cells)}:
            start, label_first = at + 1, headings[0] in _LABEL_HEADINGS
    groups: dict[str, str] = {}
    for number, cells in rows[start:]:
        if len(cells) != 2:
            if cells[0].startswith("#"):
                continue
            raise InputError(
                f"{name}, line {number}: {lines[number - 1][:80]!r} is not a label and a group. "
                "Write two columns, with the same separator on every line."
            )
        label, group = cells if label_first else cells[::-1]
        if groups.setdefault(label, group) != group:
            raise InputError(
                f"{name}, line {number}: {label!r} is in both {groups[label]!r} and {group!r}. "
                "Give each label one group. For Korean initials and finals, use the groups `hangul`."
            )
    if not groups:
        raise InputError(f"{name}: the file has no groups. Write a label and its group on each line.")
    return groups


def _cells(line: str, delimiter: str) -> list[str]:
    return line.split() if delimiter == " " else [cell for cell in split_line(line, delimiter) if cell]
