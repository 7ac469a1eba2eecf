"""The numpy backend: the readable definition of every primitive, complete by itself."""

from functools import partial
from typing import Any

import numpy as np

from gpukm.backends.base import Backend, Block
from gpukm.backends.interfaces.distance_sums import DistanceSums
from gpukm.backends.interfaces.metrics import EUCLIDEAN, Metric, PairwiseDistance
from gpukm.backends.interfaces.mixture import Components, MixtureOps
from gpukm.backends.interfaces.points import MovingPoints
from gpukm.backends.interfaces.prefetch import Prefetcher
from gpukm.backends.interfaces.streaming import StreamingPass
from gpukm.backends.interfaces.summaries import Summaries
from gpukm.backends.interfaces.top import TopSearch
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numpy.batched import NumpyBatchedBlock
from gpukm.backends.numpy.block import NumpyBlock
from gpukm.backends.numpy.center_state import NumpyCenterState
from gpukm.backends.numpy.cholesky import eliminate
from gpukm.backends.numpy.coverage import Coverage
from gpukm.backends.numpy.distance_sums import EuclideanTable, TabulatedSums
from gpukm.backends.numpy.metrics import NumpyPairwise
from gpukm.backends.numpy.mixture import NumpyMixtureOps
from gpukm.backends.numpy.seeding import HostSeeding
from gpukm.backends.numpy.sparse import SparseRows
from gpukm.backends.numpy.top import NumpyTopSearch


class NumpyBackend(Backend):
    name = "numpy"

    def block(
        self, rows: np.ndarray, weights: np.ndarray | None = None, offset: int = 0
    ) -> NumpyBlock:
        return NumpyBlock(rows, weights, offset)

    def center_state(
        self, centers: np.ndarray, dtype: np.dtype, layout: LimbLayout, shift_scale: float
    ) -> NumpyCenterState:
        return NumpyCenterState(centers, dtype, layout, shift_scale)

    def streaming_pass(
        self, sample: Any, n_rows: int, k: int, layout: LimbLayout, budget: int
    ) -> StreamingPass:
        return StreamingPass(self, layout)

    def prefetcher(self, shape: tuple[int, int], dtype: np.dtype) -> Prefetcher:
        return Prefetcher(self, shape, dtype)

    def seeding(self, block: Block, rng: np.random.Generator) -> HostSeeding:
        return HostSeeding(self, block, rng)

    def summaries(self, values: int = 0) -> Summaries:
        return Summaries()

    def moving_points(self, points: np.ndarray) -> MovingPoints:
        return MovingPoints(self, points)

    def batched(self, block: Block, count: int) -> NumpyBatchedBlock:
        return NumpyBatchedBlock(self, block, count)

    def top_search(self, centers: np.ndarray, by_product: bool) -> TopSearch:
        return NumpyTopSearch(centers, by_product)

    def pairwise(self, metric: Metric, targets: np.ndarray) -> PairwiseDistance:
        return NumpyPairwise(metric, targets)

    def mixture(self, components: Components) -> MixtureOps:
        return NumpyMixtureOps(components)

    def distance_sums(self, metric: Metric, rows: np.ndarray, n_slots: int) -> DistanceSums:
        if metric.kind == EUCLIDEAN:
            return TabulatedSums(metric, rows, n_slots, EuclideanTable(rows))
        table = partial(self.pairwise(metric, rows).distances, dtype=np.dtype(np.float64))
        return TabulatedSums(metric, rows, n_slots, table)

    # The rest runs on the host only, also beside a GPU.

    def sparse(self, dense: Backend, matrix: Any) -> SparseRows:
        """For a canonical CSR matrix of valid values. `dense` computes on its dense windows."""
        return SparseRows(dense, matrix)

    def coverage(self, distances: np.ndarray, weights: np.ndarray) -> Coverage:
        """For weighing swaps of medoids, given their (k, n) distances to the rows."""
        return Coverage(distances, weights)

    def eliminate(self, work: np.ndarray) -> bool:
        """See `numpy.cholesky.eliminate`."""
        return eliminate(work)
