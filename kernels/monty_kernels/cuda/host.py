"""The host's share of a matching step whose hypotheses live on a GPU. Together, the parts do what `match` does.

    begin_updates → update, mirror → finish_updates → vote, tally, mirror → finish_votes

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
from monty_kernels.match import goals, update, voting
from monty_kernels.match.features import take_terms
from monty_kernels.match.hypotheses import EVIDENCE, ROWS, TEST
from monty_kernels.match.sampling import DEFINED_VARIANTS, UNDEFINED_VARIANTS, variant_of
from monty_kernels.match.settling import settle
from monty_kernels.match.state import Learners, LearningModule, channel_of
from monty_kernels.maths.geometry import Vec, mat, put, put_mat, vec
from monty_kernels.sense.features import COLUMNS

GAINS, MORE, DEVICE_ROWS = range(ROWS, ROWS + 3)  # A table on the device has two rows to work in.
MIRRORED_ROWS = TEST + 1

# One channel's percept. The first seven are as in `Probe`.
PROBE = record(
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

# What the host asks of the device in one module's step.
REQUEST = record(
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
    probes="i8",  # (slots, channels) PROBE
    requests="i8",  # (slots, modules) REQUEST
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
    requests: Array
    probes: Array
    percepts: Array
    progress: Array
    graphs: Array
    rules: Array
    features: Array


@inner
def _fill_probe(probe: Record, anchor: Vec, percept: Record, table: Record, rules: Record) -> None:
    sensed = update.probe_of(anchor, percept, table, rules, -np.inf)
    for axis in range(3):
        probe.displacement[axis] = sensed.displacement[axis]
        probe.normal[axis], probe.direction[axis] = sensed.normal[axis], sensed.direction[axis]
    probe.pose_weights[0], probe.pose_weights[1] = sensed.pose_weights
    probe.flatness, probe.least_sine, probe.is_defined = sensed.flatness, sensed.least_sine, sensed.is_defined
    take_terms(percept, table, probe.terms)
    variants = DEFINED_VARIANTS if sensed.is_defined else UNDEFINED_VARIANTS
    for index in range(variants):
        put_mat(probe.variants[index], variant_of(mat(percept.pose_vectors), index, variants))


@kernel
def begin_updates(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            module, request, rules = state.modules[slot, own], state.requests[slot, own], state.rules[own]
            request.is_due = matching.before_update(module, state.percepts[slot, own])
            if not request.is_due:
                continue
            location = vec(state.percepts[slot, own].location)
            for k in range(1 + rules.input_count):
                channel = channel_of(rules, own, k)
                probe, percept = state.probes[slot, channel], state.percepts[slot, channel]
                probe.is_processed = percept.processed
                if percept.processed:
                    _fill_probe(probe, location if k else vec(module.anchor), percept, state.features[channel], rules)
            beliefs, terms = state.beliefs[slot, own], state.probes[slot, own].terms
            request.share, request.has_shortlist = update.begin(module, beliefs, state.graphs[own], rules, terms)
            request.now, request.mlh_evidence = module.updates, module.mlh_evidence
            put(request.anchor, location)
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
def finish_updates(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            module, remotes, request = state.modules[slot, own], state.remotes[slot, own], state.requests[slot, own]
            if not request.is_due:
                continue
            least, leader = np.inf, remotes[module.mlh_graph]
            for graph in range(len(remotes)):
                module.best_slope = max(module.best_slope, remotes[graph].best_slope)
                least = min(least, remotes[graph].least_evidence)
            if leader.channels:
                update.note_prediction(module, leader.best_gain, leader.channels)
            update.rank_objects(module, state.beliefs[slot, own], state.graphs[own], state.rules[own])
            _after_update(state, slot, own)
            request.vote_scale[0], request.vote_scale[1] = voting.scale_between(least, module.mlh_evidence)


@kernel
def finish_votes(slots: Array, state: DeviceStep) -> None:
    for slot in slots:
        for own in range(len(state.rules)):
            if state.requests[slot, own].is_due and state.rules[own].voters:
                update.rank_objects(
                    state.modules[slot, own], state.beliefs[slot, own], state.graphs[own], state.rules[own]
                )
        matching.recover(state.modules[slot], state.rules[0])


@kernel
def check_views(learners: Learners, views: Array, logs: Array) -> None:
    """The end of `infer`, for an episode whose strongest tables have been brought to the host."""
    check_poses(learners, views, logs)


@kernel
def settle_views(learners: Learners, views: Array, checks: int) -> None:
    """Likewise for a check that is due before a paused step's verdicts."""
    settle(learners, views, checks)
