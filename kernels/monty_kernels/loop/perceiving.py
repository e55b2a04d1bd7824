"""From the world to percepts."""

import numpy as np

from monty_kernels.compile import Array, Record, inner
from monty_kernels.loop.state import RENDERING, SENSING, charge
from monty_kernels.render.images import color_at, hit_at, read_depth
from monty_kernels.render.raster import draw
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.channel import add_depth_noise, add_noise, passes
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import extract
from monty_kernels.sense.surface import BACKGROUND, pad

Eye = tuple[Record, Record, Array]  # A body, one of its sensors, and the scene.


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
def perceive(canvas: Canvas, eye: Eye, pixels: Pixels, rules: Record, progress: Record, out: tuple) -> None:
    """Sense the captured patch. `out` is the module's (percept, filter, log), and scratch for the fit.

    Curvatures are fitted only if there is scratch.
    """
    (body, sensor, scene), (percept, last, log, scratch) = eye, out
    row, column = sensor.height // 2, sensor.width // 2
    color = color_at(canvas, body, sensor, scene, row, column)
    extract((canvas.depth, color, body, sensor), pixels, rules, scratch, percept)
    add_noise(percept, percept.on_object if progress.is_motor_only else percept.valid, rules, progress.streams)
    percept.processed = percept.valid and not progress.is_motor_only and passes(percept, last, rules)
    if not progress.is_motor_only:
        shown = hit_at(canvas, sensor, scene, row, column)[0]
        log.semantic_id = scene[shown].semantic_id if percept.on_object and shown >= 0 else 0
    charge(progress, SENSING)
