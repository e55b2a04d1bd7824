"""How far a pose is from the true one, up to the object's symmetries, as BOP defines it (Hodaň and others, 2020).

A pose or a symmetry is a 4×4 matrix, in metres.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

FOUND_WITHIN = 0.02  # Metres of ADD-S.
STEPS = 315  # Of a continuous symmetry, as in BOP: no vertex moves by more than 1% of the diameter in one.


def transform(rotation: Any, position: Any) -> np.ndarray:
    """One 4×4 matrix, or a stack of them."""
    matrix = np.zeros((*np.shape(rotation)[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, position, 1
    return matrix


def turned_about(point: Any, rotation: np.ndarray) -> np.ndarray:
    return transform(rotation, point - rotation @ point)


def symmetry_set(discrete: Iterable[np.ndarray] = (), continuous: Iterable[tuple[Any, Any]] = ()) -> np.ndarray:
    """The identity and the discrete ones, each followed by every turn about each (axis, point on it)."""
    angles = np.arange(STEPS) * 2 * np.pi / STEPS
    circles = [
        turned_about(point, Rotation.from_rotvec(np.outer(angles, axis / np.linalg.norm(axis))).as_matrix())
        for axis, point in continuous
    ]
    return (np.concatenate(circles or [np.eye(4)[None]])[:, None] @ np.array([np.eye(4), *discrete])).reshape(-1, 4, 4)


def moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


class TrueShape:
    """An object's vertices and symmetries. An empty stack of symmetries stands for every rotation, as of a ball."""

    def __init__(self, points: np.ndarray, symmetries: np.ndarray | None = None, diameter: float | None = None) -> None:
        self.points, self._diameter = np.asarray(points, float), diameter
        self._symmetries = symmetry_set() if symmetries is None else symmetries

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def diameter(self) -> float:
        """The greatest distance between two vertices, unless it was given."""
        if self._diameter is not None:
            return self._diameter
        outer = self.points
        if len(outer) > 4:
            outer = outer[ConvexHull(outer, qhull_options="QJ").vertices]  # The option admits flat objects.
        return max(float(cdist(outer[i : i + 256], outer[i:]).max()) for i in range(0, len(outer), 256))

    @cached_property
    def middle(self) -> np.ndarray:
        """Of its bounding box."""
        return (self.points.min(axis=0) + self.points.max(axis=0)) / 2

    @cached_property
    def radius(self) -> float:
        """Of the ball round the origin that holds it."""
        return float(np.linalg.norm(self.points, axis=1).max())

    def distance_to(self, place: np.ndarray) -> float:
        """From the nearest vertex."""
        return float(self._tree.query(place)[0])

    def _alike(self, true: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The poses that cannot be told from the true one."""
        if len(self._symmetries):
            return true @ self._symmetries
        return (true @ turned_about(self.middle, true[:3, :3].T @ found[:3, :3]))[None]

    def _greatest_gap(self, true: np.ndarray, found: np.ndarray, seen: Callable[[np.ndarray], np.ndarray]) -> float:
        """The least over the symmetries. A few vertices bound each from below, so that most need no more."""

        def gap(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
            return np.linalg.norm(seen(moved(points, poses)) - seen(moved(points, found)), axis=-1).max(axis=-1)

        poses, least = self._alike(true, found), np.inf
        bounds = gap(self.points[:: len(self.points) // 100 + 1], poses)
        for index in np.argsort(bounds):
            if bounds[index] < least:
                least = min(least, float(gap(self.points, poses[index])))
        return least

    def add_s(self, true: np.ndarray, found: np.ndarray, scale: float = 1.0) -> float:
        """The mean distance from each vertex at the true pose to the nearest at the pose and the scale found."""
        local = (moved(self.points, true) - found[:3, 3]) @ found[:3, :3] / scale
        return scale * float(self._tree.query(local)[0].mean())

    def rotation_error(self, true: np.ndarray, found: np.ndarray) -> float:
        """In degrees."""
        trace = (self._alike(true, found)[:, :3, :3] * found[:3, :3]).sum(axis=(1, 2)).max()
        return float(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))

    def mssd(self, true: np.ndarray, found: np.ndarray) -> float:
        """The maximum symmetry-aware surface distance, in metres."""
        return self._greatest_gap(true, found, lambda points: points)

    def mspd(self, true: np.ndarray, found: np.ndarray, intrinsics: np.ndarray) -> float:
        """The maximum symmetry-aware projection distance, in pixels."""
        with np.errstate(divide="ignore", invalid="ignore"):  # A vertex may lie level with the camera.
            return self._greatest_gap(true, found, lambda points: points @ intrinsics[:2].T / points[..., 2:])
