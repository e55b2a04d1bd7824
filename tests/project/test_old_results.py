"""What earlier releases stored still opens and replays. See make.py in each release's folder of tests/data."""

import json
import re
import runpy
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml

import monty_sim as ms
from monty_sim.sweeps.manifest import Manifest
from tests import releases
from tests.commands import ROOT, monty_sim
from tests.releases import assert_holds, assert_same_results, table

FIRST, SECOND = (ROOT / "tests" / "data" / f"release_{number}" for number in (1, 2))
FIRST_RUNS = ["model", "run", "collection"]
RUNS = ["five", "feature_model", "functions", "hierarchy", "collection"]
SWEEPS = ["variants", "five_sweep", "function_sweep", "hierarchy_sweep"]
SMALL = {"objects": ["spoon", "dice"], "epochs": 1, "pretraining.settings": {"epochs": 4, "learning.distance": 0.01}}
POSE = re.compile(r"rotation_error|position_error|(detected|most_likely)_(rotation|location|path)")
# Refinement now rounds otherwise. Where modules go on to vote with refined poses, an episode may take another course,
# so only what was shown and what was named must be the same.
VOTED = re.compile("^(?!episode$|epoch|object|rotation_[xyz]|status|error|positioning|primary_|variant|correct_)")
same_python = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a function's digest holds bytecode")


@pytest.fixture
def copy(tmp_path):
    """Tests work on copies, since opening a folder may write to it."""
    return lambda folder: shutil.copytree(folder, tmp_path / folder.name)


@pytest.fixture
def stored(copy):
    return copy(SECOND)


def short(value):
    return f"{value.parent.name}/{value.name}" if isinstance(value, Path) else None


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def but_for_improved(varying, row):
    """`improved` checks poses against views, and that release did so in another way.

    A row with no variant is a summary over all variants, or is of a run that is `improved`.
    """
    is_checked = row.get("variant", "improved") == "improved"
    kept = {key: value for key, value in row.items() if not (is_checked and varying.search(key))}
    return kept | (
        {"comparison": [but_for_improved(varying, each) for each in row["comparison"]]} if "comparison" in row else {}
    )


def assert_gives_its_results_again(new, name):
    varying = {"five": VOTED, "five_sweep": VOTED, "variants": POSE, "hierarchy_sweep": POSE}.get(name)
    assert_same_results(new, SECOND / name, *[partial(but_for_improved, varying)] * bool(varying))


@pytest.mark.parametrize(
    "folder", [*(FIRST / name for name in FIRST_RUNS), *(SECOND / name for name in [*RUNS, "scaled"])], ids=short
)
def test_a_config_keeps_every_value(folder):
    releases.assert_config_keeps_every_value(folder)


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweeps_presets_keep_every_value(name):
    presets = Manifest.read(SECOND / name).grid.presets
    stored = json.loads((SECOND / name / "sweep.json").read_text())["presets"]
    assert_holds({key: config.model_dump(mode="json") for key, config in presets.items()}, stored)


def test_swept_variants_mean_what_they_meant():
    configs = [setting.config for setting in Manifest.read(SECOND / "variants").grid.settings]
    fixes = [{name for name, is_on in config.fixes if is_on} for config in configs]
    assert fixes == [set(), {"vote_rotation", "weights", "background_noise"}, set()]
    assert [config.learner.check_views for config in configs] == [False, True, False]
    fives = Manifest.read(SECOND / "five_sweep").grid.settings
    assert [setting.config.learner.match_count for setting in fives] == [3, 5]


def test_every_model_opens_whole():
    folders = [path.parent for release in (FIRST, SECOND) for path in release.rglob("model.npz")]
    assert {FIRST / "model", SECOND / "feature_model", SECOND / "hierarchy", SECOND / "frames"} < set(folders)
    for folder in folders:
        releases.assert_model_opens_whole(folder)
    assert list(ms.Memory.load(FIRST / "model")) == ["mug", "dice"]


@pytest.mark.parametrize(
    ("name", "assert_same_arrays"),
    [("model", releases.assert_same_nodes), ("collection", releases.assert_same_collection)],
)
def test_a_config_of_the_first_release_gives_its_arrays_again(tmp_path, name, assert_same_arrays):
    ms.run(FIRST / name / "config.yaml", out=tmp_path)
    assert_same_results(tmp_path, FIRST / name)
    assert_same_arrays(tmp_path, FIRST / name)


def test_a_run_of_the_first_release_gives_its_rows_again_with_its_model(tmp_path):
    settings = yaml.safe_load((FIRST / "run/config.yaml").read_text())
    del settings["pretraining"]  # The kept model was learned with those very settings.
    ms.run(settings, model=FIRST / "model", out=tmp_path)
    assert_same_results(tmp_path, FIRST / "run")


@pytest.mark.slow
@pytest.mark.parametrize("finished", [16, 6])
def test_a_sweep_of_the_first_release_resumes(copy, finished):
    releases.interrupt(sweep := copy(FIRST / "sweep"), finished)
    assert ms.sweep(out=sweep, resume=True).summary["resumed_episodes"] == finished
    assert_same_results(sweep, FIRST / "sweep")


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_results_again_over_itself(stored, name):
    (stored / name / "notes.txt").write_text("mine")
    ms.run(stored / name / "config.yaml", out=stored / name, overwrite=True)
    assert_gives_its_results_again(stored / name, name)
    assert (stored / name / "notes.txt").read_text() == "mine"
    assert "variant" in json.loads((stored / name / "summary.json").read_text())  # The old one names none.
    if name == "collection":
        releases.assert_same_collection(stored / name, SECOND / name)
    else:
        releases.assert_same_nodes(stored / name, SECOND / name)


@pytest.mark.slow
def test_a_model_with_a_feature_serves_todays_default():
    contrast = runpy.run_path(str(SECOND / "ideas.py"))["contrast"]
    given = {"objects": SMALL["objects"], "epochs": 1, "model": SECOND / "feature_model"}
    rows = ms.run("recognise", sensing={"features": [contrast]}, **given).rows
    assert [row["most_likely_object"] for row in rows] == SMALL["objects"]
    with pytest.raises(ms.InputError, match="has the feature contrast"):
        ms.run("recognise", **given)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SWEEPS, pytest.param("named_sweep", marks=same_python)])
def test_a_sweep_resumes_with_its_stored_models(stored, name, monkeypatch):
    monkeypatch.syspath_prepend(SECOND)  # For ideas.py.
    releases.interrupt(stored / name, finished=1)
    assert ms.sweep(out=stored / name, resume=True).summary["resumed_episodes"] == 1
    assert_gives_its_results_again(stored / name, name)
    assert files_in(stored / name / "models") == files_in(SECOND / name / "models")


@pytest.mark.slow
def test_the_command_that_started_a_sweep_resumes_it_again_and_again(stored):
    grid = {"variant": ["monty", "improved", "fast"], "seed": [0, 1]}
    for finished in (12, 5):  # By the second time, sweep.json is in today's format.
        releases.interrupt(stored / "variants", finished)
        results = ms.sweep("recognise", grid, out=stored / "variants", resume=True, **SMALL)
        assert results.summary["resumed_episodes"] == finished
        assert_gives_its_results_again(stored / "variants", "variants")


@pytest.mark.slow
@same_python
def test_the_program_that_gave_a_sweep_its_functions_resumes_it(stored):
    ideas = runpy.run_path(str(SECOND / "ideas.py"))
    grid, sensing = {"learner.score": [None, ideas["gaussian"]]}, {"features": [ideas["contrast"]]}
    releases.interrupt(stored / "function_sweep", finished=1)
    results = ms.sweep("recognise", grid, out=stored / "function_sweep", resume=True, sensing=sensing, **SMALL)
    assert results.summary["resumed_episodes"] == 1
    assert_gives_its_results_again(stored / "function_sweep", "function_sweep")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "number"),
    [
        (FIRST / "run", 3),
        (FIRST / "sweep", 13),
        (SECOND / "hierarchy", 1),
        (SECOND / "variants", 11),
        (SECOND / "function_sweep", 3),
    ],
    ids=short,
)
def test_one_episode_runs_again(copy, folder, number):
    grid_keys = ["variant", "learner.score", "learner.neighbors"]
    releases.assert_episode_runs_again(copy(folder.parent) / folder.name, number, grid_keys)


@pytest.mark.slow
def test_all_of_the_first_release_are_reported(copy):
    names = [*FIRST_RUNS, "sweep"]
    page = releases.report(copy(FIRST), names, episode=1)
    assert page.count("<figcaption") >= len(names) and "No replay" not in page


@pytest.mark.slow
def test_all_are_reported_and_a_scale_for_millimetres_is_named_as_the_cause_of_no_replay(stored):
    releases.report(stored, ["five"], episode=0)  # Its replay may take another course.
    page = releases.report(stored, [*RUNS[1:], *SWEEPS, "scaled"], episode=0)
    [reason] = re.findall("No replay.*", page)
    assert "a scale of 0.001" in reason and page.count("<figcaption") >= len(RUNS[1:] + SWEEPS)


@pytest.mark.slow
def test_frames_are_recognised_again_with_their_model_over_their_results(stored):
    monty_sim("recognise", "bop", "--model", "frames", "--out", "frames", "--overwrite", cwd=stored)
    found_anew = ["evidence", "add_s", "x", "y", "z", *(f"r{row}{column}" for row in "123" for column in "123")]
    for name in ("recognitions.csv", "true-instances.csv"):
        assert_holds(table(stored / "frames" / name), table(SECOND / "frames" / name, without=found_anew), name)
    assert all(row["add_s"][0] < 0.003 for row in table(stored / "frames/true-instances.csv"))
    added = files_in(stored / "frames").keys() ^ files_in(SECOND / "frames").keys()
    assert [path.name for path in added] == ["monty-sim-true-masks_bop-test.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*RUNS, *SWEEPS, "scaled", "frames"])
def test_overwriting_leaves_nothing_of_the_old_results(stored, tmp_path, name):
    tiny = {"objects": ["dice"], "collection": {"steps": 1, "torch": False}}
    with pytest.raises(ms.InputError, match="--overwrite"):
        ms.run("data_collection", out=stored / name, **tiny)
    for out in (stored / name, tmp_path / "new"):
        ms.run("data_collection", out=out, overwrite=True, **tiny)
    assert files_in(stored / name).keys() == files_in(tmp_path / "new").keys()
