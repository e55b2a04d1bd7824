"""What the renderer reads (meshes and their instances) and where it draws (the canvas)."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, aligned_zeros, array_at, inner, record
from monty_kernels.jit.simd import LANES, load, store_tiles

NEAR = 0.01  # Metres. Nearer surfaces are clipped.

# Triangles are sorted into blocks of 16 neighbours, blocks into groups of 16, and groups into regions of 16.
# A node of `bounds` describes 16 children with 8 vectors: sphere centre (3), radius, normal cone axis (3),
# and the sine of the cone's half angle. The last four are divided by the centre's greatest height over a face.
NODE = 8 * LANES
BLOCK = 9 * LANES  # x, y, z of each of three corners.

MESH = record(
    block_count="i8",
    face_count="i8",
    vertex_count="i8",
    material_count="i8",
    radius="f8",  # Of the ball round its origin that holds it.
    has_colors="?",  # Whether any vertex is not white.
    # The rest are addresses.
    blocks="i8",  # (blocks, BLOCK) float32
    block_bounds="i8",  # (groups, NODE) float32
    group_bounds="i8",  # (regions, NODE) float32
    order="i8",  # (blocks * 16,) int32: the face in each lane
    faces="i8",  # (faces, 3) int32
    face_materials="i8",  # (faces,) int32
    normals="i8",  # (vertices, 3) float32
    uv="i8",  # (vertices, 2) float32
    colors="i8",  # (vertices, 3) float32
    materials="i8",  # (materials,) MATERIAL
)

MATERIAL = record(color=("f8", 3), height="i8", width="i8", texture="i8")  # An address of uint8 RGB, or 0.

# A scene is a row of instances. One whose mesh is 0 is padding.
INSTANCE = record(
    position=("f8", 3),
    rotation=("f8", 4),
    scale=("f8", 3),
    semantic_id="i8",
    mesh="i8",  # The address of a MESH.
    ambient="f8",
    light=("f8", 3),  # Towards the light, in the world; its length is the diffuse strength.
)

REGIONS = 8  # That are culled before their blocks are drawn.
QUEUE = 16  # Blocks that are set up before their triangles are drawn; they stay in the L1 cache.
SETUP = 11 * LANES  # See tiles.py.
LIST = (QUEUE + 1) * LANES  # Room for an entry for each of their triangles.


class Canvas(NamedTuple):
    """One thread's drawing surface. Images are stored as 4x4 tiles, a vector each, row after row.

    A spare column and a spare row take what is drawn over the edge.
    """

    nearness: Array  # float32: 1 / depth, and 0 for a miss
    hits: Array  # int32: the lane that was hit, counted through the scene's instances
    unpacked: Array  # int32: 16 entries of `work`
    setup: Array  # float32 (QUEUE + 1, SETUP); the last row holds a block that was clipped
    work: Array  # int32: what waits to be drawn
    groups: Array  # int32: those that survived culling,
    visible: Array  # and those of their blocks that did
    depth: Array  # float32: room for a flat depth image


def make_canvas(height: int, width: int) -> Canvas:
    """A canvas for images up to this size."""
    rows, columns = -(-height // 4) + 1, -(-width // 4) + 1
    return Canvas(
        nearness=aligned_zeros((rows * columns * LANES,)),
        hits=aligned_zeros((rows * columns * LANES,), np.int32),
        unpacked=aligned_zeros((4 * LANES,), np.int32),
        setup=aligned_zeros(((QUEUE + 1) * SETUP,)),
        work=aligned_zeros((7 * LIST,), np.int32),
        depth=aligned_zeros((rows * columns * LANES,)),
        groups=np.zeros((REGIONS + 1) * LANES, np.int32),
        visible=np.zeros((REGIONS * LANES + 2) * LANES, np.int32),
    )


@inner
def mesh_at(address: int) -> Record:
    return array_at(address, 1, MESH)[0]


@inner
def tile_stride(sensor: Record) -> int:
    return (sensor.width + 7) >> 2


@inner
def tile_index(sensor: Record, row: int, column: int) -> int:
    """Where a pixel lies in the canvas."""
    return ((row >> 2) * tile_stride(sensor) + (column >> 2)) * LANES + (row & 3) * 4 + (column & 3)


@inner
def untile(tiles: Array, sensor: Record, out: Array) -> None:
    """From the canvas's order into a flat image."""
    height, width = sensor.height, sensor.width
    if height % 4 or width % LANES:
        for row in range(height):
            for column in range(width):
                out[row * width + column] = tiles[tile_index(sensor, row, column)]
        return
    for row in range(0, height, 4):
        for column in range(0, width, LANES):
            at = tile_index(sensor, row, column)
            four = load(tiles, at), load(tiles, at + LANES), load(tiles, at + 2 * LANES), load(tiles, at + 3 * LANES)
            store_tiles(out, row * width + column, width, four)
