"""Bringing the sensors onto the target before an episode's first step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.kinematics.actions import ACTION
from monty_kernels.kinematics.body import SENSOR
from monty_kernels.position import good_view
from monty_kernels.position.good_view import CENTRED, GAVE_UP, GOOD_VIEW, MOVING, NOT_VISIBLE, OUT_OF_STEPS
from monty_sim import threads
from monty_sim.errors import InputError, unknown
from monty_sim.world.actions import Action, from_rows
from monty_sim.world.batch import Batch
from monty_sim.world.environment import Environment, body_array, sensor_row
from monty_sim.world.transforms import padded_depth
from monty_sim.world.values import Camera, Observations, Pose, number, whole_number

_REASONS = {
    GAVE_UP: "the target was never centred in the view",
    NOT_VISIBLE: "the target is not visible from the start pose",
    OUT_OF_STEPS: "positioning reached max_steps ({max_steps})",
}


@dataclass(frozen=True)
class Decision:
    """What a procedure returns: actions to take, or that it has `terminated` or been `truncated`."""

    actions: Sequence[Action] = ()
    success: bool = False
    terminated: bool = False
    truncated: bool = False
    error: str | None = None  # Ends all positioning as a failure.


class Procedure:
    """A positioning procedure is a value: stepping it returns its successor. Subclass it, or just match it."""

    def start(self, target_id: int) -> "Procedure":
        """Return the procedure as it begins, for the object with this semantic id."""
        return self

    def step(self, observations: Any, state: Any) -> tuple[Decision, "Procedure"]:
        """Return the decision for these observations, and the procedure for the next step."""
        raise NotImplementedError


@dataclass(frozen=True)
class Outcome:
    """How positioning went.

    `steps` counts every observation, or is None where a world positioned itself; `success` is the last verdict.
    """

    steps: int | None
    success: bool
    procedures: tuple[str, ...]


class Prepared(NamedTuple):
    """The world after positioning, how that went, and the reason if it failed."""

    world: Any
    outcome: Outcome
    error: str | None


@dataclass(frozen=True)
class GetGoodView(Procedure):
    """Approach the target until it fills the sensor's view or is near, then centre it.

    `camera` gives the optics in worlds whose state does not.
    """

    sensor_id: str
    good_view_distance: float = 0.03
    good_view_percentage: float = 0.5
    allow_translation: bool = True
    max_orientation_attempts: int = 1
    multiple_objects_present: bool = False
    keep_in_view: bool = field(default=False, kw_only=True)
    camera: Camera | None = field(default=None, kw_only=True)
    _target_id: int = field(default=1, kw_only=True, repr=False)
    _started: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        whole_number("max_orientation_attempts", self.max_orientation_attempts, 0, 2**31)
        if number("good_view_distance", self.good_view_distance) < 0:
            raise InputError(f"good_view_distance must not be negative, but is {self.good_view_distance}")
        if not 0 <= number("good_view_percentage", self.good_view_percentage) <= 1:
            raise InputError(f"good_view_percentage is a share from 0 to 1, not {self.good_view_percentage}")

    def start(self, target_id: int) -> "GetGoodView":
        """Return the procedure as it begins, for the object with this semantic id."""
        return replace(self, _target_id=whole_number("target_id", target_id, 0, 2**31 - 1))

    def step(self, observations: Observations, state: Any) -> tuple[Decision, "GetGoodView"]:
        """Return the next move towards a good view, or the verdict, and the procedure for the next step."""
        agent_id = next((name for name, seen in observations.items() if self.sensor_id in seen), None)
        if agent_id is None:
            raise unknown("sensor", self.sensor_id, (name for seen in observations.values() for name in seen))
        seen, agent = observations[agent_id][self.sensor_id], state[agent_id]
        if "depth" not in seen:
            return Decision(truncated=True, error="the target is not visible: the world has no scene"), self
        sensor, shape = agent.sensors[self.sensor_id], np.shape(seen["depth"])
        semantic = seen.get("semantic", ()) if self.multiple_objects_present else np.zeros(shape)
        if np.shape(semantic) != shape:
            raise InputError("among several objects, GetGoodView needs a semantic image as large as the depth")
        camera = replace(self.camera or getattr(sensor, "camera", None) or Camera(), resolution=shape[:2])

        plans, actions = np.array([self._plan(0, 0)], GOOD_VIEW), np.zeros(2, ACTION)
        verdict = good_view.decide(
            plans,
            body_array(Pose(agent.position, agent.rotation)),
            np.array([sensor_row(Pose(sensor.position, sensor.rotation), camera)], SENSOR),
            (padded_depth(seen["depth"]), np.array(semantic, np.int32).ravel()),
            int(self._target_id),
            actions,
        )
        decision = Decision(
            from_rows(actions, agent_id),
            success=verdict == CENTRED,
            terminated=verdict == CENTRED,
            truncated=verdict not in (MOVING, CENTRED),
            error=_REASONS[NOT_VISIBLE] if verdict == NOT_VISIBLE else None,
        )
        may_move, attempts = bool(plans["allow_translation"][0]), int(plans["attempts_left"][0])
        return decision, replace(self, allow_translation=may_move, max_orientation_attempts=attempts, _started=True)

    def _plan(self, agent: int, sensor: int) -> tuple:
        goal = self.good_view_distance, self.good_view_percentage, self.multiple_objects_present, self.keep_in_view
        return agent, sensor, *goal, self.allow_translation, self.max_orientation_attempts, self._started


def _names(procedures: Sequence[Procedure]) -> tuple[str, ...]:
    if not isinstance(procedures, Sequence):
        raise InputError(f"procedures must be a list, not {procedures!r}")
    return tuple(getattr(procedure, "name", type(procedure).__name__) for procedure in procedures)


def _error(verdict: int, distractors: int, max_steps: int) -> str | None:
    if verdict in (MOVING, CENTRED) or (verdict == GAVE_UP and distractors):
        return None
    return _REASONS[verdict].format(max_steps=max_steps)


def prepare(
    procedures: Sequence[Procedure],
    target_id: int,
    world: Any,
    observe: Callable[[Any, Sequence[Action]], tuple[Any, Any, Any]] = Environment.step,
    distractors: int = 0,
    max_steps: int = 100,
    *,
    watch: Callable[[Procedure, Decision, Any], object] | None = None,
) -> Prepared:
    """Run each procedure in turn, threading any kind of world through `observe(world, actions)`.

    Failure is returned in `error`, not raised. `watch(procedure, decision, world)` sees every step.
    """
    whole_number("max_steps", max_steps, 0, 2**31)
    names, steps, success = _names(procedures), 0, False
    for configured in procedures:
        procedure, decision = configured.start(target_id), Decision()
        while not (decision.terminated or decision.truncated):
            if steps >= max_steps:
                return Prepared(world, Outcome(steps, False, names), _error(OUT_OF_STEPS, 0, max_steps))
            observations, state, world = observe(world, list(decision.actions))
            steps += 1
            decision, procedure = procedure.step(observations, state)
            if watch is not None:
                watch(procedure, decision, world)
            if decision.error is not None:
                return Prepared(world, Outcome(steps, False, names), decision.error)
        success = bool(decision.success)
    error = None if success or not names else _error(GAVE_UP, distractors, max_steps)
    return Prepared(world, Outcome(steps, success, names), error)


def prepare_batch(
    procedures: Sequence[Procedure], target_ids: Any, batch: Batch, distractors: Any = 0, max_steps: int = 100
) -> list[Prepared]:
    """`prepare` every episode of a batch, in place. `target_ids` and `distractors` are one, or one each."""
    whole_number("max_steps", max_steps, 0, 2**31)
    if {np.shape(target_ids), np.shape(distractors)} - {(), (len(batch),)}:
        raise InputError(f"target_ids and distractors must be one number, or one for each of {len(batch)} worlds")
    names, others = _names(procedures), np.broadcast_to(distractors, len(batch))
    targets = np.array(
        [whole_number("target_id", each, 0, 2**31 - 1) for each in np.broadcast_to(target_ids, len(batch))]
    )
    if not (procedures and batch._has_scene.all() and are_compiled(procedures)):
        results = [
            prepare(procedures, int(target), world, Environment.step, int(count), max_steps)
            for world, target, count in zip(batch, targets, others, strict=True)
        ]
        for index, result in enumerate(results):
            batch[index] = result.world
        return results

    compiled = CompiledProcedures(procedures, batch[0], max_steps)
    outcomes = np.zeros(len(batch), good_view.OUTCOME)
    outcomes["target"] = targets
    threads.spread(lambda share: compiled.position(share, batch, outcomes), np.arange(len(batch)), 1, 64)
    batch._has_looked[:] = True
    return [
        Prepared(world, Outcome(steps, verdict == CENTRED, names), compiled.error(verdict, count))
        for world, (steps, verdict), count in zip(batch, outcomes[["steps", "verdict"]].tolist(), others, strict=True)
    ]


def are_compiled(procedures: Sequence[Procedure]) -> bool:
    return all(type(procedure) is GetGoodView and procedure.camera is None for procedure in procedures)


class CompiledProcedures:
    """Procedures that `are_compiled`, for worlds with the sensors of this one."""

    def __init__(self, procedures: Sequence[Any], world: Environment, max_steps: int) -> None:
        sensors = [world.sensor_index(each.sensor_id) for each in procedures]
        plans = [each._plan(world._carriers[at], at) for each, at in zip(procedures, sensors, strict=True)]
        self._plans = np.array(plans, GOOD_VIEW)
        self._size = np.max([camera.resolution for camera in world.views.values()], axis=0).tolist()
        self._max_steps = max_steps

    def position(self, chosen: np.ndarray, batch: Batch, outcomes: np.ndarray) -> None:
        """On the calling thread. Each chosen world's OUTCOME must hold its target's id, and otherwise zeros."""
        good_view.position(*self.arguments(chosen, batch, outcomes))

    def arguments(self, chosen: np.ndarray, batch: Batch, outcomes: np.ndarray) -> tuple:
        """Those of the kernel."""
        worlds = batch._bodies, *batch._arrays[1:]
        return chosen, threads.canvas(*self._size), worlds, self._plans, self._max_steps, outcomes

    def error(self, verdict: int, distractors: int) -> str | None:
        return _error(verdict, distractors, self._max_steps)
