"""Graphs and percepts as the points that poses are fitted to."""

import weakref

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from monty_kernels.frames.fitting import POINT, SHAPE, SIDES
from monty_kernels.frames.sensing import spread_out
from monty_sim.model.graph import Graph
from monty_sim.records import Layout

MOST_NODES = 6000
MOST_CELLS = 56  # Along a graph's longest side.
FINEST, MARGIN = 0.003, 0.015  # Metres: of a cell, and round a graph.

_shapes: weakref.WeakKeyDictionary[Graph, Layout] = weakref.WeakKeyDictionary()


def looks(hsv: np.ndarray) -> np.ndarray:
    """Two numbers for chroma and one for lightness, scaled so that a gap of 1 halves a match.

    Cameras differ most in saturation, so that is compressed. Dark pixels have little colour to go by.
    """
    hue, saturation, value = np.transpose(hsv).clip(0, 1)
    chroma = saturation * value / (value + 0.15)
    chroma = 2.5 * chroma / (chroma + 0.25)
    lightness = 1.5 * np.sqrt(value * (1 - saturation / 2))
    return np.column_stack([chroma * np.cos(2 * np.pi * hue), chroma * np.sin(2 * np.pi * hue), lightness])


def points_of(location: np.ndarray, normal: np.ndarray, hsv: np.ndarray) -> np.ndarray:
    return np.column_stack([location, normal, looks(hsv)]).astype(np.float32, order="C").reshape(-1, POINT)


def spread(locations: np.ndarray, count: int) -> np.ndarray:
    """Indices: the most central point, and then each the farthest from those before it."""
    order = np.empty(min(count, len(locations)), np.int64)
    order[0] = np.square(locations - locations.mean(axis=0)).sum(axis=1).argmin()
    spread_out(np.array(locations, np.float32, order="C"), order)
    return order


def _facets(locations: np.ndarray) -> np.ndarray:
    """Of the convex hull, with near twins left out. The points are thickened a little, in case they lie flat."""
    hull = ConvexHull((locations[:, None] + 1e-5 * np.eye(4, 3)).reshape(-1, 3), qhull_options="QJ")
    return hull.equations[np.unique(np.rint(hull.equations[:, :3] * 12), axis=0, return_index=True)[1]].astype(
        np.float32
    )


def _lay_out(graph: Graph) -> Layout:
    nodes = points_of(graph.location, graph.pose_vectors[:, 0], graph.hsv)[:: -(-len(graph) // (4 * MOST_NODES))]
    nodes = nodes[spread(nodes[:, :3], MOST_NODES)]
    corner, extent = nodes[:, :3].min(axis=0) - MARGIN, np.ptp(nodes[:, :3], axis=0) + 2 * MARGIN
    cell_size = max(FINEST, float(extent.max()) / MOST_CELLS)
    cells, homes = np.ceil(extent / cell_size).astype(int) + 1, ((nodes[:, :3] - corner) / cell_size).astype(int)
    nearest = np.zeros((*cells, SIDES + 1), np.uint16)
    for side in range(SIDES):
        listed = np.flatnonzero(nodes[:, 3 + side // 2] * (1 - 2 * (side % 2)) > 0.3)[::-1]
        owners = np.full(cells, -1)
        owners[tuple(homes[listed].T)] = listed
        if len(listed):
            found = ndimage.distance_transform_edt(owners < 0, return_distances=False, return_indices=True)
            nearest[..., side] = owners[tuple(found)]
    facets = _facets(nodes[:, :3])
    middles = corner + cell_size * (2 * np.indices((cells + 1) // 2).reshape(3, -1).T + 1)  # Of eight cells each.
    closest = (middles.astype(np.float32) @ facets[:, :3].T + facets[:, 3]).argmax(axis=1).reshape((cells + 1) // 2)
    nearest[..., SIDES] = closest[tuple(np.indices(cells) // 2)]
    gaps = KDTree(nodes[:, :3]).query(nodes[:, :3], [min(3, len(nodes))])[0]
    spacing = float(np.quantile(gaps, 0.9)) * 0.7 + cell_size / 2
    arrays = {"nodes": nodes, "nearest": nearest, "facets": facets}
    return Layout.of_one(
        SHAPE,
        arrays,
        node_count=len(nodes),
        facet_count=len(facets),
        spacing=spacing,
        corner=corner,
        cell_size=cell_size,
        cells=cells,
    )


def shape_of(graph: Graph) -> Layout:
    """It lasts as long as the graph."""
    if graph not in _shapes:
        _shapes[graph] = _lay_out(graph)
    return _shapes[graph]
