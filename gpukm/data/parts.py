"""A data set's rows, regrouped into parts that can each be read without a pass over all rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.base import Array
from gpukm.data.bins import Bins, PageFile
from gpukm.data.dataset import Dataset
from gpukm.data.inputs.sources import RowSource
from gpukm.data.sampling import TakenRows
from gpukm.data.shards.base import ResidentShard

_PAGES_PER_PART = 8  # on average, so that the last pages waste little
_MOST_BUFFER_BYTES = 2**24

# Rows of a part, by their positions in it.
Which = slice | np.ndarray


class _Bin(RowSource):
    def __init__(self, bins: Bins, key: int, width: int, dtype: np.dtype) -> None:
        self._bins, self._key, self.shape, self.dtype = bins, key, (bins.count(key), width), dtype

    def read_into(self, start: int, out: np.ndarray) -> None:
        self._bins.read_into(self._key, start, out)

    def read(self, which: Which) -> np.ndarray:
        if isinstance(which, slice):
            return self.whole(range(which.start, which.stop))
        return self.take(which)


class Parts:
    """At first all rows, or those of `sample`, are one part.

    Parts list their rows' numbers, in order. Rows that would be slow to pick out, as from a file,
    are also copied, part by part. Both go to a temporary file if they outgrow their memory.
    """

    _numbers: Bins | None = None
    _values: Bins | None = None

    def __init__(self, data: Dataset, sample: np.ndarray | None = None) -> None:
        self.data, self._sample, source = data, sample, data.source
        self._n_rows = data.n_rows if sample is None else len(sample)
        is_resident = bool(data.shards) and all(isinstance(s, ResidentShard) for s in data.shards)
        self.is_in_memory = source is None or source.is_in_memory or is_resident
        sole = data.sole_resident
        self._block: Any = sole.resident[0] if sole and len(sole.resident) == 1 else None
        self.is_on_device = self._block is not None and not data.backend.computes_on_host

    def emptied(self, file: PageFile, count: int, buffer_bytes: int) -> "Parts":
        """Room for the same rows in this many parts, for `add` to fill."""
        data, parts = self.data, Parts(self.data, self._sample)
        page = self._n_rows // (count * _PAGES_PER_PART)
        parts._numbers = Bins(file, 1, np.int64, page, min(buffer_bytes, _MOST_BUFFER_BYTES))
        if not self.is_in_memory:
            parts._values = Bins(file, data.width, data.row_type, page)
        return parts

    def add(self, parts: np.ndarray, numbers: np.ndarray, values: np.ndarray | None) -> None:
        """`values` are needed only if the rows are not in memory."""
        assert self._numbers is not None
        self._numbers.add(parts, numbers[:, None])
        if self._values is not None and values is not None:
            self._values.add(parts, values)

    def size(self, part: int) -> int:
        return self._n_rows if self._numbers is None else self._numbers.count(part)

    def numbers(self, part: int, which: Which) -> np.ndarray:
        """These rows' numbers in the data set."""
        if self._numbers is not None:
            return _Bin(self._numbers, part, 1, np.dtype(np.int64)).read(which)[:, 0]
        if self._sample is not None:
            return self._sample[which]
        return np.arange(which.start, which.stop) if isinstance(which, slice) else which

    def on_host(self, part: int, which: Which) -> np.ndarray:
        if self._values is not None:
            return _Bin(self._values, part, self.data.width, self.data.row_type).read(which)
        return self.data.take(self.numbers(part, which))

    def rows(self, wanted: Sequence[tuple[int, Which]]) -> Array:
        """These rows of these parts, end to end. Those that are on a device stay there."""
        (_, first), *others = wanted
        is_span = isinstance(first, slice) and self._numbers is None and self._sample is None
        if self._block is not None and is_span and not others:
            return self._block.rows[first]
        if self._values is not None:
            each = [self.on_host(*own) for own in wanted]
            return np.concatenate(each) if others else each[0]
        numbers = np.concatenate([self.numbers(*own) for own in wanted])
        return self._block.gather(numbers) if self.is_on_device else self.data.take(numbers)

    def source(self, part: int, which: Which) -> RowSource:
        """For more rows than memory holds."""
        positions = range(which.start, which.stop) if isinstance(which, slice) else which
        return TakenRows(partial(self.on_host, part), positions, self.data)
