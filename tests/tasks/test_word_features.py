import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastspeech.tasks.words.features import WordFeatures


def scaled(powers):
    levels = powers.mean(axis=1)
    return np.maximum(powers / levels.max(), 1e-12), levels / levels.max()


def separated(model, powers, noise):
    magnitudes, bases = np.sqrt(powers), model.bases.astype(float)
    activations = np.tile(magnitudes.sum(axis=1, keepdims=True) / len(bases), len(bases))
    for _ in range(model.updates):
        activations *= magnitudes / (activations @ bases + noise) @ bases.T
    speech = activations @ bases
    return magnitudes * (speech + noise) * np.maximum(speech / (speech + noise), model.least_gain) ** 2


def reference(model, powers):
    """Features, levels and contrast of one span."""
    powers, levels = scaled(powers[:, : model.bands].astype(float))
    quietest = np.log(powers).mean(axis=1).argsort()[: -(-len(powers) // 5)]
    noise = powers[quietest].mean(axis=0)
    excess = np.maximum(np.log(powers / (noise + 1e-6)), 0).mean(axis=1)
    contrast = max((excess[at : at + 6].min() for at in range(len(excess) - 5)), default=0)
    if len(model.bases):
        powers, levels = scaled(separated(model, powers, model.noise_scale * np.sqrt(noise)))
    powers = powers + model.floor
    statics = np.hstack([np.log(powers), 2 * np.log(np.sqrt(powers) @ model.bases.T)]) @ model.mixing.T
    statics -= model.mean_share * np.average(statics, axis=0, weights=levels / (levels + 3e-3))
    reach = model.taps.shape[1] // 2
    around = statics.take(np.arange(len(statics))[:, None] + np.arange(-reach, reach + 1), axis=0, mode="clip")
    values = np.einsum("fk,tks->tfs", model.taps, around).reshape(len(statics), -1)
    return values if model.projection is None else values @ model.projection.T, levels, contrast


def made(random, bands, rank, statics, filters, reach, projected):
    bases = random.dirichlet(np.ones(bands), rank)
    arrays = [bases, random.normal(0, 0.1, (statics, bands + rank)), random.normal(0, 0.3, (filters, 2 * reach + 1))]
    arrays += [random.normal(0, 0.2, (filters * statics // 2 + 1, filters * statics))] * projected
    return WordFeatures(*(array.astype(np.float32) for array in arrays))


@given(
    st.tuples(*(st.integers(*ends) for ends in [(2, 40), (0, 15), (1, 20), (1, 4), (0, 7)]), st.booleans()),
    st.lists(st.integers(1, 90).filter(lambda length: length % 5), min_size=1, max_size=3),
    st.integers(0, 3),
)
def test_spans_match_the_reference(simd, shape, lengths, spare_bands):
    random = np.random.default_rng(lengths)
    model, ends = made(random, *shape), np.cumsum(lengths)
    loudness = random.uniform(-6, 3, (ends[-1], 1))
    powers = np.exp(loudness + random.normal(0, 1, (ends[-1], model.bands + spare_bands))).astype(np.float32)
    starts = ends - lengths
    firsts = random.integers(starts, ends)
    spans = np.column_stack([starts, ends, firsts, random.integers(firsts, ends + 1)])
    expected = [reference(model, powers[start:stop]) for start, stop, *_ in spans]
    written = [slice(first - start, last - start) for start, _, first, last in spans]
    found = model(powers, spans)
    for field in (0, 1):
        wanted = np.concatenate([each[field][rows] for each, rows in zip(expected, written, strict=True)])
        assert_allclose(found[field], wanted, rtol=1e-3, atol=1e-4)
    assert_allclose(found.contrasts, [each[2] for each in expected], atol=1e-4)


@pytest.mark.parametrize("span", [[-1, 5, 0, 5], [0, 11, 0, 5], [2, 8, 1, 5], [0, 8, 6, 5], [0, 8, 0, 9], [0, 8, 0]])
def test_a_span_outside_the_frames_never_reaches_the_kernel(span):
    with pytest.raises(ValueError, match="span"):
        made(np.random.default_rng(0), 8, 2, 3, 2, 1, True)(np.ones((10, 8), np.float32), np.array([span]))
