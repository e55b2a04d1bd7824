"""Surveys: their scenes, their answers and the scores of those, and what is stored."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.metrics.answers import judged
from monty_sim.results.summary import RunTally
from monty_sim.survey.scene_map import SceneMap
from tests.commands import monty_sim
from tests.worlds import LIBRARY

NAMES = ["mug", "dice", "banana", "strawberry"]
SMALL = {"objects": NAMES, "epochs": 2, "survey.count": 3}


def vertices(at):
    mesh, rest = at.object.at_scale(at.scale)
    return Rotation.from_quat(at.rotation, scalar_first=True).apply(mesh.vertices * rest) + at.position


@pytest.mark.parametrize(("count", "scale"), [(1, 1), (5, 1), (30, 0.5)])
def test_objects_apart_keep_a_gap_and_start_in_view(count, scale):
    world = ms.SurveyExperiment(objects=NAMES, scale=scale, survey={"count": count}).episode(3).world
    clouds, eye = [vertices(at) for at in world.scene], world.state["agent_id_0"].position
    assert len(clouds) == count
    for a, b in itertools.combinations(clouds, 2):
        assert np.maximum(a.min(axis=0) - b.max(axis=0), b.min(axis=0) - a.max(axis=0)).max() > 0.0199 * scale
    offsets = np.vstack(clouds) - eye
    assert (np.abs(offsets[:, :2]).max(axis=1) < -offsets[:, 2]).all()


def test_objects_rest_on_the_table_or_on_each_other_and_some_touch():
    gaps, lows = [], []
    for number in range(4):
        *objects, table = (
            ms.SurveyExperiment("survey_table", objects=NAMES, survey={"count": 8}).episode(number).world.scene
        )
        clouds = [vertices(at) for at in objects]
        lows += [cloud[:, 1].min() - table.position[1] for cloud in clouds]
        gaps += [KDTree(a).query(b)[0].min() for a, b in itertools.combinations(clouds, 2)]
    assert min(lows) > -1e-4 and np.median(lows) < 1e-4 and min(gaps) < 0.003


@pytest.mark.parametrize("preset", ["survey", "survey_table"])
def test_a_survey_names_and_places_what_it_knows_and_calls_the_rest_unknown(preset):
    experiment = ms.SurveyExperiment(preset, **SMALL, survey={"unknown": 1})
    results = experiment.run()
    assert [results.summary[f"{key}_percent"] for key in ("found", "right_answers", "unknown_named")] == [100, 100, 0]
    for row in results.rows:
        episode, answers = (
            experiment.episode(row["episode"]),
            [a for a in results.answers if a["episode"] == row["episode"]],
        )
        assert {each["true_object"] for each in answers if each["object"] is None} == set(episode.data["unknown"])
        places = {at.object.name: at.position for at in episode.world.scene}
        for each in (each for each in answers if each["object"]):
            assert (
                np.linalg.norm([each[f"position_{axis}"] for axis in "xyz"] - np.array(places[each["object"]])) < 0.02
            )


def test_answers_are_scored_by_name_and_add_s_and_once_each():
    scene = ms.Scene(ms.Placement(LIBRARY[name], (0.3 * index, 0, 0)) for index, name in enumerate([*NAMES, "bowl"]))

    def answer(name, index, lift=0.0):
        position = np.array([0.3 * index, lift, 0])
        return ms.Answer(name, np.array([0.3 * index, 0, 0]), *((np.eye(3), position) if name else ()))

    given = [
        answer("mug", 0),
        answer("mug", 0),
        answer("dice", 1, 0.05),
        answer("mug", 3),
        answer(None, 4),
        answer(None, 2),
    ]
    row, rows = judged(given, scene, {"mug", "dice", "banana"})
    assert [each["is_right"] for each in rows] == [True, False, False, False, True, False]
    assert [each["true_object"] for each in rows] == ["mug", "mug", "dice", "strawberry", "bowl", "banana"]
    assert rows[0]["add_s"] == 0 and 0.03 < rows[2]["add_s"] < 0.05 and row["missed"] == "dice banana"
    tally, common = RunTally(), {"episode": 0, "object": "", "error": "", "monty_step": 1, "monty_matching_step": 1}
    tally.add(common | row | {"status": "ok"})
    tally.add(common | dict.fromkeys(row) | {"status": "failed", "object_count": 2, "unknown_objects": 1})
    assert [tally.summary()[f"{key}_percent"] for key in ("found", "right_answers", "unknown_named")] == [25, 25, 50]


class Logging(ms.SurveyExperiment):
    def post_step(self, step):
        for episode, actions, position in zip(step.episodes, step.actions, step.positions, strict=True):
            episode.row.setdefault("moves", []).append((list(actions), position.tolist()))


@pytest.mark.parametrize(("step", "roughness"), [(0.0, 1.0), (0.002, 1.5), (0.004, 1.8)])
def test_a_rough_graph_may_fit_its_object_less_well(step, roughness):
    """Nodes that face up lie in a row, every other one a step higher."""
    count, turn = 16, np.eye(3)[[2, 0, 1]]
    places = np.c_[0.005 * np.arange(count), np.zeros(count), step * (np.arange(count) % 2)]
    graph = ms.Graph(places, [turn] * count, [1] * count, np.zeros((count, 3)), np.zeros((count, 2)))
    surveyor = ms.Surveyor(SceneMap(places, places, 0.004, None, np.eye(3), np.ones((count, 3), bool)), {"it": graph})

    def accepts(part, share):
        misfit = dict.fromkeys(surveyor.limits, 0.0) | {part: share * surveyor.limits[part]}
        return surveyor.accepts(ms.Answer("it", places[0], np.eye(3), np.zeros(3), 1.0, misfit))

    for part, most in {"unexplained": roughness, "height": roughness, "absent": 1.0, "chroma": 1.0}.items():
        assert accepts(part, most - 0.01) and not accepts(part, most + 0.01)


@pytest.mark.parametrize(
    ("mapped", "faces_us", "is_accepted"), [(100, 1, True), (90, 1, True), (70, 1, False), (70, -1, True)]
)
def test_a_name_needs_the_map_to_hold_what_would_have_shown(mapped, faces_us, is_accepted):
    """So a piece of a small object does not pass for a large one whose rest lies outside the views."""
    places, turn = 0.005 * np.arange(100)[:, None] * [1, 0, 0], faces_us * np.eye(3)[[2, 0, 1]]
    graph = ms.Graph(places, [turn] * 100, [1] * 100, np.zeros((100, 3)), np.zeros((100, 2)))
    seen = SceneMap(places[:mapped], places[:mapped], 0.004, None, np.eye(3), np.ones((mapped, 3), bool))
    surveyor = ms.Surveyor(seen, {"it": graph})
    answer = ms.Answer("it", places[0], np.eye(3), np.zeros(3), 1.0, dict.fromkeys(surveyor.limits, 0.0))
    assert surveyor.accepts(answer) == is_accepted


def test_scrambled_semantic_ids_change_no_action_and_no_answer():
    class Scrambled(Logging):
        def pre_episode(self, episode):
            *objects, table = episode.world.scene
            episode.world = episode.world.with_scene(ms.Scene([*(replace(at, semantic_id=7) for at in objects), table]))

        def pre_step(self, step):
            ids = step._workspace.batch._arrays.scenes["semantic_id"]
            ids[:] = np.random.default_rng(len(step)).integers(0, 5, ids.shape)

    plain, scrambled = (kind("survey_table", **SMALL).run() for kind in (Logging, Scrambled))
    assert plain.rows == scrambled.rows and plain.answers == scrambled.answers and len(plain.rows[0]["moves"]) > 60


def test_rows_depend_neither_on_the_batch_nor_on_the_threads(monkeypatch):
    settings = SMALL | {"epochs": 3, "sensing.depth_noise": 0.0005}
    whole = ms.run("survey", **settings)
    monkeypatch.setattr("monty_sim.threads.thread_count", lambda: 1)
    single, last = ms.run("survey", **settings, batch_size=1), ms.run("survey", **settings, episodes=[2])
    assert (whole.rows, whole.answers) == (single.rows, single.answers) and whole.rows[2:] == last.rows


def test_a_scene_of_ones_own_may_be_empty():
    class Bare(ms.SurveyExperiment):
        def pre_episode(self, episode):
            episode.world = episode.world.with_scene(ms.Scene(episode.world.scene.placements[: episode.number]))

    assert [(row["object_count"], row["found"], row["status"]) for row in Bare(**SMALL).run().rows] == [
        (0, 0, "ok"),
        (1, 1, "ok"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"agents": [{"kind": "surface"}]}, {"agents": [{}, {"kind": "surface"}]}, {"variant": "monty"}]
)
def test_any_agents_and_variant_can_survey(settings):
    assert ms.run("survey", **SMALL | settings).summary["found_percent"] == 100


class Lowest(ms.Surveyor):
    def __init__(self, seen, memory, refused):
        super().__init__(seen, memory)
        self.refused = refused

    def choose(self, clumps, answers):
        return int(np.argmin([self.seen.points[each, 1].mean() for each in clumps]))

    def accepts(self, answer):
        return answer.object != self.refused and super().accepts(answer)


def test_a_surveyor_of_ones_own_chooses_the_order_and_the_names():
    results = ms.run(
        "survey", objects=NAMES, epochs=1, survey={"name": Lowest, "args": {"refused": "dice"}, "count": 4}
    )
    assert results.rows[0]["missed"] == "dice" and len(results.answers) == 4
    assert results.answers[0]["place_y"] < results.answers[-1]["place_y"] - 0.03


@pytest.mark.parametrize(("fault", "cause"), [(lambda: 1 / 0, "ZeroDivisionError"), (list, "must yield some of")])
def test_a_surveyors_fault_fails_only_its_episode(fault, cause):
    class Faulty(ms.Surveyor):
        def survey(self):
            answer = yield self.seen.clumps(np.arange(len(self.seen.points)))[0]
            if answer.object == "mug":
                yield np.array(fault(), int)
            return [answer]

    rows = ms.run("survey", objects=NAMES, epochs=6, survey={"name": Faulty, "count": 1}).rows
    assert {row["object"] == "mug" for row in rows} == {True, False}
    assert all(cause in row["error"] if row["object"] == "mug" else row["found"] == 1 for row in rows)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"survey.count": 201}, "less than or equal to 200"),
        ({"survey.unknown": 4}, "a scene has 3 different objects"),
        ({"survey.layout": "shelf"}, "'apart' or 'table'"),
        ({"survey.name": "other"}, "unknown surveyor"),
        ({"survey.args": {"limits": {"hieght": 1}}}, "did you mean 'height'"),
        ({"distractors": 2}, "distractors concerns one target"),
        ({"motion.turn": [0, 1, 0]}, "motion concerns one target"),
        ({"learner.check_views": False}, "by learner.check_views, which is off"),
        ({"mode": "train"}, "only evaluates"),
        (
            {"model": ms.Memory({"mug": ms.Graph(np.eye(3), [np.eye(3)] * 3, [1] * 3, np.eye(3), np.ones((3, 2)))})},
            "too large",
        ),
    ],
)
def test_a_survey_that_cannot_be_run_is_refused(settings, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.run("survey", **SMALL | settings)


def test_answers_are_stored_and_only_a_surveys_are_replaced(tmp_path):
    stored = ms.run("survey", **SMALL, out=tmp_path)
    assert stored.answers == ms.run("survey", **SMALL).answers and len(stored.answers) == 6
    assert ms.run(objects=NAMES, epochs=1, out=tmp_path, overwrite=True).answers == []
    (tmp_path / "answers.csv").write_text("mine\n1\n")
    assert ms.run(objects=NAMES, epochs=1, out=tmp_path, overwrite=True).answers == []
    assert (tmp_path / "answers.csv").read_text() == "mine\n1\n"


@pytest.mark.slow
def test_a_sweep_of_surveys_is_compared_resumed_replayed_and_reported(tmp_path):
    def stop(what, done, total):
        if what == "sweep" and done == 3:
            raise KeyboardInterrupt

    arguments = {"grid": {"survey.layout": ["apart", "table"], "seed": [0, 1]}, **SMALL}
    with pytest.raises(KeyboardInterrupt):
        ms.sweep("survey", **arguments, out=tmp_path / "a", progress=stop)
    resumed, whole = ms.sweep(out=tmp_path / "a", resume=True), ms.sweep("survey", **arguments, out=tmp_path / "b")
    assert resumed.summary["resumed_episodes"] == 3 and (resumed.rows, resumed.answers) == (whole.rows, whole.answers)
    assert {each["episode"] for each in whole.answers} == set(range(8))
    assert whole.comparison_table[0][1:3] == ["Found %", "Right answers %"]
    assert whole.summary["comparison"][0]["found_percent"] == 100 > whole.summary["comparison"][0]["found_percent_low"]
    page = ms.report(whole, episodes=[7]).html
    assert 'id="surveys"' in page and 'class="answers"' in page and "No replay" not in page
    assert "Objects found" in monty_sim("run", "b", "--episode", "7", "--out", "again", cwd=tmp_path).stdout
