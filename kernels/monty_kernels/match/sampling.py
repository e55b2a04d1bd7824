"""New hypotheses: each says that the sensor is at one node, turned so that the sensed pose fits it."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inner
from monty_kernels.jit.simd import LANES, QUAD, dots, gather, load
from monty_kernels.match import hypotheses as columns
from monty_kernels.match.features import NodeScores
from monty_kernels.match.hypotheses import set_row, set_rows, table_of
from monty_kernels.match.state import pose_vectors
from monty_kernels.maths.geometry import Mat, add, cross, mat, scale, transpose
from monty_kernels.maths.selection import cut_for

DEFINED_VARIANTS, UNDEFINED_VARIANTS = 2, 8


@inner
def _rank_nodes(graph: Record, wanted: int, keys: Array) -> int:
    """Change the `keys` so that just the wanted number reach the returned cut. Ties go to those learned last."""
    lanes = graph.block_count * LANES
    numbers = array_at(graph.numbers, lanes, np.int32)
    for i in range(0, lanes, LANES):
        simd.store(keys, i, simd.where(load(numbers, i) >= 0, load(keys, i), -1))
    cut, enough = cut_for(keys, lanes, wanted), 0
    for i in range(0, lanes, LANES):
        enough += simd.count(load(keys, i) >= cut)
        tied = simd.where(load(keys, i) == cut, load(numbers, i), -1)
        simd.store(keys, i, simd.where(load(keys, i) > cut, 2**31 - 1, tied))
    return 0 if enough == wanted else cut_for(keys, lanes, wanted)


@inner
def variant_of(sensed: Mat, index: int, variants: int) -> Mat:
    normal, first, second = sensed
    if variants == DEFINED_VARIANTS:
        return normal, scale(first, 1.0 - 2 * index), scale(second, 1.0 - 2 * index)
    angle = 2 * math.pi * index / variants
    turned = add(scale(first, math.cos(angle)), scale(second, math.sin(angle)))
    return (normal, turned, cross(normal, turned)) if index else sensed


@inner
def _hypothesise(graph: Record, spots: Array, chosen: Array, sensed: Mat, belief: Record, now: int) -> None:
    """Append a hypothesis for each of the chosen quads, which end with a vector of padding."""
    table, (x, y, z) = table_of(belief), transpose(sensed)
    normals, firsts, seconds = pose_vectors(graph, 0), pose_vectors(graph, 1), pose_vectors(graph, 2)
    for i in range(0, len(chosen) - LANES, LANES):
        at, spot, normal = belief.count + i, gather(spots, 0, chosen, i), gather(normals, 0, chosen, i)
        first, second = gather(firsts, 0, chosen, i), gather(seconds, 0, chosen, i)
        set_rows(table, columns.PLACE, at, spot[:3])
        for axis in range(3):
            stored = normal[axis], first[axis], second[axis]
            set_rows(table, columns.ROTATION + 3 * axis, at, (dots(stored, x), dots(stored, y), dots(stored, z)))
        set_row(table, columns.EVIDENCE, at, spot[3])
        set_row(table, columns.FIRST_EVIDENCE, at, spot[3])
        set_row(table, columns.BORN, at, simd.floats(now))
        set_row(table, columns.TEST, at, simd.floats(0.0))
    belief.count += len(chosen) - LANES


@inner
def sample(belief: Record, graph: Record, percept: Record, share: float, now: int, scores: NodeScores) -> None:
    """Append `share` hypotheses for each node, at those whose feature scores are best."""
    variants, keys = DEFINED_VARIANTS if percept.pose_fully_defined else UNDEFINED_VARIANTS, scores.keys
    wanted = int(np.rint(graph.node_count * min(share, variants))) // variants
    if not wanted:
        return
    cut, count = _rank_nodes(graph, wanted, keys), 0
    for first in range(0, graph.node_count, LANES):
        count = simd.append(keys, count, load(keys, first) >= cut, (simd.lane_numbers() + first) * QUAD)
    simd.store(keys, count, simd.ints(0))
    for variant in range(variants):
        sensed = variant_of(mat(percept.pose_vectors), variant, variants)
        _hypothesise(graph, scores.spots, keys[: count + LANES], sensed, belief, now)
