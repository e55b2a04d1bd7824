"""Users' parts of a sensor module: features computed from a patch's images, and transforms of its percept."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import callbacks
from monty_kernels.jit.compile import Array, Record, address_of, allocating, inner, kernel, record
from monty_kernels.kinematics.body import world_pose
from monty_kernels.maths.geometry import add, apply, matrix, put
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import span_of
from monty_kernels.sense.surface import on_surface

IMAGES = ("depth", "rgba", "points", "on_object")  # Bit i of a module's `images` says that a feature reads the i-th.
DEPTH, RGBA, POINTS, ON_OBJECT = (1 << bit for bit in range(len(IMAGES)))

# What a feature is handed: the patch's size, and the address of each image.
PATCH = record(height="i8", width="i8", **dict.fromkeys(IMAGES, "i8"))


class Images(NamedTuple):
    """Room for a patch's images, flat."""

    patch: Array  # (1,) PATCH
    depth: Array  # float32 metres, and 0 where nothing is within reach
    rgba: Array  # uint8
    points: Array  # (pixels, 3) in the world
    on_object: Array


@allocating
def make_images(pixels: int) -> Images:
    depth, rgba = np.empty(pixels, np.float32), np.empty(4 * pixels, np.uint8)
    images = Images(np.empty(1, PATCH), depth, rgba, np.empty((pixels, 3)), np.empty(pixels, np.bool_))
    patch = images.patch[0]
    patch.depth, patch.rgba = address_of(depth), address_of(rgba)
    patch.points, patch.on_object = address_of(images.points), address_of(images.on_object)
    return images


@inner
def _fill_images(view: tuple, pixels: Pixels, rules: Record, images: Images) -> None:
    depth, body, sensor = view
    count, reach = sensor.height * sensor.width, np.float32(rules.reach)
    images.patch[0].height, images.patch[0].width = sensor.height, sensor.width
    for i in range(count if rules.images & DEPTH else 0):
        images.depth[i] = depth[i] if depth[i] < reach else 0
    if rules.images & ON_OBJECT:
        span = span_of(depth, sensor, rules)
        for i in range(count):
            images.on_object[i] = on_surface(depth[i], span)
    if rules.images & POINTS:
        position, rotation = world_pose(body, sensor)
        to_world = matrix(rotation)
        for i in range(count):
            z = np.float64(min(depth[i], reach))
            put(images.points[i], add(position, apply(to_world, (pixels.x[i] * z, pixels.y[i] * z, -z))))


@inner
def check_values(values: Array, circular: int, whole: int) -> int:
    """Wrap the `circular` columns (bits), and return the status of what a user's function left in these."""
    for k in range(len(values)):
        if not abs(values[k]) <= callbacks.LARGEST:
            return callbacks.NOT_FINITE
        if whole >> k & 1 and values[k] % 1:
            return callbacks.NOT_WHOLE
        if circular >> k & 1:
            values[k] %= 1
    return callbacks.FINE


@inner
def add_features(view: tuple, pixels: Pixels, rules: Record, images: Images, percept: Record, fault: Array) -> None:
    """`view` is (depth, body, sensor). The colour image is already there, if it is read."""
    _fill_images(view, pixels, rules, images)
    for k in range(rules.feature_count):
        out = address_of(percept.features[rules.feature_columns[k] :])
        callbacks.call(rules.feature_functions[k], (address_of(images.patch), out, 0), fault)


@inner
def transform(rules: Record, percept: Record, fault: Array) -> None:
    for k in range(rules.transform_count):
        callbacks.call(rules.transforms[k], (address_of(percept.location), 0, 0), fault)  # The record's first field.


@kernel
def customise_one(view: tuple, rgba: Array, pixels: Pixels, rules: Array, out: Array, fault: Array) -> None:
    """Both, for one patch that came from any world. `view` is (depth, bodies, sensors)."""
    images = make_images(len(rgba) // 4)
    for i in range(len(rgba)):
        images.rgba[i] = rgba[i]
    add_features((view[0], view[1][0], view[2][0]), pixels, rules[0], images, out[0], fault)
    transform(rules[0], out[0], fault)


@kernel
def transform_one(rules: Array, percepts: Array, fault: Array) -> None:
    transform(rules[0], percepts[0], fault)
