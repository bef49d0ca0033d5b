import os

import pytest
from click.testing import CliRunner

import fastspeech as fs
from fastspeech.cli import main


def test_the_demo_leaves_things_to_look_at_and_commands_that_run(demo_run):
    folder, printed = demo_run
    assert all(word in printed for word in ("synthetic", "97.50", "6.33 (6.88)", "fastspeech align"))
    found = sorted((folder / "syllables/found").iterdir())
    assert [path.stem for path in found] == sorted(path.stem for path in (folder / "syllables/test").glob("*.wav"))
    assert fs.read_annotation(found[0]).names == ["phones", "groups", "syllables"]
    assert len(fs.load(folder / "words.model").classes_) == 10
    suggested = printed.partition("Try the models:\n")[2].partition("\n\n")[0].splitlines()
    assert [CliRunner().invoke(main, line.strip().removeprefix("fastspeech")).exit_code for line in suggested] == [0, 0]


def test_the_demo_replaces_nothing(tmp_path):
    (tmp_path / "words.model").write_text("mine")
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path)])
    assert result.exit_code == 1
    assert "--overwrite" in result.stderr
    assert os.listdir(tmp_path) == ["words.model"]


def test_a_second_demo_takes_a_new_folder(tmp_path, monkeypatch):
    def stop(folder):
        raise LookupError(folder)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fastspeech.experiments.demo.show_words", stop)
    os.mkdir("fastspeech-demo")
    with pytest.raises(LookupError, match="fastspeech-demo-2"):
        CliRunner().invoke(main, ["demo"], catch_exceptions=False)
