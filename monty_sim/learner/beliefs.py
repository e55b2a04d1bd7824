"""What a learning module believes, as users read it, and what a user's learner returns."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.match.reading import HYPOTHESIS, read_hypotheses
from monty_sim.errors import InputError, unknown
from monty_sim.learner.state import STATES, LearningModules
from monty_sim.read_only import ReadOnlyDict, read_only
from monty_sim.world.values import assign, number, vector


@dataclass(frozen=True, eq=False)
class Goal:
    """A place in the world for the agent to jump to, and the direction in which to look from there."""

    location: Any
    direction: Any
    confidence: float = 1.0

    def __post_init__(self) -> None:
        direction = np.array(vector("a goal's direction", self.direction))
        if (length := np.linalg.norm(direction)) < 1e-12:
            raise InputError("a goal's direction must not be zero")
        location, confidence = vector("a goal's location", self.location), number("confidence", self.confidence)
        assign(self, location=np.array(location), direction=direction / length, confidence=confidence)


def _rotations(value: Any, dimensions: int, complaint: str) -> np.ndarray:
    array = np.array(value, np.float64)
    if array.shape[dimensions - 2 :] != (3, 3) or not (np.linalg.det(np.nan_to_num(array)) > 0.5).all():
        raise InputError(complaint)
    return array


@dataclass(frozen=True, eq=False)
class Guess:
    """A hypothesis: an object and, if known, the 3x3 `rotation` and the `position` that take its frame to the world.

    A user's learner sets `is_final` to end the episode; with no object, that is no_match. `symmetric` holds the
    rotations that a final guess cannot tell apart, and `goal` says where to look next. `scale` is the object's
    size over the size at which it was learned.
    """

    object: str | None
    rotation: Any = None
    evidence: float | None = None
    is_final: bool = False
    _: KW_ONLY
    position: Any = None
    symmetric: Any = None
    goal: Goal | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.rotation is not None:
            assign(self, rotation=_rotations(self.rotation, 2, "a guess's rotation must be a 3x3 rotation matrix"))
        if self.position is not None:
            assign(self, position=np.array(vector("a guess's position", self.position)))
        if self.symmetric is not None:
            complaint = "a guess's symmetric poses must be rotation matrices, of shape (n, 3, 3)"
            assign(self, symmetric=_rotations(self.symmetric, 3, complaint) if len(self.symmetric) else None)
        if not number("a guess's scale", self.scale) > 0:
            raise InputError(f"a guess's scale must be above 0, not {self.scale}")
        if not isinstance(self.goal, Goal | None):
            raise InputError(f"a guess's goal must be a Goal, not a {type(self.goal).__name__}")


class Hypotheses(NamedTuple):
    """Read-only. Each says where among the graph's nodes the sensor is, and how the graph is turned into the world."""

    location: np.ndarray  # (n, 3)
    rotation: np.ndarray  # (n, 3, 3)
    evidence: np.ndarray  # (n,)


class _ByObject(Mapping[str, Hypotheses]):
    """Copies an object's hypotheses only when they are asked for."""

    def __init__(self, beliefs: "Beliefs", names: list[str]) -> None:
        self._beliefs, self._names = beliefs, names

    def __getitem__(self, name: str) -> Hypotheses:
        if name not in self._names:
            raise unknown("object", name, self._names)
        return self._beliefs._read(self._names.index(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Beliefs:
    """What one learning module believes now."""

    def __init__(self, lms: LearningModules, slot: int, index: int) -> None:
        self._lms, self._at, self._names = lms, (slot, index), lms.packed.names
        self._origins = lms.packed.origins[index]

    @property
    def _module(self) -> np.void:
        return self._lms.modules[self._at]

    @property
    def _beliefs(self) -> np.ndarray:
        return self._lms.beliefs[self._at]

    def _read(self, graph: int, only_possible: bool = False) -> Hypotheses:
        (slot, index), lms, one = self._at, self._lms, slice(graph, graph + 1)
        with lms.lock, lms.on_host(slot, [(index, graph)]):
            beliefs = lms.beliefs[slot, index, one]
            out = np.empty(beliefs["count"][0] if beliefs["table"][0] else 0, HYPOTHESIS)
            module, graphs = lms.modules[slot, index : index + 1], lms.packed.graphs[index, one]
            count = read_hypotheses(module, beliefs, graphs, only_possible, out) if len(out) else 0
        return Hypotheses(*(read_only(out[name][:count].copy()) for name in Hypotheses._fields))

    @property
    def hypotheses(self) -> Mapping[str, Hypotheses]:
        """Each object's. An object may have none."""
        return _ByObject(self, self._names)

    @property
    def symmetric(self) -> Hypotheses | None:
        """At a match that rests on symmetry: the hypotheses that it cannot tell apart. Otherwise None."""
        return self._read(self._module["mlh_graph"], True) if self._module["is_symmetric"] else None

    @property
    def evidence(self) -> dict[str, np.float64]:
        """Each object's best evidence; minus infinity where it has no hypotheses."""
        return dict(zip(self._names, self._beliefs["evidence"], strict=False))

    @property
    def possible_matches(self) -> list[str]:
        """The objects that are still possible matches."""
        return [name for name, possible in zip(self._names, self._beliefs["possible"], strict=False) if possible]

    @property
    def state(self) -> str | None:
        """None while undecided, and then "match" or "no_match"."""
        return STATES[self._module["state"]]

    @property
    def most_likely(self) -> Guess | None:
        """The most likely hypothesis; None before the first percept."""
        module, symmetric = self._module, self.symmetric
        if not module["mlh_rotation"].any():
            return None
        graph, rotation = module["mlh_graph"], module["mlh_rotation"].T.copy()
        guess = Guess(self._names[graph], None, float(module["mlh_evidence"]), self.state == "match")
        assign(  # Past the checks, which are for users' own guesses.
            guess,
            rotation=rotation,
            scale=(scale := float(np.exp(module["mlh_log_scale"]))),
            position=module["anchor"] + scale * rotation @ (self._origins[graph] - module["mlh_location"]),
            symmetric=symmetric.rotation.copy() if symmetric and len(symmetric.rotation) else None,
        )
        if module["has_goal"]:
            assign(guess, goal=Goal(module["goal_location"], module["goal_direction"], module["goal_confidence"]))
        return guess


class KeptBeliefs(Beliefs):
    """What one learning module believed when this was made. Only `hypotheses` is too large to keep."""

    def __init__(self, lms: LearningModules, slot: int, index: int) -> None:
        super().__init__(lms, slot, index)
        self._kept = lms.modules[slot, index].copy(), lms.beliefs[slot, index].copy()
        self._changes = lms.changes
        self._symmetric = super().symmetric

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lms": None, "_changes": None}

    @property
    def _module(self) -> np.void:
        return self._kept[0]

    @property
    def _beliefs(self) -> np.ndarray:
        return self._kept[1]

    @property
    def evidence(self) -> dict[str, np.float64]:
        return ReadOnlyDict(super().evidence)

    @property
    def symmetric(self) -> Hypotheses | None:
        return self._symmetric

    def _read(self, graph: int, only_possible: bool = False) -> Hypotheses:
        if self._changes is None or self._lms.changes != self._changes:
            raise InputError("the hypotheses have changed since that step; to keep some, read them during the step")
        return super()._read(graph, only_possible)
