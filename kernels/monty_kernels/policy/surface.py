"""The surface agent: close in, face the surface in two turns, slide along it; and find it again when lost."""

import math

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.kinematics.actions import MOVE_FORWARD, MOVE_TANGENTIALLY, ORIENT_HORIZONTAL, ORIENT_VERTICAL, issue
from monty_kernels.maths import random
from monty_kernels.maths.geometry import quat, rotate, unrotate, vec
from monty_kernels.policy import heading
from monty_kernels.sense.surface import BACKGROUND

ADVANCED, FACED_ACROSS, FACED, SLID = range(4)  # The cycle's last move.
TOUCHING = 0.1  # The least coverage at which the object counts as found.


@inner
def _orbit(action: Record, kind: int, radians: float, radius: float) -> None:
    """Turn about the point `radius` ahead. A right angle would need an endless step, so it is taken on the spot."""
    radius *= abs(math.cos(radians)) > 1e-9
    issue(action, kind, (math.degrees(radians), radius * math.tan(radians), radius * (1 / math.cos(radians) - 1)))


@inner
def _face(action: Record, kind: int, sideways: float, towards: float, radius: float) -> None:
    """Orbit until a normal with these two components in the agent's frame points at the agent."""
    right_angle = math.copysign(math.pi / 2, sideways) * (sideways != 0)
    _orbit(action, kind, -(math.atan(sideways / towards) if towards != 0 else right_angle), radius)


@inner
def is_lost(motor: Record, percept: Record) -> bool:
    return percept.object_coverage < TOUCHING or motor.is_searching


@inner
def touch(rules: Record, motor: Record, ahead: float, finder: Record, streams: Array, action: Record) -> None:
    """Close in on what the view finder sees `ahead`, or else orbit to look for it."""
    motor.is_searching = ahead >= BACKGROUND
    if not motor.is_searching:
        issue(action, MOVE_FORWARD, (ahead - rules.surface_distance - finder.position[2],))
        return
    degrees, is_vertical = 30.0, motor.searched_degrees >= 360
    if motor.searched_degrees >= 720:
        is_vertical = random.uniform(streams, random.POLICY) < 0.5
        degrees = random.between(streams, random.POLICY, 180.0)
    motor.searched_degrees += degrees
    _orbit(
        action, ORIENT_VERTICAL if is_vertical else ORIENT_HORIZONTAL, math.radians(degrees), 4 * rules.surface_distance
    )


@inner
def cycle(rules: Record, motor: Record, percept: Record, body: Record, streams: Array, action: Record) -> None:
    rotation, covered = quat(body.rotation), percept.object_coverage
    x, y, z = unrotate(rotation, vec(percept.pose_vectors[0]))
    if motor.last_move == SLID and percept.on_object:
        issue(action, MOVE_FORWARD, (percept.min_depth - rules.surface_distance,))
        motor.last_move = ADVANCED
    elif motor.last_move == SLID or motor.last_move == ADVANCED:
        _face(action, ORIENT_HORIZONTAL, x, z, percept.mean_depth)
        motor.last_move = FACED_ACROSS
    elif motor.last_move == FACED_ACROSS:
        _face(action, ORIENT_VERTICAL, y, z, percept.mean_depth)
        motor.last_move = FACED
    else:
        if rules.follows_curvature:
            heading.follow_curvature(rules, motor, percept, rotation, streams)
        else:
            heading.drift(rules, motor, streams)
        distance = rules.slide * (covered / 4 if covered < 0.2 else 1 / 4 if covered < 0.75 else 1.0)
        direction = rotate(rotation, (math.sin(motor.heading), math.cos(motor.heading), 0.0))
        issue(action, MOVE_TANGENTIALLY, (distance,) + direction)
        motor.last_move = SLID
    motor.searched_degrees = 0.0
