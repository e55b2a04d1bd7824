import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.sense.percept import PERCEPT
from monty_sim.config.sections import LearningSettings
from monty_sim.learner.network import Network
from monty_sim.memory import archive, grid
from monty_sim.memory.graph import FIELDS
from monty_sim.memory.supervised import extended
from tests import naive_model
from tests.naive_model import random_graph
from tests.worlds import LIBRARY


def records(graph):
    percepts = Network(ms.load_config()).named(np.zeros(len(graph), PERCEPT))
    for name in FIELDS:
        percepts[name] = getattr(graph, name)
    return percepts


@pytest.mark.parametrize("seed", range(4))
def test_thinning_equals_its_plain_twin(seed):
    graph, settings = random_graph(np.random.default_rng(seed), 500), LearningSettings(normal_degrees=90, hue=0.3)
    first = extended(None, records(graph)[: 1 + 100 * seed], settings)
    thinned = extended(first, records(graph)[1 + 100 * seed :], settings)
    np.testing.assert_array_equal(thinned.location, graph.location[naive_model.thinned(graph, 0.01)])
    assert len(thinned) < 400


@pytest.mark.parametrize("preset", ["learn", "only_surf_agent_training_10obj"])
def test_two_positions_and_rotations_give_one_aligned_model(tmp_path, preset):
    poses = {"positions": [[0, 1.5, 0], [0.05, 1.5, 0]], "rotations": [[0, 0, 0], [20, 90, 0]], "epochs": 2}
    ms.run(preset, objects=["mug"], out=tmp_path, **poses, **{"limits.max_exploratory_steps": 200})
    memory = ms.Memory.load(tmp_path)
    distances = KDTree(LIBRARY["mug"].mesh.vertices + [0, 1.5, 0]).query(memory["mug"].location)[0]
    assert list(memory) == ["mug"] and len(distances) > 50 and distances.max() < 0.004


def voxel_fields(location, turns, hue):
    count = len(turns)
    return {
        "location": np.tile(location, (count, 1)),
        "pose_vectors": Rotation.from_euler("x", np.array(turns)[:, None], degrees=True).as_matrix(),
        "pose_fully_defined": np.ones(count),
        "hsv": np.column_stack([hue, np.ones((count, 2))]),
        "principal_curvatures_log": np.zeros((count, 2)),
    }


def test_a_voxel_averages_and_then_blends():
    settings = LearningSettings()
    first = grid.updated(None, voxel_fields([0.001, 0, 0], [10, 200, 15], [0.9, 0.1, 0.0]), settings)
    np.testing.assert_allclose(np.cos(2 * np.pi * first.fields["hsv"][0, 0]), 1)
    before = Rotation.from_matrix(first.fields["pose_vectors"][0])
    np.testing.assert_allclose(before.as_rotvec(degrees=True), [15, 0, 0], atol=1e-9)  # 200 is 20 the other way.

    second = grid.updated(first, voxel_fields([0.002, 0, 0], [75], [0.2]), settings)
    expected = Rotation.from_euler("x", [[15], [75]], degrees=True).mean([3, 1]).as_matrix()
    np.testing.assert_allclose(second.fields["pose_vectors"], [expected], atol=1e-9)
    np.testing.assert_allclose(second.fields["location"], [[0.0015, 0, 0]])
    assert second.visits.tolist() == [4]
    assert grid.updated(second, voxel_fields([0.2, 0, 0], [0], [0]), settings) is second


@pytest.fixture
def saved(tmp_path):
    ms.Memory({"=é a": random_graph(np.random.default_rng(0), 30)}, {"=é a": ["x", "y"]}).save(tmp_path)
    return tmp_path / "model.npz"


def test_a_model_comes_back_as_it_was(saved):
    memory, graph = ms.Memory.load(saved.parent), random_graph(np.random.default_rng(0), 30)
    assert memory.targets == {"=é a": ("x", "y")}
    assert all(np.array_equal(getattr(memory["=é a"], name), getattr(graph, name)) for name in FIELDS)


@pytest.mark.parametrize(("length", "cause"), [(0, "empty"), (3, "truncated"), (900, "truncated"), (-9, "truncated")])
def test_a_cut_model_is_refused(saved, length, cause):
    saved.write_bytes(saved.read_bytes()[:length])
    with pytest.raises(ms.InputError, match=cause):
        ms.Memory.load(saved.parent)


def test_models_that_do_not_fit_are_refused(saved):
    with pytest.raises(ms.InputError, match="built for 1 learning module.*has 5"):
        ms.run("randrot_noise_10distinctobj_5lms_dist_agent", model=saved.parent)
    np.savez(saved, **dict(np.load(saved)) | {"version": archive.MODEL_VERSION + 1})
    with pytest.raises(ms.InputError, match="version 3"):
        ms.Memory.load(saved.parent)
    with pytest.raises(ms.InputError, match="no model at"):
        ms.Memory.load(saved.parent / "elsewhere")
