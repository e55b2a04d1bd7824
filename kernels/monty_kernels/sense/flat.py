"""The 2D sensor module: a percept as it would be if the surface were rolled out flat, with an edge for its pose."""

import math

from monty_kernels.jit.compile import Record, inner, record
from monty_kernels.maths.geometry import (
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
    norm,
    put,
    put_mat,
    rotate,
    scale,
    sub,
    unit,
    vec,
)
from monty_kernels.sense.edges import Edge
from monty_kernels.sense.features import CURVATURES

TINY = 1e-6
LEAST_BEND = 0.001  # Curvature times distance. Below it, an arc is as long as its chord.
ANCHOR_COSINE = math.cos(math.pi / 4)  # With `fixes.flat_drift`, the anchor moves once the surface has turned so far.

# The *anchor*: the last place from which movement is measured. All zeros at the start of an episode.
CHART = record(
    has_place="?",
    place=("f8", 3),  # In the world,
    flat=("f8", 3),  # and on the chart.
    normal=("f8", 3),  # Zero until there is one.
    u=("f8", 3),  # The chart's x axis, in the world.
)

Tangents = tuple[Vec, Vec, tuple[float, float]]  # The normal, u, and the curvatures along u and v.


@inner
def _carried(chart: Record, normal: Vec) -> Vec:
    """The chart's u, turned by the least rotation from its normal to this one."""
    before, u = vec(chart.normal), vec(chart.u)
    if dot(before, before) == 0:
        return unit(cross(Z if 1 - abs(normal[1]) < TINY else Y, normal))
    if 1 - abs(dot(before, normal)) >= TINY:
        u = rotate(about(unit(cross(before, normal)), math.acos(dot(before, normal))), u)
    return unit(sub(u, scale(normal, dot(u, normal))))


@inner
def tangents_of(chart: Record, percept: Record) -> Tangents:
    """At a percept that has its 3D pose, and no noise yet. They mean nothing unless it is valid."""
    normal, first, (k1, k2) = vec(percept.pose_vectors[0]), vec(percept.pose_vectors[1]), percept.principal_curvatures
    u = _carried(chart, normal)
    along_u, along_v = dot(u, first) ** 2, dot(cross(normal, u), first) ** 2
    return normal, u, (k2 + (k1 - k2) * along_u, k2 + (k1 - k2) * along_v)


@inner
def take_edge(percept: Record, edge: Edge, to_world: Mat, tangents: Tangents, rules: Record) -> None:
    """Give a valid percept its flat pose. With no edge, Monty leaves it the 3D one."""
    (normal, u, _), way = tangents, apply(to_world, (math.cos(edge.angle), -math.sin(edge.angle), 0.0))
    percept.edge_strength, percept.coherence = edge.strength, edge.coherence
    percept.pose_fully_defined = edge.strength > 0
    put(percept.features[CURVATURES:], (0.0, 0.0))
    way = dot(way, u), dot(way, cross(normal, u)), 0.0
    x, y, _ = unit(way) if edge.strength and norm(way) >= TINY else X
    if edge.strength or rules.flat_poses:
        put_mat(percept.pose_vectors, (Z, (x, y, 0.0), (-y, x, 0.0)))


@inner
def _arc(chord: float, curvature: float) -> float:
    return math.asin(chord * curvature) / curvature if LEAST_BEND <= abs(chord * curvature) < 1 else chord


@inner
def _unrolled(chart: Record, move: Vec, normal: Vec) -> Vec:
    """A move from the anchor, over a surface that bends evenly from the anchor's normal to this one."""
    before = vec(chart.normal)
    middle, axis = unit(add(before, normal)), unit(cross(before, normal))
    half, along = math.acos(min(dot(middle, normal), 1.0)), scale(axis, dot(move, axis))
    move = add(along, scale(sub(move, along), half / math.sin(half) if half > TINY else 1.0))
    u = _carried(chart, middle)
    return dot(move, u), dot(move, cross(middle, u)), 0.0


@inner
def flatten(chart: Record, percept: Record, tangents: Tangents, rules: Record) -> None:
    """Put an on-object percept's location on the chart. The first, or one that is not valid, takes the world's x, y."""
    place, (normal, u, (along_u, along_v)) = vec(percept.location), tangents
    move, flat, moves_anchor = sub(place, vec(chart.place)), (place[0], place[1], 0.0), True
    if rules.flat_drift and not percept.valid:
        flat, moves_anchor = vec(chart.flat), False
    elif rules.flat_drift and chart.has_place:
        flat = add(vec(chart.flat), _unrolled(chart, move, normal))
        moves_anchor = dot(normal, vec(chart.normal)) < ANCHOR_COSINE
    elif percept.valid and chart.has_place:
        flat = add(vec(chart.flat), (_arc(dot(move, u), along_u), _arc(dot(move, cross(normal, u)), along_v), 0.0))
    put(percept.location, flat)
    if moves_anchor:
        chart.has_place = True
        put(chart.place, place)
        put(chart.flat, flat)
        if percept.valid:
            put(chart.normal, normal)
            put(chart.u, u)
