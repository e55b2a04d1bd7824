"""What a module that has matched tells its parents: which object it is on, and how that is turned.

A message is a PERCEPT in the parent's channel for that child. Its pose vectors are the object's axes in the world.
"""

from monty_kernels.jit.compile import Array, inner
from monty_kernels.match.state import MATCH, Learners
from monty_kernels.maths.geometry import mat, put, put_mat, vec
from monty_kernels.sense.features import BUILT_IN

OBJECT_ID = BUILT_IN  # Its column.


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
            message.processed = percepts[parent].processed and sender.state == MATCH and not (is_stale or is_frozen)
            put(message.location, vec(percepts[parent].location))
            put_mat(message.pose_vectors, mat(sender.mlh_rotation))
            message.pose_fully_defined = sender.symmetry_evidence < rules[child].required_symmetry_evidence
            message.features[OBJECT_ID] = graphs[child, sender.mlh_graph].object_id
