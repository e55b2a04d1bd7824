"""Poses of a graph that are worth fitting to the views: its hypotheses, fresh ones, and turns of a good one."""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, array_at, inner, record
from monty_kernels.match.hypotheses import EVIDENCE, Pose, place_of, rotation_of, scale_in, scale_of, table_of
from monty_kernels.match.state import cosine_between
from monty_kernels.match.verifying import CLEAR, pixel_of
from monty_kernels.match.views import KeptViews, Misfit, axes_of, camera_of
from monty_kernels.maths.geometry import (
    Mat,
    Vec,
    X,
    Y,
    about,
    add,
    apply,
    cross,
    mat,
    matrix,
    norm,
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

CANDIDATE = record(
    place=("f8", 3),  # Where the module's anchor lies on the graph.
    rotation=("f8", (3, 3)),  # From the world to the graph, as in a scaled pose.
    standing="f8",  # Its evidence, as a share of the leader's.
    cost="f8",  # Infinite once it has been taken.
    misfit=("f8", len(Misfit._fields)),  # Once it has been weighed.
)

MOST_HYPOTHESES = 4096  # Of more, an even sample is used.
FRESH_NODES, FRESH_TURNS = 128, 12
TURNS, BALL_TURNS = 16, 800  # In a full circle about a principal axis; and of a ball, in all.
NEW_STANDING = 0.7  # Of a pose that no hypothesis had.
LEADERS_STANDING = 1.3  # So that the percepts decide where the views can hardly tell, as on a ball.
GLIMPSED = 16  # Points, and as many nodes, in a `rough_misfit`.
ALIKE_RADIANS, ALIKE_REACHES = 0.35, 2.0  # Poses nearer than this would be fitted to the same one.


@inner
def pose_of(candidate: Record) -> Pose:
    return vec(candidate.place), mat(candidate.rotation)


@inner
def set_candidate(candidate: Record, pose: Pose, standing: float, cost: float) -> None:
    put(candidate.place, pose[0])
    put_mat(candidate.rotation, pose[1])
    candidate.standing, candidate.cost = standing, cost


@allocating
def from_hypotheses(belief: Record, most_evidence: float) -> Array:
    """The best comes first."""
    table, stride = table_of(belief), -(-belief.count // MOST_HYPOTHESES)
    candidates = np.empty(-(-belief.count // stride), CANDIDATE)
    for k in range(len(candidates)):
        i = (belief.best + k * stride) % belief.count
        pose = place_of(table, i), times(rotation_of(table, i), 1 / scale_of(belief, i))
        set_candidate(candidates[k], pose, table[EVIDENCE, i] / most_evidence, 0)
    return candidates


@inner
def frame_about(normal: Vec, angle: float) -> Mat:
    u = unit(cross(normal, X if abs(normal[0]) < 0.7 else Y))
    u = add(scale(u, math.cos(angle)), scale(cross(normal, u), math.sin(angle)))
    return normal, u, cross(normal, u)


@allocating
def fresh(sample: Array, normal: Vec, size: float) -> Array:
    """The last percept, which has this normal, laid on evenly spread nodes and turned about the normal."""
    candidates, sensed = np.empty(min(sample.shape[1], FRESH_NODES) * FRESH_TURNS, CANDIDATE), frame_about(normal, 0.0)
    for k in range(len(candidates)):
        node = sample[:, k // FRESH_TURNS]
        stored = frame_about(vec(node[3:]), 2 * math.pi * k / FRESH_TURNS)
        set_candidate(candidates[k], (vec(node), times(product(transpose(stored), sensed), 1 / size)), NEW_STANDING, 0)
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
def turned(graph: Record, pose: Pose) -> Array:
    """Near symmetries lie about the principal axes, also end over end; those of a ball lie anywhere."""
    candidates, centre = np.empty(BALL_TURNS if graph.is_round else 6 * TURNS, CANDIDATE), vec(graph.centre)
    for k in range(len(candidates)):
        if graph.is_round:
            turn = _spread_turn(k, BALL_TURNS)
        else:
            flip = _about_axis(graph, k + 1, math.pi * (k // 3 % 2))
            turn = product(_about_axis(graph, k, 2 * math.pi * (k // 6) / TURNS), flip)
        place = add(centre, apply(turn, sub(pose[0], centre)))
        set_candidate(candidates[k], (place, product(turn, pose[1])), NEW_STANDING, 0)
    return candidates


@inner
def rough_misfit(kept: KeptViews, graph: Record, sample: Array, pose: Pose, reach: float, size: float) -> float:
    """The share of a few points that have no node near, plus that of a few nodes that the first view sees through.

    It takes no search, so it can screen thousands of poses. `pose` and `size` are as in `views.py`.
    """
    (origin, rotation), (xs, ys, zs), view, misses = pose, graph.cells, kept.views[0], 0
    starts = array_at(graph.starts, xs * ys * zs + 1, np.int32)
    for i in range(min(GLIMPSED, len(kept.points))):
        x, y, z = scale(add(origin, apply(rotation, vec(kept.points[i]))), 1 / graph.cell_size)
        cell = (int(x) * ys + int(y)) * zs + int(z) if 0 <= x < xs and 0 <= y < ys and 0 <= z < zs else 0
        misses += starts[cell] == starts[cell + 1]
    eye = add(origin, apply(rotation, vec(view.position)))
    to_camera = transpose(times(product(rotation, axes_of(view)), size * size))
    for i in range(GLIMPSED):
        point = apply(to_camera, sub(vec(sample[:, i]), eye))
        row, column = pixel_of(camera_of(view), point)
        misses += row >= 0 and kept.pixels[0, row, column, CLEAR] - point[2] > reach
    return misses / GLIMPSED


@inner
def cheapest(candidates: Array) -> int:
    """-1 if all have been taken."""
    best, least = -1, np.inf
    for i in range(len(candidates)):
        if candidates[i].cost < least:
            best, least = i, candidates[i].cost
    return best


@inner
def take(candidates: Array, pose: Pose, reach: float, is_scaled: bool) -> None:
    """Mark those like this pose as taken, whatever their scale."""
    place, rotation, least_cosine = pose[0], times(pose[1], scale_in(pose[1], is_scaled)), math.cos(ALIKE_RADIANS)
    for i in range(len(candidates)):
        other = mat(candidates[i].rotation)
        if cosine_between(rotation, times(other, scale_in(other, is_scaled)) if is_scaled else other) > least_cosine:
            is_near = norm(sub(vec(candidates[i].place), place)) < ALIKE_REACHES * reach
            candidates[i].cost = np.inf if is_near else candidates[i].cost
