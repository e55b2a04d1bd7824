"""Rendered table tops, and scoring against their truth."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.frames.accuracy import Scorer
from monty_sim.frames.recognition import Recognition
from monty_sim.frames.resting import arrange, rest
from monty_sim.frames.truth import Instance

BRICK = np.array(np.meshgrid([0.1, 0.3], [0, 0.1], [-0.03, 0.03])).reshape(3, -1).T


@pytest.fixture(scope="module")
def perfect():
    return ms.tabletop(count=8, seed=0, noise=0)


def test_the_truth_lays_each_mesh_on_its_pixels(perfect):
    (frame, truth), library = perfect, ms.ObjectLibrary()
    assert len({each.object for each in truth}) == 8 and sum(each.mask for each in truth).max() == 1
    assert min(each.visible for each in truth) < 0.9 and max(each.visible for each in truth) > 0.99
    for each in (each for each in truth if each.mask.any()):
        rows, columns = np.nonzero(each.mask)
        points = np.c_[columns, rows, rows**0] @ np.linalg.inv(frame.intrinsics).T * frame.depth[each.mask, None]
        mesh = library[each.object].mesh
        own = (points - each.position) @ each.rotation
        nearest = KDTree(mesh.vertices).query(own)[1]
        assert np.median(np.abs(((own - mesh.vertices[nearest]) * mesh.normals[nearest]).sum(axis=1))) < 2e-4


def test_noise_is_correlated_and_stepped_and_leaves_the_scene_alone(perfect):
    (clean, truth), (frame, again) = perfect, ms.tabletop(count=8, seed=0)
    assert all((a.mask == b.mask).all() for a, b in zip(truth, again, strict=True))
    error, near = (frame.depth - clean.depth)[-60:], frame.depth[-60:]
    both = (near[:, 1:] > 0) & (near[:, :-1] > 0)
    assert 0.0005 < np.median(np.abs(error)) < 0.004
    assert np.corrcoef(error[:, 1:][both], error[:, :-1][both])[0, 1] > 0.5 and len(np.unique(near)) < 1000
    assert 0 < np.mean(frame.depth[clean.depth > 0] == 0) < 0.3


def test_a_brick_rests_on_a_face_and_touches_without_overlap():
    for seed in range(10):
        random = np.random.default_rng(seed)
        shapes = [turn.apply(BRICK) + at for turn, at in (rest(BRICK, random) for _ in range(2))]
        assert all(np.abs(np.sort(shape[:, 2])[:4]).max() < 1e-6 for shape in shapes)
        first, second = np.array(shapes) + arrange(shapes, 1.0, random)[:, None]
        edges = np.vstack([shape[[1, 2, 4]] - shape[0] for shape in shapes])
        axes = (edges / np.linalg.norm(edges, axis=1, keepdims=True)).T
        gaps = [(a @ axes).min(axis=0) - (b @ axes).max(axis=0) for a, b in ((first, second), (second, first))]
        assert np.max(gaps) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 11}, "10 objects"),
        ({"objects": ["mgu"]}, "mug"),
        ({"objects": "mug"}, "list"),
        ({"noise": -1}, "noise"),
    ],
)
def test_bad_table_tops(arguments, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.tabletop(**arguments)


def test_scores():
    turn, flip = Rotation.random(rng=1).as_matrix(), np.diag([1, -1, -1])
    truth = [Instance(name, turn, np.array([x, 0, 1.0]), None, 1.0) for name, x in (("a", 0), ("a", 1), ("b", 2))]
    truth.append(Instance("b", turn, np.array([3, 0, 1.0]), None, 0.05))

    def answer(name, x):
        return Recognition(name, turn @ flip, np.array([x, 0, 1]), 1.0, np.ones((1, 1), bool))

    masked, searched = (Scorer(lambda name: BRICK - BRICK.mean(axis=0)) for _ in range(2))
    verdicts = masked.add_masked(truth, [answer("a", 0.01), answer("a", 1.025), answer("a", 2), answer("a", 3)])
    assert [verdict.add_s for verdict in verdicts] == pytest.approx([0.01, 0.025, None, None])
    counts = {"instances": 3, "hidden_instances": 1}
    shares = {"correct_percent": 200 / 3, "add_s_auc": (90 + 75) / 3, "found_percent": 100 / 3}
    assert masked.summary(True) == pytest.approx(counts | shares)
    searched.add_searched(truth, [answer("a", 0.015), answer("b", 2), answer("a", 0.01), answer("b", 0)])
    shares = {"add_s_auc": (90 + 100) / 3, "found_percent": 200 / 3, "right_answers_percent": 50}
    assert searched.summary(False) == pytest.approx(counts | shares)
