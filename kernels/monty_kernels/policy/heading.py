"""Which way the surface agent slides. A heading is radians clockwise from up, in the agent's frame."""

import math

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Quat, dot, norm, put, sub, unit, unrotate, vec, wrap
from monty_kernels.policy.state import VISITS

CROWDED = 0.025  # Metres. An earlier place this near, straight ahead and facing alike, is avoided.
TRIES = 100


@inner
def remember(motor: Record, percept: Record) -> None:
    put(motor.places[motor.visits % VISITS], vec(percept.location))
    put(motor.normals[motor.visits % VISITS], unit(vec(percept.pose_vectors[0])))
    motor.visits += 1


@inner
def drift(rules: Record, motor: Record, streams: Array) -> None:
    """The plain policy's heading, which Monty lets fall back towards up."""
    kept = 1.0 if rules.heading_drift else 1 - rules.alpha
    motor.heading = kept * motor.heading + rules.alpha * random.between(streams, random.POLICY, math.pi)


@inner
def _avoid(motor: Record, rotation: Quat, may_reverse: bool, streams: Array) -> bool:
    """Turn away from places sensed lately. Return whether a random heading was tried."""
    original, now, is_random = motor.heading, (motor.visits - 1) % VISITS, False
    for attempt in range(TRIES + 1):
        least_cosine, is_clear = math.cos(math.pi / (3 + attempt // 20)), True
        for visit in range(max(0, motor.visits - VISITS), motor.visits - 1):
            way = sub(vec(motor.places[visit % VISITS]), vec(motor.places[now]))
            is_alike = dot(vec(motor.normals[visit % VISITS]), vec(motor.normals[now])) >= math.cos(math.pi / 4)
            if not (is_alike and 1e-6 <= norm(way) <= CROWDED):
                continue
            x, y, _ = unit(unrotate(rotation, way))
            if x * math.sin(motor.heading) + y * math.cos(motor.heading) >= least_cosine:
                limit = math.pi * min(1.0, 0.1 + attempt / TRIES)
                motor.heading = wrap(
                    original + (math.pi if may_reverse else random.between(streams, random.POLICY, limit))
                )
                is_random, may_reverse, is_clear = is_random or not may_reverse, False, False
        if is_clear:
            return is_random
    motor.heading = original
    return is_random


@inner
def _ordinary_step(rules: Record, motor: Record, rotation: Quat, streams: Array) -> None:
    turn = random.between(streams, random.POLICY, math.pi)
    motor.heading = wrap(motor.heading + rules.alpha * turn) if motor.has_heading else turn
    if motor.steps_on_heading >= rules.min_heading_steps:
        is_fresh = motor.is_guided and not motor.has_guided_heading
        if _avoid(motor, rotation, is_fresh, streams):
            motor.steps_on_heading = 0
    motor.steps_on_heading += 1


@inner
def _abandon_guidance(rules: Record, motor: Record) -> None:
    motor.is_guided, motor.has_guided_heading, motor.wait = False, False, rules.min_general_steps


@inner
def _guided_step(rules: Record, motor: Record, percept: Record, rotation: Quat, streams: Array) -> None:
    motor.is_guided = True
    if motor.steps_on_preference == rules.max_pc_bias_steps:
        motor.prefers_greater, motor.steps_on_preference, motor.has_guided_heading = not motor.prefers_greater, 0, False
    first, second = abs(percept.principal_curvatures[0]), abs(percept.principal_curvatures[1])
    takes_second = second > first if motor.prefers_greater else second < first
    x, y, z = unrotate(rotation, vec(percept.pose_vectors[1 + takes_second]))
    if abs(z) > max(abs(x), abs(y)):
        _ordinary_step(rules, motor, rotation, streams)
        return
    motor.heading = math.atan2(x, y)
    if motor.has_guided_heading and abs(wrap(motor.guided_heading - motor.heading - math.pi)) <= math.pi / 4:
        motor.heading = wrap(motor.heading + math.pi)
    if _avoid(motor, rotation, not motor.has_guided_heading, streams):
        _abandon_guidance(rules, motor)
        motor.steps_on_heading = 0
        return
    if motor.has_guided_heading:
        motor.heading = wrap(motor.heading + rules.pc_alpha * wrap(motor.guided_heading - motor.heading))
    motor.guided_heading, motor.has_guided_heading = motor.heading, True
    motor.steps_on_preference += 1


@inner
def follow_curvature(rules: Record, motor: Record, percept: Record, rotation: Quat, streams: Array) -> None:
    """Follow a principal direction where there is one, and wander with momentum where there is not."""
    if percept.pose_fully_defined and motor.wait <= 0:
        _guided_step(rules, motor, percept, rotation, streams)
    else:
        if motor.is_guided:
            _abandon_guidance(rules, motor)
        motor.wait -= 1
        _ordinary_step(rules, motor, rotation, streams)
    motor.has_heading = True


@inner
def turn_away(rules: Record, motor: Record, streams: Array) -> None:
    """By at least a right angle, and hold that heading for a while."""
    _abandon_guidance(rules, motor)
    motor.heading = wrap(motor.heading + math.pi + random.between(streams, random.POLICY, math.pi / 2))
    motor.steps_on_heading = 0
