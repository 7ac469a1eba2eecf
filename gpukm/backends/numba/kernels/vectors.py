"""A SIMD vector type for numba, so that kernels say exactly what runs across the lanes.

Vectors take the usual operators, with scalars spread over the lanes. LLVM splits a vector that is
wider than the processor's registers. No operation is fused or reordered, except in totals
and `multiply_add`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpukm.backends.numba.kernels.compiling import inline

I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def primitive(define: Callable[..., Any]) -> Any:
    """Declare an operation by a function from its argument types to (result type, emitter).

    The emitter takes an IR builder and the arguments, cast to the types that `define` lists third.
    """

    def typer(_: Any, *given: types.Type) -> Any:
        result, emit, *wanted = define(*given)

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0], len(given))
            targets = wanted[0] if wanted else given
            values = [
                _cast(context, builder, *each) for each in zip(values, given, targets, strict=True)
            ]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        return result(types.StarArgTuple.from_types(given)), generate

    typer.__name__, typer.__doc__ = define.__name__, define.__doc__
    return intrinsic(prefer_literal=True)(typer)


def _cast(context: Any, builder: Any, value: ir.Value, given: Any, wanted: Any) -> ir.Value:
    if isinstance(wanted, Vector) and not isinstance(given, Vector):
        return spread(builder, context.cast(builder, value, given, wanted.dtype), wanted.lanes)
    return context.cast(builder, value, given, wanted)


# Helpers for emitters, on LLVM values.


def call(builder: Any, name: str, result: ir.Type, *args: ir.Value, **options: Any) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **options)


def suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Any, a: ir.Value, b: ir.Value, lanes: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def spread(builder: Any, scalar: ir.Value, lanes: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * lanes)


def read(builder: Any, pointer: ir.Value, vector: ir.VectorType) -> ir.Value:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def read_clamped(builder: Any, numbers: ir.Value, position: ir.Value, last: ir.Value) -> ir.Value:
    """numbers[min(position, last)], as an int64."""
    position = builder.select(builder.icmp_signed("<", position, last), position, last)
    return builder.sext(builder.load(builder.gep(numbers, [position])), position.type)


def write(builder: Any, pointer: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def first_lanes(builder: Any, count: ir.Value, lanes: int) -> ir.Value:
    """A mask of the lanes below `count`, which must fit 32 bits."""
    numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, spread(builder, builder.trunc(count, I32), lanes))


def concatenated(builder: Any, parts: Sequence[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def _swap_blocks(builder: Any, a: ir.Value, b: ir.Value, block: int) -> list[ir.Value]:
    """Exchange the odd blocks of lanes in `a` with the even ones in `b`."""
    size = a.type.count
    low = [size + lane - block if lane & block else lane for lane in range(size)]
    return [shuffle(builder, a, b, lanes) for lanes in (low, [lane + block for lane in low])]


def transposed(builder: Any, rows: Sequence[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors by swapping ever larger blocks across the diagonal."""
    square, block = list(rows), 1
    while block < len(square):
        for top in (row for row in range(len(square)) if not row & block):
            square[top], square[top + block] = _swap_blocks(
                builder, square[top], square[top + block], block
            )
        block *= 2
    return square


def _compare(builder: Any, dtype: Any, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _vector_among(*operands: types.Type) -> Any:
    return next((operand for operand in operands if isinstance(operand, Vector)), None)


def _define_operator(function: Any, instructions: Sequence[str]) -> None:
    """`instructions` is a comparison's symbol, or the builder's integer and float methods."""

    def typer(a: types.Type, b: types.Type) -> Any:
        vector = _vector_among(a, b)
        if vector is not None and isinstance(instructions, str):
            return Vector(types.boolean, vector.lanes)
        return vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        vector = _vector_among(*signature.args)
        a, b = (
            _cast(context, builder, *each, vector)
            for each in zip(args, signature.args, strict=True)
        )
        if isinstance(instructions, str):
            return _compare(builder, vector.dtype, instructions, a, b)
        return getattr(builder, instructions[isinstance(vector.dtype, types.Float)])(a, b)

    type_callable(function)(lambda _: typer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


for _functions, _instructions in {
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub, operator.isub): ("sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "fmul"),
    (operator.truediv,): ("sdiv", "fdiv"),
    (operator.and_,): ("and_", "and_"),
    (operator.or_,): ("or_", "or_"),
    (operator.rshift,): ("ashr", "ashr"),
    (operator.lt,): "<",
    (operator.le,): "<=",
    (operator.eq,): "==",
    (operator.ne,): "!=",
}.items():
    for _function in _functions:
        _define_operator(_function, _instructions)


# Operations for kernels. `lanes` must be a constant.


@primitive
def load(pointer: Any, lanes: Any) -> Any:
    count = lanes.literal_value
    return Vector(pointer.dtype, count), lambda builder, address, _: read(
        builder, address, ir.VectorType(address.type.pointee, count)
    )


@primitive
def load_first(pointer: Any, count: Any, lanes: Any) -> Any:
    """Load only the lanes below `count`; the others are zero."""
    loaded = llvm_type(pointer.dtype, lanes.literal_value)

    def emit(builder: Any, address: ir.Value, count: ir.Value, _: ir.Value) -> ir.Value:
        mask = first_lanes(builder, count, loaded.count)
        name = f"llvm.masked.load.{suffix(loaded)}.p0"
        return call(builder, name, loaded, address, I32(1), mask, loaded(None))

    return Vector(pointer.dtype, loaded.count), emit


@primitive
def load_every(pointer: Any, stride: Any, lanes: Any) -> Any:
    """Load values that lie `stride` apart."""

    def emit(builder: Any, address: ir.Value, stride: ir.Value, _: ir.Value) -> ir.Value:
        vector = llvm_type(pointer.dtype, lanes.literal_value)(ir.Undefined)
        for lane in range(lanes.literal_value):
            value = builder.load(builder.gep(address, [builder.mul(stride, stride.type(lane))]))
            vector = builder.insert_element(vector, value, I32(lane))
        return vector

    return Vector(pointer.dtype, lanes.literal_value), emit


@primitive
def gather(pointer: Any, numbers: Any, lanes: Any) -> Any:
    """Load the values that `numbers` lists. Many processors' own instruction is slower."""

    def emit(builder: Any, address: ir.Value, numbers: ir.Value, _: ir.Value) -> ir.Value:
        vector = llvm_type(pointer.dtype, lanes.literal_value)(ir.Undefined)
        for lane in map(I32, range(lanes.literal_value)):
            value = builder.load(builder.gep(address, [builder.load(builder.gep(numbers, [lane]))]))
            vector = builder.insert_element(vector, value, lane)
        return vector

    return Vector(pointer.dtype, lanes.literal_value), emit


@primitive
def store(pointer: Any, vector: Vector) -> Any:
    assert pointer.dtype == vector.dtype
    return types.none, write


@primitive
def store_first(pointer: Any, vector: Vector, count: Any) -> Any:
    """Store only the lanes below `count`."""

    def emit(builder: Any, address: ir.Value, value: ir.Value, count: ir.Value) -> None:
        mask = first_lanes(builder, count, vector.lanes)
        name = f"llvm.masked.store.{suffix(value.type)}.p0"
        # Some processors take ten times as long for a masked store.
        is_whole = builder.icmp_signed(">=", count, count.type(vector.lanes))
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                write(builder, address, value)
            with part:
                call(builder, name, ir.VoidType(), value, address, I32(1), mask)

    return types.none, emit


@primitive
def full(value: Any, dtype: Any, lanes: Any) -> Any:
    vector = Vector(dtype.instance_type, lanes.literal_value)
    return vector, lambda _, value, *__: value, (vector, dtype, lanes)


@primitive
def below(count: Any, lanes: Any) -> Any:
    """A mask of the lanes below `count`."""
    size = lanes.literal_value
    return Vector(types.boolean, size), lambda builder, count, _: first_lanes(builder, count, size)


@primitive
def where(mask: Vector, a: Any, b: Any) -> Any:
    vector = _vector_among(a, b)
    return vector, lambda builder, *args: builder.select(*args), (mask, vector, vector)


def _extreme(symbol: str, *operands: Any) -> Any:
    vector = _vector_among(*operands)

    def emit(builder: Any, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(_compare(builder, vector.dtype, symbol, a, b), a, b)

    return vector, emit, (vector, vector)


@primitive
def minimum(a: Any, b: Any) -> Any:
    return _extreme("<", a, b)


@primitive
def maximum(a: Any, b: Any) -> Any:
    return _extreme(">", a, b)


@primitive
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    vector = _vector_among(a, b, c)

    def emit(builder: Any, *values: ir.Value) -> ir.Value:
        return call(builder, f"llvm.fmuladd.{suffix(values[0].type)}", values[0].type, *values)

    return vector, emit, (vector,) * 3


def _unary(name: str, vector: Vector) -> Any:
    return vector, lambda builder, v: call(builder, f"llvm.{name}.{suffix(v.type)}", v.type, v)


@primitive
def sqrt(vector: Vector) -> Any:
    return _unary("sqrt", vector)


@primitive
def magnitude(vector: Vector) -> Any:
    return _unary("fabs", vector)


def _folded(builder: Any, value: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
    while (half := value.type.count // 2) > 0:
        value = combine(*(shuffle(builder, value, value, range(s, s + half)) for s in (0, half)))
    return builder.extract_element(value, I32(0))


@primitive
def total(vector: Vector) -> Any:
    """The sum of the lanes, added in halves."""
    add = "fadd" if isinstance(vector.dtype, types.Float) else "add"
    return vector.dtype, lambda builder, value: _folded(builder, value, getattr(builder, add))


@primitive
def least(vector: Vector) -> Any:
    """The smallest lane."""
    smaller = _extreme("<", vector)[1]
    return vector.dtype, lambda builder, value: _folded(builder, value, partial(smaller, builder))


def _by_row(square: Any, lanes: Any, combine: Callable[..., ir.Value]) -> Any:
    vector = llvm_type(square.dtype, lanes.literal_value)

    def emit(builder: Any, address: ir.Value, _: ir.Value) -> ir.Value:
        starts = (builder.gep(address, [I32(row * vector.count)]) for row in range(vector.count))
        rows = [read(builder, start, vector) for start in starts]
        while len(rows) > 1:
            block = vector.count // len(rows)
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [combine(builder, *_swap_blocks(builder, a, b, block)) for a, b in pairs]
        return rows[0]

    return Vector(square.dtype, vector.count), emit


@primitive
def row_totals(square: Any, lanes: Any) -> Any:
    """The `total` of each row of a square in memory, for a fraction of the work."""
    is_float = isinstance(square.dtype, types.Float)
    return _by_row(square, lanes, ir.IRBuilder.fadd if is_float else ir.IRBuilder.add)


@primitive
def row_minima(square: Any, lanes: Any) -> Any:
    """The `least` of each row of a square in memory."""
    return _by_row(square, lanes, _extreme("<", Vector(square.dtype, lanes.literal_value))[1])


def llvm_type(dtype: Any, lanes: int) -> ir.VectorType:
    if isinstance(dtype, types.Float):
        return ir.VectorType(ir.DoubleType() if dtype.bitwidth == 64 else ir.FloatType(), lanes)
    return ir.VectorType(ir.IntType(dtype.bitwidth), lanes)


def converted(builder: Any, value: ir.Value, source: Any, target: Any) -> ir.Value:
    """Convert lanes as C would; floats must fit an integer target, and are truncated."""
    widening = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float) and isinstance(target, types.Float):
        cast = builder.fpext if widening else builder.fptrunc
    elif isinstance(source, types.Float):
        cast = builder.fptosi if target.signed else builder.fptoui
    elif isinstance(target, types.Float):
        cast = builder.sitofp if source.signed else builder.uitofp
    else:
        cast = (builder.sext if source.signed else builder.zext) if widening else builder.trunc
    return cast(value, llvm_type(target, value.type.count))


@primitive
def convert(vector: Vector, dtype: Any) -> Any:
    target = dtype.instance_type
    return Vector(target, vector.lanes), lambda builder, value, _: converted(
        builder, value, vector.dtype, target
    )


@primitive
def reinterpret(vector: Vector, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    target = dtype.instance_type
    lanes = vector.lanes * vector.dtype.bitwidth // target.bitwidth
    return Vector(target, lanes), lambda builder, value, _: builder.bitcast(
        value, llvm_type(target, lanes)
    )


@primitive
def joined(low: Vector, high: Vector) -> Any:
    lanes = 2 * low.lanes
    return Vector(low.dtype, lanes), lambda builder, a, b: shuffle(builder, a, b, range(lanes))


def mask_bits(builder: Any, mask: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@primitive
def bits(mask: Vector) -> Any:
    """A mask as an int64, lane 0 lowest."""
    return types.int64, mask_bits


@primitive
def lowest_bit(word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64, lambda builder, value: builder.cttz(value, cgutils.true_bit)


@inline
def append_bits(out: Any, count: int, first: int, mask: int) -> int:
    """Write `first` plus each set bit's position from out[count] on; return the new count."""
    while mask:
        out[count] = first + lowest_bit(mask)
        count += 1
        mask &= mask - 1
    return count


@primitive
def count_bits(word: Any) -> Any:
    return types.int64, lambda builder, value: builder.ctpop(value)


@primitive
def _prefetch_line(pointer: Any, offset: Any) -> Any:
    def emit(builder: Any, address: ir.Value, offset: ir.Value) -> None:
        address = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [offset])
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.none, emit


@inline
def prefetch(pointer: Any, size: int) -> None:
    """Start fetching `size` bytes into the cache; the processor follows longer runs by itself."""
    for offset in range(0, min(size, 4096), 64):
        _prefetch_line(pointer, offset)
