"""Kernels compute what Python does, in spite of the shortcuts that compile them."""

import itertools
import sys

import numba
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


LAYOUTS = pytest.mark.parametrize("layout", [np.copy, np.asfortranarray, lambda a: a.copy()[::-1, ::2]], ids="CFA")


@LAYOUTS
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


def views(cube, i, j):
    return cube[i:j], cube[i % 3], cube[:j, -1], cube[1, i:, :j], cube[:, :, j % 4], cube[i:j:2], cube[-2][0][i:]


@LAYOUTS
def test_views_are_numpys_whatever_their_bounds(layout):
    kernel, cube = compiled(views), layout(np.arange(72.0).reshape(3, 6, 4))
    references = sys.getrefcount(cube)
    for i, j in itertools.product(range(-8, 9), repeat=2):
        for ours, theirs in zip(kernel(cube, i, j), views(cube, i, j), strict=True):
            assert ours.shape == theirs.shape and (ours == theirs).all()
            assert not ours.size or np.shares_memory(ours, theirs)
    del ours, theirs
    assert sys.getrefcount(cube) == references


def count(out, i, j):
    for k in range(j):
        out[0] = 3 * out[0] + k + 20
    for k in range(i, j):
        out[1] = 3 * out[1] + k + 20
    for k in range(i, j, 3):
        out[2] = 3 * out[2] + k + 20
    for k in range(i, j, -4):
        out[3] = 3 * out[3] + k + 20
    for turn, k in enumerate(range(i, 2 * j, j or 1)):
        out[4] += (turn + 1) * k
    bounds = j, 2
    for k in range(i, *bounds):
        out[4] += 1000 * k
    out[5], out[6], out[7], out[8], out[9] = i // 4, i % 4, j // 3, j % -4, np.int32(i) // 1


def test_ranges_and_division_are_pythons():
    kernel = compiled(count)
    for i, j in itertools.product(range(-9, 10), repeat=2):
        ours, theirs = np.zeros((2, 10), np.int64)
        kernel(ours, i, j), count(theirs, i, j)
        assert (ours == theirs).all(), (i, j)


def test_a_record_is_copied_whole():
    def copy(things, i, j):
        things[i] = things[j]

    things = np.arange(3 * THING.itemsize, dtype=np.uint8).view(THING)
    expected = things[[2, 1, 2]]
    compiled(copy)(things, 0, -1), compiled(copy)(things, 1, 1)
    assert (things == expected).all()


def test_a_users_function_can_catch_an_inner_functions_error():
    callee = InnerFunction(lambda row, i: row[i], {"no_cpython_wrapper": True, "boundscheck": True})

    @numba.njit
    def careful(row, i):
        try:
            return callee(row, i)
        except Exception:
            return -1.0

    assert (careful(np.ones(2), 1), careful(np.ones(2), 2)) == (1, -1)
