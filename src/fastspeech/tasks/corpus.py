"""Runs a job over many recordings: on this machine's threads or, inside `joblib.parallel_config`, on that backend.

Items are cut into batches by their number alone and results come in order, so where a job runs never changes them.
For a cluster the work must pickle, as a bound method or a `functools.partial` does.
"""

import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from functools import partial, reduce
from typing import Any

from fastspeech._native.threads import map_chunks, spans, stop_if_abandoned, sum_chunks, thread_count
from fastspeech.errors import FastspeechError, InputError
from fastspeech.progress import listening, report

_BATCHES_A_ROUND = 32  # for each thread; a round's results are held until it ends
_CLUSTER_BATCH = 256  # Each task carries the model, so it should be worth the journey.


def map_files[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None = None,
    stage: str = "Working",
    *,
    keep_going: bool = False,
) -> Iterator[Result]:
    """`work(item)` for each item, in order. With `keep_going`, a bad item yields its FastspeechError instead."""
    return _map(partial(_each, work, keep_going), items, n_jobs, stage, 8)


def map_batches[Item, Result](
    work: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    n_jobs: int | None = None,
    stage: str = "Working",
    *,
    keep_going: bool = False,
    batch_size: int = 32,
) -> Iterator[Result]:
    """As `map_files`, for work that takes up to `batch_size` items a call and gives a result for each."""
    return _map(partial(_together, work, keep_going, batch_size), items, n_jobs, stage, batch_size)


def sum_batches[Item, Result](
    work: Callable[[Item], Result], batches: Sequence[Item], n_jobs: int | None = None
) -> Result:
    """The results of `work` added with += in the order of `batches`, as for a pass of statistics."""
    if on_cluster():
        return reduce(operator.iadd, _on_backend(work, batches))
    return sum_chunks(work, batches, n_jobs)


def on_cluster() -> bool:
    """Whether the caller has configured joblib to use other processes. Nobody has who has not imported it."""
    if (parallel := sys.modules.get("joblib.parallel")) is None:
        return False
    backend, n_jobs = parallel.get_active_backend()
    if getattr(backend, "supports_sharedmem", False):
        return False
    return (n_jobs or backend.default_n_jobs) != 1


def _map[Item, Result](
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], n_jobs: int | None, stage: str, most: int
) -> Iterator[Result]:
    remote = on_cluster()
    size = max(1, min(len(items) // 32, _CLUSTER_BATCH if remote else most))
    batches = [items[span] for span in spans(len(items), size)]
    progress = _Progress(stage, len(items))
    if remote:
        for results in _on_backend(work, [[_portable(item) for item in batch] for batch in batches]):
            progress.advance(len(results))
            yield from results
        return
    for span in spans(len(batches), _BATCHES_A_ROUND * thread_count(n_jobs)):
        for results in map_chunks(partial(progress.run, work), batches[span], n_jobs):
            yield from results
    progress.advance(0)


class _Progress:
    """Counts finished items. A report from an inner step shows that count, and is a chance to stop after Ctrl-C."""

    def __init__(self, stage: str, total: int) -> None:
        self.stage, self.total, self.done = stage, total, 0

    def advance(self, count: int) -> None:
        self.done += count
        if self.total > 1:
            report(self.stage, self.done, self.total)

    def run[Item, Result](self, work: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]) -> list[Result]:
        if self.total == 1:  # The only item's own steps are the progress.
            return work(batch)
        outside = copy_context()

        def heard(*_: object) -> None:
            stop_if_abandoned()
            outside.run(self.advance, 0)

        with listening(heard):
            results = work(batch)
        self.advance(len(batch))
        return results


def _each[Item, Result](work: Callable[[Item], Result], keep_going: bool, batch: Sequence[Item]) -> list[Any]:
    results: list[Any] = []
    for item in batch:
        stop_if_abandoned()
        try:
            results.append(work(item))
        except FastspeechError as error:
            if not keep_going:
                raise
            results.append(_naming(item, error))
    return results


def _together[Item, Result](
    work: Callable[[Sequence[Item]], Sequence[Result]], keep_going: bool, size: int, batch: Any
) -> list[Any]:
    results: list[Any] = []
    for span in spans(len(batch), size):
        try:
            results.extend(work(batch[span]))
        except FastspeechError:
            if not keep_going:
                raise
            results += _each(lambda item: work([item])[0], True, batch[span])
    return results


def _naming(item: object, error: FastspeechError) -> FastspeechError:
    """The error with its file's name, and without the traceback that would keep the file's audio in memory."""
    audio = item[0] if isinstance(item, tuple) and item else item
    if isinstance(audio, str | os.PathLike) and os.path.splitext(audio)[0] not in str(error):
        return InputError(f"{os.fspath(audio)}: {error}")
    return type(error)(*error.args)


def _on_backend[Item, Result](work: Callable[[Item], Result], batches: Sequence[Item]) -> Iterator[Result]:
    import joblib

    # joblib scatters large arguments to one Dask worker, and they would die with it. A function goes by the scheduler.
    tasks: Iterator[Any] = ((partial(_as_worker, work, batch), (), {}) for batch in batches)
    return joblib.Parallel(return_as="generator", batch_size=1)(tasks)


def _as_worker[Item, Result](work: Callable[[Item], Result], batch: Item) -> Result:
    import joblib

    with joblib.parallel_config(backend="sequential"):
        return work(batch)


def _portable(item: Any) -> Any:
    """Workers have another working folder, so paths go to them in full: an item, or the first member of a tuple."""
    if type(item) is tuple and item:
        return (_portable(item[0]), *item[1:])
    if hasattr(item, "absolute"):
        return item.absolute()
    return os.path.abspath(item) if isinstance(item, str) else item
