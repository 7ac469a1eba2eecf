"""A list of candidates on the device, and the centers that they are measured against."""

from typing import NamedTuple

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, LaunchConfig
from gpukm.backends.interfaces.top import as_singles
from gpukm.runtime.chunks import divide_up, slices

BYTES_PER_CANDIDATE = 16


class Answers(NamedTuple):
    labels: Array  # (n, top)
    values: Array

    @property
    def top(self) -> int:
        return int(self.labels.shape[1])

    def part(self, rows: slice) -> "Answers":
        return Answers(self.labels[rows], self.values[rows])


class Candidates:
    """Room for `each` candidates of n rows; see top_lists.cuh."""

    def __init__(self, device: Device, n: int, each: int) -> None:
        self.room = n * each
        self.spans, self.costs = device.empty((n, 2), np.int32), device.empty(self.room, np.float64)
        self.pairs = {
            "owners": device.empty(self.room, np.int32),
            "labels": device.empty(self.room, np.int32),
            "count": device.filled(1, np.uint32),
        }


class ExactCenters:
    """Everything here goes by the definition alone."""

    def __init__(self, device: Device, centers: Array, by_product: bool) -> None:
        self.device, self.k, self.by_product = device, centers.shape[0], by_product
        self.doubles = device.adopt(centers)
        singles = as_singles(centers) if isinstance(centers, np.ndarray) else None
        self.singles = None if singles is None else device.upload(singles)
        with device.selected():  # another thread, on another stream, may use them next
            device.stream().synchronize()

    def rank(self, block: DeviceRows, listed: Candidates, answers: Answers) -> None:
        """Answer the rows that have candidates."""
        block.kernel("measure_candidates")(
            LaunchConfig(threads=listed.room, per_multiprocessor=16),
            rows=block.rows,
            d=block.d,
            centers=self.doubles,
            singles=self.singles,
            by_product=self.by_product,
            **listed.pairs,
            costs=listed.costs,
        )
        self._order(listed, None, answers)

    def scan_in_full(
        self, block: DeviceRows, numbers: Array | None, answers: Answers, budget: int
    ) -> None:
        """Answer the listed rows, or all, by measuring every center."""
        device, k, top = self.device, self.k, answers.top
        total = block.n if numbers is None else numbers.shape[0]
        for part in slices(total, budget // (8 * (k + 1) + BYTES_PER_CANDIDATE * top)):
            n, own = part.stop - part.start, None if numbers is None else numbers[part]
            table, listed = device.empty((n, k), np.float64), Candidates(device, n, top)
            columns = max(k, sources.constant("COST_CENTERS"))
            block.kernel("all_costs")(
                LaunchConfig(
                    threads=divide_up(n, sources.constant("EXACT_ROWS_PER_WARP")) * columns
                ),
                rows=block.rows[part] if own is None else block.rows,
                numbers=own,
                n=n,
                d=block.d,
                centers=self.doubles,
                k=k,
                by_product=self.by_product,
                table=table,
            )
            device.kernel("lowest_costs")(
                LaunchConfig(threads=32 * n),
                table=table,
                n=n,
                k=k,
                top=top,
                spans=listed.spans,
                **listed.pairs,
                costs=listed.costs,
            )
            self._order(listed, own, answers.part(part) if own is None else answers)
            del table, listed  # before the next part's are made

    def _order(self, listed: Candidates, numbers: Array | None, answers: Answers) -> None:
        self.device.kernel("order_candidates", OUTPUT_TYPE=sources.c_type(answers.values.dtype))(
            LaunchConfig(threads=listed.room, per_multiprocessor=16),
            spans=listed.spans,
            **listed.pairs,
            costs=listed.costs,
            numbers=numbers,
            top=answers.top,
            by_product=self.by_product,
            best_labels=answers.labels,
            values=answers.values,
        )
