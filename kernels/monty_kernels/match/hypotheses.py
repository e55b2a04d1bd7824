"""One graph's hypotheses: a float32 table with a row for each field and a column for each hypothesis, oldest first.

Vector code runs past the last hypothesis, into columns that are there but mean nothing.
"""

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, allocating, array_at, inlined, inner
from monty_kernels.geometry import Mat, Vec, add, apply, sub, vec
from monty_kernels.simd import LANES, Vector, fma, load

WINDOW = 10  # Steps over which a slope is taken.

PLACE = 0  # Three rows: where the sensor was at the module's `anchor`.
ROTATION = 3  # Nine rows.
EVIDENCE = 12
FIRST_EVIDENCE = 13
BORN = 14  # The update that made it, or -1 once it is due for deletion.
TEST = 15  # The last pose test that found it possible.
HISTORY = 16  # The evidence after each update, by update % WINDOW.
ROWS = HISTORY + WINDOW

Vectors = tuple[Vector, Vector, Vector]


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
def dots(a: Vectors, b: tuple) -> Vector:
    """`b` is three vectors or three numbers."""
    return fma(a[0], b[0], fma(a[1], b[1], a[2] * b[2]))


@inner
def _triple(table: Array, field: int, i: int) -> Vec:
    return np.float64(table[field, i]), np.float64(table[field + 1, i]), np.float64(table[field + 2, i])


@inner
def place_of(table: Array, i: int) -> Vec:
    return _triple(table, PLACE, i)


@inner
def rotation_of(table: Array, i: int) -> Mat:
    return _triple(table, ROTATION, i), _triple(table, ROTATION + 3, i), _triple(table, ROTATION + 6, i)


@inner
def current_place(module: Record, table: Array, i: int) -> Vec:
    """Percepts that were not matched move hypotheses only when somebody asks."""
    return add(place_of(table, i), apply(rotation_of(table, i), sub(vec(module.last_location), vec(module.anchor))))


@inner
def delete_doomed(belief: Record, last_update: int) -> None:
    table, kept = table_of(belief), 0
    for first in range(0, belief.count, LANES):
        stays = (row(table, BORN, first) >= 0) & (simd.lane_numbers() < belief.count - first)
        if simd.bits(stays) and (kept != first or simd.count(stays) < LANES):
            age = last_update - int(simd.least(simd.where(stays, row(table, BORN, first), np.inf)))
            for k in range(HISTORY + min(age, WINDOW)):  # Young hypotheses have little history to move.
                field = k if k < HISTORY else HISTORY + (last_update + HISTORY - k) % WINDOW
                simd.append(table, field * table.shape[1] + kept, stays, row(table, field, first))
        kept += simd.count(stays)
    belief.count = kept
