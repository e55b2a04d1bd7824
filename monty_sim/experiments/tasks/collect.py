"""Exploring objects and saving what was sensed."""

import importlib.util
import io
import json
from typing import Any

import numpy as np

from monty_sim.engine.step import Step
from monty_sim.engine.task import COUNTERS, Task
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.planning.episode import Episode
from monty_sim.planning.setup import Setup
from monty_sim.storage import atomic

EPISODE_VERSION = 1


class Collect(Task):
    columns = (*COUNTERS, "file")
    can_use_gpu = True

    def __init__(self, setup: Setup, mode: str) -> None:
        steps = setup.config.collected_steps
        super().__init__(setup, mode, max_total_steps=steps, max_exploratory_steps=steps, matches=False)
        settings, world, self.watch = self.config.collection, self.plan.empty_world, self._record
        self._sensor_ids = settings.sensors or list(world.sensor_ids)
        for name in self._sensor_ids:
            world.sensor_index(name)
        has_torch = importlib.util.find_spec("torch") is not None
        if settings.torch and not has_torch:
            raise InputError("collection.torch=true needs PyTorch; install the torch extra")
        self._saves_torch = has_torch if settings.torch is None else settings.torch
        pixels = sum(int(np.prod(world.views[name].resolution)) for name in self._sensor_ids)
        self.episode_bytes += (4 * pixels * len(settings.channels) + 1000) * steps

    def load(self) -> None:
        super().load()
        if self._saves_torch:
            importlib.import_module("torch")

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().reset(workspace, slots)
        for episode in workspace.episodes_in(slots):
            episode.data.pop("arrays", None)  # It may be starting again.

    def _sensed(self, step: Step) -> dict[str, np.ndarray]:
        arrays = {"agent.position": step.positions, "agent.rotation": step.rotations}
        for name in step.agent_ids[1:]:
            arrays[f"{name}.position"], arrays[f"{name}.rotation"] = step.agent_poses(name)
        for name in self._sensor_ids:
            images = step.render(name, self.config.collection.channels)
            arrays |= {f"{name}.{channel}": image for channel, image in images.items()}
            arrays[f"{name}.position"], arrays[f"{name}.rotation"] = step.sensor_poses(name)
        arrays["scene.position"], arrays["scene.rotation"] = step.object_poses
        if self.plan.frames:
            arrays["gaze"] = step.gazes
        percepts = step.percepts
        return arrays | {f"percept.{field}": percepts[field] for field in percepts.dtype.names or ()}

    def _record(self, step: Step) -> None:
        sensed, limit = self._sensed(step), int(self.rules.limits["max_total_steps"][0])
        for index, (episode, actions) in enumerate(zip(step.episodes, step.actions, strict=True)):
            placed = len(episode.world.scene.placements) if episode.world and episode.world.scene else 0
            own = {key: a[index, :placed] if key.startswith("scene.") else a[index] for key, a in sensed.items()}
            if "arrays" not in episode.data:
                episode.data["arrays"] = {key: np.empty((limit, *a.shape), a.dtype) for key, a in own.items()}
                episode.data["actions"] = []
            for key, array in own.items():
                episode.data["arrays"][key][len(episode.data["actions"])] = array
            episode.data["actions"].append(json.dumps([action.to_dict() for action in actions]))

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().record(workspace, slots)
        for episode in workspace.episodes_in(slots):
            self._label(episode)

    def _label(self, episode: Episode) -> None:
        actions = episode.data.pop("actions")
        arrays = {key: array[: len(actions)] for key, array in episode.data["arrays"].items()}
        labels: dict[str, Any] = {"version": EPISODE_VERSION, "actions": actions, "target.object": episode.object}
        known = () if self.plan.frames else ("semantic_id", "position", "rotation", "scale")
        labels |= {f"target.{key}": getattr(episode.target, key) for key in known}
        episode.data["arrays"] = arrays | {key: np.array(value) for key, value in labels.items()}
        if self.setup.folder is not None:
            self._save(episode)
            if not self.setup.keeps_data:
                del episode.data["arrays"]

    def _save(self, episode: Episode) -> None:
        assert self.setup.folder is not None
        episode.row["file"] = f"episodes/{episode.number:06}.npz"
        path, arrays = self.setup.folder / episode.row["file"], episode.data["arrays"]
        with atomic(path) as temporary:
            (np.savez_compressed if self.config.collection.compress else np.savez)(temporary, **arrays)
        if self._saves_torch:
            import torch

            buffer = io.BytesIO()  # torch would report a full disk as a RuntimeError with no cause.
            torch.save(
                {k: a.tolist() if a.dtype.kind == "U" else torch.from_numpy(a) for k, a in arrays.items()}, buffer
            )
            with atomic(path.with_suffix(".pt")) as temporary:
                temporary.write_bytes(buffer.getbuffer())
