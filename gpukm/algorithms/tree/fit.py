"""Fitting a tree: each level's centers are fitted to the rows of their parent, and divide them.

A row goes down to the nearest child of its own parent. So a level costs as much as a flat fit
with the children of one parent, and the fits of all parents are independent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpukm.algorithms.lloyd import lloyd, shift_scale_for
from gpukm.algorithms.progress import ChangedInputError, digest_of
from gpukm.algorithms.tree.shares import share_out, with_steps_between
from gpukm.backends.base import Array
from gpukm.backends.numerics import draws
from gpukm.data import memory
from gpukm.data.bins import PageFile
from gpukm.data.dataset import Dataset
from gpukm.data.inputs.weights import Weights
from gpukm.data.job import DEFAULT_SHARE, Job
from gpukm.data.memory import MemoryLimitError
from gpukm.data.parts import Parts, Which
from gpukm.data.placement import place_beside
from gpukm.data.ragged import OneProblem, RaggedProblems
from gpukm.data.sampling import draw_rows
from gpukm.runtime.chunks import slices
from gpukm.runtime.first_use import LOADING
from gpukm.runtime.host_memory import free_host_bytes

Result = TypeVar("Result")

# A level above the finest only divides the rows, so a sample and a few iterations are enough.
_ROWS_PER_PARENT, _PARENT_ITERATIONS = 128, 8
# With few children for each parent, iterations are cheap.
_LEAST_ITERATIONS, _MOST_ITERATIONS, _CHILDREN_TIMES_ITERATIONS = 3, 20, 256
# A center starts between its parent and a row. At the row itself, it would often keep no other.
_STEP_TO_A_ROW = 0.5
_ROWS_FOR_THE_ROOT = 63
_LEAST_ROOM, _BYTES_BESIDE_A_CENTER = 2**22, 16
_VALUES_PER_PIECE = 2**21
# So many that a large parent's pieces run alone, and so on tensor cores.
_VALUES_PER_PIECE_ON_A_DEVICE = 2**29
_GROUP_BYTES = {True: 2**30, False: 2**32}  # on the host, and on a device


class Task(NamedTuple):
    """Rows of one parent, and which of the level's centers are its children."""

    parent: int
    which: Which
    n_rows: int
    children: slice
    weights: np.ndarray | None = None

    @property
    def k(self) -> int:
        return self.children.stop - self.children.start


class Fitted(NamedTuple):
    """The centers so far, from the coarsest level on. With them, a fit goes on as it would have."""

    centers: np.ndarray
    digest: str  # of the first level's clusters, which almost any change to the rows changes


Report = Callable[[float, Callable[[], Fitted | None]], None]  # is told the share that is done


def rows_with_weight(data: Dataset) -> int:
    return data.n_rows if data.weights is None else int(np.count_nonzero(data.weights))


def _room(data: Dataset, n_centers: int) -> int:
    """The bytes that are left for the work on a tree of so many centers."""
    limit = data.memory_limit or int(DEFAULT_SHARE * free_host_bytes())
    held = n_centers * (data.width * data.center_type.itemsize + _BYTES_BESIDE_A_CENTER)
    held += 0 if data.weights is None else 4 * data.weights.nbytes
    if limit < held + _LEAST_ROOM:
        raise MemoryLimitError(
            f"{'memory_limit' if data.memory_limit else 'Free memory'} is too small for a tree of "
            f"{n_centers} centers of {data.width} columns: it needs "
            f"{memory.describe_bytes(held + _LEAST_ROOM)}"
        )
    return max(_LEAST_ROOM, min(limit - held - data.held_bytes, data.backend.free_bytes()))


@dataclass
class TreeFit:
    """`levels` grow. The data set must have as many rows with weight as the last has centers."""

    data: Dataset
    levels: list[int]
    rng: np.random.Generator
    max_iter: int | None = None  # of the finest level
    sample_size: int | None = None  # the rows to use, if not all
    report: Report | None = None
    is_a_start: bool = False  # of a flat fit, whose plan of memory has allowed for it
    weighs: bool = False  # whether `fit` sets `weights`
    weights: np.ndarray | None = None  # of the rows that go down to each finest center

    def fit(self, resume: Fitted | None = None) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The centers of each level, and for each level but the first their parents."""
        data, self._steps = self.data, with_steps_between(self.levels)
        self._edges = np.cumsum([0, *self._steps])
        self.key, self.room = int(self.rng.integers(2**62)), _room(data, sum(self._steps))
        self._digest = ""
        self._centers = np.empty((self._edges[-1], data.width), data.center_type)
        self._done = 0 if resume is None else len(resume.centers)
        if resume is not None:
            self._centers[: self._done] = resume.centers[: self._edges[-1]]
        middle = data.take(data.rows_at(draws.scattered(_ROWS_FOR_THE_ROOT)))
        above = np.sort(middle, axis=0)[None, _ROWS_FOR_THE_ROOT // 2]
        parts, shares = self._root(), np.array(self._steps[:1])
        centers, parents, owners = list[np.ndarray](), list[np.ndarray](), np.zeros(1, np.int32)
        with ExitStack() as files:
            for step, count in enumerate(self._steps):
                self._step, self._parts, self._above = step, parts, above
                self._level = above = self._centers[self._edges[step] : self._edges[step + 1]]
                self._fit_level(shares)
                owners = owners.repeat(shares)
                if count in self.levels:
                    centers, parents = [*centers, above], [*parents, owners]
                    owners = np.arange(count, dtype=np.int32)
                if count < self._steps[-1]:
                    with files.pop_all():  # the file of the level above
                        file = files.enter_context(PageFile(self.room // 16))
                        parts, clusters = self._divide(
                            shares, parts.emptied(file, count, self.room // 64)
                        )
                    known = data.weight_exponent, self._edges
                    self._digest = self._digest or digest_of(clusters, *known)
                    if resume is not None and resume.digest != self._digest:
                        raise ChangedInputError(
                            "The rows, their weights or k have changed since the checkpoint"
                        )
                    shares = share_out(self._steps[step + 1], *clusters)
            if self.weighs:
                self.weights = self._divide(shares, None)[1][1]
        return centers, parents[1:]

    def _root(self) -> Parts:
        data, self._row_weights = self.data, self.data.weights
        if self.sample_size is None or self.sample_size >= data.n_rows:
            return Parts(data)
        rows, weights = draw_rows(data.n_rows, data.weights, self.sample_size, self.rng)
        self.room = max(_LEAST_ROOM, self.room - rows.nbytes)
        if weights is not None:
            self._row_weights = np.bincount(rows, weights, data.n_rows)
        return Parts(data, rows)

    def _families(self, shares: np.ndarray) -> Iterator[tuple[int, int, slice]]:
        """Each parent that has rows, their number, and its children."""
        for parent, (k, stop) in enumerate(zip(shares.tolist(), shares.cumsum(), strict=True)):
            if k:
                yield parent, self._parts.size(parent), slice(int(stop) - k, int(stop))

    def _fit_level(self, shares: np.ndarray) -> None:
        first, is_finest = self._edges[self._step], self._step == len(self._steps) - 1
        affordable = min(
            _CHILDREN_TIMES_ITERATIONS * len(shares) // len(self._level), _MOST_ITERATIONS
        )
        self._iterations = max(affordable, _PARENT_ITERATIONS)
        if is_finest:
            self._iterations = self.max_iter or max(affordable, _LEAST_ITERATIONS)
        most = None if is_finest else _ROWS_PER_PARENT
        tasks = (
            self._task(parent, n_rows, children, most)
            for parent, n_rows, children in self._families(shares)
            if first + children.stop > self._done
        )
        for group, _ in self._in_groups(tasks, self._fit_children):
            self._done = first + group[-1].children.stop
            if self.report is not None:
                share = (self._step + group[-1].children.stop / len(self._level)) / len(self._steps)
                self.report(share, self._so_far)

    def _so_far(self) -> Fitted | None:
        """A level that is not yet done is only added to, so the centers need no copy."""
        return Fitted(self._centers[: self._done], self._digest) if self._digest else None

    def _task(self, parent: int, n_rows: int, children: slice, most: int | None) -> Task:
        task, weights = Task(parent, slice(0, n_rows), n_rows, children), self._row_weights
        if weights is not None:
            weights = weights[self._parts.numbers(parent, task.which)]
        if most is not None and (size := most * task.k) < n_rows:
            rng = np.random.default_rng([self.key, self._step, parent])
            which, weights = draw_rows(n_rows, weights, size, rng)
            task = task._replace(which=which, n_rows=size)
        return task._replace(weights=Weights.of(weights).values)

    def _fit_children(self, tasks: Sequence[Task], rows: Array | None) -> None:
        with ExitStack() as stack:
            problems = self._problems(tasks, rows, stack)
            parents = self._above[[task.parent for task in tasks]].astype(np.float64)
            keys = [(self.key + (self._step << 40) + task.parent) % 2**63 for task in tasks]
            far, counts = problems.far_rows(parents, keys)
            backend, ks = problems.backend, np.array([task.k for task in tasks])
            starts, toward = backend.moving_points(parents), np.arange(counts.sum())
            starts.repeat(ks)
            unmoved = ks - counts  # children of a parent with too few distinct rows
            which = toward + (unmoved.cumsum() - unmoved).repeat(counts)
            starts.move(which, far, toward, np.full(len(which), _STEP_TO_A_ROW))
            run = problems.start(starts.values, shift_scale_for(0))
            del starts, far
            lloyd(run, self._iterations - 1)
            run.state.update(force=True)  # the last iteration needs no new labels
            summaries, dtype = backend.summaries(), self.data.center_type
            centers = summaries.rounded(run.state.kept_centers(), dtype, self.data.spherical)
            del run
            own = slice(tasks[0].children.start, tasks[-1].children.stop)
            self._level[own] = backend.to_host(summaries.narrowed(centers, dtype))

    def _divide(self, shares: np.ndarray, divided: Any) -> tuple[Parts, np.ndarray]:
        """The rows by their nearest child, and each child's number of rows, weight and inertia."""
        data, clusters = self.data, np.zeros((3, len(self._level)))
        most = _VALUES_PER_PIECE_ON_A_DEVICE if self._parts.is_on_device else _VALUES_PER_PIECE
        step = min(most // data.width, self.room // (16 * self._row_bytes))
        pieces = (
            Task(parent, which, which.stop - which.start, children)
            for parent, n_rows, children in self._families(shares)
            for which in slices(n_rows, step)
        )
        for _, results in self._in_groups(pieces, self._measure):
            for labels, errors, numbers, values in results:
                weights = np.ones(len(numbers))
                if self._row_weights is not None:
                    kept = np.flatnonzero(weights := self._row_weights[numbers])
                    labels, errors, numbers = labels[kept], errors[kept], numbers[kept]
                    weights, values = weights[kept], None if values is None else values[kept]
                # These add in the order of the rows, so the size of a piece changes nothing.
                for sums, terms in zip(
                    clusters, (np.ones(len(labels)), weights, weights * errors), strict=True
                ):
                    np.add.at(sums, labels, terms)
                if divided is not None:
                    divided.add(labels, numbers, values)
        return divided, clusters

    def _measure(self, tasks: Sequence[Task], rows: Array | None) -> tuple[Any, ...]:
        parts = self._parts
        rows = self._rows_of(tasks) if rows is None else rows
        centers = np.concatenate([self._level[task.children] for task in tasks])
        centers = self.data.backend.summaries().rounded(centers, centers.dtype, spherical=False)
        labels, errors = self._resident(tasks, rows).measure(centers)
        firsts = np.repeat([task.children.start for task in tasks], [task.n_rows for task in tasks])
        numbers = np.concatenate([parts.numbers(task.parent, task.which) for task in tasks])
        return firsts + labels, errors, numbers, None if parts.is_in_memory else rows

    def _rows_of(self, tasks: Sequence[Task]) -> Array:
        return self._parts.rows([(task.parent, task.which) for task in tasks])

    def _problems(self, tasks: Sequence[Task], rows: Array | None, stack: ExitStack) -> Any:
        if not self._is_too_large(tasks[0]):
            return self._resident(tasks, self._rows_of(tasks) if rows is None else rows)
        ((parent, which, _, _, weights),), k = tasks, tasks[0].k
        passes, limit = 1 + self._iterations, self.room * 3 // 4
        job = Job(k, passes, limit, draws_coreset=False, is_accepted=self.is_a_start)
        data = place_beside(self.data, self._parts.source(parent, which), Weights(weights), job)
        stack.enter_context(data).layout = self.data.layout
        return OneProblem(data, k)

    def _resident(self, tasks: Sequence[Task], rows: Array) -> OneProblem | RaggedProblems:
        each: list[Any] = [task.weights for task in tasks]
        weights = None if each[0] is None else np.concatenate(each)
        if len(tasks) > 1:
            sizes = [task.n_rows for task in tasks], [task.k for task in tasks]
            return RaggedProblems(self.data, rows, weights, *sizes)
        data = Dataset.of(self.data.backend, [rows], weights)
        data.layout = self.data.layout
        next(data.shards[0].blocks()).screen_limit = rows.shape[0] * self._screen_bytes
        return OneProblem(data, tasks[0].k)

    @property
    def _screen_bytes(self) -> int:
        """For each row: its rounded copy. So few iterations do not repay bounds."""
        return 2 * self.data.width + 12

    @property
    def _row_bytes(self) -> int:
        return 2 * self.data.width * self.data.row_type.itemsize + self._screen_bytes + 96

    def _bytes_of(self, task: Task) -> int:
        state = memory.center_bytes(task.k, self.data.width, self.data.layout.limbs)
        return task.n_rows * self._row_bytes + state

    def _is_too_large(self, task: Task) -> bool:
        return self._bytes_of(task) > self.room // 2

    def _in_groups(
        self, tasks: Iterable[Task], work: Callable[[Sequence[Task], Array | None], Result]
    ) -> Iterator[tuple[list[Task], list[Result]]]:
        """Consecutive tasks that fit in memory together, with what `work` makes of them."""
        most = min(self.room // 2, _GROUP_BYTES[self.data.backend.computes_on_host])
        group, size = list[Task](), 0
        for task in tasks:
            if group and size + self._bytes_of(task) > most:
                yield group, self._work_on(group, work)
                group, size = [], 0
            group.append(task)
            size += self._bytes_of(task)
        if group:
            yield group, self._work_on(group, work)

    def _work_on(
        self, group: list[Task], work: Callable[[Sequence[Task], Array | None], Result]
    ) -> list[Result]:
        backend = self.data.backend
        if len(group) == 1 or not backend.computes_on_host:
            return [work(group, None)]
        if backend.name != "numba":
            return [work([task], None) for task in group]
        with LOADING:
            from gpukm.backends.numba.batched import each_on_one_thread

        # Files are read in order, by one thread.
        rows = [None if self._parts.is_in_memory else self._rows_of([task]) for task in group]
        cost = sum(task.n_rows * task.k for task in group) * self.data.width / (16 * len(group))
        return each_on_one_thread(lambda own: work([group[own]], rows[own]), len(group), 1e6 + cost)
