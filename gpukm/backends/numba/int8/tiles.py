"""Register tiles of int8 dot products, laid out as those of `kernels.tiles`.

A word holds four columns. The instructions multiply unsigned by signed bytes, so one side is
stored with the form's `limit` added, and each sum starts at minus what that adds to it.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpukm.backends.numba.kernels import vectors as v
from gpukm.backends.numba.kernels.tiles import (
    BAND,
    BAND_REGISTERS,
    LISTED_ROWS,
    PANEL,
    TARGET,
    emit_sums,
    listed_rows,
    read_registers,
)

STEP, RESIDUAL, LENGTH, FLOOR = range(TERMS := 4)  # see `rounding`
NO_BOUND = 2.0**33  # above any score


class Form(NamedTuple):
    instruction: str | None
    limit: int  # no column of a rounded point is larger
    block: int  # if not 0, sums are pairs of int16, and are widened after so many words


# vpmaddubsw saturates at 2^15, and two products reach at most 2 * 180 * 90.
FORM = {
    "avx512.vpdpwssd.512": Form("avx512.vpdpbusd.512", 127, 0),
    "avx512.pmaddw.d.512": Form("avx512.pmaddubs.w.512", 90, 32),
    "avx512.vpdpwssd.256": Form("avx512.vpdpbusd.256", 127, 0),
    "avx2.pmadd.wd": Form("avx2.pmadd.ub.sw", 90, 32),
    None: Form(None, 127, 0),  # what vpdpbusd computes, for tests; it is slower than int16
}[TARGET.instruction]

_WORDS = v.llvm_type(types.int32, TARGET.lanes)
_HALVES = v.llvm_type(types.int16, 2 * TARGET.lanes)
_BYTES = v.llvm_type(types.int8, 4 * TARGET.lanes)


def _multiply_add(builder: Any, sums: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """Add the four products of each lane's bytes to it, or two to each of its int16 halves."""
    name = f"llvm.x86.{FORM.instruction}"
    if "vpdpbusd" in name:
        return v.call(builder, name, _WORDS, sums, unsigned, signed)
    unsigned, signed = (builder.bitcast(each, _BYTES) for each in (unsigned, signed))
    if FORM.instruction:
        products = v.call(builder, name, _HALVES, unsigned, signed)
        return builder.bitcast(builder.add(builder.bitcast(sums, _HALVES), products), _WORDS)
    wide = v.llvm_type(types.int32, _BYTES.count)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    for byte in range(4):
        sums = builder.add(sums, v.shuffle(builder, products, products, range(byte, wide.count, 4)))
    return sums


def _add_halves(builder: Any, sums: ir.Value) -> ir.Value:
    name = f"llvm.x86.{TARGET.instruction}"
    return v.call(builder, name, _WORDS, builder.bitcast(sums, _HALVES), _HALVES(1))


def _emit_blocks(
    builder: Any,
    starts_of: Callable[[ir.Value], list[list[ir.Value]]],
    transposed: ir.Value,
    points: list[ir.Value],
    words: ir.Value,
    multiply_add: Callable[..., ir.Value],
) -> list[list[ir.Value]]:
    """`emit_sums` over all words, widened after each block."""
    zero, step = words.type(0), words.type(FORM.block)
    if not FORM.block:
        return emit_sums(builder, starts_of(zero), transposed, points, (zero, words), multiply_add)
    totals = [
        [cgutils.alloca_once_value(builder, _WORDS(None)) for _ in own] for own in starts_of(zero)
    ]
    with cgutils.for_range_slice(builder, zero, words, step) as (first, block):
        span = first, v.call(builder, "llvm.smin.i64", zero.type, builder.add(first, step), words)
        sums = emit_sums(builder, starts_of(block), transposed, points, span, multiply_add)
        for value, total in zip(chain(*sums), chain(*totals), strict=True):
            builder.store(builder.add(builder.load(total), _add_halves(builder, value)), total)
    return [[builder.load(total) for total in own] for own in totals]


def emit_products(
    builder: Any,
    panel: ir.Value,
    words: ir.Value,
    points: ir.Value,
    starts: ir.Value,
    numbers: list[ir.Value],
) -> list[list[ir.Value]]:
    """For each of these signed points, its dot products with the two halves of the panel."""
    point_words, _, stride, capacity = cgutils.unpack_tuple(builder, points)

    def starts_of(block: ir.Value) -> list[list[ir.Value]]:
        own = builder.gep(starts, [builder.mul(block, capacity)])
        loaded = (builder.load(builder.gep(own, [number])) for number in numbers)
        return [[v.spread(builder, start, TARGET.lanes)] * 2 for start in loaded]

    firsts = [builder.gep(point_words, [builder.mul(each, stride)]) for each in numbers]
    return _emit_blocks(builder, starts_of, panel, firsts, words, _multiply_add)


def emit_bound(builder: Any, product: ir.Value, ones: Any, others: Any, floor: ir.Value) -> Any:
    """What an int16 score is not below. `ones` and `others` have each side's first three terms."""
    floats = floor.type

    def multiply_add(*values: ir.Value) -> ir.Value:
        return v.call(builder, f"llvm.fmuladd.{v.suffix(floats)}", floats, *values)

    scaled = builder.fmul(builder.sitofp(product, floats), ones[STEP])
    bound = multiply_add(scaled, others[STEP], floor)
    bound = multiply_add(builder.fneg(ones[LENGTH]), others[RESIDUAL], bound)
    return multiply_add(builder.fneg(ones[RESIDUAL]), others[LENGTH], bound)


def _terms_at(builder: Any, points: ir.Value, number: ir.Value) -> list[ir.Value]:
    _, terms, _, capacity = cgutils.unpack_tuple(builder, points)
    lines = (builder.mul(capacity.type(term), capacity) for term in range(TERMS))
    return [builder.gep(terms, [builder.add(line, number)]) for line in lines]


def terms_of_one(builder: Any, points: ir.Value, number: ir.Value, lanes: int) -> list[ir.Value]:
    return [v.spread(builder, builder.load(at), lanes) for at in _terms_at(builder, points, number)]


def terms_of_each(builder: Any, points: ir.Value, first: ir.Value, lanes: int) -> list[ir.Value]:
    floats = v.llvm_type(types.float32, lanes)
    return [v.read(builder, at, floats) for at in _terms_at(builder, points, first)]


@v.primitive
def bound_panel(panel: Any, rows: Any, *_: Any) -> Any:
    """(panel, rows, its first row, words, centers, starts, first, last) -> for each row, a number
    that no int16 score of these centers is below.
    """

    def emit(builder: Any, panel: ir.Value, rows: ir.Value, *operands: ir.Value) -> ir.Value:
        row, words, centers, starts, first, last = operands
        word, floats = words.type, v.llvm_type(types.float32, PANEL)
        least = cgutils.alloca_once_value(builder, floats(NO_BOUND))
        with cgutils.for_range_slice(builder, first, last, word(TARGET.centers)) as (start, _):
            positions = [builder.add(start, word(offset)) for offset in range(TARGET.centers)]
            products = emit_products(builder, panel, words, centers, starts, positions)
            row_terms = terms_of_each(builder, rows, row, PANEL)
            for position, pair in zip(positions, products, strict=True):
                own, product = (
                    terms_of_one(builder, centers, position, PANEL),
                    v.concatenated(builder, pair),
                )
                bound = emit_bound(builder, product, own, row_terms, own[FLOOR])
                so_far = builder.load(least)
                is_less = builder.fcmp_ordered("<", bound, so_far)
                builder.store(builder.select(is_less, bound, so_far), least)
        return builder.load(least)

    whole = types.int64
    return (
        v.Vector(types.float32, PANEL),
        emit,
        (panel, rows, whole, whole, rows, panel, whole, whole),
    )


@v.primitive
def bound_band(scores: Any, members: Any, rows: Any, *_: Any) -> Any:
    """(scores, members, rows, words, centers, their bands, starts, first): for LISTED_ROWS rows and
    the band at the position `first`, store numbers that the int16 scores are not below.
    """

    def emit(builder: Any, scores: ir.Value, members: ir.Value, *operands: ir.Value) -> None:
        rows, words, centers, bands, starts, first = operands
        row_words, _, stride, _ = cgutils.unpack_tuple(builder, rows)
        capacity, numbers = cgutils.unpack_tuple(builder, centers)[3], listed_rows(builder, members)

        def starts_of(block: ir.Value) -> list[list[ir.Value]]:
            own = builder.gep(starts, [builder.add(builder.mul(block, capacity), first)])
            return [read_registers(builder, own, BAND_REGISTERS)] * LISTED_ROWS

        def add_products(_: Any, sums: ir.Value, signed: ir.Value, unsigned: ir.Value) -> ir.Value:
            return _multiply_add(builder, sums, unsigned, signed)

        points = [builder.gep(row_words, [builder.mul(row, stride)]) for row in numbers]
        band = builder.gep(bands, [builder.mul(first, stride)])
        products = _emit_blocks(builder, starts_of, band, points, words, add_products)
        own = terms_of_each(builder, centers, first, BAND)
        for lane, (row, parts) in enumerate(zip(numbers, products, strict=True)):
            row_terms, product = (
                terms_of_one(builder, rows, row, BAND),
                v.concatenated(builder, parts),
            )
            bound = emit_bound(builder, product, own, row_terms, own[FLOOR])
            v.write(builder, builder.gep(scores, [words.type(lane * BAND)]), bound)

    whole = types.int64
    return types.none, emit, (scores, members, rows, whole, rows, members, members, whole)
