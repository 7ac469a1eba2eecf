"""`MovingPoints` on the device."""

from typing import Any

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime.device import LaunchConfig
from gpukm.backends.interfaces.points import MovingPoints


class CudaPoints(MovingPoints):
    def __init__(self, backend: Any, points: np.ndarray) -> None:
        self.backend, self._device = backend, backend.device
        self.values = backend.summaries().narrowed(points, np.dtype(np.float64))

    def _as_rows(self, values: Array) -> DeviceRows:
        return DeviceRows(self._device, self._device.adopt(values), None, 0)

    def _numbers(self, numbers: np.ndarray, dtype: type = np.int64) -> Array:
        return self._device.upload(numbers.astype(dtype, copy=False))

    def repeat(self, counts: np.ndarray) -> None:
        self.values = self._as_rows(self.values).gather(np.arange(len(counts)).repeat(counts))

    def keep(self, flags: np.ndarray) -> None:
        if not flags.all():
            self.repeat(flags)

    def move(self, which: np.ndarray, rows: Array, toward: np.ndarray, shares: np.ndarray) -> None:
        if not len(which):
            return
        own = self._as_rows(rows)
        own.kernel("move_points")(
            LaunchConfig(threads=32 * len(which)),
            rows=own.rows,
            d=own.d,
            count=len(which),
            which=self._numbers(which),
            toward=self._numbers(toward),
            shares=self._device.upload(shares),
            points=self.values,
        )

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if not len(first):
            return np.empty(0)
        own, labels = self._as_rows(self.values), self._numbers(second, np.int32)
        return self._device.download(own.errors(self.values, labels, self._numbers(first)))[:, 0]
