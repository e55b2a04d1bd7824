"""The part of an experiment that differs from kind to kind."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monty_kernels.loop.state import TIMED
from monty_sim import threads
from monty_sim.config.classes import is_users
from monty_sim.config.schema import USUAL_BATCH
from monty_sim.cuda.device import check_device
from monty_sim.cuda.support import check_learners
from monty_sim.engine.rules import make_rules
from monty_sim.engine.step import Step
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.learner.network import Network
from monty_sim.learner.packing import PackedMemory
from monty_sim.memory.memory import Memory
from monty_sim.planning.embodiment import build
from monty_sim.planning.episode import Episode, Plan
from monty_sim.planning.inputs import input_paths
from monty_sim.planning.setup import Setup

BATCH_BYTES = 1_500_000_000  # A batch that would need more is made smaller.
EPISODE_BYTES = 8_000_000_000  # An episode that would need more is refused.
SLOT_BYTES = 20_000
COUNTERS = ("positioning_steps", "monty_step", "monty_matching_step", "num_steps", "lm_step", "lm_steps_indv_ts")


class UsersPartRaised(Exception):
    """A user's class raised the exception that is this one's cause. The runner then finds the episode to blame."""


def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise UsersPartRaised from error


class Task:
    """On its own, it explores and keeps nothing. The runner calls `reset` and `record`, and `learn` follows in order.

    `limits` replace the config's. `by_epoch` is as for `Plan`.
    """

    columns: Sequence[str] = COUNTERS  # Of episodes.csv, after the common ones. A failed episode leaves them empty.
    plan_class = Plan
    builds_on_earlier = False  # Whether an episode's course depends on those before it.
    can_use_gpu = False
    attends = False  # Whether the settings of attention apply.
    surveys = False  # Whether it tells the agents which region to attend to.
    watch: Callable[[Step], None] | None = None  # Like the hook `post_step`, for the task's own use.

    def __init__(self, setup: Setup, mode: str, by_epoch: bool = False, **limits: Any) -> None:
        self.setup, self.config, self.mode = setup, setup.config, mode
        self.device = self.config.device if self.can_use_gpu else "cpu"
        if self.matches_on_gpu:
            check_learners(self.config)
        check_device(self.device)
        self.plan, self.network = self.plan_class(setup.config, setup.objects, mode, by_epoch), Network(setup.config)
        self.rules = make_rules(self.network, bool(self.plan.frames), self.attends, self.surveys, **limits)
        self.episode_bytes = SLOT_BYTES

    # Before the episodes.

    def check(self) -> None:
        """Refuse what cannot run, as far as that shows without pretraining."""
        if is_users(self.config.policy.name):
            build(self.config.policy)
        self.batch_size(in_lockstep=False)

    def inputs(self) -> list[Path]:
        """The files and folders that it reads."""
        return input_paths(self.config, self.setup.objects)

    def load(self) -> None:
        """Load what episodes need, if that has not been done."""
        _ = self.plan.broken

    def batch_size(self, in_lockstep: bool) -> int:
        if (needed := self.episode_bytes) > EPISODE_BYTES:
            raise InputError(f"one episode would need {needed / 1e9:.0f} GB; the limit is {EPISODE_BYTES / 1e9:.0f}")
        return max(1, min(self._wanted_batch_size(are_slots_light=False), BATCH_BYTES // needed))

    def _wanted_batch_size(self, are_slots_light: bool) -> int:
        """By default it follows the threads. The more slots there are, the more episodes each NumPy call serves."""
        count = threads.thread_count()
        return self.config.chosen_batch_size or max(USUAL_BATCH, 64 * (count + 1) if are_slots_light else 8 * count)

    def packed(self) -> PackedMemory:
        """What the modules match against."""
        return PackedMemory([Memory({})] * len(self.network.modules), self.network)

    @property
    def matches_on_gpu(self) -> bool:
        return False

    def start_over(self) -> bool:
        """Before a pass over the episodes: forget what earlier ones left, if the task does, and return whether."""
        return False

    def users_learner(self) -> Any:
        return None

    # For the episodes in some slots.

    def reset(self, workspace: Workspace, slots: np.ndarray) -> None:
        """Prepare the slots that episodes have just taken."""
        workspace.progress["is_exploring"][slots] = True

    def goes_on(self, workspace: Workspace, slot: int) -> bool:
        """Once the loop has ended an episode: set it going again, if there is more to do, and return whether."""
        return False

    def record(self, workspace: Workspace, slots: np.ndarray) -> None:
        """Take what is wanted from finished episodes' slots, before others take them."""
        counters = workspace.counters(slots)  # A row has the first module's, where they differ.
        counts = np.column_stack([each if each.ndim == 1 else each[:, 0] for each in counters.values()])
        cells = np.where(counts >= 0, counts.astype(object), np.array(None))
        seconds = workspace.progress["nanoseconds"][slots] / 1e9
        for episode, row, stages in zip(workspace.episodes_in(slots), cells.tolist(), seconds.tolist(), strict=True):
            episode.row.update(zip(counters, row, strict=True))
            episode.data["stage_seconds"] = dict(zip(TIMED, stages, strict=True))

    def learn(self, episode: Episode) -> None:
        """For each episode that did not fail, in the order of their numbers."""

    # After them.

    def conclude(self) -> dict[str, Any]:
        """Save what the run made, and return additions to its summary."""
        return {}
