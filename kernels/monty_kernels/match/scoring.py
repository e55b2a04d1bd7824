"""How well a percept fits each hypothesis: the best score among its nearest nodes.

Hypotheses are sorted by the length of their cell's list, and scored 16 at a time, so that all lanes have about equally
much to do. Those in cells that list nothing, about half, cost next to nothing.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, aligned_empty, allocating, array_at, inlined, inner
from monty_kernels.jit.simd import (
    LANES,
    QUAD,
    Vector,
    Vectors,
    dots,
    element,
    load,
    maximum,
    minimum,
    put_element,
    store,
)
from monty_kernels.match import neighbors
from monty_kernels.match.hypotheses import EVIDENCE, PLACE, ROTATION, SCALE, row, rows, set_rows, table_of
from monty_kernels.match.neighbors import Query, Search, make_search
from monty_kernels.match.pairs import PAIR_ROWS, WORST, Probe, Sensed, best_of_montys, best_of_users
from monty_kernels.maths.geometry import add, scale
from monty_kernels.maths.selection import within

LINE = 32  # Entries in a cache line.
RANKS = 128  # Lists are sorted by length up to this.


class Lists(NamedTuple):
    """Where hypotheses find their candidates among a graph's `entries`."""

    owners: Array  # Hypotheses whose list is not empty, as quads.
    starts: Array
    lengths: Array


class Scratch(NamedTuple):
    spots: Array  # See `NodeScores`.
    # A quad for each hypothesis: the percept in its frame.
    places: Array
    normals: Array
    directions: Array
    lists: Lists
    queue: Lists  # The same, longest first.
    ranks: Array
    search: Search
    pairs: Array  # For a user's score; see pairs.py.
    fault: Array


@allocating
def make_scratch(spots: Array, hypotheses: int, longest_list: int, has_score: bool, fault: Array) -> Scratch:
    size = (hypotheses // LANES + 3) * LANES
    quads = aligned_empty(3 * QUAD * size, np.float32).reshape(3, QUAD * size)
    ints, ranks = aligned_empty(6 * size, np.int32).reshape(6, size), aligned_empty(RANKS, np.int32)
    lists, queue = Lists(ints[0], ints[1], ints[2]), Lists(ints[3], ints[4], ints[5])
    search = make_search(longest_list)
    room = (len(search.nearest) // LANES | 1) * LANES if has_score else 0
    pairs = aligned_empty(PAIR_ROWS * room, np.float32).reshape(PAIR_ROWS, room)
    return Scratch(spots, quads[0], quads[1], quads[2], lists, queue, ranks, search, pairs, fault)


@inlined
def cell_numbers(place: Vectors, cells_per_metre: float, cells: tuple[int, int, int], sides: tuple[int, int]) -> Vector:
    """Places outside a grid fall into its outermost `cells`. It is stored with these `sides` along y and z."""
    x = simd.to_ints(minimum(maximum(place[0] * cells_per_metre, 0.0), cells[0] - 1))
    y = simd.to_ints(minimum(maximum(place[1] * cells_per_metre, 0.0), cells[1] - 1))
    z = simd.to_ints(minimum(maximum(place[2] * cells_per_metre, 0.0), cells[2] - 1))
    return (x * sides[0] + y) * sides[1] + z


@inner
def move(belief: Record, graph: Record, probe: Probe, scratch: Scratch) -> int:
    """Move a graph's hypotheses, and fill the scratch's `lists`. Return how many owners there are."""
    table, cells, lists = table_of(belief), (graph.cells[0], graph.cells[1], graph.cells[2]), scratch.lists
    shift, normal, direction, cells_per_metre = probe.displacement, probe.normal, probe.direction, 1 / graph.cell_size
    for i in range(0, belief.count, LANES):
        a, b, c = rows(table, ROTATION, i), rows(table, ROTATION + 3, i), rows(table, ROTATION + 6, i)
        x, y, z = rows(table, PLACE, i)
        size, way = simd.floats(1.0), (dots(a, shift), dots(b, shift), dots(c, shift))
        if probe.is_scaled:
            size = row(table, SCALE, i)
            way = scale(way, 1.0 / size)
        x, y, z = add((x, y, z), way)
        set_rows(table, PLACE, i, (x, y, z))
        is_scored = (row(table, EVIDENCE, i) >= probe.cutoff) & within(i, belief.count)
        cell = cell_numbers((x, y, z), cells_per_metre, cells, cells[1:])
        store(lists.starts, i, simd.where(is_scored, cell, 0))  # Cell 0 lists nothing.
        if not simd.bits(is_scored):
            continue
        simd.store_quads(scratch.places, QUAD * i, (x, y, z, size))
        x, y, z = dots(a, normal), dots(b, normal), dots(c, normal)
        simd.store_quads(scratch.normals, QUAD * i, (x, y, z, z))
        if probe.is_defined:
            x, y, z = dots(a, direction), dots(b, direction), dots(c, direction)
            simd.store_quads(scratch.directions, QUAD * i, (x, y, z, z))
    return _look_up(graph, belief.count, lists)


@inner
def _look_up(graph: Record, count: int, lists: Lists) -> int:
    """`lists.starts` comes with each hypothesis's cell. Return how many owners there are."""
    starts, owners = array_at(graph.starts, graph.cells[0] * graph.cells[1] * graph.cells[2] + QUAD, np.int32), 0
    for i in range(0, count, LANES):
        start, end, _, _ = simd.gather(starts, 0, lists.starts, i)
        simd.append(lists.starts, owners, end > start, start)
        simd.append(lists.lengths, owners, end > start, end - start)
        owners = simd.append(lists.owners, owners, end > start, (simd.lane_numbers() + i) * QUAD)
    return owners


@inner
def _line_up(lists: Lists, owners: int, ranks: Array, queue: Lists) -> None:
    """A counting sort. The last owner is repeated, to fill its vector and the next."""
    for rank in range(0, RANKS, LANES):
        store(ranks, rank, simd.ints(0))
    for index in range(owners):
        rank = min(element(lists.lengths, index), RANKS - 1)
        put_element(ranks, rank, element(ranks, rank) + 1)
    ahead = 0
    for rank in range(RANKS - 1, 0, -1):
        ranks[rank], ahead = ahead, ahead + ranks[rank]
    for index in range(owners):
        length = element(lists.lengths, index)
        at = element(ranks, min(length, RANKS - 1))
        put_element(ranks, min(length, RANKS - 1), at + 1)
        put_element(queue.owners, at, element(lists.owners, index))
        put_element(queue.starts, at, element(lists.starts, index))
        put_element(queue.lengths, at, length)
    for values in queue:
        store(values, owners, simd.ints(values[owners - 1]))
        store(values, owners + LANES, simd.ints(values[owners - 1]))


@inlined
def _best_scores(graph: Record, probe: Probe, scratch: Scratch, first: int, cut: Vector, found: int) -> Vector:
    """For the queue's hypotheses from `first` on, whose nearest nodes fill `found` vectors."""
    place = simd.gather(scratch.places, 0, scratch.queue.owners, first)
    normal = simd.gather(scratch.normals, 0, scratch.queue.owners, first)
    direction = simd.gather(scratch.directions, 0, scratch.queue.owners, first) if probe.is_defined else normal
    sensed, nearest = Sensed(place[:3], normal[:3], direction[:3], cut, place[3]), scratch.search.nearest
    if probe.score:
        return best_of_users(graph, probe, sensed, (scratch.spots, nearest, scratch.pairs), found, scratch.fault)
    return best_of_montys(graph, probe, sensed, scratch.spots, nearest, found)


@inlined
def _prefetch_next(entries: Array, queue: Lists, first: int, position: int) -> None:
    for lane in range(LANES):
        simd.prefetch(entries, element(queue.starts, first + LANES + lane) + position)


@inner
def _score_queue(graph: Record, probe: Probe, owners: int, scratch: Scratch, gains: Array) -> None:
    """The next 16 lists are fetched a cache line at a time, since the processor drops a burst of such hints."""
    entries, search, queue = array_at(graph.entries, graph.entry_count, np.uint16), scratch.search, scratch.queue
    node_bits = neighbors.node_bits_of(graph.node_count)
    for first in range(0, owners, LANES):
        lengths, place = load(queue.lengths, first), simd.gather(scratch.places, 0, queue.owners, first)
        longest = int(simd.greatest(simd.to_floats(lengths)))
        query = Query(scratch.spots, place[:3], probe.reach, probe.neighbors, node_bits)
        neighbors.fetch(search, entries, queue.starts, first, lengths, longest)
        _prefetch_next(entries, queue, first, 0)
        neighbors.measure(search, query, lengths, longest)
        _prefetch_next(entries, queue, first, min(longest, LINE))
        found, cut = neighbors.pick_nearest(search, query, longest)
        for position in range(2 * LINE, longest + LINE, LINE):
            _prefetch_next(entries, queue, first, position)
        best = _best_scores(graph, probe, scratch, first, cut, found)
        for lane in range(LANES):
            put_element(gains, element(queue.owners, first + lane) >> 2, simd.lane_of(best, lane))


@inner
def score(count: int, graph: Record, probe: Probe, owners: int, scratch: Scratch, gains: Array) -> None:
    """Fill `gains` with the evidence, from -1 to 2, for each of the `count` hypotheses that have just been moved."""
    for i in range(0, count, LANES):
        store(gains, i, simd.floats(WORST))
    if owners:
        _line_up(scratch.lists, owners, scratch.ranks, scratch.queue)
        _score_queue(graph, probe, owners, scratch, gains)
