"""Experiments with several agents, each with its own policy and modules."""

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.config.loading import dump_config

EYE, FINGER = {"kind": "distant"}, {"kind": "surface"}
BOTH = {"objects": ["mug", "dice", "banana"], "epochs": 2, "agents": [EYE, FINGER]}


class Watching(ms.MontyObjectRecognitionExperiment):
    def post_step(self, step):
        places = np.stack([step.agent_poses(name)[0] for name in step.agent_ids], axis=1)
        for episode, *now in zip(step.episodes, step.actions, places, step.percepts["processed"], strict=True):
            episode.data.setdefault("steps", []).append(now)

    def post_episode(self, episode):
        episode.row["steps"] = episode.data["steps"]
        episode.row["world"] = episode.world


def test_an_eye_and_a_finger_recognise_together_from_opposite_sides():
    results = Watching(**BOTH).run()
    assert results.summary["correct_percent"] == 100
    for row in results.rows:
        _, places, processed = map(list, zip(*row["steps"], strict=True))
        assert places[0][0, 2] > 0 > places[0][1, 2]
        assert np.all(processed, axis=1).sum() >= 3  # They vote only at such steps.


def test_each_agent_follows_its_own_policy_and_hooks_are_shown_its_real_moves():
    (row,) = Watching(**BOTH, positioning=[]).run(episodes=[0]).rows
    world, kinds = row["world"], {"agent_id_0": set(), "agent_id_1": set()}
    for actions, places, _ in row["steps"]:
        np.testing.assert_allclose([agent.position for agent in world.state.values()], places, atol=1e-12)
        world = world.step(actions)[2]
        for action in actions:
            kinds[action.agent_id].add(action.name)
    assert "look_up" in kinds["agent_id_0"] - kinds["agent_id_1"]
    assert "move_tangentially" in kinds["agent_id_1"] - kinds["agent_id_0"]


@pytest.mark.parametrize("agents", [[EYE, FINGER], [FINGER, FINGER]])
def test_votes_pass_between_agents(agents):
    settings = BOTH | {"agents": agents, "learner.min_steps": 30, "limits.max_matching_steps": 30}
    voting, deaf = (ms.run(**settings, **more).rows for more in ({}, {"modules": [{"voters": []}] * 2}))
    assert np.mean([row["highest_evidence"] for row in voting]) > 1.1 * np.mean(
        [row["highest_evidence"] for row in deaf]
    )


def test_one_listed_agent_is_that_agents_own_preset():
    distant, surface = (f"randrot_noise_10distinctobj_{kind}_agent" for kind in ("dist", "surf"))
    for preset, agent, same in ((distant, FINGER, surface), (surface, EYE, distant), (distant, {}, distant)):
        listed, plain = ms.load_config(preset, agents=[agent]), ms.load_config(same)
        assert [getattr(listed, key) for key in ("agents", "agent", "policy", "learner", "fixes")] == [
            getattr(plain, key) for key in ("agents", "agent", "policy", "learner", "fixes")
        ]


def test_rows_depend_neither_on_the_batch_nor_on_the_threads_nor_on_hooks(monkeypatch):
    settings = BOTH | {"distractors": 1, "sensing.location_noise": 0.001}
    rows = ms.run(**settings).rows
    assert rows == [{key: row[key] for key in rows[0]} for row in Watching(**settings).run().rows]
    monkeypatch.setattr("monty_sim.threads.thread_count", lambda: 1)
    assert rows == ms.run(**settings, batch_size=1).rows and rows[4:5] == ms.run(**settings, episodes=[4]).rows


def test_both_keep_to_the_target_among_distractors():
    settings = BOTH | {"objects": ["mug", "dice", "banana", "strawberry"], "distractors": 3}
    on, off = (ms.run(**settings, **{"policy.attention": each}).summary["correct_percent"] for each in (True, False))
    assert on == 100 > off


def test_agents_that_sense_alike_share_one_agents_model_and_others_have_their_own(tmp_path):
    ms.run(**BOTH | {"agents": None}, out=tmp_path / "one")
    assert ms.run(**BOTH, model=tmp_path / "one").rows == ms.run(**BOTH).rows
    unlike = BOTH | {"agents": [{"patch_offsets": [[0, 0, 0], [0.01, 0, 0]]}, FINGER | {"patch.zoom": 8}]}
    experiment = ms.MontyObjectRecognitionExperiment(**unlike)
    assert len({len(memory["mug"]) for memory in experiment.memories}) == 3
    assert experiment.run().summary["correct_percent"] == 100
    with pytest.raises(ms.InputError, match="built for 1 learning module.*has 3"):
        ms.run(**unlike, model=tmp_path / "one")


def test_settings_are_stored_and_can_be_changed_key_by_key(tmp_path):
    config = ms.load_config("randrot_noise_10simobj_dist_agent", agents=[EYE, FINGER], **{"agents.1.policy": "surface"})
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert ms.load_config(tmp_path / "config.yaml") == config == ms.load_config(config)
    assert [agent.policy.name for agent in config.each_agent] == ["salience", "surface"]
    assert config.variant == "monty" and config.fixes.vote_rotation and config.learner.match_count == 2
    assert ms.load_config(config, agents=None) == ms.load_config("randrot_noise_10simobj_dist_agent")
    with pytest.warns(UserWarning, match="agents.1.policy.turn_degrees has no effect: another policy reads it"):
        ms.MontyObjectRecognitionExperiment(agents=[EYE, FINGER | {"policy.turn_degrees": 3}])


def stand_still(agent):
    agent.turn_left(0.0)


@pytest.mark.slow
def test_a_function_moves_one_agent_and_a_class_moves_all():
    (row,) = (
        Watching(**BOTH | {"agents": [EYE, {"policy.act": stand_still}]}, limits={"max_total_steps": 30})
        .run(episodes=[0])
        .rows
    )
    moves = [{(each.agent_id, each.name) for each in actions} for actions, _, _ in row["steps"][:-1]]
    assert {each for step in moves for each in step if each[0] == "agent_id_1"} == {("agent_id_1", "turn_left")}
    assert any(("agent_id_0", "look_up") in step for step in moves)

    class Backing(ms.Policy):
        def act(self, senses):
            return ms.MoveForward.array(-0.001, agent_id=senses.agent_ids[1])

    (row,) = Watching(**BOTH, policy=Backing, limits={"max_total_steps": 11}).run(episodes=[0]).rows
    np.testing.assert_allclose(row["steps"][-1][1] - row["steps"][0][1], [[0, 0, 0], [0, 0, -0.01]], atol=1e-12)


@pytest.mark.slow
def test_several_agents_learn_collect_and_are_swept_and_replayed(tmp_path):
    settings = {"objects": ["dice", "mug"], "agents": [EYE, FINGER]}
    ms.run("learn", **settings, epochs=6, out=tmp_path / "model")
    assert ms.run(**settings, epochs=2, model=tmp_path / "model").summary["correct_percent"] == 100
    ms.run("data_collection", **settings, collection={"torch": False}, out=tmp_path / "data")
    arrays = np.load(tmp_path / "data/episodes/000000.npz")
    assert arrays["view_finder_1.depth"].any() and (arrays["agent_id_1.position"] != arrays["agent.position"]).any()
    grid = {"agents": [[EYE], [FINGER], [EYE, FINGER]], "seed": [0, 1]}
    swept = ms.sweep(grid=grid, objects=settings["objects"], epochs=1, out=tmp_path / "sweep")
    assert [row["correct_percent"] for row in swept.summary["comparison"]] == [100] * 3
    assert ms.sweep(out=tmp_path / "sweep", resume=True).summary["resumed_episodes"] == 12
    assert "Episode 11: mug, correct" in ms.report(swept, episodes=[11]).html


class Following(ms.Policy):
    follows_goals = True


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"agents": []}, "at least 1 item"),
        ({"agents": [EYE, {"kind": "hand"}]}, "agents.1.kind='hand'.*'distant' or 'surface'"),
        ({"agents": [EYE, {"polcy": "spiral"}]}, "did you mean 'policy'"),
        ({"agents": [EYE, FINGER | {"policy": "salience"}]}, "surface agent cannot follow the salience policy"),
        ({"agents": [EYE, {"policy": Following}]}, "agents.1.policy is a class"),
        ({"agents": [EYE, {"learner.min_steps": 3}]}, "concerns all modules together"),
        ({"agents": [EYE, FINGER | {"sensing.kind": "2d"}]}, "steers by its first module"),
        ({"agents": [{"patch_offsets": [[0, 0, 0]] * 40}] * 2}, "80 patches between them; the limit is 64"),
        ({"modules": [{}] * 3}, "modules lists 3, but the agents have 2 patches"),
        ({"modules": [{"voters": [2]}, {}]}, "names module 2"),
        ({"modules": [{}, {"inputs": [0]}]}, "which another agent carries"),
        ({"learner.match_count": 3}, "only 2 can match"),
        ({"policy": Following}, "follows_goals is for one agent"),
        (
            {"library": {"mug": ms.Frame(np.ones((4, 4)), np.zeros((4, 4, 3), np.uint8), np.eye(3))}, "objects": None},
            "agents needs a simulated",
        ),
    ],
)
def test_a_wiring_that_makes_no_sense_is_refused(settings, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.run(**BOTH | settings)
