from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Trainer:
    coefficients: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    iterations: NDArray[np.int64]
    converged: NDArray[np.uint8]
    def __init__(
        self,
        rows: NDArray[Any],
        centre: NDArray[np.float64],
        gamma: float | None,
        spread_out: bool,
        order: NDArray[np.int32],
        costs: NDArray[np.float64],
        starts: NDArray[np.int32],
        machines: NDArray[np.int32],
        *,
        tolerance: float,
        max_iterations: int,
        shrinking: bool,
        cache_bytes: int,
        on_poll: Callable[[], object],
    ) -> None: ...
    def workspace_bytes(self, points: int) -> int: ...
    def solve(self, chosen: NDArray[np.intp], workspace: NDArray[np.uint8], threads: int) -> None: ...

class Predictor:
    def __init__(
        self,
        vectors: NDArray[Any],
        centre: NDArray[np.float64],
        gamma: float | None,
        spread_out: bool,
        starts: NDArray[np.int32],
        coefficients: NDArray[np.float64] | None,
        intercepts: NDArray[np.float64],
        *,
        pairwise: bool,
        precise: bool,
    ) -> None: ...
    def predict(
        self,
        rows: NDArray[Any],
        n_jobs: int | None,
        *,
        break_ties: bool = False,
        decisions: bool = False,
        votes: bool = False,
        slopes: NDArray[np.float64] | None = None,
    ) -> tuple[NDArray[np.int32], Any] | None: ...
