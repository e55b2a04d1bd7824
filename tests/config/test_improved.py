"""The improved variant, and pose refinement."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.experiments.pretrained import pretraining_config
from monty_sim.memory.graph import FIELDS
from monty_sim.metrics.scoring import degrees_between
from tests.naive_model import random_graph

FIVE = "randrot_noise_10distinctobj_5lms_dist_agent"


def test_the_variant_changes_only_what_was_left_at_montys_value(tmp_path):
    plain, improved = ms.load_config(FIVE), ms.load_config(FIVE, variant="improved")
    assert improved.learner.refine_pose and improved.learner.match_count == 5 and not plain.learner.refine_pose
    assert ms.load_config(plain, variant="improved") == improved and ms.load_config(improved, variant="monty") == plain
    assert ms.load_config(FIVE, variant="improved", **{"learner.grace_steps": 5}).learner.grace_steps == 5
    assert ms.load_config(ms.load_config(learner={"grace_steps": 3}), variant="improved").learner.grace_steps == 3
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


@pytest.mark.parametrize("limit", [15, 500])
def test_objects_are_placed_at_a_time_out_and_at_a_match(limit):
    settings = {"pretraining.settings": {"limits.max_exploratory_steps": 250}, "limits.max_matching_steps": limit}
    results = ms.run(objects=["mug", "banana"], epochs=3, positions=[[0.02, 1.53, -0.01]], **settings)
    errors = [row["position_error"] for row in results.rows]
    assert results.summary["mean_position_error_metres"] == pytest.approx(np.mean(errors))
    assert 0 < results.summary["median_position_error_metres"] == pytest.approx(np.median(errors), rel=5e-4)
    assert max(row["position_error"] for row in results.rows if row["true_rotation_error"] < 10) < 0.01
