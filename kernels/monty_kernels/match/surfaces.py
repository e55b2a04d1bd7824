"""The two kinds of surface that poses are fitted to, a GRAPH and a SKIN, behind one search for the nearest point."""

from typing import Any

import numpy as np
from numba.extending import overload

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, array_at, inlined, inner, record
from monty_kernels.jit.simd import LANES, Vector, Vectors, dots, where
from monty_kernels.match.hypotheses import offsets, row, rows, triple
from monty_kernels.match.state import LOCATION, NORMAL, nodes_of
from monty_kernels.maths.geometry import Mat, Vec, sub

# A *sample* is a float32 table with a column for each of a surface's points. The first few, however many, are spread
# evenly, and they come round again to fill the last 16. Its rows are a location; a normal; a look, which is two numbers
# for chroma, the brightness, and its fine detail; and from 0 to 1, how thick the object is there.
LOOK, LOOKS = 6, 4
BRIGHTNESS, DETAIL = 2, 3  # Within a look.
THICK = LOOK + LOOKS
SAMPLE_ROWS = THICK + 1
SIDES = 6  # A skin's point is listed for each side of a cube that its normal leans towards.

SKIN = record(
    point_count="i8",  # A multiple of 16.
    spacing="f8",  # How far a place on the surface may lie from the point that is listed for it.
    centre=("f8", 3),
    radius="f8",  # Of a ball round the centre that holds all the points.
    corner=("f8", 3),  # Of a grid of cells.
    cell_size="f8",
    cells=("i8", 3),
    # Addresses.
    sample="i8",  # (SAMPLE_ROWS, point_count) float32
    points="i8",  # (point_count, 6) float32: its locations and normals again, each in one cache line or two
    listed="i8",  # (*cells, SIDES) uint16: the nearest point that is listed for each side; flat, with 16 spares
)

Nearest = tuple[Vector, Vectors, Vectors]  # Whether there is such a point; the way to it; and its normal.


@allocating
def sample_of(skin: Record) -> Array:
    return array_at(skin.sample, (SAMPLE_ROWS, skin.point_count), np.float32)


@allocating
def points_of(skin: Record) -> Array:
    return array_at(skin.points, (skin.point_count, 6), np.float32)


@inlined
def points_at(points: Array, indices: Vector) -> tuple[Vectors, Vectors]:
    """The locations and the directions in 16 of the float32 rows of six."""
    (x, y, z, _), (_, u, v, w) = simd.gather(points, 0, indices * 6, 0), simd.gather(points, 2, indices * 6, 0)
    return (x, y, z), (u, v, w)


@inlined
def rotated(rotation: Mat, vectors: Vectors) -> Vectors:
    return dots(vectors, rotation[0]), dots(vectors, rotation[1]), dots(vectors, rotation[2])


@inlined
def _in_lane(vectors: Vectors, lane: int) -> tuple:
    return simd.lane_of(vectors[0], lane), simd.lane_of(vectors[1], lane), simd.lane_of(vectors[2], lane)


@inlined
def _with_lane(vectors: Vectors, is_lane: Vector, value: Vec) -> Vectors:
    return (
        where(is_lane, value[0], vectors[0]),
        where(is_lane, value[1], vectors[1]),
        where(is_lane, value[2], vectors[2]),
    )


@inner
def nearest_node(graph: Record, place: Vec, way: Vec, least_cosine: float, reach: float) -> int:
    """Its lane, or -1."""
    nodes, least, lane = nodes_of(graph), np.float32(reach * reach), -1
    spheres = array_at(graph.spheres, (4, -(-graph.block_count // LANES) * LANES), np.float32)
    for first in range(0, graph.block_count, LANES):
        offset, limit = offsets(spheres, first, place), row(spheres, 3, first) + reach
        in_reach = simd.bits(dots(offset, offset) < limit * limit)
        while in_reach:
            block, in_reach = first + simd.lowest_bit(in_reach), in_reach & (in_reach - 1)
            offset = offsets(nodes, block * LANES, place)
            is_alike = dots(rows(nodes, NORMAL, block * LANES), way) > least_cosine
            squares = simd.where(is_alike, dots(offset, offset), np.inf)
            if simd.bits(squares < least):
                least = simd.least(squares)
                lane = block * LANES + simd.lowest_bit(simd.bits(squares == least))
    return lane


@inlined
def _of_graph(graph: Record, places: Vectors, ways: Vectors, wanted: Vector, limits: tuple) -> Nearest:
    found, normals, lanes, left = places, ways, simd.ints(-1), simd.bits(wanted)
    while left:
        k, left = simd.lowest_bit(left), left & (left - 1)
        lane, is_lane = nearest_node(graph, _in_lane(places, k), _in_lane(ways, k), *limits), simd.lane_numbers() == k
        if lane >= 0:
            found = _with_lane(found, is_lane, triple(nodes_of(graph), LOCATION, lane))
            normals = _with_lane(normals, is_lane, triple(nodes_of(graph), NORMAL, lane))
            lanes = where(is_lane, lane, lanes)
    return lanes >= 0, sub(found, places), normals


@inlined
def _of_skin(skin: Record, places: Vectors, ways: Vectors, wanted: Vector, limits: tuple) -> Nearest:
    """By one look in its grid, so a point may be up to a cell farther than the very nearest."""
    cell, (x, y, z), (least_cosine, reach) = simd.ints(0), ways, limits
    for axis, along in enumerate(places):
        index = simd.maximum((along - skin.corner[axis]) * (1 / skin.cell_size), 0.0)
        cell = cell * skin.cells[axis] + simd.to_ints(simd.minimum(index, skin.cells[axis] - 1.0))
    most, side = x, simd.ints(0)
    for other, lean in enumerate((x * -1.0, y, y * -1.0, z, z * -1.0)):
        most, side = simd.maximum(lean, most), where(lean > most, other + 1, side)
    listed = array_at(skin.listed, skin.cells[0] * skin.cells[1] * skin.cells[2] * SIDES + LANES, np.uint16)
    found, normals = points_at(points_of(skin), simd.gather(listed, 0, cell * SIDES + side, 0)[0] & 0xFFFF)
    ways_to = sub(found, places)
    return wanted & (dots(ways_to, ways_to) < reach * reach) & (dots(normals, ways) > least_cosine), ways_to, normals


def nearest(surface: Record, places: Vectors, ways: Vectors, wanted: Vector, limits: tuple) -> Nearest:
    """For kernels: for each wanted lane, the nearest point that faces its way. `limits` are a cosine and a distance."""
    raise NotImplementedError


@overload(nearest, inline="always")
def _(surface: Any, places: Any, ways: Any, wanted: Any, limits: Any) -> Any:
    search = _of_skin if "listed" in surface.fields else _of_graph

    def chosen(surface: Any, places: Any, ways: Any, wanted: Any, limits: Any) -> Any:
        return search(surface, places, ways, wanted, limits)

    return chosen
