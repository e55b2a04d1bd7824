"""The part of an update that tries each new hypothesis at several scales."""

import math

from monty_kernels.jit.compile import inner
from monty_kernels.jit.simd import LANES
from monty_kernels.match.hypotheses import BORN, HISTORY, SCALE, row, set_row, table_of
from monty_kernels.match.update import Update

GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly.
JITTERS = 8  # Scales within each stretch of the range, which neighbouring hypotheses take in turn.


@inner
def spread_scales(update: Update, index: int) -> None:
    """Each stays at its learned size, or as near as is allowed, and gets a copy in each stretch of the range."""
    rules, belief, now = update.lm.rules, update.lm.beliefs[index], update.lm.state.updates
    table, first, (least, most) = table_of(belief), belief.count, rules.scales
    while first and table[BORN, first - 1] == now:
        first -= 1
    count, stretches = belief.count - first, rules.scale_count - 1
    for i in range(first, belief.count):
        table[SCALE, i] = min(max(1.0, least), most)
    for stretch in range(stretches):
        for field in range(HISTORY):
            for i in range(0, count, LANES):
                set_row(table, field, belief.count + i, row(table, field, first + i))
        for jitter in range(JITTERS):
            size = least * (most / least) ** ((stretch + (now * GOLDEN + jitter * 3 / JITTERS) % 1) / stretches)
            for i in range(jitter, count, JITTERS):
                table[SCALE, belief.count + i] = size
        belief.count += count
