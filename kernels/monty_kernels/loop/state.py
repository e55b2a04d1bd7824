"""Everything that the loop reads and changes. A running episode occupies one slot of each array."""

from typing import NamedTuple

from monty_kernels.compile import Array, record
from monty_kernels.random import STREAMS

# The stages of a step, as bits.
MOVE, SENSE, ACT = 1, 2, 4
WHOLE_STEP = MOVE | SENSE | ACT

TIMED = ("kinematics", "rendering", "sensing", "policy")
KINEMATICS, RENDERING, SENSING, POLICY = range(len(TIMED))

PROGRESS = record(
    monty_step="i8",  # Observations so far.
    done="?",
    streams=("u8", STREAMS),
    nanoseconds=("i8", len(TIMED)),
    last_tick="i8",
)

LIMITS = record(max_total_steps="i8")


class Slots(NamedTuple):
    progress: Array  # (slots,) PROGRESS
    bodies: Array  # (slots,) BODY
    sensors: Array  # (slots, modules + 1) SENSOR: the patches, then the view finder
    scenes: Array  # (slots, objects) INSTANCE
    actions: Array  # (slots, k) ACTION: what the next step begins with
    percepts: Array  # (slots, modules) PERCEPT
    pilots: Array  # (slots,) PILOT


class Rules(NamedTuple):
    """Settings that all episodes share, each an array of one record."""

    policy: Array
    limits: Array
