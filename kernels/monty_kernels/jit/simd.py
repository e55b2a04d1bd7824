"""Vectors of 16 float32, int32 or boolean lanes, for loops that numba does not vectorise by itself.

Operators work lane by lane, and a scalar operand is broadcast. The IR is generic, so LLVM lowers it to
AVX-512, AVX2 or NEON. Products and sums fuse only in `fma`, so every target that can fuse them rounds alike.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from monty_kernels.jit.compile import inlined
from monty_kernels.jit.indexing import DATA, NITEMS

LANES = 16
QUAD = 4  # Elements that `gather` takes from each place.
Vector: TypeAlias = Any
Vectors: TypeAlias = tuple[Vector, Vector, Vector]  # Such as x, y and z.

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, scalar: Any, element: Any, suffix: str) -> None:
        self.scalar, self.ir, self.suffix = scalar, ir.VectorType(element, LANES), suffix
        super().__init__(name=f"vector_{suffix}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.ir)


_FLOATS = _VectorType(types.float32, ir.FloatType(), "v16f32")
_INTS = _VectorType(types.int32, _I32, "v16i32")
_MASK = _VectorType(types.boolean, ir.IntType(1), "v16i1")
_OF_SCALAR = {types.float32: _FLOATS, types.int32: _INTS}


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, kind: _VectorType) -> Any:
    if isinstance(given, _VectorType):
        return value
    first = builder.insert_element(kind.ir(None), context.cast(builder, value, given, kind.scalar), _I32(0))
    return builder.shuffle_vector(first, first, _INTS.ir(None))


def _lanewise(args: tuple, emit: Callable, result: Any = None, kind: Any = None) -> Any:
    """The signature and code of an operation whose operands all become vectors of one `kind`."""
    kind = kind or next(arg for arg in args if isinstance(arg, _VectorType))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args)
        operands = [_broadcast(context, builder, value, given, kind) for value, given in pairs]
        return emit(builder, kind, *operands)

    return (result or kind)(*args), generate


def _operator(functions: tuple, emit: Callable, result: Any = None) -> None:
    def result_type(a: Any, b: Any) -> Any:
        is_ours = isinstance(a, _VectorType) or isinstance(b, _VectorType)
        return _lanewise((a, b), emit, result)[0].return_type if is_ours else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(signature.args, emit)[1](context, builder, signature, values)

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for operands in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
            lower_builtin(function, *operands)(generate)


def _instruction(on_floats: str, on_ints: str) -> Callable:
    return lambda builder, kind, a, b: getattr(builder, on_floats if kind is _FLOATS else on_ints)(a, b)


def _comparison(symbol: str) -> Callable:
    return lambda builder, kind, a, b: (builder.fcmp_ordered if kind is _FLOATS else builder.icmp_signed)(symbol, a, b)


_operator((operator.add, operator.iadd), _instruction("fadd", "add"))
_operator((operator.sub, operator.isub), _instruction("fsub", "sub"))
_operator((operator.mul, operator.imul), _instruction("fmul", "mul"))
_operator((operator.truediv,), _instruction("fdiv", ""))
_operator((operator.and_, operator.iand), _instruction("", "and_"))
_operator((operator.or_, operator.ior), _instruction("", "or_"))
_operator((operator.xor, operator.ixor), _instruction("", "xor"))
_operator((operator.lshift,), _instruction("", "shl"))
_operator((operator.rshift,), _instruction("", "lshr"))  # Shifts in zeros.
_operator((operator.lt,), _comparison("<"), _MASK)
_operator((operator.le,), _comparison("<="), _MASK)
_operator((operator.gt,), _comparison(">"), _MASK)
_operator((operator.ge,), _comparison(">="), _MASK)
_operator((operator.eq,), _comparison("=="), _MASK)


def _unary(emit: Callable, result: Any = None, kind: Any = None) -> Any:
    return intrinsic(lambda _, a: _lanewise((a,), emit, result, kind))


def _llvm(name: str) -> Callable:
    return lambda builder, kind, *args: _call(builder, f"llvm.{name}.{kind.suffix}", kind.ir, *args)


def _pick(symbol: str) -> Callable:
    return lambda builder, kind, a, b: builder.select(_comparison(symbol)(builder, kind, a, b), a, b)


def _reduction(combine: Callable) -> Callable:
    def emit(builder: Any, kind: _VectorType, a: Any) -> Any:
        for step in (8, 4, 2, 1):
            swapped = builder.shuffle_vector(a, a, _INTS.ir([lane ^ step for lane in range(LANES)]))
            a = combine(builder, kind, a, swapped)
        return builder.extract_element(a, _I32(0))

    return emit


def _bits(builder: Any, _: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), _I64)


def _count(builder: Any, kind: Any, mask: Any) -> Any:
    return builder.ctpop(_bits(builder, kind, mask))


floats = _unary(lambda builder, kind, a: a, kind=_FLOATS)  # A scalar in every lane.
ints = _unary(lambda builder, kind, a: a, kind=_INTS)
sqrt, floor, ceil, absolute = (_unary(_llvm(name)) for name in ("sqrt", "floor", "ceil", "fabs"))
to_ints = _unary(lambda builder, _, a: builder.fptosi(a, _INTS.ir), _INTS)  # Truncates. Clamp first: NaN is undefined.
to_floats = _unary(lambda builder, _, a: builder.sitofp(a, _FLOATS.ir), _FLOATS)
as_ints = _unary(lambda builder, _, a: builder.bitcast(a, _INTS.ir), _INTS)  # Keeps the bits.
as_floats = _unary(lambda builder, _, a: builder.bitcast(a, _FLOATS.ir), _FLOATS)
bits = _unary(_bits, types.int64)  # Bit i is lane i of the mask.
count = _unary(_count, types.int64)
invert = _unary(lambda builder, kind, a: builder.xor(a, kind.ir([1] * LANES)))
least = _unary(_reduction(_pick("<")), types.float32)
greatest = _unary(_reduction(_pick(">")), types.float32)
total = _unary(_reduction(_instruction("fadd", "")), types.float32)
minimum = intrinsic(lambda _, a, b: _lanewise((a, b), _pick("<")))  # b where either is NaN.
maximum = intrinsic(lambda _, a, b: _lanewise((a, b), _pick(">")))
fma = intrinsic(lambda _, a, b, c: _lanewise((a, b, c), _llvm("fmuladd")))  # a * b + c


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return _INTS(), lambda *_: _INTS.ir(list(range(LANES)))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    kind = _INTS if _INTS in (a, b) else _FLOATS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = [_broadcast(context, builder, values[i], signature.args[i], kind) for i in (1, 2)]
        return builder.select(values[0], *chosen)

    return kind(mask, a, b), generate


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    return vector.scalar(vector, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def lowest_bit(typing: Any, value: Any) -> Any:
    """The index of the lowest set bit. With `value &= value - 1`, visits the lanes of `bits(mask)`."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int = LANES) -> Any:
    """A pointer to `lanes` elements from a flat index, checked when NUMBA_BOUNDSCHECK is on."""
    for offset in (0, lanes - 1) if context.enable_boundscheck else ():
        at = builder.add(index, index.type(offset))
        cgutils.do_boundscheck(context, builder, at, builder.extract_value(array, NITEMS))
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(builder.extract_value(array, DATA), [index]), vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """16 elements of a contiguous array, from a flat index."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _OF_SCALAR[array.dtype](array, types.int64), generate


@intrinsic
def element(typing: Any, array: Any, index: Any) -> Any:
    """One element from a flat index, without the code that wraps negative indices."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], lanes=1)
        return builder.extract_element(builder.load(address, align=4), _I32(0))

    return array.dtype(array, types.int64), generate


@intrinsic
def put_element(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], lanes=1)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()))

    return types.void(array, types.int64, array.dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing an element's cache line in. Any index is safe."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.gep(builder.extract_value(values[0], DATA), [values[1]])
        _call(
            builder,
            "llvm.prefetch.p0",
            ir.VoidType(),
            builder.bitcast(address, cgutils.voidptr_t),
            _I32(0),
            _I32(3),
            _I32(1),
        )

    return types.void(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, vector), generate


@intrinsic
def store_tiles(typing: Any, array: Any, index: Any, stride: Any, tiles: Any) -> Any:
    """Store four 4x4 tiles side by side, as four rows that lie `stride` elements apart."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        a, b, c, d = cgutils.unpack_tuple(builder, values[3])
        for row in range(QUAD):
            picks = [tile * LANES + row * QUAD + column for tile in range(2) for column in range(QUAD)]
            lanes = _shuffle(builder, _shuffle(builder, a, b, picks), _shuffle(builder, c, d, picks), range(LANES))
            at = builder.add(values[1], builder.mul(values[2], values[2].type(row)))
            builder.store(lanes, _address(context, builder, array, values[0], at), align=4)

    return types.void(array, types.int64, types.int64, tiles), generate


def _shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(picks))


def _transposed(builder: Any, vectors: list) -> list:
    """Transpose the 4x4 matrix that four vectors hold in each quarter."""

    def mix(pair: list, picks: tuple[int, ...]) -> Any:
        return _shuffle(builder, pair[0], pair[1], (first + pick for first in range(0, LANES, QUAD) for pick in picks))

    low, high = ([mix(vectors[i : i + 2], picks) for i in (0, 2)] for picks in ((0, 16, 1, 17), (2, 18, 3, 19)))
    return [mix(pair, picks) for pair in (low, high) for picks in ((0, 1, 16, 17), (2, 3, 18, 19))]


@intrinsic
def gather(typing: Any, array: Any, offset: Any, starts: Any, index: Any) -> Any:
    """Four vectors: lane i of the k-th is `array[offset + starts[index + i] + k]`. Faster than a hardware gather.

    `starts` is int32. It may be a vector, and `index` then 0. Elements of 16 bits come two to a lane.
    """
    kind = _OF_SCALAR.get(array.dtype, _INTS)
    result, taken = types.UniTuple(kind, QUAD), QUAD * 32 // array.dtype.bitwidth

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def two_starts(lane: int) -> list:
            """In one load, since loads are what a gather runs short of."""
            if starts is _INTS:
                both = _shuffle(builder, values[2], values[2], (lane, lane + 1))
            else:
                at = builder.add(values[3], values[3].type(lane))
                both = builder.load(_address(context, builder, starts, values[2], at, 2), align=4)
            both = builder.bitcast(both, _I64)
            return [builder.and_(both, _I64(2**32 - 1)), builder.lshr(both, _I64(32))]

        places = [start for lane in range(0, LANES, 2) for start in two_starts(lane)]

        def quad(lane: int) -> Any:
            address = _address(context, builder, array, values[0], builder.add(values[1], places[lane]), taken)
            return builder.bitcast(builder.load(address, align=2), ir.VectorType(kind.ir.element, QUAD))

        def joined(lane: int) -> Any:
            halves = [_shuffle(builder, quad(first), quad(first + QUAD), range(8)) for first in (lane, lane + 8)]
            return _shuffle(builder, halves[0], halves[1], range(LANES))

        return context.make_tuple(builder, result, _transposed(builder, [joined(lane) for lane in range(QUAD)]))

    return result(array, types.int64, starts, types.int64), generate


@intrinsic
def store_quads(typing: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Store four vectors as `gather` reads them: lane i of the k-th goes to `array[index + 4 * i + k]`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def zipped(a: Any, b: Any) -> list:
            return [_shuffle(builder, a, b, (at + i // 2 + i % 2 * LANES for i in range(LANES))) for at in (0, 8)]

        a, b, c, d = cgutils.unpack_tuple(builder, values[2])
        for part, lanes in enumerate(half for pair in zip(zipped(a, c), zipped(b, d)) for half in zipped(*pair)):
            at = builder.add(values[1], values[1].type(part * LANES))
            builder.store(lanes, _address(context, builder, array, values[0], at), align=4)

    return types.void(array, types.int64, vectors), generate


# For each mask of 8 lanes, the lanes that are set and then the others, a byte each.
_PACKINGS = [int.from_bytes(sorted(range(8), key=lambda lane: not mask >> lane & 1), "little") for mask in range(256)]


def _append_by_table(context: Any, builder: Any, array: Any, values: Any) -> None:
    """For AVX2, which has no instruction that packs lanes. LLVM would move them one at a time."""
    (data, index, chosen, lanes), half = values, ir.VectorType(_I32, 8)
    table = context.insert_unique_const(builder.module, "packings", ir.ArrayType(_I64, 256)(_PACKINGS))
    lanes, mask = builder.bitcast(lanes, _INTS.ir), _bits(builder, _MASK, chosen)
    for first in (0, 8):
        byte = builder.and_(builder.lshr(mask, _I64(first)), _I64(255))
        order = builder.bitcast(builder.load(builder.gep(table, [_I64(0), byte])), ir.VectorType(ir.IntType(8), 8))
        source = builder.shuffle_vector(lanes, lanes, half(list(range(first, first + 8))))
        packed = _call(builder, "llvm.x86.avx2.permd", half, source, builder.zext(order, half))
        builder.store(
            packed, builder.bitcast(_address(context, builder, array, data, index, 8), half.as_pointer()), align=4
        )
        index = builder.add(index, builder.ctpop(byte))


@intrinsic
def append(typing: Any, array: Any, length: Any, mask: Any, vector: Any) -> Any:
    """Pack the masked lanes after the first `length` elements; return the new length.

    It writes up to 16 elements. Those past the new length are lanes of `vector` too, so they are safe to gather with.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, index, chosen, lanes = values
        features = context.codegen().magic_tuple()[2].split(",")
        if "+avx2" in features and "+avx512f" not in features:
            _append_by_table(context, builder, array, values)
        else:
            packed = _llvm("experimental.vector.compress")(builder, vector, lanes, chosen, lanes)
            builder.store(packed, _address(context, builder, array, data, index), align=4)
        return builder.add(index, _count(builder, _MASK, chosen))

    return types.int64(array, types.int64, mask, vector), generate


@inlined
def dots(a: Vectors, b: tuple) -> Vector:
    """`b` is three vectors or three numbers."""
    return fma(a[0], b[0], fma(a[1], b[1], a[2] * b[2]))
