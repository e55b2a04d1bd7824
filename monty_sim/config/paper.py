"""The runs of "Thousand-Brains Systems" (Leadholm and others, 2025), as changes to other presets. See docs/paper.md."""

import itertools
import math
from typing import Any

Layer = dict[str, Any]
Layers = tuple[Layer | str, ...]  # Merged in order. A name stands for the layers of that preset.

MODULE_COUNTS = (1, 2, 4, 8, 16)
CHECKPOINTS = (1, 2, 4, 8, 16, 32)  # Rotations learned.
TESTED_ROTATIONS = [[19, 339, 301], [196, 326, 225], [68, 100, 252], [256, 284, 218], [259, 193, 172]]
FURTHER_ROTATIONS = [  # Learned after the usual fourteen.
    *([305, 143, 316], [63, 302, 307], [286, 207, 136], [164, 2, 181], [276, 68, 121], [114, 88, 272]),
    *([152, 206, 301], [242, 226, 282], [235, 321, 32], [33, 243, 166], [65, 298, 9], [185, 14, 224]),
    *([259, 249, 53], [113, 8, 73], [20, 158, 74], [289, 327, 94], [148, 181, 282], [240, 143, 10]),
]
UPDATED_PERCENT = 80  # Hypotheses within this of the best evidence are scored.

_MATCHING: Layer = {
    "learner": {
        "neighbors": 10,
        "weights": [1, 0.5, 0.5, 1, 1],
        "burst_sampling": False,
        "evidence_threshold": f"{UPDATED_PERCENT}%",
    },
    "sensing.filter": "distance",
    "limits.max_total_steps": 10_000,
}
_DISTANT: Layer = {"policy": "random_walk", "epochs": 14, "pretraining.preset": "pretrain_dist_agent_1lm"}
_RANDOM: Layer = {"rotations": "random"}
_FIVE_ROTATIONS: Layer = {"rotations": TESTED_ROTATIONS, "epochs": len(TESTED_ROTATIONS)}
_NOISE: Layer = {"sensing.location_noise": 0.002}
_ALL_NOISE: Layer = _NOISE | {
    "sensing": {"pose_noise": 2, "hsv_noise": 0.1, "curvature_noise": 0.1, "flip_chance": 0.01}
}
_ONE_COLOUR: Layer = {"sensing.transforms": ["monty_sim.paper.transforms:uniform_colour"]}
_NO_GOALS: Layer = {"learner.goals": False}
_SIGHT: Layers = "base_77obj_dist_agent", _MATCHING, _DISTANT
_TOUCH: Layers = "base_77obj_surf_agent", _MATCHING, _FIVE_ROTATIONS, _NOISE
_TOUCH += ({"pretraining.preset": "pretrain_surf_agent_1lm"},)


def _patches(count: int) -> Layer:
    """On a grid of 1 cm, nearest the middle first, and then anticlockwise from the right."""
    cells = itertools.product(range(-2, 3), repeat=2)
    nearest = sorted(cells, key=lambda cell: (math.hypot(*cell), math.atan2(cell[1], cell[0]) % math.tau))
    return {"agent.patch_offsets": [[x / 100, y / 100, 0] for x, y in nearest[:count]]}


def _voting(count: int) -> Layer:
    return _patches(count) | {
        "learner.match_count": min(count, 2),
        "pretraining.preset": f"pretrain_dist_agent_{count}lm",
    }


def _checkpoint(rotations: int) -> Layer:
    return {"pretraining": {"preset": "pretrain_dist_agent_1lm_checkpoints", "settings": {"epochs": rotations}}}


def paper_groups(objects: list[str], similar: list[str], rotations: list[list[int]]) -> dict[str, dict[str, Layers]]:
    """The presets under their headings, given the 77 objects, the ten similar ones, and the usual rotations."""
    spiral: Layers = "supervised_pre_training_base", {"objects": objects}
    return {
        "The paper, figure 3: robustness": {
            "dist_agent_1lm": _SIGHT,
            "dist_agent_1lm_noise_all": (*_SIGHT, _ALL_NOISE),
            "dist_agent_1lm_randrot_14": (*_SIGHT, _RANDOM),
            "dist_agent_1lm_randrot_14_noise_all": (*_SIGHT, _RANDOM, _ALL_NOISE),
            "dist_agent_1lm_randrot_14_noise_all_color_clamped": (*_SIGHT, _RANDOM, _ALL_NOISE, _ONE_COLOUR),
        },
        "The paper, figure 4: structure": {
            "surf_agent_1lm_randrot_noise_10simobj": (*_TOUCH, {"objects": similar, "pretraining.objects": objects}),
        },
        "The paper, figure 5: policies": {
            "dist_agent_1lm_randrot_noise_nohyp": (*_SIGHT, _FIVE_ROTATIONS, _NOISE, _NO_GOALS),
            "surf_agent_1lm_randrot_noise_nohyp": (*_TOUCH, _NO_GOALS),
            "surf_agent_1lm_randrot_noise": _TOUCH,
        },
        "The paper, figure 6: voting": {
            f"dist_agent_{count}lm_randrot_noise": (*_SIGHT, _FIVE_ROTATIONS, _NOISE, _voting(count))
            for count in MODULE_COUNTS
        },
        "The paper, figure 7: rapid learning": {
            f"dist_agent_1lm_randrot_nohyp_{n}rot_trained": (*_SIGHT, _FIVE_ROTATIONS, _NO_GOALS, _checkpoint(n))
            for n in CHECKPOINTS
        },
        "The paper, figure 8: computation": {
            "dist_agent_1lm_randrot_nohyp": (*_SIGHT, _FIVE_ROTATIONS, _NO_GOALS),
            "dist_agent_1lm_randrot": (*_SIGHT, _FIVE_ROTATIONS),
        },
        "The paper: pretraining": {
            "pretrain_surf_agent_1lm": ("only_surf_agent_training_allobj",),
            **{f"pretrain_dist_agent_{count}lm": (*spiral, _patches(count)) for count in MODULE_COUNTS},
            "pretrain_dist_agent_1lm_checkpoints": (
                *spiral,
                {"rotations": rotations + FURTHER_ROTATIONS, "epochs": CHECKPOINTS[-1]},
            ),
        },
    }
