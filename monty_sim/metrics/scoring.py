"""Judging finished episodes against the ground truth, as Monty does. NaN stands for a number that is not known."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.match.state import MATCH, NO_MATCH
from monty_sim.config.sections import FixSettings
from monty_sim.engine.workspace import Workspace
from monty_sim.learner.beliefs import Guess
from monty_sim.memory.memory import Memory
from monty_sim.planning.episode import WorldSpec
from monty_sim.world.scene import Placement

# An episode takes the first of these that any of its modules has. Arrays of labels hold their indices.
LABELS = np.array(["correct", "confused", "no_match", "correct_mlh", "confused_mlh", "patch_off_object"], object)
RIGHT, WRONG, UNMATCHED, RIGHT_MLH, WRONG_MLH, OFF_OBJECT = range(len(LABELS))
COLUMNS = (
    *("primary_performance", "stepwise_performance", "stepwise_target_object"),
    *("most_likely_object", "highest_evidence", "rotation_error", "true_rotation_error", "position_error"),
)
SCALE_COLUMNS = ("true_scale", "most_likely_scale", "scale_error_percent")  # Only where sizes vary.


class Poses(NamedTuple):
    """Of each episode's target."""

    rotations: np.ndarray  # (episodes, 3, 3), from the object to the world.
    symmetries: Sequence[np.ndarray]
    positions: np.ndarray  # (episodes, 3): the origin of the object's own frame, in the world.


class Truth(NamedTuple):
    names: Sequence[str]  # Of each episode's target.
    poses: Poses | None  # A frame has none.


class Verdicts(NamedTuple):
    """Where learning modules, or a user's learner, ended. The arrays begin with the axes (episodes, modules).

    A module's *guess* is its match if that is final, or else its most likely hypothesis.
    """

    memories: Sequence[Memory]  # By module.
    names: Sequence[str]  # Of the graphs.
    has_sensed: np.ndarray
    object: np.ndarray  # The name of the guess's graph, or None.
    is_final: np.ndarray
    evidence: np.ndarray  # Python's numbers, or None.
    rotation: np.ndarray  # (3, 3)
    scored_rotation: np.ndarray  # (3, 3). Of a symmetric match, Monty scores the best of several.
    position: np.ndarray  # (3,)
    possible: np.ndarray  # (graphs,) flags
    stepwise_target: np.ndarray  # The name of the object under the patch.
    scale: np.ndarray

    def of_modules(self, chosen: Sequence[int]) -> "Verdicts":
        arrays: Any = self[2:]
        return Verdicts([self.memories[i] for i in chosen], self.names, *(each[:, [*chosen]] for each in arrays))

    def labels(self, targets: Sequence[str] | np.ndarray) -> np.ndarray:
        """`targets` has a name for each episode, or for each of its modules."""
        wanted = np.broadcast_to(np.array(targets, object).reshape(len(self.object), -1), self.object.shape)
        is_wrong = np.empty(self.object.shape, bool)
        for index, memory in enumerate(self.memories):
            pairs = zip(self.object[:, index].tolist(), wanted[:, index].tolist(), strict=True)
            is_wrong[:, index] = [target not in memory.targets.get(name, ()) for name, target in pairs]
        has_guess = self.object.astype(bool) & self.possible.any(axis=-1)
        guessed = np.where(self.is_final, RIGHT, RIGHT_MLH) + is_wrong
        return np.where(self.has_sensed, np.where(has_guess, guessed, UNMATCHED), OFF_OBJECT)

    def rotation_errors(self, labels: np.ndarray, poses: Poses | None) -> np.ndarray:
        """In degrees, of the guesses that name the right object."""
        if poses is None:
            return np.full(labels.shape, np.nan)
        return np.where(_is_right(labels), _degrees(self.scored_rotation, poses.rotations[:, None]), np.nan)


def _is_right(labels: np.ndarray) -> np.ndarray:
    return (labels == RIGHT) | (labels == RIGHT_MLH)


def _degrees(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.degrees(2 * np.arcsin(np.minimum(np.sqrt(np.square(a - b).sum(axis=(-2, -1))) / math.sqrt(8), 1.0)))


def degrees_between(a: np.ndarray, b: np.ndarray) -> float:
    """The angle between two rotation matrices, rounded as Monty rounds it."""
    return round(float(_degrees(a, b)), 4)


def _errors_up_to_symmetry(rotations: np.ndarray, is_scored: np.ndarray, poses: Poses) -> np.ndarray:
    """Of each guess's one rotation, from the nearest that looks the same as the truth."""
    relative = poses.rotations.mT[:, None] @ rotations
    nearest = np.where(is_scored[..., None, None], relative, np.nan)  # As it stays where every rotation is alike.
    for episode in np.flatnonzero(is_scored.any(axis=1)).tolist():
        if len(alike := poses.symmetries[episode]):
            nearest[episode] = alike[np.einsum("nij,mij->mn", alike, relative[episode]).argmax(axis=1)]
    return np.where(is_scored, _degrees(relative, nearest), np.nan)


def _stepwise_targets(workspace: Workspace, slots: np.ndarray) -> np.ndarray:
    if workspace.on_frames:  # A frame has one label.
        labels = np.array([[episode.object] for episode in workspace.episodes_in(slots)], object)
        return labels.repeat(workspace.logs.shape[1], axis=1)
    rows = []
    for slot, seen in zip(slots.tolist(), workspace.logs["semantic_id"][slots].tolist(), strict=True):
        names = {at.semantic_id: at.object.name for at in reversed(workspace.scenes[slot].placements)}
        rows.append([names.get(semantic_id, "no_label") for semantic_id in seen])
    return np.array(rows, object)


def true_positions(workspace: Workspace, slots: np.ndarray, targets: Sequence[Placement | WorldSpec]) -> np.ndarray:
    """Where each target is now, or where it began if a hook has taken it out of the scene."""
    instances = workspace.batch._arrays.scenes.take(slots, axis=0)
    is_target = (instances["semantic_id"] == [[target.semantic_id] for target in targets]) & (instances["mesh"] != 0)
    now = instances["position"][np.arange(len(slots)), is_target.argmax(axis=1)]
    return np.where(is_target.any(axis=1, keepdims=True), now, [target.position for target in targets])


def graph_names(names: Sequence[str], graphs: np.ndarray, is_set: np.ndarray) -> np.ndarray:
    return np.array([*names, None], object)[np.where(is_set, graphs, -1)]


def module_verdicts(workspace: Workspace, slots: np.ndarray, fixes: FixSettings) -> Verdicts:
    lms, packed, logs = workspace.lms, workspace.lms.packed, workspace.logs.take(slots, axis=0)
    state, has_guess = lms.modules["state"][slots], lms.modules["mlh_rotation"][slots].any(axis=(2, 3))
    is_final = has_guess & (state == MATCH)

    def of_guess(if_final: str, otherwise: str) -> np.ndarray:
        values = lms.modules[otherwise][slots]
        values[is_final] = lms.modules[if_final][slots][is_final]
        return values

    graphs, rotations = of_guess("detected_graph", "mlh_graph"), of_guess("detected_rotation", "mlh_rotation").mT
    rotations[~has_guess] = np.nan
    to_origin = packed.origins[np.arange(state.shape[1]), graphs] - of_guess("detected_location", "mlh_location")
    scales = np.exp(of_guess("detected_log_scale", "mlh_log_scale"))
    is_best_of_several = is_final & logs["was_symmetric"] & (not fixes.equal_rotation_error)
    return Verdicts(
        packed.memories,
        packed.names,
        has_sensed=logs["num_steps"] > 0,
        object=graph_names(packed.names, graphs, has_guess),
        is_final=is_final,
        evidence=np.where(has_guess, lms.modules["mlh_evidence"][slots].astype(object), np.array(None)),
        rotation=rotations,
        scored_rotation=np.where(is_best_of_several[..., None, None], logs["symmetric_rotation"].mT, rotations),
        position=of_guess("detected_at", "anchor") + scales[..., None] * (rotations @ to_origin[..., None])[..., 0],
        possible=lms.beliefs["possible"][slots, :, : len(packed.names)] & (state != NO_MATCH)[..., None],
        stepwise_target=_stepwise_targets(workspace, slots),
        scale=scales,
    )


def users_verdicts(workspace: Workspace, slots: np.ndarray, fixes: FixSettings) -> Verdicts:
    """A user's learner counts as one module."""
    packed, guesses = workspace.lms.packed, [workspace.guesses[slot] or Guess(None) for slot in slots.tolist()]
    rotations = np.array([np.full((3, 3), np.nan) if each.rotation is None else each.rotation for each in guesses])
    scored = rotations.copy()
    for index, (guess, truth) in enumerate(zip(guesses, workspace.true_rotations(slots), strict=True)):
        if guess.is_final and not (guess.rotation is None or guess.symmetric is None or fixes.equal_rotation_error):
            scored[index] = guess.symmetric[np.einsum("nij,ij->n", guess.symmetric, truth).argmax()]
    objects = np.array([[guess.object] for guess in guesses], object)
    return Verdicts(
        packed.memories[:1],
        packed.names,
        has_sensed=workspace.logs["num_steps"][slots].any(axis=1, keepdims=True) | objects.astype(bool),
        object=objects,
        is_final=np.array([[guess.is_final] for guess in guesses], bool),
        evidence=np.array([[None if each.evidence is None else float(each.evidence)] for each in guesses], object),
        rotation=rotations[:, None],
        scored_rotation=scored[:, None],
        position=np.array([[np.full(3, np.nan) if each.position is None else each.position] for each in guesses]),
        possible=objects[..., None] == np.array(packed.names, object),
        stepwise_target=_stepwise_targets(workspace, slots)[:, :1],
        scale=np.array([[float(each.scale)] for each in guesses]),
    )


def _deciding_modules(labels: np.ndarray, by_majority: bool) -> tuple[np.ndarray, np.ndarray]:
    """The index of the module whose label is each episode's. By majority, correct must outnumber confused."""
    ranks = labels.astype(float)
    for right, wrong in ((RIGHT, WRONG), (RIGHT_MLH, WRONG_MLH)) if by_majority else ():
        is_outvoted = (labels == wrong).sum(axis=1) >= (labels == right).sum(axis=1)
        ranks[(labels == right) & is_outvoted[:, None]] = wrong + 0.5
    return np.arange(len(labels)), ranks.argmin(axis=1)


def _means(values: np.ndarray, digits: int, each_rounded: bool) -> list[float | None]:
    """Of each row's known values."""
    rows = ([round(x, digits) if each_rounded else x for x in row if not math.isnan(x)] for row in values.tolist())
    return [round(sum(known) / len(known), digits) if known else None for known in rows]


def episode_columns(verdicts: Verdicts, truth: Truth, by_majority: bool) -> dict[str, list[Any]]:
    """`COLUMNS`, each with a value for every episode."""
    labels, stepwise = verdicts.labels(truth.names), verdicts.labels(verdicts.stepwise_target)
    best, best_stepwise = _deciding_modules(labels, by_majority), _deciding_modules(stepwise, by_majority)
    columns = dict.fromkeys(COLUMNS, [None] * len(labels)) | {
        "primary_performance": LABELS[labels[best]].tolist(),
        "stepwise_performance": LABELS[stepwise[best_stepwise]].tolist(),
        "stepwise_target_object": verdicts.stepwise_target[best_stepwise].tolist(),
        "most_likely_object": verdicts.object[best].tolist(),
        "highest_evidence": [None if each is None else round(each, 4) for each in verdicts.evidence[best].tolist()],
    }
    if (poses := truth.poses) is None:
        return columns
    is_scored = _is_right(labels) & _is_right(labels[best])[:, None]
    distances = np.linalg.norm(verdicts.position - poses.positions[:, None], axis=-1)
    return columns | {
        "rotation_error": _means(np.where(is_scored, verdicts.rotation_errors(labels, poses), np.nan), 4, True),
        "true_rotation_error": _means(_errors_up_to_symmetry(verdicts.rotation, is_scored, poses), 4, True),
        "position_error": _means(np.where(is_scored, distances, np.nan), 6, False),
    }


def scale_columns(verdicts: Verdicts, truth: Truth, sizes: Sequence[float | None], by_majority: bool) -> dict[str, Any]:
    """`SCALE_COLUMNS`, given each target's true scale where that is known."""
    labels = verdicts.labels(truth.names)
    best = _deciding_modules(labels, by_majority)
    errors = 100 * np.abs(verdicts.scale / np.array(sizes, float)[:, None] - 1)
    errors = np.where(_is_right(labels) & _is_right(labels[best])[:, None], errors, np.nan)
    found = _means(np.where(verdicts.object[best].astype(bool), verdicts.scale[best], np.nan)[:, None], 4, False)
    return dict(
        zip(SCALE_COLUMNS, ([each and round(each, 4) for each in sizes], found, _means(errors, 2, False)), strict=True)
    )


def graph_ratios(memory: Memory) -> dict[str, float | None]:
    pairs, objects = sum(map(len, memory.targets.values())), len(set().union(*memory.targets.values()))
    return {
        "mean_objects_per_graph": pairs / len(memory) if memory else None,
        "mean_graphs_per_object": pairs / objects if objects else None,
    }


def first_verdicts(last: Verdicts, logs: np.ndarray) -> Verdicts:
    """Where the modules stood at their own first match or no_match. It means nothing for one that had neither."""
    is_match = logs["first_state"] == MATCH
    return last._replace(
        object=graph_names(last.names, logs["first_graph"], is_match),
        is_final=is_match,
        scored_rotation=logs["first_rotation"].mT,
        possible=is_match[..., None] & (logs["first_graph"][..., None] == np.arange(len(last.names))),
    )
