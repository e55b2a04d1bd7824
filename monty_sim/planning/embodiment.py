"""A run's agents in the world: their sensors, where they start, and what brings them onto the target."""

from dataclasses import replace
from typing import Any

import numpy as np

from monty_kernels.frames.patches import FACING
from monty_sim.config.agents import ResolvedAgent
from monty_sim.config.classes import find_class, is_users
from monty_sim.config.schema import Config
from monty_sim.config.sections import Pluggable
from monty_sim.errors import InputError, unknown
from monty_sim.planning.staging import facing
from monty_sim.positioning import GetGoodView, Procedure
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Scene
from monty_sim.world.values import Camera, Pose


def build(settings: Pluggable, *arguments: Any, **defaults: Any) -> Any:
    """An instance of the user's class that the settings name."""
    kind = find_class(settings.name)
    try:
        return kind(*arguments, **defaults | settings.args)
    except TypeError as error:
        raise InputError(f"cannot make {kind.__name__} from the arguments {settings.args}: {error}") from error


def _body(config: Config, agent: ResolvedAgent, on_frames: bool) -> dict[str, Any]:
    """The arguments of `Environment` for one agent. Alone it faces -Z, and with others the target's position."""
    modules, settings = config.each_module[agent.modules.start : agent.modules.stop], agent.settings
    mounts = {each.sensor_id: Pose(tuple(np.add(each.patch.position, each.offset))) for each in modules}
    views = {each.sensor_id: Camera(each.patch.resolution, each.patch.zoom) for each in modules}
    views[agent.finder_id] = Camera(settings.view_finder.resolution, settings.view_finder.zoom)
    mounts[agent.finder_id] = Pose(settings.view_finder.position)
    pose = facing(settings.position, config.positions[0]) if config.agents else Pose(settings.position)
    pose, mounts = (Pose(rotation=FACING), {}) if on_frames else (pose, mounts)
    return {"agent_id": agent.agent_id, "sensor_ids": views, "views": views, "agent": pose, "sensors": mounts}


def empty_world(config: Config, on_frames: bool) -> Environment:
    first, *others = (_body(config, agent, on_frames) for agent in config.each_agent)
    world = Environment(scene=Scene(), **first)
    for body in others:
        world = world.with_agent(**body)
    return world


def procedures(config: Config, world: Environment) -> list[Procedure]:
    """By default, each distant agent approaches the target and centres its first patch on it."""
    several, found = config.distractors > 0, list[Any]()
    for agent in config.each_agent if config.positioning is None else ():
        if agent.settings.kind == "distant":
            patch = config.patch_ids[agent.modules.start]
            approach = GetGoodView(agent.finder_id, keep_in_view=config.fixes.whole_view)
            centring = GetGoodView(patch, allow_translation=False, max_orientation_attempts=3)
            found += [replace(each, multiple_objects_present=several) for each in (approach, centring)]
    for settings in config.positioning or ():
        if is_users(settings.name):
            found.append(build(settings))
        elif settings.name == "GetGoodView":
            found.append(build(settings.model_copy(update={"name": GetGoodView}), multiple_objects_present=several))
            world.sensor_index(found[-1].sensor_id)
        else:
            raise unknown("positioning procedure", settings.name, ["GetGoodView"])
    return found
