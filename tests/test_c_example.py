"""The C example, built against csrc/ alone."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from frontend_reference import sound

import fastspeech as fs

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not shutil.which(os.environ.get("CC", "cc")), reason="there is no C compiler")
def test_the_core_needs_no_python(tmp_path):
    core = shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    sources = [ROOT / "examples/mfcc.c", *core.glob("frontend/*.c"), *core.glob("nmf/*.c")]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{core}", "-DFS_TARGET=baseline", "-DFS_LANES=4"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-lm", "-o", tmp_path / "mfcc"], check=True)

    samples = (sound(40000) * 32768).astype(np.int16)
    printed = subprocess.check_output([tmp_path / "mfcc"], input=samples.tobytes())
    np.testing.assert_allclose(np.loadtxt(io.BytesIO(printed)), fs.MFCC()(samples), atol=1e-3)
    assert subprocess.check_output([tmp_path / "mfcc"], input=b"") == b""
