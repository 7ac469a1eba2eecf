"""Rows on a device, and the arguments that describe them to kernels."""

from typing import Any

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, Kernel, LaunchConfig
from gpukm.backends.numerics.normalization import normalization_sample
from gpukm.runtime.first_use import cached_property

# Kernels list rows, and count the values of 32 rows, in 32 bits.
_MOST_ROWS = 2**32 - 2**16
_MOST_COLUMNS = 2**26


def take_rows(device: Device, rows: Array, numbers: Array, taken: Array) -> None:
    count = numbers.shape[0]
    device.kernel("take")(
        LaunchConfig(threads=32 * count),
        rows=rows,
        row_bytes=taken.nbytes // count,
        numbers=numbers,
        count=count,
        taken=taken,
    )


class DeviceRows:
    """The part of a block that searches and sums build on.

    For a batch, the rows of `problems` equal problems lie end to end.
    """

    is_shifted = True  # whether the normalization moves the origin

    def __init__(
        self, device: Device, rows: Array, weights: Array | None, offset: int, problems: int = 1
    ) -> None:
        self.device, self.rows, self.weights, self.offset = device, rows, weights, offset
        self.problems = problems
        self.screen_limit: int | None = None
        self.n: int = rows.shape[0]
        self.d: int = rows.shape[1]
        if self.n > _MOST_ROWS or self.d > _MOST_COLUMNS:
            raise ValueError(
                f"The cuda backend takes at most {_MOST_ROWS} rows and {_MOST_COLUMNS} columns "
                f"at a time, not {self.n} and {self.d}"
            )
        self.values = {"rows": rows, "n": self.n, "d": self.d}
        self._macros = sources.row_macros(rows.dtype)

    def kernel(self, name: str, **macros: object) -> Kernel:
        """The kernel's variant for this type of rows."""
        return self.device.kernel(name, **self._macros, **macros)

    @property
    def problem_rows(self) -> int:
        return self.n // self.problems

    @property
    def problem_values(self) -> dict[str, Any]:
        """`values`, for a kernel that is launched on `grid`."""
        return self.values | {"n": self.problem_rows}

    def grid(self, **each: int) -> LaunchConfig:
        """A launch with this much work in each problem."""
        return LaunchConfig(**each, problems=self.problems)

    def take(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == 0:
            return np.empty((0, self.d), self.rows.dtype)
        return self.device.download(self.gather(rows))

    def gather(self, rows: Array) -> Array:
        """`take` of at least one row, which stays on the device. Numbers there are not checked."""
        if isinstance(rows, np.ndarray):
            if rows.min() < 0 or rows.max() >= self.n:
                raise IndexError(f"row numbers must be from 0 to {self.n - 1}")
            rows = self.device.upload(rows.astype(np.int64, copy=False))
        taken = self.device.empty((rows.shape[0], self.d), self.rows.dtype)
        take_rows(self.device, self.rows, rows, taken)
        return taken

    def errors(self, centers: Array, labels: Array, numbers: Array | None = None) -> Array:
        """The distance of each numbered row, or of every row, to its center: (n, 1)."""
        n = self.n if numbers is None else numbers.shape[0]
        errors = self.device.empty((n, 1), np.float64)
        self.kernel("squared_distances")(
            LaunchConfig(threads=n),
            **self.values | {"n": n},
            numbers=numbers,
            centers=self.device.adopt(centers),
            labels=labels,
            errors=errors,
        )
        return errors

    @cached_property
    def normalization(self) -> Array:
        """Each problem's values for normalization.cuh. Any finite ones give the same labels."""
        count = len(normalization_sample(self.problem_rows, self.d))
        count = min(count, max(sources.constant("ORIGIN_ROWS"), count // self.problems))
        values = self.device.empty((self.problems, self.d + 2), sources.wide_type(self.rows.dtype))
        self.kernel("measure_normalization")(
            self.grid(blocks=1),
            **self.problem_values,
            count=min(count, sources.constant("NORMALIZATION_ROWS")),
            shifted=self.is_shifted,
            normalization=values,
        )
        return values


class AbsentRows(DeviceRows):
    """Stands for n rows that are not on the device, with the sample's normalization."""

    def __init__(self, sample: DeviceRows, n: int) -> None:
        super().__init__(sample.device, sample.rows[:0], None, 0)
        self.n, self.normalization = n, sample.normalization
