"""How sweeps scale: with their length, with workers, and what a task costs the client and the scheduler."""

import json
import os
import subprocess
import time

import pytest
from workloads import SHARED, SLACK

import monty_sim as ms
from tests.clusters import cluster_in
from tests.commands import COMMAND, environment

SHORT = "objects=dice", "epochs=100", "limits.max_total_steps=2", "positioning=[]"


def sweep(out, *arguments):
    """Wall seconds, peak megabytes, and the summary."""
    start = time.perf_counter()
    command = [*COMMAND, "sweep", *map(str, arguments), "--out", out]
    process = subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024, json.loads((out / "summary.json").read_text())


def test_ten_times_the_episodes(say, tmp_path):
    sweep(tmp_path / "warm", *SHORT)
    short, long = (sweep(tmp_path / str(count), *SHORT, f"seed=1..{count}") for count in (100, 1000))
    assert (short[2]["episodes"], long[2]["episodes"], long[2]["failed_episodes"]) == (10_000, 100_000, 0)
    say(f"10,000 episodes: {short[0]:.1f} s, {short[1]:.0f} MB; 100,000: {long[0]:.1f} s, {long[1]:.0f} MB")
    say(f"  {long[0] / short[0]:.1f}x the time, {long[1] / short[1]:.2f}x the memory")
    assert long[0] <= 11 * short[0] and long[1] <= 1.2 * short[1]


def test_two_workers_beside_one(say, scans, tmp_path):
    pytest.importorskip("distributed")
    preset = "randrot_noise_10distinctobj_surf_agent"
    ms.run(preset, folders=[SHARED / "ycb"], episodes=[0])
    seconds = []
    with cluster_in(tmp_path / "cluster") as cluster:
        for count in (1, 2):
            cluster.add_workers(1)
            options = "--objects", SHARED / "ycb", "--scheduler", cluster.address
            seconds.append(sweep(tmp_path / str(count), preset, "seed=1..50", *options)[0])
    assert (tmp_path / "1/episodes.csv").read_text() == (tmp_path / "2/episodes.csv").read_text()
    say(f"On Dask: one worker {seconds[0]:.0f} s, two {seconds[1]:.0f} s, {seconds[0] / seconds[1]:.2f}x")
    assert seconds[0] >= 1.7 * seconds[1]


def test_the_cost_of_a_task(say, tmp_path):
    """From sweeps of as many tasks with one episode each, and with ten."""
    psutil, costs = pytest.importorskip("psutil"), []
    with cluster_in(tmp_path / "cluster") as cluster:
        (worker,) = cluster.add_workers(1)
        processes = [psutil.Process(pid) for pid in (os.getpid(), cluster.scheduler.pid, worker.pid)]
        settings = {"objects": ["dice"], "positioning": [], "limits.max_total_steps": 2, "scheduler": cluster.address}
        for index, (tasks, epochs) in enumerate([(2, 1), (1000, 1), (1000, 10)]):
            before = [sum(process.cpu_times()[:2]) for process in processes]
            swept = ms.sweep("recognise", {"seed": range(tasks)}, out=tmp_path / str(index), epochs=epochs, **settings)
            costs.append([(sum(p.cpu_times()[:2]) - b) / tasks * 1e3 for p, b in zip(processes, before, strict=True)])
            assert (swept.summary["episodes"], swept.summary["failed_episodes"]) == (tasks * epochs, 0)
    for name, one, ten in zip(("client", "scheduler", "worker"), costs[1], costs[2], strict=True):
        say(f"{name}: {one:.2f} ms of CPU a task, and {(ten - one) / 9:.2f} ms for each further episode")
    (client, scheduler, _), further = costs[1], (costs[2][0] - costs[1][0]) / 9
    # The manual's estimates for large clusters rest on these three.
    assert client <= SLACK * 3.5 and scheduler <= SLACK * 4 and further <= SLACK * 0.18
