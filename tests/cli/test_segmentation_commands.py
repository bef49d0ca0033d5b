import csv
import json
import shutil

import pytest
from commands import run

import fastspeech as fs
from fastspeech.experiments.synthetic import SYLLABLES, syllables, write_syllables


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("syllables")
    write_syllables(syllables(speakers=2, takes=3, labels=SYLLABLES[::19]), folder)
    run("train", "segmenter", folder / "train", "-o", folder / "a.model", "--groups", "hangul", "--max-frames", 80_000)
    return folder


def test_segment_writes_what_praat_opens_and_lists_the_doubtful(corpus, tmp_path):
    parselmouth = pytest.importorskip("parselmouth")
    listed = run("segment", corpus / "a.model", corpus / "test.csv", "-o", tmp_path, "--check", 3).stdout.splitlines()
    assert listed[0].split("\t")[:2] == ["path", "confidence"]
    confidences = [float(line.split("\t")[1]) for line in listed[1:]]
    assert len(confidences) == 3
    assert confidences == sorted(confidences)
    grids = list(tmp_path.rglob("*.TextGrid"))
    assert len(grids) == 12
    for path in grids:
        grid = parselmouth.read(str(path))
        assert [parselmouth.praat.call(grid, "Get number of intervals", tier) for tier in (1, 2, 3)] == [5, 5, 3]


def test_the_table_has_every_segment_also_after_resuming(corpus, tmp_path):
    def rows(*options):
        run("segment", corpus / "a.model", corpus / "test.csv", "-o", tmp_path, "--table", tmp_path / "t.csv", *options)
        return list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))

    first = rows()
    assert [row["group"] for row in first] == ["", "initial", "medial", "final", ""] * 12
    for row in first:
        assert float(row["duration_ms"]) == pytest.approx(1000 * (float(row["end"]) - float(row["start"])), abs=0.01)
    next(tmp_path.rglob("*.TextGrid")).unlink()
    assert [row | {"confidence": ""} for row in rows("--resume")] == [row | {"confidence": ""} for row in first]


def test_nothing_of_the_users_is_replaced(corpus, tmp_path):
    before = {path: path.read_bytes() for path in [corpus / "test.csv", *corpus.glob("test/*.TextGrid")]}
    run("segment", corpus / "a.model", corpus / "test", "-o", corpus / "test", status=1)
    table = ["--table", corpus / "test.csv", "--overwrite"]
    assert "not a table" in run("segment", corpus / "a.model", corpus / "test", "-o", tmp_path, *table, status=1).stderr
    assert {path: path.read_bytes() for path in before} == before


def test_evaluate_by_speaker(corpus):
    arguments = "evaluate", corpus / "a.model", corpus / "test.csv", "--by", "speaker"
    scores = json.loads(run(*arguments, "--json").stdout)
    assert (scores["reference_boundaries"], list(scores["groups"])) == (48, ["initial", "medial", "final"])
    assert scores["f1"] > 0.8
    assert [each["files"] for each in scores["speakers"].values()] == [6, 6]
    assert f"{scores['f1']:.3f}" in run(*arguments).stdout


def test_a_bad_annotation_is_named_and_the_others_train(corpus, tmp_path):
    shutil.copytree(corpus / "test", tmp_path / "in")
    bad = next(tmp_path.glob("in/*.TextGrid"))
    bad.write_bytes(bad.read_bytes()[:400])
    (tmp_path / "groups.txt").write_text(
        "".join(f"{c}\tC\n" for c in "ㅂㄷㄱㅍㅌㅋㄴㄹㅁ") + "".join(f"{v}\tV\n" for v in "ㅏㅓㅗㅜㅡㅣ"), "utf-8"
    )
    train = "train", "segmenter", tmp_path / "in", "-o", tmp_path / "b.model", "--recipe", "paper-gmm"
    assert bad.name in run(*train, "--groups", tmp_path / "groups.txt", status=1).stderr
    assert fs.load(tmp_path / "b.model").annotate(bad.with_suffix(".wav"))["groups"].labels == ["", "C", "V", "C", ""]
    scores = json.loads(run("evaluate", tmp_path / "b.model", corpus / "test", "--json").stdout)
    assert list(scores["phoneme_error_by_labeller"]) == ["hmm", "votes"]
    assert "'phones'" in run(*train, "--tier", "words", status=1).stderr


@pytest.mark.parametrize(
    ("groups", "columns"), [(["--groups", "hangul"], ["initial", "medial", "final"]), ([], ["all"])]
)
def test_reproduce_on_given_recordings(corpus, groups, columns):
    arguments = "reproduce", "segmentation", corpus / "train.csv", corpus / "test.csv", "--max-frames", 2000, *groups
    result = json.loads(run(*arguments, "--json").stdout)
    assert (result["corpus"], result["trained"], result["tested"]) == ("split by take", 24, 12)
    assert list(result["deviation"]["SVM"]) == columns
    assert result["deviation"]["SVM"][columns[0]]["mean_frames"] < 5
    assert max(result["phoneme_error_percent"]["Reference segments, HMMs"].values()) < 50
    assert "3.45 (3.53)" in run(*arguments).stdout
