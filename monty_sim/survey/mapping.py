"""Finding out what is in a scene, by depth alone.

The agent looks once from where it stands. Then, while it has glimpsed some surface that it has not been round, it makes
that place a *station* and looks at it from eight sides. So the work follows the surfaces, however far they spread.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from monty_sim.frames.planes import dominant_plane
from monty_sim.objects.geometry.normals import unit
from monty_sim.planning.staging import facing
from monty_sim.survey.scene_map import SceneMap
from monty_sim.world.values import Camera, Pose

Look = Callable[[Sequence[Pose], Camera], np.ndarray]  # Returns the depth image from each pose, with 0 for nothing.

# These are in matching distances.
SPACING, STATION_RADIUS, STATION_DISTANCE = 0.4, 15.0, 45.0
FLOOR_THICKNESS, STEP = 0.15, 1.0  # What is this near the floor is of it. A greater step in depth gives no normal.
FARTHEST = 1000.0  # From the start. A wall or a landscape beyond is not explored.

FIRST_CAMERA, STATION_CAMERA = Camera((256, 256)), Camera((160, 160), zoom=2.6)
SIGMAS = 4.0  # Of depth noise, which add to the floor's thickness and to a step.
FLOOR_SPAN, MOST_BELOW = 2.0, 0.05  # A floor is so many times as wide as any known object, and has this share below it.
JUDGES = 800  # Points that choose the floor.
MOST_STATIONS = 2000
AZIMUTHS = np.radians([45, 135, 225, 315, 0, 90, 180, 270])
ZENITHS = np.radians([50] * 4 + [130] * 4), np.radians([35] * 4 + [70] * 4)  # In the open, and over a floor.


def _directions(axis: np.ndarray, has_floor: bool) -> np.ndarray:
    zeniths = ZENITHS[has_floor]
    about_z = np.c_[np.sin(zeniths) * np.cos(AZIMUTHS), np.sin(zeniths) * np.sin(AZIMUTHS), np.cos(zeniths)]
    return Rotation.align_vectors(axis, [0, 0, 1])[0].apply(about_z)


def surface_points(depth: np.ndarray, pose: Pose, camera: Camera, floor: np.ndarray, step: float) -> np.ndarray:
    """(n, 6): the place and the normal of each pixel above the floor. On an outline, the normal is zero."""
    (height, width), turn = depth.shape, Rotation.from_quat(pose.rotation, scalar_first=True).as_matrix()
    pitch = 2 * camera.half_width / width
    x, y = (np.arange(width) - (width - 1) / 2) * pitch, ((height - 1) / 2 - np.arange(height)) * pitch
    up = floor[:3] @ turn
    heights = depth * (up[0] * x + up[1] * y[:, None] - up[2]) + floor[:3] @ pose.position + floor[3]
    rows, columns = np.nonzero(((depth > 0) & (heights >= 0))[1:-1, 1:-1])
    rows, columns = rows + 1, columns + 1
    z, (x, y) = depth[rows, columns], (x[columns], y[rows])
    rises = np.array([depth[rows + i, columns + j] - z for i, j in ((0, 1), (0, -1), (-1, 0), (1, 0))])
    by_x, by_y = (rises[::2] - rises[1::2]) / (2 * pitch)
    normals = unit(np.c_[by_x, by_y, z + x * by_x + y * by_y]) * (np.abs(rises).max(axis=0) < step)[:, None]
    return np.c_[np.c_[x * z, y * z, -z] @ turn.T + pose.position, normals @ turn.T]


def _floor(seen: np.ndarray, thickness: float, widest: float) -> np.ndarray | None:
    """The plane under all else, if there is one that is too wide to be an object's."""
    judges = seen[seen[:, 3:].any(axis=1)]
    judges = np.random.default_rng(0).permutation(judges[:: len(judges) // JUDGES + 1])
    if len(judges) < JUDGES // 8:
        return None
    plane = dominant_plane(judges, np.full(len(judges), thickness / 2)).astype(float)
    heights = judges[:, :3] @ plane[:3] + plane[3]
    on = judges[np.abs(heights) < thickness, :3]
    is_wide = len(on) > len(judges) / 4 and np.linalg.norm(np.ptp(on, axis=0)) > FLOOR_SPAN * widest
    return plane - [0, 0, 0, thickness] if is_wide and (heights < -thickness).mean() < MOST_BELOW else None


def _cells(points: np.ndarray, size: float) -> np.ndarray:
    """A number for each cube of a grid."""
    return np.floor(points / size).astype(np.int64) @ [2**42, 2**21, 1]


def _thinned(points: np.ndarray, size: float) -> np.ndarray:
    return points[np.unique(_cells(points, size), return_index=True)[1]]


def _is_within(points: np.ndarray, centre: ArrayLike, radius: float) -> np.ndarray:
    return np.einsum("ij,ij->i", offsets := points - centre, offsets) < radius**2


def _next_station(glimpsed: np.ndarray, radius: float) -> np.ndarray:
    """A place within the radius of the first point, and of as much else as may be."""
    near = glimpsed[_is_within(glimpsed, glimpsed[0], 2 * radius)]
    way = near.mean(axis=0) - glimpsed[0]
    return glimpsed[0] + way * min(1, 0.9 * radius / max(float(np.linalg.norm(way)), 1e-12))


def map_scene(look: Look, start: Pose, reach: float, widest: float, noise: float) -> SceneMap:
    """`reach` is the matching distance, `widest` the largest known object's size, and `noise` that of the depth."""
    step, radius, spacing = STEP * reach + SIGMAS * noise, STATION_RADIUS * reach, SPACING * reach
    first = surface_points(look([start], FIRST_CAMERA)[0], start, FIRST_CAMERA, np.zeros(4), 4 * step)
    first = first[_is_within(first[:, :3], start.position, FARTHEST * reach)]
    floor = _floor(first, FLOOR_THICKNESS * reach + SIGMAS * noise, widest)
    backwards = Rotation.from_quat(start.rotation, scalar_first=True).apply([0, 0, 1])
    directions = _directions(backwards if floor is None else floor[:3], floor is not None)
    plane = np.zeros(4) if floor is None else floor
    glimpsed = _thinned(first[first[:, :3] @ plane[:3] + plane[3] >= 0, :3], 2 * reach)
    stations, found, sides = np.zeros((0, 3)), [np.zeros((0, 6))], [np.zeros(0, int)]
    while len(glimpsed) and len(stations) < MOST_STATIONS:
        station = _next_station(glimpsed, radius)
        poses = [facing(station + STATION_DISTANCE * reach * way, station) for way in directions]
        images = zip(look(poses, STATION_CAMERA), poses, strict=True)
        views = [surface_points(depth, pose, STATION_CAMERA, plane, step) for depth, pose in images]
        seen, side = np.vstack(views), np.repeat(np.arange(len(views)), list(map(len, views)))
        is_near = _is_within(seen[:, :3], station, radius + 2 * reach)
        found, sides, stations = [*found, seen[is_near]], [*sides, side[is_near]], np.vstack([stations, station])
        fresh = _thinned(seen[~is_near, :3], 2 * reach)
        is_in_range = _is_within(fresh, start.position, FARTHEST * reach)
        fresh = fresh[is_in_range & (KDTree(stations).query(fresh)[0] >= radius)]
        glimpsed = _thinned(np.vstack([glimpsed[~_is_within(glimpsed, station, radius)], fresh]), 2 * reach)

    seen = np.vstack(found)
    _, cell, counts = np.unique(_cells(seen[:, :3], spacing), return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(cell, column, len(counts)) for column in seen.T])
    with_normals = np.bincount(cell, seen[:, 3:].any(axis=1), len(counts)).clip(1)
    seen_from = np.zeros((len(counts), len(directions)), bool)
    seen_from[cell, np.concatenate(sides)] = True
    points, normals = sums[:, :3] / counts[:, None], sums[:, 3:] / with_normals[:, None]
    return SceneMap(points, normals, spacing, floor, directions, seen_from)
