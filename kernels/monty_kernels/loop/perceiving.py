"""From the world, or from a camera's frame, to percepts."""

from typing import NamedTuple

import numpy as np

from monty_kernels.frames.gaze import add_surface_noise, cut_patch
from monty_kernels.jit.compile import Array, Record, aligned_empty, allocating, bundling, inner
from monty_kernels.jit.parts import POINT, deferred
from monty_kernels.jit.simd import LANES
from monty_kernels.kinematics.body import world_pose
from monty_kernels.loop.state import RENDERING, SENSING, Rules, SceneCamera, charge
from monty_kernels.maths.geometry import ZERO, Vec, matrix, vec
from monty_kernels.render.colors import read_rgba
from monty_kernels.render.images import read_depth
from monty_kernels.render.raster import DEPTHS, HITS, draw
from monty_kernels.render.scene import Canvas
from monty_kernels.render.shading import color_at, hit_at
from monty_kernels.render.view import WHOLE, Crop, up_to
from monty_kernels.sense import custom, flat
from monty_kernels.sense.blur import blur
from monty_kernels.sense.channel import add_depth_noise, add_noise
from monty_kernels.sense.custom import RGBA, Images
from monty_kernels.sense.edges import find_edge
from monty_kernels.sense.fits import QUADRIC_SCRATCH, Pixels
from monty_kernels.sense.percept import extract
from monty_kernels.sense.surface import BACKGROUND, centre_pixel, pad


class Buffers(NamedTuple):
    """One thread's room for sensing."""

    canvas: Canvas
    quadric: Array
    images: Images
    rays: Array  # Twice the largest sensor's pixels, where those come from a frame.


class SensorModule(NamedTuple):
    """One patch of one episode."""

    camera: SceneCamera
    pixels: Pixels
    rules: Record  # SENSING_RULES
    table: Record  # FEATURES
    gaze: Record
    cutting: Array  # Its CUTTING comes first, in a run on frames.
    percept: Record
    last: Record  # Its FILTER.
    chart: Record
    log: Record
    fault: Array
    is_motor_only: bool  # As its agent's.


@allocating
def make_buffers(canvas: Canvas, sensing: Array) -> Buffers:
    pixels = rays = 0
    for index in range(len(sensing)):
        has_images = sensing[index].feature_count or sensing[index].images
        pixels = max(pixels, sensing[index].pixel_count if has_images else 0)
        rays = max(rays, sensing[index].pixel_count if sensing[index].is_cut_out else 0)
    return Buffers(canvas, np.empty(QUADRIC_SCRATCH), custom.make_images(pixels), aligned_empty(2 * rays, np.float32))


@bundling
def pixels_of(buffers: Buffers, rules: Rules, sensor: int) -> Pixels:
    """A patch of a frame has other rays wherever it is cut, so it is given room for those."""
    start, tables = rules.sensing[sensor].pixel_start, rules.pixels
    end = start + rules.sensing[sensor].pixel_count
    x, y, count = tables[0, start:end], tables[1, start:end], end - start
    if rules.sensing[sensor].is_cut_out:
        x, y = buffers.rays[:count], buffers.rays[count : 2 * count]
        for i in range(count - LANES, count):  # The padding.
            x[i] = y[i] = 0
    return Pixels(x, y, tables[2, start:end], tables[3, start:end])


@deferred(lambda rules: True)  # So that the parts that draw share one copy of the rasteriser.
@inner
def capture(canvas: Canvas, camera: SceneCamera, rules: Record, progress: Record, detail: int, window: Crop) -> None:
    """Draw what is in the window, in this `detail`, and leave the depth on the canvas."""
    body, sensor, scene = camera
    draw(canvas, body, sensor, scene, detail, WHOLE if rules.depth_noise else window)
    read_depth(canvas, sensor, BACKGROUND, canvas.depth)
    charge(progress, RENDERING)
    if rules.depth_noise:
        add_depth_noise(canvas.depth, sensor.height * sensor.width, rules, progress.streams)
    pad(canvas.depth, sensor.height * sensor.width)


@deferred(lambda rules: len(rules.cutting), POINT)
@inner
def cut_out(buffers: Buffers, sm: SensorModule, progress: Record) -> Vec:
    """What `capture` is to a scene. Return the centre's colour."""
    sensor, rules, depth, rgba = sm.camera.sensor, sm.rules, buffers.canvas.depth, buffers.images.rgba
    color = cut_patch(sm.gaze, sm.cutting[0], sensor, sm.pixels, depth, rgba[: len(rgba) if rules.images & RGBA else 0])
    charge(progress, RENDERING)
    if rules.depth_noise:
        add_surface_noise(depth, sensor.height * sensor.width, rules, progress.streams)
    return color


@deferred(lambda rules: (rules.sensing["images"] & RGBA).any(), POINT)
@allocating
def _take_colors(buffers: Buffers, sm: SensorModule, progress: Record, centre: Vec) -> Vec:
    """Fill the colour image, unless it was cut out, and blur it. Return what the `centre`'s colour then is."""
    (body, sensor, scene), rules, rgba = sm.camera, sm.rules, buffers.images.rgba
    if not rules.is_cut_out:
        read_rgba(buffers.canvas, body, sensor, scene, rgba)
        charge(progress, RENDERING)
    if not rules.tap_count:
        return centre
    blur(rgba, sensor.height, sensor.width, rules.taps[: rules.tap_count])
    return vec(rgba[4 * centre_pixel(sensor) :])


_add_features = deferred(lambda rules: rules.sensing["feature_count"].any())(custom.add_features)


@inner
def _complete(buffers: Buffers, sm: SensorModule, progress: Record) -> None:
    """Add users' features, and then noise."""
    (body, sensor, _), rules, table, percept = sm.camera, sm.rules, sm.table, sm.percept
    if percept.valid and rules.feature_count:
        _add_features((buffers.canvas.depth, body, sensor), sm.pixels, rules, buffers.images, percept, sm.fault)
    add_noise(percept, percept.on_object if sm.is_motor_only else percept.valid, rules, table, progress.streams)


@deferred(lambda rules: rules.sensing["is_flat"].any())
@allocating
def _complete_flat(buffers: Buffers, sm: SensorModule, progress: Record) -> None:
    """The 2D module takes its pose before `_complete`, and its location after."""
    (body, sensor, _), rules, percept = sm.camera, sm.rules, sm.percept
    tangents = flat.tangents_of(sm.chart, percept)
    if percept.valid:
        edge = find_edge(buffers.images.rgba, buffers.canvas.depth, sensor.height, sensor.width)
        flat.take_edge(percept, edge, matrix(world_pose(body, sensor)[1]), tangents, rules)
    _complete(buffers, sm, progress)
    if percept.on_object:
        flat.flatten(sm.chart, percept, tangents, rules)


@inner
def perceive(buffers: Buffers, sm: SensorModule, progress: Record, is_read: bool) -> Vec:
    """Sense one patch, and return the place at its centre before any noise. Unless `is_read`, features are left out."""
    (body, sensor, scene), rules = sm.camera, sm.rules
    canvas, percept, row, column = buffers.canvas, sm.percept, sensor.height // 2, sensor.width // 2
    in_color = is_read and rules.images & RGBA != 0
    if rules.is_cut_out:
        color = cut_out(buffers, sm, progress)
    else:
        capture(canvas, sm.camera, rules, progress, HITS if in_color else DEPTHS, up_to(rules.reach))
        color = color_at(canvas, body, sensor, scene, row, column) if is_read else ZERO
    if in_color and canvas.depth[centre_pixel(sensor)] < rules.reach:
        color = _take_colors(buffers, sm, progress, color)
    quadric = buffers.quadric[: len(buffers.quadric) * is_read]
    extract((canvas.depth, color, body, sensor), sm.pixels, rules, quadric, percept)
    place = vec(percept.location)
    if rules.is_flat:
        _complete_flat(buffers, sm, progress)
    else:
        _complete(buffers, sm, progress)
    if percept.valid:
        custom.transform(rules, percept, sm.fault)
    if not (sm.is_motor_only or rules.is_cut_out):
        shown = hit_at(canvas, sensor, scene, row, column)[0]
        sm.log.semantic_id = scene[shown].semantic_id if percept.on_object and shown >= 0 else 0
    charge(progress, SENSING)
    return place
