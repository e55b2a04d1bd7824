"""The host's share of a matching step whose hypotheses live on a GPU. Together, the parts do what `match` does.

    give_orders → update, mirror → take_results → vote, tally, mirror → take_votes

The device reads and writes the records in the host's pinned memory. Of the tables, the host needs only the most likely
graph's, for goals and verdicts. So each module has one *mirror*, which all its beliefs' `table` point to. What the host
writes there goes back to the device at the module's next update.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, address_of, allocating, inner, kernel, record
from monty_kernels.jit.simd import QUAD
from monty_kernels.loop import matching
from monty_kernels.loop.inference import check_poses
from monty_kernels.match import goals, shortlist, update, voting
from monty_kernels.match.features import take_terms
from monty_kernels.match.hypotheses import EVIDENCE, ROWS, TEST
from monty_kernels.match.sampling import DEFINED_VARIANTS, UNDEFINED_VARIANTS, variant_of
from monty_kernels.match.state import Learners, LearningModule, channel_of
from monty_kernels.maths.geometry import Vec, mat, put, put_mat, vec
from monty_kernels.sense.features import COLUMNS

GAINS, MORE, DEVICE_ROWS = range(ROWS, ROWS + 3)  # A table on the device has two rows to work in.
MIRRORED_ROWS = TEST + 1

# One channel's percept. The first seven are as in `Probe`.
READING = record(
    displacement=("f4", 3),
    normal=("f4", 3),
    direction=("f4", 3),
    flatness="f4",
    pose_weights=("f4", 2),
    least_sine="f4",
    is_defined="?",
    is_processed="?",
    variants=("f4", (UNDEFINED_VARIANTS, 3, 3)),  # Of the sensed pose, for new hypotheses.
    terms=("f4", (COLUMNS, QUAD)),  # As in `NodeScores`. They come last, so that only those in use need be read.
)

# One module's step.
ORDER = record(
    is_due="?",  # The module has a processed percept.
    has_shortlist="?",
    share="f8",  # Of new hypotheses for each node.
    now="i8",  # The update's number.
    mlh_evidence="f8",
    anchor=("f8", 3),
    vote_scale=("f8", 2),
)

# Beside each BELIEF.
REMOTE = record(
    table="i8",  # Its address on the device.
    is_mirrored="?",
    # What the last update found.
    channels="i8",  # How many gave gains.
    best_slope="f4",
    best_gain="f4",  # Of the hypothesis that had been best.
    least_evidence="f4",
    best_pose=("f4", EVIDENCE),  # A table of one column.
)

MATCHING = record(
    modules="i8",
    channels="i8",
    graph_count="i8",
    # The rest are addresses.
    slots="i8",  # int64: those that take the step
    readings="i8",  # (slots, channels) READING
    orders="i8",  # (slots, modules) ORDER
    beliefs="i8",  # (slots, modules, graphs) BELIEF
    remotes="i8",  # (slots, modules, graphs) REMOTE
    graphs="i8",  # (channels, graphs) GRAPH
    rules="i8",  # (modules,) MATCHING_RULES
)


class DeviceStep(NamedTuple):
    """The last three are as in `Learners`. The others have a leading axis over the slots."""

    modules: Array
    beliefs: Array
    remotes: Array
    orders: Array
    readings: Array
    percepts: Array
    progress: Array
    graphs: Array
    rules: Array
    features: Array


@inner
def _fill_reading(reading: Record, anchor: Vec, percept: Record, table: Record, rules: Record) -> None:
    probe = update.probe_of(anchor, percept, table, rules, -np.inf)
    for axis in range(3):
        reading.displacement[axis] = probe.displacement[axis]
        reading.normal[axis], reading.direction[axis] = probe.normal[axis], probe.direction[axis]
    reading.pose_weights[0], reading.pose_weights[1] = probe.pose_weights
    reading.flatness, reading.least_sine, reading.is_defined = probe.flatness, probe.least_sine, probe.is_defined
    take_terms(percept, table, reading.terms)
    variants = DEFINED_VARIANTS if probe.is_defined else UNDEFINED_VARIANTS
    for index in range(variants):
        put_mat(reading.variants[index], variant_of(mat(percept.pose_vectors), index, variants))


@kernel
def give_orders(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            module, order, rules = state.modules[slot, own], state.orders[slot, own], state.rules[own]
            order.is_due = matching.before_update(module, state.percepts[slot, own])
            if not order.is_due:
                continue
            location = vec(state.percepts[slot, own].location)
            for k in range(1 + rules.input_count):
                channel = channel_of(rules, own, k)
                reading, percept = state.readings[slot, channel], state.percepts[slot, channel]
                reading.is_processed = percept.processed
                if percept.processed:
                    _fill_reading(
                        reading, location if k else vec(module.anchor), percept, state.features[channel], rules
                    )
            order.share = update.begin(module, rules)
            beliefs = state.beliefs[slot, own]
            order.has_shortlist = rules.burst_sampling and 0 < rules.shortlist < len(beliefs)
            if order.has_shortlist:
                shortlist.weigh_objects(beliefs, state.graphs[own], state.readings[slot, own].terms)
                shortlist.list_objects(beliefs, rules.shortlist if order.share else 0)
            order.now, order.mlh_evidence = module.updates, module.mlh_evidence
            put(order.anchor, location)
            put(module.anchor, location)


@allocating
def _after_update(state: DeviceStep, slot: int, own: int) -> None:
    """A goal may need the runner-up's best hypothesis, so for a moment that stands for its whole table."""
    module, beliefs = state.modules[slot, own], state.beliefs[slot, own]
    second = goals.runner_up(beliefs, module.mlh_graph)
    rival = beliefs[second]
    whole = rival.table, rival.capacity, rival.best
    if second != module.mlh_graph:
        rival.table, rival.capacity, rival.best = address_of(state.remotes[slot, own, second].best_pose), 1, 0
    percept, streams = state.percepts[slot, own], state.progress[slot].streams[:]
    matching.after_update(LearningModule(module, beliefs, state.graphs[own], state.rules[own], percept, streams))
    rival.table, rival.capacity, rival.best = whole


@kernel
def take_results(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            module, remotes, order = state.modules[slot, own], state.remotes[slot, own], state.orders[slot, own]
            if not order.is_due:
                continue
            least, leader = np.inf, remotes[module.mlh_graph]
            for graph in range(len(remotes)):
                module.best_slope = max(module.best_slope, remotes[graph].best_slope)
                least = min(least, remotes[graph].least_evidence)
            if leader.channels:
                update.note_prediction(module, leader.best_gain, leader.channels)
            update.rank_objects(module, state.beliefs[slot, own], state.graphs[own], state.rules[own])
            _after_update(state, slot, own)
            order.vote_scale[0], order.vote_scale[1] = voting.scale_between(least, module.mlh_evidence)


@kernel
def take_votes(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            if state.orders[slot, own].is_due and state.rules[own].voters:
                update.rank_objects(
                    state.modules[slot, own], state.beliefs[slot, own], state.graphs[own], state.rules[own]
                )
        matching.recover(state.modules[slot], state.rules[0])


@kernel
def check_views(learners: Learners, views: Array, logs: Array) -> None:
    """The end of `infer`, for an episode whose strongest tables have been brought to the host."""
    check_poses(learners, views, logs)
