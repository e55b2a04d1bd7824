"""Matching episodes against a model: to evaluate it, or to grow it without labels."""

import operator
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from monty_kernels.match.hypotheses import ROWS
from monty_kernels.match.views import VIEW
from monty_kernels.policy.attention import SEGMENTED_VIEW
from monty_kernels.policy.region import REGION
from monty_sim import threads
from monty_sim.config.classes import find_class, is_users
from monty_sim.engine.device_state import most_slots
from monty_sim.engine.rules import regions_marked, views_attended, views_kept
from monty_sim.engine.task import BATCH_BYTES, COUNTERS, SLOT_BYTES, Task
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.experiments.pretrained import Pretraining
from monty_sim.learner.compatibility import sensing_of
from monty_sim.learner.packing import PackedMemory
from monty_sim.learner.state import LearningModules, first_capacities
from monty_sim.learner.unsupervised import GrowingMemory
from monty_sim.memory.memory import Memory
from monty_sim.memory.store import save_model
from monty_sim.metrics import scoring
from monty_sim.metrics.eval_stats import monty_rows
from monty_sim.objects import WorldObject
from monty_sim.objects.symmetry import symmetries
from monty_sim.planning.embodiment import build
from monty_sim.planning.episode import Episode, target_of
from monty_sim.planning.inputs import input_paths
from monty_sim.planning.setup import Setup

GPU_BATCH = 256  # Episodes, unless `batch_size` is given.
QUIET_SECONDS = 1.0  # Preparing objects shows its progress if it takes longer.


class Recognise(Task):
    """What evaluating and learning without labels share."""

    columns: Sequence[str] = (*COUNTERS, *scoring.COLUMNS)
    attends = True

    def __init__(self, setup: Setup, mode: str, **limits: Any) -> None:
        super().__init__(setup, mode, **limits)
        self.has_sizes = bool(self.config.resize or any(each.learner.scales for each in self.config.each_module))
        self.columns = (*self.columns, *scoring.SCALE_COLUMNS * (self.has_sizes and self.plan.has_targets))
        self._plot: Any = None
        self._packed: PackedMemory | None = None
        if self.config.plot:
            from monty_sim.experiments.live import LivePlot  # Importing pyplot takes a while.

            self._plot = LivePlot()
            self.watch = self._plot.show

    def memories(self) -> Sequence[Memory]:
        return self.setup.stored_model()

    def packed(self) -> PackedMemory:
        memories, known = self.memories(), self._packed
        if known is None or not all(map(operator.is_, memories, known.memories)):
            self._packed = known = PackedMemory(memories, self.network)
        return known

    def load(self) -> None:
        super().load()
        memories = self.packed().memories
        for parent, child in self.network.links:
            if not any(child in graph.inputs for graph in memories[parent].values()):
                raise InputError(
                    f"module {parent}'s model holds no input from module {child}; learn it with that input, or take "
                    f"{child} out of modules.{parent}.inputs"
                )
        things = {} if self.plan.frames else self.setup.objects
        sound = [thing for name, thing in things.items() if name not in self.plan.broken]
        start, caller, found = time.monotonic(), threading.get_ident(), list[np.ndarray]()

        def find(share: np.ndarray) -> None:
            found.extend(self._symmetries(sound[index]) for index in share)
            if threading.get_ident() == caller and time.monotonic() > start + QUIET_SECONDS and len(found) < len(sound):
                self.setup.progress("symmetries", len(found), len(sound))

        threads.spread(find, np.arange(len(sound)), least=1, most=1)
        if time.monotonic() > start + QUIET_SECONDS:
            self.setup.progress("symmetries", len(sound), len(sound))

    def _symmetries(self, thing: WorldObject) -> np.ndarray:
        return symmetries(thing.at_scale((self.config.scale,) * 3)[0])

    def batch_size(self, in_lockstep: bool) -> int:
        view_bytes = views_kept(self.rules) * VIEW.itemsize + regions_marked(self.rules) * REGION.itemsize
        view_bytes += len(self.rules.policy) * views_attended(self.rules) * SEGMENTED_VIEW.itemsize
        slot_bytes = SLOT_BYTES + view_bytes
        self.episode_bytes = slot_bytes + 4 * ROWS * int(first_capacities(self.packed()).sum())
        size = super().batch_size(in_lockstep)
        if self.builds_on_earlier or self.config.plot:
            return 1
        if self.matches_on_gpu:
            return min(self.config.chosen_batch_size or GPU_BATCH, BATCH_BYTES // slot_bytes, most_slots(self.packed()))
        if in_lockstep:
            return size
        wanted = self._wanted_batch_size(are_slots_light=not (self.plan.frames or view_bytes))
        return min(wanted, BATCH_BYTES // slot_bytes)  # Only a thread's episode holds hypotheses.

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        """Episodes begin by matching."""

    def _truth(self, workspace: Workspace, slots: np.ndarray) -> scoring.Truth:
        episodes = workspace.episodes_in(slots)
        names = [episode.object for episode in episodes]
        if self.plan.frames:
            return scoring.Truth(names, None)
        targets = list(map(target_of, episodes))
        alike = {thing: self._symmetries(thing) for thing in {target.object for target in targets}}
        rotations, positions = workspace.true_rotations(slots), scoring.true_positions(workspace, slots, targets)
        return scoring.Truth(names, scoring.Poses(rotations, [alike[target.object] for target in targets], positions))

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().record(workspace, slots)
        config, episodes, truth = self.config, workspace.episodes_in(slots), self._truth(workspace, slots)
        judge = scoring.users_verdicts if is_users(config.learner.name) else scoring.module_verdicts
        verdicts = judge(workspace, slots, config.fixes)
        scored = verdicts.of_modules(config.scored) if config.scored and len(verdicts.memories) > 1 else verdicts
        columns = scoring.episode_columns(scored, truth, config.fixes.majority_label)
        if self.has_sizes:
            sizes = [None if self.plan.frames else target_of(each).scale[0] / config.scale for each in episodes]
            columns |= scoring.scale_columns(scored, truth, sizes, config.fixes.majority_label)
        for episode, row in zip(episodes, zip(*columns.values(), strict=True), strict=True):
            episode.row.update(zip(columns, row, strict=True))
        if self.setup.folder is not None:
            for episode, rows in zip(episodes, monty_rows(workspace, slots, verdicts, truth), strict=True):
                episode.data["eval_stats"] = rows
            if self._plot is not None:
                self._plot.save(self.setup.folder / "live.png")

    def conclude(self) -> dict[str, Any]:
        is_new = self.mode == "train" or not self.config.model
        if self.setup.folder is not None and is_new and any(self.memories()):
            save_model(self.setup.folder, self.memories())
        return {}


class Evaluate(Recognise):
    """The model stays as it is. Given none, it pretrains one."""

    can_use_gpu = True

    @property
    def matches_on_gpu(self) -> bool:
        return self.device == "cuda" and not is_users(self.config.learner.name)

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
        self.pretraining.check(self.network)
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

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        for slot in slots.tolist():
            workspace.lms.forget(slot, workspace.episodes[slot].object)


class LearnUnlabelled(Recognise):
    """After matching, an episode explores, and each module stores its percepts as its own verdict says."""

    columns = (*Recognise.columns, *scoring.graph_ratios(Memory({})))
    builds_on_earlier = True

    def __init__(self, setup: Setup, mode: str) -> None:
        if is_users(setup.config.learner.name):
            raise InputError("learning without labels needs the evidence learner; pretrain for your own instead")
        if any(module.inputs for module in setup.config.each_module):
            raise InputError("modules with inputs can only be learned with labels")
        if any(module.learner.scales for module in setup.config.each_module):
            raise InputError("learner.scales is for evaluating; without labels, each size gets a graph of its own")
        super().__init__(setup, mode, explores_after_matching=True)
        self._growing: list[GrowingMemory] = []

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        workspace.lms = LearningModules(len(workspace), self.packed())
        workspace.lms.reset(slots)
        workspace.keep_trail(slots.item())

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().record(workspace, slots)
        slot = slots.item()  # Episodes that build on each other run alone.
        episode = workspace.episodes[slot]
        episode.row |= scoring.graph_ratios(workspace.lms.packed.memories[0])
        episode.data |= {"percepts": workspace.trails(slot), "modules": workspace.lms.modules[slot].copy()}

    def learn(self, episode: Episode) -> None:
        names, config, data = self.packed().names, self.config, episode.data
        self._growing = self._growing or [
            GrowingMemory(
                memory, module, sensing_of(self.network, module), config.fixes.grid_blend, config.positions[0]
            )
            for memory, module in zip(self.memories(), self.network.modules, strict=True)
        ]
        for memory, percepts, module in zip(self._growing, data["percepts"], data["modules"], strict=True):
            memory.learn(percepts, module, names, episode.object)
        self.setup.memories = [each.memory for each in self._growing]
