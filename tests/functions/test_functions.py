"""Users' features, transforms and scores."""

import colorsys
import math
import pickle
import re

import numba
import numpy as np
import pytest

import monty_sim as ms
from monty_kernels.maths.exponential import exp
from monty_sim.functions.contents import digest
from monty_sim.functions.source import source_of
from monty_sim.reports.stored import StoredRun
from tests.commands import monty_sim

SMALL = {"objects": ["mug", "dice", "bowl"], "epochs": 2, "pretraining.settings": {"epochs": 6}}
NOISY = {"sensing.location_noise": 0.002, "sensing.pose_noise": 2, "sensing.hsv_noise": 0.1}
THREE = {"agent.patch_offsets": [[0, 0, 0], [0, 0.01, 0], [0.01, 0, 0]], "learner.match_count": 2}
WIDTH = 0.008


@ms.feature(tolerance=0.05)
def contrast(patch):
    return patch.rgba[:, :, 1].std() / 255


@ms.feature(width=4, kind=("linear", "linear", "circular", "category"), tolerance=0.2)
def mixed(patch):
    return patch.depth[3, 5], patch.points[3, 5, 0], 2.25, patch.on_object.sum()


@ms.percept_transform
def blue(percept):
    percept.hsv[0], percept.hsv[1], percept.hsv[2] = 0.667, 1.0, 1.0


@ms.score
def montys(pair):
    return pair.features + pair.normal + pair.direction if pair.is_near else -1.0


def bell(x):
    return math.exp(-((x / WIDTH) ** 2))


@ms.score
def gaussian(pair):
    return (pair.default + 1) * bell(pair.distance) - 1


def run(**settings):
    return ms.run(**SMALL | settings)


def percepts_of(**settings):
    found = []

    class Watching(ms.DataCollectionExperiment):
        def post_step(self, step):
            found.append((step.percepts[0], step.render(step.sensor_ids[0])))

    Watching(objects=["mug"], collection={"steps": 8, "torch": False}, **settings).run()
    return found


@pytest.fixture(scope="module")
def memory():
    experiment = ms.MontySupervisedObjectPretrainingExperiment(
        objects=["mug", "dice"], epochs=3, sensing={"features": [contrast]}
    )
    experiment.run()
    return experiment.memories[0]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [NOISY, THREE, {"learner.neighbors": 23}])
def test_a_copy_of_montys_score_gives_montys_rows(settings):
    assert run(**settings, **{"learner.score": montys}).rows == run(**settings).rows


@pytest.mark.slow
def test_a_score_is_the_best_over_the_nearest_nodes(memory):
    graph = memory["mug"]
    learner = ms.EvidenceLearner(memory, 4, score=lambda pair: 1 - 100 * pair.distance + pair.normal_cosine)
    for node in (10, 14):
        before = learner.hypotheses["mug"]
        fields = (graph.location, graph.pose_vectors, graph.pose_fully_defined, graph.hsv)
        own = (*(each[node] for each in fields), graph.principal_curvatures_log[node])
        learner.step(ms.Percept(*own, features={"contrast": graph.features["contrast"][node]}))
    after = [each[: len(before.evidence)] for each in learner.hypotheses["mug"]]
    distances = np.linalg.norm(after[0][:, None] - graph.location, axis=2)
    cosines = (graph.pose_vectors[14, 0] @ after[1]) @ graph.pose_vectors[:, 0].T
    counts = (distances <= np.sort(distances, axis=1)[:, 3:4]) & (distances < 0.01)
    expected = np.where(counts, 1 - 100 * distances + cosines, -np.inf).max(axis=1)
    assert counts.any(axis=1).sum() > 20
    errors = np.abs(after[2] - before.evidence - np.where(counts.any(axis=1), expected, -1))
    assert np.quantile(errors, 0.98) < 0.01  # The rotations that users read are made orthogonal first.


def test_features_read_the_patchs_images():
    for percepts, images in percepts_of(sensing={"features": [contrast, mixed]}):
        percept, depth = percepts[0], images["depth"][0]
        assert percept["valid"]
        assert percept["contrast"] == pytest.approx(images["rgba"][0, ..., 1].std() / 255)
        assert percept["mixed"][[0, 2, 3]] == pytest.approx([depth[3, 5], 0.25, percept["object_coverage"] * 4096])
        assert percept["hsv"] == pytest.approx(colorsys.rgb_to_hsv(*images["rgba"][0, 32, 32, :3] / 255))
        assert abs(percept["mixed"][1] - percept["location"][0]) < 0.02


def test_noise_reaches_a_feature_and_a_transform_comes_after_it():
    sensing = {"features": [contrast], "hsv_noise": 0.1, "transforms": [blue]}
    clean, noisy = (percepts_of(sensing=sensing | {"feature_noise": {"contrast": each}}) for each in (0, 1))
    assert all(percepts["hsv"].tolist() == [[0.667, 1, 1]] for percepts, _ in noisy)
    assert np.std([each[0]["contrast"] for each in noisy]) > 0.3 > np.std([each[0]["contrast"] for each in clean])


def test_pretraining_takes_features_along_and_leaves_transforms():
    experiment = ms.MontyObjectRecognitionExperiment(**SMALL, sensing={"features": [contrast], "transforms": [blue]})
    graph = experiment.memories[0]["mug"]
    assert graph.features["contrast"].shape == (len(graph),) and np.abs(graph.hsv[:, 0] - 0.667).min() > 0.01
    usual, finer = (ms.MontyObjectRecognitionExperiment(**SMALL, sensing={"features": each}) for each in ([], [mixed]))
    assert len(finer.memories[0]["mug"]) > len(usual.memories[0]["mug"])  # Nodes that differ in a feature are kept.


def test_features_are_averaged_by_their_kind_without_labels():
    settings = {"objects": ["mug"], "epochs": 1, "limits.max_total_steps": 300, "sensing.features": [mixed]}
    experiment = ms.MontyObjectRecognitionExperiment("surf_agent_unsupervised_10distinctobj", **settings)
    experiment.run()
    values = experiment.memories[0]["new_object0"].features["mixed"]
    assert np.allclose(values[:, 2], 0.25) and not (values[:, 3] % 1).any()


def test_a_model_with_features_is_stored_and_must_fit_its_run(memory, tmp_path):
    memory.save(tmp_path / "rich")
    run(out=tmp_path / "plain")
    assert int(np.load(tmp_path / "rich" / "model.npz")["version"]) == 3
    loaded = ms.Memory.load(tmp_path / "rich")["mug"]
    assert loaded.table == memory["mug"].table
    assert np.array_equal(loaded.features["contrast"], memory["mug"].features["contrast"])
    with pytest.raises(ms.InputError, match="has the feature contrast, which the run lacks"):
        ms.run(model=tmp_path / "rich")
    with pytest.raises(ms.InputError, match="lacks the run's feature contrast"):
        ms.run(model=tmp_path / "plain", sensing={"features": [contrast]})


def test_a_lone_learner_takes_all_three_and_can_be_pickled(memory):
    scene = ms.Scene([ms.Placement(ms.ObjectLibrary()["mug"], position=(0, 0, -0.1))])
    world, percepts = ms.Environment(["patch"], scene, views={"patch": ms.Camera(zoom=10)}), []
    for _ in range(6):
        observations, state, world = world.step([ms.TurnLeft(3)])
        percepts.append(ms.Percept.from_observation(observations, state, "patch", features=[contrast]))
    assert percepts[-1].features["contrast"] == pytest.approx(
        observations["agent_id_0"]["patch"]["rgba"][..., 1].std() / 255
    )
    found = []
    for settings in ({}, {"score": gaussian}, {"sensing": {"features": [contrast], "transforms": [blue]}}):
        learners = [ms.EvidenceLearner(memory, **settings)]
        for index, percept in enumerate(percepts):
            learners += [pickle.loads(pickle.dumps(learners[0]))] * (index == 3)
            for learner in learners:
                learner.step(percept)
        assert learners[0].evidence == learners[1].evidence
        found.append(learner.evidence["mug"])
    assert found[0] > max(found[1:])
    with pytest.raises(ms.InputError, match="percept lacks the feature contrast"):
        learner.step(ms.Percept.from_observation(observations, state, "patch"))


@ms.feature
def outside(patch):
    return patch.depth[64, 0]


@ms.feature(width=2)
def narrow(patch):
    return np.zeros(3)


@ms.feature(kind="category")
def halved(patch):
    return 0.5


@ms.percept_transform
def lost(percept):
    percept.location[0] = np.nan


@ms.percept_transform
def picky(percept):
    if percept.hsv[1] > 0.5:
        raise ValueError("too gaudy")


@ms.score
def undefined(pair):
    return math.sqrt(pair.default)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings, said",
    [
        ({"sensing.features": [outside]}, "feature outside .*line \\d+.* raised IndexError"),
        ({"sensing.features": [narrow]}, "feature narrow .* than its width"),
        ({"sensing.features": [halved]}, "feature halved .* not a whole number"),
        ({"sensing.transforms": [lost]}, "transform lost .* NaN"),
        ({"learner.score": undefined}, "score undefined .* NaN"),
    ],
)
def test_a_faulty_function_fails_its_episodes_by_name(settings, said):
    if "sensing.features" in settings:  # They fail already in an evaluation's pretraining.
        with pytest.raises(ms.InputError, match=f"pretraining failed .*{said}"):
            run(**settings)
        rows = ms.run("learn", objects=["mug"], epochs=2, **settings).rows
    else:
        rows = run(**settings).rows
    assert all(row["status"] == "failed" and re.search(said, row["error"]) for row in rows)


def test_a_fault_leaves_the_other_episodes_alone():
    rows, usual = run(**{"sensing.transforms": [picky]}).rows, run().rows
    assert {row["status"] for row in rows} == {"ok", "failed"}
    for row, expected in zip(rows, usual, strict=True):
        assert row == expected or row["error"].endswith("raised ValueError: too gaudy")


def test_a_lone_learner_stops_at_a_fault_until_it_is_reset(memory):
    learner = ms.EvidenceLearner(memory, score=undefined)
    percept = ms.Percept([0, 0, 0], np.eye(3), True, [0, 0, 0], [0, 0], features={"contrast": 0})
    learner.step(percept)
    with pytest.raises(ms.InputError, match="score undefined"):
        learner.step(ms.Percept([0.004, 0, 0], -np.eye(3), True, [0, 0, 0], [0, 0], features={"contrast": 0}))
    with pytest.raises(ms.InputError, match="call reset"):
        learner.step(percept)
    learner.reset()
    learner.step(percept)


@ms.feature
def foreign(patch):
    value = patch.depth.mean()
    return float(pickle.dumps(value)[0])


@ms.feature
def writes(patch):
    patch.depth[0, 0] = 1
    return 0.0


@ms.score
def misspelt(pair):
    return pair.distanse


@ms.score
def silent(pair):
    if pair.is_near:
        return 1.0


@pytest.mark.parametrize(
    "key, function, offset, reason",
    [
        ("sensing.features", foreign, 3, "dumps"),
        ("sensing.features", writes, 2, "readonly"),
        ("learner.score", misspelt, 2, "no 'distanse', but has default, distance"),
        ("learner.score", silent, 0, "one number on every path"),
    ],
)
def test_what_numba_cannot_compile_is_told_in_a_few_lines(key, function, offset, reason):
    with pytest.raises(ms.InputError) as raised:
        run(**{key: function})
    message = str(raised.value)
    assert function.__name__ in message and f"line {function.__code__.co_firstlineno + offset})" in message
    assert reason in message and len(message.splitlines()) <= 3


@pytest.mark.parametrize(
    "make, said",
    [
        (lambda: ms.feature(tolerance=0)(bell), "tolerance"),
        (lambda: ms.feature(width=2, weight=[1, 2, 3])(bell), "weight"),
        (lambda: ms.feature(kind="circle")(bell), "did you mean 'circular'"),
        (lambda: ms.feature(name="hsv")(bell), "already has a field"),
        (lambda: ms.feature(0.1), "plain Python function"),
        (lambda: run(**{"sensing.features": [bell]}), "needs @ms.feature"),
        (lambda: run(**{"sensing.features": [blue]}), "is marked @ms.percept_transform"),
        (lambda: run(**{"sensing.features": [contrast, contrast]}), "two features named contrast"),
        (lambda: run(**{"sensing.feature_noise": {"contrast": 1}}), "unknown feature"),
        (lambda: run(**{"learner.score": "gaussian"}), "file.py:name"),
    ],
)
def test_misuse_is_refused(make, said):
    with pytest.raises(ms.InputError, match=said):
        make()


def scaled(factor):
    table = np.array([factor, np.inf])
    return ms.feature(lambda patch: table[0] * bell(patch.depth[0, 0]), name="scaled", tolerance=0.5)


def test_the_digest_follows_code_values_and_helpers(monkeypatch):
    assert digest(scaled(1)) == digest(scaled(1)) != digest(scaled(2))
    before = digest(gaussian)
    monkeypatch.setitem(globals(), "WIDTH", 0.004)
    assert digest(gaussian) != before


def test_saved_source_stands_alone():
    scope = {}
    exec(source_of(scaled(3)), scope)
    patch = type("Patch", (), {"depth": np.full((1, 1), WIDTH)})
    assert scope["function"](patch) == pytest.approx(3 / math.e)
    assert vars(scope["function"]) == vars(scaled(3))


def test_editing_a_function_renews_the_cached_model_and_stops_a_resume(tmp_path):
    path, found = tmp_path / "idea.py", []
    settings = {"objects": ["dice"], "epochs": 1, "sensing.features": f"{path}:level"}
    for value in (1, 2):
        path.write_text(f"import monty_sim as ms\n\n@ms.feature\ndef level(patch):\n    return {value}\n")
        found.append(ms.MontyObjectRecognitionExperiment(**settings).memories[0]["dice"].features["level"][0])
        if value == 1:
            ms.sweep(out=tmp_path / "sweep", **settings)
    assert found == [1, 2]
    with pytest.raises(ms.InputError, match="idea.py has changed"):
        ms.sweep(out=tmp_path / "sweep", resume=True, **settings)


@pytest.mark.slow
def test_a_run_keeps_its_functions_and_opening_it_runs_none(tmp_path):
    modules = [{"learner": {"score": gaussian}}, {"sensing": {"features": [contrast], "transforms": [blue]}}]
    rows = run(modules=modules, out=tmp_path / "first").rows
    (tmp_path / "first").rename(tmp_path / "moved")
    monty_sim("run", tmp_path / "moved/config.yaml", "--out", tmp_path / "moved", "--overwrite", cwd=tmp_path)
    assert list(StoredRun(tmp_path / "moved").rows()) == rows
    files = list((tmp_path / "moved/saved-functions").iterdir())
    for file in files:
        file.write_text("raise SystemExit('imported')")
    assert len(files) == 3 and len(ms.load_config(tmp_path / "moved/config.yaml").users_functions) == 3
    assert ms.Memory.load(tmp_path / "moved", 1)["mug"].features.keys() == {"contrast"}


@pytest.mark.slow
def test_functions_are_swept_resumed_and_replayed(tmp_path):
    grid = {"learner.score": [None, gaussian], "sensing.features": [[], [contrast]]}
    rows = ms.sweep(grid=grid, out=tmp_path, **SMALL).rows
    assert rows[-1]["learner.score"].startswith("gaussian-")
    expected = run(**{"learner.score": gaussian, "sensing.features": [contrast]}).rows[-1]["highest_evidence"]
    assert rows[-1]["highest_evidence"] == expected != rows[5]["highest_evidence"]
    assert ms.sweep(grid=grid, out=tmp_path, resume=True, **SMALL).summary["resumed_episodes"] == 24
    assert ms.sweep(out=tmp_path, resume=True).rows == rows
    config, number = StoredRun(tmp_path).source_of(23)
    assert ms.run(config, episodes=[number]).rows[0]["highest_evidence"] == expected
    with pytest.raises(ms.InputError, match="the values of learner.score"):
        ms.sweep(grid=grid | {"learner.score": [None, montys]}, out=tmp_path, resume=True, **SMALL)


@pytest.mark.slow
def test_the_exponential_of_users_functions_is_numpys():
    x = np.append(np.random.default_rng(0).normal(0, 150, 999).clip(-700, 700), [0, -1e9, 1e9, -np.inf, np.nan])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(numba.njit(lambda x: [exp(each) for each in x])(x), np.exp(x), rtol=1e-14)
