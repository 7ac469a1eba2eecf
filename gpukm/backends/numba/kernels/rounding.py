"""Rounding rows and centers to a shared int16 grid, and how far that moved each of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.base import LARGEST_VALUE, ROW_TYPES
from gpukm.backends.numba.kernels.compiling import Kernel, inline, inner
from gpukm.backends.numba.kernels.pointers import (
    Float32s,
    Float64s,
    Int16s,
    Int32s,
    as_pointer,
    is_given,
    on_stack,
)
from gpukm.backends.numba.kernels.source import STEP, Source, fetch
from gpukm.backends.numba.kernels.vectors import (
    below,
    bits,
    convert,
    full,
    joined,
    load,
    load_every,
    load_first,
    lowest_bit,
    magnitude,
    prefetch,
    reinterpret,
    row_totals,
    sqrt,
    store,
    store_first,
    total,
    where,
)

# Grid distances stay below 2^17, where a float32 operation errs by at most 2^-8. This covers the
# dozen such operations behind any one comparison, and all float64 rounding besides.
ROUNDING_ALLOWANCE = 2.0**-3


WIDE = 2 * STEP
_SQUARE, _NARROW_VALUES = WIDE * WIDE, WIDE * STEP
_FLOAT32 = ROW_TYPES.index("float32")
_VALUES_AHEAD = 1024
_SINGLE_ROUNDER = 1.5 * 2.0**23
_SINGLE_ROUNDER_BITS = int(np.float32(_SINGLE_ROUNDER).view(np.int32))


class Int16Grid(NamedTuple):
    """A point x stands at (x - origin) * scale, which is then rounded."""

    origin: Float64s  # padded with zeros to a multiple of WIDE
    single_origin: Float32s  # the same, if float32 arithmetic can place float32 rows
    scale: float
    words: int  # int32 words, of two columns each, in a rounded point
    radius: float  # points beyond it are first pulled in to it, so that no score overflows
    worst_residual: float  # sqrt(width) / 2


class Rounded(NamedTuple):
    """Points on a grid. Kernels may read, but do not use, a little past the last of them."""

    words: Int32s  # (count, grid.words)
    half_norms: Int32s  # |point|^2 // 2
    residuals: (
        Float32s  # the distance to the unrounded point; infinity for one near or past the radius
    )


@inline
def rounded_from(points: Rounded, grid: Int16Grid, first: int) -> Rounded:
    words = points.words + first * grid.words
    return Rounded(words, points.half_norms + first, points.residuals + first)


@Kernel
def round_range(
    source: Source,
    order: Int32s,
    grid: Int16Grid,
    sign: float,
    out: Rounded,
    at: int,
    start: int,
    stop: int,
) -> bool:
    """Write `sign` times the source's rows, or those that `order` lists, from position `at` on.

    Stops and returns False at a value that is not finite or is beyond LARGEST_VALUE.
    """
    width = source.width
    # The float32 sums of squares below fall short by less than this factor.
    shortfall = np.float32(1 + (width + 256) * 2.0**-27)
    inside = np.float32((grid.radius - grid.worst_residual) ** 2 / shortfall)
    rough_norms, residuals = on_stack(np.float32, _SQUARE), on_stack(np.float32, _SQUARE)
    norms = on_stack(np.int32, _SQUARE)
    stage = on_stack(np.float64, _NARROW_VALUES), norms
    for first in range(start, stop, WIDE):
        slot, count = at + first - start, min(WIDE, stop - first)
        if width <= STEP and not is_given(order):
            words = out.words + slot * grid.words
            sums = _round_narrow(source, first, count, grid, sign * grid.scale, words, stage)
        else:
            for lane in range(count):
                row = order[first + lane] if is_given(order) else first + lane
                words = out.words + (slot + lane) * grid.words
                # Whole vectors may run on into the rows that this call has yet to write.
                room = min(stop - first - lane, WIDE) * grid.words
                if source.kind == _FLOAT32 and is_given(grid.single_origin):
                    sums = _round_singles(source, row, grid, sign * grid.scale, words, room)
                else:
                    sums = _round_row(source, row, grid, sign * grid.scale, words, room)
                store(rough_norms + lane * WIDE, sums[0])
                store(norms + lane * WIDE, sums[1])
                store(residuals + lane * WIDE, sums[2])
            sums = (
                row_totals(rough_norms, WIDE),
                row_totals(norms, WIDE),
                row_totals(residuals, WIDE),
            )
        store_first(out.half_norms + slot, sums[1] >> 1, count)
        store_first(out.residuals + slot, sqrt(sums[2] * shortfall), count)

        outside = bits(below(count, WIDE)) & ~bits(sums[0] <= inside)
        while outside:
            lane = lowest_bit(outside)
            outside &= outside - 1
            row = order[first + lane] if is_given(order) else first + lane
            length = _length(source, row, grid)
            if length == np.inf:
                return False
            scale = sign * min(grid.scale, grid.radius / length)
            words = out.words + (slot + lane) * grid.words
            sums = _round_row(source, row, grid, scale, words, grid.words)
            out.half_norms[slot + lane], out.residuals[slot + lane] = total(sums[1]) >> 1, np.inf
    return True


@inline
def _no_sums() -> Any:
    return full(0, np.float32, WIDE), full(0, np.int32, WIDE), full(0, np.float32, WIDE)


@inline
def _round(exact: Any, sums: Any) -> Any:
    """The whole numbers, and the new sums of squares: rough, exact, and of residuals."""
    shifted = exact + _SINGLE_ROUNDER
    rounded = shifted - _SINGLE_ROUNDER
    whole = reinterpret(shifted, np.int32) - _SINGLE_ROUNDER_BITS
    residuals = exact - rounded
    rough = sums[0] + rounded * rounded
    return whole, (rough, sums[1] + whole * whole, sums[2] + residuals * residuals)


@inline
def _round_columns(exact: Any, words: Int32s, column: int, room: int, sums: Any) -> Any:
    whole, sums = _round(exact, sums)
    word = column >> 1
    store_first(words + word, reinterpret(convert(whole, np.int16), np.int32), room - word)
    return sums


@inline
def _round_singles(
    source: Source, row: int, grid: Int16Grid, scale: float, words: Int32s, room: int
) -> Any:
    width, origin = source.width, grid.single_origin
    values, sums, column = as_pointer(source.data, np.float32) + row * width, _no_sums(), 0
    while column + WIDE <= width:
        prefetch(values + (column + _VALUES_AHEAD), 1)
        centered = load(values + column, WIDE) - load(origin + column, WIDE)
        sums = _round_columns(centered * scale, words + (column >> 1), 0, WIDE, sums)
        column += WIDE
    if column < width:
        prefetch(values + (column + _VALUES_AHEAD), 1)
        centered = load_first(values + column, width - column, WIDE) - load(origin + column, WIDE)
        sums = _round_columns(centered * scale, words, column, room, sums)
    return sums


@inline
def _round_row(
    source: Source, row: int, grid: Int16Grid, scale: float, words: Int32s, room: int
) -> Any:
    sums = _no_sums()
    for column in range(0, source.width, WIDE):
        values = joined(
            fetch(source, row, column), fetch(source, row, min(column + STEP, source.width))
        )
        exact = convert((values - load(grid.origin + column, WIDE)) * scale, np.float32)
        sums = _round_columns(exact, words, column, room, sums)
    return sums


@inline
def _round_narrow(
    source: Source, first: int, count: int, grid: Int16Grid, scale: float, words: Int32s, stage: Any
) -> Any:
    """Round up to WIDE rows side by side, a column at a time. Each lane's sums are its row's."""
    width, skipped = source.width, first * source.width * source.item_size
    values, lanes = stage
    as_one_row = Source(
        source.data + skipped, source.kind, source.item_size, source.size - skipped, count * width
    )
    prefetch(as_one_row.data + _VALUES_AHEAD * source.item_size, WIDE * width * source.item_size)
    is_single = source.kind == _FLOAT32 and is_given(grid.single_origin) and count == WIDE
    for column in range(0, 0 if is_single else count * width, STEP):
        store(values + column, fetch(as_one_row, 0, column))
    sums, pairs = _no_sums(), full(0, np.int32, WIDE)
    for column in range(width):
        if is_single:
            singles = load_every(as_pointer(as_one_row.data, np.float32) + column, width, WIDE)
            exact = (singles - grid.single_origin[column]) * scale
        else:
            centered = load_every(values + column, width, WIDE) - grid.origin[column]
            exact = convert(centered * scale, np.float32)
        whole, sums = _round(exact, sums)
        pairs = pairs | whole * 2**16 if column & 1 else whole & 0xFFFF
        if column & 1 or column == width - 1:
            store(lanes, pairs)
            for lane in range(count):
                words[lane * grid.words + (column >> 1)] = lanes[lane]
    return sums


@inner
def _length(source: Source, row: int, grid: Int16Grid) -> float:
    """The row's distance from the origin; infinity if it has a value that cannot be clustered."""
    squares = full(0, np.float64, STEP)
    for column in range(0, source.width, STEP):
        values = fetch(source, row, column)
        centered = values - load(grid.origin + column, STEP)
        squares += where(magnitude(values) <= LARGEST_VALUE, centered * centered, np.inf)
    return math.sqrt(total(squares))


@Kernel
def measure_drift(before: Int16s, after: Int16s, k: int, words: int, drift: Float32s) -> None:
    """How far each rounded center has moved, rounded up."""
    columns = 2 * words
    for center in range(k):
        squares = full(0, np.float64, STEP)
        for column in range(0, columns, STEP):
            cell = center * columns + column
            step = convert(load(after + cell, STEP), np.int32) - convert(
                load(before + cell, STEP), np.int32
            )
            step_size = convert(where(below(columns - column, STEP), step, 0), np.float64)
            squares += step_size * step_size
        distance = math.sqrt(total(squares))
        drift[center] = distance + ROUNDING_ALLOWANCE if distance else 0
