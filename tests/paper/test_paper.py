import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

import monty_sim as ms
from monty_sim.cli.paper import paper
from monty_sim.config.presets import SIMILAR, YCB_77
from monty_sim.experiments.pretrained import pretraining_config
from monty_sim.paper import figures, measures, study
from monty_sim.paper.study import Run, Study, sample
from monty_sim.reports.stored import StoredRun
from monty_sim.results.tables import read_table
from tests.commands import ROOT

BLUE = "dist_agent_1lm_randrot_14_noise_all_color_clamped"
SPARSE = {"objects": ["mug", "dice"], "pretraining.settings": {"learning.distance": 0.01, "epochs": 6}}


def test_the_presets_are_the_papers():
    config = ms.load_config(BLUE)
    assert (config.epochs * len(config.objects), config.rotations, config.sensing.hsv_noise) == (1078, "random", 0.1)
    assert (config.learner.burst_sampling, config.policy.name, config.learner.goals) == (False, "random_walk", True)
    assert not pretraining_config(config).sensing.transforms
    config = ms.load_config("surf_agent_1lm_randrot_noise_10simobj")
    assert (config.objects, config.pretraining.objects, config.epochs) == (SIMILAR, YCB_77, 5)
    assert (config.sensing.location_noise, config.sensing.hsv_noise) == (0.002, 0)
    config = ms.load_config("dist_agent_16lm_randrot_noise")
    assert (len(set(pretraining_config(config).agent.patch_offsets)), config.learner.match_count) == (16, 2)
    assert pretraining_config(ms.load_config("dist_agent_1lm_randrot_nohyp_8rot_trained")).epochs == 8


def test_uniform_colour():
    seen = []

    class Watched(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            seen.extend(step.percepts[step.percepts["valid"]]["hsv"])

    Watched(BLUE, **SPARSE, limits={"max_total_steps": 5}).run(episodes=[0])
    np.testing.assert_allclose(np.unique(seen, axis=0), [[0.667, 1, 1]], atol=1e-6)


def test_a_sample_is_spread_and_grows_into_the_whole():
    assert sorted(sample(7, 5, None)) == list(range(35)) == sorted(sample(7, 5, 99))
    assert sample(7, 5, 20)[:7] == sample(7, 5, 7)
    assert [len({each % 7 for each in sample(7, 5, 7)}), len({each // 7 for each in sample(7, 5, 7)})] == [7, 5]


def test_distances_in_closed_form():
    assert measures.chamfer_distance(np.zeros((1, 3)), np.array([[1.0, 0, 0], [3, 0, 0]])) == 1 + 2
    evidence = {"a": (9, 8, 6), "b": (0, 20, 0), "c": (1, 5, 5)}
    rows = [{"object": name, "evidence": dict(zip("abc", each, strict=True))} for name, each in evidence.items()]
    names, distances = figures.evidence_distances(Run("run", rows, 3, 3))
    assert (names, (8 * distances).tolist()) == (list("abc"), [[0, 3, 7], [3, 0, 2], [7, 2, 0]])


def test_updates_are_the_hypotheses_above_the_cutoff_before_each_matched_step():
    before = {}

    class Counted(measures.Work):
        def pre_step(self, step):
            evidence = np.concatenate([each.evidence for each in step.beliefs[0][0].hypotheses.values()])
            before[step.counters["lm_step"][0]] = (evidence >= 0.2 * evidence.max(initial=0)).sum()

    (row,) = Counted("dist_agent_1lm_randrot", **SPARSE).run(episodes=[0]).rows
    assert row["hypothesis_updates"] == sum(before[count] for count in range(row["lm_step"])) > 1000
    assert 300 < row["flops"] / row["hypothesis_updates"] < 2000
    (row,) = measures.FinalEvidence("dist_agent_1lm_randrot", **SPARSE).run(episodes=[0]).rows
    assert max(row["evidence"].values()) == pytest.approx(row["highest_evidence"], abs=1e-3)


@pytest.fixture
def scans(tmp_path, monkeypatch):
    for name in ("start", "stop_on_interrupt"):  # They change the whole process.
        monkeypatch.setattr(f"monty_sim.cli.common.{name}", lambda _: None)
    (folder := tmp_path / "scans").mkdir()
    trimesh.creation.box([0.05, 0.06, 0.08]).export(folder / "brick.stl")
    return folder


@pytest.fixture
def ran(monkeypatch):
    """The numbers of the episodes that each run has been asked for."""
    asked, execute = [], study.execute
    monkeypatch.setattr(study, "execute", lambda *given: asked.append(given[1]) or execute(*given))
    return asked


@pytest.mark.slow
def test_the_command_draws_resumes_and_refuses(scans, ran, tmp_path, monkeypatch, capsys):
    options, stored = {"objects": [scans], "out": tmp_path / "out"}, tmp_path / "out/rows/dist_agent_1lm_randrot"
    with pytest.raises(ms.InputError, match="the folders lack the paper's mug, bowl"):
        paper([8], **options)
    monkeypatch.setattr("monty_sim.paper.study.DISTINCT", ["brick"])
    paper([8], episodes=1, **options)
    paper([8], episodes=2, **options)
    paper([8], episodes=2, **options)
    assert (ran, len(list(StoredRun(stored).rows()))) == ([[0], [0], [1], [1]], 2)
    assert all(row["flops"] > 0 for row in ms.sweep(out=stored, resume=True).rows)
    assert "in 2 of 5 episodes; 1 objects in memory" in capsys.readouterr().out
    assert np.ptp(Image.open(tmp_path / "out/figure-8.png")) > 200
    assert len((tmp_path / "out/figure-8.csv").read_text().splitlines()) == 3
    with pytest.raises(ms.InputError, match="no figure 2"):
        paper([2], **options)
    with pytest.raises(ms.InputError, match="fetch"):
        Study(tmp_path, [], True, None, print)
    trimesh.creation.box([0.05] * 3).export(scans / "brick.stl")
    with pytest.raises(ms.InputError, match="the object 'brick' has changed"):
        paper([8], **options)


@pytest.mark.slow
def test_the_rows_of_the_second_release_are_taken_over(scans, ran, tmp_path, monkeypatch):
    """That release stored them for the first episode of figure 8, with this brick as its only object."""
    monkeypatch.setattr("monty_sim.paper.study.DISTINCT", ["brick"])
    out = shutil.copytree(ROOT / "tests/data/release_2_paper", tmp_path / "out")
    stored = {path: path.read_bytes() for path in out.glob("rows/*")}
    (other := tmp_path / "other").mkdir()
    trimesh.creation.box([0.05] * 3).export(other / "brick.stl")
    with pytest.raises(ms.InputError, match="other objects"):
        paper([8], objects=[other], out=out)
    paper([8], episodes=1, objects=[scans], out=out)
    assert [row["mean_hypothesis_updates"] for row in read_table(out / "figure-8.csv")] == [373317, 525297]
    paper([8], episodes=2, objects=[scans], out=out)
    assert ran == [[1], [1]] and all(path.read_bytes() == content for path, content in stored.items())
    min(stored).write_text("{")
    with pytest.raises(ms.InputError, match="damaged"):
        paper([8], objects=[scans], out=out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "experiment", "settings"),
    [
        (BLUE, study.PLAIN, {}),
        ("surf_agent_1lm_randrot_noise_10simobj", measures.FinalEvidence, {"pretraining.objects": ["mug", "dice"]}),
    ],
)
def test_a_run_resumes_with_the_rows_of_its_experiment(ran, tmp_path, preset, experiment, settings):
    settings = SPARSE | {"objects": ["dice"], "limits.max_total_steps": 30} | settings
    first, again = (Study(tmp_path, [], False, 1, lambda *_: None).run(preset, experiment, **settings) for _ in "12")
    assert ran == [[0]] and first == again
    assert first.rows == ms.run(preset, experiment=experiment, episodes=[0], **settings).rows


@pytest.mark.slow
def test_every_figure_is_drawn_even_from_failed_episodes():
    class Failing:
        objects, stand_ins = ["a", "b"], []

        def similar(self):
            return {}

        def run(self, preset, *_, **__):
            ms.load_config(preset)
            row = dict.fromkeys(("monty_step", "monty_matching_step", "rotation_error", "primary_performance"))
            row |= {"episode": 0, "object": "a", "status": "failed", "error": "broken", "stepwise_performance": None}
            return Run(preset, [row], 5, 2)

    counts = [len(figures.make_figure(Failing(), number)[1]) for number in figures.FIGURES]
    assert counts == [5, 2, 3, 5, 8, 2]
