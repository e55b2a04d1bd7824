"""Running a stored episode again from its seed, to see what was not logged."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monty_sim.config.loading import load_config
from monty_sim.errors import InputError
from monty_sim.experiments.episode import Episode
from monty_sim.experiments.kinds import experiment_class
from monty_sim.experiments.setup import Progress
from monty_sim.experiments.step import Step
from monty_sim.report.stored import StoredRun
from monty_sim.results.tables import Row
from monty_sim.world.arrays import WorldArrays

MOST_FRAMES = 60


@dataclass
class Frame:
    step: int
    percepts: int  # Processed so far, by the first module.
    views: list[np.ndarray]  # RGB: the view finder, then the patch.


@dataclass
class Replay:
    number: int
    episode: Any = None
    is_faithful: bool = True  # It ended as the stored row says.
    frames: list[Frame] = field(default_factory=list)
    path: list[np.ndarray] = field(default_factory=list)  # Each processed location, in the target's frame.
    evidence: list[dict[str, np.float64]] = field(default_factory=list)  # After each of those.


def _view(step: Step, sensor_id: str, side: int) -> np.ndarray:
    """What the sensor sees, at a resolution for people."""
    bodies, sensors, scenes = step._worlds()
    sensors["height"], sensors["width"] = side, side
    return WorldArrays(bodies, sensors, scenes).observe(step._index(sensor_id), ["rgba"])["rgba"][0, ..., :3]


def _record(found: Replay, step: Step, side: int, stride: int) -> None:
    from scipy.spatial.transform import Rotation

    percept, count = step.percepts[0, 0], int(step.counters["monty_step"][0])
    if percept["processed"]:
        position, rotation = (array[0, 0] for array in step.object_poses)
        found.path.append(
            Rotation.from_quat(rotation, scalar_first=True).apply(percept["location"] - position, inverse=True)
        )
        found.evidence.append(step.beliefs[0][0].evidence)
    if (count - 1) % stride == 0 or step._workspace.progress["done"][step.slots[0]]:
        views = [_view(step, name, side) for name in (step.sensor_ids[-1], step.sensor_ids[0])]
        found.frames.append(Frame(count, len(found.path), views))


def replay(run: StoredRun, number: int, side: int, progress: Progress, row: Row | None = None) -> Replay:
    stored = row or next((row for row in run.rows() if row["episode"] == number), None)
    if stored is None:
        raise InputError(f"{run.folder} has no episode {number}")
    (config, own_number), found = run.source_of(number), Replay(number)
    stride = max(1, -(-(stored["monty_step"] or 0) // MOST_FRAMES))

    class Replaying(experiment_class(config)):  # type: ignore[misc]
        def post_step(self, step: Step) -> None:
            super().post_step(step)
            if step.episodes[0].number == own_number:
                _record(found, step, side, stride)

        def post_episode(self, episode: Episode) -> None:
            super().post_episode(episode)
            found.episode = episode

    Replaying(load_config(config, plot=False, **{"collection.torch": False})).run(
        episodes=[own_number], progress=progress
    )
    if not found.frames:
        raise InputError(f"episode {number} took no step: {found.episode.error}")
    compared = ("object", "monty_step", "primary_performance")
    now, then = (row.get("highest_evidence") or 0 for row in (found.episode.row, stored))
    is_near = math.isclose(now, then, rel_tol=1e-8)  # Spreadsheets keep ten digits or so.
    found.is_faithful = is_near and all(found.episode.row.get(key) == stored.get(key) for key in compared)
    return found
