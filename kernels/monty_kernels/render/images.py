"""Reading depth, ids and colour off a drawn canvas. Colour is computed only for the pixels that are read."""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, borrowed, inlined, inner, kernel
from monty_kernels.jit.simd import LANES
from monty_kernels.render.colors import read_rgba
from monty_kernels.render.raster import DEPTHS, HITS, draw
from monty_kernels.render.scene import Canvas, tile_index
from monty_kernels.render.shading import hit_at
from monty_kernels.render.view import WHOLE


@inlined
def _depths(canvas: Canvas, tile: int, miss: float) -> simd.Vector:
    nearness = simd.load(canvas.nearness, tile)
    return simd.where(nearness > 0, 1.0 / nearness, miss)


@inner
def read_depth(canvas: Canvas, sensor: Record, miss: float, out: Array) -> None:
    """Fill the flat image `out` with depth along the camera's axis, and `miss` where nothing was hit."""
    height, width = sensor.height, sensor.width
    if height % 4 or width % LANES:
        for row in range(height):
            for column in range(width):
                nearness = canvas.nearness[tile_index(sensor, row, column)]
                out[row * width + column] = np.float32(1) / nearness if nearness > 0 else miss
        return
    for row in range(0, height, 4):
        for column in range(0, width, LANES):
            at = tile_index(sensor, row, column)
            left = _depths(canvas, at, miss), _depths(canvas, at + LANES, miss)
            right = _depths(canvas, at + 2 * LANES, miss), _depths(canvas, at + 3 * LANES, miss)
            simd.store_tiles(out, row * width + column, width, left + right)


@inner
def read_semantic(canvas: Canvas, sensor: Record, scene: Array, out: Array) -> None:
    for row in range(sensor.height):
        for column in range(sensor.width):
            index, _ = hit_at(canvas, sensor, scene, row, column)
            out[row * sensor.width + column] = scene[index].semantic_id if index >= 0 else 0


@kernel
def render(episodes: Array, canvas: Canvas, worlds: tuple, index: int, images: tuple) -> None:
    """Render sensor `index` of the given episodes.

    `worlds` is (bodies, sensors, scenes), each with a leading episode axis. `images` is (depth, rgba,
    semantic), flat per episode; one with no episodes is skipped.
    """
    canvas, (bodies, sensors, scenes), (depth, rgba, semantic) = borrowed((canvas, worlds, images))
    for episode in episodes:
        body, sensor, scene = bodies[episode], sensors[episode, index], scenes[episode]
        if len(depth):
            canvas = Canvas(*canvas[:-1], depth[episode])
        draw(canvas, body, sensor, scene, HITS if len(rgba) + len(semantic) else DEPTHS, WHOLE)
        if len(depth):
            read_depth(canvas, sensor, 0.0, canvas.depth)
        if len(rgba):
            read_rgba(canvas, body, sensor, scene, rgba[episode])
        if len(semantic):
            read_semantic(canvas, sensor, scene, semantic[episode])
