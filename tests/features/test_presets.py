"""The presets against the tools that they are named after."""

import numpy as np
import pytest

import fastspeech as fs
from fastspeech.experiments import synthetic
from fastspeech.io.audio import resample

RATES = [8000, 16000, 22050, 44100, 48000]


def kaldi(samples, rate, kind="Mfcc"):
    tool = pytest.importorskip("kaldi_native_fbank")
    options = getattr(tool, f"{kind}Options")()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    online = getattr(tool, f"Online{kind}")(options)
    online.accept_waveform(rate, (samples * 32768).tolist())
    online.input_finished()
    return np.array([online.get_frame(index) for index in range(online.num_frames_ready)])


def librosa(samples, rate, **settings):
    return pytest.importorskip("librosa").feature.mfcc(y=samples, sr=rate, **settings).T


def python_speech_features(samples, rate, **settings):
    return pytest.importorskip("python_speech_features").mfcc(samples.astype(float) * 32768, rate, **settings)


TOOLS = {"kaldi": kaldi, "librosa": librosa, "python_speech_features": python_speech_features}


def assert_close(ours, theirs, tolerance=0.02):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() < tolerance


def as_16_bit(samples, from_rate, rate):
    return np.round(resample(samples, from_rate, rate) * 32768) / np.float32(32768)


@pytest.fixture(scope="module")
def speech():
    clips = synthetic.digits(speakers=1, takes=1)
    return np.concatenate([clips[0].samples, np.zeros(3000, np.float32), clips[3].samples + 0.01])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("name", TOOLS)
def test_mfcc_matches_its_namesake(simd, speech, name, rate):
    samples = as_16_bit(speech, 16000, rate)
    assert_close(fs.MFCC.preset(name, sample_rate=rate)(samples), TOOLS[name](samples, rate))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("name", TOOLS)
def test_mfcc_matches_on_recorded_speech(shared_data, name, rate):
    for corpus in ["arabic-digits", "english-digits", "russian-sentences"]:
        samples = as_16_bit(*fs.read_audio(min((shared_data / "corpora" / corpus).rglob("*.flac"))), rate)
        assert_close(fs.MFCC.preset(name, sample_rate=rate)(samples), TOOLS[name](samples, rate))


def test_overrides_match_the_same_overrides_there(speech):
    for settings in [{"n_fft": 400, "hop_length": 160, "n_mels": 40}, {"n_fft": 512, "win_length": 321, "lifter": 22}]:
        assert_close(
            fs.MFCC.preset("librosa", sample_rate=16000, **settings)(speech), librosa(speech, 16000, **settings)
        )
    ours = fs.MFCC.preset("python_speech_features", sample_rate=44100, n_fft=None, frame_shift_ms=20)
    assert_close(ours(speech), python_speech_features(speech, 44100, nfft=2048, winstep=0.02))


def test_filter_banks_match_too(speech):
    assert_close(fs.MelFilterBank.preset("kaldi")(speech), kaldi(speech, 16000, "Fbank"))
    theirs = pytest.importorskip("librosa").feature.melspectrogram(y=speech).T
    np.testing.assert_allclose(fs.MelFilterBank.preset("librosa")(speech), theirs, rtol=1e-3, atol=1e-8 * theirs.max())


def test_cropping_to_match_is_logged(caplog):
    fs.MFCC.preset("python_speech_features", sample_rate=16000)
    assert not caplog.records
    fs.MFCC.preset("python_speech_features", sample_rate=48000)
    assert "n_fft=None" in caplog.text


def test_top_db_is_the_same_when_the_recording_is_read_twice(speech, monkeypatch, tmp_path):
    from fastspeech.io.audio import write_audio

    write_audio(tmp_path / "a.wav", speech, 22050)
    samples, _ = fs.read_audio(tmp_path / "a.wav")
    extractor = fs.MFCC.preset("librosa")
    held = extractor(samples)
    assert np.array_equal(extractor(tmp_path / "a.wav"), held)
    assert np.array_equal(extractor.transform([samples, samples / 2])[0], held)
    monkeypatch.setattr("fastspeech.features.mfcc._MOST_HELD_BANDS", 100)
    assert np.array_equal(extractor(samples), held)
    assert np.array_equal(extractor(tmp_path / "a.wav"), held)


def test_the_papers_shapes(speech):
    second = speech[:16000]
    assert fs.MFCC.preset("paper-words")(second).shape == (1 + (16000 - 320) // 160, 20)
    assert fs.NMFFeatures.preset("paper-words").fit([speech])(second).shape == (1 + (16000 - 320) // 160, 20)
    assert fs.MFCC.preset("paper-phones")(second).shape == (1 + (16000 - 256) // 60, 14)
    assert fs.NMFFeatures().fit([speech])(second).shape == fs.MFCC()(second).shape == (98, 39)


def test_paper_phones_does_not_hear_above_7_khz(speech):
    noisy = speech[:8000] + np.random.default_rng(0).normal(0, 0.01, 8000)
    whistle = 0.1 * np.sin(2 * np.pi * 7600 / 16000 * np.arange(8000))

    def change(extractor):
        return np.abs(extractor(noisy + whistle) - extractor(noisy))[1:-1].max()

    assert change(fs.MFCC.preset("paper-phones")) < 0.002
    assert change(fs.MFCC.preset("paper-phones", low_pass=None)) > 0.05


def test_unknown_names_are_refused():
    with pytest.raises(fs.InputError, match="'kaldi'"):
        fs.MFCC.preset("htk")
    with pytest.raises(fs.InputError, match="dct_type"):
        fs.MFCC.preset("librosa", dct_type=3)
