"""The percept transforms that the paper's presets name by their paths."""

from typing import Any

from monty_sim.functions.marks import percept_transform


@percept_transform
def uniform_colour(percept: Any) -> None:
    """Everything looks blue."""
    percept.hsv[0], percept.hsv[1], percept.hsv[2] = 0.667, 1.0, 1.0
