"""Keeping the ten greatest keys of each lane, by sorting networks.

A key is an int32 that is 0, or the bits of a float that is positive and normal. Such keys compare alike as either.
The lesser of two is found as integers and the greater as floats, since processors can do those at the same time.
"""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from monty_kernels.jit.compile import Array, inlined
from monty_kernels.jit.simd import LANES, load

TEN = 10
LEAST_KEY = 1 << 23  # Other than 0.
# A network is a list of pairs of positions, written as two digits. The lesser key of each goes to the first.
SORT = "08 19 27 35 46  02 14 58 79  03 24 57 69  01 36 89  15 23 48 67  12 35 46 78  23 45 67  34 56"
MERGE = "08 19  04 15 26 37  02 13 46 57  01 23 45 67 89"  # Sorts keys that fall and then rise.


def _emit_greater(builder: Any, a: Any, b: Any) -> Any:
    """Keys are never NaN. Once LLVM knows that, it needs only one instruction."""
    x, y = (builder.bitcast(each, ir.VectorType(ir.FloatType(), LANES)) for each in (a, b))
    is_greater = builder.fcmp_ordered(">", x, y, flags=["fast"])
    return builder.bitcast(builder.select(is_greater, x, y, flags=["fast"]), a.type)


_greater = intrinsic(lambda _, a, b: (a(a, b), lambda _, builder, __, values: _emit_greater(builder, *values)))


def _network(pairs: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keys = [builder.extract_value(values[0], index) for index in range(TEN)]
        for low, high in (map(int, pair) for pair in pairs.split()):
            a, b = keys[low], keys[high]
            keys[low], keys[high] = builder.select(builder.icmp_signed("<", a, b), a, b), _emit_greater(builder, a, b)
        return context.make_tuple(builder, signature.return_type, keys)

    return intrinsic(lambda _, keys: (keys(keys), generate))


_sorted, _merged = _network(SORT), _network(MERGE)


@inlined
def _five(keys: Array, at: int) -> tuple:
    first = load(keys, at), load(keys, at + LANES), load(keys, at + 2 * LANES)
    return first + (load(keys, at + 3 * LANES), load(keys, at + 4 * LANES))


@inlined
def _sorted_ten(keys: Array, at: int) -> tuple:
    return _sorted(_five(keys, at) + _five(keys, at + 5 * LANES))


@inlined
def _crosswise(a: tuple, b: tuple) -> tuple:
    first = _greater(a[0], b[4]), _greater(a[1], b[3]), _greater(a[2], b[2])
    return first + (_greater(a[3], b[1]), _greater(a[4], b[0]))


@inlined
def ten_greatest(keys: Array, count: int) -> tuple:
    """Of `count` vectors, in rising order. Zeros follow them, up to a multiple of ten."""
    held = _sorted_ten(keys, 0)
    for at in range(TEN * LANES, count * LANES, TEN * LANES):
        new = _sorted_ten(keys, at)
        held = _merged(_crosswise(held[:5], new[5:]) + _crosswise(held[5:], new[:5]))
    return held
