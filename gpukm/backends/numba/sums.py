"""Exact sums on several threads, and the centers that follow from them."""

from collections.abc import Callable

import numpy as np

from gpukm.backends.numba.arrays import aligned_zeros
from gpukm.backends.numba.kernels.source import Source, padded
from gpukm.backends.numba.kernels.sums import MOVE_BATCH, Sums, move_rows, move_to_means
from gpukm.backends.numba.threads import RangeWork, spread, threads_for
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numpy.center_state import NumpyCenterState

_MOST_FUSED_BYTES, _MOST_PRIVATE_BYTES = 2**18, 2**20
_MOST_COST_AT_ONCE = 2e8  # so that Ctrl-C is heard


def empty_sums(k: int, layout: LimbLayout) -> Sums:
    width = len(layout.scales)
    stride = padded(width + 1)
    scales, weight_column = np.zeros((2, stride))
    scales[:width], weight_column[width] = layout.scales, 1
    cells = aligned_zeros(k * layout.limbs * stride, np.int64).reshape(k, layout.limbs, stride)
    return Sums(
        cells, np.zeros(k, np.bool_), layout.limbs, stride, 2.0**layout.bits, scales, weight_column
    )


def move_between_sums(
    source: Source,
    weights: np.ndarray | None,
    sums: Sums,
    previous: np.ndarray | None,
    labels: np.ndarray,
    find_labels: Callable[[RangeWork | None], None] | None = None,
) -> None:
    """Move each row whose label changed; without `previous`, add every row.

    `find_labels(then)` first writes the labels, and passes each finished range to `then`, if given.
    """
    n, k = len(source.data), len(sums.cells)
    cost = (3 + sums.cells[0].size / 4) * (1 if previous is None else 0.1)
    copies = {0: sums}

    def move(target: Sums, clusters: tuple[int, ...], rows: tuple[int, int]) -> None:
        pending = np.empty(2 * MOVE_BATCH, np.int32)
        move_rows(source, weights, target, previous, labels, pending, *clusters, *rows)

    def move_privately(thread: int, start: int, stop: int) -> None:
        if thread not in copies:
            copies[thread] = sums._replace(cells=aligned_zeros(sums.cells.size, np.int64))
        move(copies[thread], (0, k), (start, stop))

    # Threads then wake once in an iteration, and find the labels in their cache.
    is_fused = find_labels is not None and sums.cells.nbytes <= _MOST_FUSED_BYTES
    if find_labels is not None:
        find_labels(move_privately if is_fused else None)
    if sums.cells.nbytes > _MOST_PRIVATE_BYTES:
        # Each thread reads all labels, and alone writes to its own clusters.
        stretch = max(1, int(_MOST_COST_AT_ONCE / cost))
        for rows in ((start, min(start + stretch, n)) for start in range(0, n, stretch)):
            total = (rows[1] - rows[0]) * cost
            share = -(-k // threads_for(total))
            spread(lambda _, *own, rows=rows: move(sums, own, rows), k, total / k, share)
    elif not is_fused:
        spread(move_privately, n, cost)
    for copy in list(copies.values())[1:]:
        np.add(sums.cells, copy.cells.reshape(sums.cells.shape), out=sums.cells)


class NumbaCenterState(NumpyCenterState):
    def _make_sums(self, k: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        self.padded_sums = empty_sums(k, self.layout)
        return self.padded_sums.cells[:, :, : width + 1], self.padded_sums.touched

    def move_to_means(self) -> int:
        k, width = self.positions.shape
        single = self.dtype.itemsize == 4

        def move(_: int, start: int, stop: int) -> int:
            return move_to_means(
                self.padded_sums, self.positions, width, single, self.shift_scale, start, stop
            )

        return sum(spread(move, k, 20 + 2 * width))
