"""Proposing poses. As in Monty, a hypothesis lays one sensed point on a node, turned some way about the normal, and
other sensed points are its evidence. Here that evidence is looked up in a table of the pairs of nodes (Drost and
others, 2010), so that a point on another object costs nothing and takes nothing away.

A *patch* is rows of a location and a normal. Its first is the point that is laid on the nodes.
"""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, array_at, inlined, inner, kernel, record
from monty_kernels.match.candidates import frame_about
from monty_kernels.match.surfaces import LOOK, points_of, sample_of
from monty_kernels.maths.geometry import Mat, Vec, apply, norm, product, put, put_mat, sub, transpose, vec

NODES, TURNS = 320, 32  # The first of a skin's sample, and the turns about each.
DISTANCES, RISES, LEANS = 22, 9, 7  # Bins across an object, and from -1 to 1.
KEYS = DISTANCES * RISES * LEANS * LEANS
OPPOSED = -0.5  # Two points whose normals have a lesser cosine are seldom in view together.
CHROMA_SPREAD, BY_CHROMA = 0.25, 0.35  # A node of another colour than the first point loses this share of its votes.

PAIRS = record(
    # Addresses.
    starts="i8",  # (KEYS + 1,) int32: where each key's entries start
    entries="i8",  # uint16: node * TURNS + turn
)


@inlined
def _described(axes: Mat, points: Array, i: int, j: int) -> tuple[float, int, float]:
    """Point j from point i, which has these axes: its distance; the bins of its rise and its normal's lean, or -1;
    and its bearing, in turns.
    """
    way, normal = apply(axes, sub(vec(points[j]), vec(points[i]))), vec(points[j, 3:])
    (up, x, y), (normal_up, u, v) = way, apply(axes, normal)
    aside = math.sqrt(x * x + y * y)
    if not aside or normal_up < OPPOSED:
        return 0.0, -1, 0.0
    bins = 0
    for value, count in ((up / norm(way), RISES), ((u * x + v * y) / aside, LEANS), ((v * x - u * y) / aside, LEANS)):
        bins = bins * count + min(max(int((value + 1) * (count - 1) / 2 + 0.5), 0), count - 1)
    return norm(way), bins, math.atan2(y, x) * TURNS / (2 * math.pi)


@inlined
def _key(skin: Record, distance: float, bins: int) -> int:
    far = int(distance * DISTANCES / (2 * skin.radius))
    return bins * DISTANCES + far if bins >= 0 and 0 < far < DISTANCES else -1


@kernel
def list_pairs(skins: Array, out: Array) -> None:
    """Fill the (nodes, nodes) int64 with key << 16 | entry for each pair of the one skin's nodes, or with -1."""
    points = points_of(skins[0])
    for i in range(len(out)):
        axes = frame_about(vec(points[i, 3:]), 0.0)
        for j in range(len(out)):
            distance, bins, bearing = _described(axes, points, i, j)
            key = _key(skins[0], distance, bins)
            out[i, j] = key << 16 | i * TURNS + math.floor(bearing + 0.5) % TURNS if key >= 0 else -1


@inner
def _count_votes(skin: Record, pairs: Record, described: Array, votes: Array) -> None:
    """`votes` is (NODES * TURNS,) uint8, so a patch has under 256 points."""
    starts = array_at(pairs.starts, KEYS + 1, np.int32)
    entries = array_at(pairs.entries, starts[KEYS], np.uint16)
    for k in range(len(votes)):
        votes[k] = 0
    for j in range(1, len(described)):
        key = _key(skin, described[j, 0], int(described[j, 1]))
        turn = np.uint64(math.floor(0.5 - described[j, 2]) % TURNS)
        for at in range(np.uint64(starts[max(key, 0)]), np.uint64(starts[key + 1])):
            entry, last = np.uint64(entries[at]), np.uint64(TURNS - 1)
            votes[entry & ~last | entry + turn & last] += 1


@inner
def _rate_nodes(sample: Array, votes: Array, chroma: Vec, ratings: Array) -> None:
    """By the votes for each node's best turn. `chroma` ends with 1, or with 0 if colour says nothing."""
    for node in range(min(sample.shape[1], NODES)):
        most = np.uint8(0)
        for turn in range(TURNS):
            most = max(most, votes[np.uint64(node * TURNS + turn)])
        square = (sample[LOOK, node] - chroma[0]) ** 2 + (sample[LOOK + 1, node] - chroma[1]) ** 2
        ratings[node] = most * (1 - chroma[2] * BY_CHROMA * square / (square + CHROMA_SPREAD**2))


@kernel
def vote(skins: Array, pairs: Array, patches: Array, chromas: Array, out: Array) -> None:
    """Give the (skins, patches, few) CANDIDATE records the poses with the most votes, on different nodes.

    `chromas` is (skins, patches, 3), as `_rate_nodes` takes them.
    """
    described = np.empty((len(patches), patches.shape[1], 3))
    votes, ratings = np.empty(NODES * TURNS, np.uint8), np.empty(NODES, np.float32)
    for patch in range(len(patches)):
        axes = frame_about(vec(patches[patch, 0, 3:]), 0.0)
        for j in range(patches.shape[1]):
            described[patch, j, 0], described[patch, j, 1], described[patch, j, 2] = _described(
                axes, patches[patch], 0, j
            )
    for index in range(len(skins)):
        sample, points = sample_of(skins[index]), points_of(skins[index])
        for patch in range(len(patches)):
            _count_votes(skins[index], pairs[index], described[patch], votes)
            _rate_nodes(sample, votes, vec(chromas[index, patch]), ratings)
            for k in range(out.shape[2]):
                node, found = ratings[: len(points)].argmax(), out[index, patch, k]
                turn = votes[node * TURNS : (node + 1) * TURNS].argmax()
                found.skin, found.patch, ratings[node] = index, patch, 0
                stored = frame_about(vec(points[node, 3:]), 2 * math.pi * turn / TURNS)
                rotation = product(transpose(stored), frame_about(vec(patches[patch, 0, 3:]), 0.0))
                put_mat(found.rotation, rotation)
                put(found.eye, sub(vec(points[node]), apply(rotation, vec(patches[patch, 0]))))
