"""The model that an evaluation learns when it is given none, and the cache of such graphs."""

import hashlib
import itertools
import json
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from monty_kernels.cache import source_hash
from monty_sim.config.classes import find_class
from monty_sim.config.effects import MATCHING_FIXES, idle_keys, warn_of_idle
from monty_sim.config.loading import dump_settings, flat_settings, keys_of, load_config
from monty_sim.config.modules import ModuleSettings, levels
from monty_sim.config.presets import PRESETS
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.episode import Episode, choose_objects
from monty_sim.experiments.runner import Runner
from monty_sim.experiments.setup import Setup
from monty_sim.experiments.shots import Shot, holds_frames
from monty_sim.experiments.tasks.pretrain import Pretrain
from monty_sim.functions.contents import digest
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import SAVED_PATH
from monty_sim.model.memory import Memory
from monty_sim.model.store import load_model, save_model
from monty_sim.model.wiring import Wiring
from monty_sim.objects import WorldObject
from monty_sim.storage import cache_root

# Settings that cannot change an object's graph, given its mesh.
_INDIFFERENT = (
    "name",
    "objects",
    "folders",
    "frames",
    "batch_size",
    "learner",
    "pretraining",
    "collection",
    "plot",
    "profile",
)
_FIXES_THAT_SHAPE_GRAPHS = ("normal_fit", "curvature_fit", "unprojection", "placeholder_normal", "first_rotation")
_FIXES_OF_STAGES = (*MATCHING_FIXES.replace("fixes.", "").split(), "frozen_messages")
_FIXES_OF_2D = ("flat_poses", "flat_drift", "grid_blend")
_SENSES = ("features", "kind", "blur")  # What is learned must have been sensed as it will be when it is matched.
# Sweeps name their models by `graph_key`. So that stored ones resume, these count only where they are not as usual.
_OPTIONAL = """modules supervised scored earlier_stage learning.grid sensing.features sensing.feature_noise
sensing.transforms sensing.kind sensing.blur sensing.filter_steps sensing.filter_changes fixes.stale_messages
fixes.missing_channel fixes.frozen_messages fixes.flat_poses fixes.flat_goals fixes.flat_drift""".split()  # noqa: SIM905
# What an earlier stage takes from its own preset. The rest is the later stage's, since the modules are the same.
_OF_A_STAGE = ("name", "objects", "rotations", "positions", "epochs", "policy", "limits", "supervised", "earlier_stage")


def _inherited(config: Config, preset: Config) -> dict[str, Any]:
    """Features are learned and matched, so they go along. Transforms are like noise, and stay behind."""
    inherited = {key: getattr(config, key) for key in ("folders", "scale", "batch_size")}
    fixes = _FIXES_THAT_SHAPE_GRAPHS + _FIXES_OF_2D * config.has_2d_module
    inherited |= {"fixes": {name: getattr(config.fixes, name) for name in fixes}}
    inherited |= {"agent.patch_offsets": config.agent.patch_offsets, "learner.match_count": 1}
    inherited |= {f"sensing.{key}": getattr(config.sensing, key) for key in _SENSES}
    if config.modules:
        usual = preset.modules if len(preset.modules or ()) == len(config.modules) else None
        inherited["modules"] = [
            {"patch": own.patch, "sensing": base.sensing | {k: v for k, v in own.sensing.items() if k in _SENSES}}
            | {"learning": base.learning}
            for own, base in zip(config.modules, usual or [ModuleSettings()] * len(config.modules), strict=True)
        ]
    if config.modules and any(own.inputs for own in config.modules):  # Children match while their parents learn.
        for entry, own in zip(inherited["modules"], config.modules, strict=True):
            entry |= {"learner": own.learner, "voters": own.voters, "inputs": own.inputs}
        inherited["fixes"] |= {key: value for key, value in config.fixes if key in _FIXES_OF_STAGES}
        stages = {"name": "evidence", "args": {}, "min_steps": 3, "deciders": None, "check_views": False}
        inherited |= {f"learner.{key}": value for key, value in (dict(config.learner) | stages).items()}
        inherited["learner.match_count"] = len(config.modules)
    return inherited


def pretraining_config(config: Config) -> Config:
    """The run that learns what this evaluation recognises."""
    inherited = _inherited(config, load_config(config.pretraining.preset))
    run = load_config(load_config(config.pretraining.preset, **inherited), **config.pretraining.settings)
    if run.agent.kind == "surface" or run.has_2d_module:  # Otherwise both variants share their models.
        run = load_config(run, variant=config.pretraining.settings.get("variant", config.variant))
    if run.frames.are_stored:
        raise InputError("pretraining needs each object's true pose, which frames lack; pretrain on meshes")
    if run.experiment != "pretraining":
        raise InputError(f"pretraining.preset must be one that learns with labels, not {config.pretraining.preset!r}")
    return run.with_given(())


def earlier_config(config: Config) -> Config:
    """The stage whose model this pretraining starts from."""
    if config.earlier_stage not in PRESETS:
        raise InputError(f"earlier_stage: {unknown('preset', config.earlier_stage, PRESETS)}")
    preset = load_config(config.earlier_stage)
    if preset.experiment != "pretraining":
        raise InputError(f"earlier_stage must be a preset that learns with labels, not {config.earlier_stage!r}")
    own = {key: dump_settings(preset)[key] for key in _OF_A_STAGE}
    return load_config(config, **own, textures={}, learner={"match_count": preset.learner.match_count}).with_given(())


def warn_of_idle_pretraining(config: Config) -> None:
    run, given = pretraining_config(config), keys_of(config.pretraining.settings)
    idle = idle_keys(run, "pretraining") | dict.fromkeys(("objects", "folders"), "see pretraining.objects")
    warn_of_idle(run.with_given(given), idle | {"profile": "only the evaluation is timed"}, "pretraining.settings.")


def function_digests(config: Config) -> dict[str, str]:
    """Of the functions that the config names by their paths. The others have theirs in their names."""
    paths = [each for each in config.users_functions if isinstance(each, str) and not SAVED_PATH.fullmatch(each)]
    return {path: digest(function) for path in paths if (function := plain_function(find_class(path)))}


def settings_key(config: Config) -> dict[str, Any]:
    """What a graph depends on, apart from its object and this package's code."""
    settings = {key: value for key, value in dump_settings(config).items() if key not in _INDIFFERENT}
    settings |= {"learner": dump_settings(config)["learner"]} if config.learns_parents else {}
    flat, usual = flat_settings(config), flat_settings(Config())
    for *sections, key in (dotted.split(".") for dotted in _OPTIONAL if flat[dotted] == usual[dotted]):
        del (settings[sections[0]] if sections else settings)[key]
    return settings | function_digests(config)


def graph_key(settings: dict[str, Any], thing: WorldObject) -> str:
    try:
        mesh, scale = thing.at_scale((settings["scale"],) * 3)
        shape = [mesh.digest, scale]
    except InputError:  # Its episodes say why.
        shape = None
    return hashlib.sha256(json.dumps([settings, thing.name, shape]).encode()).hexdigest()[:24]


def _warn_of_gaps(task: Pretrain, faults: dict[str, str]) -> None:
    """`faults` are those of users' functions, by object."""
    for error in dict.fromkeys(faults.values()):
        warnings.warn(f"some episodes of pretraining failed, so the model is incomplete: {error}", stacklevel=1)
    accounted = {*itertools.chain(*task.setup.stored_model()), *task.plan.broken, *faults}
    if unseen := [name for name in task.plan.names if name not in accounted]:
        warnings.warn(f"pretraining never sensed {', '.join(unseen)}, so it cannot be recognised", stacklevel=1)


class Pretraining:
    """For the evaluation with this setup; or, as its `earlier` stage, for the pretraining with this setup."""

    def __init__(self, evaluation: Setup, earlier: bool = False) -> None:
        self.config = (earlier_config if earlier else pretraining_config)(evaluation.config)
        self._evaluation, self._is_earlier = evaluation, earlier

    @cached_property
    def objects(self) -> dict[str, WorldObject]:
        config, shown = self._evaluation.config, self._evaluation.objects
        if self._is_earlier:
            return choose_objects(self.config, self._evaluation.library)
        if not (config.pretraining.objects or config.textures or holds_frames(shown)):
            return shown
        names = dict.fromkeys(each.object if isinstance(each, Shot) else name for name, each in shown.items())
        plain = config.model_copy(update={"objects": config.pretraining.objects or list(names), "textures": {}})
        return choose_objects(plain, self._evaluation.library)

    def _task(self, stage: Config, objects: dict[str, WorldObject], model: Any = None) -> "PretrainStage":
        library, progress = self._evaluation.library, self._evaluation.progress
        return PretrainStage(Setup(stage, objects, library, model, progress=progress), stage.mode)

    def _stages(self) -> list[Config]:
        """A hierarchy is learned level by level, from the children up."""
        if self.config.supervised or not self.config.learns_parents:
            return [self.config]
        return [self.config.model_copy(update={"supervised": level}) for level in levels(self.config.each_module)]

    def check(self, evaluation: Wiring) -> None:
        task = self._task(self._stages()[0], self.objects)
        task.check()
        if (learning := len(task.wiring.modules)) != len(evaluation.modules):
            raise InputError(
                f"the pretraining has {learning} learning module(s); this run has {len(evaluation.modules)}"
            )

    def _keys(self) -> dict[str, str]:
        settings = settings_key(self.config)
        return {name: graph_key(settings, thing) for name, thing in self.objects.items()}

    def key(self) -> str:
        """A name that its model shares with equal ones."""
        earlier = self._task(self.config, self.objects).earlier if self.config.earlier_stage else None
        keys = *self._keys().values(), earlier.key() if earlier else ""
        return hashlib.sha256("".join(keys).encode()).hexdigest()[:16]

    def _learning(
        self, task: Pretrain, numbers: Sequence[int], before: int, total: int
    ) -> Generator[Episode, None, None]:
        """Yield these episodes as they are learned. `before` and `total` are for the progress bar."""
        task.load()
        self._evaluation.progress(task.config.name, before, total)
        with closing(Runner(task, len(numbers)).run(task.plan.episodes(numbers))) as finished:
            for done, episode in enumerate(finished, before + 1):
                if episode.error is None:
                    task.learn(episode)
                yield episode
                self._evaluation.progress(task.config.name, done, total)

    @cached_property
    def _folder(self) -> Path | None:
        """Of cached graphs. They are keyed on meshes, settings, users' functions and this package's source."""
        if self.config.model or self.config.distractors or self.config.users_classes:
            return None
        return cache_root() / "models" / (source_hash()[:8] + source_hash(Path(__file__).parents[1])[:8])

    def _cached(self, key: str) -> list[Memory] | None:
        with suppress(InputError):  # A damaged entry is made again.
            return load_model(self._folder / key) if self._folder else None
        return None

    def _keep(self, key: str, memories: list[Memory]) -> None:
        if self._folder and any(memories):
            with suppress(OSError):  # An unwritable cache only costs time.
                save_model(self._folder / key, memories)

    def _learn_whole(self) -> list[Memory]:
        """What a parent learns of one object depends on what its children know of all."""
        if (memories := self._cached(key := self.key())) is not None:
            return memories
        faults = dict[str, Any]()
        for number, stage in enumerate(stages := self._stages()):
            task = self._task(stage, self.objects, memories)
            size = len(task.plan)
            with closing(self._learning(task, range(size), number * size, len(stages) * size)) as episodes:
                faults |= {episode.object: episode.error for episode in episodes if episode.traceback}
            memories = list(task.setup.stored_model())
        _warn_of_gaps(task, faults)
        self._keep(key, [] if faults else list(task.setup.stored_model()))
        return list(task.setup.stored_model())

    def _learn_missing(self, keys: dict[str, str]) -> Iterator[tuple[str, list[Memory]]]:
        """One object after another, so that each is cached, while the threads go on, as soon as it is learned."""
        task, faults = self._task(self.config, {name: self.objects[name] for name in keys}), dict[str, Any]()
        numbers = [number for first in range(len(keys)) for number in range(first, len(task.plan), len(keys))]
        with closing(self._learning(task, numbers, 0, len(numbers))) as episodes:
            for episode in episodes:
                name = episode.object
                faults |= {name: episode.error} if episode.traceback else {}
                if episode.epoch == self.config.epochs - 1:
                    own = [Memory({name: each[name]} if name in each else {}) for each in task.setup.stored_model()]
                    self._keep(keys[name], [] if name in faults else own)
                    yield name, own
        _warn_of_gaps(task, faults)

    def _learn_each(self) -> list[Memory]:
        keys = self._keys()
        learned = {name: memories for name, key in keys.items() if (memories := self._cached(key))}
        if missing := {name: key for name, key in keys.items() if name not in learned}:
            learned.update(self._learn_missing(missing))
        modules = range(len(self.config.patch_ids))
        return [Memory({name: graph for each in keys for name, graph in learned[each][i].items()}) for i in modules]

    def learn(self) -> list[Memory]:
        """An object that is broken or never sensed is left out."""
        return self._learn_whole() if self.config.learns_parents or self.config.earlier_stage else self._learn_each()


class PretrainStage(Pretrain):
    """Given no model, it starts from that of its `earlier_stage`."""

    @cached_property
    def earlier(self) -> Pretraining | None:
        return Pretraining(self.setup, earlier=True) if self.config.earlier_stage and not self.config.model else None

    def check(self) -> None:
        if self.earlier:
            self.earlier.check(self.wiring)
        super().check()

    def load(self) -> None:
        if self.earlier and not any(self.setup.stored_model()):
            self.setup.memories = self.earlier.learn()
        super().load()
