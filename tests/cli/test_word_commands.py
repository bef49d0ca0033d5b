import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import rows_of, run

import fastspeech as fs


@pytest.fixture(scope="module")
def demo(demo_run):
    return demo_run[0]


@pytest.fixture(scope="module")
def string(demo, tmp_path_factory):
    paths = [min(folder.iterdir()) for folder in sorted(demo.glob("digits/test/*"))[:4]]
    samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    soundfile.write(path := tmp_path_factory.mktemp("string") / "string.wav", samples, 16000)
    return path, samples, [each.parent.name for each in paths]


def test_a_folder_trains_and_a_bad_file_is_named_among_good_ones(demo, tmp_path):
    shutil.copytree(demo / "digits/train", tmp_path / "in")
    (tmp_path / "in/일/broken.wav").write_bytes(b"")
    assert "broken.wav" in run("train", "words", tmp_path / "in", "-o", tmp_path / "a.model", status=1).stderr
    result = run("recognize", tmp_path / "a.model", tmp_path / "in", status=1)
    assert "broken.wav" in result.stderr
    rows = rows_of(result)
    assert len(rows) == len(list(demo.glob("digits/train/*/*.wav")))
    assert all(row["label"] == Path(row["path"]).parent.name and 0 < float(row["confidence"]) <= 1 for row in rows)


def test_alternatives_and_silence(demo, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(16000), 16000)
    clip = min(demo.glob("digits/test/*/*.wav"))
    rows = rows_of(run("recognize", demo / "words.model", clip, tmp_path / "quiet.wav", "--n-best", 3))
    assert [row["label"] for row in rows][::3] == [clip.parent.name, ""]


def test_evaluate_by_speaker(demo):
    arguments = "evaluate", demo / "words.model", demo / "digits/test.csv", "--by", "speaker"
    scores = json.loads(run(*arguments, "--json").stdout)
    assert 0.9 < scores["interval"][0] < scores["accuracy"] <= scores["interval"][1]
    assert sum(each["total"] for each in scores["speakers"].values()) == scores["total"]
    assert f"{scores['accuracy']:.2%}" in run(*arguments).stdout


def test_adapt_writes_another_model(demo, tmp_path):
    run("train", "words", demo / "digits/train", "--adapt", demo / "words.model", "-o", tmp_path / "mine.model")
    before, after = (fs.load(path) for path in (demo / "words.model", tmp_path / "mine.model"))
    assert after.classes_.tolist() == before.classes_.tolist()
    assert not np.array_equal(after.models_[0].means, before.models_[0].means)


def test_connected_words(demo, string):
    path, _, labels = string
    assert rows_of(run("recognize", demo / "words.model", path, "--continuous"))[0]["label"] == " ".join(labels)
    rows = rows_of(run("recognize", demo / "words.model", path, "--times"))
    times = [float(row[edge]) for row in rows for edge in ("start", "end")]
    assert ([row["label"] for row in rows], times) == (labels, sorted(times))


def test_listen_prints_a_word_while_its_input_is_open(demo, string):
    path, samples, labels = string
    command = [sys.executable, "-m", "fastspeech", "listen", demo / "words.model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(samples.tobytes())
        process.stdin.flush()
        first = process.stdout.readline()
        process.stdin.close()
        lines = (first + process.stdout.read()).decode().splitlines()
    assert [line.split("\t")[2] for line in lines] == labels
    assert "not raw samples" in run("listen", demo / "words.model", input=path.read_bytes(), status=1).stderr


@pytest.mark.parametrize(("corpus", "least"), [("arabic-digits", 0.95), ("english-digits", 0.8)])
def test_recorded_digits(shared_data, tmp_path, corpus, least):
    folder = shared_data / "corpora" / corpus
    run("train", "words", folder / "fold0-train.csv", "-o", tmp_path / "a.model")
    scores = json.loads(run("evaluate", tmp_path / "a.model", folder / "fold0-unseen.csv", "--json").stdout)
    assert scores["accuracy"] >= least
