"""Settings as the records that the loop's kernels read."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames.gaze import CUTTING
from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.kinematics.motion import MOTION
from monty_kernels.loop import parts
from monty_kernels.loop.parts import POLICIES
from monty_kernels.loop.state import LIMITS, Rules, checks_views
from monty_kernels.match.views import KEPT
from monty_kernels.policy.attention import REMEMBERED
from monty_kernels.policy.state import POLICY_RULES
from monty_sim.config.agents import ResolvedAgent
from monty_sim.config.classes import is_users
from monty_sim.config.sections import SensingSettings
from monty_sim.errors import InputError, unknown
from monty_sim.functions.compiling import compile_part
from monty_sim.functions.contents import Contents
from monty_sim.functions.marks import ATTENTION, POLICY
from monty_sim.learner.network import LoadedModule, Network, load_function
from monty_sim.learner.rules import learner_rules, pixel_tables, sensing_rules
from monty_sim.planning.gazes import cutting_rules
from monty_sim.records import one_record, rules_record
from monty_sim.world.values import Camera


def _policy_rules(network: Network, own: ResolvedAgent, on_frames: bool, attends: bool, surveys: bool) -> np.ndarray:
    """Under a user's class, the built-in parts only jump to goals."""
    settings, agent = own.policy, own.settings
    name = "random_walk" if is_users(settings.name) else str(settings.name)
    if name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    if POLICIES[name] != agent.kind and not is_users(settings.name):
        fitting = [each for each, kind in POLICIES.items() if kind == agent.kind]
        raise InputError(f"the {agent.kind} agent cannot follow the {name} policy; it has {', '.join(fitting)}")
    if name == "vocus2" and any(side % 16 or side < 64 for side in agent.view_finder.resolution):
        raise InputError("the vocus2 policy needs a view finder whose sides are multiples of 16, from 64 on")
    act: Any = settings.act and load_function(settings.act, POLICY)
    attend: Any = attends and settings.attend and load_function(settings.attend, ATTENTION)
    choice = parts.PolicyChoice(name, act, on_frames, attends and settings.attention, attend, surveys)
    return rules_record(
        POLICY_RULES,
        settings,
        network.config.fixes,
        number=own.number,
        first_module=own.modules.start,
        module_count=len(own.modules),
        policy_parts=parts.POLICY.choose(choice),
        attention_parts=parts.ATTENTION.choose(choice),
        attends=choice.attends,
        surveys=surveys,
        attend=compile_part(ATTENTION, attend, network.overlay) if attend else 0,
        act=compile_part(POLICY, act, network.overlay) if act else 0,
        reads_percepts=any("percept" in Contents(each).attributes for each in (act, attend) if each),
        follows_surface=POLICIES[name] == "surface",
        follows_curvature=name == "curvature",
    )


def _sensors(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`Rules.sensing` and `Rules.pixels`. A view finder has its agent's depth noise; equal cameras share pixels."""
    config, sensors = network.config, list[LoadedModule]()
    for agent in config.each_agent:
        patches = network.modules[agent.modules.start : agent.modules.stop]
        sensing = SensingSettings(depth_noise=agent.sensing.depth_noise)
        plain = patches[0].settings._replace(patch=agent.settings.view_finder, sensing=sensing)
        sensors += [*patches, LoadedModule(plain, (), [], [], {})]
    cameras = [Camera(each.settings.patch.resolution, each.settings.patch.zoom) for each in sensors]
    tables = {camera: np.array(pixel_tables(camera, config.fixes.unprojection)) for camera in cameras}
    ends = np.cumsum([table.shape[1] for table in tables.values()]).tolist()
    places = dict(zip(tables, map(range, [0, *ends], ends), strict=True))
    pixels = np.concatenate(list(tables.values()), axis=1, out=aligned_zeros((4, ends[-1])))
    rules = [sensing_rules(network, each, places[camera]) for each, camera in zip(sensors, cameras, strict=True)]
    return np.hstack(rules, dtype=rules[0].dtype), pixels


def make_rules(
    network: Network, on_frames: bool = False, attends: bool = False, surveys: bool = False, **limits: Any
) -> Rules:
    """`limits` replace the config's."""
    config, learner = network.config, network.config.learner.name
    if not is_users(learner) and learner != "evidence":
        raise unknown("learner", learner, ["evidence"])
    limits = {"explores_after_matching": False, "matches": not is_users(learner), "pauses": False} | limits
    spirals = [agent.policy.spiral_steps for agent in config.each_agent if agent.policy.name == "spiral"]
    limits["max_total_steps"] = min([limits.get("max_total_steps", config.limits.max_total_steps), *spirals])
    policies = [
        _policy_rules(network, each, on_frames, attends and not on_frames, surveys) for each in config.each_agent
    ]
    turn = Rotation.from_euler("xyz", config.motion.turn, degrees=True).as_quat(scalar_first=True)
    (sensing, pixels), (matching, features) = _sensors(network), learner_rules(network)
    cutting = cutting_rules(config) if on_frames else np.zeros(0, CUTTING)
    if on_frames:
        sensing["is_cut_out"], sensing["reach"] = True, cutting["off"]
    return Rules(
        sensing=sensing,
        features=features,
        matching=matching,
        policy=np.hstack(policies, dtype=policies[0].dtype),
        limits=rules_record(LIMITS, config.limits, **limits),
        motion=one_record(MOTION, is_moving=config.motion.is_moving, shift=config.motion.shift, turn=turn),
        pixels=pixels,
        cutting=cutting,
    )


def views_attended(rules: Rules) -> int:
    """The images that each agent's attention needs."""
    return REMEMBERED + 1 if rules.policy["attends"].any() else 0


def regions_marked(rules: Rules) -> int:
    """By each episode at a time."""
    return int(rules.policy["surveys"][0])


def views_kept(rules: Rules) -> int:
    """By each episode."""
    return KEPT * checks_views(rules)
