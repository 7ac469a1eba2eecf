"""Primitives on many problems of one shape, whose rows lie end to end in one block.

Each gives every problem the bytes that the primitive of `base` would give it alone. A layout's
`scales` are (count, d), centers are (count, k, d), and labels are flat and count from each
problem's own first center.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.base import Array, Block, Ranges
from gpukm.backends.interfaces.stored import Kept
from gpukm.backends.numerics.limbs import LimbLayout, has_weight


class Statuses(NamedTuple):
    """A `Status` for each problem."""

    iterations: np.ndarray
    converged: np.ndarray
    empty: np.ndarray


class BatchedRun(ABC):
    """A run of Lloyd's algorithm for each problem. Between calls, all rows are assigned."""

    labels: Array

    @abstractmethod
    def iterate(self, limits: np.ndarray, force: bool = False) -> None:
        """Advance the problems that have done fewer iterations than their limit, by one or more.

        A problem waits once it has converged or has an empty cluster. Forced, each does just one.
        """

    @abstractmethod
    def relabel(self, labels: np.ndarray) -> None:
        """Make these the labels, sums included, until a problem's next iteration."""

    @abstractmethod
    def status(self) -> Statuses:
        """Wait for queued work and report on it."""

    @abstractmethod
    def centers(self) -> np.ndarray:
        """A float64 copy of the centers."""

    @abstractmethod
    def sums(self) -> np.ndarray:
        """The int64 sums, of shape (count * k, limbs, d + 1)."""

    def kept_centers(self) -> Kept:
        """`centers` until they next move. A GPU keeps them."""
        return self.centers()

    def are_empty(self) -> np.ndarray:
        """After `status`: which clusters of all problems hold no weight."""
        return ~has_weight(self.sums())

    def fingerprints(self) -> np.ndarray:
        """For each center, values that change when it does: (count * k, any)."""
        centers = self.centers()
        return centers.reshape(-1, centers.shape[-1])

    def outcome(self) -> tuple[Kept, Kept]:
        """At the end: `centers`, and `sums` with a first axis of problems. A GPU keeps them."""
        centers, sums = self.centers(), self.sums()
        return centers, sums.reshape(*centers.shape[:2], *sums.shape[1:])


class BatchedBlock(ABC):
    def __init__(self, backend: Any, block: Block, count: int) -> None:
        self.backend, self.block, self.count = backend, block, count
        self.n: int = block.rows.shape[0] // count
        self.d: int = block.rows.shape[1]

    def for_each(self, work: Callable[[int], Any], cost: float) -> list[Any]:
        """`work(problem)` for all, on threads if the backend has them. `cost` is in nanoseconds."""
        return [work(problem) for problem in range(self.count)]

    @abstractmethod
    def ranges(self) -> Ranges:
        """The extremes of each problem's columns: (count, d)."""

    @abstractmethod
    def labels(self, centers: np.ndarray) -> Array:
        """Each row's nearest center."""

    @abstractmethod
    def squared_distances(self, centers: np.ndarray, labels: Array | None) -> "BatchedBlock":
        """Each row's distance to its own center, or without labels to its problem's first."""

    @abstractmethod
    def sums(self, labels: Array, k: int, layout: LimbLayout) -> np.ndarray:
        """Each cluster's exact weighted sums, shaped as `BatchedRun.sums`."""

    @abstractmethod
    def optimal_centers(self, k: int) -> np.ndarray:
        """For problems of one column: the centers of `numerics.segments`, (count, k)."""

    @abstractmethod
    def start(
        self, centers: np.ndarray, dtype: np.dtype, layout: LimbLayout, shift_scales: np.ndarray
    ) -> BatchedRun:
        """Assign the rows to these centers, which hold values of `dtype`."""
