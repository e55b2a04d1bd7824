"""What a user's functions cost; and each variant's runs beside those of another checkout, in $MONTY_SIM_OTHER."""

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
COMPARED = [(preset, variant) for preset in PRESETS for variant in ("monty", "corrected", "improved", "fast")]
COMPARED += [("only_surf_agent_training_10obj", "monty"), ("randrot_noise_77obj_dist_agent", "fast")]

# It runs the preset whenever it reads a line, and prints the time, the peak memory and the rows.
SERVER = """
import json, sys, time, monty_sim as ms
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
for _ in sys.stdin:
    start = time.perf_counter()
    rows = ms.run(sys.argv[1], folders=[sys.argv[2]], epochs=int(sys.argv[3]), variant=sys.argv[4]).rows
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


@ms.update
def forget(space):
    for i in range(len(space.evidence)):
        space.evidence[i] -= 0.1 * (space.evidence[i] - space.gain[i])
        space.keep[i] = space.age[i] < 3 or space.evidence[i] > 0


@ms.verdict
def patient(module):
    return module.default if module.steps >= 40 else ms.Verdict.UNDECIDED


@ms.goal
def never(goal):
    goal.valid = False


@ms.policy
def restless(agent):
    if agent.steps % 5 == 4 and agent.percept.on_object:
        agent.turn_left(6 * agent.random() - 3)
    else:
        agent.default()


@ms.update
def rewrite(space):
    for i in range(len(space.evidence)):
        space.evidence[i] += 0 * space.gain[i]
        space.keep[i] = space.age[i] >= 0


NEW = {"learner.score": gaussian, "sensing.features": contrast, "sensing.transforms": blue}
NEW |= {"learner.update": forget, "learner.verdict": patient, "learner.goal": never, "policy.act": restless}
UNCHANGING = {
    "learner.update": rewrite,
    "learner.verdict": lambda module: module.default,
    "learner.goal": lambda goal: None,
    "policy.act": lambda agent: agent.default(),
}


@pytest.mark.parametrize("key", NEW)
def test_compiling_a_new_function(say, key):
    """In an empty cache, the time includes that of the part that calls the function, but not the colour renderer's."""
    small = {"objects": ["mug"], "epochs": 1}
    ms.run(**small, sensing={"blur": 1})
    start = time.perf_counter()
    ms.run(**small, **{key: NEW[key]})
    say(f"compiling {NEW[key].__name__}, with one episode: {(seconds := time.perf_counter() - start):.1f} s")
    assert seconds < 5


@pytest.mark.parametrize("variant", ["monty", "corrected", "fast"])
@pytest.mark.parametrize("preset", PRESETS)
def test_parts_that_change_nothing(say, scans, preset, variant):
    settings = {"folders": [SHARED / "ycb"], "epochs": 1 if "5lms" in preset else 3, "variant": variant}
    runs = [ms.MontyObjectRecognitionExperiment(preset, **settings, **parts) for parts in ({}, UNCHANGING)]
    with using_threads(1):
        assert runs[0].run().rows == runs[1].run().rows
        built_in, with_parts = best_seconds(*(each.run for each in runs), rounds=5)
    say(f"{preset}, {variant}: all four parts take {with_parts / built_in:.2f}x the time")
    assert with_parts < 1.2 * built_in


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
@pytest.mark.parametrize(("preset", "variant"), COMPARED)
def test_a_variant_beside_another_checkout(say, scans, preset, variant):
    def serve(root):
        settings = {"PYTHONPATH": f"{root}{os.pathsep}{root / 'kernels'}", "NUMBA_NUM_THREADS": "1"}
        epochs = "1" if "5lms" in preset or "77" in preset else "3"
        command = [sys.executable, "-c", SERVER, preset, SHARED.resolve() / "ycb", epochs, variant]
        return subprocess.Popen(command, stdin=-1, stdout=-1, text=True, cwd=root, env=os.environ | settings)

    def ask(server):
        print(file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    roots = Path(__file__).parents[1], Path(os.environ["MONTY_SIM_OTHER"])
    for rounds in (1, 7):  # The first processes compile and pretrain.
        with serve(roots[0]) as ours, serve(roots[1]) as other:
            answers = [(ask(ours), ask(other)) for _ in range(rounds)]
    (seconds, their_seconds), (last, their_last) = np.min([[a[0], b[0]] for a, b in answers], axis=0), answers[-1]
    assert [{key: row[key] for key in their_last[2][0]} for row in last[2]] == their_last[2]
    say(f"{preset}, {variant}: {seconds / their_seconds:.3f}x the time, {last[1] / their_last[1]:.3f}x the memory")
    assert seconds < 1.05 * their_seconds and last[1] < 1.05 * their_last[1]
