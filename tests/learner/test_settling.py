"""Checks against the views that end an episode, which the fast and the improved variants rest on."""

from dataclasses import replace

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.config.loading import dump_config
from tests.functions.test_functions import blue

NOISY = "randrot_noise_10distinctobj_dist_agent"
NAMES = ["mug", "dice", "banana", "strawberry", "bowl"]


@pytest.fixture(scope="module")
def memory():
    return ms.MontyObjectRecognitionExperiment(objects=NAMES).memories[0]


def rows_of(model, variant="fast", kind=ms.MontyObjectRecognitionExperiment, **settings):
    return kind(**{"objects": NAMES, "epochs": 2, "model": model, "variant": variant} | settings).run().rows


def column(rows, name):
    return np.array([row[name] for row in rows])


def are_right(rows):
    return (column(rows, "primary_performance") == "correct").all()


@pytest.mark.parametrize("variant", ["fast", "improved"])
@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        (NOISY, {"learner.check_views": False}),
        (NOISY, {"learner.check_every": 0}),
        (NOISY, {"experiment": "generalization"}),
        (NOISY, {"version": 1}),
        ("survey", {}),
        ("unsupervised_inference_distinctobj_dist_agent", {}),
        ("world_image_on_scanned_model", {}),
        ("base_infer_cows_small_compositional", {}),
    ],
)
def test_where_views_cannot_settle_a_variant_leans_on_percepts(tmp_path, variant, preset, settings):
    config = ms.load_config(preset, variant=variant, **settings)
    assert ms.load_config(NOISY, variant=variant).learner.check_every > 0 == config.learner.check_every
    assert config.learner.burst_steps == 8 and config.learner.min_steps == ms.load_config(preset).learner.min_steps
    (tmp_path / "stored.yaml").write_text(dump_config(config))
    assert ms.load_config(tmp_path / "stored.yaml") == config


@pytest.mark.slow
def test_frames_that_are_given_as_a_library_have_no_views_to_settle_by(memory):
    frames = {"mug": ms.tabletop(["mug"], 1, 0)[0]}
    learner = ms.MontyObjectRecognitionExperiment(library=frames, model=memory, variant="fast").config.learner
    assert (learner.check_every, learner.min_steps, learner.shortlist) == (0, 20, 14)


@pytest.mark.slow
def test_an_episode_ends_at_a_check_and_a_greater_lead_takes_more_of_them(memory):
    quick, slow = (rows_of(memory, learner={"check_every": 3, "settling_lead": lead}) for lead in (0.15, 0.7))
    steps = column(quick, "monty_matching_step"), column(slow, "monty_matching_step")
    assert are_right(quick + slow) and not (steps[0] % 3).any() and not (steps[1] % 3).any()
    assert np.median(steps[0]) <= 6 and (steps[1] > steps[0]).all()
    errors = column(quick, "true_rotation_error"), column(slow, "true_rotation_error")
    assert np.median(errors[1]) < 3 and errors[1].mean() < errors[0].mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"sensing.transforms": [blue]},
        {"sensing.depth_noise": 0.001},
        {"distractors": 2},
        {"motion.shift": [0.0003, 0, 0]},
        {"resize": [0.7, 1.4], "learner.scales": [0.7, 1.4]},
        {"agents": [{}, {"kind": "surface"}]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_it_holds_outside_the_benchmarks(memory, settings):
    assert are_right(rows_of(memory, "improved", **settings))


@pytest.mark.slow
def test_the_first_view_finds_the_one_size_among_many(memory):
    """Percepts of these differ in nothing but their places."""
    mug = memory["mug"]
    sizes = (0.4, 0.5, 0.6, 0.7, 1.5, 1.7, 1.9)
    others = {f"mug {size}": replace(mug, location=mug.origin + (mug.location - mug.origin) * size) for size in sizes}
    settings = {"objects": ["mug"], "epochs": 10, "learner.shortlist": 1, "limits.max_matching_steps": 4}
    assert (column(rows_of(ms.Memory(others | {"mug": mug}), **settings), "most_likely_object") == "mug").all()


@pytest.mark.slow
def test_an_object_that_is_not_in_memory_is_not_settled(memory):
    known = ms.Memory({name: memory[name] for name in ("dice", "strawberry")})
    rows = rows_of(known, objects=["mug", "banana"], **{"limits.max_matching_steps": 40})
    assert (column(rows, "monty_matching_step") == 40).all()


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["survey", "unsupervised_inference_distinctobj_dist_agent"])
def test_each_object_of_a_survey_or_a_swap_is_settled_anew(memory, preset):
    learner = {"check_views": True, "rename_by_views": True, "check_every": 4, "min_steps": 90, "settling_lead": 0.1}
    summary = ms.run(preset, objects=NAMES, epochs=1, model=memory, learner=learner).summary
    steps = summary["monty_steps"] / len(NAMES)
    assert summary.get("right_answers_percent", summary.get("correct_percent")) == 100 and 4 <= steps < 40


@ms.verdict
def never(lm):
    return ms.Verdict.UNDECIDED


@pytest.mark.slow
def test_a_users_verdict_has_the_last_word(memory):
    rows = rows_of(memory, **{"learner.verdict": never, "limits.max_matching_steps": 30})
    assert (column(rows, "monty_matching_step") == 30).all()


@pytest.mark.slow
def test_without_renaming_the_views_only_confirm_the_percepts(memory):
    """Blue percepts favour a blue copy, which the views tell from the real one."""
    dyed = ms.Memory({"mug": memory["mug"], "blue": replace(memory["mug"], hsv=0 * memory["mug"].hsv + [0.667, 1, 1])})
    for renames, name in ((True, "mug"), (False, "blue")):
        settings = {"objects": ["mug"], "epochs": 4, "sensing.transforms": [blue], "learner.rename_by_views": renames}
        assert (column(rows_of(dyed, **settings), "most_likely_object") == name).all()


@pytest.mark.slow
def test_rows_depend_on_neither_the_batch_nor_a_hook(memory):
    class Watched(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            pass

    assert (
        rows_of(memory, "improved") == rows_of(memory, "improved", batch_size=1) == rows_of(memory, "improved", Watched)
    )
