"""Merging very many centers down to k, by the error that each merge adds: Ward's cost.

Only neighbors are merged. The backend's search finds them, and a merged center inherits those of
its parts. So the work outside that search grows about linearly with the centers.
"""

import numpy as np

from gpukm.backends.base import Array, Backend
from gpukm.backends.interfaces.points import MovingPoints
from gpukm.backends.numerics import draws

NEIGHBORS = 6
_SEARCH_AGAIN_AT = 0.4  # of the centers at the last search
_SHARE_PER_ROUND = 0.5  # of the merges that are left; dearer ones wait for the new costs
_LAST_SHARE = 0.01  # of k: so few merges are not halved again


def merged(backend: Backend, centers: np.ndarray, weights: np.ndarray, k: int) -> Array:
    """k float64 centers from more. Both arrays may be overwritten."""
    points, is_left = backend.moving_points(centers), weights > 0
    is_left[np.flatnonzero(~is_left)[: max(0, k - np.count_nonzero(is_left))]] = True
    while np.count_nonzero(is_left) > k:
        points.keep(is_left)
        weights = weights[is_left]
        neighbors = _Neighbors(points, weights)
        enough = max(k, _SEARCH_AGAIN_AT * len(weights))
        while (count := int(neighbors.is_left.sum())) > enough and len(neighbors.distances):
            share = max(_SHARE_PER_ROUND * (count - k), _LAST_SHARE * k)
            neighbors.merge_cheapest(min(int(share) + 1, count - k), seed=count)
        is_left = neighbors.is_left
    points.repeat(is_left)  # unlike `keep`, this frees the memory of the others
    return points.values


class _Neighbors:
    """Pairs of centers, (2, m), and their squared distances."""

    def __init__(self, points: MovingPoints, weights: np.ndarray) -> None:
        self._points, self._weights = points, weights
        backend, centers = points.backend, points.values
        count, top = len(weights), min(NEIGHBORS + 1, len(weights))
        found = backend.top_search(centers, False).best(backend.block(centers), top, centers.dtype)
        assert found is not None
        others, roots = (backend.to_host(each).ravel() for each in found)
        pairs = np.sort([np.arange(count).repeat(top), others], axis=0)
        self.is_left = np.ones(count, np.bool_)
        self._keep_distinct(pairs, roots * roots)

    def _keep_distinct(self, pairs: np.ndarray, distances: np.ndarray) -> None:
        kept = np.unique(pairs[0] * len(self.is_left) + pairs[1], return_index=True)[1]
        kept = kept[pairs[0, kept] != pairs[1, kept]]
        self._pairs, self.distances = pairs[:, kept], distances[kept]

    def merge_cheapest(self, most: int, seed: int) -> None:
        """Move light centers into heavier ones that stay. Several may join the same one."""
        weights, (first, second) = self._weights, self._pairs
        light = np.where(weights[first] < weights[second], first, second)
        heavy = first + second - light
        costs = self.distances / (1 / weights[light] + 1 / weights[heavy])
        least, targets = np.full(len(weights), np.inf), np.full(len(weights), len(weights))
        np.minimum.at(least, light, costs)
        cheapest = costs == least[light]
        np.minimum.at(targets, light[cheapest], heavy[cheapest])
        movers = least.argsort(kind="stable")[:most]
        movers = movers[least[movers] < np.inf]

        # A center cannot both move and be joined. Lots decide, or a chain would take many rounds.
        lots, rivals = np.zeros((2, len(weights)))
        lots[movers] = draws.uniform(seed, movers)
        np.maximum.at(rivals, targets[movers], lots[movers])
        movers = movers[(lots[movers] > rivals[movers]) & (lots[movers] >= lots[targets[movers]])]
        self._move(movers, targets[movers])

    def _move(self, movers: np.ndarray, targets: np.ndarray) -> None:
        points, weights = self._points, self._weights
        # Each target's first mover, then its second, and so on.
        order = targets.argsort(kind="stable")
        turns = np.empty_like(order)
        turns[order] = np.arange(len(order)) - targets[order].searchsorted(targets[order])
        by_turn = turns.argsort(kind="stable")
        for turn in np.split(by_turn, np.flatnonzero(np.diff(turns[by_turn])) + 1):
            light, heavy = movers[turn], targets[turn]
            weights[heavy] += weights[light]
            points.move(heavy, points.values, light, weights[light] / weights[heavy])
        self.is_left[movers] = False

        homes, has_moved = np.arange(len(weights)), np.zeros(len(weights), np.bool_)
        homes[movers], has_moved[targets] = targets, True
        first, second = homes[self._pairs]
        self._keep_distinct(
            np.array([np.minimum(first, second), np.maximum(first, second)]), self.distances
        )
        stale = np.flatnonzero(has_moved[self._pairs].any(axis=0))
        self.distances[stale] = points.distances(*self._pairs[:, stale])
