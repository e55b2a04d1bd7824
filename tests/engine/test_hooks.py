import copy
import pickle

import numpy as np
import pytest

import monty_sim as ms

SMALL = {"objects": ["mug", "dice"], "epochs": 2, "collection": {"steps": 3, "torch": False}}


class Logged(ms.DataCollectionExperiment):
    def __init__(self, **settings):
        super().__init__(**SMALL | settings)
        self.log = []

    def pre_epoch(self, epoch):
        self.log.append(f"[{epoch}")

    def post_epoch(self, epoch):
        self.log.append(f"{epoch}]")

    def pre_episode(self, episode):
        self.log.append(f"({episode.number}")

    def post_episode(self, episode):
        self.log.append(f"{episode.number})")
        if episode.number:
            episode.row["frames"] = len(episode.data["arrays"]["patch.depth"])

    def post_step(self, step):
        self.log.append("".join(str(count) for count in step.counters["monty_step"]))


class Serial(Logged):
    def run_episode(self, episode):
        self.log.append("alone")
        super().run_episode(episode)


def test_hooks_when_episodes_run_together(tmp_path):
    experiment = Logged()
    rows = experiment.run(tmp_path).rows
    assert " ".join(experiment.log) == "[0 (0 (1 [1 (2 (3 1111 2222 3333 0) 1) 0] 2) 3) 1]"
    assert [row["frames"] for row in rows] == [None, 3, 3, 3]


def test_a_batch_of_one_has_montys_order():
    single, serial = Logged(batch_size=1), Serial()
    assert single.run().rows == serial.run().rows
    assert " ".join(single.log) == "[0 (0 1 2 3 0) (1 1 2 3 1) 0] [1 (2 1 2 3 2) (3 1 2 3 3) 1]"
    assert [entry for entry in serial.log if entry != "alone"] == single.log and serial.log.count("alone") == 4


class Unlucky(ms.Policy):
    def act(self, senses):
        draws = np.array([generator.random() for generator in senses.generators])
        if (draws < 0.2).any():
            raise RuntimeError("bad luck")
        return ms.TurnLeft.array(draws)


def test_a_policy_that_raises_fails_only_its_own_episodes(tmp_path):
    settings = SMALL | {"epochs": 6, "policy": Unlucky}
    together = ms.run("data_collection", out=tmp_path / "a", **settings).rows
    assert together == ms.run("data_collection", out=tmp_path / "b", batch_size=1, **settings).rows
    assert {row["error"] for row in together} == {None, "RuntimeError: bad luck"}
    assert 'raise RuntimeError("bad luck")' in (tmp_path / "a/tracebacks.txt").read_text()


def test_policies_cannot_see_ground_truth():
    class Peeking(ms.Policy):
        def act(self, senses):
            senses.render("patch", ["semantic"])

    assert "ground truth" in ms.run("data_collection", policy=Peeking, **SMALL).rows[0]["error"]


def test_the_base_is_abstract():
    with pytest.raises(TypeError, match="abstract"):
        ms.MontyExperiment()


class Raising(ms.Procedure):
    def step(self, observations, state):
        raise RuntimeError("mine")


class Silent(ms.Procedure):
    def step(self, observations, state):
        pass


class Clumsy(ms.Procedure):
    def step(self, observations, state):
        return ms.Decision(["left"]), self


@pytest.mark.parametrize(
    ("procedure", "error"), [(Raising, "RuntimeError: mine"), (Silent, "TypeError"), (Clumsy, "InputError")]
)
def test_a_faulty_procedure_fails_its_episodes(procedure, error):
    rows = ms.run("data_collection", positioning=[{"name": procedure}], **SMALL).rows
    assert [row["error"][: len(error)] for row in rows] == [error] * 4


@pytest.mark.parametrize("after", [[], [{"name": Raising}]])
def test_a_fault_in_the_built_in_positioning_is_raised(monkeypatch, after):
    monkeypatch.setattr(ms.GetGoodView, "_plan", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ms.run("data_collection", positioning=[{"args": {"sensor_id": "view_finder"}}, *after], **SMALL)


ONE = {"objects": ["mug", "dice"], "epochs": 1}
EDITS = [
    "step.percepts['location'] += 1",
    "step.percepts[0, 0]['hsv'].fill(0.25)",
    "step.percepts[0, 0]['on_object'] = False",
    "step.positions.fill(0)",
    "np.asarray(step.rotations)[0] = 0",
    "step.slots[0] = 1",
    "step.goals['has_goal'] = True",
    "step.counters['monty_step'][0] = 0",
    "step.counters['monty_step'] = 0",
    "step.sensor_poses('patch')[0][:] = 0",
    "step.object_poses[0][0, 0, 1] = 0",
    "step.render('patch')['depth'][:] = 0",
    "step.actions[0] = []",
    "step.actions[0].append(ms.TurnLeft(5))",
    "step.beliefs[0][0].evidence['mug'] = 0",
    "step.beliefs[0][0].hypotheses['mug'].evidence[:] = 0",
    "step.beliefs[0][0].hypotheses['mug'].location[:] = 0",
]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_could_have_no_effect_is_an_error(edit):
    class Editing(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            exec(edit, globals(), {"step": step})

    with pytest.raises(ValueError, match="read-only"):
        Editing(**ONE).run()


def test_what_a_hook_reads_can_be_copied_and_pickled():
    kept = []

    class Keeping(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            kept.extend([step.actions, step.beliefs[0][0].evidence])

    Keeping(**ONE).run()
    assert pickle.loads(pickle.dumps(kept)) == copy.deepcopy(kept) == kept and kept[0][0]


class Nodding(ms.Policy):
    def act(self, senses):
        return ms.LookUp.array(np.where(senses.counters["monty_step"] % 2, 3.0, -3.0))


class Following(Nodding):
    follows_goals = True


class Reading(Nodding):
    def act(self, senses):
        self.goals = senses.goals
        return super().act(senses)


class Tracking(ms.MontyObjectRecognitionExperiment):
    def post_step(self, step):
        for episode, *now in zip(step.episodes, step.positions, step.goals[:, 0], step.percepts[:, 0], strict=True):
            episode.data.setdefault("steps", []).append(now)

    def post_episode(self, episode):
        self.tracks = [*getattr(self, "tracks", ()), episode.data["steps"]]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_policy_that_follows_goals_jumps_to_each_and_back_from_a_miss():
    experiment, jumps, misses = Tracking(policy=Following, epochs=2), 0, 0
    rows = experiment.run().rows
    for steps in experiment.tracks:
        for (start, goal, _), (landing, _, percept), (after, _, _) in zip(steps, steps[1:], steps[2:], strict=False):
            if goal["has_goal"]:
                jumps, misses = jumps + 1, misses + (not percept["on_object"])
                np.testing.assert_allclose(landing, goal["goal_location"])
                np.testing.assert_allclose(after, landing if percept["on_object"] else start)
    assert jumps > misses > 0
    assert rows == ms.run(policy=Following, epochs=2, batch_size=1).rows


class Pointing(ms.Learner):
    def step(self, senses):
        return [ms.Guess("mug", goal=ms.Goal((0, 1.5, -0.2), (0, 0, 1)))] * len(senses)


@pytest.mark.parametrize("learner", ["evidence", Pointing])
def test_a_run_says_so_if_nothing_follows_its_goals(learner):
    with pytest.warns(UserWarning, match="the policy Nodding never went to them.*follows_goals"):
        ms.run(policy=Nodding, learner=learner, limits={"max_total_steps": 60}, **ONE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{"policy": Reading}, {"policy": Nodding, "learner.goals": False}])
def test_goals_that_are_read_or_off_bring_no_warning(settings):
    assert ms.run(limits={"max_total_steps": 60}, **ONE | settings).summary["failed_episodes"] == 0


def test_a_subclass_stores_the_kind_of_experiment_that_it_ran(tmp_path):
    class Mine(ms.MontyGeneralizationExperiment):
        pass

    rows = Mine("recognise", **ONE).run(tmp_path).rows
    assert ms.run(tmp_path / "config.yaml").rows == rows
