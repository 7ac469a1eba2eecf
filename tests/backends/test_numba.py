"""What is particular to the numba backend: threads, processors, skipping and memory."""

import itertools
import multiprocessing
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpukm
from gpukm.backends.numba import NumbaBackend, search, threads
from gpukm.backends.numba.block import NumbaBlock
from gpukm.backends.numba.kernels.ranges import widen_ranges
from gpukm.backends.numba.kernels.tiles import TARGET
from gpukm.backends.numba.search import BoundedSearch
from gpukm.data.dataset import Dataset
from tests import oracle
from tests.kmeans.test_hard_cases import assert_same_bytes

ROWS = oracle.blobs(30_000, 48, 60, dtype=np.float32, spread=1)


def fit(k=200):
    return gpukm.kmeans(ROWS, k, max_iter=8, random_state=0, backend="numba")


@pytest.mark.parametrize("k", [5, 1500])
def test_threads_change_nothing(monkeypatch, k):
    results = []
    for count in (1, 2, 7):
        monkeypatch.setattr(threads, "thread_limit", lambda count=count: count)
        results.append(fit(k))
    assert_same_bytes(results[0], results[1])
    assert_same_bytes(results[0], results[2])


def test_a_thread_limit_that_keeps_changing_corrupts_no_sums(monkeypatch):
    expected, limits = fit(5), itertools.cycle([1, 4, 4])
    monkeypatch.setattr(threads, "thread_limit", lambda: next(limits))
    monkeypatch.setattr(threads, "_LEAST_COST_PER_THREAD", 1000)
    for _ in range(5):
        assert_same_bytes(fit(5), expected)


def test_thread_limits_are_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(threads.spread(lambda thread, *_: thread, 10**6, 1000)) == {0}


def test_an_error_in_any_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: 3)
    with pytest.raises(ZeroDivisionError):
        threads.spread(lambda _, start, stop: 1 / (stop - 10**6), 10**6, 1000)


def test_fits_from_several_threads():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(fit, [200] * 3)
    for other in others:
        assert_same_bytes(first, other)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_after_fork():
    before = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bytes(before, pool.apply_async(fit).get(timeout=120))


@pytest.mark.parametrize("budget", [0, 3_200_000, 3_500_000])
def test_the_memory_budget_changes_nothing(monkeypatch, budget):
    roomy = fit()
    monkeypatch.setattr(NumbaBlock, "screen_budget", budget)
    assert_same_bytes(roomy, fit())
    data = Dataset.of(NumbaBackend(), [ROWS])
    data.shards[0].start_run(ROWS[:200].astype(float), data.layout, shift_scale=0)
    (assigner,) = data.shards[0].assigners
    rounded = sum(array.nbytes for array in assigner.rounded or ())
    assert rounded + assigner.search.kept_bytes <= 1.02 * budget


@pytest.mark.parametrize("fill_value", [0, 1e30])
def test_bounds_skip_most_pairs_even_beside_an_outlier(fill_value):
    rows = ROWS.copy()
    rows[0, 0] = fill_value
    data = Dataset.of(NumbaBackend(), [rows])
    state = data.backend.center_state(rows[:256].astype(float), rows.dtype, data.layout, 1e300)
    assigner = data.shards[0].resident[0].track(state)
    for _ in range(15):
        assigner.search.scored = 0
        assigner.reassign()
        state.update(force=True)
    assert isinstance(assigner.search, BoundedSearch)
    assert assigner.search.scored < 0.3 * len(rows) * 256


def test_kernels_refuse_arrays_they_would_misread():
    source, row = NumbaBackend().block(ROWS).source, np.zeros(48)
    with pytest.raises(TypeError, match="float64"):
        widen_ranges(source, row.astype(np.float32), row, row, 0, 1)
    with pytest.raises(ValueError, match="contiguous"):
        widen_ranges(source, np.zeros(96)[::2], row, row, 0, 1)


def host_has(feature):
    import llvmlite.binding

    return platform.machine() == "x86_64" and llvmlite.binding.get_host_cpu_features().get(feature)


@pytest.mark.parametrize(
    ("processor", "feature", "instruction"),
    [
        ("generic", None, None),
        ("haswell", "avx2", "avx2.pmadd.wd"),
        ("haswell", "avxvnni", "avx512.vpdpwssd.256"),
        ("skylake-avx512", "avx512bw", "avx512.pmaddw.d.512"),
    ],
)
def test_other_processors_keep_the_contract(tmp_path, processor, feature, instruction):
    if feature and not host_has(feature):
        pytest.skip(f"this processor lacks {feature}")
    if instruction == TARGET.instruction:
        pytest.skip("the other tests run this tile")
    script = (
        "import sys, pytest; from gpukm.backends.numba.kernels.tiles import TARGET;"
        f"assert TARGET.instruction == {instruction!r}, TARGET;"
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', '-k', 'not (fail or many_seeds)',"
        "'tests/backends/test_numba_routes.py', 'tests/backends/test_numba_int8.py']))"
    )
    settings = {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": f"+{feature}" if feature else "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    run = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | settings,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_groups_hold_near_centers_in_few_dimensions_and_remote_ones_in_many():
    rng = np.random.default_rng(0)
    kinds = rng.permutation(np.arange(128) // 16)
    near = rng.normal(size=(128, 2)) + 100.0 * np.c_[kinds % 4 * 3, kinds // 4]
    assert not np.ptp(kinds[search._group_order(near, 16)].reshape(8, 16), axis=1).any()
    remote = rng.normal(size=(128, 500)) * (1 + kinds[:, None] // 4)
    assert not np.ptp(kinds[search._group_order(remote, 16)].reshape(8, 16) // 4, axis=1).any()
