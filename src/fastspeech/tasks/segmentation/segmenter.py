"""Finds phone boundaries and labels in audio, without a transcript."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from fastspeech._native.threads import thread_count
from fastspeech.errors import InputError
from fastspeech.features.extractor import as_clips
from fastspeech.io import hangul
from fastspeech.io.audio import Audio
from fastspeech.io.text import nfc
from fastspeech.io.tiers import Annotation, Interval, IntervalTier
from fastspeech.models.checks import require_choice, require_count
from fastspeech.models.estimator import Estimator
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import SILENCES, TierScores
from fastspeech.tasks.segmentation import examples
from fastspeech.tasks.segmentation.blocks import Segments
from fastspeech.tasks.segmentation.default import NetworkRecipe
from fastspeech.tasks.segmentation.paper import LABELLERS, PaperRecipe

RECIPES = ("default", "paper-svm", "paper-gmm")


class PhoneSegmenter(Estimator):
    """Learns from recordings and their tiers. docs/boundaries.md describes the recipes.

    `groups` gives each label a group: a mapping, the path of a file of two columns, or "hangul". `tier` picks the tier
    where `fit` is given whole annotations. Training draws at most `max_frames` frames: unless set, 1,000,000 for
    "default", 15,000 for "paper-svm" and 200,000 for "paper-gmm". In the paper's recipes, `labeller` says what names a
    segment: "hmm", as the paper does and the default with groups, or the frames' "votes".
    """

    def __init__(
        self,
        recipe: str = "default",
        *,
        groups: Mapping[str, str] | str | os.PathLike[str] | None = None,
        tier: str | None = None,
        max_frames: int | None = None,
        labeller: str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.groups = os.fspath(groups) if isinstance(groups, os.PathLike) else groups
        self.tier = tier
        self.max_frames = max_frames
        self.labeller = labeller
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, clips: Iterable[Audio], tiers: Iterable[Any]) -> Self:
        """Each tier is an interval tier, an annotation or its path, or a list of (start, end, label)."""
        self._check_settings()
        given = examples.annotated(examples.examples(clips, tiers, self.tier))
        groups = self._read_groups({label for example in given for label in example.tier.labels})
        # A class is a label in a group: a Korean consonant is one class as an initial, and another as a final.
        names: dict[str, tuple[str, str]] = {}
        for index, example in enumerate(given):
            pairs = list(zip(example.tier.labels, _groups_of(groups, example.tier.labels), strict=True))
            classes = [class_name(groups, *pair) for pair in pairs]
            names.update(zip(classes, pairs, strict=True))
            given[index] = examples.relabelled(example, classes)
        model: NetworkRecipe | PaperRecipe
        if self.recipe == "default":
            model = NetworkRecipe(self.max_frames, self.random_state, self.n_jobs).fit(given)
        else:
            model = PaperRecipe(self.recipe.removeprefix("paper-"), self.max_frames, self.random_state, self.n_jobs)
            model.fit(given, groups and {name: names[name][1] for name in examples.inventory(given)})
        self.model_, self.tier_, self.groups_ = model, given[0].tier.name, groups
        self.class_labels_ = [names[name][0] for name in model.labels]
        self.class_groups_ = [names[name][1] for name in model.labels]
        return self

    def segment(self, audio: Audio) -> IntervalTier:
        """Intervals that cover the recording, each with a confidence from 0 to 1."""
        return self.as_tier(self._chosen(self.alternatives(audio)))

    def annotate(self, audio: Audio) -> Annotation:
        """The tier of `segment`; with groups, also `groups`; with Hangul, also `syllables`."""
        return self.as_annotation(self._chosen(self.alternatives(audio)))

    def predict(self, clips: Iterable[Audio]) -> list[IntervalTier]:
        """`segment` for many clips, on threads or on joblib's backend."""
        self._require_fitted()
        return list(map_files(self.segment, as_clips(clips), self.n_jobs, "Segmenting"))

    def score(self, clips: Iterable[Audio], tiers: Iterable[Any]) -> float:
        """The F1 of the boundaries within 20 ms."""
        given, scores = examples.examples(clips, tiers, self.tier), TierScores()
        for example, found in zip(given, self.predict([example.audio for example in given]), strict=True):
            scores.add(example.tier, found)
        f1 = scores.detection()["f1"]
        return 1.0 if f1 is None else f1

    @property
    def labels_(self) -> list[str]:
        return sorted(set(self.class_labels_))

    @property
    def frame_shift(self) -> float:
        """Seconds from one frame to the next."""
        return self.model_.frame_shift

    def groups_of(self, labels: Sequence[str]) -> list[str]:
        """The group of each label of a tier; empty for silence and without groups."""
        return _groups_of(self.groups_, labels)

    def alternatives(self, audio: Audio) -> dict[str, Segments]:
        """The segments by what named them: "network" in the default recipe, "hmm" and "votes" in the paper's."""
        self._require_fitted()
        self.model_.n_jobs = self.n_jobs
        found = self.model_.segment(audio)
        return found if isinstance(found, dict) else {"network": found}

    @property
    def chosen_labeller(self) -> str:
        return "network" if isinstance(self.model_, NetworkRecipe) else self.labeller or LABELLERS[not self.groups_]

    def _chosen(self, alternatives: dict[str, Segments]) -> Segments:
        return alternatives[self.chosen_labeller]

    def as_tier(self, segments: Segments) -> IntervalTier:
        edges, labels = segments.edges.round(9).tolist(), [self.class_labels_[at] for at in segments.labels.tolist()]
        edges[-1] = float(segments.edges[-1])
        return IntervalTier(
            self.tier_, map(Interval, edges[:-1], edges[1:], labels, segments.confidences.tolist(), strict=True)
        )

    def as_annotation(self, segments: Segments) -> Annotation:
        phones = self.as_tier(segments)
        if not self.groups_:
            return Annotation([phones])
        groups = [self.class_groups_[at] for at in segments.labels.tolist()]
        places = (Interval(item.start, item.end, group) for item, group in zip(phones, groups, strict=True))
        tiers = [phones, IntervalTier("groups", places)]
        if self.groups_ == "hangul":
            from fastspeech.io.annotations import tidied

            found = hangul.syllables_of(phones.labels, groups)
            syllables = (Interval(phones[start].start, phones[stop - 1].end, text) for start, stop, text in found)
            tiers.append(tidied(IntervalTier("syllables", syllables), 0, phones.end, "The syllables"))
        return Annotation(tiers)

    def _read_groups(self, labels: set[str]) -> Any:
        """None, "hangul", or each label's group."""
        if self.groups is None:
            return None
        groups: Any = self.groups
        if groups == "hangul":
            strangers, cure = (
                [label for label in labels if not hangul.is_jamo(label)],
                "Label with jamo, such as ㄱ ㅏ ㄴ",
            )
        else:
            from fastspeech.io.groups import read_groups

            pairs = (read_groups(groups) if isinstance(groups, str) else groups).items()
            groups = {nfc(label).strip(): nfc(group).strip() for label, group in pairs}
            strangers, cure = [label for label in labels if label not in groups], "Add them to the groups"
        if strangers := sorted(set(strangers) - SILENCES):
            source = self.groups if isinstance(self.groups, str) else "groups"
            raise InputError(f"{source}: these labels have no group: {', '.join(map(repr, strangers[:50]))}. {cure}.")
        if len({group for label in labels for group in _groups_of(groups, [label])}) < 2 and self.recipe != "default":
            raise InputError("All the labels are in one group, so there is no boundary to find. Give at least two.")
        return groups

    def _check_settings(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("labeller", self.labeller, (None, *LABELLERS))
        if self.labeller and self.recipe == "default":
            raise InputError(
                "Only the paper's recipes have a labeller. Leave it out, or choose paper-svm or paper-gmm."
            )
        if self.max_frames is not None:
            require_count("max_frames", self.max_frames, 100)
        if not (self.groups is None or isinstance(self.groups, str) or _maps_text(self.groups)):
            raise InputError('groups must map each label to its group, as text, or be a file\'s path or "hangul".')
        if not isinstance(self.tier, str | None):
            raise InputError(f"tier is {self.tier!r}. Give a tier's name.")
        thread_count(self.n_jobs)

    def _check_loaded(self) -> None:
        self._check_settings()
        if not isinstance(self.model_, NetworkRecipe | PaperRecipe):
            raise ValueError("it holds no segmenter")
        if not len(self.model_.labels) == len(self.class_labels_) == len(self.class_groups_):
            raise ValueError("its labels do not fit its classes")
        texts = all(isinstance(text, str) for text in [self.tier_, *self.class_labels_, *self.class_groups_])
        if not (texts and (self.groups_ in (None, "hangul") or _maps_text(self.groups_))):
            raise ValueError("a label is not text")


def doubt(tier: IntervalTier) -> tuple[float, Interval]:
    """A recording's confidence, which is the mean of its phones', and its least certain segment."""
    phones = [item for item in tier if item.label not in SILENCES]
    mean = sum(item.confidence or 0 for item in phones) / max(len(phones), 1)
    return mean, min(tier, key=lambda item: item.confidence or 0)


def class_name(groups: Any, label: str, group: str) -> str:
    return hangul.as_conjoining(hangul.as_letter(label), group) if groups == "hangul" else label


def _groups_of(groups: Any, labels: Sequence[str]) -> list[str]:
    return hangul.groups_of(labels) if groups == "hangul" else [(groups or {}).get(label, "") for label in labels]


def _maps_text(groups: Any) -> bool:
    return isinstance(groups, Mapping) and all(isinstance(text, str) for pair in groups.items() for text in pair)
