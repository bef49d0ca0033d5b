"""The extractors against a plain reference, and on awkward input."""

import pickle
import tracemalloc

import frontend_reference as reference
import numpy as np
import pytest
import soundfile
from frontend_reference import sound
from hypothesis import given
from hypothesis import strategies as st

import fastspeech as fs
from fastspeech.features.deltas import add_deltas

SMOOTH_SIZES = [size for size in range(16, 1300) if 30**10 % size == 0] + [2048, 2187, 3125, 4096, 6000, 8192, 32768]


def assert_matches(extractor, samples, given_as=None, tolerance=2e-4):
    found, expected = extractor(samples if given_as is None else given_as), reference.features(extractor, samples)
    assert found.dtype == np.float32 and found.shape == expected.shape
    assert found.shape == (extractor.count_frames(len(samples)), extractor.width)
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(initial=0))


@st.composite
def band_settings(draw):
    size = draw(st.sampled_from([128, 135, 200, 256, 400, 480, 512, 1024]))
    choices = {
        "edges": ["snip", "pad", "center"], "window": ["hamming", "hann", "povey", "rectangular"], "power": [2, 1],
        "preemphasis": [0.97, 0], "low_pass": [None, 7500], "remove_dc": [False, True], "gain": [1, 300],
        "energy": [None, "raw", "spectrum"], "warp": [1, 0.9, 1.15], "fmin": [0, 100], "fmax": [7000, 5000],
        "deltas": [0, 1, 2, 3], "delta_window": [2, 1, 5], "n_mels": [13, 4, 21], "floor": [1e-4, 1e-2],
    }  # fmt: skip
    lengths = {"n_fft": size, "win_length": draw(st.integers(30, size)), "hop_length": draw(st.integers(7, 600))}
    return lengths | {name: draw(st.sampled_from(values)) for name, values in choices.items()}


def laid_out(samples, dtype, step):
    """The same sound in another type, at another stride, and off alignment if the step is odd."""
    values = (samples * (32768 if dtype == "int16" else 1)).astype(dtype)
    room = np.zeros(abs(step) * values.nbytes + 1, np.uint8)
    view = (room[1:] if step == 3 else room[:-1]).view(dtype)[::step]
    view[:] = values
    return view


LAYOUTS = st.tuples(st.sampled_from(["float32", "float64", "int16"]), st.sampled_from([1, 2, 3, -1]))


@given(band_settings(), st.integers(0, 9000), LAYOUTS, st.booleans())
def test_bands_match_the_reference(simd, settings, length, layout, log):
    samples = sound(length)
    assert_matches(fs.MelFilterBank(log=log, **settings), samples, laid_out(samples, *layout))


@given(band_settings(), st.integers(0, 9000), st.integers(0, 1), st.integers(1, 20), st.booleans())
def test_cepstra_match_the_reference(simd, settings, length, first, count, scaled):
    own = {"first_coefficient": first, "n_mfcc": min(count, settings["n_mels"] - first), "decibels": scaled}
    assert_matches(fs.MFCC(lifter=22 * scaled, **own, **settings), sound(length))


@given(band_settings(), st.integers(1, 24), st.integers(1, 9), st.sampled_from(["kullback-leibler", "frobenius"]))
def test_activations_match_the_reference(simd, settings, rank, updates, loss):
    own = {"n_components": rank, "n_updates": updates, "beta_loss": loss, "log": rank % 2, "square_root": updates % 2}
    assert_matches(fs.NMFFeatures(max_iter=3, **own, **settings).fit([sound(5000, 1)]), sound(6000))


def test_every_fft_size(simd):
    for size in SMOOTH_SIZES:
        for length in [size, size * 5 // 8 + 1, size // 3]:
            bank = fs.MelFilterBank(n_fft=size, win_length=length, hop_length=size // 2, n_mels=min(size // 8, 60))
            assert_matches(bank, sound(3 * size), tolerance=1e-5)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000, 96000])
def test_the_defaults_read_whole_frames_at_any_rate(simd, rate):
    assert_matches(fs.MFCC(rate), sound(rate // 3), tolerance=2e-5)


def test_long_clips_are_the_same_on_any_threads(simd):
    samples = sound(1_500_000)
    assert_matches(fs.MFCC(n_jobs=1), samples)
    assert np.array_equal(fs.MFCC(n_jobs=1)(samples), fs.MFCC(n_jobs=3)(samples))


@given(st.integers(0, 700), st.integers(1, 40), st.integers(0, 4), st.integers(1, 4), st.sampled_from("fdh"), st.data())
def test_deltas_match_the_reference(simd, frames, width, order, window, dtype, data):
    values = np.random.default_rng(0).normal(0, 9, (frames, 2 * width)).astype(dtype)
    values = data.draw(st.sampled_from([values[:, :width].copy(), values[::-1, ::2], values[:, width:].T.copy().T]))
    expected = reference.with_deltas(values.astype(float), order, window)
    np.testing.assert_allclose(add_deltas(values, order, window), expected, atol=1e-4)


@pytest.mark.parametrize(("edges", "counts"), [("snip", [0, 0, 0, 1]), ("pad", [0, 1, 1, 1]), ("center", [0, 1, 3, 3])])
def test_short_clips_have_the_documented_shapes(edges, counts):
    for length, count in zip([0, 1, 399, 400], counts, strict=True):
        found = fs.MFCC(edges=edges)(sound(length))
        assert found.shape == (count, 39) and np.isfinite(found).all()
        assert count != 1 or not found[:, 13:].any()


def test_silence_is_finite():
    for extractor in [fs.MFCC(), fs.MFCC(floor=0), fs.NMFFeatures().fit([sound(4000)]), fs.MFCC.preset("librosa")]:
        assert np.isfinite(extractor(np.zeros(4000))).all()
    assert not fs.NMFFeatures.preset("paper-words").fit([sound(4000)])(np.zeros(4000)).any()


def test_one_sound_in_any_form_gives_the_same_features(tmp_path):
    samples, mfcc = sound(4000), fs.MFCC()
    whole = (samples * 32768).astype(np.int16)
    forms = [whole, whole.astype(np.int32) << 16, whole.astype(">i2"), samples.astype(float), samples.tolist()]
    for subtype in ["PCM_16", "PCM_24", "FLOAT"]:
        forms.append(tmp_path / f"{subtype}.wav")
        soundfile.write(forms[-1], samples if subtype == "FLOAT" else whole, 16000, subtype)
    forms += [(samples, 16000), (np.column_stack([samples, samples]), 16000)]
    for found in [*map(mfcc, forms), *mfcc.transform(forms)]:
        assert np.array_equal(found, mfcc(samples))


def test_a_frame_does_not_depend_on_sound_elsewhere():
    quiet = sound(8000) / 1000
    for extractor in [fs.MFCC(), fs.NMFFeatures().fit([quiet * 1000]), fs.MelFilterBank()]:
        assert np.array_equal(extractor(np.append(quiet, sound(8000)))[:40], extractor(quiet)[:40])


def test_warps_and_halves_equal_whole_extractors(simd):
    samples, warps = sound(7000), [0.9, 1.0, 1.1]
    for extractor in [fs.MFCC(energy="raw"), fs.NMFFeatures(max_iter=5).fit([samples])]:
        together = extractor(samples, warps)
        assert np.array_equal(extractor.from_bands(extractor.filter_bank()(samples, warps)), together)
        for warp, found in zip(warps, together, strict=True):
            assert np.array_equal(found, extractor.set_params(warp=warp)(samples))


@given(st.lists(st.tuples(st.integers(0, 3000), LAYOUTS), max_size=12))
def test_many_clips_equal_one_at_a_time(simd, clips):
    mfcc = fs.MFCC()
    found = mfcc.transform([laid_out(sound(length), *layout) for length, layout in clips])
    for frames, (length, _) in zip(found, clips, strict=True):
        assert np.array_equal(frames, mfcc(sound(length)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize(("length", "where"), [(100, 50), (4000, 0), (4000, 2000), (4000, -1), (900_050, -1)])
def test_bad_samples_are_refused_wherever_they_are(simd, bad, length, where):
    samples = np.zeros(length, np.float32)
    samples[where] = bad
    with pytest.raises(fs.InputError, match="NaN, infinite or far too large"):
        fs.MFCC()(samples)
    with pytest.raises(fs.InputError, match="Clip 1"):
        fs.MFCC().transform([sound(500), samples])


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"n_fft": 441}, "nearest are 432 and 450"),
        ({"sample_rate": 48000, "n_fft": 512}, "n_fft=2048"),
        ({"sample_rate": 8000, "n_mels": 128}, "Lower n_mels"),
        ({"fmax": 9000}, "at most 8000"),
        ({"n_mfcc": 30}, "from 1 to 26"),
        ({"window": "kaiser"}, "'hamming'"),
        ({"hop_length": 0}, "hop_length"),
        ({"frame_length_ms": 1e9}, "frame_length_ms"),
    ],
)
def test_impossible_settings_are_refused_with_the_cure(settings, cure):
    with pytest.raises(fs.InputError, match=cure):
        fs.MFCC(**settings)(sound(4000))


def test_wrong_inputs_are_named():
    with pytest.raises(fs.InputError, match="shape"):
        fs.MFCC()(np.zeros((2, 4000)))
    with pytest.raises(fs.InputError, match="list of clips"):
        fs.MFCC().transform(sound(4000))
    with pytest.raises(fs.InputError, match="NaN"):
        add_deltas([[1.0], [np.nan]])
    with pytest.raises(ValueError, match="not fitted"):
        fs.NMFFeatures()(sound(4000))
    for clips, cause in [([], "no frame"), ([sound(10)], "no frame"), ([np.zeros(4000)], "silence")]:
        with pytest.raises(fs.InputError, match=cause):
            fs.NMFFeatures().fit(clips)


def test_extractors_clone_and_pickle():
    clone = pytest.importorskip("sklearn.base").clone
    samples = sound(4000)
    nmf = fs.NMFFeatures(n_components=5).fit([samples])
    for copy in [clone(nmf).fit([samples]), pickle.loads(pickle.dumps(nmf))]:
        assert np.array_equal(copy(samples), nmf(samples))


def peak_memory(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_recording_or_the_corpus(tmp_path):
    minute = (sound(960_000) * 32768).astype(np.int16)
    peaks = []
    for minutes in (4, 16):
        soundfile.write(tmp_path / "a.wav", np.tile(minute, minutes), 16000)
        reading = peak_memory(lambda: sum(map(len, fs.MFCC().blocks(tmp_path / "a.wav"))))
        learning = peak_memory(lambda: fs.NMFFeatures(max_iter=1).fit([minute] * 16 * minutes))  # noqa: B023
        peaks.append(np.array([reading, learning]))
    assert (peaks[1] < 1.2 * peaks[0]).all()
