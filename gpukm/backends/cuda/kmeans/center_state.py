"""Centers, their sums and the stopping test on the device."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpukm.backends.base import SHIFT_LIMIT, Array, CenterState, Status
from gpukm.backends.cuda.kmeans.sums import DeviceSums
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, LaunchConfig, Replay
from gpukm.backends.cuda.scans import hash_rows
from gpukm.backends.cuda.stored import CudaStored, scale_to_sphere
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime import work
from gpukm.runtime.chunks import divide_up

# A burst of iterations between two looks from the host covers about this many multiplications, so
# that progress and Ctrl-C stay prompt, and few iterations are queued in vain.
_BURST_WORK = 2**45
_SHORTEST_BURST = 2
_LONGEST_BURST = 16


class DeviceCenters:
    """The centers of one problem, (k, d), or of several, (problems, k, d), and their sums."""

    def __init__(self, device: Device, centers: Array, layout: LimbLayout) -> None:
        self.device = device
        self.k, d = centers.shape[-2:]
        given = device.adopt(centers).reshape(-1, d)
        self.positions = given if isinstance(centers, np.ndarray) else device.copy(given)
        self.limb_sums = DeviceSums(device, self.k, layout)
        # A flag for each problem, by which kernels skip their work.
        self.skip: Array | None = None


class CudaCenterState(DeviceCenters, CenterState):
    """Its `skip` is set only while `repeat` makes an iteration."""

    def __init__(
        self,
        device: Device,
        centers: Array,
        dtype: np.dtype,
        layout: LimbLayout,
        shift_scale: float,
    ) -> None:
        super().__init__(device, centers, layout)
        self.tracked_rows = 0
        self._dtype = dtype
        self._shift_scale = float(shift_scale)
        self._state = device.filled(3, np.int64)
        self._skip = device.filled(1, np.int32)
        self._check_convergence = device.kernel("check_convergence")
        self._update_centers = device.kernel("update_centers")
        # A replay holds the bounds, which must go as soon as their owner drops the iteration.
        self._replays = WeakKeyDictionary[Callable[[], None], Replay]()
        self._kept = centers if isinstance(centers, CudaStored) else None  # while they are these
        self._means: Array | None = None  # before they are scaled to unit length
        self._has_updated, self._empty = False, 0

    @property
    def spherical(self) -> bool:
        return self._means is not None

    @spherical.setter
    def spherical(self, value: bool) -> None:
        self._means = self.device.copy(self.positions) if value else None

    def _check(self, deciding: bool, forced: bool = False) -> None:
        k, d = self.positions.shape
        self._check_convergence(
            LaunchConfig(blocks=1),
            sums=self.limb_sums.cells,
            k=k,
            d=d,
            limbs=self.limb_sums.layout.limbs,
            shift_limit=SHIFT_LIMIT,
            deciding=deciding,
            forced=forced,
            iterations=self._state[0:1],
            shift=self._state[1:2],
            empty=self._state[2:3],
            skip=self._skip,
        )

    def update(self, force: bool = False) -> None:
        self._kept, self._has_updated = None, True
        self._check(deciding=True, forced=force)
        k, d = self.positions.shape
        counting = {"shift_scale": self._shift_scale, "shift": self._state[1:2], "skip": self._skip}
        means = self._means
        self._update_centers(
            LaunchConfig(
                threads=k * divide_up(d, sources.constant("UPDATE_COLUMNS")), per_multiprocessor=8
            ),
            **self.limb_sums.arguments,
            k=k,
            d=d,
            round_to_float=self._dtype.itemsize == 4,
            shift_limit=SHIFT_LIMIT,
            centers=self.positions if means is None else means,
            **counting if means is None else counting | {"shift": None},
        )
        if means is not None:
            scale_to_sphere(self.device, means, self._dtype, self.positions, **counting)

    def move_to(self, centers: Array) -> None:
        self._kept = None
        self.device.copy_into(self.positions, self.device.adopt(centers))
        self._kept = centers if isinstance(centers, CudaStored) else None

    def replace_sums(self, sums: Array) -> None:
        self.device.copy_into(self.limb_sums.cells, self.device.adopt(sums))

    def move_rows(self, block: Any, former: Array, clusters: Array) -> None:
        self.limb_sums.move(block, clusters, former)

    def status(self) -> Status:
        self._check(deciding=False)
        iterations, shift, self._empty = self.device.download(self._state).tolist()
        return Status(iterations, iterations > 0 and shift <= SHIFT_LIMIT, self._empty)

    def first_status(self) -> Status:
        return self.status() if self._has_updated else Status(0, False, 0)

    def centers(self) -> np.ndarray:
        return self.device.download(self.positions)

    def sums(self) -> np.ndarray:
        return self.device.download(self.limb_sums.cells)

    def kept_centers(self) -> CudaStored:
        if self._kept is None:
            is_on_sphere = self.spherical and self._dtype == np.float64
            self._kept = CudaStored(self.device, self.device.copy(self.positions), is_on_sphere)
        return self._kept

    def kept_sums(self) -> CudaStored:
        return CudaStored(self.device, self.limb_sums.cells)

    def fingerprint(self) -> int:
        return int(hash_rows(self.device, self.positions.reshape(1, -1))[0])

    def are_empty(self) -> np.ndarray:
        return self.limb_sums.are_empty(self._empty)

    def burst(self, n_rows: int, at_most: int) -> int:
        if work.is_counting():  # which waits for every pass
            return 1
        affordable = _BURST_WORK // max(1, n_rows * math.prod(self.positions.shape))
        return min(at_most, _LONGEST_BURST, max(_SHORTEST_BURST, affordable))

    def repeat(self, iteration: Callable[[], None], at_most: int) -> None:
        """Queue a burst of replays. An `iteration` must always do the same."""
        self._kept, self.skip = None, self._skip
        try:
            if work.is_counting():
                return iteration()
            if (replay := self._replays.get(iteration)) is None:
                replay = self._replays[iteration] = self.device.record(iteration)
        finally:
            self.skip = None
        replay(self.burst(self.tracked_rows, at_most))
