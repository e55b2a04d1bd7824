"""A run whose model is incomplete, or was sensed in a way that it cannot match, stops with the cause."""

import json
from dataclasses import replace

import numpy as np
import pytest

import monty_sim as ms

pytestmark = pytest.mark.slow

QUICK = {"epochs": 2, "limits.max_exploratory_steps": 60}
SHOWN = {"objects": ["mug"], "epochs": 1, "limits.max_matching_steps": 5}
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def learned(folder, **settings):
    ms.run("learn", objects=["mug"], out=folder, **QUICK | settings)
    return folder


def tint(channel):
    @ms.feature(tolerance=0.05, name="tint")
    def tint(patch):
        return patch.rgba[:, :, channel].mean() / 255

    return {"features": [tint]}


@pytest.fixture(scope="module")
def red(tmp_path_factory):
    return learned(tmp_path_factory.mktemp("red"), sensing=tint(0))


def test_another_version_of_a_feature_is_refused_wherever_the_model_goes(red):
    memory = ms.Memory.load(red)
    for use in (
        lambda: ms.run(model=red, sensing=tint(2), **SHOWN),
        lambda: ms.run(model=ms.Memory(dict(memory)), sensing=tint(2), **SHOWN),
        lambda: ms.run("learn", model=red, sensing=tint(2), objects=["dice"], **QUICK),
        lambda: ms.EvidenceLearner(memory, sensing=tint(2)),
        lambda: ms.recognise(ms.tabletop(count=1)[0], memory, **tint(2)),
    ):
        with pytest.raises(ms.InputError, match="'mug' was learned with another version of the feature tint"):
            use()


def test_a_tidied_feature_and_another_patch_are_accepted(red):
    @ms.feature(tolerance=0.1, name="tint")
    def tidied(patch):
        return np.sum(patch.rgba[..., 0] / 255) / patch.depth.size

    settings = {"sensing": {"features": [tidied]}, "agent.patch.resolution": [32, 32]}
    assert ms.run(model=red, **settings, **SHOWN).summary["correct_percent"] == 100


def test_a_feature_of_shape_is_told_from_another(tmp_path):
    def relief(factor):
        @ms.feature(tolerance=0.001, name="relief")
        def relief(patch):
            return factor * patch.points[..., 2].std()

        return {"features": [relief]}

    with pytest.raises(ms.InputError, match="another version of the feature relief"):
        ms.run(model=learned(tmp_path, sensing=relief(1)), sensing=relief(2), **SHOWN)


@pytest.mark.parametrize(("then", "now"), [("3d", "2d"), ("2d", "3d")])
def test_another_kind_of_module_is_refused(tmp_path, then, now):
    model = learned(tmp_path, sensing={"kind": then})
    with pytest.raises(ms.InputError, match=f"learned with sensing.kind={then}, which percepts of sensing.kind={now}"):
        ms.run(model=model, sensing={"kind": now}, **SHOWN)
    assert ms.run(model=model, sensing={"kind": then}, **SHOWN).summary["failed_episodes"] == 0


def test_a_learner_alone_takes_its_kind_from_its_memory(tmp_path):
    memory = ms.Memory.load(learned(tmp_path, sensing={"kind": "2d"}))
    assert ms.EvidenceLearner(memory).evidence == {"mug": -np.inf}
    with pytest.raises(ms.InputError, match=r"sensing\.kind=2d"):
        ms.EvidenceLearner(memory, sensing={"kind": "3d"})


def test_learning_without_labels_keeps_the_record_too(tmp_path):
    limits = {"max_total_steps": 200}
    ms.run("surf_agent_unsupervised_10distinctobj", objects=["mug"], epochs=1, limits=limits, out=tmp_path)
    assert [graph.sensing.kind for graph in ms.Memory.load(tmp_path).values()] == ["3d"]


def test_an_older_model_has_its_kind_inferred_and_its_features_trusted(red, tmp_path):
    with np.load(red / "model.npz") as file:
        [[entry]] = json.loads(file["index"].item())
        del entry["sensing"]
        np.savez(tmp_path / "model.npz", **dict(file) | {"version": 2, "index": json.dumps([[entry]])})
    assert ms.run(model=tmp_path, sensing=tint(0), **SHOWN).rows == ms.run(model=red, sensing=tint(0), **SHOWN).rows
    with pytest.raises(ms.InputError, match=r"sensing\.kind=3d"):
        ms.run(model=tmp_path, sensing=tint(0) | {"kind": "2d"}, **SHOWN)


def test_a_graph_made_by_hand_claims_nothing(red, tmp_path):
    ms.Memory({"mug": replace(ms.Memory.load(red)["mug"], sensing=None)}).save(tmp_path)
    assert ms.Memory.load(tmp_path)["mug"].sensing is None


def test_a_parent_needs_a_channel_for_each_input(tmp_path):
    model = learned(tmp_path, modules=[{}, {}])
    with pytest.raises(ms.InputError, match="module 1's model holds no input from module 0"):
        ms.run(model=model, modules=[{}, {"inputs": [0]}], **SHOWN)


def test_a_pretraining_that_fails_in_part_is_never_used():
    @ms.feature()
    def picky(patch):
        return patch.depth[0, 999 if patch.rgba[32, 32, 0] > 150 > patch.rgba[32, 32, 2] else 0]

    settings = SHOWN | {"objects": ["dice", "banana"], "sensing": {"features": [picky]}, "pretraining.settings": QUICK}
    experiment = ms.MontyObjectRecognitionExperiment(**settings)
    for attempt in (experiment.run, experiment.run, lambda: ms.run(**settings)):
        with pytest.raises(ms.InputError, match=r"pretraining failed on \w+, .* picky .* IndexError"):
            attempt()


def test_an_object_that_pretraining_cannot_load_or_sense_stops_the_evaluation(tmp_path):
    (tmp_path / "torn.obj").write_text("v 0 0 0\nf 1 2 3\n")
    with pytest.raises(ms.InputError, match="pretraining failed on torn"):
        ms.run(folders=[tmp_path], pretraining={"objects": ["mug", "torn"], "settings": QUICK}, **SHOWN)
    with pytest.raises(ms.InputError, match="never sensed mug"):
        ms.run(pretraining={"settings": QUICK | {"positions": [[0, 1.5, 5]]}}, **SHOWN)


def test_pretraining_takes_the_agents_patch():
    def nodes(**settings):
        return ms.MontyObjectRecognitionExperiment(**SHOWN, **settings, pretraining={"settings": QUICK}).memories[0]

    wide, own, usual = nodes(agent={"patch": {"zoom": 4}}), nodes(modules=[{"patch": {"zoom": 4}}]), nodes()
    assert np.array_equal(wide["mug"].location, own["mug"].location)
    assert not np.array_equal(wide["mug"].location, usual["mug"].location)


@pytest.mark.parametrize("name", ["mug", "thing"])
@pytest.mark.parametrize("preset", ["base_config_10distinctobj_dist_agent", "base_infer_cows_small_monolithic"])
def test_montys_presets_run_on_their_objects_or_stop(tmp_path, preset, name):
    (tmp_path / f"{name}.obj").write_text(TETRAHEDRON)
    with pytest.raises(ms.InputError, match=r"the folders lack .* objects=null"):
        ms.run(preset, folders=[tmp_path])


def test_the_remedy_for_other_objects_works(tmp_path):
    (tmp_path / "thing.obj").write_text(TETRAHEDRON)
    rows = ms.run("only_surf_agent_training_10obj", folders=[tmp_path], objects=None, **QUICK).rows
    assert {(row["object"], row["status"]) for row in rows} == {("thing", "ok")}
    with pytest.raises(ms.InputError, match="the folders lack bowl,"):
        ms.run("only_surf_agent_training_10obj", folders=[tmp_path], objects=["thing", "bowl"])
