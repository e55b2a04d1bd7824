"""Reading depth, ids and colour off a drawn canvas. Colour is computed only for the pixels that are read."""

import math

import numpy as np

from monty_kernels import simd
from monty_kernels.compile import Array, Record, array_at, inlined, inner, kernel
from monty_kernels.geometry import ZERO, Mat, Vec, add, apply, cross, dot, norm, quat, scale, unrotate, vec
from monty_kernels.render.raster import draw
from monty_kernels.render.scene import BLOCK, MATERIAL, Canvas, mesh_at, tile_index
from monty_kernels.render.view import projection
from monty_kernels.simd import LANES


@inner
def read_depth(canvas: Canvas, sensor: Record, miss: float, out: Array) -> None:
    """Fill the flat image `out` with depth along the camera's axis, and `miss` where nothing was hit."""
    height, width = sensor.height, sensor.width
    if height % 4 or width % 4:
        for row in range(height):
            for column in range(width):
                nearness = canvas.nearness[tile_index(sensor, row, column)]
                out[row * width + column] = np.float32(1) / nearness if nearness > 0 else miss
        return
    for row in range(0, height, 4):
        for column in range(0, width, 4):
            nearness = simd.load(canvas.nearness, row * width + column * 4)
            simd.store_tile(out, row * width + column, width, simd.where(nearness > 0, 1.0 / nearness, miss))


@inlined
def hit_at(canvas: Canvas, sensor: Record, scene: Array, row: int, column: int) -> tuple[int, int]:
    """The instance that a pixel shows (-1 for none) and the lane of its mesh."""
    pixel = tile_index(sensor, row, column)
    if canvas.nearness[pixel] == 0:
        return -1, 0
    index, lane = 0, int(canvas.hits[pixel])
    while lane >= mesh_at(scene[index].mesh).block_count * LANES:
        lane -= mesh_at(scene[index].mesh).block_count * LANES
        index += 1
    return index, lane


@inner
def read_semantic(canvas: Canvas, sensor: Record, scene: Array, out: Array) -> None:
    for row in range(sensor.height):
        for column in range(sensor.width):
            index, _ = hit_at(canvas, sensor, scene, row, column)
            out[row * sensor.width + column] = scene[index].semantic_id if index >= 0 else 0


@inlined
def _texel(texture: Array, index: int, weight: float) -> Vec:
    return texture[3 * index] * weight, texture[3 * index + 1] * weight, texture[3 * index + 2] * weight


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


@inlined
def _weights(mesh: Record, lane: int, eye: Vec, ray: Vec) -> Vec:
    """The barycentric weights of the point where a ray, in the mesh's frame, meets a triangle."""
    blocks = array_at(mesh.blocks, mesh.block_count * BLOCK, np.float32)
    at = (lane >> 4) * BLOCK + (lane & 15)
    a, b = _from_eye(blocks, at, eye), _from_eye(blocks, at + 3 * LANES, eye)
    c = _from_eye(blocks, at + 6 * LANES, eye)
    u, v, w = abs(dot(ray, cross(b, c))), abs(dot(ray, cross(c, a))), abs(dot(ray, cross(a, b)))
    return scale((u, v, w), 1 / (u + v + w)) if u + v + w > 1e-300 else (1.0, 0.0, 0.0)


@inlined
def _blend(address: int, size: int, stride: int, corners: tuple[int, int, int], weights: Vec, k: int) -> float:
    """Component k of a vertex attribute, interpolated."""
    values = array_at(address, size * stride, np.float32)
    a, b = simd.element(values, corners[0] * stride + k), simd.element(values, corners[1] * stride + k)
    return a * weights[0] + b * weights[1] + simd.element(values, corners[2] * stride + k) * weights[2]


@inlined
def _blend3(address: int, size: int, corners: tuple[int, int, int], weights: Vec) -> Vec:
    x, y = _blend(address, size, 3, corners, weights, 0), _blend(address, size, 3, corners, weights, 1)
    return x, y, _blend(address, size, 3, corners, weights, 2)


@inner
def _shading_frame(body: Record, sensor: Record, instance: Record) -> tuple[Mat, Vec, Vec]:
    """In the mesh's frame: the map from (column, row, 1) to a ray, the eye, and the light."""
    (x, y, z), _, eye = projection(body, sensor, instance)
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    to_ray = (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])
    return to_ray, eye, unrotate(quat(instance.rotation), vec(instance.light))


@inner
def _shade(instance: Record, lane: int, frame: tuple[Mat, Vec, Vec], row: int, column: int) -> Vec:
    """Red, green and blue as whole numbers in 0..255."""
    to_ray, eye, light = frame
    mesh = mesh_at(instance.mesh)
    weights = _weights(mesh, lane, eye, apply(to_ray, (float(column), float(row), 1.0)))
    face = array_at(mesh.order, mesh.block_count * LANES, np.int32)[lane]
    faces = array_at(mesh.faces, (mesh.face_count, 3), np.int32)
    corners = faces[face, 0], faces[face, 1], faces[face, 2]

    materials = array_at(mesh.materials, mesh.material_count, MATERIAL)
    material = materials[array_at(mesh.face_materials, mesh.face_count, np.int32)[face]]
    albedo = (255.0, 255.0, 255.0)
    if material.texture:
        u = _blend(mesh.uv, mesh.vertex_count, 2, corners, weights, 0)
        albedo = _sample(material, u, _blend(mesh.uv, mesh.vertex_count, 2, corners, weights, 1))
    tint = _blend3(mesh.colors, mesh.vertex_count, corners, weights)

    normal, size = _blend3(mesh.normals, mesh.vertex_count, corners, weights), instance.scale
    normal = normal[0] / size[0], normal[1] / size[1], normal[2] / size[2]
    lit = instance.ambient + max(0.0, dot(normal, light)) / max(norm(normal), 1e-150)
    return (
        float(math.floor(min(albedo[0] * tint[0] * material.color[0] * lit, 255.0) + 0.5)),
        float(math.floor(min(albedo[1] * tint[1] * material.color[1] * lit, 255.0) + 0.5)),
        float(math.floor(min(albedo[2] * tint[2] * material.color[2] * lit, 255.0) + 0.5)),
    )


@inner
def color_at(canvas: Canvas, body: Record, sensor: Record, scene: Array, row: int, column: int) -> Vec:
    index, lane = hit_at(canvas, sensor, scene, row, column)
    if index < 0:
        return ZERO
    return _shade(scene[index], lane, _shading_frame(body, sensor, scene[index]), row, column)


@inner
def read_rgba(canvas: Canvas, body: Record, sensor: Record, scene: Array, out: Array) -> None:
    framed, frame = -1, ((ZERO, ZERO, ZERO), ZERO, ZERO)
    for row in range(sensor.height):
        for column in range(sensor.width):
            index, lane = hit_at(canvas, sensor, scene, row, column)
            if index >= 0 and index != framed:
                framed, frame = index, _shading_frame(body, sensor, scene[index])
            red, green, blue = _shade(scene[index], lane, frame, row, column) if index >= 0 else ZERO
            at = 4 * (row * sensor.width + column)
            out[at], out[at + 1], out[at + 2], out[at + 3] = int(red), int(green), int(blue), 255


@kernel
def render(episodes: Array, canvas: Canvas, worlds: tuple, index: int, images: tuple) -> None:
    """Render sensor `index` of the given episodes.

    `worlds` is (bodies, sensors, scenes), each with a leading episode axis. `images` is (depth, rgba,
    semantic), flat per episode; one with no episodes is skipped.
    """
    bodies, sensors, scenes = worlds
    depth, rgba, semantic = images
    for episode in episodes:
        body, sensor, scene = bodies[episode], sensors[episode, index], scenes[episode]
        draw(canvas, body, sensor, scene, len(rgba) + len(semantic) > 0)
        if len(depth):
            read_depth(canvas, sensor, 0.0, depth[episode])
        if len(rgba):
            read_rgba(canvas, body, sensor, scene, rgba[episode])
        if len(semantic):
            read_semantic(canvas, sensor, scene, semantic[episode])
