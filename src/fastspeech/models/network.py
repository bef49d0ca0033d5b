"""A small convolutional network that labels each frame of a sequence."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.network import Layout, Training
from fastspeech._native.threads import map_chunks, spans, thread_count
from fastspeech.models.checks import random_generator, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.progress import report

HIDDEN_RATE = 0.025
OUTPUT_RATE = 0.01
WEIGHT_DECAY = 0.3
WARM_UP_STEPS = 10
COOL_DOWN_SHARE = 0.7
PARTS = 4

_STEPS_A_ROUND = 16


class Batch(NamedTuple):
    """Sequences one after another, and what the network should say about each frame."""

    frames: NDArray[np.float32]  # (frames, inputs)
    lengths: NDArray[np.int32]  # (sequences,)
    classes: NDArray[np.int32]  # (frames,)
    events: NDArray[np.float32]  # (frames, events), from 0 to 1


class FrameNetwork(Estimator):
    """A rectified input layer, a residual convolution of three taps for each dilation, and a linear output layer.

    Each frame gets the log-probabilities of `n_classes` classes, then the log-odds of `n_events` independent events.
    """

    def __init__(
        self,
        n_inputs: int,
        n_classes: int,
        n_events: int,
        width: int = 64,
        dilations: Sequence[int] = (1, 2, 4, 8, 16, 1),
    ) -> None:
        self.n_inputs = n_inputs
        self.n_classes = n_classes
        self.n_events = n_events
        self.width = width
        self.dilations = dilations

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.n_inputs, self.width, self.n_classes, self.n_events, self.dilations)

    @property
    def reach(self) -> int:
        """How many frames on each side an output depends on."""
        return sum(self.dilations)

    def fit(
        self, draw: Callable[[int], Batch], n_steps: int, random_state: Any = None, n_jobs: int | None = None
    ) -> Self:
        """Take `n_steps` steps of gradient descent. `draw(parts)` gives the next batch: so many parts of one size,
        each of whole sequences. A step learns from PARTS of them."""
        layout, steps = self._layout, np.arange(n_steps)
        state, gradients = np.zeros((3, layout.size), np.float32), np.empty((PARTS, layout.size), np.float32)
        state[0] = self._first_weights(random_generator(random_state))
        paces = np.minimum((steps + 1) / WARM_UP_STEPS, (1 - steps / n_steps) / COOL_DOWN_SHARE).clip(max=1)
        rates = np.outer(paces, [HIDDEN_RATE, OUTPUT_RATE]).astype(np.float32)
        rounds = [rates[span] for span in spans(n_steps, _STEPS_A_ROUND)]

        def work(training: Training, to_draw: int) -> Batch | None:
            """One thread draws the next round's batch before it joins the others."""
            batch = draw(to_draw) if to_draw else None
            training.work()
            return batch

        batch, helpers = draw(PARTS * len(rounds[0])), [0] * (min(thread_count(n_jobs), PARTS) - 1)
        for index, (own, following) in enumerate(pairwise([*rounds, rates[:0]])):
            training = Training(layout, state, gradients, *batch, own, WEIGHT_DECAY)
            batch = map_chunks(partial(work, training), [PARTS * len(following), *helpers], n_jobs)[0] or batch
            report("Training the network", index * _STEPS_A_ROUND + len(own), n_steps)
        self.weights_ = state[0].copy()
        return self

    def _first_weights(self, random: np.random.Generator) -> NDArray[np.float32]:
        gains = [1.0] + [0.7] * len(self.dilations) + [0.1]
        layers = [random.standard_normal(shape, np.float32) for shape in self._layout.shapes]
        for layer, gain in zip(layers, gains, strict=True):
            layer *= gain / np.sqrt(len(layer))
            layer[-1] = 0
        layers[-1][-1, self.n_classes :] = -3  # Events are rare.
        return np.concatenate([layer.ravel() for layer in layers])

    def predict(self, frames: NDArray[np.float32], n_jobs: int | None = None, block: int = 750) -> NDArray[np.float32]:
        """(frames, classes + events) for one sequence. It is computed in blocks that fit the processor's cache."""

        def compute(start: int) -> NDArray[np.float32]:
            before = min(start, self.reach)
            seen = frames[start - before : start + block + self.reach]
            return self._layout.predict(self.weights_, seen, np.array([len(seen)], np.int32))[before : before + block]

        if len(frames) <= block:
            return compute(0)
        return np.concatenate(map_chunks(compute, range(0, len(frames), block), n_jobs))

    def _check_loaded(self) -> None:
        require_shape("weights_", self.weights_, (self._layout.size,))
        if self.weights_.dtype != np.float32:
            raise ValueError("The weights are not float32.")
