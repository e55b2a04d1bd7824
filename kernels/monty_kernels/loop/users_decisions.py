"""The parts that call a user's `ms.verdict` and `ms.goal`, and what those functions are given."""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numba
import numpy as np
from numba import types

from monty_kernels.jit import callbacks
from monty_kernels.jit.compile import Array, Record, allocating, bundling, record
from monty_kernels.jit.handles import Constants, Integer, Numbers, Streams, constructor
from monty_kernels.match.state import MATCH, NO_MATCH, UNDECIDED, LearningModule
from monty_kernels.maths import random
from monty_kernels.maths.geometry import norm, put, scale, vec
from monty_kernels.sense.percept import PERCEPT

GOAL = record(location=("f8", 3), direction=("f8", 3), confidence="f8", valid="?")

PerceptField = Annotated[Record, numba.from_dtype(PERCEPT)]  # Users' functions see its features by name.
GoalField = Annotated[Record, numba.from_dtype(GOAL)]


class Verdict(IntEnum):
    """What an `ms.verdict` returns: UNDECIDED to go on, MATCH for the most likely hypothesis, or NO_MATCH for none."""

    UNDECIDED, MATCH, NO_MATCH = UNDECIDED, MATCH, NO_MATCH


class ModuleView(NamedTuple):
    """One learning module, as a verdict or a goal sees it. Objects are numbered as in the memory."""

    evidence: Constants  # Each object's best, or minus infinity where it has no hypotheses.
    possible: Annotated[Array, types.Array(types.boolean, 1, "A", readonly=True)]  # Whether each is a possible match.
    leader: Integer  # The most likely object.
    steps: Integer  # The percepts that it has matched in this episode.
    percept: PerceptField  # A copy of its latest.
    notes: Numbers  # For the user's functions to keep from step to step. They start as zeros.
    verdict_: Integer
    streams_: Streams
    purpose_: Integer

    @property
    def default(self) -> Verdict:
        """The built-in verdict. For a goal, which comes first, it is the last step's verdict."""
        if self.verdict_ == UNDECIDED:
            return Verdict.UNDECIDED
        return Verdict.MATCH if self.verdict_ == MATCH else Verdict.NO_MATCH

    def random(self) -> float:
        """A draw from [0, 1) that depends only on the episode and on the draws before it."""
        return random.uniform(self.streams_, self.purpose_)


class GoalView(NamedTuple):
    """A place in the world for the agent to jump to, and the direction in which to look from there."""

    location: Numbers  # (3,), in metres.
    direction: Numbers  # (3,). It need not have length 1.
    module: ModuleView  # The learning module whose goal this is.
    goal_: GoalField

    @property
    def valid(self) -> bool:
        """Whether there is a goal at this step."""
        return self.goal_.valid

    @valid.setter
    def valid(self, value: bool) -> None:
        self.goal_.valid = value

    @property
    def confidence(self) -> float:
        """The agent goes to the most confident of its modules' goals."""
        return self.goal_.confidence

    @confidence.setter
    def confidence(self, value: float) -> None:
        self.goal_.confidence = value


_module_view, _goal_view = constructor(ModuleView), constructor(GoalView)


@allocating
def copy_of_percept(percept: Record) -> Array:
    copy = np.empty(1, PERCEPT)
    copy[0] = percept
    return copy


@allocating
def copy_of_goal(module: Record) -> Array:
    copy = np.zeros(1, GOAL)
    if module.has_goal:
        copy[0].valid, copy[0].confidence = True, module.goal_confidence
        put(copy[0].location, vec(module.goal_location))
        put(copy[0].direction, vec(module.goal_direction))
    return copy


@bundling
def _view(lm: LearningModule, percept: Array, verdict: int, purpose: int) -> ModuleView:
    module, beliefs = lm.state, lm.beliefs
    leader, steps, notes = module.mlh_graph, module.updates - max(module.timer_start - 1, 0), module.notes[:]
    return _module_view(
        beliefs["evidence"], beliefs["possible"], leader, steps, percept[0], notes, verdict, lm.streams, purpose
    )


@allocating
def users_verdict(lm: LearningModule, is_due: bool) -> None:
    """A module that has no hypotheses cannot match."""
    module, percept, chosen = lm.state, copy_of_percept(lm.percept), np.empty(1, np.int64)
    view = _view(lm, percept, module.verdict, random.USERS_VERDICT)
    is_sound = callbacks.call(lm.rules.verdict, (view, chosen), module.fault)
    callbacks.keep_alive(percept)
    is_possible = is_sound and (chosen[0] != MATCH or lm.beliefs[module.mlh_graph].count > 0)
    module.is_overruled = is_possible and chosen[0] != module.verdict
    if module.is_overruled:
        module.verdict, module.is_symmetric = chosen[0], False
    if module.is_overruled and module.verdict == NO_MATCH:
        module.possible_count = 0
        for index in range(len(lm.beliefs)):
            lm.beliefs[index].possible = False


@allocating
def users_goal(lm: LearningModule) -> None:
    module, percept, edited = lm.state, copy_of_percept(lm.percept), copy_of_goal(lm.state)
    goal, view = edited[0], _view(lm, percept, module.state, random.USERS_GOAL)
    is_sound = callbacks.call(
        lm.rules.goal, (_goal_view(goal.location[:], goal.direction[:], view, goal),), module.fault
    )
    location, direction, confidence, is_valid = vec(goal.location), vec(goal.direction), goal.confidence, goal.valid
    callbacks.keep_alive((percept, edited))
    if is_sound and is_valid and not (module.has_goal and direction == vec(module.goal_direction)):
        direction = scale(direction, 1 / norm(direction))
    if is_sound and is_valid and not norm(location) + norm(direction) + abs(confidence) <= callbacks.LARGEST:
        callbacks.note_fault(module.fault, lm.rules.goal, callbacks.NOT_A_GOAL, 0)
    module.has_goal = is_valid and not module.fault[0]
    if module.has_goal:
        module.goal_confidence = confidence
        put(module.goal_location, location)
        put(module.goal_direction, direction)
