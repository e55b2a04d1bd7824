import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
import trimesh
from scipy import stats

import monty_sim as ms
from monty_sim.reports.stored import StoredRun
from monty_sim.results.folder import locked
from monty_sim.results.tables import read_table
from monty_sim.sweeps.grid import parse_axis
from tests.commands import COMMAND, environment, monty_sim

SMALL = {"objects": ["mug", "dice"], "epochs": 2}
GRID = {"learner.neighbors": [10, 1], "seed": range(3)}
LONG = "recognise", "learner.neighbors=3,10", "seed=0..11", "objects=[mug,dice,banana]", "--threads", "1"


def sweep(out, presets="recognise", grid=GRID, **options):
    return ms.sweep(presets, grid, out=out, **SMALL | options)


def finished(folder):
    try:
        with sqlite3.connect(f"file:{folder}/journal.sqlite?mode=ro", uri=True) as database:
            return database.execute("SELECT count(*) FROM episodes").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def start(*arguments, **options):
    command = [*COMMAND, "sweep", *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_more(process, folder, count):
    while process.poll() is None and finished(folder) <= count:
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    monty_sim("sweep", *LONG, "--out", folder := tmp_path_factory.mktemp("unbroken"))
    return (folder / "episodes.csv").read_text()


def test_values_and_ranges_are_parsed():
    assert parse_axis("seed=1,4..6,range(8,10)") == ("seed", [1, 4, 5, 6, 8, 9])
    assert parse_axis("objects=[a,b],c") == ("objects", [["a", "b"], "c"])
    for text in ("seed=3..1", "seed=0:10", "seed=0..99999999999", "a=[1"):
        with pytest.raises(ms.InputError):
            parse_axis(text)


def test_rows_are_those_of_single_runs_and_the_intervals_are_students(tmp_path):
    results, errors = sweep(tmp_path), {}
    assert [row["episode"] for row in results.rows] == list(range(24)) and len(list(tmp_path.glob("models/*"))) == 1
    for index, (neighbors, seed) in enumerate((k, seed) for k in (10, 1) for seed in range(3)):
        alone = ms.run(seed=seed, learner={"neighbors": neighbors}, **SMALL)
        errors.setdefault(neighbors, []).append(alone.summary["mean_rotation_error_degrees"])
        for ours, row in zip(results.rows[4 * index : 4 * index + 4], alone.rows, strict=True):
            labels = {
                "preset": "recognise",
                "learner.neighbors": neighbors,
                "seed": seed,
                "run_episode": row["episode"],
            }
            assert ours == row | labels | {"episode": ours["episode"]}
    first, second = read_table(tmp_path / "comparison.csv")
    paired, key = stats.ttest_rel(errors[1], errors[10]).confidence_interval(), "mean_rotation_error_degrees"
    assert (second[f"{key}_difference_low"], second[f"{key}_difference_high"]) == pytest.approx(paired)
    assert first[f"{key}_high"] == pytest.approx(stats.ttest_1samp(errors[10], 0).confidence_interval().high)
    assert first["correct_percent_low"] == pytest.approx(
        100 * stats.binomtest(12, 12).proportion_ci(method="wilson").low
    )


@pytest.mark.slow
def test_the_command_counts_compares_reports_and_reruns_a_row(tmp_path):
    arguments = (
        "sweep",
        "recognise",
        "base_config_10distinctobj_dist_agent",
        "seed=0..1",
        "epochs=1",
        "objects=[mug,dice]",
    )
    assert monty_sim(*arguments, "--dry-run", cwd=tmp_path).stdout == "2 settings, 4 runs, 8 episodes\n"
    assert not list(tmp_path.iterdir())
    said = monty_sim(*arguments, "--out", "a", cwd=tmp_path).stdout
    assert "less recognise" in said and "95% intervals across 2 seeds" in said
    monty_sim("run", "a", "--episode", 7, "--out", "again", cwd=tmp_path)
    (again,), stored = read_table(tmp_path / "again/episodes.csv"), list(read_table(tmp_path / "a/episodes.csv"))[7]
    assert again.items() <= (stored | {"episode": 1}).items()
    monty_sim("report", "a", "--episode", 7, cwd=tmp_path)
    page = (tmp_path / "a/report.html").read_text(encoding="utf-8")
    assert page.count('class="plot"') == 2 and "No replay" not in page


def test_training_and_collecting_keep_their_files(tmp_path):
    rows = sweep(tmp_path, ["learn", "data_collection"], {"seed": [1, 2]}, **{"collection.torch": False}).rows
    assert list(ms.Memory.load(tmp_path / "runs/0-2")) == ["mug", "dice"]
    assert str(np.load(tmp_path / rows[-1]["file"])["target.object"]) == "dice"


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"learner.neighbours": [1, 2]}, "did you mean 'learner.neighbors'"),
        ({"learner.neighbors": [1, 0]}, "learner.neighbors=0"),
        ({"seed": [1, "x"]}, "seed='x'"),
        ({"seed": [1, 1]}, "twice"),
        ({"objects": ["mug", "mugg"]}, "mugg"),
        ({"policy": ["salience", "curvature"]}, "cannot follow"),
        ({"policy": ["salience", "nowhere:Policy"]}, "nowhere"),
        ({"model": [None, "nowhere"]}, "no model at"),
        ({"pretraining.preset": ["learn", "lern"]}, "lern"),
        ({"epochs": range(1, 200), "scale": range(1, 200)}, "the limit is 10,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(tmp_path, grid, cause):
    with pytest.raises(ms.InputError, match=cause):
        sweep(tmp_path / "out", grid=grid)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_resuming_says_what_differs(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    trimesh.creation.box([0.05] * 3).export(scans / "a.stl")
    ms.run("learn", folders=[scans], epochs=1, out=tmp_path / "model")
    options = {"folders": [scans], "objects": ["a"], "model": tmp_path / "model", "grid": {"seed": [1]}}
    rows = sweep(out := tmp_path / "out", **options).rows

    def refusal(**changes):
        with pytest.raises(ms.InputError) as caught:
            sweep(out, **options | {"resume": True} | changes)
        return str(caught.value)

    again = ms.sweep(out=out, resume=True, batch_size=1)
    assert again.rows == rows and again.summary["resumed_episodes"] == 2
    assert "--resume" in refusal(resume=False)
    assert "scale of recognise: 1.0 then, 2.0 now" in refusal(scale=2)
    assert "seed: [1] then, [1, 2] now" in refusal(grid={"seed": [1, 2]})
    with locked(out):
        assert "another command" in refusal()
    ms.run("learn", folders=[scans], epochs=2, out=tmp_path / "model", overwrite=True)
    assert refusal().endswith("the model has changed")
    trimesh.creation.box([0.06] * 3).export(scans / "a.stl")
    assert "the object 'a' has changed" in refusal()


@pytest.mark.slow
def test_twenty_kills_lose_and_repeat_nothing(tmp_path, unbroken):
    rng, counts = random.Random(0), []
    for kill in range(20):
        process = start(*LONG, "--out", tmp_path, "--resume")
        if kill % 4:  # The others fall while it starts.
            wait_for_more(process, tmp_path, max(counts))
        time.sleep(rng.uniform(0, 0.08 if kill % 4 else 1.5))
        process.kill()
        process.communicate()
        counts.append(finished(tmp_path))
    assert len(set(counts)) > 5
    monty_sim("sweep", "--out", tmp_path, "--resume")
    assert (tmp_path / "episodes.csv").read_text() == unbroken
    assert json.loads((tmp_path / "summary.json").read_text())["resumed_episodes"] >= max(counts)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_says_how_to_resume(tmp_path):
    process = start("seed=0..9999", "--out", tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_more(process, tmp_path, 0)
    os.kill(process.pid, signal.SIGINT)
    said = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and f"--out {tmp_path} --resume" in said and "Traceback" not in said


@pytest.mark.slow
def test_a_full_disk_keeps_what_was_finished(tmp_path, unbroken):
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of a process's files")
    ms.run(objects=["mug", "dice", "banana"], episodes=[0], out=tmp_path / "model")
    arguments = *LONG, "--model", tmp_path / "model", "--out", tmp_path / "out", "--resume"
    process = start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    said = process.communicate()[1].splitlines()[-1]
    assert said.startswith("error:") and "full" in said and "--resume" in said and finished(tmp_path / "out")
    monty_sim("sweep", *arguments)
    assert (tmp_path / "out/episodes.csv").read_text() == unbroken


class Broken(ms.Policy):
    def act(self, senses):
        raise KeyError("gone")


def test_a_policy_that_raises_fails_its_own_episodes(tmp_path):
    rows = sweep(tmp_path, grid={"policy": [Broken, "salience"]}).rows
    assert [row["status"] for row in rows] == ["failed"] * 4 + ["ok"] * 4
    assert (tmp_path / "tracebacks.txt").read_text().count('raise KeyError("gone")') == 4


@pytest.mark.slow
@pytest.mark.parametrize("grid", [None, {"variant": ["monty", "improved"]}])
def test_a_sweep_resumes_with_the_variant_as_it_was(tmp_path, grid):
    settings = {"objects": ["dice"], "epochs": 1}
    ms.sweep(grid={"variant": ["monty", "improved"]}, out=tmp_path, version=1, **settings)
    assert StoredRun(tmp_path).source_of(1)[0].learner.check_views
    stored = json.loads((tmp_path / "sweep.json").read_text())
    del stored["presets"]["recognise"]["learner"]["check_views"], stored["later"], stored["replaced"]
    (tmp_path / "sweep.json").write_text(json.dumps(stored | {"version": 1}))
    ms.sweep(grid=grid, out=tmp_path, resume=True, **settings)
    learner = StoredRun(tmp_path).source_of(1)[0].learner
    assert learner.refine_pose and not learner.check_views


@pytest.mark.slow
def test_a_comparison_leads_with_the_error_of_the_pose_returned(tmp_path):
    said = monty_sim("sweep", "variant=corrected,monty", "seed=0..2", "epochs=2", "--out", tmp_path).stdout
    assert "Variant: corrected, monty" in said
    assert re.search("Correct % +Rotation error ° +Over 45° % +Matching steps +Monty's rotation error °", said)
    rows = [row for row in read_table(tmp_path / "episodes.csv") if row["true_rotation_error"] is not None]
    for setting in read_table(tmp_path / "comparison.csv"):
        own = [row for row in rows if row["variant"] == setting["variant"]]
        errors = [np.array([row["true_rotation_error"] for row in own if row["seed"] == seed]) for seed in range(3)]
        share = np.mean([100 * np.mean(each > 45) for each in errors])
        assert setting["mean_true_rotation_error_degrees"] == pytest.approx(np.mean([each.mean() for each in errors]))
        assert setting["over_45_degrees_percent"] == pytest.approx(share)
        least = stats.binomtest(int(share * len(own) / 100), len(own)).proportion_ci(method="wilson").high
        assert 100 * least - 1e-4 <= setting["over_45_degrees_percent_high"] <= 100
    assert share > 0


@pytest.mark.slow
def test_a_large_grid_shows_progress_and_refuses_a_bad_value_at_once():
    calls = []
    options = {"dry_run": True, "progress": lambda *call: calls.append(call)}
    assert sweep(None, grid={"learner.min_steps": range(1, 33)}, **options).summary["settings"] == 32
    assert calls == [("checking settings", done, 32) for done in range(1, 33)]
    calls.clear()
    grid = {"learner.neighbors": [*range(1, 10), 0]} | {key: range(1, 11) for key in ("epochs", "scale", "batch_size")}
    with pytest.raises(ms.InputError, match="learner.neighbors=0"):
        sweep(None, grid=grid, **options)
    assert calls[-1][1:] == (36, 10_000)


def test_resuming_is_refused_once_a_class_has_changed(tmp_path):
    def policy(sign, degrees):
        class Turning(ms.Policy):
            follows_goals, size = True, degrees

            def act(self, senses):
                return ms.TurnLeft.array(sign * self.size)

        return {"policy": Turning, "grid": None, "limits.max_total_steps": 5}

    sweep(tmp_path, **policy(1, 2.0))
    assert sweep(tmp_path, resume=True, **policy(1, 2.0)).summary["resumed_episodes"] == 4
    for edited in (policy(-1, 2.0), policy(1, 3.0)):
        with pytest.raises(ms.InputError, match="the class .*Turning has changed"):
            sweep(tmp_path, resume=True, **edited)
