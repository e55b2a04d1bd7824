"""Recognising objects that are swapped without the learner being told. Each episode is a *segment* of one long look."""

from typing import NamedTuple

import numpy as np

from monty_sim.config.classes import is_users
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.experiments.tasks.recognise import Evaluate
from monty_sim.learner.state import LearningModules
from monty_sim.planning.setup import Setup

# The fields of a module that describe one segment: its verdict, and what is counted for its row.
_CLEARED = ("state", "has_detected", "prediction_errors", "predictions", "goals_attempted", "goals_achieved")
_OF_VIEWS = ("view_lead", "views_checked", "has_vantage")  # Each segment has views of its own too.


class _Carried(NamedTuple):
    """What one segment leaves to the next, each for one slot."""

    lms: LearningModules
    motors: np.ndarray
    filters: np.ndarray
    charts: np.ndarray


class Swap(Evaluate):
    """Hypotheses, the policy's state and the filter's last percept go on. A segment that fails midway loses them."""

    builds_on_earlier, can_use_gpu = True, False

    def __init__(self, setup: Setup, mode: str) -> None:
        if mode == "train" or is_users(setup.config.learner.name):
            raise InputError("a swapping experiment only evaluates, and only the evidence learner")
        super().__init__(setup, mode)
        self._carried: _Carried | None = None

    def start_over(self) -> bool:
        self._carried = None
        return True

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        workspace.keeps_hypotheses, workspace.lms.modules["has_fixed_wait"] = True, True
        carried, self._carried = self._carried, None
        if carried is not None:
            workspace.lms, workspace.motors[:], workspace.filters[:], workspace.charts[:] = carried
            for name in ("knows_others", "last_view", "has_way_back", "has_ever_strayed"):  # Attention starts anew.
                workspace.motors[name] = 0
            workspace.motors["is_motor_only"], workspace.motors["waited"] = self.rules.policy["follows_surface"], 0
            modules = workspace.lms.modules
            for name in _CLEARED + _OF_VIEWS:
                modules[name] = 0
            modules["timer_start"] = modules["updates"] + 1  # The timer starts at the segment's first percept.

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        super().record(workspace, slots)
        self._carried = _Carried(
            workspace.lms, workspace.motors.copy(), workspace.filters.copy(), workspace.charts.copy()
        )
        workspace.lms = LearningModules(len(workspace), workspace.lms.packed)  # The runner is about to empty the slot.
