"""Scoring rows against centers on the grid: all pairs, or those whose bound fails."""

import math

import numpy as np

from gpukm.backends.numba.kernels.bounds import (
    Bounds,
    count_failing,
    list_failing,
    set_least,
    set_reach,
)
from gpukm.backends.numba.kernels.compiling import inline, inner
from gpukm.backends.numba.kernels.pointers import Int32s, is_given, on_stack
from gpukm.backends.numba.kernels.screen import (
    Centers,
    Chunk,
    Scratch,
    as_bound,
    fill_panel,
    grid_distance,
)
from gpukm.backends.numba.kernels.tiles import (
    BAND,
    LISTED_ROWS,
    NO_SCORE,
    PANEL,
    WORD_STEP,
    best_two,
    score_band,
)
from gpukm.backends.numba.kernels.vectors import (
    below,
    bits,
    convert,
    full,
    gather,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    row_minima,
    store,
    where,
)

_TWO_PANELS, _BAND_SQUARE = 2 * PANEL, BAND * BAND
_NO_ANCHOR = -1


@inline
def _fill_in_order(panel: Int32s, row_words: Int32s, words: int, scratch: Scratch) -> None:
    if words == 1:
        store(panel, load(row_words, PANEL))
    elif words == 2:
        for word in range(2):
            pairs = reinterpret(load(row_words + word, _TWO_PANELS), np.int64)
            store(panel + word * PANEL, convert(pairs, np.int32))
    else:
        fill_panel(panel, row_words, words, scratch.counting)


@inner
def score_all(chunk: Chunk, centers: Centers, bounds: Bounds, scratch: Scratch) -> None:
    """Score every row against every center, a cache-sized batch of panels at a time."""
    words = chunk.grid.words
    panel_size = PANEL * ((words + WORD_STEP - 1) & -WORD_STEP)
    for top in range(0, chunk.size, PANEL * scratch.panel_count):
        bottom = min(top + PANEL * scratch.panel_count, chunk.size)
        for group in range(bounds.groups):
            first = group * centers.group_size
            last = min(first + centers.group_size, centers.positions)
            panel = scratch.panels
            for row in range(top, bottom, PANEL):
                if group == 0:
                    prefetch(chunk.rounded.residuals + row, 4 * PANEL)  # for the proof
                    prefetch(chunk.rounded.half_norms + row, 4 * PANEL)
                    prefetch(chunk.rounded.words + (row + _TWO_PANELS) * words, 4 * PANEL * words)
                    _fill_in_order(panel, chunk.rounded.words + row * words, words, scratch)
                best, anchors, second = best_two(
                    panel, words, centers.rounded.words, centers.rounded.half_norms, first, last
                )
                panel = panel + panel_size
                if is_given(bounds.lower):
                    bound = as_bound(
                        grid_distance(best, load(chunk.rounded.half_norms + row, PANEL), 0)
                    )
                    store(bounds.lower + (group * bounds.stride + row), convert(bound, np.uint16))
                second_best = second
                if group > 0:
                    earlier = load(scratch.best + row, PANEL)
                    second_best = minimum(
                        minimum(second, load(scratch.second_best + row, PANEL)),
                        maximum(best, earlier),
                    )
                    anchors = where(best < earlier, anchors, load(bounds.anchors + row, PANEL))
                    second = where(best < earlier, second, load(scratch.group_second + row, PANEL))
                    best = minimum(best, earlier)
                store(scratch.best + row, best)
                store(scratch.second_best + row, second_best)
                store(scratch.group_second + row, second)
                store(bounds.anchors + row, anchors)

    if is_given(bounds.lower):
        for top in range(0, chunk.size, PANEL):
            half_norms = load(chunk.rounded.half_norms + top, PANEL)
            store(bounds.upper + top, grid_distance(load(scratch.best + top, PANEL), half_norms, 2))
            store(
                scratch.lanes,
                as_bound(grid_distance(load(scratch.group_second + top, PANEL), half_norms, 0)),
            )
            for row in range(top, min(top + PANEL, chunk.size)):
                group = bounds.anchors[row] // centers.group_size
                bounds.lower[group * bounds.stride + row] = scratch.lanes[row - top]


@inner
def score_failed(chunk: Chunk, centers: Centers, bounds: Bounds, scratch: Scratch) -> None:
    """For each group, list the rows whose bound fails and score them against its centers."""
    words, half_norms = chunk.grid.words, chunk.rounded.half_norms
    scores, lanes = on_stack(np.int32, _BAND_SQUARE), on_stack(np.int32, BAND)
    for group in range(bounds.groups):
        lower = bounds.lower + group * bounds.stride
        start = group * centers.group_size
        count = list_failing(lower, scratch.reach, chunk.size, scratch.members)
        for top in range(0, count, BAND):
            members, size = scratch.members + top, min(BAND, count - top)
            best, lowest = gather(scratch.best, members, BAND), full(NO_SCORE, np.int32, BAND)
            for first in range(start, min(start + centers.group_size, centers.positions), BAND):
                band, starts = centers.bands + first * words, centers.rounded.half_norms + first
                fixed = chunk.rounded.words, words, bounds.anchors, band, starts, first
                for lane in range(0, size, LISTED_ROWS):
                    score_band(scores + lane * BAND, members + lane, *fixed)
                others = row_minima(scores, BAND)
                nearer = bits((others < best) & below(size, BAND))
                if nearer:
                    best = minimum(best, others)
                    store(lanes, others)
                    while nearer:
                        lane = lowest_bit(nearer)
                        nearer &= nearer - 1
                        row, own = members[lane], scores + lane * BAND
                        lanes[lane] = _change_anchor(
                            chunk, centers, bounds, scratch, group, row, own, first
                        )
                    others = load(lanes, BAND)
                lowest = minimum(lowest, others)
            store(lanes, as_bound(grid_distance(lowest, gather(half_norms, members, BAND), 0)))
            for lane in range(size):
                lower[members[lane]] = lanes[lane]


@inline
def _change_anchor(
    chunk: Chunk,
    centers: Centers,
    bounds: Bounds,
    scratch: Scratch,
    group: int,
    row: int,
    band_scores: Int32s,
    first: int,
) -> int:
    """Take a band's best center. Returns the lowest other score that the group's bound covers."""
    scores = load(band_scores, BAND)
    best = least(scores)
    winner, half_norm = lowest_bit(bits(scores == best)), chunk.rounded.half_norms[row]
    second = least(where(load(scratch.counting, BAND) == winner, NO_SCORE, scores))
    if bounds.anchors[row] != _NO_ANCHOR:
        former_group = np.uint32(bounds.anchors[row]) // np.uint32(centers.group_size)
        if former_group == group:
            second = min(second, scratch.best[row])
        else:
            former = bounds.lower + (np.int64(former_group) * bounds.stride + row)
            former[0] = min(former[0], int(math.sqrt(max(2 * (scratch.best[row] + half_norm), 0))))
    bounds.anchors[row], scratch.best[row] = first + winner, best
    bounds.upper[row] = math.sqrt(2 * (best + half_norm) + 2)
    return second


@inline
def score_lowest(chunk: Chunk, centers: Centers, bounds: Bounds, scratch: Scratch) -> int:
    """Give rows their first anchor, from the groups with their lowest bound; count those groups."""
    set_least(chunk, bounds, scratch)
    for row in range(chunk.size):
        bounds.anchors[row], scratch.best[row] = _NO_ANCHOR, NO_SCORE
        scratch.reach[row] = scratch.least[row]
    lowest = count_failing(chunk, bounds, scratch)
    score_failed(chunk, centers, bounds, scratch)
    set_reach(chunk, centers, bounds, scratch)
    return lowest
