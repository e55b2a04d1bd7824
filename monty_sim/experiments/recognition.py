"""Recognising objects: evaluation against a model, and learning without labels."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monty_kernels.loop.state import Rules
from monty_kernels.match.hypotheses import ROWS
from monty_sim import threads
from monty_sim.config.classes import find_class, is_users
from monty_sim.config.loading import Source
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.experiments import scoring
from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.episode import Chosen, Episode, build, choose_objects
from monty_sim.experiments.eval_stats import monty_rows
from monty_sim.experiments.pretraining import (
    MontySupervisedObjectPretrainingExperiment,
    graph_key,
    pretrained,
    pretraining_config,
    warn_of_idle_pretraining,
)
from monty_sim.experiments.rules import make_rules
from monty_sim.experiments.runner import Runner
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.step import Step
from monty_sim.model.atlas import Atlas
from monty_sim.model.memory import Memory
from monty_sim.model.minds import Minds, first_capacities
from monty_sim.model.store import load_for_modules, save_model
from monty_sim.model.unsupervised import GrowingMemory
from monty_sim.objects import WorldObject
from monty_sim.objects.symmetry import symmetries

QUIET_SECONDS = 1.0  # Preparing objects shows its progress if it takes longer.


class MontyObjectRecognitionExperiment(MontyExperiment):
    """Evaluates a model or, in train mode, learns without labels, one episode after another.

    `memories`, one for each learning module, replace the config's model.
    """

    default_preset = "recognise"
    _kind = "recognition"

    def __init__(
        self,
        config: Source | None = None,
        /,
        *,
        library: Mapping[str, WorldObject] | None = None,
        memories: Sequence[Memory] | None = None,
        **overrides: Any,
    ) -> None:
        super().__init__(config, library=library, **overrides)
        if memories is not None and len(memories) != len(self.config.agent.patch_ids):
            raise InputError(f"this run has {len(self.config.agent.patch_ids)} learning module(s), not {len(memories)}")
        self._given = memories
        if memories is None and not self.config.model and self._mode == "eval":
            warn_of_idle_pretraining(self.config)
        self._minds: list[GrowingMemory] = []
        self._plot: Any = None
        self._learned = 0  # Episodes, where only chosen ones are reported.

    @property
    def memories(self) -> list[Memory]:
        """Each learning module's memory as it stands. An evaluation with no model pretrains one."""
        if not self._minds:
            self._minds = [
                GrowingMemory(memory, self.config.learning, self.config.fixes.grid_blend)
                for memory in self._first_memories()
            ]
        return [mind.memory for mind in self._minds]

    def _first_memories(self) -> Sequence[Memory]:
        config, modules = self.config, len(self.config.agent.patch_ids)
        if self._given is not None:
            return self._given
        if config.model:
            return load_for_modules(config.model, modules)
        if self._mode == "train":
            return [Memory({})] * modules
        return pretrained(pretraining_config(config), self._pretrained_objects(), self._progress)

    def _pretrained_objects(self) -> dict[str, WorldObject]:
        config = self.config
        if not (config.pretraining.objects or config.textures):
            return self.objects
        plain = config.model_copy(update={"objects": config.pretraining.objects or list(self.objects), "textures": {}})
        return choose_objects(plain, self._library)

    def _pretraining_config(self) -> Config | None:
        is_given = self._given is not None or self.config.model
        return None if is_given or self._mode == "train" else pretraining_config(self.config)

    def _pretraining_key(self) -> str | None:
        if (config := self._pretraining_config()) is None:
            return None
        keys = [graph_key(config, thing) for thing in self._pretrained_objects().values()]
        return hashlib.sha256("".join(keys).encode()).hexdigest()[:16]

    def _check(self) -> None:
        if self._given is not None or self.config.model or self._mode == "train":
            super()._check()
            self._users_learner()
            return
        learning = Chosen(self._pretrained_objects())
        MontySupervisedObjectPretrainingExperiment(pretraining_config(self.config), library=learning)._check()
        for name in self.config.users_classes:
            find_class(name)
        if is_users(self.config.policy.name):
            build(self.config.policy)

    def _make_rules(self) -> Rules:
        if self._mode == "train" and is_users(self.config.learner.name):
            raise InputError("learning without labels needs the evidence learner; pretrain for your own instead")
        return make_rules(self.config, explores_after_matching=self._mode == "train")

    def _load(self) -> None:
        super()._load()
        self._atlas()
        sound = [thing for name, thing in self.objects.items() if name not in self._plan.broken]
        start, together = time.monotonic(), 4 * threads.thread_count()
        for first in range(0, len(sound), together):
            chosen = np.arange(first, min(first + together, len(sound)))
            threads.spread(lambda share: [self._symmetries(sound[i]) for i in share], chosen, least=4, most=4)
            if time.monotonic() > start + QUIET_SECONDS:
                self._progress("symmetries", first + len(chosen), len(sound))

    def _symmetries(self, thing: WorldObject) -> np.ndarray:
        return symmetries(thing.at_scale((self.config.scale,) * 3)[0])

    def _atlas(self) -> Atlas:
        return Atlas(self.memories, self.config.learner)

    def _users_learner(self) -> Any:
        return build(self.config.learner, self.memories) if is_users(self.config.learner.name) else None

    def _in_lockstep(self) -> bool:
        return super()._in_lockstep() or is_users(self.config.learner.name) or self.config.plot

    def _episode_bytes(self) -> int:
        return super()._episode_bytes() + 4 * ROWS * int(first_capacities(self._atlas(), self.config.learner).sum())

    def _batch_size(self) -> int:
        size = super()._batch_size()
        if self._mode == "train" or self.config.plot:
            return 1
        return size if self._in_lockstep() else self.config.batch_size  # Only a thread's episode holds hypotheses.

    def _run(self, numbers: Any) -> None:
        """Where episodes build on each other, those before a chosen one are learned too, but not reported."""
        if self._mode != "train" or self._numbers is None or len(self._numbers) == len(self._plan):
            super()._run(numbers)
            return
        self._load()
        for number in numbers:
            for episode in Runner(self, 1).run(map(self._plan.episode, range(self._learned, number))):
                self._learn(episode)
            super()._run([number])
            self._learned = number + 1

    def _seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        if self._mode == "train":
            workspace.minds = Minds(len(workspace), self._atlas(), self.config.learner)
            workspace.minds.reset(slot)
            workspace.keep_trail(slot)

    def _after_step(self, step: Step) -> None:
        if self.config.plot:
            from monty_sim.pictures.live import LivePlot

            self._plot = self._plot or LivePlot()
            self._plot.show(step)

    def _harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super()._harvest(episode, workspace, slot)
        if is_users(self.config.learner.name):
            verdicts = [scoring.users_verdict(workspace, slot)]
        else:
            verdicts = scoring.module_verdicts(workspace, slot, self.config.fixes)
        truth = scoring.Truth(episode.object, workspace.truth(slot), self._symmetries(episode.target.object))
        episode.row |= scoring.episode_columns(verdicts, truth, self.config.fixes.majority_label)
        if self._folder is not None:
            episode.data["eval_stats"] = monty_rows(episode, verdicts, workspace, slot)
            if self._plot is not None:
                self._plot.save(self._folder / "live.png")
        if self._mode == "train":
            episode.row |= scoring.graph_ratios(verdicts[0].memory)
            episode.data |= {"percepts": workspace.trails(slot), "modules": workspace.minds.modules[slot].copy()}

    def _learn(self, episode: Episode) -> None:
        if self._mode == "train" and episode.error is None:
            names = self._atlas().names
            for mind, percepts, module in zip(
                self._minds, episode.data["percepts"], episode.data["modules"], strict=True
            ):
                mind.learn(percepts, module, names, episode.object)

    def _columns(self) -> list[str]:
        return [
            *super()._columns(),
            *scoring.COLUMNS,
            *(scoring.graph_ratios(Memory({})) if self._mode == "train" else ()),
        ]

    def _conclude(self) -> dict[str, Any]:
        if self._folder is not None and any(self.memories) and (self._mode == "train" or not self.config.model):
            save_model(self._folder, self.memories)
        return {}


class MontyGeneralizationExperiment(MontyObjectRecognitionExperiment):
    """Recognition in which each episode's target is missing from every learning module's memory."""

    _kind = "generalization"

    def _make_rules(self) -> Rules:
        if self._mode == "train" or is_users(self.config.learner.name):
            raise InputError("a generalization experiment only evaluates, and only the evidence learner")
        return super()._make_rules()

    def _seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super()._seat(episode, workspace, slot)
        workspace.minds.reset(slot, forgetting=episode.object)
