"""Tables as spreadsheets and people save them, and tables for programs and spreadsheets to read."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath, atomic_write
from fastspeech.io.text import read_text

DELIMITERS = "\t,;|"
_TITLE_LINES = 100


def read_table(path: StrPath, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its filled cells under `columns`, as text. The header must have the first column."""
    name, text = os.fspath(path), read_text(path)
    skipped, delimiter, header = _find_header(name, text, columns[0])
    if twice := [column for column in columns if header.count(column) > 1]:
        raise InputError(f"{name}, line {skipped + 1}: two columns are named {twice[0]!r}. Rename one.")
    places = [(column, header.index(column)) for column in columns if column in header]
    reader = csv.reader(
        itertools.islice(io.StringIO(text), skipped + 1, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = skipped + 2
    try:
        for row in reader:
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{name}, line {line}: {len(row)} cells under {len(header)} headings. "
                    f"Put double quotes around a cell that holds {delimiter!r}."
                )
            cells = {column: cell for column, at in places if at < len(row) and (cell := row[at].strip())}
            if cells and heading(cells.get(columns[0], "")) != columns[0]:  # Joined files repeat their header.
                yield line, cells
            line = skipped + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: {error}. Close each quoted cell, write a quote inside it twice, "
            "and keep a very long transcript in a .txt file."
        ) from None


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]


def heading(cell: str) -> str:
    return cell.strip("\ufeff\u200b#*: ").casefold()


def _find_header(name: str, text: str, key: str) -> tuple[int, str, list[str]]:
    lines = text.split("\n", _TITLE_LINES)[:_TITLE_LINES]
    for number, line in enumerate(lines):
        splits = [(delimiter, [heading(cell) for cell in split_line(line, delimiter)]) for delimiter in DELIMITERS]
        if found := [split for split in splits if key in split[1]]:
            return number, *max(found, key=lambda split: len(split[1]))
    first = next((f"starts with {line[:80]!r}" for line in lines if line.strip()), "is empty")
    raise InputError(
        f"{name}: no header with a {key!r} column; the file {first}. "
        "Name the columns in the first row, with commas, semicolons or tabs between them."
    )


def tsv_line(cells: Iterable[object]) -> str:
    """A row without its line end. Text is as typed, quoted only where TSV needs it. None is an empty cell."""
    return "\t".join(_quoted(_shown(cell), "\t") for cell in cells)


def csv_line(cells: Iterable[object]) -> str:
    """A row for a spreadsheet: text that would be run as a formula gets an apostrophe before it."""
    guarded = ("'" + cell if isinstance(cell, str) and _is_formula(cell) else _shown(cell) for cell in cells)
    return ",".join(_quoted(cell, ",;\t") for cell in guarded)


def write_table(path: StrPath, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """TSV for programs if `path` ends in .tsv, else CSV for spreadsheets. Pass numbers as numbers, already rounded."""
    for_programs = os.fspath(path).lower().endswith(".tsv")
    line = tsv_line if for_programs else csv_line
    with atomic_write(path) as file:
        file.write(b"" if for_programs else "\ufeff".encode())  # Excel needs the mark to read UTF-8.
        for row in itertools.chain([header], rows):
            file.write(f"{line(row)}\n".encode(errors="backslashreplace"))


def _is_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def _shown(cell: object) -> str:
    return "" if cell is None else str(cell)


def _quoted(cell: str, delimiters: str) -> str:
    plain = set(delimiters + '"\n\r').isdisjoint(cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
