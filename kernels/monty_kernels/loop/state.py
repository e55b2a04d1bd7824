"""Everything that the loop reads and changes. A running episode occupies one slot of each array."""

from typing import NamedTuple

from monty_kernels.jit.clock import nanoseconds
from monty_kernels.jit.compile import Array, Record, inner, record
from monty_kernels.maths.random import STREAMS
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.fits import Pixels

# The stages of a step, as bits.
PERCEIVE, INFER, ACT = 1, 2, 4
WHOLE_STEP = PERCEIVE | INFER | ACT
IN_TURN = 8  # An episode begins only when the one before it has ended, and takes over its room for hypotheses.

TIMED = ("kinematics", "rendering", "sensing", "matching", "policy")
KINEMATICS, RENDERING, SENSING, MATCHING, POLICY = range(len(TIMED))

PROGRESS = record(
    monty_step="i8",  # Observations so far.
    monty_matching_step="i8",  # Those on which some module matched a percept.
    exploratory_step="i8",  # Those on which some module only stored one.
    checks="i8",  # Against the views, before the end.
    pivot=("f8", 3),  # That a moving target turns about, in its own frame.
    is_exploring="?",
    is_paused="?",  # In the middle of a step, for a GPU to match its percepts.
    has_glanced="?",
    is_check_due="?",  # The views are to be checked before this step's verdicts.
    done="?",
    streams=("u8", STREAMS),
    nanoseconds=("i8", len(TIMED)),
    last_tick="i8",
)

# With the numbers of the `limits` settings.
LIMITS = record(
    explores_after_matching="?",
    matches="?",  # False where episodes only explore, or a user's learner does the matching.
    pauses="?",  # A GPU holds the hypotheses, so matching and the check against the views are left to the caller.
)

# What is kept about one module for its results. This alone holds ground truth, and no learner or policy reads it.
LOG = record(
    num_steps="i8",  # Percepts processed.
    trail="i8",  # The address of room for all of them, each with its step's messages; or 0.
    only_id="i8",  # If not 0, percepts of any other object go on the trail as not valid.
    semantic_id="i8",  # At the centre of the last observation that the module was given.
    true_rotation=("f8", (3, 3)),  # From the world to the target.
    was_symmetric="?",
    symmetric_rotation=("f8", (3, 3)),  # The nearest to the truth of those last found symmetric.
    first_state="i8",  # The first match or no_match, with its step, graph and rotation.
    first_step="i8",
    first_graph="i8",
    first_rotation=("f8", (3, 3)),
)


class Slots(NamedTuple):
    """With a leading axis over the slots, but for `bodies`."""

    progress: Array  # PROGRESS
    bodies: Array  # (agents, slots) BODY
    sensors: Array  # (modules + agents,) SENSOR: each agent's patches, and then its view finder
    scenes: Array  # (objects,) INSTANCE
    actions: Array  # (agents, k) ACTION: what the next step begins with
    percepts: Array  # (channels,) PERCEPT
    filters: Array  # (modules,) FILTER
    charts: Array  # (modules,) CHART
    modules: Array  # (modules,) MODULE
    beliefs: Array  # (modules, graphs) BELIEF
    logs: Array  # (modules,) LOG
    motors: Array  # (agents,) MOTOR_STATE
    attended: Array  # (agents, REMEMBERED + 1) SEGMENTED_VIEW, or none in a run without attention
    regions: Array  # (1,) REGION in a survey; otherwise none
    gazes: Array  # GAZE: read only in a run on frames
    views: Array  # (KEPT,) VIEW, or none where no module checks them


class Rules(NamedTuple):
    """What all episodes share. An *input channel* is one source of a module's percepts; channel i is patch i,
    and those of messages follow.
    """

    sensing: Array  # SENSING_RULES, for each of `Slots.sensors`
    features: Array  # (channels,) FEATURES
    matching: Array  # (modules,) MATCHING_RULES
    policy: Array  # (agents,) POLICY_RULES
    limits: Array  # These two hold one record.
    motion: Array
    pixels: Array  # (4, pixels) float32: each sensor's `Pixels`, side by side
    cutting: Array  # (modules + 1,) CUTTING in a run on frames; empty where patches are drawn


def checks_views(rules: Rules) -> bool:
    """Only an evaluation of the evidence learner does, and a frame has no other viewpoint."""
    limits, is_wanted = rules.limits[0], rules.matching["check_views"].any() and not rules.sensing["is_cut_out"].any()
    return bool(is_wanted and limits["matches"] and not limits["explores_after_matching"])


class SceneCamera(NamedTuple):
    body: Record
    sensor: Record  # One that the body carries.
    scene: Array


class Agent(NamedTuple):
    """One agent of one episode, as the parts of its policy are given it."""

    rules: Record  # POLICY_RULES
    progress: Record
    motor: Record  # MOTOR_STATE
    percept: Record  # Of its first patch.
    modules: Array  # Its own.
    actions: Array
    gaze: Record
    attended: Array
    regions: Array
    # The rest are the view finder's.
    finder: SceneCamera
    finder_rules: Record
    cutting: Array  # One record in a run on frames; otherwise none.
    pixels: Pixels
    canvas: Canvas


@inner
def charge(progress: Record, stage: int) -> None:
    """Put the time since the last charge down to this stage."""
    now = nanoseconds()
    progress.nanoseconds[stage] += now - progress.last_tick
    progress.last_tick = now
