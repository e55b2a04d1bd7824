"""Exploring objects and saving what was sensed."""

import importlib.util
import io
import json
from typing import Any

import numpy as np

from monty_kernels.loop.state import Rules
from monty_sim.errors import InputError
from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.episode import Episode
from monty_sim.experiments.rules import make_rules
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.step import Step
from monty_sim.storage import atomic

EPISODE_VERSION = 1


class DataCollectionExperiment(MontyExperiment):
    """Explores, and saves each episode as `episodes/<number>.npz`; docs/formats.md lists its arrays.

    With no folder to write to, the same arrays are in `episode.data["arrays"]` during `post_episode`.
    """

    default_preset = "data_collection"
    _kind = "data_collection"

    def _make_rules(self) -> Rules:
        settings, world = self.config.collection, self._plan.empty_world
        self._sensor_ids = settings.sensors or list(world.sensor_ids)
        for name in self._sensor_ids:
            world.sensor_index(name)
        has_torch = importlib.util.find_spec("torch") is not None
        if settings.torch and not has_torch:
            raise InputError("collection.torch=true needs PyTorch; install the torch extra")
        self._saves_torch = has_torch if settings.torch is None else settings.torch
        steps = self.config.collected_steps
        return make_rules(self.config, max_total_steps=steps, max_exploratory_steps=steps)

    def _episode_bytes(self) -> int:
        pixels = sum(int(np.prod(self._plan.empty_world.views[name].resolution)) for name in self._sensor_ids)
        per_step = 4 * pixels * len(self.config.collection.channels) + 1000
        return super()._episode_bytes() + per_step * int(self._rules.limits["max_total_steps"][0])

    def _in_lockstep(self) -> bool:
        return True

    def _sensed(self, step: Step) -> dict[str, np.ndarray]:
        arrays = {"agent.position": step.positions, "agent.rotation": step.rotations}
        for name in self._sensor_ids:
            images = step.render(name, self.config.collection.channels)
            arrays |= {f"{name}.{channel}": image for channel, image in images.items()}
            arrays[f"{name}.position"], arrays[f"{name}.rotation"] = step.sensor_poses(name)
        arrays["scene.position"], arrays["scene.rotation"] = step.object_poses
        percepts = step.percepts
        return arrays | {f"percept.{field}": percepts[field] for field in percepts.dtype.names or ()}

    def _after_step(self, step: Step) -> None:
        sensed, limit = self._sensed(step), int(self._rules.limits["max_total_steps"][0])
        for index, (episode, actions) in enumerate(zip(step.episodes, step.actions, strict=True)):
            placed = len(episode.world.scene.placements) if episode.world and episode.world.scene else 0
            own = {key: a[index, :placed] if key.startswith("scene.") else a[index] for key, a in sensed.items()}
            if "arrays" not in episode.data:
                episode.data["arrays"] = {key: np.empty((limit, *a.shape), a.dtype) for key, a in own.items()}
                episode.data["actions"] = []
            for key, array in own.items():
                episode.data["arrays"][key][len(episode.data["actions"])] = array
            episode.data["actions"].append(json.dumps([action.to_dict() for action in actions]))

    def _forget(self, episode: Episode) -> None:
        episode.data.pop("arrays", None)

    def _harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        super()._harvest(episode, workspace, slot)
        actions, target = episode.data.pop("actions"), episode.target
        arrays = {key: array[: len(actions)] for key, array in episode.data["arrays"].items()}
        labels: dict[str, Any] = {"version": EPISODE_VERSION, "actions": actions, "target.object": episode.object}
        labels |= {f"target.{key}": getattr(target, key) for key in ("semantic_id", "position", "rotation", "scale")}
        episode.data["arrays"] = arrays | {key: np.array(value) for key, value in labels.items()}
        if self._folder is not None:
            self._save(episode)
            if not self._overrides("post_episode"):
                del episode.data["arrays"]

    def _save(self, episode: Episode) -> None:
        assert self._folder is not None
        episode.row["file"] = f"episodes/{episode.number:06}.npz"
        path, arrays = self._folder / episode.row["file"], episode.data["arrays"]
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

    def _load(self) -> None:
        super()._load()
        if self._saves_torch:
            importlib.import_module("torch")

    def _columns(self) -> list[str]:
        return [*super()._columns(), "file"]
