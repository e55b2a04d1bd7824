"""The surface that poses are fitted to, which is a SKIN: a learned one, or one made of a graph's nodes."""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, array_at, bundling, inlined, record
from monty_kernels.jit.simd import LANES, Vector, Vectors, dots, where
from monty_kernels.maths.geometry import Mat, sub

# A *sample* is a float32 table with a column for each of a surface's points. The first few, however many, are spread
# evenly, and they come round again to fill the last 16. Its rows are a location; a normal; a look, which is two numbers
# for chroma, the brightness, and its fine detail; and from 0 to 1, how thick the object is there.
LOOK, LOOKS = 6, 4
BRIGHTNESS, DETAIL = 2, 3  # Within a look.
THICK = LOOK + LOOKS
SAMPLE_ROWS = THICK + 1
TO_CHROMA = np.array([(1, 0), (-0.5, 0.75**0.5), (-0.5, -(0.75**0.5))], np.float32)  # From red, green and blue.
MOST_POINTS = 2**16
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


@bundling
def skin_of(graph: Record) -> Record:
    return array_at(graph.skin, 1, SKIN)[0]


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
def nearest(skin: Record, places: Vectors, ways: Vectors, wanted: Vector, limits: tuple) -> Nearest:
    """For each wanted lane, a near point that faces its way. `limits` are a cosine and a distance.

    It takes one look in the grid, so the point may be up to a cell farther than the very nearest.
    """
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
