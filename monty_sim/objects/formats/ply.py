"""PLY meshes: polygons, colours by vertex or by face, and textures as MeshLab names them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.images import texture_of
from monty_sim.objects.formats.materials import PLAIN, TEXTURE, FileMaterial, fill_missing_colors
from monty_sim.objects.formats.parts import Part, is_painted, split_by_material
from monty_sim.objects.formats.ply_elements import Column, read_elements
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.polygons import strip_triangles, triangulate
from monty_sim.objects.geometry.topology import unique_rows

COLOR_NAMES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
UV_NAMES = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")

Element = dict[str, Column]


def read_ply(content: bytes, path: Path, sources: Sources) -> list[Part]:
    elements, comments = read_elements(content)
    drawn = "face" if "face" in elements else "tristrips"
    if drawn not in elements:
        return []
    vertex, face = elements["vertex"], elements[drawn]
    sources.leave_out(path, [f"its {name} element" for name in elements if name not in ("vertex", drawn, "camera")])
    if any("alpha" in each and _fractions(each["alpha"].values).min() < 1 for each in (vertex, face)):
        sources.leave_out(path, ["transparency (alpha)"])

    points = checks.floats("vertices", np.stack([vertex[axis].values for axis in "xyz"], axis=1), (None, 3))
    listed = face.get("vertex_index") or face["vertex_indices"]
    if listed.lengths is None:
        raise InputError("its vertex_indices are not a list")
    row = np.arange(len(listed.lengths)).repeat(listed.lengths)  # Of each corner.
    if drawn == "face":
        corners = _polygons(points, listed.values, listed.lengths)
        sources.leave_out(path, ["faces with fewer than three corners"] if listed.lengths.min() < 3 else [])
    else:
        corners = _strips(listed.values, row)
    if not len(corners):
        return []
    faces = checks.indices("faces", listed.values[corners], (None, 3), len(points), "vertices")
    whole = Part(points, faces, _table(vertex, "nx ny nz"), _table(vertex, *UV_NAMES), _colors(vertex))
    rows, has_uv = row[corners[:, 0]], np.full(len(listed.lengths), whole.uv is not None)

    if (face_colors := _colors(face)) is not None and (is_painted(face_colors) or whole.colors is None):
        if is_painted(whole.colors):
            sources.leave_out(path, ["face colours where it has vertex colours"])
        else:
            whole = _with_corner_values(whole, "colors", face_colors[rows].repeat(3, axis=0))
    texcoord = face.get("texcoord")
    if texcoord and texcoord.lengths is not None and (is_full := texcoord.lengths == 2 * listed.lengths).any():
        has_uv, uv = is_full, np.zeros((len(row), 2))
        uv[has_uv[row]] = texcoord.values[has_uv.repeat(texcoord.lengths)].reshape(-1, 2)
        whole = _with_corner_values(whole, "uv", uv[corners.ravel()])

    materials = _materials(comments, whole, path, sources)
    numbers = face["texnumber"].values.astype(int) if "texnumber" in face else np.zeros(len(has_uv), int)
    if materials and numbers.max() >= len(materials):
        raise InputError(f"a face has texture number {numbers.max()}, which no TextureFile comment names")
    numbers = np.where(has_uv & (numbers >= 0) & (numbers < len(materials)), numbers, len(materials))
    return split_by_material(whole, [*materials, PLAIN], numbers[rows], path, sources)


def _polygons(points: np.ndarray, indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Triangles, as places in `indices`."""
    kept, sizes = np.flatnonzero((sizes >= 3).repeat(sizes)), sizes[sizes >= 3]
    checks.check_triangle_count(int((sizes - 2).sum()))
    if (sizes == 3).all():
        return kept.reshape(-1, 3)
    return kept[triangulate(points[checks.indices("faces", indices[kept], (None,), len(points), "vertices")], sizes)]


def _strips(indices: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Triangles, as places in `indices`. A strip ends with its row or at a -1."""
    checks.check_triangle_count(len(indices) // 2)
    strips = np.split(np.arange(len(indices)), np.flatnonzero((indices < 0) | (np.diff(row, prepend=0) > 0)))
    return np.concatenate([strip_triangles(strip[indices[strip] >= 0]) for strip in strips])


def _table(element: Element, *choices: str) -> np.ndarray | None:
    """The first of these sets of properties that the element has, side by side."""
    for names in map(str.split, choices):
        if all(name in element for name in names):
            return np.stack([element[name].values for name in names], axis=1)
    return None


def _fractions(values: np.ndarray) -> np.ndarray:
    """Colours from 0 to 1. Whatever their type, many writers count to 255."""
    highest = values.max()
    full = 1 if values.dtype.kind == "f" and highest < 2 else 255 if highest < 256 else 65535
    return (values / full).clip(0, 1)


def _colors(element: Element) -> np.ndarray | None:
    table = _table(element, *COLOR_NAMES)
    colors = None if table is None else fill_missing_colors(table)
    return None if colors is None else _fractions(colors)


def _with_corner_values(part: Part, name: str, values: np.ndarray) -> Part:
    """The part with an attribute that is given for each corner. A vertex is copied where its corners differ."""
    corner, numbers = unique_rows(np.column_stack([part.faces.ravel(), values]))
    part = part.select(part.faces.ravel()[corner], numbers.reshape(-1, 3))
    return replace(part, uv=values[corner]) if name == "uv" else replace(part, colors=values[corner])


def _materials(comments: list[str], whole: Part, path: Path, sources: Sources) -> list[FileMaterial]:
    """One for each texture, in the order that a face's `texnumber` counts."""
    named = (re.match(r"(?i)TextureFile\s+(.+)", comment) for comment in comments)
    names = [match[1].replace("<this>", path.stem) for match in named if match]
    if whole.uv is None:
        sources.leave_out(path, [f"{name} on faces without texture coordinates" for name in names])
        return []
    materials = []
    for name in names or ([] if is_painted(whole.colors) else [TEXTURE]):
        if found := sources.find(path.parent, name):
            materials.append(FileMaterial(texture=texture_of(f"the texture {found[0].name}", found[1])))
        elif names:
            materials.append(PLAIN)
            sources.lacks(path, f"texture {name}", is_painted(whole.colors))
        else:
            sources.warn(f"{path} has texture coordinates, but no TextureFile comment and no {TEXTURE} beside it")
    return materials
