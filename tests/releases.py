"""Comparing today's results with those that an earlier release stored."""

import csv
import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml

import monty_sim as ms
from monty_sim.memory.graph import FIELDS
from monty_sim.memory.store import load_model
from tests.commands import monty_sim

ROUNDING = 0.01  # Degrees, or evidence. Other processors round float32 otherwise.


def cell(text):
    """A number, the numbers of a printed array, or else the text."""
    try:
        return [float(word) for word in text.strip("[]").split()]
    except ValueError:
        return text


def table(path, without=()):
    with path.open(encoding="utf-8", newline="") as file:
        return [{key: cell(text) for key, text in row.items() if key not in without} for row in csv.DictReader(file)]


def assert_holds(new, old, where=""):
    """All that `old` held is in `new`, which may have more keys."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], f"{where}/{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert new == (pytest.approx(old, abs=ROUNDING, rel=0) if isinstance(old, float) else old), where


def assert_same_results(new, old, comparable=lambda row: row):
    """`comparable` returns the part of a stored row, or of the stored summary, that must be the same."""
    for path in old.glob("*.csv"):
        assert_holds(table(new / path.name), list(map(comparable, table(path, without=["time"]))), path.name)
    summary, expected = (json.loads((folder / "summary.json").read_text()) for folder in (new, old))
    varying = ("version", "seconds", "compile_seconds", "resumed_episodes")
    assert_holds(summary, comparable({key: value for key, value in expected.items() if key not in varying}))


def assert_config_keeps_every_value(folder):
    settings = yaml.safe_load((folder / "config.yaml").read_text())
    del settings["version"]
    settings["folders"] = [str((folder / each).resolve()) for each in settings["folders"]]
    assert_holds(ms.load_config(folder / "config.yaml").model_dump(mode="json"), settings)


def _described(graph):
    rows = [{key: np.asarray(value).tolist() for key, value in vars(row).items()} for row in graph.table]
    inputs = [{"module": module} | _described(each) for module, each in graph.inputs.items()]
    return {"nodes": len(graph), "features": rows, "inputs": inputs, "origin": graph.origin}


def model_arrays(folder):
    """The nodes of a loaded model, in the order and under the names of its file."""
    found = {}
    for graph in (graph for memory in load_model(folder) for graph in memory.values()):
        for part in (graph, *graph.inputs.values()):
            features = {f"feature.{name}": values.ravel() for name, values in part.features.items()}
            for name, values in ({name: getattr(part, name) for name in FIELDS} | features).items():
                found.setdefault(name, []).append(values)
    return {name: np.concatenate(parts) for name, parts in found.items()}


def assert_model_opens_whole(folder):
    index = [
        [{"name": name, "targets": memory.targets[name]} | _described(graph) for name, graph in memory.items()]
        for memory in load_model(folder)
    ]
    with np.load(folder / "model.npz") as file:
        assert_holds(index, json.loads(file["index"].item()))
        np.testing.assert_equal(model_arrays(folder), {key: file[key] for key in set(file) - {"index", "version"}})


def assert_same_nodes(new, old):
    np.testing.assert_allclose(model_arrays(new)["location"], model_arrays(old)["location"], atol=1e-5)


def assert_same_collection(new_folder, old_folder):
    for row in table(old_folder / "episodes.csv"):
        with np.load(new_folder / row["file"]) as new, np.load(old_folder / row["file"]) as old:
            for key in set(old) - {"version"}:
                assert (new[key].dtype.kind, new[key].shape) == (old[key].dtype.kind, old[key].shape), key
                if key == "actions":
                    assert_holds(list(map(json.loads, new[key])), list(map(json.loads, old[key])))
                elif old[key].dtype.kind == "f" or key.endswith("rgba"):
                    slack = 1 if key.endswith("rgba") else ROUNDING if key.startswith("percept") else 1e-5
                    np.testing.assert_allclose(new[key].astype(float), old[key], atol=slack, rtol=0, err_msg=key)
                else:
                    np.testing.assert_array_equal(new[key], old[key], err_msg=key)


def interrupt(sweep, finished):
    """Leave the folder as it was when only that many episodes had finished."""
    with closing(sqlite3.connect(sweep / "journal.sqlite")) as journal, journal:
        journal.execute("DELETE FROM episodes WHERE number >= ?", [finished])
    for path in [*sweep.glob("*.csv"), sweep / "summary.json"]:
        path.unlink()


def assert_episode_runs_again(folder, number, grid_keys):
    again = folder.with_name("again")
    monty_sim("run", folder, "--episode", number, "--out", again)
    row = table(folder / "episodes.csv", without=["preset", "seed", *grid_keys])[number]
    row["episode"] = row.pop("run_episode", row["episode"])
    assert_holds(table(again / "episodes.csv"), [row])


def report(stored, names, episode):
    """The page, once it is known to count all the episodes of these folders."""
    monty_sim("report", *names, "--episode", episode, "--out", "report.html", cwd=stored)
    page = (stored / "report.html").read_text(encoding="utf-8")
    assert "unfinished" not in page and "has changed" not in page
    for name in names:
        assert re.search(rf">{name}</a>\s*<td>{len(table(stored / name / 'episodes.csv'))}<td>0\s", page), name
    return page
