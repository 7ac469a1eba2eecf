"""Every kernel through NVRTC, and the cache of cubins. None of this needs a driver."""

import itertools
import re
import struct

import ml_dtypes
import numpy as np
import pytest

from gpukm.backends.base import ROW_TYPES
from gpukm.backends.cuda.kmeans import tiles
from gpukm.backends.cuda.runtime import variants as listing
from gpukm.backends.cuda.runtime.compiler import Compiler
from gpukm.backends.cuda.runtime.signature import Signature
from gpukm.backends.cuda.runtime.sources import Variant
from gpukm.backends.cuda.runtime.variants import BY_WIDTH, every_variant

ARCHITECTURES = [70, 75, 80, 86, 89, 90, 100, 120]
# One whole tile; and whole tiles followed by part of one.
WIDTHS = [{"STEPS": 8, "DOUBLE_CORES": 1}, *({"STEPS": 19, "DOUBLE_CORES": c} for c in (0, 1))]
HOT = {
    "fused_assign",
    "plain_nearest",
    *tiles.KERNELS,
    "small_assign",
    "mark_groups",
    "mark_best_group",
    "mark_survivors",
    "list_marked",
    "check_margin",
    "rerank_candidates",
    "round_rows",
    "top_candidates",
    "measure_candidates",
    "order_candidates",
    "all_costs",
    "lowest_costs",
    "metric_distances",
    "metric_nearest",
    "move_rows",
    "sort_by_label",
    "add_sorted_rows",
    "segment_sums",
    "whiten",
    "diagonal_distances",
    "product_distances",
    "full_distances",
    "mixture_terms",
    "product_moments",
    "leaf_moments",
}
SMALL = Variant.of("take")


def variants(architecture, type_name):
    """Of the kernels that depend on the rows' type; for None, of the others."""
    untyped = every_variant(architecture, [])
    if type_name is not None:
        dtype = np.dtype(getattr(ml_dtypes, type_name, type_name))
        return [each for each in every_variant(architecture, [dtype]) if each not in untyped]
    widths = [macros for macros in WIDTHS if architecture >= 80 or not macros["DOUBLE_CORES"]]
    return untyped + [Variant.of(name, **macros) for name in BY_WIDTH for macros in widths]


def targets():
    """Compiling is slow. So a routine run takes all kernels for Hopper alone, and for two other
    cards those that multiply by mma.sync."""
    for architecture, type_name in itertools.product(ARCHITECTURES, [None, *ROW_TYPES]):
        for uses_mma in (False, True):
            routine = type_name in (None, "float32") and (
                architecture == 90 or (uses_mma and architecture in (80, 120))
            )
            yield pytest.param(
                architecture, type_name, uses_mma, marks=[] if routine else [pytest.mark.slow]
            )


@pytest.fixture
def nvrtc(cupy):
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        pytest.skip(f"NVRTC cannot be loaded: {error}")
    return cupy.cuda.nvrtc


def end_of_tables(elf):
    segments, sections = struct.unpack_from("<QQ", elf, 32)
    segment_size, segment_count, section_size, section_count = struct.unpack_from("<4H", elf, 54)
    return max(segments + segment_size * segment_count, sections + section_size * section_count)


@pytest.mark.parametrize(("architecture", "type_name", "uses_mma"), list(targets()))
def test_every_variant_compiles_cleanly(nvrtc, architecture, type_name, uses_mma):
    if architecture not in nvrtc.getSupportedArchs():
        pytest.skip("not a target of this NVRTC")
    for variant in variants(architecture, type_name):
        if (variant.name in (*tiles.KERNELS, "small_assign")) != uses_mma:
            continue
        cubin, log = Compiler(nvrtc, architecture).compile(variant, "--ptxas-options=-v")
        assert not re.search(r"\.cuh?\(\d+\): warning|ptxas warning", log), (variant, log)
        assert not re.search(r"Performance Loss|is injected|setmaxnreg", log), (variant, log)
        assert cubin.startswith(b"\x7fELF")
        assert end_of_tables(cubin) <= len(cubin)
        (registers,) = re.findall(r"Used (\d+) registers", log)
        assert int(registers) * Signature(variant).threads <= 2**16, variant
        if variant.name in HOT:
            assert "bytes spill stores" in log
            assert not re.search(r"[1-9]\d* bytes (stack|spill)", log), (variant, log)


class PtxInstead:
    """NVRTC, but handing out the PTX behind a cubin."""

    def __init__(self, nvrtc):
        self.nvrtc, self.getCUBIN = nvrtc, nvrtc.getPTX

    def __getattr__(self, name):
        return getattr(self.nvrtc, name)


@pytest.mark.parametrize(
    "name",
    [
        "squared_distances",
        "euclidean",
        "exact_nearest",
        "rerank_candidates",
        "move_rows",
        "add_sorted_rows",
        "update_centers",
        "metric_distances",
        "metric_nearest",
        "row_lengths",
        "measure_candidates",
        "all_costs",
    ],
)
def test_defining_arithmetic_is_neither_fused_nor_flushed(nvrtc, name):
    variant = next(v for v in every_variant(90, [np.dtype(np.float32)]) if v.name == name)
    ptx = Compiler(PtxInstead(nvrtc), 90).compile(variant)[0].decode()
    # The assembler may fuse any product that names no rounding mode.
    assert set(re.findall(r"\b(?:mul|fma|mad)\S*\.f64", ptx)) == {"mul.rn.f64"}
    assert ".ftz" not in ptx


def test_a_compile_error_shows_the_log(nvrtc, alter_source):
    alter_source("take.cu", "source[word]", "sauce[word]")
    with pytest.raises(RuntimeError, match=r'(?s)take\.cu.*"sauce" is undefined'):
        Compiler(nvrtc, 90).compile(SMALL)


def test_cubins_are_compiled_once(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUKM_CACHE_DIR", str(tmp_path))
    path = Compiler(nvrtc, 90).cubin_path(SMALL)
    assert list(tmp_path.glob("cubins/*")) == [path]
    assert path.read_bytes() == Compiler(nvrtc, 90).compile(SMALL)[0]
    monkeypatch.delattr(Compiler, "compile")
    assert Compiler(nvrtc, 90).cubin_path(SMALL) == path


def test_kernels_compiled_ahead_are_compiled_once(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUKM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(listing, "allowed_cores", lambda: 4)
    monkeypatch.setattr(listing, "_FOLDERS_OF_A_FIT", ["update"])
    compiled, compile_one = [], Compiler.compile
    monkeypatch.setattr(
        Compiler, "compile", lambda self, each: compiled.append(each) or compile_one(self, each)
    )
    compiler, dtype = Compiler(nvrtc, 90), np.dtype(np.float32)
    listing.prepare_for_fits(compiler, dtype)
    begun = list(compiler._ahead)
    paths = [compiler.cubin_path(variant) for variant in reversed(begun)]
    assert sorted(compiled) == sorted(begun)
    assert {path.name.split("-")[0] for path in paths} >= {"move_rows", "update_centers"}
    assert all(path.read_bytes().startswith(b"\x7fELF") for path in paths)
    later = Compiler(nvrtc, 90)
    listing.prepare_for_fits(later, dtype)
    assert not later._ahead


def test_the_cache_key_covers_every_input(nvrtc, tmp_path, monkeypatch, alter_source):
    monkeypatch.setenv("GPUKM_CACHE_DIR", str(tmp_path))
    compiler = Compiler(nvrtc, 90)
    paths = [compiler.cubin_path(SMALL), Compiler(nvrtc, 80).cubin_path(SMALL)]
    paths.append(compiler.cubin_path(Variant.of("take", UNUSED=1)))
    for file, old in (("take.cu", "// taken"), ("ptx.cuh", "// The instructions")):
        alter_source(file, old, f"{old} ")
        paths.append(compiler.cubin_path(SMALL))
    monkeypatch.setattr(nvrtc, "getVersion", lambda: (99, 0))
    paths.append(compiler.cubin_path(SMALL))
    assert len(set(paths)) == 6


def test_a_cache_that_cannot_be_written_is_no_obstacle(nvrtc, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUKM_CACHE_DIR", str(tmp_path / "file"))
    assert Compiler(nvrtc, 90).cubin_path(SMALL).read_bytes().startswith(b"\x7fELF")
