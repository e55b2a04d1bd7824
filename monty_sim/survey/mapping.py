"""Finding out what is in a scene, by depth alone.

The agent looks once from where it stands. Then, while it has glimpsed some surface that it has not been round, it makes
that place a *station* and looks at it from eight sides. A station is a ball that holds as much of what was glimpsed as
the camera can resolve, since stations that overlap would map the same surface again.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from monty_kernels.frames.cells import CELL, DepthImages, sum_in_cells
from monty_kernels.jit.simd import LANES
from monty_kernels.match.verifying import Pinhole
from monty_sim.frames.planes import dominant_plane
from monty_sim.planning.staging import facing
from monty_sim.survey.focusing import ball_round
from monty_sim.survey.scene_map import SceneMap
from monty_sim.world.values import Camera, Pose

Look = Callable[[Sequence[Pose], Camera], np.ndarray]  # Returns the depth image from each pose, with 0 for nothing.

# These are in matching distances.
SPACING, GLIMPSE_SPACING, PIXEL_PITCH = 0.4, 2.0, 0.22
RADII, MARGIN = (15.0, 120.0), 6.0  # Of a station: the least and the greatest, and its room for unseen far sides.
FLOOR_THICKNESS, STEP = 0.15, 1.0  # What is this near the floor is of it. A greater step in depth gives no normal.
FARTHEST = 1000.0  # From the start. A wall or a landscape beyond is not explored.

FIRST_CAMERA, STATION_ZOOM, STATION_DISTANCE = Camera((256, 256)), 2.6, 3.0  # The last is in a station's radii.
LEAST_FOUND = 0.8  # A station that shows less of what was glimpsed there is blocked, as by walls, and is made smaller.
SIGMAS = 4.0  # Of depth noise, which add to the floor's thickness and to a step.
FLOOR_SPAN, MOST_BELOW = 2.0, 0.05  # A floor is so many times as wide as any known object, and has this share below it.
JUDGES = 800  # Points that choose the floor, or that tell whether a station is blocked.
MOST_STATIONS = 500
AZIMUTHS = np.radians([45, 135, 225, 315, 0, 90, 180, 270])
ZENITHS = np.radians([50] * 4 + [130] * 4), np.radians([35] * 4 + [70] * 4)  # In the open, and over a floor.


def _directions(axis: np.ndarray, has_floor: bool) -> np.ndarray:
    zeniths = ZENITHS[has_floor]
    about_z = np.c_[np.sin(zeniths) * np.cos(AZIMUTHS), np.sin(zeniths) * np.sin(AZIMUTHS), np.cos(zeniths)]
    return Rotation.align_vectors(axis, [0, 0, 1])[0].apply(about_z)


def cells_in_view(
    depths: np.ndarray, poses: Sequence[Pose], camera: Camera, floor: np.ndarray, size: float, step: float
) -> np.ndarray:
    """A CELL for each cube of this size in which the images show something above the floor."""
    (height, width), focal = camera.resolution, camera.resolution[1] / (2 * camera.half_width)
    turns = Rotation.from_quat([pose.rotation for pose in poses], scalar_first=True).as_matrix()
    pinhole = Pinhole(height, width, focal, focal, (width - 1) / 2, (height - 1) / 2, 0.0)
    places = np.array([pose.position for pose in poses])
    images = DepthImages(pinhole, np.asarray(depths, np.float32), places, turns * [1, -1, -1])
    room = 1 << max(depths.size // 32, 2**15).bit_length()
    while True:
        cells = np.zeros(room, CELL)
        if (count := sum_in_cells(images, floor, size, step, np.zeros(2 * room, np.int32), cells)) >= 0:
            return cells[1 : count + 1]
        room *= 4


def _merged(cells: np.ndarray) -> np.ndarray:
    """One for each key, in their order."""
    cells = cells.take(np.argsort(cells["key"], kind="stable"))
    starts = np.flatnonzero(np.diff(cells["key"], prepend=cells["key"][:1] - 1))
    merged = cells.take(starts)
    for name in ("places", "normals", "pixel_count", "normal_count", "seen_from") if len(starts) < len(cells) else ():
        merged[name] = (np.bitwise_or if name == "seen_from" else np.add).reduceat(cells[name], starts)
    return merged


def _places(cells: np.ndarray) -> np.ndarray:
    return cells["places"] / cells["pixel_count"][:, None]


def _normals(cells: np.ndarray) -> np.ndarray:
    return cells["normals"] / cells["normal_count"].clip(1)[:, None]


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


def _thinned(points: np.ndarray, size: float) -> np.ndarray:
    """The first point in each cube of a grid."""
    return points[np.unique(np.floor(points / size).astype(np.int64) @ [2**42, 2**21, 1], return_index=True)[1]]


def _is_within(points: np.ndarray, centre: ArrayLike, radius: float) -> np.ndarray:
    return np.einsum("ij,ij->i", offsets := points - centre, offsets) < radius**2


def _next_station(glimpsed: np.ndarray, most: float, reach: float) -> tuple[np.ndarray, float]:
    """The centre and the radius, up to the `most`, of a ball that holds the first point and as much else as may be."""
    centre, radius = ball_round(glimpsed[_is_within(glimpsed, glimpsed[0], 2 * most)])
    radius, way = min(max(radius + MARGIN * reach, RADII[0] * reach), most), centre - glimpsed[0]
    return glimpsed[0] + way * min(1, (radius - reach) / max(float(np.linalg.norm(way)), 1e-12)), radius


def _share_found(glimpsed: np.ndarray, places: np.ndarray, gap: float) -> float:
    """Of a few glimpsed points, those that some of the places lie near."""
    some = glimpsed[:: len(glimpsed) // JUDGES + 1]
    return float(np.isfinite(KDTree(places[::4], balanced_tree=False).query(some, distance_upper_bound=gap)[0]).mean())


def map_scene(look: Look, start: Pose, reach: float, widest: float, noise: float) -> SceneMap:
    """`reach` is the matching distance, `widest` the largest known object's size, and `noise` that of the depth."""
    step, spacing, coarse = STEP * reach + SIGMAS * noise, SPACING * reach, GLIMPSE_SPACING * reach
    first = cells_in_view(look([start], FIRST_CAMERA), [start], FIRST_CAMERA, np.zeros(4), spacing, 4 * step)
    first = np.c_[_places(first), _normals(first)]
    first = first[_is_within(first[:, :3], start.position, FARTHEST * reach)]
    floor = _floor(first, FLOOR_THICKNESS * reach + SIGMAS * noise, widest)
    backwards = Rotation.from_quat(start.rotation, scalar_first=True).apply([0, 0, 1])
    directions = _directions(backwards if floor is None else floor[:3], floor is not None)
    plane = np.zeros(4) if floor is None else floor
    glimpsed = _thinned(first[first[:, :3] @ plane[:3] + plane[3] >= 0, :3], coarse)
    stations, found, most = list[tuple[np.ndarray, float]](), [np.zeros(0, CELL)], RADII[1] * reach
    while len(glimpsed) and len(stations) < MOST_STATIONS:
        centre, radius = _next_station(glimpsed, most, reach)
        width = 2 * STATION_DISTANCE * radius / STATION_ZOOM
        camera = Camera((LANES * math.ceil(width / (PIXEL_PITCH * reach) / LANES),) * 2, zoom=STATION_ZOOM)
        poses = [facing(centre + STATION_DISTANCE * radius * way, centre) for way in directions]
        cells = cells_in_view(look(poses, camera), poses, camera, plane, spacing, step)
        places, is_covered = _places(cells), _is_within(glimpsed, centre, radius)
        if radius > RADII[0] * reach and _share_found(glimpsed[is_covered], places, coarse) < LEAST_FOUND:
            most = max(radius / 2, RADII[0] * reach)
            continue
        is_near = _is_within(places, centre, radius + coarse)
        found, stations = [*found, cells[is_near]], [*stations, (centre, radius)]
        fresh = _thinned(places[~is_near], coarse)
        for station in stations:
            fresh = fresh[~_is_within(fresh, *station)]
        fresh = fresh[_is_within(fresh, start.position, FARTHEST * reach)]
        glimpsed = _thinned(np.vstack([glimpsed[~is_covered], fresh]), coarse)

    cells = _merged(np.concatenate(found))
    seen_from = (cells["seen_from"][:, None] & 1 << np.arange(len(directions))) > 0
    return SceneMap(_places(cells), _normals(cells), spacing, floor, directions, seen_from)
