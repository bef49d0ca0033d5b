"""Turns every form of audio into mono float32 samples at the rate wanted."""

import logging
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath, atomic_write
from fastspeech.io.decoding import BLOCK_SAMPLES, MAX_RATE, MIN_RATE, open_sound

type Samples = NDArray[np.float32]
type Audio = StrPath | tuple[ArrayLike, int] | ArrayLike
"""A path, a (samples, sample_rate) pair, or a 1-D array at the receiver's rate. A path with a `channel` attribute,
such as a `Recording`, is read from that channel."""

LOUDEST = 2.0**31  # Full scale is 1. Far beyond this, powers would overflow float32.
_CANCELLED = 0.05  # The share of unrelated channels' mean power under which an average has lost the signal.

logger = logging.getLogger(__name__)


def read_audio(path: StrPath, sample_rate: int | None = None, channel: int | None = None) -> tuple[Samples, int]:
    """Mono float32 samples with full scale at 1, and their rate.

    The file is resampled to `sample_rate` if that is given. `channel` counts from 1, as in Praat. Without it channels
    are averaged, unless they cancel: then the loudest is used.
    """
    with open_sound(path) as sound:
        rate = sound.rate if sample_rate is None else checked_rate(sample_rate)
        blocks = _mono_blocks(sound, path, channel)
        if sound.frames * sound.channels <= BLOCK_SAMPLES:
            return resample(_joined(blocks), sound.rate, rate), rate
        return _joined(_resampled(blocks, sound.rate, rate)), rate


def audio_info(path: StrPath) -> tuple[float, int]:
    """A file's duration in seconds and its sample rate, from its header."""
    with open_sound(path) as sound:
        return sound.frames / sound.rate, sound.rate


def is_path(audio: object) -> bool:
    return isinstance(audio, str) or hasattr(audio, "__fspath__")


def own_rate(audio: Audio) -> int | None:
    """The rate that a file or a pair comes with; None for a bare array."""
    return audio_info(audio)[1] if is_path(audio) else _unpacked(audio)[1]  # type: ignore[arg-type]


def as_samples(audio: Audio, sample_rate: int, *, check: bool = True) -> Samples:
    """Contiguous mono float32 samples at `sample_rate`. An array that is so already is not copied.

    Pass `check=False` to save a pass over an array if the result reveals NaN anyway; then call `check_samples`.
    """
    if is_path(audio):
        return read_audio(audio, sample_rate)[0]  # type: ignore[arg-type]
    values, rate = _unpacked(audio)
    samples = _from_array(values, check)
    return samples if rate is None else resample(samples, rate, sample_rate)


def audio_blocks(audio: Audio, sample_rate: int, on_open: Callable[[float], object] = float) -> Iterator[Samples]:
    """`as_samples` in pieces of about a million samples at most, so that memory does not grow with the recording.

    `on_open` is given the duration in seconds, which resampling would round.
    """
    if is_path(audio):
        with open_sound(audio) as sound:  # type: ignore[arg-type]
            on_open(sound.frames / sound.rate)
            blocks = _mono_blocks(sound, audio, None)  # type: ignore[arg-type]
            if sound.frames * max(sound.channels, sample_rate / sound.rate) <= BLOCK_SAMPLES:
                yield resample(_joined(blocks), sound.rate, sample_rate)
            else:
                yield from _resampled(blocks, sound.rate, sample_rate)
    else:
        values, rate = _unpacked(audio)
        on_open(len(values) / (rate or sample_rate))
        blocks = (_from_array(block, True) for block in _cut(values, BLOCK_SAMPLES))
        yield from _resampled(blocks, rate or sample_rate, sample_rate)


def resample(samples: Samples, from_rate: int, to_rate: int) -> Samples:
    if from_rate == to_rate:
        return samples
    import soxr

    return soxr.resample(samples, from_rate, to_rate)


def chunk_samples(chunk: ArrayLike) -> Samples:
    """A piece of live audio as checked float32 samples."""
    return _from_array(_sample_array(chunk), True)


def write_audio(path: StrPath, samples: ArrayLike, sample_rate: int) -> None:
    """Write a mono 16-bit WAV file. Samples beyond full scale are clipped."""
    import wave

    pcm = np.clip(np.rint(as_samples(samples, sample_rate) * 32768), -32768, 32767).astype(np.int16)
    with atomic_write(path) as file, wave.open(file, "wb") as writer:
        writer.setparams((1, 2, checked_rate(sample_rate), len(pcm), "NONE", ""))
        writer.writeframes(pcm.tobytes())


def checked_rate(rate: Any) -> int:
    if not (isinstance(rate, int | numbers.Real) and MIN_RATE <= float(rate) <= MAX_RATE and rate % 1 == 0):
        raise InputError(f"The sample rate is {rate!r}. Give a whole number of Hz from {MIN_RATE:,} to {MAX_RATE:,}.")
    return int(float(rate))


def check_samples(samples: NDArray[Any], source: str = "The audio") -> None:
    if samples.size and not -LOUDEST <= float(samples.min()) <= float(samples.max()) <= LOUDEST:
        raise InputError(
            f"{source} has samples that are NaN, infinite or far beyond the full scale of 1. Repair or rescale them."
        )


def _unpacked(audio: Any) -> tuple[NDArray[Any], int | None]:
    if isinstance(audio, tuple | list) and len(audio) == 2 and (np.ndim(audio[0]) > 0) != (np.ndim(audio[1]) > 0):
        if np.ndim(audio[1]):
            raise InputError("The audio is a (sample_rate, samples) pair. Swap the two: (samples, sample_rate).")
        return _sample_array(audio[0], channels=True), checked_rate(audio[1])
    return _sample_array(audio), None


def _sample_array(audio: Any, channels: bool = False) -> NDArray[Any]:
    forms = "Give a path, a 1-D array of samples, or a (samples, sample_rate) pair."
    try:
        values = np.asarray(audio)
    except ValueError:
        raise InputError(f"The audio is not one clip. {forms}") from None
    if values.dtype.kind not in "fiu":
        raise InputError(f"The audio is a {type(audio).__name__} that does not hold real numbers. {forms}")
    # A pair may be just what soundfile.read returns for several channels.
    if values.ndim != 1 and not (channels and values.ndim == 2 and 0 < values.shape[1] <= min(len(values), 8)):
        raise InputError(f"The audio has shape {values.shape}. {forms} Average the channels or pick one.")
    if values.dtype.kind != "f" and values.itemsize == 8 and 0 < np.abs(values).max(initial=0) < 2**32:
        raise InputError(
            f"The samples are {values.dtype}, and would be silence when scaled by that type's range. "
            "Convert them to the type that they were recorded in, such as int16, or to floats from -1 to 1."
        )
    return values


def _from_array(values: NDArray[Any], check: bool) -> Samples:
    if check and values.dtype.kind == "f":
        check_samples(values)
    samples = _scaled(values)
    return samples if samples.ndim == 1 else _joined(_mixed(block)[0] for block in _cut(samples, BLOCK_SAMPLES))


def _scaled(values: NDArray[Any]) -> Samples:
    if values.dtype.kind == "f":
        if values.dtype == np.float32 and values.flags.c_contiguous and values.flags.aligned:
            return values
        with np.errstate(over="ignore"):
            return values.astype(np.float32, order="C")
    samples = np.multiply(values, np.float32(2.0 ** (1 - 8 * values.itemsize)), dtype=np.float32, order="C")
    if values.dtype.kind == "u":
        samples -= 1
    return samples


def _mixed(block: Samples) -> tuple[Samples, int | None]:
    """The mean of a (frames, channels) block and None or, if that cancels the signal, the loudest channel and its
    number."""
    channels = block.T.copy()
    mean = channels.mean(axis=0)
    powers = [_power(channel) for channel in channels]
    if _power(mean) < _CANCELLED * sum(powers) / len(channels) ** 2:
        loudest = int(np.argmax(powers))
        return channels[loudest], loudest + 1
    return mean, None


def _power(samples: Samples) -> float:
    centred = samples - samples.mean()
    return float(np.einsum("i,i", centred, centred))


def _mono_blocks(sound: Any, path: StrPath, channel: int | None) -> Iterator[Samples]:
    name = os.fspath(path)
    if channel is None:
        channel = getattr(path, "channel", None)
    if channel is not None and not (hasattr(channel, "__index__") and 1 <= channel <= sound.channels):
        raise InputError(
            f"{name}: there is no channel {channel!r}. Channels count from 1, and it has {sound.channels}."
        )
    warned = False
    for block in sound.blocks():
        if sound.has_floats:
            check_samples(block, f"{name}: the file")
        if channel or sound.channels == 1:
            yield _scaled(block[:, (channel or 1) - 1])
            continue
        samples, loudest = _mixed(_scaled(block))
        if loudest and not warned:
            logger.warning("%s: its channels cancel each other, so channel %d is used alone.", name, loudest)
            warned = True
        yield samples


def _resampled(blocks: Iterable[Samples], from_rate: int, to_rate: int) -> Iterator[Samples]:
    pieces = (piece for block in blocks for piece in _cut(block, BLOCK_SAMPLES * from_rate // max(from_rate, to_rate)))
    if from_rate == to_rate:
        yield from pieces
        return
    import soxr

    stream = soxr.ResampleStream(from_rate, to_rate, 1, dtype="float32")
    for piece in pieces:
        if len(ready := stream.resample_chunk(piece)):
            yield ready
    if len(ready := stream.resample_chunk(np.empty(0, np.float32), last=True)):
        yield ready


def _cut(values: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def _joined(blocks: Iterator[Samples]) -> Samples:
    first = next(blocks, np.empty(0, np.float32))
    if (second := next(blocks, None)) is None:
        return first
    # A bytearray grows in place, so neither is the header's length trusted nor the audio held twice.
    held = bytearray(first.data) + second.data
    for block in blocks:
        held += block.data
    return np.frombuffer(held, np.float32)
