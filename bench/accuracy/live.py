"""The tables of docs/live.md: strings joined from the arabic-digits clips of unseen speakers, over the three folds."""

import time
from collections.abc import Iterator
from functools import cache

import numpy as np
import soxr

import fastspeech as fs
from bench.accuracy.live_data import PAUSES, String, strings
from bench.accuracy.words_data import CORPORA, FOLDS, Samples, noise, percent, trained, unseen
from bench.data import RATE
from bench.report import markdown
from fastspeech.tasks.words.evaluation import score_strings

Rows = Iterator[dict[str, str]]

STRINGS = 60  # for each fold and kind of pause


@cache
def spoken(pauses: str, count: int = STRINGS) -> list[tuple[fs.WordRecognizer, String]]:
    name = CORPORA[0]
    return [(trained(name, n), string) for n in FOLDS for string in strings(unseen(name, n), count, pauses, n)]


def listen(model: fs.WordRecognizer, samples: Samples, rate: int = RATE) -> tuple[list[str], list[float], list[float]]:
    """In chunks of 10 ms: the words, how much audio had come in when each came out, and each chunk's CPU time."""
    stream, words, outs, times = model.stream(rate), [], [], []
    for start in range(0, len(samples), size := rate // 100):
        began = time.thread_time()
        ended = stream.push(samples[start : start + size])
        times.append(time.thread_time() - began)
        words += ended
        outs += [(start + size) / rate] * len(ended)
    words += stream.finish()
    return [word.label for word in words], outs, times


def errors() -> Rows:
    for pauses in PAUSES:
        said = [" ".join(string.words) for _, string in spoken(pauses)]
        row = {"Word error, %, with pauses of": pauses, "Words": f"{sum(len(text.split()) for text in said):,}"}
        for title, find in {
            "From a file": lambda model, samples: model.transcribe(samples).labels,
            "Live": lambda model, samples: listen(model, samples)[0],
        }.items():
            found = [" ".join(find(model, string.samples)) for model, string in spoken(pauses)]
            row[title] = percent([score_strings(said, found)["word_error"]])
        yield row


def delays() -> Rows:
    """Over the strings that came out right. A word ends where it has fallen 30 dB under its peak."""
    for rate in (8000, 16000, 44100, 48000):
        waits, times = [], []
        for model, string in spoken(PAUSES[2], 20):
            samples = np.pad(string.samples, (0, RATE))
            words, outs, spent = listen(model, soxr.resample(samples, RATE, rate), rate)
            times += spent
            if words == string.words:
                waits += list(np.subtract(outs, string.ends))
        row = {"Input": f"{rate / 1000:g} kHz"}
        for title, share in [("Median delay", 50), ("99% within", 99), ("Longest", 100)]:
            row[title] = f"{1000 * np.percentile(waits, share):.0f} ms"
        yield row | {"Times real time": f"{0.01 / np.mean(times):.0f}", "Slowest chunk": f"{1000 * max(times):.1f} ms"}


def false_words() -> Rows:
    model, random, count = trained(CORPORA[0], 0), np.random.default_rng(0), 600 * RATE
    hum = sum(np.sin(2 * np.pi * 50 * number * np.arange(count) / RATE) / number for number in (1, 2, 3, 5, 7))
    for title, samples in {
        "Digital silence": np.zeros(count),
        "The last bit of 16": np.rint(0.4 * random.standard_normal(count)) / 32768,
        "White noise": 0.05 * noise("white", count, random),
        "Low-pass noise": 0.05 * noise("low-pass", count, random),
        "Mains hum over faint noise": 0.1 * hum + 0.001 * noise("white", count, random),
    }.items():
        stream = model.stream()
        yield {"Ten minutes of": title, "Words": str(len(stream.push(samples) + stream.finish()))}


def main() -> None:
    for table in (errors, delays, false_words):
        print(f"### Live: {table.__name__.replace('_', ' ')}\n\n{markdown(list(table()))}\n", flush=True)
