"""The default fit of very many centers: seeded by a tree, and iterated only while that pays."""

import math
from collections.abc import Callable

import numpy as np

from gpukm.algorithms.kmeans import KMeansFit, Run, measure_all
from gpukm.algorithms.lloyd import shift_scale_for
from gpukm.algorithms.progress import ChangedInputError, Progress, Snapshot
from gpukm.algorithms.squares import between_squares
from gpukm.algorithms.tree.fit import Fitted, rows_with_weight
from gpukm.algorithms.tree.merging import merged
from gpukm.algorithms.tree.seeding import tree_seeding
from gpukm.backends.base import Array
from gpukm.backends.numerics import draws
from gpukm.data import memory
from gpukm.data.dataset import Dataset

FEWEST_CENTERS = 4096
_NARROW = 32  # columns
DEFAULT_TOL = 1e-4
# A center's squared shift counts if it is this share of the variance of its mean as an estimate,
# and this share of a row's error.
_LEAST_SHIFT_OF_THE_VARIANCE, _LEAST_SHIFT_OF_THE_ERROR = 0.25, 1e-3
_ROWS_FOR_THE_ERROR = 512
_UNEVEN_ERROR = 20  # times that of the mean cluster; real embeddings and photos stay under 10
_FAR_ROWS_PER_CENTER, _LEAST_GAIN = 0.25, 1e-3


def suits_a_tree(k: int, width: int) -> bool:
    """For narrow rows k-means++ stays quick for longer, and its search gains more.

    Very wide rows are mostly sparse, and are seeded through their sketches instead.
    """
    is_large = k * (min(width, _NARROW) + 6) >= FEWEST_CENTERS * (_NARROW + 6)
    return is_large and memory.coreset_width(width) == width


def paying_shift_scale(data: Dataset, centers: Array) -> float:
    """The shift scale that stops a run from these centers when iterating no longer pays.

    Moving a center to its mean lowers its rows' mean error by the square of the shift. A shift well
    within the mean's own standard error only fits the accidents of those rows.
    """
    block = data.backend.block(data.take(data.rows_at(draws.scattered(_ROWS_FOR_THE_ERROR))))
    errors = data.backend.to_host(block.squared_distances(centers, block.nearest(centers)).rows)
    k, error = len(centers), math.fsum(errors[:, 0]) / len(errors)
    share = max(
        _LEAST_SHIFT_OF_THE_VARIANCE * k / rows_with_weight(data), _LEAST_SHIFT_OF_THE_ERROR
    )
    return shift_scale_for(k * share * error)


def with_far_rows(data: Dataset, run: Run) -> Array:
    """The run's centers and its farthest rows, merged down to as many centers."""
    centers = np.asarray(run.centers)
    far, _ = data.largest_errors(run.centers, math.ceil(_FAR_ROWS_PER_CENTER * len(centers)))
    rows, weights, backend = data.take(far), data.weights_of(far), data.backend
    owners = backend.to_host(backend.block(rows).nearest(centers))
    *_, (masses,) = between_squares(data, run.centers, run.sums)
    masses = np.maximum(masses - np.bincount(owners, weights, len(centers)), 0)
    points = np.concatenate([centers, rows], dtype=np.float64)
    return merged(backend, points, np.append(masses, weights), len(centers))


class TreeSeededFit(KMeansFit):
    """A snapshot of iteration 0 holds the tree's centers so far. All hold the stopping rule."""

    def best_run(self, resume: Snapshot | None = None) -> Run:
        if (callback := self.callback) is not None:

            def with_the_rule(snapshot: Snapshot | None) -> Snapshot | None:
                return snapshot and snapshot._replace(shift_scale=self._shift_scale)

            self.callback = lambda step: callback(
                step._replace(snapshot=lambda: with_the_rule(step.snapshot()))  # type: ignore[arg-type]
            )
        return super().best_run(resume)

    def _check(self, snapshot: Snapshot) -> None:
        if snapshot.iteration or snapshot.finished:
            return super()._check(snapshot)
        if snapshot.centers.shape[1] != self.data.width or snapshot.start >= self.n_starts:
            raise ChangedInputError("The checkpoint is of a fit with another width or n_init")
        return None

    def _resumed(self, snapshot: Snapshot) -> Run:
        if not (snapshot.iteration or snapshot.finished):
            return self._fresh(snapshot.start, Fitted(snapshot.centers, snapshot.sums_digest))
        self._shift_scale = snapshot.shift_scale or self._shift_scale
        return self._evened(super()._resumed(snapshot), snapshot.start)

    def _evened(self, run: Run, start: int) -> Run:
        """A tree sees only a sample, so rare distant rows may still lack a center."""
        data, summaries = self.data, self.data.backend.summaries()

        def moved() -> np.ndarray:
            centers = with_far_rows(data, run)
            return np.asarray(summaries.rounded(centers, data.center_type, data.spherical))

        while run.n_iter < self.max_iter:
            if run.within_ss.max() * self.k <= _UNEVEN_ERROR * run.inertia:
                break
            centers = data.retry_on_oom(moved)
            if measure_all(data, centers, 0).inertia >= (1 - _LEAST_GAIN) * run.inertia:
                break
            run = self._iterate(self._start_from(centers), start, run.n_iter)
        return run

    def _fresh(self, start: int, resume: Fitted | None = None) -> Run:
        def report(share: float, so_far: Callable[[], Fitted | None]) -> None:
            def snapshot() -> Snapshot | None:
                run, tree = self._best, so_far()
                best = (np.asarray(run.centers), run.n_iter) if run else (None, 0)
                return tree and Snapshot(self.seed, start, 0, False, *tree, *best)

            if self.callback is not None:
                step = Progress(start, self.n_starts, 0, self.max_iter, snapshot, seeded=share)
                self.callback(step)

        def seeded() -> Array:
            data, rng = self.data, np.random.default_rng([start, self.seed])
            summaries, leaves = (
                data.backend.summaries(),
                tree_seeding(data, self.k, rng, report, resume),
            )
            centers = summaries.rounded(leaves, data.center_type, data.spherical)
            del leaves
            if self.tol == DEFAULT_TOL:
                self._shift_scale = paying_shift_scale(data, centers)
            return summaries.narrowed(centers, data.center_type)

        report(0.0, lambda: None)
        run = self._iterate(self._start_from(self.data.retry_on_oom(seeded)), start, done=0)
        return self._evened(run, start)
