"""Settings as the records that the loop's kernels read."""

from typing import Any

from scipy.spatial.transform import Rotation

from monty_kernels.kinematics.motion import MOTION
from monty_kernels.loop.state import LIMITS, Rules
from monty_kernels.policy import state as policies
from monty_sim.config.classes import is_users
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.model.minds import matching_rules
from monty_sim.model.percept import pixel_tables, sensing_rules
from monty_sim.records import one_record
from monty_sim.world.values import Camera

POLICIES = {
    "random_walk": policies.RANDOM_WALK,
    "spiral": policies.SPIRAL,
    "salience": policies.SALIENCE,
    "vocus2": policies.VOCUS2,
    "surface": policies.SURFACE,
    "curvature": policies.CURVATURE,
}


def _policy_kind(config: Config) -> int:
    name, agent = config.policy.name, config.agent
    if is_users(name):
        return policies.RANDOM_WALK  # Never run.
    if name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    fitting = [each for each, kind in POLICIES.items() if (kind >= policies.SURFACE) == (agent.kind == "surface")]
    if name not in fitting:
        raise InputError(f"the {agent.kind} agent cannot follow the {name} policy; it has {', '.join(fitting)}")
    if name == "vocus2" and any(side % 16 or side < 64 for side in agent.view_finder.resolution):
        raise InputError("the vocus2 policy needs a view finder whose sides are multiples of 16, from 64 on")
    return POLICIES[str(name)]


def make_rules(config: Config, **limits: Any) -> Rules:
    """`limits` replace the config's."""
    agent, learner = config.agent, config.learner.name
    if not is_users(learner) and learner != "evidence":
        raise unknown("learner", learner, ["evidence"])
    limits = {"explores_after_matching": False, "matches": not is_users(learner)} | dict(config.limits) | limits
    if config.policy.name == "spiral":
        limits["max_total_steps"] = min(limits["max_total_steps"], config.policy.spiral_steps)
    turn = Rotation.from_euler("xyz", config.motion.turn, degrees=True).as_quat(scalar_first=True)
    return Rules(
        sensing=sensing_rules(config.sensing, config.fixes, agent.kind == "surface"),
        matching=matching_rules(config),
        policy=one_record(policies.POLICY_RULES, config.policy, config.fixes, kind=_policy_kind(config)),
        limits=one_record(LIMITS, **limits),
        motion=one_record(MOTION, is_moving=config.motion.is_moving, shift=config.motion.shift, turn=turn),
        patch=pixel_tables(Camera(agent.patch.resolution, agent.patch.zoom), config.fixes.unprojection),
        finder=pixel_tables(Camera(agent.view_finder.resolution, agent.view_finder.zoom), config.fixes.unprojection),
    )
