"""What a parent tells its children: which of their objects it stored here, and in what pose."""

import math

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.simd import QUAD
from monty_kernels.match.hypotheses import (
    EVIDENCE,
    Pose,
    current_place,
    place_of,
    rotation_of,
    scale_of,
    set_new,
    set_scaled_pose,
    table_of,
    triple,
)
from monty_kernels.match.messages import CHILD_LOCATION, OBJECT_ID
from monty_kernels.match.state import FEATURES, LOCATION, Learners, cosine_between, nodes_of, pose_vectors
from monty_kernels.match.update import find_best, rank_objects
from monty_kernels.maths.geometry import Vec, add, apply, dot, norm, product, sub, times, vec

LEAST_COSINE = 0.7  # Of the angle between a child's hypothesis and a message that it is near.
SETTLING = 5  # Percepts that a parent matches before it sends.
ASTRAY = 0.3  # Of the parent's matching distance: how far its message may be off, where the child's own is less.


@inner
def _nearest_node(graph: Record, place: Vec, reach: float) -> int:
    """Its lane, or -1."""
    nodes, least, nearest = nodes_of(graph), reach * reach, -1
    for lane in range(graph.node_count):
        offset = sub(triple(nodes, LOCATION, lane), place)
        if dot(offset, offset) < least:
            least, nearest = dot(offset, offset), lane
    return nearest


@inner
def _stored_pose(heard: Record, lane: int, parent: Pose, child: Record) -> Pose:
    """The child's pose that a node of its channel implies, where the parent has this pose."""
    (place, rotation), nodes, at = parent, nodes_of(heard), lane * QUAD
    to_child = vec(pose_vectors(heard, 0)[at:]), vec(pose_vectors(heard, 1)[at:]), vec(pose_vectors(heard, 2)[at:])
    stored = sub(triple(nodes, FEATURES + CHILD_LOCATION, lane), vec(child.origin))
    return add(stored, apply(to_child, sub(place, triple(nodes, LOCATION, lane)))), product(to_child, rotation)


@inner
def _support(belief: Record, pose: Pose, reach: float, least_cosine: float, gain: float) -> bool:
    """Add the gain to each hypothesis near the pose, and return whether there is any."""
    table, is_met = table_of(belief), False
    for i in range(belief.count):
        is_near = norm(sub(place_of(table, i), pose[0])) < reach
        if is_near and cosine_between(rotation_of(table, i), pose[1]) > least_cosine:
            table[EVIDENCE, i], is_met = table[EVIDENCE, i] + gain, True
    return is_met


@inner
def _append(belief: Record, pose: Pose, evidence: float, now: int) -> None:
    set_scaled_pose(belief, belief.count, pose)
    set_new(table_of(belief), belief.count, evidence, now)
    belief.count += 1


@allocating
def _tell(learners: Learners, parent: int, k: int, whole: int) -> None:
    """The parent's best hypothesis about one of its objects tells its k-th child."""
    modules, beliefs, graphs, rules, features = learners
    sender, child, reach = modules[parent], rules[parent].senders[k], rules[parent].max_match_distance
    own, heard = beliefs[parent, whole], graphs[rules[parent].first_input + k, whole]
    posed = current_place(sender, own, own.best), rotation_of(table_of(own), own.best)
    lane = _nearest_node(heard, posed[0], reach)
    gain = rules[child].top_down * min(max(own.evidence / sender.updates, 0.0), 1.0) / sender.possible_count
    for index in range(beliefs.shape[1] if lane >= 0 else 0):
        belief, graph = beliefs[child, index], graphs[child, index]
        if graph.object_id != nodes_of(heard)[FEATURES + OBJECT_ID, lane] or belief.forgotten or not graph.node_count:
            continue
        place, rotation = _stored_pose(heard, lane, posed, graph)
        near, size = max(rules[child].max_match_distance, ASTRAY * reach), scale_of(own, own.best)
        if not pose_vectors(heard, 0)[lane * QUAD + 3]:  # The child could not tell its pose, so only the name is sent.
            _support(belief, (place, rotation), math.inf, -math.inf, gain)
        elif not features[child].has_curvature:  # A 2D module's rotations are on a chart of its own.
            _support(belief, (place, rotation), near, -math.inf, gain)
        elif not _support(belief, (place, rotation), near, LEAST_COSINE, gain):
            rotation = times(rotation, 1 / size) if belief.is_scaled else rotation
            _append(belief, (place, rotation), gain, modules[child].updates)
        find_best(belief)
        rank_objects(modules[child], beliefs[child], graphs[child], rules[child])


@allocating
def send_down(learners: Learners, percepts: Array) -> None:
    """From each parent to each child that has just processed a percept. Its possible objects share the weight."""
    modules, rules = learners.modules, learners.rules
    for parent in range(len(modules)):
        if modules[parent].updates > SETTLING and percepts[parent].on_object:
            for k in range(rules[parent].input_count):
                if rules[rules[parent].senders[k]].top_down and percepts[rules[parent].senders[k]].processed:
                    for whole in range(learners.beliefs.shape[1]):
                        if learners.beliefs[parent, whole].possible and learners.beliefs[parent, whole].count:
                            _tell(learners, parent, k, whole)
