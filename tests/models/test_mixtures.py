import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from fastspeech._native.gaussian import whiten
from fastspeech.errors import InputError
from fastspeech.models.mixtures import DiagonalMixtures, FullMixtures


def random_bank(rng, sizes, n_dims, full=False):
    count = sum(sizes)
    weights = np.concatenate([rng.dirichlet(np.ones(size)) for size in sizes])
    means = rng.normal(3, 0.5, (count, n_dims))
    if not full:
        return DiagonalMixtures(weights, means, rng.uniform(0.5, 2, (count, n_dims)), sizes)
    roots = rng.normal(0, n_dims**-0.5, (count, n_dims, n_dims))
    return FullMixtures(weights, means, roots @ roots.transpose(0, 2, 1) + np.eye(n_dims), sizes)


def component_scores(bank, X):
    covariances = bank.variances if bank.variances.ndim == 3 else np.array([np.diag(row) for row in bank.variances])
    deviations = X[:, None] - bank.means
    distances = np.einsum("nki,kij,nkj->nk", deviations, np.linalg.inv(covariances), deviations, optimize=True)
    return np.log(bank.weights) - (distances + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2


@settings(max_examples=80)
@given(
    st.integers(0, 2**32),
    st.lists(st.integers(1, 6), min_size=1, max_size=9),
    st.integers(1, 70),
    st.integers(1, 200),
    st.booleans(),
    st.sampled_from([np.float32, np.float64, np.int16]),
    st.sampled_from([1, 2, -1]),
    st.sampled_from(["all", "posteriors", "assignments"]),
)
def test_scores_and_statistics_match_numpy(simd, seed, sizes, n_dims, n_frames, full, dtype, step, belonging):
    rng = np.random.default_rng(seed)
    bank = random_bank(rng, sizes, n_dims, full)
    X = rng.normal(3, 1.2, (n_frames, n_dims * abs(step))).astype(dtype)[:, ::step]
    groups = np.split(component_scores(bank, X), np.cumsum(sizes)[:-1], axis=1)
    scores = np.column_stack([logsumexp(group, axis=1) for group in groups])
    assert_allclose(bank.score(X), scores, rtol=2e-6, atol=1e-5)
    within = np.exp(np.hstack(groups) - np.repeat(scores, sizes, axis=1))
    assert_allclose(bank.component_posteriors(X), within[:, : sizes[0]], atol=1e-4)
    assert_allclose(within[np.arange(n_frames), bank.best_components(X)], within[:, : sizes[0]].max(axis=1), atol=1e-4)

    membership, weights = None, np.ones(scores.shape)
    if belonging == "posteriors":
        membership = weights = rng.random(scores.shape) * (rng.random(scores.shape) < 0.3)
    elif belonging == "assignments":
        membership = rng.integers(-1, len(sizes), n_frames)
        weights = membership[:, None] == np.arange(len(sizes))
    stats, shares, deviations = (
        bank.accumulate(X, membership),
        within * np.repeat(weights, sizes, 1),
        X[:, None] - bank.means,
    )
    close = {"rtol": 1e-4, "atol": 2e-3}
    assert_allclose(stats.counts, shares.sum(axis=0), **close)
    assert_allclose(stats.first, np.einsum("nk,nki->ki", shares, deviations), **close)
    if full:
        second = np.einsum("nk,nki,nkj->kij", shares, deviations, deviations, optimize=True)
        assert_allclose(np.triu(stats.second), np.triu(second), **close)
    else:
        assert_allclose(stats.second, np.einsum("nk,nki->ki", shares, deviations**2), **close)
    assert stats.log_likelihood == pytest.approx(scores.sum() if membership is None else 0, rel=1e-6)


@pytest.mark.parametrize("full", [False, True])
def test_a_frame_scores_the_same_alone_and_in_any_batch(simd, full):
    rng = np.random.default_rng(0)
    bank, X = random_bank(rng, [3, 1, 2, 2, 4], 13, full), rng.normal(3, 1, (150, 13)).astype(np.float32)
    assert_array_equal(np.vstack([bank.score(X[row : row + 1]) for row in range(len(X))]), bank.score(X))


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "row 70"), (np.inf, "row 70"), (1e300, "too large")])
def test_values_that_cannot_be_scored_are_named(simd, value, cause):
    bank, X = random_bank(np.random.default_rng(0), [2], 5), np.zeros((100, 5))
    X[70, 4] = value
    for method in (bank.score, bank.accumulate, bank.best_components):
        with pytest.raises(InputError, match=cause):
            method(X)


def test_an_unseen_pdf_stays_as_it_was_and_floors_hold():
    bank = random_bank(np.random.default_rng(0), [1, 2], 4)
    updated = bank.updated(bank.accumulate(np.ones((10, 4)), np.zeros(10, int)), floor=0.01)
    assert_allclose(updated.means, [np.ones(4), *bank.means[1:]], atol=1e-6)
    assert_allclose(updated.variances, [np.full(4, 0.01), *bank.variances[1:]])
    assert_allclose(updated.weights, bank.weights)


def test_splitting_keeps_each_pdfs_weight_and_mean():
    bank = random_bank(np.random.default_rng(0), [1, 2, 3], 4)
    grown = bank.split([8, 3, 2])
    assert list(grown.sizes) == [8, 3, 3]
    assert len(np.unique(grown.means, axis=0)) == 14
    assert_allclose(grown.per_pdf(grown.weights), 1)
    assert_allclose(
        grown.per_pdf(grown.weights[:, None] * grown.means), bank.per_pdf(bank.weights[:, None] * bank.means)
    )


def test_selected_and_joined_banks_score_as_their_parts():
    rng = np.random.default_rng(0)
    bank, X = random_bank(rng, [1, 2, 3], 4), rng.normal(3, 1, (9, 4))
    joined = DiagonalMixtures.join([bank.select([2, 0]), bank.select([1])])
    assert_allclose(joined.score(X), bank.score(X)[:, [2, 0, 1]], rtol=1e-5)


@given(st.integers(1, 70), st.integers(0, 4))
def test_whiteners_match_numpy_and_singular_covariances_are_listed(simd, n_dims, count):
    roots = np.random.default_rng(n_dims).normal(size=(count + 1, n_dims, n_dims + 3))
    covariances = roots @ roots.transpose(0, 2, 1)
    covariances[-1, -1, -1] = np.nan if count % 2 else 0
    whiteners, singular = whiten(covariances)
    assert singular == [count]
    expected = np.linalg.inv(np.linalg.cholesky(covariances[:-1])).transpose(0, 2, 1)
    np.testing.assert_allclose(whiteners[:-1], expected, atol=1e-10)
