"""The steps of seeding on one resident block, which keep their arrays where its rows are.

gpukm/algorithms/init/ decides which steps to take. Each step has one right answer for a state of
the random generator, and leaves the generator in the same state on every backend.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from gpukm.backends.base import Array, Block

SPLIT_STEP = 0.1  # from a center towards one of its rows


class GreedySearch(ABC):
    """Rows chosen as centers so far, and each row's distance to the nearest of them."""

    found = 1

    @abstractmethod
    def round(self, size: int, most_rows: int | None) -> bool:
        """Draw and measure a pool of candidates, and choose from it. False if no error is left.

        Only the first candidates are kept whose clusters together have fewer than `most_rows`
        rows, but enough for one choice.
        """

    @abstractmethod
    def rows(self) -> np.ndarray:
        """The numbers of k rows. They repeat only if distinct rows ran out."""

    @abstractmethod
    def centers(self) -> Array:
        """Those rows in float64."""


class Solution(Protocol):
    """Centers, and what they make of the block's rows."""

    @property
    def centers(self) -> Array: ...

    @property
    def labels(self) -> Array: ...

    @property
    def cluster_errors(self) -> Array: ...

    @property
    def inertia(self) -> float: ...


class Merging(ABC):
    """Merges centers in pairs until k are left, by the error that a merge adds: Ward's cost."""

    centers: Array

    @abstractmethod
    def advance(self, randomness: float) -> list[int]:
        """Make one or more rounds. Returns the number of centers at the start of each.

        A round goes through twice as many of the cheapest pairs as there are centers too many,
        since each pair is listed twice. Dearer ones wait for a round that knows the new masses.
        Each cost is first multiplied by one of `noise_factors`.
        """


def noise_factors(rng: np.random.Generator, count: int, randomness: float) -> np.ndarray:
    return np.exp2(randomness * rng.standard_normal(count))


class Sample(NamedTuple):
    """A coreset's rows with their weights, and what the host must know of the weights."""

    block: Block
    borrowed: Array
    finest_weight: float
    total_weight: float


class Sampler(Protocol):
    """`build_coreset`'s draws, on a device."""

    def common_rows(self, stride: int) -> Block:
        """Every `stride`-th of the rows that were drawn by weight, without weights."""

    def sample(self, rough: Array, seed: int, negligible: float) -> Sample:
        """The rows drawn by weight, and as many by their distance to these centers."""


class SeedingOps(ABC):
    """Rows count with the block's weights. Centers are float64 arrays of the backend."""

    def sampler(self, half: int, total_weight: float) -> Sampler | None:
        """Draws `half` rows by weight, unless the rows are on the host."""
        return None

    @abstractmethod
    def greedy_search(self, k: int, trials: int, borrowed: Array | None) -> GreedySearch:
        """Draws the first center by weight."""

    @abstractmethod
    def measure(self, centers: Array, labels: Array) -> Solution:
        """The errors under these labels. It keeps both arrays."""

    @abstractmethod
    def with_splits(self, solution: Solution, count: int) -> Array:
        """The centers, and a twin for each of the `count` with the most error."""

    @abstractmethod
    def with_far_rows(self, solution: Solution, count: int) -> Array:
        """The centers, and `count` rows that are drawn by their weighted errors."""

    @abstractmethod
    def merging(self, solution: Solution, k: int) -> Merging:
        """For merging its centers down to k."""
