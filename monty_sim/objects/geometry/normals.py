"""Normals for shading: smooth across gentle edges, sharp at creases."""

import numpy as np

from monty_sim.objects.geometry.topology import components, has_three_corners, next_corner, shared_edges, sum_rows

CREASE_DEGREES = 35


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last axis at length 1. Zero stays zero."""
    vectors = np.asarray(vectors, np.float64)
    length = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors / np.where(length > 0, length, 1)


def area_vectors(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal times its area."""
    a, b, c = (points[corner] for corner in faces.T)
    return np.cross(b - a, c - a) / 2


def smooth_normals(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A table of normals and each corner's row in it, for faces whose vertices are welded.

    The corners round a vertex share a normal as far as no crease parts them.
    """
    flat = unit(area_vectors(points, faces))
    a, b = shared_edges(faces, has_three_corners(faces))
    gentle = np.einsum("ij,ij->i", flat[a // 3], flat[b // 3]) > np.cos(np.radians(CREASE_DEGREES))
    smooth = gentle & (faces.ravel()[a] != faces.ravel()[b])
    a, b = a[smooth], b[smooth]
    fan = components(faces.size, np.concatenate([a, next_corner(a)]), np.concatenate([next_corner(b), b]))
    fan = fan.reshape(-1, 3)
    return mean_normals(points, faces, fan), fan


def mean_normals(points: np.ndarray, faces: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group of corners, the mean of their faces' normals, weighted by the corners' angles."""
    sides = unit(points[np.roll(faces, -1, axis=1)] - points[faces])
    angles = np.arccos(np.clip(-np.einsum("fki,fki->fk", sides, np.roll(sides, 1, axis=1)), -1, 1))
    weighted = angles[..., None] * unit(area_vectors(points, faces))[:, None]
    return unit(sum_rows(groups.ravel(), weighted.reshape(-1, 3)))
