"""New hypotheses: each says that the sensor is at one node, turned so that the sensed pose fits it."""

import math

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, allocating, array_at, inner
from monty_kernels.geometry import Mat, add, cross, mat, product, put, put_mat, scale, transpose
from monty_kernels.match.state import (
    DIRECTION,
    LOCATION,
    NORMAL,
    SECOND_DIRECTION,
    WINDOW,
    blocks_of,
    hypotheses_of,
    node_vector,
)
from monty_kernels.simd import LANES, load

DEFINED_VARIANTS, UNDEFINED_VARIANTS = 2, 8


@inner
def _kth_largest(keys: Array, lanes: int, k: int) -> int:
    """Among int32 keys of which k or more are not negative. Found a bit at a time, by counting."""
    key = 0
    for bit in range(30, -1, -1):
        count = 0
        for i in range(0, lanes, LANES):
            count += simd.count(load(keys, i) >= (key | 1 << bit))
        if count >= k:
            key |= 1 << bit
    return key


@inner
def _choose_nodes(graph: Record, scores: Array, wanted: int, keys: Array) -> int:
    """List in `keys` the lanes with the best scores. Ties go to the nodes that were learned last."""
    lanes = graph.block_count * LANES
    numbers = array_at(graph.numbers, lanes, np.int32)
    for i in range(0, lanes, LANES):  # The bits of floats that are not negative sort as the floats do.
        simd.store(keys, i, simd.where(load(numbers, i) >= 0, simd.as_ints(load(scores, i)), -1))
    cut = _kth_largest(keys, lanes, wanted)
    for i in range(0, lanes, LANES):
        tied = simd.where(load(keys, i) == cut, load(numbers, i), -1)
        simd.store(keys, i, simd.where(load(keys, i) > cut, 2**31 - 1, tied))
    cut, count = _kth_largest(keys, lanes, wanted), 0
    for i in range(0, lanes, LANES):
        count = simd.append(keys, count, load(keys, i) >= cut, simd.lane_numbers() + i)
    return count


@inner
def _variant(sensed: Mat, index: int, variants: int) -> Mat:
    normal, first, second = sensed
    if variants == DEFINED_VARIANTS:
        return normal, scale(first, 1.0 - 2 * index), scale(second, 1.0 - 2 * index)
    angle = 2 * math.pi * index / variants
    turned = add(scale(first, math.cos(angle)), scale(second, math.sin(angle)))
    return (normal, turned, cross(normal, turned)) if index else sensed


@allocating
def sample(module: Record, beliefs: Array, graphs: Array, percept: Record, share: float, scores: Array) -> None:
    """Append `share` hypotheses per node of each graph, at the nodes whose feature `scores` are best."""
    hypotheses, keys = hypotheses_of(module), np.empty(len(scores), np.int32)
    variants = DEFINED_VARIANTS if percept.pose_fully_defined else UNDEFINED_VARIANTS
    sensed = np.empty((variants, 3, 3))
    for variant in range(variants):
        put_mat(sensed[variant], _variant(mat(percept.pose_vectors), variant, variants))

    for index in range(len(graphs)):
        graph, belief = graphs[index], beliefs[index]
        wanted = int(np.rint(graph.node_count * min(share, variants))) // variants
        if belief.forgotten or not wanted:
            continue
        blocks, own_scores = blocks_of(graph), scores[graph.first_lane :]
        for lane in keys[: _choose_nodes(graph, own_scores, wanted, keys)]:
            stored = (
                node_vector(blocks, lane, NORMAL),
                node_vector(blocks, lane, DIRECTION),
                node_vector(blocks, lane, SECOND_DIRECTION),
            )
            location, score = node_vector(blocks, lane, LOCATION), own_scores[lane]
            if score > belief.evidence:
                belief.evidence, belief.best = score, module.count
            for variant in range(variants):
                new = hypotheses[module.count + variant]
                put(new.location, location)
                put_mat(new.rotation, product(transpose(stored), mat(sensed[variant])))
                new.evidence = new.history[module.updates % WINDOW] = score
                new.graph, new.born, new.test = index, module.updates, 0
            module.count += variants
            module.lowest_evidence = min(module.lowest_evidence, score)
        belief.count += wanted * variants
