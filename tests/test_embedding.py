"""The library inside other programs: threads, fork, spawn, read-only arrays, Ctrl-C and global state."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zoo
from numpy.testing import assert_array_equal

import fastspeech as fs

every_kind = pytest.mark.parametrize("kind", zoo.KINDS)


@every_kind
def test_many_threads_share_one_fresh_model(kind, tmp_path):
    zoo.trained(kind).save(tmp_path / "a.model")
    model, probe = fs.load(tmp_path / "a.model"), zoo.probes()
    with ThreadPoolExecutor(6) as pool:
        for answer in pool.map(zoo.use, [model] * 24, [probe] * 24):
            assert_array_equal(answer, zoo.use(zoo.trained(kind), probe))


@every_kind
def test_read_only_and_memory_mapped_arrays_serve(kind, tmp_path):
    import joblib

    joblib.dump((zoo.trained(kind), zoo.probes()), tmp_path / "a.joblib")
    assert_array_equal(
        zoo.use(*joblib.load(tmp_path / "a.joblib", mmap_mode="r")), zoo.use(zoo.trained(kind), zoo.probes())
    )


def threaded_fit():
    X = np.random.default_rng(0).normal(size=(30_000, 20))
    return fs.GaussianMixture(16, covariance_type="diag", max_iter=3, n_jobs=3).fit(X).means_


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_child_forked_after_a_threaded_fit_fits_on_threads_of_its_own():
    expected, context = threaded_fit(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put((threaded_fit(), threading.active_count())), daemon=True)
    child.start()
    means, n_threads = results.get(timeout=120)
    child.join()
    assert_array_equal(means, expected)
    assert n_threads >= 3


def test_a_spawned_process_uses_a_model():
    model, word = zoo.trained("WordRecognizer default"), zoo.probes()["word"]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(model.recognize, (word,)) == model.recognize(word)


# Each would run for many minutes.
ENDLESS = {
    "mixture": "fs.GaussianMixture(512, max_iter=10**6, tol=0, n_jobs=2).fit(X)",
    "one long sequence": "fs.GMMHMM(400, n_iter=10**6, tol=0, n_jobs=2).fit(X[:, :2])",
    "two long sequences": "fs.GMMHMM(400, n_iter=10**6, tol=0, n_jobs=2).fit(X[:, :2], [50_000] * 2)",
    "NMF": "fs.NMF(20, max_iter=10**6, tol=0, n_jobs=2).fit(abs(X))",
}


@pytest.mark.parametrize("call", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_long_work(call):
    program = f"""
import os, signal, threading, time, numpy as np, fastspeech as fs
X = np.random.default_rng(0).normal(size=(100_000, 30))
def press():
    global pressed
    while time.process_time() < began + 0.7:
        time.sleep(0.01)
    pressed = time.process_time()
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
began = time.process_time()
threading.Thread(target=press, daemon=True).start()
try:
    {call}
except KeyboardInterrupt:
    print(time.process_time() - pressed)
"""
    # Processor time of both threads, so that a busy machine does not matter.
    assert float(subprocess.check_output([sys.executable, "-c", program], timeout=300)) < 2


def test_the_library_prints_nothing_and_changes_no_global_state():
    program = f"""
import logging, os, random, signal, sys, warnings
import numpy as np
sys.path.insert(0, {str(zoo.Path(zoo.__file__).parent)!r})
def state():
    return (dict(os.environ), np.geterr(), np.random.get_state()[1].tobytes(), random.getstate(), os.getcwd(),
            signal.getsignal(signal.SIGINT), list(logging.root.handlers), logging.root.level, sys.getswitchinterval(),
            np.float32(1e-40) * np.float32(2) > 0)
before = state()
warnings.simplefilter("error")
import zoo
for kind in zoo.KINDS:
    zoo.use(zoo.trained(kind), zoo.probes())
assert state() == before
assert not {{"sklearn", "rich", "matplotlib", "joblib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 0)
