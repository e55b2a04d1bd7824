"""Where an episode looks in a frame. The camera stands still, and the patches move over its pixels."""

import numpy as np

from monty_kernels.frames.patches import FRAME, Window, cut, depth_of, rgb_of
from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inner, kernel, record
from monty_kernels.jit.simd import LANES
from monty_kernels.kinematics.actions import LOOK_DOWN, LOOK_UP, TURN_LEFT, TURN_RIGHT
from monty_kernels.match.verifying import unproject
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Vec
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.surface import pad

GAZE = record(
    frame="i8",  # The address of a FRAME.
    row="i8",
    column="i8",
    rows=("i8", 2),  # The first and the last that it may reach.
    columns=("i8", 2),
    distance="f8",  # The depth of the last surface that it rested on, or 0.
)

# How one sensor is cut from a frame. The first three are as in a `Window`.
CUTTING = record(
    radius="f8",
    farthest="f8",
    off="f8",
    offset=("f8", 2),  # Metres to the right of the gaze and above it, at the gaze's distance.
)


@inner
def frame_of(gaze: Record) -> Record:
    return array_at(gaze.frame, 1, FRAME)[0]


@inner
def surface_at(gaze: Record, cutting: Record, row: int, column: int) -> float:
    """A pixel's depth, or 0 where it has none within range."""
    depth = depth_of(frame_of(gaze))[row, column]
    return np.float64(depth) if depth <= np.float32(cutting.farthest) else 0.0


@inner
def can_reach(gaze: Record, row: int, column: int) -> bool:
    return gaze.rows[0] <= row <= gaze.rows[1] and gaze.columns[0] <= column <= gaze.columns[1]


@inner
def saccade(gaze: Record, cutting: Record, actions: Array) -> None:
    """As in Monty, looks and turns move by their degrees as whole pixels, and by one if that would be none."""
    for index in range(len(actions)):
        kind, degrees = actions[index].kind, actions[index].values[0]
        pixels = int(degrees) if abs(degrees) >= 1 else 1
        row = gaze.row + pixels * (int(kind == LOOK_DOWN) - int(kind == LOOK_UP))
        column = gaze.column + pixels * (int(kind == TURN_RIGHT) - int(kind == TURN_LEFT))
        gaze.row = min(max(row, gaze.rows[0]), gaze.rows[1])
        gaze.column = min(max(column, gaze.columns[0]), gaze.columns[1])
    depth = surface_at(gaze, cutting, gaze.row, gaze.column)
    if depth:
        gaze.distance = depth


@inner
def cut_patch(gaze: Record, cutting: Record, sensor: Record, pixels: Pixels, depth: Array, rgba: Array) -> Vec:
    """As `cut` does. Return the centre's colour."""
    frame, nearness = frame_of(gaze), 1 / gaze.distance if gaze.distance else 0.0
    row = int(min(max(np.rint(gaze.row - cutting.offset[1] * frame.fy * nearness), 0), frame.height - 1))
    column = int(min(max(np.rint(gaze.column + cutting.offset[0] * frame.fx * nearness), 0), frame.width - 1))
    cut(frame, Window(row, column, cutting.radius, cutting.farthest, cutting.off), sensor, pixels, depth, rgba)
    rgb = rgb_of(frame)
    return np.float64(rgb[row, column, 0]), np.float64(rgb[row, column, 1]), np.float64(rgb[row, column, 2])


@inner
def view_pixel(gaze: Record, sensor: Record, pixel: int) -> tuple[int, int]:
    """The frame's row and column behind a pixel of the view finder, which spans the whole frame."""
    frame, (row, column) = frame_of(gaze), divmod(pixel, sensor.width)
    return (2 * row + 1) * frame.height // (2 * sensor.height), (2 * column + 1) * frame.width // (2 * sensor.width)


@inner
def cut_view(gaze: Record, cutting: Record, sensor: Record, pixels: Pixels, depth: Array, rgba: Array) -> None:
    """Fill the view finder as `cut` fills a patch."""
    frame, count = frame_of(gaze), sensor.height * sensor.width
    colors = rgb_of(frame)
    for at in range(count):
        row, column = view_pixel(gaze, sensor, at)
        (x, y, _), z = unproject(frame, row, column, 1.0), surface_at(gaze, cutting, row, column)
        pixels.x[at], pixels.y[at], depth[at] = x, -y, z if z else cutting.off
        for channel in range(4 if len(rgba) else 0):
            rgba[4 * at + channel] = 255 if channel == 3 else colors[row, column, channel]
    pad(depth, count)


@inner
def add_surface_noise(depth: Array, count: int, rules: Record, streams: Array) -> None:
    """Depth noise that leaves alone what is off the object."""
    key = random.image_key(streams, random.DEPTH_NOISE)
    for i in range(0, count, LANES):
        z = simd.load(depth, i)
        noisy = simd.fma(random.pixel_normals(key, i), rules.depth_noise, z)
        simd.store(depth, i, simd.where(z < np.float32(rules.reach), noisy, z))
    pad(depth, count)


@kernel
def cut_images(gazes: Array, cutting: Array, sensors: Array, index: int, depth: Array, rgba: Array) -> None:
    """Fill a row of `depth`, which is padded, and of `rgba` for each gaze. The last sensor is the view finder."""
    rays = np.empty(depth.shape[1], np.float32)
    unread = Pixels(rays, rays, rays, rays)
    for k in range(len(gazes)):
        if index == len(sensors) - 1:
            cut_view(gazes[k], cutting[index], sensors[index], unread, depth[k], rgba[k])
        else:
            cut_patch(gazes[k], cutting[index], sensors[index], unread, depth[k], rgba[k])
