"""`ms.recognise`, and the kernels under it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.frames.fitting import CANDIDATE, fit
from monty_sim.frames.matching import ROUNDS, Matcher, Sample
from monty_sim.frames.shapes import points_of, shape_of, spread
from monty_sim.frames.view import view_of

NAMES = ["mug", "bowl", "potted_meat_can", "mustard_bottle", "banana"]
K = np.array([[500.0, 3, 150], [0, 520, 110], [0, 0, 1]])


@pytest.fixture(scope="module")
def memory():
    return ms.MontyObjectRecognitionExperiment(objects=NAMES).memories[0]


def ball(centre, radius):
    """A frame of a red ball before a wall, and its mask."""
    rays = np.stack([*np.indices((240, 320))[::-1], np.ones((240, 320))], axis=-1) @ np.linalg.inv(K).T
    a, b = np.vecdot(rays, rays), rays @ centre
    square = b * b - a * (centre @ centre - radius**2)
    depth = np.where(square > 0, (b - np.sqrt(np.abs(square))) / a, 2 * centre[2])
    return ms.Frame(depth, np.full((240, 320, 3), (200, 0, 0), np.uint8), K), square > 0


def ball_graph(radius, count=1500):
    turns = Rotation.random(count, rng=0).as_matrix()
    return ms.Graph(radius * turns[:, 0], turns, np.zeros(count), [(0, 1, 0.8)] * count, np.full((count, 2), -3))


@pytest.mark.parametrize("distance", [0.3, 1.2])
def test_percepts_of_a_ball_are_its_own_at_any_range(distance):
    centre = np.array([0.1, -0.05, 1]) * distance
    frame, mask = ball(centre, 0.05)
    percepts = Matcher(ms.Memory({"ball": ball_graph(0.05)})).sense(view_of(frame), mask)
    whole = percepts[percepts["object_coverage"] == 1]
    np.testing.assert_allclose(np.linalg.norm(whole["location"] - centre, axis=1), 0.05, atol=2e-4)
    assert len(whole) > 50 and np.vecdot(whole["pose_vectors"][:, 0], whole["location"] - centre).min() > 0.0495
    np.testing.assert_allclose(whole["principal_curvatures"], -20, rtol=0.1)


def test_spreading_equals_its_plain_twin():
    points = np.random.default_rng(0).normal(size=(200, 3))
    order = spread(points, 30).tolist()
    assert all(order[k] == cdist(points, points[order[:k]]).min(axis=1).argmax() for k in range(1, 30))


@pytest.mark.parametrize("seed", range(3))
def test_fitting_recovers_a_known_pose(memory, seed):
    rng, graph = np.random.default_rng(seed), memory["mustard_bottle"]
    turn, layout, candidate = Rotation.random(rng=rng), shape_of(graph), np.zeros(1, CANDIDATE)
    location, normal = graph.location[::5] - graph.origin, np.array(graph.pose_vectors[::5, 0])
    points = points_of(turn.apply(location), turn.apply(normal), graph.hsv[::5])
    start = Rotation.from_rotvec(rng.normal(0, 0.1, 3)) * turn
    candidate["rotation"], candidate["position"] = (
        start.as_matrix(),
        rng.normal(0, 0.005, 3) - start.apply(graph.origin),
    )
    fit(candidate, layout.records, points, np.geomspace(0.03, 0.003, 15))
    found = graph.location[::5] @ candidate["rotation"][0].T + candidate["position"]
    assert np.abs(found - points[:, :3]).max() < 0.001


def test_surface_that_should_show_and_does_not_is_absent():
    centre, matcher = np.array([0, 0, 0.4]), Matcher(ms.Memory({"ball": ball_graph(0.05)}))
    frame, mask = ball(centre, 0.05)
    left, candidate = mask & (np.arange(320) < 150), np.zeros(1, CANDIDATE)
    candidate["rotation"], candidate["position"] = np.eye(3), centre
    for other_depth, expected in ((0.8, [0.5, 0.5, 0]), (0.2, [0.5, 0, 0.5])):  # Where the right half should be.
        view = view_of(ms.Frame(np.where(left, frame.depth, other_depth), frame.rgb, K))
        (found,) = matcher.narrowed(candidate, Sample(view, matcher.sense(view, left), left), ROUNDS[-1:])
        np.testing.assert_allclose([found["seen"], found["absent"], found["hidden"]], expected, atol=0.1)
        assert found["fit"] > 0.95


def test_size_tells_balls_apart_and_what_fits_nothing_has_no_name(memory):
    centre = np.array([0.02, 0, 0.5])
    frame, mask = ball(centre, 0.05)
    (found,) = ms.recognise(frame, {f"{size}": ball_graph(size / 1000) for size in (40, 50, 60)}, [mask])
    assert found.object == "50" and np.abs(found.position - centre).max() < 0.002
    (found,) = ms.recognise(frame, {"banana": memory["banana"]}, [mask])
    assert (found.object, found.rotation, found.position) == (None, None, None)
    assert ms.recognise(ms.Frame(frame.depth * ~mask, frame.rgb, K), memory, [mask])[0].object is None


@pytest.mark.parametrize("seed", [1000, 1001])
def test_objects_on_a_table_are_named_and_placed_with_and_without_masks(memory, seed):
    frame, truth = ms.tabletop(NAMES, 4, seed, touching=1)
    shown = [each for each in truth if each.visible > 0.6]
    masked, free = ms.recognise(frame, memory, [each.mask for each in shown]), ms.recognise(frame, memory)
    assert len(shown) >= 3 and {each.object for each in free} <= {each.object for each in truth}
    for answers in (masked, free):
        places = {each.object: each.position for each in answers}
        assert all(np.linalg.norm(places[each.object] - each.position) < 0.015 for each in shown)


@ms.feature(tolerance=0.3)
def redness(patch):
    return patch.rgba[:, :, 0].mean() / 255


def test_a_feature_decides_between_objects_that_are_otherwise_alike():
    (frame, mask), graph = ball(np.array([0, 0, 0.5]), 0.05), ball_graph(0.05)
    for order in (1, -1):
        memory = {
            f"{level}": replace(graph, features={"redness": [level] * len(graph)}) for level in (0.6, 0.78)[::order]
        }
        assert ms.recognise(frame, memory, [mask], features=[redness])[0].object == "0.78"


def test_a_memory_with_features_needs_their_functions():
    memory = ms.MontyObjectRecognitionExperiment(objects=NAMES[:2], sensing={"features": [redness]}).memories[0]
    frame, (truth,) = ms.tabletop(["mug"], 1, 1000)
    assert ms.recognise(frame, memory, [truth.mask], features=[redness])[0].object == "mug"
    with pytest.raises(ms.InputError, match="has the feature redness"):
        ms.recognise(frame, memory, [truth.mask])


def test_bad_masks_are_named_and_odd_frames_find_nothing(memory):
    frame, mask = ball(np.array([0, 0, 0.5]), 0.05)
    labels = mask + 2 * np.eye(240, 320, dtype=int)
    for masks, said in (
        ([mask, mask & False], "mask 1 is empty"),
        ([mask.T], "size"),
        (mask, "list"),
        ([labels], "several"),
    ):
        with pytest.raises(ms.InputError, match=said):
            ms.recognise(frame, memory, masks)
    for depth in (np.ones((240, 320)), np.ones((1, 1)), np.eye(9, 7), np.random.default_rng(0).uniform(1, 9, (60, 80))):
        assert ms.recognise(ms.Frame(depth, np.zeros((*depth.shape, 3), np.uint8), K), memory) == []
