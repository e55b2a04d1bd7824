"""The scores that depend on symmetry, against closed forms and a plain statement of BOP's definitions."""

import itertools
import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.frames.accuracy import Scorer
from monty_sim.frames.bop_tables import read_models_info
from monty_sim.frames.frame import Instance
from monty_sim.frames.pose_errors import TrueShape, transform
from monty_sim.frames.recognition import Recognition

K = np.array([[250.0, 0, 159.5], [0, 260, 119.5], [0, 0, 1]])
FRAME = ms.Frame(np.ones((240, 320)), np.zeros((240, 320, 3), np.uint8), K)
POINTS = np.random.default_rng(0).uniform(-0.04, 0.06, (300, 3))
FLIP = [1, 0, 0, 0, 0, -1, 0, 20, 0, 0, -1, 6, 0, 0, 0, 1]
INFO = {
    1: {"diameter": 150},
    2: {"diameter": 160, "symmetries_discrete": [FLIP]},
    3: {
        "diameter": 170,
        "symmetries_discrete": [FLIP],
        "symmetries_continuous": [{"axis": [0, 0, 2], "offset": [5, 10, 0]}],
    },
}


@pytest.fixture
def infos(tmp_path):
    (tmp_path / "models_info.json").write_text(json.dumps(INFO))
    return read_models_info(tmp_path / "models_info.json")


def copies(name):
    """The vertices under each symmetry of INFO."""
    flipped = [POINTS, POINTS * [1, -1, -1] + [0, 0.02, 0.006]][: min(name, 2)]
    turns = Rotation.from_euler("z", np.arange(315 if name == 3 else 1)[:, None] / 315 * 360, degrees=True)
    return np.array([turn.apply(each - [0.005, 0.01, 0]) + [0.005, 0.01, 0] for each in flipped for turn in turns])


def plain_errors(true, found, alike):
    """MSSD in diameters, and MSPD in pixels of an image 640 wide."""
    ours, theirs = POINTS @ found.rotation.T + found.position, alike @ true.rotation.T + true.position
    pixels = [each[..., :2] / each[..., 2:] * [500, 520] for each in (ours, theirs)]
    mssd, mspd = (np.linalg.norm(a - b, axis=2).max(axis=1).min() for a, b in ((ours, theirs), pixels))
    return mssd * 1000 / INFO[true.object]["diameter"], mspd


def plain_recalled(truth, answers, targets, alike):
    """By MSSD and by MSPD, summed over the ten limits of each."""
    totals = np.zeros(2)
    for name, count in targets.items():
        wanted = sorted((each for each in truth if each.object == name), key=lambda each: -each.visible)[:count]
        offered = sorted((each for each in answers if each.object == name), key=lambda each: -each.evidence)[:count]
        errors = [[plain_errors(true, found, alike[name]) for true in wanted] for found in offered]
        for kind, step in itertools.product(range(2), range(1, 11)):
            left = set(range(len(wanted)))
            for row in errors:
                error, nearest = min(((row[i][kind], i) for i in left), default=(np.inf, None))
                if error < step * (0.05, 5)[kind]:
                    left.remove(nearest)
                    totals[kind] += 1
    return totals


def scorer_of(infos):
    diameters = {name: info.diameter for name, info in infos.items()}
    return Scorer(lambda _: POINTS, symmetries_of=lambda name: infos[name].symmetries, diameters=diameters)


@pytest.mark.slow
@pytest.mark.parametrize("has_list", [True, False])
def test_average_recalls_in_crowded_frames(infos, has_list):
    rng, scorer, recalled, wanted = np.random.default_rng(1), scorer_of(infos), np.zeros(2), 0
    alike = {name: copies(name) for name in INFO}
    for _ in range(6):
        truth, answers, turn = [], [], Rotation.random(rng=rng)
        for name in (1, 1, 1, 2, 2, 3, 3):
            truth.append(Instance(name, turn.as_matrix(), rng.normal([0, 0, 0.7], 0.02), None, rng.uniform(0, 0.5)))
            for _ in range(rng.integers(3)):
                pose = transform(truth[-1].rotation, truth[-1].position) @ rng.choice(infos[name].symmetries)
                rotation = Rotation.from_rotvec(rng.normal(0, 0.1, 3)).as_matrix() @ pose[:3, :3]
                answers.append(Recognition(name, rotation, rng.normal(pose[:3, 3], 0.01), rng.random(), None))
        visible = {name: sum(each.object == name and each.visible >= 0.1 for each in truth) for name in INFO}
        targets = {1: 2, 3: 1} if has_list else visible
        scorer.add_searched(truth, answers, FRAME, targets if has_list else None)
        recalled, wanted = recalled + plain_recalled(truth, answers, targets, alike), wanted + sum(targets.values())
    summary = scorer.summary(False)
    assert summary["instances"] == wanted and (recalled > wanted).all() and (recalled < 9 * wanted).all()
    assert [summary["mssd_recall_percent"], summary["mspd_recall_percent"]] == pytest.approx(10 * recalled / wanted)


def test_a_flipped_pose_is_right_only_for_a_symmetric_object(infos):
    scorer, true = scorer_of(infos), transform(Rotation.random(rng=2).as_matrix(), [0.1, 0, 0.8])
    truth = [Instance(name, true[:3, :3], true[:3, 3], None, None) for name in INFO]
    pose = true @ infos[2].symmetries[1]
    answers = [Recognition(name, pose[:3, :3], pose[:3, 3] + [0.003, 0, 0], 1.0, None) for name in INFO]
    verdicts = scorer.add_masked(truth, answers, FRAME)
    assert [each.rotation_error for each in verdicts] == pytest.approx([180, 0, 0], abs=1e-4)
    assert [each.mssd for each in verdicts[1:]] == pytest.approx([0.003, 0.003])
    for verdict, true, found in zip(verdicts, truth, answers, strict=True):
        errors = verdict.mssd / infos[true.object].diameter, verdict.mspd
        assert errors == pytest.approx(plain_errors(true, found, copies(true.object)), rel=1e-9)
    summary = scorer.summary(True)
    assert (summary["turned_percent"], summary["mssd_recall_percent"]) == pytest.approx((100 / 3, 200 / 3))
    scorer.add_masked(truth, answers)
    assert scorer.summary(True)["mspd_recall_percent"] is None


def test_diameters_and_a_ball():
    for points in (POINTS, POINTS * [1, 1, 0], POINTS[:3]):
        assert TrueShape(points).diameter == pytest.approx(pdist(points).max())
    ball, turned = TrueShape(np.r_[POINTS, -POINTS], np.empty((0, 4, 4))), Rotation.random(rng=0).as_matrix()
    poses = np.eye(4), transform(turned, [0, 0.01, 0])
    assert (ball.mssd(*poses), ball.rotation_error(*poses)) == pytest.approx((0.01, 0), abs=1e-5)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ([], "JSON object"),
        ({"diameter": "wide"}, "diameter"),
        ({"symmetries_discrete": [[1, 0, 0]]}, "16 numbers"),
        ({"symmetries_discrete": [np.reshape(FLIP, (4, 4)).T.tolist()]}, "by rows"),
        ({"symmetries_continuous": [{"axis": [0, 0, 1]}]}, "offset"),
        ({"symmetries_continuous": [{"axis": [0, 0, 0], "offset": [0, 0, 0]}]}, "not 0"),
    ],
)
def test_a_bad_models_info(tmp_path, entry, cause):
    (tmp_path / "models_info.json").write_text(json.dumps({4: entry}))
    with pytest.raises(ms.InputError, match=f"object 4: .*{cause}"):
        read_models_info(tmp_path / "models_info.json")
