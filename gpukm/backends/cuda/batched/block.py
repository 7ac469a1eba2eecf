"""Many problems on the device. Each step of an iteration is one launch for them all."""

from typing import Any

import numpy as np

from gpukm.backends.base import SHIFT_LIMIT, Array, Assigner, Ranges
from gpukm.backends.cuda.block import CudaBlock
from gpukm.backends.cuda.kmeans.center_state import DeviceCenters
from gpukm.backends.cuda.kmeans.search import CudaAssigner, Search
from gpukm.backends.cuda.runtime.device import MOST_PROBLEMS, LaunchConfig, Replay
from gpukm.backends.cuda.scans import find_ranges, hash_rows
from gpukm.backends.cuda.stored import CudaStored
from gpukm.backends.interfaces.batched import BatchedBlock, BatchedRun, Statuses
from gpukm.backends.numerics import segments
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime import work
from gpukm.runtime.first_use import cached_property

# Above this many products in a pass, a problem fills blocks of its own and repays a screen.
MOST_UNSCREENED_PRODUCTS = 2**21
_BURST = 8  # iterations between two looks from the host


class CudaBatchedBlock(BatchedBlock):
    block: CudaBlock

    @property
    def values(self) -> dict[str, Any]:
        return {"rows": self.block.rows, "count": self.count, "n": self.n, "d": self.d}

    @cached_property
    def _by_problem(self) -> CudaBlock:
        """The same rows, for searches that give each problem its own centers and normalization."""
        whole = self.block
        block = CudaBlock(whole.device, whole.rows, whole.weights, 0, self.count)
        block.screen_limit = whole.screen_limit
        return block

    def _search(self, k: int, tracks: bool) -> Search:
        block = self._by_problem
        if self.n * k * self.d > MOST_UNSCREENED_PRODUCTS and self.count <= MOST_PROBLEMS:
            return block.routes.open(block, k, tracks)
        return _UnscreenedSearch(block, k, tracks=False)

    def assigner(self, centers: DeviceCenters) -> Assigner:
        return CudaAssigner(self._search(centers.k, tracks=True), centers)

    def labels(self, centers: np.ndarray) -> Array:
        search = self._search(centers.shape[1], tracks=False)
        device = self.block.device
        search.run(device.upload(centers.reshape(-1, self.d)), device.filled(self.count, np.int32))
        return search.labels

    def ranges(self) -> Ranges:
        return find_ranges(self.block.device, [self.block.rows.reshape(self.count, self.n, self.d)])

    def squared_distances(self, centers: np.ndarray, labels: Array | None) -> "CudaBatchedBlock":
        block, device = self.block, self.block.device
        errors = device.empty((block.n, 1), np.float64)
        block.kernel("batched_distances")(
            LaunchConfig(threads=block.n),
            **self.values,
            centers=device.adopt(centers),
            k=centers.shape[1],
            labels=labels,
            errors=errors,
        )
        return CudaBatchedBlock(
            self.backend, CudaBlock(device, errors, block.weights, 0), self.count
        )

    def sums(self, labels: Array, k: int, layout: LimbLayout) -> np.ndarray:
        return self.block.sums(labels, k, layout)

    def optimal_centers(self, k: int) -> np.ndarray:
        block, device, count, n = self.block, self.block.device, self.count, self.n
        column = {
            "count": count,
            "n": n,
            "sorted": device.empty((count, n), np.float64),
            "order": device.empty((count, n), np.int32),
        }
        block.kernel("batched_sort")(LaunchConfig(blocks=count), rows=block.rows, **column)
        centers = device.empty((count, k), np.float64)
        device.kernel("batched_segments")(
            LaunchConfig(threads=32 * count, per_multiprocessor=8),
            **column,
            weights=block.weights,
            k=k,
            normal_penalty=segments.NORMAL_PENALTY,
            floats=device.empty((count, segments.FLOATS_PER_VALUE + 1, n + 1), np.float64),
            integers=device.empty((count, segments.INTEGERS_PER_VALUE, n + 1), np.int32),
            centers=centers,
        )
        return device.download(centers)

    def start(
        self, centers: np.ndarray, dtype: np.dtype, layout: LimbLayout, shift_scales: np.ndarray
    ) -> BatchedRun:
        return DeviceRun(self, centers, dtype, layout, shift_scales)


class _UnscreenedSearch(Search):
    """For small problems: every defining distance is measured."""

    def set_centers(self, centers: Array, skip: Array | None) -> None:
        pass

    def label(self, centers: Array, skip: Array | None) -> None:
        block = self.block
        block.kernel("batched_nearest")(
            LaunchConfig(threads=block.n),
            **block.problem_values,
            count=block.problems,
            centers=centers,
            k=self.k,
            labels=self.labels,
            skip=skip,
        )
        self.report_work(skip)


class DeviceRun(BatchedRun):
    """`batch` is a `CudaBatchedBlock` or, with `center_edges` on the device, a ragged one."""

    def __init__(
        self,
        batch: Any,
        centers: np.ndarray,
        dtype: np.dtype,
        layout: LimbLayout,
        shift_scales: np.ndarray,
        center_edges: Array | None = None,
    ) -> None:
        self._device = device = batch.block.device
        self._count = count = len(shift_scales)
        self._centers_shape, (k, d) = centers.shape, centers.shape[-2:]
        self._centers = DeviceCenters(device, centers, layout)
        self._centers.skip = self._skip = device.filled(count, np.int32)
        self._shape = {"count": count, "k": k, "d": d, "shift_limit": SHIFT_LIMIT}
        self._shape["center_edges"] = center_edges
        self._is_single = bool(dtype == np.float32)
        self._shift_scales = device.upload(shift_scales)
        self._state = device.filled((3, count), np.int64)  # iterations, shifts, empty clusters
        self._limits = device.empty(count, np.int64)
        self._done, self._empty = np.zeros(count, np.int64), 0
        self._convergence, self._update = map(
            device.kernel, ("batched_convergence", "batched_update")
        )
        self._replay: Replay | None = None
        self._assigner = batch.assigner(self._centers)
        self._assigner.reassign()
        self.labels = self._assigner.labels()

    def _check_convergence(self, limits: Array | None, force: bool = False) -> None:
        sums = self._centers.limb_sums
        self._convergence(
            LaunchConfig(threads=32 * self._count),
            **self._shape,
            sums=sums.cells,
            limbs=sums.layout.limbs,
            forced=force,
            limits=limits,
            iterations=self._state[0:1],
            shifts=self._state[1:2],
            empty=self._state[2:3],
            skip=self._skip,
        )

    def _iteration(self, force: bool = False) -> None:
        self._move_centers(force)
        self._assigner.reassign()

    def update(self, force: bool) -> None:
        """`CenterState.update` for every problem. The rows are not assigned again."""
        self._device.fill(self._limits, 0x7F)
        self._move_centers(force)

    def _move_centers(self, force: bool) -> None:
        centers = self._centers
        self._check_convergence(self._limits, force)
        self._update(
            LaunchConfig(threads=32 * centers.positions.shape[0]),
            **self._shape,
            **centers.limb_sums.arguments,
            round_to_float=self._is_single,
            shift_scales=self._shift_scales,
            centers=centers.positions,
            shifts=self._state[1:2],
            skip=self._skip,
        )

    def iterate(self, limits: np.ndarray, force: bool = False) -> None:
        with self._device.selected():
            self._limits.set(limits.astype(np.int64))
        if force or work.is_counting():  # counting waits for the device, as no replay can
            self._iteration(force)
            return
        self._replay = self._replay or self._device.record(self._iteration)
        self._replay(max(0, min(_BURST, int((limits - self._done).max()))))

    def relabel(self, labels: np.ndarray) -> None:
        (rows,) = np.nonzero(labels != self._device.download(self.labels))
        self._assigner.relabel(rows, labels[rows])

    def status(self) -> Statuses:
        self._check_convergence(None)
        self._done, shifts, empty = self._device.download(self._state)
        self._empty = int(empty.sum())
        return Statuses(self._done, (self._done > 0) & (shifts <= SHIFT_LIMIT), empty)

    def centers(self) -> np.ndarray:
        return self._device.download(self._centers.positions).reshape(self._centers_shape)

    def sums(self) -> np.ndarray:
        return self._device.download(self._centers.limb_sums.cells)

    def kept_centers(self) -> CudaStored:
        return CudaStored(self._device, self._centers.positions.reshape(self._centers_shape))

    def are_empty(self) -> np.ndarray:
        return self._centers.limb_sums.are_empty(self._empty)

    def fingerprints(self) -> np.ndarray:
        return hash_rows(self._device, self._centers.positions)[:, None]

    def outcome(self) -> tuple[CudaStored, CudaStored]:
        cells = self._centers.limb_sums.cells
        sums = cells.reshape(self._count, self._centers.k, *cells.shape[1:])
        return self.kept_centers(), CudaStored(self._device, sums)
