"""How well a percept's features fit each node of a graph, from 0 to 1."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, aligned_empty, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, QUAD, Vector, absolute, element, fma, maximum
from monty_kernels.match.hypotheses import row, rows
from monty_kernels.match.state import FEATURES, LOCATION, nodes_of, pose_vectors
from monty_kernels.sense.features import BUILT_IN, COLUMNS, CURVATURES, HSV

SENSED, PERIOD, SLOPE, WEIGHT = range(QUAD)


class NodeScores(NamedTuple):
    spots: Array  # A quad for each lane: the node's location and its score. With scales, as many again follow.
    keys: Array  # The scores' bits.
    terms: Array  # A quad for each feature: the value sensed, its period, the fit's slope in the gap, and its weight.


@allocating
def make_node_scores(lanes: int, is_scaled: bool) -> NodeScores:
    spots, keys = aligned_empty(QUAD * lanes * (1 + is_scaled), np.float32), aligned_empty(lanes + LANES, np.int32)
    return NodeScores(spots, keys, np.empty((COLUMNS, QUAD), np.float32))


@inner
def take_terms(percept: Record, table: Record, terms: Array) -> None:
    for k in range(table.count):
        terms[k, SENSED], terms[k, PERIOD] = percept.features[table.column[k]], table.period[k]
        terms[k, SLOPE], terms[k, WEIGHT] = -1 / table.tolerance[k], table.weight[k]


@inlined
def with_fit(score: Vector, stored: Vector, terms: Array, k: int, may_wrap: bool) -> Vector:
    gap = absolute(stored - element(terms, QUAD * k + SENSED))
    if may_wrap:
        gap = simd.minimum(gap, absolute(element(terms, QUAD * k + PERIOD) - gap))
    fit = maximum(fma(gap, element(terms, QUAD * k + SLOPE), 1.0), 0.0)
    return fma(fit, element(terms, QUAD * k + WEIGHT), score)


@inner
def score_features(graph: Record, is_defined: bool, out: NodeScores) -> None:
    """Against the terms that were last taken."""
    nodes, terms, count = nodes_of(graph), out.terms, graph.feature_count
    normals, directions = pose_vectors(graph, 0), pose_vectors(graph, int(is_defined))
    for first in range(0, graph.node_count, LANES):
        score = simd.floats(0.0)
        for k in range(BUILT_IN):  # Unrolled.
            score = with_fit(score, row(nodes, FEATURES + k, first), terms, k, k == HSV)
        for k in range(BUILT_IN, count):
            score = with_fit(score, row(nodes, FEATURES + k, first), terms, k, True)
        for at in range(first * QUAD, (first + LANES) * QUAD, LANES):  # Scoring reads them in no order.
            simd.prefetch(normals, at)
            simd.prefetch(directions, at)
        simd.store(out.keys, first, simd.as_ints(score))
        simd.store_quads(out.spots, first * QUAD, rows(nodes, LOCATION, first) + (score,))


@inner
def set_curvatures_apart(graph: Record, out: NodeScores) -> None:
    """Take the curvatures out of the spots' scores, and put each node's in the second half of the spots."""
    nodes, half = nodes_of(graph), len(out.spots) // 2
    for first in range(0, graph.node_count, LANES):
        least, most = row(nodes, FEATURES + CURVATURES, first), row(nodes, FEATURES + CURVATURES + 1, first)
        theirs = with_fit(
            with_fit(simd.floats(0.0), least, out.terms, CURVATURES, False), most, out.terms, CURVATURES + 1, False
        )
        score = simd.as_floats(simd.load(out.keys, first)) - theirs
        simd.store_quads(out.spots, first * QUAD, rows(nodes, LOCATION, first) + (score,))
        simd.store_quads(out.spots, half + first * QUAD, (least, most, most, most))
