"""Vocus2 salience (Frintrop, Werner and García, 2015): centre-surround contrast of colour and depth.

A plane is an image in *strips* of 16 columns: float32 (strips, rows, 16), with MARGIN spare rows above and below.
Whatever lies outside the image is junk. The image's sides are multiples of 16, so that every octave halves evenly.
"""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, aligned_empty, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, QUAD, fma, load, store
from monty_kernels.maths import random
from monty_kernels.sense.surface import BACKGROUND

OCTAVES, CENTRE_SIGMA, SURROUND_SIGMA, DEPTH_WEIGHT = 5, 1.0, 6.5, 0.1
MARGIN = 24  # More than any blur's reach.
DEPTH = 3  # The last channel.


@allocating
def _plane(height: int, width: int) -> Array:
    strips, rows = -(-width // LANES), -(-height // LANES) * LANES + 2 * MARGIN + 1  # Odd, to spread over the cache.
    return aligned_empty(strips * rows * LANES, np.float32).reshape(strips, rows, LANES)


@inlined
def _at(plane: Array, strip: int, row: int) -> int:
    return (strip * plane.shape[1] + MARGIN + row) * LANES


@inlined
def _blurred(plane: Array, at: int, weights: Array) -> tuple:
    """Four rows from `at` on. Their sums hide one another's latency, and share the rows that they read."""
    a = b = c = d = simd.floats(0.0)
    above = below = load(plane, at), load(plane, at + LANES), load(plane, at + 2 * LANES), load(plane, at + 3 * LANES)
    for k in range(len(weights)):
        weight = simd.element(weights, k)
        a, b = fma(above[0] + below[0], weight, a), fma(above[1] + below[1], weight, b)
        c, d = fma(above[2] + below[2], weight, c), fma(above[3] + below[3], weight, d)
        above = (load(plane, at - (k + 1) * LANES),) + above[:3]
        below = below[1:] + (load(plane, at + (k + QUAD) * LANES),)
    return a, b, c, d


@inlined
def _is_blank(plane: Array, strip: int, row: int) -> bool:
    return not simd.bits(simd.absolute(load(plane, _at(plane, strip, row))) > 0.0)


@inner
def _rows_to_blur(plane: Array, strip: int, height: int, reach: int) -> tuple[int, int]:
    """Those within `reach` of a value other than 0. The background is 0 in every channel."""
    top, bottom = 0, height
    while top < height and _is_blank(plane, strip, top):
        top += 1
    while bottom > top and _is_blank(plane, strip, bottom - 1):
        bottom -= 1
    return (top - reach, bottom + reach) if top < bottom else (0, 0)


@allocating
def _blur_columns(plane: Array, height: int, weights: Array, out: Array) -> None:
    """`out` is transposed, a tile of 16x16 pixels at a time."""
    tile, zero = aligned_empty(LANES * LANES, np.float32), simd.floats(0.0)
    for strip in range(len(plane)):
        for k in range(len(weights)):
            store(plane, _at(plane, strip, -k), load(plane, _at(plane, strip, 0)))
            store(plane, _at(plane, strip, height - 1 + k), load(plane, _at(plane, strip, height - 1)))
        top, bottom = _rows_to_blur(plane, strip, height, len(weights) - 1)
        for first in range(0, height, LANES):
            target = _at(out, first // LANES, strip * LANES)
            if first + LANES <= top or first >= bottom:
                for k in range(LANES):
                    store(out, target + k * LANES, zero)
                continue
            for row in range(0, LANES, QUAD):
                sums = _blurred(plane, _at(plane, strip, first + row), weights)
                for k in range(QUAD):
                    store(tile, (row + k) * LANES, sums[k])
            for column in range(0, LANES, QUAD):
                columns = simd.gather(tile, column, simd.lane_numbers() * LANES, 0)
                for k in range(QUAD):
                    store(out, target + (column + k) * LANES, columns[k])


@allocating
def _blur(plane: Array, height: int, width: int, sigma: float, out: Array) -> None:
    """A Gaussian blur that repeats the borders. `out` may be the plane itself."""
    weights, total = np.empty((int(np.rint(5 * sigma + 1)) | 1) // 2 + 1, np.float32), 0.0
    for k in range(len(weights)):
        weights[k] = math.exp(-0.5 * (k / sigma) ** 2) / (1 if k else 2)  # The centre tap is added twice.
        total += 2 * weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    transposed = _plane(width, height)
    _blur_columns(plane, height, weights, transposed)
    _blur_columns(transposed, width, weights, out)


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
def _widened(plane: Array, factor: int, height: int, width: int) -> Array:
    wide, line = _plane(height // factor, width), aligned_empty((len(plane) + 2) * LANES, np.float32)
    firsts, weights = _cubic(width, factor)
    for column in range(width):
        firsts[column] += LANES
    for row in range(height // factor):
        for strip in range(len(plane)):
            store(line, (1 + strip) * LANES, load(plane, _at(plane, strip, row)))
        store(line, 0, simd.floats(line[LANES]))  # The row's ends are repeated on either side.
        store(line, LANES + width // factor, simd.floats(line[LANES + width // factor - 1]))
        for strip in range(len(wide)):
            total, taps = simd.floats(0.0), simd.gather(line, 0, firsts, strip * LANES)
            for tap in range(QUAD):
                total = fma(taps[tap], load(weights, tap * width + strip * LANES), total)
            store(wide, _at(wide, strip, row), total)
    return wide


@allocating
def _add_upsampled(plane: Array, factor: int, height: int, width: int, out: Array) -> None:
    wide, (firsts, weights) = _widened(plane, factor, height, width), _cubic(height, factor)
    for strip in range(len(out)):
        for row in range(height):
            total = load(out, _at(out, strip, row))
            for tap in range(QUAD):
                source = min(max(simd.element(firsts, row) + tap, 0), height // factor - 1)
                total = fma(load(wide, _at(wide, strip, source)), simd.element(weights, tap * height + row), total)
            store(out, _at(out, strip, row), total)


@allocating
def _halved(plane: Array, height: int, width: int) -> Array:
    half, lanes = _plane(height // 2, width // 2), simd.lane_numbers()
    for strip in range(len(half)):
        columns = simd.minimum(2 * (lanes + strip * LANES), width - 1 & -2)
        starts = (columns >> 4) * (plane.shape[1] * LANES) + (columns & (LANES - 1))
        for row in range(height // 2):
            upper = simd.gather(plane, _at(plane, 0, 2 * row), starts, 0)
            lower = simd.gather(plane, _at(plane, 0, 2 * row + 1), starts, 0)
            store(half, _at(half, strip, row), (upper[0] + upper[1] + lower[0] + lower[1]) * 0.25)
    return half


@allocating
def _add_contrast(centre: Array, height: int, width: int, channel: int, contrast: Array) -> None:
    """At both of an octave's scales. The `centre` is left twice as blurred. The first channel begins the sum."""
    surround = _plane(height, width)
    for level in range(2):
        sigma = CENTRE_SIGMA * 2 ** (level / 2)
        _blur(centre, height, width, sigma * math.sqrt((SURROUND_SIGMA / CENTRE_SIGMA) ** 2 - 1), surround)
        for strip in range(len(centre)):
            for at in range(_at(centre, strip, 0), _at(centre, strip, height), LANES):
                gap = load(centre, at) - load(surround, at)
                gain = simd.maximum(gap, 0.0) * DEPTH_WEIGHT if channel == DEPTH else simd.absolute(gap) * 0.5
                store(contrast, at, load(contrast, at) + gain if channel + level else gain)
        _blur(centre, height, width, sigma, centre)  # Blurring by sigma again gives sigma * sqrt(2).


@allocating
def _first_level(rgba: Array, depth: Array, height: int, width: int, channel: int) -> Array:
    """Brightness, red-green, blue-yellow or -log depth. Contrast ignores their offsets."""
    plane, pixels = _plane(height, width), rgba.view(np.int32)
    mix = ((1 / 765, 1 / 765, 1 / 765), (1 / 510, -1 / 510, 0.0), (-1 / 1020, -1 / 1020, 1 / 510))[channel % 3]
    background = random.log(simd.floats(BACKGROUND))  # It is 0 but for rounding.
    for row in range(height):
        for column in range(0, width, LANES):
            if channel == DEPTH:
                value = background - random.log(simd.maximum(load(depth, row * width + column), 1e-6))
            else:
                color = load(pixels, row * width + column)
                rgb = simd.to_floats(color & 255), simd.to_floats(color >> 8 & 255), simd.to_floats(color >> 16 & 255)
                value = simd.dots(rgb, mix)
            store(plane, _at(plane, column // LANES, row), value)
    _blur(plane, height, width, CENTRE_SIGMA, plane)
    return plane


@allocating
def vocus2(rgba: Array, depth: Array, height: int, width: int) -> Array:
    """A flat image from 0 to 1, given flat colour and depth."""
    contrasts = [_plane(height, width)]
    for octave in range(1, OCTAVES):
        contrasts.append(_plane(height >> octave, width >> octave))
    for channel in range(DEPTH + 1):  # One at a time, so that its planes stay in the cache.
        centre = _first_level(rgba, depth, height, width, channel)
        for octave in range(OCTAVES):
            if octave:
                centre = _halved(centre, height >> (octave - 1), width >> (octave - 1))
            _add_contrast(centre, height >> octave, width >> octave, channel, contrasts[octave])
    total, salience = contrasts[0], aligned_empty(height * width, np.float32)
    for octave in range(1, OCTAVES):
        _add_upsampled(contrasts[octave], 1 << octave, height, width, total)
    lows, highs = simd.floats(np.inf), simd.floats(-np.inf)
    for strip in range(len(total)):
        for at in range(_at(total, strip, 0), _at(total, strip, height), LANES):
            lows, highs = simd.minimum(lows, load(total, at)), simd.maximum(highs, load(total, at))
    low, spread = simd.least(lows), simd.greatest(highs) - simd.least(lows)
    for row in range(height):
        for strip in range(len(total)):
            value = (load(total, _at(total, strip, row)) - low) * (1 / spread if spread > 1e-5 else 0.0)
            store(salience, row * width + strip * LANES, value)
    return salience
