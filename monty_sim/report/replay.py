"""Running a stored episode again from its seed, to see what was not logged."""

import math

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from monty_sim.config.loading import load_config
from monty_sim.errors import InputError
from monty_sim.experiments.episode import Episode
from monty_sim.experiments.kinds import experiment_class
from monty_sim.experiments.setup import Progress
from monty_sim.experiments.step import Step
from monty_sim.pictures.animations import frame_picture
from monty_sim.pictures.replays import Contender, Frame, Replay
from monty_sim.report.stored import StoredRun
from monty_sim.results.tables import Row
from monty_sim.world.arrays import WorldArrays

MOST_FRAMES = 60
MOST_HYPOTHESES = 1500  # Of an object, in a frame.


def _view(step: Step, sensor_id: str, side: int) -> np.ndarray:
    """What the sensor sees, at a resolution for people."""
    if step._workspace.on_frames:
        if sensor_id == step.sensor_ids[-1]:
            return frame_picture(step.frames[0].rgb, side, step.gazes[:1])
        patch = Image.fromarray(step.render(sensor_id, ["rgba"])["rgba"][0, ..., :3])
        return np.asarray(patch.resize((side, side), Image.Resampling.NEAREST))
    bodies, sensors, scenes = step._worlds()
    sensors["height"], sensors["width"] = side, side
    return WorldArrays(bodies, sensors, scenes).observe(step._index(sensor_id), ["rgba"])["rgba"][0, ..., :3]


def _contenders(step: Step, place: np.ndarray | None) -> list[Contender]:
    """`place` is where the sensor is in the target's frame, if it is on an object."""
    beliefs, target, memory = step.beliefs[0][0], step.episodes[0].object, step._workspace.minds.atlas.memories[0]
    evidence, found = beliefs.evidence, []
    for name in sorted(memory, key=lambda name: (name != target, -evidence[name]))[:2]:
        location, _, values = beliefs.hypotheses[name]
        top = np.argsort(-values)[:MOST_HYPOTHESES]
        truth = place + memory[name].origin if name == target and place is not None else None
        found.append(Contender(name, memory[name], len(values), location[top], values[top], truth))
    return found


def _record(found: Replay, step: Step, side: int, stride: int) -> None:
    percept, count = step.percepts[0, 0], int(step.counters["monty_step"][0])
    place = None
    if not step._workspace.on_frames:
        position, rotation = (array[0, 0] for array in step.object_poses)
        place = Rotation.from_quat(rotation, scalar_first=True).apply(percept["location"] - position, inverse=True)
    if percept["processed"]:
        found.path.append(step.gazes[0] if place is None else place)
        found.evidence.append(step.beliefs[0][0].evidence)
    if (count - 1) % stride == 0 or step._workspace.progress["done"][step.slots[0]]:
        views = [_view(step, name, side) for name in (step.sensor_ids[-1], step.sensor_ids[0])]
        found.frames.append(
            Frame(count, len(found.path), views, _contenders(step, place if percept["on_object"] else None))
        )


def replay(run: StoredRun, number: int, side: int, progress: Progress, row: Row | None = None) -> Replay:
    stored = row or next((row for row in run.rows() if row["episode"] == number), None)
    if stored is None:
        raise InputError(f"{run.folder} has no episode {number}")
    (config, own_number), found = run.source_of(number), Replay(number)
    if stored.get("frame") and not config.frames.are_stored:
        raise InputError(f"episode {number} looked at a frame that was given from Python, which a run does not store")
    stride = max(1, -(-(stored["monty_step"] or 0) // MOST_FRAMES))

    class Replaying(experiment_class(config)):  # type: ignore[misc]
        def post_step(self, step: Step) -> None:
            super().post_step(step)
            if step.episodes[0].number == own_number:
                _record(found, step, side, stride)

        def post_episode(self, episode: Episode) -> None:
            super().post_episode(episode)
            found.episode = episode

    Replaying(load_config(config, plot=False, device="cpu", **{"collection.torch": False})).run(
        episodes=[own_number], progress=progress
    )
    if not found.frames:
        raise InputError(f"episode {number} took no step: {found.episode.error}")
    compared = ("object", "monty_step", "primary_performance")
    now, then = (row.get("highest_evidence") or 0 for row in (found.episode.row, stored))
    is_near = math.isclose(now, then, rel_tol=1e-8)  # Spreadsheets keep ten digits or so.
    found.is_faithful = is_near and all(found.episode.row.get(key) == stored.get(key) for key in compared)
    return found
