"""The base of the environments' tasks: any number of episodes, each with a sensor that moves in four ways."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from monty_sim.errors import InputError, unknown
from monty_sim.world.actions import LookUp, TurnLeft
from monty_sim.world.batch import Batch

MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])  # Up, down, left, right, as (left, up).

Observation = dict[str, np.ndarray]


class Transition(NamedTuple):
    """What a step returns. Every array has a leading axis over the environments."""

    observations: Observation
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]


def image_spaces(channels: Sequence[str], resolution: tuple[int, int], far: float) -> dict[str, spaces.Space]:
    """Return the space of each of these channels of a patch, whose depths go up to `far`."""
    known: dict[str, spaces.Space] = {
        "depth": spaces.Box(0, far, resolution, np.float32),
        "rgba": spaces.Box(0, 255, (*resolution, 4), np.uint8),
    }
    for channel in set(channels) - set(known):
        raise unknown("channel", channel, known)
    return {channel: known[channel] for channel in channels}


class GymTask:
    """`start` and `move` change episodes, and `look` returns what came of it."""

    observation_space: spaces.Space
    action_space: spaces.Discrete
    batch: Batch

    def __init__(self, count: int, names: list[str], degrees: float) -> None:
        self.names, self._all, self.action_space = names, np.arange(count), spaces.Discrete(len(MOVES))
        self._table = np.concatenate([LookUp.array(degrees * MOVES[:2, 1]), TurnLeft.array(degrees * MOVES[2:, 0])])

    def start(
        self, chosen: np.ndarray, generators: Sequence[np.random.Generator], asked: np.ndarray | None = None
    ) -> None:
        """Put an object, at a random rotation, before each of these agents: the one `asked` for, or a random one."""
        raise NotImplementedError

    def move(self, actions: np.ndarray) -> None:
        """Give each agent its action."""
        raise NotImplementedError

    def look(self) -> Transition:
        """Return what the agents now sense, and their rewards."""
        raise NotImplementedError

    def pictures(self) -> np.ndarray:
        """What each patch sees, as RGB."""
        return self.batch.render("patch", ["rgba"])["rgba"][..., :3]

    def checked(self, actions: Any) -> np.ndarray:
        """Return the actions as an array, if they are in the action space."""
        actions, last = np.asarray(actions), int(self.action_space.n) - 1
        are_whole = actions.shape == self._all.shape and actions.dtype.kind in "iu"
        if not are_whole or actions.min() < 0 or actions.max() > last:
            raise InputError(
                f"each of {len(self._all)} environment(s) takes one whole number from 0 to {last} as its action"
            )
        return actions

    def asked_for(self, options: dict | None, others: Sequence[str] = ()) -> np.ndarray | None:
        """Each environment's object, as an index, if the options of a reset name any."""
        for key in (options or {}).keys() - {"object", *others}:
            raise unknown("reset option", key, ["object", *others])
        if (given := (options or {}).get("object")) is None:
            return None
        names = list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * len(self._all)
        if len(names) != len(self._all):
            raise InputError(f"give one object, or one for each of {len(self._all)} environment(s)")
        for name in (name for name in names if name not in self.names):
            raise unknown("object", name, self.names)
        return np.array([self.names.index(name) for name in names])
