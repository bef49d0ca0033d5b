"""Pictures of recordings with their tiers, and of NMF bases. They need the `plot` extra."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import FastspeechError, InputError
from fastspeech.io.atomic import StrPath, atomic_write
from fastspeech.io.audio import Audio, Samples, audio_blocks, own_rate
from fastspeech.io.text import nfc
from fastspeech.io.tiers import IntervalTier, Tier
from fastspeech.models.checks import require_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

_RATE = 16000
_COLUMNS = 2000  # more than the picture has pixels across
_WINDOW_S = 0.008  # short, so that bursts and glottal pulses show
_RANGE_DB = 60
_DPI = 130
_MOST_LABELS = 150
_LONGEST_LABEL = 200
_SMALLEST_TEXT, _LARGEST_TEXT = 4, 12
_INK, _ACCENT = "#22303c", "#d1495b"

logger = logging.getLogger(__name__)


def plot_recording(
    audio: Audio, tiers: Iterable[Tier] = (), start: float = 0.0, end: float | None = None, title: str = ""
) -> Figure:
    """The waveform, the spectrogram and each tier, from `start` to `end` in seconds. A bare array is at 16 kHz."""
    tiers, title = list(tiers), nfc(title)
    heights = [1.2, 2.6] + [0.42] * len(tiers)
    figure = _figure(11, sum(heights) + 0.8)
    rate = min(own_rate(audio) or _RATE, _RATE)
    samples = _excerpt(audio, rate, start, end)
    end = start + len(samples) / rate
    shown = [_visible(tier, start, end) for tier in tiers]
    texts = [title, *(nfc(tier.name) for tier in tiers), *(label for spans in shown for _, _, label in spans)]
    style = {"fontfamily": _fonts_for("".join(texts)), "parse_math": False}

    wave, spectrum, *rows = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    _draw_waveform(wave, samples, start, rate)
    levels = _spectrogram(samples, rate)
    limits = {"vmin": levels.max() - _RANGE_DB, "vmax": levels.max(), "extent": (start, end, 0, rate / 2000)}
    spectrum.imshow(levels, origin="lower", aspect="auto", cmap="Greys", **limits)
    spectrum.set_ylabel("kHz")
    for row, tier, spans in zip(rows, tiers, shown, strict=True):
        _draw_edges(row, spans, _INK)
        row.set(ylim=(0, 1), yticks=[])
        row.set_ylabel(nfc(tier.name), rotation=0, ha="right", va="center", **style)
    if shown and len(finest := max(shown, key=len)) <= _MOST_LABELS:
        for axes in (wave, spectrum):
            _draw_edges(axes, finest, _ACCENT)
    wave.set_title(title, loc="left", **style)
    figure.axes[-1].set(xlim=(start, end), xlabel="Time (s)")
    with _quiet_about_glyphs():
        figure.draw_without_rendering()  # Lays out the rows, so that labels can be fitted to them.
        for row, tier, spans in zip(rows, tiers, shown, strict=True):
            _draw_labels(row, tier, spans, style)
    return figure


def plot_bases(model: Any) -> Figure:
    """The NMF bases of a fitted `NMF`, `NMFFeatures` or `WordRecognizer`, in order of their peaks."""
    bases = _bases(model)
    if bases is None:
        raise InputError(f"This {type(model).__name__} has no NMF bases. Plot a recording, or a model that uses NMF.")
    bases = bases[np.argsort(bases.argmax(axis=1), kind="stable")]
    figure = _figure(8, 4.5)
    axes = figure.subplots()
    shapes = bases / np.maximum(bases.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    extent = (0.5, len(bases) + 0.5, 0.5, bases.shape[1] + 0.5)
    image = axes.imshow(shapes.T, origin="lower", aspect="auto", cmap="Greys", extent=extent, interpolation="nearest")
    axes.set(xlabel="Basis", ylabel="Band, from low to high")
    axes.locator_params(integer=True)
    figure.colorbar(image, label="Share of the basis's peak")
    return figure


def save_figure(figure: Figure, path: StrPath) -> None:
    """Write the picture in the format that its name ends in, such as .png, .svg or .pdf."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{os.fspath(path)}: not the name of a picture. End it in .png, .svg or .pdf.")
    with atomic_write(path) as file, _quiet_about_glyphs():
        figure.savefig(file, format=kind, dpi=_DPI)


@contextmanager
def _quiet_about_glyphs() -> Iterator[None]:
    """Matplotlib warns of each missing character whenever it draws. `_fonts_for` has logged them once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figure(width: float, height: float) -> Figure:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise FastspeechError('Pictures need Matplotlib. In the source folder, run: pip install ".[plot]"') from None
    return Figure(figsize=(width, height), dpi=_DPI, layout="constrained")


def _bases(value: Any) -> NDArray[Any] | None:
    """The first `components_` (bases, bands) that an estimator holds, at any depth."""
    if hasattr(value, "components_"):
        return np.asarray(value.components_)
    held = vars(value).values() if hasattr(value, "get_params") else value if isinstance(value, list | tuple) else ()
    return next((bases for bases in map(_bases, held) if bases is not None), None)


def _excerpt(audio: Audio, rate: int, start: float, end: float | None) -> Samples:
    require_number("start", start)
    if end is not None:
        require_number("end", end, start, above=True)
    first, stop = round(start * rate), None if end is None else round(end * rate)
    pieces, seen = [np.empty(0, np.float32)], 0
    for block in audio_blocks(audio, rate):
        pieces.append(block[max(first - seen, 0) : None if stop is None else stop - seen].copy())
        seen += len(block)
        if stop is not None and seen >= stop:
            break
    if not len(samples := np.concatenate(pieces)):
        raise InputError(f"There is no sound from {start:g} s on: it lasts {seen / rate:g} s. Give an earlier start.")
    return samples


def _draw_waveform(axes: Axes, samples: Samples, start: float, rate: int) -> None:
    if len(samples) <= 10 * _COLUMNS:
        axes.plot(start + np.arange(len(samples)) / rate, samples, color=_INK, linewidth=0.6)
    else:
        edges = np.linspace(0, len(samples), _COLUMNS, endpoint=False).astype(int)
        low, high = np.minimum.reduceat(samples, edges), np.maximum.reduceat(samples, edges)
        axes.fill_between(start + edges / rate, low, high, color=_INK, linewidth=0.5)
    axes.set_ylabel("Amplitude")


def _spectrogram(samples: Samples, rate: int) -> NDArray[np.float64]:
    """Decibels, (frequencies, times), with the highs lifted as phoneticians are used to."""
    width = round(_WINDOW_S * rate)
    centres = np.linspace(0, len(samples), _COLUMNS, endpoint=False).astype(int)
    frames = samples.take(centres[:, None] + np.arange(width + 1) - width // 2, mode="clip")
    spectra = np.fft.rfft((frames[:, 1:] - 0.97 * frames[:, :-1]) * np.hanning(width), 512)
    return 20 * np.log10(np.abs(spectra.T) + 1e-10)


def _visible(tier: Tier, start: float, end: float) -> list[tuple[float, float, str]]:
    if isinstance(tier, IntervalTier):
        return [(max(a, start), min(b, end), nfc(label)) for a, b, label, _ in tier if a < end and b > start]
    return [(time, time, nfc(label)) for time, label in tier if start <= time <= end]


def _draw_labels(axes: Axes, tier: Tier, spans: list[tuple[float, float, str]], style: dict[str, Any]) -> None:
    if len(spans) > _MOST_LABELS:
        logger.warning("Tier %r has too many labels to show. Give a start and an end.", tier.name)
        return
    first, last = axes.get_xlim()
    for start, end, label in spans:
        shown = label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
        text = axes.text((start + end) / 2, 0.5, shown, ha="center", va="center", clip_on=True, **style)
        text.set_fontsize(_LARGEST_TEXT if len(spans) < 40 else 9)
        if start == end:
            text.set_backgroundcolor("white")
        elif label:
            _fit(text, (end - start) / (last - first) * axes.bbox.width, axes.bbox.height)


def _fit(text: Text, width: float, height: float) -> None:
    """Shrink a label until it fits its interval, in pixels, and stand it on end if that leaves it larger."""
    box = text.get_window_extent()
    level, upright = (
        0.92 * min(across / max(box.width, 1), down / max(box.height, 1))
        for across, down in [(width, height), (height, width)]
    )
    if level < 0.7 and upright > level:
        text.set_rotation(90)
        level = min(upright, 0.8)
    text.set_fontsize(max(float(text.get_fontsize()) * min(level, 1), _SMALLEST_TEXT))


def _draw_edges(axes: Axes, spans: list[tuple[float, float, str]], colour: str) -> None:
    edges = sorted({time for span in spans for time in span[:2]})
    axes.vlines(edges, 0, 1, transform=axes.get_xaxis_transform(), color=colour, linewidth=0.9)


def _fonts_for(text: str) -> list[str]:
    """Matplotlib's own font, then installed ones until every character can be drawn."""
    from matplotlib.font_manager import fontManager, get_font

    families: list[str] = []
    missing = {ord(character) for character in text if character.isprintable()}
    # Matplotlib's last resort draws a box for every character.
    fonts = [font for font in fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name]
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", font.weight != 400, font.name)):
        try:
            covered = missing.intersection(get_font(font.fname).get_charmap())
        except OSError, RuntimeError:  # The font has been removed since Matplotlib listed it, or is not scalable.
            continue
        if covered or not families:
            families.append(font.name)
        if not (missing := missing - covered):
            return families
    characters = " ".join(map(chr, sorted(missing)[:20]))
    logger.warning("No installed font has %s. Install one that does, such as Noto Sans CJK for Hangul.", characters)
    return families
