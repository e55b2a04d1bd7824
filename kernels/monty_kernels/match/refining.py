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
from monty_kernels.match.hypotheses import (
    PLACE,
    ROTATION,
    TEST,
    dots,
    offsets,
    place_of,
    rotation_of,
    row,
    rows,
    table_of,
    triple,
)
from monty_kernels.match.state import LOCATION, NORMAL, RECENT, nearest_rotation, nodes_of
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
    nodes, least, nearest = nodes_of(graph), np.float32(reach * reach), -1
    spheres = array_at(graph.spheres, (4, -(-graph.block_count // LANES) * LANES), np.float32)
    for first in range(0, graph.block_count, LANES):
        offset, limit = offsets(spheres, first, place), row(spheres, 3, first) + reach
        in_reach = simd.bits(dots(offset, offset) < limit * limit)
        while in_reach:
            block, in_reach = first + simd.lowest_bit(in_reach), in_reach & (in_reach - 1)
            offset = offsets(nodes, block * LANES, place)
            is_alike = dots(rows(nodes, NORMAL, block * LANES), normal) > 0.7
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
    (place, rotation), nodes, height = pose, nodes_of(graph), HEIGHT_SPREAD * reach
    for i in range(7):
        for j in range(6):
            system[i, j] = (i == j) / (TURN_SPREAD if j < 3 else SHIFT_SPREAD * reach) ** 2
    for update in range(max(module.updates - RECENT, 0) + 1, module.updates + 1):
        sensed = module.recent[update % RECENT]
        arm, normal = apply(rotation, sub(vec(sensed), vec(module.anchor))), apply(rotation, vec(sensed[3:]))
        lane = _nearest_alike(graph, add(place, arm), normal, reach)
        if lane >= 0:
            stored = triple(nodes, NORMAL, lane)
            between, tilt = unit(add(stored, normal)), sub(stored, normal)  # A chord is square to this on any arc.
            miss = dot(between, sub(triple(nodes, LOCATION, lane), add(place, arm)))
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
