"""Monty's experiments on objects with stickers. benchmarks/monty/record_cows.sh made the recordings."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import monty_sim as ms
from monty_sim.memory.graph import FIELDS
from monty_sim.memory.monty_import import read_monty_model
from tests.experiments.test_hierarchy import model_in
from tests.learner.test_beliefs import TOLERANCE, percept

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
STAGE, EVALUATION = "supervised_pre_training_cows_", "base_infer_cows_small_compositional"
PAIR = ["002_cube_tbp", "014_cylinder_numenta_horz"]


@pytest.fixture(scope="module")
def montys():
    return model_in(np.load(DATA / "beliefs_cows.npz"))


@pytest.mark.parametrize("name", ["cows", "cows_no_bursts"])
def test_a_parent_and_both_children_hold_montys_beliefs(montys, name):
    recording, config = np.load(DATA / f"beliefs_{name}.npz"), ms.load_config(EVALUATION)
    modules = [each.model_dump(exclude={"patch"}) for each in config.modules]
    for each in modules:
        each["sensing"] = {key: value for key, value in each["sensing"].items() if key == "kind"}
    modules[2]["learner"] = {"object_evidence_threshold": 200, "burst_sampling": name == "cows"}
    settings = {key: getattr(config.learner, key) for key in ("tolerances", "x_percent_threshold", "deciders")}
    group, evidence, states = ms.LearnerGroup(montys, variant="monty", modules=modules, **settings), [], []
    for is_first, rows in zip(np.diff(recording["episode"], prepend=-1), recording["percepts"], strict=True):
        if is_first:
            group.reset()
        group.step([percept(row) for row in rows])
        evidence.append([[each.evidence.get(key, -np.inf) for key in recording["objects"]] for each in group.modules])
        states.append([each.state or "" for each in group.modules])
    np.testing.assert_allclose(evidence, recording["evidence"], atol=TOLERANCE, rtol=0)
    np.testing.assert_array_equal(states, recording["state"])
    assert (recording["state"][:, :2] == "match").any(axis=0).all()  # Both children sent messages.


def test_the_stages_learn_montys_graphs(montys, tmp_path):
    ms.run(f"{STAGE}3d_children", objects=["001_cube", "011_cylinder"], epochs=2, out=tmp_path / "a")
    short = {"epochs": 2, "limits.max_total_steps": 500}
    ms.run(f"{STAGE}small_2d_children", **short, model=tmp_path / "a", out=tmp_path / "b")
    ms.run(f"{STAGE}small_compositional", objects=PAIR, epochs=2, model=tmp_path / "b", out=tmp_path / "c")
    for module, memory in enumerate(montys):
        learned = ms.Memory.load(tmp_path / "c", module)
        assert set(learned) == set(memory)
        pairs = [(learned[name], graph) for name, graph in memory.items()]
        # What the 2D child says depends on how ties are broken, and Monty's sort is not stable.
        pairs += [(ours.inputs[0], theirs.inputs[0]) for ours, theirs in pairs if theirs.inputs]
        for ours, theirs in pairs:
            gaps, nearest = KDTree(ours.location).query(theirs.location)
            assert len(ours) == len(theirs) and gaps.max() < 1e-5
            np.testing.assert_allclose(ours.hsv[nearest], theirs.hsv, atol=1e-4)
            np.testing.assert_allclose(ours.pose_vectors[nearest, 0], theirs.pose_vectors[:, 0], atol=1e-3)


def test_a_2d_graph_of_montys_is_imported(montys):
    (imported,) = read_monty_model(DATA / "model_2d.pt")
    for name in FIELDS:
        np.testing.assert_array_equal(*(getattr(each["022_logo_numenta"], name) for each in (imported, montys[1])))


def test_an_evaluation_learns_every_stage_and_is_scored_by_the_parent(tmp_path):
    settings = {"objects": PAIR, "epochs": 2, "pretraining.settings": {"epochs": 3}}
    rows = ms.run(EVALUATION, **settings, out=tmp_path).rows
    assert [len(ms.Memory.load(tmp_path, module)) for module in range(3)] == [5, 2, 2]
    assert {row["most_likely_object"] for row in rows} <= set(PAIR)
    del settings["pretraining.settings"]
    assert ms.run(EVALUATION, **settings, model=tmp_path, batch_size=1).rows == rows
    by_shape = ms.run(EVALUATION, **settings, model=tmp_path, scored=[0]).rows
    assert [row["most_likely_object"] for row in by_shape[:2]] == ["001_cube", "011_cylinder"]


def test_bad_stages_are_refused():
    with pytest.raises(ms.InputError, match="earlier_stage: unknown preset"):
        ms.run("learn", earlier_stage="learm")
    with pytest.raises(ms.InputError, match="learns with labels, not 'recognise'"):
        ms.run("learn", earlier_stage="recognise")
    with pytest.raises(ms.InputError, match="scored names module 3"):
        ms.load_config(EVALUATION, scored=[3])
