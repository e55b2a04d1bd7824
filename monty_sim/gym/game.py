"""What an environment's task gives the fronts: any number of episodes, each a sensor that turns in four ways."""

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
    """Of a step. Every array has a leading axis over the environments."""

    observations: Observation
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]


class Game:
    """`start` and `move` change episodes, and `look` follows them."""

    observation_space: spaces.Space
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
        raise NotImplementedError

    def look(self) -> Transition:
        raise NotImplementedError

    def pictures(self) -> np.ndarray:
        """What each patch sees, as RGB."""
        return self.batch.render("patch", ["rgba"])["rgba"][..., :3]

    def checked(self, actions: Any) -> np.ndarray:
        actions = np.asarray(actions)
        if actions.shape != self._all.shape or actions.dtype.kind not in "iu" or ((actions < 0) | (actions > 3)).any():
            raise InputError(
                f"each of {len(self._all)} environment(s) takes one whole number from 0 to 3 as its action"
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
