"""Slow, plain twins of the world's kernels."""

import numpy as np
from scipy.spatial.transform import Rotation


def rotation(quaternion):
    return Rotation.from_quat(quaternion, scalar_first=True)


def quaternion(turn):
    return turn.as_quat(scalar_first=True)


def angle_between(a, b):
    """Degrees between two quaternions' rotations."""
    return np.degrees((rotation(a).inv() * rotation(b)).magnitude())


def rays(camera):
    """(height, width, 3): directions through the pixel centres, at depth 1."""
    height, width = camera.resolution
    pitch = 2 * np.tan(np.radians(camera.hfov) / 2) / camera.zoom / width
    x, y = np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height))
    return np.stack([x * pitch, y * pitch, -np.ones_like(x)], axis=-1)


def cast(scene, camera, pose):
    """Depth and ids by testing every ray against every front face (Möller and Trumbore)."""
    directions = rotation(pose.rotation).apply(rays(camera).reshape(-1, 3))
    depth, ids = np.full(len(directions), np.inf), np.zeros(len(directions), int)
    for placement in scene:
        mesh, scale = placement.object.at_scale(placement.scale)
        points = rotation(placement.rotation).apply(mesh.vertices.astype(float) * scale) + placement.position
        a, b, c = (points - pose.position)[mesh.faces].transpose(1, 0, 2)
        normal = np.cross(b - a, c - a)
        facing = directions @ normal.T
        inside = np.all([directions @ np.cross(p, q).T <= 0 for p, q in ((a, b), (b, c), (c, a))], axis=0)
        with np.errstate(all="ignore"):
            along = (a * normal).sum(1) / facing
        nearest = np.where(inside & (facing < 0) & (along >= 0.01), along, np.inf).min(1)
        ids[nearest < depth] = placement.semantic_id
        depth = np.minimum(depth, nearest)
    return np.where(np.isfinite(depth), depth, 0).reshape(camera.resolution), ids.reshape(camera.resolution)


def on_surface(depth, limit=1.0):
    depth = np.minimum(np.where(depth > 0, depth, 1), np.float32(limit))
    mask = depth < np.float32(limit)
    counts, edges = np.histogram(depth, 8) if np.ptp(depth) > 0.01 else ([], [])
    empty = np.flatnonzero(np.equal(counts, 0))
    if len(empty) == 0:
        return mask
    cut, centre = edges[empty[len(empty) // 2]], (depth.shape[0] // 2, depth.shape[1] // 2)
    return mask & (depth > cut if mask[centre] and depth[centre] > cut else depth < cut)
