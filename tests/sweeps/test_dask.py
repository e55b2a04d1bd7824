import os
import shutil
import socket
import sys

import numpy as np
import pytest
import trimesh

import monty_sim as ms
from tests.clusters import cluster_in
from tests.commands import ROOT, monty_sim
from tests.functions.test_parts import IDEAS
from tests.sweeps.test_sweeps import LONG, finished, start, wait_for_more

pytestmark = pytest.mark.slow

pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    with cluster_in(tmp_path / "cluster") as running:
        yield running


def test_two_workers_give_the_local_rows_though_one_is_killed(cluster, tmp_path):
    workers, out = cluster.add_workers(2), tmp_path / "dask"
    process = start(*LONG, "--out", out, "--scheduler", cluster.address)
    wait_for_more(process, out, 60)
    workers[0].kill()
    assert 60 < finished(out) < 360
    assert "360 episodes, 0 failed" in process.communicate(timeout=300)[0]
    monty_sim("sweep", *LONG, "--out", tmp_path / "local")
    assert (out / "episodes.csv").read_text() == (tmp_path / "local/episodes.csv").read_text()


def test_workers_need_none_of_the_clients_files(cluster, tmp_path):
    cluster.add_workers(1)
    (own := tmp_path / "own").mkdir()
    trimesh.creation.box([0.05] * 3).export(own / "a.stl")
    shutil.copy(ROOT / "examples/custom_policy.py", own)
    options = {"folders": [own], "policy": f"{own}/custom_policy.py:Saccades", "epochs": 2, "collection.torch": False}
    presets = ["recognise", "learn", "data_collection"]
    local = ms.sweep(presets, out=tmp_path / "local", **options)

    import distributed

    class Vanishing(distributed.Client):
        def submit(self, *arguments, **keywords):
            shutil.rmtree(own, ignore_errors=True)
            return super().submit(*arguments, **keywords)

    with Vanishing(cluster.address) as client:
        remote = ms.sweep(presets, out=tmp_path / "dask", scheduler=client, **options)
    assert remote.rows == local.rows and not remote.summary["failed_episodes"] and not own.exists()
    for file in (remote.rows[-1]["file"], "runs/1-42/model.npz"):
        np.testing.assert_equal(dict(np.load(remote.folder / file)), dict(np.load(local.folder / file)))


def test_large_textures_are_mapped_from_files_that_go_afterwards(cluster, tmp_path):
    import distributed

    cluster.add_workers(1, DASK_TEMPORARY_DIRECTORY=str(tmp_path / "scratch"))
    rng, mesh, library, sizes = np.random.default_rng(0), ms.ObjectLibrary()["dice"].mesh, {}, set()
    for name in "ab":
        materials = [ms.Material(texture=rng.integers(256, size=(1024, 512, 3), dtype=np.uint8))]
        uv = mesh.vertices[:, :2] * 50
        library[name] = ms.WorldObject(name, ms.Mesh(mesh.vertices, mesh.faces, uv=uv, materials=materials))

    def look(*_):
        sizes.update((path.name, path.stat().st_size) for path in tmp_path.glob("scratch/*/monty-sim-*"))

    options = {"library": library, "collection": {"steps": 2, "torch": False}}
    local = ms.sweep("data_collection", out=tmp_path / "local", **options)
    with distributed.Client(cluster.address) as client:
        client.run(exec, "from monty_sim.sweeps import textures; textures.RESIDENT_BYTES = 2**21", {})
        if sys.platform == "linux":
            client.run(exec, (ROOT / "tests/windows.py").read_text() + "lock_mapped_files(setattr)", {})
        remote = ms.sweep("data_collection", out=tmp_path / "dask", scheduler=client, progress=look, **options)
    assert [size for _, size in sizes] == [1024 * 512 * 3] * 2 and not list(tmp_path.glob("scratch/*/monty-sim-*"))
    for row in local.rows:
        np.testing.assert_equal(dict(np.load(remote.folder / row["file"])), dict(np.load(local.folder / row["file"])))


def test_a_lost_scheduler_keeps_what_was_finished(cluster, tmp_path):
    cluster.add_workers(1)
    process = start("seed=0..999", "--out", tmp_path / "out", "--scheduler", cluster.address)
    wait_for_more(process, tmp_path / "out", 0)
    cluster.scheduler.kill()
    said = process.communicate(timeout=120)[1]
    assert "lost the Dask scheduler" in said and "Traceback" not in said and finished(tmp_path / "out")


@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_last_worker_is_lost_with_a_result_that_was_not_fetched(cluster, tmp_path, monkeypatch, is_replaced):
    import distributed

    workers, result = cluster.add_workers(1), distributed.Future.result

    def too_late(future):
        if workers:
            workers[0].kill()
            workers.pop().wait()
            if is_replaced:
                cluster.add_workers(1)
        return result(future, timeout=120)  # Only a sweep that ignores `wait` gets as far as this limit.

    monkeypatch.setattr(distributed.Future, "result", too_late)
    settings = {"objects": ["dice"], "collection": {"steps": 2, "torch": False}}
    remote = {"out": tmp_path / "dask", "scheduler": cluster.address, "wait": 120 if is_replaced else 1}
    if is_replaced:
        local = ms.sweep("data_collection", out=tmp_path / "local", **settings)
        assert ms.sweep("data_collection", **remote, **settings).rows == local.rows
    else:
        with pytest.raises(ms.InputError, match="no worker for 1 s"), pytest.warns(UserWarning, match="waiting"):
            ms.sweep("data_collection", **remote, **settings)


def test_no_worker_and_a_worker_of_another_version(cluster, tmp_path):
    arguments = "sweep", "objects=mug", "--scheduler", cluster.address, "--out", tmp_path / "out", "--resume"
    assert "no worker for 1 s" in monty_sim(*arguments, "--wait", 1, status=2).stderr
    other = shutil.copytree(ROOT / "monty_sim", tmp_path / "other/monty_sim") / "__init__.py"
    other.write_text(other.read_text().replace(ms.__version__, "9.9"))
    cluster.add_workers(1, PYTHONPATH=f"{tmp_path / 'other'}{os.pathsep}{ROOT / 'kernels'}")
    assert "has monty-sim version 9.9" in monty_sim(*arguments, status=2).stderr


def test_an_unreachable_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr("monty_sim.sweeps.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as deaf, pytest.raises(ms.InputError, match="cannot reach the Dask scheduler"):
        deaf.bind(("127.0.0.1", 0))
        ms.sweep(out=tmp_path / "out", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert not list(tmp_path.iterdir())


def test_users_functions_travel_to_the_workers(cluster, tmp_path):
    cluster.add_workers(1)
    edges = f"{shutil.copy(ROOT / 'examples/texture_feature.py', tmp_path)}:edges"
    grid = {"learner.score": [None, ms.score(lambda pair: pair.default - 20 * pair.distance)]}
    settings = {"objects": ["mug", "dice"], "epochs": 1, "modules": [{"sensing": {"features": [edges]}}]} | IDEAS
    rows = ms.sweep(grid=grid, out=tmp_path / "dask", scheduler=cluster.address, **settings).rows
    assert rows == ms.sweep(grid=grid, out=tmp_path / "local", **settings).rows
    assert rows[0]["highest_evidence"] > rows[2]["highest_evidence"]


def test_pretraining_runs_on_the_workers(cluster, tmp_path, monkeypatch):
    cluster.add_workers(1)
    short = {"epochs": 2, "limits.max_exploratory_steps": 61}
    grid = {"pretraining.settings": [short, short | {"distractors": 1}]}
    settings = {"objects": ["mug", "dice"], "epochs": 1, "limits.max_matching_steps": 20}
    with monkeypatch.context() as patch:
        patch.setattr("monty_sim.experiments.tasks.pretrain.Pretrain.learn", lambda *_: 1 / 0)
        patch.setenv("MONTY_SIM_CACHE", str(tmp_path / "cache"))
        remote = ms.sweep(grid=grid, out=tmp_path / "dask", scheduler=cluster.address, **settings)
    assert remote.rows == ms.sweep(grid=grid, out=tmp_path / "local", **settings).rows
    models = [path.relative_to(remote.folder) for path in remote.folder.glob("models/*/model.npz")]
    assert len(models) == 2
    for model in models:
        np.testing.assert_equal(dict(np.load(remote.folder / model)), dict(np.load(tmp_path / "local" / model)))
