"""Modules that take other modules' answers as input."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.memory.graph import message_graph
from monty_sim.memory.monty_import import read_monty_model
from tests.learner.test_beliefs import TOLERANCE, fields, percept
from tests.naive_model import random_graph

pytestmark = pytest.mark.slow

MODULES = [{"voters": []}, {"patch": {"zoom": 5}, "inputs": [0], "voters": []}]
SMALL = {"objects": ["mug", "banana"], "epochs": 2, "modules": MODULES, "pretraining.settings": {"epochs": 3}}
SMALL["rotations"] = [[0, 0, 0], [0, 90, 0]]  # Two of the three that are learned.


def id_of(name):
    return int(hashlib.sha256(name.encode()).hexdigest()[:6], 16)


def model_in(recording, has_inputs=True):
    """Each module's graphs, as benchmarks/monty/record_beliefs.py stores them."""
    names, heard = recording["objects"].tolist(), recording["inputs"]
    nodes = iter(np.split(recording["nodes"], np.cumsum(recording["sizes"])[:-1]))
    memories = [
        {name: ms.Graph(*fields(rows)) for name in names if len(rows := next(nodes))} for _ in recording["sizes"]
    ]
    for key in np.unique(heard[:, :3], axis=0).astype(int).tolist() if has_inputs else ():
        (parent, child, index), rows = key, heard[(heard[:, :3] == key).all(axis=1), 3:]
        titles = "location", "pose_vectors", "pose_fully_defined", "object_id"
        graph = message_graph(dict(zip(titles, np.split(rows, [3, 12, 13], axis=1), strict=True)))
        known = memories[parent][names[index]]
        memories[parent][names[index]] = replace(known, inputs=known.inputs | {child: graph})
    return memories


def replay(inputs):
    """Of benchmarks/monty/record_hierarchy.sh."""
    recording = dict(np.load(Path(__file__).parents[1] / "data" / "beliefs_hierarchy.npz"))
    memories = model_in(recording, bool(inputs))
    settings = {"neighbors": 5, "tolerances": (0.1, 1, 1, 1, 1), "x_percent_threshold": 10, "min_steps": 3}
    modules = [{"voters": []}, {"voters": [], "inputs": inputs, "learner": {"object_evidence_threshold": 60}}]
    settings["variant"] = "monty"
    group, steps, last = ms.LearnerGroup(memories, modules=modules, object_evidence_threshold=5, **settings), [], None
    for episode, rows in zip(recording["episode"], recording["percepts"], strict=True):
        if episode != last:
            group.reset()
        group.step([percept(row) for row in rows])
        steps.append(
            ([list(each.evidence.values()) for each in group.modules], [each.state or "" for each in group.modules])
        )
        last = episode
    return recording, *map(np.array, zip(*steps, strict=True))


def test_a_parent_and_its_child_hold_montys_beliefs():
    recording, evidence, states = replay([0])
    np.testing.assert_allclose(evidence, recording["evidence"], atol=TOLERANCE, rtol=0)
    np.testing.assert_array_equal(states, recording["state"])
    assert evidence[:, 1].max() > replay([])[1][:, 1].max() + 5  # The messages matter.


def test_montys_model_of_that_hierarchy_is_imported():
    """It is the script's model.pt, with its members compressed."""
    data = Path(__file__).parents[1] / "data"
    children, parents = read_monty_model(data / "hierarchy_model.pt")
    heard = [graph.inputs[0] for graph in parents.values()]
    columns = [
        np.column_stack([each.location, each.pose_vectors.reshape(-1, 9), each.features["object_id"]]) for each in heard
    ]
    expected = np.delete(np.load(data / "beliefs_hierarchy.npz")["inputs"], [0, 1, 2, 15], axis=1)
    np.testing.assert_allclose(np.vstack(columns), expected, atol=1e-6)
    assert not any(graph.inputs for graph in children.values())


@pytest.fixture(scope="module")
def learned():
    return ms.MontyObjectRecognitionExperiment(**SMALL).memories


def test_an_evaluation_learns_children_and_then_parents(learned, tmp_path):
    children, parents = learned
    assert set(parents) == set(SMALL["objects"])
    for name, graph in parents.items():
        heard = graph.inputs[0]
        assert not children[name].inputs and np.median(heard.features["object_id"]) == id_of(name)
        assert np.linalg.norm(heard.location.mean(axis=0) - graph.origin) < 0.06
    rows = ms.run(**SMALL, learner={"deciders": [1]}, out=tmp_path).rows
    assert [row["most_likely_object"] for row in rows] == SMALL["objects"] * 2
    stored = {key: SMALL[key] for key in ("objects", "epochs", "modules", "rotations")} | {"model": tmp_path}
    assert ms.run(**stored, learner={"deciders": [1]}, batch_size=1).rows == rows


def test_stages_can_be_run_by_hand(tmp_path):
    settings = {"objects": ["mug"], "epochs": 2, "modules": [{}, {"inputs": [0]}]}
    with pytest.raises(ms.InputError, match=r"module 0, which must be learned first: run with supervised=\[0\]"):
        ms.run("learn", **settings)
    ms.run("learn", **settings, supervised=[0], out=tmp_path / "child")
    ms.run("learn", **settings, supervised=[1], model=tmp_path / "child", out=tmp_path / "parent")
    before, after = (ms.Memory.load(tmp_path / name)["mug"] for name in ("child", "parent"))
    assert np.array_equal(before.location, after.location) and not ms.Memory.load(tmp_path / "child", 1)
    assert len(ms.Memory.load(tmp_path / "parent", 1)["mug"].inputs[0]) > 20


def test_bad_wiring_is_refused(learned):
    with pytest.raises(ms.InputError, match="cycle: 0 to 1 to 0"):
        ms.load_config(modules=[{"inputs": [1]}, {"inputs": [0]}])
    with pytest.raises(ms.InputError, match="modules.1.inputs names module 2"):
        ms.load_config(modules=[{}, {"inputs": [2]}])
    with pytest.raises(ms.InputError, match="input from module 0, which has no model"):
        ms.LearnerGroup([{}, learned[1]], modules=[{}, {"inputs": [0]}])
    with pytest.raises(ms.InputError, match="input from module 0, which this run's lacks"):
        ms.LearnerGroup(learned)


def gains(is_on_object=True, **fixes):
    """What a perfect percept and message add to an object with the child's channel, and to one without."""
    graph = replace(random_graph(np.random.default_rng(0), 60, 0.1), pose_fully_defined=np.ones(60))
    heard = {"location": graph.location, "pose_vectors": [np.eye(3)] * 60, "pose_fully_defined": np.ones(60)}
    parts = {
        "whole": replace(graph, inputs={0: message_graph(heard | {"object_id": [id_of("part")] * 60})}),
        "plain": graph,
    }
    modules = [{"voters": []}, {"voters": [], "inputs": [0]}]
    settings = {"variant": "monty", "fixes": fixes, "min_steps": 3, "required_symmetry_evidence": 99}
    group = ms.LearnerGroup([{"part": graph}, parts], modules=modules, **settings)
    for node in range(10):
        own = ms.Percept(
            *(
                each[node]
                for each in (graph.location, graph.pose_vectors, np.ones(60), graph.hsv, graph.principal_curvatures_log)
            )
        )
        before = group.modules[1].evidence
        group.step([own if is_on_object or node < 9 else None, own])
    after = group.modules[1].evidence
    assert group.modules[0].state == "match"
    return pytest.approx([after[name] - before[name] for name in parts], abs=0.01)


def test_each_channel_adds_its_evidence():
    assert gains() == [4, 2]
