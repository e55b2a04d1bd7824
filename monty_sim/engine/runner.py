"""Keeping a batch full: admitting episodes, stepping them, and handing them back in order."""

import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from monty_kernels.loop import state as stages
from monty_sim import threads
from monty_sim.config.classes import is_users
from monty_sim.engine.device_workspace import DeviceWorkspace
from monty_sim.engine.step import Senses, Step
from monty_sim.engine.task import BATCH_BYTES, Task, UsersPartRaised, guarded
from monty_sim.engine.threaded import ThreadedWorkspace
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError, unknown
from monty_sim.frames.frame import Frame, frame_layout
from monty_sim.functions.compiling import take_fault
from monty_sim.learner.beliefs import Guess
from monty_sim.learner.state import LearningModules
from monty_sim.planning.embodiment import build
from monty_sim.planning.episode import Episode, WorldSpec, world_or_spec
from monty_sim.planning.gazes import first_gaze
from monty_sim.positioning import (
    CompiledProcedures,
    Decision,
    GetGoodView,
    Prepared,
    Procedure,
    are_compiled,
    prepare_batch,
)
from monty_sim.world.batch import Batch

Hook = Callable[[Step], None] | None
PARTING_SECONDS = 0.5  # After Ctrl-C, finished episodes are handed back for so long at most.


class _Interrupted(KeyboardInterrupt):
    """Ctrl-C, which is this one's cause, came while only kernels were at work, so every slot is sound."""


class _UsersProcedure(Procedure):
    """Tells what a user's procedure raises, or wrongly returns, from a fault in the code that steps it."""

    def __init__(self, procedure: Any) -> None:
        self._procedure = procedure

    def start(self, target_id: int) -> Procedure:
        return _UsersProcedure(guarded(lambda: self._procedure.start(target_id)))

    def step(self, observations: Any, state: Any) -> tuple[Decision, Procedure]:
        return guarded(self._step, observations, state)

    def _step(self, observations: Any, state: Any) -> tuple[Decision, Procedure]:
        said, successor = self._procedure.step(observations, state)
        terminated, truncated = bool(said.terminated), bool(said.truncated)
        actions = [] if terminated or truncated or said.error is not None else list(said.actions)
        return Decision(actions, bool(said.success), terminated, truncated, said.error), _UsersProcedure(successor)


def _position(procedures: list[Procedure], *arguments: Any) -> list[Prepared]:
    procedures = [each if type(each) is GetGoodView else _UsersProcedure(each) for each in procedures]
    try:
        return prepare_batch(procedures, *arguments)
    except InputError as error:  # Such as an action that the world cannot take.
        raise UsersPartRaised from error


def _has_scene(episode: Episode) -> bool:
    world: Any = world_or_spec(episode)
    return isinstance(world, WorldSpec) or getattr(world, "scene", None) is not None


def _enter_positioned_in_python(task: Task, workspace: Workspace, assigned: Mapping[int, Episode]) -> None:
    worlds = [episode.world or task.plan.empty_world for episode in assigned.values()]
    results = _position(
        task.plan.procedures,
        [episode.target.semantic_id for episode in assigned.values()],
        Batch(worlds),
        [len(world.scene.placements) - 1 if world.scene else 0 for world in worlds],
        task.plan.most_positioning_steps,
    )
    for episode, result in zip(assigned.values(), results, strict=True):
        episode.row["positioning_steps"], episode.error = result.outcome.steps, result.error
    workspace.enter(assigned, {slot: result.world for slot, result in zip(assigned, results, strict=True)})


def start_in_scenes(task: Task, workspace: Workspace, assigned: Mapping[int, Episode]) -> None:
    """Put each episode in its slot, and have it positioned. One for which that has failed is finished instead."""
    plan, episodes = task.plan, assigned.values()
    if not assigned:
        return
    if not (are_compiled(plan.procedures) and all(map(_has_scene, episodes))):
        _enter_positioned_in_python(task, workspace, assigned)
    else:
        workspace.enter(assigned)
        if plan.procedures:
            compiled = CompiledProcedures(plan.procedures, plan.empty_world, plan.most_positioning_steps)
            workspace.position(np.array(list(assigned)), compiled)
        else:
            for episode in episodes:
                episode.row["positioning_steps"] = 0
    for slot, episode in assigned.items():
        if episode.error is not None:
            workspace.episodes.pop(slot).finished = True
    if started := [slot for slot, episode in assigned.items() if not episode.finished]:
        task.reset(workspace, np.array(started))


class Runner:
    """Runs a task's episodes in a batch, of no more slots than the `episodes` that it will be given."""

    def __init__(self, task: Task, episodes: int, pre_step: Hook = None, post_step: Hook = None) -> None:
        self.task, self._hooks = task, (pre_step, post_step)
        parts = task.config.policy.name, task.config.learner.name if task.mode == "eval" else ""
        self.in_lockstep = any((pre_step, post_step, task.watch, *map(is_users, parts)))  # Python is in every step.
        self.size = max(
            1, min(task.batch_size(self.in_lockstep), episodes, BATCH_BYTES // (task.plan.frame_bytes or 1))
        )
        self._were_goals_set = self._were_goals_read = False  # Under a user's policy that does not follow them.
        self._start_afresh()

    def _start_afresh(self) -> None:
        policy = self.task.config.policy
        self.workspace = self._new_workspace()
        self.workspace.batch.device = self.task.device
        self.policy: Any = build(policy) if is_users(policy.name) else None
        if getattr(self.policy, "follows_goals", False) and self.task.config.agents:
            raise InputError("follows_goals is for one agent; with several, read senses.goals, or use policy.act")
        self.learner: Any = self.task.users_learner()

    def _new_workspace(self) -> Workspace:
        is_shared_out = not self.in_lockstep and min(self.size, threads.thread_count()) > 1
        kind, task = ThreadedWorkspace if is_shared_out else Workspace, self.task
        if task.matches_on_gpu:
            return DeviceWorkspace(task.plan.empty_world, task.rules, self.size, task.packed())
        return kind(task.plan.empty_world, task.rules, LearningModules(self.size, task.packed()))

    def run(self, episodes: Iterable[Episode]) -> Generator[Episode, None, None]:
        """Yield the episodes, finished, in the order given. Each is taken only when a slot is free for it.

        Threads may be at work until the generator ends or is closed.
        """
        try:
            yield from self._in_order(episodes)
        finally:
            self.workspace.close()
        if self._were_goals_set and not self._were_goals_read:
            warnings.warn(
                f"the learner set goals, but the policy {type(self.policy).__name__} never went to them; "
                "give its class `follows_goals = True`, have it read senses.goals, or turn the learner's goals off",
                stacklevel=1,
            )

    def _in_order(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        waiting, unreported = iter(episodes), deque[Episode]()
        while True:
            fresh = list(islice(waiting, self.size - len(self.workspace.episodes)))
            unreported.extend(fresh)
            if not unreported:
                return
            try:
                error = self._go_on(fresh)
            except _Interrupted as raised:
                yield from self._salvaged(unreported)
                raise raised.__cause__ or raised from None
            if error is not None:
                self._isolate([episode for episode in unreported if not episode.finished], error)
            while unreported and unreported[0].finished:
                yield unreported.popleft()

    def _salvaged(self, unreported: deque[Episode]) -> Iterator[Episode]:
        until = time.monotonic() + PARTING_SECONDS
        self.workspace.close()
        self._retire()
        while unreported and unreported[0].finished and time.monotonic() < until:
            yield unreported.popleft()

    def _go_on(self, fresh: list[Episode]) -> BaseException | None:
        """Return what a user's part raised, if one did."""
        try:
            self._admit(fresh)
            if self.workspace.episodes:
                self._advance(self.workspace.running())
                self._retire()
        except UsersPartRaised as raised:
            return raised.__cause__
        return None

    def _isolate(self, suspects: list[Episode], error: Any) -> None:
        """Any episode of the batch may be to blame, so each starts again alone, and only those that raise fail."""
        self.workspace.close()
        self._start_afresh()
        for episode in suspects:
            if len(suspects) > 1:
                list(Runner(self.task, 1, *self._hooks).run([episode]))
            else:
                episode.error = f"{type(error).__name__}: {' '.join(str(error).split())}"
                episode.traceback, episode.finished = "".join(traceback.format_exception(error)), True
                episode.row.pop("positioning_steps", None)

    def _admit(self, fresh: list[Episode]) -> None:
        for episode in fresh:
            episode.finished = episode.error is not None
        sound = [episode for episode in fresh if world_or_spec(episode) and not episode.finished]
        if not sound:
            return
        free = (slot for slot in range(self.size) if slot not in self.workspace.episodes)
        taken = self._start_at_frames(sound, free) if self.task.plan.frames else self._start_in_scenes(sound, free)
        for part in (self.policy, self.learner):
            if taken and hasattr(part, "reset"):
                guarded(part.reset, Senses(self.workspace, np.array(taken)))

    def _start_at_frames(self, episodes: Iterable[Episode], free: Iterator[int]) -> list[int]:
        taken = []
        for episode in episodes:
            if not isinstance(frame := episode.frame, Frame):
                raise InputError(f"episode.frame must be a Frame, not {frame!r:.60}")
            try:
                gaze = first_gaze(self.task.config, frame, layout := frame_layout(frame), episode.start)
            except InputError as error:
                episode.error, episode.finished = str(error), True
                continue
            episode.row["positioning_steps"] = 0
            taken.append(next(free))
            self.workspace.enter({taken[-1]: episode}, {taken[-1]: self.task.plan.empty_world})
            self.workspace.show(taken[-1], layout, gaze)
            self.task.reset(self.workspace, np.array(taken[-1:]))
        return taken

    def _start_in_scenes(self, episodes: list[Episode], free: Iterator[int]) -> list[int]:
        if any(episode.frame is not None for episode in episodes):
            raise InputError("episode.frame was set in a run on scenes; give frames.folder, or a library of frames")
        assigned = dict(zip(free, episodes, strict=False))
        start_in_scenes(self.task, self.workspace, assigned)
        return [slot for slot, episode in assigned.items() if not episode.finished]

    def _advance(self, running: np.ndarray) -> None:
        workspace = self.workspace
        if not self.in_lockstep:
            try:
                workspace.run(running)
            except KeyboardInterrupt as interrupt:
                raise _Interrupted from interrupt
            return
        with Step(workspace, running) as step:
            pre_step, post_step = self._hooks
            if pre_step:
                pre_step(step)
            self._step(running)
            for look in filter(None, (self.task.watch, post_step)):
                look(step)

    def _step(self, running: np.ndarray) -> None:
        """Users' parts take the place of the kernel's stages."""
        workspace, done = self.workspace, self.workspace.progress["done"]
        acts_at_once = self.policy is None and self.learner is None
        workspace.step(running, stages.WHOLE_STEP if acts_at_once else stages.PERCEIVE | stages.INFER)
        if self.learner is not None:
            guarded(self._consult_learner, running)
        if acts_at_once or not len(acting := running[~done[running]]):
            return
        if self.policy is None:
            workspace.step(acting, stages.ACT)
        else:
            self._consult_policy(acting)

    def _consult_policy(self, acting: np.ndarray) -> None:
        workspace, has_goal = self.workspace, self.workspace.lms.modules["has_goal"][acting].any(axis=1)
        if getattr(self.policy, "follows_goals", False):
            has_jumped = workspace.motors["has_jumped"][:, 0]
            jumps = has_goal | (has_jumped[acting] & ~workspace.percepts["on_object"][acting, 0])
            if jumps.any():
                workspace.step(acting[jumps], stages.ACT)  # To the goal, or back.
            has_jumped[acting := acting[~jumps]] = False
        else:
            self._were_goals_set |= bool(has_goal.any())
        if len(acting):
            with Senses(workspace, acting) as senses:
                guarded(workspace.set_actions, acting, guarded(self.policy.act, senses))
            self._were_goals_read |= senses._has_shown_goals

    def _consult_learner(self, running: np.ndarray) -> None:
        with Senses(self.workspace, running) as senses:
            guesses = list(self.learner.step(senses))
        if len(guesses) != len(running) or not all(isinstance(guess, Guess | None) for guess in guesses):
            raise InputError(f"a learner's step must return a Guess or None for each of {len(running)} episodes")
        for slot, guess in zip(running.tolist(), guesses, strict=True):
            if guess is not None:
                if guess.object is not None and guess.object not in self.workspace.lms.packed.memories[0]:
                    raise unknown("object", guess.object, self.workspace.lms.packed.memories[0])
                self.workspace.take_guess(slot, guess)

    def _retire(self) -> None:
        workspace, ended = self.workspace, self.workspace.finished()
        if not len(ended):
            return
        faults = workspace.lms.modules["fault"]
        for slot in ended[faults[ended, :, 0].any(axis=1)].tolist():
            workspace.episodes[slot].error = workspace.episodes[slot].traceback = str(take_fault(faults[slot]))
        over = [
            slot for slot in ended.tolist() if workspace.episodes[slot].error or not self.task.goes_on(workspace, slot)
        ]
        if sound := [slot for slot in over if workspace.episodes[slot].error is None]:
            self.task.record(workspace, np.array(sound))
        for slot in over:
            workspace.lms.release(slot)
            workspace.episodes.pop(slot).finished = True
