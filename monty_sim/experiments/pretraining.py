"""Learning with labels, and the cache of what evaluations have had learned for them."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from monty_kernels.cache import source_hash
from monty_kernels.loop.state import Rules
from monty_kernels.sense.percept import PERCEPT
from monty_sim import threads
from monty_sim.config.effects import idle_keys, warn_of_idle
from monty_sim.config.loading import dump_settings, keys_of, load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.experiments.base import MontyExperiment, Progress
from monty_sim.experiments.episode import Chosen, Episode, Plan
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.staging import pivot
from monty_sim.model.memory import Graph, Memory
from monty_sim.model.store import load_for_modules, load_model, save_model
from monty_sim.model.supervised import extended, moved
from monty_sim.objects import WorldObject
from monty_sim.storage import cache_root

# Settings that cannot change an object's graph, given its mesh.
_INDIFFERENT = ("name", "objects", "folders", "batch_size", "learner", "pretraining", "collection", "plot", "profile")
_FIXES_THAT_SHAPE_GRAPHS = ("normal_fit", "curvature_fit", "unprojection", "placeholder_normal", "first_rotation")


class MontySupervisedObjectPretrainingExperiment(MontyExperiment):
    """Explores each object at known poses, and learns one graph for it in each learning module."""

    default_preset = "learn"
    _kind = "pretraining"
    _graphs: list[dict[str, Graph]] | None = None

    @property
    def memories(self) -> list[Memory]:
        """What each learning module has learned so far."""
        self._load()
        return [Memory(graphs, self._targets[index]) for index, graphs in enumerate(self._graphs or ())]

    def _make_plan(self) -> Plan:
        return Plan(self.config, self.objects, "train", by_epoch=True)

    def _make_rules(self) -> Rules:
        if self._mode != "train":
            raise InputError("pretraining has no eval mode; evaluate its model with a recognition experiment")
        if self.config.motion.is_moving:
            raise InputError("pretraining needs objects that stand still; set no motion")
        return super()._make_rules()

    def _load(self) -> None:
        super()._load()
        if self._graphs is None:
            modules, model = len(self.config.agent.patch_ids), self.config.model
            start = self._given or (load_for_modules(model, modules) if model else [Memory({})] * modules)
            self._graphs, self._targets = [dict(memory) for memory in start], [memory.targets for memory in start]

    def _episode_bytes(self) -> int:
        steps = int(self._rules.limits["max_total_steps"][0])
        return super()._episode_bytes() + len(self.config.agent.patch_ids) * steps * PERCEPT.itemsize

    def _seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super()._seat(episode, workspace, slot)
        workspace.keep_trail(slot)
        workspace.logs["only_id"][slot] = episode.target.semantic_id

    def _harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super()._harvest(episode, workspace, slot)
        episode.data["percepts"] = [trail[trail["valid"]] for trail in workspace.trails(slot)]

    def _learn(self, episode: Episode) -> None:
        target, home = episode.target, np.array(self.config.positions[0])
        position = target.position + episode.orientation @ pivot(target.object, target.scale)
        for graphs, percepts in zip(self._graphs or (), episode.data["percepts"], strict=True):
            known = graphs.get(episode.object)
            # Monty takes an object's first pose for its own frame.
            if known is not None or episode.epoch or self.config.fixes.first_rotation:
                percepts = moved(percepts, episode.orientation.T, position, home)
            if len(percepts):
                graphs[episode.object] = extended(known, percepts, self.config.learning)

    def _conclude(self) -> dict[str, Any]:
        memories = self.memories
        if self._folder is not None and any(memories):
            save_model(self._folder, memories)
        nodes = sum(len(graph) for memory in memories for graph in memory.values())
        return {"learned_objects": len(set().union(*memories)), "learned_nodes": nodes}


def pretraining_config(config: Config) -> Config:
    """The run that learns what this evaluation recognises."""
    inherited = {key: getattr(config, key) for key in ("folders", "scale", "batch_size")}
    inherited |= {"fixes": {name: getattr(config.fixes, name) for name in _FIXES_THAT_SHAPE_GRAPHS}}
    inherited |= {"agent.patch_offsets": config.agent.patch_offsets, "learner.match_count": 1}
    run = load_config(config.pretraining.preset, **inherited | config.pretraining.settings)
    if run.agent.kind == "surface":  # Both variants share the distant agent's models.
        run = load_config(run, variant=config.pretraining.settings.get("variant", config.variant))
    if run.experiment != "pretraining":
        raise InputError(f"pretraining.preset must be one that learns with labels, not {config.pretraining.preset!r}")
    return run.with_given(())


def warn_of_idle_pretraining(config: Config) -> None:
    run, given = pretraining_config(config), keys_of(config.pretraining.settings)
    idle = idle_keys(run, "pretraining") | dict.fromkeys(("objects", "folders"), "see pretraining.objects")
    warn_of_idle(run.with_given(given), idle | {"profile": "only the evaluation is timed"}, "pretraining.settings.")


def graph_key(config: Config, thing: WorldObject) -> str:
    """A digest of what an object's graph depends on, apart from code."""
    settings = {key: value for key, value in dump_settings(config).items() if key not in _INDIFFERENT}
    try:
        mesh, scale = thing.at_scale((config.scale,) * 3)
        shape = [mesh.digest, scale]
    except InputError:  # Its episodes say why.
        shape = None
    return hashlib.sha256(json.dumps([settings, thing.name, shape]).encode()).hexdigest()[:24]


def _learn(config: Config, objects: Mapping[str, WorldObject], progress: Progress) -> dict[str, list[Memory]]:
    experiment = MontySupervisedObjectPretrainingExperiment(config, library=Chosen(objects))
    experiment.run(progress=progress)
    memories = experiment.memories
    if unseen := [name for name in objects if name not in memories[0] and name not in experiment._plan.broken]:
        warnings.warn(f"pretraining never sensed {', '.join(unseen)}, so it cannot be recognised", stacklevel=2)
    return {name: [Memory({name: each[name]} if name in each else {}) for each in memories] for name in objects}


def pretrained(config: Config, objects: Mapping[str, WorldObject], progress: Progress) -> list[Memory]:
    """What the pretraining `config` learns of these objects. One that is broken or never sensed is left out.

    Each is cached as it is learned, keyed on its mesh, the settings and this package's source.
    """
    is_cached = not (config.model or config.distractors or config.users_classes)
    folder = cache_root() / "models" / (source_hash()[:8] + source_hash(Path(__file__).parents[1])[:8])
    entries, learned = {name: folder / graph_key(config, thing) for name, thing in objects.items()}, {}
    for name in entries if is_cached else ():
        with suppress(InputError):  # A damaged entry is made again.
            learned[name] = load_model(entries[name])
    missing = [name for name in objects if name not in learned]
    together = max(5, threads.thread_count()) if is_cached else len(objects)
    for start in range(0, len(missing), together):

        def show(what: str, done: int, _: int, before: int = start * config.epochs) -> None:
            progress(what, before + done, len(missing) * config.epochs)

        group = _learn(config, {name: objects[name] for name in missing[start : start + together]}, show)
        learned |= group
        for name in (name for name in group if is_cached and any(group[name])):
            with suppress(OSError):  # An unwritable cache only costs time.
                save_model(entries[name], group[name])
    modules = range(len(config.agent.patch_ids))
    return [Memory({name: graph for each in objects for name, graph in learned[each][i].items()}) for i in modules]
