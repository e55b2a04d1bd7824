"""Monty's folder layout: <name>/textured.obj, with an optional .mtl, texture_map.png and metadata.json."""

import json
import os
from pathlib import Path

import numpy as np

from monty_sim.errors import InputError, unknown
from monty_sim.objects import checks
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.mtl import read_materials
from monty_sim.objects.normals import unit
from monty_sim.objects.obj import parse_obj
from monty_sim.objects.sources import Reader, Sources

MESH, TEXTURE, METADATA = "textured.obj", "texture_map.png", "metadata.json"
METADATA_DEFAULTS = {"refpos": [0, 0, 0], "refquat": [1, 0, 0, 0], "scale": [1, 1, 1]}


def find_objects(folder: Path) -> dict[str, tuple[Path, Reader]]:
    """The folder's objects. One without its mesh is listed too, so that using it says what is missing."""
    return {
        child.name: (child / MESH, read_object)
        for child in sorted(folder.iterdir())
        if any(os.path.lexists(child / name) for name in (MESH, TEXTURE, METADATA))
    }


def read_object(path: Path, sources: Sources) -> Mesh:
    """The OBJ file at `path`, with each vertex v moved to scale * R(refquat)^-1 (v - refpos)."""
    content = sources.read(path)
    if content is None:
        raise InputError("the file is missing")
    refpos, rotation, scale = _read_metadata(path.with_name(METADATA), sources)
    obj = parse_obj(content)
    materials, face_materials = read_materials(obj, path.parent, TEXTURE, sources)
    return Mesh(
        (obj.vertices - refpos) @ rotation * scale,
        obj.faces if scale.prod() > 0 else obj.faces[:, ::-1],
        unit(obj.normals @ rotation / scale),
        obj.uv,
        obj.colors,
        materials,
        face_materials,
    )


def _read_metadata(path: Path, sources: Sources) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """refpos, the matrix of refquat, and the scale."""
    content = sources.read(path)
    try:
        given = {} if content is None else json.loads(content)
    except ValueError as error:
        raise InputError(f"{METADATA} is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f"{METADATA} must hold a JSON object")
    for key in sorted(given.keys() - METADATA_DEFAULTS.keys()):
        sources.warn(f"{path}: ignoring the {unknown('key', key, METADATA_DEFAULTS)}")
    if isinstance(given.get("scale"), int | float):
        given["scale"] = [given["scale"]] * 3

    values = []
    for key, default in METADATA_DEFAULTS.items():
        value = default if given.get(key) is None else given[key]
        checks.floats(f"{key} in {METADATA}", value, (len(default),))
        values.append(np.array(value, np.float64))
    refpos, refquat, scale = values
    if not np.linalg.norm(refquat) > 0:
        raise InputError(f"refquat in {METADATA} is a zero quaternion")
    if not scale.all():
        raise InputError(f"scale in {METADATA} must not be zero")

    from scipy.spatial.transform import Rotation

    return refpos, Rotation.from_quat(refquat, scalar_first=True).as_matrix(), scale
