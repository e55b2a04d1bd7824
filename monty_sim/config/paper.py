"""The runs of "Thousand-Brains Systems" (Leadholm and others, 2025), as changes to other presets. See docs/paper.md."""

import itertools
import math
from typing import Any, NamedTuple

Layer = dict[str, Any]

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


class Derived(NamedTuple):
    about: str
    base: str  # The preset that the layers change.
    layers: tuple[Layer, ...]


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


def _sight(about: str, *layers: Layer) -> Derived:
    return Derived(f"Paper, figure {about}", "base_77obj_dist_agent", (_MATCHING, _DISTANT, *layers))


def _touch(about: str, *layers: Layer) -> Derived:
    own = _MATCHING, _FIVE_ROTATIONS, _NOISE, {"pretraining.preset": "pretrain_surf_agent_1lm"}
    return Derived(f"Paper, figure {about}", "base_77obj_surf_agent", (*own, *layers))


def _spiral(about: str, layer: Layer) -> Derived:
    return Derived(f"Paper: learn 77 objects {about}", "supervised_pre_training_base", (layer,))


def paper_presets(objects: list[str], similar: list[str], rotations: list[list[int]]) -> dict[str, Derived]:
    """Given the 77 objects, the ten similar ones, and the fourteen rotations that are usually learned."""
    return {
        "dist_agent_1lm": _sight("3: learned rotations"),
        "dist_agent_1lm_noise_all": _sight("3: noise", _ALL_NOISE),
        "dist_agent_1lm_randrot_14": _sight("3: random rotations", _RANDOM),
        "dist_agent_1lm_randrot_14_noise_all": _sight("3: random rotations and noise", _RANDOM, _ALL_NOISE),
        "dist_agent_1lm_randrot_14_noise_all_color_clamped": _sight(
            "3: random rotations, noise and uniform colour", _RANDOM, _ALL_NOISE, _ONE_COLOUR
        ),
        "surf_agent_1lm_randrot_noise_10simobj": _touch(
            "4: ten similar objects among 77", {"objects": similar, "pretraining.objects": objects}
        ),
        "dist_agent_1lm_randrot_noise_nohyp": _sight("5: the random walk", _FIVE_ROTATIONS, _NOISE, _NO_GOALS),
        "surf_agent_1lm_randrot_noise_nohyp": _touch("5: following curvature", _NO_GOALS),
        "surf_agent_1lm_randrot_noise": _touch("5: following curvature, with goals"),
        **{
            f"dist_agent_{count}lm_randrot_noise": _sight(
                f"6: {count} learning module(s)", _FIVE_ROTATIONS, _NOISE, _voting(count)
            )
            for count in MODULE_COUNTS
        },
        **{
            f"dist_agent_1lm_randrot_nohyp_{count}rot_trained": _sight(
                f"7: after learning {count} rotation(s)", _FIVE_ROTATIONS, _NO_GOALS, _checkpoint(count)
            )
            for count in CHECKPOINTS
        },
        "dist_agent_1lm_randrot_nohyp": _sight("8: without goals", _FIVE_ROTATIONS, _NO_GOALS),
        "dist_agent_1lm_randrot": _sight("8: with goals", _FIVE_ROTATIONS),
        "pretrain_surf_agent_1lm": Derived("Paper: learn 77 objects by touch", "only_surf_agent_training_allobj", ()),
        **{
            f"pretrain_dist_agent_{count}lm": _spiral(f"with {count} module(s)", {"objects": objects} | _patches(count))
            for count in MODULE_COUNTS
        },
        "pretrain_dist_agent_1lm_checkpoints": _spiral(
            "at 32 rotations",
            {"objects": objects, "rotations": rotations + FURTHER_ROTATIONS, "epochs": CHECKPOINTS[-1]},
        ),
    }
