"""The vector environment beside a bare Batch that does the same work."""

import numpy as np
import pytest
from workloads import SHARED, best_seconds, using_threads

import monty_sim as ms

gymnasium = pytest.importorskip("gymnasium")
STEPS = 100


@pytest.mark.parametrize("size", [16, 64, 256])
def test_vector_environment_beside_batch(benchmark, say, scans, size):
    """The environment's time includes a reset of every episode."""
    env = gymnasium.make_vec("monty_sim.gym:MontySim-v0", size, folders=[SHARED / "ycb"])
    moves = np.random.default_rng(0).integers(2, size=(STEPS // 2, size)) * 2
    actions = np.stack([moves, moves + 1], axis=1).reshape(STEPS, size)  # There and back, so that none terminates.
    arrays = [
        np.where(row < 2, ms.LookUp.array(5 - 10 * (row % 2)), ms.TurnLeft.array(5 - 10 * (row % 2))) for row in actions
    ]
    env.reset(seed=0)
    batch, last = ms.Batch(env._task.batch), {}
    batch._arrays.scenes[:] = env._task.batch._arrays.scenes

    def with_gymnasium():
        env.reset(seed=0)
        for row in actions:
            last["gym"] = env.step(row)[0]["depth"]

    def with_batch():
        batch.reset()
        for row in arrays:
            batch.step(row)
            last["batch"] = batch.render("patch", ["depth"])["depth"]

    with using_threads(1):
        ours, bare = best_seconds(with_gymnasium, with_batch, rounds=5)
        benchmark.pedantic(with_gymnasium)
    np.testing.assert_array_equal(last["gym"], last["batch"])
    say(f"Gymnasium, {size} environments: {ours / size / STEPS * 1e6:.1f} µs a step, {ours / bare:.2f}x Batch's time")
    assert ours <= 1.2 * bare
