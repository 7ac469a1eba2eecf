"""Kernels that read a device array once, and bring the host a few numbers about it."""

import math
from collections.abc import Iterable

import numpy as np

from gpukm.backends.base import Array, Ranges
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, LaunchConfig
from gpukm.runtime.chunks import divide_up


def find_ranges(device: Device, parts: Iterable[Array]) -> Ranges:
    """Of all these rows together, with one wait. Each part may have a first axis of problems."""
    threads, keys = sources.constant("RANGE_THREADS"), None
    for rows in parts:
        *batch, n, d = rows.shape
        keys = device.filled((3, *batch, d), np.uint64) if keys is None else keys
        problems, band = math.prod(batch), max(1, threads // d)
        tiles = problems * divide_up(d, threads)
        shares = min(divide_up(8 * device.multiprocessors, tiles), divide_up(n, 8 * band))
        device.kernel("ranges", **sources.row_macros(rows.dtype))(
            LaunchConfig(blocks=tiles * shares),
            rows=rows,
            problems=problems,
            n=n,
            d=d,
            parts=shares,
            keys=keys,
        )
    found, sign = device.download(keys), np.uint64(2**63)
    values = np.where(found >= sign, found ^ sign, ~found).view(np.float64)
    return Ranges(-values[0], values[1], -values[2])


def hash_rows(device: Device, rows: Array, numbers: np.ndarray | None = None) -> np.ndarray:
    """64 bits for the values of each numbered row; without numbers, for the bytes of every row."""
    count, d = rows.shape[0] if numbers is None else len(numbers), rows.shape[1]
    hashes = device.filled(count, np.uint64)
    device.kernel("hash_rows", **sources.row_macros(rows.dtype))(
        LaunchConfig(threads=32 * count * divide_up(d, sources.constant("HASH_SPAN"))),
        rows=rows,
        d=d,
        numbers=None if numbers is None else device.upload(numbers.astype(np.int64, copy=False)),
        count=count,
        zero=-0.0 if numbers is None else 0.0,
        hashes=hashes,
    )
    return device.download(hashes)
