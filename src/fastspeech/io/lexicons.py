"""Turns a transcript into words and their pronunciations."""

import csv
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.io import hangul
from fastspeech.io.atomic import StrPath
from fastspeech.io.korean import pronounce
from fastspeech.io.text import nfc, read_text

type LexiconSource = StrPath | Mapping[str, str | Sequence[str]] | None

_APOSTROPHES = str.maketrans("‘’ʼ`", "''''", "\u200b\ufeff\xad")
_SPOKEN_MARKS = "%&#@§"
_NUMBER = re.compile(r"(\d+[.,]?\d*|\.\d+)([eE]-?\d+)?")
_VARIANT_MARK = re.compile(r"(?<=.)\(\d+\)$")
_WORD_HEADERS = {"word", "words", "orthography", "spelling", "grapheme", "graphemes"}
_PHONE_HEADERS = {"phones", "phonemes", "pronunciation", "transcription", "ipa"}


class Pronunciation(NamedTuple):
    phones: tuple[str, ...]
    probability: float = 1.0


class Word(NamedTuple):
    """A token of a transcript. One that the lexicon lacks has no pronunciations."""

    label: str
    pronunciations: tuple[Pronunciation, ...]

    def phones(self) -> set[str]:
        return {phone for variant in self.pronunciations for phone in variant.phones}


class Lexicon:
    """The lexicon of transcripts whose tokens are phones already. They keep their case and punctuation."""

    has_words = is_hangul = False

    def words(self, transcript: str) -> list[Word]:
        tokens = nfc(transcript).split()
        distinct = {token: Word(token, (Pronunciation((token,)),)) for token in set(tokens)}
        return [distinct[token] for token in tokens]


class ListedLexicon(Lexicon):
    """Words and their pronunciations. `entries` maps a word to "PROBABILITY PHONE ...", with tabs between variants."""

    has_words = True

    def __init__(self, entries: dict[str, str]) -> None:
        self.entries = entries

    @classmethod
    def of(cls, pronunciations: Iterable[tuple[str, Pronunciation]]) -> ListedLexicon:
        entries: dict[str, str] = {}
        for word, (phones, probability) in pronunciations:
            key, variant = " ".join(_plain(word).split()), f"{probability:g} {' '.join(phones)}"
            entries[key] = f"{entries[key]}\t{variant}" if key in entries else variant
        return cls(entries)

    def words(self, transcript: str) -> list[Word]:
        tokens = _plain(transcript).split()
        distinct = {token: [self._word(part) for part in self._parts(token)] for token in set(tokens)}
        return [word for token in tokens for word in distinct[token]]

    def _parts(self, token: str) -> list[str]:
        """The token itself if it is listed, or else what it is made of, less as little punctuation as will do."""
        marks = "".join(filter(_is_punctuation, token))
        start, stop = len(token) - len(token.lstrip(marks)), len(token.rstrip(marks))
        bare = token[start:stop]
        for candidate in (token, token[max(start - 1, 0) : stop], token[start : stop + 1], bare):
            if candidate in self.entries:
                return [candidate]
        if dividers := "".join(mark for mark in marks if mark != "'" and mark in bare):
            return [part for piece in re.split(f"[{re.escape(dividers)}]", bare) for part in self._parts(piece)]
        head, _, tail = bare.partition("'")
        for clitic in ([head + "'", tail], [head, "'" + tail]):
            if tail and all(part in self.entries for part in clitic):
                return clitic
        return [bare] if bare else []

    def _word(self, key: str) -> Word:
        variants: dict[tuple[str, ...], float] = {}
        for variant in filter(None, self.entries.get(key, "").split("\t")):
            probability, *phones = variant.split()
            variants.setdefault(tuple(phones), float(probability))
        return Word(key, tuple(Pronunciation(*variant) for variant in variants.items()))


class HangulLexicon(Lexicon):
    """Korean by rule. Phones are conjoining jamo, so an initial ㄱ and a final ㄱ differ."""

    has_words = is_hangul = True

    def words(self, transcript: str) -> list[Word]:
        text = _plain(transcript)
        tokens = text.translate({ord(mark): " " for mark in set(text) if _is_punctuation(mark)}).split()
        spelled = [[token] if all(map(hangul.is_syllable, token)) else [] for token in ["?", *tokens, "?"]]
        words = []
        for at, (token, group) in enumerate(zip(tokens, hangul.groups_of(tokens), strict=True)):
            before, word, after = spelled[at : at + 3]
            # The speaker may or may not pause on either side.
            contexts = [(left, right) for left in ([], before) for right in ([], after) if word]
            variants = [tuple(pronounce(left + word + right)[len(left)]) for left, right in contexts]
            if group:
                variants = [(hangul.as_conjoining(token, group),)]
            words.append(Word(token, tuple(map(Pronunciation, dict.fromkeys(variants)))))
        return words


def as_lexicon(source: LexiconSource) -> Lexicon:
    """None, "hangul", a file, or a mapping from each word to its phones ("k ae t") or to a list of such variants."""
    if source is None:
        return Lexicon()
    if isinstance(source, Mapping):
        return ListedLexicon.of(_mapped(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"lexicon is {source!r}. Give a file, 'hangul', a dict from words to phones, or None.")
    return HangulLexicon() if source == "hangul" else read_lexicon(source)


def pack_lexicon(lexicon: Lexicon) -> NDArray[np.uint8] | str | None:
    """For a model file. Listed words go in as the bytes of one text, which loads much faster than JSON would."""
    if isinstance(lexicon, ListedLexicon):
        return np.frombuffer("\n".join(chain.from_iterable(lexicon.entries.items())).encode(), np.uint8)
    return "hangul" if lexicon.is_hangul else None


def unpack_lexicon(packed: object) -> Lexicon:
    if isinstance(packed, np.ndarray):
        lines = packed.tobytes().decode().split("\n")
        return ListedLexicon(dict(zip(lines[::2], lines[1::2], strict=True)))
    if packed not in (None, "hangul"):
        raise ValueError("its lexicon is of an unknown kind")
    return HangulLexicon() if packed else Lexicon()


def _mapped(source: Mapping[str, str | Sequence[str]]) -> Iterator[tuple[str, Pronunciation]]:
    for word, given in source.items():
        for variant in [given] if isinstance(given, str) else given:
            if not (isinstance(variant, str) and variant.split()):
                raise InputError(
                    f"The lexicon gives {given!r} for {word!r}. Give its phones as text, such as 'k ae t'."
                )
            yield word, Pronunciation(tuple(nfc(variant).split()))


def read_lexicon(path: StrPath) -> ListedLexicon:
    """Read lines of a word, up to four optional numbers of which the first is a probability, and phones."""
    lines = enumerate(read_text(path).split("\n"), 1)
    rows = _rows({number: line for number, line in lines if line.strip() and not line.startswith((";;;", "# "))}, path)
    rows = {number: filled for number, cells in _under_header(rows).items() if (filled := list(filter(None, cells)))}
    if not rows:
        raise InputError(f"{os.fspath(path)}: the lexicon is empty. Give a word and its phones on each line.")
    # A lone digit is a phone in X-SAMPA, unless every line starts with a number.
    numbered = all(len(cells) > 1 and _NUMBER.fullmatch(cells[1].split()[0]) for cells in rows.values())
    return ListedLexicon.of(_entry(cells, numbered, path, number) for number, cells in rows.items())


def _under_header(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """If a header names the columns, the rows below it, as word, probability and phones."""
    for number, cells in list(rows.items())[:10]:
        names = [cell.lower() for cell in cells]
        below = {later: row for later, row in rows.items() if later > number}
        word, odds, phones = (
            [at for at, name in enumerate(names) if name in known][:1]
            for known in (_WORD_HEADERS, {"probability"}, _PHONE_HEADERS)
        )
        if word and phones:
            # Phones in the last column may spill into a cell each.
            stop = None if phones[0] == max(at for at, name in enumerate(names) if name) else phones[0] + 1
            places = [*(slice(at, at + 1) for at in word + odds), slice(phones[0], stop)]
            return {line: [cell for place in places for cell in row[place]] for line, row in below.items()}
        if names[0] in _WORD_HEADERS and _PHONE_HEADERS.intersection(" ".join(names).split()):
            return below
    return rows


def _rows(lines: dict[int, str], path: StrPath) -> dict[int, list[str]]:
    """Each line's cells."""
    separator = next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines.values()) > len(lines)), None)
    rows = {}
    for number, line in lines.items():
        line = line.partition(" # ")[0]
        if separator is None or separator not in line:
            cells = line.split(None, 1)
        elif separator == "\t" and not re.search(r'"(\t|$)', line):  # X-SAMPA marks stress with a lone quote.
            cells = line.split("\t")
        else:
            try:
                cells = next(csv.reader([line], delimiter=separator))
            except csv.Error as error:
                raise InputError(f"{os.fspath(path)}, line {number}: {error}. Give one word a line.") from None
        rows[number] = [cell.strip() for cell in cells]
    return rows


def _entry(cells: list[str], numbered: bool, path: StrPath, line: int) -> tuple[str, Pronunciation]:
    fields = " ".join(cells[1:]).split()
    count = 0
    for field in fields[:-1][:4]:
        own_cell = cells[count + 1 : count + 2] == [field] and " " in cells[-1]
        if not (_NUMBER.fullmatch(field) and (not field.isdecimal() or own_cell or (numbered and not count))):
            break
        count += 1
    probability = float(fields[0].replace(",", ".")) if count else 1.0
    if not fields or (_NUMBER.fullmatch(fields[-1]) and not fields[-1].isdecimal()):
        raise InputError(f"{os.fspath(path)}, line {line}: {cells[0]!r} has no phones. Add them, or delete the line.")
    if not (math.isfinite(probability) and 0 <= probability <= 1):
        raise InputError(f"{os.fspath(path)}, line {line}: the probability is {fields[0]}. Give one from 0 to 1.")
    return _VARIANT_MARK.sub("", cells[0]), Pronunciation(tuple(fields[count:]), max(probability, 1e-6))


def _plain(text: str) -> str:
    return nfc(text.lower().translate(_APOSTROPHES))


def _is_punctuation(character: str) -> bool:
    return (unicodedata.category(character)[0] == "P" or character in "<>~|") and character not in _SPOKEN_MARKS
