"""Opens the files that users name, and reads their text."""

import errno
import os
import unicodedata
from typing import BinaryIO

from fastspeech.errors import InputError, MissingFileError
from fastspeech.io.atomic import StrPath

MAX_TEXT_MB = 256

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp949", "cp1252"]


def open_file(path: StrPath) -> BinaryIO:
    try:
        return open(path, "rb", buffering=16384)
    except (OSError, ValueError) as error:
        raise unreadable(os.fspath(path), error) from None


def unreadable(name: str, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return MissingFileError(f"{name}: no such file. Check the name and the folder.")
    if isinstance(error, IsADirectoryError):
        return InputError(f"{name}: this is a folder. Name a file in it.")
    if getattr(error, "errno", None) == errno.ESPIPE:
        return InputError(f"{name}: this is a pipe. Save what comes through it to a file first.")
    if isinstance(error, UnicodeEncodeError):
        return InputError(f"{name}: this locale cannot spell the name. Set PYTHONUTF8=1, or use a UTF-8 locale.")
    return InputError(f"{name}: cannot be read ({getattr(error, 'strerror', error)}). Check its name and permissions.")


def read_bytes(path: StrPath) -> bytes:
    """The content of a file that should be text."""
    limit = MAX_TEXT_MB << 20
    with open_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        data = file.read(size or limit + 1) if size <= limit else b""  # A pipe has no size.
    if max(size, len(data)) > limit:
        raise InputError(f"{os.fspath(path)}: a text file may have {MAX_TEXT_MB} MB at most. Split it.")
    return data


def decode(data: bytes, path: StrPath) -> str:
    """Text in composed form (NFC), with \\n for every line end."""
    import charset_normalizer

    # By the library's own taste, short text with many accents is noise, or Korean even when it is valid UTF-8.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    match = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{os.fspath(path)}: not plain text in an encoding that can be read. Save it as UTF-8 text.")
    return nfc(text.replace("\r\n", "\n").replace("\r", "\n"))


def read_text(path: StrPath) -> str:
    return decode(read_bytes(path), path)


def nfc(text: str) -> str:
    """The one spelling of text that looks the same, composed or not."""
    return unicodedata.normalize("NFC", text)
