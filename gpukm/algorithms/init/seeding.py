"""Starting centers. Every method respects weights, and gives the same bytes on every backend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukm.algorithms.init.coreset import Coreset, build_coreset
from gpukm.algorithms.init.kmeanspp import greedy_search, trials_for
from gpukm.algorithms.init.refinement import is_uneven, refined
from gpukm.algorithms.tree.fit import rows_with_weight
from gpukm.algorithms.tree.seeding import tree_seeding
from gpukm.backends.base import Array
from gpukm.backends.numerics import limbs
from gpukm.data.dataset import Dataset
from gpukm.data.memory import has_tree_on_coreset

Seeding = Callable[[Dataset, int, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class CoresetStart:
    """Greedy k-means++ or another start, and then a search for better centers with this effort.

    Both work on a weighted coreset if the data is large: one pass, whatever k is. At the default
    effort, a tree replaces both for many centers, unless it leaves the search something to find.
    """

    start: Seeding | None = None
    effort: int = 0

    def __call__(self, data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
        coreset, centers = self._on_coreset(data, k, rng)
        return coreset.restored(centers)

    def unconverted(self, data: Dataset, k: int, rng: np.random.Generator) -> Array:
        """The same centers, left where the backend computes if they can be."""
        coreset, centers = self._on_coreset(data, k, rng)
        return centers if coreset.sketch is None else coreset.restored(centers)

    def _on_coreset(self, data: Dataset, k: int, rng: np.random.Generator) -> tuple[Coreset, Array]:
        backend, coreset = data.backend, build_coreset(data, k, rng)
        if self.start is None and self.effort == 1 and _suits_a_tree(coreset.data, k):
            centers = tree_seeding(coreset.data, k, rng)
            if not is_uneven(coreset.data, centers, rng):
                return coreset, centers
        elif self.start is None:
            search = greedy_search(backend, coreset.block, k, trials_for(k), rng, coreset.borrowed)
            centers = search.centers()
        else:
            centers = backend.from_host(coreset.reduced(self.start(data, k, rng)))
        if self.effort:
            centers = refined(coreset.data, centers, data.n_rows, self.effort, rng)
        return coreset, centers


def _suits_a_tree(data: Dataset, k: int) -> bool:
    suits = partial(has_tree_on_coreset, k=k, width=data.width)
    # The shape is tested first, because counting the weights downloads them from a GPU.
    return suits(data.n_rows) and suits(rows_with_weight(data))


kmeans_plus_plus = CoresetStart()


def random_rows(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """k different rows, drawn by weight (Forgy)."""
    if data.weights is None:
        rows = rng.choice(data.n_rows, k, replace=False)
    else:
        count = min(k, int(np.count_nonzero(data.weights)))
        chances = data.weights / data.weights.sum()
        rows = np.resize(rng.choice(data.n_rows, count, replace=False, p=chances), k)
    return data.take(rows).astype(np.float64)


def random_partition(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """The means of a random division of the rows into k parts."""
    sums = data.random_sums(k, seed=int(rng.integers(2**63))).copy()
    sums[~limbs.has_weight(sums)] = sums.sum(axis=0)
    return limbs.means(sums, data.layout)


def uniform_points(data: Dataset, k: int, rng: np.random.Generator) -> np.ndarray:
    """k points drawn evenly from the box that holds the rows."""
    low, high, _ = data.ranges
    return low + (high - low) * rng.random((k, data.width))


SEEDINGS: dict[str, Seeding] = {
    "k-means++": kmeans_plus_plus,
    "random": random_rows,
    "random-partition": random_partition,
    "uniform": uniform_points,
}


def with_refinement(seeding: Seeding, effort: int) -> Seeding:
    """The same start, followed by a search for better centers."""
    if not effort:
        return seeding
    return CoresetStart(None if seeding is kmeans_plus_plus else seeding, effort)
