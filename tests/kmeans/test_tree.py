"""`kmeans_tree`, and the default fit that it seeds."""

import re
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpukm
from gpukm.algorithms.init import refinement
from gpukm.algorithms.lloyd import lloyd, shift_scale_for
from gpukm.algorithms.progress import ChangedInputError
from gpukm.algorithms.tree import fit, flat, seeding, shares
from gpukm.algorithms.tree.merging import merged
from gpukm.backends.cuda.runtime.device import Kernel
from gpukm.backends.numpy import NumpyBackend
from gpukm.data import memory
from gpukm.data.dataset import Dataset
from gpukm.data.ragged import RaggedProblems
from gpukm.persistence.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from tests import oracle
from tests.backends import emulator
from tests.data.test_streaming import Lazy, streamed
from tests.kmeans.results import as_bytes

X = oracle.blobs(1500, 5, 30, dtype=np.float32)
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X)) / 3
LEVELS = [70, 9, 3]


def tree_bytes(rows, levels=LEVELS, **options):
    tree = gpukm.kmeans_tree(rows, levels, random_state=0, **options)
    return [level.tobytes() for level in (*tree.centers, *tree.parents)]


def leaves_of(rows, tree):
    """Each row goes to the nearest child of its own parent."""
    labels = np.zeros(len(rows), int)
    for centers, parents in zip(tree.centers[::-1], tree.parents[::-1], strict=True):
        distances = oracle.distances(rows, centers)
        labels = np.where(parents == labels[:, None], distances, np.inf).argmin(axis=1)
    return labels


@pytest.fixture
def small_trees(monkeypatch):
    monkeypatch.setattr(flat, "FEWEST_CENTERS", 10)
    monkeypatch.setattr(shares, "MOST_CHILDREN", 20)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_converged_leaves_are_the_means_of_the_rows_that_reach_them(weights):
    tree = gpukm.kmeans_tree(X, LEVELS, max_iter=200, sample_weight=weights, random_state=0)
    assert [level.shape for level in tree.centers] == [(k, 5) for k in LEVELS]
    assert [np.unique(own).tolist() for own in tree.parents] == [[*range(k)] for k in (9, 3, 1)]
    labels, weights = leaves_of(X, tree), np.ones(len(X)) if weights is None else weights
    means = [np.average(X[labels == i], axis=0, weights=weights[labels == i]) for i in range(70)]
    np.testing.assert_allclose(tree.centers[0], means, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "sample_weight": WEIGHTS}])
def test_the_same_bytes_wherever_the_rows_live(backend, options, monkeypatch):
    expected = tree_bytes(X, backend="numpy", **options)
    assert tree_bytes(X, backend=backend.name, **options) == expected
    assert tree_bytes(sparse.csr_array(X), backend=backend.name, **options) == expected
    # The rows go to a file in several pieces, and the larger problems are streamed.
    monkeypatch.setattr(fit, "_VALUES_PER_PIECE", 3000)
    monkeypatch.setattr(fit.TreeFit, "_is_too_large", lambda _, task: task.n_rows > 200)
    monkeypatch.setattr(fit, "_GROUP_BYTES", {True: 0, False: 0})
    assert tree_bytes(Lazy(X), backend=backend.name, memory_limit="9MB", **options) == expected


def test_on_a_device_and_on_several(cuda, monkeypatch):
    tree = gpukm.kmeans_tree(cuda.from_host(X), LEVELS, random_state=0)
    assert cuda.to_host(tree.centers[0]).tobytes() == tree_bytes(X)[0]
    emulator.install(monkeypatch, emulator.Machine(emulator.HOPPER, count=2))
    assert tree_bytes(np.tile(X, (2, 1)), devices="all") == tree_bytes(np.tile(X, (2, 1)))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_ragged_batch_gives_each_problem_the_bytes_of_its_own_fit(cuda, dtype):
    rng, sizes, ks = np.random.default_rng(0), [1, 150, 64, 65, 9], [1, 70, 3, 17, 9]
    rows = rng.integers(4, size=(sum(sizes), 3)).astype(dtype)  # ties, repeats and empty clusters
    starts = [rng.integers(5, size=(k, 3)).astype(float) for k in ks]
    problems = RaggedProblems(Dataset.of(cuda, [rows]), rows, None, sizes, ks)
    run = problems.start(np.concatenate(starts), shift_scale_for(0))
    iterations = lloyd(run, 6)
    centers = np.split(run.state.centers(), np.cumsum(ks)[:-1])
    for number, own in enumerate(np.split(rows, np.cumsum(sizes)[:-1])):
        alone = gpukm.kmeans(own, ks[number], init=starts[number], max_iter=6, tol=0)
        assert np.array_equal(centers[number], alone.centers)
        assert iterations[number] == alone.n_iter


def test_launches_do_not_grow_with_the_sub_fits(monkeypatch):
    emulator.install(monkeypatch, emulator.Machine(emulator.HOPPER))
    launch, counts = Kernel.__call__, []
    monkeypatch.setattr(Kernel, "__call__", lambda *a, **k: counts.append(launch(*a, **k)))
    gpukm.kmeans_tree(X[:600], [120, 60], max_iter=2, backend="cuda", random_state=0)
    assert 0 < len(counts) < 120


def test_a_file_is_read_a_few_times_within_the_limit():
    rows = Lazy(np.random.default_rng(0).random((120_000, 40), np.float32))
    options = {"levels": [600, 60, 6], "max_iter": 2, "backend": "numba"}
    expected = tree_bytes(rows.rows, **options)
    tracemalloc.start()
    assert tree_bytes(rows, memory_limit="12MB", **options) == expected
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6
    assert rows.read <= 4 * len(rows.rows)


@pytest.mark.parametrize("rows", [np.ones((50, 2)), X[:4].repeat(15, axis=0), X[:40] * 1e30])
def test_repeated_rows_and_as_many_centers_as_rows(rows):
    tree = gpukm.kmeans_tree(rows, [40, 6], random_state=0)
    assert tree.centers[0].shape == (40, rows.shape[1])
    assert oracle.distances(rows, tree.centers[0]).min(axis=1).max() == 0


@pytest.mark.parametrize("seed", range(20))
def test_shares_add_up_and_follow_the_root_of_rows_times_inertia(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 30, 12).astype(float)
    errors = sizes * rng.choice([0, 1, 1, 1e-9, 1e200], 12)
    total = rng.integers(np.count_nonzero(sizes), sizes.sum(), endpoint=True)
    found = shares.share_out(total, sizes, sizes, errors)
    assert found.sum() == total
    assert ((found >= (sizes > 0)) & (found <= sizes)).all()
    rows = np.array([100.0, 400, 100])
    assert shares.share_out(60, rows, rows, np.array([1.0, 1, 9])).tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("levels", "options", "words"),
    [
        ([10, 10], {}, r"levels must shrink.*\[10, 10\]"),
        ([3, 30], {}, "levels must shrink"),
        ([], {}, "levels must list"),
        ([10, 0], {}, "each of the levels must be a whole number"),
        ([2000, 3], {}, "2000 clusters need at least 2000 rows"),
        ([1400], {"sample_weight": WEIGHTS}, "as many rows with a weight"),
        ([10], {"memory_limit": "1MB"}, "memory_limit is too small"),
    ],
)
def test_refusals(levels, options, words):
    with pytest.raises(ValueError, match=words):
        gpukm.kmeans_tree(X, levels, **options)


def test_merging_keeps_the_mean_and_joins_what_belongs_together():
    rng = np.random.default_rng(0)
    places = 100.0 * np.arange(50)[:, None] * np.ones(3)
    owners = np.append(np.arange(50), rng.integers(50, size=300))
    points, weights = places[owners] + rng.normal(size=(350, 3)), rng.uniform(1, 2, 350)
    means = [np.average(points[owners == i], 0, weights[owners == i]) for i in range(50)]
    found = merged(NumpyBackend(), points.copy(), weights.copy(), 50)
    np.testing.assert_allclose(found[found[:, 0].argsort()], means, atol=1e-9)


@pytest.mark.usefixtures("small_trees")
class TestTheDefaultFit:
    @pytest.mark.parametrize("options", [{}, {"metric": "cosine", "sample_weight": WEIGHTS}])
    def test_it_is_exact_and_the_same_everywhere(self, backend, options):
        expected = gpukm.kmeans(X, 50, random_state=0, backend="numpy", **options)
        placement = {"backend": backend.name, "memory_limit": "20MB"}
        result = gpukm.kmeans(Lazy(X), 50, random_state=0, **placement, **options)
        assert as_bytes(result) == as_bytes(expected)
        assert options or np.array_equal(result.labels, oracle.labels(X, result.centers))

    @pytest.mark.parametrize("weights", [None, WEIGHTS])
    def test_many_rows_are_sampled_for_the_tree(self, weights, monkeypatch):
        options = {"random_state": 0, "sample_weight": weights}
        of_all_rows = gpukm.kmeans(X, 50, **options)
        monkeypatch.setattr(seeding, "_ROWS_PER_LEAF", 4)
        result = gpukm.kmeans(X, 50, **options)
        assert of_all_rows.inertia != result.inertia < 1.1 * of_all_rows.inertia
        stream = streamed(NumpyBackend(), X, 0, weights)
        stream.source = stream.shards[0].source
        assert as_bytes(gpukm.kmeans(stream, 50, random_state=0)) == as_bytes(result)

    def test_it_finds_separate_clusters(self):
        rows = 100 * np.random.default_rng(0).normal(size=(100, 8)).repeat(30, axis=0)
        rows += np.random.default_rng(1).normal(size=rows.shape)
        assert gpukm.kmeans(rows, 100, random_state=0).cluster_sizes.tolist() == [30] * 100

    @pytest.mark.parametrize("is_plain", [True, False])
    def test_it_finds_distant_rows_that_its_sample_missed(self, backend, is_plain, monkeypatch):
        monkeypatch.setattr(seeding, "_ROWS_PER_LEAF", 2)
        rows, options, snapshots = X + 1000, {"random_state": 0}, []
        rows[:10] = 1000 * np.vstack([np.eye(5), -np.eye(5)])
        if not is_plain:
            options |= {"metric": "cosine", "sample_weight": WEIGHTS + 1}
        remember = lambda step: snapshots.append(step.snapshot())  # noqa: E731
        expected = gpukm.kmeans(rows, 50, backend="numpy", callback=remember, **options)
        assert expected.cluster_sizes[expected.labels[:10]].tolist() == [1] * 10
        assert sum(each.finished for each in snapshots if each) > 1
        options["backend"] = backend.name
        result = gpukm.kmeans(Lazy(rows), 50, memory_limit="20MB", **options)
        assert as_bytes(result) == as_bytes(expected)
        last_of_first_run = next(i for i, each in enumerate(snapshots) if each and each.finished)
        for snapshot in snapshots[last_of_first_run:][:2]:
            resumed = gpukm.kmeans(rows, 50, resume=snapshot, **options)
            assert as_bytes(resumed) == as_bytes(expected)

    def test_it_stops_early_only_under_the_default_tolerance(self):
        early, late = (gpukm.kmeans(X, 50, tol=tol, random_state=0) for tol in (1e-4, 0))
        assert early.n_iter < late.n_iter
        assert late.inertia < early.inertia < 1.03 * late.inertia

    def test_it_resumes_from_every_checkpoint(self, tmp_path, monkeypatch):
        monkeypatch.setattr(fit, "_GROUP_BYTES", {True: 10**5})
        steps, options = [], {"n_init": 2, "backend": "numpy"}

        def remember(step):
            if snapshot := step.snapshot():
                save_checkpoint(tmp_path / "file.npz", Checkpoint(snapshot, {}, []))
                steps.append((step.seeded, load_checkpoint(tmp_path / "file.npz").snapshot))

        expected = as_bytes(gpukm.kmeans(X, 50, callback=remember, **options))
        assert 0 < steps[0][0] < steps[1][0] <= 1
        for _, snapshot in steps[:: len(steps) // 5]:
            assert as_bytes(gpukm.kmeans(X, 50, resume=snapshot, **options)) == expected
        for rows, k in ((X[::-1], 50), (X, 51)):
            with pytest.raises(ChangedInputError):
                gpukm.kmeans(rows, k, resume=steps[0][1], **options)

    def test_fewer_rows_with_weight_than_centers(self):
        with pytest.warns(Warning, match="distinct clusters"):
            assert gpukm.kmeans(X, 50, sample_weight=np.arange(len(X)) < 7).inertia == 0


class TestATreeOnTheCoreset:
    """The default fit of some hundreds of centers."""

    @pytest.mark.parametrize("n", [1200, 9000])  # its own coreset, and a sample
    @pytest.mark.parametrize("is_plain", [True, False])
    def test_it_is_exact_and_the_same_everywhere(self, backend, n, is_plain, monkeypatch):
        monkeypatch.setattr(memory, "_TREE_CENTERS", 10)
        monkeypatch.setattr(shares, "MOST_CHILDREN", 20)
        rows, options = oracle.blobs(n, 16, 12, dtype=np.float32), {"max_iter": 3}
        if not is_plain:
            options |= {"metric": "cosine", "sample_weight": np.arange(n) % 4 / 3}
        expected = gpukm.kmeans(rows, 12, random_state=0, backend="numpy", **options)
        for given, limit in ((rows, None), (Lazy(rows), "8MB")):
            placement = {"backend": backend.name, "memory_limit": limit}
            result = gpukm.kmeans(given, 12, random_state=0, **placement, **options)
            assert as_bytes(result) == as_bytes(expected)
        assert not is_plain or np.array_equal(result.labels, oracle.labels(rows, result.centers))

    def test_it_finds_separate_clusters_without_the_search(self, monkeypatch):
        monkeypatch.delattr("gpukm.algorithms.init.seeding.refined")
        rows = 20 * np.random.default_rng(0).normal(size=(150, 16)).repeat(40, axis=0)
        rows += np.random.default_rng(1).normal(size=rows.shape)
        assert gpukm.kmeans(rows, 150, random_state=0).cluster_sizes.tolist() == [40] * 150

    def test_the_search_finds_small_distant_clusters_that_the_tree_missed(self, monkeypatch):
        rng, rows = np.random.default_rng(0), oracle.blobs(60_000, 24, 100, spread=1.0)
        rows[:400] += 300 * rng.normal(size=(80, 24)).repeat(5, axis=0)

        def misses():
            fits = (gpukm.kmeans(rows, 128, max_iter=3, random_state=seed) for seed in range(4))
            return sum(len(set(result.labels[:400])) < 80 for result in fits)

        assert misses() == 0
        monkeypatch.setattr(refinement, "_UNEVEN_ERROR", np.inf)
        assert misses() > 0

    @pytest.mark.filterwarnings("ignore:Number of distinct clusters")
    @pytest.mark.parametrize("distinct", [1, 100, 128])
    def test_no_more_distinct_rows_than_centers(self, distinct):
        rows = np.resize(oracle.blobs(distinct, 16, 5, dtype=np.float32), (5000, 16))
        assert gpukm.kmeans(rows, 128, random_state=0).inertia == 0

    # In the first, one parent has most leaves. The second is too narrow for a tree.
    @pytest.mark.parametrize(("n", "d", "k"), [(20_000, 500, 128), (140_000, 8, 1024)])
    def test_the_least_memory_limit_holds(self, n, d, k):
        rng = np.random.default_rng(0)
        rows = Lazy((rng.normal(size=(n, d)) * rng.lognormal(size=(n, 1))).astype("f4"))
        options = {"max_iter": 1, "random_state": 0, "backend": "numba"}
        expected = gpukm.kmeans(rows, k, **options)
        with pytest.raises(ValueError, match="too small") as refusal:
            gpukm.kmeans(rows, k, memory_limit=1, **options)
        least = re.search(r"need (\d+MB)", str(refusal.value))[1]
        tracemalloc.start()
        result = gpukm.kmeans(rows, k, memory_limit=least, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert as_bytes(result) == as_bytes(expected)
        assert peak < memory.parse_bytes(least)
