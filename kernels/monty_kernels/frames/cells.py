"""Summing what depth images show in the cubes of a grid, which are its *cells*. A survey's map is made of these."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, inner, kernel, record
from monty_kernels.match.verifying import Pinhole, unproject
from monty_kernels.maths.geometry import Vec, add, apply, apply_transposed, dot, mat, norm, put, scale, unit, vec

CELL = record(
    key="i8",  # Its three indices, in 21 bits each.
    places=("f8", 3),  # These two are sums over its pixels, in the world.
    normals=("f8", 3),
    pixel_count="i4",
    normal_count="i4",  # A pixel on an outline has no normal.
    seen_from="i8",  # A bit for each image.
)
SCATTER = 0x2545F4914F6CDD1D  # An odd number whose product with a key is that key's hash.


class DepthImages(NamedTuple):
    """Images from one camera in several poses. Its axes are those of `match/verifying.py`."""

    camera: Pinhole
    depths: Array  # (images, rows, columns), with 0 for nothing. The outermost pixels are only read as neighbours.
    positions: Array  # (images, 3)
    axes: Array  # (images, 3, 3), from the camera to the world


@inner
def _columns_above(images: DepthImages, index: int, row: int, floor: Array, out: Array) -> int:
    """List the pixels of a row that show something on or above the floor. Return how many there are."""
    camera, depths, count = images.camera, images.depths[index, row], 0
    up, level = apply_transposed(mat(images.axes[index]), vec(floor)), dot(vec(floor), vec(images.positions[index]))
    first, rise = dot(up, unproject(camera, row, 0, 1.0)), up[0] / camera.fx
    for column in range(1, camera.width - 1):
        if depths[column] > 0 and depths[column] * (first + rise * column) + level + floor[3] >= 0:
            out[count], count = column, count + 1
    return count


@inner
def _normal(camera: Pinhole, depth: Array, row: int, column: int, step: float) -> Vec:
    """In the camera's frame; or zeros, where a neighbour's depth differs by a `step`."""
    z = np.float64(depth[row, column])
    left, right = depth[row, column - 1] - z, depth[row, column + 1] - z
    above, below = depth[row - 1, column] - z, depth[row + 1, column] - z
    by_x, by_y, ray = (right - left) * camera.fx / 2, (below - above) * camera.fy / 2, unproject(camera, row, column, 1)
    is_smooth = max(abs(left), abs(right), abs(above), abs(below)) < step
    return scale(unit((by_x, by_y, -(z + ray[0] * by_x + ray[1] * by_y))), is_smooth)


@inner
def _add_pixel(cell: Record, index: int, place: Vec, normal: Vec) -> None:
    put(cell.places, add(vec(cell.places), place))
    put(cell.normals, add(vec(cell.normals), normal))
    cell.pixel_count += 1
    cell.normal_count += norm(normal) > 0
    cell.seen_from |= 1 << index


@kernel
def sum_in_cells(images: DepthImages, floor: Array, size: float, step: float, table: Array, cells: Array) -> int:
    """Fill zeroed `cells` of this `size`, from the second on. Return how many there are, or -1 if they do not fit.

    `floor` is a normal and an offset. `table` is zeroed room for a hash table, a power of two and more than `cells`.
    """
    camera, count, last = images.camera, 0, len(table) - 1
    columns = np.empty(camera.width, np.int64)
    for index in range(len(images.depths)):
        depth, position, axes = images.depths[index], vec(images.positions[index]), mat(images.axes[index])
        for row in range(1, camera.height - 1):
            for column in columns[: _columns_above(images, index, row, floor, columns)]:
                x, y, z = place = add(position, apply(axes, unproject(camera, row, column, depth[row, column])))
                key = (math.floor(x / size) << 42) + (math.floor(y / size) << 21) + math.floor(z / size)
                at = (key * SCATTER >> 32) & last
                while table[at] and cells[table[at]].key != key:
                    at = (at + 1) & last
                if not table[at]:
                    if count + 1 == len(cells):
                        return -1
                    count += 1
                    table[at], cells[count].key = count, key
                _add_pixel(cells[table[at]], index, place, apply(axes, _normal(camera, depth, row, column, step)))
    return count
