"""Settings as the records that the loop's kernels read."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames.gaze import CUTTING
from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.kinematics.motion import MOTION
from monty_kernels.loop.state import LIMITS, Rules
from monty_kernels.match.views import KEPT
from monty_kernels.policy import state as policies
from monty_kernels.sense.percept import SENSING_RULES
from monty_sim.config.classes import is_users
from monty_sim.config.schema import Config
from monty_sim.config.sections import SensingSettings
from monty_sim.errors import InputError, unknown
from monty_sim.learner.network import LoadedModule, Network
from monty_sim.learner.rules import learner_rules, pixel_tables, sensing_rules
from monty_sim.planning.gazes import cutting_rules
from monty_sim.records import fixes_in, one_record, settings_but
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


def _sensors(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`Rules.sensing` and `Rules.pixels`. The view finder has the run's depth noise, and equal cameras share pixels."""
    config, first = network.config, network.modules[0].settings
    finder = LoadedModule(
        first._replace(patch=config.agent.view_finder, sensing=SensingSettings(depth_noise=config.sensing.depth_noise)),
        (),
        [],
        [],
        None,
    )
    sensors = [*network.modules, finder]
    cameras = [Camera(each.settings.patch.resolution, each.settings.patch.zoom) for each in sensors]
    tables = {camera: np.array(pixel_tables(camera, config.fixes.unprojection)) for camera in cameras}
    ends = np.cumsum([table.shape[1] for table in tables.values()]).tolist()
    places = dict(zip(tables, map(range, [0, *ends], ends), strict=True))
    pixels = np.concatenate(list(tables.values()), axis=1, out=aligned_zeros((4, ends[-1])))
    rules = [sensing_rules(network, each, places[camera]) for each, camera in zip(sensors, cameras, strict=True)]
    return np.hstack(rules, dtype=SENSING_RULES), pixels


def make_rules(network: Network, on_frames: bool = False, **limits: Any) -> Rules:
    """`limits` replace the config's."""
    config, learner = network.config, network.config.learner.name
    if not is_users(learner) and learner != "evidence":
        raise unknown("learner", learner, ["evidence"])
    usual = settings_but(config.limits, "max_positioning_steps")
    limits = {"explores_after_matching": False, "matches": not is_users(learner), "pauses": False} | usual | limits
    if config.policy.name == "spiral":
        limits["max_total_steps"] = min(limits["max_total_steps"], config.policy.spiral_steps)
    turn = Rotation.from_euler("xyz", config.motion.turn, degrees=True).as_quat(scalar_first=True)
    policy = settings_but(config.policy, "name", "args") | fixes_in(policies.POLICY_RULES, config.fixes)
    (sensing, pixels), (matching, features) = _sensors(network), learner_rules(network)
    cutting = cutting_rules(config) if on_frames else np.zeros(0, CUTTING)
    if on_frames:
        sensing["is_cut_out"], sensing["reach"] = True, cutting["off"]
    return Rules(
        sensing=sensing,
        features=features,
        matching=matching,
        policy=one_record(policies.POLICY_RULES, **policy, kind=_policy_kind(config)),
        limits=one_record(LIMITS, **limits),
        motion=one_record(MOTION, is_moving=config.motion.is_moving, shift=config.motion.shift, turn=turn),
        pixels=pixels,
        cutting=cutting,
    )


def views_kept(rules: Rules) -> int:
    """By each episode. Only an evaluation of the evidence learner checks them, and a frame has no other viewpoint."""
    limits, is_wanted = rules.limits[0], rules.matching["check_views"].any() and not rules.sensing["is_cut_out"].any()
    return KEPT if is_wanted and limits["matches"] and not limits["explores_after_matching"] else 0
