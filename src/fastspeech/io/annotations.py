"""Reads and writes annotation files, whatever their format, and picks the tier to work with."""

import logging
import math
import os

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath, write_text
from fastspeech.io.audio import audio_info
from fastspeech.io.labels import format_htk, parse_labels, parse_mlf
from fastspeech.io.text import decode, read_bytes
from fastspeech.io.textgrid import format_textgrid, is_textgrid, parse_textgrid
from fastspeech.io.tiers import Annotation, Interval, IntervalTier, MissingTierError, PointTier, Tier

DEFAULT_TIER = "phones"
OVERRUN_SECONDS = 0.05  # Tools that work in frames, and lossy coding, leave an annotation this much too long.

_ROUNDING_SECONDS = 1e-6
_TIMIT_TIERS = {".phn": DEFAULT_TIER, ".wrd": "words"}

logger = logging.getLogger(__name__)


def read_annotation(path: StrPath, sample_rate: int | None = None) -> Annotation:
    """A TextGrid, an HTK or Festival .lab, an HTK .mlf, or a TIMIT .phn or .wrd.

    A label file gives one tier, `phones` (`words` for .wrd); an .mlf gives a tier for each file that it lists.
    TIMIT's times are samples at `sample_rate`: by default that of the audio file beside it, or else 16 kHz.
    """
    name, data = os.fspath(path), read_bytes(path)
    if data.startswith(b"ooBinaryFile"):
        raise InputError(f"{name}: this TextGrid is binary. Open it in Praat and choose Save > Save as text file.")
    text = decode(data, path)
    stem, suffix = os.path.splitext(name)
    suffix = suffix.lower()
    if is_textgrid(text):
        return parse_textgrid(text, name)
    if text.lstrip().startswith("#!MLF!#"):
        return Annotation(parse_mlf(text, name))
    if suffix == ".textgrid":
        cause = 'not a TextGrid: it does not start with File type = "ooTextFile"' if text.strip() else "it is empty"
        raise InputError(f"{name}: {cause}. Save it again from Praat, as a text file.")
    if suffix in _TIMIT_TIERS:
        return Annotation([parse_labels(text, name, _TIMIT_TIERS[suffix], sample_rate or _rate_beside(stem))])
    return Annotation([parse_labels(text, name, DEFAULT_TIER)])


def write_annotation(path: StrPath, annotation: Annotation) -> None:
    """A TextGrid in UTF-8 or, for a name that ends in .lab, the HTK labels of the tier that `choose_tier` picks."""
    name = os.fspath(path)
    suffix = os.path.splitext(name)[1].lower()
    if suffix in (".mlf", *_TIMIT_TIERS):
        raise InputError(f"{name}: {suffix} files are read but not written. End the name in .TextGrid or .lab.")
    if any("\0" in str(text) for tier in annotation for text in (tier.name, *tier.labels)):
        raise InputError(f"{name}: a label holds a NUL character, which Praat and HTK cannot read. Remove it.")
    if suffix == ".lab":
        tier = choose_tier(annotation, None, name)
        return write_text(path, format_htk(tidied(tier, tier.start, tier.end, name)))
    extents = [(annotation.start, annotation.end), *((tier.start, tier.end) for tier in annotation)]
    start, end = min(start for start, _ in extents), max(end for _, end in extents)
    if not (annotation.tiers and -math.inf < start < end < math.inf):
        raise InputError(f"{name}: Praat cannot open a TextGrid without a tier or a duration. Give it both.")
    tiers = [_tidied_any(tier, start, end, name) for tier in annotation]
    if (whole := Annotation(tiers)).start < start or whole.end > end:
        whole.tiers = [_tidied_any(tier, whole.start, whole.end, name) for tier in tiers]
    return write_text(path, format_textgrid(whole))


def choose_tier(annotation: Annotation, name: str | None = None, source: str = "The annotation") -> IntervalTier:
    """The interval tier called `name`. The default is `phones`, or the only interval tier."""
    candidates = [tier for tier in annotation if isinstance(tier, IntervalTier)]
    if name is None and len(candidates) == 1:
        return candidates[0]
    wanted = DEFAULT_TIER if name is None else name
    named = Annotation(candidates)
    if wanted in named:
        return named[wanted]
    if len(alike := [tier for tier in candidates if tier.name.strip().casefold() == wanted.casefold()]) == 1:
        return alike[0]
    names = ", ".join(f"{tier.name!r}{' (points)' * isinstance(tier, PointTier)}" for tier in annotation.tiers[:30])
    raise MissingTierError(f"{source}: there is no interval tier {wanted!r}. Name one of its tiers: {names or 'none'}.")


def require_within(tier: IntervalTier, seconds: float, source: str = "The annotation") -> None:
    """Refuse a tier whose labels outlast its audio of that many seconds."""
    end = max((item.end for item in tier if item.label), default=0.0)
    if end > seconds + OVERRUN_SECONDS:
        raise InputError(
            f"{source}: tier {tier.name!r} outlasts its audio: labels run to {end:.3f} s, but the audio ends at "
            f"{seconds:.3f} s. Check that the two belong together and that the audio is whole."
        )


def tidied(tier: IntervalTier, start: float, end: float, source: str) -> IntervalTier:
    """The tier with intervals that cover `start` to `end` and share their boundaries. Gaps become empty intervals."""
    _require_finite([time for item in tier for time in item[:2]], tier, source)
    items: list[Interval] = []
    reached = start = min([start, *(item.start for item in tier)])
    for item in sorted(tier, key=lambda item: item[:2]):
        if item.start > reached + _ROUNDING_SECONDS:
            items.append(Interval(reached, item.start, ""))
            reached = item.start
        elif item.label and (item.end <= reached or item.start < reached - _ROUNDING_SECONDS):
            logger.warning(
                "%s: %r at %g s in tier %r overlaps its neighbour or has no length, so it is %s.",
                *(source, item.label, item.start, tier.name, "shortened" if item.end > reached else "left out"),
            )
        if item.end > reached:
            items.append(item if item.start == reached else item._replace(start=reached))
            reached = item.end
    if end > reached + _ROUNDING_SECONDS or not items:
        items.append(Interval(reached, end, ""))
    elif end > reached:
        items[-1] = items[-1]._replace(end=end)
    return IntervalTier(tier.name, items, start)


def _tidied_any(tier: Tier, start: float, end: float, source: str) -> Tier:
    if isinstance(tier, IntervalTier):
        return tidied(tier, start, end, source)
    times = [point.time for point in tier]
    _require_finite(times, tier, source)
    if len(set(times)) < len(times):
        raise InputError(
            f"{source}: two points of tier {tier.name!r} share a time, and Praat would drop one. Join them."
        )
    return PointTier(tier.name, sorted(tier), min([start, *times]), max([end, *times]))


def _require_finite(times: list[float], tier: Tier, source: str) -> None:
    if not all(map(math.isfinite, times)):
        raise InputError(f"{source}: tier {tier.name!r} has a time that is NaN or infinite. Correct it.")


def _rate_beside(stem: str) -> int:
    for suffix in (".wav", ".WAV", ".flac", ".FLAC", ".sph", ".SPH"):
        if os.path.isfile(stem + suffix):
            return audio_info(stem + suffix)[1]
    return 16000
