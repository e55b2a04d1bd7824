"""The step as a table. Each role lists its parts in the order in which they run, and the settings that call for each.

An update, a goal or a verdict is chosen by a module's `learner` settings, attention or a policy by a `PolicyChoice`.
Those named `users_` call the function that a user gave.
"""

from typing import Any, NamedTuple

from monty_kernels.jit.parts import Callee, Role, needed_helpers
from monty_kernels.loop import acting, attending
from monty_kernels.loop.state import Rules
from monty_kernels.loop.users_decisions import users_goal, users_verdict
from monty_kernels.loop.users_policy import users_attention, users_policy
from monty_kernels.loop.users_update import users_update
from monty_kernels.match import goals, markings, sizing, top_down, update, verdict, voting

# The built-in policies, and the agent that each drives.
POLICIES = dict.fromkeys(("random_walk", "spiral", "salience", "vocus2"), "distant")
POLICIES |= dict.fromkeys(("surface", "curvature"), "surface")


class PolicyChoice(NamedTuple):
    name: str  # Among the POLICIES.
    act: Any  # A user's function, or None.
    on_frames: bool
    attends: bool  # By a built-in part.
    attend: Any  # As `act`.
    surveys: bool

    @property
    def has_attention(self) -> bool:
        return self.attends or bool(self.attend)


# part(update: Update, index: int), for each object, when a module has processed a percept.
UPDATE = Role(
    "update_parts",
    {
        update.score_and_sample: lambda learner: True,
        sizing.spread_scales: lambda learner: learner.scales,
        users_update: lambda learner: learner.update,
        update.record_slopes: lambda learner: learner.burst_sampling,
    },
)

# part(lm: LearningModule), after that module's update. It leaves the goal in the module's state.
GOAL = Role(
    "goal_parts",
    {
        goals.propose: lambda learner: learner.goals,
        markings.aim_at_marking: lambda learner: learner.goals and learner.goals_by_color,
        goals.go_to_vantage: lambda learner: learner.goals and learner.check_every,
        users_goal: lambda learner: learner.goal,
    },
)

# part(learners: Learners, percepts: Array), once, after all updates. It is chosen by all the modules' settings.
VOTE = Role(
    "vote_parts",
    {
        voting.exchange: lambda modules: any(each.voters for each in modules),
        top_down.send_down: lambda modules: any(modules[i].learner.top_down for each in modules for i in each.inputs),
    },
)

# part(lm: LearningModule, is_due: bool), after the votes. It leaves its `verdict` in the module's state.
VERDICT = Role("verdict_parts", {verdict.judge: lambda learner: True, users_verdict: lambda learner: learner.verdict})

# part(agent: Agent, percept: Record, place: Vec), for each percept before its filter. It sets `agent.motor.is_foreign`.
ATTENTION = Role(
    "attention_parts",
    {
        attending.keep_to_surface: lambda policy: policy.attends and not policy.surveys,
        attending.keep_to_region: lambda policy: policy.attends and policy.surveys,
        users_attention: lambda policy: policy.attend,
    },
)

# part(agent: Agent) returns whether it has chosen the next actions.
POLICY = Role(
    "policy_parts",
    {
        users_policy: lambda policy: policy.act,
        acting.follow_spiral: lambda policy: policy.name == "spiral",
        acting.look_back: lambda policy: policy.has_attention and policy.name in ("random_walk", "salience", "vocus2"),
        acting.slide_back: lambda policy: policy.has_attention and POLICIES[policy.name] == "surface",
        acting.follow_surface: lambda policy: POLICIES[policy.name] == "surface",
        acting.saccade_by_salience: lambda policy: policy.on_frames and policy.name == "salience",
        acting.saccade_to_goal: lambda policy: policy.on_frames and policy.name in ("random_walk", "vocus2"),
        acting.look_by_salience: lambda policy: not policy.on_frames and policy.name == "salience",
        acting.look_by_vocus2: lambda policy: not policy.on_frames and policy.name == "vocus2",
        acting.jump_to_goal: lambda policy: not policy.on_frames and policy.name == "random_walk",
        acting.walk: lambda policy: policy.name in ("random_walk", "salience", "vocus2"),
    },
    takes_first=True,
)

# To compile. The first draws, which is quick only in the process that has just compiled positioning.
SLOWEST = ("capture", "check_poses", "score_and_sample", "keep_to_surface")
LEARNER_ROLES = UPDATE, GOAL, VOTE, VERDICT
run_update, run_goal, run_vote, run_verdict = (role.run for role in LEARNER_ROLES)
run_attention, run_policy = ATTENTION.run, POLICY.run


def chosen_parts(rules: Rules) -> list[Callee]:
    """Those that take longest to compile come first, so that no core waits for another at the end."""
    roles = LEARNER_ROLES if rules.limits["matches"][0] else ()
    of_learners = [part for role in roles for part in role.chosen(rules.matching)]
    of_agents = *ATTENTION.chosen(rules.policy), *POLICY.chosen(rules.policy)
    return sorted([*needed_helpers(rules), *of_learners, *of_agents], key=lambda part: not part.name.endswith(SLOWEST))
