"""Made-up things for rendered table tops: objects that are in no memory, and the room round them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from monty_sim.frames.patterns import texture
from monty_sim.objects import Material, Mesh, WorldObject
from monty_sim.objects.geometry.normals import area_vectors, unit
from monty_sim.objects.shapes.surfaces import Surface, cube_sides, curve, join, revolve, rounded_box
from monty_sim.world.scene import Placement

SIZES = (0.03, 0.3)  # Metres, of an object's longest side.
FARTHEST_WALL = 3.0  # Metres from the middle of the table.


def _textured(surface: Surface, image: np.ndarray, width: float) -> Mesh:
    """The image, repeating every `width` metres, is projected on each triangle along the axis that it most faces."""
    areas = area_vectors(*surface)
    has_area = np.linalg.norm(areas, axis=1) > 1e-9 * np.abs(areas).max()
    points, normals = surface.points[surface.faces[has_area].ravel()], unit(areas[has_area]).repeat(3, axis=0)
    across = np.array([(2, 1), (0, 2), (0, 1)])[np.abs(normals).argmax(axis=1)]
    uv, faces = np.take_along_axis(points, across, 1) / width + 0.5, np.arange(len(points)).reshape(-1, 3)
    return Mesh.prepared(vertices=points, faces=faces, normals=normals, uv=uv, materials=[Material(texture=image)])


def _box(low: ArrayLike, high: ArrayLike) -> Surface:
    points, faces = cube_sides((1, 1, 1))
    return Surface(np.where(points < 0, low, high), faces)


def _part(random: np.random.Generator) -> Surface:
    """A simple shape about the origin, which reaches about 1 from it."""
    kind, radius = random.choice(["box", "book", "cylinder", "bottle", "cup", "turned", "blob"]), random.uniform(0.2, 1)
    if kind in ("box", "book"):
        half = np.array([1, random.uniform(0.4, 1), radius * (0.2 if kind == "book" else 0.8)])
        return _box(-half, half) if random.random() < 0.6 else rounded_box(half, half.min() / 2, (12, 12, 12))
    if kind == "blob":
        points, faces = rounded_box((1, 1, 1), 1, (12, 12, 12))
        bumps = np.sin(points @ random.normal(0, 2.5, (3, 6)) + random.uniform(0, 7, 6)).sum(axis=1, keepdims=True)
        return Surface(points * np.exp(random.uniform(0, 0.2) * bumps) * (1, radius, random.uniform(0.5, 1)), faces)
    if kind == "cylinder":
        side = np.array([(radius, -1), (radius, 1)])
    elif kind == "bottle":
        neck, shoulder = radius * random.uniform(0.1, 0.35), random.uniform(-0.1, 0.6)
        side = curve([(radius / 2, -1), (radius / 2, shoulder), (neck, shoulder + 0.2), (neck, 1)], 20)
    elif kind == "cup":
        foot, rim = radius * random.uniform(0.6, 1.4), radius * 1.4
        side = np.array([(foot, -1), (rim, 1), (0.92 * rim, 1), (0.92 * foot, -0.9)])
    else:
        side = curve(np.c_[radius * random.uniform(0.3, 1, 5), np.linspace(-1, 1, 5)], 20)
    points, faces = revolve(np.vstack([(0, -1), side, (0, side[-1, 1])]), 48)
    return Surface(points * np.where(random.random(3) < 0.2, random.uniform(0.4, 0.8, 3), 1), faces)


def made_up(random: np.random.Generator) -> WorldObject:
    """A box, book, cylinder, bottle, cup, other surface of revolution or blob, or a union of up to four."""
    parts = [_part(random)]
    for _ in range(random.choice(4, p=(0.65, 0.15, 0.1, 0.1))):
        (points, faces), turn = _part(random), Rotation.from_euler("xyz", random.integers(4, size=3) * np.pi / 2)
        joint = 0.8 * random.choice(parts[0].points)
        parts.append(Surface(turn.apply(points) * random.uniform(0.3, 0.9) + joint, faces))
    (points, faces), size = join(*parts), random.triangular(SIZES[0], 0.12, SIZES[1])
    image = texture(random.choice(["plain", "grained", "printed"], p=(0.35, 0.1, 0.55)), random)
    surface = Surface(points * size / np.ptp(points, axis=0).max(), faces)
    return WorldObject("unknown", _textured(surface, image, size * random.uniform(0.7, 1.5)))


def room(reach: float, eye: np.ndarray, random: np.random.Generator) -> list[Placement]:
    """A table whose top is at z = 0 and extends past `reach`, a floor, walls round the `eye`, and furniture."""
    heading = Rotation.from_euler("z", np.arctan2(-eye[1], -eye[0]) + random.uniform(-0.8, 0.8))
    eye, floor = heading.inv().apply(eye), -random.uniform(0.4, 0.9)  # From here on, the camera looks roughly along x.
    near, far = reach + random.uniform(0.02, 0.5, (2, 2))
    low = np.r_[np.minimum(-near, eye[:2]) - random.uniform(0.05, 2, 2), floor - 0.01]
    gaps = np.maximum(FARTHEST_WALL - far, 0) * random.random(2) ** 1.5
    high = np.r_[np.maximum(far, eye[:2] + 0.05) + gaps, eye[2] + 2]
    walls = _box(low, high)
    surfaces = [
        _box((*-near, -0.04), (*far, 0)),
        _box(low, (*high[:2], floor)),
        Surface(walls.points, walls.faces[:, ::-1]),
    ]
    for _ in range(random.integers(2, 9)):
        corner = np.array([random.uniform(far[0], high[0]), random.uniform(-1.8, 1.2), floor])
        corner[2] += random.uniform(0, 1.2) * (random.random() < 0.3)  # A shelf.
        surfaces.append(_box(corner, corner + random.uniform(0.03, (0.7, 0.9, 1.6))))
    kinds = random.choice(["plain", "grained", "printed", "markers"], len(surfaces), p=(0.3, 0.35, 0.25, 0.1))
    meshes = [
        _textured(surface, texture(kind, random, vivid=0.6), random.uniform(0.25, 0.7))
        for surface, kind in zip(surfaces, kinds, strict=True)
    ]
    return [Placement(WorldObject("room", mesh), rotation=heading.as_quat(scalar_first=True)) for mesh in meshes]
