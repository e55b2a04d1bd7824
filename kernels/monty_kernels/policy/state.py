"""The policies' settings, and what each episode's policy remembers."""

from monty_kernels.jit.compile import record

# The last two drive the surface agent.
RANDOM_WALK, SPIRAL, SALIENCE, VOCUS2, SURFACE, CURVATURE = range(6)

POLICY_RULES = record(
    kind="i8",
    turn_degrees="f8",  # Of a walk's or a spiral's move.
    surface_distance="f8",  # That the surface agent keeps.
    slide="f8",  # Metres along the surface per cycle.
    alpha="f8",  # How far an ordinary step turns the heading.
    pc_alpha="f8",  # The weight of the previous guided heading.
    max_pc_bias_steps="i8",
    min_general_steps="i8",
    min_heading_steps="i8",
    heading_drift="?",  # A fix to Monty's behaviour.
)

FIXATIONS = 34  # Inhibition halves in 10 steps, and is dropped below a tenth.
VISITS = 50

# All zeros at the start of an episode.
MOTOR_STATE = record(
    last_walk="i8",  # 1 + the index of the walk's last move, or 0 for none.
    spiral_moves="i8",
    # Jumps.
    has_jumped="?",  # The last action was a jump, which may have to be undone.
    saved_pose=("f8", 7),
    saved_head=("f8", 4),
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
