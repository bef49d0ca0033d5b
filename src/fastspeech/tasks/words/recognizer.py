"""WordRecognizer: audio and labels in, words out."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech.errors import InputError
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.io.audio import Audio, checked_rate, is_path
from fastspeech.models.checks import require_choice, require_count, require_number, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.tasks.corpus import map_batches, map_files
from fastspeech.tasks.words.models import Evidence, WordModels
from fastspeech.tasks.words.paper import PaperModels
from fastspeech.tasks.words.spectra import (
    FILTER_BANK,
    Clips,
    Floats,
    around_word,
    is_narrow,
    name_of,
    read_clip,
    training_powers,
)

if TYPE_CHECKING:
    from fastspeech.io.tiers import IntervalTier
    from fastspeech.tasks.words.connected import WordStream

RECIPES = ("default", "mfcc", "paper-nmf", "paper-mfcc")

_BATCH_CELLS = 4_000_000  # frames x pdfs scored at once


class Guess(NamedTuple):
    label: Any
    confidence: float


class WordRecognizer(Estimator):
    """Learns a vocabulary from clips of one word each, and recognises it in clips, long recordings and live audio.

    recipe: "default" (NMF features), "mfcc" (the same without NMF), "paper-nmf" or "paper-mfcc".
    sample_rate: that of audio given as a bare array. Files and (samples, rate) pairs may have any rate.
    reject: True gives no word for speech that is unlike every known word. A number from 0 to 1 sets how likely a word
        must be to be a known one; True is 0.5. It can be changed after `fit`.
    """

    classes_: NDArray[Any]
    models_: list[Any]  # one PaperModels, or WordModels from the widest band to the narrowest
    filter_bank_: MelFilterBank  # kept so that a model is never used with other bands than its own

    def __init__(
        self,
        recipe: str = "default",
        *,
        sample_rate: int = 16000,
        reject: bool | float = False,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe, self.sample_rate, self.reject, self.n_jobs = recipe, sample_rate, reject, n_jobs

    def fit(self, clips: Iterable[Audio], labels: ArrayLike) -> Self:
        """One example of each word is enough. Silence around the word is optional."""
        self._check_settings()
        return self.fit_prepared(*self._prepare_all(clips, labels))

    def prepare(self, audio: Audio, name: str = "The audio") -> Floats:
        """A training clip, read and checked, for `fit_prepared`."""
        samples = read_clip(audio, self.sample_rate, name)
        powers = training_powers(samples)
        if not powers.size:
            raise InputError(
                f"{name_of(audio, name)}: it is silent or under 25 ms long. Record it again, or leave it out."
            )
        return samples if self.recipe.startswith("paper") else powers

    def fit_prepared(self, prepared: Sequence[Floats], labels: ArrayLike) -> Self:
        """`fit` for clips that went through `prepare` one by one, so that bad ones could be left out."""
        classes, words = np.unique(_as_labels(labels, len(prepared)), return_inverse=True)
        examples: list[list[Floats]] = [[] for _ in classes]
        for word, clip in zip(words, prepared, strict=True):
            examples[word].append(clip)
        use_nmf = not self.recipe.endswith("mfcc")
        if self.recipe.startswith("paper"):
            models: list[Any] = [PaperModels.train(examples, use_nmf, self.n_jobs)]
        else:
            from fastspeech.tasks.words.training import train

            models = train(examples, use_nmf, self.n_jobs)
        self.filter_bank_ = FILTER_BANK
        self.classes_, self.models_ = classes, models
        return self

    def adapt(self, clips: Iterable[Audio], labels: ArrayLike) -> Self:
        """Tune this recogniser, in place, to the speaker of a few labelled clips. They need not cover every word."""
        self._require_default_recipe("Adaptation")
        return self.adapt_prepared(*self._prepare_all(clips, labels))

    def adapt_prepared(self, prepared: Sequence[Floats], labels: ArrayLike) -> Self:
        self._require_default_recipe("Adaptation")
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        examples: list[tuple[int, Floats]] = []
        for label, clip in zip(_as_labels(labels, len(prepared)).tolist(), prepared, strict=True):
            if label not in numbers:
                raise InputError(f"The model does not know the word {label!r}. To add words, train again with them.")
            examples.append((numbers[label], clip[0]))
        wide = list(compress(examples, ~is_narrow(Clips.padded([clip for _, clip in examples]))))
        self.models_ = [model.adapted(examples if model is self.models_[-1] else wide) for model in self.models_]
        return self

    def recognize(self, audio: Audio, n_best: int = 1) -> list[Guess]:
        """The likeliest words in a clip, best first, each with the chance that it is right. Empty for no word."""
        return self.recognize_batch([audio], n_best)[0]

    def recognize_batch(self, clips: Sequence[Audio], n_best: int = 1) -> list[list[Guess]]:
        """`recognize` for some tens of clips at once, on the calling thread."""
        require_count("n_best", n_best)
        return self._guesses(self._weigh(clips), n_best) if len(clips) else []

    def predict(self, clips: Iterable[Audio]) -> NDArray[Any]:
        """Each clip's word. No word is "", or -1 where the labels are numbers."""
        self._require_fitted()
        found = map_batches(self.recognize_batch, _as_clips(clips), self.n_jobs, "Recognising")
        nothing = np.array([min(-1, int(self.classes_[0]) - 1) if self.classes_.dtype.kind in "biuf" else ""])
        labels = [guesses[0].label if guesses else nothing[0].item() for guesses in found]
        return np.array(labels, np.result_type(self.classes_, np.int8 if nothing.dtype.kind == "i" else nothing))

    def predict_proba(self, clips: Iterable[Audio]) -> NDArray[np.float64]:
        """(clips, classes_): the chance of each word, supposing that the clip holds one of them."""
        self._require_fitted()
        rows = list(map_batches(self._probabilities, _as_clips(clips), self.n_jobs, "Recognising"))
        return np.reshape(rows, (-1, len(self.classes_)))

    def score(self, clips: Iterable[Audio], labels: ArrayLike) -> float:
        """The share of clips that `predict` gets right."""
        found = self.predict(clips)
        return float(np.mean(found == _as_labels(labels, len(found))))

    def transcribe(self, audio: Audio) -> IntervalTier:
        """The words in a recording of any length, with their times and confidences, as a tier named "words"."""
        from fastspeech.tasks.words.connected import transcribe

        self._require_default_recipe("Connected speech")
        return transcribe(self, audio)

    def stream(self, sample_rate: int | None = None) -> WordStream:
        """For live audio: `push(chunk)` and `finish()` each return the words that have just ended."""
        from fastspeech.tasks.words.connected import LIVE, WordStream

        self._require_default_recipe("Live audio")
        return WordStream(self, self.sample_rate if sample_rate is None else sample_rate, LIVE)

    def transform(self, audio: Audio) -> Floats:
        """(frames, values): the features that the models see in one clip, before it is cut down to its word."""
        self._require_fitted()
        samples = read_clip(audio, self.sample_rate)
        if isinstance(model := self.models_[0], PaperModels):
            return model.extractor(samples)
        powers = FILTER_BANK(samples)
        return model.features(powers, Clips(powers, np.array([len(powers)])).spans).values

    def _prepare_all(self, clips: Iterable[Audio], labels: ArrayLike) -> tuple[list[Floats], NDArray[Any]]:
        named = [(clip, f"Clip {number}") for number, clip in enumerate(_as_clips(clips))]
        checked = _as_labels(labels, len(named))
        return list(map_files(partial(_prepare_named, self), named, self.n_jobs, "Reading")), checked

    def _weigh(self, clips: Sequence[Audio]) -> Evidence:
        self._require_fitted()
        self._check_settings()
        samples = [read_clip(clip, self.sample_rate) for clip in clips]
        if isinstance(self.models_[0], PaperModels):
            return self.models_[0].weigh(samples)
        return self._weigh_powers(list(map(around_word, FILTER_BANK.transform(samples))))

    def _weigh_powers(self, powers: Sequence[Floats]) -> Evidence:
        models = self.models_
        clips = Clips.padded(powers, models[0].sizes.min())
        narrow = is_narrow(clips) & (len(models) > 1)
        small = len(clips.powers) * models[0].pdfs.n_pdfs <= _BATCH_CELLS
        if len(powers) == 1 or (small and narrow.all() == narrow.any()):
            return models[int(narrow[0])].weigh(clips)
        # One kind of band at a time, and then in halves until they are small.
        order = narrow.argsort(kind="stable")
        parts = np.split(order, [np.count_nonzero(~narrow) % len(order) or len(order) // 2])
        weighed = [self._weigh_powers([powers[at] for at in part.tolist()]) for part in parts]
        return Evidence(*(np.concatenate(field)[order.argsort()] for field in zip(*weighed, strict=True)))

    def _probabilities(self, clips: Sequence[Audio]) -> list[NDArray[np.float64]]:
        return list(self._weigh(clips).chances)

    def _guesses(self, evidence: Evidence, n_best: int) -> list[list[Guess]]:
        chances, accepted = evidence.chances, evidence.sounding
        if self.reject:
            accepted = accepted & (evidence.familiarity >= (0.5 if self.reject is True else self.reject))
        order = np.argsort(-chances, axis=1, kind="stable")[:, :n_best]
        labels, confidences = self.classes_[order].tolist(), np.take_along_axis(chances, order, 1).tolist()
        return [
            list(map(Guess, *row, strict=True)) if ok else []
            for ok, *row in zip(accepted, labels, confidences, strict=True)
        ]

    def _require_default_recipe(self, purpose: str) -> None:
        self._require_fitted()
        if isinstance(self.models_[0], PaperModels):
            raise InputError(
                f"{purpose} needs more than the paper's recipe has. Train with recipe 'default' or 'mfcc'."
            )

    def _check_settings(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        checked_rate(self.sample_rate)
        require_number("reject", self.reject, 0, 1)
        if self.reject and self.recipe.startswith("paper"):
            raise InputError("Rejection needs more than the paper's recipe has. Train with recipe 'default' or 'mfcc'.")

    def _check_loaded(self) -> None:
        self._check_settings()
        require_shape("classes", self.classes_, (None,), "Ubiuf")
        if self.filter_bank_.get_params() | {"n_jobs": 1} != FILTER_BANK.get_params():
            raise InputError("The filter bank is not one that word models use.")
        kind, most = (PaperModels, 1) if self.recipe.startswith("paper") else (WordModels, 2)
        if not (0 < len(self.models_) <= most and all(isinstance(model, kind) for model in self.models_)):
            raise InputError("The word models do not fit the recipe.")
        for model in self.models_:
            counted = model.hmms if kind is PaperModels else model.sizes
            if not 0 < len(counted) == len(self.classes_) or (most > 1 and (counted != self.models_[0].sizes).any()):
                raise InputError("The word models do not fit the labels.")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = "classifier", ClassifierTags(), True
        return tags


def _prepare_named(recognizer: WordRecognizer, item: tuple[Audio, str]) -> Floats:
    return recognizer.prepare(*item)


def _as_clips(clips: Any) -> list[Audio]:
    cure = "Give a list of clips, each a path, an array or a (samples, sample_rate) pair."
    if is_path(clips) or not isinstance(clips, Iterable):
        raise InputError(f"The clips are one {type(clips).__name__}. {cure}")
    listed = list(clips)
    if listed and isinstance(listed[-1], int | float | np.number):
        raise InputError(f"The clips look like one clip. {cure} For one clip, there is `recognize`.")
    return listed


def _as_labels(labels: Any, count: int) -> NDArray[Any]:
    listed = [] if isinstance(labels, str) or not isinstance(labels, Iterable) else list(labels)
    if len(listed) != count or not count:
        raise InputError(f"There are {count} clips and {len(listed)} labels. Give clips, and one label for each.")
    if all(isinstance(label, str) and label for label in listed):
        return np.array([unicodedata.normalize("NFC", label) for label in listed])
    if all(isinstance(label, int | float | np.number | np.bool_) and np.isfinite(label) for label in listed):
        return np.array(listed)
    raise InputError("Labels must be all text or all numbers, and none may be empty or missing.")
