"""Audio that comes in chunks."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
from frontend_reference import sound
from hypothesis import given
from hypothesis import strategies as st

import fastspeech as fs

EXTRACTORS = {
    "MFCC": fs.MFCC,
    "bands": fs.MelFilterBank,
    "NMF": lambda: fs.NMFFeatures(max_iter=5).fit([sound(4000)]),
    "the paper's NMF": lambda: fs.NMFFeatures.preset("paper-words", max_iter=5).fit([sound(4000)]),
    "low-passed": lambda: fs.MFCC.preset("paper-phones"),
    "kaldi": lambda: fs.MFCC.preset("kaldi"),
    "padded": lambda: fs.MFCC.preset("python_speech_features", deltas=1),
    "centred": lambda: fs.MFCC.preset("librosa", top_db=None, n_fft=675, hop_length=100, n_mels=30, deltas=2),
    "gaps": lambda: fs.MFCC(hop_length=700, edges="pad"),
    "cropped": lambda: fs.MFCC(n_fft=256, crop_frames=True),
}


@cache
def extractor_for(name, simd):
    return EXTRACTORS[name]()


def streamed(stream, chunks):
    return np.concatenate([*map(stream.push, chunks), stream.finish()], axis=-2)


@pytest.mark.parametrize("name", EXTRACTORS)
@given(st.integers(0, 7000), st.lists(st.integers(0, 7000), max_size=20), st.sampled_from("fdh"))
def test_any_chunking_gives_the_same_bits(simd, name, length, cuts, dtype):
    extractor, samples = extractor_for(name, simd), sound(length)
    strided = np.repeat(samples * (32768 if dtype == "h" else 1), 2).astype(dtype)[::2]
    assert np.array_equal(streamed(extractor.stream(), np.split(strided, sorted(cuts))), extractor(samples))


@pytest.mark.parametrize("name", EXTRACTORS)
def test_one_sample_at_a_time(simd, name):
    extractor, samples = extractor_for(name, simd), sound(4100)
    assert np.array_equal(streamed(extractor.stream(), samples[:, None]), extractor(samples))


@pytest.mark.parametrize("deltas", [0, 1, 2])
def test_each_frame_comes_as_soon_as_its_look_ahead_allows(deltas):
    stream = fs.MFCC(deltas=deltas).stream()
    arrivals = [count for count, sample in enumerate(sound(2000)[:, None], 1) for _ in stream.push(sample)]
    assert arrivals == list(range(400 + 2 * deltas * 160, 2001, 160))


def test_large_chunks_warps_and_files(simd, tmp_path):
    samples, mfcc, warps = sound(1_200_000), fs.MFCC(n_jobs=2), [0.9, 1.1]
    whole = mfcc(samples, warps)
    assert np.array_equal(streamed(mfcc.stream(warps), np.split(samples, [100, 900_000, 900_200])), whole)
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    assert np.array_equal(mfcc(tmp_path / "a.wav", warps), whole)
    assert np.array_equal(mfcc(tmp_path / "a.wav"), mfcc(samples))


@pytest.mark.parametrize("bad", [[np.nan], np.full(3, np.inf), np.full(2000, 1e30), np.full(1, 1e30), np.zeros((2, 2))])
def test_a_refused_chunk_changes_nothing(bad):
    samples, stream = sound(4000), fs.MFCC().stream()
    early = stream.push(samples[:1500])
    with pytest.raises(fs.InputError):
        stream.push(bad)
    assert np.array_equal(np.vstack([early, streamed(stream, [samples[1500:]])]), fs.MFCC()(samples))


def test_a_chunk_may_be_reused_by_the_caller():
    samples, stream, room, frames = sound(4000), fs.MFCC().stream(), np.empty(100, np.float32), []
    for chunk in samples.reshape(-1, 100):
        room[:] = chunk
        frames.append(stream.push(room))
    assert np.array_equal(np.vstack([*frames, stream.finish()]), fs.MFCC()(samples))


def test_what_cannot_stream_is_refused_by_name():
    with pytest.raises(fs.InputError, match="top_db"):
        fs.MFCC.preset("librosa").stream()
    stream = fs.MFCC().stream()
    with pytest.raises(fs.InputError, match="Resampler"):
        stream.push((sound(800), 8000))
    assert stream.finish().shape == stream.finish().shape == (0, 39)
    with pytest.raises(fs.InputError, match="finished"):
        stream.push(sound(800))


def test_memory_is_constant():
    stream, chunk = fs.MFCC().stream(), sound(1600)
    tracemalloc.start()
    try:
        for _ in range(2000):
            stream.push(chunk)
        assert tracemalloc.get_traced_memory()[1] < 300_000
    finally:
        tracemalloc.stop()
