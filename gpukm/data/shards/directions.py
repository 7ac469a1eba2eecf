"""Rows at unit length in float64, made a window at a time: the definition of the cosine."""

from collections.abc import Iterator

import numpy as np

from gpukm.backends.base import Array, Backend, Block, is_on_device
from gpukm.data.inputs.directions import unit_rows
from gpukm.data.inputs.sources import RowSource, SlicedSource
from gpukm.data.shards.base import Shard, are_same
from gpukm.data.shards.streamed import StreamedShard

_HOST_WINDOW_VALUES = 2**21  # so that a window stays in the processor's last cache
_WINDOW_BYTES_WITHOUT_UPLOADS = 2**29  # each window prepares the centers again
_BYTES_BESIDE_A_ROW = 64
_ROWS_PER_CENTER = 8  # in a window, so that preparing the centers for each costs little


class DirectionShard(StreamedShard):
    """The `Shard.exact` of dense rows. It serves only labels and distances, for k centers.

    `rows` are as the caller gave them, and the backend scales each window.
    """

    _expected: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(
        self,
        backend: Backend,
        rows: RowSource | Array,
        span: range,
        weights: np.ndarray | None,
        k: int,
        budget: int,
        host_budget: int,
        copy: Array | None = None,
    ) -> None:
        """Rows on a device are checked already. So is `copy`, a device's copy of the span."""
        self._has_copy = copy is not None
        self._device_rows = rows if is_on_device(rows) else copy
        source = rows if isinstance(rows, RowSource) else SlicedSource(rows, rows.dtype)
        if is_on_device(rows):
            self._device_window_bytes = _WINDOW_BYTES_WITHOUT_UPLOADS
        super().__init__(backend, source, span, weights, budget, host_budget)
        # A window is held twice: as it was given, and in float64.
        width, item_size = source.shape[1], source.dtype.itemsize
        rows = self._window_bytes * 4 // (width * (item_size + 8) + _BYTES_BESIDE_A_ROW)
        if backend.computes_on_host:
            rows = min(rows, max(_HOST_WINDOW_VALUES // (width + 4), _ROWS_PER_CENTER * k))
        self._size_windows(self._window_bytes // self.window_rows * min(rows, self.window_rows))

    def reduce_memory(self) -> Shard | None:
        if not self._has_copy:
            return super().reduce_memory()
        self._has_copy, self._device_rows = False, None
        return self

    def expect(self, centers: Array, labels: np.ndarray | None) -> None:
        self._expected = None if labels is None else (centers, labels)

    def _nearest(self, part: slice, block: Block, centers: np.ndarray) -> Array:
        if self._expected is None or not are_same(self._expected[0], centers):
            return block.nearest(centers)  # scaling has checked the values
        labels = self._expected[1][part]
        if len(close := np.flatnonzero(labels < 0)):
            labels[close] = self.backend.block(block.take(close)).nearest(centers)
        return labels

    def _windows(self, first: int) -> Iterator[tuple[slice, Block]]:
        rows: Array = self._device_rows
        if rows is None and self.backend.computes_on_host:
            rows = self.source.view(self.span)
        given = (
            ((part, block.rows) for part, block in super()._windows(first))
            if rows is None
            else ((part, rows[part]) for part in self._parts(first))
        )
        for part, values in given:
            start, are_checked = self.span.start + part.start, self._device_rows is not None
            units = unit_rows(self.backend, values, start, np.dtype("f8"), are_checked)
            yield part, self._block(units, part)
