"""Places the words and phones of a transcript in time."""

import copy
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastspeech._native.threads import thread_count
from fastspeech.errors import FastspeechError, InputError
from fastspeech.features.extractor import as_clips
from fastspeech.io.annotations import DEFAULT_TIER
from fastspeech.io.audio import Audio, is_path
from fastspeech.io.lexicons import Lexicon, LexiconSource, as_lexicon, pack_lexicon, unpack_lexicon
from fastspeech.io.tiers import Annotation, IntervalTier
from fastspeech.models.checks import require_count
from fastspeech.models.estimator import Estimator
from fastspeech.tasks.alignment.decoding import Decoder
from fastspeech.tasks.alignment.results import Alignment, assembled
from fastspeech.tasks.alignment.transcripts import WORDS_TIER, Script, Transcript, require_known, script_of
from fastspeech.tasks.alignment.utterances import Reader, shortened
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import SILENCES

DEFAULT_MAX_FRAMES = 1_000_000

logger = logging.getLogger(__name__)


class Aligner(Estimator):
    """Learns phone models from recordings and their transcripts, and aligns. docs/alignment.md describes how.

    `lexicon` is a file, "hangul", or a mapping from each word to its phones; without one, the tokens are phones.
    `tier` picks the tier of phones where `fit` is given whole annotations. Training draws recordings up to about
    `max_frames` frames of 10 ms.
    """

    def __init__(
        self,
        lexicon: LexiconSource = None,
        *,
        tier: str | None = None,
        max_frames: int = DEFAULT_MAX_FRAMES,
        n_jobs: int | None = None,
    ) -> None:
        self.lexicon = os.fspath(lexicon) if isinstance(lexicon, os.PathLike) else lexicon
        self.tier = tier
        self.max_frames = max_frames
        self.n_jobs = n_jobs

    def fit(
        self, clips: Iterable[Audio], transcripts: Iterable[Transcript], tiers: Iterable[Any] | None = None
    ) -> Self:
        """`tiers` has, for each clip, None or phone boundaries to learn from, in any form that the segmenter takes."""
        self._check_settings()
        lexicon, clips = as_lexicon(self.lexicon), as_clips(clips)
        texts = _one_each(transcripts, clips, "transcripts")
        marked = [None] * len(clips) if tiers is None else _one_each(tiers, clips, "tiers")
        scripts = [
            script_of(clip, text, lexicon, phones, self.tier, _name_of(clip, index))
            for index, (clip, text, phones) in enumerate(zip(clips, texts, marked, strict=True))
        ]
        return self.learn(list(zip(clips, scripts, strict=True)), lexicon)

    def learn(
        self,
        corpus: Sequence[tuple[Audio, Script]],
        lexicon: Lexicon,
        on_error: Callable[[Audio, FastspeechError], None] | None = None,
    ) -> Self:
        """`fit` for transcripts that are read already. With `on_error`, a recording that fails is left out."""
        from fastspeech.tasks.alignment.training import train

        require_known([script for _, script in corpus])
        marked = [script.phones for _, script in corpus if script.phones]
        if marked:
            logger.info("Learning from the phone boundaries of %d of %d recordings.", len(marked), len(corpus))
        self.decoder_ = train(corpus, lexicon, self.max_frames, self.n_jobs, on_error)
        silences = Counter(label for tier in marked for label in tier.labels if label in SILENCES)
        self.silence_ = max(sorted(silences), key=silences.__getitem__, default="")
        self.tier_ = self.tier if self.tier and marked else DEFAULT_TIER
        self._use(lexicon)
        return self

    def align(self, audio: Audio, transcript: Transcript) -> Alignment:
        """Tiers of words, if there is a lexicon, and of phones. Where the fit is doubtful, a warning says so."""
        return self._warned(self._align_text((audio, transcript, _name_of(audio))), _name_of(audio))

    def predict(self, clips: Iterable[Audio], transcripts: Iterable[Transcript]) -> list[Alignment]:
        """`align` for many clips, on threads or on joblib's backend."""
        self._require_fitted()
        clips = as_clips(clips)
        names = [_name_of(clip, index) for index, clip in enumerate(clips)]
        items = list(zip(clips, _one_each(transcripts, clips, "transcripts"), names, strict=True))
        return list(map(self._warned, map_files(self._align_text, items, self.n_jobs, "Aligning"), names, strict=True))

    def align_script(self, audio: Audio, script: Script) -> Alignment:
        """`align` for a transcript that is read already, and without the warning."""
        require_known([script])
        script.require_spans(self.decoder_.models.knows)
        spans, reader = shortened(audio, script.spans, self.decoder_.models), Reader(audio)
        paths = [self.decoder_.decode(reader.samples(span), span.words) for span in spans]
        return assembled(script, spans, paths, self.decoder_, self.tier_names, self.silence_)

    def with_lexicon(self, lexicon: LexiconSource) -> Self:
        """A copy that has the same phone models and another lexicon."""
        self._require_fitted()
        other = copy.copy(self)
        other.lexicon = os.fspath(lexicon) if isinstance(lexicon, os.PathLike) else lexicon
        other._use(as_lexicon(lexicon))
        return other

    @property
    def phones_(self) -> list[str]:
        return self.decoder_.models.phones

    @property
    def tier_names(self) -> list[str]:
        """Of the tiers that `align` makes."""
        return [WORDS_TIER, self.tier_] if self.fitted_lexicon.has_words else [self.tier_]

    @property
    def fitted_lexicon(self) -> Lexicon:
        self._require_fitted()
        return self._lexicon

    @cached_property
    def _lexicon(self) -> Lexicon:
        return unpack_lexicon(self.lexicon_)

    def _use(self, lexicon: Lexicon) -> None:
        self.lexicon_ = pack_lexicon(lexicon)
        vars(self)["_lexicon"] = lexicon

    def _align_text(self, item: tuple[Audio, Transcript, str]) -> Alignment:
        audio, transcript, name = item
        return self.align_script(audio, script_of(audio, transcript, self.fitted_lexicon, name=name))

    @staticmethod
    def _warned(alignment: Alignment, name: str) -> Alignment:
        if alignment.doubts:
            logger.warning("%s: %s", name, alignment.warning())
        return alignment

    def _check_settings(self) -> None:
        if not isinstance(self.lexicon, str | os.PathLike | Mapping | None):
            raise InputError(f"lexicon is {self.lexicon!r}. Give a file, 'hangul', a dict of words' phones, or None.")
        if not isinstance(self.tier, str | None):
            raise InputError(f"tier is {self.tier!r}. Give a tier's name.")
        require_count("max_frames", self.max_frames, 100)
        thread_count(self.n_jobs)

    def _check_loaded(self) -> None:
        self._check_settings()
        if not (isinstance(self.decoder_, Decoder) and isinstance(self.tier_, str) and self.silence_ in SILENCES):
            raise ValueError("it holds no aligner")
        vars(self)["_lexicon"] = unpack_lexicon(self.lexicon_)


def _one_each(given: Any, clips: Sequence[Audio], kind: str) -> list[Any]:
    if is_path(given) or isinstance(given, IntervalTier | Annotation) or not isinstance(given, Iterable | np.ndarray):
        raise InputError(f"Give a list of clips and a list of their {kind}, also for one recording.")
    if len(items := list(given)) != len(clips):
        raise InputError(f"There are {len(clips)} clips and {len(items)} {kind}. Give one for each clip.")
    return items


def _name_of(audio: Audio, index: int | None = None) -> str:
    return os.fspath(audio) if is_path(audio) else "The audio" if index is None else f"Clip {index}"  # type: ignore[arg-type]
