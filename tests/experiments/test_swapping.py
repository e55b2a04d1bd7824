"""Objects that are swapped with no reset."""

import csv

import pytest

import monty_sim as ms
from monty_sim.experiments.tasks.swap import Swap
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun
from monty_sim.sweeps.tasks import Queue

DISTANT, SURFACE = (f"unsupervised_inference_distinctobj_{agent}_agent" for agent in ("dist", "surf"))
NAMES = ["mug", "dice", "banana"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    model = tmp_path_factory.mktemp("swapping") / "model"
    ms.run("learn", objects=NAMES, epochs=6, out=model)
    return {"objects": NAMES, "epochs": 2, "model": model, "limits.max_matching_steps": 30}


class Watched(ms.ObjectSwappingExperiment):
    def post_step(self, step):
        episode, beliefs = step.episodes[0], step.beliefs[0][0]
        episode.data.setdefault("first", beliefs.most_likely)
        episode.data.setdefault("goals", []).extend(step.counters["num_steps"][step.goals["has_goal"]].tolist())

    def post_episode(self, episode):
        self.seen = [*getattr(self, "seen", ()), episode.data]


def test_the_learner_starts_from_its_old_belief_and_recovers(small, tmp_path):
    experiment = Watched(**small)
    rows = experiment.run(tmp_path).rows
    assert [row["primary_performance"] for row in rows] == ["correct_mlh"] * 6
    assert [row["monty_matching_step"] for row in rows] == [30] * 6
    for before, data in zip(rows, experiment.seen[1:], strict=False):
        assert data["first"].object == before["object"]
        assert data["first"].evidence == pytest.approx(before["highest_evidence"] + 0.5, abs=1.501)
    with (tmp_path / "eval_stats.csv").open() as file:
        for row, data in zip(csv.DictReader(file), experiment.seen, strict=True):
            assert min(data["goals"]) >= 7, "the timer of goals starts again"
            assert int(row["goal_states_attempted"]) == sum(step < 30 for step in data["goals"])


@pytest.mark.slow
@pytest.mark.parametrize("preset", [DISTANT, SURFACE])
def test_chosen_segments_and_hooks_give_the_rows_of_a_whole_run(small, preset):
    class OneByOne(ms.ObjectSwappingExperiment):
        def run_episode(self, episode):
            super().run_episode(episode)

    experiment = ms.ObjectSwappingExperiment(preset, **small)
    rows = experiment.run().rows
    assert experiment.run(episodes=[2, 4]).rows == [rows[2], rows[4]]
    assert experiment.run(episodes=[1]).rows == [rows[1]]
    assert OneByOne(preset, **small).run(episodes=[3]).rows == [rows[3]]
    assert Watched(preset, **small).run(episodes=[1]).rows == [rows[1]]
    with_resets = ms.run(preset, experiment="recognition", episodes=[0, 1], **small).rows
    assert with_resets[1]["highest_evidence"] != rows[1]["highest_evidence"]


def test_a_sweep_runs_each_segment_once_and_replays_it(small, tmp_path, monkeypatch):
    started, reset = [], Swap.reset
    monkeypatch.setattr(
        Swap, "reset", lambda self, room, slots: (started.append(room.episodes[0].number), reset(self, room, slots))
    )
    monkeypatch.setattr(Queue, "take", lambda self, most, take=Queue.take: take(self, lambda setting: 1))
    swept = ms.sweep(DISTANT, grid={"learner.neighbors": [10]}, out=tmp_path, **small).rows
    assert started == list(range(6))
    assert [row["highest_evidence"] for row in swept] == [
        row["highest_evidence"] for row in ms.run(DISTANT, **small).rows
    ]
    assert replay(StoredRun(tmp_path), 2, 16, lambda *_: None).frames


def test_a_failed_segment_leaves_a_fresh_learner(small):
    def fails_second(self, senses):
        self.started = getattr(self, "started", 0) + 1
        if self.started == 2 and not failed:
            failed.append(True)
            raise RuntimeError("stuck")

    failed, act = [], lambda self, senses: ms.TurnLeft.array([1.0])
    policy = type("Stuck", (ms.Policy,), {"reset": fails_second, "act": act})
    experiment = Watched(**small | {"epochs": 1, "limits.max_total_steps": 20}, policy=policy)
    assert [row["status"] for row in experiment.run().rows] == ["ok", "failed", "ok"]
    assert experiment.seen[2]["first"].evidence <= 2


def test_what_cannot_swap_is_refused_or_warned_of(small):
    with pytest.raises(ms.InputError, match="only evaluates"):
        ms.run(DISTANT, mode="train", **small)
    with pytest.warns(UserWarning, match="batch_size has no effect"):
        ms.ObjectSwappingExperiment(batch_size=4, **small)
    with pytest.raises(ms.InputError, match="ObjectSwappingExperiment"):
        ms.MontyObjectRecognitionExperiment(DISTANT, **small)
