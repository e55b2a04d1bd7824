"""Which way the surface agent slides. A heading is radians clockwise from up, in the agent's frame."""

import math

from monty_kernels import random
from monty_kernels.compile import Array, Record, inner
from monty_kernels.geometry import Quat, dot, norm, put, sub, unit, unrotate, vec, wrap
from monty_kernels.policy.state import VISITS

CROWDED = 0.025  # Metres. An earlier place this near, straight ahead and facing alike, is avoided.
TRIES = 100


@inner
def remember(pilot: Record, percept: Record) -> None:
    put(pilot.places[pilot.visits % VISITS], vec(percept.location))
    put(pilot.normals[pilot.visits % VISITS], unit(vec(percept.pose_vectors[0])))
    pilot.visits += 1


@inner
def drift(rules: Record, pilot: Record, streams: Array) -> None:
    """The plain policy's heading, which Monty lets fall back towards up."""
    kept = 1.0 if rules.heading_drift else 1 - rules.alpha
    pilot.heading = kept * pilot.heading + rules.alpha * random.between(streams, random.POLICY, math.pi)


@inner
def _avoid(pilot: Record, rotation: Quat, may_reverse: bool, streams: Array) -> bool:
    """Turn away from places sensed lately. Answer whether a random heading was tried."""
    original, now, is_random = pilot.heading, (pilot.visits - 1) % VISITS, False
    for attempt in range(TRIES + 1):
        least_cosine, is_clear = math.cos(math.pi / (3 + attempt // 20)), True
        for visit in range(max(0, pilot.visits - VISITS), pilot.visits - 1):
            way = sub(vec(pilot.places[visit % VISITS]), vec(pilot.places[now]))
            is_alike = dot(vec(pilot.normals[visit % VISITS]), vec(pilot.normals[now])) >= math.cos(math.pi / 4)
            if not (is_alike and 1e-6 <= norm(way) <= CROWDED):
                continue
            x, y, _ = unit(unrotate(rotation, way))
            if x * math.sin(pilot.heading) + y * math.cos(pilot.heading) >= least_cosine:
                limit = math.pi * min(1.0, 0.1 + attempt / TRIES)
                pilot.heading = wrap(
                    original + (math.pi if may_reverse else random.between(streams, random.POLICY, limit))
                )
                is_random, may_reverse, is_clear = is_random or not may_reverse, False, False
        if is_clear:
            return is_random
    pilot.heading = original
    return is_random


@inner
def _ordinary_step(rules: Record, pilot: Record, rotation: Quat, streams: Array) -> None:
    turn = random.between(streams, random.POLICY, math.pi)
    pilot.heading = wrap(pilot.heading + rules.alpha * turn) if pilot.has_heading else turn
    if pilot.steps_on_heading >= rules.min_heading_steps:
        is_fresh = pilot.is_guided and not pilot.has_guided_heading
        if _avoid(pilot, rotation, is_fresh, streams):
            pilot.steps_on_heading = 0
    pilot.steps_on_heading += 1


@inner
def _abandon_guidance(rules: Record, pilot: Record) -> None:
    pilot.is_guided, pilot.has_guided_heading, pilot.wait = False, False, rules.min_general_steps


@inner
def _guided_step(rules: Record, pilot: Record, percept: Record, rotation: Quat, streams: Array) -> None:
    pilot.is_guided = True
    if pilot.steps_on_preference == rules.max_pc_bias_steps:
        pilot.prefers_greater, pilot.steps_on_preference, pilot.has_guided_heading = not pilot.prefers_greater, 0, False
    first, second = abs(percept.principal_curvatures[0]), abs(percept.principal_curvatures[1])
    takes_second = second > first if pilot.prefers_greater else second < first
    x, y, z = unrotate(rotation, vec(percept.pose_vectors[1 + takes_second]))
    if abs(z) > max(abs(x), abs(y)):
        _ordinary_step(rules, pilot, rotation, streams)
        return
    pilot.heading = math.atan2(x, y)
    if pilot.has_guided_heading and abs(wrap(pilot.guided_heading - pilot.heading - math.pi)) <= math.pi / 4:
        pilot.heading = wrap(pilot.heading + math.pi)
    if _avoid(pilot, rotation, not pilot.has_guided_heading, streams):
        _abandon_guidance(rules, pilot)
        pilot.steps_on_heading = 0
        return
    if pilot.has_guided_heading:
        pilot.heading = wrap(pilot.heading + rules.pc_alpha * wrap(pilot.guided_heading - pilot.heading))
    pilot.guided_heading, pilot.has_guided_heading = pilot.heading, True
    pilot.steps_on_preference += 1


@inner
def follow_curvature(rules: Record, pilot: Record, percept: Record, rotation: Quat, streams: Array) -> None:
    """Follow a principal direction where there is one, and wander with momentum where there is not."""
    if percept.pose_fully_defined and pilot.wait <= 0:
        _guided_step(rules, pilot, percept, rotation, streams)
    else:
        if pilot.is_guided:
            _abandon_guidance(rules, pilot)
        pilot.wait -= 1
        _ordinary_step(rules, pilot, rotation, streams)
    pilot.has_heading = True
