"""The tables of docs/alignment.md: trained on transcripts.csv, scored on the files of test.csv."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

import fastspeech as fs
from bench.accuracy import boundaries
from bench.accuracy.boundaries_data import TIERS, vowel_edges
from bench.cells.commands import command
from bench.data import corpus
from bench.report import markdown
from fastspeech.io.manifests import collect
from fastspeech.tasks.alignment.evaluation import AlignmentScores

Rows = Iterator[dict[str, str]]

CORPORA = ("russian-sentences", "hillenbrand", "voxangeles")


@cache
def transcripts(name: str) -> dict[str, str]:
    return {row.path: row.read_transcript() for row in collect([corpus(name) / "transcripts.csv"], sidecars=False)}


@cache
def part(name: str, which: str) -> dict[str, fs.IntervalTier]:
    return {row.path: row.read_tier(TIERS[name]) for row in collect([corpus(name) / f"{which}.csv"])}


@cache
def trained(name: str, marked: int = 0) -> fs.Aligner:
    """With the boundaries of up to `marked` files of train.csv."""
    tiers, texts = part(name, "train"), transcripts(name)
    chosen = np.random.default_rng(0).permutation(list(tiers))[:marked]
    known = {path: tiers[path] for path in chosen}
    return fs.Aligner().fit(list(texts), texts.values(), [known.get(path) for path in texts])


def aligned(name: str, aligner: fs.Aligner) -> list[Any]:
    paths = list(part(name, "test"))
    return aligner.predict(paths, [transcripts(name)[path] for path in paths])


def cell(name: str, found: Sequence[fs.IntervalTier]) -> str:
    """Hillenbrand's only real boundaries are the vowel's."""
    reference = part(name, "test").values()
    if name == "hillenbrand":
        errors = np.subtract(list(map(vowel_edges, found)), list(map(vowel_edges, reference))).ravel()
    else:
        scores = AlignmentScores()
        for pair in zip(reference, found, strict=True):
            scores.add(*pair)
        errors = np.array(scores.ends)
    return f"{np.mean(abs(errors) <= 0.02 + 1e-9):.1%} ({1000 * abs(errors).mean():.1f} ms)"


def accuracy() -> Rows:
    for title, marked in [("Transcripts alone", 0), ("And 10 files' boundaries", 10), ("And train.csv's", 10**6)]:
        tiers = {name: [grid["phones"] for grid in aligned(name, trained(name, marked))] for name in CORPORA}
        yield {"Within 20 ms (mean error)": title} | {name: cell(name, tiers[name]) for name in CORPORA}


def beside_the_segmenter() -> Rows:
    class Reading:
        def __init__(self, name: str) -> None:
            self.predict = lambda _: [grid["phones"] for grid in aligned(name, trained(name, 10**6))]

    yield boundaries.row("Segmenter", lambda name: name != "voxangeles" and boundaries.trained(name))
    yield boundaries.row("Aligner", lambda name: name != "voxangeles" and Reading(name))


def wrong_transcripts() -> Rows:
    for title, shift in [("Its own", 0), ("Another file's", 7)]:
        row = {"Reported, given the transcript": title}
        for name in CORPORA:
            paths, reported = list(part(name, "test")), []
            for path, other in zip(paths, np.roll(paths, shift), strict=True):
                if not shift or transcripts(name)[other] != transcripts(name)[path]:
                    try:
                        reported.append(bool(trained(name).align(path, transcripts(name)[other]).doubts))
                    except fs.SequenceTooShortError:
                        reported.append(True)
            row[name] = f"{np.mean(reported):.1%}"
        yield row


def times() -> Rows:
    """Through the command line; the best of three."""

    def seconds(*arguments: object) -> str:
        spent = []
        for _ in range(3):
            began = time.perf_counter()
            command(*arguments, "--overwrite")
            spent.append(time.perf_counter() - began)
        return f"{min(spent):.2f} s"

    for name in CORPORA:
        with tempfile.TemporaryDirectory() as folder:
            trained(name).save(model := os.path.join(folder, "a.model"))
            path, text = next(iter(transcripts(name).items()))
            with open(one := os.path.join(folder, "one.csv"), "w", encoding="utf-8") as file:
                file.write(f"path\ttranscript\n{path}\t{text}\n")
            yield {
                "Corpus": name,
                "Train and align": seconds("align", corpus(name) / "transcripts.csv", "-o", folder),
                "Cold process, one file": seconds("align", one, "--model", model, "-o", folder),
            }


def main() -> None:
    logging.getLogger("fastspeech").setLevel(logging.ERROR)
    for table in (accuracy, beside_the_segmenter, wrong_transcripts, times):
        print(f"### Alignment: {table.__name__.replace('_', ' ')}\n\n{markdown(list(table()))}\n", flush=True)
