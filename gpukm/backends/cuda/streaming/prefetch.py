"""Windows that travel through pinned memory on a second stream, beside the kernels."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Backend, Block
from gpukm.backends.cuda.block import CudaBlock
from gpukm.backends.cuda.runtime.device import Device
from gpukm.backends.cuda.streaming.passes import CudaPass
from gpukm.backends.cuda.streaming.pinned import Pinned, pinned_in_place
from gpukm.backends.interfaces.prefetch import ChunkRequest, Prefetcher
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime.first_use import cached_property


class _Sender:
    """Copies loads on the current stream: from where they are if that is pinned, or else through
    a pinned buffer."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._device, self._shape, self._dtype = device, shape, dtype

    @cached_property
    def _buffer(self) -> Pinned:
        return Pinned(self._device.pinned(self._shape, self._dtype))

    def stage(self, read_into: Callable[[np.ndarray], None], target: Array) -> None:
        read_into(values := self._buffer.writable(target.shape[0]))
        self._buffer.send(self._device, values, target)

    def send(self, load: ChunkRequest, pinned: Pinned | None, target: Array) -> None:
        if pinned is None or load.rows is None:
            return self.stage(load.read_into, target)
        return pinned.send(self._device, load.rows, target)


class _DeviceWindow:
    """Two events order the streams: kernels wait for `_filled`, and the next copy for `_left`."""

    pinned: Pinned | None = None  # the rows that loads may come from
    host_rows: Any = None

    def __init__(self, device: Device, shape: tuple[int, int], dtype: np.dtype) -> None:
        self._device = device
        self._rows, self._weights = device.empty(shape, dtype), device.empty(shape[0], np.float64)
        self._row_sender = _Sender(device, shape, dtype)
        self._weight_sender = _Sender(device, shape[:1], self._weights.dtype)
        self._number_sender = _Sender(device, shape[:1], np.dtype(np.int64))
        self.copies = device.new_stream()
        with device.selected():
            # The pool may have taken this memory from kernels that are still queued.
            self._left = device.stream().record()

    def fill(self, load: ChunkRequest) -> None:
        with self._device.selected(), self.copies:
            self.copies.wait_event(self._left)
            rows = self._rows[: load.n_rows]
            if load.numbers is None or self.pinned is None:
                self._row_sender.send(load, self.pinned, rows)
            else:  # the host would gather them at a fraction of the link's rate
                numbers = self._weights[: load.n_rows].view(np.int64)  # free until those come
                self._number_sender.stage(partial(np.copyto, src=load.numbers), numbers)
                self.pinned.gather(self._device, self.host_rows, numbers, rows)
            if load.weights is not None:
                read_into = partial(np.copyto, src=load.weights)
                self._weight_sender.stage(read_into, self._weights[: load.n_rows])
            self._filled = self.copies.record()

    @contextmanager
    def opened(self, load: ChunkRequest) -> Iterator[Block]:
        device, part = self._device, slice(load.n_rows)
        with device.selected():
            device.stream().wait_event(self._filled)
        weights = None if load.weights is None else self._weights[part]
        try:
            yield CudaBlock(device, self._rows[part], weights, load.offset)
        finally:
            with device.selected():
                self._left = device.stream().record()


class CudaPrefetcher(Prefetcher):
    def __init__(
        self, backend: Backend, device: Device, shape: tuple[int, int], dtype: np.dtype
    ) -> None:
        super().__init__(backend, shape, dtype)
        self._device = device
        self._idle: list[_DeviceWindow] = []  # pinning is slow, so passes share their windows

    @cached_property
    def _pinned(self) -> Pinned | None:
        return None if self.host_rows is None else pinned_in_place(self._device, self.host_rows)

    @contextmanager
    def _windows(self) -> Iterator[list[_DeviceWindow]]:
        device, windows, self._idle = self._device, self._idle, []
        windows = windows or [_DeviceWindow(device, self.shape, self.dtype) for _ in range(2)]
        for window in windows:
            window.pinned, window.host_rows = self._pinned, self.host_rows
        try:
            yield windows
        finally:
            with device.selected():
                for window in windows:  # or the pool could give its memory away under a copy
                    device.stream().wait_event(window.copies.record())
            self._idle = windows

    def keep(self, block: Block) -> Callable[[], Block]:
        device, offset = self._device, block.offset
        rows = device.copy(block.rows)
        weights = None if block.weights is None else device.copy(block.weights)
        # A block that lasted would hold on to its float16 copy.
        return lambda: CudaBlock(device, rows, weights, offset)

    def collect(self, loads: Iterable[ChunkRequest], n_rows: int) -> Array:
        device = self._device
        rows, start = device.empty((n_rows, self.shape[1]), self.dtype), 0
        senders = [_Sender(device, self.shape, self.dtype) for _ in range(2)]
        with device.selected():
            try:
                for load, sender in zip(loads, cycle(senders)):
                    sender.send(load, self._pinned, rows[start : (start := start + load.n_rows)])
            finally:
                device.stream().synchronize()
        return rows

    def device_pass(
        self, sample: Any, n_rows: int, k: int, layout: LimbLayout, budget: int
    ) -> CudaPass:
        return CudaPass(sample, self.shape[0], n_rows, k, layout, budget)
