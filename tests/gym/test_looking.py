import numpy as np
import pytest

import monty_sim as ms

gymnasium = pytest.importorskip("gymnasium")
ID = "monty_sim.gym:MontySim-v0"


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"channels": ["rgba"], "resolution": (24, 32), "render_mode": "rgb_array"}])
def test_gymnasiums_own_check(options):
    from gymnasium.utils.env_checker import check_env

    check_env(gymnasium.make(ID, **options).unwrapped)


def test_the_vector_environment_equals_single_ones_through_autoresets():
    native, looped = (gymnasium.make_vec(ID, 4, vectorization_mode=mode) for mode in ("vector_entry_point", "sync"))
    np.testing.assert_equal(native.reset(seed=5)[0], looped.reset(seed=5)[0])
    rng, totals = np.random.default_rng(0), np.zeros(3)
    for _ in range(230):
        actions = [0, *rng.integers(4, size=3)]  # The first looks up until it terminates.
        ours = native.step(np.array(actions))
        np.testing.assert_equal(ours[:4], looped.step(actions)[:4])
        assert ours[0] in native.observation_space
        totals += np.sum(ours[1:4], axis=1)
    assert totals.all()


def test_only_a_new_look_at_the_object_is_rewarded():
    env = gymnasium.make(ID, objects=["golf_ball"])
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (2, 3, 2, 2, 2, 2, 2, 2)] == [1, 0, 0, 1, 1, 1, 0, 0]
    with pytest.raises(ms.InputError, match="0 to 3"):
        env.step(4)


def test_a_reset_shows_the_object_asked_for():
    env, only = gymnasium.make(ID, objects=["mug", "bowl", "dice"]), gymnasium.make(ID, objects=["bowl"])
    for seed in range(4):
        np.testing.assert_equal(env.reset(seed=seed, options={"object": "bowl"}), only.reset(seed=seed))
    seen = gymnasium.make_vec(ID, 2).reset(seed=2, options={"object": ["dice", "bowl"]})[0]
    np.testing.assert_equal(seen["depth"][1], only.reset(seed=3)[0]["depth"])
    for options, cause in [({"objet": "bowl"}, "did you mean 'object'"), ({"object": "spoon"}, "unknown object")]:
        with pytest.raises(ms.InputError, match=cause):
            env.reset(options=options)


def test_a_partial_reset_equals_gymnasiums_own():
    both = [gymnasium.make_vec(ID, 3, vectorization_mode=mode) for mode in ("vector_entry_point", "sync")]
    np.testing.assert_equal(*(envs.reset(seed=5) for envs in both))
    for step in range(60):
        np.testing.assert_equal(*(envs.step(np.zeros(3, int))[:4] for envs in both))
        if step in (17, 25):  # All have just terminated; all are under way.
            mask, seed = np.array([True, False, step == 25]), 9 if step == 25 else None
            np.testing.assert_equal(*(envs.reset(seed=seed, options={"reset_mask": mask})[0] for envs in both))
    with pytest.raises(ms.InputError, match="reset_mask"):
        both[0].reset(options={"reset_mask": [0, 1]})
