"""The nearest nodes to 16 places at once. Each lane walks the list of its own cell.

A node's *closeness* is an integer that orders distances, and is above 0 within reach.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, aligned_empty, allocating, inlined
from monty_kernels.simd import LANES, QUAD, Vector, Vectors, dots, load, maximum, minimum, store

SIEVE = 5  # Keys that one pass holds back.


class Search(NamedTuple):
    """Room for a search. Each array has a vector for every position in the longest list."""

    nodes: Array  # The candidates, as quads.
    closeness: Array
    rest: Array  # Closenesses that passed the sieve.
    nearest: Array  # The answer, as quads.


@allocating
def make_search(longest_list: int) -> Search:
    size = (longest_list + 2 * SIEVE) * LANES
    room = aligned_empty(4 * size, np.int32).reshape(4, size)
    return Search(room[0], room[1], room[2], room[3])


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
def measure(search: Search, spots: Array, place: Vectors, reach: np.float32, lengths: Vector, longest: int) -> None:
    for position in range(longest):
        x, y, z, _ = simd.gather(spots, 0, search.nodes, position * LANES)
        offset = x - place[0], y - place[1], z - place[2]
        closeness = closeness_of(dots(offset, offset), reach)
        store(search.closeness, position * LANES, simd.where(lengths > position, closeness, 0))


@inlined
def least_closeness(search: Search, longest: int, neighbors: int) -> Vector:
    """That of the last of the nearest nodes, or 1 where fewer are within reach."""
    a = b = c = d = e = simd.ints(1)
    keys = search.closeness
    for _ in range(0, neighbors if longest > neighbors else 0, SIEVE):
        a = b = c = d = e = simd.ints(1)
        for at in range(0, longest * LANES, LANES):
            key = load(keys, at)
            a, key = maximum(a, key), minimum(a, key)
            b, key = maximum(b, key), minimum(b, key)
            c, key = maximum(c, key), minimum(c, key)
            d, key = maximum(d, key), minimum(d, key)
            e, key = maximum(e, key), minimum(e, key)
            store(search.rest, at, key)
        keys = search.rest
    return (a, b, c, d, e)[(neighbors - 1) % SIEVE]


@inlined
def _push(held: tuple, chosen: Vector, node: Vector) -> tuple[tuple, Vector]:
    """In the chosen lanes, `node` enters a queue of five. Answer the queue, and what may have left it."""
    a, b, c, d, e = held
    front = simd.where(chosen, node, a), simd.where(chosen, a, b), simd.where(chosen, b, c)
    return front + (simd.where(chosen, c, d), simd.where(chosen, d, e)), e


@inlined
def _store_five(array: Array, first: int, vectors: tuple) -> None:
    for index, vector in enumerate(vectors):
        store(array, (first + index) * LANES, vector)


@inlined
def pick_nearest(search: Search, longest: int, cut: Vector) -> int:
    """Fill `nearest` with the candidates that reach the cut, and answer how many vectors that takes.

    A pass takes each lane's last ten, in the order of the list. A lane that has too few is left with node 0.
    """
    found, below = 0, simd.ints(2**31 - 1)
    while True:
        count = zero = simd.ints(0)
        late = early = zero, zero, zero, zero, zero
        for at in range(0, longest * LANES, LANES):
            node = load(search.nodes, at)
            chosen = (load(search.closeness, at) >= cut) & (node < below)
            late, passed_on = _push(late, chosen, node)
            early, count = _push(early, chosen, passed_on)[0], simd.where(chosen, count + 1, count)
        _store_five(search.nearest, found, late)
        _store_five(search.nearest, found + SIEVE, early)
        most, below = int(simd.greatest(simd.to_floats(count))), early[-1]
        if most <= 2 * SIEVE:
            return found + most
        found += 2 * SIEVE
