"""Drawing a scene's triangles on the canvas.

Blocks that survive culling are set up 16 triangles at a time. The tiles that they may cover are
packed into a list of (tile, triangle) pairs, which is then drawn in one flat loop.
Edge tests compare two rounded products of coordinates relative to the pixel. Rounding can
make them equal but never swaps them, so no ray slips between neighbours (Woop, Benthin and Wald, 2013).
"""

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, array_at, inlined, inner
from monty_kernels.render.scene import BLOCK, NEAR, NODE, QUEUE, SETUP, Canvas, mesh_at, tile_index
from monty_kernels.render.view import Tiles, View, along, make_view, may_show
from monty_kernels.simd import LANES, Vector, element, fma, load, maximum, minimum, store

# A row of `Canvas.setup`: the corners in pixels, nearness as a plane over the image, its range, and the hit.
X0, Y0, X1, Y1, X2, Y2, PER_X, PER_Y, AT_ORIGIN, FARTHEST, NEAREST, HIT = range(0, SETUP, LANES)
CLIPPED = QUEUE * SETUP

# An entry of `Canvas.work` packs a triangle's offset in `setup`, a tile column and a tile row.
COLUMN_SHIFT, ROW_SHIFT = 12, 22
LARGE = 4 * (QUEUE + 1) * LANES  # Where the large triangles' first tiles start, and then their last tiles.
LARGE_END = 5 * (QUEUE + 1) * LANES

AHEAD = 6  # Blocks are fetched this many before their turn.

Point = tuple[Vector, Vector]
Corner = tuple[Vector, Vector, Vector]  # As `View` maps it.
Lengths = tuple[int, int]  # Of the lists of pairs and of large triangles.


@inlined
def _unpack(entry: int) -> tuple[int, int, int]:
    return entry & 4095, (entry >> COLUMN_SHIFT) & 1023, (entry >> ROW_SHIFT) & 1023


@inlined
def _from_corners(setup: Array, at: int, x: Vector, y: Vector) -> tuple[Point, Point, Point]:
    a = x - element(setup, at + X0), y - element(setup, at + Y0)
    b = x - element(setup, at + X1), y - element(setup, at + Y1)
    return a, b, (x - element(setup, at + X2), y - element(setup, at + Y2))


@inner
def _draw_pairs(canvas: Canvas, tiles: Tiles, count: int) -> None:
    setup = canvas.setup
    for index in range(count):
        at, column, row = _unpack(element(canvas.work, index))
        x, y = load(canvas.coordinates, column * 2 * LANES), load(canvas.coordinates, (row * 2 + 1) * LANES)
        (x0, y0), (x1, y1), (x2, y2) = _from_corners(setup, at, x, y)
        inside = (x0 * y1 <= x1 * y0) & (x1 * y2 <= x2 * y1) & (x2 * y0 <= x0 * y2)
        nearness = fma(
            x, element(setup, at + PER_X), fma(y, element(setup, at + PER_Y), element(setup, at + AT_ORIGIN))
        )
        # The plane of a triangle seen edge-on is ill-conditioned.
        nearness = minimum(maximum(nearness, element(setup, at + FARTHEST)), element(setup, at + NEAREST))
        tile = (row * tiles.columns + column) * LANES
        before, nearness = load(canvas.nearness, tile), simd.where(inside, nearness, 0.0)
        # Comparing the bits keeps LLVM from making this a masked store, which stalls the tile's next load.
        store(canvas.nearness, tile, simd.as_floats(maximum(simd.as_ints(nearness), simd.as_ints(before))))
        if np.uint64(tile - tiles.first_named) < np.uint64(tiles.named):
            hit = simd.as_ints(simd.floats(element(setup, at + HIT)))
            store(canvas.hits, tile, simd.where(nearness > before, hit, load(canvas.hits, tile)))


@inlined
def _may_be_inside(a: Point, b: Point) -> Vector:
    """Whether a tile reaches the inner side of an edge, given its middle from both ends. Errs towards yes."""
    first, second = a[0] * b[1], b[0] * a[1]
    slope = simd.absolute(a[0] - b[0]) + simd.absolute(a[1] - b[1])
    return first - second <= fma(slope, 1.51, (simd.absolute(first) + simd.absolute(second)) * 1e-6)


@inner
def _drain(canvas: Canvas, tiles: Tiles, lengths: Lengths) -> None:
    """Draw what waits. A large triangle's bounding box is first sifted, 4x4 tiles at a time."""
    pairs, lanes = lengths[0], simd.lane_numbers()
    for index in range(lengths[1]):
        at, left, top = _unpack(element(canvas.work, LARGE + index))
        _, right, bottom = _unpack(element(canvas.work, LARGE_END + index))
        for first_row in range(top, bottom + 1, 4):
            for first_column in range(left, right + 1, 4):
                column, row = (lanes & 3) + first_column, (lanes >> 2) + first_row
                a, b, c = _from_corners(
                    canvas.setup, at, fma(simd.to_floats(column), 4.0, 1.5), fma(simd.to_floats(row), 4.0, 1.5)
                )
                touched = (
                    _may_be_inside(a, b)
                    & _may_be_inside(b, c)
                    & _may_be_inside(c, a)
                    & (column <= right)
                    & (row <= bottom)
                )
                if pairs > LARGE - LANES:
                    _draw_pairs(canvas, tiles, pairs)
                    pairs = 0
                pairs = simd.append(canvas.work, pairs, touched, (column << COLUMN_SHIFT) | (row << ROW_SHIFT) | at)
    _draw_pairs(canvas, tiles, pairs)


@inlined
def _store_plane(setup: Array, at: int, a: Corner, b: Corner, c: Corner) -> None:
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    inverse = 1.0 / fma(nx, a[0], fma(ny, a[1], nz * a[2]))
    store(setup, at + PER_X, nx * inverse)
    store(setup, at + PER_Y, ny * inverse)
    store(setup, at + AT_ORIGIN, nz * inverse)


@inlined
def _enqueue(
    canvas: Canvas, view: View, at: int, corners: tuple, live: Vector, hits: Vector, lengths: Lengths
) -> Lengths:
    """Set up the `live` triangles at offset `at`, and list the tiles that they may cover."""
    a, b, c = corners
    w0, w1, w2 = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    x0, y0, x1, y1, x2, y2 = a[0] * w0, a[1] * w0, b[0] * w1, b[1] * w1, c[0] * w2, c[1] * w2
    left = simd.ceil(maximum(minimum(minimum(x0, x1), x2), 0.0))
    top = simd.ceil(maximum(minimum(minimum(y0, y1), y2), 0.0))
    right = minimum(maximum(maximum(x0, x1), x2), view.last_column)
    bottom = minimum(maximum(maximum(y0, y1), y2), view.last_row)
    live &= (left <= right) & (top <= bottom) & ((x1 - x0) * (y2 - y0) < (x2 - x0) * (y1 - y0))
    if not simd.bits(live):
        return lengths

    setup = canvas.setup
    store(setup, at + X0, x0)
    store(setup, at + Y0, y0)
    store(setup, at + X1, x1)
    store(setup, at + Y1, y1)
    store(setup, at + X2, x2)
    store(setup, at + Y2, y2)
    _store_plane(setup, at, a, b, c)
    store(setup, at + FARTHEST, minimum(minimum(w0, w1), w2))
    store(setup, at + NEAREST, maximum(maximum(w0, w1), w2))
    store(setup, at + HIT, simd.as_floats(hits))

    column = simd.to_ints(simd.where(live, left, 0.0)) >> 2
    row = simd.to_ints(simd.where(live, top, 0.0)) >> 2
    across = (simd.to_ints(simd.where(live, right, 0.0)) >> 2) - column
    down = (simd.to_ints(simd.where(live, bottom, 0.0)) >> 2) - row
    first = (simd.lane_numbers() + at) | (column << COLUMN_SHIFT) | (row << ROW_SHIFT)
    large = (across | down) > 1
    small, wide, tall = live & simd.invert(large), across > 0, down > 0
    pairs, larges = lengths
    pairs = simd.append(canvas.work, pairs, small, first)
    pairs = simd.append(canvas.work, pairs, small & wide, first + (1 << COLUMN_SHIFT))
    pairs = simd.append(canvas.work, pairs, small & tall, first + (1 << ROW_SHIFT))
    pairs = simd.append(canvas.work, pairs, small & wide & tall, first + (1 << COLUMN_SHIFT | 1 << ROW_SHIFT))
    if simd.bits(large):
        last = first + (across << COLUMN_SHIFT) + (down << ROW_SHIFT)
        simd.append(canvas.work, LARGE_END + larges, large, last)
        larges = simd.append(canvas.work, LARGE + larges, large, first) - LARGE
    return pairs, larges


@inlined
def _corner(view: View, blocks: Array, start: int) -> Corner:
    x, y, z = load(blocks, start), load(blocks, start + LANES), load(blocks, start + 2 * LANES)
    return along(view.x, x, y, z), along(view.y, x, y, z), along(view.z, x, y, z)


@inlined
def _corners(view: View, blocks: Array, block: int) -> tuple[Corner, Corner, Corner]:
    start = block * BLOCK
    a, b = _corner(view, blocks, start), _corner(view, blocks, start + 3 * LANES)
    return a, b, _corner(view, blocks, start + 6 * LANES)


@inlined
def _choose(mask: Vector, a: Corner, b: Corner) -> Corner:
    return simd.where(mask, a[0], b[0]), simd.where(mask, a[1], b[1]), simd.where(mask, a[2], b[2])


@inlined
def _crossing(a: Corner, b: Corner) -> Corner:
    """Where an edge meets the near plane, computed alike by both triangles that share it."""
    kept, cut = _choose(a[2] >= NEAR, a, b), _choose(a[2] >= NEAR, b, a)
    part = (NEAR - cut[2]) / (kept[2] - cut[2])
    return fma(kept[0] - cut[0], part, cut[0]), fma(kept[1] - cut[1], part, cut[1]), simd.floats(NEAR)


@inner
def _draw_clipped(canvas: Canvas, view: View, blocks: Array, block: int, first_hit: int) -> None:
    """Draw what lies beyond the near plane of those triangles in a block that cross it."""
    a, b, c = _corners(view, blocks, block)
    in_a, in_b, in_c = a[2] >= NEAR, b[2] >= NEAR, c[2] >= NEAR
    crosses = (in_a ^ in_b) | (in_a ^ in_c)
    # Rotate each triangle so that its first corner is alone on its side of the plane.
    a_alone, b_alone = in_b == in_c, in_a == in_c
    a, b, c = (
        _choose(a_alone, a, _choose(b_alone, b, c)),
        _choose(a_alone, b, _choose(b_alone, c, a)),
        _choose(a_alone, c, _choose(b_alone, a, b)),
    )
    ab, ac, tip = _crossing(a, b), _crossing(a, c), a[2] >= NEAR
    hits = simd.lane_numbers() + (first_hit + block * LANES)
    for half in range(2):  # A tip is one triangle; a stump is two.
        corners = (ab, _choose(tip, ac, b), _choose(tip, a, c)) if half == 0 else (ab, c, ac)
        live = crosses if half == 0 else crosses & simd.invert(tip)
        _drain(canvas, view.tiles, _enqueue(canvas, view, CLIPPED, corners, live, hits, (0, 0)))


@inlined
def _fetch(array: Array, start: int, length: int) -> None:
    for at in range(0, length, LANES):
        simd.prefetch(array, start + at)


@inner
def _draw_blocks(canvas: Canvas, view: View, blocks: Array, count: int, first_hit: int) -> None:
    """Draw the first `count` blocks in `canvas.visible`."""
    for index in range(min(AHEAD, count)):
        _fetch(blocks, element(canvas.visible, index) * BLOCK, BLOCK)
    for start in range(0, count, QUEUE):
        lengths, crossing = (0, 0), 0
        for slot in range(min(QUEUE, count - start)):
            block = element(canvas.visible, start + slot)
            _fetch(blocks, element(canvas.visible, min(start + slot + AHEAD, count - 1)) * BLOCK, BLOCK)
            a, b, c = _corners(view, blocks, block)
            beyond = minimum(minimum(a[2], b[2]), c[2]) >= NEAR
            crossing |= (simd.count(beyond) < LANES) << slot
            hits = simd.lane_numbers() + (first_hit + block * LANES)
            lengths = _enqueue(canvas, view, slot * SETUP, (a, b, c), beyond, hits, lengths)
        _drain(canvas, view.tiles, lengths)
        while crossing:
            _draw_clipped(canvas, view, blocks, canvas.visible[start + simd.lowest_bit(crossing)], first_hit)
            crossing &= crossing - 1


@inner
def _draw_mesh(canvas: Canvas, view: View, mesh: Record, first_hit: int) -> None:
    groups = (mesh.block_count + LANES - 1) // LANES
    regions = (groups + LANES - 1) // LANES
    blocks = array_at(mesh.blocks, mesh.block_count * BLOCK, np.float32)
    block_bounds = array_at(mesh.block_bounds, groups * NODE, np.float32)
    group_bounds = array_at(mesh.group_bounds, regions * NODE, np.float32)
    for region in range(regions):
        waiting, count = simd.bits(may_show(view, group_bounds, region * NODE)), 0
        ahead = waiting
        while ahead:
            _fetch(block_bounds, (region * LANES + simd.lowest_bit(ahead)) * NODE, NODE)
            ahead &= ahead - 1
        while waiting:
            group = region * LANES + simd.lowest_bit(waiting)
            waiting &= waiting - 1
            shown = may_show(view, block_bounds, group * NODE)
            count = simd.append(canvas.visible, count, shown, simd.lane_numbers() + group * LANES)
        _draw_blocks(canvas, view, blocks, count, first_hit)


@inner
def draw(canvas: Canvas, body: Record, sensor: Record, scene: Array, names_all: bool, far: float) -> None:
    """Leave on the canvas what the sensor sees of the scene. Unless `names_all`, only the centre's hit is kept.

    What lies beyond the depth `far` may be left out.
    """
    columns, rows = (sensor.width + 3) >> 2, (sensor.height + 3) >> 2
    centre = tile_index(sensor, sensor.height // 2, sensor.width // 2) // LANES * LANES
    tiles = Tiles(columns, 0 if names_all else centre, rows * columns * LANES if names_all else LANES, np.float32(far))
    for tile in range(rows * columns):
        store(canvas.nearness, tile * LANES, simd.floats(0.0))
    first_hit = 0
    for index in range(len(scene)):
        if scene[index].mesh:
            mesh = mesh_at(scene[index].mesh)
            _draw_mesh(canvas, make_view(body, sensor, scene[index], tiles), mesh, first_hit)
            first_hit += mesh.block_count * LANES
