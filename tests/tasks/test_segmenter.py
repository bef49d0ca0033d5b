import logging
import pickle
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastspeech as fs
from fastspeech.experiments.synthetic import SYLLABLES, syllables
from fastspeech.io.audio import resample
from fastspeech.io.hangul import join_syllable
from fastspeech.tasks.scoring import TierScores, merged
from fastspeech.tasks.segmentation import blocks
from fastspeech.tasks.segmentation.segmenter import RECIPES

RATE = 16000
PITCHES = {"low": 300, "mid": 1100, "high": 2900, "": 0}


def boundaries(tier):
    return np.array([item.start for item in merged(tier)[1:]])


def tones(seed, count=8):
    """Tones and pauses in free order, with exact boundaries."""
    random, names = np.random.default_rng(seed), list(PITCHES)
    labels = [names[at] for at in random.integers(1, 4, count).cumsum() % 4]
    lengths = random.integers(RATE // 10, RATE // 5, count)
    pitch = np.repeat([PITCHES[label] for label in labels], lengths)
    samples = 0.3 * np.sin(2 * np.pi * pitch.cumsum() / RATE) * (pitch > 0) + random.normal(0, 0.003, len(pitch))
    edges = np.append(0, lengths.cumsum()) / RATE
    return samples.astype(np.float32), fs.IntervalTier(
        "tones", map(fs.Interval, edges[:-1], edges[1:], labels, strict=True)
    )


def fit_tones(recipe, max_frames=None, **settings):
    clips, tiers = zip(*(tones(seed) for seed in range(12)), strict=True)
    budget = max_frames or (80_000 if recipe == "default" else 2000)
    return fs.PhoneSegmenter(recipe, max_frames=budget, **settings).fit(clips, tiers)


def assert_covers(tier, seconds):
    assert (tier[0].start, tier[-1].end) == (0, pytest.approx(seconds, abs=1e-9))
    assert [item.start for item in tier[1:]] == [item.end for item in tier[:-1]]
    assert all(item.duration > 0 and 0 <= item.confidence <= 1 for item in tier)


@pytest.fixture(scope="module", params=RECIPES)
def segmenter(request):
    return fit_tones(request.param)


@pytest.fixture(scope="module")
def korean():
    return syllables(speakers=2, takes=3, labels=SYLLABLES[::11])


@pytest.fixture(scope="module", params=RECIPES)
def hangul_segmenter(request, korean):
    train = [clip for clip in korean if clip.training]
    budget = 100_000 if request.param == "default" else 4000
    segmenter = fs.PhoneSegmenter(request.param, groups="hangul", max_frames=budget)
    return segmenter.fit([clip.audio for clip in train], [clip.phones for clip in train])


def test_finds_labels_and_unbiased_boundaries(segmenter):
    errors = []
    for samples, truth in map(tones, range(100, 110)):
        found = segmenter.segment(samples)
        assert (found.name, found.labels) == ("tones", truth.labels)
        assert_covers(found, truth.end)
        errors.extend(boundaries(found) - boundaries(truth))
    # A frame is 3.75 or 10 ms, and half a window is 8 ms.
    assert abs(np.mean(errors)) < 0.0015
    assert np.abs(errors).mean() < (0.002 if segmenter.recipe == "default" else 0.004)


def test_long_audio_at_another_rate_does_not_drift_or_grow(segmenter, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SECONDS", 3)
    samples, truth = tones(7, count=300)
    audio = resample(samples, RATE, 22050)
    found = segmenter.segment((audio, 22050))
    assert_covers(found, len(audio) / 22050)
    assert segmenter.score([(audio, 22050)], [truth]) > 0.99
    assert boundaries(found)[-1] == pytest.approx(boundaries(truth)[-1], abs=0.01)


def test_working_memory_does_not_follow_the_recording():
    segmenter, peaks = fit_tones("default", 20_000), []
    for repeats in (8, 32):
        samples = np.tile(tones(1, 160)[0], repeats)
        tracemalloc.start()
        segmenter.alternatives(samples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_paper_recipe_is_the_same_in_any_blocks(monkeypatch):
    segmenter, samples = fit_tones("paper-gmm"), tones(3, count=60)[0]
    samples += np.random.default_rng(0).normal(0, 0.02, len(samples)).astype(np.float32)
    whole = segmenter.segment(samples)
    monkeypatch.setattr(blocks, "BLOCK_SECONDS", 0.5)
    assert segmenter.segment(samples) == whole


@given(st.integers(1, 3000), st.sampled_from([0, 1e-9, 0.1, 1]))
def test_any_short_or_silent_clip_gives_a_whole_tier(hangul_segmenter, count, loudness):
    samples = loudness * np.random.default_rng(count).uniform(-1, 1, count)
    for tier in hangul_segmenter.annotate(samples):
        assert (tier[0].start, tier[-1].end) == (0, count / RATE)
    assert_covers(hangul_segmenter.segment(samples), count / RATE)


def test_a_syllable_corpus_gives_its_shape_groups_and_syllable(hangul_segmenter, korean):
    scores = TierScores()
    for clip in (clip for clip in korean if not clip.training):
        annotation = hangul_segmenter.annotate(clip.audio)
        assert annotation.names == ["phones", "groups", "syllables"]
        assert annotation["groups"].labels == ["", "initial", "medial", "final", ""]
        assert annotation["syllables"].labels == ["", join_syllable(*annotation["phones"].labels[1:4]), ""]
        scores.add(clip.phones, annotation["phones"])
    assert scores.detection()["f1"] > 0.8
    assert scores.phoneme_error < 0.25


def test_a_consonant_is_two_classes_as_a_final_and_an_initial():
    samples, truth = tones(0, count=6)
    tier = [item._replace(label=label) for item, label in zip(truth, "ㄴㅏㄴㄴㅏㄴ", strict=True)]
    segmenter = fs.PhoneSegmenter(groups="hangul", max_frames=60_000).fit([samples], [tier])
    assert segmenter.annotate(samples)["syllables"].labels == ["난", "난"]


def test_a_longer_recording_may_repeat_the_shape(hangul_segmenter, korean):
    annotation = hangul_segmenter.annotate(np.concatenate([clip.samples for clip in korean[:4]]))
    vowels = [item for item in annotation["groups"] if item.label == "medial" and item.duration > 0.05]
    assert len(vowels) == 4


def test_default_ignores_loudness_offset_and_pauses():
    segmenter, (samples, truth) = fit_tones("default"), tones(50)
    for changed in (samples / 100, samples + 0.2):
        np.testing.assert_allclose(boundaries(segmenter.segment(changed)), boundaries(truth), atol=0.006)
    pause = np.random.default_rng(0).normal(0, 0.003, 100 * RATE).astype(np.float32)
    found = segmenter.segment(np.concatenate([pause, samples, pause]))
    assert min(found[0].duration, found[-1].duration) > 99.9


def test_threads_saving_and_pickling_change_nothing(segmenter, tmp_path):
    clips = [tones(seed)[0] for seed in range(20, 26)]
    expected = [segmenter.segment(clip) for clip in clips]
    segmenter.save(tmp_path / "a.model")
    for same in (fs.load(tmp_path / "a.model"), pickle.loads(pickle.dumps(segmenter))):
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(same.segment, clips)) == expected
    assert fit_tones(segmenter.recipe, n_jobs=1).predict(clips) == expected


@pytest.mark.parametrize(
    ("part", "name", "change"),
    [
        ("", "class_labels_", lambda labels: labels[1:]),
        ("", "tier_", lambda _: 5),
        ("order_", "units_", lambda units: units + 1),
        ("order_", "transitions_", lambda matrix: -matrix),
    ],
)
def test_an_inconsistent_model_is_refused(segmenter, tmp_path, part, name, change):
    damaged = pickle.loads(pickle.dumps(segmenter))
    owner = getattr(damaged.model_, part) if part else damaged
    setattr(owner, name, change(getattr(owner, name)))
    damaged.save(tmp_path / "bad.model")
    with pytest.raises(fs.ModelFileError):
        fs.load(tmp_path / "bad.model")


def test_paper_recipe_draws_no_more_than_it_is_allowed():
    assert fit_tones("paper-svm", 100).model_.classifier_.support_.max() < 100


@pytest.mark.parametrize("recipe", RECIPES)
def test_odd_tiers_train(recipe, caplog):
    """One clip, a label shorter than a frame, a gap, two spellings of one label, and a tier left empty."""
    samples = tones(0)[0]
    tier = [(0.1, 0.3, "é"), (0.3, 0.3005, "tiny"), (0.4, 0.6, unicodedata.normalize("NFD", "é"))]
    with caplog.at_level(logging.WARNING):
        segmenter = fs.PhoneSegmenter(recipe, max_frames=2000).fit([samples] * 2, [tier, [(0, 0.5, "")]])
    assert "Clip 1" in caplog.text
    assert segmenter.labels_ == ["", "tiny", "é"]
    assert_covers(segmenter.segment(samples), len(samples) / RATE)


@pytest.mark.parametrize("recipe", RECIPES[:2])
@pytest.mark.parametrize(
    ("tiers", "settings", "message"),
    [
        ([[(0, 1, "a")]], {}, "only one label"),
        ([[(0, 1, "")]], {}, "is empty"),
        ([[(0, 0.5, "a"), (0.5, 9, "b")]], {}, "outlasts"),
        ([[(0, np.nan, "a")]], {}, "NaN"),
        ([[(0, 1, 7)]], {}, "text labels"),
        ([], {}, "1 clips and 0 tiers"),
        ([fs.Annotation([fs.IntervalTier("words"), fs.IntervalTier("notes")])], {}, "'words', 'notes'"),
        ([[(0, 0.5, "a"), (0.5, 1, "b")]], {"groups": {"a": "vowel"}}, "no group: 'b'"),
        ([[(0, 0.5, "a"), (0.5, 1, "ㅏ")]], {"groups": "hangul"}, "no group: 'a'"),
        ([[(0, 0.5, "a"), (0.5, 1, "b")]], {"max_frames": 0}, "max_frames"),
    ],
)
def test_bad_training_input_is_named(recipe, tiers, settings, message):
    with pytest.raises(fs.InputError, match=message):
        fs.PhoneSegmenter(recipe, **settings).fit([tones(0)[0]], tiers)


def test_bad_audio_is_named(segmenter):
    for audio, message in [(np.zeros(0), "no samples"), (np.full(900, np.nan), "NaN")]:
        with pytest.raises(fs.InputError, match=message):
            segmenter.segment(audio)
    with pytest.raises(fs.NotFittedError):
        fs.PhoneSegmenter().segment(np.zeros(900))


def test_works_in_cross_validation():
    from sklearn.model_selection import cross_val_score

    clips, tiers = map(list, zip(*(tones(seed) for seed in range(6)), strict=True))
    assert cross_val_score(fs.PhoneSegmenter("paper-gmm"), clips, tiers, cv=2).min() > 0.9
