"""No command loses results or its own inputs."""

import json
from pathlib import Path

import pytest
import trimesh

import monty_sim as ms
from monty_sim.cli.paper import paper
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
def test_an_input_among_the_results_is_refused_and_one_beside_them_stays(tmp_path, start):
    ms.sweep(out=tmp_path, **SMALL)
    (scans := tmp_path / "runs/scans").mkdir(parents=True)
    trimesh.creation.box([0.05] * 3).export(scans / "dice.stl")
    before, (stored,) = files(tmp_path), tmp_path.glob("models/*")
    for inputs in ({"model": stored}, {"pretraining.settings.model": stored}):
        with pytest.raises(ms.InputError, match=f"would remove .*{stored.name}"):
            start(out=tmp_path, overwrite=True, **SMALL | inputs)
    assert files(tmp_path) == before
    start("learn", out=tmp_path, overwrite=True, folders=[scans], **SMALL)
    assert (scans / "dice.stl").exists() and not (tmp_path / "models").exists()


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


@ms.feature
def broken(patch):
    return patch.depth[999, 999]


@ms.percept_transform
def blind(percept):
    percept.valid = False


@ms.percept_transform
def idle(percept):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("start", [ms.run, ms.sweep])
def test_a_run_in_which_every_episode_fails_replaces_nothing(model, start):
    before = files(model)
    with pytest.raises(ms.InputError, match=r"are kept.*feature broken.*IndexError"):
        start("learn", out=model, overwrite=True, sensing={"features": [broken]}, **SMALL)
    assert files(model) == before and not list(model.glob("replacement*"))


def test_a_run_that_learns_nothing_replaces_nothing(model):
    before = files(model)
    for settings in ({"sensing": {"transforms": [blind]}}, {"episodes": []}):
        with pytest.raises(ms.InputError, match="are kept"):
            ms.run("learn", out=model, overwrite=True, **settings, **SMALL)
    assert files(model) == before


MINE = """notes.txt episodes/notes.txt episodes/999999.npz episodes/mine/000000.npz saved-functions/notes.txt
saved-functions/mine-0123456789.py models/mine/model.npz models/0123456789abcdef/model.npz runs/0-42/notes.txt
runs/0-42/episodes/notes.txt pose-pictures/mine.png recognitions.csv replacement.partial/notes.md""".split()  # noqa: SIM905


@pytest.mark.slow
@pytest.mark.parametrize("second", [ms.run, ms.sweep])
@pytest.mark.parametrize("first", [ms.run, ms.sweep])
@pytest.mark.parametrize(("preset", "settings"), [("data_collection", COLLECT), ("recognise", SMALL)])
def test_overwriting_removes_all_that_we_wrote_and_nothing_else(tmp_path, first, second, preset, settings):
    first(preset, out=(out := tmp_path / "out"), sensing={"transforms": [idle]}, **settings)
    for name in MINE:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    second("learn", out=out, overwrite=True, **SMALL)
    fresh, found = files(second("learn", out=tmp_path / "fresh", **SMALL).folder), files(out)
    mine = {name.removeprefix("replacement.partial/"): name.encode() for name in MINE}
    assert {name: found[name] for name in found.keys() - fresh.keys()} == mine and fresh.keys() <= found.keys()


def test_a_file_of_the_users_gives_way_to_a_result_of_its_name(model):
    for name in ("comparison.csv", "kept-comparison.csv", "sweep.json"):
        (model / name).write_text(name)
    ms.sweep(out=model, overwrite=True, **SMALL)
    kept = {name: text for name, text in files(model).items() if name.startswith("kept")}
    assert kept == {
        "kept-comparison.csv": b"kept-comparison.csv",
        "kept-2-comparison.csv": b"comparison.csv",
        "kept-sweep.json": b"sweep.json",
    }


def test_every_config_that_the_user_wrote_is_kept(tmp_path):
    texts = [b"version: 2\nepochs: 1\n", b"epochs: 2\n"]
    for text in texts:
        (tmp_path / "config.yaml").write_bytes(text)
        ms.run("learn", out=tmp_path, overwrite=True, **SMALL)
    assert [files(tmp_path)[name] for name in ("input-config.yaml", "input-2-config.yaml")] == texts


def test_overwriting_leaves_what_a_link_leads_to(tmp_path):
    other = ms.run("data_collection", out=tmp_path / "other", **COLLECT).folder
    (out := tmp_path / "out").mkdir()
    try:
        (out / "episodes").symlink_to(other / "episodes")
    except OSError:
        pytest.skip("this user may not make links")
    before = files(other)
    ms.run("data_collection", out=out, overwrite=True, seed=1, **COLLECT)
    assert files(other) == before and (out / "kept-episodes").is_symlink()


def test_overwriting_recognised_frames_keeps_the_users_pictures(tmp_path):
    (tmp_path / "pose-pictures").mkdir()
    for name in ("pose-pictures/000000_000001.png", "pose-pictures/mine.png", "recognitions.csv", "episodes.csv"):
        (tmp_path / name).write_text("text")
    (tmp_path / "bop-results.csv").write_text("scene_id,im_id,obj_id,score,R,t,time\n")
    ms.run("learn", out=tmp_path, overwrite=True, **SMALL)
    assert {name for name, text in files(tmp_path).items() if text == b"text"} == {
        "pose-pictures/mine.png",
        "kept-episodes.csv",
    }


@pytest.mark.parametrize("name", ["figure-3.png", "figure-3.csv"])
def test_the_papers_figures_replace_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ms.InputError, match=f"{name} is not from this command"):
        paper([3], out=tmp_path)
    assert files(tmp_path) == {name: b"mine"}
