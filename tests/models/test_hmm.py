import itertools
import tracemalloc

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

import fastspeech as fs

LEARNED = ("startprob_", "transmat_", "weights_", "means_", "covars_")


def sequences(count=30, n_dims=5):
    rng = np.random.default_rng(0)
    levels = rng.normal(0, 1.5, (4, 2, n_dims))
    states = [np.repeat(np.arange(4), rng.integers(3, 12, 4)) for _ in range(count)]
    flat = np.concatenate(states)
    X = levels[flat, rng.integers(2, size=len(flat))] + rng.normal(size=(len(flat), n_dims))
    return X, [len(path) for path in states], flat


def copy_learned(source, target):
    for name in LEARNED:
        setattr(target, name, getattr(source, name).copy())
    return target


@pytest.mark.parametrize(("topology", "kind"), [("ergodic", "diag"), ("left-right", "diag"), ("ergodic", "full")])
def test_matches_hmmlearn_from_the_same_start(simd, topology, kind):
    X, lengths, _ = sequences(10)
    start = fs.GMMHMM(4, 2, n_iter=0, topology=topology, covariance_type=kind).fit(X, lengths)
    same = {"n_iter": 4, "tol": 0, "init_params": "", "covariance_type": kind}
    ours = copy_learned(start, fs.GMMHMM(4, 2, topology=topology, end="any", **same)).fit(X, lengths)
    theirs = copy_learned(start, hmm.GMMHMM(4, 2, **same)).fit(X, lengths)
    for name in LEARNED:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=1e-4, err_msg=name)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-6)
    assert ours.score(X, lengths) == pytest.approx(theirs.score(X, lengths), rel=1e-6)
    assert_allclose(ours.predict_proba(X, lengths), theirs.predict_proba(X, lengths), atol=1e-4)
    for algorithm in ("viterbi", "map"):
        (score, states), (their_score, their_states) = (m.decode(X, lengths, algorithm) for m in (ours, theirs))
        assert score == pytest.approx(their_score, rel=1e-6)
        assert_array_equal(states, their_states)


def test_one_gaussian_matches_hmmlearns_gaussian_hmm(simd):
    X, lengths, _ = sequences()
    start, same = fs.GMMHMM(4, n_iter=0).fit(X, lengths), {"n_iter": 4, "tol": 0, "init_params": ""}
    ours, theirs = fs.GMMHMM(4, **same), hmm.GaussianHMM(4, covars_prior=0, **same)
    for model in (ours, theirs):
        model.startprob_, model.transmat_ = start.startprob_, start.transmat_
        model.means_, model.covars_ = start.means_[:, 0], start.covars_[:, 0]
    assert ours.score(X, lengths) == pytest.approx(theirs.score(X, lengths), rel=1e-6)
    assert ours.sample(3)[0].shape == (3, 5)
    ours.fit(X, lengths), theirs.fit(X, lengths)
    assert ours.bic(X, lengths) == pytest.approx(theirs.bic(X, lengths), rel=1e-5)
    assert ours.aic(X, lengths) == pytest.approx(theirs.aic(X, lengths), rel=1e-5)
    assert_allclose(ours.transmat_, theirs.transmat_, atol=1e-4)
    assert_allclose(ours.covars_[:, 0], theirs.covars_.diagonal(axis1=1, axis2=2), rtol=1e-4)


@pytest.mark.parametrize("end", ["last", "any"])
def test_scores_equal_the_sum_over_paths(simd, end):
    X, lengths, _ = sequences()
    model, frames = fs.GMMHMM(3, 2, topology="left-right", end=end).fit(X, lengths), X[:6]
    densities = norm.logpdf(frames[:, None, None], model.means_, np.sqrt(model.covars_)).sum(axis=-1)
    emitted = logsumexp(densities, b=model.weights_, axis=-1)
    paths = np.array([path for path in itertools.product(range(3), repeat=6) if end == "any" or path[-1] == 2])
    with np.errstate(divide="ignore"):
        moved = np.log(model.startprob_[paths[:, 0]] * model.transmat_[paths[:, :-1], paths[:, 1:]].prod(axis=1))
    totals = moved + emitted[np.arange(6), paths].sum(axis=1)
    assert model.score(frames) == pytest.approx(logsumexp(totals), rel=1e-6)
    assert model.decode(frames)[0] == pytest.approx(totals.max(), rel=1e-6)
    assert_array_equal(model.predict(frames), paths[totals.argmax()])


def test_a_flat_start_finds_the_states_and_never_loses_likelihood():
    X, lengths, states = sequences()
    model = fs.GMMHMM(4, 2, topology="left-right", n_iter=100).fit(X, lengths)
    assert (model.predict(X, lengths) == states).mean() > 0.95
    assert np.diff(model.history_).min() > -1e-6 * abs(model.history_[-1])
    assert model.converged_ and model.n_iter_ < 100
    cut_short = fs.GMMHMM(4, 2, topology="left-right", n_iter=2).fit(X, lengths)
    assert not cut_short.converged_
    assert fs.GMMHMM(4, n_iter=60, tol=0).fit(X, lengths).n_iter_ == 60


def test_splitting_then_training_fits_better():
    X, lengths, _ = sequences()
    model = fs.GMMHMM(4, topology="left-right", n_iter=20).fit(X, lengths)
    single = model.score(X, lengths)
    assert model.split(2).fit(X, lengths).score(X, lengths) > single + 100
    assert model.means_.shape == (4, 2, 5)


def test_a_mask_is_kept_and_its_skips_admit_short_sequences():
    X, lengths, _ = sequences()
    mask = np.triu(np.ones((5, 5))) - np.triu(np.ones((5, 5)), 3)
    model = fs.GMMHMM(5, topology=mask).fit(X, lengths)
    assert_array_equal(model.transmat_ > 0, mask)
    assert list(model.predict(X[:3])) == [0, 2, 4]
    with pytest.raises(fs.SequenceTooShortError, match="Sequence 1 has 2 frames"):
        model.score(X[:12], [10, 2])


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize("flaw", ["constant", "half silent", "one short example"])
def test_poor_data_gives_a_valid_model_above_the_floor(topology, kind, flaw):
    X, _, _ = sequences(4)
    X = {"constant": X * 0, "half silent": np.vstack([X, X * 0]), "one short example": X[:6]}[flaw]
    for n_iter in (0, 1, 5):
        model = fs.GMMHMM(6, 3, 0.01, topology=topology, covariance_type=kind, n_iter=n_iter).fit(X)
        assert (np.linalg.eigvalsh(model.covars_) if kind == "full" else model.covars_).min() >= 0.01 - 1e-12
        assert_allclose(model.transmat_.sum(axis=1), 1)
        assert np.isfinite(model.score(np.tile(X + 1000, (20, 1))))


def test_threads_never_change_the_result():
    X, lengths, _ = sequences(1500)
    for cuts in (lengths, None):
        one, three = (fs.GMMHMM(4, 2, n_iter=2, n_jobs=jobs).fit(X, cuts) for jobs in (1, 3))
        assert one.history_ == three.history_
        assert_array_equal(one.covars_, three.covars_)


def test_working_memory_does_not_follow_the_corpus():
    X, lengths, _ = sequences(1000)
    model = fs.GMMHMM(40, n_iter=0, n_jobs=1).fit(X, lengths).set_params(n_iter=1, init_params="")
    peaks = []
    for copies in (2, 8):
        frames = np.tile(X, (copies, 1))
        tracemalloc.start()
        model.fit(frames, lengths * copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_samples_follow_the_model():
    model = fs.GMMHMM(3, 2).fit(*sequences()[:2])
    model.transmat_ = [[0.8, 0.2, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]]
    frames, states = model.sample(40_000)
    moves = np.bincount(3 * states[:-1] + states[1:], minlength=9).reshape(3, 3)
    assert_allclose(moves / moves.sum(axis=1, keepdims=True), model.transmat_, atol=0.02)
    assert_allclose(frames[states == 1].mean(axis=0), model.weights_[1] @ model.means_[1], atol=0.1)


def test_bad_input_is_named_and_leaves_the_model_as_it_was():
    X, lengths, _ = sequences(400)
    with pytest.raises(fs.NotFittedError):
        fs.GMMHMM(3).score(X)
    model = fs.GMMHMM(3, n_iter=1).fit(X, lengths)
    before, broken = model.score(X, lengths), X.copy()
    broken[9000, 1] = np.nan
    for call, cause in [
        (lambda: model.fit(X, [5, 5]), "add up to 10"),
        (lambda: model.fit(X, [0, len(X)]), "at least one"),
        (lambda: model.fit(broken, lengths), "row 9000"),
        (lambda: model.score(broken, lengths), "row 9000"),
        (lambda: model.score(X[:, :2]), "2 features"),
        (lambda: fs.GMMHMM(3, topology="bakis").fit(X), "left-right"),
        (lambda: fs.GMMHMM(2, topology=np.eye(2)).fit(X), "No path"),
    ]:
        with pytest.raises(fs.InputError, match=cause):
            call()
    assert model.score(X, lengths) == before
    model.transmat_[1] = 0
    with pytest.raises(fs.InputError, match="transmat_"):
        model.score(X)


@pytest.mark.parametrize("setting", [{"n_components": 10**6}, {"n_mix": 10**6}, {"n_jobs": 0}, {"random_state": -1}])
def test_impossible_settings_are_named_at_once(setting):
    with pytest.raises(fs.InputError, match=next(iter(setting))):
        fs.GMMHMM(**setting).fit(np.eye(3))


def test_a_list_of_sequences_is_told_the_cure():
    with pytest.raises(fs.InputError, match="vstack"):
        fs.GMMHMM().fit([np.ones((4, 2)), np.ones((5, 2))])
