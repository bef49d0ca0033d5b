"""The container of a saved model: an uncompressed NumPy .npz with a JSON header. Reading one runs no code."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech import __version__
from fastspeech.errors import ModelFileError
from fastspeech.io.atomic import StrPath, atomic_write
from fastspeech.io.text import open_file

FORMAT_VERSION = 1
MAX_MODEL_MB = 2048
MAX_HEADER_MB = 32

_HEADER = "header"
_KINDS = "biufU"


def write_model(path: StrPath, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """`header` is JSON data, and `arrays` hold numbers or text. The same model always gives the same bytes."""
    members = {f"{name}.npy": _packed(array) for name, array in arrays.items()}
    if _HEADER in arrays:
        raise ValueError(f"An array may not be named {_HEADER!r}.")
    content = json.loads(json.dumps(header))
    envelope = {
        "format": "fastspeech",
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "checksum": _checksum(content, {name: zlib.crc32(data) for name, data in members.items()}),
        "model": content,
    }
    packed_header = _packed(np.frombuffer(json.dumps(envelope).encode(), np.uint8))
    _check_sizes(path, len(packed_header), sum(map(len, members.values())))
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {f"{_HEADER}.npy": packed_header, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)


def read_model(path: StrPath) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """What `write_model` was given, or ModelFileError."""
    with open_file(path) as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{os.fspath(path)}: not a model file. `fastspeech train` or `.save` writes one.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, path, os.fstat(file.fileno()).st_size)
        except ModelFileError:
            raise
        except Exception as error:  # Damage surfaces from zipfile, zlib, json and NumPy as a dozen different types.
            raise ModelFileError(
                f"{os.fspath(path)}: the model file is damaged or cut off ({error}). Copy or train it again."
            ) from None


def _read_archive(archive: zipfile.ZipFile, path: StrPath, size: int) -> tuple[dict[str, Any], dict[str, Any]]:
    members = {member.filename: member for member in archive.infolist()}
    header = members.pop(f"{_HEADER}.npy", None)
    unpacked = sum(member.file_size for member in members.values())
    _check_sizes(path, header.file_size if header else 0, unpacked)
    envelope = json.loads(_unpacked(archive, header).tobytes()) if header else {}
    if envelope.get("format") != "fastspeech":
        raise ModelFileError(f"{os.fspath(path)}: an archive, but not a model file. `fastspeech train` writes one.")
    if envelope["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{os.fspath(path)}: the model is in format version {envelope['format_version']}, from a newer fastspeech. "
            f"This one reads up to version {FORMAT_VERSION}. Upgrade, or train the model again."
        )
    # zipfile holds each member to its CRC, and the checksum ties those to the header.
    checksum = _checksum(envelope["model"], {name: member.CRC for name, member in members.items()})
    if envelope["format_version"] < 1 or envelope["checksum"] != checksum or unpacked > size:
        raise ValueError("it was altered after it was saved")
    return envelope["model"], {name[:-4]: _unpacked(archive, member) for name, member in members.items()}


def _check_sizes(path: StrPath, header: int, arrays: int) -> None:
    if header > MAX_HEADER_MB << 20 or arrays > MAX_MODEL_MB << 20:
        raise ModelFileError(
            f"{os.fspath(path)}: the model unpacks to {(header + arrays) >> 20:,} MB, past the limit of "
            f"{MAX_MODEL_MB:,} MB of arrays and {MAX_HEADER_MB} MB of header. Train a smaller one."
        )


def _checksum(header: Any, crcs: dict[str, int]) -> int:
    return zlib.crc32(json.dumps([header, crcs], sort_keys=True).encode())


def _packed(array: NDArray[Any]) -> bytes:
    if array.dtype.kind not in _KINDS:
        raise TypeError(f"A model file holds numbers and text, not {array.dtype}.")
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    # np.load would set aside whatever memory the array's header claims, and only deflate unpacks in bounded steps.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed")
    with archive.open(member) as file:
        stream = io.BytesIO(data := file.read(member.file_size))
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in _KINDS:
        raise ValueError(f"{member.filename} is not a plain array")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape).astype(dtype.newbyteorder("="))
