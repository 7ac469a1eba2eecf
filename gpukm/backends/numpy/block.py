"""The primitives on a block of rows in host memory, a fixed workspace at a time."""

from typing import Any

import numpy as np

from gpukm.backends.base import Assigner, Block, Pairs, Ranges
from gpukm.backends.numerics import draws, limbs
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numpy.center_state import NumpyCenterState
from gpukm.backends.numpy.distances import ProductScreen, all_pairs, paired
from gpukm.runtime import work
from gpukm.runtime.chunks import row_slices

NO_CLUSTER = -1


_WIDE = 128


class NumpyBlock(Block):
    rows: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.rows.take(rows, axis=0)

    def ranges(self) -> Ranges:
        n, d = self.rows.shape
        low, high, finest = np.full(d, np.inf), np.full(d, -np.inf), np.full(d, np.inf)
        for part in row_slices(n, d):
            columns = self.rows[part].T
            # NumPy reduces fast only along a long axis that is contiguous, or across one.
            dtype = np.promote_types(columns.dtype, np.float32)
            columns = columns.astype(dtype, order="C" if d < _WIDE else "K", copy=False)
            low, high = np.minimum(low, columns.min(axis=1)), np.maximum(high, columns.max(axis=1))
            magnitudes = np.where(columns == 0, np.inf, np.abs(columns))
            finest = np.minimum(finest, magnitudes.min(axis=1))
        return Ranges(low, high, finest)

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        screen = ProductScreen(centers)
        labels = np.empty(len(self.rows), np.int32)
        work.count(len(labels) * len(centers))
        for part in row_slices(len(labels), max(centers.shape)):
            labels[part] = screen.nearest(self.rows[part], centers)
        return labels

    def squared_distances(self, centers: np.ndarray, labels: np.ndarray) -> "NumpyBlock":
        errors = paired(self.rows, np.arange(len(labels)), centers, labels)
        return NumpyBlock(errors[:, None], self.weights, self.offset)

    def sqrt(self, dtype: np.dtype) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.sqrt(self.rows[:, 0], out=np.empty(len(self.rows), dtype))

    def normalized(self, squares: Block, dtype: np.dtype) -> np.ndarray:
        return np.divide(self.rows, np.sqrt(squares.rows), out=np.empty(self.rows.shape, dtype))

    def top_k(self, count: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        rows, priorities, floor, held = [], [], 0.0, 0
        for part in row_slices(len(self.rows), 4):
            fresh = self.rows[part, 0]
            if self.weights is not None:
                fresh = fresh * (self.weights[part] > 0 if seed is None else self.weights[part])
            if seed is not None:
                fresh = fresh / draws.uniform(seed, np.arange(part.start, part.stop) + self.offset)
            passed = np.flatnonzero(fresh > floor)
            rows.append(passed + part.start)
            priorities.append(fresh[passed])
            if (held := held + len(passed)) > 4 * count:  # so that sorting is rare
                best = draws.highest(np.concatenate(rows), np.concatenate(priorities), count)
                rows, priorities, floor, held = [best[0]], [best[1]], best[1][-1], count
        return draws.highest(np.concatenate(rows), np.concatenate(priorities), count)

    def euclidean(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        result = np.empty((len(self.rows), len(centers)), dtype)
        with np.errstate(over="ignore"):
            for part in row_slices(len(result), 4 * len(centers)):
                result[part] = np.sqrt(all_pairs(self.rows[part], centers))
        return result

    def within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        screen = ProductScreen(centers)
        found = []
        for part in row_slices(len(self.rows), max(centers.shape)):
            possible = screen.lower_bounds(self.rows[part]) < limits[part, None]
            rows, near = np.divmod(np.flatnonzero(possible), len(centers))
            rows += part.start
            distances = paired(self.rows, rows, centers, near)
            inside = distances < limits[rows]
            found.append((near[inside], rows[inside], distances[inside]))
        near, rows, distances = map(np.concatenate, zip(*found, strict=True))
        order = near.argsort(kind="stable")
        return Pairs(near[order], rows[order], distances[order])

    def sums(self, labels: np.ndarray, k: int, layout: LimbLayout) -> np.ndarray:
        sums = np.zeros((k, layout.limbs, self.rows.shape[1] + 1), np.int64)
        previous = np.full(len(labels), NO_CLUSTER, np.int32)
        self.move_rows(previous, labels, sums, np.zeros(k, np.bool_), layout)
        return sums

    def move_rows(
        self,
        previous: np.ndarray,
        labels: np.ndarray,
        sums: np.ndarray,
        touched: np.ndarray,
        layout: LimbLayout,
    ) -> None:
        """Move each row whose label changed from one sum to the other, and mark both touched."""
        moved = np.flatnonzero(previous != labels)
        width = sums[0].size
        for part in row_slices(len(moved), width):
            rows = moved[part]
            weights = None if self.weights is None else self.weights[rows]
            digits = limbs.digits(self.take(rows), weights, layout).reshape(-1, width)
            for apply, clusters in ((np.add, labels[rows]), (np.subtract, previous[rows])):
                real = clusters != NO_CLUSTER
                cells = clusters[real, None] * np.int64(width) + np.arange(width)
                apply.at(sums.reshape(-1), cells.ravel(), digits[real].ravel())
                touched[clusters[real]] = True

    def track(self, state: Any) -> Assigner:
        return NumpyAssigner(self, state)


class NumpyAssigner(Assigner):
    def __init__(self, block: NumpyBlock, state: NumpyCenterState) -> None:
        self.block = block
        self.state = state
        self.current = np.full(len(block.rows), NO_CLUSTER, np.int32)

    def reassign(self) -> None:
        self.adopt(self.block.nearest(self.state.positions))

    def relabel(self, rows: np.ndarray, clusters: np.ndarray) -> None:
        labels = self.current.copy()
        labels[rows] = clusters
        self.adopt(labels)

    def adopt(self, labels: np.ndarray) -> None:
        """Make these the labels, in the sums too."""
        run = self.state
        self.block.move_rows(self.current, labels, run.limb_sums, run.touched, run.layout)
        self.current = labels

    def labels(self) -> np.ndarray:
        return self.current
