"""How a posed surface agrees with what a camera saw. The check against views and recognition in frames both use this.

A camera's axes are OpenCV's here: x right, y down and z forward. A pose's anchor is the camera.
"""

from typing import Any, NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, Vectors, dots, fma, total, where
from monty_kernels.match.fitting import load_points
from monty_kernels.match.hypotheses import Pose, offsets, row, rows
from monty_kernels.match.surfaces import DETAIL, LOOK, LOOKS, THICK, nearest, rotated
from monty_kernels.maths.geometry import Vec, add, transpose

# A pixel holds its depth, or 0 for no reading; the least depth round it; 1 inside a mask, -1 outside it, or 0 if
# there is none; a look, as a sample does; and its normal, where that is known.
DEPTH, CLEAR, MASKED, PIXEL_LOOK = range(4)
PIXEL_NORMAL = PIXEL_LOOK + LOOKS
PIXEL = PIXEL_NORMAL + 3
NEAREST = 0.015  # Metres. A camera clips what is much nearer.
LEAST_FACING = 0.3  # A surface that is seen more nearly edge-on is not compared.
TILT_SPREAD = 0.4  # Radians between normals that count half.
BY_BRIGHTNESS, LOOSELY = 0.3, 1.5  # Where a look is matched without depth: its weight, and a factor of the tolerance.


class Pinhole(NamedTuple):
    """In pixels."""

    height: int
    width: int
    fx: float
    fy: float
    cx: float
    cy: float
    skew: float


class Tolerances(NamedTuple):
    """In metres, but for the last."""

    slack: float  # A point may lie so far before the depth round its pixel,
    ramp: float  # and so much farther it is wholly absent.
    on_surface: float  # Within this of its pixel's depth it shows,
    sunk: float  # and within this behind it, it is sunk rather than hidden.
    height: float  # These two are the gaps that count half.
    chroma: float


class Tally(NamedTuple):
    """Counts of a sample's points. But for the first, they are of those that face the camera."""

    absent: float  # The camera sees through them.
    shown: float
    sunk: float
    hidden: float
    unread: float  # Outside the image, or at a pixel with no reading.
    height: float  # These three are summed over those that show, each from 0 to 1.
    tilt: float
    chroma: float
    # Depth cameras miss thin and dark parts, so those that are absent or unread are counted again:
    matched: float  # by how well their look matches,
    masked: float  # and if they are inside the mask.
    strayed: float  # Those outside the mask that nothing hides.
    absent_thick: float  # The absent again, by their thickness,
    absent_unlike: float  # and by how little their look matches.


class Moments(NamedTuple):
    """Sums over the points that show, of one of their numbers and their pixels'."""

    stored: float
    seen: float
    stored_squares: float
    seen_squares: float
    products: float


@inlined
def pixel_of(camera: Pinhole, point: Vec) -> tuple[int, int]:
    """The row and column that show a point, or -1 for both."""
    (x, y, z), zoom = point, 1 / point[2]
    row, column = camera.cy + 0.5 + camera.fy * y * zoom, camera.cx + 0.5 + (camera.fx * x + camera.skew * y) * zoom
    return (
        (int(row), int(column)) if z > NEAREST and 0 <= row < camera.height and 0 <= column < camera.width else (-1, -1)
    )


@inlined
def pixels_of(camera: Pinhole, points: Vectors) -> Vectors:
    """Which of 16 points show, and their rows and columns, which are 0 for the others."""
    (x, y, z), zoom = points, 1.0 / points[2]
    down = fma(y * zoom, camera.fy, camera.cy + 0.5)
    across = fma(fma(x, camera.fx, y * camera.skew), zoom, camera.cx + 0.5)
    is_inside = (z > NEAREST) & (down >= 0.0) & (down < camera.height) & (across >= 0.0) & (across < camera.width)
    return is_inside, simd.to_ints(where(is_inside, down, 0.0)), simd.to_ints(where(is_inside, across, 0.0))


@inlined
def unproject(camera: Pinhole, row: float, column: float, depth: float) -> Vec:
    """A FRAME record serves as a camera too."""
    y = (row - camera.cy) / camera.fy
    return (column - camera.cx - camera.skew * y) / camera.fx * depth, y * depth, np.float64(depth)


@inlined
def saturating(square: Any, spread: float) -> Any:
    """Of a number or a vector."""
    return square / (square + spread * spread)


@inlined
def _accrued(sums: tuple, shows: Vector, stored: Vector, seen: Vector) -> tuple:
    x, y = where(shows, stored, 0.0), where(shows, seen, 0.0)
    return sums[0] + x, sums[1] + y, fma(x, x, sums[2]), fma(y, y, sums[3]), fma(x, y, sums[4])


@inlined
def _moments(sums: tuple) -> Moments:
    return Moments(total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3]), total(sums[4]))


@inlined
def compare(
    camera: Pinhole, pixels: Array, sample: Array, count: int, pose: Pose, within: Tolerances
) -> tuple[Tally, tuple]:
    """Project a sample's first `count` points into (rows, columns, PIXEL) float32 pixels.

    Return their tally, and `Moments` for each part of a look and then for the x and y of a normal.
    """
    to_camera, none = transpose(pose[1]), simd.floats(0.0)
    absent = shown = sunk = hidden = unread = height = tilt = chroma = none
    matched = masked = strayed = absent_thick = absent_unlike = none
    red = green = bright = fine = sideways = upways = none, none, none, none, none
    for first in range(0, min(count, sample.shape[1]), LANES):
        x, y, z = point = rotated(to_camera, offsets(sample, first, pose[0]))
        normal, (is_inside, i, j) = rotated(to_camera, rows(sample, 3, first)), pixels_of(camera, point)
        starts = (i * pixels.shape[1] + j) * PIXEL
        (depth, clear, mask, _), look = simd.gather(pixels, 0, starts, 0), simd.gather(pixels, PIXEL_LOOK, starts, 0)

        faces, is_read = dots(point, normal) < z * -LEAST_FACING, is_inside & (depth > 0.0)
        behind, ahead = z - depth, where(is_read, clear - z - within.slack, 0.0)
        is_behind = faces & is_read & (behind >= within.on_surface)
        shows = faces & is_read & (ahead <= 0.0) & (simd.absolute(behind) < within.on_surface)
        absence = simd.minimum(simd.maximum(ahead * (1 / within.ramp), 0.0), 1.0)
        absent, absent_thick = absent + absence, fma(absence, row(sample, THICK, first), absent_thick)
        sunk += where(is_behind & (behind < within.sunk), 1.0, 0.0)
        hidden += where(is_behind & (behind >= within.sunk), 1.0, 0.0)
        unread += where(faces & simd.invert(is_read), 1.0, 0.0)
        shown += where(shows, 1.0, 0.0)

        ray_y = (simd.to_floats(i) - camera.cy) * (1 / camera.fy)
        ray_x = (simd.to_floats(j) - camera.cx - ray_y * camera.skew) * (1 / camera.fx)
        above = dots((ray_x * depth - x, ray_y * depth - y, depth - z), normal)
        height += where(shows, saturating(above * above, within.height), 0.0)
        a, b, light = rows(sample, LOOK, first)
        gap = look[0] - a, look[1] - b, (look[2] - light) * BY_BRIGHTNESS
        chroma += where(shows, saturating(fma(gap[0], gap[0], gap[1] * gap[1]), within.chroma), 0.0)
        is_lost = faces & is_inside & ((depth <= 0.0) | (ahead > 0.0))
        unlike = saturating(dots(gap, gap), LOOSELY * within.chroma)
        matched += where(is_lost, 1.0 - unlike, 0.0)
        absent_unlike = fma(absence * unlike, unlike, absent_unlike)
        masked += where(is_lost & (mask > 0.0), 1.0, 0.0)
        strayed += where((is_lost | shows) & (mask < 0.0), 1.0, 0.0)
        red, green = _accrued(red, shows, a, look[0]), _accrued(green, shows, b, look[1])
        bright = _accrued(bright, shows, light, look[2])
        fine = _accrued(fine, shows, row(sample, LOOK + DETAIL, first), look[3])
        _, u, v, w = simd.gather(pixels, PIXEL_NORMAL - 1, starts, 0)
        sideways, upways = _accrued(sideways, shows, normal[0], u), _accrued(upways, shows, normal[1], v)
        tilt += where(shows, saturating(2.0 - dots(normal, (u, v, w)) * 2.0, TILT_SPREAD), 0.0)
    counts = total(absent), total(shown), total(sunk), total(hidden), total(unread)
    moments = _moments(red), _moments(green), _moments(bright), _moments(fine), _moments(sideways), _moments(upways)
    doubts = total(matched), total(masked), total(strayed), total(absent_thick), total(absent_unlike)
    return Tally(*(counts + (total(height), total(tilt), total(chroma)) + doubts)), moments


@inlined
def misses(surface: Record, points: tuple[Vectors, Vectors, Vector], pose: Pose, reach: float, spread: float) -> Vector:
    """Of 16 points: from 0 for one that lies on the surface, to 1 for one that has none within reach."""
    places, ways = add(rotated(pose[1], points[0]), pose[0]), rotated(pose[1], points[1])
    is_paired, offset, normal = nearest(surface, places, ways, points[2], (0.0, reach))
    return where(is_paired, saturating(dots(normal, offset) * dots(normal, offset), spread), 1.0)


@inner
def unexplained(surface: Record, points: Array, pose: Pose, reach: float, spread: float) -> float:
    """The mean of the points' `misses`."""
    missed = simd.floats(0.0)
    for first in range(0, len(points), LANES):
        some = load_points(points, first)
        missed += where(some[2], misses(surface, some, pose, reach, spread), 0.0)
    return total(missed) / len(points)
