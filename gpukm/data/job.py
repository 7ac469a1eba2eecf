"""Deciding whether a backend's share of the rows stays in its memory or is streamed.

A memory limit covers what gpukm allocates, on the host and on each device; not the caller's own
arrays, nor a result that is asked for whole. Resident rows get the rest of it for their rounded
copy and then their bounds. So an array in memory has as many bounds as a stream under limit L when
its own limit is about L plus two bytes for each value and sixteen for each row.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpukm.backends.base import Array, Backend, Block, DeviceMemoryError, is_on_device
from gpukm.data import memory
from gpukm.data.inputs.arrays import center_type
from gpukm.data.inputs.directions import UnitSource, unit_rows
from gpukm.data.inputs.sources import RowSource, SlicedSource
from gpukm.data.inputs.sparse_source import SparseSource
from gpukm.data.memory import MemoryLimitError
from gpukm.data.shards.base import ResidentShard, Shard
from gpukm.data.shards.directions import DirectionShard
from gpukm.data.shards.sparse import SparseShard, check_sparse, least_sparse_bytes
from gpukm.data.shards.streamed import StreamedShard, least_streaming_bytes, read_whole
from gpukm.runtime.host_memory import free_host_bytes

DEFAULT_SHARE = 0.75  # of free memory
_NEVER_SHORT_BYTES = 2**25  # a job this small is not worth asking how much is free
_AMPLE_BYTES = 2**29  # the budget of such a job, of which it takes what it needs
_EXACT_SHARE = 4  # of the memory that a cosine job can spare, for its rows in float64
_BYTES_BESIDE_A_ROW = 16  # two labels and an error


class Job:
    """What is to be done, and within how much memory."""

    def __init__(
        self,
        k: int,
        passes: int,
        limit: int | None,
        spherical: bool = False,
        draws_coreset: bool | str = True,
        lends_memory: bool = False,
        is_accepted: bool = False,
    ) -> None:
        """A job `is_accepted` if a larger one has allowed for it. It is then never refused."""
        self.k, self.passes, self.limit, self.spherical = k, passes, limit, spherical
        self.draws_coreset = passes > 1 and draws_coreset
        self.lends_memory, self.is_accepted = lends_memory, is_accepted
        self.held_bytes = 0  # the most that a shard so far may keep between two runs

    def row_type(self, given: np.dtype) -> np.dtype:
        """The type in which rows of the given type are held."""
        return center_type(given) if self.spherical else given

    def hold(self, backend: Backend, rows: Array, span: range, weights: np.ndarray | None) -> Shard:
        """Rows `span` of an array or source, with their weights: resident if they fit."""
        if is_on_device(rows):
            return self._hold_on_device(backend, rows, span, weights)
        n, width = rows.shape
        given = source = rows if isinstance(rows, RowSource) else SlicedSource(rows, rows.dtype)
        if isinstance(given, SparseSource):
            check_sparse(given, backend, self.spherical)
            source = given.directions(self.row_type(given.dtype)) if self.spherical else given
        elif self.spherical:
            source = UnitSource(given)
        item_size = source.dtype.itemsize
        in_place = backend.computes_on_host and type(rows) is np.ndarray and not self.spherical
        state = len(span) * (_BYTES_BESIDE_A_ROW + (0 if in_place else width * item_size))
        limbs = memory.usual_limbs(item_size, weights is not None) if self.passes > 1 else 0
        fixed = memory.fixed_bytes(self.k, width, limbs, self.spherical)
        fixed += 0 if weights is None else 2 * weights.nbytes
        seeding = bool(self.draws_coreset) * memory.seeding_bytes(n, self.k, width, item_size)
        if self.draws_coreset == "tree":
            seeding = memory.tree_seeding_bytes(n, self.k, width)
        reserved = fixed + seeding

        limit = self.limit
        if limit is None and state + reserved > _NEVER_SHORT_BYTES:
            limit = int(DEFAULT_SHARE * backend.free_bytes())
        if isinstance(source, SparseSource):
            windows = least_sparse_bytes(source, len(span))
        else:
            windows = least_streaming_bytes(source)
        is_rounded = self.spherical and source.dtype != np.float64
        # One pass has no use for a copy, except as the quickest way through few rows.
        wants_copy = self.passes > 1 or (state < _NEVER_SHORT_BYTES and not is_rounded)
        if self.lends_memory:
            wants_copy = state < _NEVER_SHORT_BYTES and self.limit is None
        is_resident = source.may_be_whole and (in_place or wants_copy)
        is_resident &= limit is None or state + reserved <= limit
        limit = limit or max(state, windows) + reserved + _AMPLE_BYTES
        least = reserved + (state if is_resident else windows)
        limit = max(limit, least * self.is_accepted)
        if least > limit:
            what = "memory_limit" if self.limit else "Free memory"
            raise MemoryLimitError(
                f"{what} is too small for {self.k} centers of {width} columns: "
                f"they need {memory.describe_bytes(least)}, with few rows held at a time"
            )
        for_exact = is_rounded * (limit - least) // _EXACT_SHARE
        host_budget = self._host_budget(backend, len(span) / n, state, reserved + for_exact)
        budget = limit - reserved - for_exact
        if not self.lends_memory:
            self.held_bytes = max(self.held_bytes, limit - reserved)

        def as_stream() -> Shard:
            """For rows that seemed to fit a device, and did not."""
            free = int(DEFAULT_SHARE * backend.free_bytes()) - reserved
            room = max(0, min(budget, free))
            return StreamedShard(backend, source, span, weights, room, host_budget)

        # A device scales the rows itself if it has room for them twice. It then keeps them for the
        # exact distances too.
        copy_bytes = self.spherical * len(span) * width * given.dtype.itemsize
        scales_on_device = 0 < copy_bytes <= (budget - state) // 2 and not backend.computes_on_host
        copies = []

        def load() -> Block:
            if not scales_on_device:
                rows = read_whole(backend, source, span, host_budget)
                return backend.block(rows, weights, span.start)
            copy = backend.block(read_whole(backend, given, span, host_budget)).rows
            block = backend.block(unit_rows(backend, copy, span.start), weights, span.start)
            copies.append(copy)
            return block

        shard: Shard
        if isinstance(source, SparseSource):
            shard = SparseShard(backend, source, span, weights, budget - windows)
        elif is_resident:
            spare = None if self.limit is None else budget + seeding - state
            spare = spare and spare - scales_on_device * is_rounded * copy_bytes
            shard = _resident_or_streamed(load, backend, spare, as_stream)
            if isinstance(shard, ResidentShard) and shard.keeps_centers and len(span) < n:
                shard.host_rows = source if source.is_in_memory else None
        else:
            shard = StreamedShard(backend, source, span, weights, budget, host_budget)
        if is_rounded:
            # Seeding is over when these rows are used, and a single pass uses no others.
            room = for_exact + seeding if self.passes > 1 else limit - least
            shard.exact = self._exact(backend, given, span, weights, room, host_budget, *copies)
        return shard

    def _hold_on_device(
        self, backend: Backend, rows: Array, span: range, weights: np.ndarray | None
    ) -> Shard:
        block = given = backend.block(rows, weights, span.start)
        if self.spherical:
            block = backend.block(unit_rows(backend, given.rows), weights, span.start)
        block.screen_limit = self.limit
        shard = ResidentShard(backend, [block])
        if self.spherical and block.rows.dtype != np.float64:
            room = min(self.limit or 2**62, backend.free_bytes() // 2)
            shard.exact = self._exact(backend, given.rows, span, weights, room, room)
        return shard

    def _exact(
        self,
        backend: Backend,
        rows: RowSource | Array,
        span: range,
        weights: np.ndarray | None,
        budget: int,
        host_budget: int,
        copy: Array | None = None,
    ) -> Shard:
        if isinstance(rows, SparseSource):
            return SparseShard(backend, rows.directions(np.dtype("f8")), span, weights, budget)
        return DirectionShard(backend, rows, span, weights, self.k, budget, host_budget, copy)

    def _host_budget(self, backend: Backend, share: float, size: int, reserved: int) -> int:
        """The host memory for a device's share of the rows, which take `size` bytes."""
        if self.limit is not None:
            return int(share * (self.limit - reserved))
        if backend.computes_on_host or size <= _NEVER_SHORT_BYTES:
            return _NEVER_SHORT_BYTES
        return int(share * (DEFAULT_SHARE * free_host_bytes() - reserved))


def _resident_or_streamed(
    load: Callable[[], Block], backend: Backend, spare: int | None, as_stream: Callable[[], Shard]
) -> Shard:
    with suppress(DeviceMemoryError):
        block = load()
        block.screen_limit = spare
        shard = ResidentShard(backend, [block])
        shard.as_stream = as_stream
        return shard
    return as_stream()
