"""Messages from a parent to its children, those that are withheld from it, and goals between twins."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.features import CHILD_LOCATION, OBJECT_ID, object_id
from monty_sim.memory.graph import graph_of
from tests.learner.test_scales import TURN, blob, percept_at

WIRING = [{"voters": []}, {"voters": [], "inputs": [0]}]
PART_TURN, PART_SHIFT = Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix(), np.array([0.2, 0.0, 0.1])


def hierarchy(nodes=slice(None), is_defined=True, is_located=True):
    """A whole, and a part that lies in it at a known pose. The child knows that part, and a twin."""
    whole = blob()
    part = replace(
        whole, location=whole.location @ PART_TURN.T + PART_SHIFT, pose_vectors=whole.pose_vectors @ PART_TURN.T
    )
    count = len(whole.location[nodes])
    fields = {
        "location": whole.location[nodes],
        "pose_vectors": [PART_TURN] * count,
        "pose_fully_defined": [is_defined] * count,
    }
    fields |= {"hsv": np.zeros((count, 3)), "principal_curvatures_log": np.zeros((count, 2))}
    fields |= {OBJECT_ID.name: [object_id("part")] * count, CHILD_LOCATION.name: part.location[nodes]}
    heard = graph_of(fields, [OBJECT_ID, CHILD_LOCATION][: 1 + is_located], (0, 0, 0))
    return [{"twin": part, "part": part}, {"whole": replace(whole, inputs={0: heard})}]


def fed(memories, steps, modules=WIRING, **settings):
    group = ms.LearnerGroup(memories, modules=modules, **settings)
    for node in range(steps):
        group.step([percept_at(memories[1]["whole"], node, 1.0)] * 2)
    return group.modules


@pytest.mark.parametrize("weight", [0.5, 2.0])
def test_a_sure_parent_adds_its_weight_to_the_hypothesis_that_it_predicts(weight):
    """It sends from its sixth percept on, and its evidence a step is over 1."""
    child = fed(hierarchy(), 15, top_down=weight, burst_sampling=False)[0]
    deaf = fed(hierarchy(), 15, burst_sampling=False)[0]
    assert child.evidence["part"] - deaf.evidence["part"] == pytest.approx(10 * weight, abs=1e-4)
    assert child.evidence["twin"] == deaf.evidence["twin"] and child.most_likely.object == "part"
    gains = child.hypotheses["part"].evidence - deaf.hypotheses["part"].evidence
    assert 0 < np.count_nonzero(gains) < 0.01 * len(gains)


def test_a_child_that_could_not_tell_its_pose_is_sent_only_the_name():
    child, deaf = (fed(hierarchy(is_defined=False), 8, top_down=each, burst_sampling=False)[0] for each in (1, 0))
    np.testing.assert_allclose(child.hypotheses["part"].evidence - deaf.hypotheses["part"].evidence, 3, atol=1e-4)


def test_a_message_with_no_hypothesis_near_becomes_one():
    memories, modules = (
        hierarchy(),
        [{"voters": [], "learner": {"sampling_multiplier": 1e-6, "top_down": 1}}, WIRING[1]],
    )
    assert not len(fed(memories, 5, modules)[0].hypotheses["part"].evidence)
    location, rotation, evidence = fed(memories, 6, modules)[0].hypotheses["part"]
    np.testing.assert_allclose(location, memories[0]["part"].location[5:6], atol=1e-5)
    np.testing.assert_allclose([*rotation.flat, *evidence], [*(TURN @ PART_TURN.T).flat, 1], atol=1e-4)


def test_a_model_from_before_top_down_links_serves_without_them():
    assert fed(hierarchy(is_located=False), 3)[1].most_likely.object == "whole"
    with pytest.raises(ms.InputError, match="learner.top_down needs; learn it again"):
        fed(hierarchy(is_located=False), 3, top_down=1)


@pytest.mark.slow
def test_learning_stores_where_the_child_was_and_a_run_uses_it():
    settings = {"objects": ["mug", "banana"], "epochs": 2, "modules": WIRING, "pretraining.settings": {"epochs": 3}}
    experiment = ms.MontyObjectRecognitionExperiment(**settings, scored=[0], learner={"top_down": 1})
    heard = experiment.memories[1]["banana"].inputs[0]
    assert np.median(np.linalg.norm(heard.features["child_location"] - heard.location, axis=1)) < 0.005
    told, deaf = experiment.run().rows, ms.run(**settings, scored=[0]).rows
    assert np.mean([row["highest_evidence"] / row["num_steps"] for row in told]) > 0.2 + np.mean(
        [row["highest_evidence"] / row["num_steps"] for row in deaf]
    )


@pytest.mark.parametrize("marked_first", [True, False])
def test_a_goal_between_twins_lies_before_the_marking(marked_first):
    plain = replace(blob(2000), hsv=np.tile([0.1, 0.2, 0.8], (2000, 1)))
    is_marked = plain.location[:, 2] > 0.06
    twins = {"plain": plain, "marked": replace(plain, hsv=np.where(is_marked[:, None], [0.6, 0.9, 0.4], plain.hsv))}
    learner = ms.EvidenceLearner(
        dict(reversed(twins.items())) if marked_first else twins, goals=True, goals_by_color=True
    )
    for node in np.flatnonzero(~is_marked)[:30]:
        learner.step(percept_at(plain, node, 1.0))
        if goal := learner.most_likely.goal:
            break
    place = (goal.location + 0.045 * goal.direction - learner.most_likely.position) @ TURN
    assert is_marked[np.linalg.norm(plain.location - place, axis=1).argmin()]
