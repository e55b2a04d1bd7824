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

from monty_sim.config.agents import AGENT_SECTIONS, MOST_AGENTS, AgentEntry, ResolvedAgent, resolve_agent
from monty_sim.config.classes import is_users
from monty_sim.config.modules import (
    MODULE_SECTIONS,
    MOST_MODULES,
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
    SurveySettings,
)
from monty_sim.config.traits import Trait, keys_with
from monty_sim.config.values import (
    Count,
    NameOrClass,
    Names,
    Number,
    Section,
    Sizes,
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
    resize: Sizes | None = None
    light: LightSettings = LightSettings()
    distractors: Annotated[Whole, Field(le=100)] = 0
    motion: MotionSettings = MotionSettings()
    textures: dict[str, str] = {}
    frames: FrameSettings = FrameSettings()
    survey: SurveySettings = SurveySettings()

    agent: AgentSettings = AgentSettings()
    agents: Annotated[list[AgentEntry], Field(min_length=1, max_length=MOST_AGENTS)] | None = None
    positioning: list[ProcedureSettings] | None = None
    policy: PolicySettings = PolicySettings()
    sensing: SensingSettings = SensingSettings()
    learner: LearnerSettings = LearnerSettings()
    learning: LearningSettings = LearningSettings()
    modules: Annotated[list[ModuleSettings], Field(min_length=1, max_length=MOST_MODULES)] | None = None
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
    def each_agent(self) -> list[ResolvedAgent]:
        if not self.agents:
            modules = range(len(self.modules or self.agent.patch_offsets))
            return [ResolvedAgent(0, modules, self.agent, self.policy, self.sensing, self.learner, self.learning)]
        agents = [resolve_agent(self, 0, 0)]
        for number in range(1, len(self.agents)):
            agents.append(resolve_agent(self, number, agents[-1].modules.stop))
        return agents

    def as_of(self, agent: ResolvedAgent) -> "Config":
        """The run with this agent's settings as its own. Its `agents` stay."""
        return self.model_copy(update={"agent": agent.settings, **{key: getattr(agent, key) for key in AGENT_SECTIONS}})

    @property
    def model_copies(self) -> int:
        """How many agents can each take the same model: all, if their modules sense alike and have no inputs."""
        sensed: list[list[Any]] = [[] for _ in self.each_agent]
        for each in self.each_module if self.agents else ():
            shaping = [getattr(each.sensing, key) for key in keys_with(Trait.SHAPES_GRAPHS, SensingSettings)]
            sensed[each.agent].append((each.offset, each.patch, shaping, each.inputs and each.agent))
        return len(sensed) if all(each == sensed[0] for each in sensed) else 1

    @property
    def patch_ids(self) -> list[str]:
        count = self.each_agent[-1].modules.stop
        return ["patch"] if count == 1 else [f"patch_{index}" for index in range(count)]

    @property
    def each_module(self) -> list[Module]:
        names, carriers, modules = self.patch_ids, [each for each in self.each_agent for _ in each.modules], []
        for index, own in enumerate(self.modules or [ModuleSettings()] * len(names)):
            number, carried, agent, _, *sections = carriers[index]
            shared = zip(MODULE_SECTIONS, (agent.patch, *sections), strict=True)
            patch, sensing, learner, learning = (
                changed(section, getattr(own, key), f"modules.{index}.{key}.") for key, section in shared
            )
            voters = [other for other in range(len(names)) if other != index] if own.voters is None else own.voters
            offset = agent.patch_offsets[(index - carried.start) % len(agent.patch_offsets)]
            wiring = voters, own.inputs, number, agent.kind == "surface"
            modules.append(Module(names[index], offset, patch, sensing, learner, learning, *wiring))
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
        own: list[Section] = [section for module in self.each_module for section in (module.sensing, module.learner)]
        own += [section for agent in self.each_agent for section in (agent.policy, agent.sensing, agent.learner)]
        given = [
            value for each in (self.sensing, self.learner, self.policy, *own) for key, value in each if key in ROLES
        ]
        return list(dict.fromkeys(each for value in given for each in listed(value)))

    @property
    def users_classes(self) -> list[str | type]:
        parts = self.policy, self.learner, self.survey, *(self.positioning or ())
        return [name for name in (self.experiment, *(part.name for part in parts)) if is_users(name)]

    def _check_counts(self, modules: int) -> None:
        for agent in self.each_agent:
            if (offsets := len(agent.settings.patch_offsets)) not in (1, len(agent.modules)):
                raise ValueError(
                    f"modules lists {modules}, but agent.patch_offsets {offsets}; give one offset, or one each"
                )
        if self.modules and len(self.modules) != modules:
            raise ValueError(f"modules lists {len(self.modules)}, but the agents have {modules} patches between them")
        if modules > MOST_MODULES:
            raise ValueError(f"the agents have {modules} patches between them; the limit is {MOST_MODULES}")

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        if not any(self.light.direction):
            raise ValueError("light.direction must not be zero")
        modules, deciders = len(self.patch_ids), self.learner.deciders
        self._check_counts(modules)
        each_module = self.each_module
        for index, module in enumerate(each_module):
            check_connections(index, module, each_module)
        levels(each_module)
        for first in (each_module[agent.modules.start] for agent in self.each_agent):
            if first.is_touching and first.sensing.kind == "2d":
                raise ValueError(
                    "the surface agent steers by its first module, so that one cannot have sensing.kind=2d"
                )
        for key, named in {"supervised": self.supervised, "scored": self.scored, "learner.deciders": deciders}.items():
            if named and max(named) >= modules:
                raise ValueError(f"{key} names module {max(named)}, but modules go from 0 to {modules - 1}")
        if self.learner.match_count > (deciding := len(set(deciders or range(modules)))):
            raise ValueError(f"learner.match_count is {self.learner.match_count}, but only {deciding} can match")
        return self
