"""The tables of docs/boundaries.md: trained on train.csv, scored on test.csv, with no transcript."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from unittest import mock

import numpy as np

import fastspeech as fs
from bench.accuracy.boundaries_data import TIERS, cells, read_part
from bench.report import markdown
from fastspeech.experiments.segmentation import reproduce, synthetic_parts
from fastspeech.tasks.scoring import merged, partners
from fastspeech.tasks.segmentation import default, evidence, lessons
from fastspeech.tasks.segmentation.blocks import Segments, run_starts
from fastspeech.tasks.segmentation.segmenter import doubt

MINUTES = (0.25, 0.5, 1, 2, 4, 8)

part = cache(read_part)


@cache
def trained(name: str, recipe: str = "default") -> fs.PhoneSegmenter:
    return fs.PhoneSegmenter(recipe).fit(*part(name, "train"))


def row(title: str, make: Callable[[str], Any]) -> dict[str, str]:
    """`make` gives a corpus's fitted segmenter, or None to leave it out."""
    columns = {"": title}
    for name in TIERS:
        if segmenter := make(name):
            clips, tiers = part(name, "test")
            columns |= cells(name, tiers, segmenter.predict(clips))
    return columns


def peers() -> Iterator[dict[str, str]]:
    from bench.accuracy.boundaries_peers import PaperPeer, TunedPeer

    for title, peer in [("the paper's recipe", PaperPeer), ("context, a network and Viterbi", TunedPeer)]:
        yield row(f"librosa + scikit-learn: {title}", lambda name, peer=peer: peer().fit(*part(name, "train", True)))


def recipes() -> Iterator[dict[str, str]]:
    for recipe in ("paper-gmm", "paper-svm", "default"):
        yield row(f"`{recipe}`", lambda name, recipe=recipe: trained(name, recipe))


def by_minutes() -> Iterator[dict[str, str]]:
    def fit(name: str, minutes: float) -> fs.PhoneSegmenter | None:
        clips, tiers = part(name, "train")
        order = np.random.default_rng(0).permutation(len(clips))
        totals = np.cumsum([tiers[at].end for at in order]) / 60
        chosen = order[: abs(totals - minutes).argmin() + 1]
        if minutes > totals[-1]:
            return None
        return fs.PhoneSegmenter().fit([clips[at] for at in chosen], [tiers[at] for at in chosen])

    for minutes in MINUTES:
        yield row(f"{minutes:g} min", lambda name, minutes=minutes: fit(name, minutes))
    whole = ", ".join(f"{sum(tier.end for tier in part(name, 'train')[1]) / 60:.0f}" for name in TIERS)
    yield row(f"All: {whole} min", trained)


def _each_frame_alone(_: object, blocks: Any) -> Segments:
    [(rows, seconds)] = blocks
    labels = rows[:, : -lessons.PLACES].argmax(axis=1) // lessons.PHASES
    starts = run_starts(labels)
    edges = np.array([0, *evidence.place_boundaries(rows, starts[1:]), seconds])
    return Segments(edges, labels[starts], np.ones(len(starts)))


def ingredients() -> Iterator[dict[str, str]]:
    plain = dict.fromkeys(["PACE_CHANGE", "BAND_SHIFT", "COLOURING", "NOISY_SHARE", "NARROW_SHARE"], 0)
    in_training: dict[str, AbstractContextManager[Any]] = {
        "context: the network sees one frame": mock.patch.object(evidence, "DILATIONS", ()),
        "varied pace, voice, channel and noise in training": mock.patch.multiple(lessons, **plain),
    }
    in_decoding: dict[str, AbstractContextManager[Any]] = {
        "label order and durations: each frame's best label": mock.patch.object(
            default.NetworkRecipe, "decode", _each_frame_alone
        ),
        "the boundary odds in the search": mock.patch.multiple(default, BOUNDARY_WEIGHT=0, ENTRY_BONUS=0),
        "boundaries between frames": mock.patch.object(
            default, "place_boundaries", lambda _, at: at * evidence.FRAME_SHIFT
        ),
    }
    yield row("Everything", trained)
    for title, change in (in_training | in_decoding).items():
        with change:
            # A copy has no search graph yet, so it builds one with the change.
            yield row(
                f"Without {title}",
                trained.__wrapped__ if title in in_training else lambda name: copy.deepcopy(trained(name)),
            )


def confidences() -> Iterator[dict[str, str]]:
    """A segment is right if the reference has its label there, with both edges within 20 ms."""
    for name in TIERS:
        clips, tiers = part(name, "test")
        found, right = trained(name).predict(clips), []
        for guess, truth in zip(found, tiers, strict=True):
            pairs = zip(guess, partners(guess.items, merged(truth)), strict=True)
            right.append([bool(b) and max(abs(a.start - b.start), abs(a.end - b.end)) <= 0.02 for a, b in pairs])
        sure, hits = np.array([item.confidence for tier in found for item in tier]), np.concatenate(right)
        columns = {"": name}
        for title, low, high in [("under 0.5", 0, 0.5), ("0.5 to 0.8", 0.5, 0.8), ("over 0.8", 0.8, 2)]:
            own = (low <= sure) & (sure < high)
            columns[f"Right, of confidence {title}"] = f"{hits[own].mean():.0%} of {own.sum():,}" if own.any() else "-"
        ranked = np.argsort([doubt(tier)[0] for tier in found])
        for title, files in zip(["first tenth", "rest"], np.split(ranked, [len(ranked) // 10]), strict=True):
            columns[f"Right, in the {title} of the list"] = f"{np.concatenate([right[at] for at in files]).mean():.0%}"
        yield columns


def main() -> None:
    for title, rows in [
        ("Boundaries", [*peers(), *recipes()]),
        ("Against minutes labelled", by_minutes()),
        ("What each ingredient is worth", ingredients()),
        ("Confidence", confidences()),
    ]:
        print(f"### {title}\n\n{markdown(list(rows))}\n", flush=True)
    for title, header, lines in reproduce(*synthetic_parts()).tables():
        print(
            f"### {title} (synthetic speech)\n\n{markdown([dict(zip(header, line, strict=True)) for line in lines])}\n"
        )
