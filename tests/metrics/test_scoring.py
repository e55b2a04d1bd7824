"""Scoring verdicts against the truth."""

import numpy as np
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.metrics.scoring import Poses, Truth, Verdicts, episode_columns
from tests.naive_model import random_graph


def test_the_true_error_and_the_majority_label():
    memory = ms.Memory(dict.fromkeys("ab", random_graph(np.random.default_rng(0), 1)))
    half, off = (Rotation.from_euler("y", angle, degrees=True).as_matrix() for angle in (180, 170))
    guesses, yes, turns = np.array([[*"abb"]], object), np.ones((1, 3), bool), np.tile(off, (1, 3, 1, 1))
    evidence, places = np.full((1, 3), None), np.tile([0, 0.03, 0], (1, 3, 1))
    possible = guesses[..., None] == ["a", "b"]
    verdicts = Verdicts(
        [memory] * 3, "ab", yes, guesses, yes, evidence, turns, turns, places, possible, guesses, 1.0 * yes
    )
    truth = Truth(["a"], Poses(np.eye(3)[None], [np.array([np.eye(3), half])], np.array([[0.04, 0, 0]])))
    row = {name: value for name, (value,) in episode_columns(verdicts, truth, by_majority=False).items()}
    assert (row["primary_performance"], row["rotation_error"], row["true_rotation_error"]) == ("correct", 170, 10)
    assert row["position_error"] == 0.05
    row = episode_columns(verdicts, truth, by_majority=True)
    assert (row["primary_performance"], row["position_error"]) == (["confused"], [None])
