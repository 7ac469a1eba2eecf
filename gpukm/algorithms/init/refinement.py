"""A search past the first local optimum, on a coreset of the rows.

Each cycle adds a few centers where the error is high, lets Lloyd's algorithm settle them, merges
as many cheap pairs, and settles again (after Fritzke's breathing k-means). A cycle that lowers the
inertia is kept. Cycles begin broad and greedy; once those fail they turn small and random. Effort
is counted in work, never by the clock, so a seed fixes the result.
"""

import math

import numpy as np

from gpukm.algorithms.lloyd import lloyd, shift_scale_for
from gpukm.backends.base import Array
from gpukm.backends.dispatch import row_work
from gpukm.backends.interfaces.seeding import Solution
from gpukm.backends.numpy.merging import squared_distances
from gpukm.data.dataset import Dataset
from gpukm.data.lloyd_state import LloydState, start_lloyd

# Work is counted as `backends.dispatch` counts it. At effort 1 a search may spend a fixed amount,
# which is thorough for small data, and so many passes over the whole data set, or over a sample
# if that is less: past them, it would only fit the sample's accidents.
_FIXED_WORK = 5e7
_PASSES = 20
_MOST_SAMPLE_PASSES, _SAMPLE_PASSES_PER_ROW_OF_A_CLUSTER = 400, 6
_WORK_PER_PASS = 1e5  # besides the rows
_PLAIN_PASS_COST = 8  # of measuring every pair, beside screening it

# In a row, after which the search gives up. On a sample, late gains are mostly its accidents.
_FAILURES_PER_CENTER, _FAILURES_PER_CENTER_ON_A_SAMPLE = 5, 3
_FIRST_SHARE = 0.15  # of the centers, moved in the first cycle
_LEAST_GAIN = 1e-4  # of the inertia, for a cycle to count as a success
_TOLERANCE = 3e-4  # a center's squared shift, over a row's mean error
_ITERATIONS_GROWN, _LEAST_ITERATIONS, _MOST_ITERATIONS = 3, 8, 20
_MOST_PAIRS_FOR_TRANSFERS = 10_000
_MOST_TRANSFERS = 10
_UNEVEN_ERROR = 5  # times that of the mean cluster


def refined(
    sample: Dataset, centers: Array, n_rows: int, effort: int, rng: np.random.Generator
) -> Array:
    """Better centers for a resident `sample` of a data set of `n_rows` rows."""
    k = centers.shape[0]
    if k == 1 or k == sample.n_rows:
        return centers
    search = Search(sample, rng)
    passes = min(_MOST_SAMPLE_PASSES, _SAMPLE_PASSES_PER_ROW_OF_A_CLUSTER * sample.n_rows // k)
    rows_passed = min(_PASSES * n_rows, passes * sample.n_rows)
    budget = effort * (effort * _FIXED_WORK + search.work_of(rows_passed, k))
    affordable = budget // (4 * search.work_of(sample.n_rows, k))
    iterations = int(min(max(affordable, _LEAST_ITERATIONS), _MOST_ITERATIONS))
    best = search.settle(centers, iterations)
    breadth, failures = min(max(5, int(_FIRST_SHARE * k)), k // 2), 0
    patience = _FAILURES_PER_CENTER_ON_A_SAMPLE if sample.n_rows < n_rows else _FAILURES_PER_CENTER
    while search.work < budget and failures < effort * patience * k and best.inertia > 0:
        moves = breadth or int(rng.integers(1, max(3, k // 20), endpoint=True))
        # Greedy choices suit many centers; with few, only random ones reach the last optimum.
        randomness = 0.0 if breadth else min(1.5, 30 / k) * 2 * rng.random()
        greedy = breadth or rng.random() < k / (k + 50)
        grow = search.ops.with_splits if greedy else search.ops.with_far_rows
        grown = search.settle(grow(best, min(moves, k) if greedy else moves), _ITERATIONS_GROWN)
        trial = search.settle(search.merged(grown, k, randomness), iterations)
        if trial.inertia < best.inertia * (1 - _LEAST_GAIN):
            failures = 0
        else:
            failures, breadth = failures + 1, breadth // 2
        best = min(best, trial, key=lambda solution: solution.inertia)
    return best.centers


def is_uneven(sample: Dataset, centers: Array, rng: np.random.Generator) -> bool:
    """Whether a cluster has far more error than most, as when distant rows lack a center."""
    backend, (block,) = sample.backend, sample.shards[0].blocks()
    solution = backend.seeding(block, rng).measure(centers, block.nearest(centers))
    errors = backend.to_host(solution.cluster_errors)
    return bool(errors.max() * len(errors) > _UNEVEN_ERROR * math.fsum(errors))


class Search:
    def __init__(self, sample: Dataset, rng: np.random.Generator) -> None:
        self.sample, (self._block,) = sample, sample.shards[0].blocks()
        self.ops = sample.backend.seeding(self._block, rng)
        self._last: Solution | None = None
        self.work = 0.0

    def work_of(self, n_rows: int, k: int) -> float:
        return n_rows * row_work(k, self.sample.width)

    def settle(self, centers: Array, iterations: int) -> Solution:
        sample, k = self.sample, centers.shape[0]
        run = start_lloyd(sample, centers, self._shift_scale())
        passes = 2 + lloyd(run, iterations, None)
        if iterations > _ITERATIONS_GROWN and sample.n_rows * k <= _MOST_PAIRS_FOR_TRANSFERS:
            for _ in range(_MOST_TRANSFERS):
                if not self._transfer_a_row(run):
                    break
                passes = 2 + lloyd(run, passes + iterations, None)
        self.work += passes * (self.work_of(sample.n_rows, k) + _WORK_PER_PASS)

        centers = run.outcome()[0]
        run.close()
        (labels,) = sample.shards[0].labels(centers)
        self._last = self.ops.measure(centers, labels)
        return self._last

    def _shift_scale(self) -> float:
        """From the last solution. It is asked for late, when the host has waited anyway."""
        if self._last is None:
            return shift_scale_for(0)
        k, inertia = self._last.centers.shape[0], self._last.inertia
        return shift_scale_for(_TOLERANCE * k * inertia / self.sample.total_weight)

    def _transfer_a_row(self, run: LloydState) -> bool:
        """Make Hartigan's best single move, if one helps. In small clusters Lloyd misses these."""
        every_row = np.arange(self.sample.n_rows)
        distances = squared_distances(self.sample.backend, self._block, run.state.centers())
        own, weights = distances.argmin(axis=1), self.sample.weights_of(every_row)
        masses = np.bincount(own, weights, distances.shape[1])
        rest = masses[own] - weights
        leaving = distances[every_row, own] * np.divide(
            masses[own], rest, out=0 * rest, where=rest > 0
        )
        joining = distances * (masses / np.maximum(masses + weights[:, None], 1e-300))
        joining[every_row, own] = np.inf
        gains = weights * (leaving - joining.min(axis=1))
        row = gains.argmax(keepdims=True)
        if gains[row] <= 0:
            return False
        run.iterate_after_moving(row, joining[row].argmin(axis=1))
        return True

    def merged(self, solution: Solution, k: int, randomness: float) -> Array:
        """Merge the pairs that add the least error until k centers are left."""
        merging = self.ops.merging(solution, k)
        while merging.centers.shape[0] > k:
            for count in merging.advance(randomness):
                self.work += _PLAIN_PASS_COST * self.work_of(count, count)
        return merging.centers
