"""Objects at other sizes than they were learned at."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests.worlds import LIBRARY

SIZES = (0.6, 1.6)
SMALL = {"objects": ["mug", "banana", "potted_meat_can"], "epochs": 4, "resize": SIZES}
TURN, POSITION = Rotation.from_euler("xyz", [20, 50, 110], degrees=True).as_matrix(), np.array([0.1, 1.4, -0.2])


def log_curvature(curvature):
    return np.sign(curvature) * np.log1p(np.abs(curvature))


def blob(count=600, seed=0):
    """An ellipsoid's nodes, with their true normals, and with random directions, colours and curvatures."""
    rng, radii = np.random.default_rng(seed), np.array([0.03, 0.05, 0.08])
    ways = Rotation.random(count, rng=rng).apply([0, 0, 1])
    normals = ways / radii / np.linalg.norm(ways / radii, axis=1, keepdims=True)
    first = np.cross(normals, rng.normal(size=(count, 3)))
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    poses, curvatures = np.stack([normals, first, np.cross(normals, first)], axis=1), rng.normal(0, 40, (count, 2))
    return ms.Graph(ways * radii, poses, np.ones(count), rng.random((count, 3)), log_curvature(curvatures))


def percept_at(graph, node, scale):
    """What is sensed at a node, where the object is turned, moved and resized."""
    logs = graph.principal_curvatures_log[node].astype(float)
    return ms.Percept(
        location=POSITION + scale * TURN @ graph.location[node],
        pose_vectors=graph.pose_vectors[node] @ TURN.T,
        pose_fully_defined=True,
        hsv=graph.hsv[node],
        principal_curvatures_log=log_curvature(np.sign(logs) * np.expm1(np.abs(logs)) / scale),
    )


def fed(memory, scale, steps, **settings):
    learner, graph = ms.EvidenceLearner(memory, **settings), next(iter(memory.values()))
    for node in range(steps):
        learner.step(percept_at(graph, node, scale))
    return learner


@pytest.mark.parametrize("scale", [0.7, 1.4])
def test_a_scale_divides_the_movement_and_multiplies_the_curvature(scale):
    """The true hypothesis gains all of the 2 a step, but for its prior and an approximation of the logarithms."""
    memory, settings = {"blob": blob()}, {"scales": (scale, scale), "burst_sampling": False}
    before, after = (fed(memory, scale, steps, **settings) for steps in (1, 11))
    prior = (0.05 if scale < 1 else 0.4) * abs(np.log(scale))
    assert (after.evidence["blob"] - before.evidence["blob"]) / 10 == pytest.approx(2 - prior, abs=0.01)
    guess = after.most_likely
    np.testing.assert_allclose(
        [guess.scale, *guess.position, *guess.rotation.flat], [scale, *POSITION, *TURN.flat], atol=1e-4
    )
    np.testing.assert_allclose(
        after.hypotheses["blob"].location[after.hypotheses["blob"].evidence.argmax()],
        memory["blob"].location[10],
        atol=1e-5,
    )


@pytest.mark.parametrize("scale", [0.63, 0.9, 1.27, 1.55])
def test_refinement_finds_a_scale_between_those_that_were_tried(scale):
    learner = fed({"blob": blob(), "other": blob(seed=1)}, scale, 40, scales=SIZES)
    assert learner.state == "match" and learner.most_likely.object == "blob"
    assert learner.most_likely.scale == pytest.approx(scale, rel=0.01)
    np.testing.assert_allclose(learner.most_likely.position, POSITION, atol=0.001)


@pytest.mark.parametrize(("scale", "name"), [(1.0, "blob"), (1.05, "blob"), (1.4, "large"), (1.33, "large")])
def test_of_one_shape_at_two_sizes_the_nearer_wins(scale, name):
    graph = blob()
    logs = log_curvature(
        np.sign(graph.principal_curvatures_log) * np.expm1(np.abs(graph.principal_curvatures_log)) / 1.4
    )
    memory = {"blob": graph, "large": replace(graph, location=1.4 * graph.location, principal_curvatures_log=logs)}
    assert fed(memory, scale, 40, scales=SIZES).most_likely.object == name


def test_without_scales_the_scale_is_one():
    assert fed({"blob": blob()}, 1.0, 5).most_likely.scale == 1 and "true_scale" not in ms.run(epochs=1).rows[0]


def test_sizes_are_log_uniform_and_no_pretraining_sees_them():
    resized, plain = (
        ms.MontyObjectRecognitionExperiment(**SMALL | {"epochs": 100, "resize": each}) for each in (SIZES, None)
    )
    factors = [resized.episode(number).target.scale[0] for number in range(300)]
    np.testing.assert_allclose(
        np.quantile(np.log(factors), [0, 0.25, 0.5, 1]),
        np.log(0.6) + np.log(1.6 / 0.6) * np.array([0, 0.25, 0.5, 1]),
        atol=0.06,
    )
    assert resized.episode(7).rotation == plain.episode(7).rotation
    np.testing.assert_equal(resized.memories[0]["mug"].location, plain.memories[0]["mug"].location)
    with pytest.warns(UserWarning, match="resize has no effect"):
        assert ms.MontySupervisedObjectPretrainingExperiment(resize=SIZES).episode(0).target.scale == (1, 1, 1)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ({"variant": "monty"}, {"agents": [{}, {"kind": "surface"}]})
        ),
    ],
)
def test_a_run_names_sizes_and_places_resized_objects(settings):
    results = ms.run(**SMALL | settings, learner={"scales": SIZES})
    assert results.summary["correct_percent"] == 100 and results.summary["median_scale_error_percent"] < 3
    assert results.summary["median_position_error_metres"] < 0.003
    assert np.median([abs(row["most_likely_scale"] / row["true_scale"] - 1) for row in results.rows]) < 0.03
    assert results.rows[5:6] == ms.run(**SMALL | settings, learner={"scales": SIZES}, episodes=[5]).rows


def test_a_learner_without_scales_is_scored_as_if_it_said_one():
    row = next(row for row in ms.run(**SMALL).rows if row["scale_error_percent"])
    assert row["most_likely_scale"] == 1 and row["scale_error_percent"] == pytest.approx(
        100 * abs(1 / row["true_scale"] - 1), abs=0.02
    )


def keep_large(space):
    for i in range(len(space.evidence)):
        space.keep[i] = space.scale[i] > 1.2


@pytest.mark.slow
def test_an_update_reads_each_hypothesiss_scale():
    assert fed({"blob": blob()}, 0.7, 8, scales=SIZES, update=keep_large).most_likely.scale > 1.2


@pytest.mark.slow
def test_a_survey_sizes_its_objects():
    results = ms.run("survey_table", **SMALL | {"epochs": 2}, survey={"count": 3}, learner={"scales": SIZES})
    assert results.summary["found_percent"] == 100
    assert max(abs(each["scale"] / each["true_scale"] - 1) for each in results.answers if each["object"]) < 0.05


@pytest.mark.slow
def test_a_frame_gives_the_scale(tmp_path):
    ms.run("learn", objects=SMALL["objects"], out=tmp_path)
    factors, things = dict(zip(SMALL["objects"], (1.4, 0.75, 1.0), strict=True)), []
    for name, factor in factors.items():
        kept = {
            key: getattr(LIBRARY[name].mesh, key)
            for key in ("faces", "normals", "uv", "colors", "materials", "face_materials")
        }
        things.append(ms.WorldObject(name, ms.Mesh(LIBRARY[name].mesh.vertices * factor, **kept)))
    frame, truth = ms.tabletop(things, 3, noise=0, touching=0)
    answers = ms.recognise(frame, ms.Memory.load(tmp_path), [each.mask for each in truth], scales=SIZES)
    for true, answer in zip(truth, answers, strict=True):
        assert answer.object == true.object and answer.scale == pytest.approx(factors[true.object], rel=0.06)
        assert np.linalg.norm(answer.position - true.position) < 0.01
    with pytest.raises(ms.InputError, match="scales must be the least and then the greatest"):
        ms.recognise(frame, ms.Memory.load(tmp_path), scales=(2, 1))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"resize": [1.6, 0.6]}, "the least and then the greatest"),
        ({"learner.scales": [0, 1]}, "greater than or equal to 0.1"),
        ({"learner.scales": 2}, "learner.scales"),
        ({"learner.scales": SIZES, "mode": "train"}, "learner.scales is for evaluating"),
        ({"learner.scales": SIZES, "device": "cuda"}, "device=cuda cannot run learner.scales"),
    ],
)
def test_bad_sizes_are_refused(settings, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.run(**SMALL | settings)
