import json

import numba
import numpy as np
import pytest

import monty_sim as ms
from monty_kernels.kinematics.actions import ACTION
from monty_kernels.kinematics.body import SENSOR
from monty_kernels.policy import surface
from monty_kernels.policy.state import MOTOR_STATE
from monty_kernels.policy.vocus import vocus2
from monty_kernels.sense.percept import PERCEPT
from monty_sim.engine.rules import make_rules
from monty_sim.learner.network import Network
from monty_sim.world.actions import from_rows
from monty_sim.world.environment import body_array
from tests import naive_model

pytestmark = pytest.mark.slow


def explore(tmp_path, preset="data_collection_surf_agent", steps=200, **settings):
    ms.run(preset, out=tmp_path, collection={"steps": steps, "channels": [], "torch": False}, **settings)
    saved = dict(np.load(tmp_path / "episodes/000000.npz"))
    return saved | {"actions": [json.loads(step) for step in saved["actions"][:-1]]}


def test_vocus2_equals_its_plain_twin():
    rng, salience = np.random.default_rng(0), numba.njit(lambda a, b, rows, columns: vocus2(a, b, rows, columns))
    for height, width in (64, 96), (16, 16), (16, 272), (80, 48):
        rgba = rng.integers(256, size=(height // 8, width // 8, 4), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        depth = rng.uniform(0.05, 1, (height // 16, width // 16)).astype(np.float32).repeat(16, 0).repeat(16, 1)
        ours = salience(rgba.ravel(), depth.ravel(), height, width)
        np.testing.assert_allclose(ours.reshape(height, width), naive_model.vocus2(rgba, depth), atol=1e-4)


def test_vocus2_equals_its_twin_on_an_object_against_the_background():
    rng, salience = np.random.default_rng(0), numba.njit(lambda colors, depths: vocus2(colors, depths, 128, 224))
    for rows, columns in np.s_[50:70, 70:120], np.s_[:9, :5], np.s_[120:, 190:], np.s_[64:65, 128:129], np.s_[:, 63:64]:
        rgba, depth = np.zeros((128, 224, 4), np.uint8), np.ones((128, 224), np.float32)
        rgba[rows, columns], depth[rows, columns] = rng.integers(256, size=rgba[rows, columns].shape), 0.1
        ours = salience(rgba.ravel(), depth.ravel()).reshape(depth.shape)
        np.testing.assert_allclose(ours, naive_model.vocus2(rgba, depth), atol=1e-4)


@pytest.mark.parametrize("policy", ["salience", "vocus2"])
def test_salience_stays_on_the_object_and_moves_on(tmp_path, policy):
    saved = explore(tmp_path, "data_collection", 40, objects=["mug"], policy=policy)
    moves = np.linalg.norm(np.diff(saved["percept.location"][:, 0], axis=0), axis=1)
    assert saved["percept.on_object"].mean() > 0.7 and np.median(moves) > 0.02


def test_the_surface_agent_cycles_at_its_distance(tmp_path):
    saved = explore(tmp_path, objects=["sphere"], scale=0.05)
    cycle = ["orient_horizontal", "orient_vertical", "move_tangentially", "move_forward"]
    assert [step[0]["action"] for step in saved["actions"]][-196:] == [cycle[(i + 2) % 4] for i in range(196)]
    processed = saved["percept.processed"][:, 0]
    assert np.diff(np.flatnonzero(processed)).tolist() == [4] * (processed.sum() - 1)
    np.testing.assert_allclose(np.linalg.norm(saved["agent.position"][-100:] - [0, 1.5, 0], axis=1), 0.075, atol=1e-3)


def test_the_heading_follows_the_flat_direction_and_then_the_curved_one(tmp_path):
    mesh, scale = ms.ObjectLibrary()["cylinder"].at_scale((0.03, 0.4, 1))
    rod = ms.WorldObject("rod", ms.Mesh(mesh.vertices * scale, mesh.faces))
    saved = explore(tmp_path, steps=260, library={"rod": rod}, rotations=[[0, 0, 0]])
    slides = np.array([step[0]["direction"] for step in saved["actions"] if step[0]["action"] == "move_tangentially"])
    assert np.abs(slides[2:30, 1]).min() > 0.99 and np.abs(slides[34:60, 1]).max() < 0.1


@numba.njit
def steer(rules, motors, percepts, bodies, finders, ahead, actions):
    streams = np.ones(4, np.uint64)
    if surface.is_lost(motors[0], percepts[0]):
        surface.touch(rules[0], motors[0], ahead, finders[0], streams, actions[0])
    else:
        surface.cycle(rules[0], motors[0], percepts[0], bodies[0], streams, actions[0])


def next_action(motors, coverage, ahead=1.0, normal=(0, 0, 1)):
    percepts, actions = np.zeros(1, PERCEPT), np.zeros(1, ACTION)
    percepts["object_coverage"], percepts["mean_depth"], percepts["pose_vectors"][0, 0] = coverage, 0.025, normal
    rules = make_rules(Network(ms.load_config("data_collection_surf_agent"))).policy
    steer(rules, motors, percepts, body_array(ms.Pose()), np.zeros(1, SENSOR), ahead, actions)
    return from_rows(actions)[0]


def test_a_normal_at_a_right_angle_turns_the_agent_by_one():
    action = next_action(np.zeros(1, MOTOR_STATE), 1.0, normal=(1, 0, 0))
    assert action == ms.OrientHorizontal(-90, 0, 0)


def test_a_second_search_starts_afresh():
    motors = np.zeros(1, MOTOR_STATE)
    for _ in range(2):
        search = [next_action(motors, 0.0).name for _ in range(14)]
        assert search == ["orient_horizontal"] * 12 + ["orient_vertical"] * 2
        assert next_action(motors, 0.0, ahead=0.2).name == "move_forward"
        next_action(motors, 1.0)


def test_a_policy_must_suit_the_agent():
    with pytest.raises(ms.InputError, match="distant agent cannot follow the curvature"):
        ms.run("data_collection", policy="curvature")
