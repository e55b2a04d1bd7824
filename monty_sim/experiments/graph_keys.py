"""Names for pretrained graphs, which change whenever the graphs may."""

import hashlib
import json
from typing import Any

from monty_sim.config.classes import find_class
from monty_sim.config.loading import dump_settings
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.functions.contents import digest
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import SAVED_PATH
from monty_sim.objects import WorldObject

# Settings that cannot change an object's graph, given its mesh.
_INDIFFERENT = "name objects folders frames batch_size device learner pretraining collection plot profile"
# Stored sweeps name their models by `graph_key`, so this is part of their format, and never changes. These settings
# always count. Any other counts only where it is not at its default, so a new setting leaves the stored names valid.
_ALWAYS = {
    "": """version experiment mode seed epochs variant rotations positions scale distractors textures
        positioning model""",
    "light": "ambient diffuse direction",
    "motion": "shift turn",
    "agent": "kind position patch patch_offsets view_finder",
    "policy": """name args turn_degrees surface_distance slide alpha pc_alpha max_pc_bias_steps min_general_steps
        min_heading_steps""",
    "sensing": "depth_noise location_noise pose_noise hsv_noise curvature_noise flip_chance filter filter_distance",
    "learner": """name args neighbors max_match_distance tolerances weights pose_weights score x_percent_threshold
        object_evidence_threshold path_similarity_threshold pose_similarity_threshold
        required_symmetry_evidence burst_sampling sampling_multiplier burst_steps burst_trigger_slope
        deletion_trigger_slope spared_share grace_steps shortlist refine_pose check_views evidence_threshold
        vote_evidence_threshold goals goal_distance min_steps match_count deciders""",
    "learning": "distance normal_degrees hue log_curvature voxel_size voxels max_nodes",
    "fixes": """vote_rotation normal_fit weights curvature_fit unprojection placeholder_normal background_noise
        symmetry_reset no_match_recovery unique_radius majority_label equal_rotation_error uniform_rotations
        hue_wrap grid_blend first_rotation heading_drift""",
    "limits": "max_total_steps max_matching_steps max_exploratory_steps max_positioning_steps",
}


def _drop_later_defaults(settings: dict[str, Any], usual: dict[str, Any], section: str) -> None:
    for key in list(settings):
        if not section and key in _ALWAYS:
            _drop_later_defaults(settings[key], usual[key], key)
        elif key not in _ALWAYS[section].split() and settings[key] == usual[key]:
            del settings[key]


def function_digests(config: Config) -> dict[str, str]:
    """Of the functions that the config names by their paths. The others have theirs in their names."""
    paths = [each for each in config.users_functions if isinstance(each, str) and not SAVED_PATH.fullmatch(each)]
    return {path: digest(function) for path in paths if (function := plain_function(find_class(path)))}


def settings_key(config: Config) -> dict[str, Any]:
    """What a graph depends on, apart from its object and this package's code."""
    settings = {key: value for key, value in dump_settings(config).items() if key not in _INDIFFERENT.split()}
    settings |= {"learner": dump_settings(config)["learner"]} if config.learns_parents else {}
    _drop_later_defaults(settings, dump_settings(Config()), "")
    return settings | function_digests(config)


def graph_key(settings: dict[str, Any], thing: WorldObject) -> str:
    try:
        mesh, scale = thing.at_scale((settings["scale"],) * 3)
        shape = [mesh.digest, scale]
    except InputError:  # Its episodes say why.
        shape = None
    return hashlib.sha256(json.dumps([settings, thing.name, shape]).encode()).hexdigest()[:24]
