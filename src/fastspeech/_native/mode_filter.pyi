from typing import Any

from numpy.typing import NDArray

def filter_integers(labels: NDArray[Any], reach: int) -> NDArray[Any] | None: ...
