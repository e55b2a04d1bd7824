"""What a sensor module tells a learning module."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from monty_kernels.kinematics.body import SENSOR
from monty_kernels.sense.custom import customise_one
from monty_kernels.sense.percept import PERCEPT, extract_one
from monty_kernels.sense.surface import BACKGROUND
from monty_sim.config.loading import load_config
from monty_sim.errors import InputError, unknown
from monty_sim.features import EDGE_FIELDS, PERCEPT_FIELDS, Feature
from monty_sim.functions.compiling import take_fault
from monty_sim.learner.network import Network
from monty_sim.learner.rules import pixel_tables, sensing_rules
from monty_sim.memory.graph import FIELDS, checked_field, checked_values
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.transforms import padded_depth
from monty_sim.world.values import AgentState, Camera, Pose, assign, number


@dataclass(frozen=True, eq=False)
class Percept:
    """A point on a surface, in the world. With a location alone, it only tells the learner that the sensor moved.

    The rows of `pose_vectors` are the normal and the two principal directions. `features` holds any further ones.
    """

    location: Any
    pose_vectors: Any = None
    pose_fully_defined: bool = False
    hsv: Any = None
    principal_curvatures_log: Any = None
    _: KW_ONLY
    features: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        missing = [name for name in FIELDS if getattr(self, name) is None]
        if missing and missing != ["pose_vectors", "hsv", "principal_curvatures_log"]:
            raise InputError(f"a percept has a location alone or all its features, but this one lacks {missing[0]}")
        for name in FIELDS.keys() - missing:
            assign(self, **{name: checked_field("a percept", name, getattr(self, name), ())})
        assign(self, pose_fully_defined=bool(self.pose_fully_defined), features=dict(self.features))

    @staticmethod
    def from_record(record: np.void) -> "Percept":
        """One of `senses.percepts`, as the stock learner gets it: a location alone, unless it was processed."""
        if not record["processed"]:
            return Percept(record["location"])
        own = PERCEPT_FIELDS + EDGE_FIELDS
        further = {name: record[name].copy() for name in record.dtype.names or () if name not in own}
        return Percept(*(record[name] for name in FIELDS), features=further)

    @staticmethod
    def from_observation(
        observations: Mapping[str, Any],
        state: Mapping[str, AgentState],
        sensor_id: str,
        *,
        surface: bool = False,
        max_depth: float | None = None,
        features: Iterable[Any] = (),
        variant: str = "corrected",
    ) -> "Percept":
        """What the sensor module extracts from a step of an `Environment`, without noise.

        Off the object, or with no scene, that is a location alone. Surfaces from `max_depth` on are off the object.
        By default that is 5 cm for the `surface` agent. Otherwise it is 1 m or, unless the variant is "monty", twice
        the depth of a central pixel that lies beyond that.
        """
        agent_id = next((name for name, seen in observations.items() if sensor_id in seen), None)
        if agent_id is None:
            raise unknown("sensor", sensor_id, (name for seen in observations.values() for name in seen))
        seen = observations[agent_id][sensor_id]
        if "depth" not in seen:
            return Percept(seen["location"])
        network = lone_module(surface, tuple(features), variant)
        return Percept.from_record(extract_record(network, seen, state[agent_id], sensor_id, max_depth))


def fill_record(record: np.void, percept: Percept, table: tuple[Feature, ...]) -> None:
    """Into a named PERCEPT, for a module with these further features."""
    record["location"] = percept.location
    record["on_object"], record["valid"] = True, percept.pose_vectors is not None
    record["processed"] = record["valid"]
    if percept.pose_vectors is None:
        return
    for name in percept.features.keys() - set(record.dtype.names or ()):
        raise InputError(f"the percept has the feature {name}, which the learner's memory lacks")
    for name in FIELDS:
        record[name] = getattr(percept, name)
    logs = percept.principal_curvatures_log
    record["principal_curvatures"] = np.copysign(np.expm1(np.abs(logs).clip(max=13)), logs)
    for row in table:
        if row.name not in percept.features:
            raise InputError(f"the percept lacks the feature {row.name}, which the learner's memory has")
        record[row.name] = checked_values("a percept", row, percept.features[row.name], ())


@functools.lru_cache(maxsize=8)
def lone_module(is_surface: bool, features: tuple[Any, ...], variant: str) -> Network:
    agent = {"kind": "surface" if is_surface else "distant"}
    return Network(load_config("data_collection", agent=agent, sensing={"features": features}, variant=variant))


def extract_record(
    network: Network, seen: Mapping[str, Any], agent: Any, sensor_id: str, max_depth: float | None = None
) -> np.void:
    """The named PERCEPT of one sensor's depth and colour."""
    sensor, out, config = agent.sensors[sensor_id], np.zeros(1, PERCEPT), network.config
    camera, rules = sensor.camera or Camera(), sensing_rules(network, network.modules[0])
    if np.shape(seen["depth"]) != camera.resolution:
        raise InputError(f"the depth image has shape {np.shape(seen['depth'])}, but the camera {camera.resolution}")
    centre = camera.resolution[0] // 2, camera.resolution[1] // 2
    sees_far = config.agent.kind == "distant" and config.variant != "monty"
    if max_depth is None and sees_far and seen["depth"][centre] > BACKGROUND:
        max_depth = 2 * float(seen["depth"][centre])
    if max_depth is not None:
        if not number("max_depth", max_depth) > 0:
            raise InputError(f"max_depth must be above 0, not {max_depth}")
        rules["reach"] = max_depth
    depth = padded_depth(seen["depth"], max(BACKGROUND, max_depth or 0))
    pixels = pixel_tables(camera, config.fixes.unprojection)
    bodies = body_array(Pose(agent.position, agent.rotation))
    sensors = np.array([sensor_row(Pose(sensor.position, sensor.rotation), camera)], SENSOR)
    extract_one((depth, tuple(map(float, seen["rgba"][centre][:3]))), bodies, sensors, pixels, rules, out)
    if network.modules[0].features and out["valid"][0]:
        if np.shape(seen["rgba"]) != (*camera.resolution, 4):
            raise InputError(f"the rgba image has shape {np.shape(seen['rgba'])}, but the camera {camera.resolution}")
        faults = np.zeros((1, 3), np.int64)
        customise_one((depth, bodies, sensors), np.array(seen["rgba"], np.uint8).ravel(), pixels, rules, out, faults[0])
        if fault := take_fault(faults):
            raise fault
    return network.named(out)[0]
