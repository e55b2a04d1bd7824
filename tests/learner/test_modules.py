"""Modules that differ, their hypotheses, and learners written in Python."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.memory.graph import FIELDS
from tests.commands import ROOT

SMALL = {"objects": ["mug", "banana"], "epochs": 2, "pretraining.settings": {"epochs": 6}}


def last_beliefs(**settings):
    """Of each module, after ten steps that no goal steers."""
    kept = []

    class Watching(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            kept[:] = step.beliefs[0]

    Watching(**SMALL | {"learner.goals": False, "limits.max_total_steps": 10} | settings).run(episodes=[0])
    return [each.evidence for each in kept]


def test_modules_that_change_nothing_are_patches():
    offsets = {"agent.patch_offsets": [[0, 0, 0], [0.01, 0, 0]]}
    assert ms.run(**SMALL, **offsets, modules=[{}, {}]).rows == ms.run(**SMALL, **offsets).rows


def test_a_module_with_no_voters_is_the_module_that_its_settings_make_alone():
    own = {"patch": {"zoom": 5, "resolution": [32, 32]}, "learner": {"neighbors": 3}, "sensing": {"filter": "none"}}
    shared = {"fixes.weights": True, "positioning": [{"name": "GetGoodView", "args": {"sensor_id": "view_finder"}}]}
    pair = last_beliefs(modules=[{"voters": []}, own | {"voters": []}], **shared)
    with pytest.warns(UserWarning, match="fixes.weights"):
        assert pair == last_beliefs(**shared) + last_beliefs(modules=[own], **shared)
    heard = last_beliefs(modules=[{"voters": []}, own | {"voters": [0]}], **shared)
    assert heard[0] == pair[0] and heard[1]["mug"] > pair[1]["mug"]


def test_a_modules_keys_may_be_dotted_and_swept(tmp_path):
    config = ms.load_config(modules=[{"patch.zoom": 5}], **{"modules.1.learner.neighbors": 3})
    config = ms.load_config(config, **{"modules.0.patch.resolution": [8, 8]})
    first, second = config.each_module
    assert (first.patch.zoom, first.patch.resolution, second.patch.zoom, second.learner.neighbors) == (5, (8, 8), 10, 3)
    rows = ms.sweep(grid={"modules.0.learner.neighbors": [1, 5]}, out=tmp_path, **SMALL).rows
    few, usual = (ms.run(**SMALL, **own).rows[0]["highest_evidence"] for own in ({"learner.neighbors": 1}, {}))
    assert few == rows[0]["highest_evidence"] != rows[4]["highest_evidence"] == usual


@pytest.mark.parametrize(
    "modules, said",
    [
        ([{"patch": {"zom": 5}}], "modules.0.patch: unknown key 'zom'; did you mean 'zoom'"),
        ([{"voter": [0]}], "did you mean 'voters'"),
        ([{}, {"learner": {"neighbors": 0}}], "modules.1.learner.neighbors=0"),
        ([{"learner": {"min_steps": 3}}], "concerns all modules"),
        ([{}, {"voters": [2]}], "names module 2"),
        ([{}, {"voters": [1]}], "itself"),
    ],
)
def test_bad_modules_are_refused(modules, said):
    with pytest.raises(ms.InputError, match=said):
        ms.load_config(modules=modules)


def test_idle_keys_of_modules_are_named():
    with pytest.warns(UserWarning) as said:
        modules = [{"learner": {"neighbors": 2}, "sensing": {"filter": "none", "filter_distance": 1}}]
        ms.MontyObjectRecognitionExperiment(modules=modules, learner={"neighbors": 4})
    assert [str(each.message).split()[0] for each in said] == ["learner.neighbors", "modules.0.sensing.filter_distance"]


@pytest.fixture(scope="module")
def memory():
    return ms.MontyObjectRecognitionExperiment(**SMALL).memories[0]


def test_hypotheses_and_the_position_follow_a_known_pose(memory):
    graph, turn, place = memory["mug"], Rotation.from_euler("xyz", [20, 50, 70], degrees=True), [0.3, -0.2, 0.5]
    learner, rng = ms.EvidenceLearner(memory), np.random.default_rng(0)
    assert len(learner.hypotheses["mug"].evidence) == 0
    for node in rng.permutation(len(graph))[:60]:
        location, vectors, *rest = (np.array(getattr(graph, name)[node], float) for name in FIELDS)
        learner.step(ms.Percept(turn.apply(location - graph.origin) + place, turn.apply(vectors), *rest))
    found, guess = learner.hypotheses["mug"], learner.most_likely
    best = found.evidence.argmax()
    assert found.evidence[best] == learner.evidence["mug"] and list(learner.hypotheses) == ["mug", "banana"]
    np.testing.assert_allclose(found.rotation[best], guess.rotation, atol=1e-6)
    np.testing.assert_allclose(found.rotation[best], turn.as_matrix(), atol=0.02)
    np.testing.assert_allclose([found.location[best], guess.position], [location, place], atol=0.001)


def test_a_hook_reads_hypotheses_during_its_step_and_the_symmetric_set_after_it():
    kept, errors = [], []

    class Watching(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            beliefs = step.beliefs[0][0]
            assert beliefs.hypotheses["bowl"].evidence.max(initial=-np.inf) == beliefs.evidence["bowl"]
            kept.append(beliefs)
            errors.append(beliefs.most_likely.position - step.object_poses[0][0, 0])

    Watching(
        objects=["bowl"], epochs=1, positions=[[0.02, 1.49, 0]], variant="improved", learner={"check_every": 0}
    ).run()
    assert np.linalg.norm(errors[-1]) < 0.005
    assert kept[0].symmetric is None and len(kept[-1].symmetric.rotation) > 3
    assert np.array_equal(kept[-1].most_likely.symmetric, kept[-1].symmetric.rotation)
    with pytest.raises(ms.InputError, match="during the step"):
        kept[0].hypotheses["bowl"]


def test_a_model_that_does_not_say_where_objects_stood_asks_its_config(tmp_path):
    ms.run("learn", objects=["dice"], epochs=1, positions=[[0.01, 1.52, 0]], out=tmp_path)
    assert ms.Memory.load(tmp_path)["dice"].origin == (0.01, 1.52, 0)
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {"index": arrays["index"].item().replace('"origin"', '"other"')})
    assert ms.Memory.load(tmp_path)["dice"].origin == (0.01, 1.52, 0)
    (tmp_path / "config.yaml").unlink()
    assert ms.Memory.load(tmp_path)["dice"].origin == (0, 1.5, 0)


def test_a_graphs_further_channels_are_stored(memory, tmp_path):
    child = replace(memory["banana"], features={"part": np.arange(len(memory["banana"]))})
    ms.Memory({"mug": replace(memory["mug"], inputs={1: child}), "banana": memory["banana"]}).save(tmp_path)
    loaded = ms.Memory.load(tmp_path)
    assert np.array_equal(loaded["mug"].inputs[1].features["part"], child.features["part"])
    assert np.array_equal(loaded["banana"].location, child.location) and not loaded["banana"].inputs


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["recognise", "base_config_10distinctobj_surf_agent"])
def test_the_stock_learner_wrapped_in_python_scores_as_it_does_itself(preset):
    wrapped = runpy.run_path(ROOT / "examples/wrapped_learner.py")["Wrapped"]
    settings = {"objects": ["bowl", "mug", "dice"], "epochs": 3, "pretraining.settings": {"epochs": 6}}
    settings["variant"] = "monty"  # A learner on its own has no views to check.
    arguments = {"variant": "monty", "neighbors": 5, "goal_distance": ms.load_config(preset).learner.goal_distance}
    stock, ours = (
        ms.run(preset, **settings, **each).rows for each in ({}, {"learner": {"name": wrapped, "args": arguments}})
    )
    compared = ("monty_step", "highest_evidence", "rotation_error", "primary_performance")
    same = [
        all(a[key] == pytest.approx(b[key], abs=1e-3) for key in compared) for a, b in zip(stock, ours, strict=True)
    ]
    assert sum(same) >= 6  # The two toss different coins when they choose a goal.
