"""Judging a finished episode against the ground truth, as Monty does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.match.state import MATCH, NO_MATCH
from monty_sim.config.sections import FixSettings
from monty_sim.experiments.slots import Workspace
from monty_sim.model.beliefs import Beliefs, Guess
from monty_sim.model.memory import Memory
from monty_sim.results.summary import CORRECT
from monty_sim.world.scene import Placement

# An episode takes the first of these that any of its modules has.
LABELS = ("correct", "confused", "no_match", "correct_mlh", "confused_mlh", "patch_off_object")
COLUMNS = (
    *("primary_performance", "stepwise_performance", "stepwise_target_object"),
    *("most_likely_object", "highest_evidence", "rotation_error", "true_rotation_error", "position_error"),
)


class Truth(NamedTuple):
    name: str
    rotation: np.ndarray  # A matrix, from the object to the world.
    symmetries: np.ndarray
    position: np.ndarray  # Of the origin of the object's own frame, in the world.


@dataclass(frozen=True, eq=False)
class Verdict:
    """Where one learning module, or a user's learner, ended."""

    memory: Memory
    has_sensed: bool
    guess: Guess | None  # The match if it is final, or else the most likely hypothesis.
    possible_matches: list[str]
    stepwise_target: str  # The object under its patch.
    best_of_several: np.ndarray | None = None  # The rotation that Monty scores for a symmetric match.

    def label(self, target: str) -> str:
        if not self.has_sensed:
            return "patch_off_object"
        if self.guess is None or self.guess.object is None or not self.possible_matches:
            return "no_match"
        label = "correct" if target in self.memory.targets[self.guess.object] else "confused"
        return label if self.guess.is_final else f"{label}_mlh"

    def rotation_error(self, target: str, truth: np.ndarray) -> float | None:
        if self.guess is None or self.guess.rotation is None or self.label(target) not in CORRECT:
            return None
        return degrees_between(self.guess.rotation if self.best_of_several is None else self.best_of_several, truth)

    def error_up_to_symmetry(self, target: str, truth: np.ndarray, symmetries: np.ndarray) -> float | None:
        """Of its one rotation, from the nearest that looks the same as the truth."""
        if self.guess is None or self.rotation_error(target, truth) is None:
            return None
        alike = truth @ symmetries if len(symmetries) else self.guess.rotation[None]
        return degrees_between(self.guess.rotation, alike[np.einsum("nij,ij->n", alike, self.guess.rotation).argmax()])

    def position_error(self, target: str, truth: np.ndarray) -> float | None:
        if self.guess is None or self.guess.position is None or self.label(target) not in CORRECT:
            return None
        return math.dist(self.guess.position, truth)


def degrees_between(a: np.ndarray, b: np.ndarray) -> float:
    """The angle between two rotation matrices, rounded as Monty rounds it."""
    return round(math.degrees(2 * math.asin(min(float(np.linalg.norm(a - b)) / math.sqrt(8), 1.0))), 4)


def _stepwise_target(workspace: Workspace, slot: int, module: int) -> str:
    scene, semantic_id = workspace.batch._worlds[slot].scene, workspace.logs["semantic_id"][slot, module]
    return next((at.object.name for at in scene or () if at.semantic_id == semantic_id), "no_label")


def true_position(workspace: Workspace, slot: int, target: Placement) -> np.ndarray:
    """Where the target is now, or where it began if a hook has taken it out of the scene."""
    instances = workspace.batch._arrays.scenes[slot]
    found = instances["position"][(instances["semantic_id"] == target.semantic_id) & (instances["mesh"] != 0)]
    return found[0] if len(found) else np.array(target.position)


def module_verdicts(workspace: Workspace, slot: int, fixes: FixSettings) -> list[Verdict]:
    verdicts, minds = [], workspace.minds
    for index, (module, log) in enumerate(zip(minds.modules[slot], workspace.logs[slot], strict=True)):
        beliefs = Beliefs(minds, slot, index)
        guess, best = beliefs.most_likely, None
        if guess is not None and module["state"] == MATCH:
            best = log["symmetric_rotation"].T if log["was_symmetric"] and not fixes.equal_rotation_error else None
            graph, rotation = module["detected_graph"], module["detected_rotation"].T
            way = rotation @ (minds.atlas.origins[index, graph] - module["detected_location"])
            guess = Guess(
                minds.atlas.names[graph], rotation, guess.evidence, True, position=module["detected_at"] + way
            )
        possible = [] if module["state"] == NO_MATCH else beliefs.possible_matches
        under = _stepwise_target(workspace, slot, index)
        verdicts.append(Verdict(minds.atlas.memories[index], bool(log["num_steps"]), guess, possible, under, best))
    return verdicts


def users_verdict(workspace: Workspace, slot: int, fixes: FixSettings) -> Verdict:
    guess, logs = workspace.guesses[slot], workspace.logs[slot]
    possible = [guess.object] if guess and guess.object else []
    has_sensed, under = bool(logs["num_steps"].any() or possible), _stepwise_target(workspace, slot, 0)
    best = None
    if guess and guess.is_final and guess.symmetric is not None and not fixes.equal_rotation_error:
        best = guess.symmetric[np.einsum("nij,ij->n", guess.symmetric, workspace.truth(slot)).argmax()]
    return Verdict(workspace.minds.atlas.memories[0], has_sensed, guess, possible, under, best)


def _spokesman(labels: Sequence[str], by_majority: bool) -> int:
    """The module whose label is the episode's. By majority, correct must outnumber confused."""
    order = list(LABELS)
    for right, wrong in (("correct", "confused"), ("correct_mlh", "confused_mlh")) if by_majority else ():
        if labels.count(wrong) >= labels.count(right):
            order.remove(right)
            order.insert(order.index(wrong) + 1, right)
    return min(range(len(labels)), key=lambda index: order.index(labels[index]))


def _mean(values: Iterable[float | None], digits: int = 4) -> float | None:
    known = [value for value in values if value is not None]
    return round(sum(known) / len(known), digits) if known else None


def episode_columns(verdicts: Sequence[Verdict], truth: Truth, by_majority: bool) -> dict[str, Any]:
    labels, stepwise = (
        [each.label(truth.name) for each in verdicts],
        [each.label(each.stepwise_target) for each in verdicts],
    )
    best, best_stepwise = _spokesman(labels, by_majority), _spokesman(stepwise, by_majority)
    guess, scored = verdicts[best].guess or Guess(None), verdicts if labels[best] in CORRECT else ()
    return {
        "primary_performance": labels[best],
        "stepwise_performance": stepwise[best_stepwise],
        "stepwise_target_object": verdicts[best_stepwise].stepwise_target,
        "most_likely_object": guess.object,
        "highest_evidence": None if guess.evidence is None else round(float(guess.evidence), 4),
        "rotation_error": _mean(each.rotation_error(truth.name, truth.rotation) for each in scored),
        "true_rotation_error": _mean(each.error_up_to_symmetry(*truth[:3]) for each in scored),
        "position_error": _mean((each.position_error(truth.name, truth.position) for each in scored), digits=6),
    }


def graph_ratios(memory: Memory) -> dict[str, float | None]:
    pairs, objects = sum(map(len, memory.targets.values())), len(set().union(*memory.targets.values()))
    return {
        "mean_objects_per_graph": pairs / len(memory) if memory else None,
        "mean_graphs_per_object": pairs / objects if objects else None,
    }


def first_verdict(last: Verdict, log: np.void, names: Sequence[str]) -> Verdict | None:
    """Where a module stood at its own first match or no_match, if it had one."""
    if log["first_state"] == MATCH:
        name = names[log["first_graph"]]
        return replace(
            last,
            guess=Guess(name, log["first_rotation"].T, is_final=True),
            possible_matches=[name],
            best_of_several=None,
        )
    return replace(last, possible_matches=[]) if log["first_state"] == NO_MATCH else None
