"""What a speed benchmark is made of. Each module in bench/cells lists its own in CELLS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Race:
    """One job, ready to time. Each side does the same work on the same data."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    agree: Callable[[Any, Any, str], None]  # (our result, a peer's, its name); asserts that the answers agree
    audio_seconds: float | None = None  # gives a real-time factor
    flops: float | None = None  # useful arithmetic in our run; gives the share of the peak


@dataclass(frozen=True)
class Cell:
    name: str
    prepare: Callable[[int], Race]  # takes the number of threads; not timed
    suite: str = "grid"  # "headline", "grid", or "long" for peers that take minutes
    target: float = 2.0  # the fastest peer's time over ours
    threads: int = 2
