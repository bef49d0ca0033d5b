import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

class Enhancer:
    def __init__(
        self,
        bases: _Floats,
        mixing: _Floats,
        taps: _Floats,
        projection: _Floats | None,
        updates: int,
        noise_scale: float,
        least_gain: float,
        floor: float,
        mean_share: float,
    ) -> None: ...
    def describe(self, powers: _Floats, spans: NDArray[np.int64]) -> tuple[_Floats, _Floats, _Floats]: ...
