"""Gymnasium's two interfaces round a task: seeding, the options of a reset, and autoreset."""

from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from monty_sim.errors import InputError
from monty_sim.gym.task import GymTask, Observation, Transition
from monty_sim.world.values import whole_number


def _first(outcome: Transition) -> tuple[Observation, float, bool, bool, dict]:
    seen, rewards, terminated, truncated, info = outcome
    own = {name: array.item() if array.ndim == 1 else array[0] for name, array in info.items()}
    return {name: array[0] for name, array in seen.items()}, rewards.item(), terminated.item(), truncated.item(), own


def _with_masks(info: dict[str, np.ndarray], mask: np.ndarray) -> dict[str, np.ndarray]:
    """A vector's info says which environments have each key."""
    return info | {f"_{name}": mask.copy() for name in info}


class TaskEnv(gymnasium.Env, EzPickle):
    """A task with one episode at a time. The `options` are those of the task."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    _task_class: ClassVar[Callable[..., GymTask]]

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        EzPickle.__init__(self, render_mode, **options)
        options.setdefault("max_episode_steps", 10**9)  # gymnasium.make adds the limit, as a wrapper.
        self._task, self.render_mode = type(self)._task_class(1, **options), render_mode
        self.observation_space, self.action_space = self._task.observation_space, self._task.action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        asked = self._task.asked_for(options)
        super().reset(seed=seed)
        self._task.start(np.arange(1), [self.np_random], asked)
        seen, *_, info = _first(self._task.look())
        return seen, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict]:
        self._task.move(self._task.checked([action]))
        return _first(self._task.look())

    def render(self) -> Any:
        return self._task.pictures()[0] if self.render_mode else None


class TaskVectorEnv(VectorEnv, EzPickle):
    """A task with `num_envs` episodes at a time. One that has ended starts again at the next step."""

    metadata = TaskEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _task_class: ClassVar[Callable[..., GymTask]]

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        EzPickle.__init__(self, num_envs, render_mode, **options)
        self.num_envs, self.render_mode = whole_number("num_envs", num_envs, 1, 65536), render_mode
        self._task = type(self)._task_class(self.num_envs, **options)
        self.single_observation_space, self.single_action_space = self._task.observation_space, self._task.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._generators: list[np.random.Generator] = []
        self._ended = np.arange(0)

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Observation, dict]:
        """Environment i is seeded with `seed + i`, or with `seed[i]`. A `reset_mask` leaves the others alone."""
        asked, chosen = self._task.asked_for(options, ["reset_mask"]), self._chosen((options or {}).get("reset_mask"))
        seeds = [seed] * self.num_envs if seed is None else seed if np.ndim(seed) else seed + np.arange(self.num_envs)
        if len(seeds) != self.num_envs:
            raise InputError(f"give one seed, or one for each of {self.num_envs} environments")
        super().reset(seed=None if seeds[0] is None else int(seeds[0]))
        self._generators = self._generators or [np_random()[0] for _ in seeds]
        for index in (index for index in chosen if seeds[index] is not None):
            self._generators[index] = np_random(int(seeds[index]))[0]
        if len(chosen):
            self._task.start(chosen, [self._generators[index] for index in chosen], asked)
        self._ended = np.setdiff1d(self._ended, chosen)
        outcome = self._task.look()
        return outcome.observations, _with_masks(outcome.info, np.isin(np.arange(self.num_envs), chosen))

    def _chosen(self, given: Any) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if given is None else np.asarray(given)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"reset_mask must hold True or False for each of {self.num_envs} environments")
        if not (self._generators or mask.all()):
            raise gymnasium.error.ResetNeeded("reset all environments before resetting some")
        return np.flatnonzero(mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        if not self._generators:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._task.move(self._task.checked(actions))
        if len(self._ended):
            self._task.start(self._ended, [self._generators[index] for index in self._ended])
        seen, rewards, terminated, truncated, info = self._task.look()
        self._ended = np.flatnonzero(terminated | truncated)
        return seen, rewards, terminated, truncated, _with_masks(info, np.ones(self.num_envs, bool))

    def render(self) -> Any:
        return tuple(self._task.pictures()) if self.render_mode else None
