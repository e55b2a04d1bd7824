"""The distant agent's blind policies, which turn the body and pitch the head."""

import math

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.kinematics.actions import LOOK_DOWN, LOOK_UP, TURN_LEFT, TURN_RIGHT, issue
from monty_kernels.maths import random

_MOVES = (LOOK_UP, TURN_LEFT, LOOK_DOWN, TURN_RIGHT)  # A move's opposite is two places on.


@inner
def _turn(action: Record, move: int, degrees: float) -> None:
    issue(action, _MOVES[move % 4], (degrees, 90.0 if move % 2 == 0 else 0.0))


@inner
def random_walk(rules: Record, motor: Record, percept: Record, streams: Array, actions: Array) -> None:
    """On the object, move at random. Off it, reverse the last move, even if that was a reversal."""
    if percept.on_object:
        motor.last_walk = 1 + int(4 * random.uniform(streams, random.POLICY))
    elif motor.last_walk:
        motor.last_walk = 1 + (motor.last_walk + 1) % 4
    if motor.last_walk:
        _turn(actions[0], motor.last_walk - 1, rules.turn_degrees)


@inner
def spiral(rules: Record, motor: Record, actions: Array) -> None:
    """Up, left, down, right, in runs of 1, 1, 2, 2, 3, 3..."""
    length = int((1 + math.sqrt(1 + 4 * motor.spiral_moves)) / 2)
    run = 2 * (length - 1) + (motor.spiral_moves >= length * length)
    _turn(actions[0], run, rules.turn_degrees)
    motor.spiral_moves += 1
