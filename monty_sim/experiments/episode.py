"""An episode, and how a config lays its episodes out."""

import hashlib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames.patches import FACING
from monty_sim.config.classes import find_class, is_users
from monty_sim.config.presets import NUMENTA_LAB, OBJECT_SETS
from monty_sim.config.schema import Config
from monty_sim.config.sections import Pluggable
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.gazes import check_settings
from monty_sim.experiments.shots import Shot, choose_shots, holds_frames
from monty_sim.experiments.staging import beside, centred
from monty_sim.frames.frame import Frame
from monty_sim.objects import BUILT_IN, ObjectLibrary, WorldObject
from monty_sim.objects.download import data_folder, default_folders
from monty_sim.positioning import GetGoodView, Procedure
from monty_sim.sticker_sets import WITH_STICKERS
from monty_sim.world.environment import Environment
from monty_sim.world.geometry import mesh_address
from monty_sim.world.scene import Light, Placement, Scene
from monty_sim.world.values import Camera, Pose, Vec


@dataclass(eq=False)
class Episode:
    """One object in the world until a terminal condition. `row` becomes its line of episodes.csv."""

    number: int
    epoch: int
    key: str  # "<seed>-<mode>-<number>": everything random in the episode follows from it.
    object: str
    rotation: Vec  # Extrinsic x, y, z degrees.
    world: Environment | None = None  # As it starts; None if it could not be built.
    row: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    finished: bool = False
    data: dict[str, Any] = field(default_factory=dict)  # What the experiment gathered; hooks may add to it.
    frame: Frame | None = None  # In a run on frames: what it looks at. Its world is then empty.
    start: str | tuple[int, int] = "centre"  # Where in the frame it looks first, as `frames.start` says it.

    @property
    def seed(self) -> int:
        return monty_seed(self.key)

    @property
    def target(self) -> Placement:
        if self.frame is not None:
            raise InputError("an episode on a frame has no target whose pose is known")
        assert self.world is not None and self.world.primary_target is not None
        return self.world.primary_target

    @cached_property
    def orientation(self) -> np.ndarray:
        """The target's rotation as a matrix, from the object to the world."""
        return Rotation.from_quat(self.target.rotation, scalar_first=True).as_matrix()

    def random(self, purpose: str) -> np.random.Generator:
        """A fresh generator that depends on the episode and the purpose alone."""
        return np.random.default_rng(np.frombuffer(hashlib.sha256(f"{self.key}-{purpose}".encode()).digest(), "<u4"))


def monty_seed(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[-4:], "big")


def build(settings: Pluggable, *arguments: Any, **defaults: Any) -> Any:
    """An instance of the user's class that the settings name."""
    kind = find_class(settings.name)
    try:
        return kind(*arguments, **defaults | settings.args)
    except TypeError as error:
        raise InputError(f"cannot make {kind.__name__} from the arguments {settings.args}: {error}") from error


class Chosen(dict[str, WorldObject]):
    """A library that is already a run's objects, in order and with their textures swapped."""


def with_default_folders(config: Config) -> Config:
    """A run that names its objects but no folder looks in Monty's data folder."""
    pretrains = config.frames.are_stored and config.mode == "eval" and not config.model
    if config.folders or not (pretrains or (config.objects and not config.frames.are_stored)):
        return config
    is_lab = set(config.objects) <= set(NUMENTA_LAB) if config.objects else bool(config.frames.condition)
    labs = [data_folder() / "mujoco" / "numenta_lab", data_folder() / "numenta_lab"]
    found = [folder for folder in labs if folder.is_dir()][:1] if is_lab else default_folders()
    if config.objects and WITH_STICKERS.issuperset(config.objects):
        found = [each for each in [data_folder() / "mujoco" / "objects" / "compositional_objects"] if each.is_dir()]
    return config.model_copy(update={"folders": [str(folder.absolute()) for folder in found]})


def subjects(config: Config, library: Mapping[str, Any] | None) -> tuple[Config, dict[str, Any], Mapping[str, Any]]:
    """The config with its default folders, the run's objects or shots, and the library of meshes."""
    if isinstance(library, Chosen):
        return config, dict(library), library
    given = library if holds_frames(library) else None
    if library is None or given is not None:
        config = with_default_folders(config)
        library = ObjectLibrary(*config.folders)
    if given is not None:  # So that the stored config names no other frames.
        config = config.model_copy(
            update={"frames": config.frames.model_copy(update={"folder": None, "condition": None})}
        )
    on_frames = given is not None or config.frames.are_stored
    return config, choose_shots(config, given) if on_frames else choose_objects(config, library), library


def choose_objects(config: Config, library: Mapping[str, WorldObject]) -> dict[str, WorldObject]:
    """The run's objects in order: those listed, or else all in the folders, or else the built-in ones."""
    own = getattr(library, "folder_names", list(library))
    names = config.objects or own or BUILT_IN
    if own and names in OBJECT_SETS.values() and (missing := [name for name in names if name not in own]):
        if len(missing) == len(names):
            warnings.warn("the folders hold none of the preset's objects, so theirs are used instead", stacklevel=2)
            names = own
        elif all(name in library for name in missing):
            warnings.warn(f"the folders lack {', '.join(missing)}; built-in objects stand in", stacklevel=2)
    for name in names:
        if name not in library:
            hint = "" if config.folders else " (YCB objects need --objects DIR, or `monty-sim fetch`)"
            hint = " (give the folder of Numenta's lab scans with --objects DIR)" if name in NUMENTA_LAB else hint
            raise InputError(f"{unknown('object', name, library)}{hint}")
    for name in config.textures.keys() - set(names):
        raise InputError(f"textures: {unknown('object', name, names)}")
    for donor in (each for each in config.textures.values() if each not in library):
        raise InputError(f"textures: {unknown('object', donor, library)}")
    swapped = {name: library[name].with_texture_of(library[donor]) for name, donor in config.textures.items()}
    return {name: swapped.get(name) or library[name] for name in names}


class Plan:
    """The episodes of a run. Any one can be made without the others.

    `by_epoch` keys episodes on their epoch, so that an object's do not depend on which others are in the run.
    """

    def __init__(self, config: Config, objects: dict[str, WorldObject], mode: str, by_epoch: bool = False) -> None:
        self._by_epoch = by_epoch
        self.config, self.objects, self.mode, self.names = config, objects, mode, list(objects)
        self.shots: dict[str, Shot] = objects if holds_frames(objects) else {}  # type: ignore[assignment]
        if self.shots:
            check_settings(config)
        if config.distractors and len(objects) < 2:
            raise InputError("distractors are drawn from the run's other objects, so it needs at least two")
        agent = config.agent
        modules = config.each_module
        mounts = {each.sensor_id: Pose(tuple(np.add(each.patch.position, each.offset))) for each in modules}
        views = {each.sensor_id: Camera(each.patch.resolution, each.patch.zoom) for each in modules}
        views["view_finder"] = Camera(agent.view_finder.resolution, agent.view_finder.zoom)
        mounts["view_finder"] = Pose(agent.view_finder.position)
        body, mounts = (Pose(rotation=FACING), {}) if self.shots else (Pose(agent.position), mounts)
        self.empty_world = Environment(views, Scene(), views=views, agent=body, sensors=mounts)
        self.light = Light(**dict(config.light))
        self.procedures = self._procedures()

    def __len__(self) -> int:
        return self.config.epochs * len(self.names)

    @cached_property
    def broken(self) -> dict[str, str]:
        """Load every object, and answer why those that cannot be loaded fail."""
        reasons = {}
        for name, thing in () if self.shots else self.objects.items():
            try:
                mesh_address(thing.at_scale((self.config.scale,) * 3)[0])
            except InputError as error:
                reasons[name] = str(error)
        return reasons

    @cached_property
    def frame_bytes(self) -> int:
        """What an episode's frame takes, going by the first that can be read."""
        for shot in self.shots.values():
            with suppress(InputError):
                frame = shot.frame()
                return frame.depth.nbytes + frame.rgb.nbytes
        return 0

    def episode(self, number: int) -> Episode:
        config, (epoch, index) = self.config, divmod(number, len(self.names))
        name, key = self.names[index], f"{config.seed}-{self.mode}-{epoch if self._by_epoch else number}"
        if self.shots:
            return self._on_frame(Episode(number, epoch, key, self.shots[name].object, (0.0, 0.0, 0.0)), name)
        if config.rotations == "random" and config.fixes.uniform_rotations:
            x, y, z = (Rotation.random(rng=monty_seed(key)).as_euler("xyz", degrees=True) % 360).tolist()
        elif config.rotations == "random":  # The very angles that Monty draws for this episode.
            x, y, z = np.random.RandomState(monty_seed(key)).uniform(0, 360, 3).tolist()
        else:
            x, y, z = config.rotations[epoch % len(config.rotations)]
        episode = Episode(number, epoch, key, name, (x, y, z), error=self.broken.get(name))
        if episode.error is None:
            turn = Rotation.from_euler("xyz", episode.rotation, degrees=True).as_quat(scalar_first=True)
            position = config.positions[epoch % len(config.positions)]
            target = centred(Placement(self.objects[name], position, turn, (config.scale,) * 3, index + 1))
            scene = Scene(self._among_distractors(target, episode) if config.distractors else [target], self.light)
            episode.world = self.empty_world._changed(scene=scene, _start_scene=scene, primary_target=target)
        return episode

    def _on_frame(self, episode: Episode, name: str) -> Episode:
        episode.row["frame"], episode.start = name, self.config.frames.start
        try:
            episode.frame, episode.world = self.shots[name].frame(), self.empty_world
        except InputError as error:
            episode.error = str(error)
        return episode

    def _among_distractors(self, target: Placement, episode: Episode) -> list[Placement]:
        """No object comes twice until all others have come."""
        rng, config = episode.random("distractors"), self.config
        others = [i for i, name in enumerate(self.names) if name != episode.object and name not in self.broken]
        chosen = np.resize(rng.permutation(others), config.distractors if others else 0).tolist()
        position = config.positions[episode.epoch % len(config.positions)]
        unplaced = [
            Placement(self.objects[self.names[i]], position, scale=target.scale, semantic_id=i + 1) for i in chosen
        ]
        return beside(target, unplaced, config.agent.position, rng)

    def _procedures(self) -> list[Procedure]:
        several = self.config.distractors > 0
        if self.config.positioning is None and (self.shots or self.config.agent.kind == "surface"):
            return []
        if self.config.positioning is None:
            patch = GetGoodView(self.config.patch_ids[0], allow_translation=False, max_orientation_attempts=3)
            return [replace(each, multiple_objects_present=several) for each in (GetGoodView("view_finder"), patch)]
        procedures = []
        for settings in self.config.positioning:
            if is_users(settings.name):
                procedures.append(build(settings))
            elif settings.name == "GetGoodView":
                procedures.append(
                    build(settings.model_copy(update={"name": GetGoodView}), multiple_objects_present=several)
                )
                self.empty_world.sensor_index(procedures[-1].sensor_id)
            else:
                raise unknown("positioning procedure", settings.name, ["GetGoodView"])
        return procedures
