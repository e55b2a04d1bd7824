"""Kernels compute what Python does, in spite of the shortcuts that compile them."""

import numpy as np
import pytest

from monty_kernels.jit.compile import record
from monty_kernels.jit.linking import InnerFunction, OuterFunction

THING = record(count="i4", grid=("f4", (2, 3)), flags=("u1", 2))


def compiled(function, **options):
    """As an inner function, behind a kernel that is not cached."""
    callee = InnerFunction(function, {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **options})
    return OuterFunction(lambda array, i, j: callee(array, i, j), options)


def swap(table, i, j):
    table[i, j], table[0, -1] = table[0, -1], min(table[i, j], 7) + 0.5
    return table[i][j] + table[np.uint8(1), 0] + np.zeros(2)[i % 2]


@pytest.mark.parametrize("layout", [np.copy, np.asfortranarray, lambda table: table.copy()[::-1, ::2]], ids="CFA")
def test_elements_are_read_and_written_in_any_layout_and_from_either_end(layout):
    kernel, table = compiled(swap), np.arange(24, dtype=np.int16).reshape(4, 6)
    for i, j in [(1, 2), (-1, 0), (2, -3), (-4, -1)]:
        ours, theirs = layout(table), layout(table)
        assert kernel(ours, i, j) == swap(theirs, i, j) and (ours == theirs).all()


def test_an_array_in_a_record_has_its_shape_and_its_place():
    def fill(things, i, j):
        things[i].grid[1, j], things[i].flags[1] = 2.5, 3
        return things[i].grid.shape, things[i].grid.size, things[i].grid[1].sum()

    things, expected = np.zeros(3, THING), np.zeros(3, THING)
    expected["grid"][1, 1, 2], expected["flags"][1, 1] = 2.5, 3
    assert compiled(fill)(things, 1, -1) == ((2, 3), 6, 2.5) and (things == expected).all()


@pytest.mark.parametrize(("i", "j"), [(2, 0), (0, -3)])
def test_an_error_in_an_inner_function_reaches_python(i, j):
    kernel = compiled(lambda table, i, j: table[i, j], boundscheck=True)
    assert kernel(np.eye(2), -1, 1) == 1
    with pytest.raises(IndexError):
        kernel(np.eye(2), i, j)
