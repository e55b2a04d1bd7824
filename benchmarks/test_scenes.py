"""Attention, surveys and several agents, on YCB scans."""

import numpy as np
import pytest
from workloads import SHARED, best_seconds, using_threads

import monty_sim as ms
from monty_sim.config.presets import OBJECT_SETS, YCB_77

OTHERS = [name for name in YCB_77 if name not in OBJECT_SETS["10distinctobj"]]
SETS = [OTHERS[first::7] for first in range(7)]  # Each has guided the design of attention, with other seeds.
HELD_OUT = [OBJECT_SETS["10distinctobj"]]  # The preset's own.
UNSEEN = YCB_77[1::2]  # Only the others guided the design of surveys.


def experiment(agent, objects, epochs, **settings):
    settings |= {"folders": [SHARED / "ycb"], "objects": objects, "epochs": epochs, "variant": "corrected", "seed": 601}
    return ms.MontyObjectRecognitionExperiment(f"randrot_noise_10distinctobj_{agent}_agent", **settings)


def correct_percent(agent, sets, **settings):
    epochs = (2 if "5lms" in agent else 5) * (len(SETS) // len(sets))
    runs = [experiment(agent, objects, epochs, **settings).run().summary for objects in sets]
    return sum(run["correct_percent"] * run["episodes"] for run in runs) / sum(run["episodes"] for run in runs)


@pytest.mark.parametrize(
    ("agent", "distractors", "least"), [("dist", 2, 95), ("dist", 10, 90), ("surf", 2, 90), ("5lms_dist", 2, 90)]
)
def test_among_distractors(say, scans, agent, distractors, least):
    for sets in (HELD_OUT, SETS):
        on, off = (
            correct_percent(agent, sets, distractors=distractors, policy={"attention": on}) for on in (True, False)
        )
        say(f"{agent} among {distractors}, {len(sets)} set(s): {on:.1f}% correct with attention, {off:.1f}% without")
        assert on >= least


@pytest.mark.parametrize("agent", ["dist", "surf"])
@pytest.mark.parametrize("sets", [HELD_OUT, SETS], ids=["held-out", "others"])
def test_alone(say, scans, agent, sets):
    on, off = (correct_percent(agent, sets, policy={"attention": each}) for each in (True, False))
    epochs = 14 // len(sets)
    runs = [experiment(agent, objects, epochs, policy={"attention": on}) for objects in sets for on in (True, False)]
    with using_threads(1):
        with_it, without = best_seconds(*(each.run for each in runs), rounds=3).reshape(-1, 2).sum(axis=0)
    say(f"{agent} alone, {len(sets)} set(s): {on:.1f}% correct with attention, {off:.1f}% without")
    say(f"  in {with_it / without:.2f}x the time")
    assert on >= off and with_it <= 1.1 * without


def survey(preset, objects, epochs, others=(), **settings):
    given = {"folders": [SHARED / "ycb"], "objects": objects, "epochs": epochs, "seed": 601, **dict(others)}
    return ms.SurveyExperiment(preset, **given, survey=settings)


@pytest.mark.parametrize("objects", [UNSEEN[1::4], UNSEEN], ids=["10", "38"])
@pytest.mark.parametrize(("preset", "least"), [("survey", (95, 95)), ("survey_table", (85, 90))])
def test_surveys(say, scans, preset, least, objects):
    """A scene has one unknown object, so that share takes more scenes."""
    known, with_one_unknown = (
        survey(preset, objects, 100).run().summary,
        survey(preset, objects, 300, unknown=1).run().summary,
    )
    figures, named = (known["found_percent"], known["right_answers_percent"]), with_one_unknown["unknown_named_percent"]
    say(f"{preset} among {len(objects)}: {figures[0]:.1f}% found, and {figures[1]:.1f}% of the names are right")
    say(f"  {named:.1f}% of unknown objects named; {known['seconds'] / 100:.2f} s a scene")
    assert figures[0] >= least[0] and figures[1] >= least[1] and named <= 10


@pytest.mark.parametrize("preset", ["survey", "survey_table"])
def test_a_surveys_time_follows_its_objects(say, scans, preset):
    """Every scene has five objects equally often, so all sizes have the same work. Short runs take turns."""
    known, runs = UNSEEN[1::4], []
    for objects in (known[::2], known[1::2]):
        for seed, count in enumerate([5, 50, 5, 50, 200, 5, 50, 5, 50], 601):
            others = {"seed": seed, "pretraining": {"objects": known}}
            runs.append(survey(preset, objects, max(50 // count, 1), others, count=count))
    with using_threads(1):
        seconds, counts = best_seconds(*(each.run for each in runs), rounds=3), [x.config.survey.count for x in runs]
    few, many, most = (seconds[np.equal(counts, count)].sum() / 400 for count in (5, 50, 200))
    say(f"{preset}, ms an object: {1e3 * few:.0f} among 5, {1e3 * many:.0f} among 50, {1e3 * most:.0f} among 200")
    assert many <= few


@pytest.mark.parametrize("variant", ["monty", "corrected"])
def test_an_eye_a_finger_and_both(say, scans, tmp_path, variant):
    eye, finger = {"kind": "distant"}, {"kind": "surface"}
    grid = {"agents": [[eye], [finger], [eye, finger], [finger, finger]], "seed": list(range(100, 110))}
    settings = {"folders": [SHARED / "ycb"], "variant": variant, "epochs": 5, "compare": "monty_step"}
    results = ms.sweep("randrot_noise_10simobj_dist_agent", grid, out=tmp_path, **settings)
    say(f"{variant}\n{results}")
    assert results.summary["comparison"][2]["correct_percent"] >= 95
