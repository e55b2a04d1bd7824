"""New hypotheses: each says that the sensor is at one node, turned so that the sensed pose fits it."""

import math

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, array_at, inner
from monty_kernels.geometry import Mat, add, cross, mat, scale, transpose
from monty_kernels.match import hypotheses as columns
from monty_kernels.match.hypotheses import dots, row, rows, set_row, set_rows, table_of
from monty_kernels.match.state import DEFINED, NODE_BLOCK, blocks_of
from monty_kernels.selection import kth_greatest
from monty_kernels.simd import LANES, load

DEFINED_VARIANTS, UNDEFINED_VARIANTS = 2, 8


@inner
def _rank_nodes(graph: Record, scores: Array, wanted: int, keys: Array) -> int:
    """Fill `keys` so that they reach the answer at the nodes with the best scores. Ties go to those learned last."""
    lanes = graph.block_count * LANES
    numbers = array_at(graph.numbers, lanes, np.int32)
    for i in range(0, lanes, LANES):
        simd.store(keys, i, simd.where(load(numbers, i) >= 0, simd.as_ints(load(scores, i)), -1))
    cut, enough = kth_greatest(keys, 0, lanes, wanted), 0
    for i in range(0, lanes, LANES):
        enough += simd.count(load(keys, i) >= cut)
        tied = simd.where(load(keys, i) == cut, load(numbers, i), -1)
        simd.store(keys, i, simd.where(load(keys, i) > cut, 2**31 - 1, tied))
    return 0 if enough == wanted else kth_greatest(keys, 0, lanes, wanted)


@inner
def _variant(sensed: Mat, index: int, variants: int) -> Mat:
    normal, first, second = sensed
    if variants == DEFINED_VARIANTS:
        return normal, scale(first, 1.0 - 2 * index), scale(second, 1.0 - 2 * index)
    angle = 2 * math.pi * index / variants
    turned = add(scale(first, math.cos(angle)), scale(second, math.sin(angle)))
    return (normal, turned, cross(normal, turned)) if index else sensed


@inner
def _hypothesise(nodes: Array, count: int, sensed: Mat, belief: Record, now: int) -> None:
    """Append a hypothesis for each column of `nodes`: its location, its three pose vectors, and its score."""
    table, (x, y, z) = table_of(belief), transpose(sensed)
    for i in range(0, count, LANES):
        at = belief.count + i
        set_rows(table, columns.PLACE, at, rows(nodes, 0, i))
        for axis in range(3):
            stored = row(nodes, 3 + axis, i), row(nodes, 6 + axis, i), row(nodes, 9 + axis, i)
            set_rows(table, columns.ROTATION + 3 * axis, at, (dots(stored, x), dots(stored, y), dots(stored, z)))
        set_row(table, columns.EVIDENCE, at, row(nodes, 12, i))
        set_row(table, columns.FIRST_EVIDENCE, at, row(nodes, 12, i))
        set_row(table, columns.BORN, at, simd.floats(now))
        set_row(table, columns.TEST, at, simd.floats(0.0))
    belief.count += count


@inner
def sample(
    belief: Record, graph: Record, percept: Record, share: float, now: int, scores: Array, scratch: tuple
) -> None:
    """Append `share` hypotheses for each node, at those whose feature `scores` are best.

    `scratch` is int32 keys and a float32 table of 13 rows, each a vector longer than the graph.
    """
    (keys, nodes), blocks = scratch, blocks_of(graph)
    variants = DEFINED_VARIANTS if percept.pose_fully_defined else UNDEFINED_VARIANTS
    wanted = int(np.rint(graph.node_count * min(share, variants))) // variants
    if not wanted:
        return
    cut, count = _rank_nodes(graph, scores, wanted, keys), 0
    for block in range(graph.block_count):
        chosen = load(keys, block * LANES) >= cut
        if simd.bits(chosen):
            for field in range(DEFINED // LANES):
                simd.append(
                    nodes, field * nodes.shape[1] + count, chosen, load(blocks, block * NODE_BLOCK + field * LANES)
                )
            count = simd.append(nodes[12], count, chosen, load(scores, block * LANES))
    for variant in range(variants):
        _hypothesise(nodes, count, _variant(mat(percept.pose_vectors), variant, variants), belief, now)
