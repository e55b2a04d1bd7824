"""Naming and placing the objects in a frame."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Recognition:
    """One answer. `rotation` (3×3) and `position` take the object's own frame to the camera's, in OpenCV's axes.

    Where nothing in memory fits, those and `object` are None. `evidence` is at most 1. `mask` has its pixels.
    """

    object: str | None
    rotation: np.ndarray | None
    position: np.ndarray | None
    evidence: float
    mask: np.ndarray
