"""Spreads work over threads.

Callers cut work into chunks that depend on the data alone and get the results in order, so the number of threads
never changes a result. The calling thread works too, and sees Ctrl-C between its chunks.

In Python 3.14, Ctrl-C on entering `with lock` leaves the lock held, so the caller takes none that a helper needs.
"""

import operator
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from fastspeech.errors import InputError


def thread_count(n_jobs: int | None = None) -> int:
    """None is every core that the process may use, within OMP_NUM_THREADS; -1 is all of them, -2 all but one."""
    if n_jobs is not None:
        if not hasattr(n_jobs, "__index__") or n_jobs == 0:
            raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, -1 for all cores, or None.")
        if n_jobs > 0:
            return operator.index(n_jobs)
    cores = os.process_cpu_count() or 1
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of `size`; the last may be shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_chunks[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> list[Result]:
    """`[work(item) for item in items]` on threads. A call made from inside `work` stays on its thread."""
    if len(items) == 1:
        return [work(items[0])]
    batch = _Batch(work, items)
    batch.run(n_jobs)
    return [batch.results[index] for index in range(len(items))]


def sum_chunks[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> Result:
    """The results of `work` added with += in the order of `items`, each as soon as its turn comes, to save memory."""
    if len(items) == 1:
        return work(items[0])
    batch = _Sum(work, items)
    batch.run(n_jobs)
    return batch.totals[len(items)]


def stop_if_abandoned() -> None:
    """For a chunk that runs long to call now and then: raises once another chunk of its batch failed or met Ctrl-C."""
    if _thread.batch is not None and _thread.batch.errors:
        raise _AbandonedError


class _AbandonedError(Exception):
    pass


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.size = 0

    def offer(self, job: Callable[[], None], copies: int) -> None:
        while self.size < copies:  # Two callers at once may start a spare thread, which does no harm.
            threading.Thread(target=self._serve, name="fastspeech", daemon=True).start()
            self.size += 1
        for _ in range(copies):
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


class _ThreadState(threading.local):
    batch: _Batch[Any, Any] | None = None


class _Batch[Item, Result]:
    def __init__(self, work: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.work, self.items = work, items
        self.results: dict[int, Result] = {}
        self.indices = iter(range(len(items)))
        self.errors: dict[int, BaseException] = {}
        self.helpers: list[threading.RLock] = []

    def run(self, n_jobs: int | None) -> None:
        threads = 1 if len(self.items) < 2 or _thread.batch else min(thread_count(n_jobs), len(self.items))
        if threads == 1:
            for index, item in enumerate(self.items):
                self._keep(index, self.work(item))
            return
        try:
            _pool.offer(self._help, threads - 1)
            self._drain()
            self._wait()
        except BaseException as error:  # Ctrl-C between chunks
            self.errors[-1] = error
            _thread.batch = None
            self._wait()
        if self.errors:
            raise self.errors[min(self.errors)]

    def _wait(self) -> None:
        # A helper that has not started yet will find nothing left, so only these are waited for.
        for working in self.helpers:
            with working:
                pass

    def _help(self) -> None:
        with (working := threading.RLock()):
            self.helpers.append(working)
            self._drain()

    def _drain(self) -> None:
        _thread.batch = self
        while not self.errors and (index := next(self.indices, None)) is not None:
            try:
                self._keep(index, self.work(self.items[index]))
            except _AbandonedError:
                break
            except BaseException as error:
                self.errors[index if isinstance(error, Exception) else -1] = error
        _thread.batch = None

    def _keep(self, index: int, result: Result) -> None:
        self.results[index] = result


class _Sum[Item, Result](_Batch[Item, Result]):
    def __init__(self, work: Callable[[Item], Result], items: Sequence[Item]) -> None:
        super().__init__(work, items)
        # One entry, under the number of terms in it. The thread that pops it has the turn.
        self.totals: dict[int, Any] = {0: None}

    def _keep(self, index: int, result: Result) -> None:
        self.results[index] = result
        while index in self.results and (total := self.totals.pop(index, self)) is not self:
            term = self.results.pop(index)
            self.totals[index + 1] = operator.iadd(total, term) if index else term
            index += 1


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
_thread = _ThreadState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
