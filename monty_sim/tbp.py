"""Our world as a simulator for Monty itself (the package tbp.monty). Nothing else here imports that package."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from monty_kernels.kinematics.actions import move
from monty_sim.errors import InputError, unknown
from monty_sim.objects import BUILT_IN, ObjectLibrary
from monty_sim.world.actions import Action, action_table
from monty_sim.world.arrays import WorldArrays
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Placement, Scene
from monty_sim.world.values import Camera, Pose, Quat, Vec, check_array

try:
    from quaternion import quaternion
    from tbp.monty.frameworks.environments.environment import ObjectInfo
    from tbp.monty.frameworks.models.abstract_monty_classes import AgentObservations, Observations
    from tbp.monty.frameworks.models.motor_system_state import AgentState, ProprioceptiveState, SensorState
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"monty_sim.tbp needs Monty (tbp.monty 0.55), but {error.name!r} is not installed; see docs/from-monty.md",
        name=error.name,
    ) from error

logger = logging.getLogger(__name__)

_ORBIT_DISTANCES = ("left_distance", "down_distance", "forward_distance")


def _table(action: Any) -> np.ndarray:
    """One of Monty's actions as the kernel reads it.

    To orbit by 90 degrees, Monty's surface policy asks for two steps of some 1e13 m that cancel. So the distances of
    an orbit skip the usual limit, and the caller checks where the agent ends up.
    """
    arguments = {"action": action.name, **vars(action)}
    unlimited = {key: arguments[key] for key in _ORBIT_DISTANCES if isinstance(arguments.get(key), Real)}
    ours = Action.from_dict(arguments | dict.fromkeys(unlimited, 0.0))
    table = action_table([[ours]], [[action.agent_id]])[0]
    for key, distance in unlimited.items():
        table["values"][..., ours._arguments.index(key)] = distance
    return table


class _Agent:
    """One of Monty's agents. Only its config is read; the MuJoCo agent is never built."""

    def __init__(self, config: partial) -> None:
        settings = getattr(config, "keywords", {})
        if not settings.keys() >= {"agent_id", "sensor_configs"}:
            raise InputError("an agent needs agent_id and sensor_configs; run the experiment whose name ends _mujoco")
        sensors = settings["sensor_configs"]
        self.start = Environment(
            sensors,
            views={name: Camera((s.resolution.height, s.resolution.width), s.zoom) for name, s in sensors.items()},
            sensors={name: Pose(s.position, s.rotation) for name, s in sensors.items()},
            agent=Pose(**{key: settings[key] for key in ("position", "rotation") if key in settings}),
            agent_id=settings["agent_id"],
        )
        self.channels = {name: ["depth", "rgba"] + ["semantic"] * s.semantic for name, s in sensors.items()}
        self.can_move = any(name.startswith("actuate_") for name in dir(config.func))  # NoopAgent cannot.
        arrays = self.start._arrays()
        self.arrays: WorldArrays = arrays._replace(bodies=arrays.bodies.copy())

    def reset(self) -> None:
        self.arrays.bodies[:] = self.start._arrays().bodies

    def observations(self) -> AgentObservations:
        """Fresh images each time, since Monty's transforms edit them and its loggers keep them."""
        seen = AgentObservations()
        for index, (name, channels) in enumerate(self.channels.items()):
            seen[name] = {channel: image[0] for channel, image in self.arrays.observe(index, channels).items()}
        return seen

    def state(self) -> AgentState:
        poses = zip(self.channels, self.arrays.poses()[0].tolist(), strict=True)
        sensors = {name: SensorState(position=tuple(pose[:3]), rotation=quaternion(*pose[3:7])) for name, pose in poses}
        position, rotation = (self.arrays.bodies[key][0].tolist() for key in ("position", "rotation"))
        return AgentState(sensors=sensors, position=tuple(position), rotation=quaternion(*rotation))


class Simulator:
    """Takes the place of Monty's `MuJoCoSimulator`, with the same arguments, and needs no OpenGL.

    Objects come from `data_path`, if that folder exists, and else are the built-in ones. Every agent that moves
    understands all of Monty's actions, and any other action is an error, so `raise_actuate_missing` only decides
    whether it is an error to move an agent that cannot.
    """

    def __init__(
        self,
        agents: Sequence[partial] | None = None,
        data_path: str | os.PathLike[str] | None = None,
        raise_actuate_missing: bool = True,
    ) -> None:
        self._agents = {agent.start.agent_id: agent for agent in map(_Agent, agents or ())}
        self._raise_actuate_missing = raise_actuate_missing
        if data_path and Path(data_path).expanduser().exists():
            self.library = ObjectLibrary(data_path)
        else:
            if data_path:
                logger.warning("There is no object folder at %s; using monty-sim's built-in objects.", data_path)
            self.library = ObjectLibrary()
        self._show(Scene())

    def add_object(
        self,
        name: str,
        position: Vec = (0.0, 0.0, 0.0),
        rotation: Quat = (1.0, 0.0, 0.0, 0.0),
        scale: Vec = (1.0, 1.0, 1.0),
        semantic_id: int | None = None,
        primary_target_object: int | None = None,
    ) -> ObjectInfo:
        """Place an object exactly where asked: as in MuJoCo, `primary_target_object` is not used."""
        if name in BUILT_IN and (own := self.library.folder_names) and name not in own:
            raise InputError(f"the folder in data_path lacks {name}, and a built-in shape would not be Monty's scan")
        self._show(Scene([*self.scene, Placement(self.library[name], position, rotation, scale, semantic_id)]))
        return ObjectInfo(object_id=len(self.scene.placements) - 1, semantic_id=self.scene.placements[-1].semantic_id)

    def remove_all_objects(self) -> None:
        """Empty the scene. The agents stay where they are."""
        self._show(Scene())

    def step(self, actions: Iterable[Any]) -> tuple[Observations, ProprioceptiveState]:
        """Apply Monty's actions in order, and look. If one is refused, no agent moves."""
        bodies = {name: agent.arrays.bodies.copy() for name, agent in self._agents.items()}
        for action in actions:
            if action.agent_id not in self._agents:
                raise unknown("agent", action.agent_id, self._agents)
            table = _table(action)
            if self._agents[action.agent_id].can_move:
                move(bodies[action.agent_id], table)
                check_array(f"the agent's position after {action.name}", bodies[action.agent_id]["position"])
            elif self._raise_actuate_missing:
                raise InputError(f"agent {action.agent_id!r} cannot move, but was told to {action.name}")
        for name, agent in self._agents.items():
            agent.arrays.bodies[:] = bodies[name]
        return self.observations, self.states

    def reset(self) -> tuple[Observations, ProprioceptiveState]:
        """Return the agents to their configured poses. The objects stay."""
        for agent in self._agents.values():
            agent.reset()
        return self.observations, self.states

    @property
    def observations(self) -> Observations:
        """What every sensor sees now, by agent and sensor."""
        return Observations({name: agent.observations() for name, agent in self._agents.items()})

    @property
    def states(self) -> ProprioceptiveState:
        """Each agent's pose in the world, and its sensors' poses relative to it."""
        return ProprioceptiveState({name: agent.state() for name, agent in self._agents.items()})

    def close(self) -> None:
        """There is nothing to release."""

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _show(self, scene: Scene) -> None:
        instances = scene._instances[None]  # First, since it loads meshes and so may fail.
        self.scene = scene
        for agent in self._agents.values():
            agent.arrays = agent.arrays._replace(scenes=instances)
