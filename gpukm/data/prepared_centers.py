"""Centers that are searched again and again, in the forms of the backends that have met them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Backend, Block
from gpukm.backends.dispatch import row_work, without_compiling
from gpukm.backends.interfaces.top import TopSearch
from gpukm.backends.numpy.sparse_top import DENSE_PRODUCTS_PER_STORED, SparseTopSearch
from gpukm.data.shards.base import Shard, raise_for_invalid_value
from gpukm.data.shards.sparse import SparseShard
from gpukm.runtime.chunks import slices
from gpukm.runtime.first_use import cached_property

_LEAST_ANSWERS, _MOST_ANSWERS = 2**16, 2**24  # at a time
_BYTES_PER_ANSWER = 12
_LEAST_ROWS = 8  # numpy takes as long for fewer, since it reads all centers
_ANSWER_SHARE = 4  # of what a memory limit leaves for a block's screen


class PreparedCenters:
    """`centers` are valid, C-ordered float64 of shape (k, d), and must never change.

    Only they are pickled. With `avoids_compiling`, little work stays on numpy.
    """

    def __init__(self, centers: np.ndarray, by_product: bool, avoids_compiling: bool) -> None:
        self.centers, self.by_product, self.avoids_compiling = centers, by_product, avoids_compiling
        self._searches: dict[tuple[str, Any], TopSearch] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedCenters, (self.centers, self.by_product, self.avoids_compiling)

    @cached_property
    def sparse(self) -> SparseTopSearch:
        return SparseTopSearch(self.centers, self.by_product)

    def best(
        self, backend: Backend, block: Block, top: int, dtype: np.dtype
    ) -> tuple[Array, Array]:
        """`TopSearch.best`, or `BadValueError`."""
        if self.avoids_compiling:
            products = max(block.rows.shape[0], _LEAST_ROWS) * row_work(*self.centers.shape)
            backend = without_compiling(backend, "top", products)
        place = backend.name, getattr(backend, "device", None)
        if place not in self._searches:  # two threads may both prepare, and either result serves
            self._searches[place] = backend.top_search(self.centers, self.by_product)
        found = self._searches[place].best(block, top, dtype)
        if found is None:
            raise_for_invalid_value(block)
        assert found is not None
        return found


def best_centers(
    shard: Shard, prepared: PreparedCenters, top: int, dtype: np.dtype
) -> Iterator[tuple[Array, Array]]:
    """For `Dataset.outputs`. Parts are short enough for their answers to fit beside the rows."""
    backend, shard = shard.backend, shard.exact or shard
    if isinstance(shard, SparseShard) and shard.stored_share * DENSE_PRODUCTS_PER_STORED < 1:
        for rows in shard.parts():
            for labels, values in prepared.sparse.best(rows, top, dtype):
                yield backend.from_host(labels), backend.from_host(values)
        return
    for block in shard.blocks():
        n, answers = block.rows.shape[0], _MOST_ANSWERS
        if block.screen_limit is not None:
            answers = min(answers, block.screen_limit // (_ANSWER_SHARE * _BYTES_PER_ANSWER))
        for part in slices(n, max(answers, _LEAST_ANSWERS) // top):
            piece = backend.block(block.rows[part], None, block.offset + part.start)
            piece.screen_limit = block.screen_limit
            yield prepared.best(backend, piece, top, dtype)
