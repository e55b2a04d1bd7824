"""Running episodes on frames: what that rules out, the records for it, and the images that hooks ask for."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from monty_kernels.frames.gaze import CUTTING, GAZE, cut_images
from monty_kernels.jit.simd import LANES
from monty_kernels.kinematics.actions import LOOK_DOWN, LOOK_UP, NOTHING, TURN_LEFT, TURN_RIGHT
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.frames.frame import Frame
from monty_sim.records import Layout, one_record
from monty_sim.world.actions import from_rows
from monty_sim.world.arrays import IMAGES

OFF = 1.1  # What is off the object lies at this many metres, as in Monty, or this many times `max_depth` if more.


def check_settings(config: Config) -> None:
    """Refuse what would have to move the camera or the scene."""
    refused = {
        "agent.kind=surface": config.agent.kind == "surface",
        "agents": config.agents,
        "policy=vocus2": config.policy.name == "vocus2",
        "positioning": config.positioning,
        "motion": config.motion.is_moving,
        "distractors": config.distractors,
        "resize": config.resize,
        "textures": config.textures,
    }
    for key in (key for key, is_set in refused.items() if is_set):
        raise InputError(f"{key} needs a simulated scene, but this run looks at frames")


def check_actions(table: np.ndarray) -> None:
    for row in table[~np.isin(table["kind"], (NOTHING, LOOK_UP, LOOK_DOWN, TURN_LEFT, TURN_RIGHT))][:1, None]:
        name = type(from_rows(row)[0]).__name__
        raise InputError(f"{name} cannot be taken in a frame; LookUp, LookDown, TurnLeft and TurnRight can")


def cutting_rules(config: Config) -> np.ndarray:
    """`Rules.cutting`."""
    settings = config.frames
    offsets = [np.add(each.patch.position, each.offset)[:2] for each in config.each_module] + [np.zeros(2)]
    shared = {"radius": settings.radius or 0, "farthest": settings.max_depth, "off": OFF * max(1, settings.max_depth)}
    return np.hstack([one_record(CUTTING, **shared, offset=offset) for offset in offsets], dtype=CUTTING)


def _bounds(config: Config, frame: Frame) -> list[tuple[int, int]]:
    """The rows and the columns that the gaze may reach. Monty keeps its whole patch a pixel inside the frame."""
    bounds = []
    for size, side in zip(frame.depth.shape, config.each_module[0].patch.resolution, strict=True):
        margin = 0 if config.frames.radius else min(side // 2 + 1, size // 2)
        bounds.append((margin, min(size - margin, size - 1)))
    return bounds


def _chosen_pixel(start: Any, frame: Frame) -> tuple[int, int]:
    height, width = frame.depth.shape
    try:
        row, column = map(operator.index, start)
    except (TypeError, ValueError):
        raise InputError(f"episode.start must be a row and a column, as whole numbers, not {start!r:.60}") from None
    if not (0 <= row < height and 0 <= column < width):
        raise InputError(f"the start, row {row} and column {column}, is outside the frame of {width}×{height} pixels")
    return row, column


def first_gaze(config: Config, frame: Frame, layout: Layout, start: Any) -> np.ndarray:
    """One GAZE record. `start` is a pixel, `centre` or `surface`."""
    (top, bottom), (left, right) = _bounds(config, frame)
    is_surface = (frame.depth > 0) & (frame.depth <= np.float32(config.frames.max_depth))
    if not is_surface.any():
        nearest = frame.depth[frame.depth > 0].min()
        limit = f"frames.max_depth={config.frames.max_depth:g}"
        raise InputError(f"the frame's nearest surface is {nearest:.2f} m away, which is beyond {limit}")
    row, column = (size // 2 for size in frame.depth.shape)
    if not (isinstance(start, str) and start in ("centre", "surface")):
        row, column = _chosen_pixel(start, frame)
    elif start == "surface" and len(found := np.argwhere(is_surface[top : bottom + 1, left : right + 1])):
        found += top, left
        row, column = found[np.square(found - (row, column)).sum(axis=1).argmin()]
    place = {"row": np.clip(row, top, bottom), "column": np.clip(column, left, right), "distance": 0}
    return one_record(GAZE, frame=layout.records.ctypes.data, rows=(top, bottom), columns=(left, right), **place)


def images_at(
    gazes: np.ndarray, cutting: np.ndarray, sensors: np.ndarray, index: int, channels: Iterable[str]
) -> dict[str, np.ndarray]:
    """One sensor's channels for each gaze. A frame has no ids, so `semantic` is 1 on any surface within range."""
    shape = len(gazes), *sensors[index].item()[2:4]
    count = shape[1] * shape[2]
    padded, rgba = np.empty((len(gazes), count + LANES), np.float32), np.empty((len(gazes), 4 * count), np.uint8)
    cut_images(gazes, cutting, sensors, index, padded, rgba)
    depth = padded[:, :count].reshape(shape)
    is_on = depth < np.float32(cutting["off"][index])
    images = {"depth": depth * is_on, "rgba": rgba.reshape(*shape, 4), "semantic": is_on.astype(np.int32)}
    for channel in set(channels) - images.keys():
        raise unknown("channel of a frame", channel, IMAGES)
    return {channel: images[channel] for channel in channels}
