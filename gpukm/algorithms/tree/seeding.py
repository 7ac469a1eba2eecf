"""Starting centers for a flat fit, from the leaves of a tree."""

import numpy as np

from gpukm.algorithms.tree.fit import Fitted, Report, TreeFit, rows_with_weight
from gpukm.algorithms.tree.merging import merged
from gpukm.backends.base import Array
from gpukm.data import memory
from gpukm.data.dataset import Dataset

_ROWS_PER_LEAF, _LEAF_ITERATIONS = 32, 2


def tree_seeding(
    data: Dataset,
    k: int,
    rng: np.random.Generator,
    report: Report | None = None,
    resume: Fitted | None = None,
) -> Array:
    """The leaves of a tree with more than k, merged down to k.

    A tree cuts through clusters at the borders between parents, and merging joins them again.
    """
    n_rows = rows_with_weight(data)
    count = min(memory.seeding_leaves(n_rows, k, data.width), n_rows)
    effort = _LEAF_ITERATIONS, _ROWS_PER_LEAF * count
    tree = TreeFit(data, [count], rng, *effort, report, is_a_start=True, weighs=count > k)
    ((leaves,), _), weights = tree.fit(resume), tree.weights
    del tree
    if weights is None:
        return leaves if count == k else np.resize(leaves, (k, data.width))
    if data.backend.computes_on_host:
        leaves = leaves.astype(np.float64)  # here, so that the narrow copy is freed
    return merged(data.backend, leaves, weights, k)
