"""Matching on the GPU gives the CPU's hypotheses and rows, also when memory runs out."""

import csv
import functools
import hashlib
import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import monty_sim as ms
from monty_sim import threads
from monty_sim.cuda.device import Device
from monty_sim.engine import device_state, device_workspace
from monty_sim.engine.device_state import DeviceModules
from tests import emulation
from tests.experiments.test_cows import DATA, EVALUATION, PAIR
from tests.experiments.test_hierarchy import model_in
from tests.experiments.test_recognition import FIVE, SURFACE
from tests.functions.test_parts import IDEAS, from_above, hasty

pytestmark = pytest.mark.slow

NOISY = "randrot_noise_10distinctobj_dist_agent"
SMALL = {"objects": ["mug", "dice", "banana"], "epochs": 1, "pretraining.settings": {"epochs": 3}}
PARENT = [{"voters": []}, {"patch": {"zoom": 5}, "inputs": [0], "voters": []}]


@functools.cache
def _learned(preset, settings):
    """A parent's graph of the dice is stripped of its input, so that one channel is missing."""
    memories = ms.MontyObjectRecognitionExperiment(preset, **json.loads(settings)).memories
    return [ms.Memory(dict(each) | {"dice": replace(each["dice"], inputs={})}) for each in memories]


def run(preset=NOISY, kind=ms.MontyObjectRecognitionExperiment, out=None, **settings):
    """Evaluate, with one model for each preset, variant and set of modules."""
    shaping = SMALL | {key: settings[key] for key in ("objects", "modules", "variant") if key in settings}
    return kind(preset, memories=_learned(preset, json.dumps(shaping)), **SMALL | settings).run(out)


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
        {"check_views": True, "check_every": 3, "settling_lead": 9, "shortlist": 1, "sampling_multiplier": 0.1},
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
    longer["fixes.redundant_messages"] = False  # Or else this child goes unheard.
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
        (FIVE, {"variant": "fast", "objects": ["dice", "strawberry"]}),
        (FIVE, {"objects": ["dice", "strawberry"], "learner.sampling_multiplier": 0.2, "fixes.vote_rotation": True}),
        (NOISY, {"kind": ms.MontyGeneralizationExperiment, "limits.max_matching_steps": 30}),
    ],
    ids=["distant", "default", "corrected", "five corrected", "surface", "fast", "five fast", "five", "generalization"],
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
