"""Filling the canvas's tiles from triangles that have been set up.

A pixel's barycentric coordinates u and v say whether it is inside, and how near. They are widened by a bound on their
rounding error, about a millionth of the triangle, so no ray slips between neighbours.

Work waits in lists, which are drawn in flat loops. An entry packs a triangle's offset in `Canvas.setup` with a tile's
column and row. A *single* is a triangle within one tile, and a *square* is 2x2 tiles of one. A *box* is a large
triangle's first and last tile, and is sifted into squares.
"""

from typing import NamedTuple

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, absolute, element, fma, load, put_element, store
from monty_kernels.render.scene import BLOCK, LIST, QUEUE, SETUP, Canvas
from monty_kernels.render.view import Tiles

# A row of `Canvas.setup`: the first corner, u and v for each tile from it, how far they are widened,
# nearness (1 / depth) as a function of them, and the hit.
X, Y, U_PER_X, U_PER_Y, V_PER_X, V_PER_Y, SLACK, NEARNESS, PER_U, PER_V, HIT = range(0, SETUP, LANES)
SINGLES, BOX_STARTS, BOX_ENDS, SQUARES, WORK_END = (LIST * index for index in (0, 1, 2, 3, 7))  # In `Canvas.work`.
AT, TILE, LEFT, TOP = range(0, 4 * LANES, LANES)  # In `Canvas.unpacked`; the last two are floats' bits.
COLUMN_SHIFT, ROW_SHIFT = 12, 22
SIGN = -(2**31)

Values = tuple[Vector, Vector, Vector]  # u, v and the third coordinate.


class Ends(NamedTuple):
    """Of the lists in `Canvas.work`."""

    singles: int
    squares: int
    boxes: int  # How many.


NO_WORK = Ends(SINGLES, SQUARES, 0)


@inlined
def _unpack(entry: Vector) -> tuple[Vector, Vector, Vector]:
    """Works on one entry or on a vector of them."""
    return entry & 4095, (entry >> COLUMN_SHIFT) & 1023, (entry >> ROW_SHIFT) & 1023


@inlined
def add_work(work: Array, ends: Ends, at: int, live: Vector, first: tuple, last: tuple) -> Ends:
    """List the `live` triangles at offset `at`, given the column and row of their first and last tiles."""
    (singles, squares, boxes), across, down = ends, last[0] - first[0], last[1] - first[1]
    entry = (simd.lane_numbers() + at) | (first[0] << COLUMN_SHIFT) | (first[1] << ROW_SHIFT)
    span = simd.where(live, across | down, -1)
    singles, small = simd.append(work, singles, span == 0, entry), (span > 0) & (span < 4)
    squares = simd.append(work, squares, small, entry)
    if simd.bits(span > 1):
        wide, tall = small & (across > 1), small & (down > 1)
        squares = simd.append(work, squares, wide, entry + (2 << COLUMN_SHIFT))
        squares = simd.append(work, squares, tall, entry + (2 << ROW_SHIFT))
        squares = simd.append(work, squares, wide & tall, entry + (2 << COLUMN_SHIFT | 2 << ROW_SHIFT))
        simd.append(work, BOX_ENDS + boxes, span > 3, entry + (across << COLUMN_SHIFT) + (down << ROW_SHIFT))
        boxes = simd.append(work, BOX_STARTS + boxes, span > 3, entry) - BOX_STARTS
    return Ends(singles, squares, boxes)


@inlined
def _at_pixels(setup: Array, at: int, x: Vector, y: Vector) -> Values:
    """The pixels are given in tiles."""
    slack = simd.floats(element(setup, at + SLACK))
    x, y = x - element(setup, at + X), y - element(setup, at + Y)
    u = fma(x, element(setup, at + U_PER_X), fma(y, element(setup, at + U_PER_Y), slack))
    v = fma(x, element(setup, at + V_PER_X), fma(y, element(setup, at + V_PER_Y), slack))
    return u, v, fma(slack, 3.0, 1.0) - u - v


@inlined
def _rates(setup: Array, u_at: int, v_at: int) -> Values:
    """Per tile along one axis; the third falls."""
    u, v = simd.floats(element(setup, u_at)), simd.floats(element(setup, v_at))
    return u, v, u + v


@inlined
def _next_tile(values: Values, rates: Values) -> Values:
    return values[0] + rates[0], values[1] + rates[1], values[2] - rates[2]


@inlined
def _nearness(setup: Array, at: int, values: Values) -> Vector:
    """As bits, made negative outside the triangle: signs are quicker than masks."""
    u, v, rest = values
    nearness = fma(u, element(setup, at + PER_U), fma(v, element(setup, at + PER_V), element(setup, at + NEARNESS)))
    return simd.as_ints(nearness) | ((simd.as_ints(u) | simd.as_ints(v) | simd.as_ints(rest)) & SIGN)


@inlined
def _paint(canvas: Canvas, tile: int, nearness: Vector) -> None:
    store(canvas.nearness, tile, simd.as_floats(simd.maximum(nearness, simd.as_ints(load(canvas.nearness, tile)))))


@inlined
def _name(canvas: Canvas, tile: int, nearness: Vector, at: int) -> None:
    hit, before = simd.as_ints(simd.floats(element(canvas.setup, at + HIT))), simd.as_ints(load(canvas.nearness, tile))
    store(canvas.hits, tile, simd.where(nearness > before, hit, load(canvas.hits, tile)))


@inlined
def _unpacked(canvas: Canvas, lane: int) -> tuple[int, int, Values]:
    unpacked, lanes = canvas.unpacked, simd.lane_numbers()
    x = simd.as_floats(simd.ints(element(unpacked, LEFT + lane))) + simd.to_floats(lanes & 3) * 0.25
    y = simd.as_floats(simd.ints(element(unpacked, TOP + lane))) + simd.to_floats(lanes >> 2) * 0.25
    at, tile = element(unpacked, AT + lane), element(unpacked, TILE + lane)
    simd.prefetch(canvas.depth, tile)  # By and by, this brings in most of the image that will be written.
    return at, tile, _at_pixels(canvas.setup, at, x, y)


@inlined
def _draw_single(canvas: Canvas, lane: int, is_named: int) -> None:
    at, tile, values = _unpacked(canvas, lane)
    nearness = _nearness(canvas.setup, at, values)
    if is_named:
        _name(canvas, tile, nearness, at)
    _paint(canvas, tile, nearness)


@inlined
def _draw_square(canvas: Canvas, lane: int, is_named: int, stride: int) -> None:
    (at, tile, first), setup = _unpacked(canvas, lane), canvas.setup
    across, down = _rates(setup, at + U_PER_X, at + V_PER_X), _rates(setup, at + U_PER_Y, at + V_PER_Y)
    lower = _next_tile(first, down)
    a, b = _nearness(setup, at, first), _nearness(setup, at, _next_tile(first, across))
    c, d = _nearness(setup, at, lower), _nearness(setup, at, _next_tile(lower, across))
    steps, nearnesses = (0, LANES, stride * LANES, (stride + 1) * LANES), (a, b, c, d)
    if is_named:
        for k in range(4):
            _name(canvas, tile + steps[k], nearnesses[k], at)
    for k in range(4):
        _paint(canvas, tile + steps[k], nearnesses[k])


@inlined
def fetch_lines(array: Array, start: int, length: int) -> None:
    for at in range(0, length, LANES):
        simd.prefetch(array, start + at)


@inner
def _draw_list(canvas: Canvas, tiles: Tiles, of_squares: bool, end: int, coming: tuple[Array, int]) -> None:
    """This is all arithmetic, so the blocks that come next are fetched meanwhile."""
    blocks, ahead = coming
    for first in range(SQUARES if of_squares else SINGLES, end, LANES):
        at, column, row = _unpack(load(canvas.work, first))
        store(canvas.unpacked, AT, at)
        store(canvas.unpacked, TILE, (row * tiles.stride + column) * LANES)
        store(canvas.unpacked, LEFT, simd.as_ints(simd.to_floats(column)))
        store(canvas.unpacked, TOP, simd.as_ints(simd.to_floats(row)))
        if of_squares:
            fetch_lines(blocks, element(canvas.visible, min(ahead, coming[1] + QUEUE - 1)) * BLOCK, BLOCK)
            fetch_lines(blocks, element(canvas.visible, min(ahead + 1, coming[1] + QUEUE - 1)) * BLOCK, BLOCK)
            ahead += 2
        near_centre = ((tiles.centre[0] - column) | (tiles.centre[1] - row)) >> 1 == 0
        named = -1 if tiles.names_all else simd.bits(near_centre)
        if of_squares:
            for lane in range(min(LANES, end - first)):
                _draw_square(canvas, lane, named & 1, tiles.stride)
                named >>= 1
        else:
            for lane in range(min(LANES, end - first)):
                _draw_single(canvas, lane, named >> lane & 1)


@inlined
def _may_touch(setup: Array, at: int, column: Vector, row: Vector) -> Vector:
    """Whether squares reach the inner side of all three edges. Errs towards yes."""
    middle = _at_pixels(setup, at, simd.to_floats(column) + 0.875, simd.to_floats(row) + 0.875)
    across, down = _rates(setup, at + U_PER_X, at + V_PER_X), _rates(setup, at + U_PER_Y, at + V_PER_Y)
    least = simd.floats(0.0)
    for k in range(3):
        least = simd.minimum(fma(absolute(across[k]) + absolute(down[k]), 0.9, middle[k]), least)
    return least >= 0.0


@inner
def _sift(setup: Array, work: Array, squares: int, boxes: int) -> tuple[int, int]:
    """Turn boxes into squares while there is room, 4x4 squares at a time."""
    lanes = simd.lane_numbers()
    while boxes and squares <= WORK_END - LANES:
        boxes -= 1
        first, last = element(work, BOX_STARTS + boxes), element(work, BOX_ENDS + boxes)
        (at, left, top), (_, right, bottom) = _unpack(first), _unpack(last)
        column, row = (lanes & 3) * 2 + left, (lanes >> 2) * 2 + top
        touched = _may_touch(setup, at, column, row) & (column <= right) & (row <= bottom)
        squares = simd.append(work, squares, touched, (column << COLUMN_SHIFT) | (row << ROW_SHIFT) | at)
        # What lies below and to the right goes back on the list, if there is any.
        put_element(work, BOX_STARTS + boxes, first + (8 << ROW_SHIFT))
        boxes += top + 8 <= bottom
        put_element(work, BOX_STARTS + boxes, first + (8 << COLUMN_SHIFT))
        put_element(work, BOX_ENDS + boxes, last - (max(bottom - top - 7, 0) << ROW_SHIFT))
        boxes += left + 8 <= right
    return squares, boxes


@inner
def drain(canvas: Canvas, tiles: Tiles, ends: Ends, coming: tuple[Array, int]) -> None:
    """Draw what waits. `coming` is a mesh's blocks, and where the next of them stand in `Canvas.visible`."""
    singles, squares, boxes = ends
    _draw_list(canvas, tiles, False, singles, coming)
    while squares > SQUARES or boxes:
        squares, boxes = _sift(canvas.setup, canvas.work, squares, boxes)
        _draw_list(canvas, tiles, True, squares, coming)
        squares = SQUARES
