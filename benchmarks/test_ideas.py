"""What a user's functions cost; and the default runs beside those of another checkout, in $MONTY_SIM_OTHER."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from workloads import SHARED, best_seconds, using_threads

import monty_sim as ms

PRESETS = [f"randrot_noise_10distinctobj_{agent}_agent" for agent in ("dist", "surf", "5lms_dist")]

# It runs the preset whenever it reads a line, and prints the time, the peak memory and the rows.
SERVER = """
import json, sys, time, monty_sim as ms
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
for _ in sys.stdin:
    start = time.perf_counter()
    rows = ms.run(sys.argv[1], folders=[sys.argv[2]], epochs=int(sys.argv[3])).rows
    print(json.dumps([time.perf_counter() - start, peak(), rows]), flush=True)
"""


@ms.score
def montys(pair):
    return pair.features + pair.normal + pair.direction if pair.is_near else -1.0


@ms.score
def gaussian(pair):
    return (pair.default + 1) * math.exp(-((pair.distance / 0.008) ** 2)) - 1


@ms.feature(tolerance=0.05)
def contrast(patch):
    return patch.rgba[:, :, 1].std() / 255


@ms.percept_transform
def blue(percept):
    percept.hsv[0], percept.hsv[1], percept.hsv[2] = 0.667, 1.0, 1.0


def test_compiling_a_new_function(say):
    ms.run(epochs=1)
    for key, function in {"learner.score": gaussian, "sensing.features": contrast, "sensing.transforms": blue}.items():
        start = time.perf_counter()
        ms.MontyObjectRecognitionExperiment(**{key: function})
        say(f"compiling {function.__name__}: {(seconds := time.perf_counter() - start):.1f} s")
        assert seconds < 10


@pytest.mark.parametrize("preset", PRESETS)
def test_a_users_score(say, scans, preset):
    scores = None, montys, gaussian
    runs = [
        ms.MontyObjectRecognitionExperiment(preset, folders=[SHARED / "ycb"], epochs=4, learner={"score": each})
        for each in scores
    ]
    with using_threads(1):
        results = [each.run() for each in runs]
        times = best_seconds(*(each.run for each in runs), rounds=5) / [each.summary["monty_steps"] for each in results]
    assert results[0].rows == results[1].rows
    say(f"{preset}, a step: Monty's score {times[1] / times[0]:.2f}x, a Gaussian {times[2] / times[0]:.2f}x")
    assert times[1] < 1.5 * times[0]


@pytest.mark.skipif("MONTY_SIM_OTHER" not in os.environ, reason="set MONTY_SIM_OTHER to another checkout")
@pytest.mark.parametrize("preset", [*PRESETS, "only_surf_agent_training_10obj"])
def test_the_default_beside_another_checkout(say, scans, preset):
    def serve(root):
        settings = {"PYTHONPATH": f"{root}{os.pathsep}{root / 'kernels'}", "NUMBA_NUM_THREADS": "1"}
        command = [sys.executable, "-c", SERVER, preset, SHARED.resolve() / "ycb", "3" if "training" in preset else "8"]
        return subprocess.Popen(command, stdin=-1, stdout=-1, text=True, cwd=root, env=os.environ | settings)

    def ask(server):
        print(file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    roots = Path(__file__).parents[1], Path(os.environ["MONTY_SIM_OTHER"])
    for rounds in (1, 15):  # The first processes compile and pretrain.
        with serve(roots[0]) as ours, serve(roots[1]) as other:
            answers = [(ask(ours), ask(other)) for _ in range(rounds)]
    (seconds, their_seconds), (last, their_last) = np.min([[a[0], b[0]] for a, b in answers], axis=0), answers[-1]
    assert [{key: row[key] for key in their_last[2][0]} for row in last[2]] == their_last[2]
    say(f"{preset}: {seconds / their_seconds:.3f}x the time, {last[1] / their_last[1]:.3f}x the memory")
