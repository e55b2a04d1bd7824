"""How much of a run only one thread can do, and how one process on all cores compares with a process for each."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
import pytest
from workloads import SHARED, using_threads

import monty_sim as ms
from monty_kernels.position import good_view
from monty_sim.engine import workspace

PRESET = "randrot_noise_10distinctobj_dist_agent"
CORES = numba.config.NUMBA_NUM_THREADS
EPOCHS = 40  # For each core, of ten episodes each.
ROUNDS = 5


@pytest.fixture(scope="module")
def settings(scans, tmp_path_factory):
    folders = [SHARED / "ycb"]
    model = ms.run(PRESET, folders=folders, episodes=[0], out=tmp_path_factory.mktemp("model")).folder
    return {"folders": folders, "model": model}


def ready(settings, epochs):
    """An experiment whose kernels, meshes and model are loaded."""
    experiment = ms.MontyObjectRecognitionExperiment(PRESET, **settings, epochs=epochs)
    experiment.run(episodes=range(2))
    return experiment


class Stopwatch:
    """Sums the time that kernels spend without the GIL.

    Entering one holds the GIL. So each is first called with no episodes, which pays for that outside the sum.
    """

    def __init__(self):
        self.seconds = 0

    def around(self, kernel):
        def timed(chosen, *arguments):
            kernel(chosen[:0], *arguments)
            start = time.perf_counter()
            kernel(chosen, *arguments)
            self.seconds += time.perf_counter() - start

        return timed


@pytest.mark.parametrize("epochs", [10, 100])
def test_the_time_that_only_one_thread_can_use(settings, say, tmp_path, monkeypatch, epochs):
    """All of `run` counts, from locking the folder to writing the summary."""
    experiment, measured = ready(settings, epochs), []
    with using_threads(1):
        expected = experiment.run(tmp_path / "plain").rows
        for index in range(ROUNDS if epochs == 10 else 1):
            with monkeypatch.context() as patch:
                watch = Stopwatch()
                patch.setattr(workspace, "advance", watch.around(workspace.advance))
                patch.setattr(good_view, "position", watch.around(good_view.position))
                start = time.perf_counter()
                results = experiment.run(tmp_path / str(index))
                whole = time.perf_counter() - start
            measured.append((whole, whole - watch.seconds))
            assert results.rows == expected
    whole, serial = np.median(measured, axis=0) * 1e3 / len(expected)
    say(f"{len(expected)} episodes, one thread: {serial:.2f} of {whole:.1f} ms each hold the GIL, {serial / whole:.1%}")
    assert serial <= 0.03 * whole


def prepare_process(settings, barrier):
    global _experiment, _barrier
    numba.set_num_threads(1)
    _experiment, _barrier = ready(settings, EPOCHS * CORES), barrier


def run_share(index, folder):
    _barrier.wait(120)
    start = time.perf_counter()
    results = _experiment.run(folder / str(index), episodes=range(10 * EPOCHS * index, 10 * EPOCHS * (index + 1)))
    return time.perf_counter() - start, results.rows


def test_one_process_beside_a_process_for_each_core(settings, say, tmp_path):
    """The processes' rates are added, so one that draws shorter episodes does not count as waiting for the others."""
    if CORES < 2:
        pytest.skip("it needs two threads")
    context, experiment, rates = multiprocessing.get_context("spawn"), ready(settings, EPOCHS * CORES), []
    with ProcessPoolExecutor(CORES, context, prepare_process, (settings, context.Barrier(CORES))) as pool:
        for index in range(ROUNDS):
            shares = list(pool.map(run_share, range(CORES), [tmp_path / f"apart-{index}"] * CORES))
            start = time.perf_counter()
            results = experiment.run(tmp_path / f"together-{index}")
            seconds = time.perf_counter() - start
            assert results.rows == [row for _, rows in shares for row in rows]
            rates.append((len(results.rows) / seconds, sum(len(rows) / taken for taken, rows in shares)))
    together, apart = np.median(rates, axis=0)
    say(f"{CORES} threads: {together:.0f} episodes a second; {CORES} processes: {apart:.0f}; {together / apart:.1%}")
    assert together >= (0.95 if CORES == 2 else 0.85) * apart
