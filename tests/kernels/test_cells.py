"""Summing depth images in cells, against NumPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.survey.mapping import cells_in_view


def pixels_in_view(depth, pose, camera, floor, step):
    """(n, 6): the place and the normal of each pixel above the floor."""
    pitch, (height, width) = 2 * camera.half_width / depth.shape[1], depth.shape
    x, y = np.meshgrid((np.arange(width) - (width - 1) / 2) * pitch, ((height - 1) / 2 - np.arange(height)) * pitch)
    x, y, z = x[1:-1, 1:-1], y[1:-1, 1:-1], depth[1:-1, 1:-1]
    rises = np.array([depth[1:-1, 2:], depth[1:-1, :-2], depth[:-2, 1:-1], depth[2:, 1:-1]]) - z
    by_x, by_y = (rises[::2] - rises[1::2]) / (2 * pitch)
    normals = np.stack([by_x, by_y, z + x * by_x + y * by_y], axis=-1)[z > 0]
    normals *= (np.abs(rises).max(axis=0) < step)[z > 0, None] / np.linalg.norm(normals, axis=1, keepdims=True)
    turn = Rotation.from_quat(pose.rotation, scalar_first=True)
    places = turn.apply(np.stack([x * z, y * z, -z], axis=-1)[z > 0]) + pose.position
    return np.c_[places, turn.apply(normals)][places @ floor[:3] + floor[3] >= 0]


@pytest.mark.parametrize(("resolution", "size"), [((21, 34), 0.05), ((64, 64), 0.02), ((330, 330), 1e-4)])
@pytest.mark.parametrize("seed", range(2))
def test_each_cell_sums_its_pixels(resolution, size, seed):
    """The last case has more cells than there is room for at first."""
    rng, camera = np.random.default_rng(seed), ms.Camera(resolution, zoom=2)
    poses = [ms.Pose(rng.normal(0, 0.05, 3), (1, *rng.normal(0, 0.1, 3))) for _ in range(3)]
    depths = (rng.normal(0.5, 0.01, (3, *resolution)) * (rng.random((3, *resolution)) < 0.9)).astype(np.float32)
    floor = np.array([0.6, 0.8, 0, 0.1])
    cells = np.sort(cells_in_view(depths, poses, camera, floor, size, 0.03), order="key")

    seen = [pixels_in_view(*each, camera, floor, 0.03) for each in zip(depths.astype(float), poses, strict=True)]
    pixels, bits = np.vstack(seen), np.repeat([1, 2, 4], list(map(len, seen)))
    keys, cell = np.unique(np.floor(pixels[:, :3] / size).astype(int) @ [2**42, 2**21, 1], return_inverse=True)
    sums, seen_from = np.zeros((len(keys), 8)), np.zeros(len(keys), int)
    np.add.at(sums, cell, np.c_[pixels, np.ones(len(cell)), pixels[:, 3:].any(axis=1)])
    np.bitwise_or.at(seen_from, cell, bits)
    assert cells["key"].tolist() == keys.tolist() and cells["seen_from"].tolist() == seen_from.tolist()
    found = np.c_[cells["places"], cells["normals"], cells["pixel_count"], cells["normal_count"]]
    np.testing.assert_allclose(found, sums, atol=1e-9)
    assert 0 < sums[:, 7].sum() < sums[:, 6].sum() < 0.85 * depths.size and (size > 0.01 or len(keys) > 2**16)


def test_a_plane_that_faces_the_camera_has_that_normal():
    cells = cells_in_view(np.ones((1, 8, 8)), [ms.Pose()], ms.Camera((8, 8)), np.zeros(4), 0.01, 0.1)
    assert len(cells) == 36 and (cells["normals"] == [0, 0, 1]).all() and (cells["places"][:, 2] == -1).all()
