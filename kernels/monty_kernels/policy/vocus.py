"""Vocus2 salience (Frintrop, Werner and García, 2015): centre-surround contrast of colour and depth.

Planes are float32 (height, stride), and columns past the width are junk. The stride is whole CHUNKs and one vector, so
that the rows fall into different sets of the cache.
The image's sides are multiples of 16, so that every octave halves evenly.
"""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, aligned_empty, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, QUAD, fma, load, store
from monty_kernels.maths import random
from monty_kernels.maths.selection import within
from monty_kernels.sense.surface import BACKGROUND

OCTAVES, CENTRE_SIGMA, SURROUND_SIGMA, DEPTH_WEIGHT = 5, 1.0, 6.5, 0.1
CHUNK = 4 * LANES  # Four sums at once hide the latency of each.
MARGIN = 32  # More than any blur's reach.


@allocating
def _plane(height: int, width: int) -> Array:
    """Only its junk is zero."""
    stride = (width + CHUNK - 1) // CHUNK * CHUNK + LANES
    plane = aligned_empty(height * stride, np.float32)
    for row in range(height):
        for column in range(width // LANES * LANES, stride, LANES):
            store(plane, row * stride + column, simd.floats(0.0))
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


@inlined
def _put_with_borders(row: Array, width: int, line: Array) -> None:
    """The row begins at MARGIN in the line, and its ends are repeated on either side."""
    for column in range(0, len(row), LANES):
        store(line, MARGIN + column, load(row, column))
    for k in range(0, MARGIN, LANES):
        store(line, k, simd.floats(row[0]))
        store(line, MARGIN + width + k, simd.floats(row[width - 1]))


@inner
def _near_anything(plane: Array, width: int, reach: int) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of a box that holds all within `reach` of a value other than 0.

    It begins at a CHUNK. The background is 0 in every channel, so a small object leaves little to blur.
    """
    top, bottom, left, right = len(plane), 0, width, 0
    for row in range(len(plane)):
        for column in range(0, width, LANES):
            if simd.bits((simd.absolute(load(plane, row * plane.shape[1] + column)) > 0.0) & within(column, width)):
                top, bottom, left, right = min(top, row), row + 1, min(left, column), max(right, column + LANES)
    left = max(left - reach, 0) // CHUNK * CHUNK
    return max(top - reach, 0), min(bottom + reach, len(plane)), left, min(right + reach, width)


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
    top, bottom, left, right = _near_anything(plane, width, len(weights) - 1)
    for column in range(0, width, CHUNK):  # A strip's rows stay in the cache while they are needed.
        for row in range(height):
            sums = zero, zero, zero, zero
            for k in range(len(weights) if top <= row < bottom and left <= column < right else 0):
                above, below = max(row - k, 0) * stride, min(row + k, height - 1) * stride
                sums = _tap(sums, plane, above + column, below + column, weights[k])
            _store_chunk(out, row * stride + column, sums)
    line = _plane(1, stride + 2 * MARGIN)[0]
    for row in range(top, bottom):
        _put_with_borders(out[row], width, line)
        for column in range(MARGIN + left, MARGIN + right, CHUNK):
            sums = zero, zero, zero, zero
            for k in range(len(weights)):
                sums = _tap(sums, line, column - k, column + k, weights[k])
            _store_chunk(out, row * stride + column - MARGIN, sums)


@allocating
def _cubic(size: int, factor: int) -> tuple[Array, Array]:
    """For each upsampled index: the first of four source indices, and their weights (Keys's kernel with a = -0.75)."""
    firsts, weights = np.empty(size, np.int32), np.empty((QUAD, size), np.float32)
    for index in range(size):
        position = (index + 0.5) / factor - 0.5
        firsts[index] = math.floor(position) - 1
        for tap in range(QUAD):
            x = abs(position - firsts[index] - tap)
            weights[tap, index] = (1.25 * x - 2.25) * x * x + 1 if x <= 1 else ((-0.75 * x + 3.75) * x - 6) * x + 3
    return firsts, weights


@allocating
def _widened(plane: Array, factor: int, width: int) -> Array:
    wide, line = _plane(len(plane), width), _plane(1, plane.shape[1] + 2 * MARGIN)[0]
    firsts, weights = _cubic(width, factor)
    for column in range(width):
        firsts[column] += MARGIN
    for row in range(len(plane)):
        _put_with_borders(plane[row], width // factor, line)
        for column in range(0, width, LANES):
            total, taps = simd.floats(0.0), simd.gather(line, 0, firsts, column)
            for tap in range(QUAD):
                total = fma(taps[tap], load(weights, tap * width + column), total)
            store(wide[row], column, total)
    return wide


@allocating
def _add_upsampled(plane: Array, factor: int, width: int, out: Array) -> None:
    wide = _widened(plane, factor, width) if factor > 1 else plane
    firsts, weights = _cubic(len(plane) * factor, factor)
    for row in range(len(firsts)):
        for tap in range(QUAD):
            source, weight = wide[min(max(firsts[row] + tap, 0), len(wide) - 1)], weights[tap, row]
            for column in range(0, width if weight else 0, LANES):
                at = row * width + column
                store(out, at, fma(load(source, column), weight, load(out, at)))


@allocating
def _octave(centre: Array, width: int, is_depth: bool, contrast: Array) -> Array:
    """Add both scales' contrast for one channel, and return the next octave's first level."""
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
    plane, blurred, pixels = _plane(height, width), _plane(height, width), rgba.view(np.int32)
    mix = ((1 / 765, 1 / 765, 1 / 765), (1 / 510, -1 / 510, 0.0), (-1 / 1020, -1 / 1020, 1 / 510))[channel % 3]
    background = random.log(simd.floats(BACKGROUND))  # It is 0 but for rounding.
    for row in range(height):
        for column in range(0, width, LANES):
            if channel == 3:
                value = background - random.log(simd.maximum(load(depth, row * width + column), 1e-6))
            else:
                color = load(pixels, row * width + column)
                rgb = simd.to_floats(color & 255), simd.to_floats(color >> 8 & 255), simd.to_floats(color >> 16 & 255)
                value = simd.dots(rgb, mix)
            store(plane, row * plane.shape[1] + column, value)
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
        for at in range(0, contrast.size, LANES):
            store(contrast, at, simd.floats(0.0))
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
