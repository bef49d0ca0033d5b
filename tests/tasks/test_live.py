import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import fastspeech as fs
from fastspeech.experiments.synthetic import digits

RATE = 16000
CLIPS = digits(speakers=6, takes=2)


@pytest.fixture(scope="module")
def model():
    taught = [clip for clip in CLIPS if clip.take == 1]
    return fs.WordRecognizer().fit([clip.samples for clip in taught], [clip.label for clip in taught])


def string(pauses=(0.4, 0, 0.7, 0, 0.1, 0.6)):
    """The samples, and each word's label, start and end."""
    pieces, words = [np.zeros(RATE // 2)], []
    for clip, pause in zip([clip for clip in CLIPS if clip.take == 2][1:], pauses, strict=False):
        start = sum(map(len, pieces)) / RATE
        pieces.append(clip.samples[round(clip.phones[0].end * RATE) : round(clip.phones[-1].start * RATE)])
        words.append((clip.label, start, start + len(pieces[-1]) / RATE))
        pieces.append(np.zeros(round(pause * RATE)))
    samples = np.concatenate(pieces)
    return (samples + 3e-4 * np.random.default_rng(0).standard_normal(len(samples))).astype(np.float32), words


def listen(stream, chunks):
    return [word for chunk in chunks for word in stream.push(chunk)] + stream.finish()


def test_a_recordings_words_come_with_their_times(model):
    samples, words = string()
    found = model.transcribe(samples)
    assert found.labels == [label for label, *_ in words]
    np.testing.assert_allclose([item[:2] for item in found], [times for _, *times in words], atol=0.1)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_each_word_is_out_within_300_ms(model, rate):
    samples, words = string()
    samples, stream, size = soxr.resample(samples, RATE, rate), model.stream(rate), rate // 100
    out = [
        (w.label, (at + size) / rate)
        for at in range(0, len(samples), size)
        for w in stream.push(samples[at : at + size])
    ]
    assert [label for label, _ in out] == [label for label, *_ in words]
    assert max(when - end for (_, when), (*_, end) in zip(out, words, strict=True)) <= 0.3


@settings(max_examples=10)
@given(st.lists(st.integers(0, 60_000), max_size=40))
def test_the_chunks_do_not_matter(model, cuts):
    samples = string()[0]
    assert listen(model.stream(), np.split(samples, sorted([*cuts, 9000, 9001]))) == listen(model.stream(), [samples])


@pytest.mark.parametrize("level", [0, 1e-4, 0.1])
def test_silence_and_steady_noise_give_no_word(model, level):
    samples = level * np.random.default_rng(1).standard_normal(20 * RATE)
    assert (listen(model.stream(), np.split(samples, 50)), len(model.transcribe(samples))) == ([], 0)


def test_memory_stays_level(model):
    samples, stream, held = string()[0], model.stream(), []
    tracemalloc.start()
    for _ in range(12):
        stream.push(samples)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[2] + 100_000


def test_a_bad_chunk_is_refused_and_loses_nothing(model):
    samples, stream = string()[0], model.stream()
    words = stream.push(samples[:20_000])
    with pytest.raises(fs.InputError, match="NaN"):
        stream.push(np.full(10, np.nan))
    assert words + listen(stream, [samples[20_000:]]) == listen(model.stream(), [samples])
    with pytest.raises(fs.InputError, match="finished"):
        stream.push(samples)


@pytest.mark.parametrize("length", [1, 399, 400, 900])
def test_the_shortest_recordings_have_no_word(model, length):
    assert len(model.transcribe(np.zeros(length))) == 0
