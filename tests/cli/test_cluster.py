"""Corpus jobs on a real Dask cluster of two worker processes on the loopback address."""

import os
import signal
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from click.testing import CliRunner

import fastspeech as fs
from fastspeech.cli import main
from fastspeech.io.audio import write_audio
from fastspeech.tasks.corpus import map_files, sum_batches

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    scratch = str(tmp_path_factory.mktemp("dask"))
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=scratch, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def paths(client, tmp_path, monkeypatch):
    """Relative, while the workers run in another folder."""
    monkeypatch.chdir(tmp_path)
    paths = [f"in/{number:02}.wav" for number in range(40)]
    for number, path in enumerate(paths):
        write_audio(path, np.random.default_rng(number).normal(0, 0.1, 2000 + number), 16000)
    return paths


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_features_equal_the_local_ones(client, paths):
    Path("in/bad.wav").touch()
    before = tasks_done(client)
    for options in (["-o", "here"], ["-o", "there", "--scheduler", client.scheduler.address]):
        result = CliRunner().invoke(main, ["features", "in", *options], catch_exceptions=False)
        assert result.exit_code == 1
        assert "bad.wav: the file is empty" in result.stderr
    assert tasks_done(client) > before
    assert len(contents("here")) == len(paths)
    assert contents("there") == contents("here")


@pytest.mark.parametrize(
    "command", ["recognize words.model digits/train", "segment segmenter.model syllables/test -o {}"]
)
def test_labels_equal_the_local_ones(client, demo_run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(demo_run[0])
    before = tasks_done(client)
    here = CliRunner().invoke(main, command.format(tmp_path / "here"))
    there = CliRunner().invoke(main, f"{command.format(tmp_path / 'there')} --scheduler {client.scheduler.address}")
    assert (here.exit_code, there.exit_code) == (0, 0)
    assert tasks_done(client) > before
    assert len(here.stdout.splitlines()) > 10
    assert (there.stdout, contents(tmp_path / "there")) == (here.stdout, contents(tmp_path / "here"))


def test_statistics_add_in_the_same_order(client):
    batches = list(np.random.default_rng(0).normal(size=(20, 50, 3)).astype(np.float32))
    work, before = partial(np.sum, axis=0), tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        remote = sum_batches(work, batches)
    assert tasks_done(client) == before + 20
    np.testing.assert_array_equal(remote, sum_batches(work, batches))


def test_a_worker_killed_midway_changes_nothing(client, paths, tmp_path):
    extractor, workers = fs.NMFFeatures().fit(paths), set(client.run(os.getpid).values())

    def work(path):
        if path.endswith("20.wav") and os.getpid() in workers and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.005)
        return extractor(path)

    with joblib.parallel_config(backend="dask"):
        remote = list(map_files(work, paths))
    assert (tmp_path / "killed").exists()
    for found, path in zip(remote, paths, strict=True):
        np.testing.assert_array_equal(found, extractor(path))
