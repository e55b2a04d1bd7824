"""The colour image of a drawn canvas, a tile of 4x4 pixels at a time, in float32.

The tiles are first cut into *pieces* that each show one face, and those faces are opened together. A tile then works
out where its texels are, and asks for them. It blends them some tiles later, when they have come from memory.
A pixel may differ by one from `color_at`, but the centre, which percepts read, never does.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, aligned_empty, allocating, array_at, inlined, inner
from monty_kernels.jit.simd import (
    LANES,
    Vector,
    Vectors,
    dots,
    element,
    fma,
    load,
    maximum,
    minimum,
    put_element,
    store,
)
from monty_kernels.maths.geometry import Vec
from monty_kernels.render import planes
from monty_kernels.render.planes import TRIPLE, open_faces, start_of
from monty_kernels.render.scene import MATERIAL, Canvas, mesh_at, tile_index, tile_stride, untile
from monty_kernels.render.shading import MATERIAL_BYTES, color_at, shading_frame

PIECES = 1024  # That are shaded in one go.
RECENT = 512  # Faces that are found again, by their hit's last bits.
# A *job* is the pixels of one tile that share a material: a vector each for the lit tint, where the two upper texels
# and the two lower ones start, the weights of the right and the lower ones, and which lanes it holds.
LIT, UPPER, LOWER, ACROSS, DOWN, HELD, JOB = (LANES * index for index in (0, 3, 4, 5, 6, 7, 8))
JOBS = 16  # That wait for their texels.
BLACK = -(2**24)  # And opaque.
UNDONE = 0  # A pixel whose texels do not lie side by side, so that `color_at` must shade it.


class Pieces(NamedTuple):
    """Lists of int32."""

    hits: Array  # Of each piece,
    faces: Array  # and where its face starts in the groups.
    tiles: Array  # For each tile that has pieces: where it lies on the canvas, its column, its row, its pieces' end.
    lanes: Array  # Of each face, in its mesh.
    recent: Array  # Numbers of faces.


class Palette(NamedTuple):
    groups: Array  # See planes.py.
    jobs: Array  # (JOBS * JOB) float32,
    starts: Array  # and the same as int32
    places: Array  # (JOBS, 2) int64: each job's tile, and its material's address
    pixels: Array  # int32 RGBA, in tiles as on the canvas


@inner
def _cut(canvas: Canvas, sensor: Record, hits: tuple[int, int], done: int, pieces: Pieces) -> tuple[int, int, int]:
    """List the pieces with `hits` in a range, from the tile after those `done`, while there is room.

    A pixel makes a piece unless one of the next five in its tile shows the same face, so a few pieces come twice.
    Return how many tiles are then done, how many of them have pieces, and how many pieces those are.
    """
    stride, lanes, tiles, count = tile_stride(sensor), simd.lane_numbers(), 0, 0
    top, left = done // stride * 4, done % stride * 4
    while top < sensor.height and count <= PIECES - LANES:
        tile, shown = done * LANES, load(canvas.hits, done * LANES)
        is_last = (shown >= hits[0]) & (shown < (hits[1] if left < sensor.width else 0))
        for step in range(1, 6):
            is_last &= simd.invert((load(canvas.hits, tile + step) == shown) & (lanes < LANES - step))
        simd.append(pieces.faces, count, is_last, (lanes & 3) + left | (lanes >> 2) + top << 16)
        count = simd.append(pieces.hits, count, is_last, shown)
        for k, value in enumerate((tile, left, top, count)):
            put_element(pieces.tiles, 4 * tiles + k, np.int32(value))
        tiles, done, left = tiles + (simd.bits(is_last) != 0), done + 1, left + 4
        if left == 4 * stride:
            top, left = top + 4, 0
    return done, tiles, count


@inner
def _number_faces(pieces: Pieces, count: int, first_hit: int, groups: Array) -> int:
    """`pieces.faces` comes with a pixel of each piece. Return how many faces there are."""
    for i in range(0, RECENT, LANES):
        store(pieces.recent, i, simd.ints(PIECES))  # Whose lane is -1.
    faces = 0
    for piece in range(count):  # With no branch, since a face is as likely new as not.
        lane, pixel = element(pieces.hits, piece) - first_hit, element(pieces.faces, piece)
        known = element(pieces.recent, lane & (RECENT - 1))
        is_new = element(pieces.lanes, known) != lane
        put_element(pieces.lanes, faces, np.int32(lane))
        put_element(groups, start_of(faces) + planes.PIXEL, np.int32(pixel).view(np.float32))
        face, faces = known + is_new * (faces - known), faces + is_new
        put_element(pieces.recent, lane & (RECENT - 1), np.int32(face))
        put_element(pieces.faces, piece, np.int32(start_of(face)))
    return faces


@inlined
def _plane(groups: Array, at: int, x: Vector, y: Vector, shown: Vector, others: Vector) -> Vector:
    value = fma(x, element(groups, at), fma(y, element(groups, at + LANES), element(groups, at + 2 * LANES)))
    return simd.where(shown, value, others)


@inlined
def _planes(groups: Array, at: int, x: Vector, y: Vector, shown: Vector, others: Vectors) -> Vectors:
    first, second = _plane(groups, at, x, y, shown, others[0]), _plane(groups, at + TRIPLE, x, y, shown, others[1])
    return first, second, _plane(groups, at + 2 * TRIPLE, x, y, shown, others[2])


@inlined
def _find_texels(material: Record, u: Vector, v: Vector, held: Vector, palette: Palette, at: int) -> None:
    """Lanes whose texels wrap round, or lie too near the end for a vector's load, are held as -1."""
    height, width, jobs, starts = material.height, material.width, palette.jobs, palette.starts
    x, y = fma(u - simd.floor(u), width, -0.5), fma(simd.ceil(v) - v, height, -0.5)
    is_plain = held & (x >= 0.0) & (x < width - 1.0) & (y >= 0.0) & (y < height - 1.0)
    left, top = simd.floor(simd.where(is_plain, x, 0.0)), simd.floor(simd.where(is_plain, y, 0.0))
    upper = (simd.to_ints(top) * width + simd.to_ints(left)) * 3
    is_plain &= upper < 3 * (height - 1) * width - LANES
    upper = simd.where(is_plain, upper, 0)
    store(starts, at + UPPER, upper)
    store(starts, at + LOWER, simd.where(is_plain, upper + 3 * width, 0))
    store(jobs, at + ACROSS, x - left)
    store(jobs, at + DOWN, y - top)
    store(jobs, at + HELD, simd.where(is_plain, 1.0, simd.where(held, -1.0, 0.0)))
    texture = array_at(material.texture, 3 * height * width, np.uint8)
    for lane in range(LANES):
        simd.prefetch(texture, element(starts, at + UPPER + lane))
        simd.prefetch(texture, element(starts, at + UPPER + lane) + 3 * width)


@inlined
def _mix(a: Vector, b: Vector, share: Vector) -> Vector:
    return fma(b - a, share, a)


@inlined
def _along_row(texture: Array, starts: Array, at: int, across: Vector) -> tuple[Vector, Vector, Vector]:
    first, second, _, _ = simd.gather(texture, 0, starts, at)  # The bytes are RGBR and GB.
    red = _mix(simd.to_floats(first & 255), simd.to_floats(first >> 24), across)
    green = _mix(simd.to_floats(first >> 8 & 255), simd.to_floats(second & 255), across)
    return red, green, _mix(simd.to_floats(first >> 16 & 255), simd.to_floats(second >> 8 & 255), across)


@inlined
def _byte(albedo: Vector, lit: Vector) -> Vector:
    return simd.to_ints(minimum(maximum(fma(albedo, lit, 0.5), 0.0), 255.0))


@inlined
def _finish(palette: Palette, job: int) -> int:
    """Return whether it left pixels UNDONE."""
    jobs, at, tile = palette.jobs, job * JOB, palette.places[job, 0]
    material, held = array_at(palette.places[job, 1], 1, MATERIAL)[0], load(jobs, at + HELD)
    red = green = blue = simd.floats(255.0)
    if material.texture and simd.bits(held > 0.0):
        texture, starts = array_at(material.texture, 3 * material.height * material.width, np.uint8), palette.starts
        across, down = load(jobs, at + ACROSS), load(jobs, at + DOWN)
        upper, lower = _along_row(texture, starts, at + UPPER, across), _along_row(texture, starts, at + LOWER, across)
        red, green = _mix(upper[0], lower[0], down), _mix(upper[1], lower[1], down)
        blue = _mix(upper[2], lower[2], down)
    color = _byte(red, load(jobs, at + LIT)) | _byte(green, load(jobs, at + LIT + LANES)) << 8 | BLACK
    color |= _byte(blue, load(jobs, at + LIT + 2 * LANES)) << 16
    before = load(palette.pixels, tile)
    store(palette.pixels, tile, simd.where(held > 0.0, color, simd.where(held < 0.0, UNDONE, before)))
    return simd.bits(held < 0.0)


@inlined
def _begin(palette: Palette, job: int, uv: tuple[Vector, Vector], lit: Vectors, held: Vector) -> None:
    material, at = array_at(palette.places[job, 1], 1, MATERIAL)[0], job * JOB
    for k in range(3):
        store(palette.jobs, at + LIT + k * LANES, lit[k] * material.color[k])
    if material.texture:
        _find_texels(material, uv[0], uv[1], held, palette, at)
    else:
        store(palette.jobs, at + HELD, simd.where(held, 1.0, 0.0))


@inner
def _shade(canvas: Canvas, instance: Record, light: Vec, pieces: Pieces, tiles: int, palette: Palette) -> int:
    """Return whether any pixel is UNDONE."""
    mesh, groups, lanes, zero = mesh_at(instance.mesh), palette.groups, simd.lane_numbers(), simd.floats(0.0)
    towards, ambient = (np.float32(light[0]), np.float32(light[1]), np.float32(light[2])), np.float32(instance.ambient)
    first, begun, undone, has_colors, materials = 0, 0, 0, mesh.has_colors, mesh.materials
    for listed in range(0, 4 * tiles, 4):
        tile, end = element(pieces.tiles, listed), element(pieces.tiles, listed + 3)
        columns = simd.to_floats((lanes & 3) + element(pieces.tiles, listed + 1))
        rows, hits = simd.to_floats((lanes >> 2) + element(pieces.tiles, listed + 2)), load(canvas.hits, tile)
        mapping = normal = tint = zero, zero, zero
        numbers = simd.floats(-1.0)
        for piece in range(first, end):
            at, shown = element(pieces.faces, piece), hits == element(pieces.hits, piece)
            x, y = columns - element(groups, at + planes.COLUMN), rows - element(groups, at + planes.ROW)
            mapping = _planes(groups, at + planes.DIVISOR, x, y, shown, mapping)
            normal = _planes(groups, at + planes.NORMAL, x, y, shown, normal)
            numbers = simd.where(shown, element(groups, at + planes.MATERIAL_NUMBER), numbers)
            if has_colors:
                tint = _planes(groups, at + planes.TINT, x, y, shown, tint)
        first, share, waiting = end, 1.0 / mapping[0], simd.bits(numbers >= 0.0)
        lit = maximum(dots(normal, towards), 0.0) / simd.sqrt(maximum(dots(normal, normal), 1e-36)) + ambient
        tint = (tint[0] * share * lit, tint[1] * share * lit, tint[2] * share * lit) if has_colors else (lit, lit, lit)
        while waiting:
            number = simd.lane_of(numbers, simd.lowest_bit(waiting))
            job, begun, waiting = begun & (JOBS - 1), begun + 1, waiting & ~simd.bits(numbers == number)
            if begun > JOBS:
                undone |= _finish(palette, job)
            palette.places[job, 0], palette.places[job, 1] = tile, materials + int(number) * MATERIAL_BYTES
            _begin(palette, job, (mapping[1] * share, mapping[2] * share), tint, numbers == number)
    for job in range(min(begun, JOBS)):
        undone |= _finish(palette, job)
    return undone


@inner
def _put_exactly(canvas: Canvas, body: Record, sensor: Record, scene: Array, row: int, column: int, out: Array) -> None:
    red, green, blue = color_at(canvas, body, sensor, scene, row, column)
    out[tile_index(sensor, row, column)] = int(red) | int(green) << 8 | int(blue) << 16 | BLACK


@allocating
def _make_room(size: int) -> tuple[Pieces, Palette]:
    lists, jobs = np.empty(8 * (PIECES + 1), np.int32), aligned_empty(JOBS * JOB, np.float32)
    parts, tiles = lists.reshape(8, PIECES + 1), lists[4 * (PIECES + 1) :]
    groups, pixels = aligned_empty(PIECES // LANES * planes.GROUP, np.float32), aligned_empty(size, np.int32)
    parts[2, PIECES] = -1
    palette = Palette(groups, jobs, jobs.view(np.int32), np.empty((JOBS, 2), np.int64), pixels)
    return Pieces(parts[0], parts[1], tiles, parts[2], parts[3]), palette


@allocating
def read_rgba(canvas: Canvas, body: Record, sensor: Record, scene: Array, out: Array) -> None:
    """Fill the flat uint8 image `out`."""
    all_tiles, last_hit, undone = tile_stride(sensor) * ((sensor.height + 3) >> 2), 0, 0
    pieces, palette = _make_room(all_tiles * LANES)
    for tile in range(0, all_tiles * LANES, LANES):
        store(palette.pixels, tile, simd.ints(BLACK))
        store(canvas.hits, tile, simd.where(load(canvas.nearness, tile) > 0.0, load(canvas.hits, tile), -1))
    for index in range(len(scene)):
        if scene[index].mesh:
            hits = last_hit, last_hit + mesh_at(scene[index].mesh).block_count * LANES
            frame, last_hit, done = shading_frame(body, sensor, scene[index]), hits[1], 0
            while done < all_tiles:
                done, tiles, count = _cut(canvas, sensor, hits, done, pieces)
                faces = _number_faces(pieces, count, hits[0], palette.groups)
                open_faces(scene[index], frame, pieces.lanes, faces, palette.groups)
                undone |= _shade(canvas, scene[index], frame[2], pieces, tiles, palette)
    for row in range(sensor.height if undone else 0):
        for column in range(sensor.width):
            if element(palette.pixels, tile_index(sensor, row, column)) == UNDONE:
                _put_exactly(canvas, body, sensor, scene, row, column, palette.pixels)
    _put_exactly(canvas, body, sensor, scene, sensor.height // 2, sensor.width // 2, palette.pixels)
    untile(palette.pixels, sensor, out.view(np.int32))
