"""Learning an object's skin from views of it on all sides."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.kinematics.body import SENSOR
from monty_sim.memory.skin import Skin
from monty_sim.objects import WorldObject
from monty_sim.world.arrays import WorldArrays
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.scene import Light, Placement, Scene
from monty_sim.world.values import Camera, Pose, Vec

ACROSS = 72  # Points along the diagonal of the object's box: one every 2 mm on a mug.
PIXELS = 112  # Along a view's side.
DISTANCE = 3.0  # Of the camera from the object's middle, in diagonals.
LEAST_FACING = 0.3  # A surface that is seen more nearly edge-on, or a step in depth, has no sound normal.

# The camera looks from each face and each corner of a cube, as Monty's pretraining does.
_SIDES = [side for side in itertools.product((-1, 0, 1), repeat=3) if np.count_nonzero(side) in (1, 3)]
_TURNS = Rotation.concatenate([Rotation.align_vectors(side, (0, 0, 1))[0] for side in _SIDES])


def _views(placement: Placement) -> tuple[np.ndarray, np.ndarray]:
    """Each view's points in its camera's frame, and their colours, for an object whose box has a diagonal of 1."""
    camera = Camera((PIXELS, PIXELS), zoom=2 * DISTANCE / 1.05)
    poses = zip(_TURNS.apply((0, 0, DISTANCE)), _TURNS.as_quat(scalar_first=True), strict=True)
    bodies = np.hstack([body_array(Pose(*pose)) for pose in poses])
    sensors = np.array([[sensor_row(Pose(), camera)]] * len(bodies), SENSOR)
    instances = Scene([placement], Light(ambient=1, diffuse=0))._instances[None].repeat(len(bodies), axis=0)
    seen = WorldArrays(bodies, sensors, instances).observe(0, ("depth", "rgba"))
    rows, columns = (np.indices(camera.resolution) - (PIXELS - 1) / 2) * 2 * camera.half_width / PIXELS
    rays = np.dstack([columns, -rows, -np.ones_like(rows)]).astype(np.float32)
    return seen["depth"][..., None] * rays, seen["rgba"][..., :3]


def photographed(thing: WorldObject, scale: Vec) -> Skin | None:
    """The mean of the pixels that fall in each small cube and face one way. None if no view shows a surface."""
    mesh, rest = thing.at_scale(scale)
    low, high = mesh.bounds * rest
    if not (diagonal := float(np.linalg.norm(high - low))):
        return None
    middle = (low + high) / 2
    points, rgb = _views(
        Placement(WorldObject(thing.name, mesh), -middle / diagonal, scale=tuple(np.divide(rest, diagonal)))
    )
    view, row, column = np.nonzero(points[..., 2])
    normals = np.cross(
        points[view, row + 1, column] - points[view, row - 1, column],
        points[view, row, column + 1] - points[view, row, column - 1],
    )
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-20)
    if not (is_sound := normals[:, 2] > LEAST_FACING).any():
        return None
    view, row, column = view[is_sound], row[is_sound], column[is_sound]
    turns = _TURNS.as_matrix()[view]
    location = np.einsum("nij,nj->ni", turns, points[view, row, column] + (0, 0, DISTANCE))
    normals = np.einsum("nij,nj->ni", turns, normals[is_sound])
    faces = np.hstack([normals, -normals]).argmax(axis=1)  # So that the two sides of a thin wall stay apart.
    cubes = np.floor(location * ACROSS).astype(int) @ (2 * ACROSS) ** np.arange(3)
    _, members, counts = np.unique(6 * cubes + faces, return_inverse=True, return_counts=True)
    location, normals, rgb = (
        np.column_stack([np.bincount(members, each) / counts for each in array.T])
        for array in (location, normals, rgb[view, row, column])
    )
    return Skin(middle + diagonal * location, normals / np.linalg.norm(normals, axis=1, keepdims=True), rgb.round())
