"""What an agent has seen of a scene, as points; and how those hang together. Lengths in constants are in spacings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from monty_sim.objects.geometry.topology import components

LINK = 1.8  # Points within this are neighbours.
CREASE = 0.35  # Radians by which two neighbours' normals turn towards each other across a crease.
FEWEST = 8  # Points of anything worth a look.


def _split(points: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The points with each label, the most first."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(points[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return sorted((each for each in groups if len(each) >= FEWEST), key=len, reverse=True)


@dataclass(frozen=True, eq=False)
class SceneMap:
    """The surfaces that an agent has seen, as `points` (n, 3) in the world, about `spacing` metres apart.

    `normals` are shorter than 1 where they are unsure. `floor` is the plane that things rest on, as a normal and an
    offset, or None; its points are left out. The agent looked from the `directions` (8, 3), and `seen_from` (n, 8) says
    from which it saw each point. The methods take and return arrays of indices into `points`.
    """

    points: np.ndarray
    normals: np.ndarray
    spacing: float
    floor: np.ndarray | None
    directions: np.ndarray
    seen_from: np.ndarray

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def _neighbours(self, chosen: np.ndarray) -> np.ndarray:
        """(2, pairs) places in `chosen`."""
        tree = KDTree(self.points[chosen], balanced_tree=False)
        return tree.query_pairs(LINK * self.spacing, output_type="ndarray").T

    def near(self, centre: np.ndarray, radius: float) -> np.ndarray:
        """Return the points within a ball."""
        return np.sort(np.array(self._tree.query_ball_point(centre, radius), np.int64))

    def has_point_near(self, places: np.ndarray, distance: float) -> np.ndarray:
        """Return, for each of these (n, 3) places, whether some point lies within this distance of it."""
        return self._tree.query(places, distance_upper_bound=distance)[0] < distance

    def clumps(self, chosen: np.ndarray) -> list[np.ndarray]:
        """Return these points in groups that have gaps between them, the largest first. Specks are left out."""
        return _split(chosen, components(len(chosen), *self._neighbours(chosen))) if len(chosen) else []

    def pieces(self, clump: np.ndarray) -> list[np.ndarray]:
        """Return a clump cut at its hollow creases, such as form where two objects touch; the largest piece first."""
        (a, b), points, normals = self._neighbours(clump), self.points[clump], self.normals[clump]
        way = points[b] - points[a]
        is_hollow = np.vecdot(normals[a] - normals[b], way) > CREASE * np.linalg.norm(way, axis=1)
        is_smooth = normals.any(axis=1)  # Deep in a crease, no view gives a normal.
        is_smooth[a[is_hollow]] = is_smooth[b[is_hollow]] = False
        is_kept = is_smooth[a] & is_smooth[b]
        labels = components(len(clump), a[is_kept], b[is_kept])
        cores = np.flatnonzero(np.bincount(labels)[labels] >= FEWEST)
        if not len(cores):
            return [clump]
        distances, nearest = KDTree(points[cores], balanced_tree=False).query(points)
        is_claimed = distances < LINK * self.spacing
        return _split(clump[is_claimed], labels[cores[nearest[is_claimed]]])
