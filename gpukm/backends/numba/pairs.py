"""Listing the pairs of rows and centers that are closer than each row's limit."""

import numpy as np

from gpukm.backends.base import Pairs
from gpukm.backends.numba.grid import make_scratch, place_centers, scoring_cost
from gpukm.backends.numba.kernels.bounds import ROW_STEP
from gpukm.backends.numba.kernels.rounding import Int16Grid, Rounded
from gpukm.backends.numba.kernels.source import Source
from gpukm.backends.numba.kernels.tiles import PANEL
from gpukm.backends.numba.kernels.within import PairList, find_pairs, sort_pairs
from gpukm.backends.numba.threads import PerThread, spread

_PAIRS_PER_ROW = 2  # room for one call of the kernel


class PairSearch:
    def __init__(self, source: Source, grid: Int16Grid, rounded: Rounded) -> None:
        self.source, self.grid, self.rounded = source, grid, rounded
        self.scratch = PerThread(make_scratch, grid, ROW_STEP)

    def within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        placed = place_centers(centers, self.grid, len(centers))
        fixed = self.source, self.grid, self.rounded, placed, limits
        counts = PerThread(np.zeros, len(centers), np.int64)

        def find(thread: int, start: int, stop: int) -> list[PairList]:
            capacity = _PAIRS_PER_ROW * (stop - start) + PANEL * placed.positions
            pieces, pairs = [], _empty_pairs(capacity)
            output = pairs, capacity, counts[thread]
            while start < stop:
                found, start = find_pairs(*fixed, self.scratch[thread], *output, start, stop)
                pieces.append(PairList(*(each[:found].copy() for each in pairs)))  # most is unused
            return pieces

        cost = 20 + self.grid.words + scoring_cost(self.source.width, placed.positions)
        ranges = spread(find, len(limits), cost, PANEL)
        per_center = np.sum(list(counts.values()), axis=0)
        ends = per_center.cumsum()
        result, cursors = _empty_pairs(ends[-1]), ends - per_center
        for pieces in ranges:
            for pairs in pieces:
                sort_pairs(pairs, len(pairs.rows), cursors, result)
        return Pairs(*result)


def _empty_pairs(count: int) -> PairList:
    return PairList(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
