"""What the sound says about each frame: its label, and where a boundary may lie. It knows nothing of label order."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.network import BANDS, INPUTS, LAG, describe
from fastspeech.errors import InputError
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.io.annotations import require_within
from fastspeech.io.audio import Audio
from fastspeech.models.checks import random_generator, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.network import PARTS, FrameNetwork
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import SILENCES
from fastspeech.tasks.segmentation import examples, lessons
from fastspeech.tasks.segmentation.blocks import Block, feature_blocks, with_context
from fastspeech.tasks.segmentation.lessons import PHASES, PLACES, SPECTRA_PER_FRAME, Lessons, Piece

FRAME_SHIFT = 0.01
DEFAULT_MAX_FRAMES = 1_000_000
EFFORT = 2500  # frames drawn, over the square root of the frames that there are
WIDTH, WIDTH_FOR_MANY_LABELS, MANY_LABELS = 48, 64, 24
DILATIONS = (1, 2, 4, 8, 16, 1)
FEWEST_STEPS = 100

_SPECTRUM_SHIFT = FRAME_SHIFT / SPECTRA_PER_FRAME
_FLOOR = 1e-7  # under the level of the loud frames
_FAINTEST_LEVEL = 0.01  # of the loudest block so far, so that a rustle in a pause is not taken for quiet speech
# So many spectra, none much above the quiet ones, are a pause. It keeps the level of the speech before it, if any.
_LONG_PAUSE, _STEADY_RATIO, _PAUSE_LEVEL = 2000, 3, 1e-4
_SHORTEST_PIECE = 8
_REACH = np.arange(-6, 6)  # the places around a frame's edge that a boundary may move to


class PhoneEvidence(Estimator):
    """A network over mel spectra. Frame `i` spans `i` to `i + 1` times FRAME_SHIFT.

    A frame's row holds log-probabilities, in column `PHASES * label + phase`, for the opening, middle and closing
    phase of each of `labels_`. Its last PLACES columns are the log-odds of a boundary near each quarter of the frame.
    """

    def __init__(self, max_frames: int | None = None, random_state: Any = None, n_jobs: int | None = None) -> None:
        self.max_frames = max_frames
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, clips: Iterable[Audio], tiers: Iterable[Any]) -> Self:
        given = [examples.relabelled(each, each.tier.labels) for each in examples.examples(clips, tiers)]
        return self.learn(examples.annotated(given))

    def learn(self, given: Sequence[examples.Example]) -> Self:
        labels, budget = examples.inventory(given), self.max_frames or DEFAULT_MAX_FRAMES
        random = random_generator(self.random_state)
        bank = MelFilterBank(
            frame_length_ms=15.0, frame_shift_ms=5.0, window="hann", n_mels=BANDS, fmin=50.0, fmax=7800.0
        )
        bank.remove_dc = True
        cut = partial(_pieces, bank, {label: index for index, label in enumerate(labels)}, self.n_jobs)
        chosen = examples.within_budget(given, budget * FRAME_SHIFT, random)
        pieces = [piece for each in map_files(cut, chosen, self.n_jobs, "Computing features") for piece in each]
        supply = Lessons(pieces, np.array([label in SILENCES for label in labels]), random)
        counts = np.bincount(
            supply.classes(np.arange(0.5, len(supply.table), dtype=np.float64)), minlength=PHASES * len(labels)
        )
        step = PARTS * lessons.PART_FRAMES
        wanted = max(int(EFFORT * (len(supply.table) / SPECTRA_PER_FRAME) ** 0.5), FEWEST_STEPS * step)
        width = WIDTH if len(labels) < MANY_LABELS else WIDTH_FOR_MANY_LABELS
        network = FrameNetwork(INPUTS, len(counts), PLACES, width, DILATIONS)
        network.fit(supply.draw, max(min(wanted, budget) // step, 1), random, self.n_jobs)
        self.labels_, self.bank_, self.network_, self.counts_ = labels, bank, network, counts.reshape(-1, PHASES)
        return self

    def blocks(self, audio: Audio) -> Iterator[Block]:
        """The rows of a recording of any length, in blocks."""
        mean, margin = None, SPECTRA_PER_FRAME * (self.network_.reach + LAG)
        for (rows, seconds), own in _spectra(self.bank_, audio, self.n_jobs, margin):
            mean = lessons.speech_mean(rows[own], mean)
            rows += lessons.centring(mean)
            inputs = describe(rows, np.array([len(rows) // SPECTRA_PER_FRAME], np.int32))
            outputs = self.network_.predict(inputs, self.n_jobs)
            yield Block(outputs[own.start // SPECTRA_PER_FRAME : own.stop // SPECTRA_PER_FRAME], seconds)

    def __call__(self, audio: Audio) -> Block:
        """All the rows of a recording, and its duration."""
        blocks = list(self.blocks(audio))
        return Block(np.concatenate([block.rows for block in blocks]), blocks[-1].seconds)

    def phase_columns(self) -> NDArray[np.intp]:
        """(labels, PHASES): each phase's column; its label's commonest phase stands in for one never seen."""
        phases = np.where(self.counts_ > 0, np.arange(PHASES), self.counts_.argmax(axis=1)[:, None])
        return phases + PHASES * np.arange(len(phases))[:, None]

    def _check_loaded(self) -> None:
        require_shape("counts_", self.counts_, (len(self.labels_), PHASES), "i")
        bank, network = self.bank_, self.network_
        if not (isinstance(bank, MelFilterBank) and isinstance(network, FrameNetwork)) or self.counts_.min() < 0:
            raise ValueError("the evidence has parts of the wrong kind")
        sizes = (network.n_inputs, network.n_classes, network.n_events, bank.width, bank.frame_shift, bank.log)
        if sizes != (INPUTS, self.counts_.size, PLACES, BANDS, _SPECTRUM_SHIFT, False):
            raise ValueError("the network does not fit its features or labels")


def place_boundaries(rows: NDArray[np.float32], frames: NDArray[np.intp]) -> NDArray[np.float64]:
    """Move boundaries from the starts of these frames to where the odds put them, within 15 ms. Gives seconds."""
    places = np.clip(frames[:, None] * PLACES + _REACH, 0, len(rows) * PLACES - 1)
    odds = rows[places // PLACES, places % PLACES - PLACES].astype(np.float64)
    # Cubed, so that the peak outweighs the slopes. A neighbour's half of the way is left to it.
    weights = (1 + np.exp(-odds.clip(-50, 50))) ** -3
    halfway = np.concatenate([[-np.inf], (frames[1:] + frames[:-1]) * PLACES / 2, [np.inf]])[:, None]
    weights *= (places >= halfway[:-1][: len(frames)]) & (places < halfway[1:][: len(frames)])
    return ((weights * places).sum(axis=1) / weights.sum(axis=1) + 0.5) * (FRAME_SHIFT / PLACES)


def _spectra(bank: MelFilterBank, audio: Audio, n_jobs: int | None, margin: int = 0) -> Iterator[tuple[Block, slice]]:
    """Log spectra relative to each block's loud ones, with up to `margin` of the neighbours' on the same scale, or a
    change of scale would pass for a boundary; and the place of its own. Spectrum `i` is centred on `i + 0.5` shifts."""
    level = loudest = 0.0
    for (rows, seconds), own in with_context(feature_blocks(bank, audio, n_jobs), margin + 1):
        before, count = min(own.start, margin), own.stop - own.start
        after = min(len(rows) - own.stop, margin) // SPECTRA_PER_FRAME * SPECTRA_PER_FRAME
        if own.stop == len(rows):
            count += 2 + count % 2
        # A window of three shifts is centred one shift late, so everything starts a spectrum earlier.
        powers = rows.take(np.arange(own.start - before, own.start + count + after) - 1, axis=0, mode="clip")
        totals = np.einsum("ij->i", powers[before : before + count])
        own_level = _level(totals)
        if count >= _LONG_PAUSE and own_level <= _STEADY_RATIO * np.partition(totals, count // 10)[count // 10]:
            level = level if loudest else own_level / _PAUSE_LEVEL
        else:
            loudest = max(loudest, own_level)
            level = max(own_level, _FAINTEST_LEVEL * loudest)
        powers *= 1 / max(level, 1e-25)
        powers += _FLOOR
        yield Block(np.log(powers, out=powers), seconds), slice(before, before + count)


def _level(powers: NDArray[np.float32]) -> float:
    """The mean power of the loud spectra: neither a click nor any amount of silence changes it."""
    rank = len(powers) - 1 - min(len(powers) // 4, 10)
    peak = float(np.partition(powers, rank)[rank])
    return max(float(powers[powers >= 0.03 * peak].clip(max=peak).mean()), 1e-6 * float(powers.max()))


def _pieces(bank: MelFilterBank, numbers: dict[str, int], n_jobs: int | None, example: examples.Example) -> list[Piece]:
    audio, tier, source = example
    edges, labels = examples.edges_of(tier) / _SPECTRUM_SHIFT, np.array([numbers[label] for label in tier.labels])
    pieces, origin, seconds = [], 0, 0.0
    for block, _ in _spectra(bank, audio, n_jobs):
        # Only what the tier covers is learned from.
        first, stop = (max(round(time / _SPECTRUM_SHIFT) - origin, 0) for time in (tier.start, tier.end))
        if len(kept := block.rows[first:stop]):
            shifted = edges - (origin + first)
            inside = slice(shifted.searchsorted(0, "right") - 1, shifted.searchsorted(len(kept)))
            if len(kept) < _SHORTEST_PIECE:
                kept = np.pad(kept, ((0, _SHORTEST_PIECE - len(kept)), (0, 0)), "edge")
            pieces.append(Piece(kept, shifted[inside.start : inside.stop + 1], labels[inside]))
        origin, seconds = origin + len(block.rows), block.seconds
    require_within(tier, seconds, source)
    if not pieces:
        raise InputError(f"{source}: its tier covers none of its audio. Check that the two belong together.")
    return pieces
