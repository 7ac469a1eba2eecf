"""The cuda backend. Importing it loads neither CuPy nor the driver; `open_cuda` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Backend, Block
from gpukm.backends.cuda.batched.block import CudaBatchedBlock
from gpukm.backends.cuda.block import CudaBlock
from gpukm.backends.cuda.distance_sums import CudaSums
from gpukm.backends.cuda.kmeans.center_state import CudaCenterState
from gpukm.backends.cuda.kmeans.summaries import CudaSummaries
from gpukm.backends.cuda.metrics import CudaPairwise
from gpukm.backends.cuda.mixture.ops import CudaMixtureOps
from gpukm.backends.cuda.points import CudaPoints
from gpukm.backends.cuda.runtime.device import Device
from gpukm.backends.cuda.runtime.discovery import find_device, find_devices
from gpukm.backends.cuda.runtime.variants import prepare_for_fits
from gpukm.backends.cuda.seeding.ops import CudaSeeding
from gpukm.backends.cuda.streaming.prefetch import CudaPrefetcher
from gpukm.backends.cuda.top.search import CudaTopSearch
from gpukm.backends.interfaces.metrics import Metric
from gpukm.backends.interfaces.mixture import Components
from gpukm.backends.numerics.limbs import LimbLayout


class CudaBackend(Backend):
    name = "cuda"
    computes_on_host = False

    def __init__(self, device: Device) -> None:
        self.device = device

    def block(self, rows: Array, weights: np.ndarray | None = None, offset: int = 0) -> CudaBlock:
        on_device = None if weights is None else self.device.upload(weights)
        block = CudaBlock(self.device, self.device.adopt(rows), on_device, offset)
        prepare_for_fits(self.device.compiler, block.rows.dtype)
        if isinstance(rows, np.ndarray) or weights is not None:
            with self.device.selected():  # another thread, on another stream, may use it next
                self.device.stream().synchronize()
        return block

    def center_state(
        self, centers: Array, dtype: np.dtype, layout: LimbLayout, shift_scale: float
    ) -> CudaCenterState:
        return CudaCenterState(self.device, centers, dtype, layout, shift_scale)

    def prefetcher(self, shape: tuple[int, int], dtype: np.dtype) -> CudaPrefetcher:
        return CudaPrefetcher(self, self.device, shape, dtype)

    def seeding(self, block: Any, rng: np.random.Generator) -> CudaSeeding:
        return CudaSeeding(block, rng)

    def summaries(self, values: int = 0) -> CudaSummaries:
        return CudaSummaries(self.device)

    def moving_points(self, points: np.ndarray) -> CudaPoints:
        return CudaPoints(self, points)

    def batched(self, block: Block, count: int) -> CudaBatchedBlock:
        return CudaBatchedBlock(self, block, count)

    def top_search(self, centers: Array, by_product: bool) -> CudaTopSearch:
        return CudaTopSearch(self.device, centers, by_product)

    def pairwise(self, metric: Metric, targets: np.ndarray) -> CudaPairwise:
        return CudaPairwise(self.device, metric, targets)

    def mixture(self, components: Components) -> CudaMixtureOps:
        return CudaMixtureOps(self.device, components)

    def distance_sums(self, metric: Metric, rows: Array, n_slots: int) -> CudaSums:
        return CudaSums(self.device, metric, rows, n_slots)

    def free_bytes(self) -> int:
        return self.device.free_bytes()

    def release_memory(self) -> None:
        self.device.release_pool()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return self.device.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return self.device.filled(shape, dtype)

    def copy_into(self, target: Array, array: Array) -> None:
        self.device.copy_into(target, array)

    def to_host(self, array: Array) -> np.ndarray:
        return self.device.download(self.device.wrap(array))

    def from_host(self, array: np.ndarray) -> Array:
        return self.device.upload(array)


def open_cuda(rows: Array = None) -> Backend:
    """The backend on the GPU that holds `rows`, or else on the current one.

    Raises `BackendUnavailableError`, saying what is missing, if there is no usable GPU.
    """
    return CudaBackend(find_device(rows))


def open_cuda_on(numbers: Sequence[int] | None) -> list[Backend]:
    """The backend on each of these GPUs, or on all."""
    return [CudaBackend(device) for device in find_devices(numbers)]
