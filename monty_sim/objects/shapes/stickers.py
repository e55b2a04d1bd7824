"""Putting an image on a mesh. The shape stays as it is.

The mesh is cut along the image's edges, and the faces between the cuts get a texture of their own: the image, laid
over the colours that they had. *Sticker coordinates* go from -1 to 1 across and up the image, and then give the height
towards the viewer in metres.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.errors import InputError
from monty_sim.objects.formats.images import texture_of
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.normals import area_vectors, unit
from monty_sim.objects.mesh import Material, Mesh

LEAST_TEXELS, MOST_TEXELS = 128, 1024  # Along a sticker's longer side.
LEAST_FACING = 0.05  # The cosine below which a face is too steep to take a sticker.
ON_EDGE = 1e-5  # In sticker coordinates.
POINT, NORMAL, UV, COLOR, STICKER = slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 11), slice(11, 14)


class Sticker(NamedTuple):
    image: np.ndarray  # (H, W, 4) uint8
    width: float  # Metres.
    offset: np.ndarray  # (2,): right and up from the middle of the bounding box, as the viewer sees it.
    side: np.ndarray  # (3,): the unit vector towards the viewer.
    turn: float  # Degrees anticlockwise.


class _CutMesh(NamedTuple):
    vertices: np.ndarray  # (V, 14): the columns from POINT to STICKER
    faces: np.ndarray  # (F, 3)
    face_materials: np.ndarray  # (F,)


def _rgba(image: Any) -> np.ndarray:
    from PIL import Image

    if isinstance(image, str | os.PathLike):
        return texture_of(f"the sticker {os.fspath(image)}", Path(image).expanduser(), "RGBA")
    if isinstance(image, Image.Image):
        return texture_of("the sticker", image, "RGBA")
    if not (
        isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] in ((3,), (4,)) and image.size
    ):
        raise InputError("a sticker must be an image file, a Pillow image, or a uint8 array of (height, width, 3 or 4)")
    return texture_of("the sticker", Image.fromarray(image), "RGBA")


def checked_sticker(image: Any, width: float, offset: ArrayLike, side: ArrayLike, turn: float) -> Sticker:
    width, turn = (
        checks.floats(f"a sticker's {name}", [value], (1,)).item() for name, value in (("width", width), ("turn", turn))
    )
    towards = checks.floats("a sticker's side", side, (3,)).astype(float)
    if width < 1e-6 or not towards.any():
        raise InputError("a sticker needs a positive width, and a side that is not zero")
    return Sticker(_rgba(image), width, checks.floats("a sticker's offset", offset, (2,)), unit(towards[None])[0], turn)


def _sticker_coordinates(mesh: Mesh, sticker: Sticker) -> np.ndarray:
    upright = np.cross((0, 1, 0), sticker.side)
    right = upright / np.linalg.norm(upright) if np.linalg.norm(upright) > 1e-6 else np.array([1.0, 0, 0])
    seen = (mesh.vertices - mesh.bounds.mean(axis=0)) @ np.stack([right, np.cross(sticker.side, right), sticker.side]).T
    turned = (seen[:, :2] - sticker.offset) @ (1, 1j) * np.exp(-1j * np.radians(sticker.turn)) / (sticker.width / 2)
    rows, columns = sticker.image.shape[:2]
    return np.column_stack([turned.real, turned.imag * columns / rows, seen[:, 2]])


def _are_facing(cut: _CutMesh, faces: np.ndarray, side: np.ndarray) -> np.ndarray:
    return unit(area_vectors(cut.vertices[:, POINT], cut.faces[faces])) @ side > LEAST_FACING


def _cut(cut: _CutMesh, column: int, at: float, side: np.ndarray) -> _CutMesh:
    """Split the faces under the sticker where they cross a plane. Their neighbours split too, so no crack opens."""
    vertices, faces, materials = cut
    ends = np.stack([faces, np.roll(faces, -1, axis=1)])  # (2, F, 3): the edges.
    gaps = vertices[:, column] - at
    signs = np.sign(gaps) * (np.abs(gaps) > ON_EDGE)
    face, edge = np.nonzero(signs[ends[0]] * signs[ends[1]] < 0)
    low, high = np.where(gaps[ends[0, face, edge]] < 0, ends[:, face, edge], ends[::-1, face, edge])
    crossings = vertices[low] + (gaps[low] / (gaps[low] - gaps[high]))[:, None] * (vertices[high] - vertices[low])
    corners = vertices[faces[face], STICKER][..., :2]
    is_under = ((corners.min(axis=1) < 1) & (corners.max(axis=1) > -1)).all(axis=1) & _are_facing(cut, face, side)
    places = np.unique(crossings[:, POINT], axis=0, return_inverse=True)[1]
    wanted = np.isin(places, places[is_under])
    middles = np.full(faces.shape, -1)  # The new vertex on each edge.
    middles[face[wanted], edge[wanted]] = len(vertices) + np.arange(wanted.sum())
    for _ in range(2):  # A face has at most two edges that cross, and each round splits one.
        split = middles.max(axis=1) >= 0
        order = (middles[split].argmax(axis=1)[:, None] + range(3)) % 3
        (a, b, c), (ab, bc, ca) = (np.take_along_axis(each[split], order, 1).T for each in (faces, middles))
        none = np.full_like(a, -1)
        faces = np.concatenate([faces[~split], np.column_stack([a, ab, c]), np.column_stack([ab, b, c])])
        middles = np.concatenate(
            [middles[~split], np.column_stack([none, none, ca]), np.column_stack([none, bc, none])]
        )
        materials = np.concatenate([materials[~split], materials[split], materials[split]])
    return _CutMesh(np.concatenate([vertices, crossings[wanted]]), faces, materials)


def _nearest_faces(corners: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For faces (F, 3, 3) of column, row and height: the covered texels, the top face at each, and its weights."""
    low = np.ceil(corners[..., :2].min(axis=1) - 0.01).clip(0).astype(int)
    spans = (np.floor(corners[..., :2].max(axis=1) + 0.01).clip(max=size - 1).astype(int) - low + 1).clip(0)
    counts = spans.prod(axis=1)
    face = np.repeat(np.arange(len(corners)), counts)
    row, column = np.divmod(np.arange(len(face)) - (np.cumsum(counts) - counts)[face], spans[face, 0])
    row, column = row + low[face, 1], column + low[face, 0]
    inverses = np.linalg.pinv(np.concatenate([corners[..., :2], np.ones((len(corners), 3, 1))], axis=2))
    weights = np.einsum("nk,nkj->nj", np.column_stack([column, row, np.ones(len(row))]), inverses[face])
    inside = np.flatnonzero(weights.min(axis=1) > -1e-4)
    inside = inside[np.argsort(-np.einsum("nk,nk->n", weights[inside], corners[face[inside], :, 2]), kind="stable")]
    texels, first = np.unique((row * size[0] + column)[inside], return_index=True)
    return texels, face[inside[first]], weights[inside[first]]


def _albedo(points: np.ndarray, material_numbers: np.ndarray, materials: tuple[Material, ...]) -> np.ndarray:
    """From 0 to 255, at points that have the columns of a `_CutMesh`."""
    colors = 255 * points[:, COLOR]
    for number in np.unique(material_numbers):
        own = material_numbers == number
        colors[own] = materials[number]._tinted(colors[own], points[own, UV])
    return colors


def _resized(image: np.ndarray) -> np.ndarray:
    from PIL import Image

    size = np.array(image.shape[1::-1])
    size = (size * np.clip(size.max(), LEAST_TEXELS, MOST_TEXELS) / size.max()).round().clip(2).astype(int)
    return np.asarray(Image.fromarray(image).resize(tuple(size.tolist()), Image.Resampling.BILINEAR))


def _painted(cut: _CutMesh, materials: tuple[Material, ...], sticker: Sticker) -> tuple[np.ndarray, np.ndarray]:
    """The faces that the viewer sees within the sticker's edges, and their texture."""
    from scipy.ndimage import distance_transform_edt

    image = _resized(sticker.image)
    size, coordinates = np.array(image.shape[1::-1]), cut.vertices[:, STICKER]
    within = np.flatnonzero((np.abs(coordinates[:, :2]) < 1 + 2 * ON_EDGE).all(axis=1)[cut.faces].all(axis=1))
    within = within[_are_facing(cut, within, sticker.side)]
    corners = coordinates[cut.faces[within]]
    corners[..., :2] = (corners[..., :2] * (1, -1) + 1) / 2 * (size - 1)
    texels, top, weights = _nearest_faces(corners, size)
    if not len(texels):
        raise InputError("the sticker misses the mesh; check its offset and side")
    points = np.einsum("nk,nkj->nj", weights, cut.vertices[cut.faces[within[top]]])
    under = _albedo(points, cut.face_materials[within[top]], materials)
    found = np.full(image.shape[:2], -1)  # Each texel's point; a bare texel takes the nearest one.
    found.flat[texels] = np.arange(len(texels))
    found = found[tuple(distance_transform_edt(found < 0, return_distances=False, return_indices=True))]
    texture = under[found] + image[..., 3:] / 255 * (image[..., :3] - under[found])
    # A face smaller than a texel may be the top one at none, and is then judged by its height.
    column, row, height = corners.mean(axis=1).T
    gap = points[found[row.round().astype(int), column.round().astype(int)], STICKER][:, 2] - height
    is_seen = gap < sticker.width / size[0] / LEAST_FACING / 4
    is_seen[top] = True
    return within[is_seen], texture.round().clip(0, 255).astype(np.uint8)


def apply_sticker(mesh: Mesh, sticker: Sticker) -> Mesh:
    columns = mesh.vertices, mesh.normals, mesh.uv, mesh.colors, _sticker_coordinates(mesh, sticker)
    cut = _CutMesh(np.column_stack(columns), mesh.faces, mesh.face_materials)
    for column in (STICKER.start, STICKER.start + 1):
        cut = _cut(_cut(cut, column, -1, sticker.side), column, 1, sticker.side)
    covered, texture = _painted(cut, mesh.materials, sticker)
    used, corners = np.unique(cut.faces[covered], return_inverse=True)
    copies, size = cut.vertices[used], np.array(texture.shape[1::-1])
    copies[:, UV], copies[:, COLOR] = 0.5 + copies[:, STICKER][:, :2] / 2 * (size - 1) / size, 1
    cut.faces[covered] = len(cut.vertices) + corners.reshape(-1, 3)
    cut.face_materials[covered] = len(mesh.materials)
    vertices = np.concatenate([cut.vertices, copies])
    return Mesh.prepared(
        vertices=vertices[:, POINT],
        faces=cut.faces,
        normals=unit(vertices[:, NORMAL]),
        uv=vertices[:, UV],
        colors=vertices[:, COLOR].clip(0, 1),
        materials=[*mesh.materials, Material(texture=texture)],
        face_materials=cut.face_materials,
    )
