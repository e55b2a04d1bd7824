"""Every setting of a run. docs/settings.md describes them. Lengths are metres; angles are degrees."""

import math
from typing import Annotated, Any, Final, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from monty_sim.config.classes import class_path

CONFIG_VERSION: Final = 1


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return names


Number = Annotated[float, Field(ge=-1e6, le=1e6), BeforeValidator(_not_a_flag)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, Field(ge=0, le=10**6), BeforeValidator(_not_a_flag)]
Count = Annotated[Whole, Field(ge=1)]
Side = Annotated[int, Field(ge=1, le=4096)]
Triple = tuple[Number, Number, Number]
Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_split), AfterValidator(_distinct)]
NameOrClass = Annotated[str | type, PlainSerializer(class_path)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class Pluggable(Section):
    """A part that a user's class can replace: `name` is then the class or its path, and `args` its arguments."""

    name: NameOrClass
    args: dict[str, Any] = {}


class CameraSettings(Section):
    resolution: tuple[Side, Side] = (64, 64)
    zoom: Annotated[Number, Field(ge=1e-3)] = 1.0
    position: Triple = (0.0, 0.0, 0.0)


class AgentSettings(Section):
    position: Triple = (0.0, 1.5, 0.2)
    patch: CameraSettings = CameraSettings(zoom=10)
    patch_offsets: Annotated[list[Triple], Field(min_length=1, max_length=64)] = [(0.0, 0.0, 0.0)]
    view_finder: CameraSettings = CameraSettings()

    @property
    def patch_ids(self) -> list[str]:
        count = len(self.patch_offsets)
        return ["patch"] if count == 1 else [f"patch_{index}" for index in range(count)]


class LightSettings(Section):
    ambient: NonNegative = 0.5
    diffuse: NonNegative = 0.6
    direction: Triple = (0.0, 0.0, 1.0)


class ProcedureSettings(Pluggable):
    name: NameOrClass = "GetGoodView"


class PolicySettings(Pluggable):
    name: NameOrClass = "random_walk"
    turn_degrees: Annotated[Number, Field(ge=0.1, le=90)] = 5.0

    @property
    def spiral_steps(self) -> int:
        sides = math.ceil(90 / self.turn_degrees)
        return sides * (sides - 1) + 1


class LimitSettings(Section):
    max_total_steps: Count = 6000
    max_positioning_steps: Count = 100


class CollectionSettings(Section):
    steps: Count | None = None
    sensors: Names | None = None
    channels: Annotated[list[Literal["depth", "rgba", "semantic"]], BeforeValidator(_split)] = [
        "depth",
        "rgba",
        "semantic",
    ]
    compress: bool = False
    torch: bool | None = None


class Config(Section):
    """A resolved run. Make one with `load_config`."""

    version: Literal[1] = CONFIG_VERSION
    name: str = "run"
    experiment: NameOrClass = "data_collection"
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_not_a_flag)] = 42
    epochs: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_not_a_flag)] = 1
    batch_size: Annotated[Count, Field(le=65536)] = 64
    variant: Literal["monty"] = "monty"

    folders: list[str] = []
    objects: Names | None = None
    rotations: Literal["random"] | Annotated[list[Triple], Field(min_length=1)] = "random"
    positions: Annotated[list[Triple], Field(min_length=1)] = [(0.0, 1.5, 0.0)]
    scale: Annotated[Number, Field(ge=1e-9)] = 1.0
    light: LightSettings = LightSettings()

    agent: AgentSettings = AgentSettings()
    positioning: list[ProcedureSettings] | None = None
    policy: PolicySettings = PolicySettings()
    limits: LimitSettings = LimitSettings()
    collection: CollectionSettings = CollectionSettings()

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        if not any(self.light.direction):
            raise ValueError("light.direction must not be zero")
        return self
