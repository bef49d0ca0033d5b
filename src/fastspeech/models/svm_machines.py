"""The two-class machines behind an SVC: training them on threads, and packing them for prediction."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastspeech._native.svm import Predictor, Trainer
from fastspeech._native.threads import map_chunks, stop_if_abandoned, thread_count
from fastspeech.progress import report

type Floats = NDArray[np.float64]


class Kernel(NamedTuple):
    gamma: float | None  # None is the linear kernel
    centre: Floats  # kernels work on centred rows, to keep single precision
    spread: float  # a typical value of gamma |x - centre|^2, or more if some rows are far out

    @property
    def spread_out(self) -> bool:
        """Whether distances from dot products would cancel too many digits."""
        return self.spread > 6


class Machines(NamedTuple):
    """Laid out as scikit-learn's SVC does it: see `SVC` for the shapes."""

    support: NDArray[np.int32]
    vectors: Floats
    class_sizes: NDArray[np.int32]
    coefficients: Floats
    intercepts: Floats
    pairwise: bool

    def weights(self, centre: Floats) -> Floats:
        """Each linear machine's normal vector."""
        centred = self.vectors - centre
        if not self.pairwise:
            return self.coefficients @ centred
        starts = _starts(self.class_sizes)
        parts = np.array([self.coefficients[:, a:b] @ centred[a:b] for a, b in itertools.pairwise(starts)])
        first, second = _pairs(len(parts)).T
        return parts[first, second - 1] + parts[second, first]

    def pack(self, kernel: Kernel) -> Predictor:
        vectors, coefficients, intercepts, precise = self.vectors, None, self.intercepts, False
        if kernel.gamma is None:
            vectors = self.weights(kernel.centre)
            intercepts = intercepts + vectors @ kernel.centre
        else:
            coefficients = np.ascontiguousarray(self.coefficients, np.float64)
            # Each kernel value's rounding error is multiplied by its coefficient, and the errors add in quadrature.
            rounding = 1e-7 * (1 + (kernel.spread**0.5 if kernel.spread_out else kernel.spread))
            precise = rounding * np.einsum("ij,ij->i", coefficients, coefficients).max() ** 0.5 > 2e-3
        return Predictor(
            np.ascontiguousarray(vectors, np.float64),
            np.ascontiguousarray(kernel.centre, np.float64),
            kernel.gamma,
            kernel.spread_out,
            _starts(self.class_sizes),
            coefficients,
            np.ascontiguousarray(intercepts, np.float64),
            pairwise=self.pairwise,
            precise=precise,
        )


@dataclass(frozen=True)
class Solver:
    kernel: Kernel
    pairwise: bool
    tolerance: float
    max_iterations: int
    shrinking: bool
    cache_bytes: int
    n_jobs: int | None

    def train(
        self, X: NDArray[Any], codes: NDArray[np.intp], costs: Floats
    ) -> tuple[Machines, NDArray[np.int64], bool]:
        """The machines, their iteration counts, and whether all converged. Rows that cost nothing are left out."""
        used = np.flatnonzero(costs)
        order = used[np.argsort(codes[used].astype(np.int16), kind="stable")].astype(np.int32)
        sizes = np.bincount(codes[used])
        if self.pairwise:
            pairs = _pairs(len(sizes))
            points = sizes[pairs].sum(axis=1)
        else:
            pairs = np.array([(code, -1) for code in range(len(sizes) == 2, len(sizes))], np.int32)
            points = np.full(len(pairs), len(order))
        batches = _batches(points, X.shape[1])
        threads, done = thread_count(self.n_jobs), list[Any]()

        def check_in() -> None:
            stop_if_abandoned()
            report("Training the SVM", len(done), len(batches))

        trainer = Trainer(
            X,
            self.kernel.centre,
            self.kernel.gamma,
            self.kernel.spread_out,
            order,
            costs[order],
            _starts(sizes),
            pairs,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            shrinking=self.shrinking,
            cache_bytes=self.cache_bytes // min(threads, len(batches)),
            on_poll=check_in,
        )
        idle: list[NDArray[np.uint8]] = []

        def solve(batch: NDArray[np.intp]) -> None:
            try:
                workspace = idle.pop()
            except IndexError:
                workspace = np.empty(trainer.workspace_bytes(int(points.max())), np.uint8)
            trainer.solve(batch, workspace, threads if len(batches) == 1 else 1)
            idle.append(workspace)
            done.append(batch)
            check_in()

        map_chunks(solve, batches, threads)
        check_in()

        kept = np.flatnonzero(trainer.coefficients.any(axis=0))
        support = order[kept]
        machines = Machines(
            support,
            X[support].astype(np.float64, copy=False),
            np.bincount(codes[support], minlength=len(sizes)).astype(np.int32),
            trainer.coefficients.take(kept, axis=1),
            trainer.intercepts,
            self.pairwise,
        )
        if self.kernel.gamma is None:
            machines.intercepts[:] -= machines.weights(self.kernel.centre) @ self.kernel.centre
        return machines, trainer.iterations, bool(trainer.converged.all())


def _starts(sizes: NDArray[Any]) -> NDArray[np.int32]:
    starts = np.zeros(len(sizes) + 1, np.int32)
    starts[1:] = sizes.cumsum()
    return starts


def _pairs(classes: int) -> NDArray[np.int32]:
    codes = np.arange(classes)
    return np.ascontiguousarray(np.argwhere(codes[:, None] < codes), np.int32)


def _batches(points: NDArray[np.intp], dimensions: int) -> list[NDArray[np.intp]]:
    """Machines from the largest down, small ones together so that a call is worth a thread."""
    if len(points) == 1:
        return [np.zeros(1, np.intp)]
    by_size = np.argsort(-points, kind="stable")
    work = (points * (points + 300.0) * (dimensions + 32))[by_size]
    cuts = np.flatnonzero(np.diff(work.cumsum() // 2e7)) + 1
    return [by_size[start:stop] for start, stop in itertools.pairwise([0, *cuts.tolist(), len(points)])]
