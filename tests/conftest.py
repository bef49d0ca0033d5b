import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastspeech._native import target

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_collection_under_ctrl_c(request):
    """Hypothesis times the garbage collector by a callback, and Python drops a KeyboardInterrupt raised in one."""
    if "ctrl_c" in request.node.name:
        gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=target.available())
def simd(request):
    """Runs the test once on each instruction set that this machine has."""
    before = target.current()
    target.select(request.param)
    yield request.param
    target.select(before)


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("FASTSPEECH_DATA"):
        pytest.skip("FASTSPEECH_DATA does not name the folder of corpora and public test files")
    return Path(os.environ["FASTSPEECH_DATA"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "simd" in item.fixturenames:
            item.add_marker("kernel")


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder that `fastspeech demo` leaves, not to be changed, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "fastspeech", "demo", "-o", folder]
    return folder, subprocess.check_output(command, encoding="utf-8")
