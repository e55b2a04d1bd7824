"""The edge at the middle of a colour patch, from the structure tensor of its grey. Image y points down."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, allocating, inner, summing
from monty_kernels.sense.blur import CHANNELS, mirrored

RADIUS, SPREAD = 14, 7.0  # Of the weights round the middle, in pixels.
SMOOTHING = 3  # The tensors' blur reaches this far, with a deviation of one pixel.
HALF = RADIUS + SMOOTHING  # Of the square of gradients that count.
SIDE = 2 * HALF + 1
LEAST_PATCH = SIDE + 2
LEAST_WEIGHT, LEAST_STRENGTH, LEAST_COHERENCE = 1e-6, 0.1, 0.5
BAND, STEEP, PERCENTILE = 1.5, 0.01, 0.95  # An outline: pixels this near the edge, whose depth changes so fast.

_OFFSETS = np.arange(-HALF, HALF + 1.0)
_SQUARES = np.add.outer(_OFFSETS**2, _OFFSETS**2)
_FALLOFF = np.exp(-_SQUARES / (2 * SPREAD**2)) * (_SQUARES <= RADIUS**2)
_TAPS = np.exp(-(np.arange(-SMOOTHING, SMOOTHING + 1.0) ** 2) / 2)
_TAPS /= _TAPS.sum()


class Edge(NamedTuple):
    strength: float  # 0 for none, as is the coherence.
    coherence: float
    angle: float  # Radians from the image's x axis.


@inner
def _sobel(image: Array, rows: tuple[int, int, int], columns: tuple[int, int, int]) -> tuple[float, float]:
    (up, row, down), (left, column, right) = rows, columns
    rising, falling = image[up, right] - image[down, left], image[down, right] - image[up, left]
    across, along = image[row, right] - image[row, left], image[down, column] - image[up, column]
    return falling + rising + 2.0 * across, falling - rising + 2.0 * along


@allocating
def _gradients(rgba: Array, height: int, width: int) -> Array:
    """(2, SIDE, SIDE), of grey from 0 to 1 that is rounded to a byte, as OpenCV rounds it."""
    grey, gradients = np.empty((LEAST_PATCH, LEAST_PATCH)), np.empty((2, SIDE, SIDE))
    for i in range(LEAST_PATCH):
        pixels = rgba[CHANNELS * ((height // 2 - HALF - 1 + i) * width + width // 2 - HALF - 1) :]
        for j in range(LEAST_PATCH):
            red, green, blue = pixels[CHANNELS * j], pixels[CHANNELS * j + 1], pixels[CHANNELS * j + 2]
            grey[i, j] = ((9798 * red + 19235 * green + 3735 * blue + 2**14) >> 15) * (1 / 255)
    for i in range(SIDE):
        for j in range(SIDE):
            gradients[0, i, j], gradients[1, i, j] = _sobel(grey, (i, i + 1, i + 2), (j, j + 1, j + 2))
    return gradients


@summing
def _weigh(gradients: Array, weights: Array) -> tuple[float, float, float]:
    """Fill the `weights`, and return their total and their first moments along x and y."""
    total = x = y = 0.0
    for i in range(SIDE):
        for j in range(SIDE):
            weights[i, j] = weight = _FALLOFF[i, j] * (gradients[0, i, j] ** 2 + gradients[1, i, j] ** 2)
            total, x, y = total + weight, x + weight * (j - HALF), y + weight * (i - HALF)
    return total, x, y


@inner
def _spread(values: Array, step: int, out: Array) -> None:
    """Add a blur along one axis to `out`. Both are flat, and the values are 0 near their borders."""
    for tap in range(len(_TAPS)):
        source, target = values[SMOOTHING * step : len(values) - SMOOTHING * step], out[tap * step :]
        for i in range(len(source)):
            target[i] += _TAPS[tap] * source[i]


@summing
def _tensor(x: Array, y: Array, weights: Array) -> tuple[float, float, float]:
    xx = xy = yy = 0.0
    for i in range(len(weights)):
        xx, xy, yy = xx + weights[i] * x[i] * x[i], xy + weights[i] * x[i] * y[i], yy + weights[i] * y[i] * y[i]
    return xx, xy, yy


@allocating
def _is_outline(depth: Array, across: tuple[float, float], offset: float) -> bool:
    """Whether the depth jumps along the line that lies `offset` from the middle, in the direction `across` it."""
    (height, width), count = depth.shape, 0
    slopes = np.empty(5 * (height + width))
    for row in range(height):
        for column in range(width):
            if abs(across[0] * (column - width // 2) + across[1] * (row - height // 2) - offset) <= BAND:
                rows = mirrored(row - 1, height), row, mirrored(row + 1, height)
                x, y = _sobel(depth, rows, (mirrored(column - 1, width), column, mirrored(column + 1, width)))
                slopes[count], count = abs(across[0] * x + across[1] * y), count + 1
    rank = (1 - PERCENTILE) * (count - 1)  # From the top. The line crosses the patch, so it has many pixels.
    for i in range(int(rank) + 2):
        for j in range(i + 1, count):
            slopes[i], slopes[j] = max(slopes[i], slopes[j]), min(slopes[i], slopes[j])
    return slopes[int(rank)] + rank % 1 * (slopes[int(rank) + 1] - slopes[int(rank)]) > STEEP


@allocating
def find_edge(rgba: Array, depth: Array, height: int, width: int) -> Edge:
    """Of flat images at least `LEAST_PATCH` a side. Blurring the weights does for blurring each pixel's tensor."""
    gradients, weights = _gradients(rgba, height, width), np.zeros((3, SIDE * SIDE))
    total, x, y = _weigh(gradients, weights[0].reshape(SIDE, SIDE))
    if total < LEAST_WEIGHT:
        return Edge(0.0, 0.0, 0.0)
    _spread(weights[0], 1, weights[1])
    _spread(weights[1], SIDE, weights[2])
    xx, xy, yy = _tensor(gradients[0].reshape(-1), gradients[1].reshape(-1), weights[2])
    gap, rising = math.hypot(xx - yy, 2 * xy), math.atan2(2 * xy, xx - yy) / 2
    strength, coherence = math.sqrt((xx + yy + gap) / (2 * total)), gap / (xx + yy)
    across, image = (math.cos(rising), math.sin(rising)), depth[: height * width].reshape(height, width)
    is_edge = strength > LEAST_STRENGTH and coherence > LEAST_COHERENCE
    if not is_edge or _is_outline(image, across, (across[0] * x + across[1] * y) / total):
        return Edge(0.0, 0.0, 0.0)
    return Edge(strength, coherence, rising + math.pi / 2)
