"""The map of a scene, its pieces and the marked region, against scenes of balls whose surfaces are known."""

import numba
import numpy as np
import pytest
from scipy.spatial import KDTree

import monty_sim as ms
from monty_kernels.policy.region import REGION, VOXELS, is_marked
from monty_sim.planning.rooms import TABLE
from monty_sim.planning.staging import facing
from monty_sim.survey import focusing
from monty_sim.survey.mapping import map_scene
from tests.worlds import LIBRARY, look

RADIUS = 0.03


def mapped(centres, start, table=False, noise=0.0, room=np.inf):
    balls = [ms.Placement(LIBRARY["sphere"], centre, scale=RADIUS) for centre in centres]
    scene, rng = balls + [ms.Placement(TABLE)] * table, np.random.default_rng(0)

    def depths(poses, camera):
        images = np.array([look(scene, camera, pose)["depth"] for pose in poses])
        images[[np.linalg.norm(pose.position) > room for pose in poses]] = 0
        return images + (images > 0) * rng.normal(0, noise, images.shape)

    seen = map_scene(depths, facing(start, centres[0]), 0.01, 2 * RADIUS, noise)
    distances, owners = KDTree(centres).query(seen.points)
    return seen, distances, owners


@numba.njit
def marked(regions, places):
    return np.array([is_marked(regions[0], (x, y, z)) for x, y, z in places])


def test_a_map_holds_all_sides_of_each_ball_even_of_one_that_is_hidden_or_out_of_view_at_first():
    centres = np.array([(0, 0, 0), (0, 0, -0.1), (0.2, 0, 0.1), (0.4, 0.05, 0.25)])
    seen, distances, owners = mapped(centres, (0, 0, 0.3))
    outwards = (seen.points - centres[owners]) / distances[:, None]
    assert seen.floor is None and np.abs(distances - RADIUS).max() < 0.0005
    assert np.median(np.vecdot(seen.normals, outwards)) > 0.99
    for index in range(4):
        assert np.linalg.norm(outwards[owners == index].mean(axis=0)) < 0.1
    assert sorted(np.unique(owners[each]).tolist() for each in seen.clumps(np.arange(len(owners)))) == [
        [0],
        [1],
        [2],
        [3],
    ]


def test_a_scene_that_is_wider_than_a_station_is_mapped_once():
    centres = np.array([(x, 0, 0) for x in (0, -1.5, -0.75, 0.75, 1.19, 1.5)])
    seen, distances, owners = mapped(centres, (0, 0, 1.8))
    counts = np.bincount(owners)
    assert np.abs(distances - RADIUS).max() < 0.0005 and len(counts) == 6 and counts.max() < 1.15 * counts.min()


def test_balls_are_mapped_from_nearer_where_walls_hide_them_from_afar():
    centres = np.array([(0, 0, 0), (0.25, 0, 0), (-0.25, 0, 0)])
    seen, _, owners = mapped(centres, (0, 0, 0.4), room=0.85)
    for index, centre in enumerate(centres):
        assert np.linalg.norm(seen.points[owners == index].mean(axis=0) - centre) < 0.1 * RADIUS


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_table_is_left_out_and_balls_that_touch_are_cut_apart(noise):
    centres = np.array([(0, RADIUS, 0), (2 * RADIUS, RADIUS, 0)])
    seen, distances, owners = mapped(centres, (0.1, 0.3, 0.3), table=True, noise=noise)
    np.testing.assert_allclose(seen.floor, [0, 1, 0, -0.0015 - 4 * noise], atol=0.001)
    (clump,) = seen.clumps(np.arange(len(owners)))
    assert np.percentile(np.abs(distances[clump] - RADIUS), 99) < 0.0005 + 3 * noise
    shares = sorted(owners[piece].mean() for piece in seen.pieces(clump)[:2])
    assert shares[0] < 0.02 and shares[1] > 0.98


def test_an_empty_scene_has_an_empty_map():
    seen = map_scene(lambda poses, camera: np.zeros((len(poses), *camera.resolution)), ms.Pose(), 0.01, 0.1, 0)
    assert seen.points.shape == (0, 3) and seen.clumps(np.arange(0)) == []


def test_a_region_holds_its_ball_but_neither_the_next_nor_the_table():
    centres = np.array([(0, RADIUS, 0), (2 * RADIUS + 0.01, RADIUS, 0)])
    (seen, _, owners), regions = mapped(centres, (0.1, 0.3, 0.3), table=True), np.zeros(1, REGION)
    focusing.mark(regions, seen, np.flatnonzero(owners == 0))
    ways = np.random.default_rng(0).normal(size=(500, 3))
    ways = RADIUS * ways / np.linalg.norm(ways, axis=1, keepdims=True)
    assert marked(regions, centres[0] + ways[ways[:, 1] > -RADIUS / 2]).all()
    assert not marked(regions, np.vstack([centres[1] + ways, ways * [1, 0, 1]])).any()

    places = centres[0] + np.random.default_rng(1).normal(0, [[0.03]] * 2000 + [[0.5]] * 500, (2500, 3))
    cells = np.floor((places - regions["origin"]) / regions["voxel_size"]).astype(int)
    is_inside = ((cells >= 0) & (cells < VOXELS)).all(axis=1) & (places @ seen.floor[:3] + seen.floor[3] >= 0)
    expected = is_inside & (regions["marks"][0][tuple(cells.clip(0, VOXELS - 1).T)] > 0)
    assert (marked(regions, places) == expected).all() and 100 < expected.sum() < 2000
    middle = regions["origin"] + regions["voxel_size"] * VOXELS / 2
    assert np.linalg.norm(places[expected] - middle, axis=1).max() < regions["radius"]
