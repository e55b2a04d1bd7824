"""The kinds of value that settings take, with their checks."""

import math
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)

from monty_sim.config.classes import class_path, is_users
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import function_path


def not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def split_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def distinct(names: list[str]) -> list[str]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return names


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("Input should be the least and then the greatest")
    return pair


def checked_cutoff(value: Any) -> str | float:
    if value in ("all", "mean", "median"):
        return value
    if re.fullmatch(r"(100|\d\d?(\.\d+)?)%", str(value)):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    raise ValueError("Input should be all, mean, median, a number, or a share such as 80%")


def _function(value: Any) -> Any:
    if not (plain_function(value) or (isinstance(value, str) and is_users(value))):
        raise ValueError("Input should be a function, or its path, as package.module:name or file.py:name")
    return plain_function(value) or value


def listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) or callable(value) else value


def problem_in(error: ValidationError, prefix: str = "") -> str:
    """One line for the most specific of pydantic's complaints."""
    problem = max(error.errors(), key=lambda found: len(found["loc"]))
    key = prefix + ".".join(str(part) for part in problem["loc"] if str(part).replace("_", "").isalnum())
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{prefix.rstrip('.')}: {message}" if prefix else message
    return f"{key}={problem['input']!r:.60}: {message}"


Number = Annotated[float, Field(ge=-1e6, le=1e6), BeforeValidator(not_a_flag)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, Field(ge=0, le=10**6), BeforeValidator(not_a_flag)]
Count = Annotated[Whole, Field(ge=1)]
Side = Annotated[int, Field(ge=1, le=4096)]
Triple = tuple[Number, Number, Number]
Size = Annotated[Number, Field(ge=0.1, le=10)]
Sizes = Annotated[tuple[Size, Size], AfterValidator(_ascending)]  # The least and the greatest factor.
Names = Annotated[list[str], Field(min_length=1), BeforeValidator(split_names), AfterValidator(distinct)]
NameOrClass = Annotated[str | type, PlainSerializer(class_path)]
Function = Annotated[Any, AfterValidator(_function), PlainSerializer(function_path)]
Functions = Annotated[list[Function], Field(max_length=16), BeforeValidator(listed)]


class GivenModel(tuple):
    """Memories, one for each learning module, that were given in place of a model's path."""

    FILE = "input-model.npz"  # Where a run keeps them, beside its config.
    __hash__, __eq__ = object.__hash__, object.__eq__


def checked_model(value: Any) -> str | GivenModel | None:
    if not isinstance(value, str | GivenModel | None):
        raise ValueError("Input should be a model's folder, a Memory, or a list with one for each learning module")
    return value


def model_path(value: str | GivenModel | None) -> str | None:
    return GivenModel.FILE if isinstance(value, GivenModel) else value


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )
