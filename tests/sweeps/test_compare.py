"""Comparing columns of the episodes beside the usual figures."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

import monty_sim as ms
from monty_sim.results.tables import read_table
from monty_sim.sweeps.comparison import ENDINGS
from tests.commands import ROOT, monty_sim

SMALL = {"objects": ["mug", "dice"], "epochs": 1}
GRID = {"learner.neighbors": [10, 1], "seed": range(3)}
ODD = "<b>$\\frac$"
pytestmark = pytest.mark.slow


class Hooked(ms.MontyObjectRecognitionExperiment):
    def post_episode(self, episode):
        steps, is_mug = episode.row["monty_step"], episode.object == "mug"
        episode.row |= {"debt": np.float32(-steps), "yes": np.True_, "note": "a" if is_mug else 1, "never": None}
        episode.row |= {"gappy": steps if is_mug else float("nan"), "huge": float("inf")}
        episode.row |= {ODD: steps} if is_mug else {}


def figure(row, column):
    return [row[f"mean_{column}{end}"] for end in ENDINGS]


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    compare = ["monty_matching_step", "debt", "yes", "never", "gappy", ODD, "debt"]
    out = tmp_path_factory.mktemp("hooked")
    return ms.sweep("recognise", GRID, compare=compare, out=out, experiment=Hooked, **SMALL)


def test_a_column_has_the_intervals_of_the_usual_figures(hooked):
    first, second = rows = hooked.summary["comparison"]
    assert rows == list(read_table(hooked.folder / "comparison.csv"))
    assert all(figure(row, "monty_matching_step") == figure(row, "matching_steps") for row in rows)
    base, other = -np.reshape([row["monty_step"] for row in hooked.rows], (2, 3, 2)).mean(axis=2)
    own, paired = stats.ttest_1samp(other, 0).confidence_interval(), stats.ttest_rel(other, base).confidence_interval()
    assert figure(second, "debt") == pytest.approx([other.mean(), *own, (other - base).mean(), *paired])
    assert figure(first, "debt")[3:] == [None] * 3


def test_empty_cells_are_left_out_and_booleans_are_shares(hooked):
    row = hooked.summary["comparison"][0]
    steps = np.mean([each["monty_step"] for each in hooked.rows[:6] if each["object"] == "mug"])
    assert row["mean_gappy"] == row[f"mean_{ODD}"] == pytest.approx(steps)
    assert figure(row, "never") == [None] * 6
    assert figure(row, "yes")[:3] == pytest.approx([1, stats.binomtest(6, 6).proportion_ci(method="wilson").low, 1])


def test_the_report_and_a_notebook_show_the_columns_as_text(hooked):
    debt = hooked.comparison_table[1][hooked.comparison_table[0].index("debt")]
    for text in (ms.report(hooked).html, hooked._repr_html_()):
        assert debt.startswith("-") and debt in text and "&lt;b&gt;$" in text and ODD not in text


@pytest.mark.parametrize(
    ("compare", "cause"),
    [
        ("monty_stepp", "did you mean 'monty_step'"),
        (["object"], "holds text"),
        (["primary_performance"], "holds text"),
        ([3], "names of columns"),
        (3, "names of columns"),
        (["monty_step", "monty_step_low"], "two columns named mean_monty_step_low"),
    ],
)
def test_what_is_known_to_be_wrong_is_refused_before_the_work(tmp_path, compare, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.sweep("recognise", GRID, compare=compare, out=tmp_path / "out", **SMALL)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["recognise", "data_collection", "surf_agent_unsupervised_10distinctobj"])
def test_every_numeric_column_can_be_compared(tmp_path, preset):
    options = {"objects": ["dice"], "epochs": 1, "out": tmp_path}
    options |= {"collection.torch": False} if preset == "data_collection" else {}
    (row,) = ms.sweep(preset, {"scale": [1]}, **options).rows
    numbers = {name: value for name, value in row.items() if isinstance(value, int | float)}
    results = ms.sweep(out=tmp_path, resume=True, compare=list(numbers))
    assert {name: results.summary["comparison"][0][f"mean_{name}"] for name in numbers} == numbers
    assert "monty_step" in results.comparison_table[0] and 'class="plot"' in ms.report(results).html


def test_a_wrong_column_of_a_hook_costs_no_episode(tmp_path):
    causes = "note is 'a' in episode 0.*huge is inf.*did you mean 'debt'.*runs nothing again"
    with pytest.raises(ms.InputError, match=causes):
        ms.sweep(compare=["note", "huge", "dept", "yes"], out=tmp_path, experiment=Hooked, **SMALL)
    assert json.loads((tmp_path / "summary.json").read_text())["comparison"][0]["mean_yes"] == 1
    for compare, last in [(None, "yes"), ("debt", "debt"), (None, "debt"), ([], "Monty's rotation error °")]:
        results = ms.sweep(out=tmp_path, resume=True, compare=compare)
        assert (results.summary["resumed_episodes"], results.comparison_table[0][-1]) == (2, last)


@pytest.mark.parametrize("stored", ["release_1/sweep", "release_2/variants"])
def test_the_command_compares_columns_of_an_earlier_releases_sweep(tmp_path, stored):
    out = shutil.copytree(ROOT / "tests/data" / stored, tmp_path / "out")
    rows = list(read_table(out / "episodes.csv"))
    said = monty_sim("sweep", "--out", out, "--resume", "--compare", "monty_step,epoch", "--compare", "lm_step").stdout
    comparison = list(read_table(out / "comparison.csv"))
    mean = np.mean([row["monty_step"] for row in rows[: len(rows) // len(comparison)]])
    assert comparison[0]["mean_monty_step"] == pytest.approx(mean)
    assert f"{len(rows)} of them were already done" in said and f" {mean:.4g}" in said
    assert ["monty_step", "epoch", "lm_step"] in [line.split()[-3:] for line in said.splitlines()]
