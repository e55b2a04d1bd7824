"""What a frame really shows. It serves for scoring, and recognition never reads it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Instance:
    """An object in a frame. `rotation` (3×3) and `position` take its own frame to the camera's, in OpenCV's axes.

    `mask` has its visible pixels, and `visible` is their share of those that it would cover if nothing hid it and the
    frame had no border. Either is None where a data set does not give it.
    """

    object: str
    rotation: np.ndarray
    position: np.ndarray
    mask: np.ndarray | None
    visible: float | None
