"""What algorithms see of many problems of one shape. Each is treated as a `Dataset` would be."""

from typing import Any

import numpy as np

from gpukm.backends.base import LARGEST_VALUE, Array, Backend, Ranges, type_name
from gpukm.backends.interfaces.batched import Statuses
from gpukm.backends.interfaces.stored import Kept
from gpukm.backends.numerics import draws, limbs
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.data.dataset import Dataset
from gpukm.data.inputs.arrays import center_type, check_values
from gpukm.data.inputs.weights import NEGLIGIBLE_WEIGHT
from gpukm.runtime.first_use import cached_property


class BatchedDataset:
    """`rows` are (count * n, d) and `weights` (count, n). `first` numbers the first problem."""

    def __init__(
        self, backend: Backend, rows: Array, count: int, weights: np.ndarray | None, first: int = 0
    ) -> None:
        self.backend, self.count, self.first = backend, count, first
        self.weights, self.weight_exponents = None, np.zeros((count, 1), np.int32)
        if weights is not None:
            self.weight_exponents = np.frexp(weights.max(axis=1, keepdims=True))[1]
            self.weights = np.ldexp(weights, -self.weight_exponents, order="C")
            self.weights[self.weights < NEGLIGIBLE_WEIGHT] = 0
        flat = None if self.weights is None else self.weights.ravel()
        self.flat = backend.block(rows, flat)  # all problems as one
        self.block = backend.batched(self.flat, count)
        self.n_rows, self.width = self.block.n, self.block.d
        self.row_type = self.flat.rows.dtype
        self.center_type = center_type(self.row_type)

    def alone(self, problem: int) -> Dataset:
        rows = self.flat.rows[problem * self.n_rows : (problem + 1) * self.n_rows]
        weights = None if self.weights is None else self.weights[problem]
        return Dataset.of(self.backend, [rows], weights)

    @cached_property
    def ranges(self) -> Ranges:
        """Raises `BadValueError` for a value that cannot be clustered."""
        ranges = self.block.ranges()
        if not ranges.are_valid:
            problem = int((ranges.magnitudes <= LARGEST_VALUE).all(axis=1).argmin())
            rows = self.alone(problem).take(np.arange(self.n_rows))
            check_values(rows, f"X[{self.first + problem}]")
        return ranges

    def check_values(self) -> None:
        _ = self.ranges

    @cached_property
    def layout(self) -> LimbLayout:
        """Each problem's own scales. Limbs beyond those that it needs stay zero."""
        return self.layout_for(self.ranges, type_name(self.row_type))

    def layout_for(self, ranges: Ranges, value_type: str) -> LimbLayout:
        weights = self.weights
        finest = None if weights is None else float(weights.min(where=weights > 0, initial=1.0))
        return limbs.plan_limbs(ranges.magnitudes, ranges.finest, value_type, self.n_rows, finest)

    def rows_at(self, fractions: np.ndarray) -> np.ndarray:
        """Each problem's rows at these fractions of its running weight: (count, fractions)."""
        if self.weights is not None:
            return draws.by_weight(self.weights.cumsum(axis=1), fractions)
        rows = draws.evenly(self.n_rows, fractions)
        return np.broadcast_to(rows, (self.count, fractions.shape[-1]))

    def take(self, rows: np.ndarray, problems: np.ndarray | None = None) -> np.ndarray:
        """For (problems, m) row numbers, their values in their own type: (problems, m, d)."""
        problems = np.arange(self.count) if problems is None else problems
        taken = self.flat.take((rows + problems[:, None] * self.n_rows).ravel())
        return taken.reshape(*rows.shape, self.width)

    def squared_distances(self, centers: Kept, labels: Array | None = None) -> np.ndarray:
        """`BatchedBlock.squared_distances` on the host: (count, n)."""
        wide: Any = (
            centers.astype(np.float64, copy=False) if isinstance(centers, np.ndarray) else centers
        )
        errors = self.block.squared_distances(wide, labels).block.rows
        return self.backend.to_host(errors).reshape(self.count, self.n_rows)


class BatchedLloydState:
    """What `LloydState` is to one problem. Rows are numbered through all problems, end to end."""

    center_edges: Any = None  # if the problems differ in k

    def __init__(self, data: BatchedDataset, centers: np.ndarray, shift_scales: np.ndarray) -> None:
        rounded = data.backend.summaries().rounded(centers, data.center_type, spherical=False)
        self.data = data
        self.state = data.block.start(rounded, data.center_type, data.layout, shift_scales)

    def status(self) -> Statuses:
        self._status = self.state.status()
        return self._status

    first_status = status

    def are_empty(self, problems: np.ndarray) -> np.ndarray:
        """Which clusters hold no weight: (problems, the largest k)."""
        empty, edges = self.state.are_empty(), self.center_edges
        if edges is None:
            return empty.reshape(self.data.count, -1)[problems]
        ks = np.diff(edges)[problems, None]
        clusters = edges[problems, None] + np.arange(ks.max())
        return empty.take(clusters, mode="clip") & (np.arange(ks.max()) < ks)

    def fingerprints(self, problems: np.ndarray) -> list[int]:
        edges = self.center_edges
        each = np.split(
            self.state.fingerprints(), self.data.count if edges is None else edges[1:-1]
        )
        return [hash(each[problem].tobytes()) for problem in problems.tolist()]

    def iterate(self, at_most: np.ndarray) -> None:
        self.state.iterate(self._status.iterations + at_most)

    def iterate_after_moving(
        self, rows: np.ndarray, clusters: np.ndarray, which: np.ndarray
    ) -> None:
        labels = self.data.backend.to_host(self.state.labels).copy()
        labels[rows] = clusters
        self.state.relabel(labels)
        self.state.iterate(self._status.iterations + which, force=True)

    def farthest(self, count: int, problems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        errors = data.squared_distances(self.state.kept_centers(), self.state.labels)[problems]
        if data.weights is not None:
            errors *= data.weights[problems] > 0
        rows = (-errors).argsort(axis=1, kind="stable")[:, :count]
        return rows + problems[:, None] * data.n_rows, np.take_along_axis(errors, rows, 1)

    def hashes(self, rows: np.ndarray) -> np.ndarray:
        data = self.data
        return data.backend.summaries().hashes(data.flat.take, rows, data.width, data.flat)
