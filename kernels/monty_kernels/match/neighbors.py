"""The nearest nodes to 16 places at once. Each lane walks the list of its own cell.

A node's *closeness* is an integer that orders distances, and is above 0 within reach. Its *key* is its closeness made
rough, with the node itself in the lowest bits, so that sorting keys sorts nodes. Rough ties are then settled exactly.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, aligned_empty, allocating, inlined, inner
from monty_kernels.jit.simd import LANES, QUAD, Vector, Vectors, dots, load, maximum, minimum, store
from monty_kernels.maths.sorting import LEAST_KEY, TEN, ten_greatest

CLOSEST = 14 << 23  # Keys do not tell greater closenesses apart. This one lies at 1/128 of the reach.


class Search(NamedTuple):
    """Room for a search. Each array has a vector for every position in the longest list."""

    nodes: Array  # The candidates, as quads.
    keys: Array  # Theirs, or 0 out of reach.
    nearest: Array  # The result, as quads.


class Query(NamedTuple):
    """So many `neighbors` are wanted for each of 16 places, among the `spots` within reach."""

    spots: Array
    place: Vectors
    reach: np.float32
    neighbors: int
    node_bits: int


@allocating
def make_search(longest_list: int) -> Search:
    size = (longest_list + TEN) * LANES
    room = aligned_empty(3 * size, np.int32).reshape(3, size)
    return Search(room[0], room[1], room[2])


@inner
def node_bits_of(node_count: int) -> int:
    """The mask for a key's node."""
    bits = QUAD - 1
    while bits < node_count * QUAD - 1:
        bits += bits + 1
    return bits


@inlined
def closeness_of(square: Vector, reach: np.float32) -> Vector:
    return simd.as_ints(simd.floats(reach * reach)) - simd.as_ints(square)


@inlined
def fetch(search: Search, entries: Array, starts: Array, at: int, lengths: Vector, longest: int) -> None:
    """Unpack the 16 lists that begin at `starts[at:]`. The shorter ones go on repeating their last node."""
    node = simd.ints(0)
    for first in range(0, longest, 2 * QUAD):
        position = first
        for pair in simd.gather(entries, first, starts, at):
            for step in (pair & 0xFFFF, pair >> 16):
                node = simd.where(lengths > position, node + step * QUAD, node)
                store(search.nodes, position * LANES, node)
                position += 1


@inlined
def _closeness_at(nodes: Array, at: int, query: Query) -> Vector:
    x, y, z, _ = simd.gather(query.spots, 0, nodes, at)
    offset = x - query.place[0], y - query.place[1], z - query.place[2]
    return closeness_of(dots(offset, offset), query.reach)


@inlined
def measure(search: Search, query: Query, lengths: Vector, longest: int) -> None:
    """Fill the keys."""
    least = max(LEAST_KEY, query.node_bits + 1)
    for position in range(longest):
        closeness = _closeness_at(search.nodes, position * LANES, query)
        key = ((minimum(closeness, CLOSEST) << 4) + least) & ~query.node_bits | load(search.nodes, position * LANES)
        store(search.keys, position * LANES, simd.where((lengths > position) & (closeness > 0), key, 0))
    for position in range(TEN - 1):
        store(search.keys, (longest + position) * LANES, simd.ints(0))


@inlined
def _count_from(least: Vector, values: Array, length: int) -> Vector:
    count = simd.ints(0)
    for at in range(0, length * LANES, LANES):
        count = simd.where(load(values, at) >= least, count + 1, count)
    return count


@inlined
def _take_greatest(search: Search, query: Query, longest: int) -> int:
    """Move keys to `nearest`, ten at a time, until it has all that may be among the nearest. Return how many."""
    found, least = 0, simd.ints(1)
    while True:
        greatest = ten_greatest(search.keys, longest)
        for index, key in enumerate(greatest):
            store(search.nearest, (found + TEN - 1 - index) * LANES, key)
        if found < query.neighbors <= found + TEN:
            least = maximum(load(search.nearest, (query.neighbors - 1) * LANES) & ~query.node_bits, 1)
        most = int(simd.greatest(simd.to_floats(_count_from(least, search.keys, longest))))
        if most <= TEN:
            return found + most
        for at in range(0, longest * LANES, LANES):
            store(search.keys, at, simd.where(load(search.keys, at) < greatest[0], load(search.keys, at), 0))
        found += TEN


@inlined
def pick_nearest(search: Search, query: Query, longest: int) -> tuple[int, Vector]:
    """Fill `nearest`. Return how many vectors that takes, and the closeness that a node there needs in order to count.

    A lane that has too few is left with node 0. All that tie with the last of the nearest count.
    """
    found, cut, closeness = _take_greatest(search, query, longest), simd.ints(1), search.keys
    has_ties = found > query.neighbors
    for at in range(0, found * LANES, LANES):
        key = load(search.nearest, at)
        store(search.nearest, at, key & query.node_bits)
        if has_ties:
            store(closeness, at, simd.where(key > 0, _closeness_at(search.nearest, at, query), 0))
    for at in range(0, found * LANES if has_ties else 0, LANES):
        own = load(closeness, at)
        cut = maximum(simd.where(_count_from(own, closeness, found) >= query.neighbors, own, 0), cut)
    return found, cut
