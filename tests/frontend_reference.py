"""The front end in plain NumPy and float64, one step after another."""

import numpy as np
import scipy.fft
import scipy.signal


def sizes(settings):
    """Samples in a frame, in a shift and in the FFT."""
    length = settings.win_length or int(settings.frame_length_ms * settings.sample_rate / 1000)
    shift = settings.hop_length or int(settings.frame_shift_ms * settings.sample_rate / 1000)
    return length, shift, settings.n_fft or 2 ** int(np.ceil(np.log2(length)))


def cut(settings, samples):
    length, shift, size = sizes(settings)
    count, lead = 1 + (len(samples) - length) // shift, 0
    if settings.edges == "pad":
        count = 1 + max(0, -((length - len(samples)) // shift))
    if settings.edges == "center":
        count, lead = 1 + (len(samples) - size % 2) // shift, size // 2 - (size - length) // 2
    starts = shift * np.arange(max(count, 0) if len(samples) else 0)
    return np.pad(samples, (lead, size + shift))[starts[:, None] + np.arange(length)]


def taps(settings):
    """The filter, and the samples that it looks ahead."""
    reach = int(np.ceil(settings.sample_rate * 0.002)) if settings.low_pass else 0
    low = scipy.signal.firwin(2 * reach + 1, settings.low_pass, fs=settings.sample_rate, scale=False) if reach else [1]
    return np.convolve(low, [1, -settings.preemphasis]), reach


def window(name, length):
    hann = scipy.signal.get_window("hann", length)
    return {"hamming": np.hamming(length), "hann": hann, "povey": np.hanning(length) ** 0.85}.get(name, 1)


def triangles(settings, size):
    top = settings.fmax or settings.sample_rate / 2
    corners = 700 * np.expm1(np.linspace(*np.log1p(np.array([settings.fmin, top]) / 700), settings.n_mels + 2))
    knee = 0.85 * top * min(1, settings.warp)
    corners = np.interp(corners, [0, knee, top], [0, knee / settings.warp, top])
    bins = np.fft.rfftfreq(size, 1 / settings.sample_rate)
    return np.array([np.interp(bins, corners[band : band + 3], [0, 1, 0]) for band in range(settings.n_mels)])


def bands(settings, samples):
    """The energy, if there is one, and the mel bands."""
    samples = np.asarray(samples, np.float64) * settings.gain
    length, _, size = sizes(settings)
    response, reach = taps(settings)
    raw = cut(settings, samples)
    frames = cut(settings, np.convolve(np.append(samples, 0), response)[reach:][: len(samples)])
    means = raw.mean(axis=1, keepdims=True) * settings.remove_dc
    spectra = np.abs(np.fft.rfft((frames - means * response.sum()) * window(settings.window, length), size))
    energies = {None: [], "raw": [((raw - means) ** 2).sum(axis=1)], "spectrum": [(spectra**2).sum(axis=1)]}
    return np.column_stack([*energies[settings.energy], spectra**settings.power @ triangles(settings, size).T])


def with_deltas(statics, order, reach):
    parts, frames = [statics], np.arange(len(statics))
    steps = range(-reach, reach + 1)
    for _ in range(order):
        slopes = sum(step * parts[-1][np.clip(frames + step, 0, len(frames) - 1)] for step in steps)
        parts.append(slopes / sum(step**2 for step in steps))
    return np.hstack(parts)


def cepstra(settings, logs):
    orders = settings.first_coefficient + np.arange(settings.n_mfcc)
    values = scipy.fft.dct(logs[:, -settings.n_mels :], norm="ortho")[:, orders]
    if settings.lifter:
        values *= 1 + settings.lifter / 2 * np.sin(np.pi * orders / settings.lifter)
    return np.column_stack([logs[:, 0], values[:, orders > 0]]) if settings.energy else values


def activations(settings, powers):
    data = powers[:, -settings.n_mels :] ** (0.5 if settings.square_root else 1) + settings.floor
    basis = settings.components_.astype(np.float64)
    found = np.ones((len(data), len(basis)))
    for _ in range(settings.n_updates):
        if settings.beta_loss == "frobenius":
            found *= data @ basis.T / (found @ basis @ basis.T + 1e-300)
        else:
            found *= data / (found @ basis + 1e-300) @ basis.T / basis.sum(axis=1)
    return np.column_stack([powers[:, : -settings.n_mels], found])


def features(settings, samples):
    values = bands(settings, samples)
    if hasattr(settings, "components_"):
        values = activations(settings, values)
    if getattr(settings, "log", True):
        values = np.log(np.maximum(values, settings.floor))
    if hasattr(settings, "n_mfcc"):
        values = cepstra(settings, values * (10 / np.log(10) if settings.decibels else 1))
    return with_deltas(values, settings.deltas, settings.delta_window)


def sound(samples, seed=0):
    """Noise and a tone whose loudness varies, exact in 16 bits."""
    time = np.arange(samples)
    wave = np.random.default_rng(seed).normal(0.01, 0.05, samples) + 0.2 * np.sin(0.3 * time)
    return np.round(wave * (1.1 + np.sin(time / 700)) * 16384).astype(np.float32) / 32768
