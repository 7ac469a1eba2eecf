"""Lower bounds for groups of centers, from int8. docs/internals/exactness.md proves them."""

from typing import Any

import numpy as np

from gpukm.backends.numba.int8.rounding import Int8Kernel, round_points
from gpukm.backends.numba.int8.tiles import FORM, NO_BOUND, bound_band, bound_panel
from gpukm.backends.numba.kernels.bounds import Bounds, list_failing, set_least
from gpukm.backends.numba.kernels.compiling import inline
from gpukm.backends.numba.kernels.first_pass import Int8Pass
from gpukm.backends.numba.kernels.pointers import on_stack
from gpukm.backends.numba.kernels.screen import Centers, Chunk, Scratch, as_bound, fill_panel
from gpukm.backends.numba.kernels.tiles import BAND, LISTED_ROWS, PANEL
from gpukm.backends.numba.kernels.vectors import (
    convert,
    full,
    gather,
    load,
    maximum,
    minimum,
    row_minima,
    sqrt,
    store,
)

_OFFSET = FORM.limit
_BAND_SQUARE = BAND * BAND


@inline
def _as_distances(scores: Any, half_norms: Any) -> Any:
    squares = (scores + convert(half_norms, np.float32)) * 2
    return convert(as_bound(sqrt(maximum(squares, 0))), np.uint16)


@inline
def _raise_all(
    chunk: Chunk, centers: Centers, bounds: Bounds, scratch: Scratch, int8: Int8Pass, is_first: bool
) -> None:
    rows, words, batch = int8.rows, (chunk.grid.words + 1) // 2, PANEL * scratch.panel_count
    for top in range(0, chunk.size, batch):
        bottom = min(top + batch, chunk.size)
        listed = scratch.counting + top
        round_points(chunk.rounded, chunk.grid.words, listed, bottom - top, _OFFSET, rows)
        for group in range(bounds.groups):
            panel, lower = scratch.panels, bounds.lower + group * bounds.stride
            first = group * centers.group_size
            last = min(first + centers.group_size, centers.positions)
            for row in range(top, bottom, PANEL):
                if group == 0:
                    fill_panel(panel, rows.words, rows.stride, scratch.counting + row)
                scores = bound_panel(
                    panel, rows, row, words, int8.centers, int8.starts, first, last
                )
                bound = _as_distances(scores, load(chunk.rounded.half_norms + row, PANEL))
                store(lower + row, bound if is_first else maximum(bound, load(lower + row, PANEL)))
                panel = panel + PANEL * rows.stride


@inline
def _raise_failing(
    chunk: Chunk, centers: Centers, bounds: Bounds, scratch: Scratch, int8: Int8Pass
) -> None:
    set_least(chunk, bounds, scratch)
    count = list_failing(scratch.least, scratch.reach, chunk.size, scratch.members)
    round_points(chunk.rounded, chunk.grid.words, scratch.members, count, _OFFSET, int8.rows)
    words = (chunk.grid.words + 1) // 2
    scores, raised = on_stack(np.float32, _BAND_SQUARE), on_stack(np.uint16, BAND)
    for group in range(bounds.groups):
        lower, start = bounds.lower + group * bounds.stride, group * centers.group_size
        count = list_failing(lower, scratch.reach, chunk.size, scratch.members)
        for top in range(0, count, BAND):
            members, size = scratch.members + top, min(BAND, count - top)
            lowest = full(NO_BOUND, np.float32, BAND)
            for first in range(start, min(start + centers.group_size, centers.positions), BAND):
                operands = int8.rows, words, int8.centers, int8.bands, int8.starts, first
                for lane in range(0, size, LISTED_ROWS):
                    bound_band(scores + lane * BAND, members + lane, *operands)
                lowest = minimum(row_minima(scores, BAND), lowest)
            store(raised, _as_distances(lowest, gather(chunk.rounded.half_norms, members, BAND)))
            for lane in range(size):
                lower[members[lane]] = raised[lane]


@Int8Kernel
def raise_bounds(
    chunk: Chunk,
    centers: Centers,
    bounds: Bounds,
    scratch: Scratch,
    int8: Int8Pass,
    is_first: bool,
    is_dense: bool,
) -> None:
    """As `kernels.first_pass` declares it."""
    if is_dense:
        _raise_all(chunk, centers, bounds, scratch, int8, is_first)
    else:
        _raise_failing(chunk, centers, bounds, scratch, int8)
