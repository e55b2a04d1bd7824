"""Modules tell each other where the receiver's sensor would be, if their best hypotheses held."""

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, allocating, inlined, inner, record
from monty_kernels.geometry import add, apply_transposed, mat, put, put_mat, sub, vec
from monty_kernels.match.scoring import WORST, best_of_nearest, cell_index
from monty_kernels.match.state import Learners, hypotheses_of
from monty_kernels.simd import LANES, element, fma, load

NEAREST_VOTES = 3
MOST_CELLS = 32  # Along each side of a graph.

VOTE = record(location=("f4", 3), rotation=("f4", (3, 3)), value="f4", graph="i4", sender="i4")

# One receiver's votes are sorted by graph and then by cell, so that those near a place lie in nine runs.
DISTRICT = record(first_cell="i8", cells=("i8", 3), cells_per_metre="f4", has_votes="?")


@inner
def _cast(module: Record, sender: int, threshold: float, votes: Array, count: int) -> int:
    """Append the module's votes if there is room, and answer the new count in any case."""
    hypotheses, low, high = hypotheses_of(module), module.lowest_evidence, module.mlh_evidence
    gain, offset = (2 / (high - low), -(high + low) / (high - low)) if high >= 1 else (1.0, 0.0)
    for i in range(module.count):
        value = hypotheses[i].evidence * gain + offset
        if value > threshold:
            if count < len(votes):
                put(votes[count].location, vec(hypotheses[i].location))
                put_mat(votes[count].rotation, mat(hypotheses[i].rotation))
                votes[count].value, votes[count].graph, votes[count].sender = value, hypotheses[i].graph, sender
            count += 1
    return count


@allocating
def collect(modules: Array, percepts: Array, rules: Record) -> Array:
    """The votes of all modules that processed a percept."""
    votes = np.empty(4096, VOTE)
    while True:
        count = 0
        for index in range(len(modules)):
            if percepts[index].processed:
                count = _cast(modules[index], index, rules.vote_evidence_threshold, votes, count)
        if count <= len(votes):
            return votes[:count]
        votes = np.empty(count, VOTE)


@inlined
def _cell(district: Record, place: Array) -> int:
    """A margin of empty cells surrounds the grid, so every cell has all its neighbours."""
    cell = 0
    for axis in range(3):
        inside = cell_index(place[axis] * district.cells_per_metre, district.cells[axis] - 2)
        cell = cell * district.cells[axis] + inside + 1
    return district.first_cell + cell


@inner
def _lay_out(districts: Array, graphs: Array, reach: float) -> int:
    """Give a grid to each district that has votes. Answer the number of cells."""
    total = 0
    for index in range(len(graphs)):
        district, graph = districts[index], graphs[index]
        if district.has_votes:
            longest = graph.cell_size * max(graph.cells[0], graph.cells[1], graph.cells[2])
            size = max(reach * 1.001, longest / MOST_CELLS)
            for axis in range(3):
                district.cells[axis] = int(graph.cells[axis] * graph.cell_size / size) + 3
            district.first_cell, district.cells_per_metre = total, 1 / size
            total += district.cells[0] * district.cells[1] * district.cells[2]
    return total


@allocating
def _sort_votes(votes: Array, learners: Learners, receiver: int, districts: Array, cells: int) -> tuple[Array, Array]:
    """The votes meant for the receiver as rows x, y, z and value, and where each cell's votes start."""
    modules, _, graphs = learners
    places, homes = np.empty((len(votes), 3), np.float32), np.empty(len(votes), np.int32)
    starts = np.zeros(cells + 2, np.int32)
    for i in range(len(votes)):
        vote = votes[i]
        if vote.sender != receiver:
            offset = sub(vec(modules[receiver].anchor), vec(modules[vote.sender].anchor))
            origins = sub(vec(graphs[vote.sender, vote.graph].origin), vec(graphs[receiver, vote.graph].origin))
            # Monty turns the offset by the inverse of the rotation that it applies to movements.
            put(places[i], add(add(vec(vote.location), origins), apply_transposed(mat(vote.rotation), offset)))
            homes[i] = _cell(districts[vote.graph], places[i])
            starts[homes[i] + 2] += 1
    for cell in range(cells):
        starts[cell + 2] += starts[cell + 1]
    table = np.empty((4, len(votes) + LANES), np.float32)
    for i in range(len(votes)):
        if votes[i].sender != receiver:
            at = starts[homes[i] + 1]
            table[0, at], table[1, at], table[2, at] = places[i, 0], places[i, 1], places[i, 2]
            table[3, at], starts[homes[i] + 1] = votes[i].value, at + 1
    return table, starts


@inlined
def _support(
    district: Record, place: Array, sorted_votes: tuple[Array, Array], reach: float, held: Array
) -> np.float32:
    """The greatest of the three nearest votes within reach, or 0."""
    table, starts = sorted_votes
    home, stride = _cell(district, place), table.shape[1]
    values, near, vectors = simd.floats(WORST), 0, 0
    for across in range(-1, 2):
        for along in range(-1, 2):
            cell = home + (across * district.cells[1] + along) * district.cells[2]
            at, end = element(starts, cell - 1), element(starts, cell + 2)
            while True:
                x, y = load(table, at) - place[0], load(table, stride + at) - place[1]
                z = load(table, 2 * stride + at) - place[2]
                square = fma(x, x, fma(y, y, z * z))
                counts = (square < reach * reach) & (simd.lane_numbers() < end - at)
                value = simd.where(counts, load(table, 3 * stride + at), WORST)
                simd.store(held, vectors * 2 * LANES, simd.where(counts, square, np.inf))
                simd.store(held, vectors * 2 * LANES + LANES, value)
                values, near = simd.maximum(values, value), near + simd.count(counts)
                vectors, at = vectors + (simd.bits(counts) != 0), at + LANES
                if at >= end:
                    break
    best = simd.greatest(values)
    return (
        (best_of_nearest(held, vectors, best, NEAREST_VOTES) if near > NEAREST_VOTES else best)
        if near
        else np.float32(0)
    )


@allocating
def receive(votes: Array, learners: Learners, receiver: int, rules: Record) -> None:
    """Add to each of the receiver's hypotheses the support of the other modules."""
    modules, beliefs, graphs = learners.modules, learners.beliefs[receiver], learners.graphs[receiver]
    districts, reach = np.zeros(len(graphs), DISTRICT), rules.max_match_distance
    for i in range(len(votes)):
        districts[votes[i].graph].has_votes |= votes[i].sender != receiver
    sorted_votes = _sort_votes(votes, learners, receiver, districts, _lay_out(districts, graphs, reach))
    hypotheses, held = hypotheses_of(modules[receiver]), np.empty(2 * (len(votes) + 11 * LANES), np.float32)
    for i in range(modules[receiver].count):
        hypothesis = hypotheses[i]
        if districts[hypothesis.graph].has_votes:
            hypothesis.evidence += _support(districts[hypothesis.graph], hypothesis.location, sorted_votes, reach, held)
            if hypothesis.evidence > beliefs[hypothesis.graph].evidence:
                beliefs[hypothesis.graph].evidence, beliefs[hypothesis.graph].best = hypothesis.evidence, i
