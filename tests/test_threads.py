import _thread
import os
import threading
import time

import pytest

from fastspeech._native.threads import map_chunks, stop_if_abandoned, sum_chunks, thread_count
from fastspeech.errors import InputError


def slowly(item):
    time.sleep(0.001 * (item % 3))
    return [item]


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_results_come_in_order(n_jobs):
    assert map_chunks(slowly, range(20), n_jobs) == [[item] for item in range(20)]
    assert sum_chunks(slowly, range(20), n_jobs) == list(range(20))


def test_chunks_run_side_by_side_and_inner_calls_stay_on_their_thread():
    together = threading.Barrier(3, timeout=30)

    def outer(_):
        together.wait()
        return set(map_chunks(lambda _: threading.get_ident(), range(8), 4)) == {threading.get_ident()}

    assert map_chunks(outer, range(3), 3) == [True] * 3


def test_the_first_error_is_raised_and_long_chunks_stop():
    started = threading.Event()

    def work(item):
        if item == 1:
            started.wait(30)
            raise KeyError("the cause")
        started.set()
        for _ in range(30_000):
            time.sleep(0.001)
            stop_if_abandoned()
        pytest.fail("never stopped")

    with pytest.raises(KeyError, match="the cause"):
        map_chunks(work, range(100), 2)
    assert map_chunks(abs, [-1, -2], 2) == [1, 2]


@pytest.mark.parametrize("spread", [map_chunks, sum_chunks])
def test_ctrl_c_while_the_caller_waits_for_a_helper(spread):
    together = threading.Barrier(2, timeout=30)

    def work(item):
        together.wait()
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.05)
            _thread.interrupt_main()
        return [item]

    with pytest.raises(KeyboardInterrupt):
        spread(work, range(2), 2)
    assert sum_chunks(slowly, range(20), 2) == list(range(20))


def test_the_default_honours_omp_num_threads(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    for setting, expected in [("", 8), ("3", 3), ("2,1", 2), ("64", 8), ("0", 8), ("many", 8)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert thread_count() == expected
    assert [thread_count(n_jobs) for n_jobs in (5, -1, -2, -99)] == [5, 8, 7, 1]
    with pytest.raises(InputError, match="n_jobs"):
        thread_count(0)
