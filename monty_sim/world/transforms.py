"""Monty's five transforms, with its names and arguments.

Each is called as `transform(observations, state)` and returns new observations; the given ones are unchanged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monty_kernels.jit.simd import LANES
from monty_kernels.kinematics.body import SENSOR
from monty_kernels.sense.surface import BACKGROUND, surface_mask
from monty_sim.errors import InputError, unknown
from monty_sim.world.environment import sensor_row
from monty_sim.world.values import Camera, Observations, Pose, State, number


def padded_depth(depth: np.ndarray, background: float = BACKGROUND) -> np.ndarray:
    """A depth image as the surface kernels read it: flat, with misses at the background."""
    flat = np.asarray(depth, np.float32).ravel()
    if not np.isfinite(flat).all():
        raise InputError("a depth image holds NaN or infinity")
    flat = np.where(flat > 0, flat, np.float32(background))
    return np.concatenate([flat, np.full(-len(flat) % LANES, flat[0])])


def on_surface(depth: np.ndarray, limit: float = BACKGROUND) -> np.ndarray:
    """Which pixels lie nearer than `limit` on the surface in view, and not on one before or behind it."""
    mask = np.empty(depth.shape, bool)
    sensors = np.array([sensor_row(Pose(), Camera((depth.shape[0], depth.shape[1])))], SENSOR)
    surface_mask(padded_depth(depth), sensors, float(limit), mask.reshape(-1))
    return mask


@dataclass(frozen=True)
class _Transform:
    agent_id: str = "agent_id_0"

    def __call__(self, observations: Observations, state: State | None = None) -> Observations:
        if self.agent_id not in observations:
            raise unknown("agent", self.agent_id, observations)
        seen = {name: dict(channels) for name, channels in observations[self.agent_id].items()}
        chosen = getattr(self, "sensor_ids", None)
        chosen = [chosen] if isinstance(chosen, str) else chosen
        for index, name in enumerate(seen if chosen is None else chosen):
            if name not in seen:
                raise unknown("sensor", name, seen)
            if "depth" in seen[name]:
                seen[name].update(self._changes(seen[name], index, name, state))
        return dict(observations) | {self.agent_id: seen}

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        raise NotImplementedError


def _blur(image: np.ndarray, sigma: float, width: int, edges: str) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    if number("sigma", sigma) <= 0 or width < 1 or width % 2 == 0:
        raise InputError(f"a blur needs a positive sigma and an odd kernel width, not {sigma} and {width}")
    return gaussian_filter(image.astype(float), sigma, radius=width // 2, mode=edges, axes=(0, 1))


@dataclass(frozen=True)
class MissingToMaxDepth(_Transform):
    """Give pixels whose depth is at most `threshold` the depth `max_depth`."""

    max_depth: float = BACKGROUND
    threshold: float = 0.0

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        is_missing = seen["depth"] <= number("threshold", self.threshold)
        yield "depth", np.where(is_missing, np.float32(number("max_depth", self.max_depth)), seen["depth"])


@dataclass(frozen=True)
class AddNoiseToRawDepthImage(_Transform):
    """Add Gaussian noise of `sigma` metres to every pixel, drawn from `rng`."""

    sigma: float = 0.001
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        if number("sigma", self.sigma) < 0:
            raise InputError(f"sigma must not be negative, but is {self.sigma}")
        noise = self.rng.normal(0, self.sigma, seen["depth"].shape)
        yield "depth", (seen["depth"] + noise).astype(np.float32)


@dataclass(frozen=True)
class GaussianSmoothing(_Transform):
    """Blur depth, repeating the edge pixels."""

    sigma: float = 2.0
    kernel_width: int = 3

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        yield "depth", _blur(seen["depth"], self.sigma, self.kernel_width, "nearest").astype(np.float32)


@dataclass(frozen=True)
class GaussianBlurRGB(_Transform):
    """Blur colour, mirroring the edges, and keep alpha. A `kernel_size` of 0 spans three sigmas each way."""

    sigma: float = 1.0
    kernel_size: int = 0
    sensor_ids: Sequence[str] | None = None

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        width = self.kernel_size or round(6 * number("sigma", self.sigma) + 1) | 1
        rgb = np.rint(_blur(seen["rgba"][..., :3], self.sigma, width, "mirror")).astype(np.uint8)
        yield "rgba", np.dstack([rgb, seen["rgba"][..., 3]])


@dataclass(frozen=True)
class DepthTo3DLocations(_Transform):
    """Add `semantic_3d` (points with their on-surface id), `sensor_frame_data` and `cam_to_world`.

    `zooms` and `hfov`, one value or one per sensor, default to those of the cameras in the state. Sensors whose
    index is in `depth_clip_sensors` reach only as far as `clip_value`.
    """

    sensor_ids: Sequence[str] | None = None
    resolutions: Sequence[tuple[int, int]] | None = None
    zooms: float | Sequence[float] | None = None
    hfov: float | Sequence[float] | None = None
    clip_value: float = 0.05
    depth_clip_sensors: Sequence[int] = ()
    world_coord: bool = True
    get_all_points: bool = False
    use_semantic_sensor: bool = False

    def _changes(self, seen: dict[str, Any], index: int, name: str, state: State | None) -> Iterator[tuple]:
        if self.world_coord and state is None:
            raise InputError("DepthTo3DLocations needs the state for world coordinates")
        limit = self.clip_value if index in self.depth_clip_sensors else BACKGROUND
        depth = np.where(seen["depth"] > 0, seen["depth"], np.float32(BACKGROUND))
        if index in self.depth_clip_sensors:
            depth = np.minimum(depth, np.float32(limit))
            yield "depth", depth
        ids = on_surface(depth, limit) * (seen["semantic"] if self.use_semantic_sensor else 1)

        height, width = depth.shape
        if self.resolutions is not None and tuple(self.resolutions[index]) != depth.shape:
            raise InputError(f"sensor {name!r} has resolution {depth.shape}, not {self.resolutions[index]}")
        half = self._camera(
            index, getattr(state[self.agent_id].sensors[name], "camera", None) if state else None
        ).half_width
        x, y = np.meshgrid(np.linspace(-1, 1, width) * (width > 1), np.linspace(1, -1, height) * (height > 1))
        points = np.stack([x * half * depth, y * half * height / width * depth, -depth, ids], -1).reshape(-1, 4)
        yield "sensor_frame_data", points.copy()
        if self.world_coord and state is not None:
            agent = state[self.agent_id]
            to_world = _matrix(agent) @ _matrix(agent.sensors[name])
            points[:, :3] = points[:, :3] @ to_world[:3, :3].T + to_world[:3, 3]
            yield "cam_to_world", to_world
        yield "semantic_3d", points if self.get_all_points else points[points[:, 3] > 0]

    def _camera(self, index: int, known: Camera | None) -> Camera:
        def choose(given: Any, default: float) -> float:
            if np.ndim(given) and len(given) <= index:
                raise InputError(f"zooms and hfov take one value, or one for each sensor, not {given}")
            return default if given is None else given[index] if np.ndim(given) else given

        known = known or Camera()
        return Camera(zoom=choose(self.zooms, known.zoom), hfov=choose(self.hfov, known.hfov))


def _matrix(pose: Any) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat(pose.rotation, scalar_first=True).as_matrix()
    result[:3, 3] = pose.position
    return result
