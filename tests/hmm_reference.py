"""Plain NumPy forms of the graph searches."""

import itertools

import numpy as np
from scipy.special import logsumexp


def all_paths(graph, scores):
    """Every path, as (score, states, arcs). For tiny graphs."""
    for arcs in itertools.product(range(len(graph.sources)), repeat=len(scores) - 1):
        arcs = list(arcs)
        if np.array_equal(graph.targets[arcs[:-1]], graph.sources[arcs[1:]]):
            states = [graph.sources[arcs[0]], *graph.targets[arcs]]
            emitted = scores[np.arange(len(scores)), graph.emits[states]].sum(dtype=float)
            moved = graph.log_weights[arcs].sum(dtype=float)
            yield graph.start[states[0]] + moved + emitted + graph.final[states[-1]], states, arcs


def _sweep(first, emitted, sources, targets, weights, combine):
    rows = [first.astype(float) + emitted[0]]
    for frame in emitted[1:]:
        row = np.full(len(first), -np.inf)
        combine.at(row, targets, rows[-1][sources] + weights)
        rows.append(row + frame)
    return np.array(rows)


def best_endings(graph, scores):
    emitted = scores[:, graph.emits].astype(float)
    return _sweep(graph.start, emitted, graph.sources, graph.targets, graph.log_weights, np.maximum)[-1] + graph.final


def path_score(graph, scores, states):
    weights = np.full((len(graph.emits),) * 2, -np.inf)
    np.maximum.at(weights, (graph.sources, graph.targets), graph.log_weights)
    emitted = scores[np.arange(len(scores)), graph.emits[states]].sum(dtype=float)
    return graph.start[states[0]] + weights[states[:-1], states[1:]].sum() + emitted + graph.final[states[-1]]


def forward_backward(graph, scores):
    """The log-likelihood, posteriors by column, arc counts and start counts."""
    emitted = scores[:, graph.emits].astype(float)
    alpha = _sweep(graph.start, emitted, graph.sources, graph.targets, graph.log_weights, np.logaddexp)
    beta = _sweep(graph.final, emitted[::-1], graph.targets, graph.sources, graph.log_weights, np.logaddexp)[::-1]
    total = logsumexp(alpha[-1] + graph.final)
    if total == -np.inf:
        return total, np.zeros(scores.shape), np.zeros(len(graph.sources)), np.zeros(len(graph.emits))
    states = np.exp(alpha + beta - emitted - total)
    arcs = np.exp(alpha[:-1, graph.sources] + graph.log_weights + beta[1:, graph.targets] - total).sum(axis=0)
    return total, states @ np.eye(scores.shape[1])[graph.emits], arcs, states[0]
