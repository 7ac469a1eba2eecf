"""Lower bounds on the scores from int8 products, so that few centers need their int16 score."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from gpukm.backends.numba.int8.operands import SCORE_ALLOWANCE
from gpukm.backends.numba.int8.rounding import round_points, set_starts
from gpukm.backends.numba.int8.tiles import emit_bound, emit_products, terms_of_each, terms_of_one
from gpukm.backends.numba.kernels import vectors as v
from gpukm.backends.numba.kernels.compiling import inline, inner
from gpukm.backends.numba.kernels.first_pass import Int8Points
from gpukm.backends.numba.kernels.pointers import Int32s
from gpukm.backends.numba.kernels.tiles import PANEL, TARGET, multiply_add
from gpukm.backends.numba.kernels.vectors import full, load, prefetch, total
from gpukm.backends.numba.top.scores import Panels, Rows

_LANES, _TWO_LANES = TARGET.lanes, 2 * TARGET.lanes
_STEP_BYTES, _CENTERS_AHEAD = 4 * _TWO_LANES, 4


class Int8Panels(NamedTuple):
    """Its arrays are None if the search uses int16 alone."""

    points: Int8Points  # whose words are panels, (panels, stride, PANEL), of unsigned bytes
    int16s: Int32s  # (k, int16_stride): the centers on the grid, one by one and padded with zeros
    int16_stride: int  # a multiple of PANEL


class Int8Rows(NamedTuple):
    points: Int8Points
    starts: Int32s  # (blocks, points.capacity)
    # Room for a chunk of centers: those that are scored in one step, and their scores.
    places: Int32s
    scores: Int32s


@inner
def round_rows(rows: Rows, words: int, count: int, out: Int8Rows) -> None:
    for lane in range(count):
        out.places[lane] = lane
    round_points(rows.rounded, words, out.places, count, 0, out.points)
    for lane in range(count):
        set_starts(out.points, words, lane, out.starts)


@v.primitive
def _store_bounds(scores: Any, _: Any, norms: Any, __: Any, centers: Any, *rest: Any) -> Any:
    """`store_scores`, but a number that the score is not below."""

    def emit(builder: Any, scores: Any, stride: Any, norms: Any, halvings: Any, *rest: Any) -> None:
        centers, center, rows, starts, count = rest
        panels, _, words, _ = cgutils.unpack_tuple(builder, centers)
        panel, word = builder.gep(panels, [builder.mul(center, words)]), words.type
        floats, integers = (v.llvm_type(each, PANEL) for each in (types.float32, types.int32))
        with cgutils.for_range_slice(builder, word(0), count, word(TARGET.centers)) as (first, _):
            numbers = [builder.add(first, word(offset)) for offset in range(TARGET.centers)]
            products = emit_products(builder, panel, words, rows, starts, numbers)
            for row, pair in zip(numbers, products, strict=True):
                shift = v.spread(builder, builder.load(builder.gep(halvings, [row])), PANEL)
                start = builder.lshr(v.read(builder, builder.gep(norms, [center]), integers), shift)
                floor = builder.sitofp(builder.sub(start, integers(int(SCORE_ALLOWANCE))), floats)
                own = terms_of_one(builder, rows, row, PANEL)
                others = terms_of_each(builder, centers, center, PANEL)
                bound = emit_bound(builder, v.concatenated(builder, pair), own, others, floor)
                lowest = floats(-(2.0**31))
                bound = builder.select(builder.fcmp_ordered(">", bound, lowest), bound, lowest)
                line = builder.gep(scores, [builder.mul(row, stride)])
                v.write(builder, line, builder.fptosi(bound, integers))

    whole = types.int64
    return types.none, emit, (scores, whole, norms, norms, centers, whole, centers, norms, whole)


@inline
def store_bounds(
    scores: Int32s,
    stride: int,
    panels: Panels,
    int8: Int8Panels,
    center: int,
    rows: Rows,
    int8_rows: Int8Rows,
    count: int,
) -> None:
    """For `count` rows, and the panel that begins with this center."""
    _store_bounds(
        scores,
        stride,
        panels.half_norms,
        rows.halvings,
        int8.points,
        center,
        int8_rows.points,
        int8_rows.starts,
        count,
    )


@inner
def score_listed(
    panels: Panels,
    int8: Int8Panels,
    rows: Rows,
    lane: int,
    words: int,
    first: int,
    places: Int32s,
    count: int,
    out: Int32s,
) -> None:
    """out[i] = the row's int16 score for center first + places[i]."""
    row, stride = rows.rounded.words + lane * words, int8.int16_stride
    for entry in range(count):
        ahead = int8.int16s + (first + places[min(entry + _CENTERS_AHEAD, count - 1)]) * stride
        center = int8.int16s + (first + places[entry]) * stride
        even = odd = full(0, np.int32, _LANES)
        for word in range(0, stride, _TWO_LANES):
            prefetch(ahead + word, _STEP_BYTES)
            even = multiply_add(even, load(row + word, _LANES), load(center + word, _LANES))
            later = word + _LANES
            odd = multiply_add(odd, load(row + later, _LANES), load(center + later, _LANES))
        start = panels.half_norms[first + places[entry]] >> rows.halvings[lane]
        out[entry] = start + total(even + odd)
