"""The frames that a run looks at in place of scenes: from a folder in Monty's layout, or given from Python."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.frames.frame import Frame
from monty_sim.frames.image_files import naming, read_pixels
from monty_sim.objects.download import data_folder

_FILE = re.compile(r"rgb_(\d+)\.png|depth_(\d+)\.data")
LAYOUT = "<n>_<object>/rgb_<v>.png and depth_<v>.data"


def _read_depth(path: Path, height: int, width: int) -> np.ndarray:
    try:
        if (size := path.stat().st_size) != (needed := 4 * height * width):
            raise InputError(f"{path} has {size:,} bytes, but float32 depths for {width}×{height} take {needed:,}")
        return np.fromfile(path, "<f4").reshape(height, width)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def camera_matrix(hfov: float, height: int, width: int, is_exact: bool) -> np.ndarray:
    """Monty takes the outer pixels' centres to lie on the frustum's edge."""
    focal = width / 2 / math.tan(math.radians(hfov) / 2)
    fx, fy = (focal, focal) if is_exact else (focal * (width - 1) / width, focal * (height - 1) / height)
    return np.array([[fx, 0, (width - 1) / 2], [0, fy, (height - 1) / 2], [0, 0, 1]])


class FrameFiles(NamedTuple):
    """A frame in Monty's layout, which says nothing of the camera."""

    folder: Path
    version: str
    hfov: float
    intrinsics: Any
    is_exact: bool

    def read(self) -> Frame:
        colour, path = self.folder / f"rgb_{self.version}.png", self.folder / f"depth_{self.version}.data"
        if (rgb := read_pixels(colour)).ndim != 3:
            raise InputError(f"{colour} must be an RGB or RGBA image, but it is grey")
        height, width = rgb.shape[:2]
        depth = _read_depth(path, height, width)
        with naming(path):
            return Frame(depth, rgb, self.intrinsics or camera_matrix(self.hfov, height, width, self.is_exact))


@dataclass(frozen=True)
class LabelledFrame:
    """A frame of an object. Files are read for each episode, so memory does not grow with their number."""

    object: str
    source: Frame | FrameFiles | str  # Or why it could not be read.

    def frame(self) -> Frame:
        if isinstance(self.source, str):
            raise InputError(self.source)
        return self.source.read() if isinstance(self.source, FrameFiles) else self.source

    def digest(self) -> str:
        """Of its images. The camera of files is a setting."""
        frame = self.frame()
        camera = b"" if isinstance(self.source, FrameFiles) else frame.intrinsics.tobytes()
        return hashlib.sha256(frame.depth.tobytes() + frame.rgb.tobytes() + camera).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels with its images, since a cluster's workers may lack the files."""
        try:
            return LabelledFrame, (self.object, self.frame())
        except InputError as error:
            return LabelledFrame, (self.object, str(error))


def frames_folder(config: Config) -> Path:
    return Path(config.frames.folder or data_folder() / "worldimages" / f"{config.frames.condition}_scenes")


def _in_folder(config: Config) -> dict[str, LabelledFrame]:
    """Folders are sorted as text, as in Monty, and the frames in each by number."""
    settings, folder, listed = config.frames, frames_folder(config), {}
    if not folder.is_dir():
        raise InputError(f"there is no folder of frames at {folder}; set frames.folder to one that holds {LAYOUT}")
    try:
        for scene in sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")):
            versions = {found[1] or found[2] for path in scene.iterdir() if (found := _FILE.fullmatch(path.name))}
            label = scene.name.partition("_")[2]
            if versions and not label:
                raise InputError(f"{scene} names no object; the layout is {LAYOUT}")
            for version in sorted(versions, key=lambda version: (int(version), version)):
                files = FrameFiles(scene, version, settings.hfov, settings.intrinsics, config.fixes.unprojection)
                listed[f"{scene.name}/{version}"] = LabelledFrame(label, files)
    except OSError as error:
        raise InputError(f"cannot list {error.filename}: {error.strerror}") from None
    if not listed:
        raise InputError(f"{folder} holds no frames; expected {LAYOUT}")
    return listed


def _given(library: Mapping[str, Any]) -> dict[str, LabelledFrame]:
    listed: dict[str, LabelledFrame] = {}
    for name, value in library.items():
        frames = value if isinstance(value, Sequence) else [value]
        if not (frames and all(isinstance(frame, Frame) for frame in frames)):
            raise InputError(f"in a library of frames, {name!r} must be a Frame or a list of them, not {value!r:.60}")
        listed |= {f"{name}/{index}": LabelledFrame(name, frame) for index, frame in enumerate(frames)}
    return listed


def holds_frames(library: Mapping[str, Any] | None) -> bool:
    """Of a library that was given, or of a run's objects."""
    return isinstance(library, dict) and any(
        isinstance(each, LabelledFrame | Frame | list | tuple) for each in library.values()
    )


def choose_frames(config: Config, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The run's frames in order, each under the name that its rows give as `frame`."""
    listed = _in_folder(config) if given is None else _given(given)
    if not config.objects:
        return listed
    labels = dict.fromkeys(each.object for each in listed.values())
    for name in config.objects:
        if name not in labels:
            raise InputError(f"no frame shows it: {unknown('object', name, labels)}")
    return {key: each for name in config.objects for key, each in listed.items() if each.object == name}
