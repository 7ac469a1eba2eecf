"""The primitives on a block of host rows, each sent down the cheapest of its threaded kernels."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from gpukm.backends.base import LARGEST_VALUE, Assigner, Block, Pairs, Ranges
from gpukm.backends.numba.arrays import by_precision, pad_columns, source_of
from gpukm.backends.numba.grid import (
    plan_grid,
    round_all,
    rounded_bytes,
    rounding_cost,
    scoring_cost,
)
from gpukm.backends.numba.kernels.bounds import ROW_STEP
from gpukm.backends.numba.kernels.division import divide_rows
from gpukm.backends.numba.kernels.pairs import measure_errors
from gpukm.backends.numba.kernels.rounding import Int16Grid, Rounded
from gpukm.backends.numba.kernels.source import padded
from gpukm.backends.numba.pairs import PairSearch
from gpukm.backends.numba.plain import PlainSearch, plain_cost
from gpukm.backends.numba.ranges import find_ranges
from gpukm.backends.numba.search import (
    BoundedSearch,
    GridSearch,
    InvalidValueError,
    plan_one_pass,
    plan_search,
)
from gpukm.backends.numba.sums import NumbaCenterState, empty_sums, move_between_sums
from gpukm.backends.numba.threads import RangeWork, spread
from gpukm.backends.numerics import groups
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numerics.normalization import find_normalization
from gpukm.backends.numpy.block import NumpyBlock
from gpukm.runtime.first_use import LOADING, cached_property
from gpukm.runtime.host_memory import free_host_bytes

_COUNTING = np.arange(1024, dtype=np.int32)
_FEW_VALUES = 2**18  # a block this small is not worth asking how much memory is free
_FEW_BYTES = 2**25  # nor is one that may take no more than this
_ASSUMED_FREE = 2**30
_TERMS_FOR_PRODUCTS = 2**20

# Nanoseconds of Python around one pass on the grid, and around making the grid.
GRID_PASS_COST = 20_000
GRID_SETUP_COST = 45_000


class NumbaBlock(NumpyBlock):
    def __init__(self, rows: np.ndarray, weights: np.ndarray | None, offset: int) -> None:
        super().__init__(rows, weights, offset)
        self.source = source_of(rows)
        self.plain = PlainSearch(self.source)
        self._pairs_listed = 2 * len(rows)

    @cached_property
    def grid(self) -> Int16Grid:
        return plan_grid(find_normalization(self), self.rows.dtype)

    @cached_property
    def rounded(self) -> Rounded:
        return round_all(self.source, len(self.rows), self.grid)

    @cached_property
    def pair_search(self) -> PairSearch:
        return PairSearch(self.source, self.grid, self.rounded)

    @cached_property
    def screen_budget(self) -> int:
        is_small = self.rows.size < _FEW_VALUES or (self.screen_limit or 2**62) < _FEW_BYTES
        free = _ASSUMED_FREE if is_small else free_host_bytes()
        return groups.screen_budget(self.rows.nbytes, free, self.screen_limit)

    def _grid_saving(self, k: int, for_labels: bool = True) -> float:
        """Nanoseconds by which one pass on a ready grid beats a plain one."""
        n, d = self.rows.shape
        return n * (plain_cost(d, k, for_labels) - scoring_cost(d, k)) - GRID_PASS_COST

    def ranges(self) -> Ranges:
        return find_ranges(self.source)

    def empty_labels(self) -> np.ndarray:
        return np.empty(padded(len(self.rows), ROW_STEP), np.int32)

    def _one_pass_repays_grid(self, k: int) -> bool:
        n, d = self.rows.shape
        # Rounding also checks the values, which would otherwise take a pass of its own.
        return self._grid_saving(k) + n * d / 5 > GRID_SETUP_COST + n * rounding_cost(d)

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        labels = self.empty_labels()
        if self._one_pass_repays_grid(len(centers)):
            search = self._one_pass_search(len(centers))
            search.set_centers(centers)
            search.label(self.source, None, labels)
            del search.centers  # they are rounded to this block's grid
        else:
            self.plain.label(centers, labels)
        return labels[: len(self.rows)]

    def _one_pass_search(self, k: int) -> GridSearch:
        """That of an earlier window if it was as long. Its buffers suit any grid of this width."""
        n, kept = len(self.rows), {} if self.workspace is None else self.workspace
        if n not in kept:
            kept.clear()
            # It takes a megabyte or so for each thread, which is not worth asking what is free.
            budget = groups.screen_budget(self.rows.nbytes, _ASSUMED_FREE, self.screen_limit)
            kept[n] = plan_one_pass(self.grid, n, k, budget)
        search: GridSearch = kept[n]
        search.grid = self.grid
        return search

    def checked_nearest(self, centers: np.ndarray) -> np.ndarray | None:
        # Rounding looks at every value off the grid, which checks all if those on it are valid.
        if self._one_pass_repays_grid(len(centers)):
            with np.errstate(all="ignore"):
                normalization = find_normalization(self)
            if np.abs(normalization.origin).max() + 2 * normalization.radius < LARGEST_VALUE:
                self.grid = plan_grid(normalization, self.rows.dtype)
                with suppress(InvalidValueError):
                    return self.nearest(centers)
        return super().checked_nearest(centers)

    def squared_distances(self, centers: np.ndarray, labels: np.ndarray) -> "NumbaBlock":
        n, d = self.rows.shape
        errors = np.empty((n, 1))
        fixed = self.source, pad_columns(centers), labels, _COUNTING, len(_COUNTING), errors
        spread(lambda _, *rows: measure_errors(*fixed, *rows), n, 2 + d / 5)
        return NumbaBlock(errors, self.weights, self.offset)

    def normalized(self, squares: Block, dtype: np.dtype) -> np.ndarray:
        (n, d), quotients = self.rows.shape, np.empty(self.rows.shape, dtype)
        fixed = self.source, squares.rows, *by_precision(quotients)
        spread(lambda _, *rows: divide_rows(*fixed, *rows), n, 5 + d / 3)
        return quotients

    def euclidean(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        # The metrics' tile can prove float32 roots from products, but needs its own compiling.
        if dtype == np.float32 and self.rows.size * len(centers) > _TERMS_FOR_PRODUCTS:
            with LOADING:
                from gpukm.backends.numba.metrics.pairwise import euclidean_pairwise

            if pairwise := euclidean_pairwise(centers, len(self.rows)):
                return pairwise.distances(self.rows, dtype)
        return self.plain.euclidean(centers, dtype)

    def within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        n, d = self.rows.shape
        # The grid route also measures each pair that it lists: about as many as last time.
        saving = self._grid_saving(len(centers), for_labels=False) + n * len(centers)
        if saving > GRID_SETUP_COST / 3 + self._pairs_listed * (10 + d / 4):
            pairs = self.pair_search.within(centers, limits)
        else:
            pairs = self._plain_within(centers, limits)
        self._pairs_listed = len(pairs.rows)
        return pairs

    def _plain_within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        distances = self.plain.by_center(centers)
        cells = np.flatnonzero(distances < limits)
        near, rows = np.divmod(cells, len(self.rows))
        return Pairs(near, rows, distances.take(cells))

    def sums(self, labels: np.ndarray, k: int, layout: LimbLayout) -> np.ndarray:
        sums = empty_sums(k, layout)
        move_between_sums(self.source, self.weights, sums, None, labels)
        return sums.cells[:, :, : self.rows.shape[1] + 1]

    def track(self, state: NumbaCenterState) -> Assigner:
        n, k = len(self.rows), len(state.positions)
        if self._grid_saving(k) < GRID_SETUP_COST / 4:
            return NumbaAssigner(self, state, None, None)
        spare = self.screen_budget - rounded_bytes(self.grid, n)
        if spare < 0:
            return NumbaAssigner(
                self, state, plan_search(self.grid, n, k, self.screen_budget), None
            )
        return NumbaAssigner(self, state, plan_search(self.grid, n, k, spare), self.rounded)


class NumbaAssigner(Assigner):
    """Without a search it uses the plain tile; without `rounded` it rounds in every pass."""

    def __init__(
        self,
        block: NumbaBlock,
        state: NumbaCenterState,
        search: GridSearch | None,
        rounded: Rounded | None,
    ) -> None:
        self.block, self.state, self.search, self.rounded = block, state, search, rounded
        self.current, self.next = block.empty_labels(), block.empty_labels()
        self.started = False

    def reassign(self) -> None:
        if self.search is None:
            self.block.plain.label(self.state.positions, self.next)
            self._adopt_next()
            return
        self.search.set_centers(self.state.positions)
        self._adopt_next(partial(self.search.label, self.block.source, self.rounded, self.next, 0))

    def relabel(self, rows: np.ndarray, clusters: np.ndarray) -> None:
        self.next[:] = self.current
        self.next[rows] = clusters
        self._adopt_next()

    def _adopt_next(self, find_labels: Callable[[RangeWork | None], None] | None = None) -> None:
        previous = self.current if self.started else None
        block, sums = self.block, self.state.padded_sums
        move_between_sums(block.source, block.weights, sums, previous, self.next, find_labels)
        self.current, self.next, self.started = self.next, self.current, True

    def labels(self) -> np.ndarray:
        return self.current[: len(self.block.rows)]

    def labels_proved_by(self, margin: float) -> np.ndarray | None:
        if not isinstance(self.search, BoundedSearch) or self.rounded is None:
            return None
        labels = self.labels()
        return np.where(self.search.are_clear(self.rounded, len(labels), margin), labels, -1)
