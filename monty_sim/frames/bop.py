"""Data sets in the layout of BOP, the benchmark for 6D object pose estimation. They are read a frame at a time."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError, unknown
from monty_sim.frames.bop_tables import TargetList, is_rotation, read_names, read_numbered, read_targets
from monty_sim.frames.camera_files import calibration_of
from monty_sim.frames.frame import NEAREST, Frame, Instance
from monty_sim.frames.image_files import MILLIMETRE, Calibration, naming, read_frame, read_mask

CAMERAS, TRUTH, TRUTH_INFO, NAMES = "scene_camera", "scene_gt", "scene_gt_info", "names.json"
MASKS, SCORING_MODELS = "mask_visib", "models_eval"
MODELS = ("models", "models_cad", "models_reconst", SCORING_MODELS)  # The first that is there is learned.
TARGETS = ("test_targets_bop19.json", "test_targets_bop24.json")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npy", ".exr")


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
    targets: dict[str, int] | None = None  # How many instances of each object are to be found, if a list says.

    def read(self) -> tuple[Frame, list[np.ndarray] | None]:
        frame = read_frame(self.colour, self.depth, self.camera)
        return frame, None if self.masks is None else [read_mask(path, frame) for path in self.masks]


def _scenes(folder: Path) -> list[Path]:
    """Of a scene, a split, or a data set; of its splits, the only one or else the one for testing."""
    if any(folder.glob(cameras := f"{CAMERAS}*.json")):
        return [folder]
    if found := sorted({path.parent for path in folder.glob(f"*/{cameras}")}):
        return found
    splits = sorted({path.parents[1] for path in folder.glob(f"*/*/{cameras}")})
    if not splits:
        raise InputError(f"{folder} is not a scene or data set in BOP's layout: it has no {CAMERAS}.json")
    if len(chosen := [split for split in splits if split.name.startswith("test")] or splits) > 1:
        raise InputError(f"{folder} has several splits; name the folder of one: {', '.join(map(str, chosen))}")
    return _scenes(chosen[0])


def _sensor(scene: Path, chosen: str | None) -> str | None:
    """The one whose name ends the scene's files and folders, or None for those with plain names."""
    if chosen is None and (scene / f"{CAMERAS}.json").is_file():
        return None
    sensors = sorted(path.stem.removeprefix(f"{CAMERAS}_") for path in scene.glob(f"{CAMERAS}_*.json"))
    if chosen is not None and chosen not in sensors:
        raise InputError(f"--sensor: {unknown('sensor', chosen, sensors)}")
    asked = sensors if chosen is None else [chosen]
    if not (usable := [name for name in asked if (scene / f"depth_{name}").is_dir()]):
        raise InputError(f"{scene} has no folder of depth images for the sensor {' or '.join(asked) or 'it names'}")
    if len(usable) > 1:
        raise InputError(f"{scene} has several sensors; choose one with --sensor: {', '.join(usable)}")
    return usable[0]


def _word(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", text) or "unnamed"


class DataSet:
    """The frames of a scene, a split or a whole data set. Masks are used if wanted and if every scene has them.

    `targets` is the file that lists what to find; True stands for the data set's own, and False for everything.
    """

    def __init__(
        self,
        folder: Path,
        use_masks: bool = True,
        sensor: str | None = None,
        targets: Path | bool = True,
        is_cropped: bool = False,
    ) -> None:
        self.scenes, self._is_cropped = _scenes(Path(os.path.abspath(folder))), is_cropped
        self.sensor = _sensor(self.scenes[0], sensor)
        self._places = [self.scenes[0], *self.scenes[0].parents[:2]]
        self.models, self.scoring_models = self._models(*MODELS), self._models(SCORING_MODELS)
        self.names = read_names(path) if (path := self._file(NAMES)) else {}
        own = self._file(*TARGETS) if targets and self.scenes[0].parent.name.startswith("test") else None
        self.targets_file = targets if isinstance(targets, Path) else own
        self.targets: TargetList | None = read_targets(self.targets_file) if self.targets_file else None
        self.uses_masks = use_masks and all(self._path(scene, MASKS).is_dir() for scene in self.scenes)
        self.shown: set[str] = set()  # The objects that are scored.
        self.count = 0
        for stored in self:  # A faulty table is reported before any work is done.
            self.count += 1
            names = {instance.object for instance in stored.truth or ()}
            self.shown |= names if stored.targets is None else names & stored.targets.keys()
        if not self.count and self.targets_file:
            raise InputError(f"{self.targets_file} lists no frame of {folder}; --targets none takes every frame")
        if not self.count:
            raise InputError(f"{folder} has no frames: its {CAMERAS}.json lists none")

    def _file(self, *names: str) -> Path | None:
        return next(filter(Path.is_file, (place / name for place in self._places for name in names)), None)

    def _models(self, *names: str) -> Path | None:
        folders = (place / name for place in self._places for name in names)
        return next((folder for folder in folders if any(folder.glob("obj_*.ply"))), None)

    def _path(self, scene: Path, name: str, suffix: str = "") -> Path:
        return scene / (f"{name}_{self.sensor}{suffix}" if self.sensor else name + suffix)

    def _image(self, scene: Path, number: int, *kinds: str) -> Path:
        paths = [self._path(scene, kind) / f"{number:06d}{suffix}" for kind in kinds for suffix in SUFFIXES]
        return next(filter(Path.is_file, paths), paths[0])

    def results_name(self) -> str:
        """<method>_<data set>-<split>[-<type>].csv, from which BOP's toolkit learns what to evaluate."""
        split = self.scenes[0].parent
        words = map(_word, [split.parent.name, *split.name.split("_", 1)])
        return f"monty-sim{'-true-masks' * self.uses_masks}_{'-'.join(words)}.csv"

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
        if not all(is_rotation(turn) and np.isfinite(at).all() for _, turn, at in rows):
            raise InputError("each cam_R_m2c must be a rotation, and each cam_t_m2c finite")
        if rows and (farthest := max(np.linalg.norm(at) for *_, at in rows)) < 2 * NEAREST:
            raise InputError(
                f"no cam_t_m2c is longer than {farthest / MILLIMETRE:.3g}, so they seem to be in metres; "
                "give them in millimetres"
            )
        try:
            shares = [None if details is None else float(details[i]["visib_fract"]) for i in range(len(rows))]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{TRUTH_INFO}.json must give each of its objects a visib_fract") from None
        return [
            Instance(self.name_of(identity), turn, at, None, share)
            for (identity, turn, at), share in zip(rows, shares, strict=True)
        ]

    def _masks(self, scene: Path, number: int, truth: list[Instance] | None) -> list[Path]:
        paths = (self._path(scene, MASKS) / f"{number:06d}_{index:06d}.png" for index in itertools.count())
        return list(itertools.takewhile(Path.is_file, paths) if truth is None else itertools.islice(paths, len(truth)))

    def __iter__(self) -> Iterator[StoredFrame]:
        for index, scene in enumerate(self.scenes):
            cameras, poses, infos = (self._path(scene, name, ".json") for name in (CAMERAS, TRUTH, TRUTH_INFO))
            truths, details = (read_numbered(path) if path.is_file() else {} for path in (poses, infos))
            identity = int(scene.name) if scene.name.isdecimal() else index
            for number, entry in read_numbered(cameras).items():
                if self.targets is not None and (identity, number) not in self.targets:
                    continue
                with naming(f"{cameras}, frame {number}"):
                    camera = calibration_of(entry)._replace(is_cropped=self._is_cropped)
                with naming(f"{poses}, frame {number}"):
                    truth = self._instances(truths[number], details.get(number)) if number in truths else None
                images = self._image(scene, number, "rgb", "gray"), self._image(scene, number, "depth")
                masks = self._masks(scene, number, truth) if self.uses_masks else None
                counts = self.targets[identity, number] if self.targets else None
                targets = {self.name_of(key): count for key, count in counts.items()} if counts else None
                yield StoredFrame(*images, camera, masks, truth, identity, number, targets)
