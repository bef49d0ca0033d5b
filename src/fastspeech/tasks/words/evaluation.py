"""Scores a word recogniser's answers. Summaries are plain values, ready for JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastspeech.tasks.scoring import edit_distance

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% confidence interval of a share, if the trials are independent."""
    centre = correct + _Z**2 / 2
    half = _Z * (correct * (total - correct) / total + _Z**2 / 4) ** 0.5
    low, high = (centre - half) / (total + _Z**2), (centre + half) / (total + _Z**2)
    return low if correct else 0.0, high if correct < total else 1.0


def score_clips(labels: Sequence[str], found: Sequence[str]) -> dict[str, Any]:
    """Accuracy, and the mistakes, most frequent first. An empty label is no word."""
    mistakes = Counter(pair for pair in zip(labels, found, strict=True) if pair[0] != pair[1])
    correct = len(labels) - mistakes.total()
    return {
        "accuracy": correct / len(labels),
        "interval": wilson_interval(correct, len(labels)),
        "correct": correct,
        "total": len(labels),
        "confusions": [{"label": a, "recognized": b, "count": count} for (a, b), count in mistakes.most_common()],
    }


def score_strings(labels: Sequence[str], found: Sequence[str]) -> dict[str, Any]:
    """Word error, for strings of words with spaces between them."""
    errors = [edit_distance(label.split(), answer.split()) for label, answer in zip(labels, found, strict=True)]
    words = sum(len(label.split()) for label in labels)
    return {
        "word_error": sum(errors) / max(1, words),
        "errors": sum(errors),
        "words": words,
        "correct": errors.count(0),
        "total": len(labels),
    }
