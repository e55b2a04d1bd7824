"""Standing objects on a table. Its top is the plane z = 0, and z is up."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from monty_sim.objects import Mesh, WorldObject
from monty_sim.objects.geometry.normals import area_vectors
from monty_sim.world.scene import Placement

NUDGES, NUDGE = 12, 0.12  # An object is tipped so often, by about this many radians, so that it rests on no mere edge.
WIDEST_GAP = 0.08  # Metres.
ON_END = 0.5  # The chance that an object is set down on one end, where it stays if it can, rather than dropped.
FLAT = 0.005  # Metres by which a flat top may be uneven.


class Solid(NamedTuple):
    """A convex hull."""

    corners: np.ndarray
    centre: np.ndarray  # Of its mass.
    planes: np.ndarray  # Of its facets, round that centre.
    longest: np.ndarray  # Its axis.


_solids: weakref.WeakKeyDictionary[Mesh, Solid] = weakref.WeakKeyDictionary()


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


def solid(corners: np.ndarray) -> Solid:
    hull = _hull(corners)
    centre, planes = _centre_of_mass(hull), hull.equations.copy()
    planes[:, 3] += planes[:, :3] @ centre
    return Solid(corners, centre, planes, np.linalg.eigh(np.cov(corners.T))[1][:, -1])


def rest(body: Solid, random: np.random.Generator) -> tuple[Rotation, np.ndarray]:
    """The rotation and position in which a solid, set down at random, comes to rest over the origin."""
    (_, centre, planes, longest), sign = body, random.choice([-1, 1])
    base = _fall(planes, sign * longest if random.random() < ON_END else random.normal(size=3))
    for _ in range(NUDGES):
        base = max(base, _fall(planes, base[:3] + random.normal(0, NUDGE, 3)), key=lambda plane: plane[3])
    turn = Rotation.from_rotvec([0, 0, random.uniform(0, 2 * np.pi)]) * Rotation.align_vectors([0, 0, -1], base[:3])[0]
    return turn, np.array([0, 0, -base[3]]) - turn.apply(centre)


def _clear_from(lines: np.ndarray, way: np.ndarray) -> float:
    """How far the origin must move along `way` to have left a convex polygon behind; 0 if it never meets it."""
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
            overlaps = [_hull((other[:, None] - outline).reshape(-1, 2)).equations for other in placed]
            stops = [(max(_clear_from(lines, way) for lines in overlaps), way) for way in ways]
            distance, way = min(stops, key=lambda stop: stop[0])
            shift[:2] = way * (distance + (random.random() >= touching) * random.uniform(0.01, WIDEST_GAP))
        placed.append(outline + shift[:2])
    corners = np.vstack(placed)
    shifts[:, :2] -= (corners.min(axis=0) + corners.max(axis=0)) / 2
    return shifts


def _solid_of(mesh: Mesh) -> Solid:
    if mesh not in _solids:
        points = np.unique(mesh.vertices[np.unique(mesh.faces)], axis=0).astype(np.float64)
        _solids[mesh] = solid(points[_hull(points).vertices] if len(points) > 4 else np.tile(points, (2, 1)))
    return _solids[mesh]


def _can_carry(mesh: Mesh, turn: Rotation, shape: np.ndarray, load: np.ndarray) -> bool:
    """Whether the mesh, which has this `shape` once turned, is mostly flat on top and not much smaller than a load."""
    up, area = turn.inv().apply([0, 0, 1]), _hull(shape[:, :2]).volume
    heights = mesh.vertices @ up
    top = mesh.faces[(heights[mesh.faces] > heights.max() - FLAT).all(axis=1)]
    flat_area = (area_vectors(mesh.vertices, top) @ up).clip(0).sum()
    return bool(flat_area > 0.6 * area and _hull(load[:, :2]).volume < 1.5 * area)


def set_out(
    things: Sequence[WorldObject], touching: float, random: np.random.Generator, scales: Sequence[float] = ()
) -> tuple[list[Placement], list[np.ndarray]]:
    """The things at rest round the origin, some on top of others, and the corners of each one's convex hull there."""
    scales = scales or [1.0] * len(things)
    solids = [_solid_of(thing.mesh) for thing in things]
    turns, rests = zip(*(rest(each, random) for each in solids), strict=True)
    shapes = [
        s * (turn.apply(each.corners) + at) for turn, at, each, s in zip(turns, rests, solids, scales, strict=True)
    ]
    piles: list[list[int]] = []
    shifts = np.zeros((len(things), 3))
    for index in random.permutation(len(things)):
        bare = [pile for pile in piles if len(pile) == 1] if random.random() < touching / 2 else []
        for pile in bare:
            if _can_carry(
                things[pile[0]].mesh, turns[pile[0]], *(shapes[i] / scales[pile[0]] for i in (pile[0], index))
            ):
                shifts[index, 2] = shapes[pile[0]][:, 2].max()
                pile.append(index)
                break
        else:
            piles.append([index])
    together = [np.vstack([shapes[index] for index in pile]) for pile in piles]
    for pile, shift in zip(piles, arrange(together, touching, random), strict=True):
        shifts[pile] += shift
    placed = [
        Placement(thing, scale * at + shift, turn.as_quat(scalar_first=True), (scale,) * 3)
        for thing, turn, at, shift, scale in zip(things, turns, rests, shifts, scales, strict=True)
    ]
    return placed, [shape + shift for shape, shift in zip(shapes, shifts, strict=True)]
