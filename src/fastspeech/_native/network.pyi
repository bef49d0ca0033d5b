from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Ints = NDArray[np.int32]

BANDS: int
INPUTS: int
LAG: int
MAX_WIDTH: int
MAX_COLUMNS: int
MAX_LENGTH: int
MAX_FRAMES: int

class Layout:
    shapes: list[tuple[int, int]]
    offsets: list[int]
    size: int
    def __init__(self, inputs: int, width: int, classes: int, events: int, dilations: Sequence[int]) -> None: ...
    def predict(self, weights: _Floats, frames: _Floats, lengths: _Ints) -> _Floats: ...

class Training:
    def __init__(
        self,
        layout: Layout,
        state: _Floats,
        gradients: _Floats,
        frames: _Floats,
        lengths: _Ints,
        classes: _Ints,
        events: _Floats,
        rates: _Floats,
        decay: float,
    ) -> None: ...
    def work(self) -> None: ...

def crops(
    frames: _Floats,
    first_rows: NDArray[np.float64],
    row_steps: NDArray[np.float64],
    rows: _Ints,
    bands: _Floats,
    flutter: _Floats,
) -> _Floats: ...
def describe(spectra: _Floats, lengths: _Ints) -> _Floats: ...
