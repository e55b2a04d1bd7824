"""The distant agent's blind policies, which turn the body and pitch the head."""

import math

from monty_kernels import random
from monty_kernels.compile import Array, Record, inner
from monty_kernels.kinematics.actions import LOOK_DOWN, LOOK_UP, TURN_LEFT, TURN_RIGHT, issue

_MOVES = (LOOK_UP, TURN_LEFT, LOOK_DOWN, TURN_RIGHT)  # A move's opposite is two places on.


@inner
def _glance(action: Record, move: int, degrees: float) -> None:
    issue(action, _MOVES[move % 4], (degrees, 90.0 if move % 2 == 0 else 0.0))


@inner
def random_walk(rules: Record, pilot: Record, percept: Record, streams: Array, actions: Array) -> None:
    """On the object, move at random. Off it, reverse the last move, even if that was a reversal."""
    if percept.on_object:
        pilot.last_walk = 1 + int(4 * random.uniform(streams, random.POLICY))
    elif pilot.last_walk:
        pilot.last_walk = 1 + (pilot.last_walk + 1) % 4
    if pilot.last_walk:
        _glance(actions[0], pilot.last_walk - 1, rules.turn_degrees)


@inner
def spiral(rules: Record, pilot: Record, actions: Array) -> None:
    """Up, left, down, right, in runs of 1, 1, 2, 2, 3, 3..."""
    length = int((1 + math.sqrt(1 + 4 * pilot.spiral_moves)) / 2)
    run = 2 * (length - 1) + (pilot.spiral_moves >= length * length)
    _glance(actions[0], run, rules.turn_degrees)
    pilot.spiral_moves += 1
