"""Which triangles touch which.

Corner `3 * f + k` is the k-th corner of face f. The edge with that number runs from it to the next corner.
"""

import numpy as np


def unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one of each set of equal rows, and each row's set. It is far faster than `np.unique`."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    is_last = np.append((ordered[1:] != ordered[:-1]).any(axis=1), True)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_last) - is_last
    return order[is_last], inverse


def next_corner(corners: np.ndarray) -> np.ndarray:
    return corners - corners % 3 + (corners + 1) % 3


def has_three_corners(faces: np.ndarray) -> np.ndarray:
    """False for the faces that have collapsed into an edge or a point."""
    return (faces != np.roll(faces, 1, axis=1)).all(axis=1)


def shared_edges(faces: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of edges at which exactly two of the faces in the mask `among` meet."""
    edges = np.flatnonzero(np.repeat(among, 3))
    start, end = faces.ravel()[edges], faces.ravel()[next_corner(edges)]
    keys = np.minimum(start, end) << 32 | np.maximum(start, end)
    order = np.argsort(keys)
    runs = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    pairs = runs[:-1][np.diff(runs) == 2]
    return edges[order[pairs]], edges[order[pairs + 1]]


def components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The label of each of `count` nodes' connected component, given links from `a` to `b`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(a), bool), (a, b)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


def sum_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of the rows with each label."""
    return np.stack([np.bincount(labels, column) for column in rows.T], axis=1)
