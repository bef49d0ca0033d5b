"""Word recognition beside librosa and hmmlearn. Time an installed copy, as for the other commands."""

import csv
import io
from functools import cache, partial
from pathlib import Path

import numpy as np

import fastspeech as fs
from bench import data
from bench.accuracy import words_data
from bench.cells.commands import command, new_path, python
from bench.race import Cell, Race

CORPUS = "arabic-digits"
PEER = Path(__file__).parent.parent / "words_peer.py"


def require_right(*answers: list[str], labels: np.ndarray) -> None:
    for found in answers:
        assert np.mean(np.array(found) == labels) > 0.9


def train_and_recognize(threads: int) -> Race:
    taught, tested = (data.corpus(CORPUS) / f"fold0-{part}.csv" for part in ("train", "unseen"))
    labels = np.array([row["label"] for row in csv.DictReader(tested.read_text().splitlines())])

    def ours() -> str:
        command("train", "words", taught, "-o", model := new_path(".model"), "--jobs", threads)
        return command("recognize", model, tested, "--jobs", threads)

    def agree(ours: str, theirs: str, _: str) -> None:
        tables = (csv.DictReader(io.StringIO(output), delimiter="\t") for output in (ours, theirs))
        require_right(*([row["label"] for row in table] for table in tables), labels=labels)

    # The peer does both steps in one process, which spares it a second import.
    return Race(ours, {"librosa + hmmlearn": partial(python, PEER, taught, tested, OMP_NUM_THREADS="1")}, agree)


@cache
def peer_models() -> dict:
    from bench import words_peer

    return words_peer.train(*words_data.training(CORPUS, 0)[:2])


def fit(threads: int) -> Race:
    from bench import words_peer

    clips, labels, *_ = words_data.training(CORPUS, 0)

    def agree(ours: fs.WordRecognizer, theirs: dict, _: str) -> None:
        require_right(ours.predict(clips), [words_peer.recognize(theirs, clip) for clip in clips], labels=labels)

    return Race(
        lambda: fs.WordRecognizer(n_jobs=threads).fit(clips, labels),
        {"librosa + hmmlearn": partial(words_peer.train, clips, labels)},
        agree,
    )


def recognize(count: int, threads: int) -> Race:
    from bench import words_peer

    tested, model, hmms = words_data.unseen(CORPUS, 0), words_data.trained(CORPUS, 0), peer_models()
    clips, labels = tested.samples[:: 800 // count], tested.labels[:: 800 // count]
    return Race(
        partial(model.set_params(n_jobs=threads).predict, clips),
        {"librosa + hmmlearn": lambda: [words_peer.recognize(hmms, clip) for clip in clips]},
        lambda ours, theirs, _: require_right(ours, theirs, labels=labels),
        audio_seconds=sum(map(len, clips)) / data.RATE,
    )


CELLS = [
    Cell("Command line: train on 100 words, recognise 800", train_and_recognize, "headline", target=10),
    Cell("Words: train on 100 clips", fit),
    Cell("Words: recognise 200 clips", partial(recognize, 200)),
    Cell("Words: recognise one clip", partial(recognize, 1), threads=1),
]
