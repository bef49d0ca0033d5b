import csv
import io
import os
import unicodedata

import pytest

from fastspeech.errors import InputError
from fastspeech.io.groups import read_groups
from fastspeech.io.manifests import collect
from fastspeech.io.tables import tsv_line, write_table
from fastspeech.io.text import MAX_TEXT_MB, read_text

CLEAN = "path,label,speaker\nclips/a b.wav,01,NA\nclips/하나.wav,하나,s2\n"
FORMS = {
    "clean": lambda text: text.encode(),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "spaces after commas": lambda text: text.replace(",", ", ").encode(),
    "quoted": lambda text: "\n".join(f'"{line}"'.replace(",", '","') for line in text.splitlines()).encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CP949": lambda text: text.encode("cp949"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "headings": lambda text: text.replace("label", " Label ").replace("path", "PATH").encode(),
    "title": lambda text: ("My corpus, take 2\n\n" + text).encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n").encode(),
    "empty column": lambda text: text.replace("\n", ",\n").encode(),
    "Windows paths": lambda text: text.replace("clips/", ".\\Clips\\").encode(),
}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


@pytest.mark.parametrize("form", FORMS)
def test_manifests_as_people_save_them(tmp_path, form):
    files = touch(tmp_path, "clips/a b.wav", unicodedata.normalize("NFD", "clips/하나.wav"))
    (tmp_path / "m.csv").write_bytes(FORMS[form](CLEAN))
    found = collect(tmp_path / "m.csv")
    assert [(each.label, each.speaker) for each in found] == [("01", "NA"), ("하나", "s2")]
    assert all(map(os.path.samefile, found, files, strict=True))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("header", ["", "label,group\n"])
def test_group_files_as_people_save_them(tmp_path, form, header):
    text = header + "ㄱ,자음\nㅏ,모음\n01,NA\n"
    if form == "title" and not header:
        text = "# Groups for this corpus\n" + text
    (tmp_path / "g.txt").write_bytes(text.encode() if form == "title" and not header else FORMS[form](text))
    assert read_groups(tmp_path / "g.txt") == {"ㄱ": "자음", "ㅏ": "모음", "01": "NA"}


def test_group_files_with_spaces_or_other_columns(tmp_path):
    for text in ("a   vowel\n#  pause\n", "Note;Class;Phone\n;vowel;a\nx y;pause;#\n"):
        (tmp_path / "g").write_text(text)
        assert read_groups(tmp_path / "g") == {"a": "vowel", "#": "pause"}


@pytest.mark.parametrize(
    ("text", "message"), [("", "no groups"), ("a,x\nb\n", "line 2"), ("a,x\nb,x\na,y\n", "line 3.*both 'x' and 'y'")]
)
def test_bad_group_files(tmp_path, text, message):
    (tmp_path / "g").write_text(text)
    with pytest.raises(InputError, match=message):
        read_groups(tmp_path / "g")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a.wav,one\n", "no header with a 'path' column"),
        ("path,label\n", "no rows"),
        ("path,label,Label\na.wav,1,2\n", "two columns"),
        ("path,label\na.wav,one\n,two\n", "line 3: the row has no path"),
        ("path,transcript\na.wav,well, well\n", "line 2: 3 cells under 2"),
        ('path,label\na.wav,"one\nb.wav,two\n', "line 2: .*quoted"),
    ],
)
def test_bad_manifests(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        collect(tmp_path / "m.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["été été", "où não år ça", "ÀÉÎÕÜ", "# coding: cp949\nété à", "@ { } ?\\ }: !!! ???"])
def test_short_text_with_many_accents_or_symbols(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_text(text, encoding)
    assert read_text(tmp_path / "a.txt") == text


def test_a_text_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "m.csv", "wb") as file:
        file.truncate((MAX_TEXT_MB << 20) + 1)
    with pytest.raises(InputError, match="at most"):
        read_text(tmp_path / "m.csv")


def test_a_messy_folder(tmp_path):
    one = unicodedata.normalize("NFD", "하나")
    touch(tmp_path, "loose.wav", "no way/A.WAV", f"{one}/b.flac", "no way/._A.WAV", ".DS_Store", "no way/notes.doc")
    touch(tmp_path, "__MACOSX/x/a.wav", ".git/a.wav")
    (tmp_path / "no way/loop").symlink_to(tmp_path)
    found = [(each.name, each.label) for each in collect(tmp_path)]
    assert found == [("loose", None), ("no way/A", "no way"), (f"{one}/b", "하나")]
    assert [each.label for each in collect([tmp_path / one, tmp_path / "no way/A.WAV"])] == ["하나", "no way"]
    with pytest.raises(InputError, match="no audio files"):
        collect(touch(tmp_path, "empty/a.txt")[0].parent)


def test_output_names_never_clash_or_leave_the_folder(tmp_path):
    touch(tmp_path, "x/a.wav", "x/a.flac", "y/a.wav", "y/A.wav", "y/a-2.wav", "m/m.csv")
    (tmp_path / "m/m.csv").write_text(f"path\n../x/a.wav\n{tmp_path}/y/a.wav\n")
    assert [each.name for each in collect(tmp_path / "m/m.csv")] == ["x/a", "y/a"]
    names = [each.name for each in collect([tmp_path / "x", tmp_path / "y"])]
    assert names == ["x/a.flac", "x/a.wav", "y/A", "y/a-2", "y/a-3"]


def test_annotations_and_transcripts_beside_the_audio(tmp_path):
    decomposed = unicodedata.normalize("NFD", "간")
    touch(tmp_path, "a.wav", "a.textgrid", "b.wav", "c.wav", "d.wav", "e.WAV", "e.PHN", f"{decomposed}.wav")
    (tmp_path / "b.lab").write_text("1 2 3\n")
    (tmp_path / "c.lab").write_text("0 2500000 sil\n")
    (tmp_path / "e.TXT").write_text("0 4000 She had.\n")
    (tmp_path / "간.txt").write_bytes("안녕\r\n하세요\r\n".encode("cp949"))
    for inputs in (tmp_path, sorted(tmp_path.iterdir())):
        a, b, c, _, _, _ = found = collect(inputs)
        assert [each.read_transcript() for each in found] == [None, "1 2 3", None, None, "She had.", "안녕 하세요"]
        assert a.annotation == str(tmp_path / "a.textgrid")
        assert b.read_annotation() is None
        assert c.read_annotation()["phones"].labels == ["sil"]


def test_a_row_with_a_transcript_gets_no_annotation_that_it_does_not_name(tmp_path):
    touch(tmp_path, "a.wav", "a.TextGrid")
    (tmp_path / "a.txt").write_text("from a file")
    (tmp_path / "m.csv").write_text("path,transcript\na.wav,as typed\na.wav,a.txt\na.wav,\n")
    found = [(each.read_transcript(), bool(each.annotation)) for each in collect(tmp_path / "m.csv")]
    assert found == [("as typed", False), ("from a file", False), ("from a file", True)]


def test_written_tables_keep_text_as_text(tmp_path):
    cells = ["=1+1", "-a", 'a "b"', "a\tb", "a\nb", "a,b", "01", "간"]
    assert tsv_line(["a,b", "=x", None, 0.5]) == "a,b\t=x\t\t0.5"
    assert next(csv.reader(io.StringIO(tsv_line(cells)), delimiter="\t")) == cells
    write_table(tmp_path / "t.csv", ["label", "time"], [[cell, -1.5] for cell in cells])
    with open(tmp_path / "t.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [[cell, "-1.5"] for cell in ["'=1+1", "'-a", *cells[2:]]]
