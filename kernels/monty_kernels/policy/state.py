"""The policies' settings, and what each episode's policy remembers."""

from monty_kernels.compile import record

RANDOM_WALK, SPIRAL = range(2)

POLICY_RULES = record(
    kind="i8",
    turn_degrees="f8",  # Of a walk's or a spiral's move.
)

# All zeros at the start of an episode.
PILOT = record(
    last_walk="i8",  # 1 + the index of the walk's last move, or 0 for none.
    spiral_moves="i8",
)
