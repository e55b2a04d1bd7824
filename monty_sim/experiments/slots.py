"""The arrays in which running episodes live."""

import hashlib
import time
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames.gaze import GAZE
from monty_kernels.kinematics.actions import ACTION
from monty_kernels.loop.state import LOG, PROGRESS, THINK, WHOLE_STEP, Rules, Slots
from monty_kernels.loop.step import advance
from monty_kernels.match.state import UNDECIDED
from monty_kernels.match.views import VIEW
from monty_kernels.policy.state import PILOT, SURFACE
from monty_kernels.sense.channel import FILTER
from monty_kernels.sense.flat import CHART
from monty_kernels.sense.percept import PERCEPT
from monty_sim import threads
from monty_sim.errors import InputError
from monty_sim.experiments.episode import Episode
from monty_sim.experiments.gazes import check_actions
from monty_sim.experiments.rules import views_kept
from monty_sim.experiments.staging import pivot
from monty_sim.model.beliefs import Goal, Guess
from monty_sim.model.minds import Minds, TooManyHypotheses
from monty_sim.model.wiring import named_messages
from monty_sim.records import Layout
from monty_sim.world.actions import action_table
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Scene

STINT = 400_000_000  # Nanoseconds that episodes run before Python looks in, for progress and Ctrl-C.


class Workspace:
    """A fixed number of slots. A finished episode's slot goes to the next that waits."""

    def __init__(self, world: Environment, rules: Rules, minds: Minds) -> None:
        size = len(minds.modules)
        self.rules, self.minds, self.batch = rules, minds, Batch([world] * size)
        self.episodes: dict[int, Episode] = {}  # By slot, as are the next five.
        self.generators: dict[int, np.random.Generator] = {}  # For users' parts, made when asked for.
        self.guesses: dict[int, Guess | None] = {}  # Of a user's learner.
        self._goals: dict[int, Goal] = {}  # The last that it set.
        self._trails: dict[int, list[np.ndarray]] = {}
        self._layouts: dict[int, Layout] = {}  # Of the frames that `gazes` point to.
        self.progress, self.pilots, self.gazes = (np.zeros(size, kind) for kind in (PROGRESS, PILOT, GAZE))
        self.actions = np.zeros((size, 2), ACTION)
        self.percepts = np.zeros((size, len(minds.atlas.graphs)), PERCEPT)
        self.filters, self.charts, self.logs = (np.zeros(minds.modules.shape, kind) for kind in (FILTER, CHART, LOG))
        self.views = np.zeros((size, views_kept(rules)), VIEW)
        self.keeps_hypotheses = False  # Whether a finished episode's last until it is harvested.
        self._canvas_size = tuple(np.max([camera.resolution for camera in world.views.values()], axis=0).tolist())

    def __len__(self) -> int:
        return len(self.progress)

    @property
    def on_frames(self) -> bool:
        return len(self.rules.cutting) > 0

    def running(self) -> np.ndarray:
        """The occupied slots, oldest episode first."""
        return np.array(list(self.episodes), np.int64)

    def enter(self, episode: Episode, world: Environment, slot: int) -> None:
        self.episodes[slot], self.batch[slot], self.guesses[slot] = episode, world, None
        self.generators.pop(slot, None)
        self._goals.pop(slot, None)
        for array in (self.progress, self.actions, self.percepts, self.filters, self.charts, self.logs, self.pilots):
            array[slot : slot + 1].view(np.uint8).fill(0)
        self.progress["streams"][slot] = np.frombuffer(hashlib.sha256(f"{episode.key}-loop".encode()).digest(), "<u8")
        self.progress["is_motor_only"][slot] = self.rules.policy["kind"][0] >= SURFACE
        self.logs["true_rotation"][slot] = np.eye(3) if self.on_frames else episode.orientation.T
        if self.rules.motion["is_moving"][0]:
            self.progress["pivot"][slot] = pivot(episode.target.object, episode.target.scale)
        self.views["step"][slot] = 0
        self.minds.reset(slot)

    def show(self, slot: int, layout: Layout, gaze: np.ndarray) -> None:
        """Give the slot a frame to look at."""
        self._layouts[slot], self.gazes[slot] = layout, gaze[0]

    def take_guess(self, slot: int, guess: Guess) -> None:
        """Its goal becomes the first module's, unless that only repeats the last."""
        self.guesses[slot], goal, last = guess, guess.goal, self._goals.get(slot)
        self.progress["done"][slot] |= guess.is_final
        if goal and not (last and np.array_equal([goal.location, goal.direction], [last.location, last.direction])):
            module, self._goals[slot] = self.minds.modules[slot, 0], goal
            module["has_goal"], module["goal_confidence"] = True, goal.confidence
            module["goal_location"], module["goal_direction"] = goal.location, goal.direction

    def set_scene(self, slot: int, scene: Scene) -> None:
        if self.on_frames:
            raise InputError("an episode on a frame has no scene to set")
        self.batch[slot] = self.batch[slot].with_scene(scene)
        for placement in scene:
            if placement.semantic_id == self.episodes[slot].target.semantic_id:
                turn = Rotation.from_quat(placement.rotation, scalar_first=True)
                self.logs["true_rotation"][slot] = turn.as_matrix().T

    def truth(self, slot: int) -> np.ndarray:
        """The target's rotation now, as a matrix from the object to the world."""
        return self.logs["true_rotation"][slot, 0].T

    def keep_trail(self, slot: int) -> None:
        """Keep every percept that the slot's modules process."""
        if slot not in self._trails:
            steps, channels = self.rules.limits["max_total_steps"][0], 1 + self.rules.matching["input_count"]
            self._trails[slot] = [np.empty((steps, count), PERCEPT) for count in channels]
        self.logs["trail"][slot] = [trail.ctypes.data for trail in self._trails[slot]]

    def trails(self, slot: int) -> list[np.ndarray]:
        """Each module's percepts, named."""
        trails = zip(self._trails[slot], self.logs["num_steps"][slot], strict=True)
        return [self.minds.atlas.wiring.named(trail[:count, 0]) for trail, count in trails]

    def messages(self, slot: int, module: int) -> list[np.ndarray]:
        """What the module took from each of its children, named."""
        heard = self._trails[slot][module][: self.logs["num_steps"][slot, module], 1:]
        return [named_messages(each[each["valid"]]) for each in heard.T]

    def step(self, chosen: np.ndarray, stages: int) -> None:
        """Run these stages of one step in each slot."""
        if stages & THINK:
            self.minds.changes += 1
            for slot in chosen[self.minds.lack_room(chosen)].tolist():
                self._make_room(slot)
        slots = self._slots()
        threads.spread(lambda share: self._advance(share, slots, stages, 0), chosen, least=8, most=8)

    def run(self, chosen: np.ndarray) -> None:
        """For a stint, run episodes to their end, each thread one at a time. So few hold hypotheses at once."""
        slots, done = self._slots(), self.progress["done"]
        self._advance(chosen[:0], slots, WHOLE_STEP, 0)  # Compile before the clock starts.
        until = time.perf_counter_ns() + STINT

        def finish(share: np.ndarray) -> None:
            for slot in share.tolist():
                while not done[slot] and time.perf_counter_ns() < until:
                    self._make_room(slot)
                    self._advance(share, slots, WHOLE_STEP, until)
                if done[slot] and not self.keeps_hypotheses:
                    self.minds.release(slot)

        threads.spread(finish, chosen, least=1, most=1)

    def _make_room(self, slot: int) -> None:
        try:
            self.minds.make_room(slot)
        except TooManyHypotheses as error:
            self.episodes[slot].error, self.progress["done"][slot] = str(error), True

    def _slots(self) -> Slots:
        minds, body = self.minds, (self.progress, *self.batch._arrays, self.actions)
        learners = minds.modules, minds.beliefs, self.logs
        return Slots(*body, self.percepts, self.filters, self.charts, *learners, self.pilots, self.gazes, self.views)

    def _advance(self, share: np.ndarray, slots: Slots, stages: int, until: int) -> None:
        advance(share, threads.canvas(*self._canvas_size), slots, self.minds.atlas.graphs, self.rules, stages, until)

    def set_actions(self, chosen: np.ndarray, actions: Any) -> None:
        table = action_table(actions, [self.batch._agent_ids[0]] * len(chosen))
        if self.on_frames:
            check_actions(table)
        if table.shape[1] > self.actions.shape[1]:
            wider = np.zeros((len(self), table.shape[1]), ACTION)
            wider[:, : self.actions.shape[1]] = self.actions
            self.actions = wider
        self.actions[chosen, : table.shape[1]] = table

    def counters(self, chosen: Any) -> dict[str, np.ndarray]:
        progress, logs = self.progress[chosen], self.logs[chosen]
        return {
            "monty_step": progress["monty_step"],
            "monty_matching_step": progress["monty_matching_step"],
            "num_steps": logs["num_steps"],
            "lm_step": logs["num_steps"].max(axis=-1),
            "lm_steps_indv_ts": np.where(logs["first_state"] == UNDECIDED, -1, logs["first_step"]),
        }
