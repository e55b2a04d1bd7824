"""The fast variant, and the settings that it rests on."""

from dataclasses import replace

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.config.loading import dump_config
from monty_sim.experiments.pretrained import pretraining_config
from tests.naive_model import random_graph

NOISY = "randrot_noise_10distinctobj_dist_agent"


def percept_at(graph, node):
    fields = graph.location, graph.pose_vectors, graph.pose_fully_defined, graph.hsv, graph.principal_curvatures_log
    return ms.Percept(*(each[node] for each in fields))


def listed(learner):
    return {name for name, found in learner.hypotheses.items() if len(found.evidence)}


@pytest.mark.parametrize("seed", range(5))
def test_a_burst_goes_to_the_objects_with_the_likeliest_features(seed):
    rng = np.random.default_rng(seed)
    graphs = {str(index): random_graph(rng, 128, 0.1) for index in range(12)}
    learner, percept = ms.EvidenceLearner(graphs, shortlist=4), percept_at(graphs["0"], 0)
    learner.step(percept)

    def likelihood(name):
        stored = np.hstack([graphs[name].hsv, graphs[name].principal_curvatures_log])
        gaps = np.abs(stored - [*percept.hsv, *percept.principal_curvatures_log])
        gaps[:, 0] = np.minimum(gaps[:, 0], 1 - gaps[:, 0])
        fits = np.maximum(1 - gaps / [0.1, 0.2, 0.2, 1, 1], 0) @ [0.4, 0.1, 0.1, 0.2, 0.2]
        return np.mean((1 + fits) ** 16)

    assert listed(learner) == set(sorted(graphs, key=likelihood)[-4:])


def test_a_burst_moves_on_to_objects_that_are_as_likely():
    graph = random_graph(np.random.default_rng(0), 128, 0.1)
    learner = ms.EvidenceLearner({str(index): replace(graph) for index in range(6)}, shortlist=2)
    for node in range(3):
        learner.step(percept_at(graph, node))
        assert len(listed(learner)) == 2 * (node + 1)


@pytest.mark.parametrize("grace", [2, 5])
def test_a_failing_hypothesis_lasts_for_its_grace(grace):
    graph = random_graph(np.random.default_rng(0), 128, 0.1)
    learner = ms.EvidenceLearner({"a": graph}, grace_steps=grace, burst_steps=2, burst_trigger_slope=-2)
    counts = []
    for step in range(grace + 1):
        learner.step(replace(percept_at(graph, 0), location=[step, 0, 0]))
        counts.append(len(learner.hypotheses["a"].evidence))
    assert counts == [50, *[100] * (grace - 1), 50]  # Each step of the burst adds 50.


def test_the_variant_can_be_stored_and_undone_and_shares_the_corrected_model(tmp_path):
    usual, fast = (ms.load_config(NOISY, variant=variant) for variant in ("monty", "fast"))
    (tmp_path / "fast.yaml").write_text(dump_config(fast))
    assert fast.learner.shortlist and ms.load_config(tmp_path / "fast.yaml", variant="monty") == usual
    assert ms.load_config(fast, variant="improved") == ms.load_config(NOISY, variant="improved")
    assert pretraining_config(fast) == pretraining_config(ms.load_config(NOISY, variant="corrected"))


@pytest.mark.slow
def test_it_recognises_whatever_the_batch():
    settings = {"variant": "fast", "epochs": 1, "learner.shortlist": 4}
    rows = ms.run(**settings).rows
    assert [row["most_likely_object"] for row in rows] == [row["object"] for row in rows]
    assert ms.run(**settings, batch_size=1).rows == rows
