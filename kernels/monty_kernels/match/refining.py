"""Fitting a hypothesis to the last percepts, by iterated closest points with normals.

A hypothesis starts from one noisy percept and the nearest node, and keeps that error. Fitting averages it out.
"""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.parts import deferred
from monty_kernels.match.fitting import Fit, fit_round, make_room
from monty_kernels.match.hypotheses import TEST, place_of, rotation_of, scale_in, scale_of, set_scaled_pose, table_of
from monty_kernels.match.state import RECENT, nearest_rotation
from monty_kernels.match.surfaces import skin_of
from monty_kernels.maths.geometry import ZERO, add, put, put_mat, sub, times, vec

ROUNDS = 6
ALIKE_COSINE = 0.7  # Between the normals of a percept and of its node.
MOST_REFINED = 256  # More possible poses than this already lie close together, so only the best is refined.
# The spreads expected, as shares of the matching distance and in radians: of a percept, and of one round's change.
HEIGHT_SPREAD, NORMAL_SPREAD, SHIFT_SPREAD, TURN_SPREAD = 0.25, 0.15, 0.3, 0.1


@inner
def remember(module: Record, percept: Record) -> None:
    """Keep a matched percept."""
    put(module.recent[module.updates % RECENT], vec(percept.location) + vec(percept.pose_vectors[0]))


@deferred(lambda rules: rules.limits["matches"][0] and rules.matching["refine_pose"].any())
@allocating
def refine(module: Record, beliefs: Array, graphs: Array, rules: Record) -> None:
    """Refine the most likely hypothesis, and those that the last pose test found possible."""
    belief, graph, room = beliefs[module.mlh_graph], graphs[module.mlh_graph], make_room()
    table, possible, reach = table_of(belief), 0, rules.max_match_distance
    spreads = HEIGHT_SPREAD * reach, TURN_SPREAD, SHIFT_SPREAD * reach
    fit = Fit(reach, ALIKE_COSINE, *spreads, True, NORMAL_SPREAD, np.inf, 1.0, False)
    points = np.empty((min(module.updates, RECENT), 6), np.float32)  # From the anchor, so that little is rounded off.
    for k in range(len(points)):
        sensed = module.recent[(module.updates - k) % RECENT]
        put(points[k], sub(vec(sensed), vec(module.anchor)) + vec(sensed[3:]))
    for i in range(belief.count if belief.test else 0):
        possible += table[TEST, i] == belief.test
    for i in range(belief.count):
        if i == belief.best or (0 < possible <= MOST_REFINED and table[TEST, i] == belief.test):
            pose = place_of(table, i), times(nearest_rotation(rotation_of(table, i)), 1 / scale_of(belief, i))
            for _ in range(ROUNDS):
                pose = fit_round(skin_of(graph), points, ZERO, pose, fit, room, rules)
            set_scaled_pose(belief, i, pose)
            if i == belief.best:
                put(module.mlh_location, add(pose[0], vec(graph.origin)))
                put_mat(module.mlh_rotation, times(pose[1], scale_in(pose[1], belief.is_scaled)))
                module.mlh_log_scale = math.log(scale_of(belief, i))
