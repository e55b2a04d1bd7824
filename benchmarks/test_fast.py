"""`fast` and `improved` beside `variant=monty`, on seeds that they were not tuned on. Times are on one thread."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from variants_table import Episodes
from workloads import SHARED, using_threads

import monty_sim as ms
from monty_sim.config.presets import DISTINCT

SEEDS = range(301, 304)
TEN, LARGE = "randrot_noise_10distinctobj_dist_agent", "randrot_noise_77obj_dist_agent"
TIMES_MONTY = {(TEN, "fast"): 3.5, (LARGE, "fast"): 15, (LARGE, "improved"): 5}


@pytest.fixture(scope="module")
def library(scans):
    return ms.ObjectLibrary(SHARED / "ycb")


@pytest.fixture(scope="module")
def model_for(library):
    return cache(
        lambda preset, variant: ms.MontyObjectRecognitionExperiment(preset, library=library, variant=variant).memories
    )


def measured(preset, library, models, seeds=SEEDS, **settings):
    """`models` are by variant. The variants take turns."""
    runs = [
        [
            ms.run(preset, library=library, model=model, variant=variant, seed=seed, **settings)
            for variant, model in models.items()
        ]
        for seed in seeds
    ]
    return dict(zip(models, map(Episodes, zip(*runs, strict=True)), strict=True))


def described(found):
    each = 1e3 * found.seconds / len(found.correct)
    return f"{found.correct.mean():.1f}% correct, {found.far_off:.1f}% over 45°, {found.steps:.1f} steps, {each:.1f} ms"


@pytest.mark.parametrize("preset", [TEN, LARGE])
def test_the_time_of_an_episode(say, library, model_for, preset):
    with using_threads(1):
        found = measured(preset, library, {each: model_for(preset, each) for each in ("monty", "fast", "improved")})
    ratios = {variant: found["monty"].seconds / own.seconds for variant, own in found.items()}
    for variant, own in found.items():
        say(f"{preset}, {variant}: {described(own)}, {ratios[variant]:.1f}×")
    assert all(ratio >= TIMES_MONTY.get((preset, variant), 0) for variant, ratio in ratios.items())
    assert found["fast"].correct.mean() >= found["monty"].correct.mean() - 1
    assert found["improved"].correct.mean() >= 99 and found["improved"].far_off <= 5


def test_noisy_views(say, library, model_for):
    models = {each: model_for(LARGE, each) for each in ("fast", "improved")}
    found = measured(LARGE, library, models, **{"sensing.depth_noise": 0.001})
    say("1 mm of depth noise: " + "; ".join(f"{variant} {own.correct.mean():.1f}%" for variant, own in found.items()))
    assert found["improved"].correct.mean() >= 98


def blue(percept):
    percept.hsv[0], percept.hsv[1], percept.hsv[2] = 0.667, 1.0, 1.0


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        (LARGE, {"sensing.transforms": [blue]}),
        (TEN, {"textures": dict(zip(DISTINCT, np.roll(DISTINCT, 1).tolist(), strict=True))}),
    ],
    ids=["blue percepts", "swapped textures"],
)
def test_other_colours(say, request, library, model_for, preset, settings):
    """A transform leaves the views as they were, whereas another texture shows in them too."""
    models = {each: model_for(preset, each) for each in ("monty", "fast", "improved")}
    found = measured(preset, library, models, SEEDS[:1] if preset == LARGE else SEEDS, **settings)
    say(f"{request.node.callspec.id}: " + "; ".join(f"{name} {own.correct.mean():.1f}%" for name, own in found.items()))
    assert found["fast"].correct.mean() >= found["monty"].correct.mean() - 5


def unlike(graph, rng):
    """Another object: stretched, and with its hues turned."""
    hsv, factor = graph.hsv.copy(), rng.choice([rng.uniform(0.6, 0.85), rng.uniform(1.15, 1.4)])
    hsv[:, 0] = (hsv[:, 0] + rng.uniform()) % 1
    curvatures = np.sign(logs := graph.principal_curvatures_log) * np.log1p(np.expm1(np.abs(logs)) / factor)
    location = graph.origin + (graph.location - graph.origin) * factor
    return replace(graph, location=location, hsv=hsv, principal_curvatures_log=curvatures)


def test_ten_times_the_objects(say, library, model_for):
    """The same targets, among 77 graphs and among 770, by turns."""
    (few,), rng = model_for(LARGE, "fast"), np.random.default_rng(1)
    many = ms.Memory({**few, **{f"{name} {k}": unlike(few[name], rng) for k in range(9) for name in few}})
    with using_threads(1):
        run = partial(ms.run, LARGE, library=library, variant="fast")
        runs = [[run(model=model, seed=seed) for model in (few, many)] for seed in SEEDS]
    small, large = map(Episodes, zip(*runs, strict=True))
    say(f"77 graphs: {described(small)}; 770: {described(large)}")
    assert large.correct.mean() >= 90 and large.seconds <= 3 * small.seconds
