"""Laying out the scenes of a survey: objects that float apart, or that rest on a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.config.schema import Config
from monty_sim.frames.resting import set_out
from monty_sim.objects import Material, Mesh, WorldObject
from monty_sim.planning.staging import facing
from monty_sim.world.scene import Placement
from monty_sim.world.values import Pose

GAPS, DEPTHS = (0.02, 0.08), 0.05  # Metres at scale 1: between bounding boxes, and before and behind the middle.
GROUP = 5  # The most objects that crowd together on a table: as many as the preset has, so more are no more crowded.
ELEVATIONS = (35, 60)  # Degrees, of the agent over a table.
STANDING_BACK = 1.5  # In radii of the scene.
SCENERY = 0  # The semantic id of what is no object to be found.
_Y_UP = Rotation.from_euler("x", -90, degrees=True)
_SQUARE = [(-1, 0, 1), (1, 0, 1), (1, 0, -1), (-1, 0, -1)]
TABLE = WorldObject("table", lambda: Mesh(_SQUARE, [(0, 1, 2), (0, 2, 3)], materials=[Material((0.55, 0.45, 0.35))]))

Sized = tuple[WorldObject, float]  # With its scale.


class Room(NamedTuple):
    placements: list[Placement]  # The objects, and then any scenery.
    start: Pose  # Of the agent, with all of them in view.


def _corners(at: Placement) -> np.ndarray:
    """Of its bounding box in the world."""
    mesh, rest = at.object.at_scale(at.scale)
    points = (mesh.vertices * rest) @ Rotation.from_quat(at.rotation, scalar_first=True).as_matrix().T
    return np.array([points.min(axis=0), points.max(axis=0)]) + at.position


def _in_rows(boxes: np.ndarray, scale: float, random: np.random.Generator) -> np.ndarray:
    """A shift in x and y for each of these (n, 2, 3) boxes, which spreads them round the origin with gaps between."""
    sizes = boxes[:, 1, :2] - boxes[:, 0, :2]
    cells = sizes + scale * random.uniform(*GAPS, sizes.shape)
    rows = (cells[:, 0].cumsum() - cells[:, 0] / 2) // (1.2 * np.sqrt(cells.prod(axis=1).sum()))
    lows, top = np.zeros_like(sizes), 0.0
    for row in (rows == number for number in np.unique(rows)):
        widths, height = cells[row, 0], cells[row, 1].max()
        lows[row, 0] = widths.cumsum() - widths - widths.sum() / 2
        lows[row, 1], top = top + random.uniform(0, height - cells[row, 1]), top + height
    middle = (lows.min(axis=0) + (lows + sizes).max(axis=0)) / 2
    return np.c_[lows - middle - boxes[:, 0, :2], np.zeros(len(boxes))]


def _moved(at: Placement, shift: np.ndarray, turn: Rotation = Rotation.identity()) -> Placement:  # noqa: B008
    """Turned about the origin, and then shifted."""
    rotation = (turn * Rotation.from_quat(at.rotation, scalar_first=True)).as_quat(scalar_first=True)
    return replace(at, position=tuple(turn.apply(at.position) + shift), rotation=rotation)


def _apart(things: Sequence[Sized], config: Config, random: np.random.Generator) -> list[Placement]:
    placed = [Placement(thing, rotation=tuple(random.normal(size=4)), scale=(size,) * 3) for thing, size in things]
    boxes = np.array(list(map(_corners, placed)))
    shifts = _in_rows(boxes, config.scale, random)
    shifts[:, 2] = config.scale * random.uniform(-DEPTHS, DEPTHS, len(placed)) - boxes[..., 2].mean(axis=1)
    return list(map(_moved, placed, shifts))


def _on_table(things: Sequence[Sized], config: Config, random: np.random.Generator) -> list[Placement]:
    groups, boxes = [], []
    for chosen in np.array_split(np.arange(len(things)), -(-len(things) // GROUP)):
        members, sizes = zip(*(things[index] for index in chosen), strict=True)
        placed, hulls = set_out(members, config.survey.touching, random, sizes)
        groups.append(placed)
        boxes.append([np.vstack(hulls).min(axis=0), np.vstack(hulls).max(axis=0)])
    shifts = _Y_UP.apply(_in_rows(np.array(boxes), config.scale, random))
    return [_moved(at, shift, _Y_UP) for group, shift in zip(groups, shifts, strict=True) for at in group]


def lay_out(things: Sequence[Sized], config: Config, home: np.ndarray, random: np.random.Generator) -> Room:
    """A scene of these objects round `home`, numbered in order. A table's top is level with that."""
    has_table = config.survey.layout == "table"
    placed = (_on_table if has_table else _apart)(things, config, random)
    radius = float(np.linalg.norm(np.abs(list(map(_corners, placed))).max(axis=(0, 1))))
    placed = [replace(_moved(at, home), semantic_id=index) for index, at in enumerate(placed, 1)]
    way = np.array([0.0, 0.0, 1.0])
    if has_table:
        way = Rotation.from_euler("xy", [-random.uniform(*ELEVATIONS), random.uniform(0, 360)], True).apply(way)
        placed.append(Placement(TABLE, tuple(home), scale=(radius + config.scale,) * 3, semantic_id=SCENERY))
    return Room(placed, facing(home + STANDING_BACK * max(radius, 0.2 * config.scale) * way, home))
