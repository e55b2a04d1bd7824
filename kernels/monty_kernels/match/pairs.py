"""Scoring *pairs*: a hypothesis and one of its nearest nodes, 16 at a time. The best pair counts.

This is Monty's rule, and the seam at which a user's score takes its place.
"""

from typing import Any, NamedTuple

import numpy as np

from monty_kernels.jit import callbacks, simd
from monty_kernels.jit.compile import Array, Record, address_of, inlined
from monty_kernels.jit.simd import LANES, Vector, Vectors, dots, fma, maximum, minimum
from monty_kernels.match.hypotheses import row, set_row
from monty_kernels.match.neighbors import closeness_of
from monty_kernels.match.state import pose_vectors

WORST = -1.0  # The gain of a hypothesis with no node near it.

Single = tuple[np.float32, np.float32, np.float32]


class Bend(NamedTuple):
    """One of the percept's log curvatures. It is matched pair by pair where each hypothesis has its own scale."""

    sensed: np.float32
    pull: np.float32  # Its change for each unit of the scale's logarithm.
    slope: np.float32  # These two are as in `NodeScores`.
    weight: np.float32


class Probe(NamedTuple):
    """What scoring needs of the percept, in the world's frame, and of the rules."""

    displacement: Single
    normal: Single
    direction: Single
    is_defined: bool
    reach: np.float32
    flatness: np.float32  # How much more a distance along the normal counts.
    pose_weights: tuple[np.float32, np.float32]
    least_sine: np.float32  # Squared. Directions that are nearer than this are parallel.
    cutoff: np.float32  # Hypotheses with less evidence are only moved.
    neighbors: int
    score: int  # The address of a user's score, or 0.
    is_scaled: bool
    bends: tuple[Bend, Bend]
    size_priors: tuple[np.float32, np.float32]


class Sensed(NamedTuple):
    """The percept in the frames of 16 hypotheses, and the closeness that a node needs to be among their nearest."""

    place: Vectors
    normal: Vectors
    direction: Vectors
    cut: Vector
    scale: Vector


class Pair(NamedTuple):
    """What a user's score is told. docs/ideas.md describes each term."""

    default: Any
    distance: Any
    height: Any
    is_near: Any
    features: Any
    normal: Any
    direction: Any
    normal_cosine: Any
    direction_cosine: Any
    has_directions: Any


# Many pairs are a row of floats for each term. Two more rows say which lanes are pairs, and take the results.
TERMS = Pair._fields
IS_PAIR, RESULT, PAIR_ROWS = range(len(TERMS), len(TERMS) + 3)


@inlined
def pair_at(pairs: Array, i: int) -> Pair:
    placing = pairs[0, i], pairs[1, i], pairs[2, i], pairs[3, i] > 0, pairs[4, i]
    return Pair(*placing, pairs[5, i], pairs[6, i], pairs[7, i], pairs[8, i], pairs[9, i] > 0)


@inlined
def _fit(stored: Vector, bend: Bend, growth: Vector) -> Vector:
    return maximum(fma(simd.absolute(stored - fma(growth, bend.pull, bend.sensed)), bend.slope, 1.0), 0.0) * bend.weight


@inlined
def _terms(nodes: tuple[Array, Array, Array], probe: Probe, sensed: Sensed, nearest: Array, at: int) -> tuple:
    """Which lanes are pairs, and their TERMS, for one vector of the nearest nodes. Unread terms cost nothing."""
    (spots, normals, directions), zero = nodes, simd.floats(0.0)
    (x, y, z, features), stored = simd.gather(spots, 0, nearest, at), simd.gather(normals, 0, nearest, at)
    offset = x - sensed.place[0], y - sensed.place[1], z - sensed.place[2]
    prior = zero
    if probe.is_scaled:
        growth = (sensed.scale - 1.0) * 2.0 / (sensed.scale + 1.0)  # Nearly its logarithm.
        first, second, _, _ = simd.gather(spots, len(spots) // 2, nearest, at)
        prior = maximum(growth * -probe.size_priors[0], growth * probe.size_priors[1])
        features += _fit(first, probe.bends[0], growth) + _fit(second, probe.bends[1], growth)
    square, height = dots(offset, offset), simd.absolute(dots(offset, sensed.normal))
    left = fma(height, -probe.flatness, probe.reach)
    is_pair, is_near = closeness_of(square, probe.reach) >= sensed.cut, square < left * simd.absolute(left)
    normal_cosine, direction_cosine, has_directions = dots(stored, sensed.normal), zero, zero
    normal, direction = 0.5 - simd.sqrt(minimum(maximum(fma(normal_cosine, -0.5, 0.5), 0.0), 1.0)), zero
    if probe.is_defined:
        direction_cosine, has_directions = dots(simd.gather(directions, 0, nearest, at), sensed.direction), stored[3]
        sine = 1.0 - direction_cosine * direction_cosine
        direction = (0.5 - simd.sqrt(simd.where(sine > probe.least_sine, sine, 0.0))) * has_directions
    total = fma(direction, probe.pose_weights[1], fma(normal, probe.pose_weights[0], features))
    default = simd.where(is_near, total - prior, WORST)
    placing = default, simd.sqrt(square), height, simd.where(is_near, 1.0, 0.0), features
    return is_pair, placing + (normal, direction, normal_cosine, direction_cosine, has_directions)


@inlined
def best_of_montys(graph: Record, probe: Probe, sensed: Sensed, spots: Array, nearest: Array, found: int) -> Vector:
    """The nearest nodes fill `found` vectors."""
    nodes, best = (spots, pose_vectors(graph, 0), pose_vectors(graph, 1)), simd.floats(WORST)
    for at in range(0, found * LANES, LANES):
        is_pair, terms = _terms(nodes, probe, sensed, nearest, at)
        best = maximum(simd.where(is_pair, terms[0], WORST), best)
    return best


@inlined
def best_of_users(graph: Record, probe: Probe, sensed: Sensed, room: tuple, found: int, fault: Array) -> Vector:
    """`room` is the spots, the nearest nodes, and (PAIR_ROWS, pairs) float32."""
    spots, nearest, pairs = room
    nodes, best = (spots, pose_vectors(graph, 0), pose_vectors(graph, 1)), simd.floats(-np.inf)
    for at in range(0, found * LANES, LANES):
        is_pair, terms = _terms(nodes, probe, sensed, nearest, at)
        set_row(pairs, IS_PAIR, at, simd.where(is_pair, 1.0, 0.0))
        for term in range(len(terms)):
            set_row(pairs, term, at, terms[term])
    if callbacks.call(probe.score, (address_of(pairs), pairs.shape[1], found * LANES), fault):
        for at in range(0, found * LANES, LANES):
            result, is_pair = row(pairs, RESULT, at), row(pairs, IS_PAIR, at) > 0
            is_sound = simd.absolute(result) <= callbacks.LARGEST
            if simd.bits(is_pair & simd.invert(is_sound)):
                callbacks.note_fault(fault, probe.score, callbacks.NOT_FINITE, 0)
            best = maximum(simd.where(is_pair & is_sound, result, -np.inf), best)
    return simd.where(best > -np.inf, best, WORST)
