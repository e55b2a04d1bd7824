"""An episode, and how a config lays its episodes out."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.config.presets import NUMENTA_LAB, OBJECT_SETS, PRESETS, YCB_77
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, first_few, unknown
from monty_sim.frames.frame import Frame
from monty_sim.objects import BUILT_IN, ObjectLibrary, WorldObject
from monty_sim.objects.download import data_folder, default_folders
from monty_sim.objects.folders.units import UnitError
from monty_sim.planning.embodiment import empty_world, procedures
from monty_sim.planning.frame_sets import LabelledFrame, choose_frames, holds_frames
from monty_sim.planning.gazes import check_settings
from monty_sim.planning.reading import read_together
from monty_sim.planning.staging import beside, centred, pivot, random_factors
from monty_sim.sticker_sets import RANDOM_LOCS, WITH_STICKERS
from monty_sim.world.environment import Environment
from monty_sim.world.geometry import lay_out_all
from monty_sim.world.scene import Light, Placement, Scene
from monty_sim.world.values import Quat, Vec

PLANNED_TOGETHER = 256  # Episodes whose rotations are worked out in one call.
MONTYS_OBJECTS = {*YCB_77, *NUMENTA_LAB, *WITH_STICKERS}


class WorldSpec(NamedTuple):
    """A world with one object, as plain values. It begins with a `Placement`'s fields, and stands in for one."""

    object: WorldObject
    position: Vec
    rotation: Quat
    scale: Vec
    semantic_id: int
    at_rest: Scene  # The object, not yet moved or turned. All its episodes share this.
    empty_world: Environment

    def built(self, beside_it: Any = lambda target: [target]) -> Environment:
        """`beside_it(target)` returns all of the scene's placements."""
        target = Placement(*self[:5])
        scene = Scene(beside_it(target), self.at_rest.light)
        return self.empty_world._changed(scene=scene, _start_scene=scene, primary_target=target)


class _BuiltWhenRead:
    """The field `Episode.world`, which holds a `WorldSpec` until somebody reads it."""

    def __get__(self, episode: Any, owner: Any = None) -> Environment | None:
        if episode is None:
            return None  # The field's default.
        if isinstance(world := vars(episode)["world"], WorldSpec):
            world = vars(episode)["world"] = world.built()
        return world

    def __set__(self, episode: Any, world: Environment | WorldSpec | None) -> None:
        vars(episode)["world"] = world


@dataclass(eq=False)
class Episode:
    """One object in the world until a terminal condition. `row` becomes its line of episodes.csv."""

    number: int
    epoch: int
    key: str  # "<seed>-<mode>-<number>": everything random in the episode follows from it.
    object: str
    rotation: Vec  # Extrinsic x, y, z degrees.
    world: _BuiltWhenRead = _BuiltWhenRead()  # As it starts; None if it could not be built.
    row: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None
    finished: bool = False
    data: dict[str, Any] = field(default_factory=dict)  # What the experiment gathered; hooks may add to it.
    frame: Frame | None = None  # In a run on frames: what it looks at. Its world is then empty.
    start: str | tuple[int, int] = "centre"  # Where in the frame it looks first, as `frames.start` says it.

    @property
    def seed(self) -> int:
        """The seed that Monty gives the episode with this key."""
        return int.from_bytes(hashlib.sha256(self.key.encode()).digest()[-4:], "big")

    @property
    def target(self) -> Placement:
        """The object to learn or recognise, as it is placed at the start."""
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


def world_or_spec(episode: Episode) -> Environment | WorldSpec | None:
    """`episode.world`, without building it."""
    return vars(episode)["world"]


def target_of(episode: Episode) -> Placement | WorldSpec:
    """`episode.target`, without building its world."""
    return world if isinstance(world := world_or_spec(episode), WorldSpec) else episode.target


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
    """The config with its default folders, the run's objects or frames, and the library of meshes."""
    if isinstance(library, Chosen):
        return config, dict(library), library
    given = library if holds_frames(library) else None
    if library is None or given is not None:
        config = with_default_folders(config)
        library = ObjectLibrary(*config.folders)
    if given is not None:  # So that the stored config names no other frames.
        frames = config.frames.model_copy(update={"folder": None, "condition": None})
        config = config.model_copy(update={"frames": frames})
    on_frames = given is not None or config.frames.are_stored
    return config, choose_frames(config, given) if on_frames else choose_objects(config, library), library


def choose_objects(config: Config, library: Mapping[str, WorldObject]) -> dict[str, WorldObject]:
    """The run's objects in order: those listed, or else all in the folders, or else the built-in ones."""
    own = getattr(library, "folder_names", list(library))
    names = config.objects or own or BUILT_IN
    missing = [name for name in names if own and name not in own and name in MONTYS_OBJECTS]
    is_montys_set = names in OBJECT_SETS.values()
    if config.version == 1:  # There, folders that hold none of a preset's objects stand for them.
        names = own if is_montys_set and missing == names else names
    elif missing and (is_montys_set or (config.name in PRESETS and PRESETS[config.name].is_montys)):
        raise InputError(
            f"the folders lack {first_few(missing)}, which {config.name} asks for; "
            "give a folder that has them, or set objects=null to run on the folders' own objects"
        )
    for name in names:
        if name not in library:
            hint = "" if config.folders else " (YCB objects need --objects DIR, or `monty-sim fetch`)"
            hint = " (give the folder of Numenta's lab scans with --objects DIR)" if name in NUMENTA_LAB else hint
            raise InputError(f"{unknown('object', name, library)}{hint}")
    textures = {
        name: donor for name, donor in config.textures.items() if name in names or RANDOM_LOCS.get(name) != donor
    }
    for name in textures.keys() - set(names):
        raise InputError(f"textures: {unknown('object', name, names)}")
    for donor in (each for each in textures.values() if each not in library):
        raise InputError(f"textures: {unknown('object', donor, library)}")
    swapped = {name: library[name].with_texture_of(library[donor]) for name, donor in textures.items()}
    return {name: swapped.get(name) or library[name] for name in names}


class Plan:
    """The episodes of a run. Any one can be made without the others.

    `by_epoch` keys episodes on their epoch, so that an object's do not depend on which others are in the run.
    """

    has_targets = True  # Whether each episode is about one object.

    def __init__(self, config: Config, objects: dict[str, WorldObject], mode: str, by_epoch: bool = False) -> None:
        self._by_epoch, self.per_epoch = by_epoch, len(objects)
        self.config, self.objects, self.mode, self.names = config, objects, mode, list(objects)
        self.frames: dict[str, LabelledFrame] = objects if holds_frames(objects) else {}  # type: ignore[assignment]
        if self.frames:
            check_settings(config)
        if config.distractors and len(objects) < 2:
            raise InputError("distractors are drawn from the run's other objects, so it needs at least two")
        self.empty_world = empty_world(config, bool(self.frames))
        self.resizes = bool(config.resize) and not by_epoch  # Only pretraining goes by the epoch.
        self.light = Light(**dict(config.light))
        self.procedures = [] if self.frames else procedures(config, self.empty_world)
        self.most_positioning_steps = config.limits.max_positioning_steps * len(self.empty_world.agent_ids)
        self._at_rest: dict[int, tuple[Scene, np.ndarray | None]] = {}

    def __len__(self) -> int:
        return self.config.epochs * self.per_epoch

    @cached_property
    def broken(self) -> dict[str, str]:
        """Load every object, and return why those that cannot be loaded fail."""
        things, scale, reasons, meshes = {} if self.frames else self.objects, (self.config.scale,) * 3, {}, []
        read_together(things.values(), scale)
        for name, thing in things.items():
            try:
                meshes.append(thing.at_scale(scale)[0])
            except UnitError:
                raise
            except InputError as error:
                reasons[name] = str(error)
        lay_out_all(meshes)
        return reasons

    @cached_property
    def frame_bytes(self) -> int:
        """What an episode's frame takes, going by the first that can be read."""
        for labelled in self.frames.values():
            with suppress(InputError):
                frame = labelled.frame()
                return frame.depth.nbytes + frame.rgb.nbytes
        return 0

    def episode(self, number: int) -> Episode:
        return next(self.episodes([number]))

    def episodes(self, numbers: Sequence[int]) -> Iterator[Episode]:
        """A frame is read, or distractors are placed, only when the episode is taken."""
        for start in range(0, len(numbers), PLANNED_TOGETHER):
            some = [self._named(number) for number in numbers[start : start + PLANNED_TOGETHER]]
            if not self.frames:
                self._spec(some)
            some.reverse()
            while some:  # An episode may come to hold much, so none is kept here once it has been taken.
                yield self._completed(some.pop())

    def _named(self, number: int) -> Episode:
        epoch, index = divmod(number, len(self.names))
        name, key = self.names[index], f"{self.config.seed}-{self.mode}-{epoch if self._by_epoch else number}"
        return Episode(number, epoch, key, name, (0.0, 0.0, 0.0), error=self.broken.get(name))

    def _angles(self, episodes: list[Episode]) -> np.ndarray:
        rotations = self.config.rotations
        if rotations != "random":
            return np.array([rotations[episode.epoch % len(rotations)] for episode in episodes], float)
        if self.config.fixes.uniform_rotations:
            draws = [np.random.default_rng(episode.seed).normal(size=4) for episode in episodes]
            return Rotation.from_quat(draws).as_euler("xyz", degrees=True) % 360
        shares, generator = np.empty((len(episodes), 3)), np.random.RandomState(0)
        for row, episode in enumerate(episodes):  # The very angles that Monty draws.
            generator.seed(episode.seed)
            shares[row] = generator.random_sample(3)
        return 360 * shares

    def _resting(self, index: int) -> tuple[Scene, np.ndarray | None]:
        """A scene of this object alone, and its pivot unless that is its origin."""
        if index not in self._at_rest:
            at = Placement(self.objects[self.names[index]], scale=(self.config.scale,) * 3, semantic_id=index + 1)
            offset = pivot(at.object, at.scale)
            self._at_rest[index] = Scene([at], self.light), offset if offset.any() else None
        return self._at_rest[index]

    def _spec(self, episodes: list[Episode]) -> None:
        angles, positions = self._angles(episodes), self.config.positions
        quaternions = Rotation.from_euler("xyz", angles, degrees=True).as_quat(scalar_first=True)
        matrices = Rotation.from_quat(quaternions, scalar_first=True).as_matrix()
        for row, (episode, euler, turn) in enumerate(zip(episodes, angles.tolist(), quaternions.tolist(), strict=True)):
            episode.rotation = tuple(euler)
            if episode.error is None:
                index, position = episode.number % len(self.names), positions[episode.epoch % len(positions)]
                scene, offset = self._resting(index)
                if offset is not None:  # The pivot goes where the origin would.
                    position = tuple((position - matrices[row] @ offset).tolist())
                at = scene.placements[0]
                episode.world = WorldSpec(
                    at.object, position, tuple(turn), at.scale, index + 1, scene, self.empty_world
                )

    def _completed(self, episode: Episode) -> Episode:
        if self.frames:
            return self._on_frame(episode)
        if (self.config.distractors or self.resizes) and isinstance(spec := world_or_spec(episode), WorldSpec):
            spec = self._resized(spec, episode) if self.resizes else spec
            episode.world = spec.built(lambda target: self._among_distractors(target, episode))
        return episode

    def _resized(self, spec: WorldSpec, episode: Episode) -> WorldSpec:
        """The agents stand back from a larger target, so that they do not start within it."""
        factor, positions = random_factors(self.config.resize, episode.random("resize"), 1)[0], self.config.positions
        home, bodies = np.array(positions[episode.epoch % len(positions)]), spec.empty_world._bodies.copy()
        bodies["position"] = home + max(factor, 1) * (bodies["position"] - home)
        at = centred(Placement(spec.object, tuple(home), spec.rotation, tuple(factor * np.array(spec.scale))))
        world = spec.empty_world._changed(_bodies=bodies, _start_bodies=bodies)
        return spec._replace(position=at.position, scale=at.scale, empty_world=world)

    def _on_frame(self, episode: Episode) -> Episode:
        name = episode.object
        episode.row["frame"], episode.object, episode.start = (name, self.frames[name].object, self.config.frames.start)
        try:
            episode.frame, episode.world = self.frames[name].frame(), self.empty_world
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
            Placement(self.objects[self.names[i]], position, scale=(config.scale,) * 3, semantic_id=i + 1)
            for i in chosen
        ]
        return beside(target, unplaced, config.each_agent[0].settings.position, rng)
