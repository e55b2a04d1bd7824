"""What a module that has matched tells its parents: which object it is on, and how that is turned.

A message is a PERCEPT in the parent's channel for that child. Its pose vectors are the object's axes in the world.
"""

import math

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.match.state import MATCH, Learners
from monty_kernels.maths.geometry import Vec, add, apply, mat, put, put_mat, scale, sub, vec
from monty_kernels.sense.features import BUILT_IN

OBJECT_ID, CHILD_LOCATION = BUILT_IN, BUILT_IN + 1  # Columns. The last three say where the child is on its own graph.


@inner
def _place_on_graph(sender: Record, percept: Record) -> Vec:
    moved = scale(sub(vec(percept.location), vec(sender.anchor)), math.exp(-sender.mlh_log_scale))
    return add(vec(sender.mlh_location), apply(mat(sender.mlh_rotation), moved))


@inner
def send(learners: Learners, percepts: Array, is_matching: bool) -> None:
    """Before any module steps, so that a parent sees its children as the last step left them."""
    modules, _, graphs, rules, _ = learners
    for parent in range(len(modules)):
        for k in range(rules[parent].input_count):
            child, message = rules[parent].senders[k], percepts[rules[parent].first_input + k]
            sender = modules[child]
            is_stale = rules[parent].stale_messages and not percepts[child].on_object
            is_frozen = rules[parent].frozen_messages and not is_matching
            is_redundant = graphs[rules[parent].first_input + k, 0].is_redundant
            is_withheld = is_stale or is_frozen or is_redundant
            message.processed = percepts[parent].processed and sender.state == MATCH and not is_withheld
            put(message.location, vec(percepts[parent].location))
            put_mat(message.pose_vectors, mat(sender.mlh_rotation))
            message.pose_fully_defined = sender.symmetry_evidence < rules[child].required_symmetry_evidence
            message.features[OBJECT_ID] = graphs[child, sender.mlh_graph].object_id
            put(message.features[CHILD_LOCATION:], _place_on_graph(sender, percepts[child]))
