"""Cut polygons into triangles."""

from itertools import pairwise

import numpy as np

from monty_sim.objects.geometry.normals import area_vectors
from monty_sim.objects.geometry.topology import sum_rows


def triangulate(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Triangles, as indices into `points`, which lists the corners of each polygon in turn."""
    first_corner = np.cumsum(sizes) - sizes
    first_triangle = first_corner - 2 * np.arange(len(sizes))
    polygon = np.repeat(np.arange(len(sizes)), sizes - 2)
    second = np.arange(len(polygon)) + 2 * polygon + 1
    triangles = np.stack([first_corner[polygon], second, second + 1], axis=1)

    # A fan from the first corner is right unless part of it folds over.
    vectors = area_vectors(points, triangles)
    normals = sum_rows(polygon, vectors)
    for folded in np.unique(polygon[np.einsum("ij,ij->i", vectors, normals[polygon]) < 0]):
        corner, triangle, size = first_corner[folded], first_triangle[folded], sizes[folded]
        ears = _clip_ears(points[corner : corner + size], normals[folded])
        triangles[triangle : triangle + size - 2] = corner + ears
    return triangles


def strip_triangles(strip: np.ndarray) -> np.ndarray:
    """Each three neighbours in a strip of indices, all wound as the first three are."""
    first = np.arange(max(len(strip) - 2, 0))
    return strip[np.stack([first, first + 1 + first % 2, first + 2 - first % 2], axis=1)]


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Cut off, one by one, convex corners whose triangle holds no other corner."""
    axis = np.abs(normal).argmax()
    # The polygon in the complex plane, counter-clockwise.
    flat = points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]
    left, triangles = list(range(len(points))), []
    misses = 0
    while len(left) > 3 and misses < len(left):
        if _is_ear(flat[left[:3]], flat[left[3:]]):
            triangles.append(left[:3])
            del left[1]
            misses = 0
        else:
            left.append(left.pop(0))
            misses += 1
    # One triangle remains, unless the polygon crosses itself and has run out of ears.
    return np.array(triangles + [[left[0], b, c] for b, c in pairwise(left[1:])])


def _is_ear(triangle: np.ndarray, others: np.ndarray) -> bool:
    sides = triangle[[1, 2, 0]] - triangle
    others = others[(others[:, None] != triangle).all(axis=1)]
    inside = ((sides.conj() * (others[:, None] - triangle)).imag >= 0).all(axis=1)
    return bool((sides[0].conj() * sides[1]).imag > 0 and not inside.any())
