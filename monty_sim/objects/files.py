"""One mesh file in any format, as the arguments of a `Mesh`."""

import codecs
from pathlib import Path
from typing import Any

from monty_sim.errors import InputError
from monty_sim.objects.formats.gltf import read_gltf
from monty_sim.objects.formats.mtl import read_materials
from monty_sim.objects.formats.obj import parse_obj
from monty_sim.objects.formats.parts import Part, join, split_by_material
from monty_sim.objects.formats.ply import read_ply
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.formats.stl import read_stl


def _read_obj(content: bytes, path: Path, sources: Sources) -> list[Part]:
    obj = parse_obj(content)
    sources.leave_out(path, obj.left_out)
    return split_by_material(obj.whole, read_materials(obj, path, sources), obj.face_materials, path, sources)


READERS = {".obj": _read_obj, ".glb": read_gltf, ".gltf": read_gltf, ".ply": read_ply, ".stl": read_stl}
SUFFIXES = tuple(READERS)


def read_file(path: Path, sources: Sources) -> dict[str, Any]:
    """Return the arguments of a `Mesh`, from the reader for the file's suffix."""
    content = sources.read(path)
    if content is None:
        raise InputError("the file is missing")
    suffix = Path(path.name.removesuffix(".orig")).suffix.lower()
    if suffix not in READERS:
        raise InputError(f"the formats that can be read are {', '.join(SUFFIXES)}")
    if not content:
        raise InputError("the file is empty")
    try:
        return join(READERS[suffix](content.removeprefix(codecs.BOM_UTF8), path, sources))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Any key, index, type or length in a damaged file may be wrong.
        raise InputError(f"it is truncated or damaged, or no {suffix[1:].upper()} file ({error!r:.80})") from None
