"""What a sensor module tells a learning module."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_kernels.compile import aligned_zeros
from monty_kernels.kinematics.body import SENSOR
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import PERCEPT, SENSING_RULES, extract_one
from monty_kernels.sense.surface import BACKGROUND
from monty_kernels.simd import LANES
from monty_sim.config.schema import FixSettings, SensingSettings
from monty_sim.errors import InputError, unknown
from monty_sim.model.memory import FIELDS, checked_field
from monty_sim.records import one_record
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.transforms import padded_depth
from monty_sim.world.values import AgentState, Camera, Pose, assign, number

SURFACE_REACH = 0.05  # Metres. The surface agent's patch feels nothing beyond.
FILTERS = ("none", "distance", "full")  # As the kernels number them.


def sensing_rules(settings: SensingSettings, fixes: FixSettings, is_surface: bool) -> np.ndarray:
    reach, kind = SURFACE_REACH if is_surface else BACKGROUND, FILTERS.index(settings.filter)
    return one_record(SENSING_RULES, settings, fixes, reach=reach, is_surface=is_surface, filter=kind)


@functools.lru_cache(maxsize=8)
def pixel_tables(camera: Camera, is_exact: bool = False) -> Pixels:
    """Monty takes the outer pixels' centres to lie on the frustum's edge."""
    height, width = camera.resolution
    rows, columns = np.indices(camera.resolution)
    distance = np.hypot(rows - height // 2, columns - width // 2)
    x = (2 * columns - (width - 1)) / max(width - (not is_exact), 1) * camera.half_width
    y = ((height - 1) - 2 * rows) / max(height - (not is_exact), 1) * camera.half_width * height / width
    weight = np.maximum(np.exp(-0.5 * (distance * 2.13 / width) ** 2), 1e-30)
    tables = aligned_zeros((4, -(-height * width // LANES) * LANES))
    tables[:, : height * width] = np.reshape([x, y, distance <= width / 3.2, weight], (4, -1))
    return Pixels(*tables)


@dataclass(frozen=True, eq=False)
class Percept:
    """A point on a surface, in the world. With a location alone, it only tells the learner that the sensor moved.

    The rows of `pose_vectors` are the normal and the two principal directions.
    """

    location: Any
    pose_vectors: Any = None
    pose_fully_defined: bool = False
    hsv: Any = None
    principal_curvatures_log: Any = None

    def __post_init__(self) -> None:
        missing = [name for name in FIELDS if getattr(self, name) is None]
        if missing and missing != ["pose_vectors", "hsv", "principal_curvatures_log"]:
            raise InputError(f"a percept has a location alone or all its features, but this one lacks {missing[0]}")
        for name in FIELDS.keys() - missing:
            assign(self, **{name: checked_field("a percept", name, getattr(self, name), ())})
        assign(self, pose_fully_defined=bool(self.pose_fully_defined))

    @staticmethod
    def from_observation(
        observations: Mapping[str, Any],
        state: Mapping[str, AgentState],
        sensor_id: str,
        *,
        surface: bool = False,
        max_depth: float | None = None,
    ) -> "Percept":
        """What Monty's sensor module extracts from a step of an `Environment`, without noise.

        Off the object, or with no scene, that is a location alone. Surfaces from `max_depth` on are off the object.
        As in Monty, that is 1 m, or 5 cm for the `surface` agent.
        """
        agent_id = next((name for name, seen in observations.items() if sensor_id in seen), None)
        if agent_id is None:
            raise unknown("sensor", sensor_id, (name for seen in observations.values() for name in seen))
        seen = observations[agent_id][sensor_id]
        if "depth" not in seen:
            return Percept(seen["location"])
        found = extract_record(seen, state[agent_id], sensor_id, surface, max_depth)
        return Percept(*(found[name] for name in FIELDS)) if found["valid"] else Percept(found["location"])

    def _fill(self, record: np.void) -> None:
        record["processed"] = self.pose_vectors is not None
        for name in FIELDS if record["processed"] else ["location"]:
            record[name] = getattr(self, name)


def extract_record(
    seen: Mapping[str, Any], agent: Any, sensor_id: str, surface: bool = False, max_depth: float | None = None
) -> np.void:
    """The PERCEPT of one sensor's depth and colour."""
    sensor, out = agent.sensors[sensor_id], np.zeros(1, PERCEPT)
    camera = sensor.camera or Camera()
    if np.shape(seen["depth"]) != camera.resolution:
        raise InputError(f"the depth image has shape {np.shape(seen['depth'])}, but the camera {camera.resolution}")
    centre = camera.resolution[0] // 2, camera.resolution[1] // 2
    color, rules = tuple(map(float, seen["rgba"][centre][:3])), sensing_rules(SensingSettings(), FixSettings(), surface)
    if max_depth is not None:
        if not number("max_depth", max_depth) > 0:
            raise InputError(f"max_depth must be above 0, not {max_depth}")
        rules["reach"] = max_depth
    elif not surface and seen["depth"][centre] > BACKGROUND:
        warnings.warn(f"a surface beyond {BACKGROUND:g} m counts as background; pass a greater max_depth", stacklevel=3)
    extract_one(
        (padded_depth(seen["depth"], max(BACKGROUND, max_depth or 0)), color),
        body_array(Pose(agent.position, agent.rotation)),
        np.array([sensor_row(Pose(sensor.position, sensor.rotation), camera)], SENSOR),
        pixel_tables(camera),
        rules,
        out,
    )
    return out[0]
