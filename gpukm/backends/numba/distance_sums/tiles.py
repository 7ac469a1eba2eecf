"""A panel of rows across the lanes, four targets broadcast, and their distances summed at once.

Distances come from float64 differences, so nothing cancels wherever the rows lie.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from gpukm.backends.interfaces import metrics
from gpukm.backends.interfaces.metrics import EUCLIDEAN, MANHATTAN
from gpukm.backends.numba.families import KernelFamily
from gpukm.backends.numba.kernels import vectors as v
from gpukm.backends.numba.kernels.compiling import inline, inner
from gpukm.backends.numba.kernels.pointers import Float64s, Int32s, Int64s, is_given, on_stack
from gpukm.backends.numba.kernels.tiles import TARGET
from gpukm.backends.numba.kernels.vectors import full, load, magnitude, maximum, store

SumsKernel = KernelFamily(__file__, metrics.__file__)

_HAS_AVX512 = TARGET.lanes == 16
LANES = 32 if _HAS_AVX512 else 8
_FOLDED = 8  # lanes in which a target's sum waits to be totalled
_BLOCK = 64  # targets that stay in the cache while every panel of a group meets them
_BLOCK_SUMS = _BLOCK * _FOLDED
_SMALLEST_NORMAL = 2.0**-1022


class Job(NamedTuple):
    kind: int  # EUCLIDEAN, MANHATTAN or CHEBYSHEV
    rows: Float64s
    targets: Float64s
    n_targets: int
    width: int
    ends: Int32s  # for each target, the run that it ends, or -1
    slots: Int32s  # (runs, labellings)
    labellings: int
    sums: Float64s  # (slots, pitch)
    pitch: int


def _pieces(builder: Any, values: ir.Value) -> list[ir.Value]:
    starts = range(0, LANES, _FOLDED)
    return [v.shuffle(builder, values, values, range(at, at + _FOLDED)) for at in starts]


@v.primitive
def _folded(vector: Any) -> Any:
    """The lanes added down to _FOLDED of them."""

    def emit(builder: Any, values: ir.Value) -> ir.Value:
        total, *rest = _pieces(builder, values)
        for piece in rest:
            total = builder.fadd(total, piece)
        return total

    return v.Vector(vector.dtype, _FOLDED), emit


@v.primitive
def _rough_inverse_root(vector: Any) -> Any:
    """To 14 bits, with AVX-512."""

    def emit(builder: Any, values: ir.Value) -> ir.Value:
        name, every = "llvm.x86.avx512.rsqrt14.pd.512", ir.IntType(8)(-1)
        parts = [v.call(builder, name, x.type, x, x, every) for x in _pieces(builder, values)]
        return v.concatenated(builder, parts)

    return vector, emit


@inline
def _refined_root(squares: Any) -> Any:
    """To 40 bits, in a third of the divider's time: one third-order step from a rough root."""
    inverse = _rough_inverse_root(maximum(squares, _SMALLEST_NORMAL))
    root = squares * inverse
    excess = v.multiply_add(root, inverse, -1.0)
    return v.multiply_add(root * excess, v.multiply_add(excess, 0.375, -0.5), root)


_root = _refined_root if _HAS_AVX512 else v.sqrt


@inline
def _as_it_is(total: Any) -> Any:
    return total


def _summing(finish: Any) -> Callable[[Any], Any]:
    """A tile that folds each pair's gaps with `step(total, gap)` and ends with `finish(total)`."""

    def make(step: Any) -> Any:
        def add_block(
            job: Job, panel: Float64s, row: int, count: int, first: int, last: int, back: Float64s
        ) -> None:
            width, live = job.width, v.below(count, LANES)
            total = load(panel + width * LANES, LANES)
            for base in range(first, last + 1, 4):
                w, x = job.targets + base * width, job.targets + min(base + 1, last) * width
                y = job.targets + min(base + 2, last) * width
                z = job.targets + min(base + 3, last) * width
                a = b = c = d = full(0, np.float64, LANES)
                for column in range(width):
                    lanes = load(panel + column * LANES, LANES)
                    a, b = step(a, lanes - w[column]), step(b, lanes - x[column])
                    c, d = step(c, lanes - y[column]), step(d, lanes - z[column])
                a, b, c, d = finish(a), finish(b), finish(c), finish(d)
                if is_given(back):
                    own = back + (base - first) * _FOLDED
                    _add_folded(own, v.where(live, a, 0.0))
                    _add_folded(own + _FOLDED, v.where(live, b, 0.0))
                    _add_folded(own + 2 * _FOLDED, v.where(live, c, 0.0))
                    _add_folded(own + 3 * _FOLDED, v.where(live, d, 0.0))
                total = _counted(job, base, row, count, total + a)
                if base + 1 <= last:
                    total = _counted(job, base + 1, row, count, total + b)
                if base + 2 <= last:
                    total = _counted(job, base + 2, row, count, total + c)
                if base + 3 <= last:
                    total = _counted(job, base + 3, row, count, total + d)
            store(panel + width * LANES, total)

        add_block.__qualname__ += step.__name__
        return inner(add_block)

    return make


@inline
def _add_folded(sums: Float64s, distances: Any) -> None:
    store(sums, load(sums, _FOLDED) + _folded(distances))


@inline
def _counted(job: Job, target: int, row: int, count: int, total: Any) -> Any:
    """The open run's total after this target: zero, if it ends its run."""
    run = job.ends[target]
    if run < 0:
        return total
    for at in range(run * job.labellings, (run + 1) * job.labellings):
        own = job.sums + (job.slots[at] * job.pitch + row)
        if count == LANES:
            store(own, load(own, LANES) + total)
        else:
            v.store_first(own, v.load_first(own, count, LANES) + total, count)
    return full(0, np.float64, LANES)


@_summing(_root)
@inline
def _add_euclidean(total: Any, gaps: Any) -> Any:
    return v.multiply_add(gaps, gaps, total)


@_summing(_as_it_is)
@inline
def _add_manhattan(total: Any, gaps: Any) -> Any:
    return total + magnitude(gaps)


@_summing(_as_it_is)
@inline
def _add_chebyshev(total: Any, gaps: Any) -> Any:
    return maximum(total, magnitude(gaps))


@inner
def _fill_panels(job: Job, panels: Float64s, start: int, stop: int) -> None:
    """Rows transposed, the last repeated to fill its panel; then a column for a run's total."""
    width = job.width
    for at in range(-(-(stop - start) // LANES) * LANES):
        lane = panels + (at // LANES * LANES * (width + 1) + at % LANES)
        row = job.rows + min(start + at, stop - 1) * width
        for column in range(width):
            lane[column * LANES] = row[column]
        lane[width * LANES] = 0.0


@SumsKernel
def add_groups(
    job: Job,
    groups: Int64s,
    back: Float64s,  # (groups, targets), or None
    panels: Float64s,  # room for the longest group
    first_group: int,
    end_group: int,
) -> None:
    waiting = on_stack(np.float64, _BLOCK_SUMS)
    mirrored = waiting if is_given(back) else back
    for group in range(first_group, end_group):
        start, stop = groups[group], groups[group + 1]
        _fill_panels(job, panels, start, stop)
        for first in range(0, job.n_targets, _BLOCK):
            last = min(first + _BLOCK, job.n_targets) - 1
            for row in range(start, stop, LANES):
                panel, count = panels + (row - start) * (job.width + 1), min(LANES, stop - row)
                if job.kind == EUCLIDEAN:
                    _add_euclidean(job, panel, row, count, first, last, mirrored)
                elif job.kind == MANHATTAN:
                    _add_manhattan(job, panel, row, count, first, last, mirrored)
                else:
                    _add_chebyshev(job, panel, row, count, first, last, mirrored)
            for at in range(0, _BLOCK if is_given(back) else 0, _FOLDED):
                if first + at <= last:
                    totals = v.row_totals(waiting + at * _FOLDED, _FOLDED)
                    own = back + (group * job.n_targets + first + at)
                    v.store_first(own, totals, last + 1 - first - at)
                for lane in range(_FOLDED):
                    store(waiting + (at + lane) * _FOLDED, full(0, np.float64, _FOLDED))
