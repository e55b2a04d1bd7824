"""What the variants change. docs/improved.md and docs/fast.md give the evidence."""

from typing import Any

import numpy as np

# Each key's value in Monty, and its improved one.
IMPROVEMENTS: dict[str, tuple[Any, Any]] = {
    "learner.refine_pose": (False, True),
    "learner.check_views": (False, True),
    "learner.neighbors": (10, 20),
    "learner.spared_share": (0.0, 0.6),
    "learner.x_percent_threshold": (20.0, 30.0),
    "learner.tolerances": ((0.1, 0.2, 0.2, 1.0, 1.0), (0.15, 0.25, 0.25, 1.0, 1.0)),
    "learner.burst_steps": (5, 8),
    "learner.burst_trigger_slope": (1.0, 0.8),
    "fixes.vote_rotation": (False, True),
    "fixes.weights": (False, True),
    "fixes.background_noise": (False, True),
}
IMPROVED_TOUCH: dict[str, tuple[Any, Any]] = {  # For pretraining with the surface agent.
    "policy.slide": (0.004, 0.008),
    "limits.max_exploratory_steps": (1000, 1500),
    "limits.max_total_steps": (6000, 9000),
}
IMPROVED_STICKERS: dict[str, tuple[Any, Any]] = {  # For runs with a 2D module. The first four are the parent's in COWS.
    "sensing.filter_distance": (0.05, 0.01),
    "sensing.filter_steps": (100, 20),
    "sensing.filter_changes": ((0.2, 0.2, 0.2, 4.0, 4.0), (0.1, 0.1, 0.1, 2.0, 2.0)),
    "learner.tolerances": ((0.1, 1.0, 1.0, 1.0, 1.0), (0.1, 0.1, 0.5, 1.0, 1.0)),
    "learner.object_evidence_threshold": (1.0, 10.0),
    **{
        f"fixes.{name}": (False, True)
        for name in ("flat_poses", "flat_goals", "flat_drift", "stale_messages", "frozen_messages", "first_rotation")
    },
}
FAST: dict[str, tuple[Any, Any]] = {
    "learner.shortlist": (0, 14),
    "learner.grace_steps": (5, 2),
    "learner.sampling_multiplier": (0.4, 0.3),
    "learner.x_percent_threshold": (20.0, 25.0),
    "limits.max_matching_steps": (500, 300),
    **{
        f"learner.{key}": IMPROVEMENTS[f"learner.{key}"]
        for key in ("neighbors", "spared_share", "tolerances", "burst_steps", "burst_trigger_slope")
    },
}


def pairs(settings: dict[str, Any], variant: str) -> dict[str, tuple[Any, Any]]:
    """The keys in which a variant differs from Monty, for a run with these flat settings.

    Runs without bursts, which learn without labels, were not tuned and stay as they are.
    """
    if variant != "improved":
        return FAST if variant == "fast" and settings["learner.burst_sampling"] else {}
    found = IMPROVEMENTS if settings["learner.burst_sampling"] else {}
    if found and len(settings["modules"] or settings["agent.patch_offsets"]) == 5 and not settings["learner.deciders"]:
        found = found | {"learner.match_count": (3, 5)}
    if settings["experiment"] == "pretraining" and settings["agent.kind"] == "surface":
        found = found | IMPROVED_TOUCH
    kinds = [own.sensing.get("kind", settings["sensing.kind"]) for own in settings["modules"] or ()]
    if found and "2d" in (kinds or [settings["sensing.kind"]]):
        found = found | IMPROVED_STICKERS
    return found


def changes(settings: dict[str, Any], variant: str, undo: bool = False) -> dict[str, Any]:
    """What turns Monty's flat settings into those of `variant`, or back. A value that is neither's is left alone."""
    directed = {key: pair[::-1] if undo else pair for key, pair in pairs(settings, variant).items()}
    return {key: new for key, (old, new) in directed.items() if np.array_equal(settings[key], old)}
