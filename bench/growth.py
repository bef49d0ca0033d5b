"""How time and memory grow with the input: each job at a usual size, and at ten times that."""

import itertools
import os
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import fastspeech as fs
from bench import data
from bench.cells.commands import command, many_files, new_path, python, word_model
from bench.report import duration, markdown
from fastspeech.io.manifests import collect

MOST_SLOWDOWN = 15  # for ten times the input; the larger one no longer fits the caches
MOST_MEGABYTES = 500
SLACK_MEGABYTES = 30

# A small parent starts the command, since a child's peak begins at its parent's size.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

Measure = tuple[float, float]  # seconds and megabytes


def call(job: Callable[..., Any], *arguments: Any) -> Measure:
    """The memory is what the call needs beside its input and its result."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    result = job(*arguments)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return min(times), (peak - kept) / 1e6


def run(*arguments: object) -> Measure:
    """The memory is the whole process's."""
    start = time.perf_counter()
    peak = python("-c", PEAK_OF, sys.executable, "-m", "fastspeech", *arguments)
    return time.perf_counter() - start, int(peak) * 1024 / 1e6


@cache
def recording(minutes: int) -> Path:
    with soundfile.SoundFile(path := new_path(".wav"), "w", data.RATE, 1, "PCM_16") as file:
        for _ in range(minutes // 10):
            file.write(data.speech(600))
    return path


def transcribed(minutes: int) -> Path:
    """Sentences end to end in one file, with their phones in a transcript beside it."""
    rows, phones = itertools.cycle(collect(data.corpus("russian-sentences") / "transcripts.csv")), []
    with soundfile.SoundFile(path := new_path(".wav"), "w", data.RATE, 1, "PCM_16") as file:
        while file.frames < minutes * 60 * data.RATE:
            file.write(fs.read_audio(row := next(rows))[0])
            phones.append(row.read_transcript())
    path.with_suffix(".txt").write_text(" ".join(phones))
    return path


def manifest(count: int) -> Path:
    lines = many_files(".wav").read_text().splitlines()
    (path := new_path(".csv")).write_text("\n".join(lines[: count + 1]))
    return path


def jobs() -> Iterator[tuple[str, Callable[[int], Measure]]]:
    def frames(n: int) -> np.ndarray:
        return data.features(60_000 * n, 20)

    def sequences(n: int) -> tuple[np.ndarray, np.ndarray]:
        return frames(n), np.full(1200 * n, 50)

    nmf = fs.NMF(10, beta_loss="kullback-leibler", max_iter=20, tol=0)
    mixture = fs.GaussianMixture(32, covariance_type="diag", max_iter=10, tol=0)
    hmm = fs.GMMHMM(5, 4, n_iter=5, tol=0, topology="left-right")
    svm = fs.SVC().fit(frames(1)[:2000], frames(1)[:2000, :5].argmax(axis=1))
    features = fs.NMFFeatures().fit([data.speech(60)])
    yield "MFCC, 10 min", lambda n: call(fs.MFCC(), data.speech(600 * n))
    yield "NMF features, 10 min", lambda n: call(features, data.speech(600 * n))
    yield "NMF transform, 60,000 rows", lambda n: call(nmf.fit(abs(frames(1))).transform, abs(frames(n)))
    yield "GMM fit, 60,000 rows", lambda n: call(mixture.fit, frames(n))
    yield "HMM fit, 1,200 sequences", lambda n: call(hmm.fit, *sequences(n))
    yield "HMM Viterbi, 1,200 sequences", lambda n: call(hmm.decode, *sequences(n))
    yield "SVM predict, 60,000 rows", lambda n: call(svm.predict, frames(n))

    command("train", "segmenter", data.corpus("russian-sentences") / "train.csv", "-o", phones := new_path(".model"))
    yield "`features`, one file of 1 h", lambda n: run("features", recording(60 * n), "-o", new_path())
    yield "`segment`, one file of 1 h", lambda n: run("segment", phones, recording(60 * n), "-o", new_path())
    yield "`align`, training too, one file of 6 min", lambda n: run("align", transcribed(6 * n), "-o", new_path())
    yield "`recognize --times`, 10 min", lambda n: run("recognize", word_model(), recording(10 * n), "--times")
    yield "`features`, 1,000 files", lambda n: run("features", manifest(1000 * n), "-o", new_path())
    yield "`segment`, 1,000 files", lambda n: run("segment", phones, manifest(1000 * n), "-o", new_path())
    yield "`recognize`, 1,000 files", lambda n: run("recognize", word_model(), manifest(1000 * n))


def main() -> bool:
    """Prints the table, and returns whether a job missed."""
    rows = []
    for name, measure in jobs():
        (seconds, megabytes), (more_seconds, more_megabytes) = measure(1), measure(10)
        # A long recording's segments are output, and are held until they are written.
        most = MOST_MEGABYTES if "one file" in name else megabytes + SLACK_MEGABYTES
        misses = ["time"] * (more_seconds > MOST_SLOWDOWN * seconds) + ["memory"] * (more_megabytes > most)
        rows.append(
            {
                "Job": name,
                "Time": duration(seconds),
                "At ten times": duration(more_seconds),
                "Memory, MB": f"{megabytes:.0f}",
                "At ten times, MB": f"{more_megabytes:.0f}",
                "Missed": " and ".join(misses),
            }
        )
    print(f"{os.process_cpu_count()} threads.\n\n{markdown(rows)}")
    return any(row["Missed"] for row in rows)
