"""Small jobs that between them launch every kernel, for compute-sanitizer to watch."""

import numpy as np
import pytest

import gpukm
from gpukm.algorithms.init.coreset import build_coreset
from gpukm.algorithms.init.refinement import Search
from gpukm.algorithms.tree.merging import merged
from gpukm.backends.cuda.batched import block as batched
from gpukm.backends.cuda.kmeans import routes, sums, tiles
from gpukm.backends.cuda.kmeans.tensor import screen_bytes
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.variants import BY_WIDTH, every_variant
from gpukm.backends.cuda.streaming import passes
from gpukm.backends.cuda.streaming.compact import compact_bytes
from gpukm.backends.dispatch import open_backend
from gpukm.backends.interfaces.mixture import COVARIANCE_TYPES
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.data.dataset import Dataset
from gpukm.data.shards.base import ResidentShard
from tests.backends.cuda.runs import force_int8, regions
from tests.backends.cuda.test_streams import stream_with

NARROW, WIDE = regions(301, 3, 5), regions(333, 41, 5)


def lloyd(rows, k, backend, data=None, **options):
    data, start = rows if data is None else data, rows[..., :k, :]
    result = gpukm.kmeans(data, k, init=start, max_iter=3, backend=backend, **options)
    return result.centers, result.labels, result.inertia


def fused_and_seeded(backend, monkeypatch):
    result = gpukm.kmeans(NARROW, 6, random_state=0, refine=False, max_iter=3, backend=backend)
    return result.centers, *gpukm.assign(NARROW, result.centers, backend=backend)


def coreset_and_refinement(backend, monkeypatch):
    opened, rng = open_backend(backend), np.random.default_rng(0)
    search = Search(build_coreset(Dataset.of(opened, [regions(8200, 2, 3)]), 3, rng).data, rng)
    solution = search.settle(opened.from_host(NARROW[:5, :2].astype(np.float64)), 1)
    return map(opened.to_host, (search.ops.with_splits(solution, 2), search.merged(solution, 3, 1)))


def few_centers(backend, monkeypatch):
    return lloyd(WIDE, 20, backend, metric="cosine")


def tensor_with_int8(backend, monkeypatch):
    force_int8(monkeypatch)
    return lloyd(WIDE, 260, backend)


def tensor_with_wide_rows(backend, monkeypatch):
    return lloyd(regions(270, 265, 3), 4, backend)


def tensor_by_mma(backend, monkeypatch):
    monkeypatch.setattr(tiles, "pipelines", lambda _: [tiles.SHORT_MMA])
    return tensor_with_int8(backend, monkeypatch)


def plain(backend, monkeypatch):
    monkeypatch.setattr(routes, "suits_tensor_cores", lambda _: False)
    return lloyd(WIDE, 7, backend)


def selection_and_distances(backend, monkeypatch):
    opened, centers = open_backend(backend), WIDE[:5].astype(np.float64)
    rows = opened.block(WIDE)
    errors = rows.squared_distances(centers + 1, rows.nearest(centers))
    return (
        *opened.block(np.abs(regions(9001, 1, 3, dtype=np.float64))).top_k(3, seed=1),
        *rows.within(centers, np.full(len(WIDE), 100.0)),
        opened.to_host(rows.normalized(errors, np.dtype(np.float32))),
        opened.to_host(rows.euclidean(centers, np.dtype(np.float32))),
    )


def sorted_sums(backend, monkeypatch):
    monkeypatch.setattr(sums, "FEWEST_VALUES_TO_SORT", 0)
    opened, labels = open_backend(backend), np.arange(len(WIDE), dtype=np.int32) % 5
    layout = LimbLayout(40, 2, np.full(WIDE.shape[1], 0.5 / 2 ** np.frexp(abs(WIDE).max())[1]))
    return [opened.block(WIDE).sums(opened.from_host(labels), 5, layout)]


def compact_stream(backend, monkeypatch):
    rows = regions(2100, 20, 9)
    spare = screen_bytes(2048, 20) + 4 * len(rows) + compact_bytes(len(rows), 20) + 2 * 10**5
    return lloyd(rows, 6, "auto", stream_with(open_backend(backend), rows, spare))


def int8_stream(backend, monkeypatch):
    monkeypatch.setattr(passes, "_LEAST_GAIN_OF_INT8", 0)
    return compact_stream(backend, monkeypatch)


def repairs_and_merged_sums(backend, monkeypatch):
    opened = open_backend(backend)
    halves = Dataset.of(opened, [NARROW[:100], NARROW[100:]])
    halves.shards = [ResidentShard(opened, [block]) for block in halves.shards[0].resident]
    return [
        gpukm.kmeans(X, 3, init=NARROW[[0, 0, 1]], backend=backend).centers
        for X in (NARROW, halves)
    ]


def small_problems(backend, monkeypatch):
    return lloyd(NARROW[:300].reshape(3, 100, 3), 4, backend)


def single_columns(backend, monkeypatch):
    columns, weights = NARROW.T[:, :, None], np.arange(len(NARROW)) % 3
    return [gpukm.kmeans(columns, 5, sample_weight=weights, backend=backend).centers]


def ragged_problems(backend, monkeypatch):
    return gpukm.kmeans_tree(NARROW[:200], [12, 3], random_state=0, backend=backend).centers


def merged_leaves(backend, monkeypatch):
    opened, weights = open_backend(backend), np.arange(120.0) % 7
    return [opened.to_host(merged(opened, WIDE[:120].astype(np.float64), weights, 20))]


def screened_problems(backend, monkeypatch):
    monkeypatch.setattr(batched, "MOST_UNSCREENED_PRODUCTS", 0)
    return lloyd(WIDE.reshape(3, 111, 41), 4, backend)


def best_centers(backend, monkeypatch):
    """Scores in pairs, all scores, and no screen."""
    rows = regions(300, 5, 9)
    jobs = (2, "euclidean"), (20, "dot"), (100, "euclidean")
    found = (
        gpukm.assign(rows[:9], rows[9:], top=top, metric=m, backend=backend) for top, m in jobs
    )
    return [each for answers in found for each in answers]


def metrics(backend, monkeypatch):
    distances = gpukm.pairwise_distances(WIDE[:70], WIDE[:35], metric="cosine", backend=backend)
    return distances, gpukm.KMedians(3, init=NARROW[:3], backend=backend).fit(NARROW).labels_


def silhouettes(backend, monkeypatch):
    return [
        gpukm.silhouette_samples(WIDE[:101], np.arange(101) % 3, metric=metric, backend=backend)
        for metric in ("euclidean", "manhattan")
    ]


def mixtures(backend, monkeypatch):
    models = [
        gpukm.GaussianMixture(k, covariance_type=kind, tol=1e9, random_state=0, backend=backend)
        for kind, k in zip(COVARIANCE_TYPES, (9, 3, 3, 3), strict=True)
    ]
    return [model.fit(WIDE[:270, :35]).predict_proba(WIDE[:35, :35]) for model in models]


STOPS = [
    fused_and_seeded, few_centers, tensor_with_int8, tensor_with_wide_rows, tensor_by_mma, plain,
    coreset_and_refinement,
    selection_and_distances, sorted_sums, compact_stream, int8_stream,
    repairs_and_merged_sums,
    small_problems, screened_problems, ragged_problems, merged_leaves,
    single_columns, metrics, silhouettes, mixtures, best_centers,
]  # fmt: skip


@pytest.mark.parametrize("stop", STOPS)
def test_a_stop_gives_the_results_of_numpy(cuda, monkeypatch, stop):
    for found, expected in zip(stop("cuda", monkeypatch), stop("numpy", monkeypatch), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_the_tour_launches_every_kernel_in_a_form_that_can_be_compiled_ahead(emulate):
    device = emulate().device
    for stop in STOPS:
        with pytest.MonkeyPatch.context() as monkeypatch:
            stop("cuda", monkeypatch)
    files = {name[:-3] for name in sources.texts() if name.endswith(".cu")}
    assert set(device.cupy.launches) == files
    types = [np.dtype(np.float32), np.dtype(np.float64)]
    listed = {*every_variant(80, types), *every_variant(90, types)}
    assert {variant.name for variant in set(device._kernels) - listed} == set(BY_WIDTH)
