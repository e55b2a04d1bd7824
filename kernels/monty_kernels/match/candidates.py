"""Poses of a graph that are worth fitting to the views: its hypotheses, new ones, and turns of a good one."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, inner, record
from monty_kernels.jit.simd import LANES
from monty_kernels.match.hypotheses import EVIDENCE, Pose, place_of, rotation_of, scale_of, table_of
from monty_kernels.match.state import cosine_between
from monty_kernels.match.views import Misfit
from monty_kernels.maths.geometry import (
    Mat,
    Vec,
    X,
    Y,
    about,
    add,
    apply,
    cross,
    dot,
    mat,
    matrix,
    product,
    put,
    put_mat,
    scale,
    sub,
    times,
    transpose,
    unit,
    vec,
)
from monty_kernels.maths.selection import cut_for

CANDIDATE = record(
    place=("f8", 3),  # Where the module's anchor lies on the graph.
    rotation=("f8", (3, 3)),  # From the world to the graph, as in a scaled pose.
    size="f8",  # Its scale.
    standing="f8",  # Its evidence, as a share of the leader's.
    cost="f8",  # Infinite once it has been taken.
    misfit=("f8", len(Misfit._fields)),  # Once it has been weighed.
)

FRESH_NODES, FRESH_TURNS = 128, 12
TURNS, ROLLS = 16, 12  # In a full circle about a principal axis: of a good pose, and of one that is laid lengthwise.
NEW_STANDING = 0.7  # Of a pose that no hypothesis had.
LEADERS_STANDING = 1.3  # So that the percepts decide where the views can hardly tell, as on a ball.
ALIKE_RADIANS, ALIKE_REACHES = 0.35, 2.0  # Poses nearer than this would be fitted to the same one.


@inner
def pose_of(candidate: Record) -> Pose:
    return vec(candidate.place), mat(candidate.rotation)


@inner
def of_origin(candidate: Record, anchor: Vec) -> Pose:
    """Its pose, anchored at the world's origin."""
    place, rotation = pose_of(candidate)
    return sub(place, apply(rotation, anchor)), rotation


@inner
def set_candidate(candidate: Record, pose: Pose, size: float, standing: float) -> None:
    put(candidate.place, pose[0])
    put_mat(candidate.rotation, pose[1])
    candidate.size, candidate.standing, candidate.cost = size, standing, 0


@allocating
def strongest(keys: Array, length: int, first: int, most: int) -> Array:
    """Indices: `first`, and then those with the greatest keys. The keys are as for `cut_for`, and one is changed."""
    chosen, keys[first] = np.empty(min(length, most), np.int64), -1
    cut, chosen[0], count = cut_for(keys, length, len(chosen) - 1), first, 1
    for is_tied in (False, True):
        for i in range(length):
            if (keys[i] == cut if is_tied else keys[i] > cut) and count < len(chosen):
                chosen[count], count = i, count + 1
    return chosen


@allocating
def from_hypotheses(belief: Record, most_evidence: float, most: int) -> Array:
    """At most so many of the strongest. The best comes first."""
    table, keys = table_of(belief), np.zeros(belief.count + LANES, np.int32)
    for i in range(belief.count):
        keys[i] = min(max(table[EVIDENCE, i] / most_evidence, 0.0), 2.0) * 2**20
    chosen = strongest(keys, belief.count, belief.best, most)
    candidates = np.empty(len(chosen), CANDIDATE)
    for k in range(len(chosen)):
        i, size = chosen[k], scale_of(belief, chosen[k])
        pose = place_of(table, i), times(rotation_of(table, i), 1 / size)
        set_candidate(candidates[k], pose, size, table[EVIDENCE, i] / most_evidence)
    return candidates


@inner
def frame_about(normal: Vec, angle: float) -> Mat:
    u = unit(cross(normal, X if abs(normal[0]) < 0.7 else Y))
    u = add(scale(u, math.cos(angle)), scale(cross(normal, u), math.sin(angle)))
    return normal, u, cross(normal, u)


@inner
def _laid_on(stored: Mat, sensed: Mat, size: float) -> Mat:
    """The scaled rotation that takes a frame in the world to one on the graph."""
    return times(product(transpose(stored), sensed), 1 / size)


@allocating
def fresh(sample: Array, normal: Vec, size: float) -> Array:
    """The last percept, which has this normal, laid on evenly spread nodes and turned about the normal."""
    candidates = np.empty(min(sample.shape[1], FRESH_NODES) * FRESH_TURNS, CANDIDATE)
    sensed = np.empty((FRESH_TURNS, 3, 3))
    for turn in range(FRESH_TURNS):
        put_mat(sensed[turn], frame_about(normal, -2 * math.pi * turn / FRESH_TURNS))
    for k in range(len(candidates) // FRESH_TURNS):
        place, stored = vec(sample[:, k]), frame_about(vec(sample[3:, k]), 0.0)
        for turn in range(FRESH_TURNS):
            pose = place, _laid_on(stored, mat(sensed[turn]), size)
            set_candidate(candidates[k * FRESH_TURNS + turn], pose, size, NEW_STANDING)
    return candidates


@inner
def _farthest(points: Array, place: Vec) -> Vec:
    found, most = place, 0.0
    for point in points:
        offset = sub(vec(point), place)
        found, most = (vec(point), dot(offset, offset)) if dot(offset, offset) > most else (found, most)
    return found


@allocating
def lengthwise(graph: Record, points: Array, anchor: Vec, size: float) -> Array:
    """A graph's long axis laid along that of the points, either way round, and turned about it."""
    tip = _farthest(points, _farthest(points, vec(points[0])))
    butt, candidates = _farthest(points, tip), np.empty(2 * ROLLS, CANDIDATE)
    seen, arm = frame_about(unit(add(sub(tip, butt), (1e-9, 0.0, 0.0))), 0.0), sub(anchor, scale(add(tip, butt), 0.5))
    for k in range(len(candidates)):
        stored = frame_about(scale(vec(graph.axes[2]), 1.0 - 2 * (k % 2)), 2 * math.pi * (k // 2) / ROLLS)
        rotation = _laid_on(stored, seen, size)
        set_candidate(candidates[k], (add(vec(graph.centre), apply(rotation, arm)), rotation), size, NEW_STANDING)
    return candidates


@inner
def _about_axis(graph: Record, axis: int, angle: float) -> Mat:
    return matrix(about(vec(graph.axes[axis % 3]), angle))


@inner
def _spread_turn(k: int, count: int) -> Mat:
    """The k-th of so many rotations that are spread evenly, by Alexa's super-Fibonacci spiral."""
    inner_radius, outer_radius = math.sqrt((k + 0.5) / count), math.sqrt(1 - (k + 0.5) / count)
    a, b = 2 * math.pi * (k + 0.5) / math.sqrt(2), 2 * math.pi * (k + 0.5) / 1.533751168755204
    first, second = (math.sin(a), math.cos(a)), (math.sin(b), math.cos(b))
    return matrix(
        (inner_radius * first[0], inner_radius * first[1], outer_radius * second[0], outer_radius * second[1])
    )


@allocating
def turned(graph: Record, start: Record, ball_turns: int) -> Array:
    """Near symmetries lie about the principal axes, also end over end; those of a ball lie anywhere."""
    candidates, centre = np.empty(ball_turns if graph.is_round else 6 * TURNS, CANDIDATE), vec(graph.centre)
    pose = pose_of(start)
    for k in range(len(candidates)):
        if graph.is_round:
            turn = _spread_turn(k, ball_turns)
        else:
            flip = _about_axis(graph, k + 1, math.pi * (k // 3 % 2))
            turn = product(_about_axis(graph, k, 2 * math.pi * (k // 6) / TURNS), flip)
        place = add(centre, apply(turn, sub(pose[0], centre)))
        set_candidate(candidates[k], (place, product(turn, pose[1])), start.size, NEW_STANDING)
    return candidates


@inner
def cheapest(candidates: Array) -> int:
    """-1 if all have been taken."""
    best, least = -1, np.inf
    for i in range(len(candidates)):
        if candidates[i].cost < least:
            best, least = i, candidates[i].cost
    return best


@inner
def best_of(candidates: Array) -> int:
    """The cheapest, or the first if all have been taken."""
    return max(cheapest(candidates), 0)


@allocating
def keep_cheapest(candidates: Array, out: Array) -> None:
    """Fill `out` with the first and the cheapest others. Any room that is left over counts as taken."""
    keys = np.zeros(len(candidates) + LANES, np.int32)
    for i in range(len(candidates)):
        keys[i] = min(max(4 - candidates[i].cost, 0.0), 8.0) * 2**20
    chosen = strongest(keys, len(candidates), 0, len(out))
    for k in range(len(out)):
        out[k] = candidates[chosen[k] if k < len(chosen) else 0]
        out[k].cost = out[k].cost if k < len(chosen) else np.inf


@inner
def take(candidates: Array, taken: Record, reach: float) -> None:
    """Mark those like this one as taken, whatever their scale."""
    place, rotation, least_cosine = vec(taken.place), times(mat(taken.rotation), taken.size), math.cos(ALIKE_RADIANS)
    for i in range(len(candidates)):
        simd.prefetch(candidates, i + LANES)  # It also keeps LLVM from gathering the fields, which is slower.
        other = candidates[i]
        if dot(rotation[0], vec(other.rotation[0])) * other.size > least_cosine:  # One axis rules out nearly all.
            offset, own = sub(vec(other.place), place), times(mat(other.rotation), other.size)
            if cosine_between(rotation, own) > least_cosine and dot(offset, offset) < (ALIKE_REACHES * reach) ** 2:
                other.cost = np.inf
