"""Vocus2 salience (Frintrop, Werner and García, 2015): centre-surround contrast of colour and depth.

Planes are float32 (height, stride), with the stride a whole number of CHUNKs; columns past the width are junk.
The image's sides are multiples of 16, so that every octave halves evenly.
"""

import math

import numpy as np

from monty_kernels import random, simd
from monty_kernels.compile import Array, aligned_empty, allocating, inlined, inner
from monty_kernels.simd import LANES, element, fma, load, store

OCTAVES, CENTRE_SIGMA, SURROUND_SIGMA, DEPTH_WEIGHT = 5, 1.0, 6.5, 0.1
CHUNK = 4 * LANES  # Four sums at once hide the latency of each.
MARGIN = 32  # More than any blur's reach.


@allocating
def _plane(height: int, width: int) -> Array:
    stride = (width + CHUNK - 1) // CHUNK * CHUNK
    plane = aligned_empty(height * stride, np.float32)
    for at in range(0, len(plane), LANES):
        store(plane, at, simd.floats(0.0))
    return plane.reshape(height, stride)


@inlined
def _tap(sums: tuple, data: Array, first: int, second: int, weight: np.float32) -> tuple:
    return (
        fma(load(data, first) + load(data, second), weight, sums[0]),
        fma(load(data, first + LANES) + load(data, second + LANES), weight, sums[1]),
        fma(load(data, first + 2 * LANES) + load(data, second + 2 * LANES), weight, sums[2]),
        fma(load(data, first + 3 * LANES) + load(data, second + 3 * LANES), weight, sums[3]),
    )


@inlined
def _store_chunk(out: Array, at: int, sums: tuple) -> None:
    for k in range(4):
        store(out, at + k * LANES, sums[k])


@allocating
def _blur(plane: Array, width: int, sigma: float, out: Array) -> None:
    """A Gaussian blur that repeats the borders."""
    (height, stride), zero = plane.shape, simd.floats(0.0)
    weights, total = np.empty((int(np.rint(5 * sigma + 1)) | 1) // 2 + 1, np.float32), 0.0
    for k in range(len(weights)):
        weights[k] = math.exp(-0.5 * (k / sigma) ** 2) / (1 if k else 2)  # The centre tap is added twice.
        total += 2 * weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    line = _plane(1, stride + 2 * MARGIN)[0]
    for row in range(height):
        for column in range(0, stride, CHUNK):
            sums = zero, zero, zero, zero
            for k in range(len(weights)):
                above, below = max(row - k, 0) * stride, min(row + k, height - 1) * stride
                sums = _tap(sums, plane, above + column, below + column, weights[k])
            _store_chunk(line, MARGIN + column, sums)
        for k in range(0, MARGIN, LANES):
            store(line, k, simd.floats(line[MARGIN]))
            store(line, MARGIN + width + k, simd.floats(line[MARGIN + width - 1]))
        for column in range(MARGIN, MARGIN + stride, CHUNK):
            sums = zero, zero, zero, zero
            for k in range(len(weights)):
                sums = _tap(sums, line, column - k, column + k, weights[k])
            _store_chunk(out, row * stride + column - MARGIN, sums)


@inner
def _cubic(index: int, factor: int, tap: int, size: int) -> tuple[int, float]:
    """One of four source indices for an upsampled index, and its weight (Keys's kernel with a = -0.75)."""
    position = (index + 0.5) / factor - 0.5
    source = math.floor(position) - 1 + tap
    x = abs(position - source)
    weight = (1.25 * x - 2.25) * x * x + 1 if x <= 1 else ((-0.75 * x + 3.75) * x - 6) * x + 3
    return min(max(source, 0), size - 1), weight


@allocating
def _add_upsampled(plane: Array, factor: int, width: int, out: Array) -> None:
    wide, sources, weights = _plane(len(plane), width), np.empty((width, 4), np.int32), np.empty((width, 4))
    for column in range(width):
        for tap in range(4):
            sources[column, tap], weights[column, tap] = _cubic(column, factor, tap, width // factor)
    for row in range(len(plane) if factor > 1 else 0):
        for column in range(width):
            total = np.float32(0)
            for at in range(4 * column, 4 * column + 4):
                total = np.float32(total + element(plane[row], element(sources, at)) * element(weights, at))
            wide[row, column] = total
    wide = wide if factor > 1 else plane
    for row in range(len(plane) * factor):
        for tap in range(4):
            source, weight = _cubic(row, factor, tap, len(plane))
            for column in range(0, width if weight else 0, LANES):
                at = row * width + column
                store(out, at, fma(load(wide, source * wide.shape[1] + column), weight, load(out, at)))


@allocating
def _octave(centre: Array, width: int, is_depth: bool, contrast: Array) -> Array:
    """Add both scales' contrast for one channel, and answer the next octave's first level."""
    other = _plane(len(centre), width)
    for level in range(2):
        sigma = CENTRE_SIGMA * 2 ** (level / 2)
        _blur(centre, width, sigma * math.sqrt((SURROUND_SIGMA / CENTRE_SIGMA) ** 2 - 1), other)
        for at in range(0, centre.size, LANES):
            gap = load(centre, at) - load(other, at)
            gain = simd.maximum(gap, 0.0) * DEPTH_WEIGHT if is_depth else simd.absolute(gap) * 0.5
            store(contrast, at, load(contrast, at) + gain)
        _blur(centre, width, sigma, other)  # Blurring by sigma again gives sigma * sqrt(2).
        centre, other = other, centre
    half = _plane(len(centre) // 2, width // 2)
    for row in range(len(half)):
        for column in range(width // 2):
            upper = centre[2 * row, 2 * column] + centre[2 * row, 2 * column + 1]
            half[row, column] = (upper + centre[2 * row + 1, 2 * column] + centre[2 * row + 1, 2 * column + 1]) / 4
    return half


@allocating
def _first_level(rgba: Array, depth: Array, height: int, width: int, channel: int) -> Array:
    """Brightness, red-green, blue-yellow or -log depth. Contrast ignores their offsets."""
    plane, blurred = _plane(height, width), _plane(height, width)
    red, green, blue = ((1 / 765, 1 / 765, 1 / 765), (1 / 510, -1 / 510, 0.0), (-1 / 1020, -1 / 1020, 1 / 510))[
        channel % 3
    ]
    for row in range(height):
        if channel == 3:
            for column in range(0, width, LANES):
                z = simd.maximum(load(depth, row * width + column), 1e-6)
                store(plane, row * plane.shape[1] + column, 0.0 - random.log(z))
        else:
            colors = rgba[4 * row * width :]
            for column in range(width):
                plane[row, column] = (
                    red * colors[4 * column] + green * colors[4 * column + 1] + blue * colors[4 * column + 2]
                )
    _blur(plane, width, CENTRE_SIGMA, blurred)
    return blurred


@allocating
def vocus2(rgba: Array, depth: Array, height: int, width: int) -> Array:
    """A flat image from 0 to 1, given flat colour and depth."""
    light, near = _first_level(rgba, depth, height, width, 0), _first_level(rgba, depth, height, width, 3)
    red, blue = _first_level(rgba, depth, height, width, 1), _first_level(rgba, depth, height, width, 2)
    salience = np.zeros(height * width, np.float32)
    for octave in range(OCTAVES):
        contrast, side = _plane(height >> octave, width >> octave), width >> octave
        light, red = _octave(light, side, False, contrast), _octave(red, side, False, contrast)
        blue, near = _octave(blue, side, False, contrast), _octave(near, side, True, contrast)
        _add_upsampled(contrast, 1 << octave, width, salience)
    lows, highs = simd.floats(np.inf), simd.floats(-np.inf)
    for at in range(0, len(salience), LANES):
        lows, highs = simd.minimum(lows, load(salience, at)), simd.maximum(highs, load(salience, at))
    low, spread = simd.least(lows), simd.greatest(highs) - simd.least(lows)
    for at in range(0, len(salience), LANES):
        store(salience, at, (load(salience, at) - low) * (1 / spread if spread > 1e-5 else 0.0))
    return salience
