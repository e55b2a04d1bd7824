"""How well a percept's colour and curvature fit each node of a graph, from 0 to 1."""

from typing import NamedTuple

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, aligned_empty, allocating, inlined, inner
from monty_kernels.match.hypotheses import row, rows
from monty_kernels.match.state import FEATURE_COUNT, FEATURES, LOCATION, nodes_of, pose_vectors
from monty_kernels.simd import LANES, QUAD, Vector, absolute, fma, maximum


class NodeScores(NamedTuple):
    spots: Array  # A quad for each lane: the node's location and its score.
    keys: Array  # The scores' bits.


@allocating
def make_node_scores(lanes: int) -> NodeScores:
    return NodeScores(aligned_empty(QUAD * lanes, np.float32), aligned_empty(lanes + LANES, np.int32))


@inlined
def _terms(sensed: float, rules: Record, feature: int) -> tuple[np.float32, np.float32, np.float32]:
    return np.float32(sensed), np.float32(-1 / rules.tolerances[feature]), np.float32(rules.weights[feature])


@inlined
def _add_fit(score: Vector, gap: Vector, terms: tuple) -> Vector:
    return fma(maximum(fma(gap, terms[1], 1.0), 0.0), terms[2], score)


@inlined
def _feature_terms(percept: Record, rules: Record) -> tuple:
    """For each feature: the value sensed, how the fit changes with the gap from it, and the weight."""
    hsv, curvatures = percept.hsv, percept.principal_curvatures_log
    colour = _terms(hsv[0], rules, 0), _terms(hsv[1], rules, 1), _terms(hsv[2], rules, 2)
    return colour + (_terms(curvatures[0], rules, 3), _terms(curvatures[1], rules, 4))


@inner
def score_features(graph: Record, percept: Record, rules: Record, out: NodeScores) -> None:
    nodes, terms = nodes_of(graph), _feature_terms(percept, rules)
    for first in range(0, graph.node_count, LANES):
        gap = absolute(row(nodes, FEATURES, first) - terms[0][0])
        score = _add_fit(simd.floats(0.0), simd.minimum(gap, absolute(1.0 - gap)), terms[0])  # Hues form a circle.
        for k in range(1, FEATURE_COUNT):
            score = _add_fit(score, absolute(row(nodes, FEATURES + k, first) - terms[k][0]), terms[k])
        for at in range(first * QUAD, (first + LANES) * QUAD, LANES):  # Scoring reads them in no order.
            simd.prefetch(pose_vectors(graph, 0), at)
            simd.prefetch(pose_vectors(graph, int(percept.pose_fully_defined)), at)
        simd.store(out.keys, first, simd.as_ints(score))
        simd.store_quads(out.spots, first * QUAD, rows(nodes, LOCATION, first) + (score,))
