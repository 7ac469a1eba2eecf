"""Problems that differ in their numbers of rows and of centers. Each gets the bytes it would alone.

A GPU takes many at once, as `RaggedProblems`. The host takes each as a `OneProblem` on a thread,
whose cache then holds the problem's rows from the first step to the last.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Block
from gpukm.backends.numpy.block import NumpyBlock
from gpukm.data import reductions
from gpukm.data.batched import BatchedLloydState
from gpukm.data.dataset import Dataset
from gpukm.data.lloyd_state import LloydState, start_lloyd
from gpukm.data.shards.base import Shard
from gpukm.runtime.first_use import LOADING


def _far_from(shard: Shard, point: np.ndarray, count: int, key: int) -> reductions.Ranking:
    def ranking(block: Block) -> reductions.Ranking:
        labels = shard.backend.from_host(np.zeros(block.rows.shape[0], np.int32))
        rows, priorities = block.squared_distances(point, labels).top_k(count, key)
        return rows + block.offset, priorities

    return reductions.merge_rankings(map(ranking, shard.blocks()), count)


class OneProblem:
    def __init__(self, data: Dataset, k: int) -> None:
        self.data, self.backend, self.k = data, data.backend, k

    def far_rows(self, points: np.ndarray, keys: list[int]) -> tuple[Array, np.ndarray]:
        """Up to k rows of each problem, drawn by weight times distance to its point; how many."""
        rankings = self.data.map(_far_from, points, self.k, keys[0])
        rows = self.data.take(reductions.merge_rankings(rankings, self.k)[0])
        return rows, np.array([len(rows)])

    def start(self, centers: Array, shift_scale: float) -> LloydState:
        return start_lloyd(self.data, centers, shift_scale)

    def measure(self, centers: Array) -> tuple[np.ndarray, np.ndarray]:
        """For resident rows: the nearest of their own problem's centers, and the distance to it."""
        (block,), to_host = self.data.shards[0].blocks(), self.data.backend.to_host
        labels = block.nearest(centers)
        return to_host(labels), to_host(block.squared_distances(centers, labels).rows)[:, 0]


class RaggedProblems:
    """The rows lie end to end, as do the centers. `like` is the data set that they come from."""

    def __init__(
        self,
        like: Dataset,
        rows: Array,
        weights: np.ndarray | None,
        row_counts: list[int],
        ks: list[int],
    ) -> None:
        with LOADING:
            from gpukm.backends.cuda.batched.ragged import CudaRaggedBlock

        self.like, self.backend, self.width, self.weights = like, like.backend, like.width, weights
        self.row_edges, self.center_edges = np.cumsum([0, *row_counts]), np.cumsum([0, *ks])
        flat: Any = self.backend.block(rows, weights)
        self.flat = flat
        self.block = CudaRaggedBlock(flat, self.row_edges, self.center_edges)

    def errors(self, centers: Array, labels: Array) -> list[NumpyBlock]:
        """Each problem's distances to these centers, on the host."""
        errors = self.backend.to_host(self.flat.squared_distances(centers, labels).rows)
        return [
            NumpyBlock(errors[a:b], None if self.weights is None else self.weights[a:b], 0)
            for a, b in pairwise(self.row_edges)
        ]

    def far_rows(self, points: np.ndarray, keys: list[int]) -> tuple[Array, np.ndarray]:
        owners = np.arange(len(points), dtype=np.int32).repeat(np.diff(self.row_edges))
        errors, ks = self.errors(points, self.backend.from_host(owners)), np.diff(self.center_edges)
        each = zip(errors, ks.tolist(), keys, self.row_edges, strict=False)
        rows = [first + own.top_k(k, key)[0] for own, k, key, first in each]
        counts = np.array([*map(len, rows)])
        return self.flat.gather(np.concatenate(rows)) if counts.any() else None, counts

    def start(self, centers: Array, shift_scale: float) -> "RaggedLloydState":
        return RaggedLloydState(self, centers, shift_scale)

    def measure(self, centers: Array) -> tuple[np.ndarray, np.ndarray]:
        labels = self.block.nearest(centers)
        errors = self.backend.to_host(self.flat.squared_distances(centers, labels).rows)[:, 0]
        firsts = self.center_edges[:-1].repeat(np.diff(self.row_edges))
        return self.backend.to_host(labels) - firsts, errors


class RaggedLloydState(BatchedLloydState):
    data: Any

    def __init__(self, problems: RaggedProblems, centers: Array, shift_scale: float) -> None:
        like, self.data, self.center_edges = problems.like, problems, problems.center_edges
        rounded = like.backend.summaries().rounded(centers, like.center_type, spherical=False)
        shift_scales = np.full(len(self.center_edges) - 1, shift_scale)
        self.state = problems.block.start(rounded, like.center_type, like.layout, shift_scales)

    def iterate_after_moving(
        self, rows: np.ndarray, clusters: np.ndarray, which: np.ndarray
    ) -> None:
        problems = self.data.row_edges.searchsorted(rows, "right") - 1
        super().iterate_after_moving(rows, self.center_edges[problems] + clusters, which)

    def farthest(self, count: int, problems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = self.data.errors(self.state.kept_centers(), self.state.labels)
        rows, distances = (
            np.zeros((len(problems), count), np.int64),
            np.zeros((len(problems), count)),
        )
        for place, problem in enumerate(problems):
            far, own = errors[problem].top_k(count, None)
            rows[place, : len(far)], distances[place, : len(far)] = far, own
        return rows + self.data.row_edges[problems, None], distances
