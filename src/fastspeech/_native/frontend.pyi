from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

WINDOWS: tuple[str, ...]
EDGES: tuple[str, ...]
FILTERS: tuple[str, ...]
ENERGIES: tuple[str | None, ...]
FEATURES: tuple[str, ...]

def resample(
    taps: NDArray[np.float32], from_rate: int, to_rate: int, samples: NDArray[np.float32], rest: int
) -> NDArray[np.float32]: ...

class Plan:
    width: int
    offset: int
    frame_length: int
    frame_shift: int
    band_columns: int
    chunk_frames: int
    def __init__(self, **settings: Any) -> None: ...
    def count_frames(self, samples: int) -> int: ...
    def new_output(self, frames: int) -> NDArray[np.float32]: ...
    def check_end(self, audio: NDArray[Any]) -> None: ...
    def fill(
        self, values: NDArray[Any], origin: int, frames: int, first: int, out: NDArray[np.float32], row: int, count: int
    ) -> None: ...
    def extract(self, clips: list[NDArray[Any]]) -> list[NDArray[np.float32]]: ...

class Feed:
    def __init__(self, plan: Plan, spread: Callable[..., NDArray[np.float32]]) -> None: ...
    def push(self, audio: NDArray[Any]) -> NDArray[np.float32]: ...
    def finish(self) -> NDArray[np.float32]: ...
