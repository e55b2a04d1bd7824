"""One world, as a value."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from monty_kernels.kinematics.body import BODY, SENSOR
from monty_sim.errors import InputError, unknown
from monty_sim.world.actions import Action, action_table, move_all
from monty_sim.world.arrays import IMAGES, WorldArrays
from monty_sim.world.scene import Placement, Scene
from monty_sim.world.values import AgentState, Camera, Observations, Pose, SensorState, State

ONE_RAY = Camera((1, 1))
_EMPTY = Scene()


def body_array(agent: Pose, head: Pose | None = None) -> np.ndarray:
    head = head or Pose()
    return np.array([(agent.position, agent.rotation, head.position, head.rotation)], BODY)


def sensor_row(mount: Pose, camera: Camera) -> tuple:
    return mount.position, mount.rotation, *camera.resolution, camera.half_width


def _check_type(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {value!r}")


class Environment:
    """An agent with sensors in a scene; `with_agent` adds more. Stepping returns a new world and leaves this one alone.

    `views` gives sensors their cameras; a sensor with none renders one ray. `sensors` gives their mounts on
    the head. With no scene, sensors return only `location` and `value`.
    """

    def __init__(
        self,
        sensor_ids: Iterable[str],
        scene: Scene | None = None,
        *,
        views: Mapping[str, Camera] | None = None,
        agent: Pose | None = None,
        sensors: Mapping[str, Pose] | None = None,
        agent_id: str = "agent_id_0",
        primary_target: Placement | None = None,
    ) -> None:
        self.sensor_ids = (sensor_ids,) if isinstance(sensor_ids, str) else tuple(sensor_ids)
        if len(set(self.sensor_ids)) < len(self.sensor_ids):
            raise InputError(f"sensor ids must differ: {self.sensor_ids}")
        views, sensors, agent = views or {}, sensors or {}, agent or Pose()
        for name in (*views, *sensors):
            self.sensor_index(name)
        self.views = {name: views.get(name, ONE_RAY) for name in self.sensor_ids}
        self.mounts = {name: sensors.get(name, Pose()) for name in self.sensor_ids}
        for name in self.sensor_ids:
            _check_type(f"views[{name!r}]", self.views[name], Camera)
            _check_type(f"sensors[{name!r}]", self.mounts[name], Pose)
        _check_type("agent", agent, Pose)
        _check_type("scene", scene or _EMPTY, Scene)

        self.scene, self.agent_id, self.primary_target = scene, agent_id, primary_target
        self._sensors = np.array([[sensor_row(self.mounts[n], self.views[n]) for n in self.sensor_ids]], SENSOR)
        self.agent_ids: tuple[str, ...] = (agent_id,)
        self._carriers = (0,) * len(self.sensor_ids)  # Each sensor's agent.
        self._bodies = self._start_bodies = body_array(agent)  # One for each agent.
        self._start_scene = scene
        self._has_looked = False
        self._observation: Observations | None = None

    def step(self, actions: Iterable[Action] = ()) -> tuple[Observations, State, "Environment"]:
        """Apply the actions in order and look. No actions means a fresh look."""
        bodies = self._bodies.copy()
        move_all(bodies, action_table([actions], [self.agent_ids]))
        world = self._changed(_bodies=bodies, _has_looked=True)
        poses = world._poses()
        return world._look(poses), world._state(poses), world

    def reset(self) -> "Environment":
        """Return the world as it was configured."""
        return self._changed(_bodies=self._start_bodies, scene=self._start_scene, _has_looked=False)

    def with_scene(self, scene: Scene) -> "Environment":
        """Return the same agents, where they stand, in another scene. A reset brings back the configured one."""
        _check_type("scene", scene, Scene)
        return self._changed(scene=scene, _has_looked=False)

    def with_agent(
        self,
        agent_id: str,
        sensor_ids: Iterable[str],
        *,
        views: Mapping[str, Camera] | None = None,
        agent: Pose | None = None,
        sensors: Mapping[str, Pose] | None = None,
    ) -> "Environment":
        """Return this world with a further agent, which actions name by its id. A reset keeps it.

        The arguments are those of a new `Environment`. Its sensors' ids must differ from all others in the world.
        """
        _check_type("agent_id", agent_id, str)
        if agent_id in self.agent_ids:
            raise InputError(f"the world already has an agent named {agent_id!r}")
        new = Environment(sensor_ids, views=views, agent=agent, sensors=sensors)
        for name in (name for name in new.sensor_ids if name in self.sensor_ids):
            owner = self.agent_ids[self._carriers[self.sensor_index(name)]]
            raise InputError(f"agent {owner!r} already has a sensor named {name!r}; sensor ids must differ in a world")
        return self._changed(
            agent_ids=(*self.agent_ids, agent_id),
            sensor_ids=self.sensor_ids + new.sensor_ids,
            views=self.views | new.views,
            mounts=self.mounts | new.mounts,
            _carriers=self._carriers + (len(self.agent_ids),) * len(new.sensor_ids),
            _sensors=np.hstack([self._sensors, new._sensors], dtype=SENSOR),
            _bodies=np.hstack([self._bodies, new._bodies], dtype=BODY),
            _start_bodies=np.hstack([self._start_bodies, new._bodies], dtype=BODY),
            _has_looked=False,
        )

    @property
    def observation(self) -> Observations | None:
        """What the last step saw, whatever has been done to its arrays since; None before the first step."""
        if self._has_looked and self._observation is None:
            self._observation = self._look(self._poses())
        return self._observation

    @property
    def state(self) -> State:
        """Each agent's pose in the world, and each sensor's relative to its agent."""
        return self._state(self._poses())

    def sensor_index(self, sensor_id: str) -> int:
        """Return a sensor's place in `sensor_ids`."""
        if sensor_id not in self.sensor_ids:
            raise unknown("sensor", sensor_id, self.sensor_ids)
        return self.sensor_ids.index(sensor_id)

    def _agent_index(self, agent_id: str) -> int:
        if agent_id not in self.agent_ids:
            raise unknown("agent", agent_id, self.agent_ids)
        return self.agent_ids.index(agent_id)

    def _changed(self, **attributes: Any) -> "Environment":
        world = copy.copy(self)
        vars(world).update({"_observation": None} | attributes)
        return world

    def _arrays(self, agent: int = 0) -> WorldArrays:
        """They hold for the sensors that this agent carries."""
        return WorldArrays(self._bodies[agent : agent + 1], self._sensors, (self.scene or _EMPTY)._instances[None])

    def _poses(self) -> list[np.ndarray]:
        """For each sensor, as in `WorldArrays.poses`."""
        by_agent = [self._arrays(agent).poses()[0] for agent in range(len(self.agent_ids))]
        return [by_agent[agent][index] for index, agent in enumerate(self._carriers)]

    def _look(self, poses: list[np.ndarray]) -> Observations:
        seen: Observations = {name: {} for name in self.agent_ids}
        for index, (name, agent) in enumerate(zip(self.sensor_ids, self._carriers, strict=True)):
            images = {} if self.scene is None else self._arrays(agent).observe(index, IMAGES)
            where = {"location": poses[index][7:10].copy(), "value": float(self._bodies["position"][agent, 0])}
            seen[self.agent_ids[agent]][name] = {channel: image[0] for channel, image in images.items()} | where
        return seen

    def _state(self, poses: list[np.ndarray]) -> State:
        bodies = zip(self.agent_ids, self._bodies.copy(), strict=True)
        state = {name: AgentState(body["position"], body["rotation"], {}) for name, body in bodies}
        for name, agent, pose in zip(self.sensor_ids, self._carriers, poses, strict=True):
            state[self.agent_ids[agent]].sensors[name] = SensorState(pose[:3], pose[3:7], self.views[name])
        return state
