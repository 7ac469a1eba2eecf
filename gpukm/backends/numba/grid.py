"""The int16 grid of a block, and the rounded rows, centers and workspace that searches use."""

import math

import numpy as np

from gpukm.backends.numba.arrays import aligned_zeros, pad_columns, source_of
from gpukm.backends.numba.kernels.bounds import ROW_STEP
from gpukm.backends.numba.kernels.rounding import WIDE, Int16Grid, Rounded, round_range
from gpukm.backends.numba.kernels.screen import PAIR_CENTERS, Centers, Scratch
from gpukm.backends.numba.kernels.source import STEP, Source, padded
from gpukm.backends.numba.kernels.tiles import BAND, CENTER_STEP, NO_SCORE, PANEL, TARGET, WORD_STEP
from gpukm.backends.numba.plain import make_plain_panel
from gpukm.backends.numba.threads import spread
from gpukm.backends.numerics.normalization import Normalization

_PANEL_BATCH_BYTES = 128 * 1024


def plan_grid(normalization: Normalization, dtype: np.dtype) -> Int16Grid:
    """The finest grid on which the normalization fits and no score overflows."""
    width = len(normalization.origin)
    worst_residual = math.sqrt(width) / 2
    radius = 32766 - worst_residual
    # With four significant bits the scale is usually whole, and whole-number data rounds exactly.
    fraction, exponent = math.frexp((radius - 2 * worst_residual) / normalization.radius)
    scale = math.ldexp(math.floor(fraction * 16), exponent - 4)
    origin = np.zeros(padded(width, WIDE))
    origin[:width] = normalization.origin
    # The origin is made of the rows' own values, so float32 holds it if it holds them.
    single = dtype == np.float32 and 2.0**-100 < scale < 2.0**100
    return Int16Grid(
        origin,
        origin.astype(np.float32) if single else None,
        scale,
        (width + 1) // 2,
        radius,
        worst_residual,
    )


def rounded_bytes(grid: Int16Grid, count: int) -> int:
    return count * 4 * (grid.words + 2)


def empty_rounded(grid: Int16Grid, count: int) -> Rounded:
    count = padded(count, ROW_STEP)
    words = aligned_zeros(count * grid.words + WORD_STEP, np.int32)
    return Rounded(words, np.zeros(count, np.int32), np.zeros(count, np.float32))


def rounding_cost(width: int) -> float:
    """Nanoseconds a row."""
    return 0.5 + width / 3 if width <= STEP else 4 + width / 8


def scoring_cost(width: int, k: int) -> float:
    """Nanoseconds a row, against every center."""
    return 1 + width / 16 + padded(k, CENTER_STEP) * (width + 6) / 200


def round_all(
    source: Source, count: int, grid: Int16Grid, order: np.ndarray | None = None, sign: float = 1.0
) -> Rounded:
    rounded = empty_rounded(grid, count)
    spread(
        lambda _, start, stop: round_range(source, order, grid, sign, rounded, start, start, stop),
        count,
        rounding_cost(source.width),
    )
    return rounded


def place_centers(
    centers: np.ndarray, grid: Int16Grid, group_size: int, order: np.ndarray | None = None
) -> Centers:
    """Round the centers, at the positions that `order` gives them or else at their own."""
    k = len(centers)
    rounded = round_all(source_of(centers), k, grid, order, sign=-1.0)
    rounded.half_norms[k:] = NO_SCORE
    residual = float(rounded.residuals.max())
    return Centers(
        rounded,
        exact=pad_columns(centers),
        labels=np.arange(k, dtype=np.int32) if order is None else order,
        positions=padded(k, TARGET.centers),
        group_size=group_size,
        residual=min(residual, grid.worst_residual),
        any_outside=residual == math.inf,
    )


def as_bands(words: np.ndarray, width: int, count: int) -> np.ndarray:
    """The words of the first `count` points and of their padding, transposed in bands."""
    size = padded(count, BAND) * width
    bands = aligned_zeros(size, np.int32).reshape(-1, width, BAND)
    bands[:] = words[:size].reshape(-1, BAND, width).transpose(0, 2, 1)
    return bands


def with_bands(centers: Centers, grid: Int16Grid) -> Centers:
    return centers._replace(bands=as_bands(centers.rounded.words, grid.words, centers.positions))


def make_scratch(grid: Int16Grid, chunk_rows: int) -> Scratch:
    panel_words = PANEL * padded(grid.words, WORD_STEP)
    panel_count = min(max(1, _PANEL_BATCH_BYTES // (4 * panel_words)), chunk_rows // PANEL)
    members, ambiguous, best, second_best, group_second = np.zeros(
        (5, chunk_rows + ROW_STEP), np.int32
    )
    reach, least = np.zeros((2, chunk_rows), np.uint16)
    pair_rows, pair_labels = np.empty((2, PAIR_CENTERS * PANEL), np.int32)
    return Scratch(
        counting=np.arange(chunk_rows, dtype=np.int32),
        members=members,
        ambiguous=ambiguous,
        panels=aligned_zeros(panel_count * panel_words, np.int32),
        panel_count=panel_count,
        best=best,
        second_best=second_best,
        group_second=group_second,
        reach=reach,
        least=least,
        errors=np.empty(chunk_rows),
        lanes=np.empty(PANEL, np.int32),
        hits=np.empty(PAIR_CENTERS + 1, np.int64),
        pair_rows=pair_rows,
        pair_labels=pair_labels,
        pair_distances=np.empty(PAIR_CENTERS * PANEL),
        plain=make_plain_panel(len(grid.origin)),
    )
