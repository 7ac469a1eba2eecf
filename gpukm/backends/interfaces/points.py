"""Points that an algorithm moves step by step. They stay where the backend computes.

This code is the definition. A device gives the same bytes, and gets only numbers from the host.
"""

import numpy as np

from gpukm.backends.base import Array, Backend
from gpukm.runtime.chunks import slices

_VALUES_AT_ONCE = 2**18


class MovingPoints:
    """`values` are float64, (m, d). If `points` are float64 too, they may be overwritten."""

    def __init__(self, backend: Backend, points: np.ndarray) -> None:
        self.backend = backend
        self.values: Array = points.astype(np.float64, copy=False)
        self._step = _VALUES_AT_ONCE // points.shape[1]

    def repeat(self, counts: np.ndarray) -> None:
        self.values = self.values.repeat(counts, axis=0)

    def keep(self, flags: np.ndarray) -> None:
        kept = np.flatnonzero(flags)
        for part in slices(len(kept), self._step):
            self.values[part] = self.values[kept[part]]
        self.values = self.values[: len(kept)]

    def move(self, which: np.ndarray, rows: Array, toward: np.ndarray, shares: np.ndarray) -> None:
        """Move each of these distinct points by its share of the way to its row.

        `rows` may be `values`, if no point both moves and is moved toward.
        """
        for part in slices(len(which), self._step):
            own = self.values[which[part]]
            self.values[which[part]] = own + (rows[toward[part]] - own) * shares[part, None]

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between each pair of points."""
        found = np.empty(len(first))
        for part in slices(len(first), self._step):
            block, others = self.backend.block(self.values[first[part]]), self.values[second[part]]
            labels = np.arange(len(others), dtype=np.int32)
            found[part] = block.squared_distances(others, labels).rows[:, 0]
        return found
