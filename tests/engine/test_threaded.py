"""Threads that go on working while the runner scores and admits episodes."""

import csv
import pickle
import threading

import pytest

import monty_sim as ms
from monty_sim.engine.threaded import ThreadedWorkspace
from monty_sim.engine.workspace import Workspace

SHORT = {"objects": ["mug", "dice"], "epochs": 9, "limits.max_matching_steps": 8}
SHORT |= {"positions": [(0, 1.5, 0), (0, 1.5, 0.01), (0, 1.5, 5)]}  # From the last, nothing is in view.


@pytest.fixture(scope="module")
def settings():
    learning = ms.MontySupervisedObjectPretrainingExperiment(objects=SHORT["objects"], epochs=2)
    learning.train()
    return SHORT | {"memories": learning.memories}


@pytest.fixture
def use_threads(monkeypatch):
    return lambda count: monkeypatch.setattr("monty_sim.threads.thread_count", lambda: count)


def montys_rows(folder):
    with (folder / "eval_stats.csv").open() as file:
        return [row | {"time": None} for row in csv.DictReader(file)]


def working():
    return [thread for thread in threading.enumerate() if thread.name == "monty-sim"]


class Crowded(ms.MontyObjectRecognitionExperiment):
    """Later scenes are larger than any before, and some worlds are only read."""

    def pre_episode(self, episode):
        if episode.number % 6 == 1:
            target = episode.target
            others = [ms.Placement(target.object, (0, 9, 0), semantic_id=9)] * (episode.number // 6)
            episode.world = episode.world.with_scene(ms.Scene([target, *others]))


@pytest.mark.parametrize("size", [2, 7, 64])
def test_the_tables_do_not_depend_on_the_threads_or_on_who_builds_the_worlds(settings, use_threads, tmp_path, size):
    use_threads(1)
    alone = ms.MontyObjectRecognitionExperiment(**settings, batch_size=1).run(tmp_path / "alone")
    assert [row["status"] for row in alone.rows[:6]] == ["ok"] * 4 + ["failed"] * 2
    use_threads(4)
    assert Crowded(**settings, batch_size=size).run(tmp_path / "threaded").rows == alone.rows
    assert montys_rows(tmp_path / "threaded") == montys_rows(tmp_path / "alone") and not working()


def test_no_world_is_built_unless_it_is_read(settings, monkeypatch, tmp_path):
    experiment = ms.MontyObjectRecognitionExperiment(**settings)
    episode = pickle.loads(pickle.dumps(experiment.episode(3)))
    assert episode.world is episode.world and episode.target.position == (0, 1.5, 0.01)
    monkeypatch.setattr(ms.Environment, "_changed", lambda *_, **__: 1 / 0)
    assert len(experiment.run(tmp_path).rows) == 18


def test_a_slow_episode_holds_up_no_other(settings, use_threads, monkeypatch):
    use_threads(2)
    go_on, last_began = Workspace._go_on, threading.Event()

    def first_waits_for_last(self, share, slots):
        number = self.episodes[share.item()].number
        if number == 17:
            last_began.set()
        assert number or last_began.wait(60)
        return go_on(self, share, slots)

    monkeypatch.setattr(Workspace, "_go_on", first_waits_for_last)
    rows = ms.MontyObjectRecognitionExperiment(**settings, batch_size=3).run().rows
    assert [row["episode"] for row in rows] == list(range(18))


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("most_hypotheses", [10**7, 1])
def test_episodes_that_share_a_room_give_their_own_rows(settings, use_threads, monkeypatch, count, most_hypotheses):
    """Rooms grow, stints end in mid-episode, and under the low limit some episodes fail and lose their room."""
    settings = settings | {"limits.max_matching_steps": 14, "learner.deletion_trigger_slope": -2.0, "epochs": 15}
    settings |= {"learner.burst_trigger_slope": 3.0}
    monkeypatch.setattr("monty_sim.learner.state.MOST_HYPOTHESES", most_hypotheses)
    monkeypatch.setattr("monty_sim.learner.state.MOST_STEPS_WORTH", 1)
    alone = ms.MontyObjectRecognitionExperiment(**settings, batch_size=1).run().rows
    assert any("hypotheses" in (row["error"] or "") for row in alone) == (most_hypotheses == 1)
    use_threads(count)
    for time_slice in (10**9, 10**6):
        monkeypatch.setattr("monty_sim.engine.workspace.TIME_SLICE", time_slice)
        assert ms.MontyObjectRecognitionExperiment(**settings).run().rows == alone


def test_a_fault_on_a_thread_is_raised_and_ends_them_all(settings, use_threads, monkeypatch):
    use_threads(3)
    monkeypatch.setattr(Workspace, "_go_on", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ms.MontyObjectRecognitionExperiment(**settings).run()
    assert not working()


@pytest.mark.parametrize(("count", "kind"), [(1, Workspace), (2, ThreadedWorkspace)])
def test_ctrl_c_keeps_the_rows_that_had_finished(settings, use_threads, monkeypatch, tmp_path, count, kind):
    use_threads(count)
    run = kind.run

    def interrupted(self, chosen):
        while not self.progress["done"][chosen[:4]].all():
            run(self, chosen[~self.progress["done"][chosen]] if kind is Workspace else chosen)
        raise KeyboardInterrupt

    monkeypatch.setattr(kind, "run", interrupted)
    monkeypatch.setattr("monty_sim.engine.runner.PARTING_SECONDS", 60)
    with pytest.raises(KeyboardInterrupt) as raised:
        ms.MontyObjectRecognitionExperiment(**settings).run(tmp_path)
    assert raised.type is KeyboardInterrupt and not working()
    assert [row["primary_target_object"] for row in montys_rows(tmp_path)[:4]] == ["mug", "dice"] * 2


def test_large_rooms_for_hypotheses_give_the_same_rows(settings, monkeypatch):
    usual = ms.MontyObjectRecognitionExperiment(**settings).run().rows
    monkeypatch.setattr("monty_sim.learner.state.SPARSE_BYTES", 1)
    assert ms.MontyObjectRecognitionExperiment(**settings).run().rows == usual
