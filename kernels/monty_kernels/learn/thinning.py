"""Dropping points that add nothing to a graph."""

from monty_kernels import simd
from monty_kernels.compile import Array, kernel
from monty_kernels.simd import LANES, fma, load

# A point is nine float32: location (3), normal (3), hue, and both log curvatures.
POINT = 9


@kernel
def thin(points: Array, settled: int, limits: tuple[float, float, float, float], blocks: Array, keep: Array) -> None:
    """Keep the first `settled` points, and each later one unless a similar point nearby was kept before it.

    `limits` is (distance, the normals' least cosine, hue, log curvature). `blocks`, (n, POINT, 16), is scratch
    filled with infinity.
    """
    distance, cosine, hue_limit, curvature_limit = limits
    kept = 0
    for index in range(len(points)):
        point, keep[index] = points[index], True
        for at in range(0, (kept + LANES - 1) // LANES * POINT * LANES if index >= settled else 0, POINT * LANES):
            x, y = load(blocks, at) - point[0], load(blocks, at + LANES) - point[1]
            z = load(blocks, at + 2 * LANES) - point[2]
            similar = fma(x, x, fma(y, y, z * z)) < distance * distance
            if not simd.bits(similar):
                continue
            facing = load(blocks, at + 3 * LANES) * point[3] + load(blocks, at + 4 * LANES) * point[4]
            similar &= fma(load(blocks, at + 5 * LANES), point[5], facing) >= cosine
            hue = simd.absolute(load(blocks, at + 6 * LANES) - point[6])
            similar &= simd.minimum(hue, 1.0 - hue) <= hue_limit
            for field in range(7, POINT):
                similar &= simd.absolute(load(blocks, at + field * LANES) - point[field]) <= curvature_limit
            if simd.bits(similar):
                keep[index] = False
                break
        if keep[index]:
            for field in range(POINT):
                blocks[kept // LANES, field, kept % LANES] = point[field]
            kept += 1
