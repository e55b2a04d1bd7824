"""Whole episodes beside Monty on our simulator, one thread each, with the time of every stage.

MONTY_PYTHON names an interpreter that has tbp-monty; docs/from-monty.md says how to make one.
"""

import json
import os
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from bounds import microseconds_needed
from workloads import SHARED, SLACK, using_threads

import monty_sim as ms
from monty_sim.config.presets import DISTINCT, YCB_77
from monty_sim.sweeps.comparison import wilson

ROOT = Path(__file__).parents[1]
YCB = SHARED / "ycb"

BEST_RATIOS = {  # Monty's time for a step over ours: the best that docs/speed.md has given. Never lower one.
    "randrot_noise_10distinctobj_dist_agent": 158,
    "randrot_noise_10distinctobj_surf_agent": 252,
    "randrot_noise_10distinctobj_5lms_dist_agent": 164,
    "randrot_noise_77obj_dist_agent": 165,
    "only_surf_agent_training_10obj": 615,
    "base_infer_cows_small_compositional": 135,
}
VARIANTS = "monty", "corrected", "improved", "fast"
EPISODE_TARGETS = {"randrot_noise_10distinctobj_dist_agent": 150, "randrot_noise_10distinctobj_surf_agent": 150}


def run_monty(out, preset, *arguments):
    if "MONTY_PYTHON" not in os.environ:
        pytest.skip("set MONTY_PYTHON to an interpreter that has tbp-monty")
    command = [
        os.environ["MONTY_PYTHON"],
        ROOT / "benchmarks/monty/run_monty.py",
        preset,
        "--out",
        out,
        *(["--objects", YCB] if "cows" not in preset else []),  # Those with stickers are built in.
    ]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")])}
    done = subprocess.run([*command, *map(str, arguments)], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((out / "summary.json").read_text())


def run_both(benchmark, kind, preset, settings, peer):
    """Our median of ten runs, with the seconds in each stage, and Monty's summary.

    Five of ours come before Monty's run and five after it, since a shared machine's speed drifts.
    """

    class Timed(kind):
        def post_episode(self, episode):
            stages[-1].update(episode.data["stage_seconds"])

    def run():
        stages.append(Counter())
        runs.append(Timed(preset, folders=[] if "cows" in preset else [YCB], **settings).run().summary)

    runs, stages = [], []
    with using_threads(1):
        benchmark.pedantic(run, rounds=5)
        monty = peer()
        for _ in range(5):
            run()
    summary, spent = sorted(zip(runs, stages, strict=True), key=lambda pair: pair[0]["seconds"])[len(runs) // 2]
    return summary | {"stages": spent}, monty


def ratio_for_a_step(ours, monty):
    """Unlike the ratio for an episode, it does not grow when Monty happens to take more steps."""
    return (monty["seconds"] / monty["monty_steps"]) / (ours["seconds"] / ours["monty_steps"])


def compare(say, preset, ours, monty):
    each, steps = ours["seconds"] / ours["episodes"], ours["monty_steps"]
    say(f"{preset}, {ours['episodes']} episodes: {each * 1e3:.1f} ms each, Monty {monty['seconds_per_episode']:.2f} s")
    say(f"  {ratio_for_a_step(ours, monty):.0f}x a step, {monty['seconds_per_episode'] / each:.0f}x an episode")
    say(f"  steps: {steps}, Monty {monty['monty_steps']}")
    stages = ours["stages"] | {"positioning and Python": ours["seconds"] - ours["stages"].total()}
    say("  µs a step: " + ", ".join(f"{stage} {seconds * 1e6 / steps:.1f}" for stage, seconds in stages.items()))
    say("  Monty's:   " + ", ".join(f"{stage} {spent}" for stage, spent in monty["microseconds_per_step"].items()))


EVALUATIONS = {  # Monty needs up to a minute for an episode of the last two.
    "randrot_noise_10distinctobj_dist_agent": (DISTINCT, 3),
    "randrot_noise_10distinctobj_surf_agent": (DISTINCT, 2),
    "randrot_noise_10distinctobj_5lms_dist_agent": (DISTINCT[:3], 1),
    "randrot_noise_77obj_dist_agent": (DISTINCT[:3], 1),
}


@pytest.mark.parametrize("preset", EVALUATIONS)
def test_evaluation(benchmark, say, scans, tmp_path, preset):
    (names, epochs), model = EVALUATIONS[preset], tmp_path / "model"
    settings = {"model": model, "objects": names, "epochs": epochs}
    ms.run(preset, folders=[YCB], episodes=[0], out=model)
    peer = partial(
        run_monty, tmp_path / "monty", preset, "--model", model, "--names", ",".join(names), "--epochs", epochs
    )
    ours, monty = run_both(benchmark, ms.MontyObjectRecognitionExperiment, preset, settings, peer)
    compare(say, preset, ours, monty)
    bounds = microseconds_needed(preset, folders=[YCB], **settings)
    say("  the bound: " + ", ".join(f"{stage} {spent:.2f}" for stage, spent in bounds.items()))
    for key in ("correct_percent", "mean_matching_steps", "mean_rotation_error_degrees"):
        say(f"  {key}: {ours[key]:.1f}, Monty {monty[key]:.1f}")
    assert abs(ours["correct_percent"] - monty["correct_percent"]) <= 5
    if preset in EPISODE_TARGETS:
        assert monty["seconds_per_episode"] >= EPISODE_TARGETS[preset] * ours["seconds"] / ours["episodes"]
    assert ratio_for_a_step(ours, monty) >= BEST_RATIOS[preset] / SLACK


def test_an_episode_of_each_variant(say, scans, tmp_path):
    """Every seventh of the 77 objects, with all in memory. Monty takes about three minutes."""
    preset, names, ratios = "randrot_noise_77obj_dist_agent", YCB_77[::7], {}
    for variant in VARIANTS:
        ms.run(preset, folders=[YCB], variant=variant, episodes=[0], out=tmp_path / variant)
    monty = run_monty(
        tmp_path / "peer", preset, "--model", tmp_path / "monty", "--names", ",".join(names), "--epochs", 1
    )
    line = "  {}: {correct_percent:.1f}% correct, {mean_matching_steps:.0f} steps, {:.1f} ms an episode, {:.0f}x"
    say(f"{len(names)} of 77 objects\n" + line.format("Monty", monty["seconds_per_episode"] * 1e3, 1, **monty))
    for variant in VARIANTS:
        with using_threads(1):
            ours = ms.run(
                preset, folders=[YCB], variant=variant, model=tmp_path / variant, objects=names, epochs=20
            ).summary
        each = ours["seconds"] / ours["episodes"]
        say(line.format(variant, each * 1e3, monty["seconds_per_episode"] / each, **ours))
        assert ours["correct_percent"] >= wilson(monty["correct_percent"], monty["episodes"])[0]
        ratios[variant] = monty["seconds_per_episode"] / each
    assert min(ratios["improved"], ratios["fast"]) >= 1000


def test_objects_with_stickers(benchmark, say, tmp_path):
    """Monty takes ten seconds for an episode, so its accuracy here has a wide interval."""
    preset, settings = "base_infer_cows_small_compositional", {"model": tmp_path / "model", "epochs": 1}
    ms.run(preset, episodes=[0], out=settings["model"])
    peer = partial(run_monty, tmp_path / "monty", preset, "--model", settings["model"], "--epochs", 1, "--scored", 2)
    ours, monty = run_both(benchmark, ms.MontyObjectRecognitionExperiment, preset, settings, peer)
    compare(say, preset, ours, monty)
    say(f"  correct_percent: {ours['correct_percent']:.1f}, Monty {monty['correct_percent']:.1f}")
    low, high = wilson(monty["correct_percent"], monty["episodes"])
    assert low <= ours["correct_percent"] <= high
    assert ratio_for_a_step(ours, monty) >= BEST_RATIOS[preset] / SLACK


def test_surface_pretraining(benchmark, say, scans, tmp_path, monkeypatch):
    """Either side's agent may stay in one spot for an episode, so it takes several to compare the graphs' sizes."""
    monkeypatch.setattr("monty_sim.experiments.pretrained.photographed", lambda *_: None)  # Monty makes no skins.
    preset, names = "only_surf_agent_training_10obj", DISTINCT[::2]
    peer = partial(run_monty, tmp_path, preset, "--names", ",".join(names), "--epochs", 1)
    ours, monty = run_both(
        benchmark, ms.MontySupervisedObjectPretrainingExperiment, preset, {"objects": names, "epochs": 1}, peer
    )
    compare(say, preset, ours, monty)
    say(f"  nodes: {ours['learned_nodes']}, Monty {sum(monty['nodes'].values())}")
    assert ours["learned_nodes"] == pytest.approx(sum(monty["nodes"].values()), rel=0.25)
    assert ratio_for_a_step(ours, monty) >= BEST_RATIOS[preset] / SLACK
