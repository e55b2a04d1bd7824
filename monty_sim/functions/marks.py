"""The decorators. Each returns a copy of the plain function that knows its role; a run compiles it."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from monty_sim.errors import InputError
from monty_sim.features import Feature, checked_feature

FEATURE, TRANSFORM, SCORE = "feature", "percept_transform", "score"
UPDATE, VERDICT, GOAL, POLICY, ATTENTION = "update", "verdict", "goal", "policy", "attention"
# The settings that take users' functions, by their keys within `sensing`, `learner` and `policy`.
ROLES = {"features": FEATURE, "transforms": TRANSFORM, "act": POLICY, "attend": ATTENTION}
ROLES |= {key: key for key in (SCORE, UPDATE, VERDICT, GOAL)}
_ATTRIBUTE = "_monty_sim_mark"


class Mark(NamedTuple):
    role: str
    feature: Feature | None = None


def mark_of(function: Any) -> Mark | None:
    return getattr(function, _ATTRIBUTE, None)


def set_mark(function: FunctionType, mark: Mark | None) -> FunctionType:
    setattr(function, _ATTRIBUTE, mark)
    return function


def plain_function(value: Any) -> FunctionType | None:
    """The value if it is a Python function, or the one that numba wrapped."""
    function = getattr(value, "py_func", value)
    return function if isinstance(function, FunctionType) else None


def _checked(value: Any, role: str) -> FunctionType:
    if (function := plain_function(value)) is None:
        raise InputError(f"@ms.{role} takes a plain Python function, not {value!r:.60}")
    return function


def _marked(function: FunctionType, mark: Mark) -> Any:
    """A copy, so that one function can be marked in several ways."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__qualname__, copy.__kwdefaults__ = function.__qualname__, function.__kwdefaults__
    return set_mark(copy, mark)


def feature(
    function: Callable[..., Any] | None = None,
    /,
    *,
    tolerance: Any = None,
    weight: Any = 1.0,
    width: int = 1,
    kind: Any = "linear",
    name: str | None = None,
) -> Any:
    """Mark a function from a patch to `width` numbers, which are then learned and matched like colour.

    A node's fit falls from 1 to 0 as its gap to the percept grows to `tolerance`, by default 0.1. A "circular" feature
    wraps round at 1, and a "category" is a whole number that is equal or not.
    """

    def decorate(value: Any) -> Any:
        plain = _checked(value, FEATURE)
        return _marked(plain, Mark(FEATURE, checked_feature(name or plain.__name__, width, kind, tolerance, weight)))

    return decorate if function is None else decorate(function)


def percept_transform(function: Callable[..., Any]) -> Any:
    """Mark a function that edits each valid percept in place, after the noise and before the filter."""
    return _marked(_checked(function, TRANSFORM), Mark(TRANSFORM))


def score(function: Callable[..., Any]) -> Any:
    """Mark a function that scores a hypothesis against one of its nearest nodes. The best such pair counts."""
    return _marked(_checked(function, SCORE), Mark(SCORE))


def update(function: Callable[..., Any]) -> Any:
    """Mark a function that edits one object's hypotheses, after a percept is scored and before goals and votes."""
    return _marked(_checked(function, UPDATE), Mark(UPDATE))


def verdict(function: Callable[..., Any]) -> Any:
    """Mark a function from a learning module to its `Verdict`, which is asked for at every matching step."""
    return _marked(_checked(function, VERDICT), Mark(VERDICT))


def goal(function: Callable[..., Any]) -> Any:
    """Mark a function that edits, drops or sets a learning module's goal, after each of its updates."""
    return _marked(_checked(function, GOAL), Mark(GOAL))


def policy(function: Callable[..., Any]) -> Any:
    """Mark a function that chooses the agent's next actions. It may leave any step to the built-in policy."""
    return _marked(_checked(function, POLICY), Mark(POLICY))


def attention(function: Callable[..., Any]) -> Any:
    """Mark a function that returns whether a percept is of the attended object. One that is not counts as off it."""
    return _marked(_checked(function, ATTENTION), Mark(ATTENTION))
