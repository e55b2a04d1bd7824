"""One mesh file in any format, as the arguments of a `Mesh`.

trimesh reads all but OBJ. It passes over what it cannot read, so that is looked for here first.
"""

import codecs
import io
import json
import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from monty_sim.errors import InputError
from monty_sim.objects import checks
from monty_sim.objects.from_trimesh import image_of, mesh_arguments
from monty_sim.objects.images import own_size_limit
from monty_sim.objects.mtl import read_materials
from monty_sim.objects.obj import parse_obj
from monty_sim.objects.sources import Sources

SUFFIXES = (".obj", ".glb", ".gltf", ".ply", ".stl")
TEXTURE = "texture_map.png"  # For an OBJ file that names none.
HARMLESS_EXTENSIONS = ("KHR_materials_", "KHR_lights_", "EXT_texture_webp")

logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read_file(path: Path, sources: Sources) -> dict[str, Any]:
    content = sources.read(path)
    if content is None:
        raise InputError("the file is missing")
    suffix = Path(path.name.removesuffix(".orig")).suffix.lower()
    if suffix == ".obj":
        obj = parse_obj(content)
        materials, face_materials = read_materials(obj, path.parent, TEXTURE, sources)
        arrays = {name: getattr(obj, name) for name in ("vertices", "faces", "normals", "uv", "colors")}
        return arrays | {"materials": materials, "face_materials": face_materials}
    if suffix not in SUFFIXES:
        raise InputError(f"the formats that can be read are {', '.join(SUFFIXES)}")
    if not content:
        raise InputError("the file is empty")
    try:
        return _read_with_trimesh(content.removeprefix(codecs.BOM_UTF8), suffix[1:], _Neighbours(path, sources))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # trimesh fails in any way on a damaged file.
        raise InputError(f"it is truncated or damaged, or no {suffix[1:].upper()} file ({error!r:.80})") from None


class _Neighbours:
    """The files that a mesh file names, as trimesh asks for them. Only local files are ever read."""

    def __init__(self, path: Path, sources: Sources) -> None:
        self.path, self.sources, self.missing = path, sources, list[str]()

    def get(self, name: str) -> bytes:
        found = self.sources.find(self.path.parent, unquote(name)) or self.sources.find(self.path.parent, name)
        if found is None:
            self.missing.append(unquote(name))
            raise InputError(f"the file {unquote(name)} that it names is missing")
        return found[1]

    __getitem__ = get


def _read_with_trimesh(content: bytes, kind: str, neighbours: _Neighbours) -> dict[str, Any]:
    import trimesh

    promised = {"glb": _check_gltf, "gltf": _check_gltf, "ply": _check_ply, "stl": _check_stl}[kind](
        content, neighbours
    )
    with own_size_limit():
        scene = trimesh.load_scene(io.BytesIO(content), kind, resolver=neighbours, process=False)  # type: ignore[arg-type]
    for name in neighbours.missing:
        neighbours.sources.warn(f"{neighbours.path} names the texture {name}, which is missing")
    meshes = [mesh for mesh in scene.geometry.values() if isinstance(mesh, trimesh.Trimesh)]
    if kind == "ply" and sum(len(mesh.faces) for mesh in meshes) < promised:
        raise InputError(f"it is truncated: its header promises {promised:,} faces")
    textured = sum(image_of(getattr(mesh.visual, "material", None)) is not None for mesh in meshes)
    if kind.startswith("gl") and textured < promised and not neighbours.missing:
        raise InputError("a texture is damaged, or compressed in a way that cannot be read, such as Basis or KTX2")
    if kind == "ply" and neighbours.missing:
        for mesh in meshes:
            mesh.visual = trimesh.visual.ColorVisuals(mesh)
    return mesh_arguments(scene)


def _check_gltf(content: bytes, neighbours: _Neighbours) -> int:
    """Answer how many of its primitives have a texture."""
    is_binary = content.startswith(b"glTF")
    tree = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")] if is_binary else content)
    for name in tree.get("extensionsRequired", ()):
        if not name.startswith(HARMLESS_EXTENSIONS):
            raise InputError(f"it needs the glTF extension {name}, which cannot be read; export it without")
    if "KHR_texture_transform" in tree.get("extensionsUsed", ()):
        neighbours.sources.warn(f"{neighbours.path}: ignoring KHR_texture_transform, so its textures may be misplaced")
    if any("sparse" in accessor for accessor in tree.get("accessors", ())):
        raise InputError("it has sparse accessors, which cannot be read; export it without")
    primitives = [primitive for mesh in tree.get("meshes", ()) for primitive in mesh["primitives"]]
    if any(primitive.get("mode") == 6 for primitive in primitives):
        raise InputError("it has triangle fans, which cannot be read; export it as triangles")
    primitives = [primitive for primitive in primitives if primitive.get("mode", 4) >= 4]
    corners = (tree["accessors"][each.get("indices", each["attributes"]["POSITION"])]["count"] for each in primitives)
    checks.check_triangle_count(sum(corners) // 3)
    materials = (tree["materials"][each["material"]] for each in primitives if "material" in each)
    return sum("baseColorTexture" in material.get("pbrMetallicRoughness", {}) for material in materials)


def _check_ply(content: bytes, _: _Neighbours) -> int:
    """Answer how many faces its header promises."""
    found = re.search(rb"(?m)^element face (\d+)", content[:65536])
    checks.check_triangle_count(count := int(found[1]) if found else 0)
    return count


def _check_stl(content: bytes, _: _Neighbours) -> int:
    count = int.from_bytes(content[80:84], "little")
    if len(content) != 84 + 50 * count:
        if b"endsolid" not in content[-1024:].lower():
            raise InputError("it is truncated, or no STL file")
        count = content.count(b"endfacet")
    checks.check_triangle_count(count)
    return count
