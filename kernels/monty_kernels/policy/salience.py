"""Looking at the most salient part of the view that has not been looked at lately."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, fma, load
from monty_kernels.kinematics.actions import LOOK_UP, TURN_LEFT, issue
from monty_kernels.kinematics.body import head_pitch, relative_pose, world_pose
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Vec, add, put, rotate, sub, unrotate, vec
from monty_kernels.policy.state import FIXATIONS
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import point_at
from monty_kernels.sense.surface import BACKGROUND, Span, centre_pixel, on_surface

INHIBITION, NOISE = 0.75, 0.05
HALF_LIFE, HALF_DISTANCE, REACH = 10, 0.01, 0.02  # Of inhibition, in steps and metres.
FORGOTTEN = 8.0  # More halvings than any fixation within reach has had.


class FinderImage(NamedTuple):
    depth: Array
    span: Span  # Of the surface in view.
    pixels: Pixels
    body: Record
    sensor: Record


@inner
def remember(motor: Record, place: Vec, is_on_surface: bool) -> None:
    motor.observations += 1
    put(motor.fixations[motor.observations % FIXATIONS], place)
    motor.is_fixation[motor.observations % FIXATIONS] = is_on_surface


@inner
def fixate(motor: Record, view: FinderImage) -> None:
    """Remember the point at the centre of the view."""
    depth, span, pixels, body, sensor = view
    position, rotation = world_pose(body, sensor)
    point = point_at(depth, pixels, centre_pixel(sensor), BACKGROUND)
    remember(motor, add(position, rotate(rotation, point)), on_surface(depth[centre_pixel(sensor)], span))


@inlined
def _halved(times: Vector) -> Vector:
    """2 ** -times, up to FORGOTTEN."""
    x = times * (-math.log(2) / 16)
    power = fma(fma(fma(fma(fma(x, 1 / 120, 1 / 24), x, 1 / 6), x, 1 / 2), x, 1.0), x, 1.0)
    for _ in range(4):
        power *= power
    return power


@allocating
def most_salient(motor: Record, view: FinderImage, salience: Array, streams: Array) -> int:
    """The best pixel on the surface, or -1. An empty `salience` image stands for uniform."""
    depth, span, pixels, body, sensor = view
    position, rotation = world_pose(body, sensor)
    recent, count = np.empty((FIXATIONS, 4), np.float32), 0  # In the sensor's frame, with their halvings by age.
    for age in range(FIXATIONS):
        index = (motor.observations - age) % FIXATIONS
        if motor.is_fixation[index]:
            put(recent[count], unrotate(rotation, sub(vec(motor.fixations[index]), position)) + (age / HALF_LIFE,))
            count += 1

    key, best, winner = random.image_key(streams, random.POLICY), np.float32(-np.inf), -1
    for i in range(0, len(pixels.x), LANES):
        z = load(depth, i)
        on = on_surface(z, span) & (load(pixels.weight, i) > 0)
        value = load(salience, i) if len(salience) else simd.floats(1.0)
        if not simd.bits(on & (value + NOISE * random.GREATEST_NORMAL > best)):
            continue
        value = fma(random.pixel_normals(key, i), NOISE, value)
        if not simd.bits(on & (value > best)):  # Inhibition only lowers it.
            continue
        x, y, halvings = load(pixels.x, i) * z, load(pixels.y, i) * z, simd.floats(FORGOTTEN)
        for k in range(count):
            dx, dy, dz = x - recent[k, 0], y - recent[k, 1], z + recent[k, 2]
            distance = simd.sqrt(fma(dx, dx, fma(dy, dy, dz * dz)))
            faded = fma(distance, 1 / HALF_DISTANCE, recent[k, 3])
            halvings = simd.minimum(halvings, simd.where(distance <= REACH, faded, FORGOTTEN))
        value = simd.where(on, value - simd.where(halvings < FORGOTTEN, _halved(halvings) * INHIBITION, 0.0), -np.inf)
        if simd.bits(value > best):
            best = simd.greatest(value)
            winner = i + simd.lowest_bit(simd.bits(value == best))
    return winner


@allocating
def look(motor: Record, view: FinderImage, salience: Array, streams: Array, actions: Array) -> bool:
    """Turn to the most salient pixel, if there is one."""
    (depth, _, pixels, body, sensor), winner = view, most_salient(motor, view, salience, streams)
    if winner < 0:
        return False
    mount, turn = relative_pose(body, sensor)
    right, up, back = add(mount, rotate(turn, point_at(depth, pixels, winner, BACKGROUND)))
    issue(actions[0], TURN_LEFT, (-math.degrees(math.atan2(right, -back)),))
    issue(actions[1], LOOK_UP, (math.degrees(math.atan2(up, math.hypot(right, back)) - head_pitch(body)), 90.0))
    return True
