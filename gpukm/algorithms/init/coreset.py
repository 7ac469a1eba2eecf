"""A weighted sample that stands in for a large data set, the same wherever its rows live."""

from typing import NamedTuple

import numpy as np

from gpukm.algorithms.init.kmeanspp import greedy_search
from gpukm.backends.base import Array, Block
from gpukm.backends.interfaces.seeding import Sample, Sampler
from gpukm.data.dataset import Dataset
from gpukm.data.inputs.weights import NEGLIGIBLE_WEIGHT, Weights
from gpukm.data.memory import (
    coreset_rows,
    coreset_width,
    is_its_own_coreset,
    seeding_screen_bytes,
)
from gpukm.data.shards.base import ResidentShard
from gpukm.data.sketch import Sketch
from gpukm.runtime.first_use import cached_property


class Coreset(NamedTuple):
    data: Dataset  # resident, in one block
    block: Block
    borrowed: Array | None  # the part of each weight that stands for other rows, if sampled
    sketch: Sketch | None = None  # if the rows were too wide, and `data` holds their sketches

    def reduced(self, centers: np.ndarray) -> np.ndarray:
        """Centers of the rows themselves, as centers of the coreset."""
        return centers if self.sketch is None else self.sketch.folded(centers)

    def restored(self, centers: Array) -> np.ndarray:
        """The reverse: for sketches, the means of the rows that each center attracts."""
        to_host = self.data.backend.to_host
        if self.sketch is None:
            return centers if isinstance(centers, np.ndarray) else to_host(centers)
        return self.sketch.means(to_host(self.block.nearest(centers)), centers.shape[0])


def build_coreset(data: Dataset, k: int, rng: np.random.Generator) -> Coreset:
    """All rows if they are few. Otherwise one pass, whatever k is, draws a sample whose weights
    estimate any clustering's inertia without bias.

    Half of it is drawn by weight. Half is a priority sample (Duffield, Lund and Thorup 2007) by
    weight times the distance to rough centers, which finds small, distant clusters.
    """
    width = coreset_width(data.width)
    block = data.whole_block if width == data.width else None
    if is_its_own_coreset(data.n_rows, k, width):
        if block is not None:
            return Coreset(data, block, None)
        values, sketch = _values_of(data, np.arange(data.n_rows))
        return _coreset(data, Dataset.of(data.backend, [values], data.weights), None, sketch)

    half = coreset_rows(k, width) // 2
    stride = min(4, max(1, half // (4 * k)))  # of the rows that give the rough centers
    if block and (sampler := data.backend.seeding(block, rng).sampler(half, data.total_weight)):
        return _drawn_on_device(data, sampler, k, stride, rng)
    return _drawn_by_host(data, half, k, stride, rng)


def _drawn_by_host(
    data: Dataset, half: int, k: int, stride: int, rng: np.random.Generator
) -> Coreset:
    backend, common = data.backend, data.rows_at((np.arange(half) + rng.random(half)) / half)
    few_values, sketch = _values_of(data, few := common[::stride])
    chosen = greedy_search(backend, backend.block(few_values), k, 1, rng).rows()
    rough = few_values[chosen].astype(np.float64)
    unsketched = rough if sketch is None else data.take(few[chosen]).astype(np.float64)
    distant, priorities = data.largest_errors(unsketched, half + 1, seed=int(rng.integers(2**63)))

    rows, draws = np.unique(np.append(common, distant[:half]), return_counts=True)
    (values, sketch), own_weights = _values_of(data, rows), data.weights_of(rows)
    block = backend.block(values)
    errors = backend.to_host(block.squared_distances(rough, block.nearest(rough)).rows)[:, 0]
    scores = own_weights * errors / (sketch.scale**2 if sketch else 1)
    if len(distant) > half:
        chance_if_distant = np.minimum(scores, priorities[half]) / priorities[half]
    else:
        chance_if_distant = (scores > 0).astype(np.float64)
    weights = own_weights * draws / (half * own_weights / data.total_weight + chance_if_distant)
    sample = Dataset.of(backend, [block.rows], weights)
    borrowed = backend.from_host(np.ldexp(weights - own_weights, -sample.weight_exponent))
    return _coreset(data, sample, borrowed, sketch)


def _drawn_on_device(
    data: Dataset, sampler: Sampler, k: int, stride: int, rng: np.random.Generator
) -> Coreset:
    rough = greedy_search(data.backend, sampler.common_rows(stride), k, 1, rng).centers()
    sample = sampler.sample(rough, int(rng.integers(2**63)), NEGLIGIBLE_WEIGHT)
    return _coreset(data, _DeviceSample(data, sample), sample.borrowed, None)


class _DeviceSample(Dataset):
    """Its weights come to the host only if something there needs each of them."""

    def __init__(self, data: Dataset, sample: Sample) -> None:
        backend, self._block = data.backend, sample.block
        shards, shape = [ResidentShard(backend, [sample.block])], sample.block.rows.shape
        super().__init__(backend, shards, shape, data.row_type, Weights())
        self.finest_weight, self.total_weight = sample.finest_weight, sample.total_weight
        del self.weights

    @cached_property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        return self.backend.to_host(self._block.weights)


def _values_of(data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, Sketch | None]:
    if coreset_width(data.width) == data.width:
        return data.take(rows), None
    sketch = Sketch(data, rows)
    return sketch.values, sketch


def _coreset(
    data: Dataset, sample: Dataset, borrowed: Array | None, sketch: Sketch | None
) -> Coreset:
    sample.spherical = data.spherical and sketch is None
    (block,) = sample.shards[0].blocks()
    sample.memory_limit, sample.held_bytes = data.memory_limit, data.held_bytes + block.rows.nbytes
    block.screen_limit = seeding_screen_bytes(*sample.shape)
    return Coreset(sample, block, borrowed, sketch)
