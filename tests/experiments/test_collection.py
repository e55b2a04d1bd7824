import importlib.util
import json
import tracemalloc

import numba
import numpy as np
import pytest

import monty_sim as ms
from tests.naive import quaternion, rotation
from tests.worlds import LIBRARY, VIEWS

SMALL = {"objects": ["mug", "dice", "banana"], "collection.steps": 6, "collection.torch": False}


def collect(out=None, **settings):
    return ms.run("data_collection", out=out, **SMALL | settings)


def test_saved_actions_replay_to_the_saved_observations(tmp_path):
    row = collect(tmp_path).rows[2]
    saved = np.load(tmp_path / row["file"])
    target = ms.Placement(LIBRARY[str(saved["target.object"])], saved["target.position"], saved["target.rotation"])
    world = ms.Environment(
        VIEWS, ms.Scene([target]), views=VIEWS, agent=ms.Pose(saved["agent.position"][0], saved["agent.rotation"][0])
    )
    head = rotation(saved["agent.rotation"][0]).inv() * rotation(saved["patch.rotation"][0])
    actions = [ms.SetSensorRotation(quaternion(head))]
    for step in range(6):
        seen, _, world = world.step(actions)
        np.testing.assert_allclose(seen["agent_id_0"]["patch"]["depth"], saved["patch.depth"][step], atol=1e-5)
        actions = [ms.Action.from_dict(action) for action in json.loads(saved["actions"][step])]
    assert set(np.unique(saved["view_finder.semantic"])) == {0, 3} and saved["patch.rgba"].shape == (6, 64, 64, 4)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the torch extra")
def test_torch_files_hold_the_same(tmp_path):
    import torch

    collect(tmp_path, objects=["mug"], **{"collection.torch": None})
    tensors, arrays = torch.load(tmp_path / "episodes/000000.pt"), np.load(tmp_path / "episodes/000000.npz")
    assert all(np.array_equal(tensors[key], arrays[key]) for key in arrays)


def moves(folder, episode=0):
    saved = np.load(folder / f"episodes/{episode:06}.npz")
    return [json.loads(step)[0]["action"] for step in saved["actions"][:-1]], saved["percept.on_object"][:, 0]


def test_the_spiral_grows_to_its_full_length(tmp_path):
    collect(tmp_path, objects=["mug"], policy="spiral", collection={"steps": None, "channels": []})
    order = ["look_up", "turn_left", "look_down", "turn_right"]
    assert moves(tmp_path)[0] == [order[run % 4] for run in range(34) for _ in range(run // 2 + 1)]


def test_the_walk_turns_back_when_it_leaves_the_object(tmp_path):
    collect(tmp_path, objects=["dice"], collection={"steps": 300, "channels": []})
    names, on_object = moves(tmp_path)
    opposites = [{"look_up", "look_down"}, {"turn_left", "turn_right"}]
    off = np.flatnonzero(~on_object[:-1])
    assert len(set(names)) == 4 and len(off) and all({names[i - 1], names[i]} in opposites for i in off)


@pytest.mark.slow
def test_rows_and_data_do_not_depend_on_batch_or_threads(tmp_path):
    whole = collect(tmp_path / "whole", epochs=12).rows
    numba.set_num_threads(1)
    try:
        assert collect(tmp_path / "small", epochs=12, batch_size=5).rows == whole
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert collect(tmp_path / "alone", epochs=12, episodes=[33, 34, 35], batch_size=1).rows == whole[33:]
    files = [np.load(tmp_path / run / "episodes/000034.npz") for run in ("whole", "small", "alone")]
    assert all(np.array_equal(files[0][key], other[key]) for other in files[1:] for key in other)


def test_rotations_are_those_that_monty_draws():
    row = collect(fixes={"uniform_rotations": False}).rows[0]
    assert row["episode_seed"] == 1170100843
    assert [row[f"rotation_{axis}"] for axis in "xyz"] == pytest.approx([73.187, 104.706, 188.557], abs=1e-3)


@pytest.mark.slow
def test_memory_follows_the_batch_and_not_the_run(tmp_path):
    def peak(epochs):
        tracemalloc.start()
        collect(tmp_path / str(epochs), epochs=epochs, batch_size=6, library=LIBRARY)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(40) < 1.2 * peak(4)


def test_a_failed_episode_is_a_row_and_the_others_finish(tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/textured.obj").write_text("v 0 0 0\nf 1 2 3\n")
    results = collect(folders=[tmp_path], objects=["broken", "mug"], epochs=2, positions=[(0, 1.5, 0), (0, 1.5, 5)])
    assert [row["status"] for row in results.rows] == ["failed", "ok", "failed", "failed"]
    assert "textured.obj" in results.rows[0]["error"] and "not visible" in results.rows[3]["error"]
    assert (results.summary["failed_episodes"], results.summary["monty_steps"]) == (3, 6)


def test_results_are_never_overwritten_unasked(tmp_path):
    collect(tmp_path, epochs=2)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ms.InputError, match="already holds results"):
        collect(tmp_path)
    collect(tmp_path, overwrite=True)
    assert len(list((tmp_path / "episodes").iterdir())) == 3 and (tmp_path / "notes.txt").exists()


@pytest.mark.slow
def test_the_ycb_preset_finishes(shared):
    results = ms.run("data_collection_77obj", epochs=2, folders=[shared / "ycb"], **{"collection.steps": 2})
    assert (results.summary["episodes"], results.summary["failed_episodes"]) == (154, 0)
