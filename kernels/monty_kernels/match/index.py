"""A graph's grid of cells. Each lists the nodes that can be among the nearest to a place in it, and within reach.

All lengths here are in cells.
"""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, allocating, inlined, inner, kernel
from monty_kernels.jit.simd import LANES, QUAD, absolute, dots, fma, load, maximum
from monty_kernels.match.hypotheses import row, rows, set_row, set_rows
from monty_kernels.maths.geometry import Vec
from monty_kernels.maths.selection import cut_for, within

MARGIN = 1e-3  # Covers float32's rounding.
LONGEST_STEP = 2**16 - 1
RIVALS = 3  # For each neighbour wanted: how many of a cell's most central nodes the others are compared with.


@inner
def _visit_cells(locations: Array, reach: float, cursors: Array, entries: Array) -> None:
    """For each cell within reach of each node: advance its cursor, after writing the node there if there is room."""
    for node in range(len(locations)):
        x, y, z = locations[node, 0], locations[node, 1], locations[node, 2]
        for i in range(max(0, int(x - reach)), min(cursors.shape[0], int(x + reach) + 1)):
            for j in range(max(0, int(y - reach)), min(cursors.shape[1], int(y + reach) + 1)):
                left = reach**2 - max(0.0, i - x, x - i - 1) ** 2 - max(0.0, j - y, y - j - 1) ** 2
                if left < 0:
                    continue
                half = math.sqrt(left)
                for k in range(max(0, int(z - half)), min(cursors.shape[2], int(z + half) + 1)):
                    if len(entries):
                        entries[cursors[i, j, k]] = QUAD * node
                    cursors[i, j, k] += 1


@inner
def _centre_on(centre: Vec, locations: Array, nodes: Array, length: int, offsets: Array) -> None:
    """Fill the rows of `offsets` with x, y and z from the centre, and the squared distance."""
    for at in range(0, length, LANES):
        x, y, z, _ = simd.gather(locations, 0, nodes, at)
        offset = x - centre[0], y - centre[1], z - centre[2]
        set_rows(offsets, 0, at, offset)
        set_row(offsets, 3, at, dots(offset, offset))


@inlined
def _may_count(offsets: Array, first: int, rivals: Array, side: float, reach: float, neighbors: int) -> simd.Vector:
    """Which of 16 nodes are within reach of a cube, and not outdone everywhere in it by `neighbors` rivals.

    The difference of two squared distances is linear in the place, so it is greatest at a corner.
    """
    (x, y, z), squares, count = rows(offsets, 0, first), row(offsets, 3, first) - MARGIN, simd.ints(0)
    for rival in rivals:
        apart = absolute(x - offsets[0, rival]) + absolute(y - offsets[1, rival]) + absolute(z - offsets[2, rival])
        count = simd.where(fma(apart, side + MARGIN, offsets[3, rival]) < squares, count + 1, count)
    x, y, z = absolute(x) - side / 2, absolute(y) - side / 2, absolute(z) - side / 2
    gap = maximum(x, 0.0), maximum(y, 0.0), maximum(z, 0.0)
    return (count < neighbors) & (dots(gap, gap) < reach * reach)


@inner
def _choose_rivals(offsets: Array, length: int, wanted: int, keys: Array, rivals: Array) -> int:
    """List the most central nodes, and return how many."""
    for at in range(0, length, LANES):
        simd.store(keys, at, 0x7F800000 - simd.as_ints(row(offsets, 3, at)))
    cut, count = cut_for(keys, length, wanted) if length > wanted else 0, 0
    for at in range(0, length, LANES):
        count = simd.append(rivals, count, (load(keys, at) >= cut) & within(at, length), simd.lane_numbers() + at)
    return min(count, wanted)


@allocating
def _prune(locations: Array, cells: tuple, reach: float, neighbors: int, starts: Array, entries: Array) -> None:
    """In place, keep the nodes that may count: first in the whole cell, and then in at least one of its eighths."""
    room, kept = LANES, 0
    for cell in range(len(starts) - 1):
        room = max(room, starts[cell + 1] - starts[cell] + LANES)
    offsets, lists = np.empty((4, room), np.float32), np.zeros((3, room), np.int32)
    keys, rivals, nodes = lists[0], lists[1], lists[2]
    for cell, (i, j, k) in enumerate(np.ndindex(cells)):
        start, length, starts[cell] = starts[cell], starts[cell + 1] - starts[cell], kept
        for at in range(0, length, LANES):
            simd.store(nodes, at, load(entries, start + at))
        for parts in (1, 2):
            if length <= neighbors:
                break
            count, left = 0, 0
            for x, y, z in np.ndindex((parts, parts, parts)):
                centre = i + (x + 0.5) / parts, j + (y + 0.5) / parts, k + (z + 0.5) / parts
                _centre_on(centre, locations, nodes, length, offsets)
                if x + y + z == 0:
                    count = _choose_rivals(offsets, length, RIVALS * neighbors * parts, keys, rivals)
                    keys[: length + LANES] = 0
                for at in range(0, length, LANES):
                    may_count = _may_count(offsets, at, rivals[:count], 1 / parts, reach, neighbors)
                    simd.store(keys, at, simd.where(may_count, 1, load(keys, at)))
            for at in range(0, length, LANES):
                left = simd.append(nodes, left, (load(keys, at) > 0) & within(at, length), load(nodes, at))
            length = left
        for at in range(length):
            entries[kept + at] = nodes[at]
        kept += length
    starts[-1] = kept


@allocating
def _pack(starts: Array, nodes: Array, node_count: int) -> Array:
    """Lists as steps from node to node, which take half the cache. A longer gap is crossed by listing more nodes."""
    entries, length = np.empty(len(nodes) + len(starts) * (node_count // LONGEST_STEP), np.uint16), 0
    for cell in range(len(starts) - 1):
        start, starts[cell], last = starts[cell], length, 0
        for node in nodes[start : starts[cell + 1]]:
            while True:
                entries[length] = step = min(node // QUAD - last, LONGEST_STEP)
                length, last = length + 1, last + step
                if last == node // QUAD:
                    break
    starts[-1] = length
    return entries[:length]


@kernel
def list_candidates(locations: Array, reach: float, neighbors: int, grid: Array) -> tuple[Array, Array]:
    """`starts` and `entries` as in GRAPH, for float32 locations (nodes, QUAD). `grid` is int32 zeros, one a cell."""
    cursors, starts, reach = grid.reshape(-1), np.zeros(grid.size + 1, np.int32), reach + MARGIN
    _visit_cells(locations, reach, grid, starts[:0])
    for cell in range(grid.size):
        starts[cell + 1], cursors[cell] = starts[cell] + cursors[cell], starts[cell]
    entries = np.zeros(starts[-1] + LANES, np.int32)
    _visit_cells(locations, reach, grid, entries)
    _prune(locations, grid.shape, reach, neighbors, starts, entries)
    return starts, _pack(starts, entries[: starts[-1]], len(locations))
