"""The solver and the predictor, against libsvm and the definitions."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from svm_reference import blobs, decisions, objective_and_gap

import fastspeech as fs
from fastspeech._native.svm import Predictor, Trainer


def unscaled(X, y):
    return X * np.geomspace(0.1, 100, X.shape[1]) + 1000, y


def contradicted(X, y):
    return np.vstack([X, X[:60]]), np.r_[y, 1 - y[:60]]


def lonely(X, y):
    return X, (np.arange(len(y)) == 7).astype(int)


CASES = {
    "small": (blobs(40), {}),
    "sifted": (blobs(2500, apart=3), {"C": 10}),
    "crowded": (blobs(700, apart=0), {"C": 10}),
    "wide": (blobs(500, 150), {"C": 10}),
    "one column": (blobs(500, 1), {}),
    "C 0.01": (blobs(700), {"C": 0.01}),
    "C 10,000": (blobs(500), {"C": 1e4}),
    "narrow kernel": (blobs(500), {"gamma": 5.0}),
    "no shrinking": (blobs(700), {"shrinking": False}),
    "opposite labels": (contradicted(*blobs(500)), {"C": 100}),
    "opposite labels, C 10,000": (contradicted(*blobs(200)), {"C": 1e4}),
    "unscaled": (unscaled(*blobs(600)), {"C": 100}),
    "unscaled, narrow kernel": (unscaled(*blobs(600, 3)), {"C": 10, "gamma": 0.05}),
    "one example": (lonely(*blobs(600)), {"C": 100}),
    "a cache of two rows": (blobs(700), {"C": 10, "cache_size": 1e-6}),
    "linear": (blobs(1500), {"kernel": "linear"}),
    "linear, wide": (blobs(200, 300), {"kernel": "linear"}),
    "linear, C 100": (contradicted(*blobs(300)), {"kernel": "linear", "C": 100}),
    "linear, unscaled": (unscaled(*blobs(300)), {"kernel": "linear", "C": 0.01}),
}


@cache
def libsvm(case):
    (X, y), settings = CASES[case]
    centre = X.mean(axis=0)
    probes = X[np.arange(3000) % len(X)] + 0.3 * X.std(axis=0) * np.random.default_rng(1).normal(
        size=(3000, len(centre))
    )
    # libsvm rounds kernel values to single precision, so an offset would spoil its linear ones.
    shift = centre * (settings.get("kernel") == "linear")
    model = SVC(**settings).fit(X - shift, y)
    return model, probes, model.predict(probes - shift)


@pytest.mark.parametrize("case", CASES)
def test_two_classes_match_libsvm(simd, case):
    (X, y), settings = CASES[case]
    ours, (theirs, probes, predicted) = fs.SVC(**settings).fit(X, y), libsvm(case)
    objective, gap = objective_and_gap(ours, X, y, ours.C, ours.gamma_)
    their_objective, their_gap = objective_and_gap(theirs, X, y, ours.C, ours.gamma_)
    assert ours.fit_status_ == 0
    assert objective == pytest.approx(their_objective, rel=1e-4)
    assert gap <= max(2 * their_gap, ours.tol)
    assert np.mean(ours.predict(probes) == predicted) >= 0.999
    assert_allclose(ours.decision_function(probes), decisions(ours, probes, ours.gamma_)[:, 0], atol=5e-3, rtol=1e-5)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (contradicted(*blobs(800, 2)), {"C": 1e4}),
        (contradicted(*blobs(500, 1)), {"C": 1e6}),
        (unscaled(*blobs(800, 3, apart=0)), {"C": 1e4, "kernel": "linear"}),
        (unscaled(*contradicted(*blobs(500, 20))), {"C": 1e4, "kernel": "linear"}),
        (blobs(600), {"tol": 1e-8}),
        (blobs(600), {"tol": 1e-8, "kernel": "linear"}),
    ],
)
def test_reaches_the_tolerance_where_single_precision_is_not_enough(simd, data, settings):
    model = fs.SVC(**settings).fit(*data)
    assert model.fit_status_ == 0
    assert objective_and_gap(model, *data, model.C, model.gamma_)[1] <= 1.25 * model.tol


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_pairwise_machines_match_scikit_learns(simd, kernel):
    (X, y), probes = blobs(600, classes=5), blobs(500, classes=5, seed=1)[0]
    settings = {"kernel": kernel, "tol": 1e-6, "decision_function_shape": "ovo", "class_weight": {1: 3.0}}
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = (kind(**settings).fit(X, y, weights) for kind in (fs.SVC, SVC))
    for name in ("support_", "n_support_", "support_vectors_", "classes_", "class_weight_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=0.01)
    assert_allclose(ours.decision_function(probes), theirs.decision_function(probes), atol=1e-3)
    assert_array_equal(ours.predict(probes), theirs.predict(probes))
    for model in (ours, theirs):
        model.set_params(decision_function_shape="ovr", break_ties=True)
    assert_allclose(ours.decision_function(probes), theirs.decision_function(probes), atol=1e-3)
    assert_array_equal(ours.predict(probes), theirs.predict(probes))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_machines_against_the_rest_match_scikit_learns(simd, kernel):
    (X, y), probes = blobs(500, classes=4), blobs(300, classes=4, seed=1)[0]
    ours = fs.SVC(kernel=kernel, tol=1e-5, multiclass="ovr").fit(X, y)
    theirs = OneVsRestClassifier(SVC(kernel=kernel, tol=1e-5)).fit(X, y)
    assert_allclose(ours.decision_function(probes), theirs.decision_function(probes), atol=1e-3)
    assert_array_equal(ours.predict(probes), theirs.predict(probes))


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (blobs(2000, 60), {"C": 10}),
        (blobs(1500, 4, 3), {"C": 100, "multiclass": "ovr"}),
        (blobs(1500, 20, 4), {"kernel": "linear", "probability": True}),
    ],
)
def test_threads_and_the_cache_never_change_a_bit(simd, data, settings):
    first = fs.SVC(**settings, n_jobs=1).fit(*data)
    for n_jobs, cache_size in ((3, 200), (2, 1.0)):
        other = fs.SVC(**settings, n_jobs=n_jobs, cache_size=cache_size).fit(*data)
        assert_array_equal(other.dual_coef_, first.dual_coef_)
        assert_array_equal(other.decision_function(data[0]), first.decision_function(data[0]))
        assert other.slope_ == first.slope_


@given(
    rows=st.integers(2, 130),
    dimensions=st.sampled_from([1, 2, 3, 7, 8, 17, 129]),
    classes=st.integers(2, 7),
    dtype=st.sampled_from(["f4", "f8", ">f8", "f2", "i2", "?"]),
    layout=st.sampled_from([np.array, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[::-1, ::2]]),
    kernel=st.sampled_from(["rbf", "linear"]),
    C=st.sampled_from([0.01, 1, 1000]),
    count=st.integers(1, 100),
)
def test_any_shape_stride_and_dtype(simd, rows, dimensions, classes, dtype, layout, kernel, C, count):
    X, y = blobs(rows, dimensions, classes)
    X = layout(X.astype(dtype))
    X.flags.writeable = False
    model = fs.SVC(C, kernel=kernel, multiclass="ovr").fit(X, y)
    assert model.fit_status_ == 0
    scores = model.decision_function(X[:count])
    assert_allclose(scores.reshape(len(scores), -1), decisions(model, np.float64(X[:count]), model.gamma_), atol=5e-3)
    assert_array_equal(model.decision_function(X[:1]), scores[:1])
    pairwise = fs.SVC(C, kernel=kernel).fit(X, y == y[0])
    assert objective_and_gap(pairwise, X, y == y[0], C, pairwise.gamma_)[1] <= 1.25 * pairwise.tol


@pytest.mark.parametrize("scale", [1e-100, 1e-20, 1e10])
def test_the_default_kernel_ignores_the_unit(simd, scale):
    X, y = blobs(300)
    expected = fs.SVC().fit(X, y).decision_function(X)
    assert_allclose(fs.SVC().fit(X * scale, y).decision_function(X * scale), expected, atol=3e-3)


def test_far_rows_score_the_intercept_and_spoil_no_other(simd):
    X, y = blobs(300)
    X[0] = 1e9
    model = fs.SVC(gamma=0.2).fit(X, y)
    assert objective_and_gap(model, X, y, 1, 0.2)[1] <= 1.25 * model.tol
    assert_allclose(model.decision_function(np.full((1, 5), -1e30)), model.intercept_, atol=1e-6)


def test_the_bindings_refuse_arrays_that_disagree():
    X, centre, starts = np.zeros((4, 2)), np.zeros(2), np.array([0, 2, 4], np.int32)
    options = {"tolerance": 1e-3, "max_iterations": 9, "shrinking": True, "cache_bytes": 0, "on_poll": None}

    def trainer(order, machine):
        return Trainer(X, centre, 1.0, False, np.int32(order), np.ones(4), starts, np.int32([machine]), **options)

    for order, machine in (([0, 1, 2, 4], [0, 1]), ([0, 1, 2, 3], [0, 2])):
        with pytest.raises(ValueError, match="do not fit"):
            trainer(order, machine)
    with pytest.raises(ValueError, match="too small"):
        trainer([0, 1, 2, 3], [0, 1]).solve(np.zeros(1, np.intp), np.empty(64, np.uint8), 1)
    with pytest.raises(ValueError, match="do not agree"):
        Predictor(X, centre, 1.0, False, starts, np.zeros((1, 3)), np.zeros(1), pairwise=False, precise=False)
