"""Masks as segmenters and detectors give them, made from true ones."""

import numpy as np
from scipy import ndimage

from monty_sim.errors import unknown
from monty_sim.frames.patterns import blotches

KINDS = ("true", "loose", "box")
MARGIN = 24  # Pixels. No loose mask reaches farther.


def checked_kind(kind: str) -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("kind of mask", kind, KINDS)
    return kind


def loosened(mask: np.ndarray, kind: str, random: np.random.Generator) -> np.ndarray:
    """A boolean mask that is still "true", or "loose" (too wide, ragged and holed), or a slightly wrong filled "box".

    An empty mask stays empty, and no other becomes so.
    """
    if checked_kind(kind) == "true" or not mask.any():
        return mask
    pixels, result = np.argwhere(mask), np.zeros(mask.shape, bool)
    low, high = pixels.min(axis=0), pixels.max(axis=0) + 1
    if kind == "box":
        before, after = np.round(random.normal(0.03, 0.05, (2, 2)).clip(-0.1, 0.2) * (high - low)).astype(int)
        result[tuple(map(slice, np.maximum(low - before, 0), high + after))] = True
        return result
    window = tuple(map(slice, np.maximum(low - MARGIN, 0), high + MARGIN))
    part = mask[window]
    outside = ndimage.distance_transform_edt(~part) - ndimage.distance_transform_edt(part)
    wide = outside < random.uniform(2, 9) + random.uniform(1, 3) * blotches(part.shape, 14, random)
    holed = wide & (blotches(part.shape, 12, random) < random.uniform(1.1, 2.5))
    result[window] = holed if (holed & part).any() else wide | part
    return result
