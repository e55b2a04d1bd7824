"""Rendered table tops, and scoring against their truth."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.frames.accuracy import Scorer
from monty_sim.frames.flaws import projector_shadow
from monty_sim.frames.frame import Instance
from monty_sim.frames.ideal_images import Viewpoint, lit
from monty_sim.frames.loose_masks import loosened
from monty_sim.frames.props import made_up
from monty_sim.frames.recognition import Recognition
from monty_sim.frames.resting import arrange, rest, set_out, solid
from monty_sim.objects import Mesh, WorldObject
from monty_sim.objects.geometry.normals import area_vectors
from monty_sim.objects.shapes.surfaces import rounded_box
from monty_sim.world.scene import Placement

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
    error = frame.depth - clean.depth
    near = (frame.depth > 0) & (clean.depth < 1.5) & (np.abs(error) < 0.02)
    both = near[:, 1:] & near[:, :-1]
    assert 0.0005 < np.median(np.abs(error[near])) < 0.004
    assert np.corrcoef(error[:, 1:][both], error[:, :-1][both])[0, 1] > 0.5 and len(np.unique(frame.depth)) < 2000
    assert clean.depth.all() and 0 < np.mean(frame.depth == 0) < 0.3


@pytest.mark.slow
def test_unknown_objects_hide_others_and_stay_out_of_the_truth():
    alone, crowded = ([ms.tabletop(["mug"], 1, seed, noise=0, unknown=n)[1] for seed in range(4)] for n in (0, 10))
    assert all([each.object for each in truth] == ["mug"] for truth in crowded)
    assert min(truth[0].visible for truth in alone) > 0.99 and min(truth[0].visible for truth in crowded) < 0.8
    for objects, unknown in (([], 2), (None, 0)):
        frame, truth = ms.tabletop(objects, 0, unknown=unknown)
        assert truth == [] and frame.depth.any()


def test_made_up_objects_are_closed_and_of_a_hand_held_size():
    for seed in range(30):
        mesh = made_up(np.random.default_rng(seed)).mesh
        areas = area_vectors(mesh.vertices, mesh.faces)
        assert 0.03 <= np.ptp(mesh.bounds, axis=0).max() <= 0.3
        assert np.abs(areas.sum(axis=0)).max() < 1e-6 and np.sum(areas * mesh.vertices[mesh.faces[:, 0]]) > 0


def test_the_kind_of_mask_changes_only_the_masks():
    (frame, truth), (again, boxed) = (ms.tabletop(count=2, unknown=1, masks=kind) for kind in ("true", "box"))
    assert (frame.depth == again.depth).all() and (frame.rgb == again.rgb).all()
    for a, b in zip(truth, boxed, strict=True):
        assert (a.position == b.position).all() and a.visible == b.visible and b.mask.sum() > a.mask.sum()


def test_loose_masks_are_wide_and_holed_and_boxes_are_full():
    random, radii = np.random.default_rng(0), np.hypot(*(np.indices((200, 200)) - 100))
    disc, speck = radii < 50, np.pad([[True]], (0, 99))
    loose = np.mean([loosened(disc, "loose", random) for _ in range(20)], axis=0)
    assert 0.85 < loose[radii < 35].mean() < 0.99 and loose[abs(radii - 52) < 1].mean() > 0.7
    assert not loose[radii > 75].any()
    for _ in range(20):
        box = loosened(disc, "box", random)
        assert box.sum() == box.any(axis=0).sum() * box.any(axis=1).sum() and box[disc].mean() > 0.8
        for kind in ("loose", "box"):
            assert loosened(speck, kind, random)[0, 0] and not loosened(radii < 0, kind, random).any()


def test_the_projector_casts_a_shadow_on_one_side_as_wide_as_the_step_in_disparity():
    depth = np.repeat([[2.0, 1.0, 2.0]], 50, axis=1)
    assert np.flatnonzero(projector_shadow(depth, 40)).tolist() == list(range(100, 119))
    assert np.flatnonzero(projector_shadow(depth, -40)).tolist() == list(range(31, 50))


def test_a_ball_casts_a_shadow_of_its_own_size():
    points, faces = rounded_box((0.05,) * 3, 0.05, (16, 16, 16))
    ball = Placement(Mesh(points, faces), (0, 0, 0.05))
    floor = Placement(Mesh([(-2, -2, 0), (2, -2, 0), (0, 3, 0)], [(0, 1, 2)]))
    view = Viewpoint(Rotation.identity(), np.array([0, 0, 1.0]), 500)
    ideal = view.render([ball, floor], 200, 200)
    with_it, without = (lit(ideal, view, [at], 0.1, np.random.default_rng(4))[0][0] for at in (ball, floor))
    darker = (without - with_it) * (ideal.labels == 2)
    area = np.sum(darker > darker.max() / 2) / 500**2
    assert darker.max() > 0.05 and 0.8 < area / (np.pi * 0.05**2) < 2.5


def test_things_stand_on_flat_tops_but_not_on_bowls_or_when_none_touch():
    brick, bowl = WorldObject("brick", Mesh(BRICK, ConvexHull(BRICK).simplices)), ms.ObjectLibrary()["bowl"]

    def bases(thing, touching):
        scenes = [set_out([thing] * 2, touching, np.random.default_rng(seed))[1] for seed in range(12)]
        return {round(hull[:, 2].min(), 4) for hulls in scenes for hull in hulls}

    assert {0} < bases(brick, 1) <= {0, 0.06, 0.1, 0.2} and bases(brick, 0) == bases(bowl, 1) == {0}


def test_a_brick_rests_on_a_face_and_touches_without_overlap():
    for seed in range(10):
        random = np.random.default_rng(seed)
        shapes = [turn.apply(BRICK) + at for turn, at in (rest(solid(BRICK), random) for _ in range(2))]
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
        ({"unknown": -1}, "unknown"),
        ({"masks": "lose"}, "loose"),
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

    masked, searched = (Scorer(lambda name: BRICK - BRICK.mean(axis=0), lambda name: None) for _ in range(2))
    verdicts = masked.add_masked(truth, [answer("a", 0.01), answer("a", 1.025), answer("a", 2), answer("a", 3)])
    assert [verdict.add_s for verdict in verdicts] == pytest.approx([0.01, 0.025, None, None])
    counts = {"instances": 3, "hidden_instances": 1}
    # ADD-S forgives the flip, but with no symmetries given, the other scores do not.
    counts |= {
        "median_rotation_error": 180,
        "turned_percent": 100,
        "mssd_recall_percent": 0,
        "mspd_recall_percent": None,
    }
    shares = {"correct_percent": 200 / 3, "add_s_auc": (90 + 75) / 3, "found_percent": 100 / 3}
    assert masked.summary(True) == pytest.approx(counts | shares)
    searched.add_searched(truth, [answer("a", 0.015), answer("b", 2), answer("a", 0.01), answer("b", 0)])
    shares = {"add_s_auc": (90 + 100) / 3, "found_percent": 200 / 3, "right_answers_percent": 50}
    assert searched.summary(False) == pytest.approx(counts | shares)
