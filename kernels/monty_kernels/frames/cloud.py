"""A frame as a grid of cells, each with a point, a normal and a look; and points that are spread evenly."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, inlined, inner, kernel
from monty_kernels.jit.simd import LANES, dots
from monty_kernels.match.hypotheses import offsets, row, set_row
from monty_kernels.match.surfaces import BRIGHTNESS, DETAIL
from monty_kernels.match.verifying import CLEAR, DEPTH, PIXEL_LOOK, PIXEL_NORMAL, Pinhole, unproject
from monty_kernels.maths.geometry import add, cross, dot, norm, put, scale, sub, unit, vec

NOISE, NOISE_GROWTH = 0.004, 0.002  # Metres, and metres more for each square metre of range.
STEEPEST = 3.0  # Neighbours whose depths differ by more than this times their distance apart are on two surfaces.
STRAY = 0.003  # Metres by which a depth camera may misplace an outline.
NORMAL_REACH, DETAIL_REACH = 1.3, 2.6  # Of the windows for a normal and for the mean brightness, in `noise_at`.
CREASE = 0.3  # Radians by which normals close in across a normal's window.


class Cloud(NamedTuple):
    """Images of (rows, columns) cells, in the camera's frame."""

    camera: Pinhole
    pixels: Array  # (…, PIXEL) float32, as `verifying.py` reads them
    points: Array  # (…, 6) float32: a location and a normal, or zeros
    segments: Array  # int32: the number of the surface, between steps and creases, that a cell is on; or 0
    segment_sizes: Array  # Cells in each.
    known: Array  # Whether an object that has been found explains the cell.


@inlined
def noise_at(depth: float) -> float:
    """Metres by which a camera such as a Kinect and a scan may differ at this range."""
    return NOISE + NOISE_GROWTH * depth * depth


@inlined
def _cells(camera: Pinhole, metres: float, depth: float) -> int:
    return min(max(int(metres * camera.fx / depth + 0.5), 1), 16)


@inner
def _fit_plane(camera: Pinhole, depth: Array, i: int, j: int, out: Array) -> None:
    """By least squares, through those of 5×5 cells round this one that lie on its surface."""
    z = np.float64(depth[i, j])
    step = _cells(camera, NORMAL_REACH * noise_at(z) / 2, z)
    gap = noise_at(z) + STEEPEST * step * z / camera.fx
    n, a, b, aa, ab, bb, c, ac, bc = 0.0, 0.0, 0.0, 1e-3, 0.0, 1e-3, 0.0, 0.0, 0.0
    for down in range(max(-2, -(i // step)), min(2, (camera.height - 1 - i) // step) + 1):
        for across in range(max(-2, -(j // step)), min(2, (camera.width - 1 - j) // step) + 1):
            rise = simd.element(depth, (i + down * step) * camera.width + j + across * step) - z
            if abs(rise) < gap and rise != -z:
                n, a, b, c = n + 1, a + down, b + across, c + rise
                aa, ab, bb = aa + down * down, ab + down * across, bb + across * across
                ac, bc = ac + down * rise, bc + across * rise
    aa, ab, bb, ac, bc = aa - a * a / n, ab - a * b / n, bb - b * b / n, ac - a * c / n, bc - b * c / n
    by_row, by_column = (ac * bb - bc * ab) / (aa * bb - ab * ab), (bc * aa - ac * ab) / (aa * bb - ab * ab)
    level = z + (c - by_row * a - by_column * b) / n
    centre = unproject(camera, i, j, level)
    below, beside = unproject(camera, i + step, j, level + by_row), unproject(camera, i, j + step, level + by_column)
    put(out, scale(add(centre, unproject(camera, i, j, z)), 0.5) + unit(cross(sub(below, centre), sub(beside, centre))))


@inner
def _detail(camera: Pinhole, depth: Array, brightness: Array, i: int, j: int) -> float:
    """A cell's brightness, less the mean of its surface's round it. That shows print, whatever the light."""
    z, total, count = np.float64(depth[i, j]), 0.0, 0
    step = _cells(camera, DETAIL_REACH * noise_at(z) / 2, z)
    gap = noise_at(z) + STEEPEST * step * z / camera.fx
    for down in range(max(-2, -(i // step)), min(2, (camera.height - 1 - i) // step) + 1):
        for across in range(max(-2, -(j // step)), min(2, (camera.width - 1 - j) // step) + 1):
            at = (i + down * step) * camera.width + j + across * step
            is_near = abs(simd.element(depth, at) - z) < gap
            total, count = total + is_near * simd.element(brightness, at), count + is_near
    return brightness[i, j] - total / count


@inner
def _clear_to(camera: Pinhole, depth: Array, i: int, j: int) -> float:
    """The least reading round a cell."""
    least, step = depth[i, j], _cells(camera, STRAY, min(depth[i, j], 1.0))
    for down in (max(i - step, 0), i, min(i + step, camera.height - 1)):
        for across in (max(j - step, 0), j, min(j + step, camera.width - 1)):
            least = min(least, depth[down, across]) if depth[down, across] else least
    return least


@inner
def _is_smooth(camera: Pinhole, depth: Array, points: Array, i: int, j: int) -> bool:
    z = np.float64(depth[i, j])
    step = _cells(camera, NORMAL_REACH * noise_at(z) / 2, z)
    for down, across in ((1, 0), (0, 1)):
        rise = depth[min(i + down, camera.height - 1), min(j + across, camera.width - 1)] - z
        before = points[max(i - step * down, 0), max(j - step * across, 0)]
        after = points[min(i + step * down, camera.height - 1), min(j + step * across, camera.width - 1)]
        way, turn = sub(vec(after), vec(before)), sub(vec(after[3:]), vec(before[3:]))
        if abs(rise) > noise_at(z) + STEEPEST * z / camera.fx or -dot(way, turn) > CREASE * norm(way):
            return False
    return True


@kernel
def fill_cells(camera: Pinhole, depth: Array, brightness: Array, pixels: Array, points: Array, smooth: Array) -> None:
    """Fill in all but the chroma of a cloud's zeroed images, and whether no step or crease passes through each cell."""
    for i in range(camera.height):
        for j in range(camera.width):
            pixels[i, j, PIXEL_LOOK + BRIGHTNESS] = brightness[i, j]
            if depth[i, j]:
                pixels[i, j, DEPTH], pixels[i, j, CLEAR] = depth[i, j], _clear_to(camera, depth, i, j)
                pixels[i, j, PIXEL_LOOK + DETAIL] = _detail(camera, depth, brightness, i, j)
                _fit_plane(camera, depth, i, j, points[i, j])
                put(pixels[i, j, PIXEL_NORMAL:], vec(points[i, j, 3:]))
    for i in range(camera.height):
        for j in range(camera.width):
            smooth[i, j] = depth[i, j] > 0 and _is_smooth(camera, depth, points, i, j)


@kernel
def spread_out(columns: Array, order: Array) -> None:
    """Fill `order` after its first entry with the points that lie farthest from all those before them.

    `columns` is (4, a multiple of 16) float32: x, y, z, and then infinity for a point or -1 for padding.
    """
    for k in range(1, len(order)):
        last, most = vec(columns[:, order[k - 1]]), np.float32(-math.inf)
        columns[3, order[k - 1]] = -1
        for first in range(0, columns.shape[1], LANES):
            offset = offsets(columns, first, last)
            squares = simd.minimum(row(columns, 3, first), dots(offset, offset))
            set_row(columns, 3, first, squares)
            if simd.bits(squares > most):
                most = simd.greatest(squares)
                order[k] = first + simd.lowest_bit(simd.bits(squares == most))
