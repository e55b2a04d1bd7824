"""Fitting a graph to points that were sensed, and weighing a pose against all that the frame shows.

A *point*, sensed or stored, is a row of float32: its location, its normal, and its look: two numbers for chroma,
and its lightness.
"""

import math

import numpy as np

from monty_kernels import simd
from monty_kernels.cholesky import factorise, solve
from monty_kernels.compile import Array, Record, allocating, array_at, inlined, inner, kernel, record
from monty_kernels.frames.patches import depth_of, project
from monty_kernels.geometry import (
    Mat,
    Vec,
    about,
    add,
    apply,
    apply_transposed,
    cross,
    dot,
    mat,
    matrix,
    norm,
    product,
    put,
    put_mat,
    scale,
    sub,
    transpose,
    unit,
    vec,
)
from monty_kernels.match.hypotheses import row, set_row
from monty_kernels.match.state import nearest_rotation
from monty_kernels.simd import LANES, element, put_element

NORMAL, CHROMA, LIGHTNESS, POINT = 3, 6, 8, 9
SIDES = 6  # A node is listed for each side of a cube that its normal leans towards.

SHAPE = record(
    node_count="i8",
    facet_count="i8",
    spacing="f8",  # How far a place on the surface may lie from the nearest node.
    corner=("f8", 3),
    cell_size="f8",
    cells=("i8", 3),
    # Addresses.
    nodes="i8",  # (node_count, POINT) float32, ordered so that the first few, however many, are spread evenly
    nearest="i8",  # (*cells, SIDES + 1) uint16: the nearest node that is listed for each side, and then a facet
    facets="i8",  # (facet_count, 4) float32: the planes of the nodes' convex hull, facing outwards
)

# A pose takes a graph's coordinates to the camera's. The rest are shares, from 0 to 1.
CANDIDATE = record(
    graph="i8",
    rotation=("f8", (3, 3)),
    position=("f8", 3),
    fit="f8",  # Of the points: those that lie on the graph,
    tight="f8",  # and those that do so closely.
    light="f8",  # The mean gap between their lightness and their nodes',
    color="f8",  # how well their chroma matches,
    pattern="f8",  # and the correlation of the lightnesses, from -1 to 1.
    misfit="f8",  # Of users' features; left to Python.
    seen="f8",  # Of the nodes that face the camera: those that the frame shows,
    absent="f8",  # those that it should show and does not,
    hidden="f8",  # and those behind something else, or where it has no reading.
)

Pose = tuple[Mat, Vec]


@allocating
def _nodes(shape: Record) -> Array:
    return array_at(shape.nodes, (shape.node_count, POINT), np.float32)


@inlined
def _triple(points: Array, i: int, first: int) -> Vec:
    at = i * points.shape[1] + first
    return np.float64(element(points, at)), np.float64(element(points, at + 1)), np.float64(element(points, at + 2))


@inlined
def _nearest(shape: Record, place: Vec, normal: Vec) -> tuple[int, Vec, float]:
    """The nearest node that faces about the same way; and which way and how far the place lies outside the hull.

    Between its nodes a graph says little, but its hull tells a box from a slightly larger one.
    """
    cell, (x, y, z) = 0, normal
    for axis in range(3):
        index = min(max((place[axis] - shape.corner[axis]) / shape.cell_size, 0.0), shape.cells[axis] - 1.0)
        cell = cell * shape.cells[axis] + int(index)
    side = (x < 0) + 0 if abs(x) >= max(abs(y), abs(z)) else (y < 0) + 2 if abs(y) >= abs(z) else (z < 0) + 4
    nearest = array_at(shape.nearest, (shape.cells[0] * shape.cells[1] * shape.cells[2], SIDES + 1), np.uint16)
    facets, facet = array_at(shape.facets, (shape.facet_count, 4), np.float32), int(nearest[cell, SIDES])
    outwards = _triple(facets, facet, 0)
    return int(nearest[cell, side]), outwards, max(dot(outwards, place) + facets[facet, 3], 0.0)


@inlined
def _add_equation(equations: Array, count: int, arm: Vec, direction: Vec, miss: float, weight: float) -> int:
    """A column: the gradient in a turn and a shift, and then the miss."""
    root = math.sqrt(max(weight, 0.0))
    for field, value in enumerate(cross(arm, direction) + direction + (miss,)):
        put_element(equations, field * equations.shape[1] + count, np.float32(root * value))
    return count + 1


@inner
def _normal_equations(equations: Array, count: int, system: Array) -> None:
    """Damped a little, since one face of a box leaves it free to slide."""
    for field in range(7):
        set_row(equations, field, count, simd.floats(0.0))
    for i in range(7):
        for j in range(min(i + 1, 6)):
            total = simd.floats(0.0)
            for first in range(0, count, LANES):
                total = simd.fma(row(equations, i, first), row(equations, j, first), total)
            system[i, j] = simd.total(total) + (i == j) * (2e-5 if j < 3 else 2e-2)


@inner
def _improved(shape: Record, points: Array, pose: Pose, spread: float, room: tuple[Array, Array]) -> Pose:
    """One step of iterated closest points. A point is drawn to its node's plane and, if it lies beyond the graph's
    edge, towards the node. One that is more than `spread` away counts for little.
    """
    (rotation, position), nodes, (equations, system), count = pose, _nodes(shape), room, 0
    centre = apply_transposed(rotation, sub(_triple(points, 0, 0), position))
    for i in range(len(points)):
        place = apply_transposed(rotation, sub(_triple(points, i, 0), position))
        normal = apply_transposed(rotation, _triple(points, i, NORMAL))
        node, outwards, outside = _nearest(shape, place, normal)
        offset, stored, arm = sub(_triple(nodes, node, 0), place), _triple(nodes, node, NORMAL), sub(place, centre)
        between = unit(add(stored, normal))  # A chord is square to this on any arc.
        height = dot(offset, between)
        aside = sub(offset, scale(between, height))
        beyond = max(norm(aside) - shape.spacing, 0.0)
        weight = max(dot(stored, normal), 0.05) / (1 + (height * height + beyond * beyond) / (spread * spread)) ** 2
        count = _add_equation(equations, count, arm, between, height, weight)
        if outside:
            sideways = 1 - dot(outwards, between) ** 2
            count = _add_equation(equations, count, arm, outwards, -outside, weight * sideways)
        if beyond:
            count = _add_equation(equations, count, arm, unit(aside), beyond, weight)
    _normal_equations(equations, count, system)
    if not (factorise(system) and math.isfinite(solve(system, system[6]))):
        return pose
    turn = vec(system[6])
    rotation = product(rotation, transpose(matrix(about(unit(turn), norm(turn)))))
    return rotation, sub(_triple(points, 0, 0), apply(rotation, add(centre, vec(system[6, 3:]))))


@inlined
def _closeness(shape: Record, points: Array, i: int, pose: Pose, tolerance: float) -> tuple[float, float, int]:
    """How well a point's normal agrees, from 0 to 1; its squared distance from the graph, in tolerances; its node."""
    place, nodes = apply_transposed(pose[0], sub(_triple(points, i, 0), pose[1])), _nodes(shape)
    normal = apply_transposed(pose[0], _triple(points, i, NORMAL))
    node, outwards, outside = _nearest(shape, place, normal)
    offset, stored = sub(_triple(nodes, node, 0), place), _triple(nodes, node, NORMAL)
    height = dot(offset, unit(add(stored, normal)))
    beyond = max(math.sqrt(max(dot(offset, offset) - height * height, 0.0)) - shape.spacing, 0.0)
    facing = min(max((dot(stored, normal) - 0.3) / 0.5, 0.0), 1.0)
    return facing, (max(height * height, outside * outside) + 0.5 * beyond * beyond) / (tolerance * tolerance), node


@inner
def _rate_points(shape: Record, points: Array, tolerance: float, out: Record) -> None:
    pose, nodes = (mat(out.rotation), vec(out.position)), _nodes(shape)
    total, tight, color, light, a, b, aa, bb, ab = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(points)):
        facing, square, node = _closeness(shape, points, i, pose, tolerance)
        w = facing / (1 + square * square)
        tight += facing / (1 + 4 * square)
        x, y, _ = sub(_triple(points, i, CHROMA), _triple(nodes, node, CHROMA))
        sensed, stored = points[i, LIGHTNESS], nodes[node, LIGHTNESS]
        total, color, light = total + w, color + w / (1 + x * x + y * y), light + w * abs(sensed - stored)
        a, b = a + w * sensed, b + w * stored
        aa, bb, ab = aa + w * sensed * sensed, bb + w * stored * stored, ab + w * sensed * stored
    out.fit, out.color, plain = total / len(points), color / total, 0.01 * total  # Less variance is no pattern.
    out.tight, out.light = tight / len(points), light / total
    out.pattern = (ab - a * b / total) / math.sqrt((aa - a * a / total + plain) * (bb - b * b / total + plain))


@inner
def _rate_nodes(shape: Record, count: int, view: tuple, tolerance: float, out: Record) -> None:
    """`view` is a FRAME, the least depth near each pixel, and whether the object may be at each."""
    (frame, least, allowed), nodes, depths = view, _nodes(shape), depth_of(view[0])
    total, seen, absent, hidden = 1e-9, 0.0, 0.0, 0.0
    for node in range(min(count, shape.node_count)):
        place = add(apply(mat(out.rotation), _triple(nodes, node, 0)), vec(out.position))
        facing = -dot(apply(mat(out.rotation), _triple(nodes, node, NORMAL)), unit(place))
        if facing < 0.2:
            continue
        pixel, slack = project(frame, place), 1.5 * tolerance / math.sqrt(facing)
        total += facing
        if pixel[0] < 0 or depths[pixel] == 0:
            hidden += facing * (pixel[0] < 0 or not allowed[pixel])
        elif place[2] < least[pixel] - slack:
            absent += facing * (0.6 if allowed[pixel] else 1.0)  # Cameras see through thin and dark parts.
        elif place[2] > depths[pixel] + slack:
            hidden += facing * (not allowed[pixel])  # Within its own pixels, the object may hide itself.
        elif allowed[pixel]:
            seen += facing
        else:
            absent += facing
    out.seen, out.absent, out.hidden = seen / total, absent / total, hidden / total


@kernel
def fit(candidates: Array, shapes: Array, points: Array, spreads: Array) -> None:
    """Refine each candidate's pose, with a step for each of the `spreads`."""
    room = np.empty((7, 3 * len(points) + LANES), np.float32), np.empty((7, 6))
    for index in range(len(candidates)):
        candidate = candidates[index]
        pose = nearest_rotation(mat(candidate.rotation)), vec(candidate.position)
        for spread in spreads:
            pose = _improved(shapes[candidate.graph], points, pose, spread, room)
        put_mat(candidate.rotation, pose[0])
        put(candidate.position, pose[1])


@kernel
def weigh(candidates: Array, shapes: Array, points: Array, view: tuple, nodes: int, tolerance: float) -> None:
    """Fill in each candidate's shares, from the first `nodes` of its graph. `view` has an array of one FRAME."""
    for index in range(len(candidates)):
        candidate = candidates[index]
        _rate_points(shapes[candidate.graph], points, tolerance, candidate)
        _rate_nodes(shapes[candidate.graph], nodes, (view[0][0], view[1], view[2]), tolerance, candidate)


@kernel
def lie_on(candidates: Array, shapes: Array, points: Array, tolerance: float, out: Array) -> None:
    """How well each point lies on the one candidate's graph, from 0 to 1."""
    pose = mat(candidates[0].rotation), vec(candidates[0].position)
    for i in range(len(points)):
        facing, square, _ = _closeness(shapes[candidates[0].graph], points, i, pose, tolerance)
        out[i] = facing / (1 + square * square)
