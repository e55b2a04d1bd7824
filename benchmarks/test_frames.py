"""Recognition in real frames, beside Open3D and the last release, and in rendered ones.

Times are of the processor, on one thread. $MONTY_SIM_MASKS limits Open3D, which is slow, to about that many masks, and
$MONTY_SIM_SCENES sets the table tops. The floors are the product's targets. All the real frames played some part
in the design, so their scores stay out of the manual.
"""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from workloads import SHARED, using_threads
from ycbv_symmetries import ycbv_symmetries

import monty_sim as ms
from monty_sim.cli.candidates import learn
from monty_sim.frames.accuracy import Scorer
from monty_sim.frames.bop import DataSet
from monty_sim.frames.loose_masks import loosened

RGBD = (SHARED / "rgbd").absolute()
YCBV = RGBD / "ycbv"
RELEASE = "3475631"
FIRST_SEED = 1000  # Lower ones serve for tuning.
SHARES = (0.1, 0.5, 0.9, 1.01)
ROUNDING = 2  # Points below a figure of the manual. Another processor's rounding changes a few of 231 answers.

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


@pytest.fixture(scope="module")
def scorer(things):
    symmetries = ycbv_symmetries(things)
    return lambda: Scorer(lambda name: things[name].mesh.vertices, symmetries_of=symmetries.get)


def measure(recognise, cases, scores, with_masks=True):
    """The scores, the share of wrong names, and the seconds for all of the cases."""
    seconds, wrong = 0.0, 0
    with using_threads(1):
        for frame, masks, truth in cases:
            start = time.process_time()
            answers = recognise(frame, masks if with_masks else None)
            seconds += time.process_time() - start
            verdicts = (scores.add_masked if with_masks else scores.add_searched)(truth, answers, frame)
            wrong += sum(each.is_scored and each.answer is not None and each.add_s is None for each in verdicts)
    figures = scores.summary(with_masks)
    return figures | {"seconds": seconds, "wrong_percent": 100 * wrong / figures["instances"]}


def ours(memory, cases, scores, with_masks=True):
    """Kernels are loaded and the memory is laid out beforehand."""
    ms.recognise(cases[0][0], memory, cases[0][1] if with_masks else None)
    return measure(lambda frame, masks: ms.recognise(frame, memory, masks), cases, scores, with_masks)


def named(figures):
    shares = (
        "{correct_percent:.1f}% of {instances} named, {wrong_percent:.1f}% wrongly, {found_percent:.1f}% within 2 cm"
    )
    poses = ", AUC {add_s_auc:.1f}, {turned_percent:.1f}% over 20°"
    return (shares + poses).format(**figures) + f", {figures['seconds'] / figures['instances']:.3f} s each"


def searched(figures):
    shares = "{found_percent:.1f}% of {instances} found within 2 cm, {right_answers_percent:.1f}% of answers right"
    return shares.format(**figures)


def boxed(mask):
    box = np.zeros_like(mask)
    box[ndimage.find_objects(mask.view(np.uint8))[0]] = True
    return box


def with_masks(frames, change):
    return [(frame, list(map(change, masks)), truth) for frame, masks, truth in frames]


@pytest.mark.parametrize("among", [21, 77])
def test_with_true_masks(say, memories, frames, scorer, among):
    say(f"true masks, among {among}: {named(figures := ours(memories[among], frames, scorer()))}")
    assert figures["found_percent"] >= {21: 92, 77: 90}[among] and figures["turned_percent"] <= 12


def test_the_time_for_a_mask(memories, frames, scorer):
    figures = ours(memories[21], frames, scorer())
    assert figures["seconds"] / figures["instances"] < 0.1


def test_with_masks_as_people_have_them(say, memories, frames, scorer):
    true = ours(memories[21], frames, scorer())
    say(f"boxes: {named(boxes := ours(memories[21], with_masks(frames, boxed), scorer()))}")
    wide = ours(memories[21], with_masks(frames, lambda mask: ndimage.maximum_filter(mask, 17)), scorer())
    say(f"masks 8 pixels too wide: {named(wide)}")
    assert boxes["correct_percent"] >= 80 and boxes["wrong_percent"] <= 10
    assert wide["correct_percent"] >= true["correct_percent"] - 5


def test_in_grey_and_without_skins(say, memories, frames, scorer):
    greyed = [
        (
            ms.Frame(frame.depth, np.array(Image.fromarray(frame.rgb).convert("L").convert("RGB")), frame.intrinsics),
            *rest,
        )
        for frame, *rest in frames
    ]
    say(f"grey images: {named(grey := ours(memories[21], greyed, scorer()))}")
    earlier = {name: replace(graph, skin=None) for name, graph in memories[21].items()}
    say(f"models without skins: {named(bare := ours(earlier, frames, scorer()))}")
    assert all(each["correct_percent"] >= 75 and each["wrong_percent"] <= 10 for each in (grey, bare))


def left_out(memory, cases):
    """The names given to instances whose own object is not in memory, or None for each that gets none."""
    return [
        (true.object, ms.recognise(frame, {k: g for k, g in memory.items() if k != true.object}, [mask])[0].object)
        for frame, masks, truth in cases
        for mask, true in zip(masks, truth, strict=True)
    ]


def test_objects_left_out_of_memory_and_squares_of_background(say, memories, frames):
    pairs = left_out(memories[21], frames)
    wrong = [f"{answer} for {name}" for name, answer in pairs if answer]
    say(f"left out of 21: {len(wrong)} of {len(pairs)} named: {', '.join(wrong)}")
    answers = []
    for frame, masks, _ in frames:
        free = (frame.depth > 0) & ~np.any(masks, axis=0)
        corners = [(x, y) for y in range(20, 400, 120) for x in range(20, 560, 90)]
        squares = [(x, y, x + 70, y + 70) for x, y in corners if free[y : y + 70, x : x + 70].mean() > 0.9]
        answers += [each.object is not None for each in ms.recognise(frame, memories[21], squares)] if squares else []
    say(f"squares of background: {sum(answers)} of {len(answers)} named")
    assert len(wrong) <= 0.1 * len(pairs) and np.mean(answers) <= 0.05


@pytest.mark.parametrize("among", [21, 77])
def test_without_masks(say, memories, frames, scorer, among):
    figures = ours(memories[among], frames, scorer(), with_masks=False)
    say(f"no masks, among {among}: {searched(figures)}, {figures['seconds'] / len(frames):.2f} s a frame")
    assert figures["found_percent"] >= {21: 85, 77: 75}[among] and figures["right_answers_percent"] >= 90


def command(folder, out, *options, **environment):
    """The summary of `monty-sim recognise` on one thread, with its peak memory."""
    words = [
        sys.executable,
        "-c",
        MEASURED,
        "recognise",
        folder,
        "--out",
        out,
        "--threads",
        1,
        "--pictures",
        0,
        *options,
    ]
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, check=True, cwd=out.parent, env=os.environ | environment
    )
    return json.loads((out / "summary.json").read_text()) | {"megabytes": int(done.stdout.split()[-1]) / 1024}


def test_other_cameras(say, data, tmp_path):
    masked = command(RGBD / "lm", tmp_path / "masked")
    say("lm with true masks: {correct_percent:.1f}% of {instances} named, in {answers} answers".format(**masked))
    counts = {}
    for name in ("lm", "bottle"):
        summary = command(RGBD / name, tmp_path / name, "--no-masks")
        counts[name] = round(summary["found_percent"] * summary["instances"] / 100), summary["answers"]
        say("{}: {} of {instances} found, in {} answers and {seconds:.2f} s".format(name, *counts[name], **summary))
    answers = command(RGBD / "unknown", tmp_path / "unknown", "--objects", RGBD / "lm/models")["answers"]
    say(f"unknown: {answers} answers")
    assert counts["lm"][0] >= 6 and counts["lm"][1] - counts["lm"][0] <= 2 and counts["bottle"][0] == 1 and answers <= 1


def frame_seconds(out):
    rows = csv.DictReader((out / "bop-results.csv").read_text().splitlines())
    return list({(row["scene_id"], row["im_id"]): float(row["time"]) for row in rows}.values())


def test_beside_the_last_release(say, data, tmp_path):
    """Each learns its own models. The first frame also pays for preparing them, so it is timed apart."""
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source := tmp_path / "source", filter="data")
    old = {
        "PYTHONPATH": os.pathsep.join(map(str, [source, source / "kernels"])),
        "MONTY_SIM_CACHE": str(tmp_path / "cache"),
    }
    among = "--objects", (SHARED / "ycb").absolute(), "--among", YCBV / "names.json"
    for options, least in (([], 1), (["--no-masks"], 3)):
        theirs = command(YCBV, tmp_path / f"old{least}", *among, *options, **old)
        own = command(YCBV, tmp_path / f"new{least}", *among, *options)
        before, now = (frame_seconds(tmp_path / f"{age}{least}") for age in ("old", "new"))
        assert len(before) == len(now) == own["frames"]
        for who, summary, (first, *rest) in ((RELEASE, theirs, before), ("now", own, now)):
            found = "{found_percent:.1f}% found in {answers} answers".format(**summary)
            say(f"{who}{', no masks' * len(options)}: {found}, {np.mean(rest):.2f} s a frame after {first:.1f} s")
        assert sum(before[1:]) >= least * sum(now[1:]) and own["found_percent"] >= theirs["found_percent"] - 5


def test_peak_memory(say, memories, data, frames, tmp_path):
    for among, memory in memories.items():
        memory.save(tmp_path / str(among))
    ms.recognise(frames[0][0], memories[21])  # So that the commands compile nothing.
    for options in ([], ["--no-masks"]):
        summary = command(data.scenes[2], tmp_path / f"scene{len(options)}", "--model", tmp_path / "77", *options)
        say(f"peak memory among 77{', no masks' * len(options)}: {summary['megabytes']:.0f} MB")
        assert summary["megabytes"] < 700
    peaks = []
    for copies in (2, 10):
        (split := tmp_path / f"copies{copies}/test").mkdir(parents=True)
        shutil.copy(YCBV / "names.json", split.parent)
        for number, scene in enumerate(data.scenes * copies):
            (split / f"{number:06d}").symlink_to(scene)
        summary = command(split, tmp_path / f"out{copies}", "--model", tmp_path / "21")
        say("peak memory of {frames} frames among 21: {megabytes:.0f} MB".format(**summary))
        peaks.append(summary["megabytes"])
    assert peaks[1] < 1.05 * peaks[0]


@pytest.fixture(scope="module")
def tables(memories, things):
    """Six of the 21 and three unknown objects on each, with the masks of those that are at least a tenth visible."""
    cases = []
    for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("MONTY_SIM_SCENES", 40))):
        frame, truth = ms.tabletop([things[name] for name in memories[21]], 6, seed, unknown=3)
        shown = [true for true in truth if true.visible >= SHARES[0]]
        cases += [(frame, [true.mask for true in shown], shown)] * bool(shown)
    return cases


def test_table_tops(say, memories, tables, scorer):
    random = np.random.default_rng(0)
    for kind in ("true", "loose", "box"):
        cases = with_masks(tables, lambda mask, kind=kind: loosened(mask, kind, random))
        say(f"table tops, {kind} masks: {named(figures := ours(memories[21], cases, scorer()))}")
        assert figures["correct_percent"] >= 80 and figures["wrong_percent"] <= 10
    for low, high in pairwise(SHARES):
        parts = [(frame, [true for true in truth if low <= true.visible < high]) for frame, _, truth in tables]
        cases = [(frame, [true.mask for true in truth], truth) for frame, truth in parts if truth]
        say(f"table tops, {low:.0%} to {min(high, 1):.0%} visible: {named(ours(memories[21], cases, scorer()))}")
    for among, memory in memories.items():
        figures = ours(memory, tables, scorer(), with_masks=False)
        say(
            f"table tops among {among}, no masks: {searched(figures)}, {figures['seconds'] / len(tables):.2f} s a frame"
        )
        assert figures["found_percent"] >= {21: 78, 77: 68}[among] - ROUNDING and figures["right_answers_percent"] >= 90
    say(f"table tops among 77, true masks: {named(many := ours(memories[77], tables, scorer()))}")
    earlier = {name: replace(graph, skin=None) for name, graph in memories[21].items()}
    say(f"table tops without skins: {named(bare := ours(earlier, tables, scorer()))}")
    assert many["correct_percent"] >= 80 - ROUNDING and bare["correct_percent"] >= 85 - ROUNDING


def test_table_tops_with_an_object_left_out(say, memories, tables):
    earlier = {name: replace(graph, skin=None) for name, graph in memories[21].items()}
    own, bare = ([answer is not None for _, answer in left_out(each, tables)] for each in (memories[21], earlier))
    say(f"table tops, left out of 21: {sum(own)} of {len(own)} named; without skins, {sum(bare)}")
    assert np.mean(own) <= 0.1


def test_beside_open3d(say, memories, frames, things, scorer):
    """Neither's preparation of the objects is timed."""
    open3d = pytest.importorskip("open3d")
    import registration

    if hasattr(open3d.utility, "set_max_threads"):  # Older releases follow OMP_NUM_THREADS.
        open3d.utility.set_max_threads(1)
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    open3d.utility.random.seed(0)
    models = {name: registration.prepare(things[name].mesh) for name in memories[21]}
    singly = [
        (frame, [mask], [true]) for frame, masks, truth in frames for mask, true in zip(masks, truth, strict=True)
    ]
    most, rankings = int(os.environ.get("MONTY_SIM_MASKS", len(singly))), []
    cases = singly[:: -(-len(singly) // most)] if most < len(singly) else frames

    def with_open3d(frame, masks):
        rankings.extend(ranked := [registration.fits(frame, mask, models) for mask in masks])
        return [answers[0] for answers in ranked]

    theirs, own, told = measure(with_open3d, cases, scorer()), ours(memories[21], cases, scorer()), scorer()
    for true, answers in zip((true for *_, truth in cases for true in truth), rankings, strict=True):
        told.add_masked([true], [answer for answer in answers if answer.object == true.object])
    say(f"Open3D among 21: {named(theirs)}; told the object, AUC {told.summary(True)['add_s_auc']:.1f}")
    say(f"  ours on the same masks: {named(own)}, {theirs['seconds'] / own['seconds']:.0f}x as fast")
    assert own["seconds"] < theirs["seconds"]
    assert all(own[key] >= theirs[key] for key in ("correct_percent", "add_s_auc"))
