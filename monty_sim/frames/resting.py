"""Standing objects on a table. Its top is the plane z = 0, and z is up."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

NUDGES, NUDGE = 12, 0.12  # An object is tipped so often, by about this many radians, so that it rests on no mere edge.
WIDEST_GAP = 0.08  # Metres.


def _hull(points: np.ndarray) -> ConvexHull:
    return ConvexHull(points, qhull_options="QJ")  # Joggled, so that a flat object has one too.


def _exit(planes: np.ndarray, direction: np.ndarray) -> int:
    """Of the planes round the origin, as (normal, -distance), the one through which a ray leaves."""
    return int(np.argmax(planes[:, :-1] @ direction / np.maximum(-planes[:, -1], 1e-12)))


def _fall(planes: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The plane on which a body ends up: it tips until its centre lies over the facet that it stands on."""
    facet = _exit(planes, down)
    while planes[following := _exit(planes, planes[facet, :3]), 3] > planes[facet, 3]:
        facet = following
    return planes[facet]


def _centre_of_mass(hull: ConvexHull) -> np.ndarray:
    inside = hull.points[hull.vertices].mean(axis=0)
    corners = hull.points[hull.simplices] - inside
    return inside + np.average(corners.sum(axis=1) / 4, axis=0, weights=np.abs(np.linalg.det(corners)) + 1e-30)


def rest(points: np.ndarray, random: np.random.Generator) -> tuple[Rotation, np.ndarray]:
    """The rotation and position in which the points' convex hull, dropped at random, comes to rest over the origin."""
    hull = _hull(points)
    centre, planes = _centre_of_mass(hull), hull.equations.copy()
    planes[:, 3] += planes[:, :3] @ centre
    base = _fall(planes, random.normal(size=3))
    for _ in range(NUDGES):
        base = max(base, _fall(planes, base[:3] + random.normal(0, NUDGE, 3)), key=lambda plane: plane[3])
    turn = Rotation.from_rotvec([0, 0, random.uniform(0, 2 * np.pi)]) * Rotation.align_vectors([0, 0, -1], base[:3])[0]
    return turn, np.array([0, 0, -base[3]]) - turn.apply(centre)


def _clear_from(placed: np.ndarray, outline: np.ndarray, way: np.ndarray) -> float:
    """How far an outline must move along `way` to have left another behind; 0 if it never meets it."""
    lines = _hull((placed[:, None] - outline).reshape(-1, 2)).equations
    speed, room = lines[:, :2] @ way, -lines[:, 2]
    leaves, enters = (room[speed > 0] / speed[speed > 0]).min(), (room[speed < 0] / speed[speed < 0]).max()
    return max(leaves, 0.0) if enters < leaves else 0.0


def arrange(shapes: Sequence[np.ndarray], touching: float, random: np.random.Generator) -> np.ndarray:
    """A shift along the table for each cloud of points, so that they crowd round the origin and none overlaps.

    Each slides in from a random side until, seen from above, its convex outline meets another. With probability
    `touching` it stays there, and otherwise it keeps a gap.
    """
    placed: list[np.ndarray] = []
    shifts = np.zeros((len(shapes), 3))
    for shift, points in zip(shifts, shapes, strict=True):
        outline = points[_hull(points[:, :2]).vertices, :2]
        if placed:
            ways = [np.array([np.cos(angle), np.sin(angle)]) for angle in random.uniform(0, 2 * np.pi, 3)]
            stops = [(max(_clear_from(other, outline, way) for other in placed), way) for way in ways]
            distance, way = min(stops, key=lambda stop: stop[0])
            shift[:2] = way * (distance + (random.random() >= touching) * random.uniform(0.01, WIDEST_GAP))
        placed.append(outline + shift[:2])
    corners = np.vstack(placed)
    shifts[:, :2] -= (corners.min(axis=0) + corners.max(axis=0)) / 2
    return shifts
