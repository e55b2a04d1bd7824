"""Every setting takes effect, or the user is told why it does not."""

import hashlib
import json
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.config.loading import dump_config, flat_settings
from monty_sim.config.presets import PRESETS
from monty_sim.config.variants import TASK_FIXES
from monty_sim.experiments.kinds import experiment_class
from monty_sim.memory.graph import FIELDS
from monty_sim.reports.stored import StoredRun

SMALL = {"objects": ["mug", "dice"], "agent.patch.resolution": [16, 16], "agent.view_finder.resolution": [32, 32]}
# Turning a key off draws no warning, so each starts off.
SMALL |= {"variant": "monty", "fixes": dict.fromkeys(TASK_FIXES, False)}
SHARP = {"agent.patch.resolution": [64, 64]}
KINDS = {
    "collection": ("data_collection", {"collection.steps": 6, "collection.torch": False}),
    "pretraining": ("learn", {"epochs": 2, "limits.max_total_steps": 60}),
    "evaluation": ("recognise", {"epochs": 1, "pretraining.settings": SHARP | {"epochs": 3}}),
    "generalization": (
        "recognise",
        {"experiment": "generalization", "epochs": 2, "limits.max_total_steps": 100, "pretraining.settings": SHARP},
    ),
    "unlabelled": (
        "surf_agent_unsupervised_10distinctobj",
        {"epochs": 2, "learner.min_steps": 10, "learner.object_evidence_threshold": 5, "limits.max_total_steps": 400},
    ),
}


def grey(percept):
    percept.hsv[1] = 0.125


def halve(space):
    for i in range(len(space.evidence)):
        space.evidence[i] /= 2


def aim_at_once(goal):
    goal.valid, goal.direction[2] = True, -1


OTHER_VALUES = {
    "name": "other",
    "mode": None,  # These four choose the kind, or are fixed.
    "experiment": None,
    "version": None,
    "learner.name": None,
    "variant": "improved",
    "objects": ["dice", "mug"],
    "rotations": [[10, 20, 30], [40, 50, 60]],
    "positions": [[0.01, 1.5, 0.0]],
    "scale": 1.1,
    "distractors": 1,
    "batch_size": 3,
    "textures": {"mug": "dice"},
    "light.direction": [1, 0, 1],
    "motion.shift": [0.0001, 0, 0],
    "motion.turn": [0, 1, 0],
    "agent.kind": None,
    "agent.position": [0, 1.51, 0.12],
    "agent.patch.resolution": [24, 24],
    "agent.view_finder.resolution": [8, 8],
    "agent.patch.position": [0.004, 0, 0],
    "agent.view_finder.position": [0.02, 0, 0],
    "agent.patch_offsets": [[0.004, 0, 0]],
    "positioning": [{"name": "GetGoodView", "args": {"sensor_id": "view_finder", "good_view_distance": 0.06}}],
    "policy.name": None,
    "policy.args": {"x": 1},
    "learner.args": {"x": 1},
    "sensing.filter": "distance",
    "sensing.features": [ms.feature(lambda patch: patch.depth[0, 0], name="corner", tolerance=0.001)],
    "sensing.feature_noise": {"corner": 1},
    "sensing.transforms": [grey],
    "learner.score": lambda pair: pair.default / 2,
    "learner.update": halve,
    "learner.verdict": lambda module: ms.Verdict.NO_MATCH,
    "learner.goal": aim_at_once,
    "policy.act": lambda agent: agent.turn_left(0.5),
    "policy.attend": lambda focus: focus.steps % 2 == 0,
    "supervised": [1],
    "scored": [1],
    "earlier_stage": "supervised_pre_training_cows_3d_children",
    "sensing.kind": "2d",
    "sensing.blur": 3,
    "learner.shortlist": 1,
    "learner.grace_steps": 2,
    "sensing.filter_steps": 0,
    "sensing.filter_changes": [0] * 5,
    "learner.pose_weights": [2, 0.5],
    "agents": [{}, {"kind": "surface"}],
    "resize": [1.2, 1.3],
    "learner.scales": [0.8, 1.3],
    "survey.name": None,
    "survey.args": {"limits": {"absent": 0}},
    "survey.layout": "table",
    "modules": [{"patch": {"zoom": 5}}],
    "learner.tolerances": [0.01] * 5,
    "learner.weights": [0, 0, 0, 1, 0],
    "learner.evidence_threshold": "mean",
    "learner.deciders": [1],
    "learner.min_steps": 50,
    "learner.object_evidence_threshold": 1000,
    "learner.burst_steps": 1,
    "learner.pose_similarity_threshold": 3.2,
    "learning.max_nodes": 5,
    "learning.hue": 0,
    "learning.log_curvature": 0,
    "sensing.flip_chance": 0.5,
    "learning.voxels": 3,
    "sensing.filter_distance": 0,
    "limits.max_total_steps": 4,
    "limits.max_matching_steps": 4,
    "limits.max_exploratory_steps": 4,
    "limits.max_positioning_steps": 1,
    "pretraining.preset": "supervised_pre_training_base",
    "pretraining.objects": ["mug"],
    "pretraining.settings": {"epochs": 2},
    "collection.sensors": ["patch"],
    "collection.channels": ["depth"],
    "collection.torch": True,
    "collection.steps": 5,
    "learner.path_similarity_threshold": 1e-5,
    "folders": None,  # Paths are tested with the files that they name.
    "model": None,
    "frames.folder": None,
    "frames.condition": "dark",
    "frames.intrinsics": [[500, 0, 320], [0, 500, 240], [0, 0, 1]],
    "frames.radius": 0.01,
    "frames.start": "surface",
    "plot": None,
    "device": None,  # It must not move the results; see tests/cuda.
}
# These do not move the results, and have tests of their own.
ELSEWHERE = {"name", "batch_size", "profile", "wandb", "collection.compress", "collection.torch"}
# These act only on events that two small objects need not bring about. The tests of the fixes stage those.
RARE = {"fixes.symmetry_reset", "fixes.no_match_recovery", "fixes.unique_radius", "fixes.equal_rotation_error"}
RARE |= {"learner.path_similarity_threshold", "learner.pose_similarity_threshold"}
RARE |= {"learner.shortlist"}  # Of two objects, the one that is left out would have lost. See test_fast.py.
RARE |= {"policy.turn_degrees"}  # Where the salience policy sees nothing, and so walks.
RARE |= {"policy.attention", "policy.attention_gap"}  # They take several objects in a scene.
RARE |= {"fixes.whole_view"}  # It takes a long object.


def other_value(kind, key, value):
    if key == "learner.burst_trigger_slope":  # Known objects seldom start a burst, and unknown ones always do.
        return -1 if kind == "generalization" else 2
    if key in OTHER_VALUES:
        return OTHER_VALUES[key]
    if isinstance(value, bool):
        return not value
    return max(value // 3, 1) + (value < 2) if isinstance(value, int) else value / 3 or 0.003


def results_of(kind, **settings):
    """A digest of the rows, the collected arrays and the model."""
    preset, own = KINDS[kind]
    config, digest = ms.load_config(preset, **SMALL | own | settings), hashlib.sha256()

    class Watched(experiment_class(config)):
        def post_episode(self, episode):
            digest.update(json.dumps(episode.row, default=str).encode())
            for array in episode.data.get("arrays", {}).values():
                digest.update(array.tobytes())

    experiment = Watched(config)
    experiment.run()
    for memory in getattr(experiment, "memories", ()):
        for graph in memory.values():
            digest.update(b"".join(getattr(graph, name).tobytes() for name in FIELDS))
    return digest.hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_key_takes_effect_or_says_why_not(kind):
    preset, own = KINDS[kind]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        usual, silent = results_of(kind), set()
    for key, value in flat_settings(ms.load_config(preset, **SMALL | own)).items():
        if (other := other_value(kind, key, value)) is None or key in ELSEWHERE:
            continue
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                is_changed = results_of(kind, **{key: other}) != usual
            except ms.InputError:
                continue
        is_idle = any(str(each.message).startswith(f"{key} has no effect") for each in said)
        assert not (is_idle and is_changed), f"{key} has an effect, though it is said to have none"
        if not (is_idle or is_changed):
            silent.add(key)
    if kind == "generalization":  # Views change an answer only where a known object looks like the unknown one.
        silent.discard("learner.check_views")
    assert sorted(silent - RARE) == []


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_stored_config_warns_of_nothing_but_what_was_edited(tmp_path, preset):
    config = ms.load_config(preset)
    (tmp_path / "config.yaml").write_text(dump_config(config).replace("pc_alpha: 0.5", "pc_alpha: 0.25"))
    stored = ms.load_config(tmp_path / "config.yaml")
    assert stored.given - {"name"} == {"policy.pc_alpha"}


def test_idle_keys_are_named_with_the_reason():
    with pytest.warns(UserWarning, match="learning.distance has no effect: .* pretraining.settings"):
        ms.MontyObjectRecognitionExperiment(**{"learning.distance": 0.01})
    with pytest.warns(UserWarning, match="pretraining.settings.learner.neighbors has no effect"):
        ms.MontyObjectRecognitionExperiment(**{"pretraining.settings": {"learner": {"neighbors": 3}}})
    with pytest.warns(UserWarning, match="fixes.normal_fit has no effect"):
        ms.EvidenceLearner({}, fixes={"normal_fit": True})


@pytest.mark.slow
def test_collection_steps_outrank_the_usual_limit():
    settings = {"objects": ["dice"], "collection": {"steps": 6100, "sensors": "patch", "channels": "depth"}}
    assert ms.run("data_collection", **SMALL | settings).rows[0]["monty_step"] == 6100
    with pytest.warns(UserWarning, match="collection.steps has no effect: episodes end at 9"):
        assert ms.run("data_collection", **SMALL | settings, limits={"max_total_steps": 9}).rows[0]["monty_step"] == 9


@pytest.mark.parametrize("setting", [{"learner.burst_sampling": False}, {"learner.shortlist": 0}])
def test_the_variant_does_not_depend_on_the_layers(tmp_path, setting):
    preset, variant = "randrot_noise_10distinctobj_dist_agent", {"variant": "improved"}
    together = ms.load_config(preset, **variant, **setting)
    (tmp_path / "improved.yaml").write_text(dump_config(ms.load_config(preset, **variant)))
    assert together == ms.load_config(ms.load_config(preset, **variant), **setting)
    assert together == ms.load_config(ms.load_config(preset, **setting), **variant)
    assert together == ms.load_config({"preset": preset} | setting, **variant)
    assert together == ms.load_config(tmp_path / "improved.yaml", **setting)
    assert together.learner.shortlist == 0
    assert together.learner.grace_steps == (2 if together.learner.burst_sampling else 5)
    (tmp_path / "stored.yaml").write_text(dump_config(together))
    assert together == ms.load_config(tmp_path / "stored.yaml")


@pytest.fixture(scope="module")
def memory():
    experiment = ms.MontySupervisedObjectPretrainingExperiment(objects=["mug", "dice"], epochs=3)
    experiment.run()
    return experiment.memories[0]


def evidence_of(learner):
    scene = ms.Scene([ms.Placement(ms.ObjectLibrary()["mug"], position=(0, 0, -0.1))])
    world = ms.Environment(["patch"], scene, views={"patch": ms.Camera(zoom=10)})
    for _ in range(6):
        observations, state, world = world.step([ms.TurnLeft(3)])
        learner.step(ms.Percept.from_observation(observations, state, "patch"))
    return learner.evidence


@pytest.mark.slow
def test_a_lone_learner_takes_the_variants_neighbours(memory):
    improved = evidence_of(ms.EvidenceLearner(memory, variant="improved"))
    assert improved == evidence_of(ms.EvidenceLearner(memory, 20, variant="improved"))
    assert improved != evidence_of(ms.EvidenceLearner(memory, 10, variant="improved"))


def test_a_dict_of_graphs_serves_as_a_memory(memory):
    plain, usual = (
        ms.MontyObjectRecognitionExperiment(objects=["mug"], epochs=1, memories=[each]).run().rows
        for each in (dict(memory), memory)
    )
    assert plain == usual


@pytest.mark.filterwarnings("error")
def test_what_hooks_read_stays_as_it_was(memory):
    kept = []

    class Keeping(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            Rotation.from_quat(step.rotations, scalar_first=True).apply(step.percepts["location"][:, 0].copy())
            kept.append((step, step.beliefs[0][0], step.beliefs[0][0].evidence))

    Keeping(objects=["mug"], epochs=1, memories=[memory]).run()
    assert all(beliefs.evidence == evidence for _, beliefs, evidence in kept)
    assert kept[0][2] != kept[-1][2]
    with pytest.raises(ms.InputError, match="step is over"):
        _ = kept[0][0].percepts


@pytest.mark.slow
def test_a_far_surface_has_features_unless_it_is_beyond_max_depth():
    scene = ms.Scene([ms.Placement(ms.ObjectLibrary()["box"], (0, 0, -1.7), scale=(0.5, 0.5, 0.5))])
    seen = ms.Environment(["eye"], scene, views={"eye": ms.Camera(zoom=10)}).step()[:2]
    for blind in ({"variant": "monty"}, {"max_depth": 1.1}):
        assert ms.Percept.from_observation(*seen, "eye", **blind).pose_vectors is None
    for seeing in ({}, {"max_depth": 3}):
        percept = ms.Percept.from_observation(*seen, "eye", **seeing)
        np.testing.assert_allclose([percept.location[2], *percept.pose_vectors[0]], [-1.2, 0, 0, 1], atol=1e-3)


@pytest.mark.parametrize("in_lockstep", [False, True])
def test_hypotheses_that_grow_without_bound_fail_their_episode(memory, monkeypatch, in_lockstep):
    monkeypatch.setattr("monty_sim.learner.state.MOST_HYPOTHESES", 1000)
    growing = {"deletion_trigger_slope": -1, "burst_trigger_slope": 2, "sampling_multiplier": 2, "min_steps": 500}
    hooks = {"post_step": lambda self, step: None} if in_lockstep else {}
    kind = type("Growing", (ms.MontyObjectRecognitionExperiment,), hooks)
    rows = kind(objects=["mug"], epochs=2, learner=growing, memories=[memory]).run().rows
    assert [row["status"] for row in rows] == ["failed"] * 2
    assert "learner.deletion_trigger_slope" in rows[0]["error"] and rows[0]["primary_performance"] is None


def test_layouts_do_not_pile_up_over_settings(memory):
    sizes = []
    tracemalloc.start()
    for neighbors in range(10, 16):
        ms.EvidenceLearner(memory, neighbors)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < 2 * sizes[0]


def test_a_long_search_for_symmetries_shows_its_progress(memory, monkeypatch):
    monkeypatch.setattr("monty_sim.experiments.tasks.recognise.QUIET_SECONDS", -1)
    shown = []
    experiment = ms.MontyObjectRecognitionExperiment(objects=["mug", "dice"], epochs=1, memories=[memory])
    experiment.run(progress=lambda *state: shown.append(state))
    assert ("symmetries", 2, 2) in shown


def test_a_memory_serves_as_the_model_of_a_run_and_of_a_sweep(memory, tmp_path):
    settings = {"objects": ["mug", "dice"], "epochs": 1}
    memory.save(tmp_path / "model")
    expected = ms.run(model=tmp_path / "model", **settings).rows
    assert ms.run(model=memory, out=tmp_path / "run", **settings).rows == expected
    assert ms.run(tmp_path / "run/config.yaml").rows == expected
    models = [[memory], ms.Memory({"mug": memory["mug"]})]
    rows = ms.sweep(grid={"model": models}, out=tmp_path / "sweep", **settings).rows
    assert [row["highest_evidence"] for row in rows[:2]] == [row["highest_evidence"] for row in expected]
    config, number = StoredRun(tmp_path / "sweep").source_of(3)
    assert ms.run(config, episodes=[number]).rows[0]["highest_evidence"] == rows[3]["highest_evidence"]
    assert rows[3]["most_likely_object"] == "mug"


def test_a_stored_sweep_remembers_what_its_variant_leaves_alone(memory, tmp_path):
    settings = {"objects": ["mug"], "epochs": 1, "learner.neighbors": 10, "model": memory}
    ms.sweep(grid={"variant": ["monty", "improved"]}, out=tmp_path, **settings)
    learner = StoredRun(tmp_path).source_of(1)[0].learner
    assert (learner.neighbors, learner.refine_pose) == (10, True)
