"""Recognition in real frames, beside Open3D, and in rendered ones. Times are of the processor, on one thread.

$MONTY_SIM_MASKS limits Open3D, which is slow, to about that many masks, and $MONTY_SIM_SCENES sets the table tops.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import pairwise

import pytest
from workloads import SHARED, using_threads

import monty_sim as ms
from monty_sim.cli.candidates import learn
from monty_sim.frames.accuracy import Scorer
from monty_sim.frames.bop import DataSet

YCBV = (SHARED / "rgbd/ycbv").absolute()
FIRST_SEED = 1000  # Lower ones serve for tuning.
SHARES = (0.1, 0.3, 0.5, 0.7, 0.9, 1.01)

# The command, which prints its peak memory as it ends.
MEASURED = """
import atexit, monty_sim.cli
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
monty_sim.cli.main()
"""


@pytest.fixture(scope="module")
def things(scans):
    return {thing.name: thing for thing in scans}


@pytest.fixture(scope="module")
def data():
    if not YCBV.is_dir():
        pytest.skip(f"no frames in {YCBV}; set MONTY_SIM_SHARED")
    return DataSet(YCBV)


@pytest.fixture(scope="module")
def memories(things, data):
    everything = learn(things)
    return {77: everything, 21: ms.Memory({name: everything[name] for name in data.names.values()})}


@pytest.fixture(scope="module")
def frames(data):
    return [(*stored.read(), stored.truth) for stored in data]


def scorer(things):
    return Scorer(lambda name: things[name].mesh.vertices)


def measure(recognise, cases, things, with_masks=True):
    """The scores, and the seconds for all of the cases."""
    scores, seconds = scorer(things), 0.0
    with using_threads(1):
        for frame, masks, truth in cases:
            start = time.process_time()
            answers = recognise(frame, masks if with_masks else None)
            seconds += time.process_time() - start
            (scores.add_masked if with_masks else scores.add_searched)(truth, answers)
    return scores.summary(with_masks) | {"seconds": seconds}


def ours(memory, cases, things, with_masks=True):
    """Kernels are loaded and the memory is laid out beforehand."""
    ms.recognise(cases[0][0], memory, cases[0][1] if with_masks else None)
    return measure(lambda frame, masks: ms.recognise(frame, memory, masks), cases, things, with_masks)


def named(figures):
    each = figures["seconds"] / figures["instances"]
    return "{correct_percent:.1f}% of {instances} named, AUC {add_s_auc:.1f}, ".format(**figures) + f"{each:.3f} s each"


def searched(figures):
    shares = "{found_percent:.1f}% of {instances} found within 2 cm, {right_answers_percent:.1f}% of answers right"
    return shares.format(**figures)


@pytest.mark.parametrize("among", [21, 77])
def test_with_masks(say, memories, frames, things, among):
    say(f"true masks, among {among}: {named(figures := ours(memories[among], frames, things))}")
    assert figures["correct_percent"] >= {21: 95, 77: 90}[among]
    if among == 21:
        assert figures["add_s_auc"] >= 95 and figures["seconds"] / figures["instances"] < 0.1


@pytest.mark.parametrize("among", [21, 77])
def test_without_masks(say, memories, frames, things, among):
    figures = ours(memories[among], frames, things, with_masks=False)
    say(f"no masks, among {among}: {searched(figures)}, {figures['seconds'] / len(frames):.2f} s a frame")
    assert figures["found_percent"] >= 75 and figures["right_answers_percent"] >= 80


@pytest.mark.parametrize("among", [21, 77])
def test_an_object_left_out_of_memory(say, memories, frames, among):
    cases = [
        (true.object, frame, mask) for frame, masks, truth in frames for mask, true in zip(masks, truth, strict=True)
    ]
    wrong = []
    for name in sorted({case[0] for case in cases}):
        others = ms.Memory({other: graph for other, graph in memories[among].items() if other != name})
        answers = [ms.recognise(frame, others, [mask])[0].object for true, frame, mask in cases if true == name]
        wrong += [f"{answer} for {name}" for answer in answers if answer is not None]
    mistakes = ", ".join(dict.fromkeys(wrong))
    say(f"left out of {among}: None for {len(cases) - len(wrong)} of {len(cases)}; mistakes: {mistakes}")
    assert len(wrong) < len(cases)


def _peak_megabytes(folder, model, out, *options):
    command = [sys.executable, "-c", MEASURED, "recognise", folder, "--model", model, "--out", out, *options]
    printed = subprocess.run([*map(str, command), "--threads", "1"], capture_output=True, text=True, check=True).stdout
    return int(printed.split()[-1]) / 1024, json.loads((out / "summary.json").read_text())["frames"]


def test_peak_memory(say, memories, data, frames, tmp_path):
    for among, memory in memories.items():
        memory.save(tmp_path / str(among))
    for masks in (frames[0][1], None):  # So that the commands compile nothing.
        ms.recognise(frames[0][0], memories[21], masks)
    for options in ([], ["--no-masks"]):
        peak, _ = _peak_megabytes(data.scenes[2], tmp_path / "77", tmp_path / f"scene{len(options)}", *options)
        say(f"peak memory among 77{', no masks' * len(options)}: {peak:.0f} MB")
        assert peak < 2000
    peaks = []
    for copies in (2, 10):
        (split := tmp_path / f"copies{copies}/test").mkdir(parents=True)
        shutil.copy(YCBV / "names.json", split.parent)
        for number, scene in enumerate(data.scenes * copies):
            (split / f"{number:06d}").symlink_to(scene)
        peak, count = _peak_megabytes(split, tmp_path / "21", tmp_path / f"out{copies}")
        say(f"peak memory of {count} frames among 21: {peak:.0f} MB")
        peaks.append(peak)
    assert peaks[1] < 1.05 * peaks[0]


@pytest.mark.parametrize("among", [21, 77])
def test_table_tops(say, memories, things, among):
    """Eight of the candidates on each table."""
    memory, bands, search = memories[among], {band: scorer(things) for band in pairwise(SHARES)}, scorer(things)
    for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("MONTY_SIM_SCENES", 40))):
        frame, truth = ms.tabletop([things[name] for name in memory], 8, seed)
        shown = [true for true in truth if true.visible >= SHARES[0] and true.mask.any()]
        for true, found in zip(shown, ms.recognise(frame, memory, [true.mask for true in shown]), strict=True):
            next(each for (_, high), each in bands.items() if true.visible < high).add_masked([true], [found])
        search.add_searched(truth, ms.recognise(frame, memory))
    for (low, high), each in bands.items():
        if (figures := each.summary(True))["instances"]:
            scores = "{correct_percent:.1f}% of {instances} named, AUC {add_s_auc:.1f}".format(**figures)
            say(f"table tops among {among}, {low:.0%} to {min(high, 1):.0%} visible: {scores}")
    say(f"table tops among {among}, no masks: {searched(search.summary(False))}")
    assert figures["correct_percent"] > 50


@pytest.mark.parametrize("among", [21, 77])
def test_beside_open3d(say, memories, frames, things, among):
    """Neither's preparation of the objects is timed."""
    open3d = pytest.importorskip("open3d")
    import registration

    if hasattr(open3d.utility, "set_max_threads"):  # Older releases follow OMP_NUM_THREADS.
        open3d.utility.set_max_threads(1)
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    open3d.utility.random.seed(0)
    models = {name: registration.prepare(things[name].mesh) for name in memories[among]}
    singly = [
        (frame, [mask], [true]) for frame, masks, truth in frames for mask, true in zip(masks, truth, strict=True)
    ]
    most, rankings = int(os.environ.get("MONTY_SIM_MASKS", len(singly))), []
    cases = singly[:: -(-len(singly) // most)] if most < len(singly) else frames

    def with_open3d(frame, masks):
        rankings.extend(ranked := [registration.fits(frame, mask, models) for mask in masks])
        return [answers[0] for answers in ranked]

    theirs, own, told = measure(with_open3d, cases, things), ours(memories[among], cases, things), scorer(things)
    for true, answers in zip((true for *_, truth in cases for true in truth), rankings, strict=True):
        told.add_masked([true], [answer for answer in answers if answer.object == true.object])
    say(f"Open3D among {among}: {named(theirs)}; told the object, AUC {told.summary(True)['add_s_auc']:.1f}")
    say(f"  ours on the same masks: {named(own)}, {theirs['seconds'] / own['seconds']:.0f}x as fast")
    assert own["seconds"] < theirs["seconds"]
    assert all(own[key] >= theirs[key] for key in ("correct_percent", "add_s_auc"))
