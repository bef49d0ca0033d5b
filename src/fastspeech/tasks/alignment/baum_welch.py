"""Embedded Baum-Welch from a flat start."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.lexicons import Word
from fastspeech.io.tiers import IntervalTier
from fastspeech.models.graph import Graph, forward_backward
from fastspeech.progress import report
from fastspeech.tasks.alignment.acoustics import Frames, inner_pauses, sounding
from fastspeech.tasks.alignment.graphs import STATES, SURPLUS, OpenSide, Units, fewest_frames, opened
from fastspeech.tasks.alignment.phone_models import ACOUSTIC_SCALE, PAUSE_COLUMN, PhoneModels, PhoneStats, weighed
from fastspeech.tasks.corpus import sum_batches
from fastspeech.tasks.scoring import SILENCES
from fastspeech.tasks.segmentation.evidence import FRAME_SHIFT


class _Pass(NamedTuple):
    pooled_share: float
    steady: bool = False
    gaussians: int = 1
    scale: float = ACOUSTIC_SCALE


# Freedom comes late. Given it early, a quiet phone passes for silence, and its neighbour's edge takes its place.
_PASSES = [
    *(_Pass(1.0, steady=True, scale=scale) for scale in np.geomspace(0.1, 0.3, 8).tolist()),
    *[_Pass(0.8)] * 5,
    *(_Pass(0.4, gaussians=count) for count in (2, 2, 4, 4, 4)),
]
_PAUSE_BONUS = 3.0  # for each plainly quiet frame; vague phones would rather swallow a pause than pay for it
_BEAM = 60.0
_BATCH_FRAMES = 4000


class Example(NamedTuple):
    """An utterance short enough for forward-backward. With `phones`, their boundaries are taken as they are."""

    frames: Frames
    words: Sequence[Word]
    phones: IntervalTier | None = None
    open_side: OpenSide = None


class _Batch(NamedTuple):
    """Only the states that its utterances have are scored. Its paths count columns by their place in `columns`."""

    frames: Frames
    ends: NDArray[np.int64]
    pauses: NDArray[np.bool_]
    columns: NDArray[np.intp]
    paths: list[Graph | NDArray[np.int64]]  # for each utterance, the possible paths or each frame's known column


def train_phone_models(examples: Sequence[Example], n_jobs: int | None) -> PhoneModels:
    speech = sum(int(sounding(each.frames).sum()) for each in examples)
    states_a_frame = sum(fewest_frames(each.words) / (SURPLUS if each.open_side else 1) for each in examples)
    states_a_frame /= max(speech, 1)
    models = PhoneModels.flat(_phones_of(examples), float(np.clip(1 - states_a_frame, 0.3, 0.95)))
    batches = _batches(examples, models)
    stats = sum_batches(partial(_first_stats, models), batches, n_jobs)
    for number, step in enumerate(_PASSES):
        report("Training phone models", number, len(_PASSES))
        frames = models.mixtures.per_pdf(stats.frames.counts)
        models = models.updated(stats, step.pooled_share, step.steady).grown(frames, step.gaussians)
        stats = sum_batches(partial(_stats, models, step), batches, n_jobs)
    return models.updated(stats, _PASSES[-1].pooled_share, steady=False)


def _batches(examples: Sequence[Example], models: PhoneModels) -> list[_Batch]:
    lengths = np.array([len(example.frames) for example in examples])
    groups = np.split(np.arange(len(examples)), np.flatnonzero(np.diff(lengths.cumsum() // _BATCH_FRAMES)) + 1)
    return [_batch([examples[at] for at in group.tolist()], models) for group in groups]


def _batch(examples: Sequence[Example], models: PhoneModels) -> _Batch:
    labels = ["", *_phones_of(examples)]

    def columns_of(label: str) -> range:
        first = STATES * places.get(label, 0)
        return range(first, first + STATES)

    places, graphs = {label: place for place, label in enumerate(labels)}, dict[tuple[Word, ...], Graph]()
    paths: list[Graph | NDArray[np.int64]] = []
    for frames, words, phones, open_side in examples:
        if phones is not None:
            edges = np.array([*(item.start for item in phones), phones.end]) / FRAME_SHIFT
            states = np.interp(np.arange(len(frames)) + 0.5, edges, np.arange(len(edges)) * STATES).astype(int)
            paths.append(np.ravel([columns_of(label) for label in phones.labels]).take(states, mode="clip"))
        elif open_side:
            paths.append(opened(Units(words).graph(columns_of), open_side, models.stay[-1]))
        else:
            key = tuple(words)
            paths.append(graphs.get(key) or graphs.setdefault(key, Units(words).graph(columns_of)))
    frames, ends = (
        np.concatenate([each.frames for each in examples]),
        np.cumsum([len(each.frames) for each in examples]),
    )
    pauses = np.concatenate([inner_pauses(each.frames) for each in examples])
    return _Batch(frames, ends, pauses, np.ravel([models.columns(label) for label in labels]), paths)


def _phones_of(examples: Sequence[Example]) -> list[str]:
    words = {word for example in examples for word in example.words}
    return sorted({phone for word in words for phone in word.phones()} - SILENCES)


def _first_stats(models: PhoneModels, batch: _Batch) -> PhoneStats:
    """Silence gets each utterance's quiet frames. The phone that no transcript has gets the others, so that all
    phones start as average speech."""
    columns = [
        np.where(sounding(frames), len(models.stay) - 1, PAUSE_COLUMN)
        if isinstance(path, Graph)
        else batch.columns[path]
        for path, frames in zip(batch.paths, np.split(batch.frames, batch.ends[:-1]), strict=True)
    ]
    stats = models.empty_stats()
    models.mixtures.accumulate(batch.frames, np.concatenate(columns), into=stats.frames)
    return stats


def _stats(models: PhoneModels, step: _Pass, batch: _Batch) -> PhoneStats:
    bank, stays = models.mixtures.select(batch.columns), np.zeros(len(batch.columns))
    scores = weighed(bank.score(batch.frames, n_jobs=1), step.scale, models.stay[batch.columns])
    if step.steady:
        scores[batch.pauses, PAUSE_COLUMN] += _PAUSE_BONUS
    for path, rows in zip(batch.paths, np.split(scores, batch.ends[:-1]), strict=True):
        if isinstance(path, Graph):
            # A path that may start anywhere cannot be pruned before its end is known.
            used = forward_backward(path, rows, beam=_BEAM if np.isinf(path.start[-1]) else np.inf)
            rows[:] = used.posteriors
            stays += np.bincount(path.emits, used.arc_counts[: len(path.emits)], len(stays))
        else:
            rows[:] = 0
            rows[np.arange(len(rows)), path] = 1
            stays += np.bincount(path[1:], path[1:] == path[:-1], len(stays))
    own = bank.accumulate(batch.frames, scores, into=bank.empty_stats())
    stats, components = models.empty_stats(), models.mixtures.components_of(batch.columns)
    stats.frames.counts[components] = own.counts
    stats.frames.first[components] = own.first
    stats.frames.second[components] = own.second
    stats.stays[batch.columns] = stays
    return stats
