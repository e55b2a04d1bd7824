"""Modules tell each other where the receiver's sensor would be, if their best hypotheses held."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, inlined, inner, record
from monty_kernels.jit.simd import LANES, element, fma
from monty_kernels.match.hypotheses import EVIDENCE, PLACE, place_of, rotation_of, row, rows, scale_of, table_of
from monty_kernels.match.scoring import cell_numbers
from monty_kernels.match.state import Learners, is_among
from monty_kernels.match.update import find_best, rank_objects
from monty_kernels.maths.geometry import add, apply, apply_transposed, mat, put, put_mat, sub, times, vec
from monty_kernels.maths.selection import within

NEAREST_VOTES = 3
MOST_CELLS = 32  # Along each side of a graph.

VOTE = record(place=("f4", 3), rotation=("f4", (3, 3)), value="f4", sender="i4")


class VoteGrid(NamedTuple):
    """The votes about one graph for one receiver, sorted by cell so that those near a place lie in nine runs.

    A margin of empty cells surrounds the grid, so every cell has all its neighbours.
    """

    votes: Array  # Rows x, y, z and value.
    starts: Array  # Of each cell's votes.
    is_near: Array  # By cell: whether it or a neighbour has any.
    cells: tuple[int, int, int]
    cell_size: float


@inner
def scale_between(low: float, high: float) -> tuple[float, float]:
    """The gain and offset that take a module's evidences to between -1 and 1."""
    return (2 / (high - low), -(high + low) / (high - low)) if high >= 1 else (1.0, 0.0)


@inner
def _scale(module: Record, beliefs: Array) -> tuple[float, float]:
    lows = simd.floats(np.inf)
    for index in range(len(beliefs)):
        table, count = table_of(beliefs[index]), beliefs[index].count
        for i in range(0, count, LANES):
            lows = simd.minimum(simd.where(within(i, count), row(table, EVIDENCE, i), np.inf), lows)
    return scale_between(np.float64(simd.least(lows)), module.mlh_evidence)


@inner
def _cast(belief: Record, sender: int, scale: Array, threshold: float, votes: Array, count: int) -> int:
    """Append the votes about one graph if there is room, and return the new count in any case."""
    table, (gain, offset) = table_of(belief), (scale[0], scale[1])
    for first in range(0, belief.count if belief.evidence * gain + offset > threshold else 0, LANES):
        chosen = simd.bits((fma(row(table, EVIDENCE, first), gain, offset) > threshold) & within(first, belief.count))
        while chosen:
            i, chosen = first + simd.lowest_bit(chosen), chosen & (chosen - 1)
            if count < len(votes):
                put(votes[count].place, place_of(table, i))
                put_mat(votes[count].rotation, times(rotation_of(table, i), 1 / scale_of(belief, i)))
                votes[count].value, votes[count].sender = table[EVIDENCE, i] * gain + offset, sender
            count += 1
    return count


@allocating
def _collect(learners: Learners, senders: np.uint64) -> tuple[Array, Array]:
    """The votes of these modules (bits), and where those about each graph start."""
    modules, beliefs = learners.modules, learners.beliefs
    votes, starts, scales = np.empty(4096, VOTE), np.zeros(beliefs.shape[1] + 1, np.int64), np.empty((len(modules), 2))
    for index in range(len(modules)):
        if is_among(index, senders):
            scales[index, 0], scales[index, 1] = _scale(modules[index], beliefs[index])
    while True:
        count = 0
        for graph in range(beliefs.shape[1]):
            for index in range(len(modules)):
                if is_among(index, senders):
                    threshold = learners.rules[index].vote_evidence_threshold
                    count = _cast(beliefs[index, graph], index, scales[index], threshold, votes, count)
            starts[graph + 1] = count
        if count <= len(votes):
            return votes, starts
        votes = np.empty(count, VOTE)


@inner
def _deliver(votes: Array, learners: Learners, receiver: int, graph: int, out: Array) -> int:
    """Fill columns of `out` with its voters' votes, as x, y, z and value on the receiver's graph. Return how many."""
    modules, graphs, rules, count = learners.modules, learners.graphs, learners.rules[receiver], 0
    for i in range(len(votes)):
        vote = votes[i]
        if is_among(vote.sender, rules.voters):
            offset, rotation = sub(vec(modules[receiver].anchor), vec(modules[vote.sender].anchor)), mat(vote.rotation)
            # Monty turns the offset by the inverse of the rotation that it applies to movements.
            offset = apply(rotation, offset) if rules.vote_rotation else apply_transposed(rotation, offset)
            origins = sub(vec(graphs[vote.sender, graph].origin), vec(graphs[receiver, graph].origin))
            out[0, count], out[1, count], out[2, count] = add(add(vec(vote.place), origins), offset)
            out[3, count], count = vote.value, count + 1
    return count


@inner
def _find_cells(table: Array, count: int, grid: VoteGrid, out: Array) -> None:
    """The cell of each place in the table's first three rows."""
    (x, y, z), per_metre = grid.cells, 1 / grid.cell_size
    for i in range(0, count, LANES):
        inner_cell = cell_numbers(rows(table, PLACE, i), per_metre, (x - 2, y - 2, z - 2), (y, z))
        simd.store(out, i, inner_cell + ((y + 1) * z + 1))


@allocating
def _make_grid(delivered: Array, count: int, graph: Record, reach: float) -> VoteGrid:
    x, y, z = graph.cells[0] * graph.cell_size, graph.cells[1] * graph.cell_size, graph.cells[2] * graph.cell_size
    size = max(reach * 1.001, max(x, y, z) / MOST_CELLS)
    cells = int(x / size) + 3, int(y / size) + 3, int(z / size) + 3
    total, homes = cells[0] * cells[1] * cells[2], np.empty(count + LANES, np.int32)
    votes = np.empty((4, count + LANES), np.float32)
    starts = np.zeros(total + 2, np.int32)
    is_near = np.zeros(total, np.uint8)
    grid = VoteGrid(votes, starts, is_near, cells, size)
    _find_cells(delivered, count, grid, homes)
    for home in homes[:count]:
        for run in range(9 if starts[home + 2] == 0 else 0):
            cell = _run(grid, home, run)
            is_near[cell - 1] = is_near[cell] = is_near[cell + 1] = 1
        starts[home + 2] += 1
    for cell in range(total):
        starts[cell + 2] += starts[cell + 1]
    for i in range(count):
        for field in range(4):
            votes[field, starts[homes[i] + 1]] = delivered[field, i]
        starts[homes[i] + 1] += 1
    return grid


@inlined
def _run(grid: VoteGrid, home: int, run: int) -> int:
    """The middle cell of one of the nine runs round `home`."""
    return home + ((run // 3 - 1) * grid.cells[1] + run % 3 - 1) * grid.cells[2]


@inner
def _best_of_nearest(held: Array, count: int) -> np.float32:
    """The greatest value among the nearest votes. `held` has rows of squared distances and of values.

    Rather than sort, count how many lie nearer than the best; if too many do, go on with the best of those.
    """
    distance, best = np.float32(np.inf), np.float32(0)
    while True:
        values, nearer = simd.floats(-np.inf), 0
        for i in range(0, count, LANES):
            is_nearer = (row(held, 0, i) < distance) & within(i, count)
            values = simd.maximum(simd.where(is_nearer, row(held, 1, i), -np.inf), values)
            nearer += simd.count(is_nearer)
        if nearer < NEAREST_VOTES and distance < np.inf:
            return best
        best, distances = simd.greatest(values), simd.floats(np.inf)
        if nearer <= NEAREST_VOTES:
            return best
        for i in range(0, count, LANES):
            is_best = (row(held, 1, i) == best) & within(i, count)
            distances = simd.minimum(simd.where(is_best, row(held, 0, i), np.inf), distances)
        distance = simd.least(distances)


@inner
def _support(grid: VoteGrid, home: int, table: Array, i: int, reach: float, held: Array) -> np.float32:
    """For hypothesis i: the greatest of the three nearest votes within reach, or 0."""
    count = 0
    for run in range(9):
        cell = _run(grid, home, run)
        end = element(grid.starts, cell + 2)
        for at in range(element(grid.starts, cell - 1), end, LANES):
            x, y, z = rows(grid.votes, 0, at)
            x, y, z = x - table[PLACE, i], y - table[PLACE + 1, i], z - table[PLACE + 2, i]
            square = fma(x, x, fma(y, y, z * z))
            is_near = (square < reach * reach) & within(at, end)
            simd.append(held, held.shape[1] + count, is_near, row(grid.votes, 3, at))
            count = simd.append(held, count, is_near, square)
    return _best_of_nearest(held, count) if count else np.float32(0)


@allocating
def _receive(cast: tuple[Array, Array], learners: Learners, receiver: int) -> None:
    """Add to each of the receiver's hypotheses the support of its voters."""
    (votes, starts), reach = cast, learners.rules[receiver].max_match_distance
    work = np.empty((4, starts[-1] + LANES), np.float32)
    for graph in range(len(starts) - 1):
        belief = learners.beliefs[receiver, graph]
        count = _deliver(votes[starts[graph] : starts[graph + 1]], learners, receiver, graph, work)
        if count and belief.count:
            grid, table = _make_grid(work, count, learners.graphs[receiver, graph], reach), table_of(belief)
            homes = np.empty(belief.count + LANES, np.int32)
            _find_cells(table, belief.count, grid, homes)
            for i in range(belief.count):
                if grid.is_near[homes[i]]:
                    support = _support(grid, homes[i], table, i, reach, work)
                    table[EVIDENCE, i] += support
                    if support and learners.rules[receiver].averages_votes:
                        table[EVIDENCE, i] *= 0.5
            find_best(belief)


@allocating
def exchange(learners: Learners, percepts: Array) -> None:
    """Among the modules that processed a percept."""
    modules, beliefs, graphs, rules, _ = learners
    present = heard = np.uint64(0)
    for index in range(len(modules)):
        if percepts[index].processed:
            present, heard = present | np.uint64(1) << np.uint64(index), heard | rules[index].voters
    if present & heard:
        votes = _collect(learners, present & heard)
        for index in range(len(modules)):
            if percepts[index].processed and rules[index].voters & present:
                _receive(votes, learners, index)
                rank_objects(modules[index], beliefs[index], graphs[index], rules[index])
