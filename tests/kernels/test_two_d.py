"""The 2D sensor module. benchmarks/monty/record_2d_percepts.py recorded Monty's."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import monty_sim as ms
from monty_kernels.jit.compile import kernel
from monty_kernels.sense.blur import blur
from monty_kernels.sense.edges import LEAST_PATCH, find_edge
from monty_sim.config.modules import LEAST_2D_PATCH
from monty_sim.learner.rules import blur_taps

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
STAGE = "supervised_pre_training_cows_"


def sensed(objects, **settings):
    """The 2D module's percepts on a spiral, by object and step."""
    seen = {name: [] for name in objects}

    class Watching(ms.MontySupervisedObjectPretrainingExperiment):
        def post_step(self, step):
            for episode, percepts in zip(step.episodes, step.percepts, strict=True):
                seen[episode.object].append(percepts[1].copy())

    usual = {"rotations": [[10, 20, 30]], "policy.turn_degrees": 4, "limits.max_total_steps": 150}
    Watching(f"{STAGE}small_2d_children", objects=objects, epochs=1, earlier_stage=None, **usual | settings).run()
    return np.array([seen[name] for name in objects])


def test_the_2d_module_gives_montys_percepts():
    recording = np.load(DATA / "percepts_2d.npz")
    ours, montys = sensed(recording["objects"].tolist()), recording["percepts"]
    is_valid = ~np.isnan(montys[..., 3])
    np.testing.assert_array_equal(ours["valid"], is_valid)
    np.testing.assert_array_equal(ours["processed"], montys[..., 18])
    np.testing.assert_allclose(ours["location"], montys[..., :3], atol=1e-5)
    ours, montys = ours[is_valid], montys[is_valid]
    has_edge = montys[:, 12] > 0
    assert has_edge.sum() > 30 and (~has_edge).sum() > 30
    np.testing.assert_array_equal(ours["pose_fully_defined"], has_edge)
    np.testing.assert_allclose(ours["pose_vectors"][has_edge].reshape(-1, 9), montys[has_edge, 3:12], atol=1e-4)
    np.testing.assert_allclose(ours["pose_vectors"][:, 0], montys[:, 3:6], atol=1e-4)
    np.testing.assert_allclose(ours["hsv"], montys[:, 13:16], atol=1e-6)
    np.testing.assert_allclose(np.column_stack([ours["edge_strength"], ours["coherence"]]), montys[:, 16:18], atol=1e-4)


@kernel
def blurred_edge(rgba, depth, height, width, taps):
    blur(rgba, height, width, taps)
    return find_edge(rgba, depth, height, width)[:] if min(height, width) >= LEAST_PATCH else (0.0, 0.0, 0.0)


@pytest.mark.parametrize(("shape", "sigma"), [((64, 64), 5), ((37, 50), 10), ((5, 3), 2), ((1, 1), 0.3)])
def test_the_blur_is_a_mirrored_convolution(shape, sigma):
    image, taps = np.random.default_rng(0).integers(0, 256, (*shape, 4), np.uint8), blur_taps(sigma)
    expected = ndimage.convolve1d(ndimage.convolve1d(image * 1.0, taps, 0, mode="mirror"), taps, 1, mode="mirror")
    blurred_edge(image.reshape(-1), np.zeros(image.size, np.float32), *shape, taps.astype(np.float32))
    np.testing.assert_array_equal(image, np.floor(expected + 0.5))


@pytest.mark.parametrize("degrees", [0, 25, 90, 140])
def test_a_painted_line_is_an_edge_and_an_outline_is_not(degrees):
    (y, x), angle = np.indices((41, 48)) - np.reshape([20, 24], (2, 1, 1)), np.radians(degrees)
    beyond = y * np.cos(angle) - x * np.sin(angle) > 1.2

    def edge(depth):
        image = np.repeat(np.where(beyond, 230, 20).astype(np.uint8), 4)
        return blurred_edge(image, depth.astype(np.float32).ravel(), 41, 48, blur_taps(2).astype(np.float32))

    strength, coherence, found = edge(np.full(beyond.shape, 0.1))
    assert strength > 0.5 and coherence > 0.95 and abs(np.sin(found - angle)) < 0.02
    assert edge(np.where(beyond, 0.2, 0.1))[0] == 0


def test_what_it_cannot_do_is_refused():
    assert LEAST_2D_PATCH == LEAST_PATCH
    with pytest.raises(ms.InputError, match="at least 37 pixels"):
        ms.load_config(sensing={"kind": "2d"}, agent={"patch": {"resolution": [64, 36]}})
    with pytest.raises(ms.InputError, match="gives no curvatures"):
        ms.load_config(sensing={"kind": "2d"}, learner={"weights": [1] * 5})
    with pytest.raises(ms.InputError, match="surface agent steers"):
        ms.load_config("data_collection_surf_agent", sensing={"kind": "2d"})
