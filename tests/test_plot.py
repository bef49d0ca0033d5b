import sys
import unicodedata

import numpy as np
import pytest
from click.testing import CliRunner

import fastspeech as fs
from fastspeech.cli import main
from fastspeech.io.audio import write_audio
from fastspeech.plot import plot_bases, plot_recording, save_figure

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.filterwarnings("error")

RATE = 16000
TIME = np.arange(RATE) / RATE
TONE = (0.5 * np.sin(2 * np.pi * 3000 * TIME) * (TIME >= 0.5)).astype(np.float32)


def tier(*labels, edges=None):
    edges = edges or np.linspace(0, 1, len(labels) + 1).tolist()
    return fs.IntervalTier("phones", map(fs.Interval, edges[:-1], edges[1:], labels, strict=True))


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["plot", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_an_excerpt_shows_sound_and_labels_at_their_times():
    points = fs.PointTier("notes", [fs.Point(0.1, "early"), fs.Point(0.6, "click")])
    _, spectrum, phones, notes = plot_recording(TONE, [tier("a", "b", "c", "d"), points], 0.3, 0.7).axes
    assert [(text.get_text(), text.get_position()[0]) for text in phones.texts] == [("b", 0.4), ("c", 0.6)]
    assert [text.get_text() for text in notes.texts] == ["click"]
    levels = spectrum.images[0].get_array()
    assert spectrum.images[0].get_extent() == pytest.approx([0.3, 0.7, 0, 8])
    assert levels[:, -100].argmax() / (len(levels) - 1) * 8000 == pytest.approx(3000, abs=40)
    assert 0.3 + 0.4 * (levels.max(axis=0) > levels.max() - 6).argmax() / levels.shape[1] == pytest.approx(
        0.5, abs=0.001
    )


def test_labels_stay_inside_their_intervals():
    phones = tier("", "fricative", "approximant", "vowel", "stop", edges=[0, 0.1, 0.16, 0.2, 0.22, 1])
    figure = plot_recording(TONE, [phones])
    figure.draw_without_rendering()
    row = figure.axes[-1]
    for item, text in zip(phones[1:], row.texts[1:], strict=True):
        box = text.get_window_extent().transformed(row.transData.inverted())
        assert item.start < box.x0 < box.x1 < item.end


def test_hangul_and_ipa_get_fonts_that_have_them(caplog):
    from matplotlib.font_manager import FontProperties, findfont, get_font

    figure = plot_recording(TONE, [tier(unicodedata.normalize("NFD", "간"), "ㄱ", "ʃ")])
    if "No installed font" in caplog.text:
        pytest.skip("no font with Hangul is installed")
    assert figure.axes[-1].texts[0].get_text() == "간"
    for text in figure.axes[-1].texts:
        fonts = [get_font(findfont(FontProperties(family=[name]))) for name in text.get_fontfamily()]
        assert any(font.get_char_index(ord(text.get_text())) for font in fonts)
    figure.draw_without_rendering()  # A missing glyph would warn.


def test_odd_labels_and_silence_are_drawn(tmp_path, caplog):
    labels = tier("$\\frac$", "two\nlines", "\U00013000", "x" * 100_000)
    save_figure(plot_recording(np.zeros(RATE), [labels, tier(*"ab" * 100)]), tmp_path / "a.png")
    assert "too many labels" in caplog.text
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_bases_are_in_order_of_their_peaks():
    model = fs.NMF(3).fit(np.random.default_rng(0).random((50, 3)) @ np.eye(3, 6, 1))
    assert plot_bases(model).axes[0].images[0].get_array().argmax(axis=0).tolist() == sorted(
        model.components_.argmax(axis=1)
    )
    with pytest.raises(fs.InputError, match="no NMF bases"):
        plot_bases(fs.MFCC())


def test_the_command_draws_recordings_and_models(tmp_path):
    write_audio(tmp_path / "a.wav", TONE, 44100)
    tier("a", "b").save(tmp_path / "a.TextGrid")
    run(tmp_path / "a.wav", *[tmp_path / "a.TextGrid"] * 2, "-o", tmp_path / "a.svg")
    assert "phones (2)" in (tmp_path / "a.svg").read_text("utf-8")
    fs.NMFFeatures().fit([TONE]).save(tmp_path / "a.model")
    run(tmp_path / "a.model", "-o", tmp_path / "b.pdf")
    assert (tmp_path / "b.pdf").read_bytes().startswith(b"%PDF")


def test_the_command_names_what_is_wrong(tmp_path, monkeypatch):
    write_audio(sound := tmp_path / "a.wav", TONE, RATE)
    before, picture = sound.read_bytes(), tmp_path / "a.png"
    assert "not the name of a picture" in run(sound, "-o", sound, status=1).stderr
    assert "lasts 1 s" in run(sound, "--start", 5, "-o", picture, status=1).stderr
    assert "missing.TextGrid" in run(sound, tmp_path / "missing.TextGrid", "-o", picture, status=1).stderr
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert ".[plot]" in run(sound, "-o", picture, status=1).stderr
    assert (sound.read_bytes(), picture.exists()) == (before, False)
