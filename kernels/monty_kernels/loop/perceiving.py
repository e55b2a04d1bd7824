"""From the world to percepts."""

from typing import NamedTuple

import numpy as np

from monty_kernels.compile import Array, Record, allocating, inner
from monty_kernels.loop.state import RENDERING, SENSING, Rules, charge
from monty_kernels.render.images import color_at, hit_at, read_depth, read_rgba
from monty_kernels.render.raster import draw
from monty_kernels.render.scene import Canvas
from monty_kernels.sense import custom
from monty_kernels.sense.channel import add_depth_noise, add_noise, passes
from monty_kernels.sense.custom import RGBA, Images
from monty_kernels.sense.fits import QUADRIC_SCRATCH, Pixels
from monty_kernels.sense.percept import extract
from monty_kernels.sense.surface import BACKGROUND, pad

Eye = tuple[Record, Record, Array]  # A body, one of its sensors, and the scene.


class Bench(NamedTuple):
    """One thread's room for sensing."""

    canvas: Canvas
    quadric: Array
    images: Images


class SensorModule(NamedTuple):
    """One episode's side of sensing a patch."""

    percept: Record
    last: Record  # Its FILTER.
    log: Record
    fault: Array


@allocating
def make_bench(canvas: Canvas, sensing: Array) -> Bench:
    pixels = 0
    for index in range(len(sensing)):
        pixels = max(pixels, sensing[index].pixel_count if sensing[index].feature_count else 0)
    return Bench(canvas, np.empty(QUADRIC_SCRATCH), custom.make_images(pixels))


@allocating
def pixels_of(rules: Rules, sensor: int) -> Pixels:
    start, tables = rules.sensing[sensor].pixel_start, rules.pixels
    end = start + rules.sensing[sensor].pixel_count
    return Pixels(tables[0, start:end], tables[1, start:end], tables[2, start:end], tables[3, start:end])


@inner
def capture(canvas: Canvas, eye: Eye, rules: Record, progress: Record, in_color: bool | np.bool_, reach: float) -> None:
    """Draw what is within reach, and leave the depth on the canvas."""
    body, sensor, scene = eye
    draw(canvas, body, sensor, scene, bool(in_color), np.inf if rules.depth_noise else reach)
    read_depth(canvas, sensor, BACKGROUND, canvas.depth)
    charge(progress, RENDERING)
    if rules.depth_noise:
        add_depth_noise(canvas.depth, sensor.height * sensor.width, rules, progress.streams)
    pad(canvas.depth, sensor.height * sensor.width)


@inner
def perceive(bench: Bench, eye: Eye, setup: tuple, progress: Record, out: SensorModule, is_read: bool) -> None:
    """Sense one patch. `setup` is its (pixels, rules, table of features). Unless `is_read`, features are left out."""
    (body, sensor, scene), (pixels, rules, table), canvas, percept = eye, setup, bench.canvas, out.percept
    in_color = is_read and rules.images & RGBA != 0
    capture(canvas, eye, rules, progress, in_color, rules.reach)
    row, column = sensor.height // 2, sensor.width // 2
    color = color_at(canvas, body, sensor, scene, row, column)
    extract((canvas.depth, color, body, sensor), pixels, rules, bench.quadric[: len(bench.quadric) * is_read], percept)
    if percept.valid and rules.feature_count:
        if in_color:
            read_rgba(canvas, body, sensor, scene, bench.images.rgba)
        custom.add_features((canvas.depth, body, sensor), pixels, rules, bench.images, percept, out.fault)
    add_noise(percept, percept.on_object if progress.is_motor_only else percept.valid, rules, table, progress.streams)
    if percept.valid:
        custom.transform(rules, percept, out.fault)
    percept.processed = percept.valid and not progress.is_motor_only and passes(percept, out.last, rules, table)
    if not progress.is_motor_only:
        shown = hit_at(canvas, sensor, scene, row, column)[0]
        out.log.semantic_id = scene[shown].semantic_id if percept.on_object and shown >= 0 else 0
    charge(progress, SENSING)
