"""The examples and the manuals of earlier releases still run."""

import re
import shutil

import pytest

from tests.commands import ROOT, monty_sim, python

DATA = ROOT / "tests" / "data"


def program(path):
    """The code of an example or a page. That of a config includes the class that it names."""
    if path.suffix == ".md":
        return "\n".join(re.findall(r"(?s)```python\n(.*?)```", path.read_text(encoding="utf-8")))
    return path.read_text(encoding="utf-8") + (program(path.with_suffix(".py")) if path.suffix == ".yaml" else "")


def old_programs():
    """Each program once. Those that are still today's are run by test_examples.py and test_docs.py."""
    paths = sorted([*DATA.glob("release_*/examples/*.*"), *DATA.glob("release_*/pages/*.txt")])
    todays = set(map(program, [*ROOT.glob("examples/*.*"), *ROOT.glob("docs/*.md"), ROOT / "README.md"]))
    distinct = {program(path): path.relative_to(DATA).as_posix() for path in paths}
    return [name for code, name in distinct.items() if code not in todays]


@pytest.mark.slow
@pytest.mark.parametrize("name", old_programs())
def test_a_program_that_has_since_been_changed_runs(tmp_path, name):
    path = shutil.copytree((DATA / name).parent, tmp_path / "programs") / (DATA / name).name
    code = program(path)
    for package in re.findall(r"(?m)^(?:import|from) (gymnasium|torch)\b", code):
        pytest.importorskip(package)
    if path.suffix == ".txt":
        assert python("-c", f"{code}\nprint('ran')", cwd=tmp_path).stdout.endswith("ran\n")
    elif path.suffix == ".yaml":
        assert "10 episodes, 0 failed" in monty_sim("run", path, cwd=tmp_path).stdout
    elif path.stem == "torch_dataset":
        assert python(path, cwd=tmp_path).stdout == "256 images of shape (4, 64, 64), 256 not empty\n"
    else:
        brief = ["20", "32"] if path.stem == "learned_policy" else []
        assert float(re.findall(r"([\d.]+)% correct", python(path, *brief, cwd=tmp_path).stdout)[-1]) >= 80
