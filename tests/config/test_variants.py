"""Which variant each way in starts from, and what the default gets right."""

import numpy as np
import pytest
import yaml

import monty_sim as ms
from monty_sim.config.loading import dump_config
from monty_sim.config.presets import BENCHMARKS, PRESETS
from monty_sim.config.variants import TASK_FIXES
from monty_sim.experiments.pretrained import pretraining_config

OURS = [
    "survey",
    "survey_table",
    "recognise",
    "learn",
    "data_collection",
    "data_collection_surf_agent",
    "data_collection_77obj",
]
OURS += ["few_views_infer_cows_compositional", "few_views_infer_cows_monolithic"]


def fixes_on(config):
    return {name for name, is_on in config.fixes if is_on}


def stored(config):
    return ms.load_config(yaml.safe_load(dump_config(config)))


def test_only_montys_presets_keep_its_defects():
    for name in PRESETS:
        config = ms.load_config(name)
        assert (config.variant, len(fixes_on(config))) == (("corrected", 26) if name in OURS else ("monty", 0)), name


@pytest.mark.parametrize("variant", ["corrected", "improved", "fast"])
def test_the_agents_fixes_follow_the_variant_and_the_tasks_the_preset(variant):
    theirs, ours = (ms.load_config(name, variant=variant) for name in (next(iter(BENCHMARKS)), "recognise"))
    assert len(fixes_on(theirs)) == 23 and fixes_on(ours) - fixes_on(theirs) == set(TASK_FIXES)
    assert theirs.learner.check_views and theirs.learner.rename_by_views == (variant != "corrected")
    assert fixes_on(ms.load_config(stored(ours), variant="monty")) == set(TASK_FIXES)
    assert stored(ours) == ours and pretraining_config(theirs).fixes.normal_fit


def test_version_1_starts_from_monty():
    old = ms.load_config(version=1)
    assert (old.variant, fixes_on(old), old.learner.check_views) == ("monty", set(), False)
    assert stored(old) == old and not fixes_on(pretraining_config(old))


@pytest.mark.parametrize("count", [2, 3, 5, 7])
def test_improved_waits_for_every_module(count):
    config = ms.load_config(variant="improved", agent={"patch_offsets": [[0, 0, 0]] * count})
    assert config.learner.match_count == count
    assert ms.load_config(config, variant="corrected").learner.match_count == 1


def test_a_given_limit_holds_and_another_rises_for_a_collection():
    settings = {"collection.steps": 6100}
    free, held = (ms.load_config("data_collection", **settings | own) for own in ({}, {"limits.max_total_steps": 6000}))
    assert [each.collected_steps for each in (free, stored(free), held, stored(held))] == [6100, 6100, 6000, 6000]
    assert ms.load_config(free, collection={"steps": 7000}).collected_steps == 7000


def far_off(results):
    return np.mean([(row["true_rotation_error"] is None) or row["true_rotation_error"] > 45 for row in results.rows])


@pytest.mark.slow
def test_the_default_seldom_flips_a_pose_and_bears_depth_noise():
    clean, noisy, montys = (
        ms.run(epochs=20, **own) for own in ({}, {"sensing.depth_noise": 0.001}, {"variant": "monty"})
    )
    assert far_off(clean) <= 0.04 < far_off(montys)
    assert clean.summary["correct_percent"] >= montys.summary["correct_percent"]
    assert noisy.summary["correct_percent"] >= 98
    assert noisy.summary["mean_matching_steps"] < 1.4 * clean.summary["mean_matching_steps"]


@pytest.mark.slow
def test_views_never_rename_under_the_default():
    @ms.score
    def contrary(pair):
        return -pair.default

    settings = {"epochs": 2, "limits.max_matching_steps": 10, "learner.score": contrary}
    changes = {}, {"learner.check_views": False}
    checked, plain = ([row["most_likely_object"] for row in ms.run(**settings | each).rows] for each in changes)
    assert checked == plain != [row["object"] for row in ms.run(**settings).rows]


@pytest.mark.slow
def test_stale_views_mislead_no_variant():
    settings = {"epochs": 10, "motion.shift": [0.0005, 0, 0]}
    unchecked, corrected = ms.run(**settings, learner={"check_views": False}), ms.run(**settings)
    assert far_off(corrected) < far_off(unchecked)
    assert ms.run(**settings, variant="improved").summary["correct_percent"] >= corrected.summary["correct_percent"]
