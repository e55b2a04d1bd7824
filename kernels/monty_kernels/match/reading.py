"""Copying hypotheses out, for users to look at."""

from monty_kernels.jit.compile import Array, kernel, record
from monty_kernels.match.hypotheses import EVIDENCE, TEST, current_place, rotation_of, table_of
from monty_kernels.match.state import nearest_rotation
from monty_kernels.maths.geometry import add, put, put_mat, transpose, vec

# Where the sensor now is in the stored graph's coordinates, and the rotation from those to the world.
HYPOTHESIS = record(location=("f8", 3), rotation=("f8", (3, 3)), evidence="f8")


@kernel
def read_hypotheses(modules: Array, beliefs: Array, graphs: Array, only_possible: bool, out: Array) -> int:
    """Of the one record in each array: all, or those that the last pose test found possible. Return how many."""
    module, table, count = modules[0], table_of(beliefs[0]), 0
    for i in range(beliefs[0].count):
        if not only_possible or table[TEST, i] == module.tests:
            put(out[count].location, add(current_place(module, beliefs[0], i), vec(graphs[0].origin)))
            put_mat(out[count].rotation, transpose(nearest_rotation(rotation_of(table, i))))
            out[count].evidence, count = table[EVIDENCE, i], count + 1
    return count
