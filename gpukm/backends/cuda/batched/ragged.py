"""Problems of different sizes on the device. Each step is one launch for them all."""

import numpy as np

from gpukm.backends.base import Array, Assigner
from gpukm.backends.cuda.batched.block import DeviceRun
from gpukm.backends.cuda.block import CudaBlock
from gpukm.backends.cuda.kmeans.center_state import DeviceCenters
from gpukm.backends.cuda.kmeans.normalized_centers import NormalizedCenters
from gpukm.backends.cuda.kmeans.search import CudaAssigner, Search
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import LaunchConfig
from gpukm.backends.numerics.limbs import LimbLayout


class CudaRaggedBlock:
    """Problem i has the rows and the centers from its own edge up to the next.

    All share one layout. Centers are (all k, d), and labels are numbers among them.
    """

    def __init__(self, block: CudaBlock, row_edges: np.ndarray, center_edges: np.ndarray) -> None:
        self.block, device, tile = block, block.device, sources.constant("FLOAT_TILE")
        counts = -(-np.diff(row_edges) // tile)
        problems = np.arange(len(counts)).repeat(counts)
        places = np.arange(len(problems)) - (counts.cumsum() - counts)[problems]
        self.shape = {
            "row_edges": device.upload(row_edges),
            "center_edges": device.upload(center_edges),
            "tiles": device.upload(
                np.column_stack([problems, row_edges[problems] + tile * places])
            ),
            "tile_count": len(problems),
        }

    def nearest(self, centers: Array) -> Array:
        search = _RaggedSearch(self, centers.shape[0], flags=None)
        search.run(self.block.device.adopt(centers), skip=None)
        return search.labels

    def assigner(self, centers: DeviceCenters) -> Assigner:
        # To the sums this is one problem, so only the search may see the problems' flags.
        flags, centers.skip = centers.skip, None
        return CudaAssigner(_RaggedSearch(self, centers.k, flags), centers)

    def start(
        self, centers: np.ndarray, dtype: np.dtype, layout: LimbLayout, shift_scales: np.ndarray
    ) -> DeviceRun:
        return DeviceRun(self, centers, dtype, layout, shift_scales, self.shape["center_edges"])


class _RaggedSearch(Search):
    def __init__(self, ragged: CudaRaggedBlock, k: int, flags: Array | None) -> None:
        super().__init__(ragged.block, k, tracks=False)
        self._shape, self._flags, tile = ragged.shape, flags, sources.constant("FLOAT_TILE")
        # The last problem's last tile may begin at the last center.
        self._centers = NormalizedCenters(self.block, k, k + tile + -k % 4, self.block.d)

    def set_centers(self, centers: Array, skip: Array | None) -> None:
        self._centers.load(centers)

    def label(self, centers: Array, skip: Array | None) -> None:
        block = self.block
        block.kernel("ragged_nearest")(
            LaunchConfig(blocks=self._shape["tile_count"]),
            rows=block.rows,
            d=block.d,
            **self._shape,
            normalization=block.normalization,
            normalized_centers=self._centers.values,
            centers=centers,
            labels=self.labels,
            skip=self._flags,
        )
