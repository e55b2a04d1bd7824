"""Every setting of a run. docs/settings.md describes them. Lengths are metres; angles are degrees."""

import math
import re
from collections.abc import Iterable
from typing import Annotated, Any, Final, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from monty_sim.config.classes import class_path, is_users
from monty_sim.errors import unknown
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import function_path

CONFIG_VERSION: Final = 1
COLLECTED_STEPS = 32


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


def _cutoff(value: Any) -> str | float:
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


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) or callable(value) else value


def problem_in(error: ValidationError, prefix: str = "") -> str:
    """One line for the most specific of pydantic's complaints."""
    problem = max(error.errors(), key=lambda found: len(found["loc"]))
    key = prefix + ".".join(str(part) for part in problem["loc"] if str(part).replace("_", "").isalnum())
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{prefix.rstrip('.')}: {message}" if prefix else message
    return f"{key}={problem['input']!r:.60}: {message}"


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
Function = Annotated[Any, AfterValidator(_function), PlainSerializer(function_path)]
Functions = Annotated[list[Function], Field(max_length=16), BeforeValidator(_listed)]


class GivenModel(tuple):
    """Memories, one for each learning module, that were given in place of a model's path."""

    FILE = "input-model.npz"  # Where a run keeps them, beside its config.
    __hash__, __eq__ = object.__hash__, object.__eq__


def _model(value: Any) -> str | GivenModel | None:
    if not isinstance(value, str | GivenModel | None):
        raise ValueError("Input should be a model's folder, a Memory, or a list with one for each learning module")
    return value


def _model_path(value: str | GivenModel | None) -> str | None:
    return GivenModel.FILE if isinstance(value, GivenModel) else value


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


def _patch_ids(count: int) -> list[str]:
    return ["patch"] if count == 1 else [f"patch_{index}" for index in range(count)]


class AgentSettings(Section):
    kind: Literal["distant", "surface"] = "distant"
    position: Triple = (0.0, 1.5, 0.2)
    patch: CameraSettings = CameraSettings(zoom=10)
    patch_offsets: Annotated[list[Triple], Field(min_length=1, max_length=64)] = [(0.0, 0.0, 0.0)]
    view_finder: CameraSettings = CameraSettings()

    @property
    def patch_ids(self) -> list[str]:
        return _patch_ids(len(self.patch_offsets))


class LightSettings(Section):
    ambient: NonNegative = 0.5
    diffuse: NonNegative = 0.6
    direction: Triple = (0.0, 0.0, 1.0)


class MotionSettings(Section):
    """What the target does between two steps."""

    shift: Triple = (0.0, 0.0, 0.0)
    turn: Triple = (0.0, 0.0, 0.0)

    @property
    def is_moving(self) -> bool:
        return any(self.shift + self.turn)


class FrameSettings(Section):
    """A camera's frames, which take the place of scenes."""

    folder: str | None = None
    condition: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    hfov: Annotated[Number, Field(ge=1, le=170)] = 54.201
    intrinsics: tuple[Triple, Triple, Triple] | None = None
    max_depth: Annotated[Positive, Field(le=1000)] = 0.4
    radius: Annotated[Number, Field(ge=1e-4, le=10)] | None = None
    start: Literal["centre", "surface"] | tuple[Whole, Whole] = "centre"

    @property
    def are_stored(self) -> bool:
        return bool(self.folder or self.condition)


class ProcedureSettings(Pluggable):
    name: NameOrClass = "GetGoodView"


class PolicySettings(Pluggable):
    name: NameOrClass = "random_walk"
    turn_degrees: Annotated[Number, Field(ge=0.1, le=90)] = 5.0
    surface_distance: Positive = 0.025
    slide: Positive = 0.004
    alpha: Share = 0.1
    pc_alpha: Share = 0.5
    max_pc_bias_steps: Count = 32
    min_general_steps: Whole = 8
    min_heading_steps: Whole = 12

    @property
    def spiral_steps(self) -> int:
        sides = math.ceil(90 / self.turn_degrees)
        return sides * (sides - 1) + 1


class SensingSettings(Section):
    depth_noise: NonNegative = 0.0
    location_noise: NonNegative = 0.0
    pose_noise: NonNegative = 0.0
    hsv_noise: NonNegative = 0.0
    curvature_noise: NonNegative = 0.0
    flip_chance: Share = 0.0
    filter: Annotated[Literal["none", "distance", "full"], BeforeValidator(lambda value: value or "none")] = "none"
    filter_distance: NonNegative = 0.01
    features: Functions = []
    feature_noise: dict[str, NonNegative] = {}
    transforms: Functions = []


class LearnerSettings(Pluggable):
    name: NameOrClass = "evidence"
    neighbors: Count = 10
    max_match_distance: Annotated[Number, Field(ge=1e-6, le=10)] = 0.01
    tolerances: tuple[Positive, Positive, Positive, Positive, Positive] = (0.1, 0.2, 0.2, 1.0, 1.0)
    weights: tuple[NonNegative, NonNegative, NonNegative, NonNegative, NonNegative] | None = None
    score: Function | None = None
    x_percent_threshold: Annotated[Number, Field(gt=0, le=100)] = 20.0
    object_evidence_threshold: NonNegative = 1.0
    path_similarity_threshold: Positive | None = None
    pose_similarity_threshold: Positive = 0.35  # Radians, as in Monty.
    required_symmetry_evidence: Whole = 5
    burst_sampling: bool = True
    sampling_multiplier: Positive = 0.4
    burst_steps: Count = 5
    burst_trigger_slope: Number = 1.0
    deletion_trigger_slope: Number = 0.5
    spared_share: Share = 0.0
    refine_pose: bool = False
    check_views: bool = False
    evidence_threshold: Annotated[str | float, BeforeValidator(_cutoff)] = "all"
    vote_evidence_threshold: Annotated[Number, Field(ge=-1, le=1)] = 0.8
    goals: bool = True
    goal_distance: Positive = 0.03
    min_steps: Whole = 20
    match_count: Count = 1
    deciders: Annotated[list[Whole], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "LearnerSettings":
        if self.burst_sampling and self.evidence_threshold != "all":
            raise ValueError("burst sampling needs evidence_threshold=all")
        return self


class LearningSettings(Section):
    distance: NonNegative = 0.01
    normal_degrees: Annotated[Number, Field(ge=0, le=180)] = 22.5
    hue: NonNegative = 0.1
    log_curvature: NonNegative = 1.0
    voxel_size: Annotated[Number, Field(ge=1e-6)] = 0.006
    voxels: Count = 50
    max_nodes: Count = 2000


def _with_paths(changes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(map(function_path, value)) if isinstance(value, list) else function_path(value)
        for key, value in changes.items()
    }


Changes = Annotated[dict[str, Any], PlainSerializer(_with_paths)]
Modules = Annotated[list[Annotated[Whole, Field(lt=64)]], AfterValidator(_distinct)]
MODULE_SECTIONS = ("patch", "sensing", "learner", "learning")
GROUP_KEYS = ("name", "args", "min_steps", "match_count", "deciders")  # Of `learner`; they concern all its modules.


class ModuleSettings(Section):
    """What one module changes of the run's `agent.patch`, `sensing`, `learner` and `learning`."""

    patch: Changes = {}
    sensing: Changes = {}
    learner: Changes = {}
    learning: Changes = {}
    voters: Modules | None = None
    inputs: Modules = []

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

    @property
    def functions(self) -> list[Any]:
        return [*self.sensing.features, *self.sensing.transforms, *filter(None, [self.learner.score])]


def _changed(section: Section, changes: dict[str, Any], prefix: str) -> Any:
    for key in changes.keys() - type(section).model_fields.keys():
        raise ValueError(f"{prefix[:-1]}: {unknown('key', key, type(section).model_fields)}")
    for key in changes.keys() & GROUP_KEYS:
        raise ValueError(f"{prefix}{key} concerns all modules together; set learner.{key}")
    try:
        return type(section)(**dict(section) | changes) if changes else section
    except ValidationError as error:
        raise ValueError(problem_in(error, prefix)) from None


class FixSettings(Section):
    """Each corrects one of Monty's probable defects; docs/improved.md describes them."""

    vote_rotation: bool = False
    normal_fit: bool = False
    weights: bool = False
    curvature_fit: bool = False
    unprojection: bool = False
    placeholder_normal: bool = False
    background_noise: bool = False
    symmetry_reset: bool = False
    no_match_recovery: bool = False
    unique_radius: bool = False
    majority_label: bool = False
    equal_rotation_error: bool = False
    uniform_rotations: bool = False
    hue_wrap: bool = False
    grid_blend: bool = False
    first_rotation: bool = False
    heading_drift: bool = False


class PretrainingSettings(Section):
    """How an evaluation that is given no model makes one."""

    preset: str = "learn"
    objects: Names | None = None
    settings: dict[str, Any] = {}


class LimitSettings(Section):
    max_total_steps: Count = 6000
    max_matching_steps: Count = 500
    max_exploratory_steps: Count = 1000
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


def _check_wiring(index: int, module: Module, count: int) -> None:
    for key, others in {"voters": module.voters, "inputs": module.inputs}.items():
        if others and max(others) >= count:
            raise ValueError(f"modules.{index}.{key} names module {max(others)}, but modules go from 0 to {count - 1}")
        if index in others:
            raise ValueError(f"modules.{index}.{key} names that module itself")
    if module.inputs:
        raise ValueError(f"modules.{index}.inputs: a module cannot yet take input from other modules")
    if module.learner.weights and not any(module.learner.weights) and not module.sensing.features:
        raise ValueError("learner.weights: some weight must be above zero")


class Config(Section):
    """A resolved run. Make one with `load_config`."""

    version: Literal[1] = CONFIG_VERSION
    name: str = "run"
    experiment: NameOrClass = "data_collection"
    mode: Literal["train", "eval"] = "eval"
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_not_a_flag)] = 42
    epochs: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_not_a_flag)] = 1
    batch_size: Annotated[Count, Field(le=65536)] = 64
    variant: Literal["monty", "improved"] = "monty"

    folders: list[str] = []
    objects: Names | None = None
    rotations: Literal["random"] | Annotated[list[Triple], Field(min_length=1)] = "random"
    positions: Annotated[list[Triple], Field(min_length=1)] = [(0.0, 1.5, 0.0)]
    scale: Annotated[Number, Field(ge=1e-9)] = 1.0
    light: LightSettings = LightSettings()
    distractors: Annotated[Whole, Field(le=100)] = 0
    motion: MotionSettings = MotionSettings()
    textures: dict[str, str] = {}
    frames: FrameSettings = FrameSettings()

    agent: AgentSettings = AgentSettings()
    positioning: list[ProcedureSettings] | None = None
    policy: PolicySettings = PolicySettings()
    sensing: SensingSettings = SensingSettings()
    learner: LearnerSettings = LearnerSettings()
    learning: LearningSettings = LearningSettings()
    modules: Annotated[list[ModuleSettings], Field(min_length=1, max_length=64)] | None = None
    fixes: FixSettings = FixSettings()
    model: Annotated[Any, AfterValidator(_model), PlainSerializer(_model_path)] = None
    pretraining: PretrainingSettings = PretrainingSettings()
    limits: LimitSettings = LimitSettings()
    plot: bool = False
    profile: bool = False
    collection: CollectionSettings = CollectionSettings()

    _given: frozenset[str] = PrivateAttr(frozenset())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and dict(self) == dict(other)

    @property
    def given(self) -> frozenset[str]:
        """The dotted keys that the user set, rather than a preset. A variant leaves them alone."""
        return self._given

    def with_given(self, keys: Iterable[str]) -> "Config":
        config = self.model_copy()
        config._given = frozenset(keys)
        return config

    @property
    def collected_steps(self) -> int:
        """The length of a collected episode. `collection.steps` outranks the usual limit, but not a chosen one."""
        most = self.policy.spiral_steps if self.policy.name == "spiral" else None
        steps, limit = self.collection.steps or most or COLLECTED_STEPS, self.limits.max_total_steps
        is_lifted = self.collection.steps and limit == LimitSettings().max_total_steps
        return min(steps, most or steps, steps if is_lifted else limit)

    @property
    def patch_ids(self) -> list[str]:
        return _patch_ids(len(self.modules or self.agent.patch_offsets))

    @property
    def each_module(self) -> list[Module]:
        names, offsets, modules = self.patch_ids, self.agent.patch_offsets, []
        for index, own in enumerate(self.modules or [ModuleSettings()] * len(names)):
            shared = zip(MODULE_SECTIONS, (self.agent.patch, self.sensing, self.learner, self.learning), strict=True)
            patch, sensing, learner, learning = (
                _changed(section, getattr(own, key), f"modules.{index}.{key}.") for key, section in shared
            )
            voters = [other for other in range(len(names)) if other != index] if own.voters is None else own.voters
            offset = offsets[index % len(offsets)]
            modules.append(Module(names[index], offset, patch, sensing, learner, learning, voters, own.inputs))
        return modules

    @property
    def users_functions(self) -> list[Any]:
        """Those in use, and any that every module replaces."""
        shared = [*self.sensing.features, *self.sensing.transforms, *filter(None, [self.learner.score])]
        return list(dict.fromkeys(shared + [each for module in self.each_module for each in module.functions]))

    @property
    def users_classes(self) -> list[str | type]:
        parts = self.policy, self.learner, *(self.positioning or ())
        return [name for name in (self.experiment, *(part.name for part in parts)) if is_users(name)]

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        if not any(self.light.direction):
            raise ValueError("light.direction must not be zero")
        modules, deciders = len(self.patch_ids), self.learner.deciders
        if (offsets := len(self.agent.patch_offsets)) not in (1, modules):
            raise ValueError(
                f"modules lists {modules}, but agent.patch_offsets {offsets}; give one offset, or one each"
            )
        for index, module in enumerate(self.each_module):
            _check_wiring(index, module, modules)
        if deciders and max(deciders) >= modules:
            raise ValueError(f"learner.deciders names module {max(deciders)}, but modules go from 0 to {modules - 1}")
        if self.learner.match_count > (deciding := len(set(deciders or range(modules)))):
            raise ValueError(f"learner.match_count is {self.learner.match_count}, but only {deciding} can match")
        return self
