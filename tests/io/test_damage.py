"""Fuzzes the readers: a damaged file is read or refused, and nothing else happens.

FASTSPEECH_FUZZ_SECONDS runs each case for that long, from a new seed that a failure shows.
"""

import contextlib
import io
import itertools
import os
import random
import time

import numpy as np
import pytest
import soundfile

from fastspeech import Annotation, InputError, Interval, IntervalTier, Point, PointTier, read_annotation, read_audio
from fastspeech.io.groups import read_groups
from fastspeech.io.manifests import collect
from fastspeech.io.model_file import read_model, write_model
from fastspeech.io.textgrid import format_textgrid

SPLINTERS = [
    *(text.encode() for text in ['"', "!", "#", "\n#\n", "\n", "\r", ",", ";", "\t", " ", "\\", "/", "..", "-", "."]),
    *(text.encode() for text in ["1e999", "nan", "9" * 400, "0", "1/0", "²", "\\377", "간", "\x85", "path", "///"]),
    *(b"\0", bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f", b"\xff\xfe", b"\xed\xa0\x80"),
]
GRID = Annotation([IntervalTier("a", [Interval(0, 0.5, 'x"'), Interval(0.5, 1, "")]), PointTier("b", [Point(1, "간")])])
TEXTS = {
    "long.TextGrid": format_textgrid(GRID),
    "time.TextGrid": '"Praat chronological TextGrid text file"\n0 1 2 "IntervalTier" "a" 0 1 "TextTier" "b" 0 1\n'
    '1 0 1 "x"\n2 0.5 "y"',
    "htk.lab": '0 2500000 "a b" -3.5 w\n2500000 5000000 \\352\\260\\204\n',
    "festival.lab": "separator ;\n#\n0.25 125 pau\n0.5 125 a\n",
    "all.mlf": '#!MLF!#\n"*/a.lab"\n0 2500000 a\n.\n"*/b.lab"\n0.0 0.5 b\n.\n',
    "timit.phn": "0 4000 h#\n4000 8000 sh\n",
    "manifest.csv": 'Title\npath,label,annotation,transcript\nx/a.wav,01,a.lab,"a, b"\n..\\a.wav,간,,a.txt\n',
    "groups.txt": "label,group\na,vowel\np,stop\n",
}
SOUNDS = ["a.wav", "a.flac", "a.ogg", "a.aiff", "a.nist"]


def intact(path):
    if path.name in TEXTS:
        return TEXTS[path.name].encode()
    if path.name in SOUNDS:
        soundfile.write(file := io.BytesIO(), np.sin(np.arange(400)).reshape(-1, 2) / 2, 16000, format=path.suffix[1:])
        return file.getvalue()
    write_model(path, {"a": [1.5]}, {"x": np.eye(2), "y": np.array(["a"])})
    return path.read_bytes()


def use(path):
    if path.name in SOUNDS:
        assert np.isfinite(read_audio(path, 8000)[0]).all()
    elif path.suffix == ".model":
        np.testing.assert_array_equal(read_model(path)[1]["x"], np.eye(2))
    elif path.suffix == ".txt":
        assert all(label and group for label, group in read_groups(path).items())
    elif path.suffix == ".csv":
        outputs = [os.path.normpath(f"/out/{recording.name}.npy") for recording in collect(path)]
        assert len(set(outputs)) == len(outputs)
        assert all(output.startswith("/out/") for output in outputs)
    else:
        (copy := path.with_name("copy.TextGrid")).unlink(missing_ok=True)
        (annotation := read_annotation(path)).save(copy)
        try:
            assert read_annotation(copy).names == annotation.names
        except InputError as error:
            raise AssertionError("What was written does not read.") from error


def damaged(data, chance):
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randint(0, len(data)), chance.randint(0, len(data))
        new = chance.choice([chance.choice(SPLINTERS), chance.randbytes(1), data[other : other + 20], b""])
        data = data[:at] + new + data[at + chance.choice([0, 1, len(new), len(new), 20]) :]
    return data


@pytest.mark.parametrize("name", [*TEXTS, *SOUNDS, "a.model"])
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    seconds = float(os.environ.get("FASTSPEECH_FUZZ_SECONDS", 0))
    print("seed", seed := time.time_ns() if seconds else 0)
    path, chance, deadline = tmp_path / name, random.Random(seed), time.monotonic() + seconds
    path.write_bytes(data := intact(path))
    use(path)
    for _ in itertools.takewhile(lambda tried: tried < 100 or time.monotonic() < deadline, itertools.count()):
        path.unlink()
        path.write_bytes(damaged(data, chance))
        with contextlib.suppress(InputError):
            use(path)
