"""Every form in which the kernels are compiled, for filling the cache ahead of time."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from gpukm.backends.cuda.kmeans import fused, small, tiles
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.compiler import OLDEST_WITH_MMA, WGMMA_ARCHITECTURE, Compiler
from gpukm.backends.cuda.runtime.sources import Variant
from gpukm.backends.interfaces.metrics import COSINE, EUCLIDEAN
from gpukm.runtime.cores import allowed_cores

# These are compiled for each width of the rows, so only on first use.
BY_WIDTH = ("whiten", "full_distances")
# The kernels of a k-means fit, about in the order of their first use.
_FOLDERS_OF_A_FIT = "rows", "seeding", "tensor", "groups", "update", "summaries"
# With fewer threads, a short job would wait at its exit for kernels that it never used.
_FEWEST_THREADS, _MOST_THREADS = 3, 8


def _macros(architecture: int) -> dict[str, Sequence[Mapping[str, object]]]:
    """The values of each kernel's macros, besides the rows' type. Other kernels have none."""
    outputs = [{"OUTPUT_TYPE": "float"}, {"OUTPUT_TYPE": "double"}]
    has_mma = architecture >= OLDEST_WITH_MMA
    no_cores, cores = {"DOUBLE_CORES": 0}, [{"DOUBLE_CORES": 1}] * has_mma
    pipelines = [tiles.LONG_MMA, tiles.SHORT_MMA] * has_mma
    if architecture == WGMMA_ARCHITECTURE:
        pipelines = [tiles.WGMMA, tiles.LONG_MMA]
    return {
        **dict.fromkeys(("divide_rows", "euclidean", "square_roots", "responsibilities"), outputs),
        **dict.fromkeys(("panel_products", "product_distances", "product_moments"), cores),
        **dict.fromkeys(tiles.KERNELS, tuple(pipeline.macros for pipeline in pipelines)),
        **dict.fromkeys(BY_WIDTH, ()),
        "order_candidates": outputs,
        "convert_values": outputs,
        "add_sorted_rows": [{"WEIGHTED": 0}, {"WEIGHTED": 1}],
        "fused_assign": [{"COLUMNS": columns} for columns in fused.WIDTHS],
        "small_assign": [{"STEPS": steps} for steps in small.STEPS if has_mma],
        "leaf_moments": [{"SQUARES": axes, **no_cores} for axes in range(3)]
        + [{"SQUARES": 2, **each} for each in cores],
        "segment_sums": [{"KIND": kind, **no_cores} for kind in range(COSINE)]
        + [{"KIND": EUCLIDEAN, **each} for each in cores],
    }


def _reads_rows(name: str) -> bool:
    return "rows.cuh" in sources.headers(sources.texts()[f"{name}.cu"])


def every_variant(architecture: int, row_types: Sequence[np.dtype]) -> list[Variant]:
    """All that an architecture, such as 90, may run on rows of these types, except BY_WIDTH."""
    macros, by_type = _macros(architecture), [sources.row_macros(dtype) for dtype in row_types]
    names = [file.removesuffix(".cu") for file in sources.texts() if file.endswith(".cu")]
    return [
        Variant.of(name, **row_macros, **own)
        for name in names
        for row_macros in (by_type if _reads_rows(name) else [{}])
        for own in macros.get(name, [{}])
    ]


@cache
def prepare_for_fits(compiler: Compiler, row_type: np.dtype) -> None:
    """If rows of this type are new to the cache, let the idle cores compile what a fit needs."""
    threads = min(allowed_cores() - 1, _MOST_THREADS)
    last = Variant.of("move_rows", **sources.row_macros(row_type))
    if threads < _FEWEST_THREADS or compiler.is_cached(last):
        return
    usual = {each.name: each for each in reversed(every_variant(compiler.architecture, [row_type]))}
    names = [name for folder in _FOLDERS_OF_A_FIT for name in sources.kernels_in(folder)]
    compiler.compile_ahead([usual[name] for name in names], threads)
