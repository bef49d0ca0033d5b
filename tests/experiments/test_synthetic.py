import numpy as np

from fastspeech.experiments import synthetic
from fastspeech.io.annotations import read_annotation
from fastspeech.io.audio import read_audio
from fastspeech.io.hangul import syllables_of


def test_the_design_follows_the_papers():
    digits = synthetic.digits(speakers=4, takes=2)
    assert (len(digits), sum(clip.training for clip in digits)) == (80, 20)
    syllables = synthetic.syllables(speakers=1)
    assert (len({clip.label for clip in syllables}), sum(clip.training for clip in syllables)) == (108, 324)
    for clip in digits + syllables:
        assert [syllable.text for syllable in syllables_of(clip.phones.labels)] == [clip.label]
        assert clip.phones.end == len(clip.samples) / 16000
        assert 0.1 < np.abs(clip.samples).max() < 1


def test_the_seed_decides_everything():
    small, large, other = synthetic.digits(1, 1), synthetic.digits(2, 2), synthetic.digits(1, 1, seed=1)
    assert np.array_equal(small[3].samples, large[3].samples)
    assert small[3].phones != other[3].phones


def test_sound_starts_at_the_first_boundary():
    gains = []
    for clip in synthetic.syllables(speakers=1, takes=1):
        start = round(clip.phones[1].start * 16000)
        gains.append(clip.samples[start : start + 80].std() / clip.samples[start - 80 : start].std())
    assert np.median(gains) > 3


def test_the_corpus_on_disk_is_the_one_in_memory(tmp_path):
    clips = synthetic.syllables(speakers=1, takes=2, labels=["간"])
    synthetic.write_syllables(clips, tmp_path)
    assert np.allclose(read_audio(tmp_path / "test/간_s01_2.wav")[0], clips[1].samples, atol=1e-4)
    assert read_annotation(tmp_path / "test/간_s01_2.TextGrid")["phones"] == clips[1].phones
    assert (tmp_path / "train/간_s01_1.txt").read_text(encoding="utf-8") == "간\n"
