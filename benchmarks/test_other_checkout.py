"""Colour, Monty's benchmarks and the first run, by turns with the checkout that MONTY_SIM_OTHER names."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from workloads import SHARED

from monty_sim.config.presets import BENCHMARKS
from tests.commands import ROOT, environment, monty_sim, python

pytestmark = pytest.mark.skipif("MONTY_SIM_OTHER" not in os.environ, reason="set MONTY_SIM_OTHER to another checkout")

ALL_TARGET, FIRST_TARGET = 0.7, 0.65  # Of the time that commit 3475631 takes.

RENDERING = """
import json, sys
import numpy as np
import monty_sim as ms
from workloads import best_seconds, close_views

library = ms.ObjectLibrary(sys.argv[1])
batch = ms.Batch(close_views([library[name] for name in library.folder_names], 8 * len(library.folder_names)))
images = [batch.render("patch", [channel]) for channel in ("depth", "rgba")]
seconds = best_seconds(*(lambda out=out: batch.render("patch", out, out=out) for out in images), rounds=15)
np.save(sys.argv[2], images[1]["rgba"])
print(json.dumps(list(seconds / len(batch) * 1e6)))
"""

EVALUATING = """
import json, sys
import monty_sim as ms

experiment = ms.MontyObjectRecognitionExperiment(sys.argv[2], folders=[sys.argv[1]], epochs=int(sys.argv[3]))
runs = [experiment.run() for _ in range(4)]
print(json.dumps([min(run.summary["seconds"] for run in runs), runs[0].rows]))
"""

COMPILING = """
import monty_sim as ms
from monty_sim.config.presets import BENCHMARKS

for name in BENCHMARKS:
    ms.run(name, objects=["dice"], epochs=1, pretraining={"objects": ["dice"], "settings": {"epochs": 1}})
"""

# For each name that it reads: a line with the seconds, the peak memory so far, and the rows.
ALL = """
import json, os, resource, sys, time
import monty_sim as ms

ms.run("recognise", objects=["dice"], epochs=1, variant="monty")
os.environ["MONTY_SIM_CACHE"] = sys.argv[2]
print(flush=True)
for name in sys.stdin:
    start, results = time.perf_counter(), ms.run(name.strip(), folders=[sys.argv[1]])
    seconds = time.perf_counter() - start - results.summary["compile_seconds"]
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, results.rows]), flush=True)
"""


def checkouts():
    """For ours and the other: the variables that make Python import it."""
    roots = ROOT, Path(os.environ["MONTY_SIM_OTHER"])
    return [{"PYTHONPATH": os.pathsep.join(map(str, (root, root / "kernels", ROOT / "benchmarks")))} for root in roots]


def test_a_patch_in_colour(say, scans, tmp_path):
    def microseconds(index, variables):
        arguments = SHARED.resolve() / "ycb", tmp_path / f"{index}.npy"
        return json.loads(python("-c", RENDERING, *arguments, cwd=tmp_path, NUMBA_NUM_THREADS="1", **variables).stdout)

    rounds = [[microseconds(*each) for each in enumerate(checkouts())] for _ in range(2)]
    (depth, colour), (_, theirs) = np.min(rounds, axis=0)
    gaps = np.abs(np.load(tmp_path / "0.npy").astype(int) - np.load(tmp_path / "1.npy"))
    say(f"a patch in colour: {colour:.1f} µs, {colour / depth:.1f}x its depth; the other {theirs:.1f} µs")
    say(f"  {theirs / colour:.2f}x as fast; {np.mean(gaps > 0):.2%} of the bytes differ, by at most {gaps.max()}")
    assert gaps.max() <= 1 and colour <= 8 * depth


@pytest.mark.parametrize(
    ("preset", "epochs"),
    [
        ("randrot_noise_10distinctobj_dist_agent", 10),
        ("randrot_noise_10distinctobj_surf_agent", 10),
        ("randrot_noise_10distinctobj_5lms_dist_agent", 3),
        ("randrot_noise_10simobj_surf_agent", 3),
    ],
)
def test_montys_benchmarks_give_the_same_rows_in_no_more_time(say, scans, tmp_path, preset, epochs):
    def evaluated(variables):
        arguments = SHARED.resolve() / "ycb", preset, epochs
        return json.loads(python("-c", EVALUATING, *arguments, cwd=tmp_path, NUMBA_NUM_THREADS="1", **variables).stdout)

    rounds = [list(map(evaluated, checkouts())) for _ in range(2)]
    ours, theirs = np.min([[seconds for seconds, _ in each] for each in rounds], axis=0)
    say(f"{preset}: {ours:.2f} s, the other {theirs:.2f} s; {ours / theirs:.2f} of its time")
    assert rounds[0][0][1] == rounds[0][1][1] and ours <= 1.05 * theirs


def test_all_17_benchmarks_with_their_pretraining(say, scans, tmp_path):
    """On all cores, with nothing in the cache but the kernels. Compiling those would add to the peak.

    The two checkouts take turns at each benchmark, so that a drift in the machine's speed meets both.
    """

    def run(process, name):
        print(name, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    with ExitStack() as stack:
        processes, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
        for index, variables in enumerate(checkouts()):
            python("-c", COMPILING, cwd=tmp_path, **variables)
            command = [sys.executable, "-c", ALL, SHARED.resolve() / "ycb", tmp_path / str(index)]
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment(**variables), **pipes)))
            processes[-1].stdout.readline()
        turns = [[run(process, name) for process in processes] for name in BENCHMARKS]
    for name, (own, other) in zip(BENCHMARKS, turns, strict=True):
        say(f"{name}: {own[0]:.1f} s, the other {other[0]:.1f} s")
    ours, theirs = np.sum([[each[0] for each in turn] for turn in turns], axis=0)
    (_, our_peak, _), (_, their_peak, _) = turns[-1]
    our_rows, their_rows = ([row for turn in turns for row in turn[k][2]] for k in range(2))
    say(f"17 benchmarks: {ours:.0f} s, the other {theirs:.0f} s; {ours / theirs:.2f} of its time")
    say(f"  peak memory: {our_peak / 1024:.0f} MB, the other {their_peak / 1024:.0f} MB")
    assert [{key: row[key] for key in other} for row, other in zip(our_rows, their_rows, strict=True)] == their_rows
    assert our_peak <= their_peak and ours <= ALL_TARGET * theirs


def test_a_first_run(say, tmp_path):
    """Of each checkout's own default, which is what a newcomer waits for."""

    def seconds(index, variables):
        start, cache = time.perf_counter(), str(tmp_path / f"cache-{index}")
        monty_sim("run", "--out", index, cwd=tmp_path, MONTY_SIM_CACHE=cache, **variables)
        assert json.loads((tmp_path / index / "summary.json").read_text())["correct_percent"] == 100
        return time.perf_counter() - start

    rounds = [[seconds(f"{turn}-{k}", each) for k, each in enumerate(checkouts())] for turn in range(3)]
    ours, theirs = np.median(rounds, axis=0)
    say(f"a first run: {ours:.1f} s, the other {theirs:.1f} s; {ours / theirs:.2f} of its time")
    assert ours <= FIRST_TARGET * theirs
