"""The graphs of word models. Each word is a left-to-right chain of pdfs; the pdf after the last word's is silence."""

import numpy as np

from fastspeech.models.graph import Graph
from fastspeech.tasks.words.spectra import Counts

SKIP_COST = 3.0


def isolated(sizes: Counts, skip_cost: float = SKIP_COST) -> Graph:
    """Every word side by side, each between optional silences of its own, so with `sizes + 2` states."""
    places = np.arange((sizes + 2).sum()) - np.repeat((sizes + 2).cumsum() - sizes - 2, sizes + 2)
    left = np.repeat(sizes + 1, sizes + 2) - places
    inside = (places > 0) & (left > 0)
    emits = np.where(inside, inside.cumsum() - 1, sizes.sum())
    return Graph(emits, *_arcs(left, skip_cost), np.where(places < 2, 0, -np.inf), np.where(left < 2, 0, -np.inf))


def loop(sizes: Counts, skip_cost: float, word_cost: float) -> Graph:
    """Any words in any order, with optional silence between them. State s reads pdf s, up to the silence.

    One more state, after those, is the silence's twin: it has no loop, and every word is entered from it. So a
    vocabulary needs arcs in proportion to its size, not its square, and a word's first frame is a likely pause's.
    """
    ends, silence = sizes.cumsum() - 1, sizes.sum()
    firsts, gate, count = ends - sizes + 1, silence + 1, len(sizes)
    sources, targets, weights = _arcs(np.repeat(ends, sizes) - np.arange(silence), skip_cost)
    sources = np.concatenate([sources, ends, ends, np.full(count, gate), [silence, silence]])
    targets = np.concatenate([targets, np.full(count, silence), np.full(count, gate), firsts, [silence, gate]])
    weights = np.concatenate([weights, np.zeros(2 * count), np.full(count, -word_cost), [0, 0]])
    start, final = np.full((2, gate + 1), -np.inf)
    start[[silence, gate]] = final[silence] = final[ends] = 0
    return Graph(np.arange(gate + 1), sources, targets, weights, start, final)


def _arcs(left: Counts, skip_cost: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Staying, stepping and skipping one state, given how many states follow each in its chain."""
    steps, sources = np.nonzero(left >= np.arange(3)[:, None])
    return sources, sources + steps, np.where(steps == 2, -skip_cost, 0.0)
