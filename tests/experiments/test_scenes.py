"""Distractors, moving objects and swapped textures in experiments."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import monty_sim as ms
from tests.naive import rotation
from tests.worlds import LIBRARY

SMALL = {"objects": ["mug", "dice", "banana"], "epochs": 2}


def vertices(placement):
    return rotation(placement.rotation).apply(np.array(placement.object.mesh.vertices)) + placement.position


def test_distractors_neither_touch_nor_hide_the_target():
    experiment = ms.DataCollectionExperiment(distractors=5, collection={"torch": False})
    for world in (experiment.episode(number).world for number in range(10)):
        target, *others = world.scene
        assert len({each.object.name for each in world.scene}) == 6
        gaps = KDTree(vertices(target)).query(np.vstack([vertices(each)[::20] for each in others]))[0]
        among, alone = (
            each.step()[0]["agent_id_0"]["view_finder"] for each in (world, world.with_scene(ms.Scene([target])))
        )
        np.testing.assert_array_equal(among["semantic"] == target.semantic_id, alone["depth"] > 0)
        assert gaps.min() >= 0.0099 and len(np.unique(among["semantic"])) > 2


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["recognise", "randrot_noise_10distinctobj_surf_agent"])
def test_recognition_among_distractors_reports_stepwise_performance(preset):
    wandering = {"epochs": 4, "limits.max_matching_steps": 60, "policy.attention": False}
    results = ms.run(preset, distractors=2, **SMALL | wandering)
    assert results.summary["failed_episodes"] == 0 and results.summary["stepwise_correct_percent"] > 0
    for row in results.rows:
        assert row["stepwise_performance"].startswith("correct") == (
            row["stepwise_target_object"] == row["most_likely_object"]
        )
    assert preset != "recognise" or any(
        row["stepwise_target_object"] not in (row["object"], "no_label") for row in results.rows
    )


def test_pretraining_among_distractors_learns_the_target_alone(tmp_path):
    ms.run("learn", distractors=2, out=tmp_path, **SMALL)
    nodes = ms.Memory.load(tmp_path)["dice"].location
    assert KDTree(LIBRARY["dice"].mesh.vertices + [0, 1.5, 0]).query(nodes)[0].max() < 0.003


def test_the_target_moves_between_steps(tmp_path):
    motion = {"shift": [0.001, 0, 0], "turn": [0, 10, 0]}
    ms.run("data_collection", objects=["mug"], motion=motion, out=tmp_path, collection={"steps": 5, "torch": False})
    saved = np.load(tmp_path / "episodes/000000.npz")
    np.testing.assert_allclose(saved["scene.position"][:, 0], [[0.001 * step, 1.5, 0] for step in range(5)], atol=1e-12)
    turned = rotation(saved["scene.rotation"][4, 0]) * rotation(saved["target.rotation"]).inv()
    np.testing.assert_allclose(turned.as_rotvec(degrees=True), [0, 40, 0], atol=1e-9)


def test_a_hook_moves_objects():
    class Snatched(ms.DataCollectionExperiment):
        def pre_step(self, step):
            if step.counters["monty_step"][0] == 1:
                step.set_scene(0, ms.Scene([replace(step.episodes[0].target, position=(0, 9, 0))]))

        def post_episode(self, episode):
            episode.row["on"] = episode.data["arrays"]["percept.on_object"][:, 0].tolist()

    rows = Snatched(objects=["mug", "bowl"], collection={"steps": 2, "torch": False}).run().rows
    assert [row["on"] for row in rows] == [[True, False], [True, True]]


def test_a_swapped_texture_is_not_the_one_learned():
    plain, swapped = (ms.run(**SMALL, textures=textures).rows for textures in ({}, {"mug": "banana"}))
    assert (
        swapped[0]["highest_evidence"] / swapped[0]["lm_step"]
        < 0.9 * plain[0]["highest_evidence"] / plain[0]["lm_step"]
    )
    assert swapped[1:3] == plain[1:3]
