"""The ways in which a folder holds objects. Each layout lists {name: (path, reader)} without reading a mesh."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.files import SUFFIXES, read_file
from monty_sim.objects.folders.cache import Reader
from monty_sim.objects.folders.metadata import HABITAT_SUFFIX, METADATA, Alignment, metadata_of, read_alignment
from monty_sim.objects.folders.units import LARGEST_LIKELY
from monty_sim.objects.formats.materials import TEXTURE
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.normals import unit
from monty_sim.objects.mesh import Mesh

MESH = "textured.obj"
MODELS_INFO = "models_info.json"  # It marks the `models` folder of a BOP data set, which is in millimetres.

Listing = dict[str, tuple[Path, Reader]]


def _placed(arguments: dict[str, Any], alignment: Alignment) -> Mesh:
    """Return the mesh with each vertex v moved to scale * rotation^-1 (v - origin)."""
    origin, rotation, scale = alignment
    vertices = (arguments["vertices"] - origin) @ rotation * scale
    normals = unit(arguments["normals"] @ rotation / scale)
    faces = arguments["faces"] if scale.prod() > 0 else arguments["faces"][:, ::-1]
    return Mesh(**arguments | {"vertices": vertices, "normals": normals, "faces": faces})


def read_object(path: Path, sources: Sources) -> Mesh:
    """A mesh file, placed by <its name>.metadata.json beside it, or else by the folder's metadata.json."""
    mesh = _placed(read_file(path, sources), read_alignment(metadata_of(path, sources), sources))
    # One of BOP's models may be in metres already, as after a metadata.json.
    if sources.read(path.with_name(MODELS_INFO)) is not None and np.ptp(mesh.bounds, axis=0).max() > LARGEST_LIKELY:
        return mesh._changed(f"{mesh.digest}/1000", vertices=mesh.vertices / 1000)
    return mesh


def read_habitat_object(path: Path, sources: Sources) -> Mesh:
    """The render asset of a Habitat object config: centred, with its `up` turned to Y and its `front` to -Z."""
    config = sources.read_json(path)
    if not isinstance(name := config.get("render_asset"), str):
        raise InputError("it names no render_asset")
    # An .orig file is the asset before its textures were compressed.
    assets = [folder / f"{name}{end}" for folder in (path.parent, path.parent.parent) for end in (".orig", "")]
    asset = next((asset for asset in assets if sources.read(asset) is not None), None)
    if asset is None:
        raise InputError(f"its render asset {name} is missing")
    arguments = read_file(asset, sources)
    up, front, scale = (
        checks.floats(key, config.get(key, default), (3,)).astype(float)
        for key, default in (("up", (0, 1, 0)), ("front", (0, 0, -1)), ("scale", (1, 1, 1)))
    )
    axes = unit(np.array([np.cross(front, up), up, -front]))
    if not np.allclose(axes @ axes.T, np.eye(3), atol=1e-3) or not scale.all():
        raise InputError("its up and front must be at right angles, and its scale must not be zero")
    centre = (arguments["vertices"].min(axis=0) + arguments["vertices"].max(axis=0)) / 2
    units = checks.floats("units_to_meters", [config.get("units_to_meters", 1)], (1,))
    return _placed(arguments, Alignment(centre, axes.T, scale * units))


def _mesh_files(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in SUFFIXES)
    return [path for path in files if not path.name.startswith(".") and not path.is_dir()]


def _subfolders(folder: Path) -> Listing:
    """Monty's layout, or a subfolder with one mesh file. One that lacks its mesh is listed, to say so when used."""
    found: Listing = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith(".") and os.access(child, os.R_OK):
            files, inner = _mesh_files(child), child / "meshes"  # The latter as in Google Scanned Objects.
            if not files and os.path.isdir(inner) and os.access(inner, os.R_OK):
                files = _mesh_files(inner)
            files = [path for path in files if path.name.lower() == MESH] or files
            if len(files) == 1 or any(os.path.lexists(child / name) for name in (TEXTURE, METADATA)):
                found[child.name] = files[0] if len(files) == 1 else child / MESH, read_object
    return found


def _habitat(folder: Path) -> Listing:
    paths = sorted([*folder.glob(f"*{HABITAT_SUFFIX}"), *folder.glob(f"configs/*{HABITAT_SUFFIX}")])
    full = {path.name.removesuffix(HABITAT_SUFFIX): path for path in paths if not path.name.startswith(".")}
    short = {name: re.sub(r"^\d+[_-](?=.)", "", name) for name in full}  # 025_mug is mug; 065-a_cups is a_cups.
    uses = Counter(short.values())
    return {short[name] if uses[short[name]] == 1 else name: (path, read_habitat_object) for name, path in full.items()}


def find_objects(folder: Path) -> Listing:
    """A loose file is named by its stem, or by its whole name where that would clash."""
    if found := _habitat(folder):
        return found
    files, found = _mesh_files(folder), _subfolders(folder)
    if [path.name for path in files] == [MESH] and not found:
        return {folder.resolve().name: (files[0], read_object)}
    uses = Counter([*found, *(path.stem for path in files)])
    return found | {path.stem if uses[path.stem] == 1 else path.name: (path, read_object) for path in files}
