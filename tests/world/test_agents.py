"""Several agents in one world: each moves and sees as it would alone."""

import pickle

import numpy as np
import pytest

import monty_sim as ms
from tests.worlds import PROCEDURES, random_worlds

TIP = {"views": {"tip": ms.Camera((16, 24), 3)}, "sensors": {"tip": ms.Pose((0.01, 0, 0))}}
START = ms.Pose((0, 0, -0.15), (0, 0, 1, 0))


def with_hand(world):
    return world.with_agent("hand", ["tip"], agent=START, **TIP)


def hand_alone(world):
    return ms.Environment(["tip"], world.scene, agent=START, agent_id="hand", **TIP)


def poses(state):
    return {name: [at.position, at.rotation, *(s.rotation for s in at.sensors.values())] for name, at in state.items()}


def test_each_agent_takes_its_own_actions_and_sees_what_it_would_alone():
    rng = np.random.default_rng(0)
    for eye in random_worlds(5):
        both, alone = with_hand(eye), {"agent_id_0": eye, "hand": hand_alone(eye)}
        for _ in range(4):
            kinds = rng.choice([ms.TurnLeft, ms.LookUp, ms.SetAgentPitch], 4)
            actions = [kind(rng.normal(0, 5), agent_id=rng.choice([None, *alone])) for kind in kinds]
            seen, state, both = both.step(actions)
            for name, world in alone.items():
                own = [each for each in actions if (each.agent_id or "agent_id_0") == name]
                own_seen, own_state, alone[name] = world.step(own)
                np.testing.assert_equal([seen[name], poses(state)[name]], [own_seen[name], poses(own_state)[name]])
        assert seen["hand"]["tip"]["depth"].any() or seen["agent_id_0"]["view_finder"]["depth"].any()


def test_the_first_world_is_left_alone_and_a_reset_keeps_both_agents():
    eye = random_worlds(1)[0]
    moved = with_hand(eye).step([ms.MoveForward(0.01, agent_id="hand"), ms.TurnLeft(3)])[2]
    assert eye.agent_ids == ("agent_id_0",) and moved.agent_ids == ("agent_id_0", "hand")
    np.testing.assert_equal(poses(moved.reset().state), poses(with_hand(eye).state))
    np.testing.assert_equal(pickle.loads(pickle.dumps(moved)).observation, moved.observation)


def test_a_batch_equals_its_worlds():
    worlds = [with_hand(world) for world in random_worlds(4)]
    batch, angles = ms.Batch(worlds), [1, 2, 3, 4]
    batch.step([ms.TurnLeft.array(angles, agent_id="hand"), ms.LookUp.array(2), ms.LookUp.array(-3, agent_id="hand")])
    batch.step([[ms.MoveForward(0.01 + 0.01 * index, agent_id="hand")] for index in range(4)])
    for index, world in enumerate(worlds):
        own = [ms.TurnLeft(angles[index]), ms.LookUp(-3), ms.MoveForward(0.01 + 0.01 * index)]
        seen, state, _ = world.step([ms.LookUp(2), *(each.to_dict() | {"agent_id": "hand"} for each in own)])
        for agent, sensor in (("hand", "tip"), ("agent_id_0", "patch")):
            np.testing.assert_equal(batch.render(sensor)["rgba"][index], seen[agent][sensor]["rgba"])
            np.testing.assert_equal(batch.sensor_poses(sensor)[0][index], seen[agent][sensor]["location"])
            np.testing.assert_equal(batch.agent_poses(agent)[0][index], state[agent].position)
        np.testing.assert_equal(poses(batch[index].state), poses(state))
    batch.reset([2])
    assert (batch.agent_poses("hand")[0] == START.position).all(axis=1).tolist() == [False, False, True, False]


def test_positioning_moves_the_agent_that_carries_the_sensor():
    worlds = [world.with_agent("rear", ["eye"], views={"eye": ms.Camera()}, agent=START) for world in random_worlds(3)]
    procedures = [*PROCEDURES, ms.GetGoodView("eye")]
    for world, compiled in zip(worlds, ms.prepare_batch(procedures, 1, ms.Batch(worlds)), strict=True):
        stepped = ms.prepare(procedures, 1, world)
        assert stepped.outcome == compiled.outcome and stepped.world.state["rear"].position[2] > -0.15
        np.testing.assert_equal(poses(stepped.world.state), poses(compiled.world.state))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda world: world.with_agent("hand", ["thumb"]), "already has an agent named 'hand'"),
        (lambda world: world.with_agent("foot", ["tip"]), "agent 'hand' already has a sensor named 'tip'"),
        (lambda world: world.with_agent("foot", ["toe"], views={"tip": ms.Camera()}), "unknown sensor 'tip'"),
        (lambda world: world.step([ms.TurnLeft(1, agent_id="hnad")]), "did you mean 'hand'"),
        (lambda world: ms.Batch([world]).step(ms.TurnLeft.array(1, agent_id="foot")), "unknown agent 'foot'"),
        (lambda world: ms.Batch([world, ms.Environment(world.sensor_ids, views=world.views)]), "among other agents"),
    ],
)
def test_mistakes_are_refused(mistake, cause):
    with pytest.raises(ms.InputError, match=cause):
        mistake(with_hand(random_worlds(1)[0]))
