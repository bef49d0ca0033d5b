import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastspeech import Annotation, InputError, Interval, IntervalTier, Point, PointTier, read_annotation
from fastspeech.io.annotations import choose_tier
from fastspeech.io.audio import write_audio
from fastspeech.io.recordings import Recording

AWKWARD = [
    'say "hi"',
    '"',
    "a\tb",
    "two\nlines",
    "=1+1",
    "! no comment",
    " padded ",
    "간",
    "t͡ʃ",
    "r\\",
    "'a",
    "12",
    "<x>",
]
GRID = Annotation(
    [
        IntervalTier("음소", [Interval(-0.1, 6.25e-05, "ㄱ"), Interval(6.25e-05, 1.0, 'a "b"\nc')]),
        PointTier("marks", [Point(0.5, "p")], -0.1, 1.0),
    ]
)
SHORT = 'File type = "ooTextFile"\nObject class = "TextGrid"\n0 1 <exists> 1\n"IntervalTier" "phones" 0 1\n'


def contents(annotation):
    return [(tier.name, [tuple(item[:3]) for item in tier]) for tier in annotation]


def in_praat(path):
    parselmouth = pytest.importorskip("parselmouth")
    grid = parselmouth.read(str(path))

    def get(what, *where):
        answer = parselmouth.praat.call(grid, f"Get {what}", *where)
        return unicodedata.normalize("NFC", answer) if isinstance(answer, str) else answer

    tiers = []
    for tier in range(1, get("number of tiers") + 1):
        intervals = parselmouth.praat.call(grid, "Is interval tier", tier)
        kind, fields = ("interval", ["start time", "end time", "label"]) if intervals else ("point", ["time", "label"])
        numbers = range(1, get(f"number of {kind}s", tier) + 1)
        items = [tuple(get(f"{field} of {kind}", tier, number) for field in fields) for number in numbers]
        tiers.append((get("tier name", tier), items))
    return tiers


def read(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_annotation(folder / name)


def test_public_textgrids_read_as_in_praat_and_return_through_it(shared_data, tmp_path):
    parselmouth = pytest.importorskip("parselmouth")
    paths = [path for path in shared_data.glob("formats/*/*.TextGrid") if "binary" not in path.name]
    assert len(paths) > 70
    for path in paths:
        try:
            expected = in_praat(path)
        except parselmouth.PraatError:
            with pytest.raises(InputError, match=path.name):
                read_annotation(path)
            continue
        assert contents(read_annotation(path)) == expected, path
        read_annotation(path).save(tmp_path / "a.TextGrid")
        assert in_praat(tmp_path / "a.TextGrid") == contents(read_annotation(tmp_path / "a.TextGrid")), path


def test_public_label_files_read(shared_data):
    folder = shared_data / "formats/nnmnkwii-htk-lab"
    assert read_annotation(folder / "p225_001.lab")["phones"][2] == Interval(0.285, 0.36, "p")
    assert read_annotation(folder / "BASIC5000_0619_head_sec.lab") == read_annotation(
        folder / "BASIC5000_0619_head.lab"
    )


@pytest.mark.parametrize("form", ["text", "short text", "chronological text"])
def test_every_text_form_that_praat_saves(tmp_path, form):
    parselmouth = pytest.importorskip("parselmouth")
    GRID.save(tmp_path / "a.TextGrid")
    grid = parselmouth.read(str(tmp_path / "a.TextGrid"))
    parselmouth.praat.call(grid, f"Save as {form} file", str(tmp_path / "b.TextGrid"))
    assert read_annotation(tmp_path / "b.TextGrid") == GRID


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    GRID.save(tmp_path / "a.TextGrid")
    text = (tmp_path / "a.TextGrid").read_text("utf-8").replace("\n", newline)
    assert read(tmp_path, "b.TextGrid", text, encoding) == GRID


def test_comments_are_skipped_and_decomposed_labels_composed(tmp_path):
    text = SHORT + '1 ! 2 "intervals"\n0 1 "' + unicodedata.normalize("NFD", "간ã") + '" ! the end'
    assert read(tmp_path, "a.TextGrid", text)["phones"].labels == ["간ã"]


def test_a_textgrid_cut_off_anywhere_is_refused(tmp_path):
    GRID.save(tmp_path / "a.TextGrid")
    text = (tmp_path / "a.TextGrid").read_text("utf-8").rstrip()
    for length in range(len(text)):
        with pytest.raises(InputError, match=rf"{length}\.TextGrid"):
            read(tmp_path, f"{length}.TextGrid", text[:length])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.TextGrid", SHORT + "1000000000\n", "line 5: it claims 1,000,000,000"),
        ("a.TextGrid", SHORT + '1\n0 0,5 "a"', "line 6: found '0,5'"),
        ("a.TextGrid", SHORT + '1\n0 1e999 "a"', "needs a number"),
        ("a.TextGrid", SHORT + '1\n1 0 "a"', "before its start"),
        ("a.TextGrid", "ooBinaryFile\bTextGrid", "Save as text file"),
        ("a.TextGrid", 'File type = "ooTextFile"\nObject class = "Pitch 1"', "holds a Pitch"),
        ("a.lab", "hello world", "transcript"),
        ("a.lab", "", "no labels"),
        ("a.lab", "0 1 a\n1 2 b", "decimal point"),
        ("a.lab", "0 3000000 a\n3000000 45", "line 2.*backwards"),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\n0 3000000 a\n', "cut off"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lab", "0 2500000 sil\n2500000 5000000 간\n"),
        ("a.lab", '0 2500000 "sil" -31.5 SENT\n\n2500000 5000000 \\352\\260\\204 -7\n///\n0 5000000 x\n'),
        ("a.lab", "0\t0.25\tsil\n0.25\t0.5\t간\n"),
        ("a.lab", "0\t0,25\tsil\n0,25\t0,5\t간\n"),
        ("a.lab", "separator ;\nnfields 1\n#\n0.25 125 sil\n 0.5 26 간 ; stress 1\n"),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\n0 2500000 sil\n2500000 5000000 간\n.\n'),
        ("a.PHN", "0 4000 sil\n4000 8000 간\n"),
    ],
)
def test_label_formats(tmp_path, name, text):
    assert choose_tier(read(tmp_path, name, text)).items == [Interval(0, 0.25, "sil"), Interval(0.25, 0.5, "간")]


def test_timit_times_follow_the_audio_beside_them(tmp_path):
    write_audio(tmp_path / "a.wav", np.zeros(8000), 8000)
    assert read(tmp_path, "a.phn", "0 4000 h#\n")["phones"].end == 0.5


def test_a_master_label_file_serves_each_recording(tmp_path):
    (tmp_path / "all.mlf").write_text('#!MLF!#\n"*/a.lab"\n0 1000000 x\n.\n"/data/b.rec"\n0 2000000 y\n.\n')
    write_audio(tmp_path / "b.wav", np.zeros(8000), 16000)
    tier = Recording(str(tmp_path / "b.wav"), annotation=str(tmp_path / "all.mlf")).read_tier()
    assert (tier.name, tier.items) == ("phones", [Interval(0, 0.2, "y")])


@pytest.mark.parametrize("name", ["a.TextGrid", "a.lab"])
def test_awkward_labels_stay_as_typed(tmp_path, name):
    tier = IntervalTier("phones", [Interval(at / 4, (at + 1) / 4, label) for at, label in enumerate(AWKWARD)])
    tier.save(tmp_path / name)
    assert read_annotation(tmp_path / name)["phones"] == tier
    if name == "a.TextGrid":
        assert in_praat(tmp_path / name) == contents([tier])


@given(st.lists(st.tuples(st.floats(-1, 5), st.floats(0, 1)), max_size=8))
def test_written_tiers_cover_the_file_and_share_boundaries(tmp_path, spans):
    tier = IntervalTier("a", [Interval(start, start + length, "x") for start, length in spans], 0, 1)
    Annotation([tier, IntervalTier("b")], 0, 2).save(tmp_path / "a.TextGrid")
    grid = read_annotation(tmp_path / "a.TextGrid")
    for written in grid:
        assert [grid.start, *(item.end for item in written)] == [*(item.start for item in written), grid.end]
        assert all(item.duration > 0 for item in written)


def test_gaps_are_filled_and_rounding_is_closed(tmp_path, caplog):
    items = [Interval(0.1, 0.3 + 1e-7, "a"), Interval(0.3, 0.5, "b"), Interval(0.5 + 1e-9, 0.7, "c")]
    IntervalTier("phones", items, end=1).save(tmp_path / "a.TextGrid")
    assert read_annotation(tmp_path / "a.TextGrid")["phones"].labels == ["", "a", "b", "c", ""]
    assert not caplog.text


def test_what_praat_cannot_hold_is_not_written(tmp_path):
    points = PointTier("a", [Point(1, "x"), Point(1, "y")])
    for tiers in ([], [IntervalTier("a", [Interval(0, np.nan, "x")], 0, 1)], [points], [PointTier("\0", end=1)]):
        with pytest.raises(InputError, match=r"a\.TextGrid"):
            Annotation(tiers).save(tmp_path / "a.TextGrid")
    assert not list(tmp_path.iterdir())


def test_the_tier_is_phones_or_the_only_one():
    words, phones = IntervalTier("words"), IntervalTier("Phones")
    assert choose_tier(GRID).name == "음소"
    assert choose_tier(Annotation([words, phones])) is phones
    assert choose_tier(Annotation([words, phones]), "words") is words
    with pytest.raises(InputError, match=r"'marks'.*'음소', 'marks' \(points\)"):
        choose_tier(GRID, "marks")
    with pytest.raises(KeyError, match="'음소', 'marks'"):
        GRID["phones"]


def test_an_annotation_may_not_outlast_its_audio(tmp_path):
    GRID.save(tmp_path / "a.TextGrid")
    write_audio(tmp_path / "a.wav", np.zeros(8000), 16000)
    with pytest.raises(InputError, match=r"a\.TextGrid.*outlasts.*1\.000 s.*0\.500 s"):
        Recording(str(tmp_path / "a.wav"), annotation=str(tmp_path / "a.TextGrid")).read_tier()
