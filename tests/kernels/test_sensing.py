import numpy as np
import pytest

import monty_sim as ms
from monty_sim.learner.percept import extract_record, lone_module
from tests import naive_model
from tests.worlds import LIBRARY, PROCEDURES, facing, random_worlds


def sensed(tmp_path, steps=400, **settings):
    """Each field of the percepts of one episode."""
    collection = {"steps": steps, "channels": [], "torch": False}
    ms.run(
        "data_collection", out=tmp_path, overwrite=True, **{"objects": ["bowl"], "collection": collection} | settings
    )
    saved = np.load(tmp_path / "episodes/000000.npz")
    return {key.removeprefix("percept."): saved[key][:, 0] for key in saved if key.startswith("percept.")}


def test_percepts_equal_their_plain_twin():
    for world in random_worlds(15, seed=3):
        seen, state, _ = ms.prepare(PROCEDURES, 1, world).world.step()
        ours = extract_record(
            lone_module(False, (), "monty"), seen["agent_id_0"]["patch"], state["agent_id_0"], "patch"
        )
        location, normal, curvatures, direction, hsv = naive_model.percept(seen, state)
        np.testing.assert_allclose(ours["location"], location, atol=1e-7)
        np.testing.assert_allclose(ours["pose_vectors"][0], normal, atol=1e-4)
        np.testing.assert_allclose(ours["principal_curvatures"], curvatures, atol=0.05, rtol=1e-3)
        np.testing.assert_allclose(ours["hsv"], hsv, atol=1e-12)
        assert not ours["pose_fully_defined"] or abs(ours["pose_vectors"][1] @ direction) > 0.9999


@pytest.mark.slow
def test_a_cylinder_curves_one_way_by_its_radius():
    seen, state, _ = facing(ms.Placement(LIBRARY["cylinder"], (0, 0, 0.1), scale=(0.05, 0.1, 1))).step()
    percept = ms.Percept.from_observation(seen, state, "patch")
    np.testing.assert_allclose(percept.principal_curvatures_log, [0, -np.log(21)], atol=0.15)
    np.testing.assert_allclose(np.abs(percept.pose_vectors), [[0, 0, 1], [0, 1, 0], [1, 0, 0]], atol=0.02)
    assert percept.pose_fully_defined
    assert ms.Percept.from_observation(*facing().step()[:2], "patch").pose_vectors is None


@pytest.mark.slow
def test_noise_has_its_stated_size(tmp_path):
    noise = {"location_noise": 0.002, "pose_noise": 2, "hsv_noise": 0.1, "curvature_noise": 0.1, "flip_chance": 0.2}
    clean, noisy = sensed(tmp_path, 1500), sensed(tmp_path, 1500, sensing=noise)
    gap = {key: noisy[key][clean["valid"]].astype(float) - clean[key][clean["valid"]] for key in clean}
    assert gap["location"].std() == pytest.approx(0.002, rel=0.06)
    assert gap["hsv"][:, 1:].std() == pytest.approx(0.1, rel=0.06)
    assert gap["principal_curvatures_log"].std() == pytest.approx(0.1, rel=0.06)
    assert np.degrees(gap["pose_vectors"].std()) == pytest.approx(2 * (2 / 3) ** 0.5, rel=0.06)
    assert np.abs(gap["pose_fully_defined"]).mean() == pytest.approx(0.2, abs=0.04)
    assert not gap["principal_curvatures"].any()


@pytest.mark.slow
def test_depth_noise_has_its_stated_size(tmp_path):
    blind = {"policy": "spiral", "agent.patch.zoom": 100, "objects": ["box"], "scale": 0.17, "positioning": []}
    blind |= {"rotations": [[0, 0, 0]], "policy.turn_degrees": 0.1}
    clean, noisy = sensed(tmp_path, **blind), sensed(tmp_path, **blind, sensing={"depth_noise": 0.001})
    assert (noisy["location"] - clean["location"])[:, 2].std() == pytest.approx(0.001, rel=0.12)


@pytest.mark.slow
def test_the_distance_filter_passes_what_moved_far_enough(tmp_path):
    percepts, last, expected = sensed(tmp_path, sensing={"filter": "distance"}), None, []
    for location, valid in zip(percepts["location"], percepts["valid"], strict=True):
        expected.append(valid and (last is None or np.linalg.norm(location - last) > 0.01))
        last = location if expected[-1] else last
    assert percepts["processed"].tolist() == expected and 0 < sum(expected) < percepts["valid"].sum()


@pytest.mark.slow
def test_the_full_filter_passes_one_in_21_where_nothing_changes(tmp_path):
    flat = {"objects": ["box"], "scale": 0.17, "rotations": [[0, 0, 0]], "policy.turn_degrees": 0.1}
    percepts = sensed(tmp_path, 100, sensing={"filter": "full"}, **flat)
    assert np.flatnonzero(percepts["processed"]).tolist() == [0, 21, 42, 63, 84]


@pytest.mark.slow
@pytest.mark.parametrize("field", ["location", "pose_vectors", "hsv", "principal_curvatures_log"])
def test_a_percept_with_nan_is_refused_by_name(field):
    fields = {"location": np.zeros(3), "pose_vectors": np.eye(3), "hsv": np.zeros(3)}
    fields["principal_curvatures_log"] = np.zeros(2)
    with pytest.raises(ms.InputError, match=f"{field}.*NaN"):
        ms.Percept(**fields | {field: fields[field] * np.nan})
