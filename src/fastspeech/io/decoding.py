"""Opens an audio file by its content, and refuses one that is cut off or past the limits.

Each system call hands the GIL to another thread, which costs more than decoding a short clip. So there are few of them.
"""

import os
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import FastspeechError, InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.text import unreadable
from fastspeech.progress import report

MAX_HOURS = 36
MIN_RATE, MAX_RATE = 1_000, 768_000
BLOCK_SAMPLES = 1 << 20

_HEAD_BYTES = 120_000  # A short clip whole, yet below the size for which malloc asks the system.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
# What ffmpeg, arecord, SoX and others put for a length that they cannot know, when they write to a pipe.
_UNKNOWN_SIZES = {0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0x7F000008}
_PLAIN_WAV_TYPES = {(1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4"}
_SHORTFALL = r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)"
_MP3_SLACK = 2304  # Two frames of coder delay.


class Sound:
    """An open audio file of `frames` frames, each of `channels` samples."""

    name: str
    rate: int
    channels: int
    frames: int
    has_floats: bool  # If not, every sample is finite and within full scale.

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The whole file as (frames, channels) arrays of integers or floats."""
        size = BLOCK_SAMPLES // self.channels
        for start in range(0, self.frames, size):
            wanted = min(size, self.frames - start)
            try:
                block = self._read(wanted)
            except (RuntimeError, OSError) as error:
                raise InputError(
                    f"{self.name}: the audio is cut off or damaged ({str(error).rstrip('.')}). Copy it again."
                ) from None
            if len(block) < wanted and not self._may_end_at(start + len(block)):
                raise _cut_off(self.name, (start + len(block)) / self.frames)
            if len(block):
                yield block
            if len(block) < wanted:
                return
            if size < self.frames:
                report("Reading audio", start + wanted, self.frames)

    def _read(self, frames: int) -> NDArray[Any]:
        raise NotImplementedError

    def _may_end_at(self, frames: int) -> bool:
        return False

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_sound(path: StrPath) -> Sound:
    name = os.fspath(path)
    try:
        sound = _opened(name)
    except FastspeechError:
        raise
    except (OSError, ValueError) as error:
        raise unreadable(name, error) from None
    if not MIN_RATE <= sound.rate <= MAX_RATE:
        fault = f"its sample rate is {sound.rate:,} Hz. Resample it to between {MIN_RATE:,} and {MAX_RATE:,} Hz"
    elif sound.frames == 2**63 - 1:
        fault = "its header gives no length, so it is cut off or was written to a pipe. Convert it to WAV"
    elif (hours := sound.frames / sound.rate / 3600) > MAX_HOURS:
        fault = f"its header claims {hours:,.0f} hours of audio, and the limit is {MAX_HOURS}. Split or repair it"
    elif sound.frames <= 0:
        fault = "the file is empty: it has a header but no samples. Record or copy it again"
    else:
        return sound
    sound.close()
    raise InputError(f"{name}: {fault}.")


def _opened(name: str) -> Sound:
    descriptor = os.open(name, _READ_FLAGS)
    try:
        if not (head := os.read(descriptor, _HEAD_BYTES)):
            raise InputError(f"{name}: the file is empty. Record or copy it again.")
        if layout := _plain_wav_layout(head):
            return _PlainWav(name, descriptor, head, *layout)
        if head.startswith(b"OggS") and _ends_inside_a_page(descriptor):
            raise InputError(f"{name}: the file is cut off. Copy it again, or save what is left from an audio editor.")
        os.lseek(descriptor, 0, os.SEEK_SET)
        reader = _forward_reader()
    except BaseException:
        os.close(descriptor)
        raise
    return _Decoded(name, reader, descriptor, head)


def _plain_wav_layout(head: bytes) -> tuple[int, int, str, int, int] | None:
    """The rate, channels, sample type, and the start and stated size of the samples."""
    if head[:4] != b"RIFF" or head[8:16] != b"WAVEfmt " or len(head) < 44:
        return None
    fmt_size, coding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<IHHIIHH", head, 16)
    if (coding, bits) not in _PLAIN_WAV_TYPES or not 0 < channels <= 1024 or frame_bytes != channels * bits // 8:
        return None
    start = 20 + fmt_size
    while start + 8 <= len(head):
        kind, size = struct.unpack_from("<4sI", head, start)
        if kind == b"data":
            return rate, channels, _PLAIN_WAV_TYPES[coding, bits], start + 8, size
        start += 8 + size + size % 2
    return None


class _PlainWav(Sound):
    """Uncompressed WAV needs no decoder, and is read three times as fast without one."""

    def __init__(
        self, name: str, descriptor: int, head: bytes, rate: int, channels: int, dtype: str, start: int, size: int
    ) -> None:
        self.name, self.descriptor, self.rate, self.channels = name, descriptor, rate, channels
        self.dtype = np.dtype(dtype)
        self.has_floats = self.dtype.kind == "f"
        self.held: bytes | None = head[start : start + size]
        if not 0 < size <= len(head) - start:
            self.held = None
            present = os.lseek(descriptor, 0, os.SEEK_END) - start
            if (size == 0 and present > 4096) or size in _UNKNOWN_SIZES or present - size >= 2**32:
                size = present  # The writer never came back to the header, or the size overflowed it.
            elif size > present:
                raise _cut_off(name, present / size)
            os.lseek(descriptor, start, os.SEEK_SET)
        self.frames = size // (channels * self.dtype.itemsize)

    def _read(self, frames: int) -> NDArray[Any]:
        frame_bytes = self.channels * self.dtype.itemsize
        data = self.held or os.read(self.descriptor, frames * frame_bytes)
        while len(data) < frames * frame_bytes and (more := os.read(self.descriptor, frames * frame_bytes - len(data))):
            data += more
        block: NDArray[Any] = np.ndarray((len(data) // frame_bytes, self.channels), self.dtype, data)
        return block.copy() if self.has_floats else block  # Floats reach the caller as they are, so must be writable.

    def close(self) -> None:
        os.close(self.descriptor)


class _Decoded(Sound):
    """Whatever libsndfile reads. Given no name, it goes by the content. It closes the descriptor, also on failure."""

    def __init__(self, name: str, reader: type, descriptor: int, head: bytes) -> None:
        try:
            self.decoder = reader(descriptor)
        except RuntimeError as error:
            cause = str(error).rpartition(": ")[2].rstrip(".")
            raise InputError(f"{name}: not audio that can be read ({cause}). Convert it to WAV or FLAC.") from None
        self.name, self.head = name, head
        self.rate, self.channels, self.frames = self.decoder.samplerate, self.decoder.channels, self.decoder.frames
        self.has_floats = not head.startswith(b"fLaC")
        if self.has_floats and (share := self._share_held()) < 1:
            self.close()
            raise _cut_off(name, share)

    def _share_held(self) -> float:
        """libsndfile shortens the length to what an uncompressed file holds, and says so only in its log."""
        if self.head.startswith(b"NIST") and (count := re.search(rb"sample_count -i (\d{1,18})", self.head[:1024])):
            return (self.frames + 1) / (int(count[1]) + 1)
        for claimed, held in re.findall(_SHORTFALL, self.decoder.extra_info):
            if int(claimed) not in _UNKNOWN_SIZES and int(claimed) > int(held) + 1:
                return int(held) / int(claimed)
        return 1.0

    def _read(self, frames: int) -> NDArray[Any]:
        block = np.empty((frames, self.channels), np.float32)
        return block[: self.decoder.buffer_read_into(block, "float32")]

    def _may_end_at(self, frames: int) -> bool:
        """An MP3's length is only an estimate, unless a Xing header counts its frames."""
        if not frames or self.decoder.format != "MP3":
            return False
        tag_bytes = sum(byte << 7 * place for place, byte in enumerate(self.head[9:5:-1])) + 10
        first_frame = self.head[tag_bytes if self.head.startswith(b"ID3") else 0 :][:48]
        return frames >= self.frames - _MP3_SLACK or not (b"Xing" in first_frame or b"Info" in first_frame)

    def close(self) -> None:
        self.decoder.close()


def _ends_inside_a_page(descriptor: int) -> bool:
    """An Ogg file states no length, but each of its pages does."""
    os.lseek(descriptor, max(0, os.fstat(descriptor).st_size - 65536), os.SEEK_SET)
    page = os.read(descriptor, 65536).rpartition(b"OggS\0")[2]
    return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])


@cache
def _forward_reader() -> type:
    import soundfile

    class ForwardReader(soundfile.SoundFile):
        def seekable(self) -> bool:
            return False  # Otherwise soundfile seeks after each read, which upsets the MP3 decoder.

    return ForwardReader


def _cut_off(name: str, share: float) -> InputError:
    return InputError(
        f"{name}: the file is cut off: it holds {int(share * 100)}% of the audio that its header claims. "
        "Copy it again, or save what is left from an audio editor."
    )
