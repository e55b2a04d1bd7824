"""Checking hypotheses against the view finder's images."""

import numba
import numpy as np
import pytest

import monty_sim as ms
from monty_kernels.match.views import KEPT, SIDE, VIEW, make_sights, misfit, sample_nodes
from monty_sim.model.atlas import Use, _lay_out

RED, GREEN = (0.0, 1.0, 1.0), (1 / 3, 1.0, 1.0)
SMALL = {"objects": ["mug", "banana"], "epochs": 3, "pretraining.settings": {"limits.max_exploratory_steps": 250}}


@numba.njit
def compare(views, graphs, origin):
    upright = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    return misfit(make_sights(views), graphs[0], sample_nodes(graphs[0]), (origin, upright), 0.01)


def wall_misfit(depth=0.1, hsv=RED, half_width=0.1, seen_columns=SIDE):
    """Of a square wall of 32 by 32 nodes, with a view of a red wall that is 0.1 m away and 0.2 m wide."""
    views = np.zeros(KEPT, VIEW)
    views[0] = 1, 0, np.eye(3), SIDE, SIDE, SIDE / 2, (SIDE - 1) / 2, (SIDE - 1) / 2, 1.0, (255, 0, 0)
    views["depth"][0, :, :seen_columns] = 0.1
    x, y = (np.indices((32, 32)).reshape(2, -1) - 15.75) / 16 * half_width
    ones = np.ones((len(x), 1))
    vectors = np.tile(np.eye(3)[[2, 0, 1]], (len(x), 1, 1))
    graph = ms.Graph(np.column_stack([x, y, -depth * ones]), vectors, ones[:, 0], hsv * ones, ones * [0, 0])
    layout = _lay_out(graph, Use(0.01, 1, ("hsv", "principal_curvatures_log")))
    return compare(views, layout.records, tuple(-layout.records["origin"][0]))


def test_the_misfit_of_a_wall_has_its_closed_form():
    floor = 2 / 1026
    assert wall_misfit() == pytest.approx((0, 0, floor, floor), abs=1e-6)
    assert wall_misfit(depth=0.08) == pytest.approx((1, 1, 1, 1))  # Seen through.
    assert wall_misfit(depth=0.12) == pytest.approx((0, 1, 1, 1))  # Hidden.
    assert wall_misfit(depth=0.101).unexplained == pytest.approx(1 / (1 + 2**2), abs=1e-3)
    # The first column of nodes beyond the edge is next to a pixel of the wall, so it counts neither way.
    assert wall_misfit(seen_columns=SIDE // 2)[:2] == pytest.approx((15 / 31, 0), abs=1e-6)
    assert wall_misfit(half_width=0.04)[:2] == pytest.approx((0, 1 - (0.102 / 0.2) ** 2), abs=0.03)
    apart = 3 / 1.05**2
    assert wall_misfit(hsv=GREEN).chroma == pytest.approx((1024 * apart / (apart + 0.15**2) + 2) / 1026, abs=1e-4)
    assert wall_misfit(hsv=(0, 1, 0.5)).brightness > 0.4 > 0.1 > wall_misfit(hsv=(0, 1, 0.5)).chroma


def both(**settings):
    return (ms.run(**SMALL | settings, learner={"check_views": checks}).rows for checks in (False, True))


def errors(rows):
    return np.array([row["true_rotation_error"] for row in rows])


@pytest.mark.parametrize("settings", [{}, {"limits.max_matching_steps": 15}])
def test_flipped_poses_are_righted_at_no_further_step(settings):
    plain, checked = both(**settings)
    assert [row["monty_step"] for row in plain] == [row["monty_step"] for row in checked]
    assert (errors(checked) > 45).sum() < (errors(plain) > 45).sum()
    assert np.median(errors(checked)) < 1 and np.median([row["position_error"] for row in checked]) < 0.001


def test_a_large_oblong_view_finder_is_thinned():
    plain, checked = both(**{"agent.view_finder.resolution": [90, 130]})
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
