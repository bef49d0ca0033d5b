from typing import Any

import numpy as np
from numpy.typing import NDArray

class Scorer:
    def __init__(
        self,
        offsets: NDArray[np.int32],
        weights: NDArray[np.float64],
        means: NDArray[np.float64],
        whiteners: NDArray[np.float64],
        full: bool,
    ) -> None: ...
    def score(self, X: NDArray[Any], scores: NDArray[np.float32]) -> bool: ...
    def classify(
        self, X: NDArray[Any], posteriors: NDArray[np.float32] | None, best: NDArray[np.int32] | None
    ) -> bool: ...
    def accumulate(
        self,
        X: NDArray[Any],
        posteriors: NDArray[np.float32] | None,
        assignments: NDArray[np.int32] | None,
        sums: NDArray[np.float64],
    ) -> bool: ...

def whiten(covariances: NDArray[np.float64]) -> tuple[NDArray[np.float64], list[int]]: ...
def seed_centres(points: NDArray[Any], n_centres: int, generator: np.random.Generator) -> NDArray[np.intp]: ...
