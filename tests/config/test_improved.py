"""Pose refinement, true symmetries, and the variant that turns on some of the fixes."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.experiments.pretrained import pretraining_config
from monty_sim.memory.graph import FIELDS
from monty_sim.metrics.scoring import Poses, Truth, Verdicts, degrees_between, episode_columns
from monty_sim.objects.symmetry import symmetries
from monty_sim.results.summary import Median
from tests.naive_model import random_graph
from tests.worlds import LIBRARY

FIVE = "randrot_noise_10distinctobj_5lms_dist_agent"


def test_the_variant_changes_only_what_was_left_at_montys_value(tmp_path):
    plain, improved = ms.load_config(FIVE), ms.load_config(FIVE, variant="improved")
    assert improved.learner.refine_pose and improved.learner.match_count == 5 and not plain.learner.refine_pose
    assert ms.load_config(plain, variant="improved") == improved and ms.load_config(improved, variant="monty") == plain
    assert ms.load_config(FIVE, variant="improved", **{"learner.burst_steps": 5}).learner.burst_steps == 5
    assert ms.load_config(ms.load_config(learner={"burst_steps": 3}), variant="improved").learner.burst_steps == 3
    own = ms.load_config(improved, learner={"refine_pose": False})
    assert ms.load_config(own) == own == ms.load_config(own.model_dump())


def test_the_variant_pretrains_by_touch_more_widely():
    def pretraining(preset, **settings):
        return pretraining_config(ms.load_config(preset, variant="improved", **settings))

    touch = "randrot_noise_10distinctobj_dist_agent"
    assert (pretraining(touch).policy.slide, pretraining(touch).limits.max_exploratory_steps) == (0.008, 1500)
    assert pretraining(touch, pretraining={"settings": {"policy.slide": 0.004}}).policy.slide == 0.004
    assert pretraining(FIVE) == pretraining_config(ms.load_config(FIVE, variant="corrected"))
    assert ms.load_config("randrot_10distinctobj_surf_agent", variant="improved").policy.slide == 0.004


@pytest.mark.parametrize("seed", range(3))
def test_refining_removes_the_first_percepts_error(seed):
    rng = np.random.default_rng(seed)
    graph, turn, errors = random_graph(rng, 200, 0.1), Rotation.random(rng=rng), []
    for refines in (False, True):
        learner = ms.EvidenceLearner({"a": graph}, refine_pose=refines, burst_sampling=False)
        for step, node in enumerate(np.flatnonzero(graph.pose_fully_defined)[:21]):
            location, vectors, *rest = (np.array(getattr(graph, name)[node], float) for name in FIELDS)
            tilt = Rotation.from_euler("x", 3 * (step == 0), degrees=True)
            learner.step(ms.Percept(turn.apply(location), (tilt * turn).apply(vectors), *rest))
        assert learner.state == "match"
        errors.append(degrees_between(learner.most_likely.rotation, turn.as_matrix()))
    assert errors[0] == pytest.approx(3, abs=0.01) and errors[1] < 0.2


@pytest.mark.parametrize(
    ("name", "count"), [("box", 24), ("sphere", 0), ("cylinder", 1440), ("bowl", 720), ("c_lego_duplo", 2), ("mug", 1)]
)
def test_symmetries_are_found(name, count):
    assert len(symmetries(LIBRARY[name].mesh)) == count


def test_symmetries_follow_the_shape_and_heed_colour():
    brick, turn = trimesh.creation.box([0.1, 0.06, 0.03]), Rotation.random(rng=1)
    vertices = turn.apply(brick.vertices) + 0.3
    found = Rotation.from_matrix(symmetries(ms.Mesh(vertices, brick.faces)))
    axes = np.abs((turn.inv() * found * turn).as_quat())
    np.testing.assert_allclose(axes[axes.argmax(axis=1).argsort()], np.eye(4), atol=0.01)
    assert len(symmetries(ms.Mesh(vertices, brick.faces, colors=(brick.vertices[:, :1] > 0) * np.ones(3)))) == 2


def test_the_true_error_and_the_majority_label():
    memory = ms.Memory(dict.fromkeys("ab", random_graph(np.random.default_rng(0), 1)))
    half, off = (Rotation.from_euler("y", angle, degrees=True).as_matrix() for angle in (180, 170))
    guesses, yes, turns = np.array([[*"abb"]], object), np.ones((1, 3), bool), np.tile(off, (1, 3, 1, 1))
    evidence, places = np.full((1, 3), None), np.tile([0, 0.03, 0], (1, 3, 1))
    possible = guesses[..., None] == ["a", "b"]
    verdicts = Verdicts([memory] * 3, "ab", yes, guesses, yes, evidence, turns, turns, places, possible, guesses)
    truth = Truth(["a"], Poses(np.eye(3)[None], [np.array([np.eye(3), half])], np.array([[0.04, 0, 0]])))
    row = {name: value for name, (value,) in episode_columns(verdicts, truth, by_majority=False).items()}
    assert (row["primary_performance"], row["rotation_error"], row["true_rotation_error"]) == ("correct", 170, 10)
    assert row["position_error"] == 0.05
    row = episode_columns(verdicts, truth, by_majority=True)
    assert (row["primary_performance"], row["position_error"]) == (["confused"], [None])


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_the_median_is_numpys_in_little_memory(count):
    median, values = Median(), np.random.default_rng(count).uniform(1, 180, count)
    for value in (None, *values.tolist()):
        median.add(value)
    assert median.value == pytest.approx(np.median(values), rel=5e-4) and Median().value is None
    assert len(median._counts) < 20_000


@pytest.mark.parametrize("limit", [15, 500])
def test_objects_are_placed_at_a_time_out_and_at_a_match(limit):
    settings = {"pretraining.settings": {"limits.max_exploratory_steps": 250}, "limits.max_matching_steps": limit}
    results = ms.run(objects=["mug", "banana"], epochs=3, positions=[[0.02, 1.53, -0.01]], **settings)
    errors = [row["position_error"] for row in results.rows]
    assert results.summary["mean_position_error_metres"] == pytest.approx(np.mean(errors))
    assert 0 < results.summary["median_position_error_metres"] == pytest.approx(np.median(errors), rel=5e-4)
    assert max(row["position_error"] for row in results.rows if row["true_rotation_error"] < 10) < 0.01
