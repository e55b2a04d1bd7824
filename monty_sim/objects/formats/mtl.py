"""The materials of an OBJ file: diffuse colours and textures from its .mtl files."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.images import texture_of
from monty_sim.objects.formats.materials import PLAIN, TEXTURE, FileMaterial, Wrap, to_srgb
from monty_sim.objects.formats.obj import Obj, without_comment
from monty_sim.objects.formats.parts import is_painted
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.formats.text import decode, join_continued, plain_nans

# An option such as "-s 1 1 1" or "-clamp on". Any number of them may precede a texture's file name.
MAP_OPTION = re.compile(r"-(\w+)\s+((?:(?<=imfchan )\w+\s+|(?<=type )\w+\s+|(?:[-+]?[.\d][-+.\deE]*|on|off)\s+)+)")
KEYWORDS = r"(?i:newmtl|K[adse]|N[is]|T[fr]|d|illum|map_\w+|bump|disp|decal|norm|refl)"
OTHER_MAPS = ("map_", "bump", "disp", "decal", "norm", "refl")


class Definition(NamedTuple):
    library: Path
    statements: dict[str, str]  # By keyword, in lower case.
    is_linear: bool = False  # Blender writes its colours so; other tools write sRGB.


def read_materials(obj: Obj, path: Path, sources: Sources) -> list[FileMaterial]:
    """One for each of the materials that `obj` uses. A texture shows untinted, as it does in MuJoCo.

    Monty ignores .mtl files, so `TEXTURE` serves an object's only material and any that is undefined.
    """
    folder = path.parent
    definitions, missing = _read_libraries(obj.libraries, folder, sources)
    if len(definitions) == 1 and not any(name for name, _ in obj.materials):
        definitions[""] = next(iter(definitions.values()))

    @functools.cache
    def textured(start: Path, statement: str) -> FileMaterial | None:
        options, name = _split_options(statement)
        if (found := sources.find(start, name)) is None:
            return None
        sources.leave_out(path, [f"the texture option -{key}" for key in ("mm", "t") if key in options])
        wrap: Wrap = "clamp" if options.get("clamp") == ["on"] else "repeat"
        scale, offset = (
            tuple(map(float, [*options.get(key, ()), default, default][:2]))
            for key, default in (("s", "1"), ("o", "0"))
        )
        texture = texture_of(f"the texture {found[0].name}", found[1])
        return FileMaterial(None, texture, (wrap, wrap), uv_scale=scale, uv_offset=offset)

    materials = []
    for name, has_uv in obj.materials:
        definition = definitions.get(name, Definition(path, {}))
        library, statements, _ = definition
        sources.leave_out(library, _left_out(statements, has_uv))
        material = textured(library.parent, statements["map_kd"]) if has_uv and "map_kd" in statements else None
        lacks_texture = material is None and has_uv and "map_kd" in statements
        if material is None and has_uv and (name not in definitions or len(obj.materials) == 1):
            material = textured(folder, TEXTURE)
        if lacks_texture:
            texture = _split_options(statements["map_kd"])[1]
            sources.lacks(library, f"texture {texture}", material is not None or is_painted(obj.whole.colors))
        if material is None and name not in definitions:
            if missing:
                sources.lacks(path, f"material file {missing[0]}", is_painted(obj.whole.colors))
            elif name and definitions:
                sources.warn(f"{path} uses the material {name}, which is not defined")
            elif has_uv and obj.whole.colors is None:
                sources.warn(f"the texture {folder / TEXTURE} is missing")
        materials.append(material or (_plain(definition) if "kd" in statements else PLAIN))
    return materials


def _split_options(statement: str) -> tuple[dict[str, list[str]], str]:
    """The options of a map statement, and its file name."""
    options = {}
    while option := MAP_OPTION.match(statement):
        options[option[1]], statement = option[2].split(), statement[option.end() :]
    return options, statement


def _left_out(statements: dict[str, str], has_uv: bool) -> list[str]:
    names = [key for key in statements if key.startswith(OTHER_MAPS) and statements[key] != statements.get("map_kd")]
    if "map_d" in statements or re.match(r"0?\.\d|0$", statements.get("d", "1")):
        names.append("transparency")
    if re.search("[1-9]", statements.get("ke", "")):
        names.append("emitted light (Ke)")
    if "map_kd" in statements and not has_uv:
        names.append(f"{statements['map_kd']} on faces without texture coordinates")
    return names


def _read_libraries(lines: list[str], folder: Path, sources: Sources) -> tuple[dict[str, Definition], list[str]]:
    """The first definition of each name, and the files that are missing."""
    definitions: dict[str, Definition] = {}
    missing = []
    # A line may name several files, and a name may hold spaces.
    for name in dict.fromkeys(name for line in lines for name in re.split(r"(?i)(?<=\.mtl)\s+", line)):
        found = sources.find(folder, name)
        if found is None:
            missing.append(name)
            continue
        statements: dict[str, str] = {}
        text = join_continued(decode(plain_nans(found[1])), KEYWORDS)
        for keyword, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*)", text):
            if keyword == "newmtl":
                statements = {}
                definition = Definition(found[0], statements, text.startswith("# Blender"))
                definitions.setdefault(without_comment(rest), definition)
            else:
                statements[keyword.lower()] = without_comment(rest)
    return definitions, missing


def _plain(definition: Definition) -> FileMaterial:
    kd = definition.statements["kd"]
    try:
        color = np.broadcast_to(np.array(kd.partition("#")[0].split()[:3], float), 3)
    except ValueError:
        raise InputError(f"'Kd {kd[:60]}' in {definition.library.name} is not a colour") from None
    if not np.isfinite(color).all():
        return PLAIN
    return FileMaterial(tuple(to_srgb(color) if definition.is_linear else color.clip(0, 1)))
