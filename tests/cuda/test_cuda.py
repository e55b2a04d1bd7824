"""The CUDA kernels against the CPU's. Without CuPy they run on the stand-in in emulation.py."""

import csv
import functools
import hashlib
import importlib.util
import itertools
import json
import math
import pickle
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.cuda.source import OPTIONS, program
from monty_kernels.match.state import MATCHING_RULES
from monty_sim import threads
from monty_sim.config.sections import FixSettings, LearnerSettings
from monty_sim.cuda import device as devices
from monty_sim.cuda import rendering, support
from monty_sim.cuda.device import Device
from monty_sim.engine import device_state, device_workspace
from monty_sim.engine.device_state import DeviceModules
from monty_sim.records import rules_dtype
from tests import emulation
from tests.commands import monty_sim
from tests.config.test_cows import DATA, EVALUATION, PAIR
from tests.experiments.test_hierarchy import model_in
from tests.experiments.test_recognition import FIVE, SURFACE
from tests.functions.test_parts import IDEAS, from_above, hasty
from tests.naive import quaternion
from tests.worlds import LIBRARY, random_worlds

NOISY = "randrot_noise_10distinctobj_dist_agent"
SMALL = {"objects": ["mug", "dice", "banana"], "epochs": 1, "pretraining.settings": {"epochs": 3}}
PARENT = [{"voters": []}, {"patch": {"zoom": 5}, "inputs": [0], "voters": []}]


def has_gpu():
    try:
        return bool(Device())
    except ms.InputError:
        return False


@pytest.fixture
def stand_in(monkeypatch):
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the stand-in for CuPy needs Linux and g++")
    cupy = emulation.Cupy()
    for name in ("cupy", "cupyx"):
        monkeypatch.setitem(sys.modules, name, cupy)
    monkeypatch.setattr(devices, "_copies", weakref.WeakKeyDictionary())
    return cupy


@pytest.fixture
def gpu(request):
    """A real one ignores what is set on this."""
    return SimpleNamespace(streams=[]) if has_gpu() else request.getfixturevalue("stand_in")


@functools.cache
def _learned(preset, settings):
    """A parent's graph of the dice is stripped of its input, so that one channel is missing."""
    memories = ms.MontyObjectRecognitionExperiment(preset, **json.loads(settings)).memories
    return [ms.Memory(dict(each) | {"dice": replace(each["dice"], inputs={})}) for each in memories]


def run(preset=NOISY, kind=ms.MontyObjectRecognitionExperiment, out=None, **settings):
    """Evaluate, with one model for each preset, variant and set of modules."""
    shaping = SMALL | {key: settings[key] for key in ("objects", "modules", "variant") if key in settings}
    return kind(preset, memories=_learned(preset, json.dumps(shaping)), **SMALL | settings).run(out)


def assert_alike(ours, theirs, share=0.999):
    """Pixels on an edge may fall to either side."""
    same = (ours["depth"] == theirs["depth"]) & (ours["semantic"] == theirs["semantic"])
    same &= np.abs(ours["rgba"].astype(int) - theirs["rgba"]).max(axis=-1) <= 1
    assert same.mean() > share and theirs["depth"].any()


@pytest.mark.parametrize("seed", range(6))
def test_random_scenes_look_the_same(gpu, seed):
    """Several windows, textures, stretched objects, and cameras near enough to clip."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(6 if seed == 0 else 2, radius=0.05)
    material = ms.Material((1, 0.5, 0.9), rng.integers(256, size=(5, 7, 3), dtype=np.uint8))
    things = [ms.Mesh(ball.vertices, ball.faces, uv=ball.vertices[:, :2] * 30, materials=[material])]
    things += [LIBRARY["mug"], LIBRARY["dice"]]
    gpu.threads = [0, 1, -1][seed % 3]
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


def test_a_batch_is_drawn_in_parts_and_into_given_arrays(gpu, monkeypatch):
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


@pytest.mark.parametrize("library", ["stand-in", "torch"])
def test_images_can_stay_on_the_gpu(library, request):
    if library == "torch":
        torch = pytest.importorskip("torch")
        if not (has_gpu() and torch.cuda.is_available()):
            pytest.skip("needs a GPU that CuPy and PyTorch can use")
        there, back = functools.partial(torch.asarray, device="cuda"), torch.Tensor.tolist
    else:
        request.getfixturevalue("stand_in")
        there, back = emulation.Tensor, lambda tensor: tensor.held.tolist()
    batch = ms.Batch(random_worlds(5), "cuda")
    expected = batch.render("view_finder")
    out = {name: there(np.zeros_like(image)) for name, image in expected.items()}
    for name, image in batch.render("view_finder", out=out).items():
        assert image is out[name] and back(image) == expected[name].tolist()
    for unfit in (expected["depth"].swapaxes(1, 2), expected["depth"][1:], expected["semantic"]):
        with pytest.raises(ms.InputError, match="C-ordered float32 array of shape"):
            batch.render("patch", "depth", out=there(unfit))
    with pytest.raises(ms.InputError, match="C-ordered"):
        ms.Batch(batch).render("view_finder", out=out)


def test_an_image_is_drawn_after_what_another_stream_does_to_it(stand_in):
    batch, tensor = ms.Batch(random_worlds(2), "cuda"), emulation.Tensor(np.ones((2, 64, 64), np.float32))
    expected, side = batch.render("view_finder", "depth")["depth"], stand_in.cuda.Stream()
    side.add(lambda: tensor.held.fill(0))
    batch.render("view_finder", "depth", out=tensor)
    side.synchronize()
    assert expected.any() and np.array_equal(tensor.held, expected)


def test_each_card_draws_from_its_own_meshes_into_its_own_arrays(stand_in):
    batch, tensor = ms.Batch(random_worlds(2), "cuda"), emulation.Tensor(np.ones((2, 64, 64), np.float32), card=1)
    expected = batch.render("view_finder", "depth")["depth"]
    with pytest.raises(ms.InputError, match="on the host or the current GPU"):
        batch.render("view_finder", "depth", out=tensor)
    with stand_in.cuda.Device(1):
        batch.render("view_finder", "depth", out=tensor)
    assert np.array_equal(tensor.held, expected)
    assert {tuple(copy.uploaded.card for copy in copies.values()) for copies in devices._copies.values()} == {(0, 1)}


def test_other_threads_use_the_callers_card_and_stream(stand_in, monkeypatch):
    """Views are checked on those threads, for which hypotheses are copied from the card."""
    settings = {"variant": "corrected", "learner": {"burst_trigger_slope": 9, "deletion_trigger_slope": -9}}
    settings |= {"limits.max_matching_steps": 14}
    expected = run(**settings).rows
    with ThreadPoolExecutor(1) as other, stand_in.cuda.Device(1), stand_in.cuda.Stream() as stream:
        monkeypatch.setattr(threads, "spread", lambda work, episodes, **_: other.submit(work, episodes).result())
        assert run(device="cuda", **settings).rows == expected
    assert [each for each in stand_in.streams if each.added] == [stream]


class Watched(ms.MontyObjectRecognitionExperiment):
    def post_step(self, step):
        for episode, modules in zip(step.episodes, step.beliefs, strict=True):
            held = b"".join(
                array.tobytes() for each in modules for found in each.hypotheses.values() for array in found
            )
            episode.row["hypotheses"] = hashlib.sha256(episode.row.get("hypotheses", "").encode() + held).hexdigest()


def contrast(patch):
    return patch.rgba[:, :, 1].std() / 255


def assert_same_hypotheses(preset=NOISY, **settings):
    """Of every module and object, after every step, to the bit."""
    settings = {"objects": ["dice", "strawberry"], "limits.max_matching_steps": 14} | settings
    cpu, gpu = (run(preset, Watched, device=device, **settings) for device in ("cpu", "cuda"))
    assert gpu.rows == cpu.rows and all(row["hypotheses"] and row["monty_matching_step"] for row in gpu.rows)


@pytest.mark.parametrize(
    "learner",
    [
        {"neighbors": 1, "pose_weights": [2, 0.5]},
        {"neighbors": 23, "burst_trigger_slope": 9, "deletion_trigger_slope": -9},  # The tables must grow.
        {"shortlist": 1, "grace_steps": 2},
        {"past_weight": 0.8, "present_weight": 0.5},
        {"refine_pose": True, "check_views": True, "spared_share": 0.6, "min_steps": 3},
        *({"burst_sampling": False, "evidence_threshold": each} for each in ("all", "mean", "median", "80%", 0.5)),
    ],
    ids=str,
)
def test_hypotheses_are_the_same_at_every_step(gpu, learner):
    assert_same_hypotheses(learner=learner)


def test_bounded_evidence_is_the_same_after_votes(gpu):
    assert_same_hypotheses("recognise", modules=[{}, {}], learner={"past_weight": 0.9, "present_weight": 0.1})


def test_a_users_verdict_goal_and_policy_run_on_the_host(gpu):
    ideas = {key: function for key, function in IDEAS.items() if key != "learner.update"}
    assert_same_hypotheses("recognise", **ideas | {"learner.verdict": hasty, "learner.goal": from_above})


@pytest.mark.parametrize("settings", [{}, {"learner.burst_sampling": False}, {"variant": "monty"}], ids=str)
def test_a_parent_holds_the_same_hypotheses(gpu, monkeypatch, settings):
    match, messages = DeviceModules.match, []

    def counting(self, slots, percepts, progress):
        messages.append(percepts["processed"][slots, -1].any())
        return match(self, slots, percepts, progress)

    monkeypatch.setattr(DeviceModules, "match", counting)
    longer = {"learner.min_steps": 3, "learner.match_count": 2, "limits.max_matching_steps": 50}
    assert_same_hypotheses("recognise", modules=PARENT, objects=["mug", "dice"], **longer | settings)
    assert any(messages)


def test_a_hierarchy_with_a_2d_child_holds_the_same_hypotheses(gpu):
    """The model is Monty's own, for objects with stickers."""
    memories = list(map(ms.Memory, model_in(np.load(DATA / "beliefs_cows.npz"))))
    settings = {"memories": memories, "objects": PAIR, "epochs": 1, "limits.max_matching_steps": 40}
    cpu, cuda = (Watched(EVALUATION, device=device, **settings).run().rows for device in ("cpu", "cuda"))
    assert cuda == cpu and all(row["monty_matching_step"] > 10 for row in cuda)


@pytest.mark.parametrize("order", [1, -1])
def test_blocks_of_many_threads_give_the_same(gpu, order):
    """On the stand-in, other tests run one thread to a block."""
    gpu.threads = order
    modules = [{"learner": {"vote_evidence_threshold": 0.5}}, {"learner": {"max_match_distance": 0.02}}]
    modules += [{"voters": [0], "learner": {"burst_sampling": False, "evidence_threshold": "median"}}]
    assert_same_hypotheses(modules=modules, objects=["dice"], **{"limits.max_matching_steps": 8})


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        (NOISY, {"batch_size": 2, "epochs": 2}),
        ("recognise", {}),
        (NOISY, {"variant": "corrected"}),
        (FIVE, {"variant": "corrected", "objects": ["dice", "strawberry"], "learner.sampling_multiplier": 0.2}),
        (SURFACE, {"variant": "improved"}),
        (NOISY, {"variant": "fast", "learner.shortlist": 2}),
        (FIVE, {"objects": ["dice", "strawberry"], "learner.sampling_multiplier": 0.2, "fixes.vote_rotation": True}),
        (NOISY, {"kind": ms.MontyGeneralizationExperiment, "limits.max_matching_steps": 30}),
    ],
    ids=["distant", "default", "corrected", "five corrected", "surface", "fast", "five", "generalization"],
)
def test_experiments_give_the_same_rows(gpu, preset, settings, tmp_path):
    cpu, cuda = (run(preset, device=device, out=tmp_path / device, **settings) for device in ("cpu", "cuda"))
    assert cuda.rows == cpu.rows and cuda.summary["mean_matching_steps"] > 0
    cpu, cuda = ((tmp_path / device / "eval_stats.csv").read_text().splitlines() for device in ("cpu", "cuda"))
    assert [row | {"time": 0} for row in csv.DictReader(cuda)] == [row | {"time": 0} for row in csv.DictReader(cpu)]


def test_a_users_feature_is_sensed_on_the_host_and_matched_on_the_gpu(gpu):
    settings = SMALL | {"objects": ["dice", "mug"], "sensing.features": [ms.feature(contrast, tolerance=0.05)]}
    assert ms.run(NOISY, device="cuda", **settings).rows == ms.run(NOISY, **settings).rows


def test_the_host_works_while_the_gpu_does(stand_in):
    run(device="cuda", **{"limits.max_matching_steps": 4})
    assert stand_in.most_queued == 2 * device_workspace.COHORTS  # An update and a mirror for each.


def test_a_sweep_resumes_on_the_other_device(gpu, tmp_path):
    settings = SMALL | {"objects": ["dice"], "grid": {"learner.neighbors": [3, 10]}, "out": tmp_path / "a"}
    rows = ms.sweep("recognise", device="cuda", **settings).rows
    assert (
        ms.sweep("recognise", resume=True, **settings).rows
        == rows
        == ms.sweep("recognise", **settings | {"out": tmp_path / "b"}).rows
    )


def test_collected_images_look_the_same(gpu, tmp_path):
    for device in ("cpu", "cuda"):
        collection = {"torch": False, "steps": 4}
        ms.run("data_collection", objects=["mug"], device=device, out=tmp_path / device, collection=collection)
    cpu, cuda = (np.load(tmp_path / device / "episodes/000000.npz") for device in ("cpu", "cuda"))
    assert_alike(*({name: each[f"patch.{name}"] for name in ("depth", "rgba", "semantic")} for each in (cuda, cpu)))


def test_a_batch_that_is_too_large_is_made_smaller(gpu, monkeypatch):
    sizes, make = [], DeviceModules.__init__
    monkeypatch.setattr(
        DeviceModules, "__init__", lambda self, size, *rest: sizes.append(size) or make(self, size, *rest)
    )
    settings = {"objects": ["dice"], "epochs": 40, "batch_size": 40, "limits.max_matching_steps": 3}
    monkeypatch.setattr(Device, "free_bytes", lambda _: 2_000_000)
    assert run(device="cuda", **settings).rows == run(**settings).rows and 0 < sizes[0] < 40
    monkeypatch.setattr(Device, "free_bytes", lambda _: 1000)
    with pytest.raises(ms.InputError, match="of the GPU, which has"):
        run(device="cuda", **settings)


def test_an_episode_that_outgrows_the_gpu_fails_alone(gpu, monkeypatch):
    empty, calls = Device.empty, itertools.count()

    def scarce(*arguments):
        if next(calls) == 1:
            raise MemoryError
        return empty(*arguments)

    monkeypatch.setattr(Device, "empty", scarce)
    rows, expected = run(device="cuda").rows, run().rows
    assert "lower batch_size" in rows[1]["error"] and rows[::2] == expected[::2]


def pin_fails(cupy, monkeypatch, when, status=2):
    def scarce(shape, dtype):
        if when(np.dtype(dtype)):
            raise emulation.CUDARuntimeError(status)
        return np.zeros(shape, dtype)

    monkeypatch.setattr(cupy, "zeros_pinned", scarce)


def test_pinned_memory_runs_out(stand_in, monkeypatch):
    mirrors = itertools.count()
    pin_fails(stand_in, monkeypatch, lambda dtype: dtype == np.float32 and next(mirrors) == 1)
    rows, expected = run(device="cuda").rows, run().rows
    assert "the host can pin; lower batch_size" in rows[1]["error"] and rows[::2] == expected[::2]
    pin_fails(stand_in, monkeypatch, lambda _: True)
    with pytest.raises(ms.InputError, match="no more memory to pin for the GPU; lower batch_size"):
        run(device="cuda")
    pin_fails(stand_in, monkeypatch, lambda _: True, status=700)
    with pytest.raises(emulation.CUDARuntimeError):
        run(device="cuda")


def test_the_limit_on_pinned_memory_counts_what_cupy_rounds_up(stand_in, monkeypatch):
    mirrors = []

    def zeros(shape, dtype):
        array = np.zeros(shape, dtype)
        mirrors.extend([array.nbytes] * (dtype == np.float32))
        return array

    monkeypatch.setattr(stand_in, "zeros_pinned", zeros)
    settings = {"device": "cuda", "objects": ["dice"], "epochs": 40, "limits.max_matching_steps": 3}
    run(**settings | {"epochs": 1})
    size = mirrors.pop()
    monkeypatch.setattr(device_state, "MIRROR_BYTES", 20 * size)
    run(**settings)
    assert len(mirrors) == 20 * size // 2 ** math.ceil(math.log2(size)) < 20


def test_ctrl_c_keeps_finished_rows_and_leaves_the_gpu_idle(gpu, monkeypatch, tmp_path):
    class Counting(ms.MontyObjectRecognitionExperiment):
        def post_episode(self, episode):
            monkeypatch.setattr(Device, "launch", interrupting)

    def interrupting(*arguments):
        launch(*arguments)
        raise KeyboardInterrupt

    launch, expected = Device.launch, run(epochs=4).rows
    with pytest.raises(KeyboardInterrupt):
        run(kind=Counting, device="cuda", out=tmp_path, epochs=4, batch_size=2)
    kept = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    assert 0 < len(kept) < 12 and not any(stream.queue for stream in gpu.streams)
    assert [int(row["monty_step"]) for row in kept] == [row["monty_step"] for row in expected[: len(kept)]]


def test_what_the_gpu_cannot_run_is_refused(monkeypatch):
    with pytest.raises(ms.InputError, match="device must be cpu or cuda, not 'gpu'"):
        ms.Batch(random_worlds(1), "gpu")
    with pytest.raises(ms.InputError, match="cannot run your own score function"):
        ms.run(device="cuda", modules=[{"learner": {"score": lambda pair: pair.default}}])
    monkeypatch.setattr(support, "SUPPORTED", set(support.SUPPORTED) - {"neighbors"})
    with pytest.raises(ms.InputError, match="cannot run learner.neighbors=3"):
        ms.run(device="cuda", learner={"neighbors": 3})
    with pytest.warns(UserWarning, match="device has no effect"):
        ms.MontySupervisedObjectPretrainingExperiment(device="cuda")


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"capability": "70"}, r"needs a GPU of sm_75 \(Turing\) or later, not sm_70; use device=cpu"),
        ({"driver": 12_040}, "needs a driver for CUDA 13, and this one is for CUDA 12; update"),
        ({"driver": 0}, "found no NVIDIA GPU"),
    ],
    ids=["old card", "old driver", "no driver"],
)
def test_a_machine_that_cannot_run_the_kernels_is_told_why(stand_in, machine, cause):
    vars(stand_in).update(machine)
    with pytest.raises(ms.InputError, match=cause):
        ms.run(device="cuda")


@pytest.mark.parametrize("kind", [emulation.CompileException, RuntimeError])
def test_a_compiler_that_fails_or_is_missing_is_one_line(stand_in, monkeypatch, kind):
    def fail(*_):
        raise kind("first\nsecond")

    monkeypatch.setattr(stand_in, "_build", fail)
    with pytest.raises(ms.InputError, match="cannot build its kernels for sm_90: first second$"):
        ms.Batch(random_worlds(1), "cuda")


def test_a_machine_without_a_gpu_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = monty_sim("run", "device=cuda", "--out", tmp_path / "run", status=2)
    assert ("no NVIDIA GPU" if importlib.util.find_spec("cupy") else "install the cuda extra") in done.stderr
    assert len(done.stderr.strip().splitlines()) == 1


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_the_program_without_a_warning(tmp_path):
    (tmp_path / "program.cu").write_text(program(rules_dtype(MATCHING_RULES, LearnerSettings, FixSettings)))
    options = *OPTIONS, "-arch=sm_90", "-Werror=all-warnings", "-cubin"
    subprocess.run(["nvcc", *options, "program.cu"], cwd=tmp_path, check=True)
