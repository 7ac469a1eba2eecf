"""Groups of nearby centers, for keeping one lower bound per row and group.

Grouping decides only how many distances are skipped, never a label.
"""

import numpy as np

from gpukm.backends.numerics.normalization import column_medians

_ALWAYS_ALLOWED_BYTES = 256 * 2**20
_SPLIT_ROUNDS = 3


def screen_budget(input_bytes: int, free_bytes: int, limit: int | None = None) -> int:
    """The bytes that a block's rounded copy and bounds may take together."""
    budget = min(max(4 * input_bytes, _ALWAYS_ALLOWED_BYTES), free_bytes // 2)
    return budget if limit is None else min(budget, limit)


def group_size(k: int, smallest: int, bytes_per_group: int, budget: int) -> int | None:
    """The least multiple of `smallest` whose bounds fit the budget, or None if no bounds do."""
    affordable = budget // bytes_per_group
    if affordable < 1:
        return None
    return -(-k // (affordable * smallest)) * smallest


def group_order(points: np.ndarray, size: int) -> np.ndarray:
    """A permutation of the points in which each run of `size` lies close together.

    The points are halved again and again, at a multiple of `size`, by a balanced 2-means.
    """
    points = points - column_medians(points[:: max(1, len(points) // 32)])
    # Clipping keeps an outlier from owning every direction, and the products finite.
    extents = np.abs(points).max(axis=1, keepdims=True)
    points /= np.maximum(extents, max(4 * float(column_medians(extents)[0]), 1e-300))
    points = points.astype(np.float32, order="C")

    order = np.arange(len(points), dtype=np.int32)
    pending = [order]
    while pending:
        members = pending.pop()
        if len(members) > size:
            cut = -(-len(members) // size) // 2 * size
            members[:] = members[_split(points[members], cut)]
            pending += [members[:cut], members[cut:]]
    return order


def _split(points: np.ndarray, cut: int) -> np.ndarray:
    # einsum, unlike BLAS, leaves no threads spinning on the cores that the next pass needs.
    points -= points.mean(axis=0)
    direction = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(_SPLIT_ROUNDS):
        ranking = np.einsum("ij,j->i", points, direction).argsort()
        direction = points[ranking[cut:]].sum(axis=0)
    return np.einsum("ij,j->i", points, direction).argsort()
