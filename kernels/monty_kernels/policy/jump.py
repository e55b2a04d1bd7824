"""Jumping to a learning module's goal, and back if there is nothing there."""

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.kinematics.actions import SET_AGENT_POSE, SET_SENSOR_ROTATION, issue
from monty_kernels.maths.geometry import IDENTITY, facing, put, quat, vec


@inner
def best_goal(modules: Array) -> int:
    """The module with the most confident goal, or -1."""
    best = -1
    for index in range(len(modules)):
        if modules[index].has_goal and (best < 0 or modules[index].goal_confidence > modules[best].goal_confidence):
            best = index
    return best


@inner
def save_pose(motor: Record, body: Record) -> None:
    """Before a move that may have to be undone."""
    put(motor.saved_pose, vec(body.position) + quat(body.rotation))
    put(motor.saved_head, quat(body.head_rotation))
    motor.has_jumped = True


@inner
def jump(motor: Record, body: Record, modules: Array, actions: Array) -> bool:
    """Jump to the most confident goal, if there is one."""
    best = best_goal(modules)
    if best < 0:
        return False
    issue(actions[0], SET_AGENT_POSE, vec(modules[best].goal_location) + facing(vec(modules[best].goal_direction)))
    issue(actions[1], SET_SENSOR_ROTATION, IDENTITY)
    save_pose(motor, body)
    return True


@inner
def undo(motor: Record, actions: Array) -> None:
    issue(actions[0], SET_AGENT_POSE, vec(motor.saved_pose) + quat(motor.saved_pose[3:]))
    issue(actions[1], SET_SENSOR_ROTATION, quat(motor.saved_head))
