"""The task of `MontySim-v0`: look at as much of an object as possible."""

from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces

from monty_kernels.kinematics.actions import move
from monty_sim.gym.task import MOVES, GymTask, Transition, image_spaces
from monty_sim.objects import BUILT_IN, ObjectLibrary
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Placement, Scene
from monty_sim.world.values import Camera, whole_number

DEGREES = 5.0  # Of each move.
REACH = 18  # Moves from straight ahead to a right angle.
CLEARANCE = 0.03  # Metres from the agent to the sphere round the object.
SIDE = 2 * REACH + 1


class Looking(GymTask):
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
        device: str = "cpu",
    ) -> None:
        library, camera = ObjectLibrary(*[folders] if isinstance(folders, str) else folders), Camera(resolution, zoom)
        super().__init__(count, list(objects or library.folder_names or BUILT_IN), DEGREES)
        self.limit = whole_number("max_episode_steps", max_episode_steps, 1, 10**9)
        self._scenes = [Scene([Placement(library[name])]) for name in self.names]
        self._instances = np.concatenate([scene._instances for scene in self._scenes])
        meshes = [library[name].mesh for name in self.names]
        self._centres = np.array([mesh.bounds.mean(axis=0) for mesh in meshes])
        self._radii = np.array([np.linalg.norm(m.vertices - m.bounds.mean(axis=0), axis=1).max() for m in meshes])

        images = image_spaces(["depth", *channels], camera.resolution, 2 * self._radii.max() + 2 * CLEARANCE)
        self._channels = list(images)
        gaze = spaces.Box(-REACH * DEGREES, REACH * DEGREES, (2,), np.float32)
        self.observation_space = spaces.Dict(images | {"gaze": gaze})

        self.batch = Batch([Environment(["patch"], self._scenes[0], views={"patch": camera})] * count, device)
        self._centre = camera.resolution[0] // 2, camera.resolution[1] // 2
        self._gaze, self._steps = np.zeros((count, 2), int), np.zeros(count, int)
        self._seen = np.zeros((count, SIDE, SIDE), bool)

    def start(
        self, chosen: np.ndarray, generators: Sequence[np.random.Generator], asked: np.ndarray | None = None
    ) -> None:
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
        self.batch._arrays.bodies[chosen] = self.batch._start_bodies[0, chosen]
        self._gaze[chosen], self._steps[chosen], self._seen[chosen] = 0, 0, False

    def move(self, actions: np.ndarray) -> None:
        move(self.batch._arrays.bodies, self._table.take(actions)[:, None])
        self._gaze += MOVES[actions]
        self._steps += 1

    def look(self) -> Transition:
        seen, gaze = self.batch.render("patch", self._channels), self._gaze.clip(-REACH, REACH)
        cells = self._all, gaze[:, 0], gaze[:, 1]
        rewards = (seen["depth"][:, self._centre[0], self._centre[1]] > 0) & ~self._seen[cells] & (self._steps > 0)
        self._seen[cells] = True
        seen["gaze"] = (gaze * DEGREES).astype(np.float32)
        return Transition(
            seen, rewards.astype(float), (np.abs(gaze) == REACH).any(axis=1), self._steps >= self.limit, {}
        )
