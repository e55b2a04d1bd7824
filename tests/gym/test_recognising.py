import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests.commands import ROOT, python

gymnasium = pytest.importorskip("gymnasium")
ID = "monty_sim.gym:MontyRecognition-v0"
NAMES = ["mug", "dice", "banana"]
QUICK = {"learner.min_steps": 5, "sensing.location_noise": 0.001, "fixes.uniform_rotations": False}
TOUCH = {"preset": "randrot_10distinctobj_surf_agent"}
OPTIONS = {
    "plain": {},
    "goals": {"goals": True},
    "images": {"channels": ["depth", "rgba"]},
    "touch": TOUCH,
    "all": TOUCH | {"goals": True, "channels": ["depth"]},
}
JUMP = 4


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    model = tmp_path_factory.mktemp("gym") / "model"
    ms.run("learn", objects=NAMES, epochs=6, out=model)
    return {"objects": NAMES, "model": model}


def turn(step):
    """A small square, which stays on most objects."""
    return [0, 2, 1, 1, 3, 3, 0, 0, 2, 1][step % 10]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", OPTIONS)
def test_gymnasiums_own_check(small, options):
    from gymnasium.utils.env_checker import check_env

    check_env(gymnasium.make(ID, render_mode="rgb_array", **small, **OPTIONS[options]).unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["plain", "goals", "all"])
def test_the_vector_environment_equals_single_ones_through_resets(small, options):
    options = small | OPTIONS[options] | {"settings": QUICK, "max_episode_steps": 20}
    both = [gymnasium.make_vec(ID, 3, vectorization_mode=mode, **options) for mode in ("vector_entry_point", "sync")]
    ours, theirs = (envs.reset(seed=5) for envs in both)
    np.testing.assert_equal(ours, theirs)
    rng, ends = np.random.default_rng(0), np.zeros(2)
    for step in range(100):
        actions = np.array([0, turn(step), rng.integers(both[0].single_action_space.n)])
        actions[1] = JUMP if "goals" in options and ours[0]["has_goal"][1, 0] else actions[1]
        ours = both[0].step(actions)
        np.testing.assert_equal(ours, both[1].step(actions))
        assert ours[0] in both[0].observation_space
        ends += np.sum(ours[2:4], axis=1)
        if step == 40:
            mask = np.array([False, True, False])
            np.testing.assert_equal(*(envs.reset(options={"reset_mask": mask})[0] for envs in both))
    assert ends.all()


def is_on(seen):
    return seen["depth"][32, 32] > 0 if "depth" in seen else seen["on_object"][0]


def scripted(before, last, seen, rng):
    """Jump whenever that is offered. Otherwise keep going, with a turn now and then, and turn back at an edge."""
    if "has_goal" in seen and (seen["has_goal"][0] or seen["jump_missed"][0]):
        return JUMP
    if last == JUMP or (is_on(seen) and rng.random() < 0.3):
        return int(rng.integers(4))
    return last ^ 1 if is_on(before) and not is_on(seen) else last


def transitions(env, seed):
    """Yield (observation, action, next observation, info) for an episode of the scripted policy."""
    seen, action, rng, is_over = env.reset(seed=seed)[0], 0, np.random.default_rng(seed), False
    before = seen
    while not is_over:
        before, action = seen, scripted(before, action, seen, rng)
        seen, _, terminated, truncated, info = env.step(action)
        yield before, action, seen, info | {"terminated": terminated}
        is_over = terminated or truncated


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
def test_a_scripted_policy_recognises_the_objects(small, options):
    env = gymnasium.make(ID, **small, **OPTIONS[options])
    episodes = [list(transitions(env, seed)) for seed in range(20)]
    assert sum(steps[-1][3]["correct"] and steps[-1][3]["terminated"] for steps in episodes) >= 18
    assert any(step[1] == JUMP for steps in episodes for step in steps) == ("goals" in OPTIONS[options])


def test_the_default_spaces_have_nothing_of_the_options(small):
    env = gymnasium.make(ID, **small)
    percept = (
        "location pose_vectors hsv principal_curvatures_log object_coverage on_object processed pose_fully_defined"
    )
    assert set(env.observation_space) == {*percept.split(), "gaze", "evidence", "possible"}
    env.reset(seed=0)
    with pytest.raises(ms.InputError, match="0 to 3"):
        env.step(JUMP)


@pytest.mark.slow
def test_a_jump_goes_to_the_goal_and_one_that_misses_can_be_undone(small):
    blind = {"policy.attention": False}  # Attention may judge a place otherwise on coming back to it.
    env, origin, returns = gymnasium.make(ID, goals=True, settings=blind, **small), {}, 0
    for seed in range(20):
        for before, action, seen, _ in transitions(env, seed):
            if action == JUMP and before["jump_missed"][0]:
                returns += 1
                np.testing.assert_equal(
                    *([each[key] for key in ("agent_position", "agent_rotation", "gaze")] for each in (seen, origin))
                )
                assert seen["on_object"][0] and not seen["jump_missed"][0]
            elif action == JUMP:
                origin = before
                ahead = Rotation.from_quat(seen["agent_rotation"], scalar_first=True).apply([0, 0, -1])
                np.testing.assert_allclose(
                    [seen["agent_position"], ahead], [before["goal_location"], before["goal_direction"]], atol=1e-5
                )
                assert seen["jump_missed"][0] != seen["on_object"][0] and not seen["gaze"].any()
    assert returns


@pytest.mark.parametrize("options", ["goals", "all"])
def test_a_jump_without_a_goal_stays_in_place(small, options):
    env = gymnasium.make(ID, **small, **OPTIONS[options])
    before = env.reset(seed=0, options={"object": "dice"})[0]
    assert not before["has_goal"][0] and not before["goal_location"].any()
    np.testing.assert_allclose(env.step(JUMP)[0]["location"], before["location"], atol=1e-3)


@pytest.mark.parametrize(("action", "direction"), [(0, [0, 1]), (1, [0, -1]), (2, [-1, 0]), (3, [1, 0])])
def test_the_surface_agent_slides_as_told_and_faces_the_surface(small, action, direction):
    env = gymnasium.make(ID, objects=["sphere"], model=small["model"], settings={"scale": 0.05}, **TOUCH)
    before, seen = env.reset(seed=0)[0], env.step(action)[0]
    frames = [Rotation.from_quat(each["agent_rotation"], scalar_first=True).inv() for each in (before, seen)]
    moved = frames[0].apply(seen["location"] - before["location"])
    np.testing.assert_allclose(moved[:2], 0.004 * np.array(direction), atol=5e-4)
    assert frames[1].apply(seen["pose_vectors"][0])[2] > 0.99


def test_a_surface_agent_that_finds_nothing_still_returns(small):
    env = gymnasium.make(ID, settings={"positions": [[0, 9, 5]]}, max_episode_steps=2, **small, **TOUCH)
    assert not env.reset(seed=0)[0]["on_object"][0]
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_the_images_are_the_patchs_and_change_nothing_else(small):
    plain, env = (gymnasium.make(ID, render_mode="rgb_array", **small, **OPTIONS[key]) for key in ("plain", "images"))
    for (*_, expected, _), (*_, seen, _) in zip(transitions(plain, 3), transitions(env, 3), strict=True):
        np.testing.assert_equal({key: seen[key] for key in expected}, expected)
        np.testing.assert_equal(seen["rgba"][..., :3], plain.render())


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
        ({"channels": ["semantic"]}, "unknown channel"),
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


@pytest.mark.slow
def test_the_example_trains_a_policy_that_beats_the_random_walk():
    said = python(ROOT / "examples/learned_policy.py", "300", "32").stdout
    trained, walk, _ = np.array(re.findall(r"([\d.]+)% correct in ([\d.]+)", said), float)
    assert trained[0] >= walk[0] and trained[1] < walk[1]
