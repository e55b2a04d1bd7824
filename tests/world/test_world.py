import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests import naive
from tests.worlds import LIBRARY, VIEWS, facing, random_worlds, wall

AGENT = "agent_id_0"
NAN = float("nan")


def turn(axes, *degrees):
    return Rotation.from_euler(axes, degrees if len(degrees) > 1 else degrees[0], degrees=True)


def after(actions, start=None):
    world = ms.Environment(["eye"], agent=start, sensors={"eye": ms.Pose((0, 0, 0.03))})
    return world.step(actions)[1][AGENT]


@pytest.mark.parametrize("seed", range(5))
def test_relative_actions_match_scipy(seed):
    rng = np.random.default_rng(seed)
    start, (a, b, c) = Rotation.random(rng=rng), rng.uniform(-60, 60, 3)
    expectations = [
        (ms.MoveForward(a), start.apply([0, 0, -a]), start),
        (ms.MoveTangentially(a, (b, c, 1)), a * np.array([b, c, 1]), start),
        (ms.TurnLeft(a), np.zeros(3), start * turn("y", a)),
        (ms.TurnRight(a), np.zeros(3), start * turn("y", -a)),
        (
            ms.OrientHorizontal(a, b, c),
            start.apply([-b, 0, 0] + turn("y", -a).apply([0, 0, -c])),
            start * turn("y", -a),
        ),
        (ms.OrientVertical(a, b, c), start.apply([0, -b, 0] + turn("x", a).apply([0, 0, -c])), start * turn("x", a)),
        (ms.SetAgentPose((a, b, c), (0, 2, 0, 0)), (a, b, c), turn("x", 180)),
    ]
    for action, position, rotation in expectations:
        agent = after([ms.Action.from_dict(action.to_dict())], ms.Pose(rotation=naive.quaternion(start)))
        np.testing.assert_allclose(agent.position, position, atol=1e-10)
        assert naive.angle_between(agent.rotation, naive.quaternion(rotation)) < 1e-9


@pytest.mark.parametrize(
    ("actions", "head", "offset"),
    [
        ([ms.LookUp(60), ms.LookUp(60), ms.LookDown(10)], turn("x", 80), 0),
        ([ms.LookDown(50, constraint_degrees=30)], turn("x", -30), 0),
        ([ms.LookUp(100, 180), ms.LookUp(20, 180)], turn("x", 120), 0),
        ([ms.SetSensorRotation(naive.quaternion(turn("YX", 30, 10))), ms.SetSensorPitch(40)], turn("YX", 30, 40), 0),
        ([ms.SetSensorPitch(120), ms.SetSensorPitch(10)], turn("x", 10), 0),
        ([ms.SetSensorPose((1, 2, 3), naive.quaternion(turn("y", 90)))], turn("y", 90), (1, 2, 3)),
    ],
)
def test_the_head_carries_the_mounts(actions, head, offset):
    eye = after(actions).sensors["eye"]
    np.testing.assert_allclose(eye.position, head.apply([0, 0, 0.03]) + offset, atol=1e-12)
    assert naive.angle_between(eye.rotation, naive.quaternion(head)) < 1e-9


@pytest.mark.parametrize("pitch", [20, 90])
def test_setting_one_angle_keeps_the_others(pitch):
    roll = 10 * (pitch != 90)
    start = ms.Pose(rotation=naive.quaternion(turn("YXZ", 150, pitch, roll)))
    for action, angles in [(ms.SetYaw(-40), (-40, pitch, roll)), (ms.SetAgentPitch(5), (150, 5, roll))]:
        assert naive.angle_between(after([action], start).rotation, naive.quaternion(turn("YXZ", *angles))) < 1e-6


def test_a_step_leaves_its_world_alone():
    world = facing(wall(0.1))
    seen, state, moved = world.step([ms.MoveForward(0.05)])
    patch = seen[AGENT]["patch"]
    assert (patch["depth"][0, 0], *patch["location"]) == pytest.approx((0.25, 0, 0, 0.15))
    patch["depth"][:], state[AGENT].position[:] = 9, 9
    assert moved.observation[AGENT]["patch"]["depth"][0, 0] == pytest.approx(0.25)
    assert world.observation is None and moved.reset().observation is None and moved.primary_target is None
    assert [w.state[AGENT].position[2] for w in (world, moved, moved.reset())] == pytest.approx([0.2, 0.15, 0.2])


def test_worlds_without_a_scene_or_a_camera():
    seen = ms.Environment(["eye"]).step([ms.MoveTangentially(2, (1, 0, 0))])[0][AGENT]["eye"]
    assert (set(seen), seen["value"]) == ({"location", "value"}, 2)
    seen = ms.Environment(["eye"], ms.Scene([wall(0.1)])).step()[0][AGENT]["eye"]
    assert seen["depth"].tolist() == [[pytest.approx(0.1)]]


def test_a_batch_equals_its_worlds_alone():
    worlds = [*random_worlds(40), facing(), facing(wall(0.1), ms.Placement(LIBRARY["mug"]))]
    angles = np.linspace(-9, 9, len(worlds))
    actions = [[ms.TurnLeft(angle), ms.MoveForward(0.02)] for angle in angles]
    listed, arrayed = ms.Batch(worlds), ms.Batch(worlds)
    listed.step(actions)
    arrayed.step([ms.TurnLeft.array(angles), ms.MoveForward.array(distance=0.02)])
    alone = [world.step(own)[0][AGENT]["view_finder"] for world, own in zip(worlds, actions, strict=True)]
    for batch in (listed, pickle.loads(pickle.dumps(arrayed))):
        for channel, images in batch.render("view_finder", list(alone[0])).items():
            assert np.array_equal(images, [seen[channel] for seen in alone])
    listed.reset([1])
    assert listed.positions[1].tolist() == [0, 0, 0.2] != listed.positions[0].tolist()


def test_render_reuses_buffers():
    batch = ms.Batch(random_worlds(3))
    out = {"depth": np.full((3, 64, 64), 7, np.float32)}
    assert batch.render("view_finder", ["depth"], out=out)["depth"] is out["depth"]
    assert 0 < out["depth"].max() < 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ms.Pose((0, NAN, 0)), "position must be finite"),
        (lambda: ms.Pose(rotation=(0, 0, 0, 0)), "zero quaternion"),
        (lambda: ms.Camera((0, 64)), "resolution"),
        (lambda: ms.Camera((64, 5000)), "4096"),
        (lambda: ms.Camera(zoom=-1), "zoom"),
        (lambda: ms.Placement(LIBRARY["mug"], scale=(1, 0, 1)), "scale"),
        (lambda: ms.MoveForward(NAN), "MoveForward.distance"),
        (lambda: ms.Action.from_dict({"action": "move_froward"}), "did you mean 'move_forward'"),
        (lambda: ms.Action.from_dict({"action": "turn_left"}), "needs rotation_degrees"),
        (lambda: facing().step(["forward"]), "unknown action"),
        (lambda: facing().step([ms.TurnLeft(1, agent_id="other")]), "unknown agent"),
        (lambda: ms.Environment(["patch"], views={"pach": ms.Camera()}), "did you mean 'patch'"),
        (lambda: ms.Batch([facing(), ms.Environment(VIEWS)]), "other sensors or cameras"),
        (lambda: ms.Batch([facing()]).step([[], []]), "2 episodes"),
        (lambda: ms.Batch([facing()]).step(ms.MoveForward.array([NAN])), "finite"),
        (lambda: ms.Batch([facing()]).step(ms.SetSensorRotation.array([(0, 0, 0, 0)])), "zero quaternion"),
        (lambda: ms.Batch([facing()]).render("patch", ["dept"]), "did you mean 'depth'"),
        (lambda: ms.Batch([facing()]).render("patch", ["depth"], {"depth": np.zeros(3)}), "shape"),
        (lambda: ms.Batch([ms.Environment(["eye"])]).render("eye", ["depth"]), "no scene"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ms.InputError, match=message):
        make()
