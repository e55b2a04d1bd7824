"""A Gaussian blur of a colour patch that gives OpenCV's bytes. Its taps are 256ths, so float32 sums them exactly."""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, element

CHANNELS = 4
MOST_TAPS = 61


@inner
def mirrored(index: int, length: int) -> int:
    """An index beyond the ends, reflected about the outer pixels' centres."""
    period = max(2 * length - 2, 1)
    return min(abs(index) % period, period - abs(index) % period)


@inlined
def _weighted(values: Array, at: int, starts: Array, taps: Array) -> Vector:
    total = simd.floats(0.0)
    for tap in range(len(taps)):
        total = simd.fma(simd.load(values, at + element(starts, tap)), element(taps, tap), total)
    return total


@allocating
def blur(rgba: Array, height: int, width: int, taps: Array) -> None:
    """In place, on a flat image. The float32 `taps` are odd in number, and sum to 1."""
    radius, stride, starts = len(taps) // 2, CHANNELS * width, np.empty((2, len(taps)), np.int32)
    image, blurred = np.zeros(height * stride + LANES, np.float32), np.empty(stride + LANES, np.float32)
    line, margin = np.zeros(stride + CHANNELS * len(taps) + LANES, np.float32), CHANNELS * radius
    for i in range(height * stride):
        image[i] = rgba[i]
    for row in range(height):
        for tap in range(len(taps)):
            starts[0, tap], starts[1, tap] = mirrored(row + tap - radius, height) * stride, CHANNELS * tap
        for i in range(0, stride, LANES):
            simd.store(line, margin + i, _weighted(image, i, starts[0], taps))
        for step in range(1, radius + 1):
            for column in (-step, width - 1 + step):
                source = margin + CHANNELS * mirrored(column, width)
                for k in range(CHANNELS):
                    line[margin + CHANNELS * column + k] = line[source + k]
        for i in range(0, stride, LANES):
            simd.store(blurred, i, _weighted(line, i, starts[1], taps) + 0.5)
        out = rgba[row * stride :]
        for i in range(stride):
            out[i] = np.int32(blurred[i])
