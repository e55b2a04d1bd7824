"""Jumping to a learning module's goal, and back if there is nothing there."""

import math

from monty_kernels.compile import Array, Record, inner
from monty_kernels.geometry import IDENTITY, X, Y, about, compose, put, quat, vec
from monty_kernels.kinematics.actions import SET_AGENT_POSE, SET_SENSOR_ROTATION, issue


@inner
def best_goal(modules: Array) -> int:
    """The module with the most confident goal, or -1."""
    best = -1
    for index in range(len(modules)):
        if modules[index].has_goal and (best < 0 or modules[index].goal_confidence > modules[best].goal_confidence):
            best = index
    return best


@inner
def jump(pilot: Record, body: Record, modules: Array, actions: Array) -> bool:
    """Jump to the most confident goal, if there is one."""
    best = best_goal(modules)
    if best < 0:
        return False
    x, y, z = vec(modules[best].goal_direction)
    rotation = compose(about(Y, math.atan2(-x, -z)), about(X, math.asin(min(max(y, -1.0), 1.0))))
    issue(actions[0], SET_AGENT_POSE, vec(modules[best].goal_location) + rotation)
    issue(actions[1], SET_SENSOR_ROTATION, IDENTITY)
    put(pilot.saved_pose, vec(body.position) + quat(body.rotation))
    put(pilot.saved_head, quat(body.head_rotation))
    pilot.has_jumped = True
    return True


@inner
def undo(pilot: Record, actions: Array) -> None:
    issue(actions[0], SET_AGENT_POSE, vec(pilot.saved_pose) + quat(pilot.saved_pose[3:]))
    issue(actions[1], SET_SENSOR_ROTATION, quat(pilot.saved_head))
