"""What happens to a percept on its way to the learning module: noise, then the feature-change filter."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inner, record
from monty_kernels.jit.simd import LANES
from monty_kernels.maths import random
from monty_kernels.maths.geometry import X, Y, Z, about, add, compose, dot, mat, norm, put, put_mat, rotate, sub, vec
from monty_kernels.maths.random import PERCEPT_NOISE
from monty_kernels.sense.features import COLUMNS, gap_between
from monty_kernels.sense.surface import BACKGROUND

NO_FILTER, DISTANCE_FILTER, FULL_FILTER = range(3)

# The last percept that passed. All zeros at the start of an episode.
FILTER = record(location=("f8", 3), normal=("f8", 3), features=("f8", COLUMNS), rejected="i8", has_passed="?")


@inner
def add_depth_noise(depth: Array, pixels: int, rules: Record, streams: Array) -> None:
    """As in Habitat, noise reaches the background too, half of which then seems to be a surface."""
    key, limit = random.image_key(streams, random.DEPTH_NOISE), BACKGROUND if rules.background_noise else np.inf
    for i in range(0, pixels, LANES):
        z = simd.load(depth, i)
        simd.store(depth, i, simd.where(z < limit, simd.fma(random.pixel_normals(key, i), rules.depth_noise, z), z))


@inner
def add_noise(percept: Record, has_features: bool, rules: Record, table: Record, streams: Array) -> None:
    if has_features and rules.pose_noise:
        x, y, z = random.normal3(streams, PERCEPT_NOISE, math.radians(rules.pose_noise))
        turn, vectors = compose(about(Z, z), compose(about(Y, y), about(X, x))), mat(percept.pose_vectors)
        put_mat(percept.pose_vectors, (rotate(turn, vectors[0]), rotate(turn, vectors[1]), rotate(turn, vectors[2])))
    for k in range(table.count if has_features else 0):
        if table.noise[k]:
            value = percept.features[table.column[k]] + random.normal(streams, PERCEPT_NOISE, table.noise[k])
            if table.period[k] == 1:
                value = min(max(value, 0.0), 1.0) if table.is_clipped[k] else value % 1
            percept.features[table.column[k]] = value
    if has_features and rules.flip_chance:
        percept.pose_fully_defined ^= random.uniform(streams, PERCEPT_NOISE) < rules.flip_chance
    if rules.location_noise:
        put(percept.location, add(vec(percept.location), random.normal3(streams, PERCEPT_NOISE, rules.location_noise)))


@inner
def _features_changed(percept: Record, last: Record, table: Record) -> bool:
    for k in range(table.count):
        if gap_between(table, k, percept.features[table.column[k]], last.features[k]) > table.change[k]:
            return True
    return dot(vec(percept.pose_vectors[0]), vec(last.normal)) <= math.cos(math.pi / 4)


@inner
def passes(percept: Record, last: Record, rules: Record, table: Record) -> bool:
    """Whether a valid percept differs enough from the last that passed."""
    if rules.filter != NO_FILTER and last.has_passed:
        moved = norm(sub(vec(percept.location), vec(last.location))) > rules.filter_distance
        is_due = last.rejected >= rules.filter_steps
        if not (moved or (rules.filter == FULL_FILTER and (is_due or _features_changed(percept, last, table)))):
            last.rejected += 1
            return False
    put(last.location, vec(percept.location))
    put(last.normal, vec(percept.pose_vectors[0]))
    for k in range(table.count):
        last.features[k] = percept.features[table.column[k]]
    last.rejected, last.has_passed = 0, True
    return True
