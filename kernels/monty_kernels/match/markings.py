"""Goals between hypotheses of one shape: where the one expects a colour that the other has nowhere near."""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inner
from monty_kernels.jit.simd import LANES, absolute, dots, minimum
from monty_kernels.match.goals import aim, scaled_pose
from monty_kernels.match.hypotheses import Pose, offsets, row, rows, scale_of, triple
from monty_kernels.match.state import FEATURES, LOCATION, NORMAL, LearningModule, nodes_of
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Vec, add, apply, apply_transposed, sub, times

SAME_SHAPE = 3.0  # Matching distances, within which two graphs count as of one shape.
TRIED = 400  # Nodes of each.
CHANCE = 0.1  # Added to a node's difference, so that a goal which told nothing is not repeated.


@inner
def _least_difference(graph: Record, place: Vec, normal: Vec, hsv: Vec, rules: Record) -> float:
    """In colour, among the nodes within reach that face the same way; 0 if there are none."""
    nodes, reach, least = nodes_of(graph), rules.max_match_distance, simd.floats(np.inf)
    spheres: Array = array_at(graph.spheres, (4, -(-graph.block_count // LANES) * LANES), np.float32)
    for first in range(0, graph.block_count, LANES):
        offset, limit = offsets(spheres, first, place), row(spheres, 3, first) + reach
        in_reach = simd.bits(dots(offset, offset) < limit * limit)
        while in_reach:
            at, in_reach = (first + simd.lowest_bit(in_reach)) * LANES, in_reach & (in_reach - 1)
            offset, difference = offsets(nodes, at, place), simd.floats(0.0)
            for k, gap in enumerate(sub(rows(nodes, FEATURES, at), hsv)):
                apart = absolute(gap) if k else minimum(absolute(gap), 1.0 - absolute(gap))
                difference += minimum(apart * rules.color_slopes[k], rules.color_weights[k])
            is_near = (dots(offset, offset) < reach * reach) & (dots(rows(nodes, NORMAL, at), normal) > 0.0)
            least = minimum(simd.where(is_near, difference, np.inf), least)
    return np.float64(simd.least(least)) if simd.least(least) < np.inf else 0.0


@inner
def _marking(lm: LearningModule, own: Record, pose: Pose, other: Record, rival: Pose) -> tuple[int, float]:
    """The lane of one graph whose colour the other explains least, and that difference. Poses are as in `goals.py`."""
    nodes, telling, most, stride = nodes_of(own), 0, -1.0, own.node_count // TRIED + 1
    for lane in range(int(stride * random.uniform(lm.streams, random.GOALS)), own.node_count, stride):
        place = add(apply(rival[1], apply_transposed(pose[1], sub(triple(nodes, LOCATION, lane), pose[0]))), rival[0])
        normal = apply(rival[1], apply_transposed(pose[1], triple(nodes, NORMAL, lane)))
        difference = _least_difference(other, place, normal, triple(nodes, FEATURES, lane), lm.rules)
        difference += CHANCE * random.uniform(lm.streams, random.GOALS)
        telling, most = (lane, difference) if difference > most else (telling, most)
    return telling, most


@inner
def aim_at_marking(lm: LearningModule) -> None:
    """Move a goal that has just been set, if the shapes that it was to tell apart are alike."""
    module, most = lm.state, 2 * CHANCE
    if not module.has_goal or module.goal_gap > SAME_SHAPE * lm.rules.max_match_distance:
        return
    sides = (module.mlh_graph, lm.beliefs[module.mlh_graph].best), (module.goal_rival[0], module.goal_rival[1])
    for side in range(2):
        (own, i), (other, j) = sides[side], sides[1 - side]
        (place, matrix), size = scaled_pose(lm.beliefs[own], i), scale_of(lm.beliefs[own], i)
        pose, (other_place, to_other) = (place, times(matrix, size)), scaled_pose(lm.beliefs[other], j)
        lane, difference = _marking(lm, lm.graphs[own], pose, lm.graphs[other], (other_place, times(to_other, size)))
        if difference > most:
            most = difference
            aim(lm, lm.graphs[own], lane, pose, size)
