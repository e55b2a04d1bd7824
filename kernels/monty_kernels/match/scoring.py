"""How well a percept fits each hypothesis: the best score among its nearest nodes.

A batch of hypotheses goes through short passes over flat lists, which have few branches to mispredict and let cache
misses overlap. A *pair* is a hypothesis and a block of 16 nodes, packed into one integer. A node's *closeness* is an
integer that orders distances, and is above 0 within the matching distance.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, aligned_empty, allocating, array_at, inlined, inner
from monty_kernels.match.hypotheses import PLACE, ROTATION, Vectors, dots, rows, set_rows, table_of
from monty_kernels.match.state import DEFINED, DIRECTION, FEATURE_COUNT, NODE_BLOCK, NORMAL, blocks_of
from monty_kernels.selection import descending, greatest_of_both, kth_greatest, within
from monty_kernels.simd import LANES, Vector, element, fma, load, maximum, minimum, put_element, store

WORST = -1.0  # The gain of a hypothesis with no node near it.
BATCH_BITS = 6
BATCH = 1 << BATCH_BITS

Single = tuple[np.float32, np.float32, np.float32]
SENSED_NORMAL, SENSED_DIRECTION = 3, 6  # Rows of `Scratch.poses`, after PLACE.
# Rows of `Scratch.notes`. ALIVE, CROWDED and PENDING list hypotheses; the others hold a value for each.
CELL, LENGTH, CURSOR, END, CUT, ALIVE, CROWDED, PENDING, NOTES = range(0, 9 * (BATCH + LANES), BATCH + LANES)


class Probe(NamedTuple):
    """What scoring needs of the percept, in the world's frame, and of the rules."""

    displacement: Single
    normal: Single
    direction: Single
    is_defined: bool
    reach: np.float32
    flatness: np.float32  # How much more a distance along the normal counts.
    neighbors: int


class Scratch(NamedTuple):
    poses: Array  # (9, BATCH): the percept in each hypothesis's frame
    notes: Array
    tops: Array  # A vector for each hypothesis: its greatest closenesses,
    scores: Array  # and its best scores.
    pairs: Array
    chosen: Array  # Some of the pairs.
    counts: Array  # A number for each pair.
    closeness: Array  # A vector for each pair.
    near: Array  # Those above 0, packed.


@allocating
def make_scratch(longest_list: int) -> Scratch:
    pairs = BATCH * longest_list + LANES
    return Scratch(
        aligned_empty(9 * BATCH, np.float32).reshape(9, BATCH),
        np.zeros(NOTES, np.int32),
        aligned_empty(BATCH * LANES, np.int32),
        aligned_empty(BATCH * LANES, np.float32),
        aligned_empty(pairs, np.int32),
        aligned_empty(pairs, np.int32),
        aligned_empty(pairs, np.int32),
        aligned_empty(pairs * LANES, np.int32),
        aligned_empty(pairs * LANES, np.int32),
    )


@inner
def score_features(graph: Record, percept: Record, rules: Record, out: Array) -> None:
    """Fill `out`, by lane, with each node's score for colour and curvature, from 0 to 1."""
    hsv, curvatures = percept.hsv, percept.principal_curvatures_log
    sensed = hsv[0], hsv[1], hsv[2], curvatures[0], curvatures[1]
    for k in range(FEATURE_COUNT):
        value, slope, weight = (
            simd.floats(sensed[k]),
            simd.floats(-1 / rules.tolerances[k]),
            simd.floats(rules.weights[k]),
        )
        features = array_at(graph.features, (FEATURE_COUNT, graph.block_count * LANES), np.float32)[k]
        for at in range(0, len(features), LANES):
            gap = simd.absolute(load(features, at) - value)
            if k == 0:
                store(out, at, maximum(fma(minimum(gap, simd.absolute(1.0 - gap)), slope, 1.0), 0.0) * weight)
            else:
                store(out, at, fma(maximum(fma(gap, slope, 1.0), 0.0), weight, load(out, at)))


@inlined
def cell_numbers(place: Vectors, cells_per_metre: float, cells: tuple[int, int, int], sides: tuple[int, int]) -> Vector:
    """Places outside a grid fall into its outermost `cells`. It is stored with these `sides` along y and z."""
    x = simd.to_ints(minimum(maximum(place[0] * cells_per_metre, 0.0), cells[0] - 1))
    y = simd.to_ints(minimum(maximum(place[1] * cells_per_metre, 0.0), cells[1] - 1))
    z = simd.to_ints(minimum(maximum(place[2] * cells_per_metre, 0.0), cells[2] - 1))
    return (x * sides[0] + y) * sides[1] + z


@inlined
def block_vectors(blocks: Array, at: int) -> Vectors:
    return load(blocks, at), load(blocks, at + LANES), load(blocks, at + 2 * LANES)


@inlined
def offsets(blocks: Array, at: int, place: tuple) -> Vectors:
    return load(blocks, at) - place[0], load(blocks, at + LANES) - place[1], load(blocks, at + 2 * LANES) - place[2]


@inlined
def _pose(poses: Array, field: int, i: int) -> Single:
    at = field * BATCH + i
    return element(poses, at), element(poses, at + BATCH), element(poses, at + 2 * BATCH)


@inlined
def _unpack(pair: int) -> tuple[int, int]:
    return pair & (BATCH - 1), pair >> BATCH_BITS


@inner
def _move(table: Array, first: int, count: int, graph: Record, probe: Probe, scratch: Scratch) -> None:
    cells, cells_per_metre = (graph.cells[0], graph.cells[1], graph.cells[2]), 1 / graph.cell_size
    for i in range(0, count, LANES):
        at, shift, normal, direction = first + i, probe.displacement, probe.normal, probe.direction
        a, b, c = rows(table, ROTATION, at), rows(table, ROTATION + 3, at), rows(table, ROTATION + 6, at)
        x, y, z = rows(table, PLACE, at)
        place = x + dots(a, shift), y + dots(b, shift), z + dots(c, shift)
        set_rows(table, PLACE, at, place)
        set_rows(scratch.poses, PLACE, i, place)
        set_rows(scratch.poses, SENSED_NORMAL, i, (dots(a, normal), dots(b, normal), dots(c, normal)))
        set_rows(scratch.poses, SENSED_DIRECTION, i, (dots(a, direction), dots(b, direction), dots(c, direction)))
        store(scratch.notes, END + i, simd.ints(0))
        store(scratch.notes, CUT + i, simd.ints(1))
        store(scratch.notes, CELL + i, cell_numbers(place, cells_per_metre, cells, cells[1:]))


@inner
def _list_pairs(graph: Record, count: int, notes: Array, pairs: Array) -> tuple[int, int]:
    """Pair each hypothesis with the blocks that its cell lists. Answer how many have any, and how many pairs."""
    starts = array_at(graph.starts, graph.cells[0] * graph.cells[1] * graph.cells[2] + 1, np.int32)
    entries, alive, length = array_at(graph.entries, graph.entry_count, np.int32), 0, 0
    for i in range(count):
        start = element(starts, element(notes, CELL + i))
        put_element(notes, CURSOR + i, start)
        put_element(notes, LENGTH + i, element(starts, element(notes, CELL + i) + 1) - start)
        simd.prefetch(entries, start)
    for i in range(0, count, LANES):
        has_any = (load(notes, LENGTH + i) > 0) & within(i, count)
        alive = simd.append(notes, ALIVE + alive, has_any, simd.lane_numbers() + i) - ALIVE
    for index in range(alive):
        i = element(notes, ALIVE + index)
        start, listed, done = element(notes, CURSOR + i), element(notes, LENGTH + i), 0
        while done == 0 or done < listed:
            store(pairs, length + done, (load(entries, start + done) << BATCH_BITS) | i)
            done += LANES
        length += listed
    return alive, length


@inner
def _measure(blocks: Array, reach: np.float32, count: int, scratch: Scratch) -> None:
    limit = simd.as_ints(simd.floats(reach * reach))
    for index in range(count):
        i, block = _unpack(element(scratch.pairs, index))
        offset = offsets(blocks, block * NODE_BLOCK, _pose(scratch.poses, PLACE, i))
        closeness = limit - simd.as_ints(dots(offset, offset))
        store(scratch.closeness, index * LANES, closeness)
        put_element(scratch.counts, index, simd.count(closeness > 0))


@inner
def _pack_near(count: int, scratch: Scratch) -> int:
    """Pack each hypothesis's closenesses above 0, up to its END. List the pairs that have any; answer how many."""
    kept, packed = 0, 0
    for first in range(0, count, LANES):
        has_any = (load(scratch.counts, first) > 0) & within(first, count)
        kept = simd.append(scratch.chosen, kept, has_any, simd.lane_numbers() + first)
    for index in range(kept):
        at = element(scratch.chosen, index)
        closeness, length = load(scratch.closeness, at * LANES), element(scratch.counts, at)
        i = _unpack(element(scratch.pairs, at))[0]
        simd.append(scratch.near, packed, closeness > 0, closeness)
        packed += length
        put_element(scratch.notes, END + i, packed)
    return kept


@inlined
def _next_near(notes: Array, near: Array, i: int, taken: int) -> Vector:
    start = element(notes, CURSOR + i) + taken
    return simd.where(within(start, element(notes, END + i)), load(near, start), 0)


@inner
def _find_cuts(alive: int, neighbors: int, notes: Array, near: Array, tops: Array) -> None:
    """Set each hypothesis's CUT: the least closeness that one of its nearest nodes may have."""
    start, pending = 0, 0
    for index in range(alive):
        i = element(notes, ALIVE + index)
        end = max(element(notes, END + i), start)
        put_element(notes, CURSOR + i, start)
        put_element(notes, PENDING + pending, i)
        pending, start = pending + (end - start > neighbors), end
    if neighbors > LANES:
        for i in notes[PENDING : PENDING + pending]:
            notes[CUT + i] = kth_greatest(near, notes[CURSOR + i], notes[END + i], neighbors)
        return
    crowded, taken = pending, 0
    for index in range(0, pending, LANES):
        store(notes, CROWDED + index, load(notes, PENDING + index))
    while pending:  # Each round sorts one more vector into the tops of those that have one, two at a time.
        for index in range(0, pending, 2):
            i, j = element(notes, PENDING + index), element(notes, PENDING + min(index + 1, pending - 1))
            a, b = descending(_next_near(notes, near, i, taken)), descending(_next_near(notes, near, j, taken))
            if taken:
                a, b = greatest_of_both(a, load(tops, i * LANES)), greatest_of_both(b, load(tops, j * LANES))
            store(tops, i * LANES, a)
            store(tops, j * LANES, b)
        count, pending, taken = pending, 0, taken + LANES
        for index in range(count):
            i = element(notes, PENDING + index)
            has_more = element(notes, CURSOR + i) + taken < element(notes, END + i)
            put_element(notes, PENDING + pending, i)
            pending += has_more
    for index in range(crowded):
        i = element(notes, CROWDED + index)
        put_element(notes, CUT + i, element(tops, i * LANES + neighbors - 1))


@inner
def _keep_nearest(count: int, scratch: Scratch) -> int:
    """Of the pairs listed as chosen, leave there those that have one of the nearest nodes."""
    kept = 0
    for index in range(count):
        at = element(scratch.chosen, index)
        pair = element(scratch.pairs, at)
        is_among = load(scratch.closeness, at * LANES) >= element(scratch.notes, CUT + _unpack(pair)[0])
        put_element(scratch.chosen, index, pair)
        put_element(scratch.counts, index, simd.bits(is_among))
    for first in range(0, count, LANES):
        has_any = (load(scratch.counts, first) > 0) & within(first, count)
        kept = simd.append(scratch.chosen, kept, has_any, load(scratch.chosen, first))
    return kept


@inner
def _score_pairs(blocks: Array, feature_scores: Array, probe: Probe, count: int, scratch: Scratch) -> None:
    """A hypothesis's pairs come in a row. Its predecessor's scores are put out of the running without a branch."""
    limit, best, last = simd.as_ints(simd.floats(probe.reach * probe.reach)), simd.floats(WORST), -1
    for index in range(count):
        i, block = _unpack(element(scratch.chosen, index))
        at, normal = block * NODE_BLOCK, _pose(scratch.poses, SENSED_NORMAL, i)
        offset = offsets(blocks, at, _pose(scratch.poses, PLACE, i))
        square, left = dots(offset, offset), fma(simd.absolute(dots(offset, normal)), -probe.flatness, probe.reach)
        counts = (limit - simd.as_ints(square) >= element(scratch.notes, CUT + i)) & (
            square < left * simd.absolute(left)
        )
        half_turn = minimum(maximum(fma(dots(block_vectors(blocks, at + NORMAL), normal), -0.5, 0.5), 0.0), 1.0)
        score = load(feature_scores, block * LANES) + (0.5 - simd.sqrt(half_turn))
        if probe.is_defined:
            cosine = dots(block_vectors(blocks, at + DIRECTION), _pose(scratch.poses, SENSED_DIRECTION, i))
            score = fma(0.5 - simd.sqrt(maximum(1.0 - cosine * cosine, 0.0)), load(blocks, at + DEFINED), score)
        best, last = (
            maximum(simd.where(counts, score, WORST), best - (np.float32(4) if i != last else np.float32(0))),
            i,
        )
        store(scratch.scores, i * LANES, best)


@inner
def move_and_score(
    belief: Record, graph: Record, feature_scores: Array, probe: Probe, scratch: Scratch, gains: Array
) -> None:
    """Move a graph's hypotheses, and fill `gains` with the evidence for each, from -1 to 2."""
    table, blocks, notes = table_of(belief), blocks_of(graph), scratch.notes
    for first in range(0, belief.count, BATCH):
        count = min(BATCH, belief.count - first)
        _move(table, first, count, graph, probe, scratch)
        alive, pairs = _list_pairs(graph, count, notes, scratch.pairs)
        _measure(blocks, probe.reach, pairs, scratch)
        pairs = _pack_near(pairs, scratch)
        _find_cuts(alive, probe.neighbors, notes, scratch.near, scratch.tops)
        pairs = _keep_nearest(pairs, scratch)
        for index in range(alive):
            store(scratch.scores, element(notes, ALIVE + index) * LANES, simd.floats(WORST))
        _score_pairs(blocks, feature_scores, probe, pairs, scratch)
        for i in range(0, count, LANES):
            store(gains, first + i, simd.floats(WORST))
        for index in range(alive):
            i = element(notes, ALIVE + index)
            put_element(gains, first + i, simd.greatest(load(scratch.scores, i * LANES)))
