"""Finding the greatest of int32 keys, with few branches. The bits of floats that are not negative serve as keys."""

from typing import Any

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, inlined, inner
from monty_kernels.simd import LANES, Vector, load


@inlined
def _order(keys: Vector, partners: Vector, bit: int) -> Vector:
    """Of each pair of lanes, the one in which `bit` is set takes the lesser key."""
    return simd.where((simd.lane_numbers() & bit) > 0, simd.minimum(keys, partners), simd.maximum(keys, partners))


@inlined
def _settle(keys: Vector) -> Vector:
    keys = _order(keys, simd.swap(keys, 4), 4)
    keys = _order(keys, simd.swap(keys, 2), 2)
    return _order(keys, simd.swap(keys, 1), 1)


@inlined
def descending(keys: Vector) -> Vector:
    """Batcher's bitonic sort."""
    keys = _order(keys, simd.swap(keys, 1), 1)
    keys = _order(keys, simd.swap(keys, 3), 2)
    keys = _order(keys, simd.swap(keys, 1), 1)
    keys = _order(keys, simd.swap(keys, 7), 4)
    keys = _order(keys, simd.swap(keys, 2), 2)
    keys = _order(keys, simd.swap(keys, 1), 1)
    return _settle(_order(keys, simd.swap(keys, 15), 8))


@inlined
def greatest_of_both(a: Vector, b: Vector) -> Vector:
    """The greatest 16 keys of two descending vectors, descending."""
    keys = simd.maximum(a, simd.swap(b, 15))
    return _settle(_order(keys, simd.swap(keys, 8), 8))


@inlined
def within(start: int, end: Any) -> Vector:
    """Which lanes of a vector that begins at `start` lie before `end`."""
    return simd.lane_numbers() < end - start


@inner
def kth_greatest(keys: Array, start: int, end: int, k: int) -> int:
    """Among keys[start:end], of which k or more are not negative. Found a bit at a time, by counting."""
    key = 0
    for bit in range(30, -1, -1):
        count = 0
        for at in range(start, end, LANES):
            count += simd.count((load(keys, at) >= (key | 1 << bit)) & within(at, end))
        if count >= k:
            key |= 1 << bit
    return key


@inner
def first_greatest(values: Array, start: int, count: int) -> int:
    """Which of `count` floats from `start` on is the greatest. There is at least one."""
    greatest = simd.floats(-np.inf)
    for i in range(0, count, LANES):
        greatest = simd.maximum(simd.where(within(i, count), load(values, start + i), -np.inf), greatest)
    value = simd.greatest(greatest)
    for i in range(0, count, LANES):
        found = simd.bits((load(values, start + i) == value) & within(i, count))
        if found:
            return i + simd.lowest_bit(found)
    return 0
