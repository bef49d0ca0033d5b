import csv
import json
import shutil

import pytest
from commands import rows_of, run

import fastspeech as fs
from fastspeech.experiments.synthetic import SYLLABLES, syllables, write_syllables


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """`plain` has only recordings and their transcripts."""
    folder = tmp_path_factory.mktemp("syllables")
    write_syllables(syllables(speakers=2, takes=3, labels=SYLLABLES[::7]), folder)
    shutil.copytree(folder / "train", folder / "plain", ignore=shutil.ignore_patterns("*.TextGrid"))
    run("train", "aligner", folder / "plain", "-o", folder / "a.model", "--lexicon", "hangul")
    return folder


def test_a_folder_becomes_textgrids_that_praat_opens(corpus, tmp_path):
    parselmouth = pytest.importorskip("parselmouth")
    result = run("align", corpus / "plain", "-o", tmp_path, "--lexicon", "hangul", "--table", tmp_path / "t.csv")
    assert "boundaries" not in result.stderr
    grids = list(tmp_path.rglob("*.TextGrid"))
    assert len(grids) == 64
    for path in grids:
        grid = parselmouth.read(str(path))
        assert [parselmouth.praat.call(grid, "Get tier name", tier) for tier in (1, 2)] == ["words", "phones"]
        assert parselmouth.praat.call(grid, "Get label of interval", 1, 2) == path.name[0]
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [row["tier"] for row in rows] == (["words"] * 3 + ["phones"] * 5) * 64


def test_it_says_when_it_learns_from_boundaries(corpus, tmp_path):
    result = run("train", "aligner", corpus / "train", "-o", tmp_path / "b.model", "--lexicon", "hangul")
    assert "boundaries of 64 of 64" in result.stderr
    flat, taught = (
        json.loads(run("evaluate", model, corpus / "test.csv", "--json").stdout)["phone_ends"]
        for model in (corpus / "a.model", tmp_path / "b.model")
    )
    assert flat["count"] == taught["count"] == 96
    assert taught["mean_ms"] < flat["mean_ms"] < 20


def test_a_wrong_transcript_heads_the_list_and_a_missing_one_is_named(corpus, tmp_path):
    shutil.copytree(corpus / "plain", tmp_path / "in")
    wrong, missing = sorted(tmp_path.glob("in/*.txt"))[:2]
    wrong.write_text("풀 킴", "utf-16")
    missing.unlink()
    result = run("align", tmp_path / "in", "--model", corpus / "a.model", "-o", tmp_path / "out", status=1)
    assert f"{missing.stem}.wav: it has no transcript" in result.stderr
    assert next((row["path"], row["fits"]) for row in rows_of(result)) == (str(wrong.with_suffix(".wav")), "no")
    assert len(list(tmp_path.glob("out/**/*.TextGrid"))) == 63


def test_corrected_textgrids_are_never_replaced_unasked(corpus):
    before = {path: path.read_bytes() for path in corpus.glob("test/*.TextGrid")}
    run("align", corpus / "test", "--model", corpus / "a.model", "-o", corpus / "test", status=1)
    assert {path: path.read_bytes() for path in before} == before


def test_a_lab_file_without_times_is_a_transcript_and_a_lexicon_a_file(corpus, tmp_path):
    entries = {}
    for path in corpus.glob("train/*.wav"):
        shutil.copy(path, tmp_path)
        (tmp_path / f"{path.stem}.lab").write_text(f"{path.name[0]}.\n", "utf-8")
        entries[path.name[0]] = " ".join(fs.read_annotation(path.with_suffix(".TextGrid"))["phones"].labels)
    lines = [f"{word}\t{phones}" for word, phones in entries.items()]
    arguments = "align", tmp_path, "-o", tmp_path / "out", "--lexicon", tmp_path / "words.dict"
    (tmp_path / "words.dict").write_text("\n".join(lines[2:]), "utf-8")
    assert "lacks 2 words" in run(*arguments, status=1).stderr
    (tmp_path / "words.dict").write_text("\n".join(lines), "utf-8")
    run(*arguments)
    for path in tmp_path.glob("out/*.TextGrid"):
        assert " ".join(fs.read_annotation(path)["phones"].labels) == entries[path.name[0]]
