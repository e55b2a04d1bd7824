"""Named settings. Those that Monty has carry its names."""

from typing import NamedTuple

from monty_sim.config.agents import HABITS
from monty_sim.config.cows import cows_groups
from monty_sim.config.paper import Layer, Layers, paper_groups
from monty_sim.config.variants import TASK_FIXES

YCB_77 = """mug bowl potted_meat_can master_chef_can i_cups spoon b_cups pitcher_base knife b_marbles h_cups strawberry
power_drill padlock golf_ball hammer softball orange c_lego_duplo c_toy_airplane b_lego_duplo banana nine_hole_peg_test
tomato_soup_can baseball g_cups gelatin_box lemon plum racquetball plate pudding_box e_cups apple j_cups foam_brick
large_marker peach phillips_screwdriver a_toy_airplane e_lego_duplo sugar_box a_colored_wood_blocks c_cups pear f_cups
wood_block d_lego_duplo b_toy_airplane b_colored_wood_blocks g_lego_duplo a_lego_duplo mini_soccer_ball medium_clamp
a_marbles extra_large_clamp d_cups e_toy_airplane adjustable_wrench rubiks_cube f_lego_duplo a_cups skillet_lid sponge
tennis_ball spatula d_toy_airplane chain scissors mustard_bottle bleach_cleanser tuna_fish_can cracker_box fork
large_clamp dice flat_screwdriver""".split()  # noqa: SIM905

DISTINCT = "mug bowl potted_meat_can spoon strawberry mustard_bottle dice golf_ball c_lego_duplo banana".split()  # noqa: SIM905
SIMILAR = "mug e_cups knife fork spoon c_cups d_cups cracker_box sugar_box pudding_box".split()  # noqa: SIM905
NUMENTA_LAB = """numenta_mug terracotta_mug montys_brain montys_heart ramen_pack kashmiri_chilli chip_pack harissa_oil
cocktail_bitters cocktail_bible thousand_brains_jp hot_sauce""".split()  # noqa: SIM905
OBJECT_SETS = {"10distinctobj": DISTINCT, "10simobj": SIMILAR, "77obj": YCB_77, "numenta_lab": NUMENTA_LAB}

FACES = [[0, 0, 0], [0, 90, 0], [0, 180, 0], [0, 270, 0], [90, 0, 0], [90, 180, 0]]
ROTATIONS = FACES + [[x, y, 0] for y in (45, 315, 135, 225) for x in (35, 325)]  # A cube's faces, then its corners.

_OURS: Layer = {"variant": "corrected", "fixes": dict.fromkeys(TASK_FIXES, True)}
_DISTANT: Layer = {"policy": HABITS["distant"].policy}
_TOUCH = HABITS["surface"]
_SURFACE: Layer = {
    "agent": {"kind": "surface", "position": _TOUCH.position, "view_finder": {"position": _TOUCH.finder_position}},
    "policy": _TOUCH.policy,
    "learner.goal_distance": _TOUCH.goal_distance,
}
_FIVE: Layer = {
    "agent.patch_offsets": [[0, 0, 0], [0, 0.01, 0], [0, -0.01, 0], [0.01, 0, 0], [-0.01, 0, 0]],
    "learner.match_count": 3,
}
_VOCUS: Layer = {"policy": "vocus2", "agent.view_finder.resolution": [256, 256]}
_NOISE: Layer = {
    "sensing": {
        "location_noise": 0.002,
        "pose_noise": 2,
        "hsv_noise": 0.1,
        "curvature_noise": 0.1,
        "flip_chance": 0.01,
    },
    "sensing.filter": "distance",
}
_CLEAN: Layer = {"sensing.filter": "full", "learner.neighbors": 5}
_RECOGNITION: Layer = {"experiment": "recognition"}
_PRETRAINING: Layer = {"experiment": "pretraining", "mode": "train", "rotations": ROTATIONS, "epochs": len(ROTATIONS)}
_SPIRAL: Layer = {"policy": "spiral", "limits.max_exploratory_steps": 500, "learning.distance": 0.001}
_BY_NORMAL: Layer = {"learning": {"normal_degrees": 90, "hue": 1, "log_curvature": 1000}}
_UNSUPERVISED: Layer = {
    "mode": "train",
    "epochs": 10,
    "policy": "surface",
    "learner": {
        "neighbors": 5,
        "burst_sampling": False,
        "goals": False,
        "x_percent_threshold": 50,
        "object_evidence_threshold": 100,
        "required_symmetry_evidence": 20,
        "min_steps": 100,
    },
    "limits": {"max_matching_steps": 4000, "max_total_steps": 4000},
}
_WORLD: Layer = {
    "policy.turn_degrees": 20,
    "learner": {"goals": False, "deletion_trigger_slope": 0.2},
    "pretraining.preset": "only_surf_agent_training_numenta_lab_obj",
}
CONDITIONS = ("standard", "dark", "bright", "hand_intrusion", "multi_object")  # Of Monty's image benchmark.


class Preset(NamedTuple):
    """Named settings, as layers over the defaults."""

    layers: Layers
    is_montys: bool  # Whether it bears the name of an experiment of Monty's, or of its paper.

    def layers_in(self, version: int | None) -> list[Layer]:
        """Return the layers to merge for a config of this version."""
        return [_OURS] * (not self.is_montys and version != 1) + _expanded(self.layers)


def _expanded(layers: Layers) -> list[Layer]:
    parts = (_expanded(PRESETS[layer].layers) if isinstance(layer, str) else [layer] for layer in layers)
    return [layer for part in parts for layer in part]


def _pretraining(objects: str, *layers: Layer) -> Layers:
    return _PRETRAINING, {"objects": OBJECT_SETS[objects]}, *layers


def _benchmark(name: str, *layers: Layer) -> Layers:
    """One of Monty's evaluations, whose name tells most of its settings."""
    words = name.split("_")
    objects = next(word for word in words if word in OBJECT_SETS)
    is_noisy, is_surface, is_large = "noise" in name, "surf" in words, objects == "77obj"
    model = {"10distinctobj": "10obj", "10simobj": "10simobj", "77obj": "allobj"}[objects]
    own: Layer = {"objects": OBJECT_SETS[objects], "pretraining.preset": f"only_surf_agent_training_{model}"}
    own |= {"rotations": ROTATIONS, "epochs": len(ROTATIONS)} if "base" in words else {"epochs": 10}
    own |= ({"epochs": 3} if is_large else {}) | ({"limits.max_total_steps": 5000} if is_surface else {})
    return _RECOGNITION, _SURFACE if is_surface else _DISTANT, _NOISE if is_noisy else _CLEAN, own, *layers


def _unsupervised(objects: str, *layers: Layer) -> Layers:
    return _RECOGNITION, _SURFACE, _UNSUPERVISED, {"objects": OBJECT_SETS[objects]}, *layers


def _swapping(*agent: Layer) -> Layers:
    own: Layer = {"experiment": "swapping", "objects": DISTINCT, "pretraining.preset": "only_surf_agent_training_10obj"}
    own |= {"epochs": 10, "learner.min_steps": 100, "limits.max_matching_steps": 100}
    return *agent, _NOISE, own


BENCHMARKS: dict[str, tuple[Layer, ...]] = {  # With the layers that their names do not tell.
    "base_config_10distinctobj_dist_agent": (),
    "base_config_10distinctobj_surf_agent": (),
    "randrot_noise_10distinctobj_dist_agent": (),
    "randrot_noise_10distinctobj_dist_on_distm": ({"pretraining.preset": "supervised_pre_training_base"},),
    "randrot_noise_10distinctobj_vocus_on_vocusm": (
        _VOCUS,
        {"pretraining.preset": "supervised_pre_training_10distinctobj_vocus2"},
    ),
    "randrot_noise_10distinctobj_surf_agent": (),
    "randrot_10distinctobj_surf_agent": (),
    "randrot_noise_10distinctobj_5lms_dist_agent": (_FIVE, {"pretraining.preset": "supervised_pre_training_5lms"}),
    "base_10simobj_surf_agent": (),
    "randrot_noise_10simobj_dist_agent": (),
    "randrot_noise_10simobj_surf_agent": ({"limits.max_total_steps": 6000},),
    "randomrot_rawnoise_10distinctobj_surf_agent": ({"sensing.depth_noise": 0.001},),
    "base_77obj_dist_agent": (),
    "base_77obj_surf_agent": (),
    "randrot_noise_77obj_dist_agent": (),
    "randrot_noise_77obj_surf_agent": (),
    "randrot_noise_77obj_5lms_dist_agent": (
        _FIVE,
        {"epochs": 1, "pretraining.preset": "supervised_pre_training_5lms_all_objects"},
    ),
}

DEFAULT = "recognise"
_SURVEY: Layer = {"experiment": "survey", "epochs": 10, "limits": {"max_matching_steps": 100, "max_total_steps": 1000}}
_GENERAL: dict[str, Layers] = {
    "recognise": (_RECOGNITION, _DISTANT, _CLEAN, {"epochs": 5}),
    "learn": (_PRETRAINING, _SPIRAL, {"learning.distance": 0.005}),
    "survey": (_DISTANT, _CLEAN, _SURVEY),
    "survey_table": ("survey", {"survey.layout": "table"}),
    "data_collection": (),
    "data_collection_surf_agent": (_SURFACE, {"collection.steps": 128}),
    "data_collection_77obj": ({"objects": YCB_77},),
}
GROUPS: dict[str, dict[str, Layers]] = {  # The presets, under the headings of `monty-sim list`.
    "To start with": _GENERAL,
    "Monty's benchmarks: recognition": {name: _benchmark(name, *layers) for name, layers in BENCHMARKS.items()},
    "Monty's benchmarks: without labels or resets": {
        "surf_agent_unsupervised_10distinctobj": _unsupervised("10distinctobj"),
        "surf_agent_unsupervised_10distinctobj_noise": _unsupervised("10distinctobj", _NOISE),
        "surf_agent_unsupervised_10simobj": _unsupervised("10simobj"),
        "unsupervised_inference_distinctobj_dist_agent": _swapping(),
        "unsupervised_inference_distinctobj_surf_agent": _swapping(_SURFACE),
    },
    "Monty's benchmarks: real images of 12 lab objects, and their simulation": {
        f"{condition}_world_image_on_scanned_model".removeprefix("standard_"): (
            _RECOGNITION | _WORLD | {"frames.condition": condition},
        )
        for condition in CONDITIONS
    }
    | {"randrot_noise_sim_on_scan_monty_world": (_RECOGNITION, _WORLD, _NOISE, {"objects": NUMENTA_LAB, "epochs": 10})},
    "Monty's benchmarks: pretraining": {
        "only_surf_agent_training_numenta_lab_obj": _pretraining("numenta_lab", _SURFACE),
        "only_surf_agent_training_10obj": _pretraining("10distinctobj", _SURFACE),
        "only_surf_agent_training_10simobj": _pretraining("10simobj", _SURFACE),
        "only_surf_agent_training_allobj": _pretraining("77obj", _SURFACE),
        "supervised_pre_training_base": _pretraining("10distinctobj", _SPIRAL),
        "supervised_pre_training_5lms": _pretraining("10distinctobj", _SPIRAL, _FIVE, _BY_NORMAL),
        "supervised_pre_training_5lms_all_objects": _pretraining("77obj", _SPIRAL, _FIVE, _BY_NORMAL),
        "supervised_pre_training_10distinctobj_vocus2": _pretraining(
            "10distinctobj", _SPIRAL, _VOCUS, {"sensing.filter": "full", "limits.max_total_steps": 100}
        ),
    },
    **cows_groups(ROTATIONS, _NOISE),
    **paper_groups(YCB_77, SIMILAR, ROTATIONS),
}
_OUR_NAMES = (*_GENERAL, "few_views_infer_cows_compositional", "few_views_infer_cows_monolithic")
PRESETS = {name: Preset(layers, name not in _OUR_NAMES) for group in GROUPS.values() for name, layers in group.items()}
