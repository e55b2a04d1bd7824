"""A surface's points as the kernels that fit poses read them."""

import numpy as np

from monty_kernels.jit.simd import LANES
from monty_kernels.match.surfaces import SIDES, SKIN
from monty_sim.records import Layout

LEAST_LEAN = 0.3  # Of a normal towards a side of a cube, for its point to be listed there.


def bounding_ball(location: np.ndarray) -> tuple[np.ndarray, float]:
    centre = (location.min(axis=0) + location.max(axis=0)) / 2
    return centre, max(float(np.linalg.norm(location - centre, axis=1).max()), 1e-4)


def skin_layout(sample: np.ndarray, cell_size: float, margin: float, gap: float) -> Layout:
    """One SKIN, from a sample as `surfaces.py` has it, but with a row for each point.

    Its grid reaches `margin` cells past the points, which lie about a `gap` apart.
    """
    from scipy import ndimage  # Importing it takes a while.

    location, (centre, radius) = sample[:, :3], bounding_ball(sample[:, :3])
    corner = location.min(axis=0) - margin * cell_size
    homes = ((location - corner) / cell_size).astype(int)
    cells = homes.max(axis=0) + round(margin) + 1
    listed = np.zeros((*cells, SIDES), np.uint16)
    for side in range(SIDES):
        if len(leaning := np.flatnonzero(sample[:, 3 + side // 2] * (1 - 2 * (side % 2)) > LEAST_LEAN)):
            owners = np.full(cells, -1)
            owners[tuple(homes[leaning].T)] = leaning
            found = ndimage.distance_transform_edt(owners < 0, return_distances=False, return_indices=True)
            listed[..., side] = owners[tuple(found)]
    grid = {"corner": corner, "cell_size": cell_size, "cells": cells, "spacing": (gap + cell_size) / 2}
    arrays = {"sample": sample.T.copy(), "points": sample[:, :6].copy(), "listed": np.pad(listed.ravel(), (0, LANES))}
    return Layout.of_one(SKIN, arrays, point_count=len(sample), centre=centre, radius=radius, **grid)
