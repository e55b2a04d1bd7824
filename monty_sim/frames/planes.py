"""Tables, floors and walls: planes that are wider than any object. A plane is a normal that faces us, and an offset."""

from typing import Any, NamedTuple

import numpy as np

from monty_kernels.frames.cloud import NOISE, NOISE_GROWTH

MOST_PLANES, TRIALS = 5, 60
JUDGES, OF_A_TRIAL = 4000, 800  # Points that stand for the frame, and those of them that choose a plane.
FEWEST = 30  # Of the judges, on a plane.
KEPT = 100  # Places on each plane.


class Supports(NamedTuple):
    """Places on the planes, in rows."""

    places: np.ndarray
    planes: np.ndarray


def depth_noise(depth: Any) -> Any:
    """The metres by which a camera and a scan may differ at this range, or at each of an array of them."""
    return NOISE + NOISE_GROWTH * depth**2


def dominant_plane(points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The plane that most of these shuffled rows of a location and a normal lie on, each within its noise."""
    places, normals = points[:, :3].astype(float), points[:, 3:]
    offsets = -np.vecdot(places[:TRIALS], normals[:TRIALS])
    is_on = (np.abs(places @ normals[:TRIALS].T + offsets) < 3 * noise[:, None]) & (normals @ normals[:TRIALS].T > 0.9)
    inliers, normal, offset = is_on[:, (best := is_on.sum(axis=0).argmax())], normals[best], offsets[best]
    for slack in (2, 1, 1):
        if inliers.sum() < 3:
            break
        weights = inliers / noise**2
        middle = weights @ places / weights.sum()
        fitted = np.linalg.eigh((places - middle).T * weights @ (places - middle))[1][:, 0]
        normal = np.copysign(1, fitted @ normal) * fitted
        offset = -normal @ middle
        inliers = (np.abs(places @ normal + offset) < slack * noise) & (normals @ normal > 0.8)
    return np.append(normal, offset).astype(np.float32)


def foreground(cells: np.ndarray, widest: float) -> tuple[np.ndarray, Supports]:
    """Which of a cloud's (rows, columns, 6) points have a reading and lie on no such plane; and the planes."""
    from scipy import ndimage  # Importing it takes a while.

    points, depth, places, planes = cells.reshape(-1, 6), cells[..., 2].copy(), [], []
    free, noise = depth > 0, depth_noise(depth)
    judges = np.random.default_rng(0).choice(np.flatnonzero(free), JUDGES * free.any())
    for _ in range(MOST_PLANES):
        if len(judges) < JUDGES / 20:
            break
        plane = dominant_plane(points[judges[:OF_A_TRIAL]], noise.flat[judges[:OF_A_TRIAL]])
        heights, cosines = ((points[:, part] @ plane[:3]).reshape(depth.shape) for part in (np.s_[:3], np.s_[3:]))
        is_level = np.abs(heights + plane[3]) < noise
        pieces = ndimage.label(is_level & (cosines > 0.7))[0].flat[judges]
        largest = points[judges[(pieces > 0) & (pieces == np.bincount(pieces, pieces > 0).argmax())], :3]
        if len(largest) >= FEWEST and np.linalg.norm(np.ptp(largest, axis=0)) > 1.2 * widest:
            is_near = (depth > largest[:, 2].min() - widest) & (depth < largest[:, 2].max() + widest)
            free &= ~(is_level & (cosines > 0.5) & is_near)  # A far floor is bent, and says nothing of what is near.
            places += list(largest[:KEPT])
            planes += [plane] * len(largest[:KEPT])
        judges = judges[~is_level.flat[judges]]
    return free, Supports(np.reshape(places, (-1, 3)), np.reshape(planes, (-1, 4)))
