"""Hangul syllables, their letters (jamo), and each letter's place in the syllable.

Letters are returned as a keyboard types them (compatibility jamo, such as ㄱ), which do not say whether a consonant
opens or closes its syllable. Conjoining jamo (U+1100 to U+11C2), which do, are accepted everywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

GROUPS = ("initial", "medial", "final")

# In Unicode's order, from which a syllable's code point is computed.
INITIALS = tuple("ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ")
MEDIALS = tuple("ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ")
FINALS = tuple("ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ")

_CODAS = ("", *FINALS)
_CONJOINING = {
    chr(first + index): (letter, group)
    for first, letters, group in zip((0x1100, 0x1161, 0x11A8), (INITIALS, MEDIALS, FINALS), GROUPS, strict=True)
    for index, letter in enumerate(letters)
}
_PLACED = {placed: jamo for jamo, placed in _CONJOINING.items()}
_LETTERS = frozenset(INITIALS + MEDIALS + FINALS)


class Syllable(NamedTuple):
    """`labels[start:stop]` spell `text`."""

    start: int
    stop: int
    text: str


def is_syllable(text: str) -> bool:
    return len(text) == 1 and "가" <= text <= "힣"


def is_jamo(label: str) -> bool:
    return label in _LETTERS or label in _CONJOINING


def as_letter(label: str) -> str:
    """A conjoining jamo as the keyboard's letter; any other label as it is."""
    return _CONJOINING[label][0] if label in _CONJOINING else label


def as_conjoining(label: str, group: str) -> str:
    """The jamo that holds both a letter and its place; any other label as it is."""
    return _PLACED.get((label, group), label)


def split_syllable(syllable: str) -> tuple[str, str, str]:
    """간 gives (ㄱ, ㅏ, ㄴ), and 아 gives (ㅇ, ㅏ, "")."""
    if not is_syllable(syllable):
        raise ValueError(f"{syllable!r} is not one Hangul syllable.")
    opening, final = divmod(ord(syllable) - ord("가"), len(_CODAS))
    initial, medial = divmod(opening, len(MEDIALS))
    return INITIALS[initial], MEDIALS[medial], _CODAS[final]


def join_syllable(initial: str, medial: str, final: str = "") -> str:
    """The reverse of `split_syllable`. No initial is the silent ㅇ."""
    opening = INITIALS.index(as_letter(initial) or "ㅇ") * len(MEDIALS) + MEDIALS.index(as_letter(medial))
    return chr(ord("가") + opening * len(_CODAS) + _CODAS.index(as_letter(final)))


def groups_of(labels: Sequence[str]) -> list[str]:
    """Each label's place in its syllable, or "" for silence and whatever else is not a jamo.

    A consonant is final after a vowel, unless it can open the next vowel's syllable. ㅇ sounds only as a final.
    """
    padded = ["", *map(as_letter, labels), ""]
    return [_group(label, padded[index], padded[index + 2]) for index, label in enumerate(labels)]


def _group(label: str, before: str, after: str) -> str:
    if label in _CONJOINING:
        return _CONJOINING[label][1]
    if label not in _LETTERS:
        return ""
    if label in MEDIALS:
        return "medial"
    closes = before in MEDIALS and (after not in MEDIALS or label == "ㅇ")
    return "final" if label not in INITIALS or (closes and label in FINALS) else "initial"


def syllables_of(labels: Sequence[str], groups: Sequence[str] | None = None) -> list[Syllable]:
    """One syllable for each vowel, with the initial before it and the final after it. Other labels are left out."""
    places = ["", *(groups_of(labels) if groups is None else groups), ""]
    letters = ["", *map(as_letter, labels), ""]
    found = []
    for at, letter in enumerate(letters):
        if letter in MEDIALS:
            initial = letters[at - 1] if places[at - 1] == "initial" and letters[at - 1] in INITIALS else ""
            final = letters[at + 1] if places[at + 1] == "final" and letters[at + 1] in FINALS else ""
            found.append(Syllable(at - 1 - bool(initial), at + bool(final), join_syllable(initial, letter, final)))
    return found
