"""Opens an audio file by its content, and refuses one that is cut off or past the limits."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.text import open_file
from fastspeech.progress import report

MAX_HOURS = 36
MIN_RATE, MAX_RATE = 1_000, 768_000
BLOCK_SAMPLES = 1 << 20

# What ffmpeg, arecord, SoX and others put for a length that they cannot know, when they write to a pipe.
_UNKNOWN_SIZES = {0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0x7F000008}
_PLAIN_WAV_TYPES = {(1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4"}
_SHORTFALL = r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)"


class Sound:
    """An open audio file of `frames` frames, each of `channels` samples."""

    rate: int
    channels: int
    frames: int

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.file, self.name = file, name

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The whole file as (frames, channels) arrays of integers or floats."""
        size = BLOCK_SAMPLES // self.channels
        for start in range(0, self.frames, size):
            wanted = min(size, self.frames - start)
            block = self._read(wanted)
            if len(block):
                yield block
            if size < self.frames:
                report("Reading audio", start + wanted, self.frames)
            if len(block) < wanted:
                self._ended_at(start + len(block))
                return

    def _read(self, frames: int) -> NDArray[Any]:
        raise NotImplementedError

    def _ended_at(self, frames: int) -> None:
        raise _cut_off(self.name, frames / self.frames)

    def close(self) -> None:
        self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_sound(path: StrPath) -> Sound:
    name = os.fspath(path)
    file = open_file(name)
    try:
        if not file.seekable():
            raise InputError(f"{name}: audio cannot be read from a pipe. Save it to a file first.")
        head = file.read(1024)
        if not head:
            raise InputError(f"{name}: the file is empty. Record or copy it again.")
        sound = _PlainWav.open(file, name, head) or _Decoded(file, name, head)
    except BaseException:
        file.close()
        raise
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


class _PlainWav(Sound):
    """Uncompressed WAV needs no decoder, and loading libsndfile would outlast a short command's work."""

    dtype: str

    @classmethod
    def open(cls, file: BinaryIO, name: str, head: bytes) -> Self | None:
        if head[:4] != b"RIFF" or head[8:16] != b"WAVEfmt " or len(head) < 44:
            return None
        fmt_size, coding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<IHHIIHH", head, 16)
        dtype = _PLAIN_WAV_TYPES.get((coding, bits))
        if dtype is None or not 0 < channels <= 1024 or frame_bytes != channels * bits // 8:
            return None
        start = 20 + fmt_size
        while start + 8 <= len(head):
            kind, size = struct.unpack_from("<4sI", head, start)
            start += 8
            if kind == b"data":
                held = file.seek(0, os.SEEK_END) - start
                if (size == 0 and held > 4096) or size in _UNKNOWN_SIZES or held - size >= 2**32:
                    size = held  # The writer never came back to the header, or the size overflowed it.
                elif size > held:
                    raise _cut_off(name, held / size)
                file.seek(start)
                sound = cls(file, name)
                sound.rate, sound.channels, sound.frames, sound.dtype = rate, channels, size // frame_bytes, dtype
                return sound
            start += size + size % 2
        return None

    def _read(self, frames: int) -> NDArray[Any]:
        block = np.empty((frames, self.channels), self.dtype)
        return block[: self.file.readinto(block) // block.strides[0]]  # type: ignore[attr-defined]


class _Decoded(Sound):
    """Whatever libsndfile reads."""

    def __init__(self, file: BinaryIO, name: str, head: bytes) -> None:
        import soundfile

        super().__init__(file, name)
        self.counted_mp3 = _is_counted_mp3(file, head)
        if head.startswith(b"OggS") and _ends_inside_a_page(file):
            raise InputError(f"{name}: the file is cut off. Copy it again, or save what is left from an audio editor.")
        # Given a descriptor and no name, libsndfile goes by the content. It closes its copy, also on failure.
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        try:
            self.decoder = _forward_reader()(os.dup(file.fileno()))
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{name}: not audio that can be read ({error.error_string.rstrip('.')}). Convert it to WAV or FLAC."
            ) from None
        self.rate, self.channels, self.frames = self.decoder.samplerate, self.decoder.channels, self.decoder.frames
        if head[:4] != b"fLaC" and (share := self._share_held(head)) < 1:
            self.decoder.close()
            raise _cut_off(name, share)

    def _share_held(self, head: bytes) -> float:
        """libsndfile shortens the length to what an uncompressed file holds, and says so only in its log."""
        if head.startswith(b"NIST") and (count := re.search(rb"sample_count -i (\d{1,18})", head)):
            return (self.frames + 1) / (int(count[1]) + 1)
        for claimed, held in re.findall(_SHORTFALL, self.decoder.extra_info):
            if int(claimed) not in _UNKNOWN_SIZES and int(claimed) > int(held) + 1:
                return int(held) / int(claimed)
        return 1.0

    def _read(self, frames: int) -> NDArray[Any]:
        try:
            return self.decoder.read(frames, "float32", always_2d=True)
        except RuntimeError as error:
            raise InputError(
                f"{self.name}: the audio is cut off or damaged ({str(error).rstrip('.')}). Copy it again."
            ) from None

    def _ended_at(self, frames: int) -> None:
        if not frames or self.decoder.format != "MP3" or (self.counted_mp3 and frames < self.frames - 2304):
            super()._ended_at(frames)

    def close(self) -> None:
        self.decoder.close()
        super().close()


def _is_counted_mp3(file: BinaryIO, head: bytes) -> bool:
    """Whether a Xing header counts the frames. Without one, an MP3's length is only an estimate."""
    if head.startswith(b"ID3"):
        file.seek(10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1])))
        head = file.read(48)
    return head[:1] == b"\xff" and (b"Xing" in head[:48] or b"Info" in head[:48])


def _ends_inside_a_page(file: BinaryIO) -> bool:
    """An Ogg file states no length, but each of its pages does."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - 65536))
    page = file.read().rpartition(b"OggS\0")[2]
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
