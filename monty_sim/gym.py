"""A Gymnasium environment, `monty_sim.gym:MontySim-v0`: look at as much of an object as possible.

docs/extending.md states the task, the spaces, seeding and autoreset.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from monty_kernels.kinematics.actions import move
from monty_sim.errors import InputError, unknown
from monty_sim.objects import BUILT_IN, ObjectLibrary
from monty_sim.world.actions import LookUp, TurnLeft
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Placement, Scene
from monty_sim.world.values import Camera, whole_number

DEGREES = 5.0  # Of each move.
REACH = 18  # Moves from straight ahead to a right angle.
CLEARANCE = 0.03  # Metres from the agent to the sphere round the object.
MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])  # Up, down, left, right, as (left, up).
SIDE = 2 * REACH + 1

Observation = dict[str, np.ndarray]


class _Task:
    """Any number of episodes, in a `Batch`."""

    def __init__(
        self,
        count: int,
        objects: Sequence[str] | None = None,
        folders: Iterable[str] = (),
        channels: Sequence[str] = ("depth",),
        resolution: tuple[int, int] = (64, 64),
        zoom: float = 10.0,
        max_episode_steps: int = 100,
    ) -> None:
        library, camera = ObjectLibrary(*[folders] if isinstance(folders, str) else folders), Camera(resolution, zoom)
        self.names = list(objects or library.folder_names or BUILT_IN)
        self.limit = whole_number("max_episode_steps", max_episode_steps, 1, 10**9)
        self._scenes = [Scene([Placement(library[name])]) for name in self.names]
        self._instances = np.concatenate([scene._instances for scene in self._scenes])
        meshes = [library[name].mesh for name in self.names]
        self._centres = np.array([mesh.bounds.mean(axis=0) for mesh in meshes])
        self._radii = np.array([np.linalg.norm(m.vertices - m.bounds.mean(axis=0), axis=1).max() for m in meshes])

        images: dict[str, spaces.Space] = {
            "depth": spaces.Box(0, 2 * self._radii.max() + 2 * CLEARANCE, camera.resolution, np.float32),
            "rgba": spaces.Box(0, 255, (*camera.resolution, 4), np.uint8),
        }
        for channel in set(channels) - set(images):
            raise unknown("channel", channel, images)
        self._channels = list(dict.fromkeys(["depth", *channels]))
        gaze = spaces.Box(-REACH * DEGREES, REACH * DEGREES, (2,), np.float32)
        self.observation_space = spaces.Dict({name: images[name] for name in self._channels} | {"gaze": gaze})
        self.action_space = spaces.Discrete(len(MOVES))

        self.batch = Batch([Environment(["patch"], self._scenes[0], views={"patch": camera})] * count)
        self._table = np.concatenate([LookUp.array(DEGREES * MOVES[:2, 1]), TurnLeft.array(DEGREES * MOVES[2:, 0])])
        self._centre, self._all = (camera.resolution[0] // 2, camera.resolution[1] // 2), np.arange(count)
        self._gaze, self._steps = np.zeros((count, 2), int), np.zeros(count, int)
        self._seen = np.zeros((count, SIDE, SIDE), bool)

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

    def start(
        self, chosen: np.ndarray, generators: Sequence[np.random.Generator], asked: np.ndarray | None = None
    ) -> None:
        """Put an object, at a random rotation, before each of these agents: the one `asked` for, or a random one."""
        draws = np.array([generator.random(4) for generator in generators])
        objects = (draws[:, 0] * len(self.names)).astype(int) if asked is None else asked[chosen]
        share, angles = draws[:, 1:2], 2 * np.pi * draws[:, 2:]
        turns = np.tile(np.sqrt(np.hstack([share, 1 - share])), 2) * np.hstack([np.sin(angles), np.cos(angles)])
        twice = 2 * np.cross(turns[:, 1:], self._centres[objects])
        instances = self._instances[objects]
        instances["rotation"] = turns  # Uniform over rotations (Shoemake, 1992).
        instances["position"] = -(self._centres[objects] + turns[:, :1] * twice + np.cross(turns[:, 1:], twice))
        instances["position"][:, 2] -= self._radii[objects] + CLEARANCE
        self.batch._arrays.scenes[chosen, 0], self.batch._order = instances, None
        self.batch._arrays.bodies[chosen] = self.batch._start_bodies[chosen]
        self._gaze[chosen], self._steps[chosen], self._seen[chosen] = 0, 0, False

    def move(self, actions: Any) -> None:
        actions = np.asarray(actions)
        if actions.shape != self._all.shape or actions.dtype.kind not in "iu" or ((actions < 0) | (actions > 3)).any():
            raise InputError(
                f"each of {len(self._all)} environment(s) takes one whole number from 0 to 3 as its action"
            )
        move(self.batch._arrays.bodies, self._table.take(actions)[:, None])
        self._gaze += MOVES[actions]
        self._steps += 1

    def look(self) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray]:
        """The observations, the rewards, and which episodes are terminated and truncated."""
        seen, gaze = self.batch.render("patch", self._channels), self._gaze.clip(-REACH, REACH)
        cells = self._all, gaze[:, 0], gaze[:, 1]
        rewards = (seen["depth"][:, self._centre[0], self._centre[1]] > 0) & ~self._seen[cells] & (self._steps > 0)
        self._seen[cells] = True
        seen["gaze"] = (gaze * DEGREES).astype(np.float32)
        return seen, rewards.astype(float), (np.abs(gaze) == REACH).any(axis=1), self._steps >= self.limit


class MontySimEnv(gymnasium.Env, EzPickle):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        EzPickle.__init__(self, render_mode, **options)
        options.setdefault("max_episode_steps", 10**9)  # gymnasium.make adds the limit, as a wrapper.
        self._task, self.render_mode = _Task(1, **options), render_mode
        self.observation_space, self.action_space = self._task.observation_space, self._task.action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        asked = self._task.asked_for(options)
        super().reset(seed=seed)
        self._task.start(np.arange(1), [self.np_random], asked)
        return {name: array[0] for name, array in self._task.look()[0].items()}, {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict]:
        self._task.move([action])
        seen, rewards, terminated, truncated = self._task.look()
        return {name: array[0] for name, array in seen.items()}, rewards.item(), terminated.item(), truncated.item(), {}

    def render(self) -> Any:
        return self._task.batch.render("patch", ["rgba"])["rgba"][0, ..., :3] if self.render_mode else None


class MontySimVectorEnv(VectorEnv, EzPickle):
    metadata = MontySimEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        EzPickle.__init__(self, num_envs, render_mode, **options)
        self.num_envs, self.render_mode = whole_number("num_envs", num_envs, 1, 65536), render_mode
        self._task = _Task(self.num_envs, **options)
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
        return self._task.look()[0], {}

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
        self._task.move(actions)
        if len(self._ended):
            self._task.start(self._ended, [self._generators[index] for index in self._ended])
        seen, rewards, terminated, truncated = self._task.look()
        self._ended = np.flatnonzero(terminated | truncated)
        return seen, rewards, terminated, truncated, {}

    def render(self) -> Any:
        return tuple(self._task.batch.render("patch", ["rgba"])["rgba"][..., :3]) if self.render_mode else None


gymnasium.register(
    "MontySim-v0",
    entry_point=f"{__name__}:MontySimEnv",
    vector_entry_point=f"{__name__}:MontySimVectorEnv",
    max_episode_steps=100,
)
