"""Cluttered table tops, rendered as a depth camera would see them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.errors import InputError
from monty_sim.frames.flaws import measured_colour, measured_depth, reprinted
from monty_sim.frames.frame import Frame, Instance
from monty_sim.frames.ideal_images import Viewpoint, lit
from monty_sim.frames.loose_masks import checked_kind, loosened
from monty_sim.frames.props import made_up, room
from monty_sim.frames.resting import set_out
from monty_sim.objects import ObjectLibrary, WorldObject
from monty_sim.objects.shapes.built_in import BUILT_IN
from monty_sim.world.scene import Placement
from monty_sim.world.values import number, whole_number

HEIGHT, WIDTH = 480, 640
DISTANCES, ELEVATIONS = (0.4, 1.4), (10, 75)  # Of the camera from the objects' middle, in metres and degrees.
FOCAL_LENGTHS = (520, 1070)  # Pixels: from a Kinect's to that of YCB-Video's frames.
MOST_UNKNOWN = 50
BARE = np.array([(-0.2, -0.2, 0), (0.2, 0.2, 0)])  # What the camera takes in of an empty table.


def _candidates(objects: Any) -> list[WorldObject]:
    if objects is not None and (isinstance(objects, str) or not isinstance(objects, Iterable)):
        raise InputError(f"objects must be an ObjectLibrary, or a list of objects or built-in names, not {objects!r}")
    library = objects if isinstance(objects, ObjectLibrary) else ObjectLibrary()
    listed = (library.folder_names or BUILT_IN) if objects is None or objects is library else objects
    return [item if isinstance(item, WorldObject) else library[item] for item in listed]


def _viewpoint(points: np.ndarray, radius: float, random: np.random.Generator) -> Viewpoint:
    """A camera outside the `radius` of the points. It zooms out, within limits, to take in nearly all of them."""
    roll = random.normal(0, random.choice([3, 20, 90], p=(0.7, 0.15, 0.15)))
    turn = Rotation.from_euler("zxz", (roll, 90 - random.uniform(*ELEVATIONS), random.uniform(0, 360)), degrees=True)
    aim = np.array([*random.uniform(-0.06, 0.06, 2), points[:, 2].max() / 3])
    eye = aim + turn.apply([0, 0, random.uniform(*np.maximum(DISTANCES, 1.5 * radius + 0.1))])
    fitting = 1.1 / (Viewpoint(turn, eye, 1).spread(points) / (HEIGHT, WIDTH)).max()
    return Viewpoint(turn, eye, float(np.clip(fitting, FOCAL_LENGTHS[0], random.uniform(*FOCAL_LENGTHS))))


def _whole_area(at: Placement, corners: np.ndarray, view: Viewpoint) -> int:
    """The pixels that an object would cover alone, in a picture of up to twice the frame's height and width."""
    height, width = 2 * np.minimum(view.spread(corners) // 2 + 1, (HEIGHT, WIDTH)).astype(int)
    return int(np.count_nonzero(view.render([at], height, width).labels))


def tabletop(
    objects: ObjectLibrary | Iterable[WorldObject | str] | None = None,
    count: int = 5,
    seed: int = 0,
    *,
    noise: float = 1.0,
    touching: float = 0.5,
    unknown: int = 0,
    masks: str = "true",
) -> tuple[Frame, list[Instance]]:
    """A 640×480 frame of `count` different objects at rest on a table in a room, and the truth about each.

    They are drawn from `objects`: a library's folders, a list, or by default the built-in ones. Among them stand
    `unknown` made-up objects, which the truth leaves out. `touching` is the chance that one is pushed against another.
    `noise` scales the flaws of depth and colour, and 0 leaves none; it does not change the scene. `masks` may be
    "true", "loose" or "box", and changes only the masks. An object may be wholly hidden, and then its mask is empty.
    """
    candidates, noise, touching = _candidates(objects), number("noise", noise), number("touching", touching)
    unknown, masks = whole_number("unknown", unknown, 0, MOST_UNKNOWN), checked_kind(masks)
    if not candidates and not unknown:
        raise InputError("there are no objects to put on the table")
    if not (0 <= noise <= 10 and 0 <= touching <= 1):
        raise InputError(f"noise must be from 0 to 10 and touching from 0 to 1, not {noise:g} and {touching:g}")
    random, for_flaws, for_masks = np.random.default_rng(whole_number("seed", seed, 0, 2**53)).spawn(3)
    count = whole_number(f"count, with {len(candidates)} objects to draw from,", count, 0, len(candidates))
    things = [candidates[index] for index in random.permutation(len(candidates))[:count]]
    things += [made_up(random) for _ in range(unknown)]

    placed, hulls = set_out(things, touching, random) if things else ([], [BARE])
    points = np.vstack(hulls)
    radius = float(np.linalg.norm(points, axis=1).max())
    view = _viewpoint(points, radius, random)
    ideal = view.render(placed + room(np.linalg.norm(points[:, :2], axis=1).max(), view.eye, random), HEIGHT, WIDTH)
    colour, glint = lit(ideal, view, placed, radius, random)

    truth = []
    for index, at in enumerate(placed[:count]):
        mask, turn = ideal.labels == index + 1, view.to_camera * Rotation.from_quat(at.rotation, scalar_first=True)
        area = int(np.count_nonzero(mask))
        visible = area / max(_whole_area(at, hulls[index], view), area, 1)
        pose = turn.as_matrix(), view.local(np.array(at.position))
        truth.append(Instance(at.object.name, *pose, loosened(mask, masks, for_masks), visible))

    intrinsics = np.array([(view.focal, 0, (WIDTH - 1) / 2), (0, view.focal, (HEIGHT - 1) / 2), (0, 0, 1)])
    if noise:
        depth = measured_depth(ideal, glint, noise, for_flaws)
        rgb = measured_colour(reprinted(ideal, colour, len(placed), noise, for_flaws), noise, for_flaws)
    else:
        depth, rgb = ideal.depth, np.dstack(list(255 * colour.clip(0, 1) + 0.5)).astype(np.uint8)
    return Frame(depth, rgb, intrinsics), truth
