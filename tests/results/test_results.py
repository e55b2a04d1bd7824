"""Results say what they are, wherever they are written and however they come back."""

import csv
import errno
import html
import json
import re
import shutil

import numpy as np
import pytest
import trimesh

import monty_sim as ms
from monty_sim.cli.common import print_totals, split_arguments
from monty_sim.reports.stored import StoredRun
from monty_sim.results.folder import locked
from monty_sim.results.tables import read_table
from tests.cli.test_overwrite import COLLECT, SMALL, stop_after
from tests.commands import ROOT, monty_sim

pytestmark = pytest.mark.filterwarnings("ignore:.*(stood in|unfinished|has changed since)")


def report(folder):
    return ms.report(folder).path.read_text(encoding="utf-8")


@pytest.mark.parametrize("start", [ms.run, ms.sweep])
@pytest.mark.parametrize("done", [0, 3])
def test_a_report_counts_the_episodes_of_an_interrupted_run(tmp_path, start, done):
    with pytest.raises(KeyboardInterrupt):
        start("data_collection", out=tmp_path, epochs=4, progress=stop_after(done), **COLLECT)
    assert f"is unfinished: {done} of 8 episodes" in report(tmp_path)


def test_chosen_episodes_and_a_row_that_was_cut_are_counted_rightly(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        ms.run("data_collection", out=tmp_path, epochs=4, episodes=[1, 2, 5], progress=stop_after(1), **COLLECT)
    with (tmp_path / "episodes.csv").open("a") as file:
        file.write("2,1,mu")
    assert "1 of 3 episodes" in report(tmp_path)
    (tmp_path / "unfinished.json").unlink()
    assert "1 of 8 episodes" in report(tmp_path)


@pytest.mark.parametrize("start", [ms.run, ms.sweep])
def test_stand_ins_are_named_everywhere(tmp_path, start, capsys):
    (scans := tmp_path / "scans").mkdir()
    trimesh.creation.box([0.05] * 3).export(scans / "dice.stl")
    results = start("data_collection", out=tmp_path / "out", folders=[scans], **COLLECT)
    print_totals(results.summary)
    assert json.loads((results.folder / "summary.json").read_text())["stand_ins"] == ["mug"]
    assert all("stood in" in text and ": mug." in text for text in (capsys.readouterr().out, report(results.folder)))


def test_built_in_objects_stand_in_only_when_asked_for_by_name():
    options = {"episodes": [0], "collection": COLLECT["collection"]}
    assert ms.run("data_collection", **options).summary["stand_ins"] == []
    assert len(ms.run("supervised_pre_training_base", episodes=[0]).summary["stand_ins"]) == 10


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = ms.run(out=tmp_path_factory.mktemp("original") / "run", objects=["mug", "dice"], epochs=3).folder
    return folder, report(folder)


def saved_again(original, tmp_path, change, encoding="utf-8", **dialect):
    path = shutil.copytree(original[0], tmp_path / "run") / "episodes.csv"
    rows = list(csv.reader(path.read_text().splitlines()))
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(change(rows))
    return path.parent


def with_commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


@pytest.mark.slow
def test_empty_rows_and_columns_from_a_spreadsheet_change_nothing(original, tmp_path):
    def padded(rows):
        return [[*row, ""] for row in rows] + [[""] * len(rows[0])] * 2

    assert report(saved_again(original, tmp_path, padded, "utf-8-sig", quoting=csv.QUOTE_ALL)) == original[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (with_commas, {}, "row 1 .* decimal points"),
        (list, {"delimiter": ";"}, "semicolons"),
        (with_commas, {"delimiter": ";"}, "semicolons"),
        (list, {"delimiter": "\t"}, "tabs"),
        (list, {"encoding": "utf-16"}, "UTF-8"),
        (lambda rows: [["My results"], *rows], {}, "first line"),
        (lambda rows: [*rows, ["Total", "6"]], {}, "row 7 .*'Total'"),
    ],
)
def test_what_else_a_spreadsheet_does_is_named(original, tmp_path, change, options, cause):
    with pytest.raises(ms.InputError, match=cause):
        report(saved_again(original, tmp_path, change, **options))


def test_a_report_says_that_rows_were_removed(original, tmp_path):
    assert "holds 4 of 6 episodes" in report(saved_again(original, tmp_path, lambda rows: rows[:-2]))


def test_resuming_is_refused_once_the_pretrainings_model_has_changed(tmp_path):
    ms.run("learn", out=tmp_path / "m", **SMALL)
    ms.sweep(out=tmp_path / "s", **SMALL | {"pretraining.settings.model": tmp_path / "m"})
    assert ms.sweep(out=tmp_path / "s", resume=True).summary["resumed_episodes"] == 1
    ms.run("learn", out=tmp_path / "m", overwrite=True, **SMALL | {"epochs": 2})
    with pytest.raises(ms.InputError, match="the pretraining's model has changed"):
        ms.sweep(out=tmp_path / "s", resume=True)


@pytest.mark.parametrize("start", [ms.run, ms.sweep])
def test_learning_without_labels_writes_both_of_montys_tables(tmp_path, start):
    start("surf_agent_unsupervised_10distinctobj", out=tmp_path, **SMALL)
    (row,) = read_table(tmp_path / "train_stats.csv")
    assert row["primary_performance"] == "no_match" and [row] == list(read_table(tmp_path / "eval_stats.csv"))
    start(out=tmp_path, overwrite=True, **SMALL)
    assert not (tmp_path / "train_stats.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, "no locks")

    monkeypatch.setattr("monty_sim.results.folder.LEASE_SECONDS", 1)
    for name in ("flock", "lockf"):
        monkeypatch.setattr(pytest.importorskip("fcntl"), name, refuse)
    with pytest.raises(KeyboardInterrupt):
        ms.sweep("data_collection", out=(out := tmp_path / "a?b #"), progress=stop_after(1), **COLLECT)
    assert len(list(StoredRun(out).rows())) == 1
    with locked(out), pytest.raises(ms.InputError, match="another command is writing"):
        claim = (out / ".heartbeat").read_bytes()
        ms.sweep(out=out, resume=True)
    (out / ".heartbeat").write_text("of an earlier release's command that was killed")
    with locked(out):
        pass
    (out / ".heartbeat").write_bytes(claim)  # As a kill leaves it.
    assert ms.sweep(out=out, resume=True).summary["resumed_episodes"] == 1


@pytest.mark.slow
def test_a_folder_may_be_named_like_a_setting(original, tmp_path, monkeypatch):
    shutil.copytree(original[0], tmp_path / "runs/seed=1")
    monty_sim("run", "runs/seed=1", "--episode", 0, "--out", "k=1", cwd=tmp_path)
    assert list(read_table(tmp_path / "k=1/episodes.csv")) == [next(read_table(original[0] / "episodes.csv"))]
    (tmp_path / "seed=1").mkdir()
    monkeypatch.chdir(tmp_path)
    assert split_arguments(["k=1", "./seed=1", "seed=1", "model=a/b"]) == (["k=1", "./seed=1"], ["seed=1", "model=a/b"])


def headline(page):
    """The first run's cells in the report's first table, by title."""
    head, body = page.split('id="headline"')[1].split("</table>")[0].split("<tbody>")
    titles, cells = (re.findall(r"<t[hd](?: [^>]*)?>([^<]*)", html.unescape(part)) for part in (head, body))
    return dict(zip(titles, map(str.strip, cells), strict=True))


@pytest.mark.slow
def test_headlines_lead_with_the_error_of_the_pose_returned(tmp_path):
    said = monty_sim("run", "base_config_10distinctobj_dist_agent", "epochs=4", "--out", tmp_path).stdout
    rows, summary = list(read_table(tmp_path / "episodes.csv")), json.loads((tmp_path / "summary.json").read_text())
    errors = np.array([row["true_rotation_error"] for row in rows if row["true_rotation_error"] is not None])
    montys, share = summary["mean_rotation_error_degrees"], 100 * np.mean(errors > 45)
    assert share > 0 and abs(montys - errors.mean()) > 1
    assert (summary["variant"], summary["over_45_degrees_percent"]) == ("monty", pytest.approx(share))
    lines = [
        "Variant: monty",
        f"Rotation error of the pose returned: {errors.mean():.1f} degrees",
        f"Poses over 45 degrees off: {share:.1f}%",
        f"degrees, mean {montys:.1f} (the best of several poses counts)",
    ]
    assert sorted(lines, key=said.index) == lines
    cells = headline(report(tmp_path))
    assert list(cells.items())[4:6] == [("Rotation error °", f"{errors.mean():.1f}"), ("Over 45° %", f"{share:.1f}")]
    assert (cells["Monty's rotation error °"], cells["Variant"]) == (f"{montys:.1f}", "monty")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "sweep"])
def test_results_of_the_first_release_get_the_same_headlines(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/data/release_1" / name, tmp_path / name)
    errors = [row["true_rotation_error"] for row in read_table(folder / "episodes.csv")]
    share = 100 * np.mean([error > 45 for error in errors if error is not None])
    cells = headline(page := report(folder))
    assert (cells["Over 45° %"], cells["Variant"]) == (f"{share:.1f}", "monty") and "has changed" not in page


@pytest.mark.slow
def test_a_table_without_the_true_error_does_not_pass_off_montys_for_it(original, tmp_path):
    def without(rows):
        column = rows[0].index("true_rotation_error")
        return [row[:column] + row[column + 1 :] for row in rows]

    cells = headline(report(saved_again(original, tmp_path, without)))
    assert cells["Rotation error °"] == cells["Over 45° %"] == "\N{EN DASH}" and cells["Variant"] == "corrected"
    assert cells["Monty's rotation error °"] == headline(original[1])["Monty's rotation error °"]
