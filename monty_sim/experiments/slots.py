"""The arrays in which running episodes live."""

import hashlib
from typing import Any

import numpy as np

from monty_kernels.kinematics.actions import ACTION
from monty_kernels.loop.state import PROGRESS, Rules, Slots
from monty_kernels.loop.step import advance
from monty_kernels.policy.state import PILOT
from monty_kernels.sense.percept import PERCEPT
from monty_sim import threads
from monty_sim.experiments.episode import Episode
from monty_sim.world.actions import action_table
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment


class Workspace:
    """A fixed number of slots. A finished episode's slot goes to the next that waits."""

    def __init__(self, size: int, world: Environment, rules: Rules) -> None:
        self.rules, self.batch = rules, Batch([world] * size)
        self.episodes: dict[int, Episode] = {}  # By slot.
        self.generators: dict[int, np.random.Generator] = {}  # For users' parts, made when asked for.
        self.progress = np.zeros(size, PROGRESS)
        self.actions = np.zeros((size, 2), ACTION)
        self.percepts = np.zeros((size, len(world.sensor_ids) - 1), PERCEPT)
        self.pilots = np.zeros(size, PILOT)
        self._canvas_size = tuple(np.max([camera.resolution for camera in world.views.values()], axis=0).tolist())

    def __len__(self) -> int:
        return len(self.progress)

    def running(self) -> np.ndarray:
        """The occupied slots, oldest episode first."""
        return np.array(list(self.episodes), np.int64)

    def enter(self, episode: Episode, world: Environment, slot: int) -> None:
        self.episodes[slot], self.batch[slot] = episode, world
        self.generators.pop(slot, None)
        for array in (self.progress, self.actions, self.percepts, self.pilots):
            array[slot] = 0
        self.progress["streams"][slot] = np.frombuffer(hashlib.sha256(f"{episode.key}-loop".encode()).digest(), "<u8")

    def advance(self, chosen: np.ndarray, stages: int, steps: int = 1) -> None:
        slots = Slots(self.progress, *self.batch._arrays, self.actions, self.percepts, self.pilots)
        threads.spread(
            lambda share: advance(share, threads.canvas(*self._canvas_size), slots, self.rules, stages, steps),
            chosen,
            least=1 if steps > 1 else 8,
            most=1 if steps > 1 else 8,
        )

    def set_actions(self, chosen: np.ndarray, actions: Any) -> None:
        table = action_table(actions, [self.batch._agent_ids[0]] * len(chosen))
        if table.shape[1] > self.actions.shape[1]:
            wider = np.zeros((len(self), table.shape[1]), ACTION)
            wider[:, : self.actions.shape[1]] = self.actions
            self.actions = wider
        self.actions[chosen, : table.shape[1]] = table

    def counters(self, chosen: np.ndarray) -> dict[str, np.ndarray]:
        return {"monty_step": self.progress["monty_step"][chosen]}
