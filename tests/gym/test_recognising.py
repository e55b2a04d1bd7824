import re

import numpy as np
import pytest

import monty_sim as ms
from tests.commands import ROOT, python

gymnasium = pytest.importorskip("gymnasium")
ID = "monty_sim.gym:MontyRecognition-v0"
NAMES = ["mug", "dice", "banana"]
QUICK = {"learner.min_steps": 5, "sensing.location_noise": 0.001, "fixes.uniform_rotations": False}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    model = tmp_path_factory.mktemp("gym") / "model"
    ms.run("learn", objects=NAMES, epochs=6, out=model)
    return {"objects": NAMES, "model": model}


def turn(step):
    """A small square, which stays on most objects."""
    return [0, 2, 1, 1, 3, 3, 0, 0, 2, 1][step % 10]


@pytest.mark.filterwarnings("error")
def test_gymnasiums_own_check(small):
    from gymnasium.utils.env_checker import check_env

    check_env(gymnasium.make(ID, render_mode="rgb_array", **small).unwrapped)


def test_the_vector_environment_equals_single_ones_through_resets(small):
    options = small | {"settings": QUICK, "max_episode_steps": 20}
    both = [gymnasium.make_vec(ID, 3, vectorization_mode=mode, **options) for mode in ("vector_entry_point", "sync")]
    np.testing.assert_equal(*(envs.reset(seed=5) for envs in both))
    rng, ends = np.random.default_rng(0), np.zeros(2)
    for step in range(100):
        actions = np.array([0, turn(step), rng.integers(4)])
        ours = both[0].step(actions)
        np.testing.assert_equal(ours, both[1].step(actions))
        assert ours[0] in both[0].observation_space
        ends += np.sum(ours[2:4], axis=1)
        if step == 40:
            mask = np.array([False, True, False])
            np.testing.assert_equal(*(envs.reset(options={"reset_mask": mask})[0] for envs in both))
    assert ends.all()


def test_an_episode_is_that_of_a_run_with_the_same_moves(small):
    class Square(ms.Policy):
        def act(self, senses):
            moves = [ms.LookUp(5), ms.LookUp(-5), ms.TurnLeft(5), ms.TurnLeft(-5)]
            return [[moves[turn(step - 1)]] for step in senses.counters["monty_step"]]

    env, labels = gymnasium.make(ID, settings=QUICK, max_episode_steps=60, **small), set()
    for seed in range(8):
        env.reset(seed=seed)
        rewards, terminated, truncated = [], False, False
        while not (terminated or truncated):
            seen, reward, terminated, truncated, info = env.step(turn(len(rewards)))
            rewards.append(reward)
        settings = small | QUICK | {"policy": Square, "epochs": 10**9, "limits.max_total_steps": 61}
        experiment = ms.MontyObjectRecognitionExperiment(**settings)
        (row,) = experiment.run(episodes=[info["episode_number"]]).rows
        assert (info["object"], info["answer"]) == (row["object"], row["most_likely_object"])
        np.testing.assert_allclose(info["rotation"], experiment.episode(info["episode_number"]).orientation)
        assert info["correct"] == row["primary_performance"].startswith("correct")
        assert len(rewards) == row["monty_step"] - 1
        assert seen["evidence"].max() == pytest.approx(row["highest_evidence"], abs=1e-3)
        prize = {"correct": 1, "confused": -1}.get(row["primary_performance"], 0)
        assert sum(rewards) == pytest.approx(prize - 0.002 * len(rewards))
        labels.add(row["primary_performance"])
    assert "correct" in labels


def test_observations_do_not_know_the_objects_name(small):
    """The model's labels are exchanged, so the same sights lead to a wrong answer."""
    memory, seen = ms.Memory.load(small["model"]), []
    exchanged = ms.Memory({"dice": memory["mug"], "mug": memory["dice"]})
    for model in (ms.Memory({name: memory[name] for name in ("mug", "dice")}), exchanged):
        env = gymnasium.make(ID, objects=NAMES, model=model, settings=QUICK)
        steps = [env.reset(seed=1, options={"object": "dice"})[0]]
        for step in range(200):
            observation, reward, terminated, _, info = env.step(turn(step))
            steps.append(observation)
            if terminated:
                break
        assert info["object"] == "dice" and reward == pytest.approx((-1 if model is exchanged else 1) - 0.002)
        seen.append(steps)
    np.testing.assert_equal(*seen)


def test_bad_input_is_refused_by_name(small):
    for options, cause in [
        ({"preset": "randrot_noise_10distinctobj_surf_agent"}, "distant agent"),
        ({"preset": "randrot_noise_10distinctobj_5lms_dist_agent"}, "one learning module"),
        ({"preset": "learn"}, "an evaluation"),
        ({"settings": {"learner.neighbours": 3}}, "neighbors"),
        ({"num_envs": 65536}, "would not fit"),
    ]:
        with pytest.raises(ms.InputError, match=cause):
            gymnasium.make_vec(ID, **small | options)
    with pytest.warns(UserWarning, match="limits.max_total_steps has no effect"):
        env = gymnasium.make(ID, settings={"limits.max_total_steps": 9}, **small)
    with pytest.raises(ms.InputError, match="unknown object"):
        env.reset(options={"object": "spoon"})
    with pytest.raises(ms.InputError, match="could not start"):
        gymnasium.make(ID, settings={"positions": [[0, 1.5, 5]]}, **small).reset(seed=0)


def test_the_example_trains_a_policy_that_beats_the_random_walk():
    said = python(ROOT / "examples/learned_policy.py", "300", "32").stdout
    trained, walk, _ = np.array(re.findall(r"([\d.]+)% correct in ([\d.]+)", said), float)
    assert trained[0] >= walk[0] and trained[1] < walk[1]
