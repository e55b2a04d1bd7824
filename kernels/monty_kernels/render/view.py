"""A camera as one instance sees it, and the culling of bounding spheres and cones against it."""

from typing import NamedTuple

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, inlined, inner
from monty_kernels.geometry import (
    Mat,
    Vec,
    apply,
    matrix,
    norm,
    product,
    quat,
    scale,
    sub,
    transpose,
    unrotate,
    vec,
)
from monty_kernels.kinematics.body import world_pose
from monty_kernels.render.scene import NEAR
from monty_kernels.simd import LANES, Vector, fma, load

Row = tuple[np.float32, np.float32, np.float32, np.float32]


class Tiles(NamedTuple):
    """What is wanted: the image's width in tiles, and the stretch of the canvas in which it matters what was hit."""

    columns: int
    first_named: int
    named: int
    far: np.float32  # Surfaces beyond this depth need not be drawn.


class View(NamedTuple):
    """Three rows take a mesh's point to (column * depth, row * depth, depth). Pixel centres are integers."""

    x: Row
    y: Row
    z: Row
    stretch: Row  # The length of each row's linear part: how far a unit sphere reaches along it.
    eye: Row  # The camera in the mesh's frame.
    last_column: np.float32
    last_row: np.float32
    tiles: Tiles


@inner
def _row(linear: Vec, offset: float) -> Row:
    return np.float32(linear[0]), np.float32(linear[1]), np.float32(linear[2]), np.float32(offset)


@inner
def projection(body: Record, sensor: Record, instance: Record) -> tuple[Mat, Vec, Vec]:
    """The linear part and the offset of the map in `View`, and the camera in the mesh's frame."""
    position, rotation = world_pose(body, sensor)
    focal = sensor.width / (2 * sensor.half_width)
    lens = (focal, 0.0, (1 - sensor.width) / 2), (0.0, -focal, (1 - sensor.height) / 2), (0.0, 0.0, -1.0)
    from_world = product(lens, transpose(matrix(rotation)))
    size, offset = vec(instance.scale), sub(vec(instance.position), position)
    sizing = (size[0], 0.0, 0.0), (0.0, size[1], 0.0), (0.0, 0.0, size[2])
    linear = product(from_world, product(matrix(quat(instance.rotation)), sizing))
    eye = unrotate(quat(instance.rotation), scale(offset, -1.0))
    return linear, apply(from_world, offset), (eye[0] / size[0], eye[1] / size[1], eye[2] / size[2])


@inner
def make_view(body: Record, sensor: Record, instance: Record, tiles: Tiles) -> View:
    linear, offset, eye = projection(body, sensor, instance)
    return View(
        _row(linear[0], offset[0]),
        _row(linear[1], offset[1]),
        _row(linear[2], offset[2]),
        _row((norm(linear[0]), norm(linear[1]), norm(linear[2])), 0.0),
        _row(eye, 0.0),
        np.float32(sensor.width - 1),
        np.float32(sensor.height - 1),
        tiles,
    )


@inlined
def along(row: Row, x: Vector, y: Vector, z: Vector) -> Vector:
    return fma(x, row[0], fma(y, row[1], fma(z, row[2], row[3])))


@inlined
def _spans_a_pixel(row: Row, z_row: Row, centre: Vector, reach: Vector, last: np.float32) -> Vector:
    """Whether spheres, seen at `centre` with `reach` = radius / least depth, cross a column (or row)."""
    a, b, c = fma(centre, -z_row[0], row[0]), fma(centre, -z_row[1], row[1]), fma(centre, -z_row[2], row[2])
    half = fma(simd.sqrt(fma(a, a, fma(b, b, c * c))), reach, 0.01)
    return simd.maximum(simd.ceil(centre - half), 0.0) <= simd.minimum(centre + half, last)


@inlined
def may_show(view: View, bounds: Array, start: int) -> Vector:
    """Which of a node's children may have a front face over a pixel centre. Padding has radius -1."""
    x, y, z = load(bounds, start), load(bounds, start + LANES), load(bounds, start + 2 * LANES)
    radius = load(bounds, start + 3 * LANES)
    depth, thickness = along(view.z, x, y, z), radius * view.stretch[2]
    nearness, reach = 1.0 / depth, radius / (depth - thickness)
    on_pixel = _spans_a_pixel(view.x, view.z, along(view.x, x, y, z) * nearness, reach, view.last_column)
    on_pixel &= _spans_a_pixel(view.y, view.z, along(view.y, x, y, z) * nearness, reach, view.last_row)
    in_view = (on_pixel | (depth - thickness < NEAR / 10)) & (depth + thickness >= NEAR) & (radius >= 0.0)
    in_view &= depth - thickness <= view.tiles.far

    x, y, z = x - view.eye[0], y - view.eye[1], z - view.eye[2]
    away = x * load(bounds, start + 4 * LANES)
    away = fma(y, load(bounds, start + 5 * LANES), fma(z, load(bounds, start + 6 * LANES), away))
    distance = simd.sqrt(fma(x, x, fma(y, y, z * z)))
    return in_view & (away < fma(load(bounds, start + 7 * LANES), distance, radius))
