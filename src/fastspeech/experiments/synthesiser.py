"""A small source-filter synthesiser of Korean syllables, whose phone boundaries are known exactly.

A syllable is a few key frames of formants and loudness. Each glottal pulse, and each short grain of noise, is shaped
by the formants of its moment, and all of them are added up.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech.io.hangul import split_syllable

SAMPLE_RATE = 16000

_GRAIN = 256  # samples that a pulse rings for
_NOISE_HOP = 64
_FORMANT_STEP_HZ = 10
_BANDWIDTHS_HZ = (80, 140, 260, 600)
_ORAL, _NASAL, _BREATH, _HISS = range(4)  # indices of the bandwidths

# The first three formants, in Hz, of an average man.
_VOWELS = {
    "ㅏ": (760, 1280, 2600),
    "ㅓ": (580, 950, 2650),
    "ㅗ": (400, 720, 2600),
    "ㅜ": (330, 860, 2400),
    "ㅡ": (350, 1420, 2450),
    "ㅣ": (290, 2200, 3000),
}
_GLIDES = {"ㅠ": ("ㅣ", "ㅜ")}
_LIPS, _RIDGE, _PALATE, _VELUM = (260, 850, 2200), (260, 1750, 2700), (260, 2050, 2900), (260, 1900, 2250)


class _Initial(NamedTuple):
    locus: tuple[int, int, int]  # where the formants start from
    hiss: tuple[int, int, int]  # the peaks of the burst or the friction
    hiss_s: float
    breath_s: float
    level: float


class _Final(NamedTuple):
    locus: tuple[int, int, int]
    murmur: tuple[int, int, int]
    duration_s: float
    level: float


_INITIALS = {
    "ㅂ": _Initial(_LIPS, (500, 1200, 2400), 0.008, 0.030, 0.20),
    "ㄷ": _Initial(_RIDGE, (1800, 3400, 4400), 0.012, 0.030, 0.28),
    "ㄱ": _Initial(_VELUM, (1600, 2100, 4000), 0.020, 0.032, 0.30),
    "ㅍ": _Initial(_LIPS, (500, 1200, 2400), 0.008, 0.070, 0.30),
    "ㅌ": _Initial(_RIDGE, (1800, 3400, 4400), 0.012, 0.070, 0.40),
    "ㅋ": _Initial(_VELUM, (1600, 2100, 4000), 0.020, 0.072, 0.42),
    "ㅅ": _Initial(_RIDGE, (3900, 5200, 6400), 0.085, 0.030, 0.22),
    "ㅊ": _Initial(_PALATE, (2800, 3700, 5200), 0.055, 0.045, 0.32),
}
_FINALS = {
    "ㄴ": _Final(_RIDGE, (270, 1450, 2600), 0.12, 0.45),
    "ㄹ": _Final((360, 1600, 2600), (370, 1550, 2700), 0.11, 0.60),
    "ㅁ": _Final(_LIPS, (260, 1050, 2300), 0.12, 0.45),
    "ㅇ": _Final(_VELUM, (280, 1900, 2550), 0.12, 0.45),
    "ㄱ": _Final(_VELUM, (200, 1500, 2300), 0.04, 0.08),
}


@dataclass(frozen=True)
class Voice:
    """What stays the same across one speaker's takes."""

    pitch_hz: float
    pace: float
    formant_scale: NDArray[np.float64]
    breathiness: float
    colour: NDArray[np.complex64]  # the glottis, the higher formants and the microphone, as one spectrum
    room: NDArray[np.float32]  # some seconds of noise of unit power

    @classmethod
    def draw(cls, random: np.random.Generator) -> Voice:
        delay = _delay()
        tract = random.uniform(0.9, 1.14)
        upper = _resonators()[_BREATH, (np.array([3500, 4500, 5600]) * tract / _FORMANT_STEP_HZ).astype(int)]
        colour = upper.prod(axis=0) * (1 - random.uniform(-0.3, 0.5) * delay) / (1 - random.uniform(0.8, 0.95) * delay)
        spectrum = np.fft.rfft(random.standard_normal(4 * SAMPLE_RATE))
        room = np.fft.irfft(spectrum * (np.arange(len(spectrum)) + 400.0) ** -random.uniform(0.2, 0.8))
        return cls(
            pitch_hz=random.uniform(95, 165),
            pace=random.uniform(0.8, 1.2),
            formant_scale=tract * random.normal(1, 0.03, 3),
            breathiness=random.uniform(0.6, 1.3),
            colour=colour.astype(np.complex64),
            room=(room / room.std()).astype(np.float32),
        )


def speak(
    syllable: str, voice: Voice, random: np.random.Generator
) -> tuple[NDArray[np.float32], list[tuple[float, float, str]]]:
    """One take with room noise around it, and its phones as (start, end, letter) in seconds."""
    voiced, noisy, phones = _key_frames(syllable, voice, random)
    length = round((phones[-1][1] + random.uniform(0.05, 0.13)) * SAMPLE_RATE)
    scale = voice.formant_scale * random.normal(1, 0.035, 3)

    start, end = voiced[0][0] * SAMPLE_RATE, voiced[-1][0] * SAMPLE_RATE
    period = SAMPLE_RATE / (voice.pitch_hz * random.uniform(0.9, 1.1))
    count = int((end - start) / period) + 1
    periods = period * (1 + np.arange(count) * (random.uniform(0, 0.25) / count) + random.normal(0, 0.01, count))
    pulses = start + np.cumsum(periods) - periods[0]
    pulses = pulses[pulses < end]
    samples = _render(voiced, pulses, voice.colour, scale, period, length)

    if noisy:
        grains = np.arange(noisy[0][0] * SAMPLE_RATE, noisy[-1][0] * SAMPLE_RATE, _NOISE_HOP)
        sources = _noise_grains()[random.integers(len(_noise_grains()), size=len(grains))]
        samples += _render(noisy, grains, sources, scale, _NOISE_HOP, length)

    offset = random.integers(len(voice.room) - length)
    samples += voice.room[offset : offset + length] * 10 ** (-random.uniform(20, 38) / 20)
    samples *= random.uniform(0.15, 0.8) / np.abs(samples).max()
    return samples.astype(np.float32), phones


_KeyFrame = tuple[float, ...]  # seconds, level, index of the bandwidth, three formants


def _key_frames(
    syllable: str, voice: Voice, random: np.random.Generator
) -> tuple[list[_KeyFrame], list[_KeyFrame], list[tuple[float, float, str]]]:
    """The tracks of the voice and of the noise, and the phones."""
    first, vowel, last = split_syllable(syllable)
    stretch = (voice.pace * random.lognormal(0, 0.16, 5)).tolist()
    opening: tuple[float, ...]
    opening, target = (_VOWELS[each] for each in _GLIDES.get(vowel, (vowel, vowel)))
    now = random.uniform(0.05, 0.13)
    noisy: list[_KeyFrame] = []
    phones = []

    if initial := _INITIALS.get(first):
        release = now + initial.hiss_s * stretch[0]
        onset = release + initial.breath_s * stretch[1]
        hiss, level = _mix(initial.hiss, target, 0.15), initial.level * voice.breathiness
        noisy = [
            (now, level * (1 if initial.hiss_s < 0.03 else 0.5), _HISS, *hiss),
            (release, level, _HISS, *hiss),
            (release + 0.002, level * 0.6, _BREATH, *_mix(initial.locus, opening, 0.4)),
            (onset, level * 0.4, _BREATH, *_mix(initial.locus, opening, 0.7)),
        ]
        phones.append((now, onset, first))
        now, opening = onset, _mix(initial.locus, opening, 0.7)

    final = _FINALS.get(last)
    duration = (0.15 if final else 0.24) * stretch[2]
    closing = _mix(target, final.locus, 0.5) if final else target
    voiced = [
        (now, 0.4, _NASAL, *opening),
        (now + duration * 0.35, 1.0, _ORAL, *target),
        (now + duration * 0.65, 0.95, _ORAL, *target),
        (now + duration - 0.006, 0.7 if final else 0.12, _ORAL, *closing),
    ]
    phones.append((now, now + duration, vowel))
    now += duration

    if final:
        end = now + final.duration_s * stretch[3]
        murmur, level = _mix(final.murmur, target, 0.15), final.level * min(stretch[4], 1.4)
        voiced += [(now + 0.006, level, _NASAL, *murmur), (end, level * 0.25, _NASAL, *murmur)]
        phones.append((now, end, last))
    return voiced, noisy, [(round(start, 4), round(end, 4), letter) for start, end, letter in phones]


def _mix(one: tuple[float, ...], other: tuple[float, ...], share: float) -> tuple[float, ...]:
    return tuple(a + share * (b - a) for a, b in zip(one, other, strict=True))


def _render(
    track: list[_KeyFrame],
    starts: NDArray[np.float64],
    sources: NDArray[np.complex64],
    formant_scale: NDArray[np.float64],
    spacing: float,
    length: int,
) -> NDArray[np.float64]:
    """Filter the source spectra by the track at `starts` (in samples), and add them up at the track's level."""
    keys = np.array(track)
    position = np.interp(starts / SAMPLE_RATE, keys[:, 0], np.arange(len(keys)))
    before = np.minimum(position.astype(int), len(keys) - 2)
    values = keys[before] + (position - before)[:, None] * (keys[before + 1] - keys[before])
    formants = np.minimum(values[:, 3:] * formant_scale, 7800) / _FORMANT_STEP_HZ
    filters = _resonators()[(values[:, 2:3] + 0.5).astype(int), formants.astype(int)]
    grains = np.fft.irfft(filters[:, 0] * filters[:, 1] * filters[:, 2] * sources)
    gains = values[:, 1] * np.sqrt(spacing / np.einsum("ij,ij->i", grains, grains))
    where = starts.astype(int)[:, None] + np.arange(_GRAIN)
    return np.bincount(where.ravel(), (grains * gains[:, None]).ravel(), length).astype(np.float64, copy=False)


def _delay() -> NDArray[np.complex128]:
    """The spectrum of a delay by one sample."""
    return np.exp(-2j * np.pi * np.fft.rfftfreq(_GRAIN))


@cache
def _resonators() -> NDArray[np.complex64]:
    """The spectra of two-pole filters: (bandwidths, centre frequencies, bins)."""
    radius = np.exp(-np.pi * np.array(_BANDWIDTHS_HZ) / SAMPLE_RATE)[:, None, None]
    angle = 2 * np.pi * np.arange(0, SAMPLE_RATE // 2, _FORMANT_STEP_HZ)[:, None] / SAMPLE_RATE
    return (1 / (1 - 2 * radius * np.cos(angle) * _delay() + (radius * _delay()) ** 2)).astype(np.complex64)


@cache
def _noise_grains() -> NDArray[np.complex64]:
    return np.fft.rfft(np.random.default_rng(0).standard_normal((1024, _NOISE_HOP)), _GRAIN).astype(np.complex64)
