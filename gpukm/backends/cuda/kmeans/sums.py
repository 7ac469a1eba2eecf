"""Each cluster's exact sums on the device: adding rows to them, and moving rows between them."""

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, LaunchConfig
from gpukm.backends.cuda.stored import uploaded_once
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime.chunks import divide_up

_MOST_STAGED_BYTES = 40 * 1024
# With fewer, an atomic for each value takes less time than the launches of a sort.
FEWEST_VALUES_TO_SORT = 2**23
# A sort saves atomics only where a cluster has several rows.
_FEWEST_ROWS_PER_CLUSTER = 4
# Device memory is read in pieces of this size, so shorter rows are better read in their own order.
_SECTOR_BYTES = 32
_MOST_SORTED_ROWS = 2**23
# A sort's list takes at most this share of the memory that the user's limit leaves.
_LIST_SHARE = 1 / 16
_SHORTEST_SPAN, _LONGEST_SPAN = 16, 256
_THREADS_PER_MULTIPROCESSOR = 2048


class DeviceSums:
    """The int64 sums of k clusters, or of k clusters in each of several problems.

    With `layout.scales` of shape (problems, d), a block holds the rows of that many equal problems
    end to end, and labels count from their own problem's first cluster. `cells` has the shape
    (problems * k, limbs, d + 1).
    """

    def __init__(self, device: Device, k: int, layout: LimbLayout) -> None:
        self._device, self.layout, self._k = device, layout, k
        self._problems, d = np.atleast_2d(layout.scales).shape
        self.cells = device.filled((self._problems * k, layout.limbs, d + 1), np.int64)
        self.arguments = {
            "sums": self.cells,
            "scales": uploaded_once(device, layout.scales),
            "bits": layout.bits,
            "limbs": layout.limbs,
        }
        # Shared memory in which a block adds up its changes first, if the sums are few.
        self.staged_bytes: int = self.cells.nbytes * (self.cells.nbytes <= _MOST_STAGED_BYTES)

    def add(self, block: DeviceRows, labels: Array, counted: Array | None = None) -> None:
        """Count all of a block's rows, none of which is counted yet, under `labels` (n,).

        `counted` (n,) receives a copy of the labels.
        """
        step = self._rows_per_sort(block)
        if step:
            for first_row in range(0, block.n, step):
                self._add_sorted(block, labels, counted, first_row, min(step, block.n - first_row))
            return
        if counted is not None:
            block.device.fill(counted, 0xFF)  # which makes every label NO_CLUSTER
        self.move(block, labels, counted)

    def move(
        self,
        block: DeviceRows,
        labels: Array,
        counted: Array | None = None,
        numbers: Array | None = None,
        skip: Array | None = None,
    ) -> None:
        """Count rows under `labels` and no longer under `counted` (n,), which is updated.

        `numbers` says which rows the labels are for; by default the first. A problem is left as it
        is if the device finds its flag in `skip` (problems,) set.
        """
        block.kernel("move_rows")(
            LaunchConfig(
                threads=labels.shape[0], per_multiprocessor=4, shared_bytes=self.staged_bytes
            ),
            rows=block.rows,
            d=block.d,
            problem_rows=block.n // self._problems,
            problems=self._problems,
            k=self._k,
            weights=block.weights,
            numbers=numbers,
            count=labels.shape[0],
            labels=labels,
            counted=counted,
            **self.arguments,
            staged_cells=self.staged_bytes // 8,
            skip=skip,
        )

    def are_empty(self, count: int) -> np.ndarray:
        """Which clusters hold no weight, given how many do not."""
        device, (k, limbs, columns) = self._device, self.cells.shape
        listed, flags = device.filled(1 + count, np.uint32), np.zeros(k, np.bool_)
        device.kernel("list_empty")(
            LaunchConfig(threads=k),
            sums=self.cells,
            k=k,
            d=columns - 1,
            limbs=limbs,
            room=count,
            listed=listed,
        )
        flags[device.download(listed)[1:]] = True
        return flags

    def _rows_per_sort(self, block: DeviceRows) -> int:
        """How many rows to sort by label at a time, or 0 if sorting does not pay."""
        rows = min(block.n, _MOST_SORTED_ROWS)
        if block.screen_limit is not None:
            rows = min(rows, int(block.screen_limit * _LIST_SHARE) // 4)
        pays = (
            rows * block.d >= FEWEST_VALUES_TO_SORT
            and min(rows, block.n // self._problems) >= _FEWEST_ROWS_PER_CLUSTER * self._k
            and (block.d * block.rows.dtype.itemsize >= _SECTOR_BYTES or not self.staged_bytes)
        )
        return divide_up(block.n, divide_up(block.n, rows)) if pays else 0

    def _add_sorted(
        self, block: DeviceRows, labels: Array, counted: Array | None, first_row: int, count: int
    ) -> None:
        device, problem_rows = block.device, block.n // self._problems
        problems = divide_up(first_row + count, problem_rows) - first_row // problem_rows
        clusters = problems * self._k
        cursors, order = device.filled(clusters + 1, np.uint32), device.empty(count, np.uint32)
        shared = {
            "labels": labels,
            "first_row": first_row,
            "count": count,
            "problem_rows": problem_rows,
            "k": self._k,
            "cursors": cursors,
        }
        sort = device.kernel("sort_by_label")
        tiles = LaunchConfig(threads=divide_up(count, sources.constant("SORT_ROWS_PER_THREAD")))
        sort(tiles, **shared, order=None, counted=None)
        device.kernel("place_clusters")(
            LaunchConfig(threads=clusters), cursors=cursors, clusters=clusters
        )
        sort(tiles, **shared, order=order, counted=counted)

        weighted = int(block.weights is not None)
        team = divide_up(block.d + weighted, sources.constant("SUM_COLUMNS_PER_THREAD"))
        # Long spans need few atomics, but there must be enough of them to fill the device.
        span = count * team // (_THREADS_PER_MULTIPROCESSOR * device.multiprocessors)
        span = min(max(span - span % _SHORTEST_SPAN, _SHORTEST_SPAN), _LONGEST_SPAN)
        block.kernel("add_sorted_rows", WEIGHTED=weighted)(
            LaunchConfig(threads=divide_up(count, span) * team),
            rows=block.rows,
            d=block.d,
            weights=block.weights,
            **shared,
            order=order,
            span=span,
            team=team,
            **self.arguments,
        )
