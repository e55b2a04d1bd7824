"""What a setting's declaration may say of it besides its type, as in `Annotated[bool, Trait.OF_MATCHING]`."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple


class Trait(Enum):
    OF_MATCHING = auto()  # A fix that concerns the evidence learner, as all of `learner` does.
    SHAPES_GRAPHS = auto()  # What is learned depends on it, so an evaluation hands it on to its pretraining.
    SHAPES_2D_GRAPHS = auto()  # The same, in a run with a 2D module.
    OF_THE_GROUP = auto()  # It concerns all modules together, so no one module may change it.


class Idle(NamedTuple):
    """The setting has no effect in a run whose `Config` meets this condition."""

    condition: Callable[[Any], Any]
    reason: str


def keys_with(trait: Trait, section: Any) -> list[str]:
    """Those of a section's class."""
    return [key for key, field in section.model_fields.items() if trait in field.metadata]


def declared_idle(config: Any, section: Any, prefix: str = "") -> dict[str, str]:
    """The dotted keys in a section of the config, at any depth, whose declarations say that they are idle; and why."""
    idle: dict[str, str] = {}
    for key, field in type(section).model_fields.items():
        for rule in field.metadata:
            if isinstance(rule, Idle) and rule.condition(config):
                idle.setdefault(prefix + key, rule.reason)
        if hasattr(type(inner := getattr(section, key)), "model_fields"):
            idle |= declared_idle(config, inner, f"{prefix}{key}.")
    return idle
