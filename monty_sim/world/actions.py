"""Monty's fourteen actions, as values and as arrays. Lengths are metres; angles are degrees."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from monty_kernels.kinematics import actions as kinds
from monty_kernels.kinematics.actions import ACTION
from monty_sim.errors import InputError, unknown
from monty_sim.world.values import Quat, Vec, assign, check_array, number, quaternion, vector

_WIDTHS = {"direction": 3, "location": 3, "rotation_quat": 4}  # Every other argument is one number.
_ADDRESSED = np.dtype([("action", ACTION), ("agent_id", object)])  # An array's, if it names an agent.
_BY_NAME: dict[str, type["Action"]] = {}


def _column(key: str, value: ArrayLike) -> np.ndarray:
    array, width = np.asarray(value, float), _WIDTHS.get(key, 1)
    if (width > 1 or array.ndim > 1) and array.shape[-1:] != (width,):
        raise ValueError(f"{key} takes {width} number(s) an episode, but has shape {array.shape}")
    return array.reshape(-1, width)


@dataclass(frozen=True)
class Action:
    """The base of all actions. One with no `agent_id` is for the world's first agent."""

    name: ClassVar[str]
    _arguments: ClassVar[tuple[str, ...]]
    _kind: ClassVar[int]
    agent_id: str | None = field(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
            cls._kind = getattr(kinds, cls.name.upper())
            cls._arguments = tuple(cls.__annotations__)
            _BY_NAME[cls.name] = cls

    def __post_init__(self) -> None:
        if not hasattr(self, "_kind"):
            raise unknown("action", type(self).__name__, (kind.__name__ for kind in _BY_NAME.values()))
        values: list[float] = []
        for key in self._arguments:
            label, value = f"{type(self).__name__}.{key}", getattr(self, key)
            if key in _WIDTHS:
                value = quaternion(label, value) if key == "rotation_quat" else vector(label, value)
                values += value
            else:
                value = number(label, value)
                values.append(value)
            vars(self)[key] = value
        if getattr(self, "constraint_degrees", 0) < 0:
            raise InputError(f"{type(self).__name__}.constraint_degrees must not be negative")
        assign(self, _row=(self._kind, values + [0.0] * (7 - len(values))))

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> "Action":
        """Return the action in Monty's JSON form, such as `{"action": "turn_left", "rotation_degrees": 5}`."""
        arguments = dict(data)
        name = arguments.pop("action", None)
        if name not in _BY_NAME:
            raise unknown("action", name, _BY_NAME)
        return _BY_NAME[name](**_BY_NAME[name]._complete(arguments))

    def to_dict(self) -> dict[str, Any]:
        """Return the action in Monty's JSON form."""
        arguments = {key: getattr(self, key) for key in self._arguments}
        return {"action": self.name, "agent_id": self.agent_id or "agent_id_0"} | arguments

    @classmethod
    def array(cls, *args: ArrayLike, **kwargs: ArrayLike) -> np.ndarray:
        """Return this action for many episodes. Each argument has a leading episode axis, or is shared by all.

        `agent_id` names one agent, in all episodes.
        """
        if len(args) > len(cls._arguments):
            raise InputError(f"{cls.name} takes only {', '.join(cls._arguments)}")
        arguments = cls._complete(dict(zip(cls._arguments, args, strict=False)) | kwargs)
        try:
            columns = [_column(key, arguments[key]) for key in cls._arguments]
            (count,) = np.broadcast_shapes(*(column.shape[:1] for column in columns))
        except ValueError as error:
            raise InputError(f"the arguments of {cls.name} are not one per episode: {error}") from None
        values = np.hstack([np.broadcast_to(column, (count, column.shape[1])) for column in columns])
        actions = np.zeros(count, ACTION)
        actions["kind"], actions["values"][:, : values.shape[1]] = cls._kind, values
        if arguments["agent_id"] is None:
            return actions
        addressed = np.empty(count, _ADDRESSED)
        addressed["action"], addressed["agent_id"] = actions, str(arguments["agent_id"])
        return addressed

    @classmethod
    def _complete(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        defaults = {item.name: item.default for item in fields(cls)}
        if extra := arguments.keys() - defaults.keys():
            raise unknown(f"argument of {cls.name}", min(extra), defaults)
        complete = defaults | arguments
        if missing := [key for key, value in complete.items() if value is MISSING]:
            raise InputError(f"{cls.name} needs {' and '.join(missing)}")
        return complete


@dataclass(frozen=True)
class MoveForward(Action):
    """Move the agent along its own -Z."""

    distance: float


@dataclass(frozen=True)
class MoveTangentially(Action):
    """Move the agent by `distance` times a `direction` in the world's frame."""

    distance: float
    direction: Vec


@dataclass(frozen=True)
class TurnLeft(Action):
    """Turn the agent left about its own Y."""

    rotation_degrees: float


@dataclass(frozen=True)
class TurnRight(Action):
    """Turn the agent right about its own Y."""

    rotation_degrees: float


@dataclass(frozen=True)
class LookUp(Action):
    """Pitch the head up; its total pitch stays within the constraint."""

    rotation_degrees: float
    constraint_degrees: float = 90.0


@dataclass(frozen=True)
class LookDown(Action):
    """Pitch the head down; its total pitch stays within the constraint."""

    rotation_degrees: float
    constraint_degrees: float = 90.0


@dataclass(frozen=True)
class OrientHorizontal(Action):
    """Step left, yaw right, step forward."""

    rotation_degrees: float
    left_distance: float
    forward_distance: float


@dataclass(frozen=True)
class OrientVertical(Action):
    """Step down, pitch the agent up, step forward."""

    rotation_degrees: float
    down_distance: float
    forward_distance: float


@dataclass(frozen=True)
class SetAgentPose(Action):
    """Set the agent's pose in the world."""

    location: Vec
    rotation_quat: Quat


@dataclass(frozen=True)
class SetSensorRotation(Action):
    """Set the head's rotation relative to the agent."""

    rotation_quat: Quat


@dataclass(frozen=True)
class SetSensorPose(Action):
    """Set the head's pose relative to the agent."""

    location: Vec
    rotation_quat: Quat


@dataclass(frozen=True)
class SetYaw(Action):
    """Set the agent's yaw and keep its pitch and roll."""

    rotation_degrees: float


@dataclass(frozen=True)
class SetAgentPitch(Action):
    """Set the agent's pitch and keep its yaw and roll."""

    pitch_degrees: float


@dataclass(frozen=True)
class SetSensorPitch(Action):
    """Set the head's pitch and keep its yaw and roll."""

    pitch_degrees: float


def _agent_index(agent_id: str | None, agent_ids: Sequence[str]) -> int:
    if agent_id is not None and agent_id not in agent_ids:
        raise unknown("agent", agent_id, agent_ids)
    return 0 if agent_id is None else agent_ids.index(agent_id)


def _rows(actions: Any, agent_ids: Sequence[str]) -> list[list[tuple]]:
    """One episode's actions as rows of ACTION, by agent."""
    rows: list[list[tuple]] = [[] for _ in agent_ids]
    for given in actions if isinstance(actions, Iterable) and not isinstance(actions, Mapping) else [actions]:
        action = Action.from_dict(given) if isinstance(given, Mapping) else given
        if not isinstance(action, Action):
            raise InputError(f"unknown action {given!r}: expected an Action, such as MoveForward(0.01)")
        rows[_agent_index(action.agent_id, agent_ids)].append(vars(action)["_row"])
    return rows


def _check_table(table: np.ndarray) -> None:
    kind, values = table["kind"], table["values"]
    if kind.size and not 0 <= kind.min() <= kind.max() <= len(_BY_NAME):
        raise InputError("unknown action in an array; make arrays with, for example, MoveForward.array(...)")
    check_array("the arguments of actions", values)
    if (values[(kind == kinds.LOOK_UP) | (kind == kinds.LOOK_DOWN), 1] < 0).any():
        raise InputError("constraint_degrees must not be negative")
    if kind.size and kind.max() >= kinds.SET_AGENT_POSE:
        posed = values[(kind == kinds.SET_AGENT_POSE) | (kind == kinds.SET_SENSOR_POSE), 3:]
        rotations = np.concatenate([posed, values[kind == kinds.SET_SENSOR_ROTATION, :4]])
        if (np.linalg.norm(rotations, axis=1) < 1e-12).any():
            raise InputError("an action's rotation_quat is a zero quaternion, which is no rotation")


def _from_array(actions: np.ndarray, agent_ids: Sequence[Sequence[str]]) -> np.ndarray:
    if actions.dtype not in (ACTION, _ADDRESSED):
        raise InputError("make arrays of actions with, for example, MoveForward.array(distances)")
    given = np.broadcast_to(actions.reshape(len(actions), -1), (len(agent_ids), actions[0].size))
    table = np.zeros((len(agent_ids[0]), *given.shape), ACTION)
    if actions.dtype == ACTION:
        table[0] = given
    else:
        names = zip(given["agent_id"].tolist(), agent_ids, strict=True)
        agents = [[_agent_index(name, known) for name in row] for row, known in names]
        table[agents, *np.indices(given.shape)] = given["action"]
    _check_table(table)
    return table


def action_table(actions: Any, agent_ids: Sequence[Sequence[str]]) -> np.ndarray:
    """Checked actions as an (agents, episodes, k) array of ACTION. `agent_ids` has each episode's.

    `actions` is a list of actions per episode, an array from `Action.array`, or several such arrays.
    """
    count, agents = len(agent_ids), len(agent_ids[0])
    if not isinstance(actions, Iterable):
        raise InputError("a batch takes a list of actions for each episode, or arrays from Action.array")
    if not isinstance(actions, np.ndarray):
        actions = list(actions)
        if actions and all(isinstance(item, np.ndarray) and item.dtype in (ACTION, _ADDRESSED) for item in actions):
            return np.concatenate([action_table(item, agent_ids) for item in actions], axis=2)
    if len(actions) != count and not (isinstance(actions, np.ndarray) and len(actions) == 1):
        raise InputError(f"got actions for {len(actions)} episodes, but the batch has {count}")
    if isinstance(actions, np.ndarray):
        return _from_array(actions, agent_ids)
    by_episode = [_rows(episode, known) for episode, known in zip(actions, agent_ids, strict=True)]
    rows = [episode[agent] for agent in range(agents) for episode in by_episode]
    width, nothing = max(map(len, rows)), (kinds.NOTHING, [0.0] * 7)
    return np.array([row + [nothing] * (width - len(row)) for row in rows], ACTION).reshape(agents, count, width)


def move_all(bodies: np.ndarray, table: np.ndarray) -> None:
    """Apply an `action_table` to (agents, episodes) bodies."""
    kinds.move(bodies.reshape(-1), table.reshape(bodies.size, table.shape[2]))


def from_rows(rows: np.ndarray, agent_id: str | None = None) -> list[Action]:
    """The actions in one episode's row of ACTION."""
    actions = []
    for kind, values in rows[rows["kind"] != kinds.NOTHING].tolist():
        cls = next(cls for cls in _BY_NAME.values() if cls._kind == kind)
        arguments, start = {}, 0
        for key in cls._arguments:
            width = _WIDTHS.get(key, 1)
            arguments[key] = values[start : start + width] if width > 1 else values[start]
            start += width
        actions.append(cls(**arguments, agent_id=agent_id))
    return actions
