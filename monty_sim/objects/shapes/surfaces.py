"""Closed surfaces made by code, from which primitives and built-in objects are put together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.objects.geometry.normals import area_vectors, mean_normals, unit
from monty_sim.objects.geometry.topology import has_three_corners, unique_rows


class Surface(NamedTuple):
    points: np.ndarray
    faces: np.ndarray

    @property
    def normals(self) -> np.ndarray:
        return mean_normals(self.points, self.faces, self.faces)

    def moved(self, offset: ArrayLike) -> "Surface":
        return Surface(self.points + np.asarray(offset), self.faces)

    def scaled(self, factors: ArrayLike) -> "Surface":
        return Surface(self.points * np.asarray(factors), self.faces)


def join(*surfaces: Surface) -> Surface:
    starts = np.cumsum([0] + [len(surface.points) for surface in surfaces[:-1]])
    faces = [surface.faces + start for surface, start in zip(surfaces, starts, strict=True)]
    return Surface(np.concatenate([surface.points for surface in surfaces]), np.concatenate(faces))


def _grid_faces(index: np.ndarray) -> np.ndarray:
    """Two triangles for each cell of a grid of point indices."""
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def loft(rings: np.ndarray) -> Surface:
    """A skin over (rings, segments, 3) points. The end rings are poles; a repeated ring is a crease."""
    count, segments = rings.shape[:2]
    points = np.concatenate([rings[0, :1], rings[1:-1].reshape(-1, 3), rings[-1, :1]])
    index = (np.arange(count * segments) - segments + 1).clip(0, len(points) - 1).reshape(count, segments)
    faces = _grid_faces(np.concatenate([index, index[:, :1]], axis=1))
    apart = (rings[1:] != rings[:-1]).any(axis=(1, 2))
    faces = faces[has_three_corners(faces) & np.repeat(apart, 2 * segments)]
    volume = np.sum(points[faces[:, 0]] * area_vectors(points, faces))
    return Surface(points, faces if volume > 0 else faces[:, ::-1])


def circle(segments: int) -> tuple[np.ndarray, np.ndarray]:
    angles = np.linspace(0, 2 * np.pi, segments, endpoint=False)
    return np.cos(angles), np.sin(angles)


def revolve(profile: np.ndarray, segments: int) -> Surface:
    """Turn rows of (radius, y), which start and end on the axis, about Y."""
    cos, sin = circle(segments)
    radius, y = profile[:, :1], profile[:, 1:]
    return loft(np.stack(np.broadcast_arrays(radius * cos, y, radius * sin), axis=-1))


def cylinder(radius: float, half_length: float, cells: int, rows: int, segments: int) -> Surface:
    """A cylinder along Y, with this many `cells` from the axis to the rim, and `rows` of them on its side."""
    top = np.linspace((0, half_length), (radius, half_length), cells + 1)
    side = np.linspace((radius, half_length), (radius, -half_length), rows + 1)
    return revolve(np.concatenate([top, side, top[::-1] * (1, -1)]), segments)


def tube(path: np.ndarray, radii: np.ndarray, segments: int) -> Surface:
    """A tube along (x, y) points, whose radii in that plane and along Z fall to zero at both ends."""
    cos, sin = circle(segments)
    centres = np.pad(path, ((0, 0), (0, 1)))
    sideways = np.cross(unit(np.gradient(centres, axis=0)), (0, 0, 1))
    across = (radii[:, :1] * cos)[..., None] * sideways[:, None]
    return loft(centres[:, None] + across + (radii[:, 1:] * sin)[..., None] * (0, 0, 1))


def curve(corners: ArrayLike, count: int, rounds: int = 4) -> np.ndarray:
    """`count` evenly spaced points along a polyline whose corners are rounded off by Chaikin's method."""
    points = np.asarray(corners, float)
    for _ in range(rounds):
        cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.vstack([points[0], *cuts, points[-1]])
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    return np.stack([np.interp(np.linspace(0, along[-1], count), along, x) for x in points.T], axis=1)


def cube_sides(cells: tuple[int, int, int]) -> Surface:
    """Six separate grids that make the cube from -1 to 1, with this many cells along each axis."""
    lattice = np.stack(np.meshgrid(*(np.linspace(-1, 1, n + 1) for n in cells), indexing="ij"), axis=-1)
    sides = []
    for axis in range(3):
        turned = lattice.transpose(axis, (axis + 1) % 3, (axis + 2) % 3, 3)
        for grid in (turned[0, ::-1], turned[-1]):
            index = np.arange(grid.size // 3).reshape(grid.shape[:2])
            sides.append(Surface(grid.reshape(-1, 3), _grid_faces(index)))
    return join(*sides)


def rounded_box(half: ArrayLike, radius: float, cells: tuple[int, int, int]) -> Surface:
    """A box with these half extents and round edges. With the radius as large as they are, it is a ball."""
    sides = cube_sides(cells)
    distinct, welded = unique_rows(sides.points)
    points = sides.points[distinct] * np.asarray(half)
    core = points.clip(radius - np.asarray(half), np.asarray(half) - radius)
    return Surface(core + radius * unit(points - core), welded[sides.faces])
