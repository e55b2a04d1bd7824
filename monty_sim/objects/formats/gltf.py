"""The triangles of a glTF 2.0 scene. Read here because trimesh drops samplers, uv sets and sparse accessors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.gltf_data import Document, Json, fractions
from monty_sim.objects.formats.gltf_materials import Materials
from monty_sim.objects.formats.gltf_skins import joint_matrices, skinned
from monty_sim.objects.formats.materials import fill_missing_colors, to_srgb
from monty_sim.objects.formats.parts import Part
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.polygons import strip_triangles

TRIANGLES, STRIP, FAN = 4, 5, 6  # The modes below these are points and lines.
MAX_NODES = 1_000_000
# Extensions that are read, or that change neither the shape nor its matt colour.
UNDERSTOOD = {"KHR_texture_transform", "KHR_mesh_quantization", "EXT_texture_webp", "KHR_lights_punctual"}
UNDERSTOOD |= {f"KHR_materials_{name}" for name in ("pbrSpecularGlossiness", "unlit", "specular", "ior")}


def read_gltf(content: bytes, path: Path, sources: Sources) -> list[Part]:
    """Return a part for each primitive that the file's scene draws, in the scene's frame."""
    document = Document(content, path, sources)
    _check_extensions(document)
    materials, nodes, parts = Materials(document), document.tree.get("nodes", ()), []
    parents = {child: index for index, node in enumerate(nodes) for child in node.get("children", ())}
    to_scene = partial(_to_scene, document, parents)
    joints_of = cache(lambda skin: joint_matrices(document, document.item("skins", skin), to_scene))
    for node, matrix, primitive in _drawn_primitives(document):
        weights = node.get("weights") or document.item("meshes", node["mesh"]).get("weights") or []
        part = _part(document, materials, primitive, weights)
        if node.get("skin") is None:
            parts.append(part.transformed(matrix))
        else:
            parts.append(skinned(document, part, primitive["attributes"], joints_of(node["skin"])))
    sources.leave_out(path, document.left_out)
    return parts


def _check_extensions(document: Document) -> None:
    """Refuse a file that needs what cannot be read, and note what else of it cannot be shown."""
    for name in document.tree.get("extensionsRequired", ()):
        if name not in UNDERSTOOD and not name.startswith(("KHR_materials_", "KHR_lights_")):
            raise InputError(f"it needs the glTF extension {name}, which cannot be read; export it without")
    document.left_out += [name for name in document.tree.get("extensionsUsed", ()) if name not in UNDERSTOOD]
    document.left_out += ["animations"] if document.tree.get("animations") else []


def _drawn_primitives(document: Document) -> list[tuple[Json, np.ndarray, Json]]:
    """Return the node, matrix and primitive of each that has triangles, which are counted before any is read."""
    drawn, count = [], 0
    for node, matrix in _nodes(document):
        for primitive in document.item("meshes", node["mesh"])["primitives"] if "mesh" in node else ():
            if (mode := primitive.get("mode", TRIANGLES)) < TRIANGLES:
                document.left_out.append("points and lines")
            elif "POSITION" in primitive["attributes"]:
                corners = document.item("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))
                if corners["count"] >= 3:
                    count += corners["count"] // 3 if mode == TRIANGLES else corners["count"] - 2
                    checks.check_triangle_count(count)
                    drawn.append((node, matrix, primitive))
    return drawn


def _nodes(document: Document) -> Iterator[tuple[Json, np.ndarray]]:
    """The nodes of the file's scene, each with its matrix to the scene's frame."""
    nodes = document.tree.get("nodes", [])
    if document.tree.get("scenes"):
        roots = document.item("scenes", document.tree.get("scene", 0)).get("nodes", [])
    else:
        roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", ())})
    waiting = [(index, np.eye(4), 0) for index in reversed(roots)]
    for _ in range(MAX_NODES + 1):
        if not waiting:
            return
        index, parent, depth = waiting.pop()
        node = document.item("nodes", index)
        if depth >= len(nodes):
            raise InputError("one of its nodes is its own ancestor")
        matrix = parent @ _matrix(node)
        yield node, matrix
        waiting += [(child, matrix, depth + 1) for child in reversed(node.get("children", ()))]
    raise InputError(f"its scene has over {MAX_NODES:,} nodes")


def _to_scene(document: Document, parents: dict[int, int], index: int) -> np.ndarray:
    """One node's matrix to the scene's frame."""
    matrix = np.eye(4)
    for _ in range(len(parents) + 1):
        matrix = _matrix(document.item("nodes", index)) @ matrix
        if index not in parents:
            return matrix
        index = parents[index]
    raise InputError("one of its nodes is its own ancestor")


def _matrix(node: Json) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", (1, 1, 1))
    matrix[:3, 3] = node.get("translation", (0, 0, 0))
    return matrix


def _faces(document: Document, primitive: Json, count: int) -> np.ndarray:
    indices = document.array(primitive["indices"]).ravel() if "indices" in primitive else np.arange(count)
    indices = checks.indices("faces", indices, (None,), count, "vertices")
    if primitive.get("mode") == STRIP:
        return strip_triangles(indices)
    if primitive.get("mode") == FAN:
        return np.stack([np.full(len(indices) - 2, indices[0]), indices[1:-1], indices[2:]], axis=1)
    return indices[: len(indices) // 3 * 3].reshape(-1, 3)


def _part(document: Document, materials: Materials, primitive: Json, weights: list[float]) -> Part:
    attributes = primitive["attributes"]
    count = document.item("accessors", attributes["POSITION"])["count"]

    def attribute(name: str, width: int) -> np.ndarray:
        """Its values, with the morph targets added at the weights that the file gives them."""
        values = document.array(attributes[name])[:, :width]
        values = fractions(values) if name == "COLOR_0" else values.astype(float)
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and name in target:
                values = values + float(weight) * document.array(target[name])[:, :width]
        return checks.numbers(name, values, (count, width))

    normals = attribute("NORMAL", 3) if "NORMAL" in attributes else None
    paint = fill_missing_colors(attribute("COLOR_0", 3)) if "COLOR_0" in attributes else None
    colors = None if paint is None else to_srgb(paint)
    part = Part(attribute("POSITION", 3), _faces(document, primitive, count), normals, None, colors)
    if "material" not in primitive:
        return part
    spec = materials.read(primitive["material"])
    if spec.textured and spec.uv_name in attributes:
        uv = attribute(spec.uv_name, 2) @ spec.uv_matrix[:, :2].T + spec.uv_matrix[:, 2]
        return replace(part, uv=uv, material=spec.textured)
    if spec.textured:
        document.left_out.append(f"a texture on faces without {spec.uv_name}")
    return replace(part, material=spec.plain) if paint is None else replace(part, colors=to_srgb(paint * spec.factor))
