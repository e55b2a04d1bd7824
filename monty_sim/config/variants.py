"""What the variants change in Monty's settings. docs/variants.md gives the evidence."""

from collections.abc import Container
from typing import Any

from monty_sim.config.classes import is_users
from monty_sim.config.sections import FixSettings

Pairs = dict[str, tuple[Any, Any]]  # Each key's value in Monty, and its value in a variant.

_CHECKS = "learner.check_views", "learner.check_every"

# These change the task or its scoring, so they follow the preset, and variants are compared on the same episodes.
TASK_FIXES = ("uniform_rotations", "majority_label", "equal_rotation_error")


def _fixes(*names: str) -> Pairs:
    return {f"fixes.{name}": (False, True) for name in names}


AGENT_FIXES = _fixes(*(name for name in FixSettings.model_fields if name not in TASK_FIXES))
POSE_CHECKS: Pairs = {"learner.refine_pose": (False, True), "learner.check_views": (False, True)}
CORRECTED: Pairs = (
    AGENT_FIXES | POSE_CHECKS | {"learner.rename_by_views": (True, False), "policy.attention": (False, True)}
)

# Monty has no benchmark with several agents to reproduce, and its votes go astray between patches that are far apart.
OF_AGENTS = _fixes("vote_rotation", "weights", "majority_label")
# At Monty's threshold, two modules talk each other into an early leader.
OF_AGENTS |= {"learner.vote_evidence_threshold": (0.8, 0.5)}
# Nor has it a survey, which needs these in every variant.
OF_SURVEYS: Pairs = POSE_CHECKS | {"policy.attention": (False, True), "learner.rename_by_views": (True, True)}

_TOLERANT: Pairs = {
    "learner.spared_share": (0.0, 0.6),
    "learner.tolerances": ((0.1, 0.2, 0.2, 1.0, 1.0), (0.15, 0.25, 0.25, 1.0, 1.0)),
    "learner.burst_trigger_slope": (1.0, 0.8),
}
_SETTLING: Pairs = _TOLERANT | {"learner.rename_by_views": (True, True), "learner.grace_steps": (5, 2)}
BY_VIEWS: dict[str, Pairs] = {
    "improved": _SETTLING
    | {
        "learner.check_every": (0, 8),
        "learner.settling_lead": (0.15, 0.5),
        "learner.shortlist": (0, 8),
        "learner.sampling_multiplier": (0.4, 0.2),
        "learner.x_percent_threshold": (20.0, 30.0),
        "learner.min_steps": (20, 160),
        "limits.max_matching_steps": (500, 240),
    },
    "fast": _SETTLING
    | {
        "learner.check_every": (0, 4),
        "learner.refine_pose": (False, False),
        "learner.shortlist": (0, 4),
        "learner.sampling_multiplier": (0.4, 0.1),
        "learner.burst_steps": (5, 3),
        "learner.neighbors": (10, 5),
        "learner.min_steps": (20, 60),
        "limits.max_matching_steps": (500, 80),
    },
}
_THOROUGH: Pairs = _TOLERANT | {"learner.neighbors": (10, 20), "learner.burst_steps": (5, 8)}
BY_PERCEPTS: dict[str, Pairs] = {  # For runs in which the views cannot settle an episode.
    "improved": _THOROUGH | {"learner.x_percent_threshold": (20.0, 30.0), "learner.rename_by_views": (True, True)},
    "fast": _THOROUGH
    | {
        "learner.shortlist": (0, 14),
        "learner.grace_steps": (5, 2),
        "learner.sampling_multiplier": (0.4, 0.3),
        "learner.x_percent_threshold": (20.0, 25.0),
        "limits.max_matching_steps": (500, 300),
    },
}
IMPROVED_TOUCH: Pairs = {  # For pretraining with the surface agent.
    "policy.slide": (0.004, 0.008),
    "limits.max_exploratory_steps": (1000, 1500),
    "limits.max_total_steps": (6000, 9000),
}
IMPROVED_STICKERS: Pairs = {  # For runs with a 2D module. The first four are the parent's in COWS.
    "sensing.filter_distance": (0.05, 0.01),
    "sensing.filter_steps": (100, 20),
    "sensing.filter_changes": ((0.2, 0.2, 0.2, 4.0, 4.0), (0.1, 0.1, 0.1, 2.0, 2.0)),
    "learner.tolerances": ((0.1, 1.0, 1.0, 1.0, 1.0), (0.1, 0.1, 0.5, 1.0, 1.0)),
    "learner.object_evidence_threshold": (1.0, 10.0),
}


def _has_2d_module(settings: dict[str, Any]) -> bool:
    entries = *(settings["modules"] or ()), *(settings["agents"] or ())
    kinds = [own.sensing.get("kind", settings["sensing.kind"]) for own in entries]
    return "2d" in (kinds or [settings["sensing.kind"]])


def _module_count(settings: dict[str, Any]) -> int:
    offsets = [own.patch_offsets or settings["agent.patch_offsets"] for own in settings["agents"] or ()]
    return len(settings["modules"] or ()) or sum(map(len, offsets or [settings["agent.patch_offsets"]]))


def _all_must_match(settings: dict[str, Any], match_count: int | None) -> Pairs:
    counts = match_count or settings["learner.match_count"], _module_count(settings)
    return {} if settings["learner.deciders"] else {"learner.match_count": counts}


def _may_settle(settings: dict[str, Any]) -> bool:
    """Whether the views can name the object: the one target of a scene, whose shape the evidence learner senses."""
    has_links = any(each.inputs for each in settings["modules"] or ())
    is_on_frames = settings["frames.folder"] or settings["frames.condition"]
    recognises = settings["experiment"] == "recognition" or is_users(settings["experiment"])
    is_plain = recognises and settings["mode"] == "eval" and not is_users(settings["learner.name"])
    return settings["version"] > 1 and is_plain and not (has_links or is_on_frames or _has_2d_module(settings))


def _tuning(settings: dict[str, Any], variant: str, settles: bool) -> Pairs:
    """What a variant changes beyond `corrected`. Runs without bursts, which learn without labels, were not tuned."""
    learns_by_touch = settings["experiment"] == "pretraining" and settings["agent.kind"] == "surface"
    found = IMPROVED_TOUCH if learns_by_touch and variant == "improved" else {}
    if variant not in BY_VIEWS or not settings["learner.burst_sampling"]:
        return found
    if settles and _may_settle(settings):
        return found | BY_VIEWS[variant]
    stickers = IMPROVED_STICKERS if variant == "improved" and _has_2d_module(settings) else {}
    return found | BY_PERCEPTS[variant] | stickers


def _of_version_1(settings: dict[str, Any], variant: str) -> Pairs:
    """In configs of version 1, `fast` has none of the corrections, and `improved` has these."""
    if variant != "improved" or not settings["learner.burst_sampling"]:
        return {}
    found = POSE_CHECKS | _fixes("vote_rotation", "weights", "background_noise")
    if _module_count(settings) == 5 and not settings["learner.deciders"]:
        found |= {"learner.match_count": (3, 5)}
    if _has_2d_module(settings):
        found |= _fixes("flat_poses", "flat_goals", "flat_drift", "stale_messages", "frozen_messages", "first_rotation")
    return found


def pairs(settings: dict[str, Any], variant: str, match_count: int | None = None, settles: bool = True) -> Pairs:
    """The keys in which a variant differs from Monty, for a run with these flat settings.

    Monty's `match_count` differs from preset to preset. By default it is the one in the settings. A run
    `settles` unless its user has turned the checks against the views off.
    """
    found = OF_AGENTS | _all_must_match(settings, match_count) if len(settings["agents"] or ()) > 1 else {}
    if settings["version"] == 1 and variant not in ("monty", "corrected"):
        return found | _of_version_1(settings, variant) | _tuning(settings, variant, False)
    if variant != "monty":
        found |= CORRECTED | _tuning(settings, variant, settles)
    if settings["learner.scales"]:  # Each hypothesis is tried at a few, between which refinement finds the right one.
        found |= {"learner.refine_pose": (False, True), "learner.sampling_multiplier": (0.4, 0.25)}
        # Resized, any object passes for part of another until it is seen whole.
        found.pop("learner.rename_by_views", None)
    if settings["experiment"] == "survey":
        found |= OF_SURVEYS
    is_improved = variant == "improved" and settings["learner.burst_sampling"]
    if is_improved or "learner.check_every" in found:
        found |= _all_must_match(settings, match_count)
    if is_improved and _has_2d_module(settings):
        found |= {"learner.goals_by_color": (False, True)}
    return {key: (old, new) for key, (old, new) in found.items() if old != new}


def changes(settings: dict[str, Any], variant: str, given: Container[str]) -> dict[str, Any]:
    """What turns Monty's flat settings into those of `variant`. A value that is not Monty's is left alone."""
    found = pairs(settings, variant, settles=all(settings[key] or key not in given for key in _CHECKS))
    return {key: new for key, (old, new) in found.items() if settings[key] == old != new}


def undone(settings: dict[str, Any], variant: str, match_count: int | None) -> dict[str, Any]:
    """The reverse of `changes`. `match_count` is the preset's, if that is known."""
    found = pairs(settings, variant, match_count, all(settings[key] for key in _CHECKS))
    return {key: old for key, (old, new) in found.items() if settings[key] == new}
