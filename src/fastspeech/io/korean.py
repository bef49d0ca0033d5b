"""How written Korean is pronounced: the rules of the standard language that the spelling alone decides."""

from collections.abc import Sequence

from fastspeech.io.hangul import as_conjoining, split_syllable


def _pairs(text: str) -> dict[str, str]:
    return {pair[0]: pair[1:] for pair in text.split()}


_CLUSTERS = _pairs("ㄳㄱㅅ ㄵㄴㅈ ㄶㄴㅎ ㄺㄹㄱ ㄻㄹㅁ ㄼㄹㅂ ㄽㄹㅅ ㄾㄹㅌ ㄿㄹㅍ ㅀㄹㅎ ㅄㅂㅅ")
_NEUTRAL = _pairs("ㄲㄱ ㅋㄱ ㄳㄱ ㄺㄱ ㅅㄷ ㅆㄷ ㅈㄷ ㅊㄷ ㅌㄷ ㅎㄷ ㅍㅂ ㄿㅂ ㅄㅂ ㄵㄴ ㄶㄴ ㄼㄹ ㄽㄹ ㄾㄹ ㅀㄹ ㄻㅁ")
_ASPIRATED = _pairs("ㄱㅋ ㄷㅌ ㅂㅍ ㅈㅊ")
_TENSE = _pairs("ㄱㄲ ㄷㄸ ㅂㅃ ㅅㅆ ㅈㅉ")
_NASAL = _pairs("ㄱㅇ ㄷㄴ ㅂㅁ")
_PALATAL = _pairs("ㄷㅈ ㅌㅊ")
_STEM_ENDINGS = tuple("ㄵㄻㄼㄾ")  # nearly always a verb's stem, which tenses what follows


def pronounce(words: Sequence[str]) -> list[list[str]]:
    """The phones, as conjoining jamo, of words of Hangul syllables that are spoken without a pause.

    A consonant that moves to the next word's first syllable stays in its own word's list.
    """
    syllables = [(index, *split_syllable(syllable)) for index, word in enumerate(words) for syllable in word]
    phones: list[list[str]] = [[] for _ in words]
    previous, final = 0, ""
    for index, initial, medial, next_final in syllables:
        owner = previous if initial == "ㅇ" else index
        if index != previous and initial in "ㅇㅎ":
            final = _NEUTRAL.get(final, final)
        vowel = _vowel(initial, medial)
        final, initial = _meet(final, initial, medial if index == previous else "")
        if final:
            phones[previous].append(as_conjoining(final, "final"))
        if initial != "ㅇ":
            phones[owner].append(as_conjoining(initial, "initial"))
        phones[index].append(as_conjoining(vowel, "medial"))
        previous, final = index, next_final
    if final:
        phones[previous].append(as_conjoining(_NEUTRAL.get(final, final), "final"))
    return phones


def _vowel(initial: str, medial: str) -> str:
    if medial == "ㅢ" and initial != "ㅇ":
        return "ㅣ"
    return "ㅓ" if medial == "ㅕ" and initial in "ㅈㅉㅊ" else medial


def _meet(final: str, initial: str, medial: str) -> tuple[str, str]:
    """What a final and the next initial become. `medial` follows them, or is empty if it is in another word."""
    if not final or (final, initial) == ("ㅇ", "ㅇ"):
        return final, initial
    letters = _CLUSTERS.get(final, final)
    kept, last = letters[:-1], letters[-1]

    if last == "ㅎ":
        if initial in _ASPIRATED or initial == "ㅅ":
            return kept, _ASPIRATED.get(initial, "ㅆ")
        if kept or initial == "ㅇ":
            return _meet(kept, initial, medial)
    if initial == "ㅇ":
        last = "ㅆ" if kept and last == "ㅅ" else last
        return kept, _PALATAL.get(last, last) if medial == "ㅣ" else last

    coda = _NEUTRAL.get(final, final)
    if initial == "ㅎ":
        if last == "ㅈ" or (last == "ㄷ" and medial == "ㅣ"):
            return kept, "ㅊ"
        if last in _ASPIRATED:
            return kept, _ASPIRATED[last]
        return ("", _ASPIRATED[coda]) if coda in _ASPIRATED else (coda, initial)
    if (final, initial) == ("ㄺ", "ㄱ"):
        return "ㄹ", "ㄲ"
    if (coda, initial) in (("ㄴ", "ㄹ"), ("ㄹ", "ㄴ"), ("ㄹ", "ㄹ")):
        return "ㄹ", "ㄹ"
    if initial in "ㄴㄹㅁ":
        return _NASAL.get(coda, coda), "ㄴ" if initial == "ㄹ" else initial
    if coda in _NASAL or final in _STEM_ENDINGS:
        return coda, _TENSE.get(initial, initial)
    return coda, initial
