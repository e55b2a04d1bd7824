"""Many worlds that step together, in place."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from monty_kernels.render.scene import INSTANCE
from monty_sim.cuda.device import check_device
from monty_sim.errors import InputError
from monty_sim.world.actions import action_table, move_all
from monty_sim.world.arrays import IMAGES, WorldArrays
from monty_sim.world.environment import Environment


class Batch:
    """Worlds with the same agents, sensors and cameras; their scenes and poses may differ.

    `batch[i]` is episode i's world as it stands, and `batch[i] = world` puts another in its place.
    `device` is where it renders: "cpu" or "cuda".
    """

    def __init__(self, worlds: Iterable[Environment], device: str = "cpu") -> None:
        self._worlds, self.device = list(worlds), check_device(device)
        if not self._worlds or not all(isinstance(world, Environment) for world in self._worlds):
            raise InputError("a batch needs a list of one or more Environment values")
        self.sensor_ids, self.views = self._worlds[0].sensor_ids, self._worlds[0].views
        count, first = len(self._worlds), self._worlds[0]
        self._carriers, self._bodies = first._carriers, np.repeat(first._bodies[:, None], count, 1)  # By agent first.
        self._arrays = WorldArrays(self._bodies[0], np.repeat(first._sensors, count, 0), np.zeros((count, 1), INSTANCE))
        self._start_bodies = self._bodies.copy()
        self._agent_ids = [first.agent_ids] * count
        self._has_scene = np.zeros(count, bool)
        self._has_looked = np.zeros(count, bool)
        self._order: np.ndarray | None = None
        for index, world in enumerate(self._worlds):
            self[index] = world

    def __len__(self) -> int:
        return len(self._worlds)

    def __iter__(self) -> Iterator[Environment]:
        return (self[index] for index in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (list(self), self.device)

    def __getitem__(self, index: int) -> Environment:
        bodies = self._bodies[:, index].copy()
        return self._worlds[index]._changed(_bodies=bodies, _has_looked=bool(self._has_looked[index]))

    def __setitem__(self, index: int, world: Environment) -> None:
        if not isinstance(world, Environment):
            raise InputError(f"a batch holds Environment values, not {world!r}")
        if (world.sensor_ids, world.views) != (self.sensor_ids, self.views):
            raise InputError(f"world {index} has other sensors or cameras than the rest of the batch")
        if (world._carriers, len(world.agent_ids)) != (self._carriers, len(self._bodies)):
            raise InputError(f"world {index} shares its sensors among other agents than the rest of the batch")
        _, sensors, scene = world._arrays()
        if (more := scene.shape[1] - self._arrays.scenes.shape[1]) > 0:
            scenes = np.zeros((len(self), scene.shape[1]), INSTANCE)
            scenes[:, :-more] = self._arrays.scenes
            self._arrays = self._arrays._replace(scenes=scenes)
        self._bodies[:, index], self._arrays.sensors[index] = world._bodies, sensors[0]
        self._arrays.scenes["mesh"][index] = 0
        self._arrays.scenes[index, : scene.shape[1]] = scene[0]
        self._worlds[index], self._start_bodies[:, index] = world, world._start_bodies
        self._agent_ids[index], self._has_scene[index] = world.agent_ids, world.scene is not None
        self._has_looked[index], self._order = world._has_looked, None

    def step(self, actions: Any) -> None:
        """Move every episode; nothing is rendered until asked for.

        `actions` is a list of actions per episode, an array such as `TurnLeft.array(angles)`, or a list of
        such arrays to apply in order. Nothing moves if any action is bad.
        """
        move_all(self._bodies, action_table(actions, self._agent_ids))
        self._has_looked[:] = True

    def render(
        self,
        sensor_id: str,
        channels: Iterable[str] | None = None,
        out: Any = None,
    ) -> dict[str, np.ndarray]:
        """Return a sensor's channels, each with a leading episode axis. Pass an earlier result as `out` to reuse it.

        The channels are `depth`, `rgba` and `semantic` by default; `location` and `value` need no scene.
        With a GPU, the images in `out` may be arrays that lie there, such as PyTorch's.
        """
        sensor, has_scenes = self._worlds[0].sensor_index(sensor_id), self._has_scene.all()
        if channels is None:
            channels = IMAGES if has_scenes else ("location", "value")
        channels = [channels] if isinstance(channels, str) else list(channels)
        if not has_scenes and IMAGES.keys() & channels:
            raise InputError(f"world {self._has_scene.argmin()} has no scene, so it has only location and value")
        if out is not None and not isinstance(out, Mapping):
            if len(channels) != 1:
                raise InputError("to render several channels, give `out` as a dict of arrays")
            out = {channels[0]: out}
        if self._order is None:  # Episodes that share a mesh go together, while it is in the processor's cache.
            self._order = np.argsort(self._arrays.scenes["mesh"][:, 0], kind="stable")
        return self._arrays_of(sensor).observe(sensor, channels, out, self._order, self.device)

    def reset(self, episodes: ArrayLike | None = None) -> None:
        """Return these episodes (indices or a mask), or all, to their configured poses and scenes."""
        try:
            chosen = np.arange(len(self))[slice(None) if episodes is None else np.asarray(episodes)].reshape(-1)
        except IndexError as error:
            if np.size(episodes):  # type: ignore[arg-type]
                raise InputError(f"a batch of {len(self)} cannot reset those episodes: {error}") from None
            return
        self._bodies[:, chosen] = self._start_bodies[:, chosen]
        self._has_looked[chosen] = False
        for index in chosen.tolist():
            if self._worlds[index].scene is not self._worlds[index]._start_scene:
                self[index] = self._worlds[index].reset()

    @property
    def positions(self) -> np.ndarray:
        """Each world's first agent's position, with the shape (episodes, 3)."""
        return self._arrays.bodies["position"].copy()

    @property
    def rotations(self) -> np.ndarray:
        """Each world's first agent's rotation, as quaternions with the shape (episodes, 4)."""
        return self._arrays.bodies["rotation"].copy()

    def agent_poses(self, agent_id: str) -> tuple[np.ndarray, np.ndarray]:
        """Return an agent's positions (episodes, 3) and rotations (episodes, 4) in the world."""
        bodies = self._bodies[self._worlds[0]._agent_index(agent_id)]
        return bodies["position"].copy(), bodies["rotation"].copy()

    def sensor_poses(self, sensor_id: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a sensor's positions (episodes, 3) and rotations (episodes, 4) in the world."""
        sensor = self._worlds[0].sensor_index(sensor_id)
        poses = self._arrays_of(sensor).poses()[:, sensor]
        return poses[:, 7:10], poses[:, 10:]

    def _arrays_of(self, sensor: int) -> WorldArrays:
        """With the bodies of the agent that carries this sensor."""
        return self._arrays._replace(bodies=self._bodies[self._carriers[sensor]])
