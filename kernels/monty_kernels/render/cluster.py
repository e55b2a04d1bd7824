"""Sorting things into blocks of neighbours, and bounding blocks of triangles."""

import math

import numpy as np

from monty_kernels.jit.compile import Array, inner, kernel
from monty_kernels.jit.simd import LANES
from monty_kernels.maths.geometry import ZERO, Vec, add, cross, dot, norm, put, scale, sub, unit, vec

ROUNDS = 8  # Of tightening a block's bounds.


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


@inner
def _enclose(points: Array, rounds: int) -> tuple[Vec, float]:
    """The centre and radius of a small sphere: from the middle of their box, it creeps towards the farthest point."""
    low = high = vec(points[0])
    for i in range(len(points)):
        x, y, z = vec(points[i])
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = (max(high[0], x), max(high[1], y), max(high[2], z))
    centre = best = scale(add(low, high), 0.5)
    least = np.inf
    for step in range(rounds):
        farthest, square = ZERO, 0.0
        for i in range(len(points)):
            way = sub(vec(points[i]), centre)
            if dot(way, way) > square:
                farthest, square = way, dot(way, way)
        if square < least:
            best, least = centre, square
        centre = add(centre, scale(farthest, 1 / (step + 8)))
    return best, math.sqrt(least)


@kernel
def bound_runs(corners: Array, run: int, nodes: Array) -> None:
    """Fill nodes (n, 8, 16) with a sphere and a normal cone for each `run` of triangles (faces, 3, 3)."""
    normals, rounds = np.empty((run, 3), np.float32), ROUNDS if run == LANES else 1
    for child in range((len(corners) + run - 1) // run):
        triangles = corners[child * run : (child + 1) * run]
        (centre, radius), count, height = _enclose(triangles.reshape(-1, 3), rounds), 0, 0.0
        for triangle in triangles:
            a, b, c = vec(triangle[0]), vec(triangle[1]), vec(triangle[2])
            normal = unit(cross(sub(b, a), sub(c, a)))
            put(normals[count], normal)
            count, height = count + (normal != ZERO), max(height, dot(normal, sub(centre, a)))
        axis, cosine = unit(_enclose(normals[: max(count, 1)], rounds)[0]), 1.0
        for normal in normals[:count]:
            cosine = min(cosine, dot(vec(normal), axis))
        # The margins cover float32 rounding. A cone wider than a half space never culls.
        sine, margin = math.sqrt(1 - cosine * cosine) + 1e-3 if cosine > 0 else 2.0, 1e-3 * radius + 1e-6 * norm(centre)
        per_height = 1 / (height + margin + 1e-12)
        for field, value in enumerate(centre + (radius + margin,) + scale(axis, per_height) + (sine * per_height,)):
            nodes[child // LANES, field, child % LANES] = value
