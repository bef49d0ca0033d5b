import os
import stat
import subprocess
import sys

import pytest

from fastspeech.io.atomic import WriteError, atomic_write, remove_drafts, write_text


@pytest.fixture
def path(tmp_path):
    write_text(tmp_path / "new/a.txt", "earlier")
    return tmp_path / "new/a.txt"


def write_in_child(path, before="", after=""):
    code = (
        f"import os, resource, sys\nfrom fastspeech.io.atomic import atomic_write\n{before}\n"
        f"with atomic_write(sys.argv[1]) as file:\n    file.write(bytes(100_000))\n    {after}"
    )
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)


def test_a_kill_leaves_the_earlier_file_and_a_draft_that_can_be_cleared(path):
    assert write_in_child(path, after="os.kill(os.getpid(), 9)").returncode == -9
    assert path.read_text() == "earlier"
    remove_drafts(path.parent, ["other.txt"])
    assert len(os.listdir(path.parent)) == 2
    remove_drafts(path.parent, ["a.txt"])
    assert os.listdir(path.parent) == ["a.txt"]


def test_a_full_disk_leaves_the_earlier_file(path):
    result = write_in_child(path, before="resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    assert "a.txt: cannot be written" in result.stderr
    assert (path.read_text(), os.listdir(path.parent)) == ("earlier", ["a.txt"])


def test_ctrl_c_leaves_the_earlier_file(path):
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(path.parent)) == ("earlier", ["a.txt"])


def test_links_and_permissions_survive(path, tmp_path):
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    write_text(tmp_path / "link", "later")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("later", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(tmp_path / "pipe", "through")
        assert reader.read() == "through"


def test_impossible_places_are_named(path):
    for place in (path.parent, path / "b.txt"):
        with pytest.raises(WriteError, match=f"{place.name}: cannot be written"):
            write_text(place, "")
