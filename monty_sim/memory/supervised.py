"""Building a graph from percepts whose object and pose are known."""

import math
from typing import Any

import numpy as np

from monty_kernels.jit.simd import LANES
from monty_kernels.learn.thinning import Likeness, thin
from monty_kernels.sense.features import ENDLESS
from monty_sim.config.sections import LearningSettings
from monty_sim.features import BUILT_IN, CURVATURES, HSV, Feature
from monty_sim.memory.graph import HOME, Graph, fields_of, graph_of


def moved(percepts: np.ndarray, rotation: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Percept records turned by a matrix about `source`, which is then put at `target`."""
    result = percepts.copy()
    result["location"] = (percepts["location"] - source) @ rotation.T + target
    result["pose_vectors"] = percepts["pose_vectors"] @ rotation.T
    return result


def extended(
    graph: Graph | None,
    percepts: np.ndarray,
    settings: LearningSettings,
    table: tuple[Feature, ...] = (),
    origin: Any = HOME,
) -> Graph:
    """The graph with those named percepts added that no similar node lies near. `origin` is for a new graph."""
    fields, rows = fields_of(percepts, table), (*BUILT_IN, *table)
    if graph is not None:
        fields = {name: np.concatenate([old, fields[name]]) for name, old in fields_of(graph).items()}
    limits = {HSV.name: (settings.hue, np.inf, np.inf), CURVATURES.name: (settings.log_curvature,) * 2}
    gaps = np.array([gap for row in rows for gap in limits.get(row.name, row.tolerance)])
    periods = np.array([1 if kind == "circular" else ENDLESS for row in rows for kind in row.kind])
    compared, cosine = np.isfinite(gaps), math.cos(math.radians(settings.normal_degrees))
    features = np.column_stack([fields[row.name] for row in rows])[:, compared]
    columns = fields["location"] - fields["location"][0], fields["pose_vectors"][:, 0], features
    points, keep = np.column_stack(columns).astype(np.float32, order="C"), np.empty(len(features), bool)
    scratch = np.full((-(-len(points) // LANES), points.shape[1], LANES), np.inf, np.float32)
    likeness = Likeness(settings.distance, cosine, gaps[compared], periods[compared])
    thin(points, 0 if graph is None else len(graph), likeness, scratch, keep)
    kept = {name: array[keep] for name, array in fields.items()}
    return graph_of(kept, table, origin if graph is None else graph.origin)
