"""The effect of each action on a body."""

import math

from monty_kernels.jit.compile import Array, Record, inner, kernel, record
from monty_kernels.kinematics.body import head_pitch
from monty_kernels.maths.geometry import Vec, X, Y, Z, about, add, compose, matrix, put, quat, rotate, scale, vec, wrap

# `values` holds the action's arguments in the order of its Python class: metres, degrees, quaternions.
ACTION = record(kind="i8", values=("f8", 7))

(
    NOTHING,
    MOVE_FORWARD,
    MOVE_TANGENTIALLY,
    TURN_LEFT,
    TURN_RIGHT,
    LOOK_UP,
    LOOK_DOWN,
    ORIENT_HORIZONTAL,
    ORIENT_VERTICAL,
    SET_AGENT_POSE,
    SET_SENSOR_ROTATION,
    SET_SENSOR_POSE,
    SET_YAW,
    SET_AGENT_PITCH,
    SET_SENSOR_PITCH,
) = range(15)


@inner
def _shift(body: Record, offset: Vec) -> None:
    put(body.position, add(vec(body.position), rotate(quat(body.rotation), offset)))


@inner
def _turn(body: Record, axis: Vec, radians: float) -> None:
    put(body.rotation, compose(quat(body.rotation), about(axis, radians)))


@inner
def _look_up(body: Record, radians: float, limit: float) -> None:
    pitch = head_pitch(body)
    change = min(max(pitch + radians, -limit), limit) - pitch
    put(body.head_rotation, compose(about(X, change), quat(body.head_rotation)))


@inner
def _put_normalised(rotation: Array, values: Array) -> None:
    w, x, y, z = quat(values)
    length = math.sqrt(w * w + x * x + y * y + z * z)
    if abs(length - 1) < 1e-10:  # Restoring a saved pose must give back its very bits.
        length = 1.0
    put(rotation, (w / length, x / length, y / length, z / length))


@inner
def _set_angle(rotation: Array, is_yaw: bool, radians: float) -> None:
    """Replace one angle of Ry(yaw) Rx(pitch) Rz(roll), read so that the roll is within 90 degrees."""
    m = matrix(quat(rotation))
    level = math.hypot(m[1][0], m[1][1])
    pitch = math.atan2(-m[1][2], level)
    if level < 1e-9:
        yaw, roll = math.atan2(-m[2][0], m[0][0]), 0.0
    else:
        yaw, roll = math.atan2(m[0][2], m[2][2]), math.atan2(m[1][0], m[1][1])
    if abs(roll) > math.pi / 2:
        yaw, pitch, roll = wrap(yaw + math.pi), wrap(math.pi - pitch), wrap(roll + math.pi)
    yaw, pitch = (radians, pitch) if is_yaw else (yaw, radians)
    put(rotation, compose(about(Y, yaw), compose(about(X, pitch), about(Z, roll))))


@inner
def act(body: Record, actions: Array) -> None:
    """Apply one episode's actions in order."""
    for index in range(len(actions)):
        kind, values = actions[index].kind, actions[index].values
        angle = math.radians(values[0])
        if kind == MOVE_FORWARD:
            _shift(body, (0.0, 0.0, -values[0]))
        elif kind == MOVE_TANGENTIALLY:
            put(body.position, add(vec(body.position), scale((values[1], values[2], values[3]), values[0])))
        elif kind in (TURN_LEFT, TURN_RIGHT):
            _turn(body, Y, angle if kind == TURN_LEFT else -angle)
        elif kind in (LOOK_UP, LOOK_DOWN):
            _look_up(body, angle if kind == LOOK_UP else -angle, math.radians(values[1]))
        elif kind == ORIENT_HORIZONTAL:
            _shift(body, (-values[1], 0.0, 0.0))
            _turn(body, Y, -angle)
            _shift(body, (0.0, 0.0, -values[2]))
        elif kind == ORIENT_VERTICAL:
            _shift(body, (0.0, -values[1], 0.0))
            _turn(body, X, angle)
            _shift(body, (0.0, 0.0, -values[2]))
        elif kind == SET_AGENT_POSE:
            put(body.position, vec(values))
            _put_normalised(body.rotation, values[3:])
        elif kind == SET_SENSOR_ROTATION:
            _put_normalised(body.head_rotation, values)
        elif kind == SET_SENSOR_POSE:
            put(body.head_position, vec(values))
            _put_normalised(body.head_rotation, values[3:])
        elif kind in (SET_YAW, SET_AGENT_PITCH):
            _set_angle(body.rotation, kind == SET_YAW, angle)
        elif kind == SET_SENSOR_PITCH:
            _set_angle(body.head_rotation, False, angle)


@inner
def issue(action: Record, kind: int, values: tuple[float, ...]) -> None:
    """Write an action."""
    action.kind = kind
    for i in range(7):
        action.values[i] = values[i] if i < len(values) else 0.0


@inner
def clear(actions: Array) -> None:
    for index in range(len(actions)):
        issue(actions[index], NOTHING, (0.0,))


@kernel
def move(bodies: Array, actions: Array) -> None:
    """Apply actions[episode, :] to bodies[episode]."""
    for episode in range(len(bodies)):
        act(bodies[episode], actions[episode])
