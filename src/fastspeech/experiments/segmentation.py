"""The experiment of Kwon, Han, Kim and Hur, "Research about auto-segmentation via SVM"."""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fastspeech.errors import InputError
from fastspeech.io.audio import Audio
from fastspeech.io.hangul import GROUPS
from fastspeech.io.recordings import Recording
from fastspeech.io.tiers import Interval, IntervalTier
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import SILENCES, TierScores, deviation, partners
from fastspeech.tasks.segmentation.paper import LABELLERS, PaperRecipe
from fastspeech.tasks.segmentation.segmenter import PhoneSegmenter, class_name

type Labelled = Sequence[tuple[Audio, IntervalTier]]
type Table = tuple[str, list[str], list[list[str]]]

TRAINING_SHARE = 0.6
PUBLISHED_DEVIATIONS = {
    "GMM": ((6.33, 6.88), (4.97, 6.29), (4.69, 6.36)),
    "SVM": ((3.45, 3.53), (7.19, 8.32), (6.59, 8.90)),
}
PUBLISHED_ERRORS = {"GMM": (23.80, 5.46, 8.15), "SVM": (20.93, 7.79, 9.07), "reference": (13.89, 3.98, 5.37)}

_ALL = "all"  # the one column of a corpus without groups
_ERROR_ROWS = {
    ("GMM", "hmm"): "GMM segments, HMMs",
    ("SVM", "hmm"): "SVM segments, HMMs",
    ("reference", "hmm"): "Reference segments, HMMs",
    ("SVM", "votes"): "SVM segments, SVM votes",
    ("reference", "votes"): "Reference segments, SVM votes",
}


@dataclass
class Reproduction:
    trained: int
    tested: int
    segmenters: dict[str, PhoneSegmenter] = field(default_factory=dict)
    training_seconds: dict[str, float] = field(default_factory=dict)
    scores: dict[str, TierScores] = field(default_factory=lambda: defaultdict(TierScores))
    phonemes: Counter[str] = field(default_factory=Counter)  # by group
    mistakes: dict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def groups(self) -> list[str]:
        return sorted(self.phonemes, key=lambda name: GROUPS.index(name) if name in GROUPS else len(GROUPS))

    def deviation(self, method: str, group: str) -> dict[str, Any]:
        """Of the group's starts, or of its ends if it always starts the recording."""
        scores, shift = self.scores[method], self.segmenters[method].frame_shift
        if not self.segmenters[method].groups_:
            return deviation(scores.nearest, shift)
        return deviation(scores.groups[group].starts or scores.groups[group].ends, shift)

    def errors(self, segments: str, labeller: str) -> dict[str, float]:
        """Phoneme error in percent, by group."""
        return {group: 100 * self.mistakes[segments, labeller][group] / self.phonemes[group] for group in self.groups}

    def summary(self) -> dict[str, Any]:
        return {
            "trained": self.trained,
            "tested": self.tested,
            "training_seconds": self.training_seconds,
            "f1": {method: scores.detection()["f1"] for method, scores in self.scores.items()},
            "deviation": {
                method: {group: self.deviation(method, group) for group in self.groups} for method in self.scores
            },
            "phoneme_error_percent": {name: self.errors(*key) for key, name in _ERROR_ROWS.items()},
            "published": {"deviation_frames": PUBLISHED_DEVIATIONS, "phoneme_error_percent": PUBLISHED_ERRORS},
        }

    def tables(self) -> Iterator[Table]:
        """A title, a header and rows for each of the paper's tables."""
        header = ["", *self.groups, *(f"published {group}" for group in GROUPS)]
        rows = []
        for method, published in PUBLISHED_DEVIATIONS.items():
            ours = [
                (each["mean_frames"], each["sd_frames"]) for each in map(partial(self.deviation, method), self.groups)
            ]
            rows.append(
                [method, *("-" if mean is None else f"{mean:.2f} ({sd:.2f})" for mean, sd in [*ours, *published])]
            )
        yield "Deviation from the reference boundaries, in frames of 3.75 ms: mean (SD)", header, rows
        rows = []
        for (segments, labeller), name in _ERROR_ROWS.items():
            printed = [f"{error:.2f}" if labeller == "hmm" else "-" for error in PUBLISHED_ERRORS[segments]]
            rows.append([name, *(f"{error:.2f}" for error in self.errors(segments, labeller).values()), *printed])
        yield "Phoneme error, %", header, rows


def synthetic_parts() -> tuple[Labelled, Labelled]:
    """The synthetic syllables: three takes train and two test."""
    from fastspeech.experiments.synthetic import syllables

    clips = syllables()
    train, test = ([(clip.audio, clip.phones) for clip in clips if clip.training == wanted] for wanted in (True, False))
    return train, test


def split(recordings: Sequence[Recording]) -> tuple[list[bool], str]:
    """Which recordings train, and what they were split by: take if there are several, else speaker, else file."""
    for kind, attribute in [("take", "take"), ("speaker", "speaker"), ("file", "path")]:
        keys = [getattr(recording, attribute) for recording in recordings]
        if all(keys) and len(distinct := sorted(set(keys), key=lambda key: (len(key), key))) > 1:
            # Speakers and files are dealt out, since neighbours in a list tend to be alike.
            order = distinct if kind == "take" else np.random.default_rng(0).permutation(distinct).tolist()
            training = set(order[: round(TRAINING_SHARE * len(order))])
            return [key in training for key in keys], kind
    raise InputError("One recording cannot both train and test. Give at least two.")


def reproduce(
    train: Labelled, test: Labelled, groups: Any = "hangul", max_frames: int | None = None, n_jobs: int | None = None
) -> Reproduction:
    """Train both of the paper's recipes on (audio, tier) pairs, and score them on others."""
    result = Reproduction(len(train), len(test))
    for method in PUBLISHED_DEVIATIONS:
        segmenter = PhoneSegmenter(f"paper-{method.lower()}", groups=groups, max_frames=max_frames, n_jobs=n_jobs)
        started = time.perf_counter()
        result.segmenters[method] = segmenter.fit(*zip(*train, strict=True))
        result.training_seconds[method] = time.perf_counter() - started
        outcomes = map_files(partial(_run, segmenter, method), test, n_jobs, f"Segmenting by {method}")
        for (_, tier), outcome in zip(test, outcomes, strict=True):
            _tally(result, method, tier, *outcome)
    return result


type Names = dict[tuple[str, str], list[str | None]]  # by segments and labeller, each reference interval's name


def _run(
    segmenter: PhoneSegmenter, method: str, pair: tuple[Audio, IntervalTier]
) -> tuple[list[Interval], list[Interval], list[Interval], Names]:
    """The found phones, the reference's groups, the found groups, and the names given to the reference's intervals."""
    audio, tier = pair
    model, grouped = segmenter.model_, bool(segmenter.groups_)
    assert isinstance(model, PaperRecipe)
    blocks = list(model.classified(audio))
    found = {name: segmenter.as_tier(segments) for name, segments in model.cut(blocks).items()}
    phones = found[segmenter.chosen_labeller]
    truth, guess = (_places(segmenter, each) for each in (tier, phones))
    matches = partners(truth, guess)
    names: Names = {}
    for labeller in LABELLERS:
        named, starts = found[labeller].labels, [item.start for item in found[labeller]]
        names[method, labeller] = [match and named[bisect_right(starts, match.start) - 1] for match in matches]
    if method == "SVM":
        classes = [
            class_name(segmenter.groups_, item.label, place.label) for item, place in zip(tier, truth, strict=True)
        ]
        edges = np.array([*(item.start for item in tier), tier.end])
        for labeller, numbers in model.name_segments(blocks, edges, classes if grouped else None).items():
            names["reference", labeller] = [segmenter.class_labels_[number] for number in numbers]
    return phones.items, truth, guess, names


def _places(segmenter: PhoneSegmenter, tier: IntervalTier) -> list[Interval]:
    groups = segmenter.groups_of(tier.labels) if segmenter.groups_ else [_ALL] * len(tier)
    return [item._replace(label=group) for item, group in zip(tier, groups, strict=True)]


def _tally(
    result: Reproduction,
    method: str,
    tier: IntervalTier,
    phones: list[Interval],
    truth: list[Interval],
    guess: list[Interval],
    names: Names,
) -> None:
    result.scores[method].add(tier, phones, (truth, guess))
    for at, (item, place) in enumerate(zip(tier, truth, strict=True)):
        if item.label not in SILENCES and place.label not in SILENCES:
            result.phonemes[place.label] += method == "SVM"
            for key, given in names.items():
                result.mistakes[key][place.label] += given[at] != item.label
