"""The rows of Monty's eval_stats.csv: one for each learning module and episode, with Monty's columns."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.match.state import MATCH, NO_MATCH
from monty_sim.engine.workspace import Workspace
from monty_sim.metrics.scoring import LABELS, Truth, Verdicts, first_verdicts, graph_ratios
from monty_sim.planning.episode import Episode, target_of
from monty_sim.results.tables import Row

Column = list[Any]  # With a value for each row: the first episode's modules, then the second's, and so on.

_TFNP = {  # By whether the target is known, and whether it is among the possible matches or, if unknown, any is.
    (True, True): "target_in_possible_matches_(TP)",
    (True, False): "target_not_matched_(FN)",
    (False, True): "unknown_object_in_possible_matches_(FP)",
    (False, False): "unknown_object_not_matched_(TN)",
}


def _column(values: np.ndarray, is_set: np.ndarray | None = None) -> Column:
    return (values if is_set is None else np.where(is_set, values.astype(object), np.array(None))).ravel().tolist()


def _printed(vector: Sequence[float]) -> str:
    """As NumPy prints one."""
    return f"[{' '.join(['%.8g'] * len(vector))}]" % tuple(vector)


def _vectors(vectors: np.ndarray, is_set: np.ndarray | None = None) -> Column:
    rows = vectors.reshape(-1, 3).tolist()
    flags = [True] * len(rows) if is_set is None else is_set.ravel().tolist()
    return [_printed(row) if flag else None for row, flag in zip(rows, flags, strict=True)]


def _euler(matrices: np.ndarray, is_set: np.ndarray) -> np.ndarray:
    angles = np.zeros(matrices.shape[:-1])
    if is_set.any():
        angles[is_set] = Rotation.from_matrix(matrices[is_set]).as_euler("xyz", degrees=True, suppress_warnings=True)
    return angles


def _errors(degrees: np.ndarray) -> Column:
    return [None if math.isnan(each) else round(each, 4) for each in degrees.ravel().tolist()]


def _of_episodes(episodes: list[Episode], has_poses: bool, modules: int) -> dict[str, Column]:
    """What all of an episode's rows share."""
    targets = [target_of(episode) if has_poses else None for episode in episodes]
    columns: dict[str, Column] = {
        "object": [episode.object for episode in episodes],
        "time": [sum(episode.data["stage_seconds"].values()) for episode in episodes],
        "steps": [episode.row["monty_step"] for episode in episodes],
        "matching_steps": [episode.row["monty_matching_step"] for episode in episodes],
        "seed": [episode.seed for episode in episodes],
        "euler": [_printed(episode.rotation) if has_poses else None for episode in episodes],
        "position": [target and _printed(target.position) for target in targets],
        "quaternion": [target and _printed(target.rotation) for target in targets],
        "scale": [target and target.scale[0] for target in targets],
    }
    return {name: [value for value in values for _ in range(modules)] for name, values in columns.items()}


def _of_matches(verdicts: Verdicts, targets: Column) -> dict[str, Column]:
    """What follows from each row's possible matches."""
    columns: dict[str, Column] = {"result": [], "sources": [], "TFNP": []}
    memories, known = verdicts.memories, [set().union(*memory.targets.values()) for memory in verdicts.memories]
    possible = verdicts.possible.reshape(len(targets), len(verdicts.names)).tolist()
    guesses = map(_column, (verdicts.object, verdicts.is_final, verdicts.has_sensed))
    for row, (target, flags, name, is_final, has_sensed) in enumerate(zip(targets, possible, *guesses, strict=True)):
        module, matches = row % len(memories), list(compress(verdicts.names, flags))
        sources = {source for match in matches for source in memories[module].targets[match]}
        is_known = target in known[module]
        columns["result"].append(name if is_final else str(matches) if has_sensed and matches else None)
        columns["sources"].append("-".join(sorted(sources)))
        columns["TFNP"].append(_TFNP[is_known, target in sources if is_known else bool(matches)])
    return columns


def _columns(workspace: Workspace, slots: np.ndarray, verdicts: Verdicts, truth: Truth) -> dict[str, Column]:
    count = len(verdicts.memories)
    modules, logs = (records.take(slots, axis=0)[:, :count] for records in (workspace.lms.modules, workspace.logs))
    shared = _of_episodes(workspace.episodes_in(slots), truth.poses is not None, count)
    matches, first = _of_matches(verdicts, shared["object"]), first_verdicts(verdicts, logs)
    labels, first_labels = verdicts.labels(truth.names), first.labels(truth.names)
    has_first = (logs["first_state"] == MATCH) | (logs["first_state"] == NO_MATCH)
    undecided = np.where(verdicts.has_sensed, "time_out", "patch_off_object").astype(object)
    detected, has_mlh = modules["has_detected"], np.any(modules["mlh_rotation"], axis=(2, 3))
    rotations = np.where(has_mlh[..., None, None], modules["mlh_rotation"].mT, verdicts.rotation)
    has_rotation = ~np.isnan(rotations[..., 0, 0])
    moved = modules["mlh_rotation"] @ (modules["last_location"] - modules["anchor"])[..., None]
    prediction_errors = modules["prediction_errors"] / np.maximum(modules["predictions"], 1)
    ids, ratios = [f"LM_{index}" for index in range(count)] * len(slots), [*map(graph_ratios, verdicts.memories)]
    detected_locations = _vectors(modules["detected_location"], detected)
    return {
        "": ids,
        "primary_performance": _column(LABELS[labels]),
        "stepwise_performance": _column(LABELS[verdicts.labels(verdicts.stepwise_target)]),
        "num_steps": _column(logs["num_steps"]),
        "rotation_error": _errors(verdicts.rotation_errors(labels, truth.poses)),
        "result": matches["result"],
        "most_likely_object": _column(verdicts.object),
        "primary_target_object": shared["object"],
        "stepwise_target_object": _column(verdicts.stepwise_target),
        "highest_evidence": _column(verdicts.evidence),
        "time": shared["time"],
        "symmetry_evidence": _column(modules["symmetry_evidence"]),
        "monty_steps": shared["steps"],
        "monty_matching_steps": shared["matching_steps"],
        "individual_ts_performance": _column(np.where(has_first, LABELS[first_labels], undecided)),
        "individual_ts_reached_at_step": _column(logs["first_step"], has_first),
        "primary_target_position": shared["position"],
        "primary_target_rotation_euler": shared["euler"],
        "most_likely_rotation": _vectors(_euler(rotations, has_rotation), has_rotation),
        "num_possible_matches": _column(verdicts.possible.sum(axis=-1)),
        "detected_location": detected_locations,
        "detected_rotation": _vectors(_euler(modules["detected_rotation"].mT, detected).round(3) % 360, detected),
        "detected_scale": _column(
            np.exp(modules["detected_log_scale"])
            if workspace.rules.matching["scale_count"].any()
            else np.ones(detected.shape, int),
            detected,
        ),
        "location_rel_body": _vectors(modules["last_location"]),
        "detected_path": detected_locations,
        "individual_ts_rotation_error": _errors(first.rotation_errors(first_labels, truth.poses)),
        **{name: [each[name] for each in ratios] * len(slots) for name in ratios[0]},
        "TFNP": matches["TFNP"],
        "possible_match_sources": matches["sources"],
        "most_likely_location": _vectors(modules["mlh_location"] + moved[..., 0], has_mlh),
        "episode_avg_prediction_error": _column(prediction_errors, modules["predictions"] > 0),
        "goal_states_attempted": _column(modules["goals_attempted"]),
        "goal_state_achieved": _column(modules["goals_achieved"]),
        "episode_seed": shared["seed"],
        "primary_target_rotation_quat": shared["quaternion"],
        "primary_target_scale": shared["scale"],
        "lm_id": ids,
    }


def monty_rows(workspace: Workspace, slots: np.ndarray, verdicts: Verdicts, truth: Truth) -> list[list[Row]]:
    """For each of the slots, a row for each module."""
    columns, count = _columns(workspace, slots, verdicts, truth), len(verdicts.memories)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [rows[start : start + count] for start in range(0, len(rows), count)]
