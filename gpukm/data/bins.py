"""Records that are added in any order and read back bin by bin, in bounded memory."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gpukm.runtime.chunks import slices


class PageFile:
    """Bytes that stay in memory up to `memory_bytes`, and then move to a file without a name."""

    def __init__(self, memory_bytes: int) -> None:
        self._file: Any = tempfile.SpooledTemporaryFile(max(1, memory_bytes), buffering=0)  # noqa: SIM115
        self._end, self._memory_bytes = 0, memory_bytes
        self.lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def new_page(self, n_bytes: int) -> int:
        self._end += n_bytes
        return self._end - n_bytes

    def write(self, offset: int, values: np.ndarray) -> None:
        try:
            if self._end > self._memory_bytes:
                self._file.rollover()
            self._file.seek(offset)
            rest = values.reshape(-1).view(np.uint8)
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        except OSError as error:
            problem = f"{error.strerror}, while regrouping rows; set TMPDIR to move them"
            raise OSError(error.errno, problem, tempfile.gettempdir()) from error

    def read_into(self, offset: int, out: np.ndarray) -> None:
        self._file.seek(offset)
        self._file.readinto(out.reshape(-1).view(np.uint8).data)


class Bins:
    """Each bin is a list of pages, and keeps its records in the order in which they were added.

    A record is `width` values of one type. Records wait in memory until they take `buffer_bytes`,
    so that each write is long. Any thread may add or read.
    """

    def __init__(
        self, file: PageFile, width: int, dtype: Any, page_records: int, buffer_bytes: int = 0
    ) -> None:
        self._file, self._width, self._dtype = file, width, np.dtype(dtype)
        self._record_bytes = width * self._dtype.itemsize
        self._page_records, self._buffer_bytes = max(1, page_records), buffer_bytes
        self._pages: dict[int, list[int]] = defaultdict(list)
        self._counts: dict[int, int] = defaultdict(int)
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_bytes = 0

    def add(self, keys: np.ndarray, records: np.ndarray) -> None:
        """`keys`, of shape (m,), are the bins of `records`, (m, width), which must not change."""
        if not len(keys):
            return
        with self._file.lock:
            self._waiting.append((keys, records))
            self._waiting_bytes += keys.nbytes + records.nbytes + 256
            if self._waiting_bytes >= self._buffer_bytes:
                self._flush()

    def count(self, key: int) -> int:
        with self._file.lock:
            self._flush()
            return self._counts.get(key, 0)

    def read_into(self, key: int, start: int, out: np.ndarray) -> None:
        with self._file.lock:
            self._flush()
            for offset, part in self._places(key, start, len(out)):
                self._file.read_into(offset, out[part])

    def read(self, key: int, part: slice) -> np.ndarray:
        out = np.empty((part.stop - part.start, self._width), self._dtype)
        self.read_into(key, part.start, out)
        return out

    def parts(self, key: int, most_records: int) -> Iterator[np.ndarray]:
        return (self.read(key, part) for part in slices(self.count(key), most_records))

    def _flush(self) -> None:
        if not self._waiting:
            return
        keys, records = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._waiting_bytes = [], 0
        # NumPy sorts keys of up to 16 bits by radix, in a fraction of the time.
        narrow = np.result_type(*map(np.min_scalar_type, (keys.min(), keys.max())))
        order = keys.astype(narrow if narrow.itemsize <= 2 else keys.dtype).argsort(kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            key = int(keys[own[0]])
            start, pages = self._counts[key], self._pages[key]
            self._counts[key] += len(own)
            while len(pages) * self._page_records < self._counts[key]:
                pages.append(self._file.new_page(self._page_records * self._record_bytes))
            for offset, part in self._places(key, start, len(own)):
                self._file.write(offset, records.take(own[part], axis=0))

    def _places(self, key: int, start: int, count: int) -> Iterator[tuple[int, slice]]:
        """Where in the file each part of `count` records from `start` on lies."""
        done = 0
        while done < count:
            page, first = divmod(start + done, self._page_records)
            stop = min(count, done + self._page_records - first)
            yield self._pages[key][page] + first * self._record_bytes, slice(done, stop)
            done = stop
