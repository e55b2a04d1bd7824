"""A camera's frame as a source of patches.

The camera stands at the world's origin, turned half round about x, so the world has OpenCV's axes: x right, y down and
z forward. A patch keeps each pixel's own ray, so it is sensed like a drawn one.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, array_at, inner, record
from monty_kernels.match.verifying import unproject
from monty_kernels.maths.geometry import Vec
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.surface import pad

FACING = (0.0, 1.0, 0.0, 0.0)  # The camera's rotation.
DEPTH_SPREAD = 1.5  # In radii: a pixel that lies farther before or behind a patch's centre is on another surface.

FRAME = record(
    height="i8",
    width="i8",
    fx="f8",
    fy="f8",
    cx="f8",
    cy="f8",
    skew="f8",
    # Addresses.
    depth="i8",  # (height, width) float32 metres; 0 for no reading
    rgb="i8",  # (height, width, 3) uint8
)


class Window(NamedTuple):
    """Which of a frame's pixels make a patch."""

    row: int
    column: int
    radius: float  # Metres from the centre to a side, whatever the range; or 0 for neighbouring pixels.
    farthest: float  # Surfaces beyond this are off the object,
    off: float  # and all that is off the object gets this depth.


@allocating
def depth_of(frame: Record) -> Array:
    return array_at(frame.depth, (frame.height, frame.width), np.float32)


@allocating
def rgb_of(frame: Record) -> Array:
    return array_at(frame.rgb, (frame.height, frame.width, 3), np.uint8)


@inner
def project(frame: Record, point: Vec) -> tuple[int, int]:
    """The row and column that show a point, or -1 for both."""
    x, y, z = point
    row, column = frame.fy * y / z + frame.cy + 0.5, (frame.fx * x + frame.skew * y) / z + frame.cx + 0.5
    return (int(row), int(column)) if z > 0 and 0 <= row < frame.height and 0 <= column < frame.width else (-1, -1)


@inner
def cut(frame: Record, window: Window, sensor: Record, pixels: Pixels, depth: Array, rgba: Array) -> None:
    """Fill a patch of the sensor's size: `pixels.x` and `.y`, flat `depth`, and `rgba` unless that is empty."""
    depths, colors, (height, width) = depth_of(frame), rgb_of(frame), (sensor.height, sensor.width)
    centre, across, down = depths[window.row, window.column], 1.0, 1.0
    low, high = 0.0, np.float64(np.float32(window.farthest))
    if window.radius and centre:
        across, down = 2 * window.radius * frame.fx / (centre * width), 2 * window.radius * frame.fy / (centre * width)
        spread = DEPTH_SPREAD * window.radius
        low, high = max(centre - spread, 0.0), min(centre + spread, high)
    for i in range(height):
        row = window.row + int(np.rint((i - height // 2) * down))
        for j in range(width):
            column, at = window.column + int(np.rint((j - width // 2) * across)), i * width + j
            x, y, _ = unproject(frame, row, column, 1.0)
            is_inside = 0 <= row < frame.height and 0 <= column < frame.width
            z = depths[row, column] if is_inside else 0.0
            pixels.x[at], pixels.y[at], depth[at] = x, -y, z if low < z <= high else window.off
            for channel in range(4 if len(rgba) else 0):
                rgba[4 * at + channel] = 255 if channel == 3 else colors[row, column, channel] if is_inside else 0
    pad(depth, height * width)
