"""The rounded centers and the workspaces of the int8 pass."""

import numpy as np

from gpukm.backends.numba.arrays import aligned_zeros
from gpukm.backends.numba.grid import as_bands
from gpukm.backends.numba.int8 import bounds
from gpukm.backends.numba.int8.rounding import round_centers
from gpukm.backends.numba.int8.tiles import FLOOR, FORM, TERMS
from gpukm.backends.numba.kernels import first_pass
from gpukm.backends.numba.kernels.first_pass import Int8Pass, Int8Points
from gpukm.backends.numba.kernels.rounding import Int16Grid
from gpukm.backends.numba.kernels.screen import Centers
from gpukm.backends.numba.kernels.source import padded
from gpukm.backends.numba.kernels.tiles import BAND, WORD_STEP
from gpukm.backends.numba.threads import PerThread, spread

# No term of a score reaches 2^32, so its float32 operations lose less than this together.
SCORE_ALLOWANCE = 2.0**13
# int8 takes about half the time of int16, and the pairs that it leaves are gathered.
MOST_LEFT = 0.35


def empty_points(grid: Int16Grid, count: int) -> Int8Points:
    stride = padded(-(-grid.words // 2), WORD_STEP)
    terms = aligned_zeros(TERMS * count, np.float32).reshape(TERMS, count)
    return Int8Points(aligned_zeros(count * stride, np.int32), terms, stride, count)


def empty_starts(points: Int8Points) -> np.ndarray:
    blocks = -(-points.stride // FORM.block) if FORM.block else 1
    return np.zeros((blocks, points.capacity), np.int32)


class Int8Operands:
    """Call `set_centers` before each pass."""

    bands: np.ndarray | None

    def __init__(self, grid: Int16Grid, chunk_rows: int, least_centers: int) -> None:
        self.grid, self.least_centers = grid, least_centers
        self.address = bounds.raise_bounds.address_as(first_pass.raise_bounds)
        self.rows = PerThread(empty_points, grid, chunk_rows)
        self.counts = PerThread(np.zeros, 2, np.int64)

    def set_centers(self, centers: Centers) -> None:
        k, words = len(centers.exact), self.grid.words
        self.bands = None  # to make room
        self.centers = empty_points(self.grid, padded(k, BAND))
        self.centers.terms[FLOOR, k:] = np.inf
        self.starts = empty_starts(self.centers)
        counting = np.arange(k, dtype=np.int32)
        fixed = centers.rounded, words, counting, SCORE_ALLOWANCE, self.centers, self.starts
        spread(lambda _, *span: round_centers(*fixed, *span), k, 30 + words / 4)
        self.bands = as_bands(self.centers.words, self.centers.stride, k)
        self.counts.clear()

    def of_thread(self, thread: int) -> Int8Pass:
        rules = self.least_centers, MOST_LEFT, self.counts[thread]
        centers = self.centers, self.bands, self.starts
        return Int8Pass(self.address, *rules, *centers, self.rows[thread])

    def pairs(self) -> tuple[int, int]:
        """Those that int8 has scored since `set_centers`, and those that it has left to int16."""
        scored, left = sum(self.counts.values(), np.zeros(2, np.int64))
        return int(scored), int(left)

    def has_repaid(self) -> bool:
        scored, left = self.pairs()
        return left <= MOST_LEFT * scored
