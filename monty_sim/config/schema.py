"""A run's settings as a whole, and the checks between their sections."""

from collections.abc import Iterable
from typing import Annotated, Any, Final, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PrivateAttr,
    model_validator,
)

from monty_sim.config.classes import is_users
from monty_sim.config.modules import (
    MODULE_SECTIONS,
    Module,
    Modules,
    ModuleSettings,
    changed,
    check_connections,
    levels,
)
from monty_sim.config.sections import (
    AgentSettings,
    CollectionSettings,
    FixSettings,
    FrameSettings,
    LearnerSettings,
    LearningSettings,
    LightSettings,
    LimitSettings,
    MotionSettings,
    PolicySettings,
    PretrainingSettings,
    ProcedureSettings,
    SensingSettings,
)
from monty_sim.config.values import (
    Count,
    NameOrClass,
    Names,
    Number,
    Section,
    Triple,
    Whole,
    checked_model,
    listed,
    model_path,
    not_a_flag,
)
from monty_sim.functions.marks import ROLES

CONFIG_VERSION: Final = 2  # In version 1, every preset starts from Monty's settings, and the variants hold fewer fixes.
COLLECTED_STEPS = 32
USUAL_BATCH = 64


class Config(Section):
    """A resolved run. Make one with `load_config`."""

    version: Literal[1, 2] = CONFIG_VERSION
    name: str = "run"
    experiment: NameOrClass = "data_collection"
    mode: Literal["train", "eval"] = "eval"
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(not_a_flag)] = 42
    epochs: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(not_a_flag)] = 1
    batch_size: Annotated[Count, Field(le=65536)] = USUAL_BATCH
    device: Literal["cpu", "cuda"] = "cpu"
    variant: Literal["monty", "corrected", "improved", "fast"] = "monty"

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
    supervised: Annotated[Modules, Field(min_length=1)] | None = None
    scored: Annotated[Modules, Field(min_length=1)] | None = None
    earlier_stage: str | None = None
    fixes: FixSettings = FixSettings()
    model: Annotated[Any, AfterValidator(checked_model), PlainSerializer(model_path)] = None
    pretraining: PretrainingSettings = PretrainingSettings()
    limits: LimitSettings = LimitSettings()
    plot: bool = False
    profile: bool = False
    # True, or a project's name. It is not stored, so it is no part of a model's key, a replay or a resumed sweep.
    wandb: Annotated[bool | str, Field(union_mode="left_to_right", exclude=True)] = False
    collection: CollectionSettings = CollectionSettings()

    _given: frozenset[str] = PrivateAttr(frozenset())
    _replaced: dict[str, Any] = PrivateAttr({})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and dict(self) == dict(other)

    @property
    def given(self) -> frozenset[str]:
        """The dotted keys that the user set, rather than a preset. A variant leaves them alone."""
        return self._given

    @property
    def replaced(self) -> dict[str, Any]:
        """The preset's values that the variant replaced, by their dotted keys."""
        return self._replaced

    def with_given(self, keys: Iterable[str], replaced: dict[str, Any] | None = None) -> "Config":
        config = self.model_copy()
        config._given, config._replaced = frozenset(keys), self._replaced if replaced is None else replaced
        return config

    @property
    def chosen_batch_size(self) -> int | None:
        """None where it is left to the run."""
        return self.batch_size if self.batch_size != USUAL_BATCH or "batch_size" in self.given else None

    @property
    def collected_steps(self) -> int:
        """The length of a collected episode."""
        most = self.policy.spiral_steps if self.policy.name == "spiral" else None
        steps = self.collection.steps or most or COLLECTED_STEPS
        return min(steps, most or steps, self.limits.max_total_steps)

    @property
    def patch_ids(self) -> list[str]:
        count = len(self.modules or self.agent.patch_offsets)
        return ["patch"] if count == 1 else [f"patch_{index}" for index in range(count)]

    @property
    def each_module(self) -> list[Module]:
        names, offsets, modules = self.patch_ids, self.agent.patch_offsets, []
        for index, own in enumerate(self.modules or [ModuleSettings()] * len(names)):
            shared = zip(MODULE_SECTIONS, (self.agent.patch, self.sensing, self.learner, self.learning), strict=True)
            patch, sensing, learner, learning = (
                changed(section, getattr(own, key), f"modules.{index}.{key}.") for key, section in shared
            )
            voters = [other for other in range(len(names)) if other != index] if own.voters is None else own.voters
            offset = offsets[index % len(offsets)]
            modules.append(Module(names[index], offset, patch, sensing, learner, learning, voters, own.inputs))
        return modules

    @property
    def learns_parents(self) -> bool:
        """Whether a pretraining with these settings learns a module that has inputs."""
        return any(each.inputs for i, each in enumerate(self.modules or ()) if i in (self.supervised or [i]))

    @property
    def keeps_children_matching(self) -> bool:
        """Whether a parent is learned in episodes that never turn to exploring, during which no child would send."""
        return self.learns_parents and self.fixes.frozen_messages and self.version > 1

    @property
    def has_2d_module(self) -> bool:
        return any(each.sensing.kind == "2d" for each in self.each_module)

    @property
    def users_functions(self) -> list[Any]:
        """Those in use, and any that every module replaces."""
        own = [section for module in self.each_module for section in (module.sensing, module.learner)]
        given = [
            value for each in (self.sensing, self.learner, self.policy, *own) for key, value in each if key in ROLES
        ]
        return list(dict.fromkeys(each for value in given for each in listed(value)))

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
            check_connections(index, module, modules)
        levels(self.each_module)
        if self.agent.kind == "surface" and self.each_module[0].sensing.kind == "2d":
            raise ValueError("the surface agent steers by its first module, so that one cannot have sensing.kind=2d")
        for key, named in {"supervised": self.supervised, "scored": self.scored, "learner.deciders": deciders}.items():
            if named and max(named) >= modules:
                raise ValueError(f"{key} names module {max(named)}, but modules go from 0 to {modules - 1}")
        if self.learner.match_count > (deciding := len(set(deciders or range(modules)))):
            raise ValueError(f"learner.match_count is {self.learner.match_count}, but only {deciding} can match")
        return self
