"""Surveying scenes. An episode is a series of *fixations*, each of which is a recognition of one region."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

from monty_kernels.kinematics.body import BODY, SENSOR
from monty_kernels.loop.state import TIMED
from monty_kernels.match.views import FARTHEST, Misfit
from monty_sim import threads
from monty_sim.config.classes import is_users
from monty_sim.engine.task import guarded
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.tasks.recognise import Evaluate
from monty_sim.memory.graph import Graph
from monty_sim.metrics import answers, scoring
from monty_sim.planning.embodiment import build
from monty_sim.planning.setup import Setup
from monty_sim.planning.staging import facing
from monty_sim.planning.surveys import SurveyPlan
from monty_sim.survey import focusing
from monty_sim.survey.mapping import map_scene
from monty_sim.survey.scene_map import SceneMap
from monty_sim.survey.surveyor import Answer, Surveyor
from monty_sim.world.arrays import WorldArrays
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.values import Camera, Pose

STEPS = ("monty_step", "monty_matching_step")
MOST_FIXATIONS = 10_000


@dataclass
class _Surveying:
    """One episode's survey, between two fixations."""

    seen: SceneMap
    course: Generator[np.ndarray, Answer, list[Answer]]
    counts: Counter[str]
    indices: np.ndarray  # Of all the map's points.
    place: np.ndarray = field(default_factory=lambda: np.zeros(3))  # Of the present fixation.
    answers: list[Answer] = field(default_factory=list)


class Survey(Evaluate):
    columns: Sequence[str] = (*answers.COLUMNS, "fixations", "looks", *STEPS)
    plan_class, surveys = SurveyPlan, True

    def __init__(self, setup: Setup, mode: str) -> None:
        config = setup.config
        if mode == "train" or is_users(config.learner.name):
            raise InputError("a survey only evaluates, and only the evidence learner")
        if not is_users(config.survey.name) and config.survey.name != "surveyor":
            raise unknown("surveyor", config.survey.name, ["surveyor"])
        if not (is_users(config.survey.name) or any(each.learner.check_views for each in config.each_module)):
            raise InputError("the surveyor tells known objects from unknown ones by learner.check_views, which is off")
        super().__init__(setup, mode)
        self._running: dict[int, _Surveying] = {}  # By episode.

    def check(self) -> None:
        super().check()
        if not is_users(self.config.survey.name):  # For its arguments.
            self._surveyor(map_scene(lambda poses, camera: np.zeros((1, *camera.resolution)), Pose(), 1, 0, 0), {})

    def _surveyor(self, seen: SceneMap, memory: Mapping[str, Graph]) -> Any:
        settings = self.config.survey
        return build(
            settings if is_users(settings.name) else settings.model_copy(update={"name": Surveyor}), seen, memory
        )

    def _wanted_batch_size(self, are_slots_light: bool) -> int:
        """Scenes are mapped as they enter, and the threads wait for the first batch."""
        return self.config.chosen_batch_size or 4 * threads.thread_count()

    def load(self) -> None:
        super().load()
        for name, graph in self._graphs().items():
            if (1 + focusing.STANDING_BACK) * focusing.ball_round(graph.location)[1] > 1.3 * FARTHEST:
                size = np.linalg.norm(np.ptp(graph.location, axis=0))
                raise InputError(f"{name} is {size:.1f} m across, too large for an agent that sees 1 m; lower `scale`")

    def _graphs(self) -> dict[str, Graph]:
        """Each object's, from the first module that has one."""
        return {name: graph for memory in reversed(self.memories()) for name, graph in memory.items()}

    def _known(self, workspace: Workspace, slot: int) -> Mapping[str, Graph]:
        left_out = workspace.episodes[slot].data.get("unknown", ())
        return {name: graph for name, graph in self._graphs().items() if name not in left_out}

    def _mapped(self, workspace: Workspace, slot: int, counts: Counter[str]) -> SceneMap:
        """By the first agent."""
        (bodies, _, scenes), noise = workspace.batch._arrays, self.config.each_agent[0].sensing.depth_noise
        random = workspace.episodes[slot].random("mapping")

        def look(poses: Sequence[Pose], camera: Camera) -> np.ndarray:
            counts["looks"] += len(poses)
            sensors = np.array([[sensor_row(Pose(), camera)]] * len(poses), SENSOR)
            worlds = WorldArrays(
                np.hstack(list(map(body_array, poses)), dtype=BODY), sensors, scenes[[slot] * len(poses)]
            )
            depth = worlds.observe(0, ["depth"])["depth"]
            if noise:
                depth[depth > 0] += random.normal(0, noise, np.count_nonzero(depth))
            return depth

        widest = max((2 * focusing.ball_round(each.location)[1] for each in self._graphs().values()), default=0.0)
        start = Pose(bodies["position"][slot], bodies["rotation"][slot])
        return map_scene(look, start, self.config.learner.max_match_distance, widest, noise)

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        for slot in slots.tolist():
            seen = self._mapped(workspace, slot, counts := Counter[str]())
            course = guarded(lambda: self._surveyor(seen, self._known(workspace, slot)).survey())  # noqa: B023
            indices = np.arange(len(seen.points))
            self._running[workspace.episodes[slot].number] = _Surveying(seen, course, counts, indices)
            self._fixate_next(workspace, slot, None)

    def _fixate_next(self, workspace: Workspace, slot: int, answer: Any) -> bool:
        """Tell the surveyor the last answer. Return whether it goes on."""
        episode = workspace.episodes[slot]
        survey = self._running[episode.number]
        chosen = guarded(_resumed, survey, answer)
        workspace.progress["done"][slot] = chosen is None
        if chosen is None:
            return False
        survey.counts["fixations"] += 1
        workspace.clear_agents(np.array([slot]))
        for name in episode.data.get("unknown", ()):
            workspace.lms.forget(slot, name)
        for counter in STEPS:
            workspace.progress[counter][slot] = 0
        workspace.logs[slot] = np.zeros((), workspace.logs.dtype)
        workspace.motors["knows_others"][slot] = self.rules.policy["attends"]
        focusing.mark(workspace.regions[slot], survey.seen, chosen)
        poses, central = focusing.viewpoints(survey.seen, chosen, self.config.each_agent[0].settings.view_finder.zoom)
        workspace.regions["viewpoints"][slot] = [at.position + at.rotation for at in poses]
        for bodies, pose, place in zip(workspace.batch._bodies, cycle(poses), cycle(central)):
            bodies[slot] = body_array(facing(pose.position, place))[0]
        survey.place = central[0]
        return True

    def _answer(self, workspace: Workspace, slot: int, place: np.ndarray) -> Answer:
        """That of the scored module whose pose agrees best with the views."""
        verdicts, modules = (
            scoring.module_verdicts(workspace, np.array([slot]), self.config.fixes),
            workspace.lms.modules[slot],
        )
        costs = np.where(modules["agrees_with_views"], modules["misfit"].sum(axis=1), np.inf)
        best = min(self.config.scored or range(len(modules)), key=costs.__getitem__)
        if verdicts.object[0, best] is None:
            return Answer(None, place)
        misfit = dict(zip(Misfit._fields, modules["misfit"][best].tolist(), strict=True))
        pose = verdicts.rotation[0, best], verdicts.position[0, best], verdicts.evidence[0, best]
        agrees, scale = costs[best] < np.inf, float(verdicts.scale[0, best])
        return Answer(verdicts.object[0, best], place, *pose, misfit if agrees else None, scale)

    def goes_on(self, workspace: Workspace, slot: int) -> bool:
        survey = self._running[workspace.episodes[slot].number]
        if not survey.counts["fixations"]:
            return False
        survey.counts.update({counter: int(workspace.progress[counter][slot]) for counter in STEPS})
        return self._fixate_next(workspace, slot, self._answer(workspace, slot, survey.place))

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        for slot, episode in zip(slots.tolist(), workspace.episodes_in(slots), strict=True):
            survey = self._running.pop(episode.number)
            columns, rows = answers.judged(
                survey.answers, workspace.scenes[slot], self._known(workspace, slot), self.config.scale
            )
            episode.row |= columns | {name: survey.counts[name] for name in ("fixations", "looks", *STEPS)}
            seconds = workspace.progress["nanoseconds"][slot] / 1e9
            episode.data["stage_seconds"] = dict(zip(TIMED, seconds.tolist(), strict=True))
            episode.data["answers"] = [{"episode": episode.number} | row for row in rows]


def _resumed(survey: _Surveying, answer: Any) -> np.ndarray | None:
    """The points that the surveyor attends to next; or None, once it has left its answers."""
    try:
        chosen = survey.indices[survey.course.send(answer)].ravel()
    except StopIteration as end:
        if not (isinstance(end.value, list) and all(isinstance(each, Answer) for each in end.value)):
            raise InputError(
                f"a surveyor's survey must return a list of Answer values, not {end.value!r:.60}"
            ) from None
        survey.answers = end.value
        return None
    if not len(chosen) or survey.counts["fixations"] >= MOST_FIXATIONS:
        raise InputError(f"a surveyor's survey must yield some of the map's points, at most {MOST_FIXATIONS:,} times")
    return chosen
