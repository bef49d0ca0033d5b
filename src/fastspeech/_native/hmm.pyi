import numpy as np
from numpy.typing import NDArray

class Plan:
    n_states: int
    n_columns: int
    n_slots: int
    shortest_path: int
    slots: NDArray[np.int64]
    def __init__(
        self,
        emits: NDArray[np.int32],
        sources: NDArray[np.int32],
        targets: NDArray[np.int32],
        log_weights: NDArray[np.float32],
        start: NDArray[np.float32],
        final: NDArray[np.float32],
    ) -> None: ...

def search(
    graph: Plan,
    scores: NDArray[np.float32],
    lengths: NDArray[np.int64],
    totals: NDArray[np.float64],
    *,
    sums: bool,
    beam: float = ...,
    previous: int = -1,
    frames_after: int = 0,
    path: NDArray[np.int32] | None = None,
    endings: NDArray[np.float64] | None = None,
    posteriors: NDArray[np.float32] | None = None,
    slot_counts: NDArray[np.float64] | None = None,
    start_counts: NDArray[np.float64] | None = None,
) -> None: ...
