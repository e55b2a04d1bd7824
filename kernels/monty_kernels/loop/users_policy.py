"""The parts that call a user's `ms.policy` and `ms.attention`, and what those functions are given."""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numba import types

from monty_kernels.jit import callbacks
from monty_kernels.jit.compile import Array, Record, allocating
from monty_kernels.jit.handles import Constants, Integer, Numbers, Streams, constructor
from monty_kernels.kinematics import actions as kinds
from monty_kernels.loop.state import Agent
from monty_kernels.loop.users_decisions import GoalField, PerceptField, copy_of_goal, copy_of_percept
from monty_kernels.maths import random
from monty_kernels.maths.geometry import Vec
from monty_kernels.policy.jump import best_goal, save_pose
from monty_kernels.policy.state import MOTOR_STATE

MOST_ACTIONS = 16  # At one step. The built-in policy counts as two.


class AgentView(NamedTuple):
    """The agent, with a method for each action. Its arguments are those of the action's class."""

    percept: PerceptField  # A copy of the first patch's latest.
    position: Constants  # In the world.
    rotation: Constants  # A quaternion (w, x, y, z).
    goal: GoalField  # A copy of the most confident of its modules' goals: valid, location, direction and confidence.
    steps: Integer  # Its observations so far.
    notes: Numbers  # For the policy to keep from step to step. They start as zeros.
    actions_: Annotated[Array, numba.from_dtype(kinds.ACTION)[::1]]
    motor_: Annotated[Record, numba.from_dtype(MOTOR_STATE)]
    on_frames_: Annotated[bool, types.boolean]
    streams_: Streams

    def default(self) -> None:
        """Do what `policy.name` would, jumps to goals included. It takes back a move of yours that left the object."""
        if self.motor_.default_at >= 0:
            raise ValueError("default() may be called once a step")
        self.motor_.default_at = self.reserve_(2)

    def random(self) -> float:
        """A draw from [0, 1) that depends only on the episode and on the draws before it."""
        return random.uniform(self.streams_, random.USERS_POLICY)

    def move_forward(self, distance: float) -> None:
        self.issue_(kinds.MOVE_FORWARD, distance)

    def move_tangentially(self, distance: float, direction: Any) -> None:
        x, y, z = direction
        self.issue_(kinds.MOVE_TANGENTIALLY, distance, x, y, z)

    def turn_left(self, rotation_degrees: float) -> None:
        self.issue_(kinds.TURN_LEFT, rotation_degrees)

    def turn_right(self, rotation_degrees: float) -> None:
        self.issue_(kinds.TURN_RIGHT, rotation_degrees)

    def look_up(self, rotation_degrees: float, constraint_degrees: float = 90.0) -> None:
        self.issue_(kinds.LOOK_UP, rotation_degrees, constraint_degrees)

    def look_down(self, rotation_degrees: float, constraint_degrees: float = 90.0) -> None:
        self.issue_(kinds.LOOK_DOWN, rotation_degrees, constraint_degrees)

    def orient_horizontal(self, rotation_degrees: float, left_distance: float, forward_distance: float) -> None:
        self.issue_(kinds.ORIENT_HORIZONTAL, rotation_degrees, left_distance, forward_distance)

    def orient_vertical(self, rotation_degrees: float, down_distance: float, forward_distance: float) -> None:
        self.issue_(kinds.ORIENT_VERTICAL, rotation_degrees, down_distance, forward_distance)

    def set_agent_pose(self, location: Any, rotation_quat: Any) -> None:
        x, y, z = location
        self.issue_(kinds.SET_AGENT_POSE, x, y, z, *self.quaternion_(rotation_quat))

    def set_sensor_pose(self, location: Any, rotation_quat: Any) -> None:
        x, y, z = location
        self.issue_(kinds.SET_SENSOR_POSE, x, y, z, *self.quaternion_(rotation_quat))

    def set_sensor_rotation(self, rotation_quat: Any) -> None:
        self.issue_(kinds.SET_SENSOR_ROTATION, *self.quaternion_(rotation_quat))

    def set_yaw(self, rotation_degrees: float) -> None:
        self.issue_(kinds.SET_YAW, rotation_degrees)

    def set_agent_pitch(self, pitch_degrees: float) -> None:
        self.issue_(kinds.SET_AGENT_PITCH, pitch_degrees)

    def set_sensor_pitch(self, pitch_degrees: float) -> None:
        self.issue_(kinds.SET_SENSOR_PITCH, pitch_degrees)

    def quaternion_(self, given: Any) -> tuple[float, ...]:
        w, x, y, z = given
        if w * w + x * x + y * y + z * z < 1e-24:
            raise ValueError("a quaternion must not be zero")
        return w, x, y, z

    def reserve_(self, count: int) -> int:
        first = self.motor_.action_count
        if first + count > MOST_ACTIONS:
            raise ValueError("a step takes at most 16 actions, and default() counts as two")
        self.motor_.action_count += count
        return first

    def issue_(self, kind: int, a: Any, b: Any = 0, c: Any = 0, d: Any = 0, e: Any = 0, f: Any = 0, g: Any = 0) -> None:
        values = np.float64(a), np.float64(b), np.float64(c), np.float64(d), np.float64(e), np.float64(f), np.float64(g)
        for value in values:
            if not abs(value) <= 1e6:
                raise ValueError("an action's numbers must be finite, and within ±1e6")
        if self.on_frames_ and kind not in (kinds.TURN_LEFT, kinds.TURN_RIGHT, kinds.LOOK_UP, kinds.LOOK_DOWN):
            raise ValueError("in a frame, the agent can only look up and down, and turn left and right")
        if kind in (kinds.LOOK_UP, kinds.LOOK_DOWN) and values[1] < 0:
            raise ValueError("constraint_degrees must not be negative")
        kinds.issue(self.actions_[self.reserve_(1)], kind, values)


class FocusView(NamedTuple):
    """A percept that is on some surface, for attention to accept or not."""

    percept: PerceptField  # A copy, after the noise and the transforms.
    default: Annotated[
        bool, types.boolean
    ]  # Whether it is of the attended object, by the built-in attention if that is on.
    steps: Integer  # The agent's observations before this one.
    notes: Numbers  # The same as the agent's.
    streams_: Streams

    def random(self) -> float:
        """A draw from [0, 1) that depends only on the episode and on the draws before it."""
        return random.uniform(self.streams_, random.USERS_POLICY)


_agent_view, _focus_view = constructor(AgentView), constructor(FocusView)


@allocating
def users_attention(agent: Agent, percept: Record, place: Vec) -> None:
    if percept.on_object:
        motor, progress, copy, chosen = agent.motor, agent.progress, copy_of_percept(percept), np.empty(1, np.int64)
        view = _focus_view(copy[0], not motor.is_foreign, progress.monty_step, motor.notes[:], progress.streams[:])
        if callbacks.call(agent.rules.attend, (view, chosen), agent.modules[0].fault):
            motor.is_foreign = not chosen[0]
        callbacks.keep_alive(copy)


@allocating
def users_policy(agent: Agent) -> bool:
    """A user's own move counts as a jump, so that the built-in policy can find its way back from it."""
    motor, body, progress, fault = agent.motor, agent.finder.body, agent.progress, agent.modules[0].fault
    percept, goal = copy_of_percept(agent.percept), copy_of_goal(agent.modules[max(best_goal(agent.modules), 0)])
    motor.default_at, motor.action_count = -1, 0
    sensed = percept[0], body.position[:], body.rotation[:], goal[0], progress.monty_step, motor.notes[:]
    view = _agent_view(*sensed, agent.actions, motor, len(agent.cutting) > 0, progress.streams[:])
    is_sound = callbacks.call(agent.rules.act, (view,), fault)
    callbacks.keep_alive((percept, goal))
    if is_sound and motor.default_at >= 0:
        return False
    motor.is_motor_only = False
    if agent.percept.on_object:
        save_pose(motor, body)
        motor.saved_gaze[0], motor.saved_gaze[1] = agent.gaze.row, agent.gaze.column
    return True
