"""What the network learns from: labelled spectra, cut into crops that each get another pace, voice and channel."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.network import BANDS, crops, describe
from fastspeech.models.network import Batch

# A frame is two spectra. It has one of three classes for each label, and four places where a boundary may lie.
SPECTRA_PER_FRAME = 2
PHASES = 3
PLACES = 4

# Lengths below are in spectra, unless they say frames.
LONGEST_EDGE_PHASE = 6.0
BOUNDARY_SPREAD = 1.6
LONGEST_CROP_FRAMES = 150
PART_FRAMES = 240

PACE_CHANGE = 0.3
BAND_SHIFT = 1.0
COLOURING = 0.7
NOISY_SHARE = 0.2
NOISE_FLUTTER = 0.5
LOUDEST_NOISE = -5.0
GATED_SHARE = 0.15
NARROW_SHARE = 0.1
MEAN_SHARE = 0.3
LOUD = -5.0
USUAL_MEAN = -5.5


def speech_mean(spectra: NDArray[np.float32], fallback: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
    """The mean of the loud spectra, so that the amount of silence does not count."""
    loud = spectra[spectra.max(axis=1) > LOUD]
    if len(loud):
        return loud.mean(axis=0)
    return np.full(spectra.shape[1], USUAL_MEAN, np.float32) if fallback is None else fallback


def centring(means: NDArray[Any]) -> NDArray[Any]:
    """What is added to a recording's spectra. Its mean holds both the channel and the speech, so only part goes."""
    return 7.0 - MEAN_SHARE * (means - USUAL_MEAN)


class Piece(NamedTuple):
    """A stretch of speech. Spectrum `i` spans `i` to `i + 1` on the scale of `edges`."""

    spectra: NDArray[np.float32]  # (spectra, bands)
    edges: NDArray[np.float64]  # (segments + 1,); infinite where a segment goes on past the piece
    labels: NDArray[np.intp]  # (segments,)


class Lessons:
    """An endless, seeded supply of training batches. All pieces lie on one time line. `silent` is by label."""

    def __init__(self, pieces: Sequence[Piece], silent: NDArray[np.bool_], random: np.random.Generator) -> None:
        self.silent, self.random = silent, random
        self.flutter = NOISE_FLUTTER * random.standard_normal((1000, BANDS), np.float32)
        self.sizes = np.array([len(piece.spectra) for piece in pieces])
        self.origins = np.cumsum(self.sizes) - self.sizes
        self.means = np.array([speech_mean(piece.spectra) for piece in pieces])
        self.table = np.concatenate([piece.spectra for piece in pieces])
        placed = list(zip(pieces, self.origins, strict=True))
        self.starts = np.concatenate([piece.edges[:-1] + origin for piece, origin in placed])
        self.ends = np.concatenate([piece.edges[1:] + origin for piece, origin in placed])
        self.first_rows = np.concatenate([piece.edges[:-1].clip(0, len(piece.spectra)) + at for piece, at in placed])
        self.labels = np.concatenate([piece.labels for piece in pieces])
        # In each pass over the speech, in random order, a piece has a turn for every crop that it could fill.
        frames = self.sizes / SPECTRA_PER_FRAME
        turns = np.repeat(np.arange(len(pieces)), np.ceil(frames / LONGEST_CROP_FRAMES).astype(int))
        self.turns = chain.from_iterable(map(random.permutation, repeat(turns)))
        self.frames_a_turn = frames[turns].clip(max=LONGEST_CROP_FRAMES).mean()

    def classes(self, times: NDArray[np.float64]) -> NDArray[np.int32]:
        """The label at each time, and whether this is its opening, middle or closing phase."""
        segments = np.searchsorted(self.first_rows, times, "right") - 1
        starts, ends = self.starts[segments], self.ends[segments]
        edge = np.minimum((ends - starts) / 3, LONGEST_EDGE_PHASE)
        return (self.labels[segments] * PHASES + (times > starts + edge) + (times > ends - edge)).astype(np.int32)

    def draw(self, parts: int) -> Batch:
        """The next crops, cut into parts of one size so that threads finish together."""
        wanted = parts * PART_FRAMES
        chosen = np.empty(0, np.intp)
        firsts, paces, frames = self._spans(chosen)
        while (missing := wanted - frames.sum()) > 0:
            more = np.fromiter(self.turns, np.intp, int(missing / self.frames_a_turn) + 2)
            columns: Any = zip((chosen, firsts, paces, frames), (more, *self._spans(more)), strict=True)
            chosen, firsts, paces, frames = (np.concatenate(pair) for pair in columns)
        starts = np.cumsum(frames) - frames
        cuts = np.union1d(starts[starts < wanted], np.arange(0, wanted, PART_FRAMES))
        own = starts.searchsorted(cuts, "right") - 1
        first_rows = firsts[own] + (cuts - starts[own]) * SPECTRA_PER_FRAME * paces[own]
        lengths = np.diff(cuts, append=wanted).astype(np.int32)
        return self._batch(first_rows, paces[own], lengths, self._bands(chosen)[own])

    def _spans(self, chosen: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
        """Each crop's first row, rows a spectrum, and frames."""
        room = self.sizes[chosen] - 1.01
        paces = np.exp(self.random.uniform(-PACE_CHANGE, PACE_CHANGE, len(chosen)))
        frames = np.minimum((room / paces + 1) // SPECTRA_PER_FRAME, LONGEST_CROP_FRAMES).astype(np.intp)
        span = (frames * SPECTRA_PER_FRAME - 1) * paces
        # Crops may start outside the piece and are then pushed in, or its ends would hardly ever be seen.
        slack = np.minimum(room - span, span) / 2
        firsts = np.clip(self.random.uniform(-slack, room - span + slack), 0, room - span)
        return self.origins[chosen] + firsts, paces, frames

    def _bands(self, chosen: NDArray[np.intp]) -> NDArray[np.float32]:
        """(crops, 3, bands): where each band is read, the noise under it, and what is added to it."""
        count, width = len(chosen), self.table.shape[1]
        band = np.arange(width)
        shifts = self.random.uniform(-BAND_SHIFT, BAND_SHIFT, (count, 1)) * np.minimum(4 * band / width, 1)
        sources = np.clip(band + shifts, 0, width - 1.001)
        curves = np.cos(np.arange(4)[:, None] * np.pi * (band + 0.5) / width)
        colour, noise = (self.random.standard_normal((2, count, len(curves), 1)) * curves).sum(axis=2)
        noisy = self.random.random((count, 1)) < NOISY_SHARE
        floors = np.where(noisy, self.random.uniform(-11, LOUDEST_NOISE, (count, 1)) + noise, -100)
        offsets = COLOURING * colour + centring(np.maximum(self.means[chosen], floors))
        # A band that a lower sample rate has emptied: raised above all speech, and then lowered to nothing.
        narrow = self.random.random((count, 1)) < NARROW_SHARE
        empty = narrow & (band > self.random.uniform(0.72, 0.92, (count, 1)) * width)
        remains = self.random.uniform(-16, -12, (count, 1))
        floors, offsets = np.where(empty, 10, floors), np.where(empty, remains + centring(remains) - 10, offsets)
        return np.stack([sources, floors, offsets], axis=1).astype(np.float32)

    def _batch(
        self,
        first_rows: NDArray[np.float64],
        paces: NDArray[np.float64],
        lengths: NDArray[np.int32],
        bands: NDArray[np.float32],
    ) -> Batch:
        spectra = crops(self.table, first_rows, paces, lengths * np.int32(SPECTRA_PER_FRAME), bands, self.flutter)
        pace = paces.repeat(lengths)
        frame = np.arange(len(pace)) - (np.cumsum(lengths) - lengths).repeat(lengths)
        centres = first_rows.repeat(lengths) + 0.5 + (frame * SPECTRA_PER_FRAME + 0.5) * pace
        places = centres[:, None] + pace[:, None] * ((np.arange(PLACES) + 0.5) / PLACES - 0.5) * SPECTRA_PER_FRAME
        segments = np.searchsorted(self.first_rows, centres, "right")[:, None] - 1
        distances = np.minimum(abs(places - self.starts[segments]), abs(places - self.ends[segments]))
        nearness = np.exp(-0.5 * np.minimum(distances / BOUNDARY_SPREAD, 8) ** 2).astype(np.float32)
        # Editors and noise gates leave pauses that fall, some way from the speech, far under the room's noise.
        draws = self.random.uniform([0, 4, 3], [1, 40, 14], (len(lengths), 3)).astype(np.float32)
        chances, margins, depths = draws.repeat(lengths, axis=0).T
        gated = (chances < GATED_SHARE) & (distances[:, 0] > margins) & self.silent[self.labels[segments[:, 0]]]
        frames = spectra.reshape(len(pace), -1)
        frames[gated] = np.maximum(frames[gated] - depths[gated, None], -9)
        return Batch(describe(spectra, lengths), lengths, self.classes(centres), nearness)
