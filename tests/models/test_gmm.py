import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastspeech as fs

KINDS = ["diag", "full", "tied", "spherical"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def blobs(n_rows=3000, n_dims=7, n_blobs=4, apart=1.5):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_blobs, size=n_rows)
    noise = rng.normal(size=(n_rows, n_dims)) @ (np.eye(n_dims) + rng.normal(0, 0.2, (n_dims, n_dims)))
    return rng.normal(0, apart, (n_blobs, n_dims))[labels] + noise, labels


def same_start(kind, X, count=4):
    unit = np.eye(X.shape[1])
    precisions = {
        "full": [unit] * count,
        "tied": unit,
        "diag": np.ones((count, len(unit))),
        "spherical": np.ones(count),
    }
    return {
        "n_components": count, "covariance_type": kind, "max_iter": 15, "tol": 0, "means_init": X[:count],
        "weights_init": np.full(count, 1 / count), "precisions_init": np.array(precisions[kind]),
    }  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_matches_scikit_learn_from_the_same_start(simd, kind):
    X, _ = blobs()
    ours, theirs = (make(**same_start(kind, X)).fit(X) for make in (fs.GaussianMixture, mixture.GaussianMixture))
    assert ours.n_iter_ == theirs.n_iter_ == 15
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=1e-4, err_msg=name)
    for name in ("score", "score_samples", "bic", "aic", "predict_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-4, atol=1e-4, err_msg=name)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_variances_survive_a_large_offset(simd, kind, dtype):
    X = (blobs()[0] + 10_000).astype(dtype)
    exact = mixture.GaussianMixture(**same_start(kind, X.astype(float))).fit(X.astype(float))
    assert_allclose(fs.GaussianMixture(**same_start(kind, X)).fit(X).covariances_, exact.covariances_, atol=2e-4)


@pytest.mark.parametrize("start", ["kmeans", "k-means++"])
def test_its_own_start_finds_separate_clusters(simd, start):
    X, labels = blobs(n_blobs=12, apart=12)
    model = fs.GaussianMixture(12, init_params=start)
    assert adjusted_rand_score(labels, model.fit_predict(X)) > 0.99
    assert model.converged_


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_threads_never_change_the_result(kind):
    X, _ = blobs(40_000)
    one, three = (fs.GaussianMixture(16, covariance_type=kind, max_iter=3, n_jobs=jobs).fit(X) for jobs in (1, 3))
    assert_array_equal(one.covariances_, three.covariances_)
    assert one.score(X) == three.score(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("flaw", ["constant", "collinear", "two points", "huge", "tiny"])
def test_degenerate_data_gives_a_finite_model(kind, flaw):
    X, _ = blobs(200, 3)
    X = {
        "constant": X * 0 + 5,
        "collinear": 1000 * X[:, [0, 0, 0]] * [1, 2, 3.3],
        "two points": 100 * X[np.arange(200) % 2],
        "huge": X * 1e12,
        "tiny": X * 1e-25,
    }[flaw]
    model = fs.GaussianMixture(5, covariance_type=kind).fit(X)
    assert np.isfinite(model.score(X))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_samples_follow_the_model(kind):
    model = fs.GaussianMixture(2, covariance_type=kind).fit(blobs(n_dims=3)[0])
    rows, components = model.sample(100_000)
    assert_allclose(np.bincount(components) / len(rows), model.weights_, atol=0.01)
    assert_allclose(rows[components == 1].mean(axis=0), model.means_[1], atol=0.05)
    spread = np.cov(rows[components == 1].T)
    assert_allclose(spread if kind == "full" else spread.diagonal(), model.covariances_[1], atol=0.1)


def test_a_warm_start_goes_on_and_edits_take_effect():
    X, _ = blobs()
    stepped = fs.GaussianMixture(4, max_iter=2, tol=0, warm_start=True).fit(X).fit(X)
    assert_allclose(stepped.means_, fs.GaussianMixture(4, max_iter=4, tol=0).fit(X).means_)
    before = stepped.score(X)
    stepped.means_ += 5
    assert stepped.score(X + 5) == pytest.approx(before, abs=1e-5)


def test_bad_input_is_named():
    X, _ = blobs(9000)
    with pytest.raises(fs.InputError, match="too few"):
        fs.GaussianMixture(5).fit(X[:3])
    with pytest.raises(fs.InputError, match="means_init has shape"):
        fs.GaussianMixture(2, means_init=X[:3]).fit(X)
    with pytest.raises(TypeError, match="verbose"):
        fs.GaussianMixture(verbose=1)
    for row in (0, 8123):
        X[row, 2] = np.nan
        with pytest.raises(fs.InputError, match=f"row {row}"):
            fs.GaussianMixture(2).fit(X)
        X[row, 2] = 0


@pytest.mark.filterwarnings("ignore:Estimator GaussianMixture does not inherit")
def test_passes_scikit_learns_estimator_checks():
    results = check_estimator(fs.GaussianMixture(), on_fail=None, on_skip=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


def test_grid_search_finds_the_number_of_clusters():
    pipeline = make_pipeline(StandardScaler(), fs.GaussianMixture())
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 4, 30]}).fit(blobs(600, apart=6)[0])
    assert search.best_params_ == {"gaussianmixture__n_components": 4}
