"""Percepts at chosen pixels of a frame."""

import numpy as np

from monty_kernels.frames.patches import Window, cut
from monty_kernels.jit.compile import Array, Record, inner, kernel
from monty_kernels.jit.simd import LANES
from monty_kernels.maths.geometry import ZERO, add, put, scale, vec
from monty_kernels.sense import custom
from monty_kernels.sense.features import HSV
from monty_kernels.sense.fits import QUADRIC_SCRATCH
from monty_kernels.sense.percept import extract, to_hsv
from monty_kernels.sense.surface import centre_pixel

MOST_SHIFT = 0.003  # Metres.


@inner
def _steady(percept: Record, quadric: Array, depth: Array, rgba: Array, sensor: Record, rules: Record) -> None:
    """One pixel is noisy. Move the location onto the fitted surface, and take the colour of the middle few."""
    height = min(max(quadric[6, 5], -MOST_SHIFT), MOST_SHIFT)
    put(percept.location, add(vec(percept.location), scale(vec(percept.pose_vectors[0]), height)))
    total, count = ZERO, 0
    for row in range(sensor.height // 2 - 1, sensor.height // 2 + 2):
        for at in range(row * sensor.width + sensor.width // 2 - 1, row * sensor.width + sensor.width // 2 + 2):
            if depth[at] < rules.reach:
                total, count = add(total, vec(rgba[4 * at :])), count + 1
    put(percept.features[HSV:], to_hsv(scale(total, 1 / count)))


@kernel
def sense_at(frames: Array, places: Array, radius: float, module: tuple, out: Array, fault: Array) -> None:
    """A PERCEPT for each (row, column). `module` is (bodies, sensors, room for Pixels, rules)."""
    (bodies, sensors, pixels, rules), scratch = module, np.empty(QUADRIC_SCRATCH)
    body, sensor, own = bodies[0], sensors[0], rules[0]
    depth, images = np.empty(len(pixels.x) + LANES, np.float32), custom.make_images(len(pixels.x))
    rgba, at = images.rgba, 4 * centre_pixel(sensor)
    for i in range(len(places)):
        window = Window(places[i, 0], places[i, 1], radius, own.reach / 2, own.reach)
        cut(frames[0], window, sensor, pixels, depth, rgba)
        color = float(rgba[at]), float(rgba[at + 1]), float(rgba[at + 2])
        extract((depth, color, body, sensor), pixels, own, scratch, out[i])
        if out[i].valid:
            _steady(out[i], scratch, depth, rgba, sensor, own)
        if out[i].valid and own.feature_count:
            custom.add_features((depth, body, sensor), pixels, own, images, out[i], fault)
