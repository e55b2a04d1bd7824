"""The model that an evaluation learns when it is given none, and the cache of such graphs."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from monty_kernels.jit.cache import source_hash
from monty_sim.config.classes import find_class
from monty_sim.config.effects import idle_keys, warn_of_idle
from monty_sim.config.loading import dump_settings, keys_of, load_config
from monty_sim.config.modules import ModuleSettings, levels
from monty_sim.config.presets import PRESETS
from monty_sim.config.schema import Config
from monty_sim.config.sections import FixSettings, SensingSettings
from monty_sim.config.traits import Trait, keys_with
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.graph_keys import graph_key, settings_key
from monty_sim.experiments.jobs import Learned, PretrainingJob
from monty_sim.experiments.tasks.pretrain import Pretrain
from monty_sim.functions.contents import digest
from monty_sim.functions.saving import SAVED_PATH
from monty_sim.learner.network import Network
from monty_sim.memory.memory import Memory
from monty_sim.memory.photographing import photographed
from monty_sim.memory.skin import Skin
from monty_sim.memory.store import load_for_modules, load_model, save_model
from monty_sim.objects import WorldObject
from monty_sim.planning.episode import Episode, choose_objects
from monty_sim.planning.frame_sets import LabelledFrame, holds_frames
from monty_sim.planning.setup import Setup
from monty_sim.storage import cache_root

# What an earlier stage takes from its own preset. The rest is the later stage's, since the modules are the same.
_OF_A_STAGE = ("name", "objects", "rotations", "positions", "epochs", "policy", "limits", "supervised", "earlier_stage")
_ONLY_EVALUATED = {"scales": None, "top_down": 0.0, "goals_by_color": False}  # As a pretraining has them.


def _on_one_agent(config: Config) -> Config:
    """The run with all its modules on one agent; or only the first agent's, if the others can take their model."""
    if not config.agents:
        return config
    first, modules = config.each_agent[0], config.each_module
    modules, entries = modules[: len(modules) // config.model_copies], []
    for own in modules:
        changes = {
            key: {name: value for name, value in getattr(own, key) if value != getattr(shared, name)}
            for key, shared in {
                "patch": first.settings.patch,
                "sensing": first.sensing,
                "learner": first.learner,
            }.items()
        }
        entries.append(ModuleSettings(**changes, voters=[i for i in own.voters if i < len(modules)], inputs=own.inputs))
    agent = first.settings.model_copy(update={"patch_offsets": [own.offset for own in modules]})
    is_plain = not any(each.patch or each.sensing or each.inputs for each in entries)
    return config.as_of(first).model_copy(
        update={"agents": None, "agent": agent, "modules": None if is_plain else entries}
    )


def _inherited(config: Config, preset: Config) -> dict[str, Any]:
    """Features are learned and matched, so they go along. Transforms are like noise, and stay behind."""
    inherited = {key: getattr(config, key) for key in ("folders", "scale", "batch_size")}
    senses, fixes = (keys_with(Trait.SHAPES_GRAPHS, section) for section in (SensingSettings, FixSettings))
    fixes += keys_with(Trait.SHAPES_2D_GRAPHS, FixSettings) * config.has_2d_module
    inherited |= {"fixes": {name: getattr(config.fixes, name) for name in fixes}}
    inherited |= {"agent.patch_offsets": config.agent.patch_offsets, "learner.match_count": 1}
    if config.version > 1:
        inherited["agent.patch"] = dict(config.agent.patch)
    inherited |= {f"sensing.{key}": getattr(config.sensing, key) for key in senses}
    if config.modules:
        usual = preset.modules if len(preset.modules or ()) == len(config.modules) else None
        inherited["modules"] = [
            {"patch": own.patch, "sensing": base.sensing | {k: v for k, v in own.sensing.items() if k in senses}}
            | {"learning": base.learning}
            for own, base in zip(config.modules, usual or [ModuleSettings()] * len(config.modules), strict=True)
        ]
    if config.modules and any(own.inputs for own in config.modules):  # Children match while their parents learn.
        for entry, own in zip(inherited["modules"], config.modules, strict=True):
            entry |= {
                "learner": {key: value for key, value in own.learner.items() if key not in _ONLY_EVALUATED},
                "voters": own.voters,
                "inputs": own.inputs,
            }
        of_stages = *keys_with(Trait.OF_MATCHING, FixSettings), "frozen_messages"
        inherited["fixes"] |= {key: getattr(config.fixes, key) for key in of_stages}
        stages = {"name": "evidence", "args": {}, "min_steps": 3, "deciders": None, "check_views": False}
        stages |= _ONLY_EVALUATED
        inherited |= {f"learner.{key}": value for key, value in (dict(config.learner) | stages).items()}
        inherited["learner.match_count"] = len(config.modules)
    return inherited


def pretraining_config(config: Config) -> Config:
    """The run that learns what this evaluation recognises."""
    config = _on_one_agent(config)
    inherited = _inherited(config, load_config(config.pretraining.preset))
    is_corrected = config.variant == "corrected" or (config.variant != "monty" and config.version > 1)
    inherited |= {"version": config.version, "variant": "corrected" if is_corrected else "monty"}
    run = load_config(load_config(config.pretraining.preset, **inherited), **config.pretraining.settings)
    if config.variant == "improved" and (run.agent.kind == "surface" or run.has_2d_module):
        run = load_config(run, variant=config.pretraining.settings.get("variant", "improved"))  # Else it is shared.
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
    if not config.pretraining.settings:
        return
    run, given = pretraining_config(config), keys_of(config.pretraining.settings)
    idle = idle_keys(run, "pretraining") | dict.fromkeys(("objects", "folders"), "see pretraining.objects")
    warn_of_idle(run.with_given(given), idle | {"profile": "only the evaluation is timed"}, "pretraining.settings.")


class Pretraining:
    """For the evaluation with this setup; or, as its `earlier` stage, for the pretraining with this setup."""

    def __init__(self, evaluation: Setup, earlier: bool = False) -> None:
        self.config = (earlier_config if earlier else pretraining_config)(evaluation.config)
        self._evaluation, self._is_earlier = evaluation, earlier
        self._copies = 1 if earlier or self.config.agents else evaluation.config.model_copies  # Agents that take it.
        self._learned: dict[str | None, list[Memory]] = {}  # By object, or under None where it is learned whole.
        # What a parent learns of one object depends on what its children know of all.
        self._is_whole = self.config.learns_parents or bool(self.config.earlier_stage)

    @cached_property
    def objects(self) -> dict[str, WorldObject]:
        config, shown = self._evaluation.config, self._evaluation.objects
        if self._is_earlier:
            return choose_objects(self.config, self._evaluation.library)
        if not (config.pretraining.objects or config.textures or holds_frames(shown)):
            return shown
        names = dict.fromkeys(each.object if isinstance(each, LabelledFrame) else name for name, each in shown.items())
        plain = config.model_copy(update={"objects": config.pretraining.objects or list(names), "textures": {}})
        return choose_objects(plain, self._evaluation.library)

    def _setup(self, stage: Config) -> Setup:
        return Setup(stage, self.objects, self._evaluation.library, progress=self._progress)

    def _progress(self, what: str, done: int, total: int) -> None:
        self._evaluation.progress(what, done, total)

    @cached_property
    def _earlier(self) -> "Pretraining | None":
        is_staged = self.config.earlier_stage and not self.config.model
        return Pretraining(self._setup(self.config), earlier=True) if is_staged else None

    def _stages(self) -> list[Config]:
        """A hierarchy is learned level by level, from the children up."""
        if self.config.supervised or not self.config.learns_parents:
            return [self.config]
        return [self.config.model_copy(update={"supervised": level}) for level in levels(self.config.each_module)]

    def check(self, evaluation: Network) -> None:
        task = PretrainStage(self._setup(self._stages()[0]), self.config.mode)
        task.check()
        if (learning := len(task.network.modules) * self._copies) != len(evaluation.modules):
            raise InputError(
                f"the pretraining has {learning} learning module(s); this run has {len(evaluation.modules)}"
            )

    @cached_property
    def _keys(self) -> dict[str, str]:
        settings = settings_key(self.config)
        return {name: graph_key(settings, thing) for name, thing in self.objects.items()}

    def key(self) -> str:
        """A name that its model shares with equal ones."""
        keys = *self._keys.values(), self._earlier.key() if self._earlier else "", "+" * (self._copies - 1)
        return hashlib.sha256("".join(keys).encode()).hexdigest()[:16]

    @cached_property
    def _folder(self) -> Path | None:
        """Of cached graphs. They are keyed on meshes, settings, users' functions and this package's source."""
        if self.config.model or self.config.distractors or self.config.users_classes:
            return None
        saved = [each for each in self.config.users_functions if isinstance(each, str) and SAVED_PATH.fullmatch(each)]
        edits = [digest(find_class(each))[:8] for each in saved]  # Their names say what they were when saved.
        return cache_root().joinpath("models", source_hash()[:8] + source_hash(Path(__file__).parents[1])[:8], *edits)

    def _entry(self, name: str | None) -> Path | None:
        return self._folder and self._folder / (self.key() if name is None else self._keys[name])

    def _knows(self, name: str | None) -> bool:
        if name not in self._learned and (entry := self._entry(name)):
            with suppress(InputError):  # A damaged entry is made again, as is that of one object under another name.
                memories = load_model(entry)
                if name is None or any(name in memory for memory in memories):
                    self._learned[name] = memories
        return name in self._learned

    def _keep(self, name: str | None, memories: list[Memory]) -> None:
        self._learned[name] = memories
        if any(memories) and (entry := self._entry(name)):
            with suppress(OSError):  # An unwritable cache only costs time.
                save_model(entry, memories)

    def _keep_object(self, name: str, learned: Learned) -> None:
        is_settled = name in learned.broken or any(name in each for each in learned.memories)
        if is_settled and name not in self._learned and name not in learned.faults:
            self._keep(name, [Memory({name: each[name]} if name in each else {}) for each in learned.memories])

    def _job(self, names: Sequence[str]) -> PretrainingJob:
        config, model = self.config, self._earlier.learn() if self._earlier else None
        model = load_for_modules(config.model, len(config.patch_ids), config.model_copies) if config.model else model
        return PretrainingJob(self._stages(), {name: self.objects[name] for name in names}, model)

    def _missing(self) -> list[str]:
        if self._is_whole:
            return [] if self._knows(None) else list(self.objects)
        return [name for name in self.objects if not self._knows(name)]

    def _take(self, names: Sequence[str], learned: Learned) -> None:
        learned.check_complete(names, self._evaluation.objects)
        if self._is_whole:
            self._keep(None, learned.memories)
        for name in () if self._is_whole else names:
            self._keep_object(name, learned)

    def jobs(self) -> list[tuple[PretrainingJob, Callable[[Learned], None]]]:
        """What could now be learned elsewhere, side by side, each with where to hand it in. Ask until there is none."""
        if not (missing := self._missing()):
            return []
        if self._earlier and (first := self._earlier.jobs()):
            return first
        whole = self._job(missing)
        groups = [missing] if self._is_whole or self.config.distractors else [[name] for name in missing]
        return [
            (whole._replace(objects={name: self.objects[name] for name in names}), partial(self._take, names))
            for names in groups
        ]

    def learn(self) -> list[Memory]:
        """A broken object is left out. Each is cached as soon as it has been learned."""
        if missing := self._missing():
            on_object = None if self._is_whole else self._keep_object
            self._take(missing, self._job(missing).learn(self._progress, on_object))
        if self._is_whole:
            return self._learned[None] * self._copies
        parts, modules = [self._learned[name] for name in self.objects], range(len(self.config.patch_ids))
        return [
            Memory({name: graph for part in parts for name, graph in part[i].items()}) for i in modules
        ] * self._copies


class PretrainStage(Pretrain):
    """Given no model, it starts from that of its `earlier_stage`."""

    @cached_property
    def earlier(self) -> Pretraining | None:
        return Pretraining(self.setup, earlier=True) if self.config.earlier_stage and not self.config.model else None

    def check(self) -> None:
        if self.earlier:
            self.earlier.check(self.network)
        super().check()

    @cached_property
    def _skins(self) -> dict[str, Skin | None]:
        return {}

    def _skin(self, episode: Episode) -> Skin | None:
        if episode.object not in self._skins:
            self._skins[episode.object] = photographed(episode.target.object, episode.target.scale)
        return self._skins[episode.object]

    def load(self) -> None:
        if self.earlier and not any(self.setup.stored_model()):
            self.setup.memories = self.earlier.learn()
        super().load()
