"""Reports, pictures and tables from Python."""

import sys

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.drawing import PAPER
from tests.reports.test_report import NASTY, page  # noqa: F401
from tests.worlds import LIBRARY

SMALL = {"objects": ["mug", "dice"], "epochs": 1}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return ms.sweep(grid={"learner.neighbors": [10, 1]}, out=tmp_path_factory.mktemp("swept"), **SMALL)


def test_a_report_takes_results_and_folders(swept, tmp_path):
    run = ms.run(out=tmp_path / "run", **SMALL)
    both = ms.report([run, str(swept.folder)], episodes=np.arange(2))
    assert both.path == run.folder / "report.html" and both.path.read_text(encoding="utf-8") == both.html
    assert both.html.count("<h2") == 2 and both.html.count("<details") == 4
    for wrong in (ms.run(**SMALL), [], 3):
        with pytest.raises(ms.InputError, match="needs the folder"):
            ms.report(wrong)


@pytest.mark.slow
def test_a_report_works_within_another_page(swept, page):  # noqa: F811
    page.set_content(f"<h2>Notebook</h2>{ms.report(swept)._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.locator("#headline a").click()
    frame.locator("input").first.press("End")
    assert frame.locator("output").first.inner_text() != "1" and frame.locator(".comparison tr").count() == 4
    assert page.locator("h2").evaluate("heading => getComputedStyle(heading).borderBottomWidth") == "0px"


@pytest.mark.slow
def test_results_as_data_frames(swept):
    pytest.importorskip("pandas")
    assert swept.to_pandas()["monty_step"].tolist() == [row["monty_step"] for row in swept.rows]
    assert swept.to_pandas("comparison")["learner.neighbors"].tolist() == [10, 1]
    assert ms.run(**SMALL).to_pandas()["object"].tolist() == ["mug", "dice"]


@pytest.mark.slow
def test_without_pandas_a_notebook_still_shows_tables(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    results = ms.run("learn", library={NASTY: ms.WorldObject(NASTY, LIBRARY["dice"].mesh)}, epochs=11)
    text = results._repr_html_()
    assert "first 10 of 11" in text and text.count("&lt;img src=x") == 10 and "<img" not in text
    with pytest.raises(ImportError, match="needs pandas"):
        results.to_pandas()
    with pytest.raises(ms.InputError, match="unknown table 'comparison'"):
        results.to_pandas("comparison")


def test_a_graph_is_drawn_in_its_colours_from_the_angle_given():
    places, red_and_blue = [[-0.1, 0, 0], [0.1, 0, 0]], [[0, 1, 1], [2 / 3, 1, 1]]
    graph = ms.Graph(places, [np.eye(3)] * 2, [True] * 2, red_and_blue, np.zeros((2, 2)))
    for angle, channels in [(0, [0, 2]), (180, [2, 0])]:
        halves = np.hsplit(np.asarray(graph.render(64, angle)), 2)
        assert [half[(half != PAPER).any(axis=2)].mean(axis=0).argmax() for half in halves] == channels
    assert graph.render()._repr_png_().startswith(b"\x89PNG")
    for wrong in ({"resolution": 0}, {"angle": "left"}):
        with pytest.raises(ms.InputError, match=next(iter(wrong))):
            graph.render(**wrong)
