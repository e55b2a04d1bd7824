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
    TEST,
    offsets,
    place_of,
    rotation_of,
    row,
    rows,
    set_pose,
    table_of,
    triple,
)
from monty_kernels.match.state import LOCATION, NORMAL, RECENT, nearest_rotation, nodes_of
from monty_kernels.simd import LANES, dots

ROUNDS = 6
ALIKE_COSINE = 0.7  # Between the normals of a percept and of its node.
MOST_REFINED = 256  # More possible poses than this already lie close together, so only the best is refined.
# The spreads expected, as shares of the matching distance and in radians: of a percept, and of one round's change.
HEIGHT_SPREAD, NORMAL_SPREAD, SHIFT_SPREAD, TURN_SPREAD = 0.25, 0.15, 0.3, 0.1


@inner
def remember(module: Record, percept: Record) -> None:
    """Keep a matched percept."""
    put(module.recent[module.updates % RECENT], vec(percept.location) + vec(percept.pose_vectors[0]))


@inner
def nearest_facing(graph: Record, place: Vec, way: Vec, least_cosine: float, reach: float) -> int:
    """The lane of the nearest node within reach that faces this way, or -1."""
    nodes, least, nearest = nodes_of(graph), np.float32(reach * reach), -1
    spheres = array_at(graph.spheres, (4, -(-graph.block_count // LANES) * LANES), np.float32)
    for first in range(0, graph.block_count, LANES):
        offset, limit = offsets(spheres, first, place), row(spheres, 3, first) + reach
        in_reach = simd.bits(dots(offset, offset) < limit * limit)
        while in_reach:
            block, in_reach = first + simd.lowest_bit(in_reach), in_reach & (in_reach - 1)
            offset = offsets(nodes, block * LANES, place)
            is_alike = dots(rows(nodes, NORMAL, block * LANES), way) > least_cosine
            squares = simd.where(is_alike, dots(offset, offset), np.inf)
            if simd.bits(squares < least):
                least = simd.least(squares)
                nearest = block * LANES + simd.lowest_bit(simd.bits(squares == least))
    return nearest


@inner
def damp(system: Array, turn_spread: float, shift_spread: float) -> None:
    """Begin the (7, 6) normal equations for a turn and a shift."""
    for i in range(7):
        for j in range(6):
            system[i, j] = (i == j) / (turn_spread if j < 3 else shift_spread) ** 2


@inner
def add_equation(system: Array, gradient: tuple, miss: float, weight: float) -> None:
    for i in range(6):
        system[6, i] += weight * gradient[i] * miss
        for j in range(i + 1):
            system[i, j] += weight * gradient[i] * gradient[j]


@inner
def stepped(pose: tuple[Vec, Mat], system: Array) -> tuple[Vec, Mat]:
    """The pose after the turn about its place, and the shift, that solve the equations."""
    if not (factorise(system) and math.isfinite(solve(system, system[6]))):
        return pose
    turn = vec(system[6])
    return add(pose[0], vec(system[6, 3:])), product(matrix(about(unit(turn), norm(turn))), pose[1])


@inner
def _improved(module: Record, graph: Record, pose: tuple[Vec, Mat], reach: float, system: Array) -> tuple[Vec, Mat]:
    """One damped Gauss-Newton step for a turn about the place, and a shift. Outliers get Cauchy's weights."""
    (place, rotation), nodes, height = pose, nodes_of(graph), HEIGHT_SPREAD * reach
    damp(system, TURN_SPREAD, SHIFT_SPREAD * reach)
    for update in range(max(module.updates - RECENT, 0) + 1, module.updates + 1):
        sensed = module.recent[update % RECENT]
        arm, normal = apply(rotation, sub(vec(sensed), vec(module.anchor))), apply(rotation, vec(sensed[3:]))
        lane = nearest_facing(graph, add(place, arm), normal, ALIKE_COSINE, reach)
        if lane >= 0:
            stored = triple(nodes, NORMAL, lane)
            between, tilt = unit(add(stored, normal)), sub(stored, normal)  # A chord is square to this on any arc.
            miss = dot(between, sub(triple(nodes, LOCATION, lane), add(place, arm)))
            add_equation(system, cross(arm, between) + between, miss, 1 / (height**2 + miss**2))
            for axis in (X, Y, Z):
                weight = 1 / (NORMAL_SPREAD**2 + dot(tilt, tilt))
                add_equation(system, cross(normal, axis) + (0.0, 0.0, 0.0), dot(tilt, axis), weight)
    return stepped(pose, system)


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
            set_pose(table, i, (place, rotation))
            if i == belief.best:
                put(module.mlh_location, add(place, vec(graph.origin)))
                put_mat(module.mlh_rotation, rotation)
