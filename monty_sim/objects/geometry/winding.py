"""Which way each face should point. The renderer draws no back faces, so a wrong one is a hole."""

import numpy as np

from monty_sim.objects.geometry.normals import area_vectors
from monty_sim.objects.geometry.topology import (
    components,
    has_three_corners,
    next_corner,
    shared_edges,
    sum_rows,
    unique_rows,
)

# A piece still has an inside while its holes are at most this share of its area, as in scans.
MAX_HOLE_SHARE = 0.002
# It is flat when its volume is below this share of area ** 1.5. A sphere has 0.094.
MIN_VOLUME_SHARE = 1e-7


def orient(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the faces to reverse and of those that need a back, for faces whose vertices are welded."""
    loose = has_three_corners(faces) & ~_has_back(faces)
    piece, reverse, orientable = _agree_with_neighbours(faces, loose)
    faces = np.where(reverse[:, None], faces[:, ::-1], faces)

    vectors = area_vectors(points, faces)
    area = np.bincount(piece, np.linalg.norm(vectors, axis=1))
    size = np.maximum(np.bincount(piece), 1)
    anchors = points[faces[:, 0]]
    centres = sum_rows(piece, anchors) / size[:, None]
    volume = np.bincount(piece, np.einsum("ij,ij->i", anchors - centres[piece], vectors)) / 3
    holes = _hole_areas(points, faces[loose], piece[loose], len(area))
    solid = (holes <= MAX_HOLE_SHARE * area) & (np.abs(volume) > MIN_VOLUME_SHARE * area**1.5)

    # A sheet has no outside, so it keeps the side that most of its faces had.
    inverted = np.where(solid, volume < 0, np.bincount(piece, reverse) > size / 2)
    return loose & orientable & (reverse ^ inverted[piece]), loose & ~(orientable & solid[piece])


def _has_back(faces: np.ndarray) -> np.ndarray:
    """The faces whose reversed copy is there already."""
    _, triangle = unique_rows(np.sort(faces, axis=1))
    rising = (faces < np.roll(faces, -1, axis=1)).sum(axis=1) == 2
    return ((np.bincount(triangle, rising) > 0) & (np.bincount(triangle, ~rising) > 0))[triangle]


def _agree_with_neighbours(faces: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per face: its connected piece, whether to reverse it to make the piece agree, and whether that can be.

    Each face is two nodes, its front and its back, each linked to the side of a neighbour that continues it.
    A piece then falls into two components, one per side, unless it is one-sided like a Moebius strip.
    """
    count = len(faces)
    a, b = shared_edges(faces, among)
    clash = faces.ravel()[a] == faces.ravel()[b]  # Neighbours that agree run opposite ways along their edge.
    a, b = a // 3, b // 3
    sides = components(
        2 * count, np.concatenate([a, a + count]), np.concatenate([b + count * clash, b + count * ~clash])
    )
    front, back = sides[:count], sides[count:]
    return np.minimum(front, back), front > back, front != back


def _hole_areas(points: np.ndarray, faces: np.ndarray, piece: np.ndarray, pieces: int) -> np.ndarray:
    """Per piece, the area that the loops of its border span. A crack spans none."""
    start, end = faces.ravel(), faces.ravel()[next_corner(np.arange(faces.size))]
    if faces.size == 0:
        return np.zeros(pieces)
    owner = np.repeat(piece, 3)
    _, edge = unique_rows(np.stack([np.minimum(start, end) << 32 | np.maximum(start, end), owner], axis=1))
    border = (np.bincount(edge, np.sign(end - start)) != 0)[edge]
    if not border.any():
        return np.zeros(pieces)

    start, end, owner = start[border], end[border], owner[border]
    nodes, ends = np.unique(owner << 32 | np.stack([start, end]), return_inverse=True)
    loop = components(len(nodes), *ends)[ends[0]]
    member = np.unique(loop, return_index=True)[1]
    origin = points[start[member]][loop]
    spans = sum_rows(loop, np.cross(points[start] - origin, points[end] - origin)) / 2
    return np.bincount(owner[member], np.linalg.norm(spans, axis=1), pieces)
