"""metadata.json, which gives a mesh file its origin, its orientation and its scale."""

import difflib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monty_sim.errors import InputError, unknown
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.geometry import checks

METADATA = "metadata.json"
HABITAT_SUFFIX = ".object_config.json"
METADATA_DEFAULTS = {"refpos": [0, 0, 0], "refquat": [1, 0, 0, 0], "scale": [1, 1, 1]}


class Alignment(NamedTuple):
    origin: np.ndarray
    rotation: np.ndarray  # A matrix.
    scale: np.ndarray


def metadata_of(mesh: Path, sources: Sources) -> Path:
    """<its name>.metadata.json beside a mesh file if there is one, or else the folder's metadata.json."""
    own = mesh.with_suffix(f".{METADATA}")
    return own if sources.read(own) is not None else mesh.with_name(METADATA)


def read_alignment(path: Path, sources: Sources) -> Alignment:
    """Return what a metadata file says, with defaults for what it leaves out."""
    given = sources.read_json(path)
    for key in sorted(given.keys() - METADATA_DEFAULTS.keys()):
        # A misspelt key would leave the mesh misplaced. Any other is for another tool.
        if near := difflib.get_close_matches(key.lower(), METADATA_DEFAULTS, cutoff=0.75):
            raise InputError(f"{path.name} has the unknown key {key!r}; did you mean {near[0]!r}?")
        sources.warn(f"{path}: ignoring the {unknown('key', key, METADATA_DEFAULTS)}")
    if isinstance(given.get("scale"), int | float):
        given["scale"] = [given["scale"]] * 3

    values = []
    for key, default in METADATA_DEFAULTS.items():
        value = default if given.get(key) is None else given[key]
        checks.floats(f"{key} in {path.name}", value, (len(default),))
        values.append(np.array(value, np.float64))
    refpos, refquat, scale = values
    if not np.linalg.norm(refquat) > 0:
        raise InputError(f"refquat in {path.name} is a zero quaternion")
    if not scale.all():
        raise InputError(f"scale in {path.name} must not be zero")

    from scipy.spatial.transform import Rotation

    return Alignment(refpos, Rotation.from_quat(refquat, scalar_first=True).as_matrix(), scale)
