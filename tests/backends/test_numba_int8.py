"""The int8 pass of the numba backend: its bounds, when it is used, and its machine code."""

import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest

import gpukm
from gpukm.backends.numba import NumbaBackend, search, threads
from gpukm.backends.numba.arrays import source_of
from gpukm.backends.numba.grid import make_scratch, place_centers, round_all
from gpukm.backends.numba.int8 import operands
from gpukm.backends.numba.int8.bounds import raise_bounds
from gpukm.backends.numba.int8.tiles import FORM, LENGTH, RESIDUAL
from gpukm.backends.numba.kernels.bounds import Bounds
from gpukm.backends.numba.kernels.rounding import Int16Grid
from gpukm.backends.numba.kernels.screen import Chunk
from tests import oracle

N, K, GROUP = 128, 59, 16
RADIUS = 32_600


def int8_bounds(rows, centers, is_dense=True, without=None):
    """For points of the grid, (groups, N): the bounds, and the true distances to each group."""
    width = rows.shape[1]
    grid = Int16Grid(np.zeros(width + 16), None, 1.0, (width + 1) // 2, 32_766.0, 0.5)
    source, placed = source_of(rows), place_centers(centers, grid, GROUP)
    int8 = operands.Int8Operands(grid, N, least_centers=0)
    int8.set_centers(placed)
    if without is not None:
        int8.centers.terms[without] = 0
    lower = np.zeros((-(-K // GROUP), N), np.uint16)
    chunk = Chunk(source, 0, N, grid, round_all(source, N, grid))
    bounds, scratch = Bounds(lower, N, len(lower), None, None), make_scratch(grid, N)
    raise_bounds(chunk, placed, bounds, scratch, int8.of_thread(0), is_dense, is_dense)
    squares = np.minimum.reduceat(oracle.distances(rows, centers), np.arange(0, K, GROUP), axis=1)
    return lower, np.sqrt(squares).T


def on_the_grid(points, lengths=RADIUS):
    return np.trunc(points * (lengths / np.linalg.norm(points, axis=1, keepdims=True)))


def scattered(rng, width):
    return on_the_grid(rng.normal(size=(N, width)), RADIUS * rng.random((N, 1)) ** 3)


def equal_magnitudes(rng, width):
    """Every product is as large as it can be, and rows of one sign make the sums so too."""
    signs = np.where(rng.random((N, width)) < rng.choice([0, 0.5, 1], (N, 1)), -1.0, 1.0)
    return on_the_grid(signs, RADIUS * rng.uniform(0.5, 1, (N, 1)))


def few_columns(rng, width):
    """All of a point's length is in one run of columns, or in the columns of one int16 sum."""
    ends = np.sort(rng.integers(0, width, (2, N, 1)) // 2 ** rng.integers(0, 8, (N, 1)), axis=0)
    columns = np.arange(width)
    inside = (
        (columns >= ends[0]) & (columns <= ends[1]) & (columns & rng.choice([0, 2], (N, 1)) == 0)
    )
    return on_the_grid((inside | (columns == ends[0])) * rng.choice([-1.0, 1.0], (N, 1)))


@pytest.mark.parametrize("points", [scattered, equal_magnitudes, few_columns])
@pytest.mark.parametrize("width", [1, 2, 3, 17, 64, 127, 128, 130, 259, 1030])
def test_bounds_are_true_and_close(points, width):
    rng = np.random.default_rng(width)
    rows = points(rng, width)
    centers = np.concatenate([rows[:20], -rows[:9], points(rng, width)[: K - 29]])
    lower, distances = int8_bounds(rows, centers)
    assert (lower <= distances).all()
    # A sum that had wrapped around or saturated would be far off, in one direction or the other.
    assert (distances**2 - lower.astype(float) ** 2 < 0.3 * RADIUS**2).all()
    assert np.array_equal(int8_bounds(rows, centers, is_dense=False)[0], lower)


def test_the_widest_rows_do_not_overflow():
    rows = equal_magnitudes(np.random.default_rng(0), 2 * search.INT8_TO_WORDS)
    lower, distances = int8_bounds(rows, rows[:K])
    assert (lower <= distances).all()
    assert lower.any()


def exact_in_int8(rng):
    """Points whose step is 79, and whose errors are zero."""
    whole = rng.integers(-60, 61, (N, 4))
    whole[:, 0] = FORM.limit - 1
    return 79.0 * whole


@pytest.mark.parametrize("term", ["rows' residuals", "centers' residuals", "allowance"])
def test_the_bounds_fail_without_each_term(monkeypatch, term):
    rng = np.random.default_rng(0)
    exact, rough = exact_in_int8(rng), exact_in_int8(rng) + rng.integers(-39, 40, (N, 4))
    rows, centers, without = {
        "rows' residuals": (rough, exact[:K], LENGTH),  # which they are multiplied by
        "centers' residuals": (exact, rough[:K], RESIDUAL),
        "allowance": (exact, exact[:K], None),
    }[term]
    assert np.less_equal(*int8_bounds(rows, centers)).all()
    if without is None:
        monkeypatch.setattr(operands, "SCORE_ALLOWANCE", 0.0)
    assert np.greater(*int8_bounds(rows, centers, without=without)).any()


@pytest.fixture
def searched(monkeypatch):
    """Label the rows in one pass of a kept search, and return that search."""
    monkeypatch.setattr(search, "HAS_INT8", True)
    monkeypatch.setattr(search, "INT8_FROM_PRODUCTS", 0)
    monkeypatch.setattr(search, "centers_to_repay_int8", lambda grid: 0)

    def run(rows, centers):
        block = NumbaBackend().block(rows)
        found, labels = (
            search.plan_search(block.grid, len(rows), 256, 2**30, 64),
            block.empty_labels(),
        )
        found.set_centers(centers)
        found.label(block.source, None, labels)
        assert np.array_equal(labels[: len(rows)], oracle.labels(rows, centers))
        return found

    return run


def test_int8_leaves_few_pairs_of_noise(searched):
    rows, centers = np.split(np.random.default_rng(0).normal(size=(512, 130)), 2)
    scored, left = searched(rows, centers).int8.pairs()
    assert scored == 256 * 256
    assert 256 * 16 <= left < 3 * 256 * 16


def test_int8_is_given_up_where_it_leaves_too_much(searched):
    rng = np.random.default_rng(0)
    rows, centers = np.split(rng.normal(size=(1024, 130)), [768])
    rows[::2] += 1000
    centers += 1000
    found = searched(rows, centers)
    assert 0 < found.int8.pairs()[0] < len(rows) * 256 / 2
    found.set_centers(centers)
    assert found.int8 is None


@pytest.mark.parametrize(
    ("n", "budget", "is_used"), [(1000, 2**30, False), (10**4, 2**30, True), (10**4, 2**18, False)]
)
def test_int8_is_for_large_jobs_with_room(monkeypatch, n, budget, is_used):
    monkeypatch.setattr(search, "HAS_INT8", True)
    grid = NumbaBackend().block(np.eye(500)).grid
    assert bool(search.plan_one_pass(grid, n, 256, budget).int8) == is_used
    assert bool(search.plan_search(grid, n, 256, budget).int8) == is_used


def test_fits_and_predictions_are_the_same_with_int8_on_any_threads(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(4500, 260)).astype(np.float32)
    passes, set_centers = [], operands.Int8Operands.set_centers
    monkeypatch.setattr(
        operands.Int8Operands, "set_centers", lambda *given: passes.append(set_centers(*given))
    )
    results = []
    for has_int8, count in [(False, 1), (True, 1), (True, 5)]:
        monkeypatch.setattr(search, "HAS_INT8", has_int8)
        monkeypatch.setattr(threads, "thread_limit", lambda count=count: count)
        passes.clear()
        fit = gpukm.kmeans(rows, 300, init=rows[:300], max_iter=4, tol=0, backend="numba")
        in_the_fit = len(passes)
        labels = NumbaBackend().block(rows).nearest(fit.centers.astype(float))
        assert (0 < in_the_fit < len(passes)) == has_int8
        results.append((fit.centers.tobytes(), fit.labels.tobytes(), labels.tobytes()))
    assert results[0] == results[1] == results[2]


_PRINT_ASSEMBLY = """
import numba
from gpukm.backends.numba.int8.bounds import raise_bounds
kernel = numba.njit(_nrt=False, error_model="numpy")(raise_bounds._dispatcher.py_func)
kernel.compile(raise_bounds._signature)
print(kernel.inspect_asm(kernel.signatures[0]))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 code")
@pytest.mark.parametrize(
    ("processor", "feature", "product", "register", "count"),
    [
        ("icelake-server", "avx512vnni", "vpdpbusd", "zmm", 8),
        ("alderlake", "avxvnni", "vpdpbusd", "ymm", 8),
        ("skylake-avx512", "avx512bw", "vpmaddubsw", "zmm", 8),
    ],
)
def test_the_inner_loop_of_other_processors(processor, feature, product, register, count):
    """It is only compiled, so any x86 processor can check it."""
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": f"+{feature}"}
    command = [sys.executable, "-c", _PRINT_ASSEMBLY]
    assembly = subprocess.check_output(command, env=os.environ | settings, text=True)
    loops = [block for block in re.split(r"\n\.LBB\w+:", assembly) if product in block]
    assert loops
    for loop in (re.split(r"\n\tj", block)[0] for block in loops):
        assert "%rsp" not in loop, loop  # nothing is spilled
        loaded_by, products = {}, 0
        for name, operands_text in re.findall(r"^\t(?:\{vex\}\t)?(v\w+)\t(.*)", loop, re.MULTILINE):
            *sources, target = operands_text.split(", ")
            if name == product:
                # Panels broadcast a center's word, and bands a row's.
                assert sum("broadcast" in loaded_by.get(each, "") for each in sources) == 1, loop
                assert register in target
                products += 1
            loaded_by[target] = name
        assert products
        assert products % count == 0
