"""A camera as one instance sees it, and the culling of bounding spheres and cones against it."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, fma, load
from monty_kernels.kinematics.body import world_pose
from monty_kernels.maths.geometry import (
    Mat,
    Vec,
    apply,
    cross,
    dot,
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
from monty_kernels.render.scene import NEAR, mesh_at

SPECK = 0.7  # Pixels. Spheres of a smaller radius are worth testing for whether they lie between pixel centres.

Row = tuple[np.float32, np.float32, np.float32, np.float32]


class Crop(NamedTuple):
    """The part of an image that is wanted: its first and last rows and columns, and its greatest depth."""

    top: int
    bottom: int
    left: int
    right: int
    far: float


WHOLE = Crop(0, 2**20, 0, 2**20, np.inf)


class Tiles(NamedTuple):
    """What is wanted on the canvas."""

    stride: int  # Tiles from one row to the next.
    centre: tuple[int, int]  # The column and the row of the tile whose hits are kept in any case.
    names_all: bool
    far: np.float32  # Surfaces beyond this depth need not be drawn.


class View(NamedTuple):
    """Three rows take a mesh's point to (column * depth, row * depth, depth). Pixel centres are integers."""

    x: Row
    y: Row
    z: Row
    sides: Row  # How far a unit sphere reaches across the view's left, right, top and bottom planes,
    thickness: np.float32  # and in depth.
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
    to_world = matrix(quat(instance.rotation))
    linear = product(from_world, product(to_world, sizing))
    eye = apply(transpose(to_world), scale(offset, -1.0))
    return linear, apply(from_world, offset), (eye[0] / size[0], eye[1] / size[1], eye[2] / size[2])


@inner
def is_in_sight(eye: Vec, ahead: Vec, sensor: Record, instance: Record) -> bool:
    """Whether an instance's ball meets the cone round the view. It spares a large scene most of its `make_view`s."""
    offset, size = sub(vec(instance.position), eye), vec(instance.scale)
    radius = 1.001 * mesh_at(instance.mesh).radius * max(abs(size[0]), abs(size[1]), abs(size[2]))
    slope = sensor.half_width * math.sqrt(1 + (sensor.height / sensor.width) ** 2)
    return norm(cross(offset, ahead)) <= dot(offset, ahead) * slope + radius * math.sqrt(1 + slope * slope)


@inner
def make_view(body: Record, sensor: Record, instance: Record, tiles: Tiles) -> View:
    (x, y, z), offset, eye = projection(body, sensor, instance)
    right, bottom = sub(x, scale(z, sensor.width - 1.0)), sub(y, scale(z, sensor.height - 1.0))
    return View(
        _row(x, offset[0]),
        _row(y, offset[1]),
        _row(z, offset[2]),
        _row((norm(x), norm(right), norm(y)), norm(bottom)),
        np.float32(norm(z)),
        _row(eye, 0.0),
        np.float32(sensor.width - 1),
        np.float32(sensor.height - 1),
        tiles,
    )


@inner
def _counted_from(first: int, row: Row, z: Row) -> tuple[Row, float]:
    """The row for columns (or rows) that are counted from the `first`, and the length of its linear part."""
    linear = float(row[0] - z[0] * first), float(row[1] - z[1] * first), float(row[2] - z[2] * first)
    return _row(linear, float(row[3] - z[3] * first)), norm(linear)


@inner
def through_window(view: View, window: Crop) -> View:
    """The view of a camera that has only those pixels."""
    (x, left), (y, top) = _counted_from(window.left, view.x, view.z), _counted_from(window.top, view.y, view.z)
    right, bottom = _counted_from(window.right, view.x, view.z)[1], _counted_from(window.bottom, view.y, view.z)[1]
    lasts = np.float32(window.right - window.left), np.float32(window.bottom - window.top)
    return View(x, y, view.z, _row((left, right, top), bottom), view.thickness, view.eye, *lasts, view.tiles)


@inner
def up_to(far: float) -> Crop:
    return Crop(*WHOLE[:4], far)


@inner
def _shadow(aside: float, depth: float, radius: float, focal: float, count: int) -> tuple[int, int]:
    """The first and the last of `count` columns (or rows) that a ball can show in."""
    bearing, half = math.atan2(aside, depth), math.asin(radius / math.hypot(aside, depth))
    first, last = focal * math.tan(bearing - half) + (count - 1) / 2, focal * math.tan(bearing + half) + (count - 1) / 2
    return int(min(max(first, 0.0), count - 1.0)), int(min(max(last + 1, 0.0), count - 1.0))


@inner
def window_on(body: Record, sensor: Record, centre: Vec, radius: float) -> Crop:
    """One that holds a ball, and all that can hide it."""
    (eye, rotation), focal = world_pose(body, sensor), sensor.width / (2 * sensor.half_width)
    x, y, z = unrotate(rotation, sub(centre, eye))
    if -z <= 1.001 * radius:
        return up_to(radius - z)
    rows, columns = _shadow(-y, -z, radius, focal, sensor.height), _shadow(x, -z, radius, focal, sensor.width)
    return Crop(*rows, *columns, radius - z)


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
def _within(across: Vector, depth: Vector, radius: Vector, last: np.float32, sides: tuple) -> Vector:
    """Whether spheres reach between the first and the last column (or row)."""
    least = simd.minimum(fma(radius, sides[0], across), fma(radius, sides[1], depth * last - across))
    return least >= depth * -0.01


@inlined
def may_show(view: View, bounds: Array, start: int) -> Vector:
    """Which of a node's children may have a front face over a pixel centre. Padding has radius -1."""
    x, y, z = load(bounds, start), load(bounds, start + LANES), load(bounds, start + 2 * LANES)
    radius = load(bounds, start + 3 * LANES)
    across, down, depth = along(view.x, x, y, z), along(view.y, x, y, z), along(view.z, x, y, z)
    front, back = fma(radius, -view.thickness, depth), fma(radius, view.thickness, depth)
    shows = (back >= NEAR) & (front <= view.tiles.far) & (radius >= 0.0)
    shows &= _within(across, depth, radius, view.last_column, view.sides[:2])
    shows &= _within(down, depth, radius, view.last_row, view.sides[2:])

    x, y, z = x - view.eye[0], y - view.eye[1], z - view.eye[2]
    away = fma(x, load(bounds, start + 4 * LANES), -1.0)
    away = fma(y, load(bounds, start + 5 * LANES), fma(z, load(bounds, start + 6 * LANES), away))
    sine = load(bounds, start + 7 * LANES)
    shows &= away * simd.absolute(away) < sine * sine * fma(x, x, fma(y, y, z * z))

    if simd.count(shows & (radius * view.sides[0] < front * SPECK)) > LANES // 4:
        nearness, reach = 1.0 / depth, radius / front
        on_pixel = _spans_a_pixel(view.x, view.z, across * nearness, reach, view.last_column)
        on_pixel &= _spans_a_pixel(view.y, view.z, down * nearness, reach, view.last_row)
        shows &= on_pixel | (front < NEAR / 10)
    return shows
