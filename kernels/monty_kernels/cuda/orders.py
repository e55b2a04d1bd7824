"""The host's share of a matching step whose hypotheses live on a GPU. Together, the parts do what `match` does.

    give_orders → update, mirror → take_results → vote, tally, mirror → take_votes

The device reads and writes the records in the host's pinned memory. Of the tables, the host needs only the most likely
graph's, for goals and verdicts. So each module has one *mirror*, which all its beliefs' `table` point to. What the host
writes there goes back to the device at the module's next update.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.compile import Array, Record, inner, kernel, record
from monty_kernels.geometry import mat, put, put_mat, vec
from monty_kernels.match import step, update, voting
from monty_kernels.match.features import feature_terms
from monty_kernels.match.sampling import UNDEFINED_VARIANTS, variant_count, variant_of
from monty_kernels.match.state import FEATURE_COUNT, MATCHING_RULES

# One module's step. The first five are as in `Probe`.
ORDER = record(
    displacement=("f4", 3),
    normal=("f4", 3),
    direction=("f4", 3),
    flatness="f4",
    is_defined="?",
    is_due="?",  # The module has a processed percept.
    features=("f4", (FEATURE_COUNT, 3)),  # See `feature_terms`.
    variants=("f4", (UNDEFINED_VARIANTS, 3, 3)),  # Of the sensed pose, for new hypotheses.
    share="f8",  # Of new hypotheses for each node.
    now="i8",  # The update's number.
    mlh_evidence="f8",
    anchor=("f8", 3),
    vote_scale=("f8", 2),
)

# Beside each BELIEF.
REMOTE = record(
    table="i8",  # Its address on the device. It has one more row, for the support of votes.
    is_mirrored="?",
    # What the last update found.
    was_scored="?",
    best_slope="f4",
    best_gain="f4",  # Of the hypothesis that had been best.
    least_evidence="f4",
)

MATCHING = record(
    rules=MATCHING_RULES,
    modules="i8",
    graph_count="i8",
    # The rest are addresses.
    slots="i8",  # int64: those that take the step
    orders="i8",  # (slots, modules) ORDER
    beliefs="i8",  # (slots, modules, graphs) BELIEF
    remotes="i8",  # (slots, modules, graphs) REMOTE
    graphs="i8",  # (modules, graphs) GRAPH
)


class Step(NamedTuple):
    """The first six have a leading axis over the slots."""

    modules: Array
    beliefs: Array
    remotes: Array
    orders: Array
    percepts: Array
    streams: Array
    graphs: Array
    rules: Array  # Of one record.


@inner
def _order(order: Record, module: Record, percept: Record, rules: Record) -> None:
    order.share, probe = update.begin(module, percept, rules)
    put(order.displacement, probe.displacement)
    put(order.normal, probe.normal)
    put(order.direction, probe.direction)
    order.flatness, order.is_defined = probe.flatness, probe.is_defined
    order.now, order.mlh_evidence = module.updates, module.mlh_evidence
    put(order.anchor, vec(percept.location))
    for feature, terms in enumerate(feature_terms(percept, rules)):
        put(order.features[feature], terms)
    for index in range(variant_count(percept)):
        put_mat(order.variants[index], variant_of(mat(percept.pose_vectors), index, variant_count(percept)))


@kernel
def give_orders(slots: Array, state: Step) -> None:
    for slot in slots:
        for index in range(state.modules.shape[1]):
            module, percept, order = state.modules[slot, index], state.percepts[slot, index], state.orders[slot, index]
            order.is_due = step.notice(module, percept)
            if order.is_due:
                _order(order, module, percept, state.rules[0])


@kernel
def take_results(slots: Array, state: Step) -> None:
    for slot in slots:
        for index in range(state.modules.shape[1]):
            module, remotes, order = state.modules[slot, index], state.remotes[slot, index], state.orders[slot, index]
            if order.is_due:
                least = np.inf
                for graph in range(len(remotes)):
                    module.best_slope = max(module.best_slope, remotes[graph].best_slope)
                    least = min(least, remotes[graph].least_evidence)
                if remotes[module.mlh_graph].was_scored:
                    update.note_prediction(module, remotes[module.mlh_graph].best_gain)
                mind = module, state.beliefs[slot, index], state.graphs[index]
                step.reflect(*mind, state.percepts[slot, index], state.rules[0], state.streams[slot])
                put(order.vote_scale, voting.scale_between(least, module.mlh_evidence))


@kernel
def take_votes(slots: Array, state: Step) -> None:
    for slot in slots:
        for index in range(state.modules.shape[1]):
            if state.orders[slot, index].is_due:
                mind = state.modules[slot, index], state.beliefs[slot, index], state.graphs[index]
                update.take_stock(*mind, state.rules[0])
        step.recover(state.modules[slot], state.rules[0])
