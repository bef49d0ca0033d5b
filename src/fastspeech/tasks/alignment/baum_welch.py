"""Embedded Baum-Welch from a flat start."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.lexicons import Word
from fastspeech.io.tiers import IntervalTier
from fastspeech.models.graph import Graph, forward_backward
from fastspeech.progress import report
from fastspeech.tasks.alignment.acoustics import Frames
from fastspeech.tasks.alignment.graphs import STATES, Units, fewest_frames
from fastspeech.tasks.alignment.phone_models import ACOUSTIC_SCALE, PhoneModels, PhoneStats
from fastspeech.tasks.corpus import sum_batches
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT


class _Pass(NamedTuple):
    pooled_share: float
    steady: bool = False
    gaussians: int = 1
    scale: float = ACOUSTIC_SCALE


# Freedom comes late. Given it early, a quiet phone passes for silence, and its neighbour's edge takes its place.
_PASSES = [
    *(_Pass(1.0, steady=True, scale=scale) for scale in np.geomspace(0.1, 0.3, 8).tolist()),
    *[_Pass(0.8)] * 7,
    *(_Pass(0.4, gaussians=count) for count in (2, 2, 4, 4, 4)),
]
_QUIET_SHARE = 0.15
_BEAM = 60.0
_BATCH_FRAMES = 4000


class Example(NamedTuple):
    """An utterance short enough for forward-backward. With `phones`, their boundaries are taken as they are."""

    frames: Frames
    words: Sequence[Word]
    phones: IntervalTier | None = None


class _Batch(NamedTuple):
    frames: Frames
    ends: NDArray[np.int64]
    paths: list[Graph | NDArray[np.int64]]  # for each utterance, the possible paths or each frame's known column


def train_phone_models(examples: Sequence[Example], n_jobs: int | None) -> PhoneModels:
    variants = {each.phones for example in examples for word in example.words for each in word.pronunciations}
    phones = sorted({phone for variant in variants for phone in variant} - {""})
    states_a_frame = sum(fewest_frames(each.words) for each in examples) / sum(len(each.frames) for each in examples)
    models = PhoneModels.flat(phones, float(np.clip(1 - states_a_frame / (1 - _QUIET_SHARE), 0.3, 0.95)))
    batches = _batches(examples, models)
    stats = sum_batches(partial(_first_stats, models), batches, n_jobs)
    for number, step in enumerate(_PASSES):
        report("Training phone models", number, len(_PASSES))
        frames = models.mixtures.per_pdf(stats.frames.counts)
        models = models.updated(stats, step.pooled_share, step.steady).grown(frames, step.gaussians)
        stats = sum_batches(partial(_stats, models, step.scale), batches, n_jobs)
    return models.updated(stats, _PASSES[-1].pooled_share, steady=False)


def _batches(examples: Sequence[Example], models: PhoneModels) -> list[_Batch]:
    lengths = np.array([len(example.frames) for example in examples])
    groups = np.split(np.arange(len(examples)), np.flatnonzero(np.diff(lengths.cumsum() // _BATCH_FRAMES)) + 1)
    return [
        _Batch(
            np.concatenate([examples[at].frames for at in group]),
            lengths[group].cumsum(),
            [_paths(examples[at], models) for at in group],
        )
        for group in groups
    ]


def _paths(example: Example, models: PhoneModels) -> Graph | NDArray[np.int64]:
    if example.phones is None:
        return Units(example.words).graph(models.columns)
    edges = np.array([*(item.start for item in example.phones), example.phones.end]) / FRAME_SHIFT
    places = np.interp(np.arange(len(example.frames)) + 0.5, edges, np.arange(len(edges)) * STATES).astype(int)
    return np.ravel([models.columns(label) for label in example.phones.labels]).take(places, mode="clip")


def _first_stats(models: PhoneModels, batch: _Batch) -> PhoneStats:
    """Silence gets each utterance's quietest frames. The phone that no transcript has gets the others, so that all
    phones start as average speech."""
    columns = []
    for path, levels in zip(batch.paths, np.split(batch.frames[:, 0], batch.ends[:-1]), strict=True):
        loud = levels.argsort(kind="stable").argsort() >= _QUIET_SHARE * len(levels)
        columns.append(loud * (len(models.stay) - 1) if isinstance(path, Graph) else path)
    stats = models.empty_stats()
    models.mixtures.accumulate(batch.frames, np.concatenate(columns), into=stats.frames)
    return stats


def _stats(models: PhoneModels, scale: float, batch: _Batch) -> PhoneStats:
    stats, scores = models.empty_stats(), models.score(batch.frames, scale)
    for path, rows in zip(batch.paths, np.split(scores, batch.ends[:-1]), strict=True):
        if isinstance(path, Graph):
            used = forward_backward(path, rows, beam=_BEAM)
            rows[:] = used.posteriors
            stats.stays += np.bincount(path.emits, used.arc_counts[: len(path.emits)], len(stats.stays))
        else:
            rows[:] = 0
            rows[np.arange(len(rows)), path] = 1
            stats.stays += np.bincount(path[1:], path[1:] == path[:-1], len(stats.stays))
    models.mixtures.accumulate(batch.frames, scores, into=stats.frames)
    return stats
