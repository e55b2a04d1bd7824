"""A camera's calibration, from numbers or from the files of BOP, Open3D, RealSense and ROS."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from monty_sim.errors import InputError
from monty_sim.frames.image_files import MILLIMETRE, Calibration, naming, read_pixels
from monty_sim.storage import read_json

_CAMERA_FORMS = "fx,fy,cx,cy or the nine numbers of a camera matrix"
_MATRIX_KEYS = ("cam_K", "intrinsic_matrix", "projection_matrix", "P", "p", "camera_matrix", "K", "k")
_PROJECTIONS = _MATRIX_KEYS[2:5]  # ROS gives the matrix of its undistorted images as the left of a 3×4 one.


def _matrix(entry: dict[str, Any]) -> np.ndarray:
    key = next((key for key in _MATRIX_KEYS if key in entry), None)
    centre = ("ppx", "ppy") if "ppx" in entry else ("cx", "cy")
    if key is None and not entry.keys() >= {"fx", "fy", *centre}:
        raise InputError(
            "a camera needs cam_K (BOP), intrinsic_matrix (Open3D), camera_matrix or K (ROS), "
            "or else fx and fy with cx and cy or with ppx and ppy (RealSense)"
        )
    given = entry[key] if key else [entry["fx"], 0, entry[centre[0]], 0, entry["fy"], entry[centre[1]], 0, 0, 1]
    try:
        numbers = np.array(given["data"] if isinstance(given, dict) else given, float)
        matrix = numbers.reshape(3, 4 if key in _PROJECTIONS else 3)[:, :3]
    except (KeyError, TypeError, ValueError, OverflowError):
        count = "twelve" if key in _PROJECTIONS else "nine"
        raise InputError(f"{key} must be {count} numbers" if key else "fx, fy, cx and cy must be numbers") from None
    return matrix.T if key == "intrinsic_matrix" and not matrix[:2, 2].any() else matrix  # Open3D lists columns.


def calibration_of(entry: Any) -> Calibration:
    """From what a camera file holds, or from an entry of BOP's scene_camera.json."""
    entry = entry if isinstance(entry, dict) else {}
    matrix, scale = _matrix(entry), entry.get("depth_scale")
    if scale is not None:
        if not isinstance(scale, int | float) or not 0 < scale < 1e9:
            raise InputError(f"depth_scale must be a number above 0, not {scale!r}")
        # Open3D gives the units in a metre, RealSense the metres in a unit, and BOP the millimetres.
        scale = 1 / scale if "intrinsic_matrix" in entry else scale if "ppx" in entry else scale * MILLIMETRE
    height, width = (entry.get(key, entry.get(f"image_{key}")) for key in ("height", "width"))
    return Calibration(matrix, scale, None if height is None or width is None else (height, width))


def _read_yaml(path: Path) -> Any:
    """The first document, since a dump of a ROS topic has one for each message."""
    try:
        return next(yaml.safe_load_all(path.read_bytes()), None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def read_calibration(given: str, depth: Path) -> Calibration:
    """From numbers, or a file of them. In a scene_camera.json, the depth image's name says which frame's."""
    path, text = Path(given).expanduser(), given
    if (suffix := path.suffix.lower()) in (".json", ".yaml", ".yml"):
        content = read_json(path) if suffix == ".json" else _read_yaml(path)
        if isinstance(content, dict):  # Open3D's file of a camera with its pose has the matrix under "intrinsic".
            content = content.get(depth.stem.lstrip("0") or "0", content.get("intrinsic", content))
        with naming(path):
            return calibration_of(content)
    if suffix == ".npy":
        return Calibration(read_pixels(path))
    if len(given) < 256 and path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(4096)
    try:
        numbers = [float(word) for word in re.findall(r"[^\s,;\[\]]+", text)]
    except ValueError:
        numbers = []
    if len(numbers) == 4:
        return calibration_of(dict(zip(("fx", "fy", "cx", "cy"), numbers, strict=True)))
    if len(numbers) != 9:
        raise InputError(f"the intrinsics must be {_CAMERA_FORMS}, or a file of them, not {given!r}")
    return Calibration(np.array(numbers))
