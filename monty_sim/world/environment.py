"""One world, as a value."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from monty_kernels.kinematics.actions import move
from monty_kernels.kinematics.body import BODY, SENSOR
from monty_sim.errors import InputError, unknown
from monty_sim.world.actions import Action, action_table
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
    """An agent with sensors in a scene. Stepping returns a new world and leaves this one as it was.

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
        self._body = self._start_body = body_array(agent)
        self._start_scene = scene
        self._has_looked = False
        self._observation: Observations | None = None

    def step(self, actions: Iterable[Action] = ()) -> tuple[Observations, State, "Environment"]:
        """Apply the actions in order and look. No actions means a fresh look."""
        body = self._body.copy()
        move(body, action_table([actions], [self.agent_id]))
        world = self._changed(_body=body, _has_looked=True)
        poses = world._arrays().poses()[0]
        return world._look(poses), world._state(poses), world

    def reset(self) -> "Environment":
        """Return the world as it was configured."""
        return self._changed(_body=self._start_body, scene=self._start_scene, _has_looked=False)

    def with_scene(self, scene: Scene) -> "Environment":
        """Return the same agent, where it stands, in another scene. A reset brings back the configured one."""
        _check_type("scene", scene, Scene)
        return self._changed(scene=scene, _has_looked=False)

    @property
    def observation(self) -> Observations | None:
        """What the last step saw, whatever has been done to its arrays since; None before the first step."""
        if self._has_looked and self._observation is None:
            self._observation = self._look(self._arrays().poses()[0])
        return self._observation

    @property
    def state(self) -> State:
        """The agent's pose in the world, and each sensor's relative to the agent."""
        return self._state(self._arrays().poses()[0])

    def sensor_index(self, sensor_id: str) -> int:
        """Return a sensor's place in `sensor_ids`."""
        if sensor_id not in self.sensor_ids:
            raise unknown("sensor", sensor_id, self.sensor_ids)
        return self.sensor_ids.index(sensor_id)

    def _changed(self, **attributes: Any) -> "Environment":
        world = copy.copy(self)
        vars(world).update({"_observation": None} | attributes)
        return world

    def _arrays(self) -> WorldArrays:
        return WorldArrays(self._body, self._sensors, (self.scene or _EMPTY)._instances[None])

    def _look(self, poses: np.ndarray) -> Observations:
        arrays, seen = self._arrays(), {}
        for index, name in enumerate(self.sensor_ids):
            images = {} if self.scene is None else arrays.observe(index, IMAGES)
            seen[name] = {channel: image[0] for channel, image in images.items()}
            seen[name] |= {"location": poses[index, 7:10].copy(), "value": float(self._body["position"][0, 0])}
        return {self.agent_id: seen}

    def _state(self, poses: np.ndarray) -> State:
        sensors = {
            name: SensorState(pose[:3], pose[3:7], self.views[name])
            for name, pose in zip(self.sensor_ids, poses, strict=True)
        }
        body = self._body.copy()[0]
        return {self.agent_id: AgentState(body["position"], body["rotation"], sensors)}
