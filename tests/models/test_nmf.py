"""NMF against plain NumPy and scikit-learn, and on awkward input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastspeech as fs

pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations", "ignore:The multiplicative update")

KL = {"beta_loss": "kullback-leibler", "solver": "mu"}
SOLVERS = {"divergence": KL, "euclidean": {"solver": "mu"}, "descent": {"solver": "cd"}}
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def problem(rows, bands, rank, seed=0):
    """Data that is nearly of this rank, and a start."""
    generator = np.random.default_rng(seed)
    X = generator.gamma(0.7, size=(rows, rank)) @ generator.gamma(0.7, size=(rank, bands))
    return X + generator.random(X.shape), 0.1 + generator.random((rows, rank)), 0.1 + generator.random((rank, bands))


def theirs(rank, **settings):
    return pytest.importorskip("sklearn.decomposition").NMF(rank, **settings)


def improved(X, W, H, solver):
    if solver == "divergence":
        return W * (X / (W @ H) @ H.T) / H.sum(axis=1)
    if solver == "euclidean":
        return W * (X @ H.T) / (W @ H @ H.T)
    W, gram, projected = W.copy(), H @ H.T, X @ H.T
    for k in np.flatnonzero(gram.diagonal()):
        W[:, k] = np.maximum(0, W[:, k] + (projected[:, k] - W @ gram[k]) / gram[k, k])
    return W


def loss_of(X, model, solver):
    return (X * np.log(X / model) - X + model).sum() if solver == "divergence" else ((X - model) ** 2).sum() / 2


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


def laid_out(values, dtype, order):
    values = values.astype(dtype)
    if order == "strided":
        return np.repeat(values[::-1], 2, axis=1)[::-1, ::2]
    return np.asarray(values, order=order)


LAYOUTS = st.tuples(st.sampled_from("fd"), st.sampled_from(["C", "F", "strided"]))


def check_against_the_reference(X, W, H, solver, layout):
    model = fs.NMF(len(H), init="custom", max_iter=2, tol=0, **SOLVERS[solver])
    found = model.fit_transform(laid_out(X, *layout), W=laid_out(W, *layout), H=laid_out(H, *layout))
    losses = [loss_of(X, W @ H, solver)]
    for _ in range(2):
        W = improved(X, W, H, solver)
        H = improved(X.T, H.T, W.T, solver).T
    assert found.dtype == model.components_.dtype == layout[0]
    assert_close(found @ model.components_, W @ H, 1e-3 if solver == "descent" else 2e-5)
    losses.append(loss_of(X, W @ H, solver))
    np.testing.assert_allclose(model.loss_history_, losses, rtol=1e-3, atol=1e-6 * X.sum())

    H, W = model.components_.astype(float), np.full(W.shape, float(solver != "descent"))
    for _ in range(2):
        W = improved(X, W, H, solver)
    assert_close(model.transform(laid_out(X, *layout)) @ H, W @ H, 1e-4)


@each_solver
@given(st.integers(1, 1300), st.integers(1, 70), st.integers(1, 36), LAYOUTS)
def test_updates_match_the_reference(simd, solver, rows, bands, rank, layout):
    check_against_the_reference(*problem(rows, bands, rank), solver, layout)


@each_solver
@pytest.mark.parametrize("shape", [(1100, 257, 40), (600, 1025, 3), (300, 513, 128), (530, 140, 75), (9000, 20, 10)])
def test_large_shapes_match_the_reference(simd, solver, shape):
    check_against_the_reference(*problem(*shape), solver, ("f", "C"))


@each_solver
def test_matches_scikit_learn_from_the_same_start(simd, solver):
    X, W, H = problem(700, 20, 6)
    settings = {"init": "custom", "max_iter": 200, "tol": 0, **SOLVERS[solver]}
    ours, peer = fs.NMF(6, **settings), theirs(6, **settings)
    assert_close(ours.fit_transform(X, W=W, H=H), peer.fit_transform(X, W=W.copy(), H=H.copy()), 1e-3)
    assert_close(ours.components_, peer.components_, 1e-3)
    assert_close(ours.transform(X), peer.transform(X), 1e-3)
    assert ours.reconstruction_err_ == pytest.approx(peer.reconstruction_err_, rel=1e-4)
    assert ours.n_iter_ == peer.n_iter_ == 200 and len(ours.loss_history_) == 21
    assert (np.diff(ours.loss_history_) < 1e-5 * ours.loss_history_[-1]).all()


@pytest.mark.parametrize("init", ["nndsvd", "nndsvda"])
@pytest.mark.parametrize("bands", [12, 200])
def test_starts_as_scikit_learn_does(simd, init, bands):
    X, settings = problem(900, bands, 4)[0], {"init": init, "solver": "mu", "max_iter": 1, "tol": 0}
    assert_close(fs.NMF(4, **settings).fit(X).components_, theirs(4, **settings).fit(X).components_, 1e-3)


@each_solver
@pytest.mark.parametrize("init", [None, "random", "nndsvdar"])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_the_default_tolerance_fits_as_well_as_scikit_learn(solver, init, scale):
    X, settings = scale * problem(500, 30, 5)[0], {"init": init, "random_state": 0, **SOLVERS[solver]}
    ours, peer = fs.NMF(5, **settings), theirs(5, **settings).fit(X)
    assert ours.fit(X).reconstruction_err_ < 1.1 * peer.reconstruction_err_


@each_solver
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_a_row_does_not_depend_on_its_batch(simd, solver, tol):
    X = problem(100, 20, 5)[0] * np.logspace(-3, 3, 100)[:, None]
    model = fs.NMF(5, tol=tol, max_iter=50, **SOLVERS[solver])
    together = model.fit_transform(X)
    assert np.array_equal(together, model.fit(X).transform(X))
    assert np.array_equal(together[::-1], model.transform(X[::-1]))
    assert np.array_equal(together, np.vstack([model.transform(row[None]) for row in X]))


@each_solver
def test_threads_change_nothing(solver):
    X = problem(40000, 40, 12)[0]
    one, three = (fs.NMF(12, max_iter=12, n_jobs=threads, **SOLVERS[solver]) for threads in (1, 3))
    assert np.array_equal(one.fit_transform(X), three.fit_transform(X))
    assert np.array_equal(one.components_, three.components_)
    assert np.array_equal(one.loss_history_, three.loss_history_)


@each_solver
def test_zeros_give_finite_factors_and_nothing_subnormal(simd, solver):
    X = problem(200, 20, 5)[0].astype(np.float32)
    X[::3], X[:, 4], X[X < 2] = 0, 0, 0
    for data in (X, np.zeros_like(X)):
        model = fs.NMF(5, max_iter=1000, tol=0, **SOLVERS[solver])
        W = model.fit_transform(data)
        assert not W[::3].any() and np.isfinite(model.loss_history_).all()
        for factor in (W, model.components_):
            assert np.isfinite(factor).all() and (factor[factor != 0] >= np.finfo(np.float32).tiny).all()
    assert np.float32(1e-38) / 10 > 0, "the thread's own mode is back"


@each_solver
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_units_do_not_matter(solver, scale):
    X, model = problem(200, 20, 3)[0], fs.NMF(3, init="random", **SOLVERS[solver])
    plain = model.inverse_transform(model.fit_transform(X))
    assert_close(model.inverse_transform(model.fit_transform(X * scale)) / scale, plain, 1e-3)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN.*row 7"), (np.inf, "inf"), (-1, "Neg"), (1e300, "large")])
def test_bad_values_are_named_and_the_model_is_kept(simd, value, cause):
    X = problem(50, 6, 2)[0]
    model = fs.NMF(2).fit(X)
    before, X[7, 3] = model.components_.copy(), value
    for call in (model.fit, model.transform):
        with pytest.raises(fs.InputError, match=cause):
            call(X)
    assert np.array_equal(model.components_, before)


def test_bad_settings_are_named():
    X, W, H = problem(50, 6, 2)
    cases = [
        ({"beta_loss": "itakura-saito"}, {}, "itakura-saito"),
        ({"beta_loss": 1, "solver": "cd"}, {}, "solver='mu'"),
        ({"init": "custom"}, {"W": W}, "both W and H"),
        ({"init": "custom"}, {"W": W[1:], "H": H}, "W has shape"),
        ({"init": "nndsvd", "n_components": 7}, {}, "fewer components"),
        ({"n_components": 10**6}, {}, "4,096"),
    ]
    for settings, start, cause in cases:
        with pytest.raises(fs.InputError, match=cause):
            fs.NMF(**settings).fit(X, **start)


def test_parameters_that_we_lack_are_refused_by_name():
    lacking = theirs(2).get_params().keys() - fs.NMF().get_params().keys()
    assert lacking == {"alpha_W", "alpha_H", "l1_ratio", "shuffle", "verbose"}
    for name in lacking:
        with pytest.raises(TypeError, match=name):
            fs.NMF(**{name: 1})
        with pytest.raises(fs.InputError, match=name):
            fs.NMF().set_params(**{name: 1})


@pytest.mark.filterwarnings("ignore")
@each_solver
def test_scikit_learns_estimator_checks(solver):
    pytest.importorskip("sklearn.utils.estimator_checks").check_estimator(fs.NMF(**SOLVERS[solver]))


def test_in_a_grid_search_with_groups():
    selection, pipeline = pytest.importorskip("sklearn.model_selection"), pytest.importorskip("sklearn.pipeline")
    X, classes = problem(120, 8, 3)[0], np.arange(120) % 2
    X[classes == 1, 0] += 20
    steps = pipeline.make_pipeline(fs.NMF(), fs.SVC())
    search = selection.GridSearchCV(steps, {"nmf__n_components": [1, 3]}, cv=selection.GroupKFold(3))
    assert search.fit(X, classes, groups=np.arange(120) // 20).best_score_ > 0.9
