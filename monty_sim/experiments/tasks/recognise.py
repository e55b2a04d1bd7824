"""Matching episodes against a model: to evaluate it, or to grow it without labels."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from monty_kernels.match.hypotheses import ROWS
from monty_kernels.match.views import VIEW
from monty_sim import threads
from monty_sim.config.classes import find_class, is_users
from monty_sim.errors import InputError
from monty_sim.experiments import scoring
from monty_sim.experiments.episode import Episode, build
from monty_sim.experiments.eval_stats import monty_rows
from monty_sim.experiments.inputs import input_paths
from monty_sim.experiments.pretrained import Pretraining
from monty_sim.experiments.rules import views_kept
from monty_sim.experiments.setup import Setup
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.tasks.base import BATCH_BYTES, COUNTERS, SLOT_BYTES, Task
from monty_sim.model.atlas import Atlas
from monty_sim.model.memory import Memory
from monty_sim.model.minds import Minds, first_capacities
from monty_sim.model.store import save_model
from monty_sim.model.unsupervised import GrowingMemory
from monty_sim.objects import WorldObject
from monty_sim.objects.symmetry import symmetries

QUIET_SECONDS = 1.0  # Preparing objects shows its progress if it takes longer.


class Recognise(Task):
    """What evaluating and learning without labels share."""

    columns: Sequence[str] = (*COUNTERS, *scoring.COLUMNS)

    def __init__(self, setup: Setup, mode: str, **limits: Any) -> None:
        super().__init__(setup, mode, **limits)
        self._plot: Any = None
        if self.config.plot:
            from monty_sim.experiments.live import LivePlot  # Importing pyplot takes a while.

            self._plot = LivePlot()
            self.watch = self._plot.show

    def memories(self) -> Sequence[Memory]:
        return self.setup.stored_model()

    def atlas(self) -> Atlas:
        return Atlas(self.memories(), self.wiring)

    def load(self) -> None:
        super().load()
        memories = self.atlas().memories
        for parent, child in self.wiring.links:
            if not any(child in graph.inputs for graph in memories[parent].values()):
                warnings.warn(
                    f"module {parent}'s model holds no input from module {child}, so it is ignored", stacklevel=1
                )
        things = {} if self.plan.shots else self.setup.objects
        sound = [thing for name, thing in things.items() if name not in self.plan.broken]
        start, together = time.monotonic(), 4 * threads.thread_count()
        for first in range(0, len(sound), together):
            chosen = np.arange(first, min(first + together, len(sound)))
            threads.spread(lambda share: [self._symmetries(sound[i]) for i in share], chosen, least=4, most=4)
            if time.monotonic() > start + QUIET_SECONDS:
                self.setup.progress("symmetries", first + len(chosen), len(sound))

    def _symmetries(self, thing: WorldObject) -> np.ndarray:
        return symmetries(thing.at_scale((self.config.scale,) * 3)[0])

    def batch_size(self, in_lockstep: bool) -> int:
        slot_bytes = SLOT_BYTES + views_kept(self.rules) * VIEW.itemsize
        self.episode_bytes = slot_bytes + 4 * ROWS * int(first_capacities(self.atlas()).sum())
        size = super().batch_size(in_lockstep)
        if self.builds_on_earlier or self.config.plot:
            return 1
        # Only a thread's episode holds hypotheses.
        return size if in_lockstep else min(self.config.batch_size, BATCH_BYTES // slot_bytes)

    def seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        """Episodes begin by matching."""

    def harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super().harvest(episode, workspace, slot)
        if is_users(self.config.learner.name):
            verdicts = [scoring.users_verdict(workspace, slot, self.config.fixes)]
        else:
            verdicts = scoring.module_verdicts(workspace, slot, self.config.fixes)
        if self.plan.shots:  # A frame has one label, and no true pose, so the errors from this one are dropped.
            verdicts = [replace(each, stepwise_target=episode.object) for each in verdicts]
            truth = scoring.Truth(episode.object, np.eye(3), np.eye(3)[None], np.zeros(3))
        else:
            position, alike = (
                scoring.true_position(workspace, slot, episode.target),
                self._symmetries(episode.target.object),
            )
            truth = scoring.Truth(episode.object, workspace.truth(slot), alike, position)
        scored = [verdicts[index] for index in self.config.scored or () if len(verdicts) > 1] or verdicts
        episode.row |= scoring.episode_columns(scored, truth, self.config.fixes.majority_label)
        if self.plan.shots:
            episode.row |= {key: None for key in scoring.COLUMNS if key.endswith("_error")}
        if self.setup.folder is not None:
            episode.data["eval_stats"] = monty_rows(episode, verdicts, workspace, slot)
            if self._plot is not None:
                self._plot.save(self.setup.folder / "live.png")

    def conclude(self) -> dict[str, Any]:
        is_new = self.mode == "train" or not self.config.model
        if self.setup.folder is not None and is_new and any(self.memories()):
            save_model(self.setup.folder, self.memories())
        return {}


class Evaluate(Recognise):
    """The model stays as it is. Given none, it pretrains one."""

    @property
    def pretraining(self) -> Pretraining | None:
        """Until there is a model."""
        return None if self.setup.memories is not None or self.config.model else self._pretraining

    @cached_property
    def _pretraining(self) -> Pretraining:
        return Pretraining(self.setup)

    def memories(self) -> Sequence[Memory]:
        if self.pretraining is not None:
            self.setup.memories = self.pretraining.learn()
        return super().memories()

    def check(self) -> None:
        if self.pretraining is None:
            super().check()
            self.users_learner()
            return
        self.pretraining.check(self.wiring)
        for name in self.config.users_classes:
            find_class(name)
        if is_users(self.config.policy.name):
            build(self.config.policy)

    def inputs(self) -> list[Path]:
        return super().inputs() + (input_paths(self.pretraining.config, ()) if self.pretraining else [])

    def users_learner(self) -> Any:
        return build(self.config.learner, list(self.memories())) if is_users(self.config.learner.name) else None


class Generalise(Evaluate):
    """Each episode's target is missing from every module's memory."""

    def __init__(self, setup: Setup, mode: str) -> None:
        if mode == "train" or is_users(setup.config.learner.name):
            raise InputError("a generalization experiment only evaluates, and only the evidence learner")
        super().__init__(setup, mode)

    def seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        workspace.minds.reset(slot, forgetting=episode.object)


class LearnUnlabelled(Recognise):
    """After matching, an episode explores, and each module stores its percepts as its own verdict says."""

    columns = (*Recognise.columns, *scoring.graph_ratios(Memory({})))
    builds_on_earlier = True

    def __init__(self, setup: Setup, mode: str) -> None:
        if is_users(setup.config.learner.name):
            raise InputError("learning without labels needs the evidence learner; pretrain for your own instead")
        if any(module.inputs for module in setup.config.each_module):
            raise InputError("modules with inputs can only be learned with labels")
        super().__init__(setup, mode, explores_after_matching=True)
        self._growing: list[GrowingMemory] = []

    def seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        workspace.minds = Minds(len(workspace), self.atlas())
        workspace.minds.reset(slot)
        workspace.keep_trail(slot)

    def harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super().harvest(episode, workspace, slot)
        episode.row |= scoring.graph_ratios(workspace.minds.atlas.memories[0])
        episode.data |= {"percepts": workspace.trails(slot), "modules": workspace.minds.modules[slot].copy()}

    def learn(self, episode: Episode) -> None:
        names, config, data = self.atlas().names, self.config, episode.data
        self._growing = self._growing or [
            GrowingMemory(memory, module, config.fixes.grid_blend, config.positions[0])
            for memory, module in zip(self.memories(), self.wiring.modules, strict=True)
        ]
        for memory, percepts, module in zip(self._growing, data["percepts"], data["modules"], strict=True):
            memory.learn(percepts, module, names, episode.object)
        self.setup.memories = [each.memory for each in self._growing]
