"""Objects at other sizes than they were learned at, on scans that played no part in the design."""

import numpy as np
import pytest
from workloads import SHARED, best_seconds, using_threads

import monty_sim as ms
from monty_sim.config.presets import OBJECT_SETS, YCB_77
from monty_sim.frames.recognition import PRETRAINING

SIZES = (0.6, 1.6)
OTHERS = [name for name in YCB_77 if name not in OBJECT_SETS["10distinctobj"]]
SETS = [OTHERS[first::7] for first in (0, 1, 3, 5, 6)]  # Those from 2 and 4 on, and the distinct objects, guided it.
IN_FRAMES = YCB_77[1:41:4]


def experiment(preset="randrot_noise_10distinctobj_dist_agent", **settings):
    return ms.MontyObjectRecognitionExperiment(preset, folders=[SHARED / "ycb"], seed=501, **settings)


@pytest.mark.parametrize("variant", ["monty", "corrected"])
def test_ten_resized_objects(say, scans, variant):
    figures = []
    for objects in SETS:
        changes = {}, {"resize": SIZES, "learner.scales": SIZES}, {"resize": SIZES}
        plain, scaled, blind = (experiment(objects=objects, variant=variant, **each) for each in changes)
        summaries = [each.run().summary for each in (plain, blind, scaled)]
        with using_threads(1):
            without, with_it = best_seconds(plain.run, scaled.run, rounds=1)
        error = summaries[2]["median_scale_error_percent"]
        figures.append([*(each["correct_percent"] for each in summaries), error, with_it / without])
        say(f"{variant}: {np.round(figures[-1], 1)}")
    learned, blind, correct, error, times = np.median(figures, axis=0)
    say(f"{variant}, the median set: {learned:.1f}% correct at learned sizes; resized, {blind:.1f}% without scales and")
    say(f"  {correct:.1f}% with them, with a median scale error of {error:.1f}%, in {times:.1f}x the time")
    assert correct >= 95 and error <= 5 and times <= 4


@pytest.mark.parametrize("variant", ["monty", "corrected"])
def test_77_objects_at_their_learned_sizes(say, scans, variant):
    runs = (
        experiment("randrot_noise_77obj_dist_agent", variant=variant, learner={"scales": each})
        for each in (None, SIZES)
    )
    without, with_it = (each.run().summary["correct_percent"] for each in runs)
    say(f"{variant} among 77 at their learned sizes: {with_it:.1f}% correct with scales, {without:.1f}% without")
    assert with_it >= without - 3


def resized(thing, factor):
    kept = {
        key: getattr(thing.mesh, key) for key in ("faces", "normals", "uv", "colors", "materials", "face_materials")
    }
    return ms.WorldObject(thing.name, ms.Mesh.prepared(vertices=thing.mesh.vertices * np.float32(factor), **kept))


def test_resized_objects_on_table_tops(say, scans, tmp_path):
    library, rng, found = ms.ObjectLibrary(SHARED / "ycb"), np.random.default_rng(501), []
    ms.run(PRETRAINING["preset"], library=library, objects=IN_FRAMES, variant="corrected", out=tmp_path)
    memory = ms.Memory.load(tmp_path)
    for seed in range(500, 540):
        factors = dict(zip(IN_FRAMES, np.exp(rng.uniform(*np.log(SIZES), len(IN_FRAMES))), strict=True))
        frame, truth = ms.tabletop([resized(library[name], factor) for name, factor in factors.items()], 5, seed)
        truth = [each for each in truth if each.visible >= 0.1]
        answers = (
            ms.recognise(frame, memory, [each.mask for each in truth], scales=scales) for scales in (SIZES, None)
        )
        for true, answer, blind in zip(truth, *answers, strict=True):
            error = abs(answer.scale / factors[true.object] - 1) if answer.object == true.object else np.nan
            found.append([answer.object == true.object, answer.object is None, blind.object == true.object, error])
    (named, refused, blind), error = 100 * np.mean(found, axis=0)[:3], 100 * np.nanmedian(np.array(found)[:, 3])
    say(f"{len(found)} resized in frames: {named:.1f}% named, {refused:.1f}% refused, {blind:.1f}% without scales")
    say(f"  the median scale error is {error:.1f}%")
    assert named >= 85
