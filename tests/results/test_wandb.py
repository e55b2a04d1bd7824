"""Weights & Biases, always offline. What was logged is read back from the run's file."""

import json
import os
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.experiments.graph_keys import settings_key
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun
from tests.commands import COMMAND, environment, monty_sim

wandb = pytest.importorskip("wandb")
SMALL = {"objects": ["mug", "dice"], "epochs": 1, "pretraining.settings": {"epochs": 3}}
BLOCK = 32768  # The file is a LevelDB log: blocks of this size, which hold fragments with 7-byte headers.


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR", "ARTIFACT_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    yield
    wandb.teardown()  # It keeps the environment that it first saw.


def records_in(path):
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % BLOCK if -at % BLOCK < 7 else 0
        if kind in (1, 4):  # A whole record, or its last fragment.
            yield Record.FromString(whole)
            whole = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(folder):
    """The one run under this folder."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    found = {"rows": [], "summary": {}}
    for record in records_in(path):
        if record.HasField("run"):
            found |= {"project": record.run.project, "name": record.run.display_name}
            found["config"] = values(record.run.config.update)
        if record.HasField("history"):
            found["rows"].append(values(record.history.item))
        found["summary"] |= values(record.summary.update)
        if record.HasField("exit"):
            found["exit_code"] = record.exit.exit_code
    return found


@pytest.mark.slow
def test_a_run_logs_its_config_rows_and_summary_and_nothing_else_opens_a_run(tmp_path):
    plain = ms.run(**SMALL, out=tmp_path / "plain")
    assert not (tmp_path / "wandb").exists()
    results = ms.run(**SMALL, wandb="mugs", out=tmp_path / "run")
    replay(StoredRun(tmp_path / "run"), 0, 32, lambda *_: None)
    for name in ("episodes.csv", "config.yaml"):
        assert (results.folder / name).read_text() == (plain.folder / name).read_text()
    run = logged(tmp_path)
    assert (run["project"], run["name"], run["exit_code"]) == ("mugs", "recognise", 0)
    assert run["config"]["objects"] == SMALL["objects"] and run["config"]["learner"]["neighbors"] == 5
    for ours, theirs in zip(results.rows, run["rows"], strict=True):
        assert all(theirs[f"episode/{key}"] == ours[key] for key in ("episode", "object", "monty_step"))
    assert 50 * sum(row["episode/correct"] for row in run["rows"]) == results.summary["correct_percent"]
    assert {key: run["summary"][key] for key in results.summary} == results.summary


def test_the_setting_is_no_part_of_a_models_key():
    assert settings_key(ms.load_config("learn", wandb=True)) == settings_key(ms.load_config("learn"))
    assert [ms.load_config(wandb=value).wandb for value in ("false", "true", "mugs")] == [False, True, "mugs"]


@pytest.mark.slow
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failure_finishes_the_run_and_keeps_the_rows(tmp_path, error):
    class Failing(ms.MontyObjectRecognitionExperiment):
        def post_episode(self, episode):
            episode.row |= {"mine": np.float32(0.5), "odd": object()}
            if episode.number:
                raise error

    with pytest.raises(error):
        Failing(**SMALL, wandb=True).run(tmp_path / "run")
    run = logged(tmp_path)
    assert (run["exit_code"], [row["episode/mine"] for row in run["rows"]]) == (1, [0.5])
    assert len((tmp_path / "run/episodes.csv").read_text().splitlines()) == 2


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="it sends SIGINT")
def test_ctrl_c_finishes_the_run_even_where_python_sees_no_signal(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import signal, time, monty_sim as ms\n"
        "class Stuck(ms.DataCollectionExperiment):\n"
        "    def post_epoch(self, epoch):\n"
        "        signal.signal(signal.SIGINT, lambda *_: None)\n"
        "        print('stuck', flush=True)\n"
        "        time.sleep(600)\n"
    )
    settings = "data_collection experiment=stuck.py:Stuck objects=dice collection.torch=false wandb=true".split()  # noqa: SIM905
    with subprocess.Popen(
        [*COMMAND, "run", *settings], cwd=tmp_path, env=environment(), stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"stuck\n"
        child.send_signal(signal.SIGINT)
    run = logged(tmp_path)
    assert (child.returncode, run["exit_code"], len(run["rows"])) == (130, 1, 1)
    assert len((tmp_path / "runs/data_collection-1/episodes.csv").read_text().splitlines()) == 2


@pytest.mark.slow
def test_a_sweep_is_one_run_and_resumes_with_or_without_it(tmp_path):
    rows = ms.sweep(grid={"learner.neighbors": [3, 5]}, out=tmp_path / "grid", **SMALL).rows
    monty_sim("sweep", "wandb=true", "--out", tmp_path / "grid", "--resume", cwd=tmp_path)
    assert ms.sweep(out=tmp_path / "grid", resume=True).rows == rows
    run = logged(tmp_path)
    assert [row["episode/learner.neighbors"] for row in run["rows"]] == [3, 3, 5, 5]
    assert (run["name"], run["config"]["grid"]) == ("grid", {"learner.neighbors": [3, 5]})
    assert (run["summary"]["episodes"], run["exit_code"]) == (4, 0)
    with pytest.raises(ms.InputError, match="one value for the whole sweep"):
        ms.sweep(grid={"wandb": [True, False]}, out=tmp_path / "other")


@pytest.mark.slow
def test_a_sweeps_episodes_open_no_runs_and_the_users_own_stays_open(tmp_path):
    with wandb.init(dir=tmp_path / "own") as own:
        ms.sweep(grid={"seed": [1, 2]}, out=tmp_path / "grid", wandb=True, **SMALL)
        own.log({"mine": 1})
    assert len(logged(tmp_path)["rows"]) == 4
    assert [row["mine"] for row in logged(tmp_path / "own")["rows"]] == [1]


def test_a_missing_package_or_a_bad_project_is_refused_before_anything_runs(tmp_path, monkeypatch):
    shown = []
    with pytest.raises(ms.InputError, match="cannot start a Weights & Biases run: .*project"):
        ms.run(**SMALL, wandb="a/b", progress=lambda *state: shown.append(state))
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ms.InputError, match="install the wandb extra"):
        ms.run(**SMALL, wandb=True, progress=lambda *state: shown.append(state))
    assert not shown
    with pytest.raises(ms.InputError, match="install the wandb extra"):
        ms.sweep(grid={"seed": [1, 2]}, out=tmp_path / "grid", wandb=True, **SMALL)
    assert not (tmp_path / "grid/sweep.json").exists()
