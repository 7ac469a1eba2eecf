"""Rows that pass through the backend's memory a window at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Backend, Block
from gpukm.backends.interfaces.prefetch import ChunkRequest, DevicePass, Prefetcher
from gpukm.backends.interfaces.stored import Kept, unchanging
from gpukm.backends.interfaces.streaming import StreamingPass, window_step
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numerics.normalization import normalization_sample
from gpukm.data.inputs.sources import RowSource
from gpukm.data.shards.base import Shard, are_same, checked_labels
from gpukm.data.shards.spill import make_column
from gpukm.runtime.pools import borrowed_pool

_WINDOW_BYTES = 32 * 2**20
_WINDOW_SHARE = 12  # of the budget, for each of the two windows
_BYTES_BESIDE_A_ROW = 32  # its labels, old and new, its error and its weight
_BYTES_IN_COLUMNS = 12  # a label and an error
_SCREEN_WINDOWS = 4  # what a window's screen may take, in windows
_LEAST_SPARE_BYTES = 2**16
# One thread copies memory at a fraction of the rate of a GPU's link.
_MOST_COPYING_THREADS = 8
_BYTES_PER_COPYING_THREAD = 2**22


def least_streaming_bytes(source: RowSource) -> int:
    """The budget below which not even the smallest windows fit."""
    return 2 * min(len(source), window_step(source.shape[1])) * _window_bytes_per_row(source)


def _window_bytes_per_row(source: RowSource) -> int:
    return source.shape[1] * source.dtype.itemsize + _BYTES_BESIDE_A_ROW


def _window_rows(source: RowSource, n_rows: int, size: int) -> int:
    fitting, step = size // _window_bytes_per_row(source), window_step(source.shape[1])
    return min(max(1, fitting // step) * step, n_rows)


def _parts(rows: range, step: int) -> list[slice]:
    return [slice(start, min(start + step, rows.stop)) for start in rows[::step]]


def _read(source: RowSource, for_device: bool, rows: int | np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from this row on, or with these rows."""

    def read(part: slice) -> None:
        if isinstance(rows, int):
            source.read_into(rows + part.start, out[part])
        else:
            out[part] = source.take(rows[part])

    threads = min(_MOST_COPYING_THREADS, out.nbytes // _BYTES_PER_COPYING_THREAD)
    if not (for_device and source.is_in_memory and threads > 1):
        return read(slice(0, len(out)))
    with borrowed_pool(_MOST_COPYING_THREADS, "gpukm-copy") as pool:
        list(pool.map(read, _parts(range(len(out)), -(-len(out) // threads))))


def _consecutive(
    source: RowSource, for_device: bool, rows: slice, weights: np.ndarray | None
) -> ChunkRequest:
    span, read = range(rows.start, rows.stop), partial(_read, source, for_device, rows.start)
    return ChunkRequest(len(span), read, weights, span.start, source.view(span))


def _prefetcher(backend: Backend, source: RowSource, window_rows: int, span: range) -> Prefetcher:
    prefetcher = backend.prefetcher((window_rows, source.shape[1]), source.dtype)
    prefetcher.host_rows = source.view(span)
    return prefetcher


def read_whole(backend: Backend, source: RowSource, span: range, host_budget: int) -> Array:
    """Rows for `Backend.block`. Many go straight to a device, so the host never holds them all."""
    step = _window_rows(source, len(span), min(_WINDOW_BYTES, host_budget // _WINDOW_SHARE))
    if backend.computes_on_host or len(span) <= 2 * step:
        return source.whole(span)
    loads = (_consecutive(source, True, part, None) for part in _parts(span, step))
    return _prefetcher(backend, source, step, span).collect(loads, len(span))


class StreamedShard(Shard):
    """Rows `span` of a source. The budget goes to windows, labels, bounds, then kept rows.

    Beside a device, the pinned windows and the columns come out of `host_budget` instead, which by
    default is as large.
    """

    _device_window_bytes = 128 * 2**20  # a tile for every multiprocessor, even of wide rows

    def __init__(
        self,
        backend: Backend,
        source: RowSource,
        span: range,
        weights: np.ndarray | None,
        budget: int,
        host_budget: int | None = None,
    ) -> None:
        self.backend, self.source, self.span, self.weights = backend, source, span, weights
        on_host = backend.computes_on_host
        self.keeps_centers = not on_host
        if on_host or host_budget is None:
            host_budget = budget
        largest = _WINDOW_BYTES if on_host else self._device_window_bytes
        self._size_windows(min(largest, min(budget, host_budget) // _WINDOW_SHARE))
        host_budget -= 2 * self._window_bytes
        self._labels, used = make_column(len(span), np.int32, host_budget // 4)
        self._errors, more = make_column(len(span), np.float64, host_budget // 16)
        self.spare = max(0, budget - 2 * self._window_bytes - (used + more) * on_host)

        self._labelled_by: Kept | None = None
        # By column and first row: the windows of the two columns, if the device has room for them.
        self._on_device: dict[tuple[object, int], Array] = {}
        self._errors_are_stored = False
        self._streaming_pass: StreamingPass | DevicePass | None = None
        self._kept: list[Callable[[], Block]] = []  # the first windows
        self._keepable_rows = 0

    def _size_windows(self, size: int) -> None:
        source = self.source
        self.window_rows = _window_rows(source, len(self.span), size)
        self._window_bytes = self.window_rows * _window_bytes_per_row(source)
        # All rows, so that the streams of several GPUs share what is pinned.
        self._prefetcher = _prefetcher(self.backend, source, self.window_rows, range(len(source)))

    def reduce_memory(self) -> Shard | None:
        self._streaming_pass = self._labelled_by = None
        self._kept, self._keepable_rows, self._on_device = [], 0, {}
        least_windows = self.window_rows <= window_step(self.source.shape[1])
        if least_windows and not self.spare:
            return None
        size = self._window_bytes
        if least_windows or self.spare > _SCREEN_WINDOWS * size:
            self.spare = self.spare // 2 * (self.spare > _LEAST_SPARE_BYTES)
        else:
            size //= 2
        self._size_windows(size)
        return self

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return (rows >= self.span.start) & (rows < self.span.stop)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.source.take(rows)

    def _parts(self, first: int = 0) -> list[slice]:
        """The windows, counted from this shard's first row."""
        return _parts(range(first, len(self.span)), self.window_rows)

    def _block(self, rows: np.ndarray, part: slice) -> Block:
        weights = None if self.weights is None else self.weights[part]
        return self.backend.block(rows, weights, self.span.start + part.start)

    def _load(self, rows: slice | np.ndarray) -> ChunkRequest:
        weights, first = None if self.weights is None else self.weights[rows], self.span.start
        for_device = not self.backend.computes_on_host
        if isinstance(rows, slice):
            own = slice(first + rows.start, first + rows.stop)
            return _consecutive(self.source, for_device, own, weights)
        read = partial(_read, self.source, for_device, numbers := first + rows)
        return ChunkRequest(len(rows), read, weights, first, numbers=numbers)

    def _windows(self, first: int) -> Iterator[tuple[slice, Block]]:
        parts, kept = self._parts(first), self._kept[first // self.window_rows :]
        yield from ((part, again()) for part, again in zip(parts, kept, strict=False))
        if not (parts := parts[len(kept) :]):
            return
        blocks = self._prefetcher.carry(self._load(part) for part in parts)
        for part, block in zip(parts, blocks, strict=True):
            if (
                part.start == len(self._kept) * self.window_rows
                and part.stop <= self._keepable_rows
            ):
                self._kept.append(self._prefetcher.keep(block))
                block = self._kept[-1]()
            yield part, block

    def _pass(self, first: int = 0) -> Iterator[tuple[slice, Block]]:
        for part, block in self._windows(first):
            if not self.backend.computes_on_host:
                block.screen_limit = self.spare
            yield part, block
            self._report(part.stop - part.start)

    def _report(self, rows: int) -> None:
        if self.on_rows is not None:
            self.on_rows(rows)

    def blocks(self) -> Iterator[Block]:
        return (block for _, block in self._pass())

    def assign_and_sum(self, centers: Array, layout: LimbLayout) -> Kept:
        streaming_pass, continuing = (
            self._streaming_pass or self._start_pass(len(centers), layout),
            self._streaming_pass,
        )
        self._streaming_pass = self._labelled_by = None  # until this pass is whole
        streaming_pass.set_centers(centers)
        if isinstance(streaming_pass, DevicePass):
            return self._assign_on_device(streaming_pass, centers)
        for part, block in self._pass():
            previous = self._labels.read(part) if continuing else None
            self._labels.write(part, streaming_pass.process(block, part.start, previous))
        self._streaming_pass, self._labelled_by, self._errors_are_stored = (
            streaming_pass,
            unchanging(centers),
            False,
        )
        return streaming_pass.sums()

    def _assign_on_device(self, streaming_pass: DevicePass, centers: Array) -> Kept:
        if streaming_pass.screened_rows:
            wanted = streaming_pass.screen()
            batches = (wanted[part] for part in _parts(range(len(wanted)), self.window_rows))
            for block in self._prefetcher.carry(map(self._load, batches)):
                streaming_pass.settle(block)
            self._report(streaming_pass.screened_rows)
        for part, block in self._pass(streaming_pass.screened_rows):
            streaming_pass.process(block, part.start)
        sums = streaming_pass.sums()
        self._streaming_pass, self._errors_are_stored = streaming_pass, False
        self._labelled_by = None if streaming_pass.labels is None else unchanging(centers)
        return sums

    def _start_pass(self, k: int, layout: LimbLayout) -> StreamingPass | DevicePass:
        self._kept, self._on_device, self._labelled_by = [], {}, None
        picks = self.span.start + normalization_sample(len(self.span), self.source.shape[1])
        sample = self.backend.block(self.take(picks))
        streaming_pass = self._prefetcher.device_pass(sample, len(self.span), k, layout, self.spare)
        if not (self.source.is_in_memory and self.backend.computes_on_host):
            room = self.spare - streaming_pass.kept_bytes - self._column_bytes
            self._keepable_rows = room // _window_bytes_per_row(self.source)
        return streaming_pass

    @property
    def _column_bytes(self) -> int:
        """What the labels and errors take on the device; zero if they stay on the host."""
        size = _BYTES_IN_COLUMNS * len(self.span)
        return size if self.keeps_centers and size <= self.spare // 2 else 0

    def _write(self, column: Any, part: slice, values: Array) -> None:
        """Nothing may change `values` afterwards."""
        if self._column_bytes:
            self._on_device[column, part.start] = values
        else:
            column.write(part, self.backend.to_host(values).ravel())

    def _stored(self, column: Any, part: slice) -> Array:
        values = self._on_device.get((column, part.start))
        return self.backend.from_host(column.read(part)) if values is None else values

    def end_run(self) -> None:
        if isinstance(self._streaming_pass, DevicePass) and self._labelled_by is not None:
            for part in self._parts():
                self._write(self._labels, part, self._stored_labels(part))
        self._streaming_pass = None

    def _labelled(self, centers: Array) -> Iterator[tuple[slice, Block, Array]]:
        known = are_same(self._labelled_by, centers)
        workspace: dict[int, Any] = {}
        for part, block in self._pass():
            block.workspace = workspace
            labels = self._stored_labels(part) if known else self._nearest(part, block, centers)
            block.workspace = None  # the block may be kept beyond this pass
            yield part, block, labels

    def _nearest(self, part: slice, block: Block, centers: Array) -> Array:
        return checked_labels(block, centers)

    def _stored_labels(self, part: slice) -> Array:
        if isinstance(self._streaming_pass, DevicePass) and self._streaming_pass.labels is not None:
            return self._streaming_pass.labels[part]
        return self._stored(self._labels, part)

    def labels(self, centers: Array) -> Iterator[Array]:
        if are_same(self._labelled_by, centers):
            return map(self._stored_labels, self._parts())
        return (labels for _, _, labels in self._labelled(centers))

    def squared_distances(self, centers: Array, keep: bool = True) -> Iterator[tuple[Block, Array]]:
        known = are_same(self._labelled_by, centers)
        if known and self._errors_are_stored:
            for part in self._parts():
                errors = self._stored(self._errors, part).reshape(-1, 1)
                yield self._block(errors, part), self._stored_labels(part)
            return
        yield from ((errors, labels) for _, errors, labels in self._measured(centers, keep))

    def sums(self, centers: Array, layout: LimbLayout) -> Kept:
        """The same pass keeps the labels and distances, which are asked for next."""
        parts = ((block, labels) for block, _, labels in self._measured(centers, keep=True))
        return self.backend.summaries().sums(parts, len(centers), layout)

    def _measured(self, centers: Array, keep: bool) -> Iterator[tuple[Block, Block, Array]]:
        if keep and not are_same(self._labelled_by, centers):
            self._streaming_pass = self._labelled_by = None
        for part, block, labels in self._labelled(centers):
            errors = block.squared_distances(centers, labels)
            if keep:
                self._write(self._errors, part, errors.rows)
                self._write(self._labels, part, labels)
            yield block, errors, labels
        if keep:
            self._labelled_by, self._errors_are_stored = unchanging(centers), True
