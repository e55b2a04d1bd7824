import ast
import re
import runpy
import shlex
from collections import Counter

import pytest

import monty_sim as ms
from monty_sim.config.loading import flatten
from monty_sim.config.sections import FixSettings
from monty_sim.functions.compiling import HANDLES
from tests.commands import ROOT, python

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
TUTORIAL = "docs/tutorial.md"


def blocks(page, language):
    """Those marked `python` are run. Those marked `py` are quotations, or need a GPU or a cluster."""
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])


def outside_blocks(text):
    return re.sub(r"(?s)```.*?```", "", text)


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", outside_blocks(path.read_text(encoding="utf-8")))
    return Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)


@pytest.fixture(scope="module")
def api():
    return runpy.run_path(str(ROOT / "docs" / "make_api.py"))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") and page != TUTORIAL])
def test_a_pages_python_runs(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    if "gymnasium" in code:
        pytest.importorskip("gymnasium")
    assert python("-c", f"{code}\nprint('ran to the end')", cwd=tmp_path).stdout.endswith("ran to the end\n")


@pytest.mark.slow
def test_the_tutorial_can_be_followed(tmp_path):
    for code in blocks(TUTORIAL, "python"):
        (tmp_path / code.splitlines()[0].removeprefix("# ")).write_text(code, encoding="utf-8")
    for line in "".join(blocks(TUTORIAL, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program != "pip":
            printed = python("-m", program.replace("-", "_"), *arguments, cwd=tmp_path).stdout
    assert "1 passed" in printed and (tmp_path / "runs/first/report.html").exists()


def test_every_setting_is_described():
    text = PAGES["docs/settings.md"] + PAGES["docs/variants.md"]
    keys = flatten(ms.load_config().model_dump(exclude={"version"}))
    assert not [key for key in keys if not re.search(rf"[`.]{key.split('.')[-1]}`", text)]
    assert f"the {len(FixSettings.model_fields)} keys under `fixes`" in text


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", outside_blocks(PAGES[page])):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchors(target)[anchor] != 1):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES if page.startswith("docs/") and f"]({page}) |" not in PAGES["README.md"]]


def test_the_paths_that_pages_name_exist():
    """Any within our top folders, and any source file, which may be named from within its package."""
    roots = [ROOT, ROOT / "monty_sim", ROOT / "kernels" / "monty_kernels"]
    top = r"(?:benchmarks|docs|examples|kernels|monty_sim|tests|\.ci|\.github)/[\w./*-]*\w"
    pattern = rf"(?<![\w./-])(?:{top}|(?!path/)[\w/]+/\w+\.py\b)"
    named = {(page, path) for page, text in PAGES.items() for path in re.findall(pattern, text)}
    assert len(named) > 50
    assert not [(page, path) for page, path in named if not any(any(root.glob(path)) for root in roots)]


def test_the_pages_that_source_names_exist():
    folders = "monty_sim", "kernels", "benchmarks", "examples"
    text = "".join(path.read_text(encoding="utf-8") for folder in folders for path in (ROOT / folder).rglob("*.py"))
    named = set(re.findall(r"docs/[\w-]+\.md", text))
    assert named and not named - PAGES.keys()


def test_the_architecture_quotes_todays_code():
    quotes = re.findall(r"(?ms)^# (\S+)\n(.*?)(?=^# |\Z)", "".join(blocks("docs/architecture.md", "py")))
    assert len(quotes) == 4
    assert not [path for path, code in quotes if code not in (ROOT / path).read_text(encoding="utf-8")]


def test_the_reference_is_up_to_date(api):
    assert api["page"]() == PAGES["docs/api.md"], "run python docs/make_api.py"


def test_every_public_name_is_in_the_reference_with_a_docstring(api):
    nodes = [each.node for names in api["public_names"]().values() for _, each in names]
    assert {node.name for node in nodes} >= {*ms.__all__, "Simulator", "MontySimEnv"}
    assert not [node.name for node in nodes if not ast.get_docstring(node)]
    assert {declared for *_, declared in api["ARGUMENTS"]} >= {handle.__name__ for handle in HANDLES.values()}
