"""One graph's hypotheses: a float32 table with a row for each field and a column for each hypothesis, oldest first.

Vector code runs past the last hypothesis, into columns that are there but mean nothing.
"""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, array_at, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, Vectors, load
from monty_kernels.maths.geometry import Mat, Vec, add, apply, cross, dot, scale, sub, times, vec
from monty_kernels.maths.selection import within

WINDOW = 10  # Steps over which a slope is taken.

PLACE = 0  # Three rows: where the sensor was at the module's `anchor`.
ROTATION = 3  # Nine rows.
EVIDENCE = 12
FIRST_EVIDENCE = 13
BORN = 14  # The update that made it, or -1 once it is due for deletion.
TEST = 15  # The last pose test that found it possible.
HISTORY = 16  # The evidence after each recent update, the latest first. The young leave the later rows untouched.
SCALE = HISTORY + WINDOW - 1  # The object's size over its graph's. This row is used only where a belief `is_scaled`.
ROWS = SCALE + 1

# A hypothesis's place and rotation. In a *scaled pose* the rotation is divided by the scale, so that it still takes a
# movement in the world to one on the graph.
Pose = tuple[Vec, Mat]


@allocating
def table_of(belief: Record) -> Array:
    return array_at(belief.table, (ROWS, belief.capacity), np.float32)


@inlined
def row(table: Array, field: int, first: int) -> Vector:
    """A field of 16 hypotheses."""
    return load(table, field * table.shape[1] + first)


@inlined
def set_row(table: Array, field: int, first: int, values: Vector) -> None:
    simd.store(table, field * table.shape[1] + first, values)


@inlined
def rows(table: Array, field: int, first: int) -> Vectors:
    return row(table, field, first), row(table, field + 1, first), row(table, field + 2, first)


@inlined
def set_rows(table: Array, field: int, first: int, values: Vectors) -> None:
    set_row(table, field, first, values[0])
    set_row(table, field + 1, first, values[1])
    set_row(table, field + 2, first, values[2])


@inlined
def offsets(table: Array, first: int, place: tuple) -> Vectors:
    """From a place to 16 columns of a table that begins with x, y and z."""
    return sub(rows(table, 0, first), place)


@inner
def triple(table: Array, field: int, i: int) -> Vec:
    return np.float64(table[field, i]), np.float64(table[field + 1, i]), np.float64(table[field + 2, i])


@inner
def place_of(table: Array, i: int) -> Vec:
    return triple(table, PLACE, i)


@inner
def rotation_of(table: Array, i: int) -> Mat:
    return triple(table, ROTATION, i), triple(table, ROTATION + 3, i), triple(table, ROTATION + 6, i)


@inner
def set_pose(table: Array, i: int, pose: Pose) -> None:
    place, rotation = pose
    for axis in range(3):
        table[PLACE + axis, i] = place[axis]
        for column in range(3):
            table[ROTATION + 3 * axis + column, i] = rotation[axis][column]


@inner
def scale_of(belief: Record, i: int) -> float:
    return np.float64(table_of(belief)[SCALE, i]) if belief.is_scaled else 1.0


@inner
def scale_in(matrix: Mat, is_scaled: bool) -> float:
    """Of a scaled pose."""
    return abs(dot(matrix[0], cross(matrix[1], matrix[2]))) ** (-1 / 3) if is_scaled else 1.0


@inner
def set_scaled_pose(belief: Record, i: int, pose: Pose) -> None:
    size = scale_in(pose[1], belief.is_scaled)
    set_pose(table_of(belief), i, (pose[0], times(pose[1], size)))
    if belief.is_scaled:
        table_of(belief)[SCALE, i] = size


@inner
def set_new(table: Array, i: int, evidence: float, now: int) -> None:
    """All but the pose of a hypothesis that this update makes."""
    table[EVIDENCE, i], table[FIRST_EVIDENCE, i], table[BORN, i], table[TEST, i] = evidence, evidence, now, 0


@inner
def current_place(module: Record, belief: Record, i: int) -> Vec:
    """Percepts that were not matched move hypotheses only when somebody asks."""
    table, moved = table_of(belief), scale(sub(vec(module.last_location), vec(module.anchor)), 1 / scale_of(belief, i))
    return add(place_of(table, i), apply(rotation_of(table, i), moved))


@inlined
def push_history(table: Array, first: int, evidence: Vector, age: Vector) -> Vector:
    """Record 16 evidences. Return those from the start of the window, which for the young is their birth."""
    for field in range(HISTORY, SCALE):
        earlier = row(table, field, first)
        set_row(table, field, first, evidence)
        evidence = earlier
        if not simd.bits(age > field - HISTORY + 1):
            break
    return simd.where(age < WINDOW, row(table, FIRST_EVIDENCE, first), evidence)


@inner
def delete_marked(belief: Record, last_update: int) -> None:
    """All of a vector's fields are moved together, so that many rows are on their way from memory at once."""
    table, kept, capacity = table_of(belief), 0, belief.capacity
    for first in range(0, belief.count, LANES):
        born = row(table, BORN, first)
        stays = (born >= 0) & within(first, belief.count)
        staying = simd.count(stays)
        if staying and (kept < first or staying < LANES):
            for field in range(HISTORY):
                simd.append(table, field * capacity + kept, stays, row(table, field, first))
            if belief.is_scaled:
                simd.append(table, SCALE * capacity + kept, stays, row(table, SCALE, first))
            oldest = int(simd.least(simd.where(stays, born, np.inf)))
            for field in range(HISTORY, min(HISTORY + last_update - oldest, SCALE)):
                simd.append(table, field * capacity + kept, stays, row(table, field, first))
        kept += staying
    belief.count = kept
