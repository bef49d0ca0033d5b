import os
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from fastspeech.errors import InputError
from fastspeech.io.audio import as_samples, audio_blocks, audio_info, read_audio, write_audio
from fastspeech.io.decoding import BLOCK_SAMPLES
from fastspeech.io.recordings import Recording
from fastspeech.io.resampler import Resampler

PCM = (8000 * np.sin(np.arange(48000) / 20) + np.random.default_rng(0).normal(0, 500, 48000)).astype(np.int16)
SOUND = PCM.astype(np.float32) / 32768
OTHER = np.roll(SOUND, 30)
LOSSLESS = [
    *[("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
    *[(container, "PCM_16") for container in ("WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC")],
]


def saved(folder, samples=SOUND, rate=16000, container="WAV", subtype="PCM_16", name="a.WAV"):
    soundfile.write(folder / name, samples, rate, subtype, format=container)
    return folder / name


def patch(path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)


@pytest.mark.parametrize(("container", "subtype"), LOSSLESS)
def test_the_content_decides_the_format_and_depth_does_not_matter(tmp_path, container, subtype):
    samples, rate = read_audio(saved(tmp_path, container=container, subtype=subtype))
    assert (rate, samples.dtype) == (16000, np.float32)
    assert samples.flags.writeable
    np.testing.assert_array_equal(samples, SOUND)


@pytest.mark.parametrize(("container", "subtype"), [*LOSSLESS, ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III")])
def test_a_cut_off_file_is_reported(tmp_path, container, subtype):
    path = saved(tmp_path, container=container, subtype=subtype)
    assert len(read_audio(path)[0]) == len(SOUND)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"a\.WAV.*cut off"):
        read_audio(path)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x80000000, 0x7FFFF000])
def test_a_wav_written_to_a_pipe_is_read_whole(tmp_path, size, subtype):
    patch(path := saved(tmp_path, subtype=subtype), 40, struct.pack("<I", size))
    np.testing.assert_array_equal(read_audio(path)[0], SOUND)


def test_a_wav_whose_recorder_crashed_is_read_whole(tmp_path):
    patch(path := saved(tmp_path), 40, bytes(4))
    np.testing.assert_array_equal(read_audio(path)[0], SOUND)


def test_chunks_around_the_samples_are_not_audio(tmp_path):
    data = (path := saved(tmp_path)).read_bytes()
    path.write_bytes(data[:36] + b"LIST\3\0\0\0abc\0" + data[36:] + b"id3 \4\0\0\0tags")
    np.testing.assert_array_equal(read_audio(path)[0], SOUND)


@pytest.mark.parametrize(("hours", "message"), [(200, "limit is 36"), (30, "cut off")])
def test_a_header_that_claims_too_much_takes_no_memory(tmp_path, hours, message):
    path = saved(tmp_path, container="FLAC")
    fields = int.from_bytes(path.read_bytes()[18:26]) >> 36 << 36
    patch(path, 18, (fields | hours * 3600 * 16000).to_bytes(8))
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        read_audio(path)
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


def test_bad_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "zero.wav").touch()
    (tmp_path / "text.wav").write_text("not a sound\n" * 20)
    saved(tmp_path, SOUND[:0], name="header.wav")
    saved(tmp_path, np.r_[SOUND, np.nan], subtype="FLOAT", name="nan.wav")
    saved(tmp_path, rate=1, name="slow.wav")
    causes = {"zero": "empty", "text": "not audio", "header": "empty", "nan": "NaN", "slow": "1 Hz", "no": "no such"}
    open_files = os.listdir("/dev/fd")
    for stem, cause in causes.items():
        with pytest.raises(InputError, match=rf"{stem}\.wav: .*{cause}"):
            read_audio(tmp_path / f"{stem}.wav", 16000)
    assert len(os.listdir("/dev/fd")) <= len(open_files)
    with pytest.raises(FileNotFoundError):
        read_audio(tmp_path / "no.wav")


def test_channels_are_averaged_or_picked(tmp_path):
    path = saved(tmp_path, np.c_[SOUND, OTHER])
    np.testing.assert_array_equal(read_audio(path)[0], (SOUND + OTHER) / 2)
    np.testing.assert_array_equal(as_samples(soundfile.read(path), 16000), read_audio(path)[0])
    np.testing.assert_array_equal(read_audio(path, channel=1)[0], SOUND)
    np.testing.assert_array_equal(as_samples(Recording(str(path), channel=2), 16000), OTHER)
    for channel in (0, 3):
        with pytest.raises(InputError, match="count from 1, and it has 2"):
            read_audio(path, channel=channel)


def test_a_dead_channel_is_still_averaged(tmp_path):
    np.testing.assert_array_equal(read_audio(saved(tmp_path, np.c_[0 * SOUND, SOUND]))[0], SOUND / 2)


@pytest.mark.parametrize("other", [-SOUND, -0.9 * SOUND + 0.2], ids=["exactly", "with gain and offset"])
def test_channels_that_cancel_are_not_silence(tmp_path, caplog, other):
    np.testing.assert_array_equal(read_audio(saved(tmp_path, np.c_[SOUND, other]))[0], SOUND)
    assert "cancel" in caplog.text


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_blocks_of_a_long_file_join_to_the_whole(tmp_path, rate):
    long = np.tile(SOUND, 25)
    path = saved(tmp_path, long, rate)
    whole = long if rate == 16000 else soxr.resample(long, rate, 16000)
    assert audio_info(path) == (len(long) / rate, rate)
    np.testing.assert_allclose(read_audio(path, 16000)[0], whole, atol=1e-6)
    for audio in (path, (long, rate)):
        blocks = list(audio_blocks(audio, 16000))
        assert max(map(len, blocks)) < 1.01 * BLOCK_SAMPLES
        np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-6)


@given(st.lists(st.integers(0, 4000), max_size=8), st.sampled_from([8000, 16000, 22050, 44101, 48000]))
def test_live_audio_resamples_the_same_in_any_chunks(simd, cuts, rate):
    def resampled(chunks):
        resampler = Resampler(rate, 16000)
        return np.concatenate([*map(resampler.push, chunks), resampler.finish()])

    def tones(times):
        return np.sin(2 * np.pi * 300 * times) + np.sin(2 * np.pi * 3300 * times)

    times = np.arange(4000) / rate
    sound = tones(times) + (rate > 20000) * np.sin(2 * np.pi * 9000 * times)  # That one must not fold back.
    whole = resampled([sound])
    np.testing.assert_array_equal(resampled(np.split(sound, sorted(cuts))), whole)
    np.testing.assert_allclose(whole[70:-70], tones(np.arange(0, 4000 / rate, 1 / 16000))[70:-70], atol=2e-3)


def test_integers_are_scaled_by_their_range():
    wide = PCM.astype(np.int32)
    for same in (PCM, PCM.astype(">i2"), wide << 16, (wide + 32768).astype(np.uint16), np.repeat(SOUND, 2)[::2]):
        np.testing.assert_array_equal(as_samples(same, 16000), SOUND)
    assert as_samples(SOUND, 16000) is SOUND


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros((100, 2)), "shape"),
        ((np.zeros((2, 100)), 16000), "shape"),
        ((16000, SOUND), "Swap"),
        ((SOUND, 0), "sample rate"),
        ((SOUND, "16000"), "sample rate"),
        (np.r_[SOUND, np.inf], "infinite"),
        (np.array([1e300]), "beyond"),
        (PCM.tolist(), "int16"),
        (SOUND.astype(complex), "real numbers"),
        (None, "real numbers"),
        ([SOUND, SOUND[1:], SOUND], "not one clip"),
    ],
)
def test_other_arrays_are_refused(audio, message):
    with pytest.raises(InputError, match=message):
        as_samples(audio, 16000)


def test_written_audio_is_rounded_and_clipped(tmp_path):
    write_audio(tmp_path / "a.wav", np.r_[SOUND, 2, -2], 22050)
    samples, rate = soundfile.read(tmp_path / "a.wav", dtype="int16")
    assert rate == 22050
    np.testing.assert_array_equal(samples, np.r_[PCM, 32767, -32768])
