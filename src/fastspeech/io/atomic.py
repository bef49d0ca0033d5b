"""Writes a file whole or not at all."""

import itertools
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from fastspeech.errors import FastspeechError

type StrPath = str | os.PathLike[str]

_BUFFER_BYTES = 1 << 16
_TOKEN = os.urandom(4).hex()  # Keeps apart the drafts of machines that share a disk.
_drafts = itertools.count()


class WriteError(FastspeechError, OSError):
    """A file could not be written."""


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error. Missing folders are made."""
    try:
        before = _status(path)
        if before and not stat.S_ISREG(before.st_mode):
            # A pipe or /dev/null must be written to, not replaced.
            with open(path, "wb") as file:
                yield file
        else:
            with _replacing(os.path.realpath(path) if before else os.fspath(path), before) as file:
                yield file
    except FastspeechError, BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(
            f"{os.fspath(path)}: cannot be written ({error.strerror or error}). "
            "Check the name, the folder's permissions and the free space. Any earlier file is unchanged."
        ) from error


def write_text(path: StrPath, text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as file:
        file.write(text.encode(encoding, "backslashreplace"))


def remove_drafts(folder: str, names: Iterable[str]) -> None:
    """Delete what a killed process left of its attempts to write these files."""
    with suppress(OSError):
        if drafts := [entry for entry in os.listdir(folder) if entry.endswith(".part")]:
            prefixes = set(map(_draft_prefix, names))
            for draft in drafts:
                if draft.rpartition("-")[0] in prefixes:
                    os.unlink(os.path.join(folder, draft))


def _draft_prefix(name: str) -> str:
    return f".fastspeech-{zlib.crc32(os.fsencode(name)):08x}"


def _created(path: str) -> BinaryIO:
    try:
        return open(path, "xb", _BUFFER_BYTES)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "xb", _BUFFER_BYTES)


def _status(path: StrPath) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


@contextmanager
def _replacing(path: str, before: os.stat_result | None) -> Iterator[BinaryIO]:
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f"{_draft_prefix(name)}-{_TOKEN}.{os.getpid()}.{next(_drafts)}.part")
    try:
        with _created(draft) as file:
            if before:
                with suppress(OSError):  # Some file systems have no permissions.
                    os.chmod(draft, stat.S_IMODE(before.st_mode))
            yield file
            if before:
                # Without this, a power cut could lose both versions. A new file has nothing to lose.
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
