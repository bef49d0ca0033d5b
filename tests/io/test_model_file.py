import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from fastspeech.errors import ModelFileError
from fastspeech.io import model_file
from fastspeech.io.model_file import read_model, write_model

HEADER = {"kind": "예", "limit": float("inf"), "sizes": [1, None]}
ARRAYS = {"a/b": np.arange(6, dtype="f4").reshape(2, 3).T, "words": np.array(["하나"]), "none": np.zeros((0, 2), int)}


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "m.model", HEADER, ARRAYS)
    return tmp_path / "m.model"


def assert_intact(path):
    header, arrays = read_model(path)
    assert (header, list(arrays)) == (HEADER, list(ARRAYS))
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)


def repack(path, envelope=(), **arrays):
    with np.load(path) as archive:
        members = dict(archive) | arrays
    header = json.loads(members["header"].tobytes()) | dict(envelope)
    with open(path, "wb") as file:
        np.savez(file, **members | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_model_returns_and_is_a_plain_npz(path, tmp_path):
    assert_intact(path)
    write_model(tmp_path / "again", HEADER, ARRAYS)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    repack(path)
    assert_intact(path)


def test_a_cut_anywhere_is_refused(path):
    data = path.read_bytes()
    for length in range(0, len(data), 7):
        path.unlink()
        path.write_bytes(data[:length])
        with pytest.raises(ModelFileError, match=r"m\.model"):
            read_model(path)


def test_no_changed_byte_changes_the_model(path):
    data, refused = path.read_bytes(), 0
    for at in range(len(data)):
        path.unlink()
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x11]) + data[at + 1 :])
        try:
            assert_intact(path)
        except ModelFileError:
            refused += 1
    assert refused > 0.7 * len(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"envelope": {"format_version": 2}}, "newer"),
        ({"envelope": {"format": "other"}}, "not a model"),
        ({"envelope": {"model": {}}}, "altered"),
        ({"words": np.array(["둘"])}, "altered"),
        ({"extra": np.array([print])}, "altered"),
    ],
)
def test_a_repacked_change_is_refused(path, change, message):
    repack(path, **change)
    with pytest.raises(ModelFileError, match=message):
        read_model(path)


@pytest.mark.parametrize("member", ["header.npy", "big.npy"])
def test_a_file_that_unpacks_to_far_more_is_refused_in_little_memory(path, member):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in (members | {member: bytes(40 << 20)}).items():
            archive.writestr(name, data)
    tracemalloc.start()
    with pytest.raises(ModelFileError):
        read_model(path)
    assert tracemalloc.get_traced_memory()[1] < 5e6
    tracemalloc.stop()


def test_an_array_that_claims_a_huge_shape_is_refused(path, monkeypatch):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    pack = model_file._packed
    monkeypatch.setattr(model_file, "_packed", lambda array: pack(array) if array.size else claim.getvalue())
    write_model(path, HEADER, ARRAYS)
    with pytest.raises(ModelFileError, match="reshape"):
        read_model(path)
