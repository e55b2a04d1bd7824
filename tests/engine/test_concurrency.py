"""The library under other people's threads and processes."""

import copy
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import monty_sim as ms
from tests.commands import monty_sim
from tests.naive_model import random_graph
from tests.worlds import random_worlds

pytestmark = pytest.mark.slow


def work(seed):
    depth = ms.Batch(random_worlds(40, seed)).render("view_finder", ["depth"])["depth"]
    return depth.sum(), ms.run(objects=["mug", "dice"], epochs=2, seed=seed).rows


def percept(node):
    return ms.Percept([0.01 * node, 1.5, 0], np.eye(3), True, [0.5] * 3, [0, 0])


def go_on(learner):
    learner.step(percept(1))
    return learner.evidence


POOLS = {
    "threads": lambda: ThreadPoolExecutor(4),
    "fork": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("fork")),
    "spawn": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
}


@pytest.mark.parametrize("kind", POOLS)
def test_a_pool_gives_the_serial_answers(kind):
    if kind == "fork" and sys.platform != "linux":
        pytest.skip("Windows has no fork, and on macOS it is unsafe")
    expected = [work(seed) for seed in range(4)]  # So our own threads exist before the fork.
    learner = ms.EvidenceLearner({"a": random_graph(np.random.default_rng(0), 300)})
    learner.step(percept(0))
    with POOLS[kind]() as pool:
        assert list(pool.map(work, range(4), timeout=300)) == expected
        assert pool.submit(go_on, copy.deepcopy(learner)).result(300) == go_on(learner)


def test_threads_may_share_one_learner():
    learner = ms.EvidenceLearner({"a": random_graph(np.random.default_rng(0), 5000)})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(learner.step, [percept(0)] * 200))
    alone = ms.EvidenceLearner({"a": random_graph(np.random.default_rng(0), 5000)})
    for _ in range(200):
        alone.step(percept(0))
    assert learner.evidence == alone.evidence


def test_nothing_but_the_output_needs_to_be_writable(tmp_path):
    (tmp_path / "file").touch()
    unwritable = str(tmp_path / "file/cache")
    monty_sim("render", "dice", cwd=tmp_path, MONTY_SIM_CACHE=unwritable, NUMBA_CACHE_DIR=unwritable)
    assert (tmp_path / "dice.png").exists()
