"""Reading Monty's model.pt. The files in tests/data come from benchmarks/monty/make_test_data.py."""

import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from monty_sim.errors import InputError
from monty_sim.memory.graph import FIELDS
from monty_sim.memory.monty_import import read_monty_model
from tests.commands import python

DATA = Path(__file__).parents[1] / "data"
SUPERVISED = DATA / "supervised.pt"


def archive(path, pickled):
    """A file laid out as `torch.save` does it."""
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model/data.pkl", pickled)
    return path


def edited(path, edit):
    """The supervised model with `edit(name, content)` applied to each member; None drops the member."""
    with zipfile.ZipFile(SUPERVISED) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            if (content := edit(name, source.read(name))) is not None:
                copy.writestr(name, content)
    return path


def assert_refused(path, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_monty_model(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "targets"),
    [
        ("supervised", {"mug": ("mug",), "bowl": ("bowl",)}),
        ("unsupervised", {"new_object0": ("mug",), "new_object1": ("dice",)}),
    ],
)
def test_graphs_are_those_that_monty_reads(kind, targets):
    (memory,) = read_monty_model(DATA / f"{kind}.pt")
    assert list(memory.targets.items()) == list(targets.items())
    with np.load(DATA / "graphs.npz") as graphs:
        for name, graph in memory.items():
            expected = graphs[name].astype(np.float32)
            expected[:, 12] = expected[:, 12] != 0  # pose_fully_defined
            nodes = np.hstack([getattr(graph, field).reshape(len(graph), -1) for field in FIELDS])
            np.testing.assert_array_equal(nodes, expected)


@pytest.mark.parametrize("given", ["run", "run/pretrained", "run/pretrained/model.pt"])
def test_the_file_is_found_from_its_folders(tmp_path, given):
    (tmp_path / "run" / "pretrained").mkdir(parents=True)
    shutil.copy(SUPERVISED, tmp_path / "run" / "pretrained" / "model.pt")
    assert list(read_monty_model(str(tmp_path / given))[0]) == ["mug", "bowl"]


@pytest.mark.slow
def test_neither_monty_nor_pytorch_is_imported():
    script = "import sys, monty_sim.memory.monty_import as m; m.read_monty_model(sys.argv[1]); print(*sys.modules)"
    assert not {"torch", "torch_geometric", "tbp"} & set(python("-c", script, SUPERVISED).stdout.split())


def test_missing_files(tmp_path):
    assert_refused(tmp_path / "model.pt", "there is no model.pt")
    assert_refused(tmp_path, "there is no model.pt")


@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (3, "truncated"), (2000, "truncated"), (-1, "truncated")])
def test_files_cut_short(tmp_path, kept, cause):
    (tmp_path / "model.pt").write_bytes(SUPERVISED.read_bytes()[:kept])
    assert_refused(tmp_path / "model.pt", cause)


def test_a_changed_byte(tmp_path):
    (tmp_path / "model.pt").write_bytes(SUPERVISED.read_bytes().replace(b"bowl", b"bowm", 1))
    assert_refused(tmp_path / "model.pt", "damaged")


@pytest.mark.parametrize("tensor", [None, b"1234"])
def test_tensors_that_are_missing_or_short(tmp_path, tensor):
    path = edited(tmp_path / "model.pt", lambda name, content: tensor if "/data/" in name else content)
    assert_refused(path, "does not hold a Monty model")


@pytest.mark.parametrize("content", [b"some text", pickle.dumps({"lm_dict": {}})], ids=["text", "bare pickle"])
def test_files_that_are_no_archive(tmp_path, content):
    (tmp_path / "model.pt").write_bytes(content)
    assert_refused(tmp_path / "model.pt", "PyTorch did not write it")


def test_archives_of_something_else(tmp_path):
    assert_refused(DATA / "graphs.npz", "does not hold a Monty model")
    for pickled in (b"", b"some text", pickle.dumps([1, 2]), pickle.dumps({"layer.weight": np.ones(3)})):
        assert_refused(archive(tmp_path / "model.pt", pickled), "does not hold a Monty model")


@pytest.mark.parametrize(
    ("graphs", "cause"),
    [({}, "no learned objects"), ({"mug": {"patch": None, "other_patch": None}}, "takes one sensor")],
)
def test_models_that_cannot_be_used(tmp_path, graphs, cause):
    model = {"lm_dict": {0: {"graph_memory": graphs, "graph_id_to_target": {}}}}
    assert_refused(archive(tmp_path / "model.pt", pickle.dumps(model)), cause)


def test_a_model_without_colour(tmp_path):
    path = edited(tmp_path / "model.pt", lambda _, content: content.replace(b"hsv", b"hue"))
    assert_refused(path, "'mug' was learned without hsv")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_function_in_the_pickle_is_not_called(tmp_path, protocol):
    marker = tmp_path / "called"

    class Caller:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    pickled = pickle.dumps({"lm_dict": Caller()}, protocol)
    assert_refused(archive(tmp_path / "model.pt", pickled), "does not hold a Monty model")
    assert not marker.exists()
    pickle.loads(pickled)  # An ordinary reader does call it.
    assert marker.exists()


def test_a_module_in_the_pickle_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_pickle.py").write_text("def function(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    assert_refused(archive(tmp_path / "model.pt", b"cnamed_by_a_pickle\nfunction\n(tR."), "does not hold a Monty model")
    assert "named_by_a_pickle" not in sys.modules
