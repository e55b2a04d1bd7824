"""Cluttered table tops, rendered as a depth camera would see them."""

import colorsys
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.errors import InputError
from monty_sim.frames.flaws import blotches, measured_colour, measured_depth
from monty_sim.frames.frame import Frame
from monty_sim.frames.resting import arrange, rest
from monty_sim.frames.truth import Instance
from monty_sim.objects import Material, Mesh, ObjectLibrary, WorldObject
from monty_sim.objects.shapes.built_in import BUILT_IN
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Light, Placement, Scene
from monty_sim.world.values import Camera, Pose, number, whole_number

HEIGHT, WIDTH = 480, 640
DISTANCES, ELEVATIONS = (0.6, 1.1), (20, 60)  # Of the camera from the objects' middle, in metres and degrees.
FOCAL_LENGTHS = (570, 1070)  # Pixels: from a Kinect's to that of YCB-Video's frames.
TABLE_HEIGHT = 0.75
TO_OPENCV = Rotation.from_euler("x", 180, degrees=True)  # Our cameras look along -z, with y up.


def _candidates(objects: Any) -> list[WorldObject]:
    if objects is not None and (isinstance(objects, str) or not isinstance(objects, Iterable)):
        raise InputError(f"objects must be an ObjectLibrary, or a list of objects or built-in names, not {objects!r}")
    library = objects if isinstance(objects, ObjectLibrary) else ObjectLibrary()
    listed = (library.folder_names or BUILT_IN) if objects is None or objects is library else objects
    return [item if isinstance(item, WorldObject) else library[item] for item in listed]


def _board(half: float, height: float, random: np.random.Generator) -> Placement:
    """A level square of a random colour and grain."""
    colour = colorsys.hsv_to_rgb(random.random(), random.uniform(0, 0.6), random.uniform(0.25, 0.9))
    grain = 1 + random.uniform(0, 0.15) * blotches((256, 256), random.uniform(1, 6), random)
    texture = np.clip(255 * grain[..., None] * colour, 0, 255).astype(np.uint8)
    corners = np.array([(-half, -half, height), (half, -half, height), (half, half, height), (-half, half, height)])
    mesh = Mesh(corners, [(0, 1, 2), (0, 2, 3)], uv=corners[:, :2], materials=[Material(texture=texture)])
    return Placement(WorldObject("board", mesh))


def _viewpoint(points: np.ndarray, random: np.random.Generator) -> tuple[Rotation, np.ndarray, float]:
    """A camera's rotation, position and focal length. It zooms out, within limits, to take in the points."""
    angles = random.normal(0, 3), 90 - random.uniform(*ELEVATIONS), random.uniform(0, 360)
    turn = Rotation.from_euler("zxz", angles, degrees=True)
    eye = np.array([0, 0, points[:, 2].max() / 3]) + turn.apply([0, 0, random.uniform(*DISTANCES)])
    seen = turn.inv().apply(points - eye)
    widest = (np.abs(seen[:, :2] / seen[:, 2:]) / (WIDTH / 2, HEIGHT / 2)).max()
    return turn, eye, float(np.clip(1 / widest, FOCAL_LENGTHS[0], random.uniform(*FOCAL_LENGTHS)))


def _look(scene: Scene, agent: Pose, focal: float, wider: int = 1) -> dict[str, np.ndarray]:
    camera = Camera((HEIGHT * wider, WIDTH * wider), zoom=2 * focal / (WIDTH * wider))
    world = Environment(["camera"], scene, views={"camera": camera}, agent=agent)
    return world.step()[0][world.agent_id]["camera"]


def tabletop(
    objects: ObjectLibrary | Iterable[WorldObject | str] | None = None,
    count: int = 5,
    seed: int = 0,
    *,
    noise: float = 1.0,
    touching: float = 0.5,
) -> tuple[Frame, list[Instance]]:
    """A 640×480 frame of `count` different objects at rest on a table, and the truth about each.

    They are drawn from `objects`: a library's folders, a list, or by default the built-in ones. `touching` is the
    chance that one is pushed against another. `noise` scales the flaws of depth and colour, and 0 leaves none; it
    does not change the scene. An object may be wholly hidden, and then its mask is empty.
    """
    candidates, noise, touching = _candidates(objects), number("noise", noise), number("touching", touching)
    if not candidates:
        raise InputError("there are no objects to put on the table")
    if not (0 <= noise <= 10 and 0 <= touching <= 1):
        raise InputError(f"noise must be from 0 to 10 and touching from 0 to 1, not {noise:g} and {touching:g}")
    random = np.random.default_rng(whole_number("seed", seed, 0, 2**53))
    count = whole_number(f"count, with {len(candidates)} objects to draw from,", count, 1, len(candidates))
    things = [candidates[index] for index in random.permutation(len(candidates))[:count]]

    surfaces = [thing.mesh.vertices[np.unique(thing.mesh.faces)].astype(np.float64) for thing in things]
    turns, positions = zip(*(rest(points, random) for points in surfaces), strict=True)
    shapes = [turn.apply(points) + at for turn, at, points in zip(turns, positions, surfaces, strict=True)]
    shifts = arrange(shapes, touching, random)
    points = np.vstack([shape + shift for shape, shift in zip(shapes, shifts, strict=True)])
    placed = [
        Placement(thing, at + shift, turn.as_quat(scalar_first=True))
        for thing, turn, at, shift in zip(things, turns, positions, shifts, strict=True)
    ]
    table = _board(np.abs(points[:, :2]).max() + random.uniform(0.1, 0.4), 0, random)
    room = [table, _board(3, -TABLE_HEIGHT, random)]
    light = Light(
        random.uniform(0.35, 0.65), random.uniform(0.35, 0.7), (random.normal(0, 0.7), random.normal(0, 0.7), 1)
    )

    facing, eye, focal = _viewpoint(points, random)
    agent, to_camera = Pose(tuple(eye), facing.as_quat(scalar_first=True)), TO_OPENCV * facing.inv()
    seen, truth = _look(Scene(placed + room, light), agent, focal), []
    for index, (at, turn) in enumerate(zip(placed, turns, strict=True)):
        mask, alone = seen["semantic"] == index + 1, _look(Scene([at]), agent, focal, 2)["depth"] > 0
        pose = (to_camera * turn).as_matrix(), to_camera.apply(at.position - eye)
        truth.append(Instance(at.object.name, *pose, mask, float(mask.sum() / max(alone.sum(), mask.sum(), 1))))

    intrinsics = np.array([(focal, 0, (WIDTH - 1) / 2), (0, focal, (HEIGHT - 1) / 2), (0, 0, 1)])
    depth, rgb = seen["depth"], seen["rgba"][..., :3]
    if noise:
        depth, rgb = measured_depth(depth, intrinsics, noise, random), measured_colour(rgb, noise, random)
    return Frame(depth, rgb, intrinsics), truth
