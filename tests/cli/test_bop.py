"""`monty-sim recognise`, and data sets in BOP's layout."""

import csv
import json
import pickle
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

import monty_sim as ms
from monty_sim.cli.candidates import Candidates
from monty_sim.cli.frame_run import check_units
from monty_sim.frames.bop import DataSet
from monty_sim.results.written import written_in
from tests.commands import monty_sim

pytestmark = pytest.mark.slow

IDS = {"mustard_bottle": 2, "potted_meat_can": 5}
OFFSET = np.array([0.15, 0.0, -0.05])  # Of the meshes from their origins.


def write_json(path, content):
    path.write_text(json.dumps(content))


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def data_set(tmp_path_factory):
    """One frame of two objects, with a third instance that is hidden."""
    root, library = tmp_path_factory.mktemp("bop"), ms.ObjectLibrary()
    scene = root / "test/000007"
    for folder in (root / "models", *(scene / name for name in ("rgb", "depth", "mask_visib"))):
        folder.mkdir(parents=True)
    for name, identity in IDS.items():
        mesh = library[name].mesh
        colours = (mesh.colors * 255).round().astype(np.uint8)
        stored = trimesh.Trimesh((mesh.vertices + OFFSET) * 1000, mesh.faces, vertex_colors=colours, process=False)
        stored.export(root / f"models/obj_{identity:06d}.ply")
    write_json(root / "models/models_info.json", {identity: {} for identity in IDS.values()})

    frame, truth = ms.tabletop(IDS, 2, seed=3, touching=0, noise=0.3)
    Image.fromarray(frame.rgb).save(scene / "rgb/000003.png")
    Image.fromarray((frame.depth * 10_000).round().astype(np.uint16)).save(scene / "depth/000003.png")
    for index, mask in enumerate([*(each.mask for each in truth), np.zeros_like(truth[0].mask)]):
        Image.fromarray(mask * np.uint8(255)).save(scene / f"mask_visib/000003_{index:06d}.png")
    poses = [
        {
            "obj_id": IDS[each.object],
            "cam_R_m2c": each.rotation.ravel().tolist(),
            "cam_t_m2c": ((each.position - each.rotation @ OFFSET) * 1000).tolist(),
        }
        for each in truth
    ]
    write_json(scene / "scene_gt.json", {3: [*poses, poses[0] | {"cam_t_m2c": [0, 0, 3000]}]})
    write_json(scene / "scene_gt_info.json", {3: [{"visib_fract": share} for share in (1, 1, 0)]})
    write_json(scene / "scene_camera.json", {3: {"cam_K": frame.intrinsics.ravel().tolist(), "depth_scale": 0.1}})
    return root


@pytest.fixture(scope="module")
def first_run(data_set, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, monty_sim("recognise", data_set, "--out", out)


@pytest.mark.filterwarnings("error")
def test_models_are_converted_from_millimetres_once(data_set, tmp_path):
    expected = ms.ObjectLibrary()["mustard_bottle"].mesh.bounds + OFFSET
    thing = ms.ObjectLibrary(data_set / "models")["obj_000002"]
    write_json(shutil.copytree(data_set / "models", tmp_path / "models") / "metadata.json", {"scale": 0.001})
    np.testing.assert_allclose(ms.ObjectLibrary(tmp_path / "models")["obj_000002"].mesh.bounds, expected, atol=1e-6)
    for each in (thing, pickle.loads(pickle.dumps(thing)), thing.with_texture_of(ms.ObjectLibrary()["mug"])):
        np.testing.assert_allclose(each.mesh.bounds, expected, atol=1e-6)
        for scale in (1, 0.5, 0.02):
            mesh, rest = each.at_scale((scale,) * 3)
            np.testing.assert_allclose(mesh.bounds * rest, expected * scale, atol=1e-6)
        with pytest.raises(ms.InputError, match="leave the scale out"):
            each.at_scale((0.001,) * 3)


@pytest.mark.filterwarnings("error")
def test_a_textured_model(tmp_path):
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "texture_u", "texture_v"))
    (tmp_path / "obj_000001.ply").write_text(
        f"ply\nformat ascii 1.0\ncomment TextureFile obj_000001.png\nelement vertex 3\n{properties}"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
        "0 0 0 0 0\n80 0 0 1 0\n0 60 0 0 1\n3 0 1 2\n"
    )
    Image.new("RGB", (2, 2), (10, 200, 30)).save(tmp_path / "obj_000001.png")
    write_json(tmp_path / "models_info.json", {1: {"diameter": 100}})
    mesh = ms.ObjectLibrary(tmp_path)["obj_000001"].mesh
    np.testing.assert_allclose(mesh.bounds, [[0, 0, 0], [0.08, 0.06, 0]], atol=1e-8)
    assert (mesh.materials[0].texture == (10, 200, 30)).all()


def test_a_data_set_is_learned_recognised_and_scored(data_set, first_run):
    out, done = first_run
    summary = json.loads((out / "summary.json").read_text())
    assert [summary[key] for key in ("version", "instances", "hidden_instances", "correct_percent")] == [1, 2, 1, 100]
    assert summary["add_s_auc"] > 95 and "mesh's vertices" in done.stdout and "warning" not in done.stderr
    truth, library = next(iter(DataSet(data_set))).truth[:2], ms.ObjectLibrary(data_set / "models")
    for row, true in zip(rows(out / "bop-results.csv"), truth, strict=True):
        assert (row["scene_id"], row["im_id"], f"obj_{int(row['obj_id']):06d}") == ("7", "3", true.object)
        turn, at = (np.array(row[key].split(), float) for key in "Rt")
        middle = library[true.object].mesh.bounds.mean(axis=0)
        np.testing.assert_allclose(
            turn.reshape(3, 3) @ middle + at / 1000, true.rotation @ middle + true.position, atol=0.01
        )
    assert [row["object"] for row in rows(out / "recognitions.csv")] == [*(true.object for true in truth), ""]
    images = out / "pose-pictures/000007_000003.png", data_set / "test/000007/rgb/000003.png"
    drawn, plain = (np.array(Image.open(path)) for path in images)
    assert 0.002 < (drawn != plain).any(axis=2).mean() < 0.2


def test_names_a_broken_frame_and_replacing_results_without_masks(data_set, first_run, tmp_path):
    root = shutil.copytree(data_set, tmp_path / "data", ignore=shutil.ignore_patterns("models"))
    out = shutil.copytree(first_run[0], tmp_path / "out")
    write_json(root / "names.json", {2: "=bottle"})
    (shutil.copytree(root / "test/000007", root / "test/000001") / "depth/000003.png").write_text("cut")
    arguments = "recognise", root, "--no-masks", "--model", out, "--out", out, "--pictures", 0
    assert "already holds results" in monty_sim(*arguments, status=2).stderr
    assert "graph's nodes" in monty_sim(*arguments, "--overwrite").stdout
    summary = json.loads((out / "summary.json").read_text())
    assert [summary[key] for key in ("failed_frames", "found_percent", "right_answers_percent")] == [1, 50, 100]
    assert summary["object_ids"] == {"=bottle": 2, "obj_000005": 5} and "damaged" in summary["first_error"]
    assert {row["object"] for row in rows(out / "recognitions.csv")} == {"'=bottle", "obj_000005"}
    assert (out / "model.npz").exists() and not (out / "pose-pictures").exists()


def test_meshes_in_millimetres_are_refused_with_a_remedy_that_keeps_their_origins(data_set, first_run, tmp_path):
    scans = shutil.copytree(data_set / "models", tmp_path / "scans", ignore=shutil.ignore_patterns("*.json"))
    arguments = "recognise", data_set, "--objects", scans, "--out", tmp_path / "out", "--pictures", 0
    for model in ((), ("--model", first_run[0])):
        assert f'put {{"scale": 0.001}} in {scans / "metadata.json"}' in monty_sim(*arguments, *model, status=2).stderr
    write_json(scans / "metadata.json", {"scale": 0.001})
    monty_sim(*arguments)
    assert json.loads((tmp_path / "out/summary.json").read_text())["add_s_auc"] > 95


def test_candidates_that_cannot_be_the_objects_shown_are_refused(data_set, first_run, tmp_path):
    root = shutil.copytree(data_set, tmp_path / "data")
    arguments = "recognise", root, "--out", tmp_path / "out", "--pictures", 0
    (root / "models/obj_000005.ply").write_text("cut")
    assert "obj_000005.ply: it is truncated" in monty_sim(*arguments, status=2).stderr
    (root / "models/obj_000005.ply").unlink()
    assert "not candidates (obj_000005)" in monty_sim(*arguments, status=2).stderr
    shutil.rmtree(root / "models")
    assert "give --objects or --model" in monty_sim(*arguments, status=2).stderr
    chosen = monty_sim(*arguments, "--model", first_run[0], "--among", "obj_000002")
    assert "count as missed" in chosen.stderr and "Accuracy: 50.0%" in chosen.stdout


def test_two_images(data_set, first_run, tmp_path):
    scene = data_set / "test/000007"
    arguments = "recognise", scene / "rgb/000003.png", scene / "depth/000003.png", "--model", first_run[0]
    assert "--intrinsics" in monty_sim(*arguments, cwd=tmp_path, status=2).stderr
    arguments += "--intrinsics", scene / "scene_camera.json", "--mask"
    failed = monty_sim(*arguments, empty := scene / "mask_visib/000003_000002.png", cwd=tmp_path, status=2)
    assert failed.stderr == f"error: the mask {empty} is empty\n" and not list(tmp_path.iterdir())
    printed = monty_sim(*arguments, scene / "mask_visib/000003_000000.png", cwd=tmp_path).stdout
    (row,), first = rows(tmp_path / "runs/frames-1/recognitions.csv"), rows(first_run[0] / "recognitions.csv")[0]
    assert row == first | {"scene": "0", "frame": "0", "mask": str(scene / "mask_visib/000003_000000.png")}
    assert row["object"] in printed
    strict = monty_sim(*arguments, scene / "mask_visib/000003_000000.png", "--min-evidence", 1.1, cwd=tmp_path)
    assert "nothing in memory fits" in strict.stdout


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("scene_camera.json", {}, "no frames"),
        ("scene_camera.json", {"first": {}}, "whole numbers"),
        ("scene_camera.json", {3: {}}, "frame 3: a camera needs cam_K"),
        ("scene_gt.json", {3: [{"obj_id": 2}]}, "scene_gt.json, frame 3: it needs"),
        ("scene_gt.json", {3: [{"obj_id": 2, "cam_R_m2c": [1] * 9, "cam_t_m2c": [0] * 3}]}, "rotation"),
        ("scene_gt.json", {3: [{"obj_id": 2, "cam_R_m2c": np.eye(3).tolist(), "cam_t_m2c": [0, 0, 2]}]}, "in metres"),
        ("scene_gt_info.json", {3: []}, "visib_fract"),
        ("names.json", {2: "a", 5: "a"}, "a name of its own"),
    ],
)
def test_bad_tables(data_set, tmp_path, name, content, cause):
    write_json(shutil.copytree(data_set / "test/000007", tmp_path / "scene") / name, content)
    with pytest.raises(ms.InputError, match=cause):
        DataSet(tmp_path / "scene")


def test_which_split(data_set, tmp_path):
    with pytest.raises(ms.InputError, match="BOP's layout"):
        DataSet(tmp_path)
    for split in ("train", "val"):
        shutil.copytree(data_set / "test", tmp_path / split)
    with pytest.raises(ms.InputError, match="several splits"):
        DataSet(tmp_path)
    assert (
        DataSet(shutil.copytree(data_set / "test", tmp_path / "test_kinect").parent).scenes[0].parent.name
        == "test_kinect"
    )


def edit_json(path, change):
    write_json(path, change(json.loads(path.read_text())))


def add_sensor(scene, plain, name):
    for path in plain.iterdir():
        (shutil.copytree if path.is_dir() else shutil.copy)(path, scene / f"{path.stem}_{name}{path.suffix}")


def test_a_submission_from_cad_models_one_sensor_and_a_list_of_targets(data_set, first_run, tmp_path):
    root, out = tmp_path / "my_set-2", shutil.copytree(first_run[0], tmp_path / "out")
    for name in ("models_cad", "models_eval"):
        shutil.copytree(data_set / "models", root / name)
    for number in (7, 8):
        (scene := root / f"test_kinect/{number:06d}").mkdir(parents=True)
        for sensor in ("cam1", "cam2"):
            add_sensor(scene, data_set / "test/000007", sensor)
    targets = [{"scene_id": scene, "im_id": 3, "obj_id": 5, "inst_count": 1} for scene in (7, 9)]
    write_json(root / "test_targets_bop19.json", targets)
    (out / "monty-sim_mine-test.csv").write_text("mine")
    arguments = "recognise", root, "--out", out, "--overwrite", "--pictures", 0
    assert "choose one with --sensor: cam1, cam2" in monty_sim(*arguments, status=2).stderr
    printed = monty_sim(*arguments, "--sensor", "cam2", "--min-evidence", 1.1).stdout
    assert "nothing in memory fits; missed obj_000005" in printed and "objects, with the true masks" in printed
    assert "1 of the 2 frames" in printed and "1 true instances, leaving out 1 under 10% visible and 1 that" in printed
    named = {"monty-sim-true-masks_myset2-test-kinect.csv", "monty-sim_mine-test.csv"}
    assert {path.name for path in out.glob("monty-sim*")} == named
    scored = [row["object"] for row in rows(out / "true-instances.csv") if row["scored"] == "True"]
    assert scored == ["obj_000005"]
    assert DataSet(root, False, "cam1").results_name() == "monty-sim_myset2-test-kinect.csv"


def test_the_file_for_bops_toolkit(first_run):
    out, done = first_run
    summary = json.loads((out / "summary.json").read_text())
    assert (path := out / summary["bop_file"]).read_text() == (out / "bop-results.csv").read_text()
    assert path in written_in(out) and summary["true_masks"] and len({row["time"] for row in rows(path)}) == 1
    assert {"mssd_recall_percent", "mspd_recall_percent", "turned_percent"} < summary.keys() and "MSPD" in done.stdout
    named = [row for row in rows(out / "true-instances.csv") if row["add_s"]]
    assert named and all(float(row["mssd"]) >= float(row["add_s"]) for row in named)


def test_which_sensor(data_set, tmp_path):
    add_sensor(tmp_path, data_set / "test/000007", "xyz")
    (tmp_path / "rgb_xyz").rename(tmp_path / "gray_xyz")
    shutil.copy(tmp_path / "scene_camera_xyz.json", tmp_path / "scene_camera_cam0.json")
    (stored,) = DataSet(tmp_path)
    assert stored.colour.parent.name == "gray_xyz" and len(stored.read()[1]) == len(stored.truth) == 3
    for sensor, cause in [("cam0", "no folder of depth images for the sensor cam0"), ("xy", "did you mean 'xyz'")]:
        with pytest.raises(ms.InputError, match=cause):
            DataSet(tmp_path, sensor=sensor)


def test_which_targets(data_set, tmp_path):
    for scene in ("test/000001", "test/000002", "val/000001"):
        shutil.copytree(data_set / "test/000007", tmp_path / scene)

    def taken(folder=tmp_path, **options):
        return [(stored.scene, stored.targets) for stored in DataSet(folder, **options)]

    write_json(images := tmp_path / "test_targets_bop24.json", [{"scene_id": 2, "im_id": 3}])
    assert taken() == [(2, None)] and taken(tmp_path / "val") == [(1, None)]
    write_json(tmp_path / "test_targets_bop19.json", [{"scene_id": 1, "im_id": 3, "obj_id": 2, "inst_count": 2}])
    assert taken() == [(1, {"obj_000002": 2})] and DataSet(tmp_path).shown == {"obj_000002"}
    assert taken(targets=images) == [(2, None)] and taken(targets=False) == [(1, None), (2, None)]
    for content, cause in [([], "--targets none"), ({}, "JSON list"), ([{"scene_id": 1, "im_id": "3"}], "entry 0")]:
        write_json(images, content)
        with pytest.raises(ms.InputError, match=cause):
            taken(targets=images)


def checked(root, use_masks=True):
    data = DataSet(root, use_masks)
    candidates = Candidates([], None, None, data)
    candidates.check_meshes()
    check_units(data, candidates)
    return candidates


@pytest.mark.parametrize("use_masks", [True, False])
@pytest.mark.parametrize(("depth", "position"), [(10, 1), (0.1, 1), (2.5, 1), (1, 0.1)])
def test_depth_and_true_poses_in_different_units_are_refused(data_set, tmp_path, use_masks, depth, position):
    scene = shutil.copytree(data_set, tmp_path / "data") / "test/000007"
    checked(scene, use_masks)
    edit_json(scene / "scene_camera.json", lambda old: {3: old["3"] | {"depth_scale": 0.1 * depth}})
    poses = json.loads((scene / "scene_gt.json").read_text())["3"]
    scaled = [each | {"cam_t_m2c": [x * position for x in each["cam_t_m2c"]]} for each in poses]
    write_json(scene / "scene_gt.json", {3: scaled})
    with pytest.raises(ms.InputError, match="scene 7, frame 3: the true pose puts .* depth_scale"):
        checked(scene, use_masks)


def test_meshes_in_other_units_than_their_table(data_set, tmp_path):
    models = shutil.copytree(data_set, tmp_path / "data") / "models"
    meshes = {path: trimesh.load(path) for path in models.glob("*.ply")}

    def store(mesh_unit, table_unit):
        for path, mesh in meshes.items():
            centre = mesh.bounds.mean(axis=0) * (mesh_unit == 10)  # So that only its size is wrong.
            trimesh.Trimesh((mesh.vertices - centre) / mesh_unit + centre, mesh.faces).export(path)
        sizes = {int(path.stem[4:]): {"diameter": mesh.extents.max() / table_unit} for path, mesh in meshes.items()}
        write_json(models / "models_info.json", sizes)

    for units in [(1, 1), (1000, 1), (1000, 1000)]:
        store(*units)
        assert checked(models.parent).diameters["obj_000002"] == pytest.approx(0.19, abs=0.02)
    for units, cause in [((10, 1), "metadata.json"), ((100, 1), "metadata.json"), ((10, 10), "its mask is about")]:
        store(*units)
        with pytest.raises(ms.InputError, match=cause):
            checked(models.parent)


def test_models_eval_is_scored_and_symmetries_come_from_the_table_or_else_the_mesh(data_set, tmp_path):
    root = shutil.copytree(data_set, tmp_path / "data")
    (root / "models_eval").mkdir()
    for identity in IDS.values():
        box = trimesh.creation.box([60, 100, 190]).apply_translation(OFFSET * 1000)
        box.export(root / f"models_eval/obj_{identity:06d}.ply")
    write_json(root / "models_eval/models_info.json", {2: {"diameter": 220}})
    candidates = checked(root)
    assert len(np.unique(points := candidates.points_of("obj_000005"), axis=0)) == 8
    assert (
        len(candidates.symmetries_of("obj_000002")) == 1 and len(stack := candidates.symmetries_of("obj_000005")) == 4
    )
    for each in stack:
        np.testing.assert_allclose((points @ each[:3, :3].T + each[:3, 3]).min(axis=0), points.min(axis=0), atol=0.003)


def test_labels_and_boxes_with_depth_of_a_lower_resolution(data_set, first_run, tmp_path):
    scene, (frame, masks) = data_set / "test/000007", next(iter(DataSet(data_set))).read()
    for name, image in {"rgb": frame.rgb, "labels": np.uint8(masks[0] * 9 + masks[1] * 4)}.items():
        Image.fromarray(image.repeat(2, 0).repeat(2, 1)).save(tmp_path / f"{name}.png")
    arguments = "recognise", "rgb.png", scene / "depth/000003.png", "--intrinsics", scene / "scene_camera.json"
    arguments += "--model", first_run[0], "--mask", "labels.png", "--out", "out", "--box"
    assert "four numbers" in monty_sim(*arguments, "1,2,3", cwd=tmp_path, status=2).stderr
    printed = monty_sim(*arguments, "-20,0,60.5,40", cwd=tmp_path).stdout
    found, first = rows(tmp_path / "out/recognitions.csv"), rows(first_run[0] / "recognitions.csv")
    origins = [("labels.png", "4"), ("labels.png", "9"), ("box -20,0,60.5,40", "")]
    assert [(row["mask"], row["label"]) for row in found] == origins and "labels.png, label 9: " in printed
    assert [(row["object"], row["z"]) for row in found[:2]] == [(row["object"], row["z"]) for row in first[1::-1]]
