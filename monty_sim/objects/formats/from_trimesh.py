"""A trimesh mesh or scene as the arguments of one `Mesh`."""

from dataclasses import replace
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.images import texture_of
from monty_sim.objects.formats.materials import fill_missing_colors
from monty_sim.objects.formats.parts import WHITE, Part, concatenate
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.material import GREY, Material


def _material_index(material: Any, part: Part, found: dict[Any, Material]) -> int:
    """Return the place in `found` of ours for trimesh's material, and add it if it is new. A texture shows untinted."""
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and part.uv is not None:
        if (key := id(image)) not in found:
            found[key] = Material(texture=texture_of("a texture in the mesh", image))
        return list(found).index(key)
    color = getattr(material, "baseColorFactor", getattr(material, "diffuse", None))
    plain = GREY if part.colors is None and material is None else WHITE
    rgb: Any = plain if color is None else tuple(np.divide(color[:3], 255))
    found.setdefault(rgb, Material(rgb))
    return list(found).index(rgb)


def _paint(visual: Any) -> np.ndarray | None:
    """Colours by vertex or by face, from 0 to 1."""
    if visual.kind in ("vertex", "face"):
        colors = visual.vertex_colors if visual.kind == "vertex" else visual.face_colors
    elif (colors := getattr(visual, "vertex_attributes", {}).get("color")) is None:
        return None
    if (colors := fill_missing_colors(np.asarray(colors)[:, :3])) is None:
        return None
    return colors / np.iinfo(colors.dtype).max if colors.dtype.kind == "u" else colors.clip(0, 1)


def _part(mesh: Any, matrix: np.ndarray) -> Part:
    vertices = checks.floats("vertices", mesh.vertices, (None, 3))
    faces = checks.indices("faces", mesh.faces, (None, 3), len(vertices), "vertices")
    uv, colors = getattr(mesh.visual, "uv", None), _paint(mesh.visual)
    normals = mesh.vertex_normals if "vertex_normals" in mesh._cache else None  # Only a file's own.
    part = Part(vertices, faces, normals, None if uv is None else np.asarray(uv)[:, :2])
    if colors is not None and mesh.visual.kind == "face":  # Each face gets vertices of its own.
        part, colors = part.select(faces.ravel(), np.arange(faces.size).reshape(-1, 3)), colors.repeat(3, axis=0)
    return replace(part, colors=colors).transformed(matrix)


def mesh_arguments(source: Any) -> dict[str, Any]:
    """Return the arguments of a `Mesh` for all the triangles of a trimesh mesh or scene."""
    import trimesh

    if isinstance(source, trimesh.Scene):
        nodes = (source.graph[node] for node in source.graph.nodes_geometry)
        placed = [(source.geometry[name], matrix) for matrix, name in nodes]
    elif isinstance(source, trimesh.parent.Geometry):
        placed = [(source, np.eye(4))]
    else:
        raise InputError(f"expected a trimesh mesh or scene, not a {type(source).__name__}")
    placed = [(mesh, matrix) for mesh, matrix in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
    if not placed:
        raise InputError("the mesh has no triangles; points and lines cannot be drawn")
    checks.check_triangle_count(sum(len(mesh.faces) for mesh, _ in placed))
    parts, face_materials, found = [], [], dict[Any, Material]()
    for mesh, matrix in placed:
        parts.append(part := _part(mesh, matrix))
        material, chosen = getattr(mesh.visual, "material", None), getattr(mesh.visual, "face_materials", None)
        indices = [_material_index(each, part, found) for each in getattr(material, "materials", [material])]
        face_materials.append(np.take(indices, np.zeros(len(part.faces), int) if chosen is None else chosen))
    return concatenate(parts) | {"materials": list(found.values()), "face_materials": np.concatenate(face_materials)}
