"""The colour of one pixel of a drawn canvas, in float64. `colors.py` does whole images."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, array_at, inlined, inner
from monty_kernels.jit.simd import LANES
from monty_kernels.maths.geometry import (
    Mat,
    Vec,
    X,
    add,
    apply,
    cross,
    dot,
    norm,
    product,
    put,
    quat,
    scale,
    unrotate,
    vec,
)
from monty_kernels.render.scene import BLOCK, MATERIAL, Canvas, mesh_at, tile_index
from monty_kernels.render.view import projection

MATERIAL_BYTES = MATERIAL.itemsize


@inlined
def instance_of(scene: Array, hit: int) -> tuple[int, int]:
    """The instance that a hit is on, and the lane of its mesh."""
    index, lane = 0, int(hit)
    while lane >= mesh_at(scene[index].mesh).block_count * LANES:
        lane -= mesh_at(scene[index].mesh).block_count * LANES
        index += 1
    return index, lane


@inlined
def hit_at(canvas: Canvas, sensor: Record, scene: Array, row: int, column: int) -> tuple[int, int]:
    """The instance that a pixel shows (-1 for none) and the lane of its mesh."""
    pixel = tile_index(sensor, row, column)
    return (-1, 0) if canvas.nearness[pixel] == 0 else instance_of(scene, canvas.hits[pixel])


@inlined
def _texel(texture: Array, index: int, weight: float) -> Vec:
    red, green, blue = (
        texture[np.uint64(3 * index)],
        texture[np.uint64(3 * index + 1)],
        texture[np.uint64(3 * index + 2)],
    )
    return red * weight, green * weight, blue * weight


@inlined
def _sample(material: Record, u: float, v: float) -> Vec:
    """A repeating texture, sampled bilinearly, in 0..255."""
    height, width = material.height, material.width
    texture = array_at(material.texture, height * width * 3, np.uint8)
    x, y = (u - np.floor(u)) * width + 0.5, (np.ceil(v) - v) * height + 0.5
    right, bottom = int(x), int(y)
    across, down = x - right, y - bottom
    left, top = (right if right else width) - 1, (bottom if bottom else height) - 1
    right, bottom = right if right < width else 0, bottom if bottom < height else 0
    upper = add(_texel(texture, top * width + left, 1 - across), _texel(texture, top * width + right, across))
    lower = add(_texel(texture, bottom * width + left, 1 - across), _texel(texture, bottom * width + right, across))
    return add(scale(upper, 1 - down), scale(lower, down))


@inlined
def _from_eye(blocks: Array, at: int, eye: Vec) -> Vec:
    x, y, z = simd.element(blocks, at), simd.element(blocks, at + LANES), simd.element(blocks, at + 2 * LANES)
    return x - eye[0], y - eye[1], z - eye[2]


class Face(NamedTuple):
    """A triangle, opened for shading. Its attributes are rows of three values, one at each corner."""

    weights: Mat  # From (column, row, 1) to the corners' weights, up to a common factor.
    normals: Mat
    tints: Mat  # Times the material's colour.
    uv: tuple[Vec, Vec]
    material: int  # Its address.


@inlined
def _at_corners(address: int, size: int, stride: int, corners: tuple[int, int, int], k: int) -> Vec:
    """Component k of a vertex attribute."""
    values = array_at(address, size * stride, np.float32)
    a, b = simd.element(values, corners[0] * stride + k), simd.element(values, corners[1] * stride + k)
    return np.float64(a), np.float64(b), np.float64(simd.element(values, corners[2] * stride + k))


@inlined
def _scaled_rows(address: int, size: int, corners: tuple[int, int, int], factors: Vec) -> Mat:
    x, y = _at_corners(address, size, 3, corners, 0), _at_corners(address, size, 3, corners, 1)
    return scale(x, factors[0]), scale(y, factors[1]), scale(_at_corners(address, size, 3, corners, 2), factors[2])


@inner
def shading_frame(body: Record, sensor: Record, instance: Record) -> tuple[Mat, Vec, Vec]:
    """In the mesh's frame: the map from (column, row, 1) to a ray, the eye, and the light."""
    (x, y, z), _, eye = projection(body, sensor, instance)
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    to_ray = (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])
    return to_ray, eye, unrotate(quat(instance.rotation), vec(instance.light))


@inner
def open_face(instance: Record, lane: int, frame: tuple[Mat, Vec, Vec]) -> Face:
    (to_ray, eye, _), mesh, size = frame, mesh_at(instance.mesh), instance.scale
    blocks, at = array_at(mesh.blocks, mesh.block_count * BLOCK, np.float32), (lane >> 4) * BLOCK + (lane & 15)
    a, b, c = _from_eye(blocks, at, eye), _from_eye(blocks, at + 3 * LANES, eye), _from_eye(blocks, at + 6 * LANES, eye)
    face = array_at(mesh.order, mesh.block_count * LANES, np.int32)[lane]
    faces, count = array_at(mesh.faces, (mesh.face_count, 3), np.int32), mesh.vertex_count
    corners = faces[face, 0], faces[face, 1], faces[face, 2]
    material = array_at(mesh.face_materials, mesh.face_count, np.int32)[face]
    return Face(
        product((cross(b, c), cross(c, a), cross(a, b)), to_ray),
        _scaled_rows(mesh.normals, count, corners, (1 / size[0], 1 / size[1], 1 / size[2])),
        _scaled_rows(
            mesh.colors, count, corners, vec(array_at(mesh.materials, mesh.material_count, MATERIAL)[material].color)
        ),
        (_at_corners(mesh.uv, count, 2, corners, 0), _at_corners(mesh.uv, count, 2, corners, 1)),
        mesh.materials + np.int64(material) * MATERIAL_BYTES,
    )


@inlined
def _shade(face: Face, ambient: float, light: Vec, row: int, column: int) -> tuple[int, int, int]:
    """Red, green and blue in 0..255."""
    u, v, w = apply(face.weights, (float(column), float(row), 1.0))
    total = abs(u) + abs(v) + abs(w)
    weights = scale((abs(u), abs(v), abs(w)), 1 / total) if total > 1e-300 else (1.0, 0.0, 0.0)
    material, albedo = array_at(face.material, 1, MATERIAL)[0], (255.0, 255.0, 255.0)
    if material.texture:
        albedo = _sample(material, dot(face.uv[0], weights), dot(face.uv[1], weights))
    normal = apply(face.normals, weights)
    red, green, blue = scale(
        apply(face.tints, weights), ambient + max(0.0, dot(normal, light)) / max(norm(normal), 1e-150)
    )
    return (
        int(min(albedo[0] * red, 255.0) + 0.5),
        int(min(albedo[1] * green, 255.0) + 0.5),
        int(min(albedo[2] * blue, 255.0) + 0.5),
    )


@inner
def color_at(canvas: Canvas, body: Record, sensor: Record, scene: Array, row: int, column: int) -> Vec:
    index, lane = hit_at(canvas, sensor, scene, row, column)
    if index < 0:
        return 0.0, 0.0, 0.0
    frame = shading_frame(body, sensor, scene[index])
    red, green, blue = _shade(open_face(scene[index], lane, frame), scene[index].ambient, frame[2], row, column)
    return float(red), float(green), float(blue)


@inner
def read_colors(
    canvas: Canvas, body: Record, sensor: Record, scene: Array, stride: int, labels: Array, left_out: int, out: Array
) -> None:
    """`color_at` for every `stride`-th pixel that shows something and is not `left_out`, in (rows, columns, 3)."""
    index, first, end, frame = 0, 0, 0, ((X, X, X), X, X)  # The last instance that showed, and the range of its hits.
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            pixel = tile_index(sensor, i * stride, j * stride)
            if canvas.nearness[pixel] != 0 and labels[i, j] != left_out:
                hit = canvas.hits[pixel]
                if not first <= hit < end:
                    index, lane = instance_of(scene, hit)
                    first, frame = hit - lane, shading_frame(body, sensor, scene[index])
                    end = first + mesh_at(scene[index].mesh).block_count * LANES
                face = open_face(scene[index], hit - first, frame)
                put(out[i, j], _shade(face, scene[index].ambient, frame[2], i * stride, j * stride))
