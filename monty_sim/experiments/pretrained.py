"""The model that an evaluation learns when it is given none, and the cache of such graphs."""

import hashlib
import json
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from monty_kernels.cache import source_hash
from monty_sim import threads
from monty_sim.config.classes import find_class
from monty_sim.config.effects import MATCHING_FIXES, idle_keys, warn_of_idle
from monty_sim.config.loading import dump_settings, keys_of, load_config
from monty_sim.config.modules import levels
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.experiments.episode import choose_objects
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
# Sweeps name their models by `graph_key`. So that stored ones resume, these count only where they are set.
_OPTIONAL: tuple[str, ...] = (
    "modules",
    "sensing.features",
    "sensing.feature_noise",
    "sensing.transforms",
    "supervised",
)
_OPTIONAL += ("fixes.stale_messages", "fixes.missing_channel", "fixes.frozen_messages")


def _inherited(config: Config) -> dict[str, Any]:
    """Features are learned and matched, so they go along. Transforms are like noise, and stay behind."""
    inherited = {key: getattr(config, key) for key in ("folders", "scale", "batch_size")}
    inherited |= {"fixes": {name: getattr(config.fixes, name) for name in _FIXES_THAT_SHAPE_GRAPHS}}
    inherited |= {"agent.patch_offsets": config.agent.patch_offsets, "learner.match_count": 1}
    inherited |= {"sensing.features": config.sensing.features}
    if config.modules:
        inherited["modules"] = [
            {"patch": own.patch, "sensing": {key: own.sensing[key] for key in own.sensing.keys() & {"features"}}}
            for own in config.modules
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
    run = load_config(load_config(config.pretraining.preset, **_inherited(config)), **config.pretraining.settings)
    if run.agent.kind == "surface":  # Both variants share the distant agent's models.
        run = load_config(run, variant=config.pretraining.settings.get("variant", config.variant))
    if run.frames.are_stored:
        raise InputError("pretraining needs each object's true pose, which frames lack; pretrain on meshes")
    if run.experiment != "pretraining":
        raise InputError(f"pretraining.preset must be one that learns with labels, not {config.pretraining.preset!r}")
    return run.with_given(())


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
    for *sections, key in (dotted.split(".") for dotted in _OPTIONAL):
        if not (section := settings[sections[0]] if sections else settings)[key]:
            del section[key]
    return settings | function_digests(config)


def graph_key(settings: dict[str, Any], thing: WorldObject) -> str:
    try:
        mesh, scale = thing.at_scale((settings["scale"],) * 3)
        shape = [mesh.digest, scale]
    except InputError:  # Its episodes say why.
        shape = None
    return hashlib.sha256(json.dumps([settings, thing.name, shape]).encode()).hexdigest()[:24]


class Pretraining:
    """For the evaluation with this setup."""

    def __init__(self, evaluation: Setup) -> None:
        self.config, self._evaluation = pretraining_config(evaluation.config), evaluation

    @cached_property
    def objects(self) -> dict[str, WorldObject]:
        config, shown = self._evaluation.config, self._evaluation.objects
        if not (config.pretraining.objects or config.textures or holds_frames(shown)):
            return shown
        names = dict.fromkeys(each.object if isinstance(each, Shot) else name for name, each in shown.items())
        plain = config.model_copy(update={"objects": config.pretraining.objects or list(names), "textures": {}})
        return choose_objects(plain, self._evaluation.library)

    def _stages(self) -> list[Config]:
        """A hierarchy is learned level by level, from the children up."""
        if self.config.supervised or not self.config.learns_parents:
            return [self.config]
        return [self.config.model_copy(update={"supervised": level}) for level in levels(self.config.each_module)]

    def check(self, evaluation: Wiring) -> None:
        task = Pretrain(Setup(self._stages()[0], self.objects, self.objects), self.config.mode)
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
        return hashlib.sha256("".join(self._keys().values()).encode()).hexdigest()[:16]

    def _learn_together(self, names: list[str], before: int, total: int) -> tuple[list[Memory], set[str]]:
        """Also answer the objects at which a user's function failed."""
        objects, faulty, model = {name: self.objects[name] for name in names}, dict[str, str](), None
        for number, stage in enumerate(stages := self._stages()):
            task = Pretrain(Setup(stage, objects, objects, model), stage.mode)
            task.load()
            done, episodes = before + number * len(task.plan), map(task.plan.episode, range(len(task.plan)))
            self._evaluation.progress(stage.name, done, total * len(stages))
            for episode in Runner(task, len(task.plan)).run(episodes):
                if episode.error is None:
                    task.learn(episode)
                elif episode.traceback:
                    faulty[episode.object] = episode.error
                self._evaluation.progress(stage.name, done + episode.number + 1, total * len(stages))
            model = memories = list(task.setup.stored_model())
        for error in dict.fromkeys(faulty.values()):
            warnings.warn(f"some episodes of pretraining failed, so the model is incomplete: {error}", stacklevel=1)
        if unseen := [name for name in names if name not in {*memories[0], *task.plan.broken, *faulty}]:
            warnings.warn(f"pretraining never sensed {', '.join(unseen)}, so it cannot be recognised", stacklevel=1)
        return memories, set(faulty)

    def learn(self) -> list[Memory]:
        """An object that is broken or never sensed is left out.

        Each is cached as it is learned, keyed on its mesh, the settings, users' functions and this package's source.
        """
        config, learned = self.config, dict[str, list[Memory]]()
        is_cached = not (config.model or config.distractors or config.users_classes)
        folder = cache_root() / "models" / (source_hash()[:8] + source_hash(Path(__file__).parents[1])[:8])
        # What a parent learns of one object depends on what its children know of all.
        folder /= self.key() if config.learns_parents else ""
        entries = {name: folder / key for name, key in self._keys().items()}
        for name in entries if is_cached else ():
            with suppress(InputError):  # A damaged entry is made again.
                learned[name] = load_model(entries[name])
        missing = [name for name in entries if name not in learned]
        missing = list(entries) if missing and config.learns_parents else missing
        together = max(5, threads.thread_count()) if is_cached and not config.learns_parents else len(entries)
        for start in range(0, len(missing), together):
            names = missing[start : start + together]
            memories, faulty = self._learn_together(names, start * config.epochs, len(missing) * config.epochs)
            for name in names:
                learned[name] = [Memory({name: each[name]} if name in each else {}) for each in memories]
                if is_cached and any(learned[name]) and name not in faulty:
                    with suppress(OSError):  # An unwritable cache only costs time.
                        save_model(entries[name], learned[name])
        modules = range(len(config.patch_ids))
        return [Memory({name: graph for each in entries for name, graph in learned[each][i].items()}) for i in modules]
