"""Which pixels of a depth image lie on the surface in view, and where they are.

Depth images here are flat float32, hold `BACKGROUND` or more where nothing was hit, and are padded to whole
vectors with a copy of their first pixel.
"""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inlined, inner, kernel
from monty_kernels.jit.simd import LANES, Vector
from monty_kernels.maths.geometry import Vec

BACKGROUND = 1.0  # Metres.
BINS = 8
SMOOTH_RANGE = 0.01  # A depth range up to this is one surface.

Span = tuple[float, float]  # On-surface pixels lie strictly between these depths.


@inner
def centre_pixel(sensor: Record) -> int:
    return sensor.height // 2 * sensor.width + sensor.width // 2


@inner
def pad(depth: Array, pixels: int) -> None:
    for i in range(pixels, (pixels + LANES - 1) // LANES * LANES):
        depth[i] = depth[0]


@inner
def surface_span(depth: Array, sensor: Record, limit: float) -> Span:
    """Cut the depths, capped at `limit`, at the middle empty bin of their histogram; keep the centre's side."""
    pixels = sensor.height * sensor.width
    low, high, last = simd.floats(limit), simd.floats(-np.inf), (pixels - 1) // LANES * LANES
    for i in range(0, pixels, 4 * LANES):  # Four vectors at a time, since each turn waits for the one before.
        a, b = simd.load(depth, i), simd.load(depth, min(i + LANES, last))
        c, d = simd.load(depth, min(i + 2 * LANES, last)), simd.load(depth, min(i + 3 * LANES, last))
        low = simd.minimum(low, simd.minimum(simd.minimum(a, b), simd.minimum(c, d)))
        high = simd.maximum(high, simd.maximum(simd.maximum(a, b), simd.maximum(c, d)))
    cap = np.float32(limit)
    nearest, farthest = simd.least(low), min(simd.greatest(high), cap)
    if farthest - nearest <= SMOOTH_RANGE:
        return -np.inf, np.float64(cap)

    bin_width = (np.float64(farthest) - nearest) / BINS
    lanes = simd.ints(0)
    for i in range(0, pixels, LANES):
        bins = simd.minimum((simd.load(depth, i) - nearest) * (1 / bin_width), BINS - 1)
        lanes |= 1 << simd.to_ints(bins)
    empty, count = 0, 0
    for index in range(BINS):
        if not simd.bits((lanes & (1 << index)) > 0):
            empty, count = empty | 1 << index, count + 1
    if count == 0:
        return -np.inf, np.float64(cap)
    for _ in range(count // 2):
        empty &= empty - 1
    cut = nearest + simd.lowest_bit(empty) * bin_width
    return (cut, np.float64(cap)) if cut < depth[centre_pixel(sensor)] < cap else (-np.inf, cut)


@inlined
def on_surface(depth: Vector, span: Span) -> Vector:
    """Works on one depth or on a vector of them."""
    return (depth > np.float32(span[0])) & (depth < np.float32(span[1]))


@inlined
def pixel_ray(sensor: Record, row: int, column: int) -> Vec:
    """The point at depth 1 in the sensor's frame, as Monty has it: outer pixel centres on the frustum's edge."""
    x = (2 * column - (sensor.width - 1)) / max(sensor.width - 1, 1)
    y = ((sensor.height - 1) - 2 * row) / max(sensor.height - 1, 1)
    return x * sensor.half_width, y * sensor.half_width * sensor.height / sensor.width, -1.0


@kernel
def surface_mask(depth: Array, sensors: Array, limit: float, mask: Array) -> None:
    """Fill the flat `mask` for one image of sensors[0]."""
    span = surface_span(depth, sensors[0], limit)
    for i in range(len(mask)):
        mask[i] = on_surface(depth[i], span)
