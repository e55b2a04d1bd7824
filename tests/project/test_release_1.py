"""What the first release stored still opens and replays, and its programs still run. See data/release_1/make.py."""

import shutil

import pytest
import yaml

import monty_sim as ms
from tests import releases
from tests.commands import ROOT
from tests.releases import assert_same_results

RELEASE = ROOT / "tests" / "data" / "release_1"


@pytest.fixture
def stored(tmp_path):
    """A copy, since opening a folder may write to it."""
    return shutil.copytree(RELEASE, tmp_path / "stored")


@pytest.mark.parametrize("name", ["model", "run", "collection"])
def test_a_config_keeps_every_value(name):
    releases.assert_config_keeps_every_value(RELEASE / name)


def test_the_model_opens_whole():
    releases.assert_model_opens_whole(RELEASE / "model")
    assert list(ms.Memory.load(RELEASE / "model")) == ["mug", "dice"]


def test_the_model_is_learned_again(tmp_path):
    ms.run(RELEASE / "model/config.yaml", out=tmp_path)
    assert_same_results(tmp_path, RELEASE / "model")
    releases.assert_same_nodes(tmp_path, RELEASE / "model")


def test_the_run_gives_its_rows_again_with_the_model(tmp_path):
    settings = yaml.safe_load((RELEASE / "run/config.yaml").read_text())
    del settings["pretraining"]  # The kept model was learned with those very settings.
    ms.run(settings, model=RELEASE / "model", out=tmp_path)
    assert_same_results(tmp_path, RELEASE / "run")


def test_the_collection_gives_its_arrays_again(tmp_path):
    ms.run(RELEASE / "collection/config.yaml", out=tmp_path)
    assert_same_results(tmp_path, RELEASE / "collection")
    releases.assert_same_collection(tmp_path, RELEASE / "collection")


@pytest.mark.parametrize("finished", [16, 6])
def test_the_sweep_resumes(stored, finished):
    releases.interrupt(stored / "sweep", finished)
    assert ms.sweep(out=stored / "sweep", resume=True).summary["resumed_episodes"] == finished
    assert_same_results(stored / "sweep", RELEASE / "sweep")


@pytest.mark.parametrize(("name", "number"), [("run", 3), ("sweep", 13)])
def test_one_episode_runs_again(stored, name, number):
    releases.assert_episode_runs_again(stored / name, number, ["learner.neighbors"])


def test_all_are_reported(stored):
    names = ["run", "sweep", "model", "collection"]
    page = releases.report(stored, names, episode=1)
    assert page.count("<figcaption") >= len(names) and "No replay" not in page


@pytest.mark.parametrize("name", releases.changed_programs(RELEASE))
def test_a_program_that_has_since_been_changed_runs(stored, tmp_path, name):
    releases.assert_program_runs(stored / name, cwd=tmp_path)
