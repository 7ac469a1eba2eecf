"""Passes of the nearest-center kernel over rows, with or without bounds between them."""

import math
from typing import Any

import numpy as np

from gpukm.backends.numba.arrays import aligned_zeros, source_of
from gpukm.backends.numba.grid import (
    empty_rounded,
    make_scratch,
    place_centers,
    rounded_bytes,
    rounding_cost,
    scoring_cost,
    with_bands,
)
from gpukm.backends.numba.kernels.bounds import ROW_STEP
from gpukm.backends.numba.kernels.first_pass import Int8Pass, Int8Points
from gpukm.backends.numba.kernels.nearest import Memory, find_nearest
from gpukm.backends.numba.kernels.rounding import (
    ROUNDING_ALLOWANCE,
    Int16Grid,
    Rounded,
    measure_drift,
    round_range,
)
from gpukm.backends.numba.kernels.screen import FARTHEST, Centers
from gpukm.backends.numba.kernels.source import Source, padded
from gpukm.backends.numba.kernels.tiles import CENTER_STEP, TARGET
from gpukm.backends.numba.plain import PlainSearch
from gpukm.backends.numba.threads import PerThread, RangeWork, spread, thread_limit
from gpukm.backends.numerics import groups
from gpukm.runtime import work
from gpukm.runtime.first_use import LOADING

_NO_MEMORY = Memory(None, None, None, None, None)
_NO_POINTS = Int8Points(None, None, 0, 0)
_NO_INT8 = Int8Pass(0, 0, 0.0, None, _NO_POINTS, None, None, _NO_POINTS)
_CHUNK_ROWS = 2048
_LEAST_BATCH_ROWS = 256  # enough for the rows in doubt to fill a panel
# These stay in a core's second-level cache.
_CENTER_BATCH_BYTES = 128 * 1024
_ROUNDING_BATCH_BYTES = 256 * 1024
_CHUNK_BYTES = 512 * 1024
# Bounds repay their upkeep once a row costs this many nanoseconds to score in full.
BOUNDS_FROM_COST = 24
_LANDMARKS = 32
_WIDE_WORDS = 36  # from here on, scoring outweighs gathering, and smaller groups skip more
HAS_INT8 = TARGET.instruction is not None  # without an instruction, it is slower than int16
INT8_FROM_GROUPS = 4
INT8_TO_WORDS = 8192  # up to here its sums fit int32
INT8_FROM_PRODUCTS = 2**28  # in one pass; smaller jobs do not wait for its compiler
_MOST_GROUPS_OF_ONE_PASS = 128


class InvalidValueError(ValueError):
    """A search that rounds as it goes met a value that cannot be clustered."""


class GridSearch:
    """Scores every pair. Call `set_centers`, then `label` the rows, whole or in parts."""

    kept_bytes, has_bounds = 0, False
    centers: Centers
    int8: Any = None  # an `Int8Operands`, while that pass is used

    def __init__(self, grid: Int16Grid, n_rows: int, chunk_rows: int | None = None) -> None:
        self.grid = grid
        fitting = max(_ROUNDING_BATCH_BYTES // (4 * grid.words + 8), _LEAST_BATCH_ROWS)
        self.batch_rows = chunk_rows or padded(min(n_rows, fitting), ROW_STEP)
        self.chunk_rows = min(self.batch_rows, _CHUNK_ROWS)
        self.scratch = PerThread(make_scratch, grid, self.chunk_rows)
        self.batches = PerThread(empty_rounded, grid, self.batch_rows)
        self.scored = self.offered = 0  # pairs so far: on the grid, and in all

    def set_centers(self, centers: np.ndarray) -> None:
        batch = padded(_CENTER_BATCH_BYTES // (4 * self.grid.words) + 1, CENTER_STEP)
        self.centers = place_centers(centers, self.grid, batch)

    def memory_from(self, position: int, thread: int) -> Memory:
        return _NO_MEMORY

    def label(
        self,
        source: Source,
        rounded: Rounded | None,
        labels: np.ndarray,
        position: int = 0,
        then: RangeWork | None = None,
    ) -> None:
        """Write the nearest centers of the rows from `position` on to `labels`, padded to ROW_STEP.

        Without a rounded copy of the rows, each thread rounds a batch at a time. `then` gets each
        range that is done.
        """
        grid = self.grid

        def search(thread: int, points: Rounded, at: int, start: int, stop: int) -> int:
            own = self.memory_from(position, thread), self.scratch[thread]
            int8 = self.int8.of_thread(thread) if self.int8 else _NO_INT8
            fixed = self.centers, *own, int8, labels, self.chunk_rows
            return find_nearest(source, grid, points, at, *fixed, start, stop)

        def search_range(thread: int, start: int, stop: int) -> int:
            if rounded is not None:
                return search(thread, rounded, start, start, stop)
            scored, batch = 0, self.batches[thread]
            for first in range(start, stop, self.batch_rows):
                last = min(first + self.batch_rows, stop)
                if not round_range(source, None, grid, 1.0, batch, 0, first, last):
                    raise InvalidValueError
                scored += search(thread, batch, 0, first, last)
            return scored

        def search_and_pass_on(*span: int) -> int:
            scored = search_range(*span)
            if then is not None:
                then(*span)
            return scored

        cost = scoring_cost(source.width, self.centers.positions)
        if rounded is None:
            cost += rounding_cost(source.width)
        step = self.chunk_rows if self.has_bounds else ROW_STEP
        n, k, positions = len(source.data), len(self.centers.exact), self.centers.positions
        scored = sum(spread(search_and_pass_on, n, cost, step))
        self.scored += scored
        self.offered += n * positions
        work.count(n * k, min(scored * k // positions, n * k))  # without the padding


class Int8Search(GridSearch):
    """For one pass with int8 first. Its bounds last only until their chunk is labelled."""

    has_bounds = True

    def __init__(self, grid: Int16Grid, n_rows: int, chunk_rows: int, k: int) -> None:
        super().__init__(grid, n_rows, chunk_rows)
        self.group_size = padded(-(-k // _MOST_GROUPS_OF_ONE_PASS), _smallest_group(grid))
        self.memories = PerThread(_empty_memory, self.chunk_rows, -(-k // self.group_size), False)
        self.int8 = _int8_operands(grid, self.chunk_rows)

    def set_centers(self, centers: np.ndarray) -> None:
        self.centers = with_bands(place_centers(centers, self.grid, self.group_size), self.grid)
        self.int8.set_centers(self.centers)

    def memory_from(self, position: int, thread: int) -> Memory:
        return self.memories[thread]


class BoundedSearch(GridSearch):
    """Keeps a lower bound for each row and group of centers, and skips what it rules out.

    Every row must be labelled once after each `set_centers`, in parts that begin with a chunk.
    """

    has_bounds = True

    def __init__(
        self, grid: Int16Grid, n_rows: int, chunk_rows: int, k: int, group_size: int
    ) -> None:
        super().__init__(grid, n_rows, chunk_rows)
        self.group_size = group_size
        self.group_starts = np.arange(0, k, group_size)
        self.memory = _empty_memory(padded(n_rows, chunk_rows), len(self.group_starts), True)
        self.kept_bytes = sum(array.nbytes for array in self.memory[:3])
        self.order: np.ndarray | None = None

    def set_centers(self, centers: np.ndarray) -> None:
        if self.order is None:
            self.order = _group_order(centers, self.group_size)
            placed = place_centers(centers, self.grid, self.group_size, self.order)
        else:
            placed = self._follow(centers)
        self.centers = with_bands(placed, self.grid)
        if self.int8 and self.int8.has_repaid():
            self.int8.set_centers(self.centers)
        else:
            self.int8 = None  # the bounds that fail in later passes are closer calls still

    def _follow(self, centers: np.ndarray) -> Centers:
        """Place the centers again, and note how far they have moved on the grid."""
        before, drift = self.centers.rounded.words, np.empty(len(centers), np.float32)
        del self.centers  # its other arrays make room for the new ones
        placed = place_centers(centers, self.grid, self.group_size, self.order)
        points = before.view(np.int16), placed.rounded.words.view(np.int16)
        measure_drift(*points, len(centers), self.grid.words, drift)
        most = np.minimum(np.ceil(np.maximum.reduceat(drift, self.group_starts)), FARTHEST)
        self.memory = self.memory._replace(drift=drift, group_drift=most.astype(np.uint16))
        return placed

    def are_clear(self, rounded: Rounded, n_rows: int, margin: float) -> np.ndarray:
        """Which rows pass the kernels' test of their bounds, `reach_beyond`, by `margin` more."""
        if self.centers.any_outside:
            return np.zeros(n_rows, np.bool_)
        by_chunk = self.memory.lower.reshape(-1, len(self.group_starts), self.chunk_rows)
        slack = 2 * self.centers.residual + ROUNDING_ALLOWANCE + margin * self.grid.scale
        reach = self.memory.upper[:n_rows] + 2 * rounded.residuals[:n_rows]
        return by_chunk.min(axis=1).ravel()[:n_rows] > reach + np.float32(min(slack, FARTHEST))

    def memory_from(self, position: int, thread: int) -> Memory:
        lower, upper, anchors, *rest = self.memory
        return Memory(lower[position:], upper[position:], anchors[position:], *rest)


def _group_order(centers: np.ndarray, size: int) -> np.ndarray:
    """Group the centers by their distances to a few of them.

    In few dimensions, that groups nearby centers. In many, it also sets the remote ones apart.
    They move far but are near to few rows, so their drift would wear down the others' bounds.
    """
    k = len(centers)
    if k <= size:
        return np.arange(k, dtype=np.int32)
    landmarks = centers[np.linspace(0, k - 1, min(k, _LANDMARKS), dtype=int)]
    squares = PlainSearch(source_of(centers)).by_center(landmarks)
    # A landmark's zero distance to itself would make it an outlier.
    np.maximum(squares, np.partition(squares, 1)[:, 1:2], out=squares)
    return groups.group_order(np.sqrt(squares.T), size)


def _empty_memory(rows: int, n_groups: int, is_kept: bool) -> Memory:
    lower = aligned_zeros(rows * n_groups, np.uint16).reshape(rows, -1)
    return Memory(lower, np.zeros(rows, np.float32), np.zeros(rows, np.int32), None, None, is_kept)


def _smallest_group(grid: Int16Grid) -> int:
    return 16 if grid.words >= _WIDE_WORDS else 32


def _cached_rows(grid: Int16Grid) -> int:
    """A chunk's rows are read again for each group."""
    return min(max(_CHUNK_BYTES // (4 * grid.words), _LEAST_BATCH_ROWS), _CHUNK_ROWS)


def _equal_chunks(n_rows: int, most: int) -> int:
    """The rows in a chunk, so that each thread has several and all finish together."""
    chunks = padded(-(-n_rows // most), 2 * thread_limit())
    return padded(-(-n_rows // chunks), ROW_STEP)


def centers_to_repay_int8(grid: Int16Grid) -> float:
    """So many save what rounding a row again and scoring its best group in int16 cost.

    It was fitted on AVX2. With VNNI a word takes half of the instructions, so it counts half.
    """
    words = grid.words / (2 if "vpdpwssd" in str(TARGET.instruction) else 1)
    return 128 * (words + 16) / (words - 20) if words > 20 else math.inf


def _suits_int8(grid: Int16Grid, n_rows: int, k: int) -> bool:
    is_large = n_rows * k * 2 * grid.words >= INT8_FROM_PRODUCTS
    return (
        HAS_INT8 and is_large and k >= centers_to_repay_int8(grid) and grid.words <= INT8_TO_WORDS
    )


def _int8_operands(grid: Int16Grid, chunk_rows: int) -> Any:
    with LOADING:
        from gpukm.backends.numba.int8.operands import Int8Operands

    # Later passes round only the rows whose bounds fail.
    return Int8Operands(grid, chunk_rows, least_centers=int(0.35 * centers_to_repay_int8(grid)))


def _int8_row_bytes(grid: Int16Grid) -> int:
    return padded(2 * grid.words, 64) + 16


def plan_one_pass(grid: Int16Grid, n_rows: int, k: int, budget: int) -> GridSearch:
    """The fastest search for one pass."""
    if _suits_int8(grid, n_rows, k):
        row_bytes = rounded_bytes(grid, 1) + _int8_row_bytes(grid) + 2 * _MOST_GROUPS_OF_ONE_PASS
        affordable = budget // (thread_limit() * row_bytes) & -ROW_STEP
        if affordable >= _LEAST_BATCH_ROWS:
            chunk_rows = _equal_chunks(n_rows, min(affordable, _cached_rows(grid)))
            return Int8Search(grid, n_rows, chunk_rows, k)
    return GridSearch(grid, n_rows)


def plan_search(
    grid: Int16Grid, n_rows: int, k: int, budget: int, chunk_rows: int | None = None
) -> GridSearch:
    """The fastest search for many passes whose bounds fit the budget."""
    if scoring_cost(2 * grid.words, k) < BOUNDS_FROM_COST:
        return GridSearch(grid, n_rows)
    chunk_rows = chunk_rows or _equal_chunks(n_rows, _cached_rows(grid))
    int8_bytes = min(thread_limit() * chunk_rows, n_rows) * _int8_row_bytes(grid)
    if not _suits_int8(grid, n_rows, k) or int8_bytes > budget / 2:
        int8_bytes = 0
    size = groups.group_size(k, _smallest_group(grid), 2 * n_rows, budget - int8_bytes - 8 * n_rows)
    if size is None:
        return GridSearch(grid, n_rows)
    search = BoundedSearch(grid, n_rows, chunk_rows, k, size)
    if int8_bytes and len(search.group_starts) >= INT8_FROM_GROUPS:
        search.int8 = _int8_operands(grid, chunk_rows)
        search.kept_bytes += int8_bytes
    return search
