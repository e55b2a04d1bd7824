import csv
import pstats
from pathlib import Path

import numba
import numpy as np
import pytest

import monty_sim as ms
from monty_sim.config.presets import PRESETS
from monty_sim.config.variants import TASK_FIXES
from monty_sim.experiments.kinds import make_experiment
from tests.commands import monty_sim

NAMES = ["mug", "dice", "banana"]
SMALL = {"objects": NAMES, "epochs": 2, "pretraining.settings": {"limits.max_exploratory_steps": 250}}
SURFACE = "randrot_noise_10distinctobj_surf_agent"
FIVE = "randrot_noise_10distinctobj_5lms_dist_agent"


def run(preset="recognise", **settings):
    return ms.run(preset, **SMALL | settings)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["recognise", "randrot_noise_10distinctobj_dist_agent", SURFACE, FIVE])
def test_objects_are_recognised_alike_at_any_batch_size_and_thread_count(preset):
    together = run(preset)
    assert together.summary["correct_percent"] == 100 and together.summary["mean_matching_steps"] > 20
    numba.set_num_threads(1)
    try:
        assert run(preset, batch_size=1).rows == together.rows
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert run(preset, episodes=[3, 4]).rows == together.rows[3:5]


def test_the_rotation_is_found():
    montys = run(objects=["mug", "banana"], variant="monty", fixes=dict.fromkeys(TASK_FIXES, False))
    assert montys.summary["mean_rotation_error_degrees"] < 15


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_makes_its_experiment(preset):
    config = ms.load_config(preset, objects=NAMES)
    wall = ms.Frame(np.full((4, 4), 0.3), np.zeros((4, 4, 3), np.uint8), np.eye(3))
    experiment = make_experiment(config, dict.fromkeys(NAMES, wall) if config.frames.are_stored else None)
    shown = set(experiment.episode(1).object.split())
    assert shown == (set(NAMES) if config.experiment == "survey" else {"dice"})


class Watched(ms.MontyObjectRecognitionExperiment):
    def post_step(self, step):
        for index, episode in enumerate(step.episodes):
            episode.data.setdefault("counters", []).append({k: v[index].item(0) for k, v in step.counters.items()})
            episode.data["evidence"] = step.beliefs[index][0].evidence

    def post_episode(self, episode):
        counters = episode.data["counters"]
        assert [each["monty_step"] for each in counters] == list(range(1, len(counters) + 1))
        assert counters[-1].items() <= episode.row.items() and counters[-2]["lm_steps_indv_ts"] == -1
        assert max(episode.data["evidence"].values()) == pytest.approx(episode.row["highest_evidence"], abs=1e-4)


@pytest.mark.slow
def test_counters_can_be_read_while_episodes_run():
    rows = Watched(SURFACE, **SMALL).run().rows
    assert rows == run(SURFACE).rows
    assert all(row["monty_step"] > 4 * row["lm_step"] == 4 * row["monty_matching_step"] for row in rows)


def test_montys_table_and_the_model_are_written(tmp_path):
    first = run(FIVE, out=tmp_path / "a", epochs=1)
    with (tmp_path / "a/eval_stats.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [row["lm_id"] for row in table] == [f"LM_{i}" for i in range(5)] * 3
    assert list(table[0])[:4] == ["", "primary_performance", "stepwise_performance", "num_steps"]
    assert (table[0]["episode_seed"], table[0]["primary_target_rotation_euler"][:7]) == ("1170100843", "[73.186")
    before = (tmp_path / "a/model.npz").read_bytes()
    assert run(FIVE, model=tmp_path / "a", out=tmp_path / "b", epochs=1).rows == first.rows
    assert (tmp_path / "a/model.npz").read_bytes() == before


def test_pretraining_is_cached_by_object_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("MONTY_SIM_CACHE", str(tmp_path))

    def learned(**settings):
        totals = {}
        run(epochs=1, progress=lambda what, done, total: totals.update({what: total}), **settings)
        return totals.get("learn", 0) // 14

    assert [learned(objects=["dice"]), learned(), learned(seed=1), learned(scale=0.9)] == [1, 2, 0, 3]


def test_what_is_never_sensed_or_recognised_ends_at_its_limit(tmp_path):
    run(SURFACE, out=tmp_path, epochs=1)
    far = {"positions": [[0, 1.5, 0], [5, 5, 5]], "model": tmp_path, "limits.max_total_steps": 700}
    for preset in (SURFACE, "recognise"):
        rows = run(preset, positioning=[], **far).rows
        assert [(row["primary_performance"], row["monty_step"]) for row in rows[3:]] == [("patch_off_object", 700)] * 3
        assert rows[0]["primary_performance"] == "correct"
    rows = run(model=tmp_path, objects=["mug", "bowl"], epochs=1, limits={"max_matching_steps": 15}).rows
    assert [(row["primary_performance"], row["lm_step"]) for row in rows] == [("correct_mlh", 15), ("confused_mlh", 15)]


def test_generalization_leaves_the_target_out():
    rows = run(experiment="generalization", limits={"max_matching_steps": 40}).rows
    assert all(row["most_likely_object"] in set(NAMES) - {row["object"]} for row in rows)


def test_learning_without_labels_finds_new_objects_and_then_knows_them(tmp_path):
    settings = {"objects": ["dice", "banana"], "epochs": 3}
    results = ms.run("surf_agent_unsupervised_10distinctobj", out=tmp_path, **settings)
    assert [row["primary_performance"] for row in results.rows[:2]] == ["no_match"] * 2
    assert "correct" in [row["primary_performance"] for row in results.rows[2:]]
    assert results.summary["first_epoch_new_percent"] == 100
    assert ms.Memory.load(tmp_path).targets["new_object1"] == ("banana",)
    assert ms.run("surf_agent_unsupervised_10distinctobj", episodes=[2, 5], **settings).rows == results.rows[2::3]


def test_training_changes_the_model_and_evaluating_does_not():
    experiment = ms.MontyObjectRecognitionExperiment(
        "surf_agent_unsupervised_10distinctobj", objects=["dice"], epochs=1
    )
    experiment.train()
    (memory,) = experiment.memories
    experiment.evaluate()
    assert list(memory) == ["new_object0"] and experiment.memories[0] is memory


class AlwaysMug(ms.Learner):
    def step(self, senses):
        return [ms.Guess("mug", np.eye(3), is_final=count >= 5) for count in senses.counters["monty_matching_step"]]


def test_a_users_learner_is_scored(tmp_path):
    rows = run(learner=AlwaysMug, rotations=[[0, 30, 0]], epochs=1, out=tmp_path).rows
    assert [row["primary_performance"] for row in rows] == ["correct", "confused", "confused"]
    assert (rows[0]["rotation_error"], rows[0]["monty_matching_step"]) == (30, 5)


def test_the_profile_and_the_live_plot(tmp_path):
    summary = run(
        profile=True, plot=True, epochs=1, objects=["dice"], limits={"max_total_steps": 3}, out=tmp_path
    ).summary
    assert 0 < summary["stage_seconds"]["matching"] < summary["seconds"]
    assert pstats.Stats(str(tmp_path / "profile.prof")).total_calls and (tmp_path / "live.png").stat().st_size > 5000


def test_a_bare_run_learns_and_recognises(tmp_path):
    said = monty_sim("run", cwd=tmp_path).stdout
    assert "50 episodes, 0 failed" in said and "Accuracy: 100.0%" in said and "Rotation error" in said


@pytest.mark.slow
def test_a_model_of_montys_evaluates_after_import(tmp_path):
    source = Path(__file__).parents[1] / "data/supervised.pt"
    assert "pickle" in monty_sim("import-model", source, "--out", tmp_path / "model").stdout
    assert "already holds" in monty_sim("import-model", source, "--out", tmp_path / "model", status=2).stderr
    rows = run(SURFACE, model=tmp_path / "model", objects=["mug"], limits={"max_matching_steps": 5}).rows
    assert {row["most_likely_object"] for row in rows} <= {"mug", "bowl"}
