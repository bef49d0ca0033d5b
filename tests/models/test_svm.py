"""SVC as an estimator."""

import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from svm_reference import blobs

import fastspeech as fs
from fastspeech.progress import listening

# The check wants agreement to 1e-7 from a solver that stops at `tol`; scikit-learn's own SVC is excused from it too.
EXCUSED = {"check_sample_weight_equivalence_on_dense_data"}


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear", "multiclass": "ovr", "probability": True}])
def test_passes_scikit_learns_estimator_checks(settings):
    results = check_estimator(fs.SVC(**settings), on_fail=None, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] == "failed"} <= EXCUSED


def test_a_weight_is_a_number_of_copies():
    X, y = blobs(200, classes=3)
    copies = np.random.default_rng(0).integers(4, size=200)
    weighted = fs.SVC(gamma=0.2, tol=1e-6, multiclass="ovr").fit(X, y, copies)
    repeated = fs.SVC(gamma=0.2, tol=1e-6, multiclass="ovr").fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-4)
    assert copies[weighted.support_].all()


def test_a_class_without_weight_is_left_out():
    X, y = blobs(90, classes=3)
    model = fs.SVC(gamma=0.2).fit(X, y, y != 0)
    assert model.classes_.tolist() == [1, 2]
    assert_array_equal(model.predict(X), fs.SVC(gamma=0.2).fit(X[y > 0], y[y > 0]).predict(X))


@pytest.mark.parametrize("settings", [{"gamma": "scale"}, {"gamma": "auto"}, {"class_weight": "balanced"}])
def test_named_settings_mean_what_scikit_learns_do(settings):
    X, y = blobs(300, classes=4)
    X, y = X * [1, 2, 3, 1, 1] + [0, 5, 0, 0, 1], np.where(y == 0, "rare", "common")
    ours, theirs = (kind(**settings, tol=1e-5).fit(X, y) for kind in (fs.SVC, SVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_works_in_a_search_over_speaker_groups():
    X, y = blobs(300, classes=3, apart=4)
    speakers, pipeline = np.arange(300) % 5, make_pipeline(StandardScaler(), fs.SVC())
    search = GridSearchCV(pipeline, {"svc__gamma": [0.1, 1000]}, cv=GroupKFold(3)).fit(X, y, groups=speakers)
    assert search.best_params_ == {"svc__gamma": 0.1}
    assert cross_val_score(pipeline, X, y, groups=speakers, cv=GroupKFold(3)).min() > 0.8


@pytest.mark.parametrize("name", ["degree", "coef0", "verbose"])
def test_a_parameter_that_we_lack_is_refused_by_name(name):
    with pytest.raises(TypeError, match=name):
        fs.SVC(**{name: 1})
    with pytest.raises(fs.InputError, match=name):
        fs.SVC().set_params(**{name: 1})


@pytest.mark.parametrize("settings", [{}, {"break_ties": True}, {"multiclass": "ovr"}, {"kernel": "linear"}])
@pytest.mark.parametrize("classes", [2, 6])
def test_the_best_scoring_class_is_the_predicted_one_ties_included(simd, settings, classes):
    probes = np.vstack([blobs(3000, seed=1)[0], np.zeros((1, 5))])
    noise, alike = blobs(150, classes=classes, apart=0), (np.zeros((24, 5)), np.arange(24) % classes)
    for data in (noise, alike):
        model = fs.SVC(10, probability=True, **settings).fit(*data)
        predicted, scores, probabilities = (
            model.predict(probes),
            model.decision_function(probes),
            model.predict_proba(probes),
        )
        assert_array_equal(scores > 0 if classes == 2 else scores.argmax(axis=1), predicted)
        assert_array_equal(probabilities.argmax(axis=1), predicted)
        assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)


@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovo"), (5, "ovo"), (5, "ovr")])
def test_probabilities_are_as_good_as_scikit_learns_calibration(classes, multiclass):
    train, (X, y) = blobs(800, classes=classes, apart=3), blobs(4000, classes=classes, apart=3, seed=1)
    ours = fs.SVC(probability=True, multiclass=multiclass).fit(*train).predict_proba(X)
    theirs = CalibratedClassifierCV(SVC(), ensemble=False).fit(*train).predict_proba(X)
    assert log_loss(y, ours) < 1.05 * log_loss(y, theirs)
    assert ours.max(axis=1).mean() == pytest.approx(np.mean(ours.argmax(axis=1) == y), abs=0.03)


def test_probabilities_need_asking_for_and_survive_classes_of_one_example():
    X, y = blobs(4, classes=4)
    assert not hasattr(fs.SVC().fit(X, y), "predict_proba")
    assert_array_equal(fs.SVC(probability=True).fit(X, y).predict_proba(X).argmax(axis=1), y)


def test_a_second_fit_forgets_the_first():
    X, y = blobs(100, apart=9)
    model = fs.SVC()
    assert model.fit(X, y).score(X, y) == model.fit(X, 1 - y).score(X, 1 - y) == 1


@pytest.mark.parametrize("max_iter", [0, 5])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_stopping_early_is_reported(simd, max_iter, kernel, caplog):
    X, y = blobs(900, classes=3)
    model = fs.SVC(max_iter=max_iter, kernel=kernel).fit(X, y)
    assert model.fit_status_ == 1 and model.n_iter_.tolist() == [max_iter] * 3
    assert "raise max_iter" in caplog.text
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_the_cache_keeps_within_its_size_in_total(n_jobs):
    X, y = blobs(3000, classes=4)
    tracemalloc.start()
    try:
        fs.SVC(multiclass="ovr", cache_size=10, n_jobs=n_jobs).fit(X, y)
        megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
    assert 10 < megabytes < 10 + 5 * n_jobs  # one machine's kernel matrix would take 34


@pytest.mark.parametrize(("classes", "n_jobs"), [(2, 1), (2, 2), (3, 2)])
def test_ctrl_c_stops_every_thread(classes, n_jobs):
    X, y = blobs(100_000, 30, classes, apart=0)
    finished, pressed, began = threading.Event(), [], time.process_time()

    def press():
        while not finished.wait(0.01):
            if time.process_time() > began + 0.5:
                pressed.append(time.process_time())
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return None

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fs.SVC(1000, n_jobs=n_jobs).fit(X, y)
    finally:
        finished.set()
        signal.signal(signal.SIGINT, before)
    assert time.process_time() - pressed[0] < n_jobs  # processor time, so that a busy machine does not matter


def test_progress_is_reported():
    reports = []
    with listening(lambda *report: reports.append(report)):
        fs.SVC(multiclass="ovr", n_jobs=1).fit(*blobs(2000, classes=3))
    assert sorted(set(reports))[-3:] == [("Training the SVM", done, 3) for done in (1, 2, 3)]


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({}, {"y": ["a"] * 4}, "only one class, 'a'"),
        ({}, {"y": [0, 1, 0]}, "each of X's 4 rows"),
        ({}, {"y": [0.5, 1, 0, 1]}, "continuous"),
        ({}, {"y": [None, 1, 0, 1]}, "cannot be sorted"),
        ({}, {"X": [[0], [1], [np.nan], [3]]}, "first in row 2"),
        ({}, {"X": [[0], [1], [1e30], [3]]}, "Scale it"),
        ({}, {"X": np.zeros((2001, 1)), "y": np.arange(2001)}, "2,001 classes"),
        ({}, {"sample_weight": [1, 1, -1, 1]}, "sample_weight"),
        ({"kernel": "poly"}, {}, "kernel is 'poly'. Choose from: 'rbf', 'linear'"),
        ({"C": 0}, {}, "C is 0"),
        ({"gamma": -1}, {}, "gamma is -1"),
        ({"class_weight": {"0": 2}}, {}, r"names \['0'\]"),
        ({"multiclass": "ovr", "decision_function_shape": "ovo"}, {}, "pairwise"),
    ],
)
def test_bad_input_is_named(settings, changes, message):
    with pytest.raises(fs.InputError, match=message):
        fs.SVC(**settings).fit(**{"X": [[0], [1], [2], [3]], "y": [0, 1, 0, 1]} | changes)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_row_that_is_not_finite_is_named_at_prediction(simd, kernel):
    X, y = blobs(100)
    model = fs.SVC(kernel=kernel).fit(X, y)
    for value in (np.nan, np.inf):
        X[70, 3] = value
        with pytest.raises(fs.InputError, match="first in row 70"):
            model.predict(X)
