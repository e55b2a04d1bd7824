"""Make any triangles drawable: turn them outwards, give sheets a back, and give each vertex one normal."""

import numpy as np

from monty_sim.objects.geometry.normals import area_vectors, smooth_normals, unit
from monty_sim.objects.geometry.topology import unique_rows
from monty_sim.objects.geometry.winding import orient


def repair(
    vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return new faces and normals, and the given vertex and face that each new one is or copies.

    The arrays must have been checked. A normal of zero length stands for one that is missing.
    """
    # Seams in a texture split vertices, but the surface carries on across them.
    distinct, welded = unique_rows(vertices)
    points = vertices[distinct].astype(np.float64)
    reverse, needs_back = orient(points, welded[faces])
    faces = np.where(reverse[:, None], faces[:, ::-1], faces).astype(np.int64)

    # From here on, each corner's normal is a row of a table.
    table, rows = unit(normals), faces
    if (missing := np.count_nonzero(table, axis=1)[faces] == 0).any():
        computed, computed_rows = smooth_normals(points, welded[faces])
        table, rows = np.concatenate([table, computed]), np.where(missing, len(table) + computed_rows, rows)
    table[~table.any(axis=1)] = (0, 0, 1)  # Only where no face with an area uses the row.

    face_source = np.concatenate([np.arange(len(faces)), np.flatnonzero(needs_back)])
    faces = np.concatenate([faces, faces[needs_back, ::-1]])
    rows = np.concatenate([rows, rows[needs_back, ::-1]])

    # Where a face changed, its normals go to the side that it now shows.
    changed = np.flatnonzero((reverse | needs_back)[face_source])
    agreement = area_vectors(points, welded[faces[changed]]) * table[rows[changed]].sum(axis=1)
    rows[changed[agreement.sum(axis=1) < 0]] += len(table)
    table = np.concatenate([table, -table])

    faces, vertex_source, vertex_rows = _split_vertices(len(vertices), faces, rows)
    return faces, table[vertex_rows], vertex_source, face_source


def _split_vertices(count: int, faces: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Copy vertices whose corners have different rows. Returns faces, and each vertex's source and row."""
    pairs, pair_of_corner = np.unique(faces << 32 | rows, return_inverse=True)
    source, row = pairs >> 32, pairs & 0xFFFFFFFF
    is_copy = np.diff(source, prepend=-1) == 0
    index = np.where(is_copy, count - 1 + np.cumsum(is_copy), source)
    vertex_source = np.concatenate([np.arange(count), source[is_copy]])
    vertex_rows = vertex_source.copy()
    vertex_rows[index] = row
    return index[pair_of_corner], vertex_source, vertex_rows
