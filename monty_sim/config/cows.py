"""Monty's experiments on compositional objects with stickers (COWS). See docs/hierarchies.md."""

import itertools

from monty_sim import sticker_sets as sets
from monty_sim.config.paper import Layer, Layers

STAGE = "supervised_pre_training_cows_"
_USUAL_FILTER: Layer = {"filter_distance": 0.01, "filter_steps": 20, "filter_changes": [0.1, 0.1, 0.1, 2, 2]}
_SHAPES: Layer = {"sensing": _USUAL_FILTER, "voters": []}
_STICKERS: Layer = {
    "patch": {"zoom": 30},
    "sensing": _USUAL_FILTER | {"kind": "2d", "blur": 5},
    "learner": {
        "max_match_distance": 0.001,
        "tolerances": [0.1, 0.2, 0.2, 1, 1],
        "weights": [1, 0.5, 0.5, 0, 0],
        "pose_weights": [0, 2],
        "x_percent_threshold": 20,
    },
    "voters": [],
}
_OF_THE_PARENT: Layer = {  # As the run's own settings, from which the children depart.
    "sensing": {"filter": "full", "filter_distance": 0.05, "filter_steps": 100, "filter_changes": [0.2] * 3 + [4] * 2},
    "learner": {"neighbors": 10, "tolerances": [0.1, 1, 1, 1, 1], "x_percent_threshold": 10},
}
_FRONT_AND_BACK: Layer = {"rotations": [[0, 0, 0], [0, 180, 0]]}  # The sides that have stickers.
_GLANCES: Layer = _FRONT_AND_BACK | {"epochs": 2, "policy.turn_degrees": 2}
_NEW_COMBINATIONS: Layer = _FRONT_AND_BACK | {"objects": sets.SIX_STICKERS[:25], "epochs": 4}
_VOXELS = 0.003, 0.001, 0.004
_SIDEWAYS = 0, -0.015, -0.03, -0.045, 0.015, 0.03, 0.045


def _modules(network: str, learns: bool = False) -> Layer:
    parent = {"patch": {"zoom": 5}, "voters": [], "inputs": [0, 1] if network == "compositional" else []}
    modules = [_SHAPES, _STICKERS, parent]
    if learns:
        modules[:2] = [
            each | {"learning": {"voxel_size": size}} for each, size in zip(modules, _VOXELS[:2], strict=False)
        ]
    return {"modules": modules}


def _stage(module: int, network: str, layer: Layer) -> Layers:
    grid = {"grid": True, "voxels": 100, "voxel_size": _VOXELS[-1], "distance": 0.01}
    own = {"learning": grid, "learner.min_steps": 3, "limits.max_exploratory_steps": 1000, "supervised": [module]}
    return "learn", _OF_THE_PARENT, _modules(network, learns=True), own, layer


def _stages(size: str) -> dict[str, Layers]:
    is_small = size == "small"
    stickers = {
        "objects": sets.LOGOS if is_small else sets.LONE_STICKERS,
        "rotations": [[0, 0, 0]],
        "positions": [[x, 1.5, 0] for x in _SIDEWAYS],
        "epochs": len(_SIDEWAYS),
        "policy.turn_degrees": 1,
        "limits.max_total_steps": 6000 if is_small else 500,
        "earlier_stage": f"{STAGE}3d_children",
    }
    wholes = {"objects": sets.SMALL} if is_small else {"objects": sets.LARGE_LEARNED, "epochs": 6}
    wholes |= {"learner.match_count": 3, "earlier_stage": f"{STAGE}{size}_2d_children"}
    return {
        f"{STAGE}{size}_2d_children": _stage(1, "compositional", stickers),
        f"{STAGE}{size}_compositional": _stage(2, "compositional", wholes),
        f"{STAGE}{size}_monolithic": _stage(2, "monolithic", wholes),
    }


def cows_groups(rotations: list[list[int]], noise: Layer) -> dict[str, dict[str, Layers]]:
    """The presets under their headings, given the usual fourteen rotations and the benchmarks' noise."""
    stages = {f"{STAGE}3d_children": _stage(0, "compositional", {"objects": sets.SHAPES})}
    stages |= _stages("small") | _stages("large")
    presets: dict[str, Layers] = {}
    for size, network in itertools.product(("small", "large"), ("compositional", "monolithic")):
        own: Layer = {"policy": "random_walk", "learner.deciders": [2], "scored": [2]}
        own |= {"limits.max_matching_steps": 100, "pretraining.preset": f"{STAGE}{size}_{network}"}
        large = {"objects": sets.LARGE_TESTED, "pretraining.objects": sets.LARGE_LEARNED, "epochs": 3}
        shown = {"objects": sets.SMALL, "epochs": 10} if size == "small" else large
        layers = "recognise", _OF_THE_PARENT, _modules(network), own, shown
        upright = {"rotations": rotations} | ({"epochs": len(rotations)} if size == "small" else {})
        name = f"infer_cows_{size}_{network}"
        presets[f"base_{name}"], presets[f"randrot_noise_{name}"] = (*layers, upright), (*layers, noise)
        if size == "large":
            moved = {"objects": sets.SIX_STICKERS, "textures": sets.RANDOM_LOCS}
            presets[f"base_{name}_random_locs"] = (*layers, upright, moved)
    for network in ("compositional", "monolithic"):
        learning = {"pretraining.objects": None, "pretraining.settings": _GLANCES}
        presets[f"few_views_infer_cows_{network}"] = f"base_infer_cows_large_{network}", learning, _NEW_COMBINATIONS
    return {"Compositional objects with stickers (COWS)": presets, "COWS: pretraining, in stages": stages}
