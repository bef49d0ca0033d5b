import unicodedata

import pytest

from fastspeech.io import hangul


def test_every_syllable_splits_as_unicode_does_and_joins_again():
    for syllable in map(chr, range(ord("가"), ord("힣") + 1)):
        letters = hangul.split_syllable(syllable)
        conjoining = unicodedata.normalize("NFD", syllable)
        assert "".join(letters) == "".join(map(hangul.as_letter, conjoining))
        assert hangul.join_syllable(*letters) == hangul.join_syllable(*conjoining) == syllable


def test_letters_have_the_names_of_their_conjoining_forms():
    for code in [*range(0x1100, 0x1113), *range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]:
        names = [unicodedata.name(each).split()[-1] for each in (chr(code), hangul.as_letter(chr(code)))]
        assert names[0] == names[1]


@pytest.mark.parametrize(
    ("labels", "groups", "syllables"),
    [
        ("ㄴ ㅏ ㄴ", "imf", "난"),
        ("ㄱ ㅏ ㄴ ㅏ", "imim", "가나"),
        ("ㄱ ㅏ ㄴ ㄱ ㅜ ㄱ", "imfimf", "간국"),
        ("ㄱ ㅏ ㅇ ㅏ", "imfm", "강아"),
        ("ㅇ ㅏ ㄸ", "imi", "아"),
        ("ㅏ ㄴ sil ㅏ", "mf-m", "안아"),
        ("\u1100 \u1161 \u11ab \u1161", "imfm", "간아"),
        ("a b", "--", ""),
    ],
)
def test_context_decides_a_consonants_place(labels, groups, syllables):
    assert "".join(group[:1] or "-" for group in hangul.groups_of(labels.split())) == groups
    assert "".join(syllable.text for syllable in hangul.syllables_of(labels.split())) == syllables


def test_syllables_say_which_labels_they_span():
    assert hangul.syllables_of(["", "ㄱ", "ㅏ", "ㄴ", "ㅣ", "ㄹ", ""]) == [(1, 3, "가"), (3, 6, "닐")]
