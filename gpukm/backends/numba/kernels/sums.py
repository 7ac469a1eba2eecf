"""The exact sums of `gpukm.backends.numerics.limbs`, a vector of columns at a time."""

from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.base import ROW_TYPES, SHIFT_LIMIT
from gpukm.backends.numba.kernels.compiling import Kernel, inline
from gpukm.backends.numba.kernels.pointers import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    as_pointer,
    is_given,
)
from gpukm.backends.numba.kernels.source import STEP, Source, fetch
from gpukm.backends.numba.kernels.vectors import (
    append_bits,
    below,
    bits,
    convert,
    full,
    load,
    load_first,
    minimum,
    prefetch,
    reinterpret,
    store,
    store_first,
    total,
    where,
)
from gpukm.backends.numerics.limbs import add_limb, quotient, two_product, two_sum

for _shared in (two_sum, two_product, add_limb, quotient):
    inline(_shared)

# Adding this rounds a float64 below 2^51 to a whole number, which then stands in the low bits.
ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
MOVE_BATCH = 256
_ROWS_PER_LIST = 2**14  # so that their labels are still in the cache
_BYTES_AHEAD = 2048
_LABELS = 16  # compared at a time
_LABELS_AHEAD = 1024
_GAINS, _LOSES = 1, 2
_FLOAT32 = ROW_TYPES.index("float32")


class Sums(NamedTuple):
    cells: Int64s  # (k, limbs, stride)
    touched: Bytes  # (k,)
    limbs: int
    stride: int  # width + 1, padded
    radix: float  # 2^bits
    scales: Float64s  # (stride,) zero from the weight's column on
    weight_column: Float64s  # (stride,) one in that column, else zero


@inline
def _next_digits(rest: Any, radix: float) -> tuple[Any, Any]:
    rest = rest * radix
    shifted = rest + ROUNDER
    return reinterpret(shifted, np.int64) - _ROUNDER_BITS, rest - (shifted - ROUNDER)


@inline
def _move_values(
    sums: Sums, limbs: int, rest: Any, weights: Float64s, gained: Int64s, lost: Int64s, sides: int
) -> None:
    """Add the digits of scaled values to `gained`, and take them from `lost`, as `sides` says."""
    error = rest
    if is_given(weights):
        rest, error = two_product(rest, weights[0])
    for limb in range(limbs):
        digits, rest = _next_digits(rest, sums.radix)
        if is_given(weights):
            more, error = _next_digits(error, sums.radix)
            digits += more
        at = limb * sums.stride
        if sides & _GAINS:
            store(gained + at, load(gained + at, STEP) + digits)
        if sides & _LOSES:
            store(lost + at, load(lost + at, STEP) - digits)


@inline
def _move_row(
    source: Source, weights: Float64s, sums: Sums, row: int, gaining: int, losing: int
) -> None:
    """A cluster below zero is left out."""
    # Threads share these flags, and a needless write would take the cache line from the others.
    if gaining >= 0 and not sums.touched[gaining]:
        sums.touched[gaining] = 1
    if losing >= 0 and not sums.touched[losing]:
        sums.touched[losing] = 1
    width, limbs, cells = source.width, sums.limbs, sums.limbs * sums.stride
    gained, lost = sums.cells + gaining * cells, sums.cells + losing * cells
    sides = _GAINS * (gaining >= 0) + _LOSES * (losing >= 0)
    weight = weights + row if is_given(weights) else weights

    whole = width & -STEP if source.kind == _FLOAT32 else 0
    singles = as_pointer(source.data, np.float32) + row * width
    # The commonest case has a loop of its own, which LLVM frees of all tests.
    if limbs == 2 and not is_given(weight):
        for at in range(0, whole, STEP):
            scaled = convert(load(singles + at, STEP), np.float64) * load(sums.scales + at, STEP)
            _move_values(sums, 2, scaled, weight, gained + at, lost + at, sides)
    else:
        for at in range(0, whole, STEP):
            scaled = convert(load(singles + at, STEP), np.float64) * load(sums.scales + at, STEP)
            _move_values(sums, limbs, scaled, weight, gained + at, lost + at, sides)

    for at in range(whole, sums.stride, STEP):
        scaled = load(sums.weight_column + at, STEP)
        if at < width:
            scaled += fetch(source, row, at) * load(sums.scales + at, STEP)
        # A weight of 1 by itself is all in the first limb.
        needed = limbs if at < width or is_given(weight) else 1
        _move_values(sums, needed, scaled, weight, gained + at, lost + at, sides)


@Kernel
def move_rows(
    source: Source,
    weights: Float64s,
    sums: Sums,
    previous: Int32s,  # None if no row is in the sums yet
    labels: Int32s,
    pending: Int32s,  # (2 * MOVE_BATCH,)
    first_cluster: int,
    last_cluster: int,
    start: int,
    stop: int,
) -> None:
    """Move rows whose label changed, writing only to the sums of the clusters in range."""
    if source.width <= STEP and not is_given(previous):
        # For narrow rows, listing and prefetching would cost more than the sums.
        for row in range(start, stop):
            if first_cluster <= labels[row] < last_cluster:
                _move_row(source, weights, sums, row, labels[row], -1)
        return
    row_bytes = source.width * source.item_size
    ahead = 1 + min(_BYTES_AHEAD // row_bytes, 15)
    base = start
    while base < stop:
        count, end = _list_moved(previous, labels, first_cluster, last_cluster, base, stop, pending)
        for position in range(count):
            coming = base + pending[min(position + ahead, count - 1)]
            prefetch(source.data + coming * row_bytes, row_bytes)
            row = base + pending[position]
            gaining, losing = labels[row], previous[row] if is_given(previous) else -1
            gaining = gaining if first_cluster <= gaining < last_cluster else -1
            losing = losing if first_cluster <= losing < last_cluster else -1
            _move_row(source, weights, sums, row, gaining, losing)
        base = end


@inline
def _list_moved(
    previous: Int32s, labels: Int32s, first: int, last: int, base: int, stop: int, out: Int32s
) -> tuple[int, int]:
    """List rows from `base` on that enter or leave these clusters; return (count, end)."""
    found, row, moved, shift = 0, base, 0, 0
    while row < stop and found < MOVE_BATCH and row - base < _ROWS_PER_LIST:
        count = min(stop - row, _LABELS)
        prefetch(labels + row + _LABELS_AHEAD, 1)
        prefetch((previous if is_given(previous) else labels) + row + _LABELS_AHEAD, 1)
        new = load_first(labels + row, count, _LABELS)
        old = load_first((previous if is_given(previous) else labels) + row, count, _LABELS)
        changed = bits(old != new) if is_given(previous) else (1 << count) - 1
        ours = bits((first <= new) & (new < last)) | bits((first <= old) & (old < last))
        moved |= (changed & ours) << shift
        row, shift = row + _LABELS, (shift + _LABELS) & 63
        if shift == 0 or row >= stop:
            found, moved = append_bits(out, found, (row - base - 1) & -64, moved), 0
    return found, row


@inline
def _as_pair(sums: Sums, cell: int) -> Any:
    high = low = full(0, np.float64, STEP)
    unit = 1.0
    for limb in range(sums.limbs):
        unit /= sums.radix
        exact = load(sums.cells + (cell + limb * sums.stride), STEP)
        rounded = convert(exact, np.float64)
        remainder = convert(exact - convert(rounded, np.int64), np.float64)
        high, low = add_limb(high, low, rounded * unit, remainder * unit)
    return high, low


@inline
def weight_of(sums: Sums, first_cell: int, width: int) -> tuple[Any, Any]:
    """The weight of the cluster whose sums start at this cell, as a pair of floats."""
    high, low = _as_pair(sums, first_cell + (width & -STEP))
    in_column = load(sums.weight_column + (width & -STEP), STEP)
    return total(high * in_column), total(low * in_column)


@Kernel
def move_to_means(
    sums: Sums,
    centers: Float64s,
    width: int,
    single: bool,
    shift_scale: float,
    start: int,
    stop: int,
) -> int:
    """Update the touched centers (k, width) that have weight, and count their movement."""
    shift = 0
    for cluster in range(start, stop):
        if not sums.touched[cluster]:
            continue
        first_cell = cluster * sums.limbs * sums.stride
        weight_high, weight_low = weight_of(sums, first_cell, width)
        if weight_high == 0:
            continue
        for column in range(0, width, STEP):
            high, low = _as_pair(sums, first_cell + column)
            means = quotient(high, low, weight_high, weight_low) / load(sums.scales + column, STEP)
            if single:
                means = convert(convert(means, np.float32), np.float64)
            place = centers + (cluster * width + column)
            steps = (means - load_first(place, width - column, STEP)) * shift_scale
            counts = (minimum(steps * steps, 2 * SHIFT_LIMIT) + ROUNDER) - ROUNDER
            shift += int(total(where(below(width - column, STEP), counts, 0)))
            store_first(place, means, width - column)
    return shift
