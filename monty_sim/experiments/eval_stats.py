"""The rows of Monty's eval_stats.csv: one for each learning module and episode, with Monty's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.experiments.episode import Episode
from monty_sim.experiments.scoring import Verdict, first_verdict, graph_ratios
from monty_sim.experiments.slots import Workspace
from monty_sim.model.beliefs import Guess
from monty_sim.results.tables import Row


def _array(values: Iterable[float]) -> str:
    """As NumPy prints one."""
    return f"[{' '.join(f'{value:.8g}' for value in values)}]"


def _euler(matrix: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(matrix).as_euler("xyz", degrees=True, suppress_warnings=True)


def _tfnp(verdict: Verdict, target: str) -> str:
    targets = verdict.memory.targets
    if not any(target in sources for sources in targets.values()):
        return (
            "unknown_object_in_possible_matches_(FP)" if verdict.possible_matches else "unknown_object_not_matched_(TN)"
        )
    is_possible = any(target in targets[name] for name in verdict.possible_matches)
    return "target_in_possible_matches_(TP)" if is_possible else "target_not_matched_(FN)"


def _result(verdict: Verdict) -> str | None:
    if verdict.guess and verdict.guess.is_final:
        return verdict.guess.object
    return str(verdict.possible_matches) if verdict.has_sensed and verdict.possible_matches else None


def _row(episode: Episode, verdict: Verdict, records: tuple[np.void, np.void], names: list[str]) -> dict[str, Any]:
    (module, log), target, guess = records, None if episode.frame else episode.target, verdict.guess
    first, truth = first_verdict(verdict, log, names), log["true_rotation"].T
    undecided = "time_out" if verdict.has_sensed else "patch_off_object"
    detected, has_guess = bool(module["has_detected"]), bool(module["mlh_rotation"].any())
    rotation = module["mlh_rotation"].T if has_guess else (guess or Guess(None)).rotation
    place = module["mlh_location"] + module["mlh_rotation"] @ (module["last_location"] - module["anchor"])
    sources = {source for name in verdict.possible_matches for source in verdict.memory.targets[name]}
    return {
        "primary_performance": verdict.label(episode.object),
        "stepwise_performance": verdict.label(verdict.stepwise_target),
        "num_steps": int(log["num_steps"]),
        "rotation_error": target and verdict.rotation_error(episode.object, truth),
        "result": _result(verdict),
        "most_likely_object": guess and guess.object,
        "primary_target_object": episode.object,
        "stepwise_target_object": verdict.stepwise_target,
        "highest_evidence": guess and guess.evidence,
        "time": sum(episode.data["stage_seconds"].values()),
        "symmetry_evidence": int(module["symmetry_evidence"]),
        "monty_steps": episode.row["monty_step"],
        "monty_matching_steps": episode.row["monty_matching_step"],
        "individual_ts_performance": first.label(episode.object) if first else undecided,
        "individual_ts_reached_at_step": first and int(log["first_step"]),
        "primary_target_position": target and _array(target.position),
        "primary_target_rotation_euler": target and _array(episode.rotation),
        "most_likely_rotation": None if rotation is None else _array(_euler(rotation)),
        "num_possible_matches": len(verdict.possible_matches),
        "detected_location": _array(module["detected_location"]) if detected else None,
        "detected_rotation": _array(_euler(module["detected_rotation"].T).round(3) % 360) if detected else None,
        "detected_scale": 1 if detected else None,
        "location_rel_body": _array(module["last_location"]),
        "detected_path": _array(module["detected_location"]) if detected else None,
        "individual_ts_rotation_error": target and first and first.rotation_error(episode.object, truth),
        **graph_ratios(verdict.memory),
        "TFNP": _tfnp(verdict, episode.object),
        "possible_match_sources": "-".join(sorted(sources)),
        "most_likely_location": _array(place) if has_guess else None,
        "episode_avg_prediction_error": module["prediction_errors"] / module["predictions"]
        if module["predictions"]
        else None,
        "goal_states_attempted": int(module["goals_attempted"]),
        "goal_state_achieved": int(module["goals_achieved"]),
        "episode_seed": episode.seed,
        "primary_target_rotation_quat": target and _array(target.rotation),
        "primary_target_scale": target and target.scale[0],
    }


def monty_rows(episode: Episode, verdicts: Sequence[Verdict], workspace: Workspace, slot: int) -> list[Row]:
    records, names = zip(workspace.minds.modules[slot], workspace.logs[slot], strict=True), workspace.minds.atlas.names
    return [
        {"": f"LM_{index}", **_row(episode, verdict, pair, names), "lm_id": f"LM_{index}"}
        for index, (verdict, pair) in enumerate(zip(verdicts, records, strict=False))
    ]
