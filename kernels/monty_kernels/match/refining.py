"""Fitting a hypothesis to the last percepts, by iterated closest points with normals.

A hypothesis starts from one noisy percept and the nearest node, and keeps that error. Fitting averages it out.
"""

import math

import numpy as np

from monty_kernels import simd
from monty_kernels.cholesky import factorise, solve
from monty_kernels.compile import Array, Record, allocating, array_at, inner
from monty_kernels.geometry import (
    Mat,
    Vec,
    X,
    Y,
    Z,
    about,
    add,
    apply,
    cross,
    dot,
    matrix,
    norm,
    product,
    put,
    put_mat,
    sub,
    unit,
    vec,
)
from monty_kernels.match.hypotheses import PLACE, ROTATION, TEST, dots, place_of, rotation_of, table_of
from monty_kernels.match.scoring import block_vectors, offsets
from monty_kernels.match.state import LOCATION, NODE_BLOCK, NORMAL, RECENT, blocks_of, nearest_rotation, node_vector
from monty_kernels.simd import LANES

ROUNDS = 6
MOST_REFINED = 256  # More possible poses than this already lie close together, so only the best is refined.
# The spreads expected, as shares of the matching distance and in radians: of a percept, and of one round's change.
HEIGHT_SPREAD, NORMAL_SPREAD, SHIFT_SPREAD, TURN_SPREAD = 0.25, 0.15, 0.3, 0.1


@inner
def remember(module: Record, percept: Record) -> None:
    """Keep a matched percept."""
    put(module.recent[module.updates % RECENT], vec(percept.location) + vec(percept.pose_vectors[0]))


@inner
def _nearest_alike(graph: Record, place: Vec, normal: Vec, reach: float) -> int:
    """The lane of the nearest node within reach that faces the same way, or -1."""
    cell, blocks = 0, blocks_of(graph)
    for axis in range(3):
        if not 0 <= place[axis] < graph.cells[axis] * graph.cell_size:
            return -1
        cell = cell * graph.cells[axis] + min(int(place[axis] / graph.cell_size), graph.cells[axis] - 1)
    starts = array_at(graph.starts, graph.cells[0] * graph.cells[1] * graph.cells[2] + 1, np.int32)
    least, nearest = np.float32(reach * reach), -1
    for block in array_at(graph.entries, graph.entry_count, np.int32)[starts[cell] : starts[cell + 1]]:
        offset = offsets(blocks, block * NODE_BLOCK, place)
        is_alike = dots(block_vectors(blocks, block * NODE_BLOCK + NORMAL), normal) > 0.7
        squares = simd.where(is_alike, dots(offset, offset), np.inf)
        if simd.bits(squares < least):
            least = simd.least(squares)
            nearest = block * LANES + simd.lowest_bit(simd.bits(squares == least))
    return nearest


@inner
def _add_equation(system: Array, gradient: tuple, miss: float, weight: float) -> None:
    for i in range(6):
        system[6, i] += weight * gradient[i] * miss
        for j in range(i + 1):
            system[i, j] += weight * gradient[i] * gradient[j]


@inner
def _improved(module: Record, graph: Record, pose: tuple[Vec, Mat], reach: float, system: Array) -> tuple[Vec, Mat]:
    """One damped Gauss-Newton step for a turn about the place, and a shift. Outliers get Cauchy's weights."""
    (place, rotation), blocks, height = pose, blocks_of(graph), HEIGHT_SPREAD * reach
    for i in range(7):
        for j in range(6):
            system[i, j] = (i == j) / (TURN_SPREAD if j < 3 else SHIFT_SPREAD * reach) ** 2
    for update in range(max(module.updates - RECENT, 0) + 1, module.updates + 1):
        sensed = module.recent[update % RECENT]
        arm, normal = apply(rotation, sub(vec(sensed), vec(module.anchor))), apply(rotation, vec(sensed[3:]))
        lane = _nearest_alike(graph, add(place, arm), normal, reach)
        if lane >= 0:
            stored = node_vector(blocks, lane, NORMAL)
            between, tilt = unit(add(stored, normal)), sub(stored, normal)  # A chord is square to this on any arc.
            miss = dot(between, sub(node_vector(blocks, lane, LOCATION), add(place, arm)))
            _add_equation(system, cross(arm, between) + between, miss, 1 / (height**2 + miss**2))
            for axis in (X, Y, Z):
                weight = 1 / (NORMAL_SPREAD**2 + dot(tilt, tilt))
                _add_equation(system, cross(normal, axis) + (0.0, 0.0, 0.0), dot(tilt, axis), weight)
    if not (factorise(system) and math.isfinite(solve(system, system[6]))):
        return pose
    turn = vec(system[6])
    return add(place, vec(system[6, 3:])), product(matrix(about(unit(turn), norm(turn))), rotation)


@allocating
def refine(module: Record, beliefs: Array, graphs: Array, rules: Record) -> None:
    """Refine the most likely hypothesis, and those that the last pose test found possible."""
    belief, graph, system = beliefs[module.mlh_graph], graphs[module.mlh_graph], np.empty((7, 6))
    table, possible = table_of(belief), 0
    for i in range(belief.count if belief.test else 0):
        possible += table[TEST, i] == belief.test
    for i in range(belief.count):
        if i == belief.best or (0 < possible <= MOST_REFINED and table[TEST, i] == belief.test):
            place, rotation = place_of(table, i), nearest_rotation(rotation_of(table, i))
            for _ in range(ROUNDS):
                place, rotation = _improved(module, graph, (place, rotation), rules.max_match_distance, system)
            for axis in range(3):
                table[PLACE + axis, i] = place[axis]
                for column in range(3):
                    table[ROTATION + 3 * axis + column, i] = rotation[axis][column]
            if i == belief.best:
                put(module.mlh_location, add(place, vec(graph.origin)))
                put_mat(module.mlh_rotation, rotation)
