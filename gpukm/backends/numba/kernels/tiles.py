"""Register tiles of int16 dot products, generated for the processor that numba targets.

A word is an int32 that holds two int16 columns. A panel is PANEL rows transposed, so that one
vector holds the same word of many rows. A tile multiplies a panel by a few centers, whose words
are broadcast, and keeps every sum in a register. Centers are stored negated, so a sum that starts
at half the center's squared norm ends as the score |c|^2 / 2 - x.c.

Listed rows are not worth transposing. For them the centers are transposed, in bands of BAND, and
the rows' words are broadcast from where they lie.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from gpukm.backends.numba.kernels import vectors as v
from gpukm.backends.numba.kernels.vectors import I32

NO_SCORE = 2**31 - 1
WORD_STEP = 16  # kernels may read this many words past the last row


class Target(NamedTuple):
    lanes: int  # words in a register
    centers: int  # per tile: two registers of sums each, with room left for the operands
    instruction: str | None


def _target() -> Target:
    triple, _, feature_list = cpu_target.target_context.codegen().magic_tuple()
    features = feature_list.split(",")
    for feature, target in {
        "+avx512vnni": Target(16, 8, "avx512.vpdpwssd.512"),
        "+avx512bw": Target(16, 8, "avx512.pmaddw.d.512"),
        "+avxvnni": Target(8, 4, "avx512.vpdpwssd.256"),
        "+avx2": Target(8, 4, "avx2.pmadd.wd"),
    }.items():
        if feature in features:
            return target
    return Target(4, 4 if triple.startswith("x86") else 8, None)


TARGET = _target()
PANEL = 2 * TARGET.lanes
CENTER_STEP = 8  # tiles run over whole multiples of this many centers
BAND = 16  # groups are whole multiples of it
BAND_REGISTERS = BAND // TARGET.lanes
# Each listed row of a tile also takes a register for its address.
LISTED_ROWS = min(8, 2 * TARGET.centers // BAND_REGISTERS)

_REGISTER = v.llvm_type(types.int32, TARGET.lanes)
_SCORES = v.Vector(types.int32, PANEL)


def _multiply_add(builder: Any, sums: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """sums + a.low * b.low + a.high * b.high in each lane."""
    name = f"llvm.x86.{TARGET.instruction}"
    if "vpdpwssd" in name:
        return v.call(builder, name, _REGISTER, sums, a, b)
    a, b = (builder.bitcast(each, v.llvm_type(types.int16, PANEL)) for each in (a, b))
    if TARGET.instruction:
        return builder.add(sums, v.call(builder, name, _REGISTER, a, b))
    wide = v.llvm_type(types.int32, PANEL)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    even, odd = (v.shuffle(builder, products, products, range(s, PANEL, 2)) for s in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _at(builder: Any, pointer: ir.Value, index: ir.Value, stride: Any, extra: int = 0) -> ir.Value:
    stride = index.type(stride) if isinstance(stride, int) else stride
    return builder.gep(pointer, [builder.add(builder.mul(index, stride), index.type(extra))])


def read_registers(builder: Any, pointer: ir.Value, count: int) -> list[ir.Value]:
    places = (builder.gep(pointer, [I32(part * TARGET.lanes)]) for part in range(count))
    return [v.read(builder, place, _REGISTER) for place in places]


def emit_sums(
    builder: Any,
    starts: list[list[ir.Value]],
    transposed: ir.Value,
    points: list[ir.Value],
    span: tuple[ir.Value, ir.Value],
    multiply_add: Callable[..., ir.Value] = _multiply_add,
) -> list[list[ir.Value]]:
    """For each point, its starts plus its products with a panel or band, over a span of words."""
    sums = [[cgutils.alloca_once_value(builder, start) for start in own] for own in starts]
    builder.assume(builder.icmp_signed("<", *span))
    with cgutils.for_range_slice(builder, *span, span[0].type(1)) as (word, _):
        line = _at(builder, transposed, word, len(sums[0]) * TARGET.lanes)
        registers = read_registers(builder, line, len(sums[0]))
        for point, own in zip(points, sums, strict=True):
            spread = v.spread(builder, builder.load(builder.gep(point, [word])), TARGET.lanes)
            for slot, register in zip(own, registers, strict=True):
                builder.store(multiply_add(builder, builder.load(slot), register, spread), slot)
    return [[builder.load(slot) for slot in own] for own in sums]


def listed_rows(builder: Any, members: ir.Value) -> list[ir.Value]:
    places = (builder.gep(members, [I32(lane)]) for lane in range(LISTED_ROWS))
    return [builder.zext(builder.load(place), ir.IntType(64)) for place in places]


def _emit_tiles(
    builder: Any,
    operands: tuple[ir.Value, ...],
    visit: Callable[[ir.Value, ir.Value], None],
) -> None:
    """Call `visit(center, scores)` for each center in turn, with the whole panel's scores."""
    panel, words, center_words, half_norms, first, last = operands
    with cgutils.for_range_slice(builder, first, last, first.type(TARGET.centers)) as (start, _):
        centers = [builder.add(start, start.type(offset)) for offset in range(TARGET.centers)]
        halves = (builder.load(builder.gep(half_norms, [center])) for center in centers)
        starts = [[v.spread(builder, half, TARGET.lanes)] * 2 for half in halves]
        points = [_at(builder, center_words, center, words) for center in centers]
        sums = emit_sums(builder, starts, panel, points, (words.type(0), words))
        for center, pair in zip(centers, sums, strict=True):
            visit(center, v.concatenated(builder, pair))


def _operand_types(panel: Any) -> tuple[Any, ...]:
    return panel, types.int64, panel, panel, types.int64, types.int64


@v.primitive
def best_two(panel: Any, *_: Any) -> Any:
    """(panel, words, center_words, half_norms, first, last) -> best score, its center, second."""

    def emit(builder: Any, *operands: ir.Value) -> ir.Value:
        scores_type = v.llvm_type(types.int32, PANEL)
        slots = [
            cgutils.alloca_once_value(builder, scores_type(s)) for s in (NO_SCORE, 0, NO_SCORE)
        ]

        def extreme(name: str, a: ir.Value, b: ir.Value) -> ir.Value:
            return v.call(builder, f"llvm.{name}.{v.suffix(scores_type)}", scores_type, a, b)

        def visit(center: ir.Value, scores: ir.Value) -> None:
            best, winner, second = map(builder.load, slots)
            number = v.spread(builder, builder.trunc(center, I32), PANEL)
            builder.store(extreme("smin", best, scores), slots[0])
            builder.store(
                builder.select(builder.icmp_signed("<", scores, best), number, winner), slots[1]
            )
            builder.store(extreme("smin", second, extreme("smax", best, scores)), slots[2])

        _emit_tiles(builder, operands, visit)
        return cgutils.pack_array(builder, [builder.load(slot) for slot in slots])

    return types.UniTuple(_SCORES, 3), emit, _operand_types(panel)


@v.primitive
def list_hits(hits: Any, limits: Any, panel: Any, *_: Any) -> Any:
    """(hits, limits, then as `best_two`) -> the number of centers that some row scores within its
    limit. Each is written to `hits` as (center << 32) | a mask of those rows.
    """

    def emit(builder: Any, hits: ir.Value, limits: ir.Value, *operands: ir.Value) -> ir.Value:
        word = ir.IntType(64)
        count = cgutils.alloca_once_value(builder, word(0))

        def visit(center: ir.Value, scores: ir.Value) -> None:
            mask = v.mask_bits(builder, builder.icmp_signed("<=", scores, limits))
            position = builder.load(count)
            entry = builder.or_(builder.shl(center, word(32)), mask)
            builder.store(entry, builder.gep(hits, [position]))
            found = builder.zext(cgutils.is_not_null(builder, mask), word)
            builder.store(builder.add(position, found), count)

        _emit_tiles(builder, operands, visit)
        return builder.load(count)

    return types.int64, emit, (hits, limits, *_operand_types(panel))


@v.primitive
def score_band(scores: Any, *_: Any) -> Any:
    """(scores, members, row_words, words, anchors, band, half_norms, first): store a band's scores
    for LISTED_ROWS rows. It begins at the position `first`. A row's anchor gets NO_SCORE.
    """

    def emit(builder: Any, scores: ir.Value, members: ir.Value, *operands: ir.Value) -> None:
        row_words, words, anchors, band, half_norms, first = operands
        rows = listed_rows(builder, members)
        starts = [read_registers(builder, half_norms, BAND_REGISTERS)] * LISTED_ROWS
        points = [_at(builder, row_words, row, words) for row in rows]
        sums = emit_sums(builder, starts, band, points, (words.type(0), words))
        line = v.llvm_type(types.int32, BAND)
        positions = builder.add(v.spread(builder, first, BAND), line(list(range(BAND))))
        for lane, (row, parts) in enumerate(zip(rows, sums, strict=True)):
            anchor = v.spread(builder, builder.load(builder.gep(anchors, [row])), BAND)
            is_anchor = builder.icmp_signed("==", positions, anchor)
            own = builder.select(is_anchor, line(NO_SCORE), v.concatenated(builder, parts))
            v.write(builder, builder.gep(scores, [I32(lane * BAND)]), own)

    return types.none, emit, (*[scores] * 3, types.int64, *[scores] * 3, types.int32)


@v.primitive
def transpose_words(panel: Any, row_words: Any, words: Any, members: Any) -> Any:
    """Fill a panel from the PANEL rows that `members` lists, in whole squares of words."""

    def emit(
        builder: Any, panel: ir.Value, row_words: ir.Value, words: ir.Value, members: ir.Value
    ) -> None:
        word = words.type
        with (
            cgutils.for_range_slice(builder, word(0), word(PANEL), word(TARGET.lanes)) as (lane, _),
            cgutils.for_range_slice(builder, word(0), words, word(TARGET.lanes)) as (first, _),
        ):
            square = []
            for offset in range(TARGET.lanes):
                row = builder.sext(builder.load(_at(builder, members, lane, 1, offset)), word)
                address = _at(builder, builder.gep(row_words, [first]), row, words)
                square.append(v.read(builder, address, _REGISTER))
            for offset, value in enumerate(v.transposed(builder, square)):
                address = _at(builder, builder.gep(panel, [lane]), first, PANEL, offset * PANEL)
                v.write(builder, address, value)

    return types.none, emit, (panel, row_words, types.int64, members)


@v.primitive
def multiply_add(sums: Any, a: Any, b: Any) -> Any:
    """Add the dot products of one register of words to each lane's sum."""
    return sums, _multiply_add
