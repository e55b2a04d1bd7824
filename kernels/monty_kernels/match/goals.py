"""Goals: places to jump to, where the two leading hypotheses disagree most."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inner
from monty_kernels.jit.simd import LANES, fma
from monty_kernels.match.hypotheses import EVIDENCE, Pose, offsets, place_of, rotation_of, scale_of, table_of, triple
from monty_kernels.match.state import LOCATION, NORMAL, LearningModule, nearest_rotation, nodes_of
from monty_kernels.match.update import match_threshold
from monty_kernels.maths import random
from monty_kernels.maths.geometry import add, apply, apply_transposed, mat, norm, put, put_mat, scale, sub, times, vec

REST = 5  # Updates after a goal in which no other is set.
PATIENCE = 10  # Updates after which a goal is set anyway; doubles each time.
NARROWED = 0.75  # Of the margin, to see whether one object nearly stands alone.
ARRIVED = 0.015  # Metres moved for a goal to be logged as achieved.


@inner
def note_arrival(module: Record, percept: Record) -> None:
    """Log the last update's goal, before the next update."""
    if module.goal_sent == module.updates > 0:
        module.goals_attempted += 1
        module.goals_achieved += norm(sub(vec(percept.location), vec(module.anchor))) > ARRIVED


@inner
def runner_up(beliefs: Array, top: int) -> int:
    """The second most likely graph, or `top` if no other has hypotheses."""
    second = top
    for index in range(len(beliefs)):
        if (
            index != top
            and beliefs[index].count
            and (second == top or beliefs[index].evidence >= beliefs[second].evidence)
        ):
            second = index
    return second


@inner
def _second_pose(belief: Record) -> int:
    evidence, second = table_of(belief)[EVIDENCE], -1
    for i in range(belief.count):
        if i != belief.best and (second < 0 or evidence[i] >= evidence[second]):
            second = i
    return second


@inner
def _choose_rival(module: Record, beliefs: Array, second: int, rules: Record, streams: Array) -> int:
    """The graph whose hypothesis to test the most likely one against, or -1 if no goal is due."""
    elapsed, top = module.updates - max(module.last_goal, module.timer_start, 1), module.mlh_graph
    if elapsed <= REST or beliefs[top].count == 0:
        return -1
    threshold, contenders = match_threshold(beliefs, rules.margin * NARROWED), 0
    for index in range(len(beliefs)):
        contenders += beliefs[index].evidence > threshold
    if (
        second == top
        or (contenders == 1 and random.uniform(streams, random.GOALS) <= 0.5)
        or module.possible_count == 1
    ):
        return top if beliefs[top].count > 1 else -1
    reordered = (module.goal_graphs[0], module.goal_graphs[1]) != (top, second)
    if module.last_goal and (reordered or mat(module.goal_rotation) != mat(module.mlh_rotation)):
        return second
    if elapsed % (PATIENCE << module.waits) == 0:
        module.waits += not module.has_fixed_wait
        return second
    return -1


@inner
def scaled_pose(belief: Record, i: int) -> Pose:
    table = table_of(belief)
    return place_of(table, i), times(nearest_rotation(rotation_of(table, i)), 1 / scale_of(belief, i))


@inner
def _telling_node(own: Record, leader: Pose, other: Record, rival: Pose) -> tuple[int, float]:
    """The lane of the leader's graph that lies farthest from any node of the rival's, laid over it; and how far.

    Only the rival's pose is scaled, by its scale over the leader's.
    """
    nodes, other_nodes = nodes_of(own), nodes_of(other)
    numbers = array_at(own.numbers, own.block_count * LANES, np.int32)
    (own_place, to_own), (other_place, to_other) = leader, rival
    farthest, telling, closest_block = np.float32(-1), 0, 0
    for lane in range(own.node_count):
        in_world = apply_transposed(to_own, sub(triple(nodes, LOCATION, lane), own_place))
        x, y, z = add(apply(to_other, in_world), other_place)
        place, squares = (np.float32(x), np.float32(y), np.float32(z)), simd.floats(np.inf)
        for _ in range(other.block_count):  # Neighbours come in turn, so the block that ended the last search is first.
            dx, dy, dz = offsets(other_nodes, closest_block * LANES, place)
            squares = simd.minimum(squares, fma(dx, dx, fma(dy, dy, dz * dz)))
            if simd.bits(squares < farthest):
                break
            closest_block = closest_block + 1 if closest_block + 1 < other.block_count else 0
        square = simd.least(squares)
        if square > farthest or (square == farthest and numbers[lane] < numbers[telling]):
            farthest, telling = square, lane
    return telling, math.sqrt(farthest)


@inner
def aim(lm: LearningModule, graph: Record, lane: int, pose: Pose, size: float) -> None:
    """Put the goal before a node, given a pose of its graph that is not scaled."""
    (place, rotation), module, nodes = pose, lm.state, nodes_of(graph)
    normal = apply_transposed(rotation, triple(nodes, NORMAL, lane))
    way = scale(apply_transposed(rotation, sub(triple(nodes, LOCATION, lane), place)), size)
    put(module.goal_location, add(add(vec(module.anchor), way), scale(normal, 1.5 * lm.rules.goal_distance)))
    put(module.goal_direction, scale(normal, -1.0))


@inner
def propose(lm: LearningModule) -> None:
    """Set a goal if one is due."""
    module, beliefs, graphs, rules, _, streams = lm
    second = runner_up(beliefs, module.mlh_graph)
    rival = _choose_rival(module, beliefs, second, rules, streams)
    if rival < 0:
        return
    top = module.mlh_graph
    module.goal_rival[0], module.goal_rival[1] = (
        rival,
        _second_pose(beliefs[top]) if rival == top else beliefs[rival].best,
    )
    other_place, to_other = scaled_pose(beliefs[rival], module.goal_rival[1])
    (place, matrix), size = scaled_pose(beliefs[top], beliefs[top].best), scale_of(beliefs[top], beliefs[top].best)
    rotation = times(matrix, size)
    lane, module.goal_gap = _telling_node(
        graphs[top], (place, rotation), graphs[rival], (other_place, times(to_other, size))
    )
    aim(lm, graphs[top], lane, (place, rotation), size)
    put_mat(module.goal_rotation, rotation)
    module.goal_confidence = min(max(module.mlh_evidence / module.updates, 0.0), 1.0)
    module.has_goal, module.last_goal = True, module.updates
    module.goal_graphs[0], module.goal_graphs[1] = module.mlh_graph, second


@inner
def go_to_vantage(lm: LearningModule) -> None:
    """Where the last check against the views has asked for another, that is the goal."""
    module = lm.state
    if module.has_vantage:
        put(module.goal_location, vec(module.vantage[0]))
        put(module.goal_direction, vec(module.vantage[1]))
        module.has_goal, module.has_vantage, module.timer_start, module.goal_confidence = (
            True,
            False,
            module.updates,
            1.0,
        )
