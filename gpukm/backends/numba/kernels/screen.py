"""What the searches share: their operands, panels of rows, and pairs the grid cannot rule out."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.numba.kernels.compiling import inline, inner
from gpukm.backends.numba.kernels.pairs import measure_pairs
from gpukm.backends.numba.kernels.plain import PlainPanel
from gpukm.backends.numba.kernels.pointers import Float64s, Int32s, Int64s, UInt16s
from gpukm.backends.numba.kernels.rounding import ROUNDING_ALLOWANCE, Int16Grid, Rounded
from gpukm.backends.numba.kernels.source import Source
from gpukm.backends.numba.kernels.tiles import NO_SCORE, PANEL, list_hits, transpose_words
from gpukm.backends.numba.kernels.vectors import (
    convert,
    full,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
)

FARTHEST = 65535  # no two grid points are further apart
PAIR_CENTERS = 128  # centers per call of `find_hits`


class Centers(NamedTuple):
    """The centers on the grid, negated, in groups; a center's place here is its position."""

    rounded: Rounded  # padded to whole tiles with centers that score NO_SCORE
    exact: Float64s  # (k, padded width), by label
    labels: Int32s  # by position
    positions: int  # with the padding
    group_size: int
    residual: float  # at least any center's distance to its unrounded, pulled-in point
    any_outside: bool  # whether one was pulled in
    bands: Int32s = None  # (bands, words, BAND), if the search has bounds


class Chunk(NamedTuple):
    """Consecutive rows that one thread works through. Arrays here count from its first row."""

    source: Source
    base: int  # that row's number in the source
    size: int
    grid: Int16Grid
    rounded: Rounded


class Scratch(NamedTuple):
    """One thread's workspace. Unless a shape is given, one value for each row of a chunk."""

    counting: Int32s  # 0, 1, 2, ...
    members: Int32s  # a list of rows, with room for a panel more
    ambiguous: Int32s  # another
    panels: Int32s  # (panel_count, words padded to WORD_STEP, PANEL)
    panel_count: int
    best: Int32s  # the anchor's score
    second_best: Int32s  # the lowest score of any other center
    group_second: Int32s  # the lowest score of any other center in the anchor's group
    reach: UInt16s  # a group is searched if its bound is no higher
    least: UInt16s  # the lowest bound of any group
    errors: Float64s  # the defining distance to the nearest center so far
    lanes: Int32s  # (PANEL,)
    hits: Int64s  # (PAIR_CENTERS + 1,)
    pair_rows: Int32s  # (PAIR_CENTERS * PANEL,), as are the next two
    pair_labels: Int32s
    pair_distances: Float64s
    plain: PlainPanel


@inline
def grid_distance(scores: Any, half_norms: Any, slack: float) -> Any:
    """The root of 2 * (score + half norm) + slack; the exact square lies at slack 0 to 2."""
    halves = minimum(scores, NO_SCORE - half_norms) + half_norms
    return sqrt(maximum(convert(halves, np.float32) * 2 + slack, 0))


@inline
def as_bound(distances: Any) -> Any:
    """Round down to uint16, by more than float32 can have rounded up."""
    return convert(maximum(minimum(distances, FARTHEST) - ROUNDING_ALLOWANCE, 0), np.int32)


@inner
def fill_panel(panel: Int32s, row_words: Int32s, words: int, members: Int32s) -> None:
    """Transpose the PANEL rows that `members` lists. Not inlined, as it is long and used often."""
    transpose_words(panel, row_words, words, members)


@inline
def reach_of(chunk: Chunk, centers: Centers, row: int, distance: float) -> float:
    """No center beyond this grid distance has a defining distance of `distance` or less."""
    residual = min(chunk.rounded.residuals[row], chunk.grid.worst_residual)
    return math.sqrt(distance) * chunk.grid.scale + residual + centers.residual + ROUNDING_ALLOWANCE


@inner
def prepare_panel(
    chunk: Chunk, centers: Centers, scratch: Scratch, members: Int32s, count: int, limits: Float64s
) -> None:
    """Load up to PANEL rows for `find_hits`, each with the distance that its pairs may have."""
    fill_panel(scratch.panels, chunk.rounded.words, chunk.grid.words, members)
    for lane in range(PANEL):
        score = -NO_SCORE
        if lane < count:
            row = members[lane]
            reach = reach_of(chunk, centers, row, limits[row])
            score = int(min(reach * reach / 2, NO_SCORE - 1)) - chunk.rounded.half_norms[row]
        scratch.lanes[lane] = score


@inner
def find_hits(chunk: Chunk, centers: Centers, scratch: Scratch, first: int, last: int) -> int:
    """List, as `list_hits` does, the panel's pairs with these positions that may be in limits."""
    limits, points = load(scratch.lanes, PANEL), centers.rounded
    return list_hits(
        scratch.hits,
        limits,
        scratch.panels,
        chunk.grid.words,
        points.words,
        points.half_norms,
        first,
        last,
    )


@inner
def measure_hits(
    chunk: Chunk,
    centers: Centers,
    scratch: Scratch,
    members: Int32s,
    hits: int,
    known: Int32s,
    skip_known: bool,
) -> int:
    """Leave the hits in the scratch as pairs with their distances, and return their number.

    With `skip_known`, a row's pair with its label in `known` is left out.
    """
    count = 0
    for hit in range(hits):
        label, mask = centers.labels[scratch.hits[hit] >> 32], scratch.hits[hit] & 0xFFFFFFFF
        while mask:
            row = members[lowest_bit(mask)]
            mask &= mask - 1
            scratch.pair_rows[count], scratch.pair_labels[count] = row, label
            count += not skip_known or known[row] != label
    rows, labels, out = scratch.pair_rows, scratch.pair_labels, scratch.pair_distances
    measure_pairs(chunk.source, chunk.base, rows, centers.exact, labels, count, out)
    return count


@inline
def pad_list(members: Int32s, count: int) -> None:
    """Make the last panel of a list safe to load."""
    store(members + count, full(0, np.int32, PANEL))
