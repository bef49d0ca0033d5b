"""Feature extraction against SciPy, torch, audioFlux, librosa, python_speech_features and Kaldi."""

from functools import partial

import numpy as np

import fastspeech as fs
from bench import data
from bench.race import Cell, Race
from fastspeech.features.deltas import add_deltas


def matrices(mfcc):
    """(frame length, shift, FFT size, window, mel filters, cosines), made without fastspeech's kernels."""
    import librosa
    import scipy.fft

    rate = mfcc.sample_rate
    length = mfcc.win_length or int(mfcc.frame_length_ms * rate / 1000)
    size = mfcc.n_fft or 1 << (length - 1).bit_length()
    filters = librosa.filters.mel(sr=rate, n_fft=size, n_mels=mfcc.n_mels, htk=True, norm=None).T.copy()
    cosines = scipy.fft.dct(np.eye(mfcc.n_mels, dtype=np.float32), norm="ortho")[:, mfcc.first_coefficient :]
    window = np.hamming(length).astype(np.float32)
    return length, round(mfcc.frame_shift * rate), size, window, filters, cosines[:, : mfcc.n_mfcc].copy()


def emphasised(samples):
    floats = samples.astype(np.float32, copy=False)
    out = np.multiply(floats, np.float32(-0.97))
    out[1:] = out[:-1]
    out[0] = 0
    out += floats
    return out * np.float32(2**-15) if samples.dtype == np.int16 else out


def with_deltas(statics, order):
    parts = [statics]
    for _ in range(order):
        x = np.concatenate([parts[-1][[0, 0]], parts[-1], parts[-1][[-1, -1]]])
        parts.append(np.float32(0.1) * (x[3:-1] - x[1:-3]) + np.float32(0.2) * (x[4:] - x[:-4]))
    return np.hstack(parts) if order else statics


def scipy_peer(mfcc):
    """Blocks of frames that stay in cache: the fastest way through NumPy."""
    import scipy.fft

    length, shift, size, window, filters, cosines = matrices(mfcc)

    def run(samples):
        count = 1 + (len(samples) - length) // shift
        out, padded = np.empty((count, mfcc.n_mfcc), np.float32), np.zeros((min(count, 256), size), np.float32)
        for start in range(0, count, 256):
            rows, lead = min(256, count - start), int(start > 0)
            block = emphasised(samples[start * shift - lead : (start + rows - 1) * shift + length])[lead:]
            frames = np.ndarray((rows, length), np.float32, block, strides=(4 * shift, 4))
            np.multiply(frames, window, out=padded[:rows, :length])
            spectrum = scipy.fft.rfft(padded[:rows])
            power = spectrum.real**2 + spectrum.imag**2
            out[start : start + rows] = np.log(np.maximum(power @ filters, np.float32(1e-10))) @ cosines
        return with_deltas(out, mfcc.deltas)

    return run


def torch_peer(mfcc):
    import torch

    length, shift, size, *arrays = matrices(mfcc)
    window, filters, cosines = map(torch.from_numpy, arrays)

    def run(samples):
        spectrum = torch.fft.rfft(torch.from_numpy(emphasised(samples)).unfold(0, length, shift) * window, size)
        power = spectrum.real.square() + spectrum.imag.square()
        return with_deltas(((power @ filters).clamp_min_(1e-10).log_() @ cosines).numpy(), mfcc.deltas)

    return run


def librosa_peer(mfcc):
    import librosa

    length, shift, size, window, *_ = matrices(mfcc)
    settings = {"sr": mfcc.sample_rate, "n_fft": size, "win_length": length, "hop_length": shift, "window": window}

    def run(samples):
        padded = np.pad(emphasised(samples), ((size - length) // 2, (size - length + 1) // 2))
        bands = librosa.feature.melspectrogram(
            y=padded, center=False, n_mels=mfcc.n_mels, htk=True, norm=None, **settings
        )
        cepstra = librosa.feature.mfcc(S=np.log(np.maximum(bands, 1e-10)), n_mfcc=mfcc.first_coefficient + mfcc.n_mfcc)
        return with_deltas(cepstra[mfcc.first_coefficient :].T, mfcc.deltas)

    return run


def audioflux_peer(mfcc):
    """Its frames are as long as its FFT, so its values are near ours, not equal."""
    import audioflux
    from audioflux.type import SpectralDataType, SpectralFilterBankScaleType, WindowType

    _, shift, size, _, _, cosines = matrices(mfcc)
    bank = audioflux.BFT(
        mfcc.n_mels, size.bit_length() - 1, mfcc.sample_rate, 0, mfcc.sample_rate / 2, window_type=WindowType.HAMM,
        slide_length=shift, scale_type=SpectralFilterBankScaleType.MEL, data_type=SpectralDataType.POWER,
    )  # fmt: skip

    def run(samples):
        bands = bank.bft(emphasised(samples), result_type=1).T
        return with_deltas(np.log(np.maximum(bands, np.float32(1e-10))) @ cosines, mfcc.deltas)

    return run


PEERS = {"scipy.fft": scipy_peer, "torch": torch_peer, "librosa": librosa_peer, "audioFlux": audioflux_peer}
FAST_PEERS = ("scipy.fft", "torch")


def agree(ours, theirs, name):
    if name == "audioFlux":
        assert ours.shape[1] == theirs.shape[1] and len(ours) - len(theirs) <= 2
        assert np.corrcoef(ours[1 : len(theirs), 0], theirs[:-1, 0])[0, 1] > 0.9
    else:
        assert ours.shape == theirs.shape
        step = 1 + len(ours) // 100_000
        np.testing.assert_allclose(ours[::step], theirs[::step], atol=0.02)


def flops_of(mfcc, frames):
    """2.5 n log2 n for the FFT, the usual count, and the steps around it."""
    length, shift, size, *_ = matrices(mfcc)
    return frames * (2 * shift + length + 2.5 * size * np.log2(size) + 3.5 * size + 2 * mfcc.n_mels * mfcc.n_mfcc)


FORMS = {
    "float32": lambda samples: samples,
    "int16": lambda samples: np.round(samples * 32767).astype(np.int16),
    "float64": lambda samples: samples.astype(np.float64),
    "strided": lambda samples: np.column_stack([samples, samples])[:, 0],
}


def one_clip(seconds, threads, preset="default", peers=FAST_PEERS, form="float32", **settings):
    mfcc = fs.MFCC.preset(preset, n_jobs=threads, **settings)
    samples = FORMS[form](data.speech(min(seconds, 600), mfcc.sample_rate))
    samples = np.tile(samples, seconds // 600) if seconds > 600 else samples
    jobs = {name: partial(PEERS[name](mfcc), samples) for name in peers}
    return Race(lambda: mfcc(samples), jobs, agree, seconds, flops_of(mfcc, mfcc.count_frames(len(samples))))


def many_clips(count, seconds, threads):
    mfcc, source = fs.MFCC(n_jobs=threads), data.speech(600)
    clips = [source[900 * index :][: int(seconds * data.RATE) + index % 500] for index in range(count)]
    peers = {name: partial(lambda run: [run(clip) for clip in clips], PEERS[name](mfcc)) for name in FAST_PEERS}

    def all_agree(ours, theirs, name):
        agree(np.concatenate(ours), np.concatenate(theirs), name)

    return Race(lambda: mfcc.transform(clips), peers, all_agree, sum(map(len, clips)) / data.RATE)


def kaldi_stream():
    import kaldi_native_fbank

    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither = 0
    return kaldi_native_fbank.OnlineMfcc(options)


def kaldi_frames(chunks):
    online, frames = kaldi_stream(), []
    for chunk in chunks:
        online.accept_waveform(data.RATE, chunk)
        frames += map(online.get_frame, range(len(frames), online.num_frames_ready))
    return np.array(frames)


def namesake(name, seconds, threads):
    mfcc = fs.MFCC.preset(name, n_jobs=threads)
    samples = data.speech(seconds, mfcc.sample_rate)
    scaled = samples * 32768
    if name == "kaldi":
        peer = partial(kaldi_frames, [scaled.tolist()])
    elif name == "librosa":
        from librosa.feature import mfcc as theirs

        peer = lambda: theirs(y=samples).T  # noqa: E731
    else:
        from python_speech_features import mfcc as theirs

        peer = partial(theirs, scaled)
    return Race(lambda: mfcc(samples), {name: peer}, agree, seconds)


def live(seconds, threads):
    mfcc, chunks = fs.MFCC.preset("kaldi"), list(data.speech(seconds).reshape(-1, 160))

    def ours():
        return np.concatenate(list(map(mfcc.stream().push, chunks)))

    return Race(ours, {"kaldi": partial(kaldi_frames, [(chunk * 32768).tolist() for chunk in chunks])}, agree, seconds)


def nmf_features(preset, peers, threads):
    """Against MFCC on the same frames: our own, or else the peers'."""
    samples = data.speech(600)
    nmf, mfcc = fs.NMFFeatures.preset(preset, n_jobs=threads).fit([samples]), fs.MFCC.preset(preset, n_jobs=threads)
    jobs = {f"{name} MFCC": partial(PEERS[name](mfcc), samples) for name in peers}

    def same_shape(ours, theirs, name):
        assert ours.shape == theirs.shape and np.isfinite(ours).all()

    return Race(lambda: nmf(samples), jobs or {"our MFCC": lambda: mfcc(samples)}, same_shape, 600)


def deltas(frames, threads):
    from librosa.feature import delta

    values = data.features(frames, 13)
    peers = {
        "NumPy": lambda: with_deltas(values, 1),
        "librosa": lambda: np.hstack([values, delta(values, width=5, axis=0, mode="nearest")]),
    }
    return Race(lambda: add_deltas(values, 1), peers, agree)


def clip_cell(name, seconds=120, suite="grid", target=2.0, threads=2, **settings):
    return Cell(f"MFCC, {name}", partial(one_clip, seconds, **settings), suite, target, threads)


CELLS = [
    clip_cell("the NMF paper's settings, 10 min", 600, "headline", 8, preset="paper-words", peers=PEERS),
    clip_cell("the NMF paper's settings, 1 s", 1, "headline", 3, preset="paper-words", peers=PEERS),
    Cell("Default NMF features, 10 min", partial(nmf_features, "default", ()), "headline", 1 / 1.25),
    Cell("The paper's NMF features, 10 min", partial(nmf_features, "paper-words", FAST_PEERS), "headline", 1),
    clip_cell("0.2 s", 0.2),
    clip_cell("10 s", 10),
    clip_cell("1 h of int16", 3600, form="int16", peers=["scipy.fft"]),
    clip_cell("10 h of int16", 36000, "long", form="int16", peers=["scipy.fft"]),
    clip_cell("2 min, one thread", threads=1),
    *(clip_cell(f"2 min at {rate / 1000:g} kHz", sample_rate=rate) for rate in (8000, 22050, 44100, 48000)),
    clip_cell("2 min, FFT 256, 20 bands", win_length=256, n_mels=20),
    clip_cell("2 min, FFT 400, 80 bands", n_fft=400, n_mels=80),
    clip_cell("2 min, FFT 2,048, 128 bands", win_length=2048, hop_length=512, n_mels=128, n_mfcc=20),
    *(clip_cell(f"2 min of {form} samples", form=form) for form in ("int16", "float64", "strided")),
    Cell("MFCC, 10,000 clips of 0.3 s", partial(many_clips, 10000, 0.3)),
    *(
        Cell(f"MFCC as {name}, 2 min", partial(namesake, name, 120))
        for name in ("kaldi", "librosa", "python_speech_features")
    ),
    Cell("MFCC, 10 s live in chunks of 10 ms", partial(live, 10), threads=1),
    Cell("Deltas, 60,000 x 13", partial(deltas, 60000)),
]
