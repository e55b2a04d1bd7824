"""Kinematics, positioning and whole episodes, by batch size and threads."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from workloads import BATCH_SIZES, THREADS, best_seconds, start_views, using_threads

import monty_sim as ms

PROCEDURES = [
    ms.GetGoodView("view_finder"),
    ms.GetGoodView("patch", allow_translation=False, max_orientation_attempts=3),
]


@pytest.mark.parametrize("size", BATCH_SIZES)
def test_kinematics_beside_scipy(benchmark, say, size):
    angles = np.linspace(-30, 30, size)
    batch, actions = ms.Batch([ms.Environment(["eye"])] * size), [ms.TurnLeft.array(angles), ms.MoveForward.array(0.01)]
    start = Rotation.identity(size)

    def scipy():
        return (start * Rotation.from_euler("y", angles[:, None], degrees=True)).apply([0, 0, -0.01])

    batch.step(actions)
    np.testing.assert_allclose(batch.positions, scipy(), atol=1e-12)
    ours, peer = best_seconds(lambda: batch.step(actions), scipy, rounds=50)
    benchmark(batch.step, actions)
    say(f"kinematics, batch of {size}: {ours / size * 1e6:.2f} µs an episode, {peer / ours:.1f}x SciPy's rotations")


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", BATCH_SIZES)
def test_positioning(benchmark, scans, size, threads):
    worlds = start_views(scans, size)
    with using_threads(threads):
        results = benchmark.pedantic(
            ms.prepare_batch, setup=lambda: ((PROCEDURES, 1, ms.Batch(worlds)), {}), rounds=3, warmup_rounds=1
        )
    assert results[-1].outcome == ms.prepare(PROCEDURES, 1, worlds[-1]).outcome


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", BATCH_SIZES)
def test_episodes(benchmark, scans, size, threads):
    """Positioning and eight steps of a random walk, keeping the patch's depth."""
    collection = {"steps": 8, "sensors": ["patch"], "channels": ["depth"], "torch": False}
    library, count = {thing.name: thing for thing in scans}, max(size, 256)
    experiment = ms.DataCollectionExperiment(library=library, epochs=count, batch_size=size, collection=collection)
    experiment.run(episodes=[0])
    with using_threads(threads):
        results = benchmark.pedantic(experiment.run, kwargs={"episodes": range(count)}, rounds=2)
    benchmark.extra_info["episodes_per_second"] = count / results.summary["seconds"]
    assert results.summary["failed_episodes"] < 0.02 * count
