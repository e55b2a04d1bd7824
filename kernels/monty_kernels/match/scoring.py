"""How well a percept fits a place on a graph."""

from typing import NamedTuple

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, allocating, array_at, inlined, inner
from monty_kernels.match.state import (
    DEFINED,
    DIRECTION,
    FEATURE_COUNT,
    FEATURES,
    NODE_BLOCK,
    NORMAL,
    blocks_of,
)
from monty_kernels.simd import LANES, Vector, element, fma, load, maximum, minimum

WORST = -1.0  # The increment of a hypothesis with no node near it.
Single = tuple[np.float32, np.float32, np.float32]


class Nodes(NamedTuple):
    """One graph, opened for scoring one percept."""

    blocks: Array
    feature_scores: Array  # By lane.
    starts: Array
    entries: Array
    cells: tuple[int, int, int]
    cells_per_metre: np.float32


class Probe(NamedTuple):
    """What scoring needs of the percept and the rules."""

    reach: np.float32
    flatness: np.float32  # How much more a distance along the normal counts.
    is_defined: bool
    neighbors: int


@inner
def score_features(graph: Record, percept: Record, rules: Record, out: Array) -> None:
    """Fill `out`, by lane, with each node's score for colour and curvature, from 0 to 1."""
    blocks, hsv, curvatures = blocks_of(graph), percept.hsv, percept.principal_curvatures_log
    sensed = hsv[0], hsv[1], hsv[2], curvatures[0], curvatures[1]
    for block in range(graph.block_count):
        score = simd.floats(0.0)
        for k in range(FEATURE_COUNT):
            gap = simd.absolute(load(blocks, block * NODE_BLOCK + FEATURES + k * LANES) - sensed[k])
            if k == 0:
                gap = minimum(gap, simd.absolute(1.0 - gap))
            score = fma(maximum(fma(gap, -1 / rules.tolerances[k], 1.0), 0.0), rules.weights[k], score)
        simd.store(out, block * LANES, score)


@allocating
def open_graph(graph: Record, feature_scores: Array) -> Nodes:
    cells = graph.cells[0], graph.cells[1], graph.cells[2]
    return Nodes(
        blocks_of(graph),
        feature_scores[graph.first_lane :],
        array_at(graph.starts, cells[0] * cells[1] * cells[2] + 1, np.int32),
        array_at(graph.entries, graph.entry_count, np.int32),
        cells,
        np.float32(1 / graph.cell_size),
    )


@inlined
def cell_index(coordinate: np.float32, cells: int) -> int:
    """Places outside the grid fall into its outermost cells."""
    return int(min(coordinate if coordinate > 0 else np.float32(0), np.float32(cells - 1)))


@inlined
def offsets(blocks: Array, at: int, place: Single) -> tuple[Vector, Vector, Vector]:
    return load(blocks, at) - place[0], load(blocks, at + LANES) - place[1], load(blocks, at + 2 * LANES) - place[2]


@inlined
def _dot(blocks: Array, at: int, v: Single) -> Vector:
    return fma(load(blocks, at), v[0], fma(load(blocks, at + LANES), v[1], load(blocks, at + 2 * LANES) * v[2]))


@inlined
def best_of_nearest(held: Array, vectors: int, best: np.float32, neighbors: int) -> np.float32:
    """The best score among the nearest candidates, given the `best` of all.

    `held` has pairs of vectors: squared distances, then scores. Rather than sort, count how many lie nearer
    than the best; if too many do, go on with the best of those.
    """
    while best > WORST:
        distances = simd.floats(np.inf)
        for at in range(0, vectors * 2 * LANES, 2 * LANES):
            distances = minimum(distances, simd.where(load(held, at + LANES) == best, load(held, at), np.inf))
        distance, nearer, scores = simd.least(distances), 0, simd.floats(WORST)
        for at in range(0, vectors * 2 * LANES, 2 * LANES):
            is_nearer = load(held, at) < distance
            nearer += simd.count(is_nearer)
            scores = maximum(scores, simd.where(is_nearer, load(held, at + LANES), WORST))
        if nearer < neighbors:
            break
        best = simd.greatest(scores)
    return best


@inlined
def increment(nodes: Nodes, probe: Probe, pose: tuple[Single, Single, Single], held: Array) -> np.float32:
    """The evidence, from -1 to 2, for a `pose` on the graph: (place, sensed normal, sensed direction)."""
    place, normal, direction = pose
    cell = cell_index(place[0] * nodes.cells_per_metre, nodes.cells[0])
    cell = cell * nodes.cells[1] + cell_index(place[1] * nodes.cells_per_metre, nodes.cells[1])
    cell = cell * nodes.cells[2] + cell_index(place[2] * nodes.cells_per_metre, nodes.cells[2])
    first, vectors = element(nodes.starts, cell), element(nodes.starts, cell + 1) - element(nodes.starts, cell)
    scores, near = simd.floats(WORST), 0
    for index in range(vectors):
        block = element(nodes.entries, first + index)
        at = block * NODE_BLOCK
        x, y, z = offsets(nodes.blocks, at, place)
        square = fma(x, x, fma(y, y, z * z))
        left = fma(simd.absolute(fma(x, normal[0], fma(y, normal[1], z * normal[2]))), -probe.flatness, probe.reach)
        half_turn = minimum(maximum(fma(_dot(nodes.blocks, at + NORMAL, normal), -0.5, 0.5), 0.0), 1.0)
        score = load(nodes.feature_scores, block * LANES) + (0.5 - simd.sqrt(half_turn))
        if probe.is_defined:
            cosine = _dot(nodes.blocks, at + DIRECTION, direction)
            score = fma(0.5 - simd.sqrt(maximum(1.0 - cosine * cosine, 0.0)), load(nodes.blocks, at + DEFINED), score)
        score = simd.where(square < left * simd.absolute(left), score, WORST)
        simd.store(held, index * 2 * LANES, square)
        simd.store(held, index * 2 * LANES + LANES, score)
        scores, near = maximum(scores, score), near + simd.count(square < probe.reach * probe.reach)
    best = simd.greatest(scores)
    return best_of_nearest(held, vectors, best, probe.neighbors) if near > probe.neighbors else best
