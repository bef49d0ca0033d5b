import threading
import time

import joblib
import numpy as np
import pytest

from fastspeech.errors import InputError
from fastspeech.progress import listening, report
from fastspeech.tasks.corpus import map_batches, map_files, on_cluster, sum_batches


def length(name):
    if name.startswith("bad"):
        raise InputError("It is bad.")
    return len(name)


def lengths(names):
    return [length(name) for name in names]


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("run", "work"), [(map_files, length), (map_batches, lengths)])
def test_a_bad_item_is_named_and_the_others_go_on(run, work, n_jobs):
    names = ["x" * (at % 9) for at in range(3000)]
    names[1234] = "bad1.wav"
    results = list(run(work, names, n_jobs, keep_going=True))
    assert str(results.pop(1234)) == "bad1.wav: It is bad."
    assert results == lengths(names[:1234] + names[1235:])
    with pytest.raises(InputError, match="is bad"):
        list(run(work, names, n_jobs))
    assert list(run(work, [], n_jobs)) == []


def test_a_fault_in_the_program_is_not_blamed_on_a_file():
    with pytest.raises(ZeroDivisionError):
        list(map_files(lambda number: 1 / number, [1, 0], keep_going=True))


def test_batches_do_not_depend_on_the_threads():
    def sizes(n_jobs):
        return list(map_batches(lambda batch: [len(batch)] * len(batch), range(500), n_jobs, batch_size=8))

    assert sizes(1) == sizes(4) == [8] * 496 + [4] * 4


def test_results_do_not_pile_up():
    started = []
    next(map_files(started.append, range(100_000), 2))
    assert len(started) < 1000


def test_progress_counts_items_and_hides_inner_steps():
    heard = []
    with listening(lambda *news: heard.append(news)):
        list(map_files(lambda _: report("inner", 1, 2), range(100), 2, "Outer"))
    assert {stage for stage, _, _ in heard} == {"Outer"}
    assert heard[-1] == ("Outer", 100, 100)


def test_ctrl_c_stops_a_long_item_on_another_thread():
    both, finished = threading.Barrier(2), []

    def work(_):
        both.wait(30)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        for step in range(3000):
            report("Long", step, 3000)
            time.sleep(0.01)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        list(map_files(work, range(2), 2))
    assert not finished


def test_only_a_backend_of_other_processes_takes_the_work():
    assert not on_cluster()
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert not on_cluster()
        assert sum_batches(np.sum, [[1, 2], [3]]) == 6
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert on_cluster()
