"""An agent carries a head, which carries the sensors. Metres; Y is up; a sensor looks along its -Z."""

import math

from monty_kernels.jit.compile import Array, Record, inner, kernel, record
from monty_kernels.maths.geometry import Quat, Vec, add, compose, put, quat, rotate, vec

BODY = record(
    position=("f8", 3),  # The agent in the world.
    rotation=("f8", 4),
    head_position=("f8", 3),  # The head relative to the agent.
    head_rotation=("f8", 4),
)

Stance = tuple[Vec, Quat, Quat]  # What actions change of a body: its position, its rotation and its head's.

SENSOR = record(
    position=("f8", 3),  # The mount, relative to the head.
    rotation=("f8", 4),
    height="i8",  # Pixels.
    width="i8",
    half_width="f8",  # Of the image plane at unit distance: tan(hfov / 2) / zoom.
)


@inner
def stance_of(body: Record) -> Stance:
    return vec(body.position), quat(body.rotation), quat(body.head_rotation)


@inner
def set_stance(body: Record, stance: Stance) -> None:
    put(body.position, stance[0])
    put(body.rotation, stance[1])
    put(body.head_rotation, stance[2])


@inner
def relative_pose(body: Record, sensor: Record) -> tuple[Vec, Quat]:
    """The sensor relative to the agent."""
    head = quat(body.head_rotation)
    position = add(vec(body.head_position), rotate(head, vec(sensor.position)))
    return position, compose(head, quat(sensor.rotation))


@inner
def world_pose(body: Record, sensor: Record) -> tuple[Vec, Quat]:
    position, rotation = relative_pose(body, sensor)
    agent = quat(body.rotation)
    return add(vec(body.position), rotate(agent, position)), compose(agent, rotation)


@inner
def head_pitch(body: Record) -> float:
    """The head's twist about the agent's X, in radians."""
    w, x = body.head_rotation[0], body.head_rotation[1]
    return 2 * (math.atan2(x, w) if w >= 0 else math.atan2(-x, -w))


@kernel
def sensor_poses(bodies: Array, sensors: Array, out: Array) -> None:
    """Fill out[episode, sensor] with 14 numbers: the pose relative to the agent, then in the world."""
    for episode in range(len(bodies)):
        for index in range(sensors.shape[1]):
            position, rotation = relative_pose(bodies[episode], sensors[episode, index])
            location, orientation = world_pose(bodies[episode], sensors[episode, index])
            put(out[episode, index], position + rotation + location + orientation)
