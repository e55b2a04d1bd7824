"""The CUDA kernels against the CPU's. Without CuPy they run on the stand-in in emulation.py."""

import copy
import csv
import importlib.util
import pickle

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
import test_recognition
from commands import monty_sim
from monty_sim.cuda import device as devices
from monty_sim.cuda import rendering
from naive import quaternion
from naive_model import random_graph
from test_matching import walk
from test_recognition import FIVE, SMALL, SURFACE, run
from worlds import LIBRARY, random_worlds

pytestmark = pytest.mark.usefixtures("cuda")


def assert_alike(ours, theirs, share=0.999):
    """Pixels on an edge may fall to either side."""
    same = np.isclose(ours["depth"], theirs["depth"], rtol=1e-5, atol=0) & (ours["semantic"] == theirs["semantic"])
    same &= np.abs(ours["rgba"].astype(int) - theirs["rgba"]).max(axis=-1) <= 1
    assert same.mean() > share and theirs["depth"].any()


@pytest.mark.parametrize("seed", range(8))
def test_random_scenes_look_the_same(seed):
    """Several windows, textures, stretched objects, and cameras near enough to clip."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(6 if seed == 0 else 2, radius=0.05)
    material = ms.Material((1, 0.5, 0.9), rng.integers(256, size=(5, 7, 3), dtype=np.uint8))
    things = [ms.Mesh(ball.vertices, ball.faces, uv=ball.vertices[:, :2] * 30, materials=[material])]
    things += [LIBRARY["mug"], LIBRARY["dice"]]
    camera, worlds = ms.Camera(rng.integers(20, 150, 2), zoom=[0.5, 1, 3, 10][seed % 4]), []
    for count in (3, 1, 0, 2, 3):
        turns = Rotation.random(4, rng=rng)
        placements = [
            ms.Placement(thing, rng.normal(0, 0.02, 3), quaternion(turn), rng.uniform(0.5, 2, 3))
            for thing, turn in zip(things[:count], turns, strict=False)
        ]
        scene = ms.Scene(placements, ms.Light(0.3, 0.9, rng.normal(size=3)))
        agent = ms.Pose(turns[3].apply([0, 0, rng.uniform(0.03, 0.15)]), quaternion(turns[3]))
        worlds.append(ms.Environment(["eye"], scene, views={"eye": camera}, agent=agent))
    assert_alike(ms.Batch(worlds, "cuda").render("eye"), ms.Batch(worlds).render("eye"))


def test_a_batch_is_drawn_in_parts_and_into_given_arrays(monkeypatch):
    monkeypatch.setattr(rendering, "MOST_PIXELS", 3 * 64 * 64)
    worlds = random_worlds(7)
    batch, expected = pickle.loads(pickle.dumps(ms.Batch(worlds, "cuda"))), ms.Batch(worlds).render("view_finder")
    out = {"depth": np.ones((7, 64, 64), np.float32)}
    seen = batch.render("view_finder", out=out)
    assert_alike(seen, expected)
    assert batch.device == "cuda" and seen["depth"] is out["depth"]
    np.testing.assert_array_equal(batch.render("view_finder", "rgba")["rgba"], seen["rgba"])
    with pytest.raises(ms.InputError, match="must be a writable C-ordered float32 array"):
        batch.render("patch", "depth", out=[0.0])


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_images_can_stay_on_the_gpu(library):
    cupy, module = pytest.importorskip("cupy"), pytest.importorskip(library)
    batch = ms.Batch(random_worlds(5), "cuda")
    expected = batch.render("view_finder")
    on_gpu = cupy.asarray if module is cupy else lambda array: module.asarray(array, device="cuda")
    out = {name: on_gpu(np.zeros_like(image)) for name, image in expected.items()}
    for name, image in batch.render("view_finder", out=out).items():
        assert image is out[name] and image.tolist() == expected[name].tolist()
    for unfit in (out["depth"].swapaxes(1, 2), out["depth"][1:], out["semantic"]):
        with pytest.raises(ms.InputError, match="C-ordered float32 array of shape"):
            batch.render("patch", "depth", out=unfit)
    with pytest.raises(ms.InputError, match="C-ordered"):
        ms.Batch(batch).render("view_finder", out=out)


@pytest.mark.parametrize("modules", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"neighbors": 1},
        {"neighbors": 23, "burst_trigger_slope": 9, "deletion_trigger_slope": -9},  # The tables must grow.
        {"variant": "improved", "min_steps": 3},
        *({"burst_sampling": False, "evidence_threshold": each} for each in ("all", "mean", "median", "80%", 0.5)),
    ],
    ids=str,
)
def test_learners_hold_the_same_evidence_to_the_bit(modules, settings):
    rng = np.random.default_rng(modules)
    graphs = {name: random_graph(rng, count) for name, count in (("a", 300), ("b", 1), ("c", 70))}
    memories = [graphs, graphs, {"a": graphs["a"]}][:modules]
    turn, groups = Rotation.random(rng=rng), [ms.LearnerGroup(memories, device=d, **settings) for d in ("cpu", "cuda")]
    for episode in "ac":
        for _ in range(14):
            sensed = walk(graphs[episode], rng.integers(70, size=modules), turn, rng)
            percepts = [percept if rng.random() < 0.8 else None for percept in sensed]
            for group in groups:
                group.step(percepts)
            for cpu, gpu in zip(*(group.modules for group in groups), strict=True):
                assert (gpu.evidence, gpu.possible_matches, gpu.state) == (
                    cpu.evidence,
                    cpu.possible_matches,
                    cpu.state,
                )
        for cpu, gpu in zip(*(group.modules for group in groups), strict=True):
            np.testing.assert_array_equal(gpu.most_likely.rotation, cpu.most_likely.rotation)
        for group in groups:
            group.reset()


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("randrot_noise_10distinctobj_dist_agent", {"batch_size": 4}),
        (SURFACE, {"variant": "improved"}),
        (FIVE, {"epochs": 1, "objects": ["dice", "strawberry"], "learner.sampling_multiplier": 0.2}),
        ("recognise", {"experiment": "generalization", "epochs": 1, "limits.max_matching_steps": 30}),
        ("surf_agent_unsupervised_10distinctobj", {"limits.max_exploratory_steps": 100}),
    ],
)
def test_experiments_give_the_same_rows(preset, settings, tmp_path):
    cpu, gpu = (run(preset, device=device, out=tmp_path / device, **settings) for device in ("cpu", "cuda"))
    assert gpu.rows == cpu.rows and gpu.summary["mean_matching_steps"] > 0
    cpu, gpu = ((tmp_path / device / "eval_stats.csv").read_text().splitlines() for device in ("cpu", "cuda"))
    assert [row | {"time": 0} for row in csv.DictReader(gpu)] == [row | {"time": 0} for row in csv.DictReader(cpu)]


def test_a_sweep_can_compare_the_devices(tmp_path):
    rows = ms.sweep("recognise", {"device": ["cpu", "cuda"]}, out=tmp_path, **SMALL).rows
    outcomes = [(row["object"], row["monty_step"], row["highest_evidence"]) for row in rows]
    assert outcomes[:6] == outcomes[6:] and rows[6]["device"] == "cuda"


def test_hooks_see_whole_steps():
    assert test_recognition.Watched(SURFACE, device="cuda", **SMALL).run().rows == run(SURFACE).rows


def test_collected_images_look_the_same(tmp_path):
    for device in ("cpu", "cuda"):
        ms.run("data_collection", objects=["mug"], device=device, out=tmp_path / device, collection={"torch": False})
    cpu, gpu = (np.load(tmp_path / device / "episodes/000000.npz") for device in ("cpu", "cuda"))
    assert_alike(*({name: each[f"patch.{name}"] for name in ("depth", "rgba", "semantic")} for each in (gpu, cpu)))


def test_what_cannot_work_is_refused(monkeypatch):
    with pytest.raises(ms.InputError, match="device must be cpu or cuda, not 'gpu'"):
        ms.Batch(random_worlds(1), "gpu")
    with pytest.raises(TypeError, match="cannot be pickled"):
        copy.deepcopy(ms.EvidenceLearner({"a": random_graph(np.random.default_rng(0), 5)}, device="cuda"))
    monkeypatch.setattr(devices.gpu(), "free_bytes", lambda: 1000)
    with pytest.raises(ms.InputError, match="of the GPU, which has"):
        run(device="cuda")


def test_a_machine_without_a_gpu_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = monty_sim("run", "device=cuda", "--out", tmp_path / "run", status=2)
    assert ("no NVIDIA GPU" if importlib.util.find_spec("cupy") else "install the cuda extra") in done.stderr
