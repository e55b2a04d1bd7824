"""The rules of docs/architecture.md that can be read off the imports."""

import ast
import graphlib

import pytest

from monty_kernels.loop.state import LIMITS
from monty_sim.records import one_record
from tests.commands import ROOT


def imports():
    """Each module's imports of ours, wherever in the file they stand."""
    paths = {path.relative_to(root): path for root in (ROOT, ROOT / "kernels") for path in root.glob("monty_*/**/*.py")}
    files = {".".join(name.with_suffix("").parts).removesuffix(".__init__"): path for name, path in paths.items()}
    found = {}
    for name, path in files.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        pairs = [(f"{node.module}.{alias.name}", node.module) for node in nodes for alias in node.names]
        found[name] = {inner if inner in files else outer for inner, outer in pairs} & files.keys() - {name}
    return found


def test_neither_modules_nor_packages_import_in_a_cycle():
    modules, packages = imports(), {}
    assert len(list(graphlib.TopologicalSorter(modules).static_order())) > 150
    for name, others in modules.items():
        own, *used = (".".join(each.split(".")[:2]) for each in (name, *others))
        packages.setdefault(own, set()).update(set(used) - {own})
    graphlib.TopologicalSorter(packages).prepare()
    assert not packages["monty_sim.experiments"] & {"monty_sim.pictures", "monty_sim.reports", "monty_sim.sweeps"}
    assert not [used for own in packages if "kernels" in own for used in packages[own] if "monty_sim" in used]


def test_a_record_takes_no_leftovers_and_no_gaps():
    values = dict.fromkeys(LIMITS.names, 1)
    assert one_record(LIMITS, **values)["max_total_steps"] == 1
    for wrong in (values | {"max_steps": 1}, dict(list(values.items())[1:])):
        with pytest.raises(TypeError, match="steps"):
            one_record(LIMITS, **wrong)
