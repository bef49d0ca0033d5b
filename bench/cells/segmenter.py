"""The segmenter against the paper's recipe built from librosa and the fastest SVM, on 15,000 frames."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import fastspeech as fs
from bench.accuracy.boundaries_data import TIERS, read_part, scores
from bench.data import corpus, speech
from bench.race import Cell, Race

PEER = "librosa + intelex"


def _no_worse(reference: Any, ours: Any, theirs: Any, name: str) -> None:
    assert scores(reference, ours).detection()["f1"] > scores(reference, theirs).detection()["f1"] - 0.03, name


def command_line(name: str, threads: int) -> Race:
    """Cold processes on both sides, from audio files to TextGrids."""
    folder, (clips, reference) = tempfile.TemporaryDirectory(), read_part(name, "test")

    def run(*commands: list[Any]) -> None:
        for command in commands:
            subprocess.run(
                [sys.executable, "-m", *command], check=True, capture_output=True, cwd=Path(__file__).parents[2]
            )

    def agree(_ours: None, _theirs: None, peer: str) -> None:
        sides = (
            [fs.read_annotation(Path(folder.name, side, f"{clip.name}.TextGrid"))[0] for clip in clips] for side in "ab"
        )
        _no_worse(reference, *sides, peer)

    model, ours, theirs = (Path(folder.name, part) for part in ("a.model", "a", "b"))
    train = ["fastspeech", "train", "segmenter", corpus(name) / "train.csv", "-o", model, "--tier", TIERS[name]]
    segment = ["fastspeech", "segment", model, corpus(name) / "test.csv", "-o", ours, "--overwrite"]
    return Race(
        partial(run, train, segment), {PEER: partial(run, ["bench.accuracy.boundaries_peers", name, theirs])}, agree
    )


@cache
def _in_memory(name: str, part: str, step: int = 1) -> tuple[list[Any], list[Any]]:
    clips, tiers = read_part(name, part, grouped=True)
    return [fs.read_audio(clip)[0] for clip in clips[::step]], tiers[::step]


def in_python(recipe: str, name: str, step: int, threads: int) -> Race:
    from bench.accuracy.boundaries_peers import PaperPeer

    train, (clips, reference) = _in_memory(name, "train", step), _in_memory(name, "test")
    PaperPeer().features(clips[0])  # librosa compiles on first use
    return Race(
        lambda: fs.PhoneSegmenter(recipe, n_jobs=threads).fit(*train).predict(clips),
        {PEER: lambda: PaperPeer().fit(*train).predict(clips)},
        partial(_no_worse, reference),
    )


@cache
def _fitted() -> tuple[fs.PhoneSegmenter, Any]:
    from bench.accuracy.boundaries_peers import PaperPeer

    train = _in_memory("voxangeles", "train", 20)
    return fs.PhoneSegmenter().fit(*train), PaperPeer().fit(*train)


def segment(seconds: float, threads: int) -> Race:
    (ours, peer), clips = _fitted(), [speech(seconds)]
    ours.n_jobs = threads

    def agree(found: Any, theirs: Any, name: str) -> None:
        # Different methods place different boundaries, but they must mostly hear vowels at the same times.
        vowels = [
            [
                any(a <= at / 100 < b for a, b, label, _ in tier if label == "vowel")
                for at in range(0, int(100 * seconds), 1 + int(seconds))
            ]
            for [tier] in (found, theirs)
        ]
        assert sum(a == b for a, b in zip(*vowels, strict=True)) > 0.6 * len(vowels[0]), name

    return Race(lambda: ours.predict(clips), {PEER: lambda: peer.predict(clips)}, agree, seconds)


CELLS = [
    *(
        Cell(f"Command line: train the default segmenter and segment, {name}", partial(command_line, name), suite)
        for name, suite in zip(TIERS, ["headline", "headline", "long"], strict=True)
    ),
    Cell(
        "Default segmenter: train on 4 min, 3 labels, and segment 7 min",
        partial(in_python, "default", "hillenbrand", 1),
    ),
    Cell(
        "Default segmenter: train on 1 min, 6 labels, and segment 7 min",
        partial(in_python, "default", "voxangeles", 20),
    ),
    Cell("paper-svm: train on 4 min, 3 labels, and segment 7 min", partial(in_python, "paper-svm", "hillenbrand", 1)),
    Cell("Default segmenter: segment 1 s", partial(segment, 1)),
    Cell("Default segmenter: segment 2 min", partial(segment, 120)),
]
