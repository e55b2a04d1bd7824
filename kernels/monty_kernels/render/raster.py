"""Drawing a scene's triangles on the canvas. Blocks that survive culling are clipped and set up, 16 lanes at a time."""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inlined, inner
from monty_kernels.jit.simd import LANES, Vector, element, fma, load, maximum, minimum, store
from monty_kernels.kinematics.body import world_pose
from monty_kernels.maths.geometry import rotate
from monty_kernels.render import tiles
from monty_kernels.render.scene import BLOCK, NEAR, NODE, QUEUE, REGIONS, SETUP, Canvas, mesh_at, tile_stride
from monty_kernels.render.tiles import NO_WORK, Ends, drain, fetch_lines
from monty_kernels.render.view import (
    WHOLE,
    Crop,
    Tiles,
    View,
    along,
    is_in_sight,
    make_view,
    may_show,
    through_window,
)

CLIPPED = QUEUE * SETUP
AHEAD = 6  # Blocks are fetched this many before their turn.
LEAST_AREA = 1e-20  # Square pixels. Dividing by less could overflow.
# Rounding moves u and v by at most ROUNDING times the area of the triangle's box, a pixel larger, over twice its own.
ROUNDING, MOST_SLACK = 1.5e-6, 1e-3

# How much is drawn: the centre pixel; that and every pixel's depth; or every pixel's depth and hit.
CENTRE, DEPTHS, HITS = range(3)

Corner = tuple[Vector, Vector, Vector]  # As `View` maps it.


@inlined
def _tile_numbers(live: Vector, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    return simd.to_ints(simd.where(live, x, 0.0)) >> 2, simd.to_ints(simd.where(live, y, 0.0)) >> 2


@inlined
def _enqueue(canvas: Canvas, view: View, at: int, corners: tuple, live: Vector, hits: Vector, ends: Ends) -> Ends:
    """Set up the `live` triangles at offset `at`, and list the tiles that they may cover."""
    a, b, c = corners
    w0, w1, w2 = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    x0, y0, x1, y1, x2, y2 = a[0] * w0, a[1] * w0, b[0] * w1, b[1] * w1, c[0] * w2, c[1] * w2
    low = minimum(minimum(x0, x1), x2), minimum(minimum(y0, y1), y2)
    high = maximum(maximum(x0, x1), x2), maximum(maximum(y0, y1), y2)
    left, top = simd.ceil(maximum(low[0], 0.0)), simd.ceil(maximum(low[1], 0.0))
    right, bottom = minimum(high[0], view.last_column), minimum(high[1], view.last_row)
    area = (x2 - x0) * (y1 - y0) - (x1 - x0) * (y2 - y0)  # Twice that of a front face.
    live &= (left <= right) & (top <= bottom) & (area > LEAST_AREA)
    if not simd.bits(live):
        return ends

    setup, inverse = canvas.setup, 4.0 / area
    slack = minimum((high[0] - low[0] + 1.0) * (high[1] - low[1] + 1.0) * (ROUNDING / 4) * inverse, MOST_SLACK)
    store(setup, at + tiles.X, x0 * 0.25)
    store(setup, at + tiles.Y, y0 * 0.25)
    store(setup, at + tiles.U_PER_X, (y0 - y2) * inverse)
    store(setup, at + tiles.U_PER_Y, (x2 - x0) * inverse)
    store(setup, at + tiles.V_PER_X, (y1 - y0) * inverse)
    store(setup, at + tiles.V_PER_Y, (x0 - x1) * inverse)
    store(setup, at + tiles.SLACK, slack)
    store(setup, at + tiles.NEARNESS, w0 - ((w1 - w0) + (w2 - w0)) * slack)
    store(setup, at + tiles.PER_U, w1 - w0)
    store(setup, at + tiles.PER_V, w2 - w0)
    store(setup, at + tiles.HIT, simd.as_floats(hits))
    first, last = _tile_numbers(live, left, top), _tile_numbers(live, right, bottom)
    return tiles.add_work(canvas.work, ends, at, live, first, last)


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
def _rotated(corners: tuple, a_first: Vector, b_first: Vector) -> tuple[Corner, Corner, Corner]:
    a, b, c = corners
    return (
        _choose(a_first, a, _choose(b_first, b, c)),
        _choose(a_first, b, _choose(b_first, c, a)),
        _choose(a_first, c, _choose(b_first, a, b)),
    )


@inlined
def _deepest_first(corners: tuple) -> tuple[Corner, Corner, Corner]:
    """Pixels are measured from the first corner. One on the near plane may lie too far off the image for that."""
    a, b, c = corners
    return _rotated(corners, a[2] >= maximum(b[2], c[2]), b[2] >= c[2])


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
    a, b, c = _rotated((a, b, c), in_b == in_c, in_a == in_c)
    ab, ac, tip = _crossing(a, b), _crossing(a, c), a[2] >= NEAR
    hits = simd.lane_numbers() + (first_hit + block * LANES)
    for half in range(2):  # A tip is one triangle; a stump is two.
        corners = (ab, _choose(tip, ac, b), _choose(tip, a, c)) if half == 0 else (ab, c, ac)
        live = crosses if half == 0 else crosses & simd.invert(tip)
        ends = _enqueue(canvas, view, CLIPPED, _deepest_first(corners), live, hits, NO_WORK)
        drain(canvas, view.tiles, ends, (blocks, 0))


@inner
def _draw_blocks(canvas: Canvas, view: View, blocks: Array, count: int, first_hit: int) -> None:
    """Draw the first `count` blocks in `canvas.visible`."""
    for index in range(min(AHEAD, count)):
        fetch_lines(blocks, element(canvas.visible, index) * BLOCK, BLOCK)
    for start in range(0, count, QUEUE):
        ends, crossing = NO_WORK, 0
        for slot in range(min(QUEUE, count - start)):
            block = element(canvas.visible, start + slot)
            fetch_lines(blocks, element(canvas.visible, min(start + slot + AHEAD, count - 1)) * BLOCK, BLOCK)
            a, b, c = _corners(view, blocks, block)
            beyond = minimum(minimum(a[2], b[2]), c[2]) >= NEAR
            crossing |= (simd.count(beyond) < LANES) << slot
            hits = simd.lane_numbers() + (first_hit + block * LANES)
            ends = _enqueue(canvas, view, slot * SETUP, (a, b, c), beyond, hits, ends)
        drain(canvas, view.tiles, ends, (blocks, start + QUEUE))
        while crossing:
            _draw_clipped(canvas, view, blocks, canvas.visible[start + simd.lowest_bit(crossing)], first_hit)
            crossing &= crossing - 1


@inner
def _draw_mesh(canvas: Canvas, view: View, window: View, mesh: Record, first_hit: int) -> None:
    """Blocks that cannot show in the `window` are left out."""
    group_count = (mesh.block_count + LANES - 1) // LANES
    regions = (group_count + LANES - 1) // LANES
    blocks = array_at(mesh.blocks, mesh.block_count * BLOCK, np.float32)
    block_bounds = array_at(mesh.block_bounds, group_count * NODE, np.float32)
    group_bounds = array_at(mesh.group_bounds, regions * NODE, np.float32)
    for first in range(0, regions, REGIONS):
        groups, count, fetched = 0, 0, 0
        for region in range(first, min(first + REGIONS, regions)):
            shown = may_show(window, group_bounds, region * NODE)
            groups = simd.append(canvas.groups, groups, shown, simd.lane_numbers() + region * LANES)
        for index in range(min(groups, 3)):
            fetch_lines(block_bounds, element(canvas.groups, index) * NODE, NODE)
        for index in range(groups):
            fetch_lines(block_bounds, element(canvas.groups, min(index + 3, groups - 1)) * NODE, NODE)
            group = element(canvas.groups, index)
            shown = may_show(window, block_bounds, group * NODE)
            count = simd.append(canvas.visible, count, shown, simd.lane_numbers() + group * LANES)
            fetch_lines(blocks, element(canvas.visible, fetched) * BLOCK, BLOCK)
            fetched += fetched < min(count, QUEUE)
        _draw_blocks(canvas, view, blocks, count, first_hit)


@inner
def draw(canvas: Canvas, body: Record, sensor: Record, scene: Array, detail: int, window: Crop) -> None:
    """Leave on the canvas what the sensor sees of the scene. Only so much `detail` can be relied on.

    What lies outside the `window` may be left out.
    """
    row, column = sensor.height // 2, sensor.width // 2
    window = Crop(row, row, column, column, window.far) if detail == CENTRE else window
    wanted = Tiles(tile_stride(sensor), (column // 4, row // 4), detail == HITS, np.float32(window.far))
    for tile in range(wanted.stride * ((sensor.height + 3) >> 2)):
        store(canvas.nearness, tile * LANES, simd.floats(0.0))
    (eye, rotation), first_hit = world_pose(body, sensor), 0
    ahead = rotate(rotation, (0.0, 0.0, -1.0))
    for index in range(len(scene)):
        if scene[index].mesh:
            mesh = mesh_at(scene[index].mesh)
            if is_in_sight(eye, ahead, sensor, scene[index]):
                view = make_view(body, sensor, scene[index], wanted)
                cropped = view if window.right == WHOLE.right else through_window(view, window)
                _draw_mesh(canvas, view, cropped, mesh, first_hit)
            first_hit += mesh.block_count * LANES
