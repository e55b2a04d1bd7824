"""Attention among distractors, on scans that played no part in its design; and its cost where there are none."""

import pytest
from workloads import SHARED, best_seconds, using_threads

import monty_sim as ms
from monty_sim.config.presets import OBJECT_SETS, YCB_77

OTHERS = [name for name in YCB_77 if name not in OBJECT_SETS["10distinctobj"]]
SETS = OTHERS[1::7], OTHERS[6::7]  # The distinct objects, and those from OTHERS[0], [3] and [5] on, guided the design.


def experiment(agent, objects, epochs, **settings):
    settings |= {"folders": [SHARED / "ycb"], "objects": objects, "epochs": epochs, "variant": "corrected"}
    return ms.MontyObjectRecognitionExperiment(f"randrot_noise_10distinctobj_{agent}_agent", **settings)


def correct_percent(agent, **settings):
    runs = [experiment(agent, objects, 3 if "5lms" in agent else 10, **settings).run().summary for objects in SETS]
    return sum(run["correct_percent"] * run["episodes"] for run in runs) / sum(run["episodes"] for run in runs)


@pytest.mark.parametrize(
    ("agent", "distractors", "least"), [("dist", 2, 95), ("dist", 10, 90), ("surf", 2, 90), ("5lms_dist", 2, 90)]
)
def test_among_distractors(say, scans, agent, distractors, least):
    on, off = (correct_percent(agent, distractors=distractors, policy={"attention": each}) for each in (True, False))
    say(f"{agent} among {distractors}: {on:.1f}% correct with attention, {off:.1f}% without")
    assert on >= least


@pytest.mark.parametrize("agent", ["dist", "surf"])
def test_alone(say, scans, agent):
    on, off = (correct_percent(agent, policy={"attention": each}) for each in (True, False))
    runs = [experiment(agent, SETS[0], 5, policy={"attention": each}) for each in (True, False)]
    with using_threads(1):
        with_it, without = best_seconds(*(each.run for each in runs), rounds=4)
    say(f"{agent} alone: {on:.1f}% correct with attention, {off:.1f}% without, in {with_it / without:.2f}x the time")
    assert on >= off and with_it <= 1.1 * without
