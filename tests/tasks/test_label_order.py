import numpy as np
import pytest

import fastspeech as fs
from fastspeech.models.graph import viterbi
from fastspeech.tasks.segmentation.blocks import run_starts
from fastspeech.tasks.segmentation.order import Chain, LabelOrder


def learn(words):
    """A letter is a label of 0.1 s, and _ is silence."""
    spelled = [[letter.strip("_") for letter in word] for word in words]
    labels = sorted({label for word in spelled for label in word})
    tiers = [
        fs.IntervalTier("", [fs.Interval(at / 10, (at + 1) / 10, x) for at, x in enumerate(word)]) for word in spelled
    ]
    return LabelOrder().fit(tiers, labels), [label or "_" for label in labels]


def decode(words, heard, repeating=False):
    order, letters = learn(words)
    graph = order.graph([Chain([at], [0], [0]) for at in range(len(letters))], 0.1, repeating=repeating)
    path = order.units_[viterbi(graph, 5.0 * np.equal.outer(list(heard), letters))[1]]
    return "".join(letters[at] for at in path[run_starts(path)])


SYLLABLES = ["_kan_", "_tom_", "_kom_", "_tan_", "_nan_"]


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        ("__kkkaakaaannn__", "_kan_"),  # a stray run goes
        ("kkaann", "kan"),  # trimmed
        ("__mmmookk__", "_mok_"),  # n joins the first place to the last, so consonants serve in both
        ("__kkkaaannn__ttoomm_", "_kan_"),
        ("________", "_"),
    ],
)
def test_a_shape_holds(heard, expected):
    assert decode(SYLLABLES, heard) == expected


def test_a_shape_repeats_only_when_asked():
    assert decode(SYLLABLES, "__kkaann__ttoomm_", repeating=True) == "_kan_tom_"
    order, _ = learn(SYLLABLES)
    assert (order.repeats_in(0.55), order.repeats_in(2)) == (False, True)


def test_open_and_closed_syllables_are_both_shapes():
    words = ["ka", "to", "ko", "ta", "kan", "tom", "kom", "tan"]
    assert [decode(words, heard) for heard in ("kkaaa", "kkaamm", "kkaaakaaa")] == ["ka", "kam", "ka"]


@pytest.mark.parametrize("words", [["_kan_", "_tom_"], ["kanto", "kantom", "tokanato", "ka", "toma"] * 4])
def test_free_speech_or_too_few_tiers_allow_any_order(words):
    assert decode(words, "mmnnmmaaookktt") == "mnmaokt"
