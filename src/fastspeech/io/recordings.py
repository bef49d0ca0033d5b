"""An audio file, with what its manifest or folder says about it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from fastspeech.errors import InputError
from fastspeech.io.audio import audio_info
from fastspeech.io.text import nfc, read_text

if TYPE_CHECKING:
    from fastspeech.io.tiers import Annotation, IntervalTier


@dataclass(slots=True)
class Recording:
    """Serves as audio wherever a path does, and is then read from `channel`."""

    path: str
    name: str = ""  # Unique in its collection: the place of its outputs under an output folder, without a suffix.
    label: str | None = None
    annotation: str | None = None  # A TextGrid or label file.
    transcript: str | None = None  # The text itself, from a manifest.
    transcript_file: str | None = None
    speaker: str | None = None
    take: str | None = None
    channel: int | None = None

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def absolute(self) -> Recording:
        """A copy that can be read from any working folder."""
        files = {field: getattr(self, field) for field in ("path", "annotation", "transcript_file")}
        return replace(self, **{field: file and os.path.abspath(file) for field, file in files.items()})

    def require_label(self) -> str:
        if not self.label:
            raise InputError(
                f"{self.path}: it has no label. Put it in a subfolder named after its word, or fill in the manifest's "
                "`label` column."
            )
        return self.label

    def read_transcript(self) -> str | None:
        """The manifest's text, or that of the transcript file; None if there is neither."""
        if self.transcript is None and self.transcript_file:
            from fastspeech.io.labels import has_times

            text = read_text(self.transcript_file)
            if self.transcript_file.lower().endswith(".lab") and has_times(text):
                return None
            return " ".join(_without_timit_span(text, self.annotation).split())
        return self.transcript

    def read_annotation(self) -> Annotation | None:
        """None if there is no annotation file, or only a .lab without times."""
        from fastspeech.io.annotations import DEFAULT_TIER, read_annotation
        from fastspeech.io.labels import has_times
        from fastspeech.io.tiers import Annotation, IntervalTier

        if self.annotation is None:
            return None
        suffix = os.path.splitext(self.annotation)[1].lower()
        if suffix == ".lab" and not has_times(read_text(self.annotation)):
            return None
        if suffix == ".mlf" and os.path.isfile(self.annotation):
            status = os.stat(self.annotation)
            stem = nfc(os.path.splitext(os.path.basename(self.path))[0])
            entries = _mlf_entries(self.annotation, status.st_mtime_ns, status.st_size).get(stem, [])
            if len(entries) != 1:
                raise InputError(f"{self.annotation}: it has {len(entries)} entries for {stem!r}. It needs one.")
            return Annotation([IntervalTier(DEFAULT_TIER, entries[0])])
        return read_annotation(self.annotation, audio_info(self)[1] if suffix in (".phn", ".wrd") else None)

    def read_tier(self, name: str | None = None) -> IntervalTier:
        """The tier that `choose_tier` picks, checked against the audio, without gaps, overlaps or padded labels."""
        from fastspeech.io.annotations import choose_tier, require_within, tidied

        seconds = audio_info(self)[0]
        if (annotation := self.read_annotation()) is None or self.annotation is None:
            raise InputError(
                f"{self.path}: it has no annotation with times. Name one in the manifest's `annotation` column or, "
                "without a manifest, put a .TextGrid, .lab or .phn with the same stem beside it."
            )
        tier = choose_tier(annotation, name, self.annotation)
        tier.items = [item._replace(label=item.label.strip()) for item in tier]
        require_within(tier, seconds, self.annotation)
        return tidied(tier, tier.start, tier.end, self.annotation)


def _without_timit_span(text: str, annotation: str | None) -> str:
    """TIMIT starts a transcript with its first and last sample."""
    parts = text.split(None, 2)
    is_timit = (annotation or "").lower().endswith(".phn") and len(parts) == 3 and (parts[0] + parts[1]).isdecimal()
    return parts[2] if is_timit else text


@lru_cache(maxsize=4)
def _mlf_entries(path: str, *_version: int) -> dict[str, list[IntervalTier]]:
    """One master label file serves a whole corpus, and is parsed once."""
    from fastspeech.io.labels import parse_mlf

    entries: dict[str, list[IntervalTier]] = {}
    for tier in parse_mlf(read_text(path), path):
        entries.setdefault(tier.name, []).append(tier)
    return entries
