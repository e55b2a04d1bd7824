"""Running a stored episode again from its seed, to see what was not logged."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from monty_sim.config.loading import load_config
from monty_sim.engine.step import Step
from monty_sim.errors import InputError
from monty_sim.experiments.kinds import experiment_class
from monty_sim.pictures.episodes import Replay, ReplayStep, frame_picture
from monty_sim.pictures.hypotheses import TopHypotheses
from monty_sim.planning.episode import Episode
from monty_sim.planning.setup import Progress
from monty_sim.reports.stored import StoredRun
from monty_sim.results.tables import Row
from monty_sim.world.arrays import WorldArrays

MOST_FRAMES = 60
MOST_HYPOTHESES = 1500  # Of an object, in a frame.
ROUNDING = 0.01  # Of evidence. Other processors round float32 otherwise.


def _view(step: Step, sensor_id: str, side: int) -> np.ndarray:
    """What the sensor sees, at a resolution for people."""
    if step._workspace.on_frames:
        if sensor_id == step.sensor_ids[-1]:
            return frame_picture(step.frames[0].rgb, side, step.gazes[:1])
        patch = Image.fromarray(step.render(sensor_id, ["rgba"])["rgba"][0, ..., :3])
        return np.asarray(patch.resize((side, side), Image.Resampling.NEAREST))
    bodies, sensors, scenes = step._worlds(sensor_id)
    sensors["height"], sensors["width"] = side, side
    return WorldArrays(bodies, sensors, scenes).observe(step._index(sensor_id), ["rgba"])["rgba"][0, ..., :3]


def _hypotheses(step: Step, module: int, answer: str | None, place: np.ndarray | None) -> list[TopHypotheses]:
    """`place` is where the sensor is in the target's frame, if it is on an object."""
    beliefs, target = step.beliefs[0][module], step.episodes[0].object
    memory, evidence, found = step._workspace.lms.packed.memories[module], beliefs.evidence, []
    for name in sorted(memory, key=lambda name: (name != answer, name != target, -evidence[name]))[:2]:
        location, _, values = beliefs.hypotheses[name]
        top = np.argsort(-values)[:MOST_HYPOTHESES]
        truth = place + memory[name].origin if name == target and place is not None else None
        found.append(TopHypotheses(name, memory[name], len(values), location[top], values[top], truth))
    return found


def _record(
    found: Replay, step: Step, scored: Sequence[int] | None, answer: str | None, side: int, stride: int
) -> None:
    """It follows the first scored module that has a graph of the episode's `answer`."""
    memories = step._workspace.lms.packed.memories
    found.module = module = min(scored or range(len(memories)), key=lambda index: answer not in memories[index])
    percept, place = step.percepts[0, module], None
    found.steps = count = found.steps + 1
    if step._workspace.regions.size:  # A survey has no target.
        place = percept["location"]
    elif not step._workspace.on_frames:
        position, rotation = (array[0, 0] for array in step.object_poses)
        place = Rotation.from_quat(rotation, scalar_first=True).apply(percept["location"] - position, inverse=True)
    if percept["processed"]:
        found.path.append(step.gazes[0] if place is None else place)
        found.evidence.append(step.beliefs[0][module].evidence)
    if (count - 1) % stride == 0 or step._workspace.progress["done"][step.slots[0]]:
        config = step._workspace.lms.packed.network.config
        own = config.each_module[module]
        views = [_view(step, name, side) for name in (config.each_agent[own.agent].finder_id, own.sensor_id)]
        hypotheses = _hypotheses(step, module, answer, place if percept["on_object"] else None)
        found.frames.append(ReplayStep(count, len(found.path), views, hypotheses))


def _check_ending(number: int, now: Row, then: Row) -> None:
    """Pictures of an episode that went otherwise would be taken for the stored one's."""
    compared = ("object", "monty_step", "primary_performance", "most_likely_object", "names_given", "missed")
    differing = [key for key in compared if now.get(key) != then.get(key)]
    if abs((now.get("highest_evidence") or 0) - (then.get("highest_evidence") or 0)) > ROUNDING:
        differing.append("highest_evidence")
    for key in differing[:1]:
        raise InputError(
            f"episode {number} goes otherwise when it is run again: {key} was {then.get(key)}, and is {now.get(key)}. "
            "The objects, the model, the code or the machine differ, or the run had hooks, which are not stored"
        )


def replay(run: StoredRun, number: int, side: int, progress: Progress | None, row: Row | None = None) -> Replay:
    """Run an episode again, with views of `side` pixels. Giving its `row` saves looking that up."""
    stored = row or run.row(number)
    (config, own_number), found = run.source_of(number), Replay(number)
    if stored.get("frame") and not config.frames.are_stored:
        raise InputError(f"episode {number} looked at a frame that was given from Python, which a run does not store")
    stride = max(1, -(-(stored["monty_step"] or 0) // MOST_FRAMES))

    class Replaying(experiment_class(config)):  # type: ignore[misc]
        def post_step(self, step: Step) -> None:
            super().post_step(step)
            if step.episodes[0].number == own_number:
                _record(found, step, config.scored, stored.get("most_likely_object"), side, stride)

        def post_episode(self, episode: Episode) -> None:
            super().post_episode(episode)
            found.episode = episode

    try:
        again = load_config(config, plot=False, device="cpu", **{"collection.torch": False})
        Replaying(again).run(episodes=[own_number], progress=progress)
    except Exception as error:
        if isinstance(error, InputError) or not config.users_classes:
            raise
        cause = "a run stores only the text of any argument that YAML cannot hold"
        raise InputError(f"running its classes again raised {error!r}; {cause}") from error
    if not found.frames:
        raise InputError(f"episode {number} took no step: {found.episode.error}")
    _check_ending(number, found.episode.row, stored)
    return found
