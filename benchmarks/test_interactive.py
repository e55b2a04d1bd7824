"""Start-up, and the cost of a step for one episode."""

import time

from workloads import SHARED, SLACK, VIEWS, best_seconds, close_views

import monty_sim as ms
from tests.commands import monty_sim


def test_start_up(say, tmp_path):
    def run(*arguments):
        return monty_sim(*arguments, cwd=tmp_path, MONTY_SIM_CACHE=str(tmp_path / "cache"))

    start = time.perf_counter()
    assert "Compiling" in run("run").stderr
    cold = time.perf_counter() - start
    helping, one = best_seconds(lambda: run("--help"), lambda: run("run", "--episode", 0), rounds=3)
    say(f"a first run, with compiling: {cold:.0f} s; then --help {helping:.2f} s, and one whole episode {one:.2f} s")
    assert cold < 90 and helping < 0.5 and one < SLACK * 1.8


def test_one_episode_at_a_time(say, scans):
    class Watched(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            pass

    (world,) = close_views([thing for thing in scans if thing.name == "mug"], 1)
    batch, actions = ms.Batch([world]), [ms.TurnLeft(0)]
    calls = lambda: world.step(actions), lambda: (batch.step([actions]), batch.render("patch", ["depth"]))
    whole, depth = best_seconds(*calls, rounds=300) * 1e6
    say(f"Environment.step with {len(VIEWS)} cameras in colour: {whole:.0f} µs; a Batch of one, depth: {depth:.0f} µs")
    settings = {"folders": [SHARED / "ycb"], "epochs": 1, "batch_size": 1}
    pair = [kind("randrot_noise_10distinctobj_surf_agent", **settings) for kind in (Watched, Watched.__base__)]
    watched, fused = best_seconds(*(experiment.run for experiment in pair), rounds=3)
    hooked, plain = (experiment.run() for experiment in pair)
    added = (watched - fused) / hooked.summary["monty_steps"] * 1e6
    say(f"a step hook adds {added:.0f} µs a step")
    assert hooked.rows == plain.rows
    assert whole <= SLACK * 223 and depth <= SLACK * 49 and added <= SLACK * 45
