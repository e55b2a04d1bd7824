"""What the renderer reads (meshes and their instances) and where it draws (the canvas)."""

from typing import NamedTuple

import numpy as np

from monty_kernels.compile import Array, Record, aligned_zeros, array_at, inner, record
from monty_kernels.simd import LANES

NEAR = 0.01  # Metres. Nearer surfaces are clipped.

# Triangles are sorted into blocks of 16 neighbours, blocks into groups of 16, and groups into regions of 16.
# A node of `bounds` describes 16 children with 8 vectors: sphere centre (3), radius, normal cone axis (3),
# and the sine of the cone's half angle.
NODE = 8 * LANES
BLOCK = 9 * LANES  # x, y, z of each of three corners.

MESH = record(
    block_count="i8",
    face_count="i8",
    vertex_count="i8",
    material_count="i8",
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

QUEUE = 16  # Blocks that are set up before their triangles are drawn; they stay in the L1 cache.
SETUP = 12 * LANES  # See raster.py.


class Canvas(NamedTuple):
    """One thread's drawing surface. Images are stored as 4x4 tiles, a vector each, row after row."""

    nearness: Array  # float32: 1 / depth, and 0 for a miss
    hits: Array  # int32: the lane that was hit, counted through the scene's instances
    coordinates: Array  # float32: for each tile column the lanes' x, then for each tile row their y
    setup: Array  # float32 (QUEUE + 1, SETUP); the last row holds a block that was clipped
    work: Array  # int32: what waits to be drawn
    visible: Array  # int32: the blocks of one region that survived culling
    depth: Array  # float32: room for a flat depth image


def make_canvas(height: int, width: int) -> Canvas:
    """A canvas for images up to this size."""
    rows, columns = -(-height // 4), -(-width // 4)
    lanes = np.arange(LANES)
    starts = 4 * np.arange(max(rows, columns))[:, None]
    coordinates = aligned_zeros((len(starts), 2, LANES))
    coordinates[:, 0], coordinates[:, 1] = starts + lanes % 4, starts + lanes // 4
    return Canvas(
        nearness=aligned_zeros((rows * columns * LANES,)),
        hits=aligned_zeros((rows * columns * LANES,), np.int32),
        coordinates=coordinates.ravel(),
        setup=aligned_zeros(((QUEUE + 1) * SETUP,)),
        work=aligned_zeros((6 * (QUEUE + 1) * LANES,), np.int32),
        depth=aligned_zeros((rows * columns * LANES,)),
        visible=np.zeros((LANES + 1) * LANES, np.int32),
    )


@inner
def mesh_at(address: int) -> Record:
    return array_at(address, 1, MESH)[0]


@inner
def tile_index(sensor: Record, row: int, column: int) -> int:
    """Where a pixel lies in the canvas."""
    return ((row >> 2) * ((sensor.width + 3) >> 2) + (column >> 2)) * LANES + (row & 3) * 4 + (column & 3)
