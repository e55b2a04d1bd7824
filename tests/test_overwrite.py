"""No command loses results or its own inputs."""

import json
from pathlib import Path

import pytest
import trimesh

import monty_sim as ms
from monty_sim.results.folder import locked

SMALL = {"objects": ["dice"], "epochs": 1}
COLLECT = {"objects": ["mug", "dice"], "collection": {"steps": 2, "torch": False}}


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def stop_after(count):
    def progress(what, done, total):
        if done >= count:
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def model(tmp_path):
    return ms.run("learn", out=tmp_path / "m", **SMALL).folder


@pytest.mark.parametrize("start", [ms.run, ms.sweep])
@pytest.mark.parametrize("name", ["", "model.npz"])
def test_an_evaluation_into_its_models_folder_keeps_the_model(model, start, name):
    before = files(model)
    with pytest.raises(KeyboardInterrupt):
        start(model=model / name, out=model, overwrite=True, progress=stop_after(1), **SMALL)
    assert before.items() <= files(model).items()
    results = start(model=model / name, out=model, overwrite=True, **SMALL)
    assert results.folder == model and "primary_performance" in results.rows[0]
    assert files(model)["model.npz"] == before["model.npz"] and not list(model.glob("replacement*"))


@pytest.mark.parametrize(("preset", "key"), [("learn", "model"), ("recognise", "pretraining.settings.model")])
def test_a_model_that_is_learned_on_in_place_is_kept_and_the_config_runs_again(model, preset, key):
    before = files(model)["model.npz"]
    settings = {key: model, "objects": ["banana"], "epochs": 1}
    rows = ms.run(preset, out=model, overwrite=True, **settings).rows
    learned = files(model)["model.npz"]
    assert files(model)["input-model.npz"] == before and "banana" in ms.Memory.load(model)
    assert ms.run(model / "config.yaml", out=model, overwrite=True).rows == rows
    assert (files(model)["input-model.npz"], files(model)["model.npz"]) == (before, learned)


@pytest.mark.parametrize(("start", "kept"), [(ms.run, "input-config.yaml"), (ms.sweep, "config.yaml")])
def test_a_config_that_the_user_wrote_is_kept(tmp_path, start, kept):
    (tmp_path / "config.yaml").write_text(text := "objects: [dice]  # mine\nepochs: 1\n")
    start(tmp_path / "config.yaml", out=tmp_path, overwrite=True)
    assert (tmp_path / kept).read_text() == text


@pytest.mark.parametrize("start", [ms.run, ms.sweep])
def test_inputs_within_the_folders_of_results_are_refused(tmp_path, start):
    ms.sweep(out=tmp_path, **SMALL)
    (scans := tmp_path / "runs/scans").mkdir(parents=True)
    trimesh.creation.box([0.05] * 3).export(scans / "dice.stl")
    before, (stored,) = files(tmp_path), tmp_path.glob("models/*")
    for inputs in ({"model": stored}, {"pretraining.settings.model": stored}, {"folders": [scans], "model": stored}):
        with pytest.raises(ms.InputError, match=f"would remove .*({stored.name}|scans)"):
            start(out=tmp_path, overwrite=True, **SMALL | inputs)
    with pytest.raises(ms.InputError, match=r"would remove .*scans"):
        start("learn", out=tmp_path, overwrite=True, folders=[scans], **SMALL)
    assert files(tmp_path) == before


def test_an_interrupted_sweep_resumes_and_then_replaces_the_earlier_results(model):
    with pytest.raises(KeyboardInterrupt):
        ms.sweep(grid={"seed": [1, 2]}, model=model, out=model, overwrite=True, progress=stop_after(1), **SMALL)
    summary = ms.sweep(out=model, resume=True).summary
    assert (summary["episodes"], summary["resumed_episodes"]) == (2, 1)
    assert json.loads(files(model)["summary.json"]) == summary
    assert "model.npz" in files(model) and "config.yaml" not in files(model)


def test_a_replacement_that_is_cut_short_while_it_moves_up_is_completed(tmp_path, monkeypatch):
    ms.run("data_collection", out=tmp_path, epochs=2, **COLLECT)
    replace = Path.replace

    def failing(path, target):
        if path.name == "episodes.csv":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", failing)
        ms.run("data_collection", out=tmp_path, overwrite=True, **COLLECT)
    assert not (tmp_path / "summary.json").exists()
    with locked(tmp_path):
        found = files(tmp_path)
    assert sorted(found) == [
        "config.yaml",
        "episodes.csv",
        "episodes/000000.npz",
        "episodes/000001.npz",
        "summary.json",
    ]
    assert found["episodes.csv"].count(b"\n") == 3


def test_training_after_a_run_leaves_its_folder_alone(tmp_path):
    experiment = ms.DataCollectionExperiment(**COLLECT)
    experiment.run(tmp_path)
    before = files(tmp_path)
    experiment.train()
    assert files(tmp_path) == before
