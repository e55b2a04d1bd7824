"""What one module changes of the run's settings, and what it then has."""

import graphlib
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from monty_sim.config.sections import (
    CameraSettings,
    LearnerSettings,
    LearningSettings,
    SensingSettings,
)
from monty_sim.config.traits import Trait, keys_with
from monty_sim.config.values import (
    Section,
    Whole,
    distinct,
    problem_in,
)
from monty_sim.errors import unknown
from monty_sim.functions.saving import function_path


def _with_paths(changes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(map(function_path, value)) if isinstance(value, list) else function_path(value)
        for key, value in changes.items()
    }


MOST_MODULES = 64
Changes = Annotated[dict[str, Any], PlainSerializer(_with_paths)]
Modules = Annotated[list[Annotated[Whole, Field(lt=MOST_MODULES)]], AfterValidator(distinct)]
MODULE_SECTIONS = ("patch", "sensing", "learner", "learning")
LEAST_2D_PATCH = 37  # The pixels that its edge detector reads.


class ListEntry(Section):
    """An entry of a list in the settings. Its keys may be dotted."""

    @model_validator(mode="before")
    @classmethod
    def _nested(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        nested: dict[str, Any] = {}
        for dotted, value in given.items():
            key, _, rest = dotted.partition(".")
            if key not in cls.model_fields:
                raise ValueError(str(unknown("key", key, cls.model_fields)))
            value = {rest: value} if rest else value
            nested[key] = nested.get(key, {}) | value if isinstance(value, dict) else value
        return nested


class ModuleSettings(ListEntry):
    """What one module changes of the run's `agent.patch`, `sensing`, `learner` and `learning`."""

    patch: Changes = {}
    sensing: Changes = {}
    learner: Changes = {}
    learning: Changes = {}
    voters: Modules | None = None
    inputs: Modules = []


class Module(NamedTuple):
    """One patch with its learning module, as the run's settings and its own make it."""

    sensor_id: str
    offset: tuple[float, float, float]
    patch: CameraSettings
    sensing: SensingSettings
    learner: LearnerSettings
    learning: LearningSettings
    voters: list[int]
    inputs: list[int]
    agent: int  # The number of the one that carries it,
    is_touching: bool  # and whether that is a surface agent.


def changed(section: Section, changes: dict[str, Any], prefix: str) -> Any:
    for key in changes.keys() - type(section).model_fields.keys():
        raise ValueError(f"{prefix[:-1]}: {unknown('key', key, type(section).model_fields)}")
    for key in changes.keys() & keys_with(Trait.OF_THE_GROUP, type(section)):
        raise ValueError(f"{prefix}{key} concerns all modules together; set learner.{key}")
    try:
        return type(section)(**dict(section) | changes) if changes else section
    except ValidationError as error:
        raise ValueError(problem_in(error, prefix)) from None


def check_connections(index: int, module: Module, modules: list[Module]) -> None:
    count = len(modules)
    for key, others in {"voters": module.voters, "inputs": module.inputs}.items():
        if others and max(others) >= count:
            raise ValueError(f"modules.{index}.{key} names module {max(others)}, but modules go from 0 to {count - 1}")
        if index in others:
            raise ValueError(f"modules.{index}.{key} names that module itself")
    for child in (child for child in module.inputs if modules[child].agent != module.agent):
        raise ValueError(
            f"modules.{index}.inputs names module {child}, which another agent carries; a parent must sense the place "
            "that its children do, so let these two vote instead"
        )
    if module.sensing.kind == "2d" and min(module.patch.resolution) < LEAST_2D_PATCH:
        raise ValueError(f"sensing.kind=2d needs a patch of at least {LEAST_2D_PATCH} pixels a side")
    if module.sensing.kind == "2d" and any((module.learner.weights or ())[3:]):
        raise ValueError("sensing.kind=2d gives no curvatures, so the last two of learner.weights must be 0")
    if module.learner.weights and not any(module.learner.weights) and not module.sensing.features:
        raise ValueError("learner.weights: some weight must be above zero")


def levels(modules: list[Module]) -> list[list[int]]:
    """The modules with no inputs, then those whose inputs are all among these, and so on."""
    order, found = graphlib.TopologicalSorter({index: each.inputs for index, each in enumerate(modules)}), []
    try:
        order.prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"the modules' inputs make a cycle: {' to '.join(map(str, error.args[1]))}") from None
    while order.is_active():
        found.append(sorted(order.get_ready()))
        order.done(*found[-1])
    return found
