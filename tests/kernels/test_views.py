"""Checking hypotheses against the view finder's images."""

import numba
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.match.candidates import CANDIDATE, fresh, lengthwise, set_candidate, strongest, take, turned
from monty_kernels.match.glance import color_fit, outline_in, size_fit
from monty_kernels.match.screening import screen
from monty_kernels.match.surfaces import sample_of, skin_of
from monty_kernels.match.views import KEPT, MASKED, SIDE, VIEW, drop_stale, misfit, prepare_views
from monty_sim.learner.packing import Use, _lay_out

pytestmark = pytest.mark.slow

RED, GREEN = (0.0, 1.0, 1.0), (1 / 3, 1.0, 1.0)
FITTED = Use(0.01, 1, ("hsv", "principal_curvatures_log"), skin_cells=2**13)
SMALL = {"objects": ["mug", "banana"], "epochs": 3, "pretraining.settings": {"limits.max_exploratory_steps": 250}}


@numba.njit
def compare(views, graphs, origin):
    upright = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    given, pose = (prepare_views(views), skin_of(graphs[0])), (origin, upright)
    candidates = np.empty(1, CANDIDATE)
    set_candidate(candidates[0], pose, 1.0, 0.0)
    screen(*given, (0.0, 0.0, 0.0), 0.01, candidates)
    return misfit(*given, 1024, pose, 0.01, 1.0), candidates[0].cost


@numba.njit
def drop(views):
    drop_stale(views, 0.01)


@numba.njit
def propose(graphs, normal):
    upright = np.zeros(1, CANDIDATE)[0]
    upright.rotation[0, 0] = upright.rotation[1, 1] = upright.rotation[2, 2] = upright.size = 1
    return fresh(sample_of(skin_of(graphs[0])), normal, 1.0), turned(graphs[0], upright, 800)


@numba.njit
def take_first(candidates, reach):
    take(candidates, candidates[0], reach)


@numba.njit
def points_in(views):
    return prepare_views(views).points


@numba.njit
def lay_along(graphs, points, size):
    return lengthwise(graphs[0], points, (0.0, 0.0, 0.0), size)


@numba.njit
def choose(keys, length, first, most):
    return strongest(keys, length, first, most)


@numba.njit
def fits(views, graphs, chromas):
    outline = outline_in(views[0])
    return outline, size_fit(graphs[0], outline), color_fit(skin_of(graphs[0]), chromas)


def wall_views(*depths, seen_columns=SIDE):
    """Of a red wall, which fills a view 0.2 m wide from 0.1 m."""
    views = np.zeros(KEPT, VIEW)
    for index, depth in enumerate(depths):
        camera = SIDE, SIDE, SIDE / 2, (SIDE - 1) / 2, (SIDE - 1) / 2
        views[index] = index + 1, 0, np.eye(3), *camera, 1.0, 0, (255, 0, 0)
        views["depth"][index, :, :seen_columns] = depth
    return views


def wall(depth=0.1, hsv=RED, half_width=0.1):
    """The layout of a square of 32 by 32 nodes."""
    x, y = (np.indices((32, 32)).reshape(2, -1) - 15.75) / 16 * half_width
    ones = np.ones((len(x), 1))
    vectors = np.tile(np.eye(3)[[2, 0, 1]], (len(x), 1, 1))
    graph = ms.Graph(np.column_stack([x, y, -depth * ones]), vectors, ones[:, 0], hsv * ones, ones * [0, 0])
    return _lay_out(graph, FITTED)


def wall_misfit(seen_columns=SIDE, is_rough=False, **looks):
    layout = wall(**looks)
    return compare(wall_views(0.1, seen_columns=seen_columns), layout.records, tuple(-layout.records["origin"][0]))[
        is_rough
    ]


def test_the_misfit_of_a_wall_has_its_closed_form():
    floor = 2 / 1026
    assert wall_misfit() == pytest.approx((0, 0, floor, floor, floor), abs=1e-6)
    assert wall_misfit(depth=0.08) == pytest.approx((1, 1, 1, 1, 1))  # Seen through.
    assert wall_misfit(depth=0.12) == pytest.approx((0, 1, 1, 1, 1))  # Hidden.
    assert wall_misfit(depth=0.101).unexplained == pytest.approx(1 / (1 + 2**2), abs=1e-3)
    assert wall_misfit(depth=0.101).height == pytest.approx((1024 / (1 + 1.5**2) + 2) / 1026, abs=1e-3)
    # The first column of nodes beyond the edge is next to a pixel of the wall, so it counts neither way.
    assert wall_misfit(seen_columns=SIDE // 2)[:2] == pytest.approx((15 / 31, 0), abs=1e-6)
    assert wall_misfit(half_width=0.04)[:2] == pytest.approx((0, 1 - (0.102 / 0.2) ** 2), abs=0.03)
    apart = 3 / 1.05**2
    assert wall_misfit(hsv=GREEN).chroma == pytest.approx((1024 * apart / (apart + 0.04**2) + 2) / 1026, abs=1e-4)
    assert wall_misfit(hsv=(0, 1, 0.5)).brightness < 0.02  # In shade.
    striped, spread = np.tile([RED, (0, 1, 0.5)], (512, 1)), (np.log(1.05 / 0.55) / 2) ** 2
    assert wall_misfit(hsv=striped).brightness == pytest.approx(spread / (spread + 0.3**2), abs=0.005)


def test_no_node_shows_on_a_masked_pixel_but_one_may_be_seen_through_there():
    views = wall_views(0.1)
    views["labels"][0, :, SIDE // 2 :], views["rgb"][0, :, SIDE // 2 :] = MASKED, (0, 255, 0)
    on, before = wall(), wall(depth=0.08, half_width=0.08)
    shown, through = (compare(views, each.records, tuple(-each.records["origin"][0]))[0] for each in (on, before))
    assert (shown.absent, shown.chroma) == pytest.approx((0, 2 / 514), abs=1e-6) and through.absent == 1


def test_the_rough_misfit_counts_points_and_nodes_that_are_far_off():
    found = [wall_misfit(depth=depth, is_rough=True) for depth in (0.1, 0.105, 0.13)]
    assert found == pytest.approx([0, 5**2 / (5**2 + 6**2), 1], abs=1e-5)
    assert wall_misfit(depth=0.07, half_width=0.07, is_rough=True) == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_points_in_view_have_the_normal_of_their_plane(seed):
    normal = Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.2, 0.2, 3)).apply([0, 0, 1])
    views, (rows, columns) = wall_views(0.1), (np.indices((SIDE, SIDE)) - (SIDE - 1) / 2) / (SIDE / 2)
    views["depth"][0] = -0.1 / (np.stack([columns, -rows, -np.ones_like(rows)], axis=2) @ normal)
    points = points_in(views)
    np.testing.assert_allclose(points[:, :3] @ normal, -0.1, atol=1e-6)
    np.testing.assert_allclose(points[:, 3:] - normal, 0, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_strongest_are_those_that_sorting_finds(seed):
    rng = np.random.default_rng(seed)
    length, most = rng.integers(1, 100, 2)
    keys, first = rng.integers(0, 30, length + 16, np.int32), rng.integers(length)
    chosen = choose(keys.copy(), length, first, most)
    assert chosen[0] == first and len(set(chosen)) == min(length, most)
    assert sorted(keys[chosen[1:]])[::-1] == sorted(np.delete(keys[:length], first))[::-1][: most - 1]


def test_a_rod_is_laid_along_its_points_either_way_round():
    along, ones = np.linspace(-0.1, 0.1, 50)[:, None], np.ones((50, 1))
    rod = ms.Graph(along * [1, 0, 0], np.tile(np.eye(3), (50, 1, 1)), ones[:, 0], ones * RED, ones * [0, 0])
    layout, seen = _lay_out(rod, FITTED), 2 * along * [0, 0.6, 0.8] + [1, 2, 3]
    laid = lay_along(layout.records, np.pad(seen, ((0, 0), (0, 3))).astype(np.float32), 2.0)
    tips = laid["place"] + laid["rotation"] @ seen[-1] + layout.records["origin"]
    np.testing.assert_allclose(abs(tips) - [0.1, 0, 0], 0, atol=1e-5)
    assert np.sign(tips[:, 0]).sum() == 0 and len(np.unique(laid["rotation"].round(3), axis=0)) == len(laid)


def test_a_glance_prefers_the_size_and_the_color_that_it_sees():
    views, red = wall_views(1.0), np.tile([1 / 1.05, 0], (8, 1))
    views["depth"][0, 24:41, 28:37] = 0.1  # 5 by 2.5 cm, between the centres of its outer pixels.
    walls = [wall(half_width=width, hsv=hsv) for width, hsv in ((0.02, RED), (0.01, GREEN), (0.08, RED))]
    (outline, size, color), small, large = (fits(views, each.records, red) for each in walls)
    widest = 0.05 * np.cos(np.pi / 8) + 0.025 * np.sin(np.pi / 8)
    assert outline.widths == pytest.approx((widest, 0.025)) and not outline.is_cut
    assert size > max(small[1], large[1]) + 2
    assert (color, small[2]) == pytest.approx(
        (np.log(1.02), np.log((1 + 3 / 1.05**2 / 0.12**2) ** -2 + 0.02)), abs=1e-4
    )
    views["labels"][0, 0, 0] = -1  # Another object may hide some of it.
    assert fits(views, walls[2].records, red)[1] > large[1] + 1


@pytest.mark.parametrize(
    ("depths", "steps"), [((0.1, 0.102, 0.1), [1, 2, 3]), ((0.1, 0.11, 0.11), [3, 0, 0]), ((0.11, 0.1), [2, 0, 0])]
)
def test_views_that_the_last_contradicts_are_dropped(depths, steps):
    views = wall_views(*depths)
    drop(views)
    assert views["step"][:3].tolist() == steps and views["depth"][0, 0, 0] == np.float32(depths[steps[0] - 1])


def test_fresh_and_turned_poses_are_rotations_with_their_closed_forms():
    layout, normal = wall(half_width=0.05), np.array([0.6, 0, 0.8])
    new, turns = propose(layout.records, tuple(normal))
    for rotations in (new["rotation"], turns["rotation"]):
        np.testing.assert_allclose(rotations @ rotations.mT - np.eye(3), 0, atol=1e-9)
        np.testing.assert_allclose(np.linalg.det(rotations), 1)
    np.testing.assert_allclose(new["rotation"] @ normal - [0, 0, 1], 0, atol=1e-9)
    angles = Rotation.from_matrix(new["rotation"][:12] @ new["rotation"][0].T).as_rotvec(degrees=True)[:, 2]
    np.testing.assert_allclose(np.cos(np.radians(angles)), np.cos(np.radians(np.arange(0, 360, 30))), atol=1e-9)
    centre = layout.records["centre"][0]
    np.testing.assert_allclose(turns["place"] + turns["rotation"] @ centre - centre, 0, atol=1e-9)
    assert np.isclose(abs(turns["rotation"][:, 2, 2]), 1).sum() == 2 * 16 + 8  # About its normal, and flips over it.


@pytest.mark.parametrize("seed", range(3))
def test_poses_like_a_taken_one_are_taken_at_any_scale(seed):
    rng, candidates = np.random.default_rng(seed), np.zeros(500, CANDIDATE)
    turns = Rotation.random(rng=seed) * Rotation.from_rotvec(rng.normal(0, 0.15, (500, 3)))
    candidates["place"], candidates["size"] = rng.normal(0, 0.008, (500, 3)), rng.uniform(0.5, 2, 500)
    candidates["rotation"] = turns.as_matrix() / candidates["size"][:, None, None]
    take_first(candidates, 0.01)
    is_near = np.linalg.norm(candidates["place"] - candidates["place"][0], axis=1) < 0.02
    is_alike = is_near & ((turns * turns[0].inv()).magnitude() < 0.35)
    assert 1 < is_alike.sum() < 500 and np.isinf(candidates["cost"]).tolist() == is_alike.tolist()


def test_a_balls_turns_come_near_every_rotation():
    normals, ones = Rotation.random(300, rng=0).apply([0, 0, 1]), np.ones((300, 1))
    ball = ms.Graph(0.03 * normals, normals[:, None].repeat(3, 1), ones[:, 0], ones * RED, ones * [0, 0])
    layout = _lay_out(ball, FITTED)
    turns = Rotation.from_matrix(propose(layout.records, (0.0, 0.0, 1.0))[1]["rotation"])
    assert max(np.degrees((turns * each).magnitude().min()) for each in Rotation.random(100, rng=1)) < 25


def both(**settings):
    return (ms.run(**SMALL | settings, learner={"check_views": checks}).rows for checks in (False, True))


def errors(rows):
    return np.array([row["true_rotation_error"] for row in rows])


@pytest.mark.parametrize("settings", [{}, {"limits.max_matching_steps": 15}])
def test_flipped_poses_are_righted_at_no_further_step(settings):
    plain, checked = both(**settings, epochs=30)
    assert [row["monty_step"] for row in plain] == [row["monty_step"] for row in checked]
    assert (errors(checked) > 45).sum() < (errors(plain) > 45).sum()
    assert np.median(errors(checked)) < 1 and np.median([row["position_error"] for row in checked]) < 0.001


def test_a_large_oblong_view_finder_is_thinned():
    plain, checked = both(**{"agent.view_finder.resolution": [90, 130]}, epochs=30)
    assert errors(checked).mean() < errors(plain).mean() / 2


def test_other_objects_in_view_do_not_take_the_answer():
    plain, checked = both(objects=["mug", "banana", "dice"], distractors=2)
    assert [row["most_likely_object"] for row in plain] == [row["most_likely_object"] for row in checked]


def test_a_slot_forgets_its_last_episodes_views():
    settings = SMALL | {"learner.check_views": True}
    assert ms.run(**settings, batch_size=1).rows == ms.run(**settings).rows


def test_a_learner_on_its_own_says_that_it_has_no_views():
    with pytest.warns(UserWarning, match="check_views has no effect: .* no view finder"):
        ms.EvidenceLearner({}, check_views=True)
