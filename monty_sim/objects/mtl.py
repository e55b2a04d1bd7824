"""The materials of an OBJ file: diffuse colours and textures from its .mtl files."""

import functools
import re
from pathlib import Path

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.images import texture_of
from monty_sim.objects.mesh import GREY, Material
from monty_sim.objects.obj import Obj, decode, without_comment
from monty_sim.objects.sources import Sources

# Options such as "-s 1 1 1" or "-clamp on", which may precede a texture's file name.
MAP_OPTIONS = re.compile(r"^(?:-(?:imfchan|type)\s+\w+\s+|-\w+\s+(?:(?:[-+.\d]+|on|off)\s+)+)+")

Definition = tuple[Path, dict[str, str]]  # The .mtl file, and one material's statements by keyword.


def read_materials(obj: Obj, folder: Path, default_texture: str, sources: Sources) -> tuple[list[Material], np.ndarray]:
    """The materials that `obj` uses, and each face's. A texture shows alone, untinted, as it does in MuJoCo.

    Monty ignores .mtl files, so `default_texture` serves an object's only material and any that is undefined.
    """
    definitions, missing = _read_libraries(obj.libraries, folder, sources)

    @functools.cache
    def textured(start: Path, name: str) -> Material | None:
        found = sources.find(start, name)
        return found and Material(texture=texture_of(found[0].name, found[1]))

    materials = []
    for name, has_uv in obj.materials:
        library, statements = definitions.get(name, (folder, {}))
        material = None
        if has_uv and "map_kd" in statements:
            file = MAP_OPTIONS.sub("", statements["map_kd"])
            material = textured(library.parent, file)
            if material is None:
                sources.warn(f"{library} names the texture {file}, which is missing")
        if material is None and has_uv and (name not in definitions or len(obj.materials) == 1):
            material = textured(folder, default_texture)
        if material is None and name not in definitions:
            if missing:
                sources.warn(f"the material file {folder / missing[0]} is missing")
            elif has_uv:
                sources.warn(f"the texture {folder / default_texture} is missing")
        if material is None and "kd" in statements:
            material = _plain(statements["kd"], library)
        materials.append(material or (Material(GREY) if obj.colors is None else Material()))
    distinct = list(dict.fromkeys(materials))  # Those with the same texture are one.
    return distinct, np.array([distinct.index(material) for material in materials])[obj.face_materials]


def _read_libraries(lines: list[str], folder: Path, sources: Sources) -> tuple[dict[str, Definition], list[str]]:
    """The definitions by name, and the files that are missing."""
    definitions: dict[str, Definition] = {}
    missing = []
    # A line may name several files, and a name may hold spaces.
    for name in dict.fromkeys(name for line in lines for name in re.split(r"(?i)(?<=\.mtl)\s+", line)):
        found = sources.find(folder, name)
        if found is None:
            missing.append(name)
            continue
        statements: dict[str, str] = {}
        for keyword, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*)", decode(found[1])):
            if keyword == "newmtl":
                statements = {}
                definitions[without_comment(rest)] = found[0], statements
            else:
                statements[keyword.lower()] = without_comment(rest)
    return definitions, missing


def _plain(kd: str, library: Path) -> Material:
    try:
        red, green, blue = np.broadcast_to(np.array(kd.partition("#")[0].split()[:3], float), 3).clip(0, 1)
        return Material((red, green, blue))
    except ValueError:
        raise InputError(f"'Kd {kd[:60]}' in {library.name} is not a colour") from None
