"""`features`, and through it the rules that all batch commands share."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
import soundfile
from commands import run

import fastspeech as fs
from fastspeech.cli import console
from fastspeech.io.audio import write_audio

NAMES = ["a", "sub/b c", "sub/하나"]


def noise(length, seed=0):
    return np.random.default_rng(seed).integers(-9000, 9000, length, np.int16)


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, length) in enumerate(zip(NAMES, [8000, 3000, 1_100_000], strict=True)):
        write_audio(f"in/{name}.wav", noise(length, seed), 16000)


def expected(name, extractor=None):
    return (extractor or fs.MFCC())(fs.read_audio(f"in/{name}.wav"))


@pytest.mark.parametrize("preset", ["default", "kaldi", "librosa"])
def test_numpy_reads_the_files(preset):
    assert run("features", "in", "-o", "out", "--preset", preset).stdout == ""
    for name in NAMES:
        np.testing.assert_allclose(np.load(f"out/{name}.npy"), expected(name, fs.MFCC.preset(preset)), atol=1e-3)


def test_kaldi_reads_the_archives_by_their_index():
    kaldi = pytest.importorskip("kaldi_native_io")
    write_audio("in/short.wav", noise(10), 16000)
    assert "shorter than one frame" in run("features", "in", "-o", "o u t", "--format", "kaldi").stderr
    with kaldi.SequentialFloatMatrixReader("scp:o u t/feats.scp") as reader:
        found = {key: matrix.copy() for key, matrix in reader}
    assert list(found) == ["a", "b%20c", "short", "하나"]
    assert found.pop("short").size == 0
    for name, matrix in zip(NAMES, found.values(), strict=True):
        np.testing.assert_array_equal(matrix, expected(name))
    with kaldi.SequentialFloatMatrixReader("ark:o u t/a.ark") as reader:
        assert [key for key, _ in reader] == ["a"]


def test_kaldi_reads_the_htk_files(tmp_path):
    kaldi = pytest.importorskip("kaldi_native_io")
    run("features", "in", "-o", "out", "--format", "htk")
    for name in NAMES:
        (tmp_path / "list").write_text(f"key out/{name}.htk\n", "utf-8")
        with kaldi.RandomAccessHtkMatrixReader("scp:list") as reader:
            matrix, header = reader["key"]
            np.testing.assert_array_equal(matrix, expected(name))
            assert (header.sample_period, header.sample_kind) == (100_000, 9)


def test_settings_come_from_options_or_a_model():
    run("features", "in/a.wav", "-o", "mel", "--kind", "mel", "--sample-rate", 8000)
    np.testing.assert_array_equal(np.load("mel/a.npy"), expected("a", fs.MelFilterBank(sample_rate=8000)))
    (nmf := fs.NMFFeatures().fit(["in/a.wav"])).save("nmf.model")
    run("features", "in/a.wav", "-o", "nmf", "--model", "nmf.model")
    np.testing.assert_array_equal(np.load("nmf/a.npy"), expected("a", nmf))
    assert "leave out" in run("features", "in", "-o", "x", "--model", "nmf.model", "--preset", "kaldi", status=2).stderr
    assert "kind: NMFFeatures\n  sample_rate: 16000\n" in run("info", "nmf.model").stdout
    assert "cannot be evaluated" in run("evaluate", "nmf.model", "in", status=1).stderr


def test_a_channel_can_be_picked():
    soundfile.write("two.wav", np.c_[noise(8000, 5), noise(8000)], 16000)
    run("features", "two.wav", "-o", "out", "--channel", "right")
    np.testing.assert_array_equal(np.load("out/two.npy"), expected("a"))
    assert "count from 1" in run("features", "two.wav", "-o", "zero", "--channel", 0, status=2).stderr


def test_bad_files_are_named_and_the_others_written(tmp_path):
    (tmp_path / "in/0 empty.wav").touch()
    errors = run("features", "in", "missing.wav", "-o", "out", status=1).stderr
    assert "0 empty.wav: the file is empty" in errors
    assert "missing.wav: no such file" in errors
    assert sorted(os.listdir("out")) == ["a.npy", "sub"]


def test_existing_outputs_stop_the_command_unless_it_is_told(tmp_path):
    (tmp_path / "out").mkdir()
    (mine := tmp_path / "out/a.npy").write_text("mine")
    assert "--overwrite" in run("features", "in", "-o", "out", status=1).stderr
    assert os.listdir("out") == ["a.npy"]
    run("features", "in", "-o", "out", "--resume")
    assert (mine.read_text(), len(os.listdir("out/sub"))) == ("mine", 2)
    run("features", "in", "-o", "out", "--overwrite")
    np.testing.assert_array_equal(np.load(mine), expected("a"))
    assert "not a folder" in run("features", "in", "-o", "in/a.wav", status=1).stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_batch_resumes(tmp_path, ending):
    for number in range(60):
        os.link("in/sub/하나.wav", f"in/{number}.wav")
    command = [sys.executable, "-m", "fastspeech", "features", "in", "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not os.path.exists("out/0.npy"):
            time.sleep(0.001)
        process.send_signal(ending)
        assert (process.wait(), process.stderr.read()) in [(-9, ""), (130, "Interrupted.\n")]
    kept = {path: path.stat().st_ino for path in tmp_path.glob("out/*.npy")}
    assert 0 < len(kept) < 60
    run("features", "in", "-o", "out", "--resume")
    assert all(path.stat().st_ino == inode for path, inode in kept.items())
    assert len(os.listdir("out")) == 62
    assert len({(tmp_path / f"out/{number}.npy").read_bytes() for number in range(60)}) == 1


def test_memory_does_not_grow_with_the_recording():
    write_audio("long.wav", np.tile(noise(1_000_000), 20), 16000)
    tracemalloc.start()
    run("features", "long.wav", "-o", "out")
    assert tracemalloc.get_traced_memory()[1] < 40e6  # The samples alone would take 80 MB.
    tracemalloc.stop()


def test_long_work_shows_progress(monkeypatch):
    monkeypatch.setattr(console, "_LOG_LINE_SECONDS", 0)
    assert "Writing features: 3 of 3" in run("features", "in", "-o", "out").stderr


def test_a_name_that_the_locale_cannot_spell_is_an_error_with_the_cure(tmp_path):
    (tmp_path / "m.csv").write_text("path\n공/공.wav\n", encoding="utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "fastspeech", "features", tmp_path / "m.csv", "-o", tmp_path / "out"]
    done = subprocess.run(command, env=plain, capture_output=True, text=True)
    assert done.returncode == 1
    assert "PYTHONUTF8=1" in done.stderr
    assert "Traceback" not in done.stderr
