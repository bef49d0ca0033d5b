from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy import stats

import fastspeech as fs


def reference(labels, window):
    result = []
    for own, seen in zip(labels, sliding_window_view(np.pad(labels, window // 2, "edge"), window), strict=True):
        counts = Counter(seen.tolist())
        most = max(counts.values())
        result.append(own if counts[own] == most else min(label for label in counts if counts[label] == most))
    return np.array(result, labels.dtype)


@pytest.mark.parametrize("kinds", [1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 500])
def test_equals_a_plain_count(simd, kinds):
    rng = np.random.default_rng(kinds)
    labels = np.repeat(np.r_[0, kinds - 1, rng.integers(kinds, size=100)], rng.integers(1, 4, 102))
    for window in (1, 3, 9, 51, 601):
        assert_array_equal(fs.mode_filter(labels, window), reference(labels, window))


def test_equals_scipy_where_there_is_no_tie(simd):
    labels = np.random.default_rng(0).integers(2, size=3000)
    windows = sliding_window_view(np.pad(labels, 7, "edge"), 15)
    assert_array_equal(fs.mode_filter(labels, 15), stats.mode(windows, axis=1).mode)


@given(
    dtype=st.sampled_from(["?", "i1", "u1", "i2", ">i2", "u4", "i4", "i8", "u8", "f4", "f8", "U4", "S4", "O"]),
    values=st.lists(st.integers(-128, 127) | st.integers(-2, 2), min_size=1, max_size=60),
    step=st.sampled_from([1, 2, -1]),
    reach=st.integers(0, 70),
)
def test_any_dtype_stride_and_length(simd, dtype, values, step, reach):
    labels = np.array(values).astype(dtype)[::step]
    labels.flags.writeable = False
    assert_array_equal(fs.mode_filter(labels, 2 * reach + 1), reference(labels, 2 * reach + 1), strict=True)


@pytest.mark.parametrize("window", [131_069, 131_071, 131_073, 262_143, 524_287, 524_289, 1_000_000_001])
def test_one_vote_still_decides_in_a_huge_window(simd, window):
    assert fs.mode_filter([0, 1, 1, 0, 0, 1], window).tolist() == [0, 0, 0, 1, 1, 1]


def test_a_tie_keeps_the_frames_own_label_or_else_takes_the_first():
    assert fs.mode_filter([3, 1, 2], 3).tolist() == [3, 1, 2]
    assert fs.mode_filter(["z", "z", "m", "b", "b"], 5)[2] == "b"
    assert fs.mode_filter(["z", "z", None, 1, 1], 5)[2] == "z"


def test_labels_keep_their_values():
    assert fs.mode_filter(["ㄱ", "ㄱ", "ㅏ", "ㄱ", "ㄴ", "ㄴ"], 3).tolist() == ["ㄱ", "ㄱ", "ㄱ", "ㄱ", "ㄴ", "ㄴ"]
    assert fs.mode_filter([1, 1, "1", 1], 3).tolist() == [1] * 4
    assert fs.mode_filter([-(2**63), 2**63 - 1, -(2**63)], 3).tolist() == [-(2**63)] * 3
    assert np.isnan(fs.mode_filter([np.nan, 1.0, np.nan], 3)).all()
    assert fs.mode_filter([], 3).shape == (0,)


@pytest.mark.parametrize(
    ("labels", "window", "message"),
    [([1], 4, "odd number, such as 5"), ([1], 0, "window is 0"), ([1], 3.0, "whole number"), ([[1]], 3, "shape")],
)
def test_bad_input_is_named(labels, window, message):
    with pytest.raises(fs.InputError, match=message):
        fs.mode_filter(labels, window)
