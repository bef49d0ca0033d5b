"""Runs each cell: us, then each peer, on the same threads, and checks that the answers agree."""

import os
import sys
import time

import pytest
from threadpoolctl import threadpool_limits

from bench.data import NoDataError
from fastspeech._native import target

BUDGET = 0.25  # seconds of repeats for one side
ONCE_IS_ENOUGH = 1.0  # seconds; a warm-up is lost in the noise of a call this long


def time_once(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def rounds_for(seconds):
    return max(2, min(2000, int(BUDGET / seconds)))


def best_time(job):
    """The fastest of repeated calls, and the answer."""
    seconds, result = time_once(job)
    for _ in range(2 * (seconds < ONCE_IS_ENOUGH)):  # twice, in case the first call was slow only from warming up
        seconds = min(seconds, *(time_once(job)[0] for _ in range(rounds_for(2 * seconds) // 2 + 1)))
        if seconds > BUDGET:
            break
    return seconds, result


def time_narrower_targets(cell, monkeypatch):
    times, widest = {}, target.current()
    for name in target.available()[target.available().index(widest) + 1 :]:
        monkeypatch.setenv("FASTSPEECH_SIMD", name)
        target.select(name)
        try:
            times[name] = best_time(cell.prepare(cell.threads).ours)[0]
        finally:
            target.select(widest)
    return times


def test_speed(area, cell, benchmark, monkeypatch, request):
    assert not {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & os.environ.keys(), "run `python -m bench speed`"
    monkeypatch.setenv("OMP_NUM_THREADS", str(cell.threads))
    try:
        race = cell.prepare(cell.threads)
    except NoDataError as error:
        pytest.skip(str(error))
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(cell.threads)
    with threadpool_limits(cell.threads):
        time.sleep(0.1)  # the peers' idle threads spin for a while
        warm_up, ours = time_once(race.ours)
        benchmark.pedantic(race.ours, rounds=rounds_for(warm_up) if warm_up < 5 * ONCE_IS_ENOUGH else 1)
        peers = {}
        for name, job in race.peers.items():
            peers[name], theirs = best_time(job)
            race.agree(ours, theirs, name)
        benchmark.extra_info["cell"] = {
            "area": area, "name": cell.name, "suite": cell.suite, "threads": cell.threads, "target": cell.target,
            "simd": target.current(), "ours": benchmark.stats.stats.min, "peers": peers,
            "audio_seconds": race.audio_seconds, "flops": race.flops,
            "narrower": time_narrower_targets(cell, monkeypatch) if request.config.getoption("all_targets") else {},
        }  # fmt: skip
