"""Graphs as matching reads them, and what a learning module holds during an episode.

Locations on a model are float32 relative to its graph's `origin`. A rotation takes the world to the model.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.callbacks import FAULT
from monty_kernels.jit.compile import Array, Record, allocating, array_at, bundling, inner, record
from monty_kernels.jit.simd import LANES, QUAD
from monty_kernels.maths.geometry import Mat, add, cross, dot, scale

# Nodes are sorted into blocks of 16 neighbours, and numbered by their *lane* in that order. Padding lies far away.
# A *quad* is four floats that `simd.gather` reads together, or where they start: QUAD times a lane or a hypothesis.
LOCATION, NORMAL, FEATURES = 0, 3, 6  # The rows of a graph's nodes. The last are as in its table of features.

GRAPH = record(
    node_count="i8",  # 0 for padding.
    block_count="i8",
    feature_count="i8",
    object_id="i8",  # Stands for its name in messages.
    is_redundant="?",  # It is in the channel of a child that only names the parent's whole objects over again.
    origin=("f8", 3),  # The low corner of a grid of cells that reaches past every node.
    cell_size="f8",
    cells=("i8", 3),
    centre=("f8", 3),  # The middle of the nodes,
    axes=("f8", (3, 3)),  # and their principal axes.
    is_round="?",  # Like a ball.
    longest_list="i8",
    entry_count="i8",
    # The rest are addresses.
    nodes="i8",  # (FEATURES + feature_count, lanes) float32
    poses="i8",  # (3, lanes * QUAD) float32: each pose vector, and after it 1 if the pose is fully defined
    spheres="i8",  # (4, blocks, up to a multiple of 16) float32: each block's centre and radius
    skin="i8",  # (1,) SKIN: its nodes again, as poses are fitted to them. This and `outlines` are blank if none are
    outlines="i8",  # (2, OUTLINES) float32: its greatest and least width, seen from many sides
    sample="i8",  # (feature_count, SAMPLE) float32: the features of nodes that are spread evenly
    numbers="i8",  # (lanes,) int32: each lane's index in the graph as stored
    starts="i8",  # (cells + QUAD,) int32: where each cell's entries start, with z varying fastest; their end; spares
    entries="i8",  # uint16: each cell's candidates as steps from lane to lane (see index.py); then spares
)

# What a module believes about one graph.
BELIEF = record(
    table="i8",  # The address of its hypotheses.
    capacity="i8",
    most_added="i8",  # By one update, with the columns that vector code may write past them.
    evidence="f8",  # The best of its hypotheses'.
    best="i8",  # That hypothesis's index.
    count="i8",
    test="i8",  # The last pose test whose result still stands; 0 for none.
    started="u8",  # Bits: the module's channels that have given it hypotheses.
    promise="f8",  # These three are for shortlist.py: what the percepts say for it,
    prior="f8",  # and what the views do.
    is_listed="?",
    is_scaled="?",  # Each hypothesis has a scale of its own.
    possible="?",
    forgotten="?",  # Left out of this episode.
)

NOTES = 16  # Numbers that users' functions may keep from step to step.
RECENT = 128  # Percepts that a module keeps, to refine poses with.

UNDECIDED, MATCH, NO_MATCH, TIME_OUT = range(4)

# All zeros at the start of an episode.
MODULE = record(
    updates="i8",  # Percepts matched.
    burst_left="i8",
    best_slope="f8",
    anchor=("f8", 3),  # The location of the last percept matched.
    last_location=("f8", 3),  # Of the last percept, matched or not.
    recent=("f8", (RECENT, 6)),  # Locations and normals, by update % RECENT.
    # The most likely hypothesis, if there is one or once was.
    mlh_graph="i8",
    mlh_evidence="f8",
    mlh_location=("f8", 3),  # At the anchor, in the stored graph's own coordinates.
    mlh_rotation=("f8", (3, 3)),
    mlh_log_scale="f8",
    possible_count="i8",  # Of objects that are possible matches.
    prediction_errors="f8",
    predictions="i8",
    # Verdicts.
    state="i8",
    verdict="i8",  # What the parts of this step's verdict have come to so far.
    is_overruled="?",  # A user's differs from the built-in one.
    tests="i8",
    symmetry_evidence="i8",
    is_symmetric="?",  # At the last test.
    has_detected="?",
    detected_graph="i8",
    detected_location=("f8", 3),
    detected_rotation=("f8", (3, 3)),
    detected_log_scale="f8",
    detected_at=("f8", 3),  # In the world.
    agrees_with_views="?",  # The check has passed the most likely hypothesis,
    misfit=("f8", 5),  # with this `Misfit`.
    # The checks of settling.py.
    views_checked="i8",  # By the last.
    view_graph="i8",  # The object that has won the last checks,
    view_lead="f8",  # and the sum of its leads in them.
    view_pose=("f8", (4, 3)),  # Its scaled pose, from the world's origin: a place, and then a rotation.
    has_vantage="?",  # A check has asked for a view from another side:
    vantage=("f8", (2, 3)),  # from this place, and in this direction.
    # Goals.
    has_goal="?",
    goal_location=("f8", 3),
    goal_direction=("f8", 3),
    goal_confidence="f8",
    goal_sent="i8",  # The last update that left it a goal; 0 for none.
    last_goal="i8",  # The last at which the built-in part proposed one.
    timer_start="i8",  # The wait for a goal is counted from this update, if that is later.
    waits="i8",  # Goals set because nothing else happened. Each doubles the next wait,
    has_fixed_wait="?",  # unless this is set.
    goal_graphs=("i8", 2),  # The top two at the last goal.
    goal_rival=("i8", 2),  # The graph and the hypothesis that the leader was then tested against,
    goal_gap="f8",  # and the most that their shapes differ.
    goal_rotation=("f8", (3, 3)),
    goals_attempted="i8",
    goals_achieved="i8",
    notes=("f8", NOTES),
    fault=FAULT,  # Of a user's function in it or in its sensor module.
)

SCORE_ALL, ABOVE_NUMBER, ABOVE_SHARE, ABOVE_MEAN, ABOVE_MEDIAN = range(5)

MOST_MODULES = 64

# A record of rules also has a field for each number and flag of its section of the settings, and for each of the fixes.
# Here, that section is `learner`. These are the fields that are worked out from the settings.
MATCHING_RULES = record(
    voters="u8",  # Bits: the modules whose votes it takes.
    deciders="u8",  # Bits: the modules whose matches count. All modules have the same.
    needs_agreement="?",  # Only matches of one object count together.
    first_input="i8",  # The channels of its children's messages follow one another.
    input_count="i8",
    senders=("u1", MOST_MODULES),
    margin="f8",  # x_percent_threshold / 100
    path_similarity_threshold="f8",
    cutoff_kind="i8",  # Which hypotheses are scored.
    cutoff="f8",
    scales=("f8", 2),  # The least and the greatest,
    scale_count="i8",  # and how many each new hypothesis is tried at; 0 where objects have their learned size.
    size_priors=("f8", 2),  # The evidence a step that each unit of a scale's logarithm costs, below 0 and above.
    color_slopes=("f8", 3),  # What a difference in hue, in saturation and in value costs, up to its weight.
    color_weights=("f8", 3),
    averages_votes="?",  # The past's and the present's weights add up to 1, so evidence is bounded.
    # Bits: the parts that it runs in each role of loop/parts.py.
    update_parts="i8",
    goal_parts="i8",
    vote_parts="i8",
    verdict_parts="i8",
    # The addresses of a user's functions, or 0.
    score="i8",
    update="i8",
    goal="i8",
    verdict="i8",
    update_reads_poses="?",
    update_adds="?",
)


class Learners(NamedTuple):
    """One episode's modules. An object has the same index in each, and a graph for each input channel.

    An object's graphs in the channels of one module share their `origin`.
    """

    modules: Array  # (modules,) MODULE
    beliefs: Array  # (modules, objects) BELIEF
    graphs: Array  # (channels, objects) GRAPH
    rules: Array  # (modules,) MATCHING_RULES
    features: Array  # (channels,) FEATURES


class LearningModule(NamedTuple):
    """One of those modules, as its parts are given it."""

    state: Record  # MODULE
    beliefs: Array  # (objects,) BELIEF
    graphs: Array  # (objects,) GRAPH, of its own sensor's channel
    rules: Record
    percept: Record
    streams: Array  # The episode's random streams.


@bundling
def lm_of(learners: Learners, own: int, percepts: Array, streams: Array) -> LearningModule:
    modules, beliefs, graphs, rules, _ = learners
    return LearningModule(modules[own], beliefs[own], graphs[own], rules[own], percepts[own], streams[:])


@inner
def is_among(index: int, bits: np.uint64) -> bool:
    return bits >> np.uint64(index) & np.uint64(1) != 0


@inner
def channel_of(rules: Record, own: int, k: int) -> int:
    """A module's k-th: first its sensor's, and then one for each child."""
    return rules.first_input + k - 1 if k else own


@allocating
def nodes_of(graph: Record) -> Array:
    return array_at(graph.nodes, (FEATURES + graph.feature_count, graph.block_count * LANES), np.float32)


@allocating
def pose_vectors(graph: Record, which: int) -> Array:
    """Quads: 0 for the normals, 1 and 2 for the directions of curvature."""
    return array_at(graph.poses, (3, graph.block_count * LANES * QUAD), np.float32)[which]


@inner
def nearest_rotation(m: Mat) -> Mat:
    """Newton's polar decomposition. Curvature directions are not quite orthogonal, so nor are hypotheses."""
    a, b, c = m
    for _ in range(8):
        volume = dot(a, cross(b, c))
        if not abs(volume) > 1e-12:
            break
        a, b, c = (
            add(scale(a, 0.5), scale(cross(b, c), 0.5 / volume)),
            add(scale(b, 0.5), scale(cross(c, a), 0.5 / volume)),
            add(scale(c, 0.5), scale(cross(a, b), 0.5 / volume)),
        )
    return a, b, c


@inner
def cosine_between(a: Mat, b: Mat) -> float:
    """Of the angle between two rotations."""
    return (dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2]) - 1) / 2
