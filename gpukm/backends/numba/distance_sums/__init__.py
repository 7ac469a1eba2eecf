"""Sums of distances in register tiles, spread over threads a group of rows at a time."""

import numpy as np

from gpukm.backends.interfaces.distance_sums import Segments, TwoWaySums
from gpukm.backends.interfaces.metrics import Metric
from gpukm.backends.numba.arrays import aligned_zeros
from gpukm.backends.numba.distance_sums.tiles import LANES, Job, add_groups
from gpukm.backends.numba.kernels.source import padded
from gpukm.backends.numba.threads import PerThread, spread

_GROUP_ROWS = 128


def _as_doubles(points: np.ndarray) -> np.ndarray:
    if points.dtype == np.float64:
        return points
    doubles = np.empty(points.shape)
    spread(lambda _, a, b: np.copyto(doubles[a:b], points[a:b]), len(points), points.shape[1])
    return doubles


class NumbaSums(TwoWaySums):
    rows_at_once = 2**14

    def __init__(self, metric: Metric, rows: np.ndarray, n_slots: int) -> None:
        super().__init__(metric, rows, n_slots)
        self._rows = _as_doubles(rows)
        # An odd number of cache lines apart, so that the slots do not evict each other.
        pitch = padded(len(rows), 16) + 8
        self._sums = aligned_zeros(n_slots * pitch, np.float64).reshape(n_slots, pitch)

    def add(self, targets: np.ndarray, runs: Segments) -> None:
        n = len(self.rows)
        self._add(targets, runs, np.append(np.arange(0, n, _GROUP_ROWS), n), None)

    def add_both_ways(self, targets: np.ndarray, runs: Segments, groups: np.ndarray) -> np.ndarray:
        back = np.empty((len(groups) - 1, len(targets)))
        self._add(targets, runs, groups, back)
        return back

    def _add(
        self, targets: np.ndarray, runs: Segments, groups: np.ndarray, back: np.ndarray | None
    ) -> None:
        m, width = targets.shape
        ends = np.full(m, -1, np.int32)
        ends[runs.edges[1:] - 1] = np.arange(len(runs.slots))
        job = Job(
            self.metric.kind,
            self._rows,
            _as_doubles(targets),
            m,
            width,
            ends,
            runs.slots,
            runs.slots.shape[1],
            self._sums,
            self._sums.shape[1],
        )
        longest = padded(int(np.diff(groups).max()), LANES)
        room = PerThread(aligned_zeros, longest * (width + 1), np.float64)
        spread(
            lambda thread, *span: add_groups(job, groups, back, room[thread], *span),
            len(groups) - 1,
            longest * m * (width + 8) / 50,
        )

    def sums(self) -> np.ndarray:
        return self._sums[:, : len(self.rows)]
