"""A frame as recognition looks at it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from monty_sim.frames.frame import Frame


class View(NamedTuple):
    """A frame, prepared."""

    frame: Frame
    least: np.ndarray  # The least depth near each pixel. Depth cameras misplace outlines by a few pixels.
    blur: int  # How many.


def view_of(frame: Frame) -> View:
    readings = frame.depth[frame.depth > 0]
    blur = max(1, round(0.003 * frame.intrinsics[0, 0] / np.median(readings[:: len(readings) // 5000 + 1])))
    return View(frame, ndimage.minimum_filter(np.where(frame.depth > 0, frame.depth, np.inf), 2 * blur + 1), blur)


def unproject(frame: Frame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rays = np.stack([columns, rows, np.ones(np.shape(rows))], axis=-1) @ np.linalg.inv(frame.intrinsics).T
    return rays * frame.depth[rows, columns][..., None]


def grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    """Or shrunk, if they are negative."""
    found, result = ndimage.find_objects(mask.view(np.uint8)), np.zeros(mask.shape, bool)
    for box in found:
        box = tuple(slice(max(side.start - abs(pixels), 0), side.stop + abs(pixels)) for side in box)
        result[box] = (ndimage.maximum_filter if pixels > 0 else ndimage.minimum_filter)(mask[box], 2 * abs(pixels) + 1)
    return result
