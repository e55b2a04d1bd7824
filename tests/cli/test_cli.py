import json

import numpy as np
import pytest
from PIL import Image

import monty_sim as ms
from tests.commands import monty_sim, python


@pytest.mark.slow
def test_a_runs_config_runs_again(tmp_path):
    first = monty_sim("run", "data_collection", "objects=mug,dice", "collection.torch=false", cwd=tmp_path)
    folder = tmp_path / "runs/data_collection-1"
    assert "2 episodes, 0 failed" in first.stdout
    assert json.loads((folder / "summary.json").read_text())["monty_steps"] == 64
    monty_sim("run", folder / "config.yaml", "--out", "again", "--threads", "1", cwd=tmp_path)
    assert (tmp_path / "again/episodes.csv").read_text() == (folder / "episodes.csv").read_text()


@pytest.mark.slow
def test_errors_are_one_line_and_leave_nothing(tmp_path):
    failed = monty_sim("run", "data_colection", cwd=tmp_path, status=2)
    assert failed.stderr == "error: unknown preset 'data_colection'; did you mean 'data_collection'?\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_list_and_render(tmp_path):
    assert {"data_collection_77obj", "mug,"} <= set(monty_sim("list").stdout.split())
    monty_sim("render", "dice", "--resolution", "40", cwd=tmp_path)
    picture = np.array(Image.open(tmp_path / "dice.png"))
    assert picture.shape == (40, 120, 3) and picture[20, 20::40].any(axis=1).all() and not picture[0].any()


def test_the_version_is_printed():
    assert monty_sim("--version").stdout == f"monty-sim {ms.__version__}\n"


@pytest.mark.slow
def test_output_in_an_encoding_that_lacks_its_characters(tmp_path):
    settings = "data_collection", "objects=dice", "collection.torch=false"
    done = monty_sim("run", *settings, "--out", "\N{MICRO SIGN}", cwd=tmp_path, PYTHONIOENCODING="gbk")
    assert "Results are in \\xb5" in done.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, monty_sim.cli; print({'numba', 'numpy', 'pydantic'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"
