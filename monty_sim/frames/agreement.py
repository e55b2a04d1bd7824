"""Whether a data set's depth, true poses and meshes are in one unit. If they are not, every score is wrong."""

from collections.abc import Callable

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.accuracy import LEAST_VISIBLE
from monty_sim.frames.frame import NEAREST, Frame, Instance

SLACK = 1.5  # A ratio of lengths that no flaw of a camera or of a pose explains.


def _depths_at(points: np.ndarray, frame: Frame) -> np.ndarray:
    ahead = points[points[:, 2] > NEAREST]
    pixels = (ahead @ frame.intrinsics[1::-1].T / ahead[:, 2:]).round()
    rows, columns = pixels[((pixels >= 0) & (pixels < frame.depth.shape)).all(axis=1)].astype(int).T
    return frame.depth[rows, columns]


def _conflict(true: Instance, points: np.ndarray, frame: Frame, mask: np.ndarray | None) -> str | None:
    """What is wrong with an instance: "" if nothing is, and None if the frame does not show it."""
    posed = points @ true.rotation.T + true.position
    depths = _depths_at(posed, frame) if mask is None else frame.depth[mask]
    is_outside, readings = mask is None and not len(depths), frame.depth[frame.depth > 0]
    if not (depths.any() or is_outside) or (true.visible is not None and true.visible < LEAST_VISIBLE):
        return None
    measured = np.percentile(readings, 1) if is_outside else np.median(depths[depths > 0])
    farthest = np.percentile(readings, 99) if mask is None else measured  # Something may hide it.
    if measured > SLACK * posed[:, 2].max() or posed[:, 2].min() > SLACK * farthest:
        return (
            f"the true pose puts {true.object} {posed[:, 2].mean():.3g} metres away, but the depth image shows "
            f"{measured:.3g} metres; cam_t_m2c must be in millimetres, and depth_scale must give millimetres"
        )
    size, width = np.linalg.norm(np.ptp(points, axis=0)), np.sqrt(len(depths)) * measured / frame.intrinsics[0, 0]
    if mask is not None and width > 2 * SLACK * size:
        return (
            f"{true.object} is at most {size:.3g} metres across, but its mask is about {width:.3g}; "
            "meshes and models_info.json must be in millimetres"
        )
    return None if is_outside else ""


def check_agreement(
    frame: Frame, shown: list[tuple[Instance, np.ndarray | None]], points_of: Callable[[str], np.ndarray]
) -> None:
    """Refuse a frame that contradicts all of its instances, each of which comes with its mask if there is one."""
    conflicts = [_conflict(true, points_of(true.object), frame, mask) for true, mask in shown]
    if any(conflicts) and "" not in conflicts:
        raise InputError(next(filter(None, conflicts)))
