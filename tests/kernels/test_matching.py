import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.match.index import list_candidates
from monty_sim.memory.graph import FIELDS
from tests import naive_model
from tests.naive_model import random_graph


def walk(graph, nodes, turn, rng=None):
    """Percepts of a graph's nodes, turned about the origin and, given `rng`, disturbed."""
    for node in nodes:
        location, vectors, defined, hsv, curvatures = (getattr(graph, name)[node] for name in FIELDS)
        shift = 0 if rng is None else rng.normal(0, 0.002, 3)
        tilt = turn if rng is None else Rotation.from_rotvec(rng.normal(0, 0.1, 3)) * turn
        yield ms.Percept(
            turn.apply(location.astype(float)) + shift, tilt.apply(vectors.astype(float)), defined, hsv, curvatures
        )


@pytest.mark.parametrize("seed", range(10))
def test_evidence_equals_its_plain_twin(seed):
    rng = np.random.default_rng(seed)
    graphs = {"a": random_graph(rng, 1 + 37 * seed), "b": random_graph(rng, 50, size=0.01 + 0.03 * seed)}
    percepts = list(walk(graphs["a"], rng.integers(len(graphs["a"]), size=8), Rotation.random(rng=rng), rng))
    learner, history = ms.EvidenceLearner(graphs, neighbors=1 + 2 * seed, burst_sampling=False), []
    for percept in percepts:
        learner.step(percept)
        history.append(list(learner.evidence.values()))
    expected = [naive_model.evidence(graph, percepts, 1 + 2 * seed) for graph in graphs.values()]
    np.testing.assert_allclose(np.transpose(history), expected, atol=1e-3)


@pytest.mark.parametrize(("count", "size", "neighbors"), [(2000, 0.02, 10), (500, 0.1, 1), (70_000, 0.4, 5)])
def test_a_cell_lists_the_nearest_nodes_of_every_place_in_it(count, size, neighbors):
    rng, cell = np.random.default_rng(count), 0.005
    nodes, places = rng.uniform(3 * cell, size + 3 * cell, (count, 3)), rng.uniform(0, size + 6 * cell, (3000, 3))
    in_cells, shape = np.pad(nodes / cell, ((0, 0), (0, 1))).astype(np.float32), (round(size / cell) + 6,) * 3
    starts, steps = list_candidates(in_cells, 2.0, neighbors, np.zeros(shape, np.int32))
    nearest = KDTree(nodes).query(places, range(1, neighbors + 1), distance_upper_bound=2 * cell)[1]
    homes = np.ravel_multi_index((places // cell).astype(int).T, shape)
    for home, wanted in zip(homes, nearest, strict=True):
        assert set(wanted) <= {*steps[starts[home] : starts[home + 1]].cumsum(), count}
    assert len(steps) < len(list_candidates(in_cells, 2.0, count, np.zeros(shape, np.int32))[1])


@pytest.mark.parametrize("threshold", ["all", "mean", "median", "80%", 0.5])
def test_a_turned_graph_is_recognised_with_its_rotation(threshold):
    rng = np.random.default_rng(1)
    graphs, turn = {name: random_graph(rng, 200, 0.1) for name in "abc"}, Rotation.random(rng=rng)
    learner = ms.EvidenceLearner(ms.Memory(graphs), burst_sampling=threshold == "all", evidence_threshold=threshold)
    assert learner.possible_matches == list("abc") and learner.most_likely is None
    states = []
    for percept in walk(graphs["b"], np.flatnonzero(graphs["b"].pose_fully_defined)[:21], turn):
        learner.step(percept)
        states.append(learner.state)
    assert states == [None] * 20 + ["match"] and learner.possible_matches == ["b"]
    np.testing.assert_allclose(learner.most_likely.rotation, turn.as_matrix(), atol=1e-5)
    learner.reset()
    assert learner.state is None and learner.evidence["b"] == -np.inf


def test_what_fits_nothing_is_no_match():
    rng = np.random.default_rng(2)
    learner = ms.EvidenceLearner({"a": random_graph(rng, 40)}, burst_sampling=False)
    for percept in walk(random_graph(rng, 5, size=1000), range(5), Rotation.identity()):
        learner.step(percept)
    assert (learner.state, learner.possible_matches) == ("no_match", [])


def test_modules_vote_by_name_whatever_their_order():
    rng = np.random.default_rng(3)
    graphs = {name: random_graph(rng, 60) for name in "ab"}
    percept = next(walk(graphs["b"], [7], Rotation.identity()))
    group = ms.LearnerGroup([graphs, {"b": graphs["b"]}])
    group.step([percept, percept])
    assert [module.evidence["b"] for module in group.modules] == pytest.approx([2, 2])


def test_bad_settings_and_graphs_are_refused():
    graph = random_graph(np.random.default_rng(0), 5)
    with pytest.raises(ms.InputError, match="neighbors"):
        ms.EvidenceLearner({"a": graph}, neighbors=0)
    with pytest.raises(ms.InputError, match="did you mean 'learner.burst_sampling'"):
        ms.EvidenceLearner({"a": graph}, burst_sampeling=False)
    with pytest.raises(ms.InputError, match="hsv must have shape"):
        ms.Graph(graph.location, graph.pose_vectors, graph.pose_fully_defined, graph.hsv[1:], graph.hsv[:, :2])
