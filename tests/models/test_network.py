import _thread
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.special import log_softmax

from fastspeech._native.network import BANDS, Layout, Training, crops, describe
from fastspeech.models.network import Batch, FrameNetwork


def matrices(layout, weights):
    return [
        part.reshape(shape) for part, shape in zip(np.split(weights, layout.offsets[1:]), layout.shapes, strict=True)
    ]


def plain_outputs(layout, weights, frames, dilations, classes, events):
    first, *blocks, last = matrices(layout, weights.astype(float))
    hidden = np.maximum(frames @ first[:-1] + first[-1], 0)
    for block, step in zip(blocks, dilations, strict=True):
        padded = np.pad(hidden, ((step, step), (0, 0)))
        hidden = hidden + np.maximum(
            np.hstack([padded[: -2 * step], hidden, padded[2 * step :]]) @ block[:-1] + block[-1], 0
        )
    scores = hidden @ last[:-1] + last[-1]
    return np.hstack([log_softmax(scores[:, :classes], axis=1), scores[:, classes : classes + events]])


def problem(inputs, width, classes, events, dilations, lengths):
    random, layout, count = np.random.default_rng(0), Layout(inputs, width, classes, events, dilations), sum(lengths)
    weights = random.standard_normal(layout.size, np.float32) / np.float32(np.sqrt(3 * width))
    frames, truth = random.standard_normal((count, inputs), np.float32), random.integers(classes, size=count)
    targets = random.random((count, events), np.float32)
    return layout, weights, Batch(frames, np.array(lengths, np.int32), truth.astype(np.int32), targets)


def take_step(layout, weights, batch, parts=1, rate=0):
    """The weights after one step, and its parts' gradients."""
    state, gradients = np.zeros((3, layout.size), np.float32), np.full((parts, layout.size), np.nan, np.float32)
    state[0] = weights
    Training(layout, state, gradients, *batch, np.full((1, 2), rate, np.float32), 0).work()
    return state[0], gradients


@given(
    st.integers(1, 20),
    st.sampled_from([16, 48, 80]),
    st.integers(1, 40),
    st.integers(1, 5),
    st.lists(st.integers(1, 9), max_size=3),
    st.lists(st.integers(1, 23), min_size=1, max_size=3),
)
def test_outputs_and_gradient_equal_the_plain_network(simd, inputs, width, classes, events, dilations, lengths):
    layout, weights, batch = problem(inputs, width, classes, events, dilations, lengths)
    sequences = np.split(batch.frames, np.cumsum(lengths)[:-1])

    def outputs(at):
        return np.vstack([plain_outputs(layout, at, frames, dilations, classes, events) for frames in sequences])

    def loss(at):
        scores = outputs(at)
        odds = scores[:, classes:]
        return (np.logaddexp(0, odds) - batch.events * odds).sum() - scores[np.arange(len(scores)), batch.classes].sum()

    np.testing.assert_allclose(layout.predict(weights, batch.frames, batch.lengths), outputs(weights), atol=1e-4)
    [gradient] = take_step(layout, weights, batch)[1]
    nudge = np.random.default_rng(1).standard_normal(layout.size) * 1e-8
    slope = (loss(weights + nudge) - loss(weights - nudge)) / 2
    assert gradient @ nudge == pytest.approx(slope, abs=1e-12 * float(np.linalg.norm(gradient)))


def test_steps_are_muon_for_hidden_layers_and_adam_for_the_last(simd):
    layout, before, batch = problem(40, 16, 5, 2, [1], [30, 20, 50])
    after, gradients = take_step(layout, before, batch, parts=2, rate=1)
    np.testing.assert_allclose(gradients.sum(axis=0), take_step(layout, before, batch)[1][0], atol=1e-4)
    *hidden, last = zip(matrices(layout, after - before), matrices(layout, gradients.sum(axis=0)), strict=True)
    for weights, gradient in hidden:
        left, values, right = np.linalg.svd(gradient, full_matrices=False)
        values /= np.linalg.norm(values, 4)
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        np.testing.assert_allclose(weights, -(left * values) @ right, atol=1e-4)
    np.testing.assert_allclose(last[0], -0.1 * last[1] / (0.1 * abs(last[1]) + 1e-5), atol=1e-5)


@given(st.integers(1, 9), st.floats(0, 5), st.floats(0, 2))
def test_crops_interpolate(simd, rows, first, step):
    random, width = np.random.default_rng(0), BANDS
    table, bands = random.standard_normal((30, width), np.float32), random.standard_normal((1, 3, width), np.float32)
    bands[0, 0] = random.uniform(0, width - 1.01, width)
    read = map_coordinates(table, np.meshgrid(first + step * np.arange(rows), bands[0, 0], indexing="ij"), order=1)
    found = crops(table, np.array([first]), np.array([step]), np.array([rows], np.int32), bands, table[:4])
    floors = bands[0, 1] + table[(int(first) + np.arange(rows)) % 4]
    np.testing.assert_allclose(found, np.maximum(read, floors) + bands[0, 2], atol=1e-5)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_a_frame_is_described_by_its_spectra_and_their_change(simd, lengths):
    spectra, expected = np.random.default_rng(0).standard_normal((2 * sum(lengths), BANDS), np.float32), []
    for frames in np.split(spectra.reshape(-1, 2, BANDS), np.cumsum(lengths)[:-1]):
        padded = np.pad(frames.sum(axis=1), ((2, 2), (0, 0)), "edge").reshape(-1, BANDS // 3, 3)
        quick = padded[3:-1] - padded[1:-3]
        slow = quick + padded[4:] - padded[:-4]
        changes = 0.2 * abs(quick).sum(axis=2) - 0.75, 0.1 * abs(slow).sum(axis=2) - 0.75, 0.07 * slow.sum(axis=2)
        expected.append(np.hstack([frames.reshape(len(frames), -1) / 4, *changes]))
    np.testing.assert_allclose(describe(spectra, np.array(lengths, np.int32)), np.vstack(expected), atol=1e-5)


def test_bindings_refuse_what_does_not_fit():
    layout, weights, batch = problem(3, 16, 4, 2, [1], [5])
    for bad in [
        batch._replace(lengths=np.array([6], np.int32)),
        batch._replace(lengths=np.array([6, -1], np.int32)),
        batch._replace(classes=batch.classes + 4),
        batch._replace(events=batch.events[:4]),
        batch._replace(frames=batch.frames.astype(float)),
        batch._replace(frames=batch.frames[::-1]),
    ]:
        with pytest.raises(ValueError):
            take_step(layout, weights, bad)
    for parts, message in [(2, "whole number"), (5, "into the next")]:
        with pytest.raises(ValueError, match=message):
            take_step(layout, weights, batch, parts)
    with pytest.raises(ValueError, match="weights"):
        layout.predict(weights[1:], batch.frames, batch.lengths)
    with pytest.raises(ValueError, match="multiple"):
        Layout(3, 20, 4, 2, [1])
    spectra = np.zeros((5, BANDS), np.float32)
    for first in (-1, 3.5, np.nan):
        with pytest.raises(ValueError, match="outside"):
            crops(spectra, np.array([first], float), np.ones(1), np.array([2], np.int32), spectra[None, :3], spectra)
    for bad, lengths in [(spectra, [2]), (spectra[:4], [3, -1]), (batch.frames[:4], [2])]:
        with pytest.raises(ValueError, match="agree"):
            describe(bad, np.array(lengths, np.int32))


def delayed_signs(random, parts, count=100):
    frames = random.choice(np.float32([-1, 1]), (parts * count, 1))
    classes = (np.roll(frames[:, 0], 3) > 0).astype(np.int32)
    return Batch(frames, np.full(parts, count, np.int32), classes, (frames > 0).astype(np.float32))


def learn_signs(n_jobs, steps=80):
    return FrameNetwork(1, 2, 1, 16, (1, 2)).fit(partial(delayed_signs, np.random.default_rng(0)), steps, None, n_jobs)


def test_learns_from_context_alike_on_any_threads_and_in_any_blocks():
    one, *others = map(learn_signs, (1, 2, 9))
    for other in others:
        np.testing.assert_array_equal(one.weights_, other.weights_)
    unseen = delayed_signs(np.random.default_rng(1), 1)
    outputs = one.predict(unseen.frames)
    np.testing.assert_array_equal(outputs[3:, :2].argmax(axis=1), unseen.classes[3:])
    np.testing.assert_allclose(one.predict(unseen.frames, block=7), outputs, atol=1e-5)


def test_ctrl_c_stops_every_thread():
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        learn_signs(3, steps=1_000_000)
    np.testing.assert_array_equal(learn_signs(3, 20).weights_, learn_signs(1, 20).weights_)
