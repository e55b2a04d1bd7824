import shutil
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

import monty_sim as ms
from monty_sim import charts
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun
from tests.commands import monty_sim, python
from tests.worlds import LIBRARY

pytestmark = pytest.mark.slow

NASTY = "=1+1 <img src=x onerror=alert(1)> $\\frac$"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    import trimesh

    if sys.platform == "win32":
        pytest.skip("a file's name cannot hold <, > or \\ on Windows")
    folder = tmp_path_factory.mktemp("runs")
    (folder / "scans").mkdir()
    for name, source in {NASTY: "dice", "twin": "dice", "mug": "mug"}.items():
        mesh = LIBRARY[source].mesh
        trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=mesh.colors).export(folder / f"scans/{name}.ply")
    settings = {"folders": [folder / "scans"], "limits.max_matching_steps": 30}
    ms.run(out=folder / "first", epochs=77, **settings)
    ms.run(
        "data_collection", out=folder / "second", collection={"torch": False}, positions=[[9, 9, 9]], objects=["mug"]
    )
    return folder


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as tools:
        yield tools.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()


def test_the_report_opens_offline_and_keeps_names_as_text(runs, page):
    monty_sim("report", runs / "first", runs / "second")
    noise, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: noise.append(happening))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (runs / "first/report.html").as_uri())
    assert page.locator("#headline td").first.inner_text() == "231"
    assert page.locator(".matrix tbody th").all_inner_texts() == [NASTY, "mug", "twin"]
    assert sum(map(int, page.locator(".right, .wrong").all_inner_texts())) == 231
    assert "not visible" in page.inner_text("body")
    assert [text[:29] for text in page.locator(".warning").all_inner_texts()] == ["second: Built-in shapes stood"]
    page.locator("input").first.press("End")
    assert page.locator("figcaption").locator("output").first.inner_text() != "1"
    assert page.locator(".hypotheses").first.evaluate("image => image.style.objectPosition").endswith("100%")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not noise and [url for url in requests if not url.startswith("data:")] == [address]


def test_names_stay_text_in_a_spreadsheet(runs):
    for table in ("episodes.csv", "eval_stats.csv"):
        assert f",'{NASTY}," in (text := (runs / "first" / table).read_text()) and ",=" not in text


def test_a_report_overwrites_only_a_report(runs, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    assert "exists" in monty_sim("report", runs / "second", "--out", tmp_path / "notes.html", status=2).stderr
    assert "no episode 999" in monty_sim("report", runs / "first", "--episode", 999, status=2).stderr
    assert "holds no results" in monty_sim("report", tmp_path, status=2).stderr


def test_a_model_and_an_episode_are_animated(runs, tmp_path):
    monty_sim("render", "mug", "--model", runs / "first", "--resolution", 64, cwd=tmp_path)
    monty_sim("render", "--run", runs / "first", "--episode", 1, "--resolution", 64, cwd=tmp_path)
    with Image.open(tmp_path / "mug-model.gif") as model, Image.open(tmp_path / "episode-1.gif") as episode:
        assert (model.n_frames, episode.size) == (36, (192, 128)) and episode.n_frames > 20


NOTEBOOK = """
import monty_sim as ms

class Turning(ms.Policy):
    follows_goals = True

    def act(self, senses):
        return ms.TurnLeft.array(1.0)

def learner():
    class Sure(ms.Learner):
        def step(self, senses):
            return [ms.Guess("mug", is_final=True)] * len(senses)

    return Sure

settings = {"objects": ["mug", "dice"], "epochs": 1, "limits.max_total_steps": 20}
ms.run(learner=learner(), out="run", **settings)
ms.sweep(grid={"policy": [Turning, "salience"]}, out="sweep", **settings)
"""


def test_classes_that_cannot_be_imported_again_cost_only_their_replays(tmp_path):
    python("-c", NOTEBOOK, cwd=tmp_path)
    for arguments, reason, replays in [
        (["run"], "Sure was defined inside a function", 0),
        (["sweep", "--episode", 0, "--episode", 2], "episode 0: Turning was defined in a notebook", 1),
    ]:
        assert reason in monty_sim("report", *arguments, cwd=tmp_path).stderr
        text = (tmp_path / arguments[0] / "report.html").read_text(encoding="utf-8")
        assert reason in text and "Confusion" in text and text.count("<details") == replays


class Parts:
    class Geared(ms.Policy):
        follows_goals = True

        def __init__(self, gear=None):
            self.degrees = gear.degrees if gear else 1.0

        def act(self, senses):
            return ms.TurnLeft.array(self.degrees)


def replayed(folder, number=0):
    return replay(StoredRun(folder), number, 32, lambda *_: None)


def test_a_nested_class_is_replayed_unless_its_arguments_were_not_stored(tmp_path):
    settings = {"objects": ["mug"], "epochs": 1, "limits.max_total_steps": 5}
    assert len(replayed(ms.run(policy=Parts.Geared, out=tmp_path / "a", **settings).folder).frames) == 5
    policy = {"name": Parts.Geared, "args": {"gear": SimpleNamespace(degrees=2.0)}}
    with pytest.raises(ms.InputError, match="stores only the text"):
        replayed(ms.run(policy=policy, out=tmp_path / "b", **settings).folder)


def test_a_replay_that_goes_otherwise_is_not_shown(tmp_path):
    library = {"mug": ms.WorldObject("mug", LIBRARY["banana"].mesh)}
    ms.run(library=library, epochs=1, out=tmp_path / "run")
    said = monty_sim("render", "--run", "run", cwd=tmp_path, status=2).stderr
    assert "episode 0 goes otherwise" in said and not list(tmp_path.glob("*.gif"))


def test_the_winners_hypotheses_come_first(runs):
    row = next(row for row in StoredRun(runs / "first").rows() if row["primary_performance"].startswith("confused"))
    orders = {
        tuple(each.name for each in frame.hypotheses) for frame in replayed(runs / "first", row["episode"]).frames
    }
    assert orders == {(row["most_likely_object"], row["object"])}


def test_the_winner_is_shown_where_only_a_later_module_knows_it(tmp_path):
    mug, dice = (
        ms.Memory.load(ms.run("learn", objects=[each], out=tmp_path / each).folder) for each in ("mug", "dice")
    )
    settings = {"objects": ["mug"], "epochs": 1, "modules": [{}, {}], "learner.deciders": [1], "scored": [1]}
    (row,) = ms.run(model=[dice, mug], out=tmp_path / "run", **settings).rows
    last = replayed(tmp_path / "run").frames[-1].hypotheses[0]
    assert last.name == row["most_likely_object"] == "mug" and last.total > 0


def test_an_interval_is_drawn_along_its_figures_axis(monkeypatch):
    monkeypatch.setattr(charts, "picture_of", lambda figure: figure)
    row = {"a": 5, "a_low": 2, "a_high": 9, "b": None, "b_low": None, "b_high": None}
    (bars,) = charts.intervals_picture([row], ["setting"], {"a": "A", "b": "B"}).axes[0].collections
    assert bars.get_segments()[0].tolist() == [[2, 0], [9, 0]]
