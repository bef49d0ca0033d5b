import unicodedata

import pytest

from fastspeech.errors import InputError
from fastspeech.io.hangul import as_letter, split_syllable
from fastspeech.io.korean import pronounce
from fastspeech.io.lexicons import as_lexicon

CLEAN = "the\t0.9\tdh ax\nthe\t0.1\tdh iy\n고양이\t1.0\tk ae t\n01\t1.0\tw ah n\nNA\t1.0\tn aa\n"


def spoken(lexicon, transcript):
    return [
        (word.label, [(" ".join(p.phones), p.probability) for p in word.pronunciations])
        for word in lexicon.words(transcript)
    ]


def from_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "words.dict").write_bytes(text.encode(encoding))
    return as_lexicon(tmp_path / "words.dict")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN, "cp949"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
        (CLEAN.replace("\t", "  "), "utf-8"),
        (CLEAN.replace("\t", ","), "utf-8"),
        (CLEAN.replace("\t", ";").replace(".", ",") + ";;\n", "utf-8"),
        (CLEAN.replace("1.0\t", ""), "utf-8"),
        (CLEAN.replace("1.0\t", "1\t"), "utf-8"),
        (CLEAN.replace("1.0\t", "1.0\t0.16\t1.02\t0.99\t"), "utf-8"),
        ("My lexicon\n\n Word \tProbability\tPhones\n" + CLEAN.replace("\n", "\t\n\n"), "utf-8"),
        (";;; a comment\n" + CLEAN.replace("the\t0.1\tdh iy", "THE(2)\t0.1\tdh iy # stressed"), "utf-8"),
        (CLEAN.replace("k ae t", '"k ae t"'), "utf-8"),
        (
            "IPA,Note,Word,Probability\ndh ax,,the,0.9\ndh iy,rare,the,0.1\nk ae t,,고양이,\nw ah n,,01,1\nn aa,,NA",
            "utf-8",
        ),
        ("word probability phones\n" + CLEAN.replace("\t", " "), "utf-8"),
    ],
)
def test_a_lexicon_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert spoken(from_text(tmp_path, text, encoding), "the 고양이 01 NA word") == [
        ("the", [("dh ax", 0.9), ("dh iy", 0.1)]),
        ("고양이", [("k ae t", 1)]),
        ("01", [("w ah n", 1)]),
        ("na", [("n aa", 1)]),
        ("word", []),
    ]


def test_digits_and_quotes_can_be_phones(tmp_path):
    lexicon = from_text(tmp_path, 'oeuf\t9 f\neux\t2\nami\t"a m i\n')
    assert spoken(lexicon, "oeuf eux ami") == [("oeuf", [("9 f", 1)]), ("eux", [("2", 1)]), ("ami", [('"a m i', 1)])]


@pytest.mark.parametrize(
    ("text", "message"), [("a\ta\nb\n", "line 2: 'b' has no phones"), ("a\t1.5\ta\n", "line 1.*1.5"), ("\n", "empty")]
)
def test_a_bad_lexicon_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"words.dict.*{message}"):
        from_text(tmp_path, text)


def test_case_and_punctuation_do_no_harm_to_words():
    words = ["don't", "'tis", "well", "known", "x-ray", "mr.", "l'", "homme", "<unk>"]
    lexicon = as_lexicon(dict.fromkeys(words, "a"))
    found = lexicon.words("“Don’t!” — 'Tis well-known,X-ray (X-ray), Mr.: L'homme... <unk> 5%")
    assert " ".join(word.label for word in found) == "don't 'tis well known x ray x-ray mr. l' homme <unk> 5%"
    assert [word.label for word in found if not word.pronunciations] == ["x", "ray", "5%"]


def test_phone_symbols_keep_case_and_punctuation():
    assert [word.label for word in as_lexicon(None).words("a: A ? t'")] == ["a:", "A", "?", "t'"]


RULES = """
옷이:오시 닭을:달글 값을:갑쓸 강아지:강아지 부엌:부억 꽃:꼳 여덟:여덜 삶:삼 국물:궁물 닫는:단는 밥물:밤물
담력:담녁 백로:뱅노 신라:실라 칼날:칼랄 뚫는:뚤른 놓고:노코 많다:만타 좋아:조아 싫어:시러 놓는:논는
닿소:다쏘 각하:가카 맏형:마텽 앉히다:안치다 굳이:구지 같이:가치 닫히다:다치다 국밥:국빱 옆집:엽찝 앉고:안꼬
맑게:말께 희망:히망 가져:가저 못해:모태 밭.아래:바다래 밥.먹다:밤먹따 넋.없다:너겁따
"""


@pytest.mark.parametrize(("spelling", "sound"), [pair.split(":") for pair in RULES.split()])
def test_korean_is_pronounced_by_the_standard_rules(spelling, sound):
    expected = "".join("".join(split_syllable(syllable)).removeprefix("ㅇ") for syllable in sound)
    assert "".join(as_letter(phone) for word in pronounce(spelling.split(".")) for phone in word) == expected


def test_korean_words_may_or_may_not_run_together():
    first, second, unknown = as_lexicon("hangul").words(unicodedata.normalize("NFD", "밥, 먹어! 3"))
    assert ["".join(map(as_letter, p.phones)) for p in first.pronunciations] == ["ㅂㅏㅂ", "ㅂㅏㅁ"]
    assert len(set(first.pronunciations[0].phones)) == 3
    assert (second.label, len(second.pronunciations), unknown.pronunciations) == ("먹어", 1, ())
