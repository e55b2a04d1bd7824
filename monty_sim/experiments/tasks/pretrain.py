"""Learning with labels."""

from typing import Any

import numpy as np

from monty_kernels.sense.percept import PERCEPT
from monty_sim.errors import InputError
from monty_sim.experiments.episode import Episode
from monty_sim.experiments.setup import Setup
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.staging import pivot
from monty_sim.experiments.tasks.base import Task
from monty_sim.model.memory import Memory
from monty_sim.model.store import save_model
from monty_sim.model.supervised import extended, moved


class Pretrain(Task):
    def __init__(self, setup: Setup, mode: str) -> None:
        if mode != "train":
            raise InputError("pretraining has no eval mode; evaluate its model with a recognition experiment")
        if setup.config.motion.is_moving:
            raise InputError("pretraining needs objects that stand still; set no motion")
        super().__init__(setup, mode, by_epoch=True)
        if self.plan.shots:
            raise InputError("pretraining needs each object's true pose, which frames lack; pretrain on meshes")
        steps = int(self.rules.limits["max_total_steps"][0])
        self.episode_bytes += len(self.wiring.modules) * steps * PERCEPT.itemsize

    def check(self) -> None:
        super().check()
        self.wiring.check_model(self.setup.stored_model())

    def load(self) -> None:
        super().load()
        self.wiring.check_model(self.setup.stored_model())

    def seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super().seat(episode, workspace, slot)
        workspace.keep_trail(slot)
        workspace.logs["only_id"][slot] = episode.target.semantic_id

    def harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super().harvest(episode, workspace, slot)
        episode.data["percepts"] = [trail[trail["valid"]] for trail in workspace.trails(slot)]

    def learn(self, episode: Episode) -> None:
        target, home, memories = episode.target, np.array(self.config.positions[0]), list(self.setup.stored_model())
        centre = pivot(target.object, target.scale)
        for index, (module, percepts) in enumerate(zip(self.wiring.modules, episode.data["percepts"], strict=True)):
            known = memories[index].get(episode.object)
            origin = np.array(target.position)
            # Monty takes an object's first pose for its own frame.
            if known is not None or episode.epoch or self.config.fixes.first_rotation:
                percepts = moved(percepts, episode.orientation.T, origin + episode.orientation @ centre, home)
                origin = home - centre
            if len(percepts):
                graph = extended(known, percepts, module.settings.learning, module.table, origin)
                memories[index] = Memory({**memories[index], episode.object: graph}, memories[index].targets)
        self.setup.memories = memories

    def conclude(self) -> dict[str, Any]:
        memories = self.setup.stored_model()
        if self.setup.folder is not None and any(memories):
            save_model(self.setup.folder, memories)
        nodes = sum(len(graph) for memory in memories for graph in memory.values())
        return {"learned_objects": len(set().union(*memories)), "learned_nodes": nodes}
