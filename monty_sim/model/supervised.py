"""Building a graph from percepts whose object and pose are known."""

import math

import numpy as np

from monty_kernels.learn.thinning import POINT, thin
from monty_kernels.simd import LANES
from monty_sim.config.schema import LearningSettings
from monty_sim.model.memory import FIELDS, Graph


def moved(percepts: np.ndarray, rotation: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """PERCEPT records turned by a matrix about `source`, which is then put at `target`."""
    result = percepts.copy()
    result["location"] = (percepts["location"] - source) @ rotation.T + target
    result["pose_vectors"] = percepts["pose_vectors"] @ rotation.T
    return result


def extended(graph: Graph | None, percepts: np.ndarray, settings: LearningSettings) -> Graph:
    """The graph with those percepts added that no similar node lies near."""
    fields = {name: percepts[name] for name in FIELDS}
    if graph is not None:
        fields = {name: np.concatenate([getattr(graph, name), new]) for name, new in fields.items()}
    location, normal = fields["location"] - fields["location"][0], fields["pose_vectors"][:, 0]
    columns = location, normal, fields["hsv"][:, 0], fields["principal_curvatures_log"]
    points, keep = np.column_stack(columns).astype(np.float32), np.empty(len(location), bool)
    cosine = math.cos(math.radians(settings.normal_degrees))
    limits = settings.distance, cosine, settings.hue, settings.log_curvature
    scratch = np.full((-(-len(points) // LANES), POINT, LANES), np.inf, np.float32)
    thin(points, 0 if graph is None else len(graph), limits, scratch, keep)
    return Graph(**{name: array[keep] for name, array in fields.items()})
