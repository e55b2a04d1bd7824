"""An object that moves between steps."""

from monty_kernels.jit.compile import Array, Record, inner, record
from monty_kernels.maths.geometry import add, compose, put, quat, rotate, sub, vec

MOTION = record(is_moving="?", shift=("f8", 3), turn=("f8", 4))  # For each step, in the world's frame.


@inner
def drift(instance: Record, pivot: Array, motion: Record) -> None:
    """Turn the instance about `pivot`, a point in its own frame, and shift it."""
    before = quat(instance.rotation)
    after = compose(quat(motion.turn), before)
    slip = sub(rotate(before, vec(pivot)), rotate(after, vec(pivot)))
    put(instance.position, add(vec(instance.position), add(vec(motion.shift), slip)))
    put(instance.rotation, after)
