import pickle

import hmm_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from fastspeech.errors import SequenceTooShortError
from fastspeech.models.graph import Graph, WindowedViterbi, best_endings, forward, forward_backward, viterbi


def chain(n_states, emits=None):
    states = np.arange(n_states)
    start, final = np.where(states == 0, 0, -np.inf), np.where(states == n_states - 1, 0, -np.inf)
    sources, targets = np.r_[states, states[:-1]], np.r_[states, states[1:]]
    return Graph(states if emits is None else emits, sources, targets, np.full(len(sources), np.log(0.5)), start, final)


def random_graph(rng, n_states, shape):
    states = np.arange(n_states)
    if shape == "dense":
        sources, targets = np.indices((n_states, n_states)).reshape(2, -1)
    elif shape == "banded":
        sources = np.tile(states, 3)
        targets = np.minimum(sources + np.repeat([0, 1, 2], n_states), n_states - 1)  # parallel arcs at the end
    else:
        sources, targets = rng.integers(n_states, size=(2, 3 * n_states))

    def some_forbidden(count, share):
        return np.where(rng.random(count) < share, -np.inf, -5 * rng.random(count))

    if shape == "dense" and rng.random() < 0.5:  # some states that only themselves reach
        kept = (targets % 5 > 0) | (sources == targets)
        sources, targets = sources[kept], targets[kept]
    emits = states if rng.random() < 0.5 else rng.integers(max(1, n_states // 2), size=n_states)
    ends = some_forbidden(n_states, 0.6), some_forbidden(n_states, 0.6)
    return Graph(emits, sources, targets, some_forbidden(len(sources), 0.05), *ends)


def follow(rng, n_states, n_columns=40, stay=6):
    """A long chain, scores that fit a known path through it, and that path."""
    graph = chain(n_states, np.arange(n_states) * 7 % n_columns)
    states = np.repeat(np.arange(n_states), rng.integers(1, stay, n_states))
    scores = rng.normal(-12, 1, (len(states), n_columns)).astype(np.float32)
    scores[np.arange(len(states)), graph.emits[states]] = 0
    return graph, scores, states


def test_sums_and_best_path_equal_brute_force(simd):
    graph, scores = chain(3), np.random.default_rng(0).normal(0, 3, (6, 3)).astype(np.float32)
    paths = list(reference.all_paths(graph, scores))
    totals = np.array([path[0] for path in paths])
    found = forward_backward(graph, scores)
    assert found.log_likelihoods[0] == pytest.approx(logsumexp(totals), abs=1e-5)
    shares = np.exp(totals - logsumexp(totals))
    assert_allclose(found.posteriors, np.tensordot(shares, [np.eye(3)[path[1]] for path in paths], 1), atol=1e-5)
    assert_allclose(found.arc_counts, shares @ [np.bincount(path[2], minlength=5) for path in paths], atol=1e-5)
    best, states = viterbi(graph, scores)
    assert best[0] == pytest.approx(totals.max(), abs=1e-5)
    assert_array_equal(states, paths[totals.argmax()][1])


@settings(max_examples=150)
@given(
    st.integers(0, 2**32),
    st.integers(1, 70),
    st.sampled_from(["dense", "banded", "scattered"]),
    st.lists(st.integers(0, 80), min_size=1, max_size=3),
    st.sampled_from([1, 300]),
    st.sampled_from([np.float32, np.float64]),
)
def test_any_graph_matches_the_reference(simd, seed, n_states, shape, lengths, spread, dtype):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, n_states, shape)
    scores = rng.normal(-20, spread, (sum(lengths), 2 * n_states + 2)).astype(np.float32).astype(dtype)[:, ::2]
    found, (best, path) = forward_backward(graph, scores, lengths), viterbi(graph, scores, lengths)
    endings = best_endings(graph, scores, lengths)
    assert_array_equal(forward(graph, scores, lengths), found.log_likelihoods)
    close = {"atol": 1e-4 * spread, "rtol": 1e-6}
    arc_counts, start_counts = np.zeros(len(graph.sources)), np.zeros(n_states)
    for index, rows in enumerate(np.split(np.arange(len(scores)), np.cumsum(lengths)[:-1])):
        if not len(rows):
            assert best[index] == found.log_likelihoods[index] == -np.inf
            continue
        total, posteriors, arcs, starts = reference.forward_backward(graph, scores[rows])
        arc_counts, start_counts = arc_counts + arcs, start_counts + starts
        assert_allclose(found.log_likelihoods[index], total, **close)
        assert_allclose(found.posteriors[rows], posteriors, atol=2e-4)
        assert_allclose(endings[index], reference.best_endings(graph, scores[rows]), **close)
        assert best[index] == endings[index].max()
        if total == -np.inf:
            assert (path[rows] == -1).all()
        else:
            assert_allclose(reference.path_score(graph, scores[rows], path[rows]), best[index], **close)
    assert_allclose(found.arc_counts, arc_counts, atol=1e-3)
    assert_allclose(found.start_counts, start_counts, atol=1e-3)


def test_long_and_badly_matched_sequences_score_finitely(simd):
    scores = np.zeros((200_000, 3), np.float32)
    scores[:, 1:] = -1e6  # the path must pass through both, however unlikely they are
    found = forward_backward(chain(3), scores)
    assert found.log_likelihoods[0] == pytest.approx(-2e6 + (len(scores) - 1) * np.log(0.5), rel=1e-6)
    assert_allclose(found.posteriors.sum(axis=1), 1, atol=1e-5)
    assert_array_equal(found.posteriors[-3:].argmax(axis=1), [0, 1, 2])


@pytest.mark.parametrize("beam", [40, 5000])  # the wide one outgrows the first workspace
def test_a_beam_finds_what_the_exact_search_finds(simd, beam):
    graph, scores, states = follow(np.random.default_rng(1), 2000)
    assert_array_equal(viterbi(graph, scores, beam=beam)[1], states)
    exact, pruned = forward_backward(graph, scores), forward_backward(graph, scores, beam=beam)
    assert_allclose(pruned.log_likelihoods, exact.log_likelihoods, rtol=1e-6)
    assert_allclose(pruned.posteriors, exact.posteriors, atol=1e-5)


def test_a_beam_still_reaches_the_end_when_the_scores_pull_back(simd):
    scores = np.zeros((150, 100), np.float32)
    scores[:, 1:] = -50
    assert viterbi(chain(100), scores, beam=5)[1][-1] == 99


@pytest.mark.parametrize("chunk", [1, 37, 10_000])
def test_windows_join_into_the_whole_path(simd, chunk):
    graph, scores, states = follow(np.random.default_rng(2), 400)
    decoder = WindowedViterbi(graph, lag=20, beam=60)
    pieces = [decoder.push(scores[at : at + chunk]) for at in range(0, len(scores), chunk)]
    assert decoder.n_waiting < decoder.window
    assert_array_equal(np.concatenate([*pieces, decoder.finish()]), states)


def test_windows_keep_the_end_in_reach_if_they_know_the_length():
    scores = np.zeros((150, 100), np.float32)
    scores[:, 1:] = -50
    decoder = WindowedViterbi(chain(100), lag=4, n_frames=150)
    assert_array_equal(np.r_[decoder.push(scores), decoder.finish()], viterbi(chain(100), scores)[1])
    blind = WindowedViterbi(chain(100), lag=4)
    blind.push(scores)
    with pytest.raises(SequenceTooShortError):
        blind.finish()


def test_graphs_know_their_shortest_path_and_pickle():
    assert pickle.loads(pickle.dumps(chain(40))).shortest_path == 40
    assert Graph([0, 0], [0], [0], [0], [0, -np.inf], [-np.inf, 0]).shortest_path == -1


def test_bad_graphs_and_shapes_never_reach_the_kernel():
    with pytest.raises(ValueError, match="leaves the graph"):
        Graph([0], [0], [1], [0], [0], [0])
    with pytest.raises(ValueError, match="NaN"):
        Graph([0], [0], [0], [np.nan], [0], [0])
    with pytest.raises(ValueError, match="reads 3 columns"):
        viterbi(chain(3), np.zeros((5, 2)))
    with pytest.raises(ValueError, match="add up"):
        viterbi(chain(3), np.zeros((5, 3)), [7, -2])
