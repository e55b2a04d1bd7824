"""The task of `MontyRecognition-v0`: move the sensor so that the learner decides soon, and rightly."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from monty_kernels.kinematics.actions import MOVE_TANGENTIALLY
from monty_kernels.loop.state import ACT, INFER, PERCEIVE
from monty_kernels.match.state import MATCH, NO_MATCH
from monty_sim.config.classes import is_users
from monty_sim.config.effects import idle_keys, warn_of_idle
from monty_sim.config.loading import Source, load_config
from monty_sim.config.presets import DEFAULT
from monty_sim.config.schema import Config
from monty_sim.engine.runner import start_in_scenes
from monty_sim.engine.task import EPISODE_BYTES
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.experiments.tasks.recognise import Evaluate
from monty_sim.functions.compiling import take_fault
from monty_sim.gym.task import MOVES, GymTask, Observation, Transition, image_spaces
from monty_sim.learner.state import LearningModules
from monty_sim.planning.episode import subjects
from monty_sim.planning.setup import Setup
from monty_sim.world.values import whole_number

STEP_COST = 0.002  # So that 500 steps cost as much as a wrong answer.
EPOCHS = 10**9  # Of the run that episodes are drawn from.
DRAWS = 20  # Of an episode that cannot be positioned.
FAR = 1e6  # The bound of what has none.
UNLIMITED = 2**62
JUMP = len(MOVES)  # The action that goes to the goal, or back from a jump that missed.
SETTLING_STEPS = 100  # That the surface agent may take after one action, to find the surface and face it.

_FLAGS = ("on_object", "processed", "pose_fully_defined")
_MEASURES = ("location", "pose_vectors", "hsv", "principal_curvatures_log", "object_coverage")
_UNUSED = {
    "policy.name policy.alpha fixes.heading_drift": "the actions move the agent",
    "learner.goals": "the option `goals` offers them",
    "limits.max_total_steps limits.max_matching_steps": "max_episode_steps ends episodes",
    "device": "this environment matches on the CPU",
    "epochs batch_size plot profile wandb": "an environment is not a run",
}


def _with_actions(config: Config, goals: bool) -> Config:
    """Check that the config suits this task, and return it with the built-in policy that the actions steer."""
    for is_met, need in (
        (config.experiment == "recognition" and config.mode == "eval", "an evaluation of a recognition experiment"),
        (not config.frames.are_stored, "scenes, not frames"),
        (len(config.patch_ids) == 1, "one learning module"),
        (not is_users(config.learner.name), "the evidence learner"),
        (not config.policy.act, "to move the agent itself, with no policy.act"),
    ):
        if not is_met:
            raise InputError(f"MontyRecognition-v0 needs {need}, which the preset and the settings do not give")
    policy = "surface" if config.agent.kind == "surface" else "random_walk"
    steered = load_config(config, **{"epochs": EPOCHS, "policy.name": policy, "learner.goals": goals}, device="cpu")
    unused = {key: reason for keys, reason in _UNUSED.items() for key in keys.split()}
    warn_of_idle(config, idle_keys(steered, "recognition") | unused)
    return steered


class Recognising(GymTask):
    """An evaluation's episodes, one in each slot of a `Workspace`, with the actions in place of its policy.

    `goals` adds the action that jumps, and `channels` adds the patch's images to the observations.
    """

    def __init__(
        self,
        count: int,
        preset: Source = DEFAULT,
        objects: Sequence[str] | None = None,
        folders: Iterable[str | os.PathLike] | str | os.PathLike = (),
        model: Any = None,
        settings: Mapping[str, Any] | None = None,
        max_episode_steps: int = 500,
        goals: bool = False,
        channels: Sequence[str] = (),
    ) -> None:
        folders = [folders] if isinstance(folders, str | os.PathLike) else folders
        given = {"objects": objects, "folders": [os.fspath(each) for each in folders] or None, "model": model}
        config = load_config(preset, **{k: v for k, v in given.items() if v is not None} | dict(settings or {}))
        config = _with_actions(config, goals)
        self.limit = whole_number("max_episode_steps", max_episode_steps, 1, 10**9)
        images = image_spaces(channels, config.each_module[0].patch.resolution, FAR)
        task = Evaluate(Setup(*subjects(config, None)), "eval", max_total_steps=UNLIMITED, max_matching_steps=UNLIMITED)
        for reason in task.plan.broken.values():
            raise InputError(reason)
        task.check()
        task.batch_size(in_lockstep=True)
        if count > (most := EPISODE_BYTES // task.episode_bytes):
            raise InputError(f"the hypotheses of {count} environments would not fit in memory; use at most {most}")
        super().__init__(count, task.plan.names, config.policy.turn_degrees)

        self._evaluation, packed = task, task.packed()
        if not packed.names:
            raise InputError("the model holds no object to recognise")
        self._workspace = Workspace(task.plan.empty_world, task.rules, LearningModules(count, packed))
        self.batch, self._graphs = self._workspace.batch, np.array(packed.names, object)
        self._is_right = np.array(  # By graph and object.
            [[name in packed.memories[0].targets[graph] for name in self.names] for graph in packed.names]
        )
        self._has_goals, self._slides = goals, config.agent.kind == "surface"
        self._channels, self.action_space = list(images), spaces.Discrete(len(MOVES) + self._has_goals)
        self._numbers, self._moves = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._gaze, self._gaze_before_jump = np.zeros((count, 2)), np.zeros((count, 2))
        self._degrees = config.policy.turn_degrees
        self._is_due = np.zeros(count, bool)  # Has moved or started since it last sensed.
        self._features = [*_MEASURES, *(row.name for row in task.network.modules[0].table if row.name not in _MEASURES)]
        self.observation_space = spaces.Dict(
            {
                name: spaces.MultiBinary(array.shape[1])
                if array.dtype == np.int8
                else spaces.Box(-FAR, FAR, array.shape[1:], np.float32)
                for name, array in self._observe().items()
            }
            | images
        )

    def start(
        self, chosen: np.ndarray, generators: Sequence[np.random.Generator], asked: np.ndarray | None = None
    ) -> None:
        waiting, count = dict(zip(chosen.tolist(), generators, strict=True)), len(self.names)
        for _ in range(DRAWS):
            for slot, generator in waiting.items():
                epoch, index = generator.integers([EPOCHS, count]).tolist()
                self._numbers[slot] = epoch * count + (index if asked is None else asked[slot])
            drawn = dict(zip(waiting, self._evaluation.plan.episodes(self._numbers[[*waiting]].tolist()), strict=True))
            start_in_scenes(self._evaluation, self._workspace, drawn)
            if not (waiting := {slot: waiting[slot] for slot, episode in drawn.items() if episode.error}):
                self._gaze[chosen], self._moves[chosen], self._is_due[chosen] = 0, 0, True
                return
        raise InputError(f"{DRAWS} episodes in a row could not start: {drawn[min(waiting)].error}")

    def move(self, actions: np.ndarray) -> None:
        if not self._workspace.episodes:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._is_due = ~self._workspace.progress["done"]
        self._moves += self._is_due
        (self._slide if self._slides else self._turn)(actions)
        if self._has_goals:
            self._jump(self._is_due & (actions == JUMP))

    def _turn(self, actions: np.ndarray) -> None:
        turning = np.flatnonzero(self._is_due & (actions != JUMP))
        self._workspace.actions[turning, 0, 0] = self._table.take(actions[turning])
        self._gaze[turning] += self._degrees * MOVES[actions[turning]]

    def _slide(self, actions: np.ndarray) -> None:
        """Redirect the slide that the surface policy is about to make. It has set the distance."""
        left, up = np.vstack([MOVES, [0, 0]])[actions].T
        directions = Rotation.from_quat(self.batch.rotations, scalar_first=True).apply(np.c_[-left, up, 0 * up])
        planned = self._workspace.actions[:, 0, 0]
        is_slide = planned["kind"] == MOVE_TANGENTIALLY
        planned["values"][is_slide, 1:4] = directions[is_slide]

    def _jump(self, is_asked: np.ndarray) -> None:
        """The built-in policy goes back if the last jump missed, and otherwise to the goal."""
        workspace, returns = self._workspace, is_asked & self._has_missed()
        leaves = is_asked & ~returns & workspace.lms.modules["has_goal"][:, 0]
        workspace.motors["has_jumped"][:, 0] &= returns
        workspace.step(np.flatnonzero(returns | leaves), ACT)
        self._gaze[returns] = self._gaze_before_jump[returns]
        self._gaze_before_jump[leaves], self._gaze[leaves] = self._gaze[leaves], 0

    def _has_missed(self) -> np.ndarray:
        return self._workspace.motors["has_jumped"][:, 0] & ~self._workspace.percepts["on_object"][:, 0]

    def _settle(self, slots: np.ndarray) -> None:
        """Let the surface policy act, blind to goals, until its next move is a slide."""
        workspace, has_goal = self._workspace, self._workspace.lms.modules["has_goal"]
        for left in reversed(range(SETTLING_STEPS)):
            offered, has_goal[slots] = has_goal[slots], False
            workspace.step(slots, ACT)
            has_goal[slots] = offered
            is_ready = workspace.progress["done"] | (workspace.actions["kind"][:, 0, 0] == MOVE_TANGENTIALLY)
            slots = slots[~is_ready[slots]]
            if not (left and len(slots)):
                return
            workspace.step(slots, PERCEIVE | INFER)

    def look(self) -> Transition:
        workspace, is_due, self._is_due = self._workspace, self._is_due, np.zeros_like(self._is_due)
        workspace.step(np.flatnonzero(is_due), PERCEIVE | INFER)
        if self._slides:
            self._settle(np.flatnonzero(is_due))
        modules, moves = workspace.lms.modules[:, 0], self._moves
        is_over = workspace.progress["done"].copy()
        for slot in np.flatnonzero(is_over & is_due).tolist():
            if error := take_fault(workspace.lms.modules["fault"][slot]) or workspace.episodes[slot].error:
                raise InputError(str(error))

        has_answer = (modules["possible_count"] > 0) & (modules["state"] != NO_MATCH) & (modules["updates"] > 0)
        graphs = np.where(modules["state"] == MATCH, modules["detected_graph"], modules["mlh_graph"])
        objects = self._numbers % len(self.names)
        is_correct = has_answer & self._is_right[graphs, objects]
        rewards = np.where(is_due & (moves > 0), np.where(is_over, np.where(is_correct, 1, -1), 0) - STEP_COST, 0.0)
        info = {
            "object": np.array(self.names, object)[objects],
            "rotation": workspace.logs["true_rotation"][:, 0].transpose(0, 2, 1).copy(),
            "answer": np.where(has_answer, self._graphs[graphs], ""),
            "correct": is_correct,
            "episode_number": self._numbers.copy(),
        }
        images = self.batch.render("patch", self._channels) if self._channels else {}
        return Transition(self._observe() | images, rewards, is_over, moves >= self.limit, info)

    def _observe(self) -> Observation:
        """From percepts, proprioception and beliefs alone."""
        workspace = self._workspace
        percepts = workspace.lms.packed.network.named(workspace.percepts)[:, 0]
        beliefs = workspace.lms.beliefs[:, 0, : len(self._graphs)]
        flags = {name: percepts[name][:, None] for name in _FLAGS} | {"possible": beliefs["possible"]}
        numbers = {
            name: percepts[name] if percepts[name].ndim > 1 else percepts[name][:, None] for name in self._features
        }
        if not self._slides:
            numbers["gaze"] = self._gaze
        numbers["evidence"] = np.where(beliefs["count"] > 0, beliefs["evidence"], 0)
        if self._slides or self._has_goals:
            numbers |= {"agent_position": self.batch.positions, "agent_rotation": self.batch.rotations}
        if self._has_goals:
            modules = workspace.lms.modules[:, 0]
            flags |= {"has_goal": modules["has_goal"][:, None], "jump_missed": self._has_missed()[:, None]}
            for key in ("goal_location", "goal_direction"):
                numbers[key] = np.where(flags["has_goal"], modules[key], 0)
        seen = {name: array.astype(np.int8) for name, array in flags.items()}
        return seen | {name: np.clip(array, -FAR, FAR).astype(np.float32) for name, array in numbers.items()}
