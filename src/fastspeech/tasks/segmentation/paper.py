"""The recipes of Kwon, Han, Kim and Hur: classify each frame, map it to its group, and smooth with a mode filter."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.threads import map_chunks
from fastspeech.errors import InputError
from fastspeech.features.mfcc import MFCC
from fastspeech.io.annotations import require_within
from fastspeech.io.audio import Audio
from fastspeech.io.tiers import IntervalTier
from fastspeech.models.checks import random_generator, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.models.gmm import GaussianMixture
from fastspeech.models.graph import Graph, viterbi
from fastspeech.models.mixtures import DiagonalMixtures
from fastspeech.models.mode_filter import mode_filter
from fastspeech.models.svm import SVC
from fastspeech.progress import listening
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import merged
from fastspeech.tasks.segmentation import examples
from fastspeech.tasks.segmentation.blocks import Block, Segments, feature_blocks, run_starts, with_context
from fastspeech.tasks.segmentation.order import Chain, LabelOrder
from fastspeech.tasks.segmentation.phoneme_hmms import PhonemeHMMs

DEFAULT_MAX_FRAMES = {"svm": 15_000, "gmm": 200_000}
FILTER_FRAMES = 17
SVM_C = 10.0
GMM_COMPONENTS = 8
LABELLERS = ("hmm", "votes")

_FRAMES_PER_COMPONENT = 40
_RARE_FRAMES = 20  # drawn for every label that has so many, however rare it is
_READ_SECONDS = 7200  # of the corpus, unless more frames than that are asked for
_LONGEST_RUN_FRAMES = 8000  # A longer run is named piece by piece, to bound memory.


class PaperRecipe(Estimator):
    """`groups_` numbers each label's group. Without groups, each label is its own."""

    def __init__(
        self,
        classifier: str = "svm",
        max_frames: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.max_frames = max_frames
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def labels(self) -> list[str]:
        return self.labels_

    @property
    def frame_shift(self) -> float:
        return self.mfcc_.frame_shift

    def fit(self, given: Sequence[examples.Example], groups: dict[str, str] | None = None) -> Self:
        labels, budget = examples.inventory(given), self.max_frames or DEFAULT_MAX_FRAMES[self.classifier]
        random, mfcc = random_generator(self.random_state), MFCC.preset("paper-phones")
        numbers = {label: index for index, label in enumerate(labels)}
        chosen = examples.within_budget(given, max(_READ_SECONDS, budget * mfcc.frame_shift), random)
        read = list(map_files(partial(_read, mfcc, numbers, self.n_jobs), chosen, self.n_jobs, "Computing features"))
        frames, lengths, classes = map(np.concatenate, zip(*read, strict=True))
        self.labels_, self.mfcc_ = labels, mfcc
        self.centre_, self.scale_ = frames.mean(axis=0, dtype=float), 1 / np.maximum(frames.std(axis=0), 1e-3)
        frames, frame_classes = self._standardised(frames), classes.repeat(lengths)
        drawn = _draw(frame_classes, budget, random)
        self.classifier_ = self._fit_classifier(frames[drawn], frame_classes[drawn])
        self.log_priors_ = np.log(np.bincount(frame_classes) / len(frames), dtype=np.float32)
        self.hmms_ = PhonemeHMMs().fit(frames, lengths, classes, len(labels), random, self.n_jobs)

        groups = groups or {label: label for label in labels}
        names = sorted(set(groups.values()))
        self.groups_ = np.array([names.index(groups[label]) for label in labels])
        grouped = [merged(item._replace(label=groups[item.label]) for item in example.tier) for example in given]
        self.order_ = LabelOrder().fit([IntervalTier("groups", items) for items in grouped], names)
        return self

    def _standardised(self, frames: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.multiply(frames - self.centre_.astype(np.float32), self.scale_, dtype=np.float32)

    def _fit_classifier(self, frames: NDArray[np.float32], classes: NDArray[np.intp]) -> SVC | DiagonalMixtures:
        if self.classifier == "svm":
            return SVC(C=SVM_C, gamma=1 / frames.shape[1], multiclass="ovr", n_jobs=self.n_jobs).fit(frames, classes)

        def fit_mixture(label: int) -> DiagonalMixtures:
            own = frames[classes == label]
            size = int(np.clip(len(own) // _FRAMES_PER_COMPONENT, 1, GMM_COMPONENTS))
            mixture = GaussianMixture(size, covariance_type="diag", reg_covar=0.01, max_iter=20, tol=0, n_jobs=1)
            with listening(None):
                mixture.fit(own.repeat(2, axis=0) if len(own) == 1 else own)
            return DiagonalMixtures(mixture.weights_, mixture.means_, mixture.covariances_, [size])

        return DiagonalMixtures.join(map_chunks(fit_mixture, range(len(self.labels_)), self.n_jobs))

    def segment(self, audio: Audio) -> dict[str, Segments]:
        """The segments, named by each labeller. A confidence is the share of frames that voted for the name."""
        return self.cut(self.classified(audio))

    def cut(self, blocks: Iterable[Block]) -> dict[str, Segments]:
        found, count, seconds = [], 0, 0.0
        for rows, groups, seconds in self._whole_runs(blocks):  # noqa: B007
            starts = run_starts(groups)
            found.append((starts + count, groups[starts], *self._name(rows, starts, groups[starts])))
            count += len(rows)
        starts, groups, *named = map(np.concatenate, zip(*found, strict=True))
        runs, by_labeller = run_starts(groups), {}
        for name, labels, confidences in zip(LABELLERS, named[::2], named[1::2], strict=True):
            kept = runs[run_starts(labels[runs])]  # Neighbours that are given one name are one segment.
            edges = np.concatenate([[0], self.mfcc_.frame_centres(starts[kept[1:]] - 0.5), [seconds]])
            by_labeller[name] = Segments(edges, labels[kept], confidences[kept])
        return by_labeller

    def name_segments(
        self, blocks: Iterable[Block], edges: NDArray[np.float64], labels: Sequence[str] | None
    ) -> dict[str, NDArray[np.intp]]:
        """Recognise segments that are marked already. Their `labels`, if given, tell only which names fit."""
        rows = np.concatenate([block.rows for block in blocks])
        firsts = np.minimum(self.mfcc_.frame_centres(len(rows)).searchsorted(edges), len(rows) - 1)
        pieces = [rows[first : max(stop, first + 1)] for first, stop in pairwise(firsts)]
        known = dict(zip(self.labels_, self.groups_, strict=True))
        groups = np.array([known.get(label, -1) for label in labels] if labels else [-1] * len(pieces))
        named = self._name(np.concatenate(pieces), np.cumsum([0, *map(len, pieces[:-1])]), groups)
        return dict(zip(LABELLERS, named[::2], strict=True))

    def classified(self, audio: Audio) -> Iterator[Block]:
        """Rows of standardised features, each followed by its frame's class."""
        for features, seconds in feature_blocks(self.mfcc_, audio, self.n_jobs):
            frames = self._standardised(features)
            if isinstance(self.classifier_, SVC):
                self.classifier_.n_jobs = self.n_jobs
                classes = self.classifier_.predict(frames)
            else:
                classes = (self.classifier_.score(frames, self.n_jobs) + self.log_priors_).argmax(axis=1)
            yield Block(np.column_stack([frames, classes.astype(np.float32)]), seconds)

    def _whole_runs(self, blocks: Iterable[Block]) -> Iterator[tuple[NDArray[np.float32], NDArray[np.intp], float]]:
        """Rows and their smoothed groups, cut only where the group changes."""
        held_rows, held_groups = np.empty((0, len(self.scale_) + 1), np.float32), np.empty(0, np.intp)
        for (rows, seconds), own in with_context(blocks, FILTER_FRAMES // 2):
            groups = mode_filter(self.groups_[rows[:, -1].astype(np.intp)], FILTER_FRAMES)[own]
            if self.order_.shaped_ and own == slice(0, len(rows)) and not self.order_.repeats_in(seconds):
                groups = self._nearest_shape(groups)
            last = own.stop == len(rows)
            rows, groups = np.concatenate([held_rows, rows[own]]), np.concatenate([held_groups, groups])
            cut = len(rows) if last else run_starts(groups)[-1]
            cut = len(rows) if len(rows) - cut > _LONGEST_RUN_FRAMES else cut
            if cut:
                yield rows[:cut], groups[:cut], seconds
            held_rows, held_groups = rows[cut:], groups[cut:]

    def _nearest_shape(self, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """Stray runs go: of all ways to cut the frames into the corpus's shape, the one that changes the fewest."""
        kinds, each = self.order_.kinds_, np.arange(len(self.order_.kinds_))
        agreement = (kinds[groups, None] == kinds) + np.float32(0.01) * (groups[:, None] == each)
        path = viterbi(self._shape, agreement)[1]
        return groups if path[0] < 0 else self.order_.units_[path]

    @cached_property
    def _shape(self) -> Graph:
        return self.order_.graph([Chain([group], [0], [0]) for group in range(len(self.order_.kinds_))], 1e-3)

    def _name(
        self, rows: NDArray[np.float32], starts: NDArray[np.intp], groups: NDArray[np.intp]
    ) -> list[NDArray[Any]]:
        """Each segment's label and confidence by the HMMs, then by the votes. The label is one that fits its place."""
        count, lengths = len(self.labels_), np.diff(starts, append=len(rows))
        ballots = np.arange(len(starts)).repeat(lengths) * count + rows[:, -1].astype(np.intp)
        shares = np.bincount(ballots, minlength=len(starts) * count).reshape(-1, count) / lengths[:, None]
        # A segment may be any label of its kind; one of no group, -1, any label at all.
        kinds = self.order_.kinds_
        fits = (kinds[groups, None] == kinds[self.groups_]) | (groups[:, None] < 0)
        # Where each label is its own kind, that would leave the HMMs nothing to recognise.
        any_label = len(set(kinds.tolist())) == count and not self.order_.shaped_
        by_hmm = np.where(fits | any_label, self.hmms_.score(rows[:, :-1], lengths, self.n_jobs), -np.inf).argmax(
            axis=1
        )
        # The HMMs' choice breaks a tie, also where no frame voted for a label that fits.
        by_votes = np.where(fits, shares + 1e-9 * (by_hmm[:, None] == np.arange(count)), -1).argmax(axis=1)
        return [part for labels in (by_hmm, by_votes) for part in (labels, shares[np.arange(len(starts)), labels])]

    def _check_loaded(self) -> None:
        count, classifier = len(self.labels_), self.classifier_
        if not (
            isinstance(self.mfcc_, MFCC) and isinstance(self.hmms_, PhonemeHMMs) and isinstance(self.order_, LabelOrder)
        ):
            raise ValueError("the segmenter has parts of the wrong kind")
        width = self.mfcc_.width
        require_shape("centre_", self.centre_, (width,))
        require_shape("scale_", self.scale_, (width,))
        require_shape("log_priors_", self.log_priors_, (count,))
        require_shape("groups_", self.groups_, (count,), "i")
        if isinstance(classifier, SVC):
            fits = classifier.n_features_in_ == width and np.array_equal(classifier.classes_, np.arange(count))
        else:
            fits = (classifier.n_pdfs, classifier.means.shape[1]) == (count, width)
        if not fits or self.hmms_.shape != (count, width) or {*self.groups_} != {*range(len(self.order_.kinds_))}:
            raise ValueError("the segmenter's parts do not fit its labels or features")


def _read(
    mfcc: MFCC, numbers: dict[str, int], n_jobs: int | None, example: examples.Example
) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.intp]]:
    """The frames of each interval, one interval after another; their numbers; and their classes."""
    audio, tier, source = example
    blocks = list(feature_blocks(mfcc, audio, n_jobs))
    require_within(tier, blocks[-1].seconds, source)
    frames = np.concatenate([block.rows for block in blocks])
    edges = mfcc.frame_centres(len(frames)).searchsorted([*(item.start for item in tier), tier.items[-1].end])
    if edges[0] == len(frames) > 1:
        raise InputError(f"{source}: its tier covers none of its audio. Check that the two belong together.")
    # An interval between two frames' centres takes the next frame, so that every label has one.
    lengths = np.maximum(np.diff(edges), 1)
    indices = np.arange(lengths.sum()) + (edges[:-1] - (lengths.cumsum() - lengths)).repeat(lengths)
    return frames.take(indices, axis=0, mode="clip"), lengths, np.array([numbers[label] for label in tier.labels])


def _draw(classes: NDArray[np.intp], budget: int, random: np.random.Generator) -> NDArray[np.intp]:
    """At most `budget` frames at random, among them a few of every class."""
    counts, shuffled = np.bincount(classes), random.permutation(len(classes))
    if budget < len(counts):
        raise InputError(f"max_frames is {budget}, but there are {len(counts)} labels. Allow a frame for each.")
    by_class = classes[shuffled].argsort(kind="stable")
    ranks = np.arange(len(classes)) - (counts.cumsum() - counts).repeat(counts)
    later = np.ones(len(classes), bool)
    later[by_class[ranks < min(_RARE_FRAMES, budget // len(counts))]] = False
    return np.sort(shuffled[later.argsort(kind="stable")[:budget]])
