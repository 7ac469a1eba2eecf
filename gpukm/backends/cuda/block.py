"""The primitives on a block of rows in device memory."""

import numpy as np

from gpukm.backends.base import Array, Assigner, Block, Pairs, Ranges
from gpukm.backends.cuda.kmeans.center_state import CudaCenterState, DeviceCenters
from gpukm.backends.cuda.kmeans.rounded import suits_tensor_cores
from gpukm.backends.cuda.kmeans.routes import Routes
from gpukm.backends.cuda.kmeans.search import CudaAssigner
from gpukm.backends.cuda.kmeans.selection import select_largest
from gpukm.backends.cuda.kmeans.sums import DeviceSums
from gpukm.backends.cuda.kmeans.within import find_within
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import LaunchConfig
from gpukm.backends.cuda.scans import find_ranges
from gpukm.backends.cuda.streaming.compact import compact_bytes
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.runtime.chunks import divide_up
from gpukm.runtime.first_use import cached_property

# With fewer centers, a plain pass takes less time than fetching a tenth of the rows.
_FEWEST_CENTERS_FOR_COMPACT = 512
# Of the rows' own size. The rest is for a stream's windows.
_LARGEST_COMPACT_SHARE = 0.75


class CudaBlock(DeviceRows, Block):
    def ranges(self) -> Ranges:
        return find_ranges(self.device, [self.rows])

    @cached_property
    def routes(self) -> Routes:
        return Routes()

    def crowds_out_screen(self, k: int) -> bool:
        return (
            k >= _FEWEST_CENTERS_FOR_COMPACT
            and compact_bytes(self.n, self.d) <= _LARGEST_COMPACT_SHARE * self.rows.nbytes
            and suits_tensor_cores(self)
            and not self.routes.can_screen(self)
        )

    def free_caches(self, screen: bool) -> bool:
        return self.routes.free(self, screen)

    def nearest(self, centers: Array) -> Array:
        search = self.routes.open(self, centers.shape[0], tracks=False)
        search.run(self.device.adopt(centers), skip=None)
        return search.labels

    def checked_nearest(self, centers: Array) -> Array | None:
        as_one_column = find_ranges(self.device, [self.rows.reshape(-1, 1)])
        return self.nearest(centers) if as_one_column.are_valid else None

    def assigner(self, centers: DeviceCenters) -> Assigner:
        return CudaAssigner(self.routes.open(self, centers.k, tracks=True), centers)

    def track(self, state: CudaCenterState) -> Assigner:
        state.tracked_rows += self.n
        return self.assigner(state)

    def squared_distances(self, centers: Array, labels: Array) -> "CudaBlock":
        return CudaBlock(self.device, self.errors(centers, labels), self.weights, self.offset)

    def sqrt(self, dtype: np.dtype) -> Array:
        roots = self.device.empty(self.n, dtype)
        kernel = self.device.kernel("square_roots", OUTPUT_TYPE=sources.c_type(dtype))
        kernel(LaunchConfig(threads=self.n), errors=self.rows, n=self.n, roots=roots)
        return roots

    def normalized(self, squares: Block, dtype: np.dtype) -> Array:
        quotients = self.device.empty((self.n, self.d), dtype)
        self.kernel("divide_rows", OUTPUT_TYPE=sources.C_TYPES[dtype.name])(
            LaunchConfig(threads=self.n * sources.constant("DIVIDING_LANES")),
            **self.values,
            squares=squares.rows,
            quotients=quotients,
        )
        return quotients

    def top_k(self, count: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        return select_largest(self, count, seed)

    def euclidean(self, centers: np.ndarray, dtype: np.dtype) -> Array:
        k = len(centers)
        roots = self.device.empty((self.n, k), dtype)
        rows_per_thread = sources.constant("EXACT_ROWS_PER_WARP")
        columns = max(k, sources.constant("EUCLIDEAN_CENTERS"))
        self.kernel("euclidean", OUTPUT_TYPE=sources.c_type(dtype))(
            LaunchConfig(threads=divide_up(self.n, rows_per_thread) * columns),
            **self.values,
            centers=self.device.adopt(centers),
            k=k,
            roots=roots,
        )
        return roots

    def within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        return find_within(self, centers, limits)

    def sums(self, labels: Array, k: int, layout: LimbLayout) -> np.ndarray:
        sums = DeviceSums(self.device, k, layout)
        sums.add(self, labels)
        return self.device.download(sums.cells)
