"""What one of several agents changes of the run's settings, and what it then has."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from monty_sim.config.classes import is_users
from monty_sim.config.modules import Changes, ListEntry, changed
from monty_sim.config.sections import AgentSettings, LearnerSettings, LearningSettings, PolicySettings, SensingSettings
from monty_sim.config.values import Triple

MOST_AGENTS = 16
AGENT_SECTIONS = ("policy", "sensing", "learner", "learning")


class Habits(NamedTuple):
    """How Monty sets up one kind of agent."""

    position: tuple[float, float, float]
    finder_position: tuple[float, float, float]
    policy: str
    goal_distance: float


HABITS = {
    "distant": Habits((0.0, 1.5, 0.2), (0.0, 0.0, 0.0), "salience", 0.03),
    "surface": Habits((0.0, 1.5, 0.1), (0.0, 0.0, 0.03), "curvature", 0.025),
}


def _named(policy: Any) -> Any:
    return {"name": policy} if isinstance(policy, str | type) else policy


class AgentEntry(ListEntry):
    """What one agent changes of the run's `agent`, `policy`, `sensing`, `learner` and `learning`."""

    kind: Literal["distant", "surface"] | None = None
    position: Triple | None = None
    patch: Changes = {}
    patch_offsets: Annotated[list[Triple], Field(min_length=1, max_length=64)] | None = None
    view_finder: Changes = {}
    policy: Annotated[Changes, BeforeValidator(_named)] = {}
    sensing: Changes = {}
    learner: Changes = {}
    learning: Changes = {}


class ResolvedAgent(NamedTuple):
    """One agent, as the run's settings and its own make it."""

    number: int
    modules: range
    settings: AgentSettings
    policy: PolicySettings
    sensing: SensingSettings
    learner: LearnerSettings
    learning: LearningSettings

    @property
    def agent_id(self) -> str:
        return f"agent_id_{self.number}"

    @property
    def finder_id(self) -> str:
        return f"view_finder_{self.number}" if self.number else "view_finder"


def resolve_agent(config: Any, number: int, first_module: int) -> ResolvedAgent:
    """An agent of another kind than the run's has that kind's `HABITS`. Every second one starts behind the target."""
    own, shared, prefix = config.agents[number], config.agent, f"agents.{number}."
    kind, position, changes = own.kind or shared.kind, shared.position, dict(own)
    if is_users(own.policy.get("name", "")):
        raise ValueError(
            f"{prefix}policy is a class, which moves all agents; set `policy`, or give this one policy.act"
        )
    if own.policy and is_users(config.policy.name):
        raise ValueError(f"{prefix}policy is given, but the run's policy is a class, which moves all agents")
    if kind != shared.kind:
        position, finder_position, policy, goal_distance = HABITS[kind]
        changes["view_finder"] = {"position": finder_position} | own.view_finder
        changes["policy"] = ({} if is_users(config.policy.name) else {"name": policy}) | own.policy
        changes["learner"] = {"goal_distance": goal_distance} | own.learner
    if number % 2:
        x, _, z = config.positions[0]
        position = 2 * x - position[0], position[1], 2 * z - position[2]
    cameras = {key: changed(getattr(shared, key), changes[key], f"{prefix}{key}.") for key in ("patch", "view_finder")}
    offsets = own.patch_offsets or shared.patch_offsets
    settings = AgentSettings(kind=kind, position=own.position or position, patch_offsets=offsets, **cameras)
    sections = (changed(getattr(config, key), changes[key], f"{prefix}{key}.") for key in AGENT_SECTIONS)
    count = len(config.modules) if config.modules and len(config.agents) == 1 else len(offsets)
    return ResolvedAgent(number, range(first_module, first_module + count), settings, *sections)
