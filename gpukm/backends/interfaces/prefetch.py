"""Bringing host rows to a backend through two windows: one is filled while the other is in use."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from typing import NamedTuple, Protocol

import numpy as np

from gpukm.backends.base import Array, Backend, Block
from gpukm.backends.interfaces.stored import Kept, StoredArray
from gpukm.backends.interfaces.streaming import StreamingPass
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime.pools import borrowed_pool


class ChunkRequest(NamedTuple):
    """The rows for one window."""

    n_rows: int
    read_into: Callable[[np.ndarray], None]
    weights: np.ndarray | None
    offset: int
    rows: np.ndarray | None = None  # the same rows, if they are a slice of `Prefetcher.host_rows`
    numbers: np.ndarray | None = None  # or which of those they are


class Window(Protocol):
    def fill(self, load: ChunkRequest) -> None:
        """Called on the reading thread, while the window is not open."""

    def opened(self, load: ChunkRequest) -> AbstractContextManager[Block]:
        """The rows that were filled in."""


class DevicePass(ABC):
    """A `StreamingPass` that keeps labels to itself, so the host waits for no block."""

    kept_bytes: int
    labels: Array | None  # of all rows after a pass, if there is room for them
    screened_rows: (
        int  # after `set_centers`: the first rows, which need `screen` instead of `process`
    )

    @abstractmethod
    def set_centers(self, centers: Kept) -> None:
        """Begin a pass."""

    @abstractmethod
    def screen(self) -> np.ndarray:
        """Label the screened rows, and list in order those whose values `settle` must see.

        If they are too many, it may list none, and set `screened_rows` to zero for this pass.
        """

    @abstractmethod
    def settle(self, block: Block) -> None:
        """Take the next of the listed rows."""

    @abstractmethod
    def process(self, block: Block, position: int) -> None:
        """Take the block at this row of the stream."""

    @abstractmethod
    def sums(self) -> StoredArray:
        """After a pass: each cluster's exact sums over all rows."""


class _HostWindow:
    def __init__(self, backend: Backend, shape: tuple[int, int], dtype: np.dtype) -> None:
        self._backend, self._rows = backend, np.empty(shape, dtype)

    def fill(self, load: ChunkRequest) -> None:
        load.read_into(self._rows[: load.n_rows])

    def opened(self, load: ChunkRequest) -> AbstractContextManager[Block]:
        rows = self._rows[: load.n_rows]
        return nullcontext(self._backend.block(rows, load.weights, load.offset))


class Prefetcher:
    """Windows of this shape and type. This one serves a backend that computes on the host."""

    host_rows: np.ndarray | None = None  # what loads are cut from, if that is one array in memory

    def __init__(self, backend: Backend, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.backend, self.shape, self.dtype = backend, shape, dtype

    def _windows(self) -> AbstractContextManager[Sequence[Window]]:
        return nullcontext([_HostWindow(self.backend, self.shape, self.dtype) for _ in range(2)])

    def carry(self, loads: Iterable[ChunkRequest]) -> Iterator[Block]:
        """A block for each load, which is overwritten once the next is asked for."""
        coming: deque[tuple[Future[None], Window, ChunkRequest]] = deque()

        def deliver() -> Iterator[Block]:
            filled, window, load = coming.popleft()
            filled.result()
            with window.opened(load) as block:
                yield block

        with self._windows() as windows, borrowed_pool(1, "gpukm-read") as reader:
            for load, window in zip(loads, cycle(windows)):
                coming.append((reader.submit(window.fill, load), window, load))
                if len(coming) == len(windows):
                    yield from deliver()
            while coming:
                yield from deliver()

    def keep(self, block: Block) -> Callable[[], Block]:
        """Copy a block that was carried, and return what gives it again."""
        kept = self.backend.block(block.rows.copy(), block.weights, block.offset)
        return lambda: kept

    def collect(self, loads: Iterable[ChunkRequest], n_rows: int) -> Array:
        """The rows of all loads as one array."""
        rows, start = np.empty((n_rows, self.shape[1]), self.dtype), 0
        for load in loads:
            load.read_into(rows[start : (start := start + load.n_rows)])
        return rows

    def device_pass(
        self, sample: Block, n_rows: int, k: int, layout: LimbLayout, budget: int
    ) -> StreamingPass | DevicePass:
        """`Backend.streaming_pass`, for blocks that come this way."""
        return self.backend.streaming_pass(sample, n_rows, k, layout, budget)
