"""Perfect pictures of placed objects, and their lighting by a lamp that casts shadows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monty_sim.world.environment import Environment
from monty_sim.world.scene import Light, Placement, Scene
from monty_sim.world.values import Camera, Pose

TO_OPENCV = Rotation.from_euler("x", 180, degrees=True)  # Our cameras look along -z, with y up.
SHADOW_MAP = 400  # Pixels along a side.


def _slope(image: np.ndarray, axis: int) -> np.ndarray:
    """The lesser of the steps to a pixel's two neighbours, so that none is taken across an edge."""
    steps = np.diff(image, axis=axis)
    before, after = (np.pad(steps, np.roll([ends, (0, 0)], axis, 0), "edge") for ends in ((1, 0), (0, 1)))
    return np.where(np.abs(before) < np.abs(after), before, after)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors) + 1e-30)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", first, second)


class IdealImage:
    """A picture without light or flaws. Vectors are (3, height, width), in the camera's frame with OpenCV's axes."""

    def __init__(self, images: dict[str, np.ndarray], focal: float) -> None:
        self.depth, self.albedo, self.focal = images["depth"], images["rgba"][..., :3], focal
        self.labels = images["semantic"]  # The placements are numbered from 1.

    @cached_property
    def brightness(self) -> np.ndarray:
        """The albedo's greatest channel."""
        return np.maximum(np.maximum(self.albedo[..., 0], self.albedo[..., 1]), self.albedo[..., 2])

    @cached_property
    def rays(self) -> np.ndarray:
        """Scaled so that z is 1."""
        y, x = ((np.arange(side, dtype=np.float32) - (side - 1) / 2) / self.focal for side in self.depth.shape)
        return np.stack(np.broadcast_arrays(x, y[:, None], np.float32(1)))

    @cached_property
    def normals(self) -> np.ndarray:
        nearness = 1 / np.maximum(self.depth, 1e-6)
        x, y = (self.focal * _slope(nearness, axis) for axis in (1, 0))
        return _unit(np.stack([-x, -y, x * self.rays[0] + y * self.rays[1] - nearness]))

    @cached_property
    def facing(self) -> np.ndarray:
        """The cosine of the angle between the normal and the way to the camera."""
        return -_dot(self.normals, _unit(self.rays))


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A camera in the world, whose principal point is in the middle of its pictures."""

    turn: Rotation
    eye: np.ndarray
    focal: float

    @property
    def to_camera(self) -> Rotation:
        return TO_OPENCV * self.turn.inv()

    def local(self, points: np.ndarray) -> np.ndarray:
        return self.to_camera.apply(points - self.eye)

    def spread(self, points: np.ndarray) -> np.ndarray:
        """The least height and width of a picture that takes in the points."""
        seen = self.local(points)
        return 2 * self.focal * np.abs(seen[:, 1::-1] / np.maximum(seen[:, 2:], 1e-6)).max(axis=0)

    def render(self, placed: Sequence[Placement], height: int, width: int) -> IdealImage:
        views = {"camera": Camera((height, width), zoom=2 * self.focal / width)}
        agent = Pose(tuple(self.eye), self.turn.as_quat(scalar_first=True))
        world = Environment(["camera"], Scene(placed, Light(1, 0)), views=views, agent=agent)
        return IdealImage(world.step()[0][world.agent_id]["camera"], self.focal)


def _reached(ideal: IdealImage, view: Viewpoint, lamp: Viewpoint, casters: Sequence[Placement]) -> np.ndarray:
    """Whether the lamp's light reaches each pixel, by comparison with the depths that the lamp sees."""
    blockers = np.pad(lamp.render(casters, SHADOW_MAP, SHADOW_MAP).depth, 1)
    texel = float(np.linalg.norm(lamp.eye)) / lamp.focal
    points = ideal.rays * ideal.depth + 2 * texel * ideal.normals  # Lifted, so that no surface shades itself.
    turn = (lamp.to_camera * view.to_camera.inv()).as_matrix().astype(np.float32)
    x, y, z = np.tensordot(turn, points, 1) + lamp.local(view.eye).astype(np.float32)[:, None, None]
    scale = lamp.focal / np.maximum(z, 1e-3)
    rows, columns = ((side * scale + SHADOW_MAP / 2 + 1).clip(0, SHADOW_MAP + 1).astype(int) for side in (y, x))
    blocker = blockers[rows, columns]
    return (blocker == 0) | (blocker > z - texel)


def lit(
    ideal: IdealImage, view: Viewpoint, casters: Sequence[Placement], radius: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Colour as (3, height, width) floats with white at 1, and the highlights alone, under a random lamp and the sky.

    The `casters`, which lie within `radius` of the origin, cast shadows. Each placement has a gloss of its own.
    """
    turn = Rotation.from_euler("xz", (random.uniform(5, 65), random.uniform(0, 360)), degrees=True)
    lamp = Viewpoint(turn, turn.apply([0, 0, 8 * radius]), 3.9 * SHADOW_MAP)
    towards, up = view.to_camera.apply([turn.apply([0, 0, 1]), (0, 0, 1)]).astype(np.float32)
    reached = ndimage.uniform_filter(_reached(ideal, view, lamp, casters).astype(np.float32), random.integers(2, 10))
    direct = reached * _dot(ideal.normals, towards).clip(0)
    ambient, sky, count = random.uniform(0.4, 0.85), random.uniform(0, 0.4), ideal.labels.max() + 1
    shade = ambient * (1 + sky * _dot(ideal.normals, up)) + (1.2 - ambient) * direct
    gloss, sharpness = np.array([random.random(count) ** 2.5, random.uniform(4, 16, count) ** 2], np.float32)
    gloss[len(casters) + 1 :] *= 0.4
    halfway = _unit(towards[:, None, None] - _unit(ideal.rays))
    falloff = (sharpness[ideal.labels] * (_dot(ideal.normals, halfway) - 1)).clip(-20)
    glint = reached * gloss[ideal.labels] * np.exp(falloff)
    return np.moveaxis(ideal.albedo, 2, 0).copy() * (shade / 255) + glint, glint
