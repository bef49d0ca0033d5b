import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from fastspeech.io.tiers import Interval
from fastspeech.tasks.scoring import TierScores, detection, edit_distance, merged, paired_count


def tier(labels, edges):
    return [Interval(start, end, label) for label, start, end in zip(labels, edges, edges[1:], strict=False)]


def test_gaps_are_silence_and_equal_neighbours_have_no_boundary():
    items = [Interval(0, 1, "a"), Interval(1, 2, "a "), Interval(3, 4, ""), Interval(4, 4, "x"), Interval(4, 5, "b")]
    assert merged(items) == tier(["a", "", "b"], [0, 2, 4, 5])
    assert [item.start for item in merged(items)[1:]] == [2, 4]


@given(*[st.lists(st.integers(0, 40), max_size=12).map(sorted)] * 2)
def test_pairing_is_a_largest_matching(reference, found):
    near = np.abs(np.subtract.outer(reference, found)) <= 2
    assert paired_count(reference, found, 2) == near[linear_sum_assignment(near, maximize=True)].sum()


@given(*[st.text("abc", max_size=80)] * 2)
def test_edit_distance_equals_the_plain_table(reference, found):
    row = list(range(len(found) + 1))
    for count, said in enumerate(reference, 1):
        above, row = row, [count]
        for at, heard in enumerate(found):
            row.append(min(above[at] + (said != heard), above[at + 1] + 1, row[-1] + 1))
    assert edit_distance(reference, found) == row[-1]


def test_r_value_punishes_cutting_too_often():
    assert detection(10, 10, 10) == {"precision": 1, "recall": 1, "f1": 1, "r_value": 1}
    assert detection(10, 10, 20) == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "r_value": 0.146447}, 1e-5
    )


def test_summary_of_a_worked_example():
    scores = TierScores()
    scores.add(
        tier(["", "k", "a", "n"], [0, 0.1, 0.2, 0.5, 0.7]), tier(["", "k", "a", "m"], [0, 0.105, 0.23, 0.48, 0.7])
    )
    summary = scores.summary(frame_shift=0.005)
    assert [summary["tolerances_ms"][ms]["recall"] for ms in ("10", "20", "50")] == [1 / 3, 2 / 3, 1]
    assert summary["deviation"]["mean_ms"] == pytest.approx(55 / 3)
    assert summary["phoneme_error"] == 1 / 3
    assert summary["groups"]["a"]["start"]["mean_frames"] == pytest.approx(6)
    assert summary["groups"]["a"]["end"]["mean_ms"] == pytest.approx(20)
    assert summary["groups"]["n"]["missed"] == 1


def test_nothing_to_score_gives_valid_json():
    scores = TierScores()
    scores.add(tier([""], [0, 1]), [])
    assert json.loads(json.dumps(scores.summary(), allow_nan=False))["f1"] is None
