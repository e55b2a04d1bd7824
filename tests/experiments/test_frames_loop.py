"""Frames as the loop's source of patches, and Monty's image benchmark."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import monty_sim as ms
from monty_sim.experiments.base import task_of
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun

pytestmark = pytest.mark.slow

RECORDED = Path(__file__).parents[1] / "data" / "image_percepts.npz"
PRESET, NAMES = "world_image_on_scanned_model", ["banana", "mug"]
CAMERA = np.array([[700.0, 3.0, 150.0], [0, 650.0, 135.0], [0, 0, 1]])  # Skewed, and off centre.


def ball(distance=0.3, radius=0.04, camera=CAMERA):
    """A ball on the camera's axis, whose red and green give each pixel's row and column."""
    rows, columns = np.indices((250, 320))
    rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(camera).T
    squares = np.square(rays).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        depth = (distance - np.sqrt(distance**2 - squares * (distance**2 - radius**2))) / squares
    return ms.Frame(depth, np.stack([rows, columns % 256, 0 * rows], axis=-1).astype(np.uint8), camera)


def collected(library, kind=ms.DataCollectionExperiment, steps=1, **settings):
    """Each episode's arrays."""
    found = []
    hook = {"post_episode": lambda self, episode: found.append(episode.data.get("arrays") or episode.error)}
    collection = {"steps": steps, "torch": False, "sensors": settings.pop("sensors", None)}
    type("Kept", (kind,), hook)(library=library, collection=collection, **settings).run()
    return found


def degrees(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two views each of two built-in objects, in Monty's layout."""
    root, camera = tmp_path_factory.mktemp("frames"), ms.Camera((480, 640), zoom=1 / np.tan(np.radians(54.201 / 2)))
    for index, name in enumerate(NAMES):
        (scene := root / f"{index}_{name}").mkdir()
        for version, rotation in enumerate([(1, 0.2, 0.3, 0), (1, 0.4, -0.2, 0.3)]):
            placed = ms.Scene([ms.Placement(ms.ObjectLibrary()[name], (0, 0, -0.25), rotation)])
            seen = ms.Environment(["eye"], placed, views={"eye": camera}).step()[0]["agent_id_0"]["eye"]
            Image.fromarray(seen["rgba"]).save(scene / f"rgb_{version}.png")
            np.where(seen["depth"] > 0, seen["depth"], np.nan).astype("<f4").tofile(scene / f"depth_{version}.data")
    return root


@pytest.fixture(scope="module")
def settings(folder):
    learning = ms.MontySupervisedObjectPretrainingExperiment(objects=NAMES, epochs=6)
    learning.run()
    return {"frames": {"folder": folder, "start": "surface"}, "model": learning.memories[0]}


def test_percepts_agree_with_montys(shared):
    recorded, found = np.load(RECORDED), {}
    pixels = recorded["pixel"][recorded["version"] == 0]

    class Visiting(ms.Policy):
        def act(self, senses):
            down, right = pixels[senses.counters["monty_step"][0]] - senses.gazes[0]
            return [[move(by) for move, by in ((ms.LookDown, down), (ms.TurnRight, right)) if by]] * len(senses)

    frames = {"folder": shared / "rgbd" / "worldimages", "start": pixels[0]}
    episodes = collected(None, steps=len(pixels), frames=frames, policy=Visiting, sensors="patch", variant="monty")
    for key in (key for key in recorded if f"percept.{key}" in episodes[0]):
        found[key] = np.concatenate([arrays[f"percept.{key}"][:, 0] for arrays in episodes])
    valid = recorded["valid"]
    assert valid.sum() > 200 and (~valid).sum() > 200
    assert (found["on_object"] == recorded["on_object"]).all() and (found["valid"] == valid).all()
    assert np.abs(found["location"] - recorded["location"]).max() < 1e-5
    np.testing.assert_allclose(found["object_coverage"], recorded["object_coverage"], atol=1e-6)
    ours, theirs = ({key: each[key][valid] for key in found} for each in (found, recorded))
    np.testing.assert_allclose(ours["hsv"], theirs["hsv"], atol=1e-6)
    assert degrees(ours["pose_vectors"][:, 0], theirs["pose_vectors"][:, 0]).max() < 0.1
    assert np.abs(ours["principal_curvatures"] - theirs["principal_curvatures"]).max() < 0.5
    assert (ours["pose_fully_defined"] == theirs["pose_fully_defined"]).all()
    apart = degrees(ours["pose_vectors"][:, 1:], theirs["pose_vectors"][:, 1:])
    assert np.minimum(apart, 180 - apart).max() < 0.1  # An eigenvector's sign is arbitrary.


def test_saccades_agree_with_montys():
    recorded, moves = np.load(RECORDED), (ms.LookUp, ms.LookDown, ms.TurnLeft, ms.TurnRight)
    actions = [moves[k](by) for k, by in zip(recorded["saccade_moves"], recorded["saccade_degrees"], strict=True)]

    class Scripted(ms.Policy):
        def act(self, senses):
            return [[actions[senses.counters["monty_step"][0] - 1]]]

    wall = ms.Frame(np.full((480, 640), 0.3), np.zeros((480, 640, 3), np.uint8), CAMERA)
    (arrays,) = collected({"wall": wall}, steps=len(actions) + 1, policy=Scripted, sensors="patch")
    assert arrays["gaze"].tolist() == [[240, 320], *recorded["saccade_pixels"].tolist()]


@pytest.mark.parametrize(("distance", "radius", "frames"), [(0.3, 0.04, {}), (4, 0.5, {"max_depth": 5, "radius": 0.1})])
def test_a_ball_is_sensed_as_it_is_at_any_range(distance, radius, frames):
    fixes = {"normal_fit": True, "curvature_fit": True}
    (arrays,) = collected({"ball": ball(distance, radius)}, steps=20, frames=frames, fixes=fixes)
    assert arrays["percept.valid"].all() and len(np.unique(arrays["gaze"], axis=0)) > 5
    outwards = arrays["percept.location"][:, 0] - [0, 0, distance]
    np.testing.assert_allclose(np.linalg.norm(outwards, axis=1), radius, rtol=1e-4)
    assert degrees(arrays["percept.pose_vectors"][:, 0, 0], outwards).max() < 3
    np.testing.assert_allclose(arrays["percept.principal_curvatures"], -1 / radius, rtol=0.1)
    assert (arrays["patch.rgba"][:, 32, 32, :2] == arrays["gaze"]).all()


def test_missing_depth_is_off_the_object_and_noise_leaves_it_so():
    whole = ball()
    holed = ms.Frame(np.where(np.indices(whole.depth.shape)[1] >= 160, 0, whole.depth), whole.rgb, CAMERA)
    (stuck,) = collected({"ball": holed}, steps=3, sensing={"depth_noise": 0.001})
    assert not stuck["percept.on_object"].any() and (stuck["gaze"] == [125, 160]).all()
    assert (stuck["percept.object_coverage"] == 0.5).all()
    assert (stuck["patch.depth"][0] == holed.depth[93:157, 128:192]).all()
    (found,) = collected({"ball": holed}, frames={"start": "surface"}, sensing={"depth_noise": 0.001})
    assert found["gaze"].tolist() == [[125, 159]] and found["percept.valid"].all()
    assert 0 < abs(found["percept.location"][0, 0, 2] - holed.depth[125, 159]) < 0.005


def test_features_and_several_patches_read_the_frame():
    red = ms.feature(lambda patch: patch.rgba[0, 0, 0], name="red", tolerance=1)
    right = ms.feature(lambda patch: patch.points[32, 32, 0], name="right", tolerance=1)
    offsets = {"patch_offsets": [[0, 0, 0], [0.01, 0.005, 0]]}
    (arrays,) = collected({"ball": ball()}, steps=5, sensing={"features": [red, right]}, agent=offsets)
    locations = arrays["percept.location"]
    assert (arrays["percept.red"][:, 0].ravel() == arrays["gaze"][:, 0] - 32).all()
    np.testing.assert_allclose(arrays["percept.right"].reshape(5, 2), locations[..., 0], atol=1e-7)
    np.testing.assert_allclose(locations[:, 1, :2] - locations[:, 0, :2], [[0.01, -0.005]] * 5, atol=5e-4)


def test_salience_stays_on_the_surface_and_spreads_over_it():
    (arrays,) = collected({"ball": ball()}, steps=30, policy="salience")
    assert arrays["percept.on_object"].all() and len(np.unique(arrays["gaze"], axis=0)) > 25
    assert (np.ptp(arrays["gaze"], axis=0) > 120).all()


def test_a_goal_moves_the_gaze_only_if_the_frame_shows_its_surface(settings):
    normal, gazes = np.array([0.6, 0, -0.8]), []

    class Aiming(ms.Learner):
        def step(self, senses):
            gazes.append(senses.gazes[0])
            side = normal * (-1 if len(gazes) == 1 else 1)  # First the far side.
            return [ms.Guess(None, goal=ms.Goal([0, 0, 0.3] + 0.08 * side, -side))]

    limits = {"max_total_steps": 3}
    assert ms.run(PRESET, library={"mug": ball()}, model=settings["model"], learner=Aiming, limits=limits).rows
    x, y, z = CAMERA @ ([0, 0, 0.3] + 0.04 * normal)
    assert np.abs(gazes[1] - gazes[0]).sum() == 20 and np.abs(gazes[2] - [y / z, x / z]).max() < 8


@pytest.mark.parametrize("more", [{}, {"policy": "salience", "learner.goals": True, "frames.radius": 0.01}])
def test_objects_are_recognised_in_any_batch(settings, more):
    rows = ms.run(PRESET, **settings, **more).rows
    assert [row["frame"] for row in rows] == ["0_banana/0", "0_banana/1", "1_mug/0", "1_mug/1"]
    assert [row["most_likely_object"] for row in rows] == ["banana", "banana", "mug", "mug"]
    assert all(row["primary_performance"] == row["stepwise_performance"] for row in rows)
    assert {value for row in rows for key, value in row.items() if "rotation" in key or "_error" in key} == {None}
    assert ms.run(PRESET, **settings, **more, batch_size=1, episodes=[1, 2]).rows == rows[1:3]


def test_runs_and_sweeps_are_stored_and_replayed(settings, tmp_path):
    rows = ms.run(PRESET, **settings, out=tmp_path / "run").rows
    assert ms.run(tmp_path / "run" / "config.yaml").rows == rows
    swept = ms.sweep(PRESET, grid={"frames.max_depth": [0.4, 0.1]}, out=tmp_path / "sweep", **settings).rows
    assert [row["highest_evidence"] for row in swept[:4]] == [row["highest_evidence"] for row in rows]
    assert all("beyond frames.max_depth=0.1" in row["error"] for row in swept[4:])
    runs = [StoredRun(tmp_path / name) for name in ("run", "sweep")]
    assert all(replay(run, 2, 32, lambda *_: None).frames for run in runs)
    page = ms.report(runs[0].folder, out=tmp_path).html
    assert "The path over the frame" in page


def test_the_presets_find_montys_folders_and_pretrain(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MONTY_DATA", str(tmp_path))
    with pytest.raises(ms.InputError, match="no folder of frames at .*dark_scenes"):
        ms.run(f"dark_{PRESET}")
    shutil.copytree(folder, tmp_path / "worldimages" / "dark_scenes")
    quick = {"pretraining": {"preset": "learn", "settings": {"epochs": 2}}, "objects": ["mug"]}
    assert [row["primary_performance"][:7] for row in ms.run(f"dark_{PRESET}", **quick).rows] == ["correct"] * 2


def test_a_bad_file_fails_its_own_episode(folder, tmp_path):
    shutil.copytree(folder, root := tmp_path / "frames")
    (root / "0_banana/depth_0.data").write_bytes(b"short")
    (root / "0_banana/rgb_1.png").unlink()
    np.full((480, 640), 300, "<f4").tofile(root / "1_mug/depth_0.data")
    *errors, sound = collected(None, frames={"folder": root})
    for error, cause in zip(
        errors, ["has 5 bytes", f"no file at {root / '0_banana/rgb_1.png'}", "millimetres"], strict=True
    ):
        assert cause in error
    assert sound["percept.valid"].all()


def test_a_grey_image_is_refused_by_name(folder, tmp_path):
    shutil.copytree(folder, root := tmp_path / "frames")
    Image.new("L", (640, 480)).save(root / "0_banana/rgb_0.png")
    assert "rgb_0.png must be an RGB or RGBA image" in collected(None, frames={"folder": root})[0]


def test_frames_travel_with_their_images(folder, tmp_path):
    shutil.copytree(folder, root := tmp_path / "frames")
    frames = task_of(ms.DataCollectionExperiment(frames={"folder": root})).plan.frames
    depth, packed = frames["1_mug/0"].frame().depth, pickle.dumps(frames)
    shutil.rmtree(root)
    assert (pickle.loads(packed)["1_mug/0"].frame().depth == depth).all()


def test_a_hook_may_replace_the_frame_and_the_start():
    class Replacing(ms.DataCollectionExperiment):
        def pre_episode(self, episode):
            episode.frame, episode.start = ball(0.35), (135, 150)

    (arrays,) = collected({"ball": ball()}, Replacing)
    np.testing.assert_allclose(arrays["percept.location"][0, 0], [0, 0, 0.31], atol=1e-6)
    assert json.loads(arrays["actions"][0]) == []
    with pytest.raises(ms.InputError, match="run on scenes"):
        collected(None, Replacing)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"distractors": 1}, "distractors needs a simulated scene"),
        ({"motion.turn": [0, 1, 0]}, "motion needs"),
        ({"agent.kind": "surface", "policy": "surface"}, "agent.kind=surface needs"),
        ({"policy": "vocus2"}, "vocus2 needs"),
        ({"experiment": "pretraining", "mode": "train"}, "true pose"),
        ({"objects": ["cup"]}, "no frame shows it"),
    ],
)
def test_what_needs_a_scene_is_refused(given, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.run("data_collection", library={"ball": ball()}, **given)


def test_idle_settings_and_impossible_actions_are_named():
    class Walking(ms.Policy):
        def act(self, senses):
            return [[ms.MoveForward(0.01)]]

    with pytest.warns(UserWarning, match="light.ambient has no effect"):
        (error,) = collected({"ball": ball()}, steps=2, policy=Walking, light={"ambient": 0.1})
    assert "MoveForward cannot be taken in a frame" in error
