"""Finding the greatest of int32 keys, with few branches. The bits of floats that are not negative serve as keys."""

from typing import Any

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, load


@inlined
def within(start: int, end: Any) -> Vector:
    """Which lanes of a vector that begins at `start` lie before `end`."""
    return simd.lane_numbers() < end - start


@inner
def cut_for(keys: Array, length: int, k: int) -> int:
    """A key that the k greatest reach, and no others but those tied with the last. Found a bit at a time.

    At least k of the first `length` keys are not negative.
    """
    key = 0
    for bit in range(30, -1, -1):
        count = 0
        for at in range(0, length, LANES):
            count += simd.count((load(keys, at) >= (key | 1 << bit)) & within(at, length))
        if count >= k:
            key |= 1 << bit
        if count == k:
            break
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
