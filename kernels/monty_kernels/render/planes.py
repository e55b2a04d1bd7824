"""Opening the faces that an image shows, 16 at a time, for `colors.py`.

Within a face, each attribute is a plane over the image, divided by a plane that all share. The planes are measured from
a pixel that shows the face, where the divisor is 1, so that float32 is enough.
"""

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inlined, inner
from monty_kernels.jit.simd import LANES, Vectors, dots, element, fma, load, put_element, store
from monty_kernels.maths.geometry import Mat, Vec, cross, norm, scale, sub, transpose
from monty_kernels.render.scene import BLOCK, mesh_at

# A group of 16 faces has a vector for each number. An attribute has three: first its values at the corners, and then
# its plane, as (per column, per row, at the origin). The corners' places give way to the divisor.
DIVISOR, U, V, NORMAL, TINT, PLACES, COLUMN, ROW, MATERIAL_NUMBER, GROUP = (
    LANES * index for index in (0, 3, 6, 9, 18, 27, 36, 37, 38, 39)
)
PIXEL, TRIPLE = ROW, 3 * LANES  # Until a face is opened, the bits of its ROW hold its column and, above, its row.


@inlined
def start_of(face: int) -> int:
    return (face >> 4) * GROUP + (face & 15)


@inlined
def _copy(address: int, vertices: int, width: int, vertex: int, groups: Array, at: int) -> None:
    values = array_at(address, vertices * width, np.float32)
    for k in range(width):
        put_element(groups, at + k * TRIPLE, element(values, vertex * width + k))


@inner
def _fetch_corners(mesh: Record, lanes: Array, count: int, groups: Array) -> None:
    """`lanes` is overwritten. Each loop waits for one level of memory, so that many loads are under way at once."""
    blocks, faces = array_at(mesh.blocks, mesh.block_count * BLOCK, np.float32), mesh.face_count
    order, vertices = array_at(mesh.order, mesh.block_count * LANES, np.int32), mesh.vertex_count
    corners, numbers = array_at(mesh.faces, 3 * faces, np.int32), array_at(mesh.face_materials, faces, np.int32)
    for face in range(count):
        lane = element(lanes, face)
        for k in range(9):
            place = element(blocks, (lane >> 4) * BLOCK + (lane & 15) + k * LANES)
            put_element(groups, start_of(face) + PLACES + k * LANES, place)
        put_element(lanes, face, element(order, lane))
        simd.prefetch(corners, 3 * element(lanes, face))
        simd.prefetch(numbers, element(lanes, face))
    for face in range(count):
        for corner in range(3):
            vertex = element(corners, 3 * element(lanes, face) + corner)
            simd.prefetch(array_at(mesh.uv, 2 * vertices, np.float32), 2 * vertex)
            simd.prefetch(array_at(mesh.normals, 3 * vertices, np.float32), 3 * vertex)
            simd.prefetch(array_at(mesh.colors, 3 * vertices, np.float32), 3 * vertex * mesh.has_colors)
    for face in range(count):
        at = start_of(face)
        groups[at + MATERIAL_NUMBER] = element(numbers, element(lanes, face))
        for corner in range(3):
            vertex = element(corners, 3 * element(lanes, face) + corner)
            _copy(mesh.uv, vertices, 2, vertex, groups, at + U + corner * LANES)
            _copy(mesh.normals, vertices, 3, vertex, groups, at + NORMAL + corner * LANES)
            if mesh.has_colors:
                _copy(mesh.colors, vertices, 3, vertex, groups, at + TINT + corner * LANES)


@inlined
def _triple(groups: Array, at: int) -> Vectors:
    return load(groups, at), load(groups, at + LANES), load(groups, at + 2 * LANES)


@inlined
def _over_rays(a: Vectors, b: Vectors, rays: tuple) -> Vectors:
    """The plane of a cross product's dot product with each pixel's ray."""
    across = cross(a, b)
    return dots(across, rays[0]), dots(across, rays[1]), dots(across, rays[2])


@inner
def open_faces(instance: Record, frame: tuple[Mat, Vec, Vec], lanes: Array, count: int, groups: Array) -> None:
    """For `count` of the mesh's `lanes`, whose PIXEL is already in the `groups`."""
    mesh, (x, y, z), eye = mesh_at(instance.mesh), transpose(frame[0]), frame[1]
    x, y, z = scale(x, 1 / norm(z)), scale(y, 1 / norm(z)), scale(z, 1 / norm(z))
    _fetch_corners(mesh, lanes, count, groups)
    for at in range(0, (count + LANES - 1) // LANES * GROUP, GROUP):
        corner, pixel = _triple(groups, at + PLACES), simd.as_ints(load(groups, at + PIXEL))
        column, row = simd.to_floats(pixel & 0xFFFF), simd.to_floats(pixel >> 16)
        store(groups, at + COLUMN, column)
        store(groups, at + ROW, row)
        first = sub(_triple(groups, at + PLACES + TRIPLE), corner)
        second, way = sub(_triple(groups, at + PLACES + 2 * TRIPLE), corner), sub(corner, eye)
        ray = fma(column, x[0], fma(row, y[0], z[0])), fma(column, x[1], fma(row, y[1], z[1]))
        rays = x, y, ray + (fma(column, x[2], fma(row, y[2], z[2])),)
        whole, u, v = _over_rays(first, second, rays), _over_rays(second, way, rays), _over_rays(way, first, rays)
        share = 1.0 / whole[2]
        for k in range(3):
            store(groups, at + DIVISOR + k * LANES, whole[k] * share)
        for attribute in range(U, PLACES if mesh.has_colors else TINT, TRIPLE):
            a, b, c = _triple(groups, at + attribute)
            is_normal = NORMAL <= attribute < TINT
            factor = share * (1 / instance.scale[(attribute - NORMAL) // TRIPLE]) if is_normal else share
            a, b, c = (a - simd.floor(a) if attribute < NORMAL else a) * factor, (b - a) * factor, (c - a) * factor
            for k in range(3):
                store(groups, at + attribute + k * LANES, fma(whole[k], a, fma(u[k], b, v[k] * c)))
