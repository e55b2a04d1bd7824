"""What is kept of an episode that was run again, for pictures to be drawn from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from monty_sim.memory.graph import Graph


class Contender(NamedTuple):
    """One object's strongest hypotheses."""

    name: str
    graph: Graph
    total: int  # Of all its hypotheses.
    location: np.ndarray
    evidence: np.ndarray
    truth: np.ndarray | None  # Where on the graph the sensor really is, if this is the target.


@dataclass
class ReplayStep:
    step: int
    percepts: int  # Processed so far, by the module.
    views: list[np.ndarray]  # RGB: the view finder, then the patch.
    contenders: list[Contender]  # The episode's answer, and then the target or else the strongest rival.


@dataclass
class Replay:
    number: int
    episode: Any = None
    module: int = 0  # The learning module that it follows.
    frames: list[ReplayStep] = field(default_factory=list)
    path: list[np.ndarray] = field(
        default_factory=list
    )  # Each processed location, in the target's frame, or its pixel.
    evidence: list[dict[str, np.float64]] = field(default_factory=list)  # After each of those.
