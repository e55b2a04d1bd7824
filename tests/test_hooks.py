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
