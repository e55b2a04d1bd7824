"""Iterated closest points. Refining a hypothesis, checking it against views and recognising in a frame all use this.

*Points* are float32 rows of a location and a direction: the normal there or, if that is unknown, the way to the camera.
A *pose* is where some anchor in the world lies on a surface, and the rotation from the world to the surface.
"""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, Vectors, dots, fma, where
from monty_kernels.match.hypotheses import Pose, row, scale_in, set_row
from monty_kernels.match.surfaces import nearest, points_at, rotated
from monty_kernels.maths.cholesky import factorise, solve
from monty_kernels.maths.geometry import (
    Vec,
    X,
    Y,
    Z,
    about,
    add,
    cross,
    matrix,
    norm,
    product,
    scale,
    sub,
    times,
    unit,
    vec,
)
from monty_kernels.maths.selection import within


class Fit(NamedTuple):
    """The rules of one round. Spreads are the errors expected, in metres and radians."""

    reach: float  # A point is paired with the nearest that lies within this,
    least_cosine: float  # and faces the same way.
    height_spread: float
    turn_spread: float  # These two damp the round's change.
    shift_spread: float
    has_normals: bool
    tilt_spread: float  # Where it is finite, the normals are turned to agree too.
    spacing: float  # A point that lies farther aside than this is beyond an edge, and is drawn back.
    scale: float  # Of a scaled pose.
    resizes: bool  # The round changes that scale, in place of the rotation.


@allocating
def make_room() -> tuple[Array, Array]:
    """For the normal equations: their sums in each lane, and their (7, 6) totals."""
    return np.empty((7 * 6, LANES), np.float32), np.empty((7, 6))


@inlined
def _unit(a: Vectors) -> Vectors:
    return scale(a, 1.0 / simd.sqrt(dots(a, a) + 1e-30))


@inlined
def _add_equations(sums: Array, gradient: tuple, miss: Vector, weight: Vector) -> None:
    for i in range(6):
        weighted = weight * gradient[i]
        set_row(sums, 36 + i, 0, fma(weighted, miss, row(sums, 36 + i, 0)))
        for j in range(i + 1):
            set_row(sums, 6 * i + j, 0, fma(weighted, gradient[j], row(sums, 6 * i + j, 0)))


@inlined
def load_points(points: Array, first: int) -> tuple[Vectors, Vectors, Vector]:
    """The locations and the directions of 16 points, and which lanes lie before the end."""
    locations, directions = points_at(points, simd.minimum(simd.lane_numbers() + first, len(points) - 1))
    return locations, directions, within(first, len(points))


@inner
def icp_step(surface: Record, points: Array, anchor: Vec, pose: Pose, fit: Fit, room: tuple[Array, Array]) -> Pose:
    """One damped Gauss-Newton step for a turn about the anchor, and a shift. Outliers get Cauchy's weights."""
    (place, rotation), (sums, system), none = pose, room, simd.floats(0.0)
    for k in range(len(sums)):
        set_row(sums, k, 0, none)
    for first in range(0, len(points), LANES):
        locations, directions, wanted = load_points(points, first)
        arm, way = rotated(rotation, sub(locations, anchor)), scale(rotated(rotation, directions), fit.scale)
        is_paired, offset, normal = nearest(surface, add(arm, place), way, wanted, (fit.least_cosine, fit.reach))
        across = _unit(add(normal, way)) if fit.has_normals else normal  # A chord is square to this on any arc.
        miss = dots(across, offset)
        variance = fma(miss, miss, fit.height_spread**2)
        lever = (dots(arm, across), none, none) if fit.resizes else cross(arm, across)
        _add_equations(sums, lever + across, miss, where(is_paired, 1.0 / variance, 0.0))
        aside = sub(offset, scale(across, miss))
        beyond = simd.sqrt(dots(aside, aside)) - fit.spacing
        if simd.bits(is_paired & (beyond > 0.0)) and not fit.resizes:
            back, weight = _unit(aside), where(is_paired & (beyond > 0.0), 1.0 / fma(beyond, beyond, variance), 0.0)
            _add_equations(sums, cross(arm, back) + back, beyond, weight)
        if fit.tilt_spread < math.inf and not fit.resizes:
            tilt = sub(normal, way)
            weight = where(is_paired, 1.0 / (dots(tilt, tilt) + fit.tilt_spread**2), 0.0)
            for axis in (X, Y, Z):
                _add_equations(sums, cross(way, axis) + (none, none, none), dots(tilt, axis), weight)
    for i in range(7):
        for j in range(min(i + 1, 6)):
            system[i, j] = (
                simd.total(row(sums, 6 * i + j, 0)) + (i == j) / (fit.turn_spread if j < 3 else fit.shift_spread) ** 2
            )
    if not (factorise(system) and math.isfinite(solve(system, system[6]))):
        return pose
    turn = vec(system[6])
    if fit.resizes:
        return add(place, vec(system[6, 3:])), times(rotation, math.exp(turn[0]))
    return add(place, vec(system[6, 3:])), product(matrix(about(unit(turn), norm(turn))), rotation)


@inner
def fit_round(surface: Record, points: Array, anchor: Vec, pose: Pose, fit: Fit, room: tuple, rules: Record) -> Pose:
    """A step for a module's scaled pose; and then, if its rules allow other sizes, one for the scale."""
    is_scaled = rules.scale_count > 0
    for stage in range(1 + is_scaled):
        pose = icp_step(surface, points, anchor, pose, Fit(*fit[:8], scale_in(pose[1], is_scaled), stage > 0), room)
    size = scale_in(pose[1], is_scaled)
    return (pose[0], times(pose[1], size / min(max(size, rules.scales[0]), rules.scales[1]))) if is_scaled else pose
