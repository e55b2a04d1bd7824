import numpy as np
import pytest

import monty_sim as ms
from monty_sim.world.transforms import on_surface
from tests import naive
from tests.worlds import facing, random_worlds, wall

AGENT = "agent_id_0"


@pytest.mark.parametrize("seed", range(40))
def test_the_mask_matches_a_histogram(seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice([0, 0.02, 0.03, 0.045, 0.1, 0.3, 0.6, 2], 1 + seed % 4)
    depth = (rng.choice(levels, (9, 11)) * rng.uniform(1, 1.2, (9, 11))).astype(np.float32)
    for limit in (1, 0.05):
        assert np.array_equal(on_surface(depth, limit), naive.on_surface(depth, limit))


def test_depth_transforms_leave_the_original_alone():
    seen = random_worlds(1)[0].step()[0]
    raw = seen[AGENT]["view_finder"]["depth"].copy()
    filled = ms.MissingToMaxDepth(max_depth=2)(seen)[AGENT]["view_finder"]["depth"]
    assert np.array_equal(filled, np.where(raw == 0, 2, raw))
    noisy = ms.AddNoiseToRawDepthImage(sigma=0.01, rng=np.random.default_rng(0))(seen)[AGENT]["view_finder"]["depth"]
    assert np.std(noisy - raw) == pytest.approx(0.01, rel=0.05)
    assert np.array_equal(seen[AGENT]["view_finder"]["depth"], raw)


def test_blurs_spread_a_point_as_a_gaussian():
    depth, rgba = np.zeros((9, 9), np.float32), np.zeros((9, 9, 4), np.uint8)
    depth[4, 4], rgba[4, 4] = 1, 250
    seen = {AGENT: {"eye": {"depth": depth, "rgba": rgba}}}
    taps = np.exp(-(np.arange(-1, 2) ** 2) / 8)
    expected = np.pad(np.outer(taps, taps) / taps.sum() ** 2, 3)
    np.testing.assert_allclose(ms.GaussianSmoothing()(seen)[AGENT]["eye"]["depth"], expected, atol=1e-7)
    blurred = ms.GaussianBlurRGB(sigma=2, kernel_size=3)(seen)[AGENT]["eye"]["rgba"]
    assert np.array_equal(blurred[..., 0], np.rint(250 * expected)) and np.array_equal(blurred[..., 3], rgba[..., 3])


def test_points_lie_on_the_surface_and_span_the_frustum():
    seen, state, _ = facing(wall(-0.1)).step([ms.MoveTangentially(1, (0.3, 0, 0))])
    points = ms.DepthTo3DLocations(sensor_ids=["patch"])(seen, state)[AGENT]["patch"]["semantic_3d"]
    np.testing.assert_allclose(points[[0, -1]], [(0.29, 0.01, 0.1, 1), (0.31, -0.01, 0.1, 1)], atol=1e-7)
    clipped = ms.DepthTo3DLocations(depth_clip_sensors=[0])(seen, state)[AGENT]
    assert (len(clipped["patch"]["semantic_3d"]), len(clipped["view_finder"]["semantic_3d"])) == (0, 4096)
