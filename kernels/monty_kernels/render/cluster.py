"""Sorting things into blocks of neighbours, and bounding blocks of triangles."""

import math

import numpy as np

from monty_kernels.compile import Array, inner, kernel
from monty_kernels.geometry import ZERO, add, cross, dot, norm, scale, sub, unit, vec
from monty_kernels.simd import LANES


@inner
def _partition(keys: Array, order: Array, low: int, high: int, rank: int) -> None:
    """Rearrange order[low:high + 1] so that no key before `rank` exceeds one after it (quickselect)."""
    while low < high:
        pivot = keys[order[(low + high) // 2]]
        left, right = low, high
        while left <= right:
            while keys[order[left]] < pivot:
                left += 1
            while keys[order[right]] > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if rank <= right:
            high = right
        elif rank >= left:
            low = left
        else:
            return


@kernel
def sort_into_blocks(points: Array, order: Array) -> None:
    """Permute `order`, indices of points (axes, n), so that aligned runs of 16, 32, 64... are compact."""
    run = LANES
    while run < len(order):
        run *= 2
    while run > LANES:
        for start in range(0, len(order) - run // 2, run):
            stop = min(start + run, len(order))
            widest, extent = 0, -1.0
            for axis in range(len(points)):
                low, high = np.inf, -np.inf
                for i in range(start, stop):
                    low, high = min(low, points[axis, order[i]]), max(high, points[axis, order[i]])
                if high - low > extent:
                    widest, extent = axis, high - low
            _partition(points[widest], order, start, stop - 1, start + run // 2)
        run //= 2


@kernel
def bound_runs(corners: Array, run: int, nodes: Array) -> None:
    """Fill nodes (n, 8, 16) with a sphere and a normal cone for each `run` of triangles (faces, 3, 3)."""
    for child in range((len(corners) + run - 1) // run):
        triangles = corners[child * run : (child + 1) * run]
        low, high, axis = vec(triangles[0, 0]), vec(triangles[0, 0]), ZERO
        for triangle in triangles:
            a, b, c = vec(triangle[0]), vec(triangle[1]), vec(triangle[2])
            axis = add(axis, unit(cross(sub(b, a), sub(c, a))))
            for p in (a, b, c):
                low = min(low[0], p[0]), min(low[1], p[1]), min(low[2], p[2])
                high = max(high[0], p[0]), max(high[1], p[1]), max(high[2], p[2])
        centre, axis = scale(add(low, high), 0.5), unit(axis)
        radius, cosine = 0.0, 1.0
        for triangle in triangles:
            a, b, c = vec(triangle[0]), vec(triangle[1]), vec(triangle[2])
            radius = max(radius, norm(sub(a, centre)), norm(sub(b, centre)), norm(sub(c, centre)))
            normal = unit(cross(sub(b, a), sub(c, a)))
            if normal != ZERO:
                cosine = min(cosine, dot(normal, axis))
        # The margins cover float32 rounding. A cone wider than a half space never culls.
        sine = math.sqrt(1 - cosine * cosine) + 1e-3 if cosine > 0 else 2.0
        for field, value in enumerate(centre + (radius * 1.001 + 1e-6 * norm(centre),) + axis + (sine,)):
            nodes[child // LANES, field, child % LANES] = value
