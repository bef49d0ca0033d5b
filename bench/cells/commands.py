"""The command line and the readers. Time an installed copy: an editable one checks its build at every start."""

import csv
import io
import itertools
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile

import fastspeech as fs
from bench import data
from bench.race import Cell, Race

FILES = 10_000

DECODE_ALONE = """
import sys, soundfile
from concurrent.futures import ThreadPoolExecutor
paths, threads = open(sys.argv[1]).read().splitlines()[1:], int(sys.argv[2])
def decode(share):
    return sum(len(soundfile.read(path, dtype="float32")[0]) > 0 for path in paths[share::threads])
print(sum(ThreadPoolExecutor(threads).map(decode, range(threads))))
"""

PEER_FEATURES = """
import multiprocessing, os, sys, numpy, soundfile, python_speech_features
def write(path):
    samples, rate = soundfile.read(path, dtype="int16")
    values = python_speech_features.mfcc(samples, rate).astype("float32")
    numpy.save(os.path.join(sys.argv[2], os.path.basename(path)[:-4]), values)
os.mkdir(sys.argv[2])
with multiprocessing.get_context("fork").Pool(int(sys.argv[3])) as pool:
    pool.map(write, open(sys.argv[1]).read().splitlines()[1:], 100)
"""


@cache
def scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="fastspeech-bench-")


def new_path(suffix: str = "", numbers=itertools.count()) -> Path:  # noqa: B008
    return Path(scratch().name, f"{next(numbers)}{suffix}")


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment).stdout


command = partial(python, "-m", "fastspeech")


@cache
def clips() -> list[Path]:
    return sorted((data.corpus("arabic-digits") / "audio").glob("*.flac"))[::3]


@cache
def word_model() -> Path:
    command("train", "words", data.corpus("arabic-digits") / "fold0-train.csv", "-o", path := new_path(".model"))
    return path


@cache
def many_files(suffix: str) -> Path:
    """A manifest of one-second clips."""
    (folder := new_path()).mkdir()
    paths = [folder / f"{clips()[number % len(clips())].stem}_{number}{suffix}" for number in range(FILES)]
    for number, path in enumerate(paths):
        if number < len(clips()):
            soundfile.write(path, *soundfile.read(clips()[number], dtype="int16"))
        else:
            os.link(paths[number % len(clips())], path)
    (folder / "all.csv").write_text("\n".join(map(str, ["path", *paths])))
    return folder / "all.csv"


def require_words(output: str, count: int) -> None:
    rows = list(csv.DictReader(io.StringIO(output), delimiter="\t"))
    assert len(rows) == count
    assert np.mean([row["label"] == Path(row["path"]).name.partition("_")[0] for row in rows]) > 0.9


def cold_start(threads: int) -> Race:
    return Race(
        partial(command, "recognize", word_model(), clips()[0]),
        {"import numpy": partial(python, "-c", "import numpy")},
        lambda ours, *_: require_words(ours, 1),
    )


def recognize_many(suffix: str, threads: int) -> Race:
    manifest = many_files(suffix)
    return Race(
        partial(command, "recognize", word_model(), manifest, "--jobs", threads),
        {
            f"decoding alone, {count} thread{'s' * (count > 1)}": partial(python, "-c", DECODE_ALONE, manifest, count)
            for count in sorted({1, threads})
            if count == threads or suffix == ".wav"  # With WAV, a second thread can slow soundfile down.
        },
        lambda ours, decoded, _: require_words(ours, int(decoded)),
        audio_seconds=FILES,
    )


def features_of_many(threads: int) -> Race:
    manifest = many_files(".wav")

    def ours() -> Path:
        command("features", manifest, "-o", output := new_path(), "--preset", "python_speech_features", "-j", threads)
        return output

    def peer() -> Path:
        python("-c", PEER_FEATURES, manifest, output := new_path(), threads, OMP_NUM_THREADS="1")
        return output

    def agree(ours: Path, theirs: Path, _: str) -> None:
        assert sorted(os.listdir(ours)) == sorted(os.listdir(theirs))
        for name in os.listdir(ours)[:50]:
            np.testing.assert_allclose(np.load(ours / name), np.load(theirs / name), atol=0.02)

    return Race(ours, {"soundfile + python_speech_features": peer}, agree, audio_seconds=FILES)


def read_clips(suffix: str, threads: int) -> Race:
    paths = many_files(suffix).read_text().splitlines()[1:201]
    return Race(
        lambda: [fs.read_audio(path)[0] for path in paths],
        {"soundfile": lambda: [soundfile.read(path, dtype="float32")[0] for path in paths]},
        lambda ours, theirs, _: np.testing.assert_array_equal(np.concatenate(ours), np.concatenate(theirs)),
        audio_seconds=len(paths),
    )


CELLS = [
    Cell("Command line: cold start, recognise one clip", cold_start, "headline", target=1 / 3),
    Cell("Command line: recognise 10,000 FLAC clips", partial(recognize_many, ".flac"), "headline", target=1 / 1.5),
    Cell("Command line: recognise 10,000 WAV clips", partial(recognize_many, ".wav"), target=1 / 1.5),
    Cell("Command line: features of 10,000 WAV clips", features_of_many),
    Cell("Read 200 WAV clips", partial(read_clips, ".wav"), threads=1),
]
