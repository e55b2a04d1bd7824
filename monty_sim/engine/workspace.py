"""The arrays in which running episodes live."""

import hashlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames.gaze import GAZE
from monty_kernels.kinematics.actions import ACTION
from monty_kernels.loop.parts import chosen_parts
from monty_kernels.loop.state import IN_TURN, INFER, LOG, PROGRESS, WHOLE_STEP, Rules, Slots
from monty_kernels.loop.step import advance
from monty_kernels.loop.users_policy import MOST_ACTIONS
from monty_kernels.match.state import UNDECIDED
from monty_kernels.match.views import VIEW
from monty_kernels.policy.attention import SEGMENTED_VIEW
from monty_kernels.policy.region import REGION
from monty_kernels.policy.state import MOTOR_STATE
from monty_kernels.position.good_view import OUTCOME
from monty_kernels.render.scene import INSTANCE
from monty_kernels.sense.channel import FILTER
from monty_kernels.sense.flat import CHART
from monty_kernels.sense.percept import PERCEPT
from monty_sim import threads
from monty_sim.engine.rules import regions_marked, views_attended, views_kept
from monty_sim.errors import InputError
from monty_sim.learner.beliefs import Goal, Guess
from monty_sim.learner.network import named_messages
from monty_sim.learner.state import LearningModules, TooManyHypotheses
from monty_sim.planning.episode import Episode, WorldSpec, target_of, world_or_spec
from monty_sim.planning.gazes import check_actions
from monty_sim.planning.staging import pivot
from monty_sim.positioning import CompiledProcedures
from monty_sim.records import Layout, as_bytes
from monty_sim.world.actions import action_table
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Scene

TIME_SLICE = 200_000_000  # Nanoseconds that a kernel runs before Python looks in, for Ctrl-C.
ROUND = 1_000_000_000  # Nanoseconds that finished episodes wait at most to be scored and written.


class Workspace:
    """A fixed number of slots. A finished episode's slot goes to the next that waits.

    The runner calls `enter` and `position`, then `run` or `step` with all running slots, and then `finished`.
    """

    def __init__(self, world: Environment, rules: Rules, lms: LearningModules) -> None:
        size = len(lms.modules)
        self.rules, self.lms, self.batch = rules, lms, Batch([world] * size)
        self.episodes: dict[int, Episode] = {}  # By slot, as are the next six.
        self.scenes: dict[int, Scene] = {}  # For their objects and ids. The poses are in the batch.
        self.generators: dict[int, np.random.Generator] = {}  # For users' parts, made when asked for.
        self.guesses: dict[int, Guess | None] = {}  # Of a user's learner.
        self._goals: dict[int, Goal] = {}  # The last that it set.
        self._trails: dict[int, list[np.ndarray]] = {}
        self._layouts: dict[int, Layout] = {}  # Of the frames that `gazes` point to.
        self.progress, self.gazes, self.outcomes = (np.zeros(size, kind) for kind in (PROGRESS, GAZE, OUTCOME))
        self.motors = np.zeros((size, len(rules.policy)), MOTOR_STATE)
        self.actions = np.zeros((*self.motors.shape, MOST_ACTIONS if rules.policy["act"].any() else 2), ACTION)
        self._empty, self._is_done = world, self.progress["done"]
        self.percepts = np.zeros((size, len(lms.packed.graphs)), PERCEPT)
        self.filters, self.charts, self.logs = (np.zeros(lms.modules.shape, kind) for kind in (FILTER, CHART, LOG))
        self.views = np.zeros((size, views_kept(rules)), VIEW)
        self.attended = np.zeros((*self.motors.shape, views_attended(rules)), SEGMENTED_VIEW)
        self.regions = np.zeros((size, regions_marked(rules)), REGION)
        self._is_compiled = False
        self.keeps_hypotheses = False  # Whether a finished episode's last until it is recorded.
        self._canvas_size = tuple(np.max([camera.resolution for camera in world.views.values()], axis=0).tolist())

    def __len__(self) -> int:
        return len(self.progress)

    @property
    def on_frames(self) -> bool:
        return len(self.rules.cutting) > 0

    def running(self) -> np.ndarray:
        """The occupied slots, oldest episode first."""
        return np.array(list(self.episodes), np.int64)

    def episodes_in(self, chosen: np.ndarray) -> list[Episode]:
        return [self.episodes[slot] for slot in chosen.tolist()]

    def enter(self, assigned: Mapping[int, Episode], worlds: Mapping[int, Environment] | None = None) -> None:
        """Start each episode in its slot: in its own world, or else in the one given for that slot."""
        slots, specs = np.array(list(assigned), np.int64), dict[int, WorldSpec]()
        for slot, episode in assigned.items():
            if isinstance(world := worlds[slot] if worlds else world_or_spec(episode), WorldSpec):
                specs[slot] = world
            else:
                self._put_world(slot, world)
            self.episodes[slot], self.guesses[slot] = episode, None
            self.generators.pop(slot, None)
            self._goals.pop(slot, None)
        if specs:
            self._put_specs(specs)
        for array in (self.progress, self.logs, self.outcomes):
            as_bytes(array)[slots] = 0
        keys = (f"{episode.key}-{purpose}" for episode in assigned.values() for purpose in ("loop", "parts"))
        streams = b"".join(hashlib.sha256(key.encode()).digest() for key in keys)
        self.progress["streams"][slots] = np.frombuffer(streams, "<u8").reshape(len(slots), -1)
        self.clear_agents(slots)
        if self.on_frames:
            self.logs["true_rotation"][slots] = np.eye(3)
            return
        targets = list(map(target_of, assigned.values()))
        turns = Rotation.from_quat([target.rotation for target in targets], scalar_first=True)
        self.logs["true_rotation"][slots] = turns.as_matrix().mT[:, None]
        self.outcomes["target"][slots] = [target.semantic_id for target in targets]
        if self.rules.motion["is_moving"][0]:
            self.progress["pivot"][slots] = [pivot(target.object, target.scale) for target in targets]

    def clear_agents(self, slots: np.ndarray) -> None:
        """Have the agents and their modules forget all that they have sensed and planned."""
        for array in (self.actions, self.percepts, self.filters, self.charts, self.motors):
            as_bytes(array)[slots] = 0
        self.motors["is_motor_only"][slots] = self.rules.policy["follows_surface"]
        self.views["step"][slots] = self.attended["step"][slots] = 0
        self.progress["checks"][slots] = self.progress["has_glanced"][slots] = 0
        self.lms.reset(slots)

    def _put_world(self, slot: int, world: Any) -> None:
        self.batch[slot] = world
        self.scenes[slot] = world.scene or Scene()

    def _put_specs(self, specs: Mapping[int, WorldSpec]) -> None:
        slots, (_, sensors, scenes) = np.array(list(specs)), self.batch._arrays
        instances = np.frombuffer(
            bytearray().join([each.at_rest._instances.tobytes() for each in specs.values()]), INSTANCE
        )
        instances["position"] = [spec.position for spec in specs.values()]
        instances["rotation"] = [spec.rotation for spec in specs.values()]
        for bodies, start in zip(self.batch._bodies, as_bytes(self._empty._bodies), strict=True):
            as_bytes(bodies)[slots] = start
        as_bytes(sensors)[slots] = as_bytes(self._empty._sensors)
        scenes["mesh"][slots] = 0
        as_bytes(scenes)[slots, : INSTANCE.itemsize] = as_bytes(instances)
        self.batch._has_scene[slots] = True
        self.scenes.update({slot: spec.at_rest for slot, spec in specs.items()})

    def position(self, chosen: np.ndarray, procedures: CompiledProcedures) -> None:
        """Position episodes that have just entered. One for which that fails is done, and has an error."""
        threads.spread(lambda share: self._position(share, procedures), chosen, least=1, most=64)

    def _position(self, share: np.ndarray, procedures: CompiledProcedures) -> None:
        procedures.position(share, self.batch, self.outcomes)
        steps, verdicts = (self.outcomes[name][share].tolist() for name in ("steps", "verdict"))
        for slot, count, verdict in zip(share.tolist(), steps, verdicts, strict=True):
            self.episodes[slot].row["positioning_steps"] = count
            if error := procedures.error(verdict, len(self.scenes[slot].placements) - 1):
                self.episodes[slot].error, self.progress["done"][slot] = error, True

    def show(self, slot: int, layout: Layout, gaze: np.ndarray) -> None:
        """Give the slot a frame to look at."""
        self._layouts[slot], self.gazes[slot] = layout, gaze[0]

    def take_guess(self, slot: int, guess: Guess) -> None:
        """Its goal becomes the first module's, unless that only repeats the last."""
        self.guesses[slot], goal, last = guess, guess.goal, self._goals.get(slot)
        self.progress["done"][slot] |= guess.is_final
        if goal and not (last and np.array_equal([goal.location, goal.direction], [last.location, last.direction])):
            module, self._goals[slot] = self.lms.modules[slot, 0], goal
            module["has_goal"], module["goal_confidence"] = True, goal.confidence
            module["goal_location"], module["goal_direction"] = goal.location, goal.direction

    def set_scene(self, slot: int, scene: Scene) -> None:
        if self.on_frames:
            raise InputError("an episode on a frame has no scene to set")
        world: Any = self.episodes[slot].world
        self._put_world(slot, world._changed(_bodies=self.batch._bodies[:, slot].copy()).with_scene(scene))
        self.attended["step"][slot] = self.motors["last_view"][slot] = 0  # Attention starts anew.
        for placement in scene:
            if placement.semantic_id == self.episodes[slot].target.semantic_id:
                turn = Rotation.from_quat(placement.rotation, scalar_first=True)
                self.logs["true_rotation"][slot] = turn.as_matrix().T

    def true_rotations(self, chosen: np.ndarray) -> np.ndarray:
        """The targets' rotations now, as matrices from the object to the world."""
        return self.logs["true_rotation"][chosen, 0].mT

    def keep_trail(self, slot: int) -> None:
        """Keep every percept that the slot's modules process."""
        if slot not in self._trails:
            steps, channels = self.rules.limits["max_total_steps"][0], 1 + self.rules.matching["input_count"]
            self._trails[slot] = [np.empty((steps, count), PERCEPT) for count in channels]
        self.logs["trail"][slot] = [trail.ctypes.data for trail in self._trails[slot]]

    def trails(self, slot: int) -> list[np.ndarray]:
        """Each module's percepts, named."""
        trails = zip(self._trails[slot], self.logs["num_steps"][slot], strict=True)
        return [self.lms.packed.network.named(trail[:count, 0]) for trail, count in trails]

    def messages(self, slot: int, module: int) -> list[np.ndarray]:
        """What the module took from each of its children, named."""
        heard = self._trails[slot][module][: self.logs["num_steps"][slot, module], 1:]
        return [named_messages(each[each["valid"]]) for each in heard.T]

    def step(self, chosen: np.ndarray, stages: int) -> None:
        """Run these stages of one step in each slot."""
        if stages & INFER:
            self.lms.changes += 1
            for slot in chosen[self.lms.lack_room(chosen)].tolist():
                self._make_room(slot)
        slots = self._slots()
        threads.spread(lambda share: self._advance(share, slots, stages, 0), chosen, least=8, most=8)

    def run(self, chosen: np.ndarray) -> None:
        """For a round, run episodes to their end, one at a time. So few hold hypotheses at once."""
        slots = self._slots()
        self._advance(chosen[:0], slots, WHOLE_STEP, 0)  # Compile before the clock starts.
        until = time.perf_counter_ns() + ROUND
        while len(chosen) and time.perf_counter_ns() < until:
            chosen = chosen[self._go_on(chosen, slots) :]

    def _go_on(self, share: np.ndarray, slots: Slots) -> int:
        """Run these episodes in turn for one time slice, and return how many ended. Only the first may have begun."""
        first, share = share.item(0), share[:1] if self.keeps_hypotheses else share
        if not self.lms.lend(first):
            self._make_room(first)
        self._advance(share, slots, WHOLE_STEP | IN_TURN, time.perf_counter_ns() + TIME_SLICE)
        ended = [*self._is_done[share].tolist(), False].index(False)
        self.lms.note_handover(first, last := share.item(min(ended, len(share) - 1)))
        if ended == len(share) and not self.keeps_hypotheses:
            self.lms.release(last)
        return ended

    def finished(self) -> np.ndarray:
        """The slots whose episodes have ended, and may be read and given to others."""
        running = self.running()
        return running[self.progress["done"][running]]

    def close(self) -> None:
        """Stop whatever works on the slots between calls."""

    def _make_room(self, slot: int) -> None:
        try:
            self.lms.make_room(slot)
        except TooManyHypotheses as error:
            self.episodes[slot].error, self.progress["done"][slot] = str(error), True

    def _slots(self) -> Slots:
        lms, body = self.lms, (self.progress, self.batch._bodies, *self.batch._arrays[1:], self.actions)
        learners = lms.modules, lms.beliefs, self.logs
        agent = self.motors, self.attended, self.regions, self.gazes, self.views
        return Slots(*body, self.percepts, self.filters, self.charts, *learners, *agent)

    def compile_loop(self) -> None:
        """Or load it from the cache; but not its parts."""
        canvas = threads.canvas(*self._canvas_size)
        advance(np.zeros(0, np.int64), canvas, self._slots(), self.lms.packed.graphs, self.rules, 0, 0)

    def _advance(self, share: np.ndarray, slots: Slots, stages: int, until: int) -> None:
        if not self._is_compiled:
            self.compile_loop()
            for part in chosen_parts(self.rules):
                part.prepare()
            self._is_compiled = True
        advance(share, threads.canvas(*self._canvas_size), slots, self.lms.packed.graphs, self.rules, stages, until)

    def set_actions(self, chosen: np.ndarray, actions: Any) -> None:
        table = action_table(actions, [self.batch._agent_ids[0]] * len(chosen)).swapaxes(0, 1)
        if self.on_frames:
            check_actions(table)
        if table.shape[2] > self.actions.shape[2]:
            wider = np.zeros((*self.motors.shape, table.shape[2]), ACTION)
            wider[..., : self.actions.shape[2]] = self.actions
            self.actions = wider
        self.actions[chosen, :, : table.shape[2]] = table

    def counters(self, chosen: np.ndarray) -> dict[str, np.ndarray]:
        progress, logs = self.progress.take(chosen), self.logs.take(chosen, axis=0)
        return {
            "monty_step": progress["monty_step"],
            "monty_matching_step": progress["monty_matching_step"],
            "num_steps": logs["num_steps"],
            "lm_step": logs["num_steps"].max(axis=-1),
            "lm_steps_indv_ts": np.where(logs["first_state"] == UNDECIDED, -1, logs["first_step"]),
        }
