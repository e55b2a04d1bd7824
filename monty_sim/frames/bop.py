"""Data sets in the layout of BOP, the benchmark for 6D object pose estimation. They are read a frame at a time."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.frame import Frame
from monty_sim.frames.image_files import (
    MILLIMETRE,
    Calibration,
    calibration_of,
    naming,
    read_frame,
    read_json,
    read_mask,
)
from monty_sim.frames.truth import Instance

CAMERAS, TRUTH, TRUTH_INFO, NAMES = "scene_camera.json", "scene_gt.json", "scene_gt_info.json", "names.json"
MASKS, MODELS = "mask_visib", "models"
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npy")


def plain_name(identity: int) -> str:
    return f"obj_{identity:06d}"


def id_in(name: str) -> int | None:
    """The id that a plain name stands for."""
    return int(name[4:]) if re.fullmatch(r"obj_[0-9]{6}", name) else None


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """A frame that is still in its files. With `masks` of None, objects are to be searched for."""

    colour: Path
    depth: Path
    camera: Calibration
    masks: list[Path] | None = None
    truth: list[Instance] | None = field(default=None, repr=False)  # In the order of the masks.
    scene: int = 0
    number: int = 0

    def read(self) -> tuple[Frame, list[np.ndarray] | None]:
        frame = read_frame(self.colour, self.depth, self.camera)
        return frame, None if self.masks is None else [read_mask(path, frame) for path in self.masks]


def _numbered(path: Path) -> dict[int, Any]:
    content = read_json(path)
    if odd := [key for key in content if not re.fullmatch(r"[0-9]{1,18}", key)]:
        raise InputError(f"the keys of {path} must be whole numbers, not {odd[0]!r}")
    return dict(sorted(((int(key), value) for key, value in content.items()), key=lambda item: item[0]))


def read_names(path: Path) -> dict[int, str]:
    names = _numbered(path)
    if not all(isinstance(name, str) and name for name in names.values()) or len({*names.values()}) < len(names):
        raise InputError(f"{path} must give each id a name of its own")
    return names


def _scenes(folder: Path) -> list[Path]:
    """Of a scene, a split, or a data set; of its splits, the only one or else the one for testing."""
    if (folder / CAMERAS).is_file():
        return [folder]
    if found := sorted(folder.glob(f"*/{CAMERAS}")):
        return [path.parent for path in found]
    splits = sorted({path.parents[1] for path in folder.glob(f"*/*/{CAMERAS}")})
    if not splits:
        raise InputError(f"{folder} is not a scene or data set in BOP's layout: it has no {CAMERAS}")
    if len(chosen := [split for split in splits if split.name.startswith("test")] or splits) > 1:
        raise InputError(f"{folder} has several splits; name the folder of one: {', '.join(map(str, chosen))}")
    return _scenes(chosen[0])


def _image(scene: Path, number: int, *kinds: str) -> Path:
    paths = [scene / kind / f"{number:06d}{suffix}" for kind in kinds for suffix in SUFFIXES]
    return next(filter(Path.is_file, paths), paths[0])


class DataSet:
    """The frames of a scene, a split or a whole data set. Masks are used if wanted and if every scene has them."""

    def __init__(self, folder: Path, use_masks: bool = True) -> None:
        self.scenes = _scenes(Path(os.path.abspath(folder)))
        places = [self.scenes[0], *self.scenes[0].parents[:2]]
        self.models = next((place / MODELS for place in places if any(place.glob(f"{MODELS}/obj_*.ply"))), None)
        self.names = next((read_names(place / NAMES) for place in places if (place / NAMES).is_file()), {})
        self.uses_masks = use_masks and all((scene / MASKS).is_dir() for scene in self.scenes)
        self.shown: set[str] = set()  # The objects that the truth names.
        self.count = 0
        for stored in self:  # A faulty table is reported before any work is done.
            self.count += 1
            self.shown.update(instance.object for instance in stored.truth or ())
        if not self.count:
            raise InputError(f"{folder} has no frames: its {CAMERAS} lists none")

    def name_of(self, identity: int) -> str:
        return self.names.get(identity, plain_name(identity))

    def _instances(self, entries: Any, details: Any) -> list[Instance]:
        try:
            rows = [
                (
                    int(entry["obj_id"]),
                    np.array(entry["cam_R_m2c"], float).reshape(3, 3),
                    np.array(entry["cam_t_m2c"], float).reshape(3) * MILLIMETRE,
                )
                for entry in entries
            ]
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError("it needs a list of obj_id, cam_R_m2c (nine numbers) and cam_t_m2c (three)") from None
        if not all(np.allclose(turn @ turn.T, np.eye(3), atol=0.05) and np.isfinite(at).all() for _, turn, at in rows):
            raise InputError("each cam_R_m2c must be a rotation, and each cam_t_m2c finite")
        try:
            shares = [None if details is None else float(details[i]["visib_fract"]) for i in range(len(rows))]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{TRUTH_INFO} must give each of its objects a visib_fract") from None
        return [
            Instance(self.name_of(identity), turn, at, None, share)
            for (identity, turn, at), share in zip(rows, shares, strict=True)
        ]

    def _masks(self, scene: Path, number: int, truth: list[Instance] | None) -> list[Path] | None:
        paths = (scene / MASKS / f"{number:06d}_{index:06d}.png" for index in itertools.count())
        listed = itertools.takewhile(Path.is_file, paths) if truth is None else itertools.islice(paths, len(truth))
        return list(listed) if self.uses_masks else None

    def __iter__(self) -> Iterator[StoredFrame]:
        for index, scene in enumerate(self.scenes):
            truths, details = (
                _numbered(scene / name) if (scene / name).is_file() else {} for name in (TRUTH, TRUTH_INFO)
            )
            identity = int(scene.name) if scene.name.isdecimal() else index
            for number, entry in _numbered(scene / CAMERAS).items():
                with naming(f"{scene / CAMERAS}, frame {number}"):
                    camera = calibration_of(entry)
                with naming(f"{scene / TRUTH}, frame {number}"):
                    truth = self._instances(truths[number], details.get(number)) if number in truths else None
                images = _image(scene, number, "rgb", "gray"), _image(scene, number, "depth")
                yield StoredFrame(*images, camera, self._masks(scene, number, truth), truth, identity, number)
