"""The policies' settings, and what each agent's policy remembers."""

from monty_kernels.jit.compile import record
from monty_kernels.match.state import NOTES

# With the numbers of the `policy` settings, and the fixes; see MATCHING_RULES.
POLICY_RULES = record(
    number="i8",  # Of the agent.
    first_module="i8",  # Those that it carries follow one another.
    module_count="i8",
    policy_parts="i8",  # Bits: those that it runs, of the role in loop/parts.py.
    act="i8",  # The address of a user's function, or 0.
    reads_percepts="?",  # One of a user's functions does.
    attention_parts="i8",
    attends="?",  # By a built-in part.
    surveys="?",
    attend="i8",  # The address of a user's function, or 0.
    follows_surface="?",
    follows_curvature="?",
)

FIXATIONS = 34  # Inhibition halves in 10 steps, and is dropped below a tenth.
VISITS = 50

# All zeros at the start of an episode.
MOTOR_STATE = record(
    is_motor_only="?",  # The coming observation is for the policy alone.
    waited="i8",  # Steps for which it stands still, the coming one included, while other agents finish their moves.
    last_walk="i8",  # 1 + the index of the walk's last move, or 0 for none.
    spiral_moves="i8",
    # Jumps.
    has_jumped="?",  # The last action was a jump, which may have to be undone.
    saved_pose=("f8", 7),
    saved_head=("f8", 4),
    saved_gaze=("i8", 2),
    # Attention.
    is_foreign="?",  # What its parts have come to so far about the present percept.
    has_strayed="?",  # The first patch's latest percept was of another object.
    has_ever_strayed="?",
    steps_off="i8",  # Since it was last on the attended one.
    refusals="i8",  # Of percepts, since the modules last processed one,
    processed="i8",  # when they had processed so many.
    knows_others="?",  # Its view finder has shown one.
    last_view="i8",  # Of those that it remembers.
    has_way_back="?",  # It has saved a pose to which it can turn back.
    # A user's function.
    action_count="i8",  # That it has asked for at this step.
    default_at="i8",  # Where among them the built-in policy's go, or -1 if it has not asked for those.
    notes=("f8", NOTES),
    # Salience: a ring of the last world points that were looked at, by observation.
    observations="i8",
    fixations=("f8", (FIXATIONS, 3)),
    is_fixation=("u1", FIXATIONS),
    # The surface cycle.
    last_move="i8",
    is_searching="?",
    searched_degrees="f8",
    heading="f8",  # Radians clockwise from the agent's up.
    has_heading="?",
    # Guidance by curvature.
    is_guided="?",
    prefers_greater="?",
    wait="i8",  # Ordinary steps before guidance may resume.
    steps_on_heading="i8",
    steps_on_preference="i8",
    has_guided_heading="?",
    guided_heading="f8",
    visits="i8",  # A ring of the last places sensed, and their normals.
    places=("f8", (VISITS, 3)),
    normals=("f8", (VISITS, 3)),
)
