"""The part that calls a user's `ms.update`, and what that function is given.

Evidence is edited where it lies. Poses are edited in a copy, and checked on their way back.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types
from numpy.lib.stride_tricks import as_strided

from monty_kernels.jit import callbacks, simd
from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.handles import Integer, Streams, constructor
from monty_kernels.jit.simd import LANES, load
from monty_kernels.match import hypotheses
from monty_kernels.match.hypotheses import BORN, EVIDENCE, PLACE, ROTATION, SCALE, row, table_of
from monty_kernels.match.update import Update, shift_history
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Vec, cross, dot, norm, sub, vec
from monty_kernels.maths.selection import within

POSE = EVIDENCE  # The rows of a table before this one hold a pose.
SPARE = (
    1024  # An update may add this many hypotheses, and one for each of the graph's nodes, beyond those that it drops.
)


class HypothesisSpace(NamedTuple):
    """The n hypotheses about one object, oldest first, after a percept has been scored."""

    evidence: Annotated[Array, types.float32[::1]]  # (n,), as are the next three.
    gain: Annotated[Array, types.Array(types.float32, 1, "C", readonly=True)]  # What this step's percept added.
    age: Annotated[Array, types.Array(types.int32, 1, "C", readonly=True)]  # In steps. A new hypothesis has 0.
    keep: Annotated[Array, types.boolean[::1]]  # It starts as True. Those that end as False are dropped.
    location: Annotated[Array, types.float32[:, :]]  # (n, 3): where among the graph's nodes the sensor is.
    rotation: Annotated[Array, types.float32[:, :, :]]  # (n, 3, 3): from the graph to the world.
    scale: Annotated[Array, types.Array(types.float32, 1, "C", readonly=True)]  # (n,): 1 without `learner.scales`.
    object: Integer  # Its number in the memory.
    best: Annotated[float, types.float64]  # The best evidence for any object at the last step.
    new_: Annotated[Array, types.float32[:, ::1]]  # A row for each added hypothesis, with its pose, evidence and scale.
    added_: Annotated[Array, types.int64[::1]]
    streams_: Streams

    def add(self, location: Any, rotation: Any, evidence: float, scale: float = 1.0) -> None:
        """Add a hypothesis once the function has returned."""
        if self.added_[0] < len(self.new_):
            new, (first, second, third) = self.new_[self.added_[0]], rotation
            new[PLACE], new[PLACE + 1], new[PLACE + 2] = location
            new[ROTATION], new[ROTATION + 3], new[ROTATION + 6] = first
            new[ROTATION + 1], new[ROTATION + 4], new[ROTATION + 7] = second
            new[ROTATION + 2], new[ROTATION + 5], new[ROTATION + 8] = third
            new[EVIDENCE], new[EVIDENCE + 1] = evidence, scale
        self.added_[0] += 1

    def random(self) -> float:
        """A draw from [0, 1) that depends only on the episode and on the draws before it."""
        return random.uniform(self.streams_, random.USERS_UPDATE)


_space = constructor(HypothesisSpace)


@inner
def _describe(belief: Record, now: int, gains: Array, gain: Array, age: Array) -> None:
    """New hypotheses come last, and have gained all their evidence at this step."""
    table, held = table_of(belief), 0
    for i in range(0, belief.count, LANES):
        ages = simd.floats(now) - row(table, BORN, i)
        held += simd.count((ages > 0) & within(i, belief.count))
        simd.store(age, i, simd.to_ints(ages))
        simd.store(gain, i, simd.where(ages > 0, load(gains, min(i, held)), row(table, EVIDENCE, i)))


@inner
def _shown(table: Array, origin: Vec, field: int, first: int) -> simd.Vector:
    """A row of poses as users see it."""
    return row(table, field, first) + origin[field] if field < ROTATION else row(table, field, first)


@inner
def _set_pose(table: Array, i: int, given: Array, origin: Vec) -> int:
    """`given` is a column of a table, with a location as users see it. Return the status."""
    place, a, b, c = (
        sub(vec(given), origin),
        vec(given[ROTATION:]),
        vec(given[ROTATION + 3 :]),
        vec(given[ROTATION + 6 :]),
    )
    if not (norm(place) <= callbacks.LARGEST and norm(a) + norm(b) + norm(c) < 4 and dot(a, cross(b, c)) > 0.01):
        return callbacks.NOT_A_POSE
    hypotheses.set_pose(table, i, (place, (a, b, c)))
    return callbacks.FINE


@inner
def _take_poses(table: Array, count: int, poses: Array, origin: Vec) -> int:
    status = callbacks.FINE
    for first in range(0, count, LANES):
        edited = 0
        for field in range(POSE):
            is_same = row(poses, field, first) == _shown(table, origin, field, first)
            edited |= simd.bits(simd.invert(is_same) & within(first, count))
        while edited:
            i, edited = first + simd.lowest_bit(edited), edited & (edited - 1)
            status = max(status, _set_pose(table, i, poses[:, i], origin))
    return status


@inner
def _take_evidence(belief: Record, before: Array, rules: Record) -> int:
    """An evidence that cannot be used is put back."""
    table, status = table_of(belief), callbacks.FINE
    for i in range(0, belief.count, LANES):
        evidence, is_held = row(table, EVIDENCE, i), within(i, belief.count)
        if simd.bits(is_held & simd.invert(simd.absolute(evidence) <= callbacks.LARGEST)):
            status = callbacks.NOT_FINITE
            hypotheses.set_row(table, EVIDENCE, i, load(before, i))
        elif (
            rules.faded_slopes
            and rules.burst_sampling
            and simd.bits(is_held & simd.invert(evidence == load(before, i)))
        ):
            shift_history(table, i, evidence - load(before, i))
    return status


@inner
def _drop(belief: Record, keep: Array, now: int) -> None:
    table, kept = table_of(belief), 0
    for i in range(len(keep)):
        kept += keep[i]
    if kept < belief.count:
        for i in range(len(keep)):
            table[BORN, i] = table[BORN, i] if keep[i] else -1
        hypotheses.delete_marked(belief, now - 1)


@inner
def _append(belief: Record, new: Array, origin: Vec, now: int) -> int:
    table = table_of(belief)
    for k in range(len(new)):
        i, evidence = belief.count, new[k, EVIDENCE]
        status = _set_pose(table, i, new[k], origin) if abs(evidence) <= callbacks.LARGEST else callbacks.NOT_FINITE
        if status or not 1e-3 <= new[k, EVIDENCE + 1] <= 1e3:
            return status or callbacks.NOT_A_POSE
        table[SCALE, i] = new[k, EVIDENCE + 1]
        hypotheses.set_new(table, i, evidence, now)
        belief.count += 1
    return callbacks.FINE


@allocating
def users_update(update: Update, index: int) -> None:
    module, rules, belief, graph = update.lm.state, update.lm.rules, update.lm.beliefs[index], update.lm.graphs[index]
    if belief.forgotten or not graph.node_count:
        return
    table, count, origin = table_of(belief), belief.count, vec(graph.origin)
    padded, posed = (count // LANES + 1) * LANES, count if rules.update_reads_poses else 0
    most = count + graph.node_count + SPARE if rules.update_adds else count
    before, gain, age = np.empty(padded, np.float32), np.empty(padded, np.float32), np.empty(padded, np.int32)
    poses, keep = np.empty((POSE, padded if posed else 0), np.float32), np.ones(count, np.bool_)
    new, added = np.empty((most * rules.update_adds, POSE + 2), np.float32), np.zeros(1, np.int64)
    _describe(belief, module.updates, update.gains, gain, age)
    for i in range(0, count, LANES):
        simd.store(before, i, row(table, EVIDENCE, i))
        for field in range(POSE if posed else 0):
            hypotheses.set_row(poses, field, i, _shown(table, origin, field, i))

    location = as_strided(poses[PLACE], (posed, 3), (4, 4 * padded))
    rotation = as_strided(poses[ROTATION], (posed, 3, 3), (4, 4 * padded, 12 * padded))
    for i in range(0 if belief.is_scaled else posed):
        table[SCALE, i] = 1
    values = table[EVIDENCE, :count], gain[:count], age[:count], keep, location, rotation, table[SCALE, :posed]
    callbacks.call(
        rules.update, (_space(*values, index, module.mlh_evidence, new, added, update.lm.streams),), module.fault
    )

    status = max(_take_evidence(belief, before, rules), _take_poses(table, posed, poses, origin))
    _drop(belief, keep, module.updates)
    if not (status or module.fault[0]):
        status = (
            callbacks.TOO_MANY
            if belief.count + added[0] > most
            else _append(belief, new[: added[0]], origin, module.updates)
        )
    callbacks.note_fault(module.fault, rules.update, status, 0)
