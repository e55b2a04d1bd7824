"""Meshes whose files are not in metres."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import trimesh

import monty_sim as ms
from monty_sim.objects.folders.units import FileObject, Unit
from monty_sim.planning.reading import MOST_READERS, read_together
from tests.commands import monty_sim

SIDES, MIDDLE = np.array([0.12, 0.06, 0.04]), np.array([0.01, 0.02, 0.0])
BOUNDS = np.array([MIDDLE - SIDES / 2, MIDDLE + SIDES / 2])
REMEDY = r'120 metres long.*put \{"scale": 0.001\} in .*metadata.json'


def write_box(folder, unit, name="brick"):
    folder.mkdir(exist_ok=True)
    trimesh.creation.box(bounds=BOUNDS / unit).export(folder / f"{name}.ply")
    return ms.ObjectLibrary(folder)[name]


@pytest.mark.parametrize("file", ["metadata.json", "brick.metadata.json"])
@pytest.mark.parametrize(("unit", "size"), [(0.001, "120 metres"), (0.0254, "4.724 metres"), (1000, "0.12 mm")])
def test_the_remedy_works_on_the_same_library_and_keeps_the_origin(tmp_path, file, unit, size):
    thing = write_box(tmp_path, unit)
    for each in (thing, pickle.loads(pickle.dumps(thing))):
        with pytest.raises(ms.InputError, match=f'{size} long.*"scale".*{file}'):
            _ = each.mesh
    (tmp_path / file).write_text(json.dumps({"scale": unit}))
    np.testing.assert_allclose(thing.mesh.bounds, BOUNDS, atol=1e-8)


def test_a_large_mesh_loads_once_its_unit_is_stated(tmp_path):
    thing = write_box(tmp_path, 0.001)
    (tmp_path / "metadata.json").write_text('{"refpos": [0, 0, 0]}')
    with pytest.raises(ms.InputError, match=REMEDY):
        _ = thing.mesh
    (tmp_path / "metadata.json").write_text('{"scale": 1}')
    for each in (thing, pickle.loads(pickle.dumps(thing))):
        np.testing.assert_allclose(each.mesh.bounds, BOUNDS * 1000)


def test_a_habitat_object_is_told_of_its_own_key(tmp_path):
    write_box(tmp_path, 0.001)
    (config := tmp_path / "brick.object_config.json").write_text('{"render_asset": "brick.ply"}')
    thing = ms.ObjectLibrary(tmp_path)["brick"]
    with pytest.raises(ms.InputError, match=r'"units_to_meters": 0.001\} in .*brick.object_config.json;'):
        _ = thing.mesh
    config.write_text('{"render_asset": "brick.ply", "units_to_meters": 0.001}')
    np.testing.assert_allclose(np.ptp(thing.mesh.bounds, axis=0), SIDES, atol=1e-8)


def test_a_placements_scale_may_convert_a_mesh_but_only_once(tmp_path):
    thing, converted = write_box(tmp_path / "a", 0.001), write_box(tmp_path / "b", 1)
    for each in (thing, pickle.loads(pickle.dumps(thing)), thing.with_texture_of(thing)):
        mesh, rest = each.at_scale((0.001,) * 3)
        np.testing.assert_allclose(mesh.bounds * rest, BOUNDS)
        with pytest.raises(ms.InputError, match="60 metres long"):
            each.at_scale((0.5,) * 3)
    assert converted.at_scale((100,) * 3)[0] is converted.mesh
    with pytest.raises(ms.InputError, match="leave the scale out"):
        converted.at_scale((0.001,) * 3)


def test_runs_and_sweeps_stop_unless_their_scale_converts(tmp_path):
    write_box(tmp_path / "scans", 0.001)
    settings = {"folders": [tmp_path / "scans"], "epochs": 1}
    for preset in ("learn", "recognise"):
        with pytest.raises(ms.InputError, match=REMEDY):
            ms.run(preset, **settings)
    with pytest.raises(ms.InputError, match=REMEDY):
        ms.sweep("recognise", {"seed": [0, 1]}, out=tmp_path / "refused", **settings)
    assert ms.run("recognise", scale=0.001, **settings).summary["correct_percent"] == 100
    ms.sweep("recognise", {"seed": [0]}, out=tmp_path / "sweep", scale=0.001, **settings)
    write_box(tmp_path / "scans", 0.0011)
    with pytest.raises(ms.InputError, match="'brick' has changed"):
        ms.sweep("recognise", {"seed": [0]}, out=tmp_path / "sweep", resume=True, scale=0.001, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("command", [("run", "epochs=1"), ("render", "brick")])
def test_the_remedy_works_in_the_command_that_gives_it(tmp_path, command):
    write_box(scans := tmp_path / "scans", 0.001)
    refusal = monty_sim(*command, "--objects", scans, cwd=tmp_path, status=2).stderr
    assert f'put {{"scale": 0.001}} in {scans / "metadata.json"}' in refusal
    (scans / "metadata.json").write_text('{"scale": 0.001}')
    assert "warning" not in monty_sim(*command, "--objects", scans, cwd=tmp_path).stderr


def test_threads_that_load_an_object_at_once_get_the_same_mesh():
    barrier, cube = threading.Barrier(2, timeout=30), ms.ObjectLibrary()["cubeSolid"].mesh

    def load():
        barrier.wait()
        return ms.Mesh(cube.vertices, cube.faces)

    thing = ms.WorldObject("cube", load)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: thing.mesh, range(2))
    assert first is second is thing.mesh


def test_files_that_are_read_together_are_read_once_and_only_up_to_a_refused_size():
    read, unit = [], partial(Unit, "metadata.json", "scale", False)

    def load(index):
        read.append(index)
        if index == 2:
            raise ms.InputError("it is damaged")
        return ms.Mesh.from_trimesh(trimesh.creation.box(bounds=BOUNDS * (1 + index if index < 10 else 1000)))

    things = [FileObject(str(index), partial(load, index), unit) for index in range(40)]
    read_together(things, (1, 1, 1))
    assert len(read) > 10 - MOST_READERS and max(read) < 10 + MOST_READERS
    for index in (0, 1, 9):
        np.testing.assert_allclose(things[index].mesh.bounds, BOUNDS * (1 + index), atol=1e-7)
    assert len(read) == len(set(read))
    with pytest.raises(ms.InputError, match="it is damaged"):
        _ = things[2].mesh
    with pytest.raises(ms.InputError, match=REMEDY):
        _ = things[10].mesh
