"""Runs each page's `python` and `sh` examples, in order, in a copy of the demo's folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastspeech as fs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ENVIRONMENT = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text(page))], ids=lambda page: page.name)
def test_examples_run(page, demo_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_run[0], tmp_path / "copy"))
    names = {}
    for language, code in EXAMPLE.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", code], env=ENVIRONMENT, capture_output=True, text=True
            )
            assert done.returncode == 0, code + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_lists_every_public_name():
    assert [name for name in fs.__all__ if f"`{name}" not in text(ROOT / "docs/api.md")] == []
