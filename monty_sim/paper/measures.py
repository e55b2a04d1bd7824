"""Experiments whose hooks add to each row what figures 4 and 8 need."""

import math

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from monty_sim.config.paper import UPDATED_PERCENT
from monty_sim.engine.step import Step
from monty_sim.experiments.base import task_of
from monty_sim.experiments.recognition import MontyObjectRecognitionExperiment
from monty_sim.memory.memory import Memory
from monty_sim.metrics.scoring import degrees_between
from monty_sim.planning.episode import Episode

# Floating-point operations, counted from the formulas. docs/paper.md gives the method.
TO_START, TO_MOVE, TO_TURN, FOR_DISTANCE, FOR_PAIR, FOR_FEATURES = 45, 18, 30, 8, 30, 20


class Measured(MontyObjectRecognitionExperiment):
    """Adds what `measure` returns to the row of each episode that did not fail."""

    def measure(self, episode: Episode) -> dict:
        raise NotImplementedError

    @property
    def memory(self) -> Memory:
        return task_of(self).setup.stored_model()[0]

    def post_episode(self, episode: Episode) -> None:
        episode.row |= self.measure(episode) if episode.error is None else {}


class FinalEvidence(Measured):
    """Each object's best evidence at the end."""

    def post_step(self, step: Step) -> None:
        for episode, (beliefs,) in zip(step.episodes, step.beliefs, strict=True):
            episode.data["beliefs"] = beliefs

    def measure(self, episode: Episode) -> dict:
        evidence = episode.data["beliefs"].evidence if "beliefs" in episode.data else {}
        return {"evidence": {name: float(value) for name, value in evidence.items() if math.isfinite(value)}}


def chamfer_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The sum of both clouds' mean distances to the nearest point of the other."""
    return float(KDTree(a).query(b)[0].mean() + KDTree(b).query(a)[0].mean())


class Symmetry(FinalEvidence):
    """At a correct match that rests on symmetry: four rotations' degrees and Chamfer metres from the true one."""

    def measure(self, episode: Episode) -> dict:
        if episode.row["primary_performance"] != "correct":
            return {}
        guess, truth, rng = episode.data["beliefs"].most_likely, episode.orientation, episode.random("symmetry")
        if guess.symmetric is None or guess.object != episode.object:
            return {}
        others = [each for each in guess.symmetric if degrees_between(each, guess.rotation) > 1]
        if not others:
            return {}
        rotations = {
            "best": min(guess.symmetric, key=lambda each: degrees_between(each, truth)),
            "most likely": guess.rotation,
            "another": others[rng.integers(len(others))],
            "random": Rotation.random(rng=rng).as_matrix(),
        }
        nodes = self.memory[episode.object].location - self.config.positions[0]
        return {
            "degrees": {name: degrees_between(each, truth) for name, each in rotations.items()},
            "chamfer": {name: chamfer_distance(nodes @ each.T, nodes @ truth.T) for name, each in rotations.items()},
        }


def step_flops(nodes: int, held: int, scored: int, neighbors: int) -> float:
    """For one graph."""
    search = FOR_DISTANCE * (math.log2(nodes) + neighbors)
    return FOR_FEATURES * nodes + TO_MOVE * held + scored * (TO_TURN + search + FOR_PAIR * neighbors)


class Work(Measured):
    """The hypotheses that are scored, and the FLOPs that this is estimated to take."""

    def post_step(self, step: Step) -> None:
        for episode, (beliefs,), matched in zip(step.episodes, step.beliefs, step.counters["lm_step"], strict=True):
            # After each matched percept: what the next one will cost, as (updates, FLOPs).
            costs = episode.data.setdefault("costs", [])
            if matched == len(costs) or beliefs.most_likely is None:
                continue
            evidences = {name: found.evidence for name, found in beliefs.hypotheses.items()}
            nodes = {name: len(self.memory[name]) for name in evidences}
            if not costs:
                held = sum(map(len, evidences.values()))
                episode.data["first_flops"] = TO_START * held + FOR_FEATURES * sum(nodes.values())
            cutoff, neighbors = (
                max(beliefs.evidence.values()) * (1 - UPDATED_PERCENT / 100),
                self.config.learner.neighbors,
            )
            scored = {name: int(np.count_nonzero(evidence >= cutoff)) for name, evidence in evidences.items()}
            flops = sum(step_flops(nodes[name], len(evidences[name]), scored[name], neighbors) for name in scored)
            costs.append((sum(scored.values()), flops))

    def measure(self, episode: Episode) -> dict:
        paid = episode.data.get("costs", [])[:-1]
        return {
            "hypothesis_updates": sum(updates for updates, _ in paid),
            "flops": episode.data.get("first_flops", 0) + sum(flops for _, flops in paid),
        }
