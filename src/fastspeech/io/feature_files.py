"""Writes frames as NumPy, HTK and Kaldi files, block by block, so that a long recording is never held whole."""

import os
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath, atomic_write
from fastspeech.io.labels import HTK_TICKS

SUFFIXES = {"npy": ".npy", "htk": ".htk", "kaldi": ".ark"}

_HTK_USER = 9  # The other kinds promise HTK's own order and scaling of values.
_KALDI_MATRIX = b" \0BFM "


def write_features(
    path: StrPath, blocks: Iterator[NDArray[Any]], file_format: str, shift_seconds: float, key: str
) -> int:
    """Write (frames, values) blocks as one matrix, and return its frames. HTK stores the shift, and Kaldi the key."""
    first, frames = next(blocks), 0
    with atomic_write(path) as file:
        file.write(_header(file_format, len(first), first.shape[1], shift_seconds, key))
        for block in chain([first], blocks):
            file.write(np.ascontiguousarray(block, ">f4" if file_format == "htk" else "<f4").data)
            frames += len(block)
        if frames != len(first):
            file.seek(0)
            file.write(_header(file_format, frames, first.shape[1], shift_seconds, key))
    return frames


def kaldi_key(name: str) -> str:
    """A key has no spaces. Different names give different keys."""
    return "".join(
        "".join(f"%{byte:02X}" for byte in os.fsencode(c)) if c in " %" or not c.isprintable() else c for c in name
    )


def write_scp(path: StrPath, archives: Iterable[str]) -> None:
    """Kaldi's index to archives of one matrix each, sorted by key as Kaldi expects."""
    lines = []
    for archive in archives:
        with open(archive, "rb", buffering=0) as file:
            key, found, _ = file.read(4096).partition(_KALDI_MATRIX)
        if not found or "\n" in archive:
            raise InputError(f"{archive!r}: Kaldi cannot index this file. Rename it, or use --overwrite.")
        lines.append(b"%s %s:%d\n" % (key, os.fsencode(os.path.abspath(archive)), len(key) + 1))
    with atomic_write(path) as index:
        index.writelines(sorted(lines))


def _header(file_format: str, frames: int, width: int, shift_seconds: float, key: str) -> bytes:
    """Its length does not depend on `frames`, so it can be written again at the end."""
    if file_format == "npy":
        fields = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({frames}, {width}), }}"
        return b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + f"{fields:117}\n".encode()
    try:
        if file_format == "htk":
            return struct.pack(">iihh", frames, round(shift_seconds * HTK_TICKS), 4 * width, _HTK_USER)
        width *= frames > 0  # Kaldi's only empty matrix is 0 by 0.
        return key.encode() + _KALDI_MATRIX + struct.pack("<bibi", 4, frames, 4, width)
    except struct.error:
        raise InputError(
            f"{frames:,} frames of {width:,} values do not fit the format {file_format}. Use npy."
        ) from None
