"""Turning the agents' attention to some points of a map."""

import itertools

import numpy as np

from monty_kernels.policy.region import VOXELS
from monty_sim.planning.staging import facing
from monty_sim.survey.scene_map import SceneMap
from monty_sim.world.values import Pose

VOXEL_SIZE, CLOSEST = 1.25, 10.0  # In spacings: the least side of a voxel, and the least distance of a viewpoint.
STANDING_BACK = 1.6  # In radii of what is attended, for a view finder with no zoom.
_AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ [VOXELS**2, VOXELS, 1]


def ball_round(points: np.ndarray) -> tuple[np.ndarray, float]:
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return centre, float(np.linalg.norm(points - centre, axis=1).max())


def mark(region: np.ndarray, seen: SceneMap, chosen: np.ndarray) -> None:
    """Fill a REGION with the voxels of these points, and with those next to them that hold no other point."""
    points = seen.points[chosen]
    (centre, radius), extent = ball_round(points), np.ptp(points, axis=0).max()
    size = max(VOXEL_SIZE * seen.spacing, extent / (VOXELS - 4))
    origin, marks = centre - size * VOXELS / 2, np.zeros(VOXELS**3, np.uint8)
    others = ((seen.points[seen.near(centre, radius + 4 * size)] - origin) // size).astype(int)
    others = others[((others >= 0) & (others < VOXELS)).all(axis=1)]
    own = ((points - origin) // size).astype(int) @ [VOXELS**2, VOXELS, 1]
    marks[own[:, None] + _AROUND], marks[others @ [VOXELS**2, VOXELS, 1]], marks[own] = 1, 0, 1
    region["origin"], region["voxel_size"], region["marks"] = origin, size, marks.reshape((VOXELS,) * 3)
    region["radius"], region["floor"] = radius + 4 * size, 0 if seen.floor is None else seen.floor


def viewpoints(seen: SceneMap, chosen: np.ndarray, zoom: float) -> tuple[list[Pose], list[np.ndarray]]:
    """Poses from which all these points are in view, the one that shows most first; and a central point from each."""
    points, shown = seen.points[chosen], seen.seen_from[chosen]
    centre, radius = ball_round(points)
    distance, poses, central = max(STANDING_BACK * zoom * radius, CLOSEST * seen.spacing), [], []
    for side in np.argsort(-shown.sum(axis=0), kind="stable"):
        way, offsets = seen.directions[side], points - centre
        astray = np.linalg.norm(offsets - np.outer(offsets @ way, way), axis=1) + 2 * radius * ~shown[:, side]
        poses.append(facing(centre + distance * way, centre))
        central.append(points[astray.argmin()])
    return poses, central
