"""The table of features: how each number that a percept carries is disturbed, filtered and matched.

A feature of width n takes n columns of a percept's `features`. Colour and curvature come first, and users' follow.
"""

from monty_kernels.jit.compile import Record, inner, record

HSV, CURVATURES, BUILT_IN = 0, 3, 5  # The first columns of colour, of the log curvatures, and of the others.
COLUMNS = BUILT_IN + 32
ENDLESS = 1e30  # The period of what does not wrap round.

# The table of one input channel, with a row for each column that the channel uses.
FEATURES = record(
    count="i8",
    column=("i8", COLUMNS),  # Where a percept holds it. A graph holds the rows in order.
    period=("f8", COLUMNS),  # 1 for a circular feature, such as hue.
    noise=("f8", COLUMNS),  # Its standard deviation.
    is_clipped=("u1", COLUMNS),  # Noise stops at the ends of the circle, as it does for Monty's hue.
    change=("f8", COLUMNS),  # A greater gap passes the full filter.
    tolerance=("f8", COLUMNS),  # The gap at which a node no longer fits at all.
    weight=("f8", COLUMNS),  # They sum to 1.
    pose_weights=("f8", 2),  # Of the normal and of the first direction.
    has_curvature="?",
)


@inner
def gap_between(table: Record, row: int, a: float, b: float) -> float:
    return min(abs(a - b), abs(table.period[row] - abs(a - b)))


@inner
def weighs_chroma(table: Record) -> bool:
    """A learner may ignore hue and saturation."""
    return table.weight[HSV] + table.weight[HSV + 1] > 0
