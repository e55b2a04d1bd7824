"""The tables that a data set in BOP's layout has besides those of its scenes: names, targets and models_info.json."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.image_files import MILLIMETRE, naming
from monty_sim.frames.pose_errors import symmetry_set, transform
from monty_sim.objects.folders.units import LARGEST_LIKELY
from monty_sim.storage import read_json

TargetList = dict[tuple[int, int], dict[int, int] | None]  # By scene and frame: how many of each object, if it says.


class ModelInfo(NamedTuple):
    """In metres."""

    diameter: float | None
    symmetries: np.ndarray


def read_numbered(path: Path) -> dict[int, Any]:
    content = read_json(path)
    if odd := [key for key in content if not re.fullmatch(r"[0-9]{1,18}", key)]:
        raise InputError(f"the keys of {path} must be whole numbers, not {odd[0]!r}")
    return {int(key): content[key] for key in sorted(content, key=int)}


def read_names(path: Path) -> dict[int, str]:
    names = read_numbered(path)
    if not all(isinstance(name, str) and name for name in names.values()) or len({*names.values()}) < len(names):
        raise InputError(f"{path} must give each id a name of its own")
    return names


def is_rotation(matrix: np.ndarray) -> bool:
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=0.05)


def read_targets(path: Path) -> TargetList:
    """BOP's list of 2019 names the objects in each frame, and that of 2024 only the frames."""
    targets: TargetList = {}
    for index, entry in enumerate(read_json(path, list)):
        keys = ["scene_id", "im_id"] + ["obj_id", "inst_count"] * (isinstance(entry, dict) and "obj_id" in entry)
        if not (isinstance(entry, dict) and all(isinstance(entry.get(key), int) and entry[key] >= 0 for key in keys)):
            raise InputError(f"{path}, entry {index}: it needs whole numbers for {', '.join(keys)}")
        frame = entry["scene_id"], entry["im_id"]
        counts = {entry["obj_id"]: entry["inst_count"]} if "obj_id" in entry else {}
        targets[frame] = (targets.get(frame) or {}) | counts or None
    return targets


def _symmetries(entry: dict[str, Any], unit: float) -> np.ndarray:
    try:
        discrete = np.array(entry.get("symmetries_discrete", []), float).reshape(-1, 4, 4)
        lines = [[each["axis"], each["offset"]] for each in entry.get("symmetries_continuous", [])]
        continuous = np.array(lines, float).reshape(len(lines), 2, 3)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError("a discrete symmetry needs 16 numbers, and a continuous one an axis and an offset") from None
    if not all(np.isfinite(each).all() and is_rotation(each[:3, :3]) and not each[3, :3].any() for each in discrete):
        raise InputError("each discrete symmetry must be a rigid 4×4 matrix, by rows")
    if not (np.isfinite(continuous).all() and continuous[:, 0].any(axis=1).all()):
        raise InputError("each continuous symmetry must be finite, with an axis that is not 0")
    return symmetry_set(transform(discrete[:, :3, :3], discrete[:, :3, 3] * unit), continuous * [[1], [unit]])


def read_models_info(path: Path) -> dict[int, ModelInfo]:
    """It is in millimetres; or in metres, like its meshes, if no object would otherwise be over about 5 mm across."""
    entries, infos = read_numbered(path), {}
    for identity, entry in entries.items():
        size = entry.get("diameter", 1) if isinstance(entry, dict) else None
        if not (isinstance(size, int | float) and 0 < size < 1e9):
            raise InputError(f"{path}, object {identity}: it must be a JSON object, and its diameter a number above 0")
    sizes = {identity: entry["diameter"] for identity, entry in entries.items() if "diameter" in entry}
    unit = 1.0 if sizes and max(sizes.values()) <= LARGEST_LIKELY * 3**0.5 else MILLIMETRE
    for identity, entry in entries.items():
        with naming(f"{path}, object {identity}"):
            infos[identity] = ModelInfo(sizes[identity] * unit if identity in sizes else None, _symmetries(entry, unit))
    return infos
