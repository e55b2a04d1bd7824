"""What `variant=improved` changes. docs/improved.md gives the evidence."""

from typing import Any

# Each key's value in Monty, and its improved one.
IMPROVEMENTS: dict[str, tuple[Any, Any]] = {
    "learner.refine_pose": (False, True),
}


def changes(settings: dict[str, Any], variant: str) -> dict[str, Any]:
    """What turns flat settings into those of `variant`. A value that is neither variant's own is left alone."""
    pairs = IMPROVEMENTS if settings["learner.burst_sampling"] else {}
    pairs = {key: pair if variant == "improved" else pair[::-1] for key, pair in pairs.items()}
    return {key: new for key, (old, new) in pairs.items() if settings[key] == old}
