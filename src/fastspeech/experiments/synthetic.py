"""A synthetic Korean corpus in the design of the two papers, made from a seed."""

import csv
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastspeech.experiments.synthesiser import SAMPLE_RATE, Voice, speak
from fastspeech.io.audio import write_audio
from fastspeech.io.hangul import join_syllable
from fastspeech.io.tiers import Annotation, Interval, IntervalTier

DIGITS = tuple("공일이삼사오육칠팔구")
SYLLABLES = tuple(join_syllable(a, b, c) for a in "ㅂㄷㄱㅍㅌㅋ" for b in "ㅏㅓㅗㅜㅡㅣ" for c in "ㄴㄹㅁ")


@dataclass(frozen=True, eq=False)
class Clip:
    """One take of one syllable at 16 kHz. `phones` covers the clip, with empty labels for silence."""

    samples: NDArray[np.float32]
    label: str
    speaker: str
    take: int
    phones: IntervalTier
    training: bool

    @property
    def audio(self) -> tuple[NDArray[np.float32], int]:
        return self.samples, SAMPLE_RATE

    @property
    def stem(self) -> str:
        return f"{self.label}_{self.speaker}_{self.take}"


def digits(speakers: int = 20, takes: int = 4, seed: int = 0) -> list[Clip]:
    """The ten digits. The first take of the first half of the speakers is for training."""
    return _record(DIGITS, speakers, takes, seed, (speakers + 1) // 2, 1)


def syllables(speakers: int = 5, takes: int = 5, seed: int = 0, labels: Sequence[str] = SYLLABLES) -> list[Clip]:
    """The 108 consonant-vowel-consonant syllables. Three fifths of each speaker's takes are for training."""
    return _record(labels, speakers, takes, seed, speakers, round(takes * 0.6))


def _record(
    labels: Sequence[str], speakers: int, takes: int, seed: int, training_speakers: int, training_takes: int
) -> list[Clip]:
    clips = []
    for speaker in range(1, speakers + 1):
        voice = Voice.draw(np.random.default_rng([seed, speaker]))
        for take in range(1, takes + 1):
            random = np.random.default_rng([seed, speaker, take, ord(labels[0])])
            training = speaker <= training_speakers and take <= training_takes
            for label in labels:
                samples, phones = speak(label, voice, random)
                spans = [(0.0, phones[0][0], ""), *phones, (phones[-1][1], len(samples) / SAMPLE_RATE, "")]
                tier = IntervalTier("phones", [Interval(*span) for span in spans])
                clips.append(Clip(samples, label, f"s{speaker:02}", take, tier, training))
    return clips


def write_digits(clips: Iterable[Clip], folder: str | os.PathLike[str]) -> None:
    """Write `{train,test}/WORD/*.wav` and the manifests `{train,test}.csv`."""
    _write(clips, Path(folder), annotated=False)


def write_syllables(clips: Iterable[Clip], folder: str | os.PathLike[str]) -> None:
    """Write `{train,test}/*.wav`, each with its TextGrid and its transcript in Hangul, and the two manifests."""
    _write(clips, Path(folder), annotated=True)


def _write(clips: Iterable[Clip], folder: Path, annotated: bool) -> None:
    header = ["path", "label", "speaker", "take"] + ["annotation", "transcript"] * annotated
    manifests: dict[str, list[list[object]]] = {"train": [], "test": []}
    for clip in clips:
        part = "train" if clip.training else "test"
        stem = Path(part, "" if annotated else clip.label, clip.stem)
        (folder / stem).parent.mkdir(parents=True, exist_ok=True)
        write_audio(folder / f"{stem}.wav", clip.samples, SAMPLE_RATE)
        row: list[object] = [f"{stem.as_posix()}.wav", clip.label, clip.speaker, clip.take]
        if annotated:
            Annotation([clip.phones]).save(folder / f"{stem}.TextGrid")
            (folder / f"{stem}.txt").write_text(clip.label + "\n", encoding="utf-8")
            row += [f"{stem.as_posix()}.TextGrid", clip.label]
        manifests[part].append(row)
    for part, rows in manifests.items():
        with open(folder / f"{part}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
