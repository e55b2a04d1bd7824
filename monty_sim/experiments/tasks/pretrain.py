"""Learning with labels."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.sense.percept import PERCEPT
from monty_sim.engine.task import Task
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.features import CHILD_LOCATION, OBJECT_ID
from monty_sim.learner.compatibility import check_model, sensing_of
from monty_sim.learner.packing import PackedMemory
from monty_sim.learner.state import LearningModules
from monty_sim.memory.graph import Graph, Sensing, fields_of
from monty_sim.memory.grid import VoxelGrid, grid_of, updated
from monty_sim.memory.memory import Memory
from monty_sim.memory.skin import Skin
from monty_sim.memory.store import save_model
from monty_sim.memory.supervised import extended, moved
from monty_sim.planning.episode import Episode, target_of
from monty_sim.planning.setup import Setup
from monty_sim.planning.staging import pivot


class Channel(NamedTuple):
    module: int
    child: int | None = None  # Whose messages it carries; None for the module's own percepts.


class Pretrain(Task):
    def __init__(self, setup: Setup, mode: str) -> None:
        if mode != "train":
            raise InputError("pretraining has no eval mode; evaluate its model with a recognition experiment")
        if setup.config.motion.is_moving:
            raise InputError("pretraining needs objects that stand still; set no motion")
        modules = setup.config.each_module
        self._supervised = setup.config.supervised or range(len(modules))
        self.builds_on_earlier = setup.config.learns_parents  # Children must match before they can send.
        limits = {"explores_after_matching": True} if self.builds_on_earlier else {"matches": False}
        super().__init__(setup, mode, by_epoch=True, **limits)
        if self.plan.frames:
            raise InputError("pretraining needs each object's true pose, which frames lack; pretrain on meshes")
        if setup.config.keeps_children_matching:
            self.rules.matching["match_count"] = len(modules) + 1
        steps = int(self.rules.limits["max_total_steps"][0])
        self.episode_bytes += (len(modules) + len(self.network.links)) * steps * PERCEPT.itemsize
        self._grids: dict[tuple[Channel, str], VoxelGrid | None] = {}

    def check(self) -> None:
        super().check()
        check_model(self.network, memories := self.setup.stored_model())
        is_staged = self.config.earlier_stage and not self.config.model
        for parent, child in self.network.links:
            if parent in self._supervised and (child in self._supervised or not (memories[child] or is_staged)):
                raise InputError(
                    f"module {parent} takes input from module {child}, which must be learned first: run with "
                    f"supervised=[{child}], and then give that model to a run with supervised=[{parent}]"
                )

    def load(self) -> None:
        super().load()
        check_model(self.network, self.setup.stored_model())

    def batch_size(self, in_lockstep: bool) -> int:
        size = super().batch_size(in_lockstep)
        return 1 if self.builds_on_earlier else size

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        if self.builds_on_earlier:
            workspace.lms = LearningModules(len(workspace), PackedMemory(self.setup.stored_model(), self.network))
            workspace.lms.reset(slots)
        else:
            super().reset(workspace, slots)
        for slot in slots.tolist():
            workspace.keep_trail(slot)
            workspace.logs["only_id"][slot] = target_of(workspace.episodes[slot]).semantic_id

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().record(workspace, slots)
        for slot, episode in zip(slots.tolist(), workspace.episodes_in(slots), strict=True):
            episode.data["percepts"] = [trail[trail["valid"]] for trail in workspace.trails(slot)]
            episode.data["messages"] = {index: workspace.messages(slot, index) for index in self._supervised}

    def _extended(self, known: Graph | None, sensed: np.ndarray, channel: Channel, episode: Episode) -> Graph | None:
        """Monty takes the pose in which a channel is first given an object for that object's own frame."""
        target, home, module = episode.target, np.array(self.config.positions[0]), self.network.modules[channel.module]
        origin, centre = np.array(target.position), pivot(target.object, target.scale)
        is_first = known is None and (channel.child is not None or not episode.epoch)
        if not is_first or self.config.fixes.first_rotation:
            sensed = moved(sensed, episode.orientation.T, origin + episode.orientation @ centre, home)
            origin = home - centre
        of_messages = known.table if known else (OBJECT_ID, CHILD_LOCATION)
        settings, table = module.settings.learning, module.table if channel.child is None else of_messages
        if not settings.grid:
            return extended(known, sensed, settings, table, origin)
        key = channel, episode.object
        if key not in self._grids:
            self._grids[key] = grid_of(known, settings) if known else None
        fields = fields_of(sensed, table)
        grid = self._grids[key] = updated(self._grids[key], fields, settings, self.config.fixes.grid_blend, table)
        return grid.graph(settings.max_nodes, table, known.origin if known else origin) if grid else known

    @cached_property
    def _sensing(self) -> list[Sensing]:
        return [sensing_of(self.network, module) for module in self.network.modules]

    def _skin(self, episode: Episode) -> Skin | None:
        """An evaluation's own pretraining makes none, which saves compiling the renderer of colour images."""
        return None

    def learn(self, episode: Episode) -> None:
        memories = list(self.setup.stored_model())
        for index in (index for index in self._supervised if len(episode.data["percepts"][index])):
            known, children = memories[index].get(episode.object), self.network.modules[index].settings.inputs
            inputs = dict(known.inputs if known else {})
            if (graph := self._extended(known, episode.data["percepts"][index], Channel(index), episode)) is None:
                continue
            for child, heard in zip(children, episode.data["messages"][index], strict=True):
                if len(heard) and (grown := self._extended(inputs.get(child), heard, Channel(index, child), episode)):
                    inputs[child] = grown
            skin = self._skin(episode) if index == 0 else None  # One copy serves a model.
            graph = replace(graph, inputs=inputs, sensing=self._sensing[index], skin=skin)
            memories[index] = Memory({**memories[index], episode.object: graph}, memories[index].targets)
        self.setup.memories = memories

    def conclude(self) -> dict[str, Any]:
        memories = self.setup.stored_model()
        if self.setup.folder is not None and any(memories):
            save_model(self.setup.folder, memories)
        nodes = sum(len(graph) for memory in memories for graph in memory.values())
        return {"learned_objects": len(set().union(*memories)), "learned_nodes": nodes}
