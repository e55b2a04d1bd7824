"""Dropping points that add nothing to a graph."""

from typing import NamedTuple

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, kernel
from monty_kernels.jit.simd import LANES, absolute, fma, load

FEATURES = 6  # A point is float32: its location (3), its normal (3), and then its features.


class Likeness(NamedTuple):
    """How alike two points must be for the later one to be dropped."""

    distance: float
    cosine: float  # The least, between their normals.
    gaps: Array  # The greatest, for each feature;
    periods: Array  # and after how much each wraps round.


@kernel
def thin(points: Array, settled: int, likeness: Likeness, blocks: Array, keep: Array) -> None:
    """Keep the first `settled` points, and each later one unless a similar point nearby was kept before it.

    `blocks`, (n, a point's width, 16), is scratch filled with infinity.
    """
    (distance, cosine, gaps, periods), width, kept = likeness, points.shape[1], 0
    for index in range(len(points)):
        point, keep[index] = points[index], True
        for at in range(0, (kept + LANES - 1) // LANES * width * LANES if index >= settled else 0, width * LANES):
            x, y = load(blocks, at) - point[0], load(blocks, at + LANES) - point[1]
            z = load(blocks, at + 2 * LANES) - point[2]
            similar = fma(x, x, fma(y, y, z * z)) < distance * distance
            if not simd.bits(similar):
                continue
            facing = load(blocks, at + 3 * LANES) * point[3] + load(blocks, at + 4 * LANES) * point[4]
            similar &= fma(load(blocks, at + 5 * LANES), point[5], facing) >= cosine
            for k in range(len(gaps)):
                gap = absolute(load(blocks, at + (FEATURES + k) * LANES) - point[FEATURES + k])
                similar &= simd.minimum(gap, absolute(periods[k] - gap)) <= gaps[k]
            if simd.bits(similar):
                keep[index] = False
                break
        if keep[index]:
            for field in range(width):
                blocks[kept // LANES, field, kept % LANES] = point[field]
            kept += 1
